//! Works out which request a denial is about when the relay does not say, as in a `NOTICE`.
//!
//! A notice suspects every request that was unanswered when it came. A request that is answered after all is cleared.
//! Once there are as many denials as suspects, each suspect was refused.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use nostr::EventId;
use tokio::time::Instant;

use super::reasons;

/// How long a suspect may still be answered before it counts as refused. Some relays refuse one request by name and
/// then again in a notice, which must not be held against the next request.
const GRACE: Duration = Duration::from_millis(500);
/// A relay can send notices without end. Past this many, the oldest is forgotten.
const MOST_NOTICES: usize = 64;

/// Something that we sent and that the relay owes an answer to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Awaited {
    Event(EventId),
    Subscription(u64),
}

#[derive(Default)]
pub struct Notices {
    unanswered: HashSet<Awaited>,
    /// The notices that still have a suspect, oldest first.
    open: VecDeque<Notice>,
}

struct Notice {
    text: String,
    is_denial: bool,
    came_at: Instant,
    suspects: HashSet<Awaited>,
}

impl Notices {
    pub fn asked(&mut self, request: Awaited) {
        self.unanswered.insert(request);
    }

    /// Clears a request that the relay has taken.
    pub fn answered(&mut self, request: Awaited) {
        if !self.unanswered.remove(&request) {
            return;
        }
        self.open.retain_mut(|notice| {
            notice.suspects.remove(&request);
            !notice.suspects.is_empty()
        });
    }

    /// Ends a request that was refused or given up on. It accounts for one notice, which others are then cleared of.
    pub fn failed(&mut self, request: Awaited) {
        if let Some(position) = self.likeliest_notice(request) {
            self.open.remove(position);
        }
        self.answered(request);
    }

    /// Records a `NOTICE`. Returns whether any request is waiting that it could be about.
    pub fn notice(&mut self, text: String) -> bool {
        let mut suspects = self.unanswered.clone();
        if reasons::is_about_subscriptions(&text) {
            suspects.retain(|request| matches!(request, Awaited::Subscription(_)));
        }
        self.add(Notice { is_denial: reasons::is_denial(&text), text, came_at: Instant::now(), suspects })
    }

    /// Records an `OK false` that names no event.
    pub fn unnamed_event_refused(&mut self, text: String) {
        let mut suspects = self.unanswered.clone();
        suspects.retain(|request| matches!(request, Awaited::Event(_)));
        self.add(Notice { is_denial: true, text, came_at: Instant::now(), suspects });
    }

    /// The words with which the request was refused, if the notices leave no other explanation.
    pub fn denial_of(&self, request: Awaited) -> Option<String> {
        let mut suspects = HashSet::<Awaited>::new();
        let denials = self.open.iter().filter(|notice| notice.is_denial && notice.came_at.elapsed() >= GRACE);
        for (earlier, notice) in denials.enumerate() {
            suspects.extend(&notice.suspects);
            if suspects.contains(&request) && suspects.len() <= earlier + 1 {
                return self.said_about(request);
            }
        }
        None
    }

    /// What the relay said while the request waited. For a request that is never answered, that is the likely reason.
    pub fn said_about(&self, request: Awaited) -> Option<String> {
        Some(self.open[self.likeliest_notice(request)?].text.clone())
    }

    /// The position of the oldest denial that suspects the request or, failing that, of the oldest other notice.
    fn likeliest_notice(&self, request: Awaited) -> Option<usize> {
        let suspects_it = |notice: &Notice| notice.suspects.contains(&request);
        let denial = self.open.iter().position(|notice| notice.is_denial && suspects_it(notice));
        denial.or_else(|| self.open.iter().position(suspects_it))
    }

    fn add(&mut self, notice: Notice) -> bool {
        if notice.suspects.is_empty() {
            return false;
        }
        if self.open.len() == MOST_NOTICES {
            self.open.pop_front();
        }
        self.open.push_back(notice);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SLOW_DOWN: &str = "rate-limited: slow down";

    fn event(number: u8) -> Awaited {
        Awaited::Event(EventId::from_byte_array([number; 32]))
    }

    async fn after(requests: &[Awaited], texts: &[&str]) -> Notices {
        let mut notices = Notices::default();
        for request in requests {
            notices.asked(*request);
        }
        for text in texts {
            notices.notice(text.to_string());
        }
        tokio::time::sleep(GRACE).await;
        notices
    }

    #[tokio::test(start_paused = true)]
    async fn a_denial_falls_on_the_request_that_is_left_unanswered() {
        let mut notices = after(&[event(1), event(2)], &[SLOW_DOWN]).await;
        notices.asked(event(3));
        assert_eq!([1, 2, 3].map(|number| notices.denial_of(event(number))), [None, None, None]);
        notices.answered(event(1));
        assert_eq!([2, 3].map(|number| notices.denial_of(event(number))), [Some(SLOW_DOWN.into()), None]);
    }

    #[tokio::test(start_paused = true)]
    async fn as_many_denials_as_requests_fall_on_all_of_them() {
        let mut notices = after(&[event(1), event(2)], &[SLOW_DOWN, "blocked: no"]).await;
        assert_eq!(notices.denial_of(event(1)).unwrap(), SLOW_DOWN);
        notices.failed(event(1));
        assert_eq!(notices.denial_of(event(2)).unwrap(), "blocked: no");
    }

    #[tokio::test(start_paused = true)]
    async fn a_denial_that_also_came_by_name_falls_on_nobody_else() {
        let mut notices = after(&[event(1), event(2)], &[SLOW_DOWN]).await;
        notices.failed(event(1));
        assert_eq!(notices.said_about(event(2)), None);
    }

    #[tokio::test(start_paused = true)]
    async fn an_event_is_refused_neither_by_a_greeting_nor_by_words_about_subscriptions() {
        let notices =
            after(&[event(1), Awaited::Subscription(1)], &["Welcome", "ERROR: too many concurrent REQs"]).await;
        assert_eq!(notices.denial_of(event(1)), None);
        assert_eq!(notices.denial_of(Awaited::Subscription(1)).unwrap(), "ERROR: too many concurrent REQs");
    }
}
