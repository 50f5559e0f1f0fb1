//! Reads one filter over one connection: what is stored, page by page, and then what comes live.
//!
//! It has two subscriptions open at most, since relays allow a connection only a few.

use std::sync::Arc;
use std::time::Duration;

use nostr::Filter;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use url::Url;

use super::connection::{Connection, Feed, Item};
use super::notices::Awaited;
use super::page_limit::PageLimit;
use super::paging::Pager;
use super::{Delivery, reasons};
use crate::{Fault, NetError};

/// The longest silence before a relay has finished a page.
const PAGE_SILENCE: Duration = Duration::from_secs(15);
/// The least time between a subscription that is refused as `rate-limited:` and the next try.
pub const RATE_LIMIT_PAUSE: Duration = Duration::from_secs(10);

/// Where a read ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Stored,
    /// The first page's subscription stays open for what comes live.
    StoredAndLive,
    /// Only what comes live.
    Live,
}

impl Extent {
    /// How far a filter is followed. A `limit` of 0 asks for nothing that is stored, as in NIP-01.
    pub fn of_following(filter: &Filter) -> Self {
        if filter.limit == Some(0) { Self::Live } else { Self::StoredAndLive }
    }
}

pub struct Reading<'a> {
    connection: Arc<Connection>,
    relay: &'a Url,
    filter: Filter,
    sink: &'a mpsc::Sender<Delivery>,
    extent: Extent,
    feed: Feed,
    pager: Pager,
    first_subscription: u64,
    paging: Paging,
}

#[derive(Clone, Copy)]
enum Paging {
    /// A page is under way, and the relay has until `deadline` to send more of it.
    Asked {
        subscription: u64,
        deadline: Instant,
    },
    /// A page was rate-limited, and is asked for again at this time.
    Paused(Instant),
    Done,
}

impl Paging {
    fn asked(subscription: u64) -> Self {
        Self::Asked { subscription, deadline: Instant::now() + PAGE_SILENCE }
    }
}

impl<'a> Reading<'a> {
    /// Asks for the first page.
    pub fn start(
        connection: Arc<Connection>,
        relay: &'a Url,
        filter: &Filter,
        limit: PageLimit,
        sink: &'a mpsc::Sender<Delivery>,
        extent: Extent,
    ) -> Self {
        // NIP-01 has a limit of 0 for that, but some relays take 0 for no limit.
        let filter = Filter { limit: if extent == Extent::Live { Some(1) } else { limit.0 }, ..filter.clone() };
        let mut feed = Feed::new(connection.clone());
        let first_subscription = feed.subscribe(&filter);
        let pager = Pager::new(filter.clone(), connection.observed_under(limit));
        let paging = Paging::asked(first_subscription);
        Self { connection, relay, filter, sink, extent, feed, pager, first_subscription, paging }
    }

    /// Whether the relay has yet to finish the first page.
    pub fn is_on_first_page(&self) -> bool {
        self.is_current_page(self.first_subscription)
    }

    /// Ends without a fault when all that was wanted is read, or when the sink is closed.
    pub async fn run(&mut self) -> Result<(), Fault> {
        while self.extent != Extent::Stored || !matches!(self.paging, Paging::Done) {
            let (subscription, item) = self.next().await?;
            let is_in_page = self.is_current_page(subscription);
            match item {
                Item::Event(unread) => {
                    // First, so that no event is read only to wait.
                    let Ok(room) = self.sink.reserve().await else { break };
                    let created_at = unread.created_at;
                    let is_skipped = unread.is_skipped();
                    let event = unread.read(if is_in_page { self.pager.page_filter() } else { &self.filter });
                    // Skipped events count, or a page of them would hide all that is older.
                    if is_in_page && (is_skipped || event.is_some()) {
                        self.pager.saw(created_at, event.as_deref());
                    }
                    if is_in_page {
                        self.paging = Paging::asked(subscription);
                    }
                    if let Some(event) = event {
                        room.send(Delivery::Event(event));
                    }
                }
                Item::EndOfStored if is_in_page && self.sink.is_closed() => break,
                Item::EndOfStored if is_in_page && self.extent == Extent::Live => self.end_paging().await,
                Item::EndOfStored if is_in_page => self.turn_page(subscription).await,
                Item::Closed(why) if self.needs_first(subscription) => return Err(Fault::Refused(why)),
                Item::Closed(why) if is_in_page => self.pause_paging(subscription, why).await?,
                Item::EndOfStored | Item::Closed(_) => {}
            }
        }
        Ok(())
    }

    fn is_current_page(&self, candidate: u64) -> bool {
        matches!(self.paging, Paging::Asked { subscription, .. } if subscription == candidate)
    }

    /// Whether this is the first subscription, and the read cannot go on without it.
    fn needs_first(&self, subscription: u64) -> bool {
        subscription == self.first_subscription && (self.extent != Extent::Stored || self.is_on_first_page())
    }

    /// The next item of either subscription. A denial by `NOTICE` comes out as if the relay had sent `CLOSED`.
    async fn next(&mut self) -> Result<(u64, Item), Fault> {
        loop {
            match self.paging {
                Paging::Done => return self.feed.next().await,
                Paging::Paused(until) => tokio::select! {
                    item = self.feed.next() => return item,
                    () = sleep_until(until) => self.ask_for_page(),
                },
                Paging::Asked { subscription, deadline } => {
                    let request = Awaited::Subscription(subscription);
                    return tokio::select! {
                        biased;
                        item = self.feed.next() => item,
                        fault = self.connection.failure_of(request, deadline) => match fault {
                            Fault::Refused(why) => Ok((subscription, Item::Closed(why))),
                            other => Err(other),
                        },
                    };
                }
            }
        }
    }

    fn ask_for_page(&mut self) {
        self.paging = Paging::asked(self.feed.subscribe(self.pager.page_filter()));
    }

    async fn turn_page(&mut self, subscription: u64) {
        if subscription != self.first_subscription || self.extent == Extent::Stored {
            self.feed.unsubscribe(subscription);
        }
        let turn = self.pager.turn();
        self.connection.remember(PageLimit(self.filter.limit), self.pager.observed());
        // A closed sink is noticed at the next event.
        if let Some(second) = turn.crowded {
            self.sink.send(Delivery::Crowded(second)).await.ok();
        }
        if turn.is_last {
            self.end_paging().await;
        } else {
            self.ask_for_page();
        }
    }

    async fn end_paging(&mut self) {
        self.paging = Paging::Done;
        self.sink.send(Delivery::CaughtUp(self.relay.clone())).await.ok();
    }

    /// Waits out a rate limit on a later page. To start over would run into the same limit at the same page each time.
    async fn pause_paging(&mut self, subscription: u64, why: String) -> Result<(), Fault> {
        // At a cap on open subscriptions the live one is given up too, or readers could wait for each other for ever.
        let is_worth_waiting = reasons::is_rate_limit(&why) && !reasons::is_subscription_cap(&why);
        if self.extent == Extent::Stored || !is_worth_waiting {
            return Err(Fault::Refused(why));
        }
        self.feed.unsubscribe(subscription);
        self.pager.restart_page();
        self.paging = Paging::Paused(Instant::now() + RATE_LIMIT_PAUSE);
        let error = NetError::new(self.relay, Fault::Refused(why));
        self.sink.send(Delivery::Lost(self.relay.clone(), error)).await.ok();
        Ok(())
    }
}
