//! Which requests a Worker quotes for. It fetches for strangers from its operator's address, so the defaults are narrow.

use std::collections::BTreeMap;

use earnest_evidence::{Method, Place, Target};
use nostr::PublicKey;

use crate::message::{Terms, WebRequirements, WorkKind};
use crate::{Amount, Ignored, LockKind, MintUrl, Result};

#[derive(Debug, Clone, Default)]
pub struct Policy {
    pub oracles: Vec<PublicKey>,
    pub mints: Vec<MintUrl>,
    /// The locks that those mints are known not to hold safely.
    pub unsound_locks: Vec<(MintUrl, LockKind)>,
    /// The Oracles whose mailboxes it reads, each with its URL.
    pub mailboxes: Vec<(PublicKey, url::Url)>,
    /// Where each Oracle has said that the Worker is.
    pub places: BTreeMap<PublicKey, Place>,
    /// A lower bid gets no quote. It is for a whole batch.
    pub least_price: Amount,
    /// The same for each page.
    pub least_page_price: Amount,
    /// Asked for each page whenever the bid covers it. `None` asks for the whole bid.
    pub price: Option<Amount>,
    /// A person takes photos and tasks, and a program only pages.
    pub is_a_person: bool,
    /// Whether it can take requests that name outside notaries.
    pub has_prover: bool,
    pub allow_post: bool,
    /// Whether it carries requests that an Oracle sends with a stranger's secret headers, and whose answers it cannot see.
    pub allow_logins: bool,
    /// If not empty, only these domains and those under them are fetched.
    pub allowed_domains: Vec<String>,
    /// Never fetched, nor any under them, even if allowed.
    pub denied_domains: Vec<String>,
}

impl Policy {
    pub const DEFAULT_LEAST_PRICE: u64 = 5;
    pub const DEFAULT_LEAST_PAGE_PRICE: u64 = 1;

    /// The default policy for these Oracles. The mints are still to be filled in.
    pub fn trusting(oracles: Vec<PublicKey>) -> Self {
        Self {
            oracles,
            least_price: Self::DEFAULT_LEAST_PRICE.into(),
            least_page_price: Self::DEFAULT_LEAST_PAGE_PRICE.into(),
            ..Self::default()
        }
    }

    /// What to quote for a request, or why it is not wanted.
    pub fn price_for(&self, terms: &Terms) -> Result<Amount> {
        self.check(terms).map_err(Ignored::Unwanted)?;
        ensure!(self.oracles_for(terms).len() >= terms.quorum.min_approvals, Ignored::Elsewhere);
        let Some(price) = self.price else { return Ok(terms.bid()) };
        let pages = terms.pages() as u64;
        let least = self.least_price.to_u64().div_ceil(pages).max(self.least_page_price.to_u64()).max(1);
        Ok(terms.bid().min(price.to_u64().max(least).saturating_mul(pages).into()))
    }

    /// The request's Oracles that the Worker would work for: those that it trusts, and that put it in a wanted place.
    pub fn oracles_for(&self, terms: &Terms) -> Vec<PublicKey> {
        let wanted = terms.wanted_places();
        let suits =
            |oracle: &PublicKey| self.oracles.contains(oracle) && wanted.admits(self.places.get(oracle).copied());
        terms.oracle_ids.iter().copied().filter(suits).collect()
    }

    fn check(&self, terms: &Terms) -> Result<(), &'static str> {
        ensure!(terms.tries.is_some(), "it is of version 1 of the protocol");
        let kind = terms.kind().ok_or("it is of a kind that this version does not carry out")?;
        ensure!(self.is_a_person || kind == WorkKind::Web, "it is for a person");
        ensure!(!self.is_a_person || kind != WorkKind::Web, "it is for a program");
        let trusted = terms.oracle_ids.iter().filter(|oracle| self.oracles.contains(oracle));
        ensure!(trusted.count() >= terms.quorum.min_approvals, "too few of its Oracles are trusted");
        ensure!(self.mints.contains(&terms.mint), "its mint is not trusted");
        let lock = (terms.mint.clone(), terms.escrow_type.lock_kind());
        ensure!(!self.unsound_locks.contains(&lock), "its type of escrow is not safe at its mint");
        ensure!(terms.bid() >= self.least_price, "its bid is under the least price");
        let page_bid = terms.bid().to_u64() / terms.pages() as u64;
        ensure!(page_bid >= self.least_page_price.to_u64(), "its bid for a page is under the least price");

        let Some(web) = &terms.tlsn_requirements else { return Ok(()) };
        let target = web.known_target().map_err(|_| "it names no site")?;
        ensure!(web.notary_keys.is_none() || self.has_prover, "it needs an outside prover");
        ensure!(target.method() == Method::Get || self.allow_post, "it is not a GET");
        ensure!(!web.login || self.allow_logins, "it is behind a login");
        check_hosts(web, |target| self.check_domain(target.server_name()))
    }

    /// Checks a site's name, in lower case and without a final dot, against the domain rules. Every hop has to pass.
    pub fn check_domain(&self, server_name: &str) -> Result<(), &'static str> {
        let covers_it = |domain: &String| is_under(server_name, domain);
        ensure!(!self.denied_domains.iter().any(covers_it), "its domain is denied");
        let is_allowed = self.allowed_domains.is_empty() || self.allowed_domains.iter().any(covers_it);
        ensure!(is_allowed, "its domain is not allowed");
        Ok(())
    }
}

/// Holds a request's hosts to a rule. Most pages of a batch have to pass, and the others are refused one by one.
pub fn check_hosts(
    web: &WebRequirements,
    rule: impl Fn(&Target) -> Result<(), &'static str>,
) -> Result<(), &'static str> {
    let targets = web.known_targets().map_err(|_| "it names no site")?;
    let all: usize = targets.iter().map(|(_, pages)| pages).sum();
    let mut refused = 0;
    for (target, pages) in &targets {
        if let Err(why) = rule(target) {
            refused += pages;
            ensure!(2 * refused <= all, why);
        }
    }
    Ok(())
}

fn is_under(name: &str, domain: &str) -> bool {
    name.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}
