//! Telling Workers that are busy from Workers that are not there. Neither kind quotes.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use nostr::PublicKey;

/// A Worker that has just served may be resting from a site, for a minute by default.
const LONGEST_REST: Duration = Duration::from_secs(75);
/// No quote for one site may be that site's fault. After this many in a row, the place has no Worker.
const SILENCES_OF_AN_EMPTY_PLACE: u32 = 2;

/// What one round has seen of the Workers in one place.
#[derive(Default)]
pub(super) struct Presence {
    /// When each Worker was last seen at work on the survey.
    workers: HashMap<PublicKey, Instant>,
    /// When any of them was.
    last_work: Option<Instant>,
    /// The hosts of the batches for which nobody was there.
    shunned_hosts: HashSet<String>,
    silences: u32,
}

impl Presence {
    /// For a place that was served before the survey was interrupted, which may have been a moment ago.
    pub(super) fn resumed(now: Instant) -> Self {
        Self { last_work: Some(now), ..Self::default() }
    }

    pub(super) fn note_work(&mut self, worker: PublicKey, now: Instant) {
        self.workers.insert(worker, now);
        self.last_work = Some(now);
        self.silences = 0;
    }

    /// Until a Worker has been hired here, one batch at a time finds out whether there is any.
    pub(super) fn has_a_worker(&self) -> bool {
        !self.workers.is_empty()
    }

    /// Whether a batch that got no quote may get one later. One that has been failed before needs a Worker that is
    /// not among the `avoided`, and that had other work while the batch waited.
    pub(super) fn may_be_busy(&self, avoided: &[PublicKey], posted_at: Instant, now: Instant) -> bool {
        if avoided.is_empty() {
            return self.last_work.is_some_and(|time| time >= posted_at || now - time < LONGEST_REST);
        }
        self.workers.iter().any(|(worker, seen)| !avoided.contains(worker) && *seen >= posted_at)
    }

    /// Notes that nobody was there for a batch with pages at these hosts.
    pub(super) fn note_silence<'a>(&mut self, hosts: impl IntoIterator<Item = &'a str>) {
        let known = self.shunned_hosts.len();
        self.shunned_hosts.extend(hosts.into_iter().map(str::to_owned));
        self.silences += u32::from(self.shunned_hosts.len() > known);
    }

    /// Whether it is of no use to ask for a page at this host.
    pub(super) fn is_hopeless(&self, host: &str) -> bool {
        self.silences >= SILENCES_OF_AN_EMPTY_PLACE || self.shunned_hosts.contains(host)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_counts_as_busy_for_a_while_unless_it_has_failed_those_pages() {
        let start = Instant::now();
        let after = |seconds| start + Duration::from_secs(seconds);
        let [one, other] = [(); 2].map(|()| nostr::Keys::generate().public_key());
        let mut presence = Presence::default();
        assert!(!presence.may_be_busy(&[], start, after(25)));

        presence.note_work(one, after(10));
        assert!(presence.may_be_busy(&[], after(35), after(60)));
        assert!(!presence.may_be_busy(&[], after(65), after(90)));
        assert!(!presence.may_be_busy(&[one], start, after(11)));
        assert!(presence.may_be_busy(&[other], start, after(11)));
        assert!(!presence.may_be_busy(&[other], after(11), after(14)));
    }

    #[test]
    fn silence_rules_out_one_site_first_and_then_the_place() {
        let mut presence = Presence::default();
        presence.note_silence(["a.test"]);
        presence.note_silence(["a.test"]);
        assert!(presence.is_hopeless("a.test") && !presence.is_hopeless("c.test"));
        presence.note_silence(["b.test"]);
        assert!(presence.is_hopeless("c.test"));
    }
}
