//! Which requests a Worker quotes for. It fetches for strangers from its operator's address, so the defaults are narrow.

use earnest_evidence::Method;
use nostr::PublicKey;

use crate::message::{Terms, WebRequirements, WorkKind};
use crate::{Amount, Ignored, LockKind, MintUrl};

#[derive(Debug, Clone)]
pub struct Policy {
    pub oracles: Vec<PublicKey>,
    pub mints: Vec<MintUrl>,
    /// The locks that those mints are known not to hold safely.
    pub unsound_locks: Vec<(MintUrl, LockKind)>,
    /// A lower bid gets no quote.
    pub least_price: Amount,
    /// Asked whenever the bid covers it. `None` asks for the whole bid.
    pub price: Option<Amount>,
    /// A person takes photos and tasks, and a program only pages.
    pub is_a_person: bool,
    /// For requests that name outside notaries.
    pub has_prover: bool,
    pub allow_post: bool,
    /// If not empty, only these domains and those under them are fetched.
    pub allowed_domains: Vec<String>,
    /// Never fetched, nor any under them, even if allowed.
    pub denied_domains: Vec<String>,
}

impl Policy {
    pub const DEFAULT_LEAST_PRICE: u64 = 5;

    /// The defaults. The mints are still to be filled in.
    pub fn trusting(oracles: Vec<PublicKey>) -> Self {
        Self {
            oracles,
            mints: Vec::new(),
            unsound_locks: Vec::new(),
            least_price: Self::DEFAULT_LEAST_PRICE.into(),
            price: None,
            is_a_person: false,
            has_prover: false,
            allow_post: false,
            allowed_domains: Vec::new(),
            denied_domains: Vec::new(),
        }
    }

    pub fn price_for(&self, terms: &Terms) -> Result<Amount, Ignored> {
        let require = |condition, why| Ignored::Unwanted(why).unless(condition);
        let kind = terms.kind().ok_or(Ignored::Unwanted("it is of a kind that this version does not carry out"))?;
        require(self.is_a_person || kind == WorkKind::Web, "it is for a person")?;
        require(!self.is_a_person || kind != WorkKind::Web, "it is for a program")?;
        let trusted = terms.oracle_ids.iter().filter(|oracle| self.oracles.contains(oracle));
        require(trusted.count() >= terms.quorum.min_approvals, "too few of its Oracles are trusted")?;
        require(self.mints.contains(&terms.mint), "its mint is not trusted")?;
        let lock = (terms.mint.clone(), terms.escrow_type.lock_kind());
        require(!self.unsound_locks.contains(&lock), "its type of escrow is not safe at its mint")?;
        require(terms.bid() >= self.least_price, "its bid is under the least price")?;
        terms.tlsn_requirements.iter().try_for_each(|web| self.check_page(web))?;
        Ok(self.price.map_or(terms.bid(), |price| price.max(self.least_price).max(Amount::ONE).min(terms.bid())))
    }

    fn check_page(&self, web: &WebRequirements) -> Result<(), Ignored> {
        let require = |condition, why| Ignored::Unwanted(why).unless(condition);
        let target = web.known_target().map_err(|_| Ignored::Unwanted("it names no site"))?;
        let is_under = |domain: &String| is_under(target.server_name(), domain);
        require(web.notary_keys.is_none() || self.has_prover, "it needs an outside prover")?;
        require(target.method() == Method::Get || self.allow_post, "it is not a GET")?;
        require(!self.denied_domains.iter().any(is_under), "its domain is denied")?;
        require(
            self.allowed_domains.is_empty() || self.allowed_domains.iter().any(is_under),
            "its domain is not allowed",
        )
    }
}

fn is_under(name: &str, domain: &str) -> bool {
    name.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}
