//! An Oracle's transport: its own mailbox, reached without the network, besides whatever else it was given.

use std::sync::Arc;
use std::time::Duration;

use earnest_net::relay::mailbox::MAX_WAIT;
use earnest_net::relay::{Delivery, FilterSource, Transport};
use earnest_net::{Fault, NetError};
use earnest_protocol::message::MessageType;
use earnest_protocol::retry_delay;
use futures_util::future::BoxFuture;
use nostr::{Event, Filter, JsonUtil};
use tokio::sync::mpsc;
use url::Url;

use crate::Error;
use crate::mailbox::{Mailbox, PageSize};

pub struct WithOwnMailbox {
    outside: Arc<dyn Transport>,
    mailbox: Arc<Mailbox>,
    url: Url,
}

/// How long the own mailbox is read.
#[derive(PartialEq)]
enum ReadUntil {
    CaughtUp,
    Closed,
}

impl WithOwnMailbox {
    pub fn new(outside: Arc<dyn Transport>, mailbox: Arc<Mailbox>, url: Url) -> Self {
        Self { outside, mailbox, url }
    }

    /// The inboxes and, whether or not it is one of those, the own mailbox.
    pub fn all_to_follow(&self) -> Vec<Url> {
        self.inboxes().iter().filter(|inbox| !self.is_own(inbox)).chain([&self.url]).cloned().collect()
    }

    fn is_own(&self, relay: &Url) -> bool {
        relay.as_str().trim_end_matches('/') == self.url.as_str().trim_end_matches('/')
    }

    fn failure(&self, error: &Error) -> NetError {
        NetError::new(&self.url, Fault::Broken(error.to_string()))
    }

    async fn read(&self, filter: Filter, sink: &mpsc::Sender<Delivery>, until: ReadUntil) -> Result<(), NetError> {
        let mut after = 0;
        if filter.limit == Some(0) {
            after = self.mailbox.newest_cursor().map_err(|error| self.failure(&error))?;
        }
        let filters = [filter];
        let mut wait = Duration::ZERO;
        while !sink.is_closed() && (until == ReadUntil::Closed || wait.is_zero()) {
            let page =
                self.mailbox.page(&filters, after, PageSize::FULL, wait).await.map_err(|error| self.failure(&error))?;
            for event in page.events.iter().filter_map(|event| Event::from_json(event.get()).ok()) {
                sink.send(Delivery::Event(event.into())).await.ok();
            }
            if wait.is_zero() && page.more == Some(false) {
                sink.send(Delivery::CaughtUp(self.url.clone())).await.ok();
                wait = Duration::from_secs(MAX_WAIT);
            }
            after = page.cursor.as_u64().unwrap_or(after);
        }
        Ok(())
    }
}

impl Transport for WithOwnMailbox {
    /// Our own mailbox takes whatever we send, so it counts as an inbox only when it was asked for or there is no other.
    fn inboxes(&self) -> &[Url] {
        if self.outside.inboxes().is_empty() { std::slice::from_ref(&self.url) } else { self.outside.inboxes() }
    }

    /// All that we send is also left in our mailbox, for those whom the relays fail.
    fn publish<'a>(&'a self, relay: &'a Url, event: &'a Event) -> BoxFuture<'a, Result<(), NetError>> {
        Box::pin(async move {
            // Anyone can cause these for free.
            let is_cheap = matches!(MessageType::of(event), Some(MessageType::Commitment | MessageType::Refusal));
            let kept = self.mailbox.keep(&[event], !is_cheap).map_err(|error| self.failure(&error));
            if self.is_own(relay) { kept } else { self.outside.publish(relay, event).await }
        })
    }

    fn fetch<'a>(
        &'a self,
        relay: &'a Url,
        filter: Filter,
        sink: mpsc::Sender<Delivery>,
    ) -> BoxFuture<'a, Result<(), NetError>> {
        if !self.is_own(relay) {
            return self.outside.fetch(relay, filter, sink);
        }
        Box::pin(async move { self.read(filter, &sink, ReadUntil::CaughtUp).await })
    }

    fn follow<'a>(&'a self, relay: &'a Url, filter: FilterSource, sink: mpsc::Sender<Delivery>) -> BoxFuture<'a, ()> {
        if !self.is_own(relay) {
            return self.outside.follow(relay, filter, sink);
        }
        Box::pin(async move {
            while let Err(error) = self.read(filter(), &sink, ReadUntil::Closed).await {
                sink.send(Delivery::Lost(relay.clone(), error)).await.ok();
                tokio::time::sleep(retry_delay(0)).await;
            }
        })
    }
}
