//! A bounty that is yet to be posted, and the defaults for what it leaves open.

use earnest_evidence::Area;
use earnest_protocol::frost::{Keyring, MAX_MEMBERS};
use earnest_protocol::message::{EscrowType, MAX_ORACLES, MAX_REQUEST, Visibility};
use earnest_protocol::requester::{Ask, BadAsk, Page, Requester, Wanted};
use earnest_protocol::{Env, Ignored, QUOTE_WITHIN, Records};
use earnest_wallet::MintUrl;
use itertools::Itertools;
use nostr::{Keys, PublicKey, Timestamp};
use rand::{SeedableRng, rngs::StdRng};
use url::Url;

use super::claim_fields::{bad, parse_target};
use crate::{Error, Home, Result};

pub(super) const SECONDS_FOR_A_PROGRAM: u64 = 10 * 60;
const SECONDS_FOR_A_PERSON: u64 = 60 * 60;
/// A program that is online answers at once, so with no deadline given, it is waited for only this long.
const PATIENCE_FOR_A_PROGRAM: u64 = 25;
const TRIES_FOR_A_PAGE: u8 = 3;
/// Stand in for the mint and the relays while a bounty is only checked. Nothing is sent to them.
const ANY_MINT: &str = "https://mint.invalid";
const ANY_RELAY: &str = "wss://relay.invalid";

/// A bounty to post.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct NewBounty {
    /// What the Worker is to do.
    pub work: Work,
    /// The most that the Worker is paid, in sats. Fees come on top.
    pub bid: u64,
    /// Who judges the evidence.
    pub panel: OraclePanel,
    /// Who may read the evidence once it is approved.
    pub visibility: Visibility,
    /// If there are any, only these Workers can read the request and quote.
    pub invited: Vec<PublicKey>,
    /// Whether the Oracles' programs look at the result too, and add warnings.
    pub ai_check: bool,
    /// The seconds allowed for quotes, and then again for the work. By default 600 for a page, else 3600. A page
    /// with no deadline is also given up if nobody answers within 25.
    pub deadline: Option<u64>,
    /// The most Workers that are hired, one after another. By default 3 for a page, else 1.
    pub tries: Option<u8>,
    /// The seconds for which quotes are collected before the best is taken. With 0, the first good one is.
    pub wait: u64,
    /// The most that each Oracle may charge, in sats. By default a tenth of the bid.
    pub max_fee: Option<u64>,
    /// The mint that holds the escrow. By default the best ranked of those that can.
    pub mint: Option<MintUrl>,
}

/// What a Worker is paid for.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Work {
    /// Proof of what a site answers.
    Page(Box<Page>),
    /// A new photo, from a camera that signs its pictures.
    Photo(Photo),
    /// Anything else, which the Oracles judge by this description.
    Task(String),
}

/// What is asked of a photo.
#[derive(Debug, Clone)]
pub struct Photo {
    /// What it is to show.
    pub description: String,
    /// Where it has to be taken.
    pub area: Option<Area>,
    /// Whether the Oracles judge that it shows what was asked for. If not, a picture of anything is paid for.
    pub is_judged: bool,
    /// Whether the camera also has to sign the bounty's challenge.
    pub holds_challenge: bool,
}

/// The Oracles of a bounty, how many of them have to approve, and the lock that this takes.
#[derive(Debug, Clone)]
pub struct OraclePanel {
    pub(crate) oracles: Vec<PublicKey>,
    pub(super) quorum: usize,
    pub(super) escrow_type: EscrowType,
    /// Whether only as many as the quorum are hired and paid. Otherwise all that commit are, so that some may fail.
    pub(super) hires_no_spares: bool,
}

impl Work {
    /// Proof of a GET of this URL, with no conditions. The URL is published.
    pub fn page(url: &str) -> Result<Self> {
        Ok(Self::Page(Page::public(parse_target(url, None)?, Vec::new()).into()))
    }
}

impl OraclePanel {
    /// One Oracle, under the default lock.
    pub fn of_one(oracle: PublicKey) -> Self {
        Self { oracles: vec![oracle], quorum: 1, escrow_type: EscrowType::P2pkQuorum, hires_no_spares: true }
    }

    /// With no quorum, one of the Oracles is hired. Above 1 all are, and also with 1 if `p2pk_quorum` is named.
    pub fn new(oracles: Vec<PublicKey>, quorum: Option<usize>, escrow_type: Option<EscrowType>) -> Result<Self> {
        let wants_any_one_of_all = quorum == Some(1) && escrow_type == Some(EscrowType::P2pkQuorum);
        let quorum = quorum.unwrap_or(1);
        let escrow_type = escrow_type.unwrap_or(EscrowType::P2pkQuorum);
        if oracles.is_empty() {
            return Err(bad("oracles")("name at least one Oracle"));
        }
        if oracles.len() > if escrow_type == EscrowType::P2pkFrost { MAX_MEMBERS } else { MAX_ORACLES } {
            let message = format!("a bounty can list {MAX_ORACLES} Oracles, or the {MAX_MEMBERS} of a FROST group");
            return Err(bad("oracles")(message));
        }
        if !(1..=oracles.len()).contains(&quorum) {
            let message =
                format!("the approvals needed are from 1 to the number of Oracles, which is {}", oracles.len());
            return Err(bad("quorum")(message));
        }
        if escrow_type == EscrowType::P2pkFrost && quorum == 1 {
            return Err(bad("quorum")("a FROST group needs as many approvals as its threshold, which is at least 2"));
        }
        if escrow_type == EscrowType::Htlc && quorum > 1 {
            return Err(bad("quorum")("one Oracle's secret unlocks an HTLC, so it cannot need more than one approval"));
        }
        Ok(Self { oracles, quorum, escrow_type, hires_no_spares: quorum == 1 && !wants_any_one_of_all })
    }
}

impl NewBounty {
    /// A bounty with the defaults for all that is not named here.
    pub fn new(work: Work, bid: u64, panel: OraclePanel, visibility: Visibility) -> Self {
        Self {
            work,
            bid,
            panel,
            visibility,
            invited: Vec::new(),
            ai_check: false,
            deadline: None,
            tries: None,
            wait: 0,
            max_fee: None,
            mint: None,
        }
    }

    /// The most that each Oracle may charge, if this is the bid.
    pub(super) fn fee_limit(&self, bid: u64) -> u64 {
        self.max_fee.unwrap_or(bid.div_ceil(10))
    }

    pub(super) fn most_tries(&self) -> u8 {
        self.tries.unwrap_or(if matches!(self.work, Work::Page(_)) { TRIES_FOR_A_PAGE } else { 1 })
    }

    /// The protocol's form of this bounty, in which nothing is left open.
    pub(super) fn into_ask(self, mint: MintUrl, relays: Vec<Url>) -> Ask {
        let max_oracle_fee = self.fee_limit(self.bid).into();
        let tries = self.most_tries();
        let is_a_page = matches!(self.work, Work::Page(_));
        let usual_deadline = if is_a_page { SECONDS_FOR_A_PROGRAM } else { SECONDS_FOR_A_PERSON };
        let is_a_rest =
            matches!(&self.work, Work::Page(page) if page.batch.as_ref().is_some_and(|batch| batch.rest_of.is_some()));
        let patience = match self.deadline {
            // There may well be no Worker besides the one that has failed at these pages.
            _ if is_a_rest => Some(QUOTE_WITHIN),
            None if is_a_page => Some(PATIENCE_FOR_A_PROGRAM),
            _ => None,
        };
        let is_judged = matches!(&self.work, Work::Photo(photo) if photo.is_judged);
        let (description, wanted) = match self.work {
            Work::Page(page) => (describe(&page), Wanted::Page(page)),
            Work::Photo(Photo { description, area, holds_challenge, .. }) => {
                (description, Wanted::Photo { area, holds_challenge })
            }
            Work::Task(description) => (description, Wanted::Task),
        };
        Ask {
            description,
            wanted,
            is_judged,
            ai_check: self.ai_check,
            invited: self.invited,
            bid: self.bid.into(),
            oracles: self.panel.oracles,
            quorum: self.panel.quorum,
            hires_no_spares: self.panel.hires_no_spares,
            escrow_type: self.panel.escrow_type,
            max_oracle_fee,
            visibility: self.visibility,
            mint,
            relays,
            time_allowed: self.deadline.unwrap_or(usual_deadline),
            compare_for: self.wait,
            patience,
            tries,
        }
    }
}

fn describe(page: &Page) -> String {
    let Some(batch) = &page.batch else { return format!("What does {} say?", page.target.server_name()) };
    let hosts: Vec<_> = batch.urls.iter().filter_map(Url::host_str).unique().collect();
    let place = if let [host] = hosts[..] { host.to_owned() } else { format!("{} hosts", hosts.len()) };
    match batch.urls.len() {
        1 => format!("A batch of one page at {place}"),
        pages => format!("A batch of {pages} pages at {place}"),
    }
}

impl Home {
    /// Refuses a bounty that could not be posted with any wallet, by making its request and dropping that.
    pub(crate) fn check_postable(&self, new: &NewBounty) -> Result<()> {
        let mint = earnest_wallet::parse_mint_url(ANY_MINT)?;
        let relay = crate::input::url(ANY_RELAY, "wss")?;
        let mut env = Env {
            now: Timestamp::now(),
            timing: self.config().node.timing,
            identity: &Keys::generate(),
            keyring: &Keyring::default(),
            records: &Records::default(),
            rng: &mut StdRng::from_entropy(),
        };
        let opened = Requester::open(new.clone().into_ask(mint, vec![relay]), &mut env);
        opened.map(drop).map_err(|fault| refusal(&fault, &new.work))
    }
}

/// The protocol's refusal of a bounty, with the field that has to change.
fn refusal(fault: &BadAsk, work: &Work) -> Error {
    let of_the_work = match work {
        Work::Page(_) => "url",
        Work::Photo(_) => "photo",
        Work::Task(_) => "task",
    };
    let field = match fault {
        BadAsk::Request(Ignored::TooLarge) => {
            let kib = MAX_REQUEST >> 10;
            return bad(of_the_work)(format!(
                "with all its terms, the request is larger than the {kib} KiB it may take"
            ));
        }
        BadAsk::Deadline => "deadline",
        BadAsk::Wait(_) => "wait",
        BadAsk::Tries => "tries",
        BadAsk::NoDescription => of_the_work,
        BadAsk::PlaceInTlsnotary => "from",
        BadAsk::LoginInPublic => "visibility",
        BadAsk::LoginWithSeveralOracles | BadAsk::LoginWithAPost | BadAsk::LoginInTlsnotary => "notary_headers",
        _ => return Error::usage(fault),
    };
    bad(field)(fault)
}
