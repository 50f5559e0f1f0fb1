//! Putting many pages into one bounty, and getting their answers out of it.

use std::collections::{HashMap, HashSet};

use earnest_node::{PageResult, SiteLimit, site_of};
use earnest_protocol::message::{EscrowType, MAX_PAGES, READER_BYTES, Visibility, room_for_urls};
use earnest_protocol::requester::BatchOfPages;
use earnest_protocol::{BountyId, Cause};
use nostr::PublicKey;
use url::Url;

use super::new_bounty::SECONDS_FOR_A_PROGRAM;
use crate::{Answer, Error, Home, NewBounty, Result, Work};

/// What a request has for its hosts and its page's terms, besides its Oracles, its relays and any invitations.
const ROOM_IN_A_REQUEST: usize = 4000;
/// The quotes, colon, count and comma around a host, as they are escaped in an event.
const BYTES_AROUND_A_HOST: usize = 9;
/// The longest that a batch should take at one site's pace. Its rows and its money wait for its end.
const SECONDS_AT_A_SITE: u64 = 160;

/// The pages of a batch, while they are gathered.
pub(crate) struct BatchDraft {
    /// The bounty of any one of them.
    page: NewBounty,
    urls: Vec<Url>,
    /// The bytes that the terms take besides the URLs and the hosts.
    bytes_of_terms: usize,
    bytes_of_urls: usize,
    bytes_of_hosts: usize,
    hosts: HashSet<String>,
    pages_by_site: HashMap<String, u64>,
}

/// What has come of one page of a batch.
pub(crate) enum BatchPage {
    Paid { answer: Box<Answer>, sats: u64 },
    Failed { cause: Cause, status: Option<u16> },
}

impl NewBounty {
    /// Whether pages on these terms can share an escrow, which takes one Oracle that witnesses them and decides alone.
    pub(crate) fn can_be_batched(&self) -> bool {
        let Work::Page(page) = &self.work else { return false };
        let has_one_signer = self.panel.hires_no_spares && self.panel.escrow_type == EscrowType::P2pkQuorum;
        let is_only_witnessed = page.notary_keys.is_empty() && page.notary_headers.is_empty() && !self.ai_check;
        let has_room = room_for_urls(self.bid.saturating_mul(2)) > ROOM_IN_A_REQUEST;
        has_one_signer && is_only_witnessed && has_room && self.visibility == Visibility::RequesterOnly
    }
}

impl BatchDraft {
    /// A batch with no pages yet, on the terms of this one.
    pub(crate) fn new(page: &NewBounty) -> Self {
        let bytes_of_terms = if let Work::Page(page) = &page.work { page.bytes_of_terms() } else { 0 };
        Self {
            page: page.clone(),
            urls: Vec::new(),
            bytes_of_terms,
            bytes_of_urls: 0,
            bytes_of_hosts: 0,
            hosts: HashSet::new(),
            pages_by_site: HashMap::new(),
        }
    }

    /// Adds a page, unless the events would not hold it or its site has all the pages that fit the deadline.
    pub(crate) fn add(&mut self, url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default();
        let bytes_of_urls = self.bytes_of_urls + serde_json::json!(url).to_string().len() + 1;
        let bytes_of_host = if self.hosts.contains(host) { 0 } else { host.len() + BYTES_AROUND_A_HOST };
        let bytes_of_hosts = self.bytes_of_hosts + bytes_of_host;
        let pages_of_site = self.pages_by_site.get(site_of(host)).copied().unwrap_or(0);
        let fits_the_deadline = !SiteLimit::DEFAULT.applies_to(host) || pages_of_site < self.most_pages_of_a_site();
        let fits = fits_the_deadline && self.has_room_for_one_more(bytes_of_urls, bytes_of_hosts);
        if !fits && !self.urls.is_empty() {
            return false;
        }
        self.urls.push(url.clone());
        self.bytes_of_urls = bytes_of_urls;
        self.bytes_of_hosts = bytes_of_hosts;
        self.hosts.insert(host.to_owned());
        self.pages_by_site.insert(site_of(host).to_owned(), pages_of_site + 1);
        true
    }

    /// Whether it is no use offering further pages, if they are like those so far.
    pub(crate) fn is_full(&self) -> bool {
        let with_a_usual_page = |bytes: usize| bytes + bytes / self.urls.len();
        !self.urls.is_empty()
            && !self
                .has_room_for_one_more(with_a_usual_page(self.bytes_of_urls), with_a_usual_page(self.bytes_of_hosts))
    }

    /// The bounty for all its pages. The Workers in `avoided` have failed at them, the last in the batch `rest_of`.
    pub(crate) fn into_bounty(self, avoided: Vec<PublicKey>, rest_of: Option<BountyId>) -> NewBounty {
        let mut bounty = self.page;
        let pages = self.urls.len() as u64;
        bounty.bid = bounty.bid.saturating_mul(pages);
        bounty.max_fee = bounty.max_fee.map(|for_a_page| for_a_page.saturating_mul(pages));
        bounty.tries = Some(1);
        if let Work::Page(page) = &mut bounty.work {
            page.batch = Some(BatchOfPages { urls: self.urls, avoided, rest_of });
        }
        bounty
    }

    /// Whether the request and the selection hold one more page, with which the URLs and the hosts take these bytes.
    fn has_room_for_one_more(&self, bytes_of_urls: usize, bytes_of_hosts: usize) -> bool {
        let pages = self.urls.len() + 1;
        let invitations = self.page.invited.len() * READER_BYTES;
        pages <= MAX_PAGES
            && self.bytes_of_terms + bytes_of_hosts + invitations <= ROOM_IN_A_REQUEST
            && self.bytes_of_terms + bytes_of_urls <= room_for_urls(self.page.bid.saturating_mul(pages as u64))
    }

    /// Half of the deadline is kept for redirects, and for a Worker that has other work at the same site.
    fn most_pages_of_a_site(&self) -> u64 {
        let seconds = SECONDS_AT_A_SITE.min(self.page.deadline.unwrap_or(SECONDS_FOR_A_PROGRAM) / 2);
        (seconds as f64 / SiteLimit::DEFAULT.pause().as_secs_f64()) as u64
    }
}

impl Home {
    /// Gives `each` the pages that a batch's Oracle has reported on, by their places in it, once its evidence has come.
    pub(crate) async fn batch_pages(
        &self,
        id: BountyId,
        mut each: impl FnMut(usize, BatchPage) -> Result<()>,
    ) -> Result<()> {
        self.node()?.batch_pages(id, |_| true, |page, result| each(page, BatchPage::new(id, result))).await
    }

    /// One of those pages.
    pub(crate) async fn batch_page(&self, id: BountyId, page: usize) -> Result<Option<BatchPage>> {
        let mut found = None;
        let keep = |_, result| {
            found = Some(BatchPage::new(id, result));
            Ok::<_, Error>(())
        };
        self.node()?.batch_pages(id, |other| other == page, keep).await?;
        Ok(found)
    }
}

impl BatchPage {
    fn new(id: BountyId, result: PageResult) -> Self {
        match result {
            PageResult::Paid { answer, sats } => {
                Self::Paid { answer: Answer::new(id, answer).into(), sats: sats.to_u64() }
            }
            PageResult::Failed { cause, status } => Self::Failed { cause, status },
        }
    }
}
