//! Sends a stored event to its relays.

use std::sync::Arc;

use earnest_net::{Fault, NetError};
use earnest_protocol::{Outgoing, retry_delay};
use futures_util::{StreamExt, stream::FuturesUnordered};
use url::Url;

use super::{Engine, Role};
use crate::Error;

const RETRIES_AFTER_DELIVERY: u32 = 3;

impl<R: Role> Engine<R> {
    /// `Ok` at the first acknowledgement that counts. The other relays go on in the background, as the reader may be on
    /// only one.
    pub(super) async fn deliver(&self, machine: &R::Machine, outgoing: &Outgoing) -> Result<(), Error> {
        let (transport, event) = (self.node.transport.clone(), Arc::new(outgoing.event.clone()));
        let own = transport.inboxes().iter().filter(|inbox| !outgoing.to.contains(inbox));
        let relays: Vec<Url> = outgoing.to.iter().chain(own).cloned().collect();
        let publish = move |relay: Url| {
            let (transport, event) = (transport.clone(), event.clone());
            async move {
                match transport.publish(&relay, &event).await {
                    Ok(()) => Ok(relay),
                    Err(error) => Err((relay, error)),
                }
            }
        };

        let mut under_way: FuturesUnordered<_> = relays.into_iter().map(&publish).collect();
        let mut failed: Vec<(Url, NetError)> = Vec::new();
        loop {
            match under_way.next().await.ok_or_else(|| no_relay(&failed))? {
                Ok(relay) if R::has_arrived(machine, &outgoing.event, &relay) => break,
                outcome => failed.extend(outcome.err()),
            }
        }

        let retries = if outgoing.until.is_some() { RETRIES_AFTER_DELIVERY } else { 0 };
        self.spawn(async move {
            for earlier_retries in 0.. {
                while let Some(outcome) = under_way.next().await {
                    failed.extend(outcome.err());
                }
                failed.retain(|(_, error)| match &error.fault {
                    Fault::Refused(why) => why.starts_with("rate-limited") || why.starts_with("error"),
                    other => !matches!(other, Fault::Forbidden(_)),
                });
                if failed.is_empty() || earlier_retries == retries {
                    break;
                }
                tokio::time::sleep(retry_delay(earlier_retries)).await;
                under_way.extend(failed.drain(..).map(|(relay, _)| publish(relay)));
            }
        });
        Ok(())
    }
}

fn no_relay(failed: &[(Url, NetError)]) -> Error {
    let causes: Vec<_> = failed.iter().map(|(_, error)| error.to_string()).collect();
    Error::Delayed(format!("no relay took the event ({})", causes.join("; ")))
}
