//! The Requester's choice of a Worker and of Oracles, and the locks that follow from it.

use earnest_evidence::{Credentials, Target};
use itertools::Itertools;
use nostr::{Keys, PublicKey, Timestamp};
use serde::{Deserialize, Serialize};
use url::Url;

use super::payload::{self, Cipher};
use super::{Batch, Commitment, EscrowType, Pledge, PrivateTerms, Quote, Request, Terms, Visibility};
use super::{WebRequirements, keep_only_the_head};
use crate::{Amount, Env, Hash32, Ignored, JobKey, Lock, Result, Signed, Spenders};

/// How much of each nonce is fixed by its try. The rest is random.
const NONCE_PREFIX_BYTES: usize = 24;
/// How much of it the bounty id took in version 1, under a group's key.
const BOUNTY_ID_BYTES: usize = 16;

/// Who does what, for how much and by when: all of a selection but the money itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    /// Which of the bounty's tries this is, from 1.
    #[serde(default = "first_try")]
    pub try_number: u8,
    pub quote: Signed<Quote>,
    /// The commitments of the hired Oracles, at least one, in the order in which the request lists them.
    pub commitments: Vec<Signed<Commitment>>,
    pub refund_key: cashu::PublicKey,
    /// The Requester's keys in the lock, as many as [`Self::return_keys_needed`] says.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub return_keys: Vec<cashu::PublicKey>,
    /// The money was locked when it was no longer wanted. Only the Oracles can read this selection, and they return it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_withdrawn: bool,
    pub locktime: Timestamp,
    /// The latest time of the evidence and of the result.
    pub deadline: Timestamp,
    pub job_key: JobKey,
    /// The private target.
    pub target_url: Option<Url>,
    /// The pages of a batch.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pages: Vec<Url>,
    /// The rest of a private page's terms.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub private_terms: Option<PrivateTerms>,
    /// A [`Context`], which only the Worker can open.
    pub encrypted_context: Option<String>,
    /// The secret headers for the witness notary, which only the one Oracle can open.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encrypted_login: Option<String>,
}

/// The credentials of a private request, from the Requester to the selected Worker alone.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Context {
    pub target_url: Url,
    pub headers: Credentials,
}

impl Context {
    pub(crate) fn encrypt(&self, requester: &Keys, worker: PublicKey, env: &mut Env) -> Result<String> {
        Cipher::between(requester, worker).encrypt(&payload::encode(self), env.rng)
    }
}

crate::secret::redacted!(Context);

pub(super) fn first_try() -> u8 {
    1
}

impl Selection {
    /// Drops the copies of the quote and the commitments that were needed only to send the selection.
    pub(crate) fn compact(&mut self) {
        keep_only_the_head(&mut self.quote.event);
        self.commitments.iter_mut().for_each(|commitment| keep_only_the_head(&mut commitment.event));
        self.encrypted_context = None;
        self.encrypted_login = None;
    }

    pub fn worker(&self) -> PublicKey {
        self.quote.author()
    }

    pub fn oracles(&self) -> impl Iterator<Item = PublicKey> {
        self.commitments.iter().map(Signed::author)
    }

    pub fn worker_and_oracles(&self) -> impl Iterator<Item = PublicKey> {
        [self.worker()].into_iter().chain(self.oracles())
    }

    pub fn commitment(&self, oracle: PublicKey) -> Option<&Signed<Commitment>> {
        self.commitments.iter().find(|commitment| commitment.author() == oracle)
    }

    /// How many of its Oracles can fail or say no, with the Worker still being paid.
    pub fn spare_oracles(&self, request: &Request) -> usize {
        self.commitments.len() - request.terms.quorum.min_approvals
    }

    /// How many keys the Requester has in the lock. With none, the escrow comes back only at the locktime.
    pub fn return_keys_needed(&self, terms: &Terms) -> usize {
        let quorum = terms.quorum.min_approvals;
        match terms.escrow_type {
            _ if terms.tries.is_none() => 0,
            EscrowType::Htlc => 1,
            EscrowType::P2pkQuorum => quorum,
            // A group has one signature for both ways, which any t members can make, whether or not they are hired.
            // Unless t is a majority, they need not include one of the t that the Worker relies on.
            EscrowType::P2pkFrost => usize::from(2 * quorum > terms.oracle_ids.len()),
        }
    }

    pub fn can_be_returned(&self) -> bool {
        !self.return_keys.is_empty()
    }

    /// What an Oracle is paid with this selection. Its fee for the first try covers the others.
    pub fn fee_of(&self, commitment: &Commitment) -> Amount {
        if self.try_number == 1 { commitment.fee_sats } else { Amount::ZERO }
    }

    pub fn is_a_batch(&self) -> bool {
        !self.pages.is_empty()
    }

    /// What the Worker nets for so many proven pages.
    pub fn pay_for(&self, pages: usize) -> Amount {
        let all = self.pages.len().max(1);
        (self.quote.amount.to_u64() / all as u64 * pages.min(all) as u64).into()
    }

    /// What all its Oracles are paid with it.
    pub fn fees(&self) -> Amount {
        self.commitments.iter().map(|one| self.fee_of(one).to_u64()).fold(0, u64::saturating_add).into()
    }

    pub fn escrow_lock(&self, request: &Signed<Request>) -> Lock {
        let terms = &request.terms;
        let keys = &self.quote.lock_keys;
        let spenders = match self.commitments[0].pledge_for(self.try_number) {
            Pledge::Hash(hash) => Spenders::Htlc { hash, worker: keys[0] },
            Pledge::LockKey(key) if terms.escrow_type == EscrowType::P2pkFrost => {
                Spenders::Group { worker: keys[0], key, threshold: terms.quorum.min_approvals }
            }
            Pledge::LockKey(_) => Spenders::Quorum {
                worker: keys[..=self.spare_oracles(request)].to_vec(),
                oracles: self.commitments.iter().filter_map(|commitment| commitment.lock_key()).collect(),
            },
        };
        Lock { return_keys: self.return_keys.clone(), ..self.lock(request, spenders) }
    }

    pub fn fee_lock(&self, request: &Signed<Request>, commitment: &Commitment) -> Lock {
        self.lock(request, Spenders::Payee(commitment.fee_key))
    }

    fn lock(&self, request: &Signed<Request>, spenders: Spenders) -> Lock {
        let nonce_prefix = match (request.terms.tries, &spenders) {
            (Some(_), _) => {
                let commitments = self.commitments.iter().map(|commitment| commitment.event.id).join(" ");
                let statement = format!("earnest-v2 nonce {} {} {commitments}", request.id(), self.try_number);
                Hash32::of(statement.as_bytes()).0[..NONCE_PREFIX_BYTES].to_vec()
            }
            (None, Spenders::Group { .. }) => request.event.id.as_bytes()[..BOUNTY_ID_BYTES].to_vec(),
            (None, _) => Vec::new(),
        };
        Lock { spenders, return_keys: Vec::new(), nonce_prefix, locktime: self.locktime, refund: self.refund_key }
    }

    pub(super) fn check_try(&self, terms: &Terms) -> Result<()> {
        let is_allowed = (1..=terms.most_tries()).contains(&self.try_number);
        ensure!(is_allowed, Ignored::content("is for a try that the request does not allow"));
        let has_its_keys = self.return_keys.len() == self.return_keys_needed(terms);
        ensure!(has_its_keys, Ignored::content("has too few or too many return keys"));
        Ok(())
    }

    pub(super) fn check_panel(&self, terms: &Terms) -> Result<()> {
        let is_a_panel = self.oracles().all_unique() && terms.panel_sizes().contains(&self.commitments.len());
        ensure!(is_a_panel, Ignored::content("has too few or too many commitments, or two of one Oracle"));
        if terms.escrow_type == EscrowType::P2pkFrost {
            let have_one_key = self.commitments.iter().map(|commitment| commitment.pledge).all_equal();
            ensure!(have_one_key, Ignored::content("has commitments to different group keys"));
        }
        Ok(())
    }

    pub(super) fn check_private_parts(&self, request: &Request) -> Result<()> {
        let terms = &request.terms;
        let is_a_page = terms.tlsn_requirements.is_some();
        let host = self.target_url.as_ref().map(|url| url.host_str().unwrap_or_default());
        if host != terms.domain_hint() || (is_a_page && self.target(request).is_none()) {
            return Err(Ignored::content("has a private target that the request does not hint at, or lacks one"));
        }
        let hosts = self.is_a_batch().then(|| Batch::of(&self.pages, None).hosts);
        if hosts.as_ref() != terms.batch().map(|batch| &batch.hosts) || self.targets(request).len() < self.pages.len() {
            return Err(Ignored::content("has other pages than the request's batch"));
        }
        if self.private_terms.is_some() != terms.has_private_terms() {
            return Err(Ignored::content("has private terms that the request does not keep back, or lacks them"));
        }
        if let Some(web) = self.page_terms(request)
            && self.private_terms.is_some()
        {
            // The cause would quote the private terms.
            terms.validate_page(&web).map_err(|_| Ignored::content("has private terms that cannot be judged"))?;
        }
        let keeps_secrets = is_a_page && !terms.uses_witness_notary() && terms.visibility != Visibility::Public;
        if self.encrypted_context.is_some() && !keeps_secrets {
            return Err(Ignored::content("has credentials that a notary or the public would see"));
        }
        if self.encrypted_login.is_some() != terms.has_login() {
            return Err(Ignored::content(
                "has headers for the notary that the request does not announce, or lacks them",
            ));
        }
        Ok(())
    }

    /// What is to be fetched, for a web bounty. Of a batch it is the first page.
    pub fn target(&self, request: &Request) -> Option<Target> {
        let web = self.page_terms(request)?;
        let url = web.target_url.as_ref().or(self.target_url.as_ref()).or(self.pages.first())?;
        web.target_at(url.clone()).ok()
    }

    /// What is to be fetched for each page of a batch.
    pub fn targets(&self, request: &Request) -> Vec<Target> {
        let Some(web) = self.page_terms(request) else { return Vec::new() };
        self.pages.iter().map_while(|url| web.target_at(url.clone()).ok()).collect()
    }

    pub(super) fn page_terms(&self, request: &Request) -> Option<WebRequirements> {
        Some(request.terms.tlsn_requirements.as_ref()?.completed_by(self.private_terms.as_ref()))
    }
}
