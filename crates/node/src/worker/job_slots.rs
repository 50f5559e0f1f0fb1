//! Keeps the pages that a Worker is hired for within its operator's limit.
//!
//! A selection that is turned down costs its Requester two swaps and a try, so a quote has to hold a slot too. But
//! quotes cost a stranger nothing, and most go to other Workers. So a quote is made just before its Requester chooses
//! and holds its slot only for a moment, and for each that has lately come to nothing, one more may be out.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use earnest_protocol::message::Request;
use earnest_protocol::worker::WorkerStatus;
use earnest_protocol::{BountyId, QUOTE_WITHIN, Signed};
use nostr::Timestamp;
use tokio::time::Instant;

/// An Oracle accepts within this time of the quote, unless the mint or a relay is slow.
const TIME_TO_BE_HIRED: Duration = Duration::from_secs(5);
/// A quote is sent this long before its Requester chooses.
const TIME_FOR_A_QUOTE_TO_ARRIVE: Duration = Duration::from_secs(3);
const LAPSE_REMEMBERED_FOR: Duration = Duration::from_secs(12);

const _: () = assert!(TIME_FOR_A_QUOTE_TO_ARRIVE.as_secs() < TIME_TO_BE_HIRED.as_secs());
// A request can find the slots held by quotes that others have won, and its date is cut to a whole second.
const _: () = assert!(TIME_TO_BE_HIRED.as_secs() + 1 < QUOTE_WITHIN);

/// How long to wait before quoting, so that the quote still holds its slot when the Requester chooses.
pub fn delay_before_quoting(request: &Signed<Request>, now: Timestamp) -> Duration {
    let Some(selects_at) = request.terms.selects_at else { return Duration::ZERO };
    // The request's date keeps a clock that is behind the Requester's from making the quote late.
    let time_left = selects_at.min(request.terms.expires_at) - now.max(request.event.created_at);
    Duration::from_secs(time_left.as_secs()).saturating_sub(TIME_FOR_A_QUOTE_TO_ARRIVE)
}

pub struct JobSlots {
    most: usize,
    held: HashMap<BountyId, Hold>,
    /// When each of the quotes that lately came to nothing gave up its slot.
    lapses: VecDeque<Instant>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Hold {
    /// Quoted or selected, since a selection that no Oracle accepts costs its sender next to nothing.
    Quoted { until: Instant },
    /// The page is being proved.
    Working,
}

impl JobSlots {
    pub fn new(most: usize) -> Self {
        Self { most, held: HashMap::new(), lapses: VecDeque::new() }
    }

    /// Takes a slot for a quote, if there is one.
    pub fn take_for_quote(&mut self, id: BountyId) -> bool {
        let now = Instant::now();
        self.let_go_before(now);
        let hired = self.held.values().filter(|hold| **hold == Hold::Working).count();
        if hired >= self.most || self.held.len() >= self.most + self.lapses.len() {
            return false;
        }
        self.held.entry(id).or_insert(Hold::Quoted { until: now + TIME_TO_BE_HIRED });
        true
    }

    pub fn is_held_by(&self, id: BountyId) -> bool {
        match self.held.get(&id) {
            Some(Hold::Quoted { until }) => Instant::now() < *until,
            other => other.is_some(),
        }
    }

    /// For a quote that was not sent after all.
    pub fn give_back(&mut self, id: BountyId) {
        self.held.remove(&id);
    }

    /// Follows a page's status, and says whether that has freed a slot.
    pub fn follow(&mut self, id: BountyId, status: &WorkerStatus) -> bool {
        match status {
            WorkerStatus::Quoted { .. } | WorkerStatus::Selected => false,
            WorkerStatus::Working => {
                // Quotes are being taken up, so fewer may be out.
                if self.held.insert(id, Hold::Working) != Some(Hold::Working) {
                    self.lapses.truncate(self.lapses.len() / 2);
                }
                false
            }
            _ => {
                let freed = self.held.remove(&id);
                if let Some(Hold::Quoted { .. }) = freed {
                    self.lapses.push_back(Instant::now());
                }
                freed.is_some()
            }
        }
    }

    fn let_go_before(&mut self, now: Instant) {
        self.held.retain(|_, hold| match *hold {
            Hold::Quoted { until } if until <= now => {
                self.lapses.push_back(until);
                false
            }
            Hold::Quoted { .. } | Hold::Working => true,
        });
        self.lapses.retain(|time| now < *time + LAPSE_REMEMBERED_FOR);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(number: u8) -> BountyId {
        BountyId(nostr::EventId::from_byte_array([number; 32]))
    }

    fn quotes_allowed(slots: &mut JobSlots, numbers: std::ops::Range<u8>) -> usize {
        numbers.take_while(|number| slots.take_for_quote(id(*number))).count()
    }

    #[tokio::test(start_paused = true)]
    async fn quotes_that_come_to_nothing_let_more_out_but_none_goes_out_while_all_slots_are_hired() {
        let mut slots = JobSlots::new(2);
        assert_eq!(quotes_allowed(&mut slots, 0..10), 2);
        tokio::time::advance(TIME_TO_BE_HIRED).await;
        assert_eq!(quotes_allowed(&mut slots, 10..20), 4);

        slots.follow(id(10), &WorkerStatus::Working);
        slots.follow(id(11), &WorkerStatus::Working);
        tokio::time::advance(TIME_TO_BE_HIRED).await;
        assert_eq!(quotes_allowed(&mut slots, 20..30), 0);

        tokio::time::advance(LAPSE_REMEMBERED_FOR).await;
        assert!(slots.follow(id(10), &WorkerStatus::Submitted));
        assert_eq!(quotes_allowed(&mut slots, 30..40), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn a_stranger_that_ends_or_selects_its_quotes_at_once_cannot_keep_all_slots() {
        for status in
            [WorkerStatus::NotChosen, WorkerStatus::Unpaid { reason: "bad_escrow".into() }, WorkerStatus::Selected]
        {
            let mut slots = JobSlots::new(1);
            assert!(slots.take_for_quote(id(0)));
            slots.follow(id(0), &status);
            tokio::time::advance(TIME_TO_BE_HIRED).await;
            assert_eq!(quotes_allowed(&mut slots, 1..10), 2, "{status:?}");
        }
    }
}
