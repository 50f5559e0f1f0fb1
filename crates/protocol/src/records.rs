//! What is known of Workers, and which of them a Requester therefore prefers.
//!
//! Keys cost nothing, so a Worker that fails can come back as a newcomer. Only a good record is hard to come by.

use std::collections::HashMap;

use nostr::{PublicKey, Timestamp};
use serde::{Deserialize, Serialize};

/// How many seconds a Worker is avoided after its first failure. Each further one doubles that.
const FIRST_PAUSE: u64 = 10 * 60;
/// The pause stops growing at about a week.
const MOST_DOUBLINGS: u64 = 10;
/// A record is good with this many deliveries for each failure.
const DELIVERIES_FOR_A_FAILURE: u64 = 2;

/// What one try has shown of its Worker.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub worker: PublicKey,
    pub conduct: Conduct,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Conduct {
    Delivered,
    Failed,
}

impl Conduct {
    /// What an approval shows. A batch that is mostly unproven shows nothing, since its sites may be the cause.
    pub(crate) fn of_approval(proven_pages: Option<usize>, pages: usize) -> Option<Self> {
        proven_pages.is_none_or(|proven| 2 * proven >= pages).then_some(Self::Delivered)
    }
}

/// How often a Worker has delivered, and how often it has failed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Count {
    pub delivered: u64,
    pub failed: u64,
}

/// What a home has itself seen of a Worker.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct OwnRecord {
    pub count: Count,
    pub last: Conduct,
    pub last_at: Timestamp,
}

/// How far a Worker can be relied on, best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, schemars::JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Repute {
    /// It has a good record with this home.
    Proven,
    /// It has one with the bounty's Oracles. That counts for less, since a Worker can hire itself.
    Vouched,
    Newcomer,
    /// It has lately failed this home, or has a bad record with the Oracles.
    Failing,
}

/// The records of Workers: a home's own, and the counts that Oracles have signed.
#[derive(Debug, Clone, Default)]
pub struct Records {
    own: HashMap<PublicKey, OwnRecord>,
    by_oracle: HashMap<PublicKey, HashMap<PublicKey, Count>>,
}

impl Count {
    fn is_good(self) -> bool {
        self.delivered > 0 && self.delivered >= self.failed.saturating_mul(DELIVERIES_FOR_A_FAILURE)
    }
}

impl OwnRecord {
    fn is_failing(&self, now: Timestamp) -> bool {
        let doublings = if self.count.is_good() { 0 } else { self.count.failed.saturating_sub(1).min(MOST_DOUBLINGS) };
        self.last == Conduct::Failed && now < self.last_at + (FIRST_PAUSE << doublings)
    }
}

impl Records {
    pub fn set_own(&mut self, worker: PublicKey, record: OwnRecord) {
        self.own.insert(worker, record);
    }

    /// Replaces what an Oracle has published.
    pub fn set_oracles(&mut self, oracle: PublicKey, counts: HashMap<PublicKey, Count>) {
        self.by_oracle.insert(oracle, counts);
    }

    pub fn own(&self, worker: PublicKey) -> Option<OwnRecord> {
        self.own.get(&worker).copied()
    }

    /// The sum of these Oracles' counts for a Worker.
    pub fn with_oracles(&self, worker: PublicKey, oracles: &[PublicKey]) -> Count {
        let mut sum = Count::default();
        for count in oracles.iter().filter_map(|oracle| self.by_oracle.get(oracle)?.get(&worker)) {
            sum.delivered = sum.delivered.saturating_add(count.delivered);
            sum.failed = sum.failed.saturating_add(count.failed);
        }
        sum
    }

    pub fn repute(&self, worker: PublicKey, oracles: &[PublicKey], now: Timestamp) -> Repute {
        let theirs = self.with_oracles(worker, oracles);
        match self.own(worker) {
            Some(own) if own.is_failing(now) => Repute::Failing,
            Some(own) if own.count.is_good() => Repute::Proven,
            // Its pause is over, and others' good word does not outweigh what it did here.
            Some(_) => Repute::Newcomer,
            None if theirs.is_good() => Repute::Vouched,
            None if theirs.failed > theirs.delivered => Repute::Failing,
            None => Repute::Newcomer,
        }
    }

    /// Whether any Worker is known whose repute is better than this one.
    pub fn knows_better_than(&self, repute: Repute, oracles: &[PublicKey], now: Timestamp) -> bool {
        let counted = oracles.iter().filter_map(|oracle| self.by_oracle.get(oracle)).flat_map(HashMap::keys);
        let worth_waiting_for = repute.min(Repute::Newcomer);
        self.own.keys().chain(counted).any(|worker| self.repute(*worker, oracles, now) < worth_waiting_for)
    }

    /// When any Worker last delivered to this home.
    pub fn last_delivery(&self) -> Option<Timestamp> {
        self.own.values().filter(|own| own.last == Conduct::Delivered).map(|own| own.last_at).max()
    }
}

#[cfg(test)]
mod tests {
    use nostr::Keys;

    use super::*;

    #[test]
    fn own_experience_outweighs_an_oracles_word_and_a_failure_is_forgiven_ever_more_slowly() {
        let [worker, oracle, stranger] = [(); 3].map(|()| Keys::generate().public_key());
        let start = Timestamp::from(1_800_000_000);
        let mut records = Records::default();
        let repute = |records: &Records, after: u64| records.repute(worker, &[oracle], start + after);

        records.set_oracles(stranger, [(worker, Count { delivered: 9, failed: 0 })].into());
        assert_eq!(repute(&records, 0), Repute::Newcomer);
        records.set_oracles(oracle, [(worker, Count { delivered: 0, failed: 1 })].into());
        assert_eq!(repute(&records, 0), Repute::Failing);
        assert!(!records.knows_better_than(Repute::Newcomer, &[oracle], start));
        records.set_oracles(oracle, [(worker, Count { delivered: 9, failed: 1 })].into());
        assert_eq!(repute(&records, 0), Repute::Vouched);
        assert!(records.knows_better_than(Repute::Newcomer, &[oracle], start));

        for (delivered, failed, pause, afterwards) in
            [(0, 1, 600, Repute::Newcomer), (0, 3, 2400, Repute::Newcomer), (50, 3, 600, Repute::Proven)]
        {
            let count = Count { delivered, failed };
            records.set_own(worker, OwnRecord { count, last: Conduct::Failed, last_at: start });
            assert_eq!(repute(&records, pause - 1), Repute::Failing);
            assert_eq!(repute(&records, pause), afterwards);
        }
    }
}
