//! Sends a stored event through the Oracles' mailboxes if that will do, and else to its relays, within their rate limits.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use earnest_net::relay::{NotPublished, Urgency};
use earnest_net::{Fault, NetError};
use earnest_protocol::message::MessageType;
use earnest_protocol::{Outgoing, retry_delay};
use futures_util::future::join_all;
use futures_util::{StreamExt, stream::FuturesUnordered};
use itertools::Itertools;
use nostr::Event;
use url::Url;

use super::{Engine, Role};
use crate::{Error, Result};

/// How long the mailboxes of an event have before it goes to the relays too.
const MAILBOX_PATIENCE: Duration = Duration::from_secs(2);
const RETRIES_AFTER_DELIVERY: u32 = 3;
/// A copy of an event that has arrived elsewhere waits for two of a relay's minutes, and is then dropped.
const SPARE_COPY_PATIENCE: Duration = Duration::from_secs(130);

/// One event on its way.
struct Sending<R: Role> {
    engine: Arc<Engine<R>>,
    machine: R::Machine,
    event: Event,
    has_used_mailboxes: AtomicBool,
}

impl<R: Role> Engine<R> {
    /// Sends an event, and succeeds at the first acknowledgement that counts. The other relays go on in the background,
    /// as the reader may be on only one.
    pub(super) async fn deliver(self: &Arc<Self>, machine: &R::Machine, outgoing: &Outgoing) -> Result<()> {
        let own = self.node.transport.inboxes().iter().filter(|inbox| !outgoing.to.contains(inbox));
        let sending = Arc::new(Sending {
            engine: self.clone(),
            machine: machine.clone(),
            event: outgoing.event.clone(),
            has_used_mailboxes: AtomicBool::new(false),
        });
        if sending.reaches_all(&outgoing.via).await {
            if R::wants_a_copy_on_relays(machine, &outgoing.event) {
                self.spawn(sending.leave_on_own_relays());
            }
            return Ok(());
        }
        let relays = outgoing.to.iter().chain(own).cloned();
        let mut first_tries: FuturesUnordered<_> = relays.map(|relay| sending.clone().try_once(relay)).collect();
        let is_a_resend = outgoing.until.is_none();

        // The relays that have not taken the event, each with the reason.
        let mut owed = Vec::new();
        let has_arrived = loop {
            match first_tries.next().await {
                Some((relay, Ok(()))) if R::has_arrived(machine, &outgoing.event, &relay) => break true,
                Some((_, Ok(()))) => {}
                Some((relay, Err(why))) => owed.push((relay, why)),
                None if is_a_resend => return Err(no_relay(&owed)),
                None => break sending.wait_for_a_turn(&mut owed).await,
            }
        };
        if !is_a_resend {
            self.is_unheard.store(!has_arrived, Ordering::Relaxed);
        }
        if !has_arrived {
            sending.use_mailboxes_once();
            return Err(no_relay(&owed));
        }
        R::on_delivered(self, machine, &outgoing.event);
        self.spawn(async move {
            while let Some((relay, outcome)) = first_tries.next().await {
                if let Err(why) = outcome {
                    owed.push((relay, why));
                }
            }
            if !is_a_resend {
                join_all(owed.iter().map(|(relay, why)| sending.send_spare_copy(relay, why))).await;
            }
        });
        Ok(())
    }

    /// Whether no relay took the last event that had to arrive.
    pub fn is_unheard(&self) -> bool {
        self.is_unheard.load(Ordering::Relaxed)
    }
}

impl<R: Role> Sending<R> {
    /// Whether there are mailboxes, and all of them soon take the event. A slow one goes on in the background.
    async fn reaches_all(self: &Arc<Self>, mailboxes: &[Url]) -> bool {
        if mailboxes.is_empty() {
            return false;
        }
        let (report, outcome) = tokio::sync::oneshot::channel();
        let sending = self.clone();
        let mailboxes = mailboxes.to_vec();
        self.engine.spawn(async move {
            let answers = join_all(Vec::from_iter(mailboxes.iter().map(|mailbox| sending.publish(mailbox)))).await;
            report.send(answers.iter().all(Result::is_ok)).ok();
        });
        matches!(tokio::time::timeout(MAILBOX_PATIENCE, outcome).await, Ok(Ok(true)))
    }

    async fn try_once(self: Arc<Self>, relay: Url) -> (Url, Result<(), NotPublished>) {
        let outcome = self.publish(&relay).await;
        if outcome == Err(NotPublished::RateLimited) {
            self.use_mailboxes_once();
        }
        (relay, outcome)
    }

    fn use_mailboxes_once(self: &Arc<Self>) {
        if !self.has_used_mailboxes.swap(true, Ordering::Relaxed) {
            self.engine.spawn(self.clone().leave_in_mailboxes());
        }
    }

    async fn publish(&self, relay: &Url) -> Result<(), NotPublished> {
        let node = &self.engine.node;
        node.pacer.publish(&*node.transport, relay, &self.event).await
    }

    async fn publish_in_turn(&self, relay: &Url, urgency: Urgency) -> Result<(), NetError> {
        let node = &self.engine.node;
        node.pacer.publish_in_turn(&*node.transport, relay, &self.event, urgency).await
    }

    /// Waits in line at those of the `owed` relays that limit us, and says whether one that counts took the event.
    async fn wait_for_a_turn(&self, owed: &mut Vec<(Url, NotPublished)>) -> bool {
        let mut turns = FuturesUnordered::new();
        for (relay, why) in owed.clone() {
            if why == NotPublished::RateLimited {
                turns.push(async move { (self.publish_in_turn(&relay, urgency(&self.event)).await, relay) });
            }
        }
        while let Some((outcome, relay)) = turns.next().await {
            owed.retain(|(other, _)| *other != relay);
            match outcome {
                Ok(()) if R::has_arrived(&self.machine, &self.event, &relay) => return true,
                Ok(()) => {}
                Err(error) => owed.push((relay, NotPublished::Failed(error))),
            }
        }
        false
    }

    /// Leaves the event in the mailboxes. That does not count as its arrival, since not every reader knows of them.
    async fn leave_in_mailboxes(self: Arc<Self>) {
        self.leave_at(&R::mailboxes_to_send_to(&self.engine, &self.machine).await).await;
    }

    async fn leave_on_own_relays(self: Arc<Self>) {
        self.leave_at(self.engine.node.transport.inboxes()).await;
    }

    async fn leave_at(&self, servers: &[Url]) {
        let leave = async |server: &Url| {
            if let Err(why) = self.publish(server).await {
                self.send_spare_copy(server, &why).await;
            }
        };
        join_all(Vec::from_iter(servers.iter().map(leave))).await;
    }

    /// Tries a relay a few more times with an event that has arrived elsewhere.
    async fn send_spare_copy(&self, relay: &Url, first_outcome: &NotPublished) {
        let mut outcome = Err(first_outcome.clone());
        for earlier_retries in 0..RETRIES_AFTER_DELIVERY {
            match &outcome {
                Err(NotPublished::Failed(error)) if may_pass(error) => {
                    tokio::time::sleep(retry_delay(earlier_retries)).await;
                    outcome = self.publish(relay).await;
                }
                _ => break,
            }
        }
        if outcome == Err(NotPublished::RateLimited) {
            tokio::time::timeout(SPARE_COPY_PATIENCE, self.publish_in_turn(relay, Urgency::SpareCopy)).await.ok();
        }
    }
}

fn urgency(event: &Event) -> Urgency {
    use MessageType::{Acceptance, Commitment, Direct, Quote, Refusal, Result, Selection};
    match MessageType::of(event) {
        Some(Selection | Acceptance | Result | Direct) => Urgency::Money,
        Some(Commitment | Quote | Refusal) => Urgency::Offer,
        _ => Urgency::Usual,
    }
}

/// Whether a later try may fare better.
fn may_pass(error: &NetError) -> bool {
    match &error.fault {
        Fault::Refused(why) => why.starts_with("error"),
        other => !matches!(other, Fault::Forbidden(_)),
    }
}

fn no_relay(owed: &[(Url, NotPublished)]) -> Error {
    let cause = |(relay, why): &(Url, NotPublished)| match why {
        NotPublished::Failed(error) => error.to_string(),
        NotPublished::RateLimited => NetError::new(relay, Fault::Refused("rate-limited".into())).to_string(),
    };
    Error::Delayed(format!("no relay took the event ({})", owed.iter().map(cause).join("; ")))
}
