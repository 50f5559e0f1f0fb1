//! Results that wait for the operator's own decision.

use earnest_evidence::Examination;
use earnest_protocol::message::Terms;
use earnest_protocol::oracle::{AcceptedBounty, Oracle, Outcome};
use earnest_protocol::{BountyId, Input, Machine, Party};
use earnest_store::FileLock;
use nostr::Timestamp;

use crate::{Error, Node, Result, Version};

/// A result that has passed every check, and waits for the operator.
#[derive(Debug, Clone)]
pub struct Referral {
    pub query_id: BountyId,
    pub terms: Terms,
    /// As [`Node::verdict_due_at`] gives it.
    pub decide_by: Timestamp,
    pub warnings: Vec<String>,
}

impl Node {
    /// The results that wait for the operator, oldest first.
    pub fn referrals(&self) -> Result<Vec<Referral>> {
        let mut referrals = Vec::new();
        for id in self.store.funded::<Oracle>()? {
            match self.store.load::<Oracle>(id) {
                Err(damaged @ Error::DamagedBounty(_)) => tracing::warn!("{damaged}"),
                state => referrals.extend(state?.and_then(|state| self.referral_in(&state.machine))),
            }
        }
        Ok(referrals)
    }

    fn referral_in(&self, oracle: &Oracle) -> Option<Referral> {
        let accepted = oracle.accepted()?;
        let locktime = accepted.sealed.selection.locktime;
        if self.now() >= locktime {
            return None;
        }
        let warnings = accepted.referral()?.to_vec();
        let decide_by = self.verdict_due_at(locktime);
        Some(Referral { query_id: oracle.id(), terms: oracle.known_terms(), decide_by, warnings })
    }

    /// A third of the margin before an escrow's locktime, since at many mints the Worker cannot collect after that.
    pub fn verdict_due_at(&self, locktime: Timestamp) -> Timestamp {
        locktime - self.settings.timing.margin / 3
    }

    /// One result that waits for the operator, with the evidence to decide on.
    pub async fn referral(&self, id: BountyId) -> Result<(Referral, Version)> {
        let oracle = self.store.load::<Oracle>(id)?.ok_or(Error::NoSuchBounty(id))?.machine;
        let referral = self.referral_in(&oracle).ok_or(Error::NotReferred)?;
        Ok((referral, self.examine_referred(&oracle).await?))
    }

    /// The evidence that was left to the operator, with or without a verdict, for as long as the Oracle keeps it.
    pub async fn referred_evidence(&self, id: BountyId) -> Result<Option<Version>> {
        let oracle = self.store.load::<Oracle>(id)?.map(|state| state.machine);
        let Some(oracle) = oracle.filter(|oracle| oracle.accepted().is_some_and(AcceptedBounty::was_referred)) else {
            return Ok(None);
        };
        match self.examine_referred(&oracle).await {
            // Its files have been erased.
            Err(Error::NotPossible(_) | Error::NotReferred) => Ok(None),
            version => version.map(Some),
        }
    }

    async fn examine_referred(&self, oracle: &Oracle) -> Result<Version> {
        // The Oracle that referred it has checked the signers, under a list that this process may not have been given.
        let found = self.examine_result(oracle).await?.map(Examination::excusing_signers);
        let (claim, found) = oracle.claim(self.settings.timing).zip(found).ok_or(Error::NotReferred)?;
        Ok(self.examiner.version(vec![self.public_key()], &claim, found))
    }

    /// Stores the verdict, which is final. The Oracle of this home sends it.
    pub fn decide(&self, id: BountyId, approves: bool) -> Result<()> {
        self.store.update::<Oracle>(id, self.now(), None, |state| {
            self.referral_in(&state.machine).ok_or(Error::NotReferred)?;
            Ok(self.with_env(|env| state.step(Input::Outcome(Outcome::Decided { approves }), env))?)
        })?;
        Ok(())
    }

    /// Whether any process runs this home's Oracle.
    pub fn is_oracle_running(&self) -> bool {
        FileLock::is_held(&self.role_lock(Oracle::ROLE)).unwrap_or(false)
    }
}
