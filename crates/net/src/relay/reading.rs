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
use super::paging::{PageLimit, Pager};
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
    /// Nothing that is stored is read, only what comes live.
    Live,
}

/// One filter to read at one relay or mailbox, how far, and where its events go.
pub struct ReadSpec<'a> {
    pub relay: &'a Url,
    pub filter: Filter,
    pub sink: &'a mpsc::Sender<Delivery>,
    pub extent: Extent,
}

pub struct Reading<'a> {
    connection: Arc<Connection>,
    spec: &'a ReadSpec<'a>,
    limit: PageLimit,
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
    pub fn start(connection: Arc<Connection>, spec: &'a ReadSpec<'a>, limit: PageLimit) -> Self {
        let observed = connection.observed_under(limit);
        // NIP-01 has a limit of 0 for what comes live alone, but some relays take 0 for no limit.
        let limit = if spec.extent == Extent::Live { PageLimit(Some(1)) } else { limit };
        let pager = Pager::new(Filter { limit: limit.0, ..spec.filter.clone() }, observed);
        let mut feed = Feed::new(connection.clone());
        let first_subscription = feed.subscribe(pager.page_filter());
        Self { connection, spec, limit, feed, pager, first_subscription, paging: Paging::asked(first_subscription) }
    }

    /// Whether the relay has yet to finish the first page.
    pub fn is_on_first_page(&self) -> bool {
        self.is_current_page(self.first_subscription)
    }

    /// Ends without a fault when all that was wanted is read, or when the sink is closed.
    pub async fn run(&mut self) -> Result<(), Fault> {
        let ReadSpec { filter, sink, extent, .. } = self.spec;
        while *extent != Extent::Stored || !matches!(self.paging, Paging::Done) {
            let (subscription, item) = self.next().await?;
            let is_in_page = self.is_current_page(subscription);
            match item {
                Item::Event(raw) => {
                    // Room is found first, so that no event is parsed only to wait.
                    let Ok(room) = sink.reserve().await else { break };
                    let event = raw.read(if is_in_page { self.pager.page_filter() } else { filter });
                    if is_in_page {
                        self.paging = Paging::asked(subscription);
                        // Skipped events count, or a page of them would hide all that is older.
                        if raw.is_skipped() || event.is_some() {
                            self.pager.saw(raw.created_at, event.as_deref());
                        }
                    }
                    if let Some(event) = event {
                        room.send(Delivery::Event(event));
                    }
                }
                Item::EndOfStored if is_in_page && sink.is_closed() => break,
                Item::EndOfStored if is_in_page && *extent == Extent::Live => self.end_paging().await,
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
        subscription == self.first_subscription && (self.spec.extent != Extent::Stored || self.is_on_first_page())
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
        if subscription != self.first_subscription || self.spec.extent == Extent::Stored {
            self.feed.unsubscribe(subscription);
        }
        let turn = self.pager.turn();
        self.connection.remember(self.limit, self.pager.observed);
        // A closed sink is noticed at the next event.
        if let Some(second) = turn.crowded {
            self.spec.sink.send(Delivery::Crowded(second)).await.ok();
        }
        if turn.is_last {
            self.end_paging().await;
        } else {
            self.ask_for_page();
        }
    }

    async fn end_paging(&mut self) {
        self.paging = Paging::Done;
        self.spec.sink.send(Delivery::CaughtUp(self.spec.relay.clone())).await.ok();
    }

    /// Waits out a rate limit on a later page. To start over would run into the same limit at the same page each time.
    async fn pause_paging(&mut self, subscription: u64, why: String) -> Result<(), Fault> {
        // At a cap on open subscriptions the live one is given up too, or readers could wait for each other for ever.
        let is_worth_waiting = reasons::is_rate_limit(&why) && !reasons::is_subscription_cap(&why);
        if self.spec.extent == Extent::Stored || !is_worth_waiting {
            return Err(Fault::Refused(why));
        }
        self.feed.unsubscribe(subscription);
        self.pager.restart_page();
        self.paging = Paging::Paused(Instant::now() + RATE_LIMIT_PAUSE);
        let error = NetError::new(self.spec.relay, Fault::Refused(why));
        self.spec.sink.send(Delivery::Lost(self.spec.relay.clone(), error)).await.ok();
        Ok(())
    }
}
