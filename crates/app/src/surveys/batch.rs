//! Pages that share a bounty, and what follows for each of them when that ends.

use earnest_protocol::requester::Ending;
use earnest_protocol::{Cause, Reason};
use nostr::PublicKey;
use serde::{Deserialize, Serialize};

use crate::narrate::explain_with;
use crate::{BountyId, Narrate, OutcomeCode, printable};

/// A Worker that is hired and then has no room, or does little, costs fees each time. It gets only this many chances.
const MOST_TIMES_TURNED_AWAY: u8 = 5;
const LONGEST_REASON: usize = 500;

/// Pages from one place that the same Workers have failed. It is stored as JSON, so a new field needs a default.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Batch {
    pub place: u32,
    pub pages: Vec<WantedPage>,
    /// The Workers that have failed these pages, each of which has used up a try.
    pub avoided: Vec<PublicKey>,
    /// The bounty that left these pages over.
    pub rest_of: Option<BountyId>,
    pub times_turned_away: u8,
}

/// A page that has yet to end.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct WantedPage {
    /// The number of the list's first row with its URL.
    pub page: u32,
    /// How its last try failed. It ends so if no other Worker takes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
}

/// Why a page has no answer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Failure {
    pub code: String,
    pub reason: String,
    /// The bounty in which it failed, if it got into one.
    pub bounty: Option<BountyId>,
}

/// How a hired Worker has left one page.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum PageFate {
    /// It is paid for, or the site's own answer fails, so no other Worker is asked.
    Settled,
    /// Another Worker may do better.
    Failed(Failure),
    /// The Worker never got to it.
    Unreached,
}

/// What is left of a batch after a Worker's try.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Leftovers {
    /// The pages that have had their last try.
    pub given_up: Vec<(u32, Failure)>,
    pub further: Vec<Batch>,
}

impl Batch {
    pub(super) fn new(place: u32, pages: Vec<u32>) -> Self {
        let pages = pages.into_iter().map(|page| WantedPage { page, failure: None }).collect();
        Self { place, pages, avoided: Vec::new(), rest_of: None, times_turned_away: 0 }
    }

    pub(super) fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a batch has a JSON form")
    }

    /// The first `count` pages, and the others.
    pub(super) fn split(mut self, count: usize) -> [Self; 2] {
        let pages = self.pages.split_off(count);
        let rest = Self { pages, ..self.clone() };
        [self, rest]
    }

    /// The same batch once more, if this ending says only that its Worker was busy.
    pub(super) fn after_a_busy_worker(&self, ending: &Ending) -> Option<Self> {
        let is_busy = matches!(ending, Ending::WorkerRefused { refusal } if refusal.cause() == Reason::Busy);
        (is_busy && self.times_turned_away < MOST_TIMES_TURNED_AWAY)
            .then(|| Self { times_turned_away: self.times_turned_away + 1, ..self.clone() })
    }

    /// Sorts the pages that `worker` has not settled. `of_the_whole` is the failure of those that it never got to,
    /// which counts only if it settled none, or few once too often: a Worker that ran out of time is asked again.
    pub(super) fn leftovers(
        self,
        fates: Vec<PageFate>,
        (bounty, worker): (BountyId, PublicKey),
        of_the_whole: &Failure,
        tries: u8,
    ) -> Leftovers {
        let settled = fates.iter().filter(|fate| **fate == PageFate::Settled).count();
        let times_turned_away = self.times_turned_away + u8::from(4 * settled < fates.len());
        let is_asked_again = settled > 0 && times_turned_away <= MOST_TIMES_TURNED_AWAY;
        let mut unreached = Vec::new();
        let mut failed = Vec::new();
        for (wanted, fate) in self.pages.into_iter().zip(fates) {
            match fate {
                PageFate::Settled => {}
                PageFate::Failed(failure) => failed.push((wanted.page, failure)),
                PageFate::Unreached if is_asked_again => unreached.push(wanted),
                PageFate::Unreached => failed.push((wanted.page, of_the_whole.clone())),
            }
        }

        let mut leftovers = Leftovers::default();
        let further =
            |pages, avoided| Self { pages, avoided, rest_of: Some(bounty), ..Self::new(self.place, Vec::new()) };
        leftovers.further.push(Self { times_turned_away, ..further(unreached, self.avoided.clone()) });
        let avoided = [self.avoided, vec![worker]].concat();
        if avoided.len() < usize::from(tries) {
            let pages = failed.into_iter().map(|(page, failure)| WantedPage { page, failure: Some(failure) });
            leftovers.further.push(further(pages.collect(), avoided));
        } else {
            leftovers.given_up = failed;
        }
        leftovers.further.retain(|batch| !batch.pages.is_empty());
        leftovers
    }

    /// Ends each page with its last failure, or else with this one.
    pub(super) fn give_up(self, otherwise: &Failure) -> Vec<(u32, Failure)> {
        self.pages.into_iter().map(|one| (one.page, one.failure.unwrap_or_else(|| otherwise.clone()))).collect()
    }
}

impl Failure {
    /// `code` is anything that is one word in JSON.
    pub(super) fn new(code: impl Serialize, reason: &str, bounty: Option<BountyId>) -> Self {
        let code = serde_json::json!(code).as_str().map_or("unknown".into(), |word| printable(word, 64));
        Self { code, reason: printable(reason, LONGEST_REASON), bounty }
    }

    pub(super) fn of_ending(ending: &Ending, bounty: BountyId) -> Self {
        Self::new(OutcomeCode::of_ending(ending), &ending.narrate(), Some(bounty))
    }

    pub(super) fn of_cause(cause: &Cause, bounty: BountyId) -> Self {
        Self::new(&cause.reason, &explain_with(&cause.reason, cause.detail.as_ref()), Some(bounty))
    }

    pub(super) fn of_no_quote(place: Option<&String>, bounty: Option<BountyId>) -> Self {
        let reason = match place {
            Some(place) => format!("no Worker in {place} quoted; `earnest workers` shows who is online, and where"),
            None => Ending::NoQuote.narrate(),
        };
        Self::new(OutcomeCode::of_ending(&Ending::NoQuote), &reason, bounty)
    }
}

#[cfg(test)]
mod tests {
    use super::PageFate::{Failed, Settled, Unreached};
    use super::*;

    fn failure(code: &str) -> Failure {
        Failure::new(code, "", None)
    }

    fn hired() -> (BountyId, PublicKey) {
        (BountyId(nostr::EventId::all_zeros()), nostr::Keys::generate().public_key())
    }

    #[test]
    fn a_page_that_a_busy_worker_never_got_to_uses_no_try_and_a_failed_one_avoids_it() {
        let (bounty, worker) = hired();
        let fates = vec![Settled, Failed(failure("tls_failed")), Unreached];
        let left = Batch::new(1, vec![7, 8, 9]).leftovers(fates, (bounty, worker), &failure("stalled"), 2);
        let unreached = Batch { rest_of: Some(bounty), ..Batch::new(1, vec![9]) };
        let pages = vec![WantedPage { page: 8, failure: Some(failure("tls_failed")) }];
        let failed = Batch { pages, avoided: vec![worker], ..unreached.clone() };
        assert_eq!(left, Leftovers { given_up: Vec::new(), further: vec![unreached, failed.clone()] });

        assert_eq!(failed.clone().give_up(&failure("no_quote")), [(8, failure("tls_failed"))]);
        let left = failed.leftovers(vec![Failed(failure("bad_certificate"))], hired(), &failure("stalled"), 2);
        assert_eq!(left, Leftovers { given_up: vec![(8, failure("bad_certificate"))], further: Vec::new() });
    }

    #[test]
    fn a_worker_that_proves_one_page_each_time_cannot_run_up_fees_for_long() {
        let hired = hired();
        let mut batch = Batch::new(0, (0..100).collect());
        let mut times_hired = 0;
        while batch.avoided.is_empty() {
            let mut fates = vec![Unreached; batch.pages.len()];
            fates[0] = Settled;
            batch = batch.leftovers(fates, hired, &failure("no_result"), 3).further.remove(0);
            times_hired += 1;
        }
        assert_eq!((times_hired, batch.pages.len()), (6, 94));
    }

    #[test]
    fn a_worker_that_settles_nothing_has_failed_every_page() {
        let left = Batch::new(0, vec![1, 2]).leftovers(vec![Unreached; 2], hired(), &failure("stalled"), 1);
        assert_eq!(left.given_up, [(1, failure("stalled")), (2, failure("stalled"))]);
        assert_eq!(left.further, []);
    }
}
