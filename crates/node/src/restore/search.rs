//! Reading relays, mailboxes and Oracles' endpoints for a restore, and noting each that could not be read to its end.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use earnest_net::relay::Delivery;
use earnest_net::{Address, Fault, Limits, NetError, Request, auth};
use earnest_protocol::message::{MAX_EVENT, MessageType};
use earnest_protocol::{Inbound, MintUrl};
use futures_util::future::join_all;
use nostr::{Event, EventId, Filter, Keys};
use parking_lot::Mutex;
use url::Url;

use crate::Node;
use crate::store::AcceptedSelection;

/// How long one filter may be read from one source.
const READ_TIME: Duration = Duration::from_secs(120);
const PAGE_LIMITS: Limits =
    Limits { time: Duration::from_secs(30), bytes: 2 * MAX_EVENT * AcceptedSelection::PER_PAGE };
/// An Oracle that has more for one key than this is not believed.
const MOST_PAGES: usize = 10_000;

pub struct Search<'n> {
    pub node: &'n Node,
    /// The sources that have failed, which are not asked again.
    failed: Mutex<HashSet<Url>>,
    problems: Mutex<BTreeSet<String>>,
}

impl<'n> Search<'n> {
    pub fn new(node: &'n Node) -> Self {
        Self { node, failed: Mutex::default(), problems: Mutex::default() }
    }

    /// All events of these types that the sources store under the filter, each once.
    pub async fn read(&self, sources: &[Url], filter: Filter, types: &[MessageType]) -> Vec<Inbound> {
        let found = Mutex::new(HashMap::<EventId, Inbound>::new());
        let keep = |event: Event| {
            let is_wanted = MessageType::of(&event).is_some_and(|its_type| types.contains(&its_type));
            if is_wanted
                && !found.lock().contains_key(&event.id)
                && let Ok(inbound) = Inbound::new(event)
            {
                found.lock().insert(inbound.event().id, inbound);
            }
        };
        let working: Vec<_> = sources.iter().filter(|source| !self.has_failed(source)).collect();
        join_all(Vec::from_iter(working.into_iter().map(|source| self.read_one(source, filter.clone(), &keep)))).await;
        found.into_inner().into_values().collect()
    }

    async fn read_one(&self, source: &Url, filter: Filter, keep: &(impl Fn(Event) + Sync)) {
        let (sink, mut deliveries) = tokio::sync::mpsc::channel(1);
        let keeping = async {
            while let Some(delivery) = deliveries.recv().await {
                if let Delivery::Event(event) = delivery {
                    keep(*event);
                }
            }
        };
        let reading = async { tokio::join!(self.node.transport.fetch(source, filter, sink), keeping).0 };
        let outcome = tokio::time::timeout(READ_TIME, reading).await;
        if let Err(error) = outcome.unwrap_or_else(|_| Err(NetError::new(source, Fault::TimedOut))) {
            self.note_failed(source, &error);
        }
    }

    /// The selections, and their requests, that an Oracle keeps for this Requester or Worker.
    pub async fn ask_oracle(&self, endpoint: &Url, keys: &Keys) -> Vec<Inbound> {
        let mut events = Vec::new();
        let mut after = 0;
        for _ in 0..MOST_PAGES {
            if self.has_failed(endpoint) {
                break;
            }
            let page = self.page(endpoint, keys, after).await.inspect_err(|error| self.note_failed(endpoint, error));
            let page = page.unwrap_or_default();
            let is_last = page.len() < AcceptedSelection::PER_PAGE;
            for AcceptedSelection { number, request, selection } in page {
                after = number;
                events.extend([request, selection].into_iter().flat_map(Inbound::new));
            }
            if is_last {
                break;
            }
        }
        events
    }

    async fn page(&self, endpoint: &Url, keys: &Keys, after: u64) -> Result<Vec<AcceptedSelection>, NetError> {
        let address = Address::learnt(endpoint.clone()).join(&["oracle", "selections", &after.to_string()]);
        let authorization = auth::authorize_get(keys, &address.url, self.node.now());
        let request = Request::get(address).header("authorization", authorization);
        let response = self.node.net.send(request, PAGE_LIMITS).await?;
        if !response.is_success() {
            return Err(NetError::new(endpoint, Fault::Status(response.status)));
        }
        let unreadable = |_| NetError::new(endpoint, Fault::Broken("its answer is no list of selections".into()));
        serde_json::from_slice(&response.body).map_err(unreadable)
    }

    fn has_failed(&self, source: &Url) -> bool {
        self.failed.lock().contains(source)
    }

    fn note_failed(&self, source: &Url, error: &NetError) {
        if self.failed.lock().insert(source.clone()) {
            self.note(format!("an escrow may have been missed, since {error}. Restore again later"));
        }
    }

    /// Notes that a mint could not be asked about the escrows that were found for it.
    pub fn note_unchecked(&self, mint: &MintUrl, error: &earnest_wallet::Error) {
        self.note(match error {
            earnest_wallet::Error::UntrustedMint(_) => {
                format!("bounties were paid for at {mint} too. Look there with `earnest wallet restore --mint {mint}`")
            }
            _ => format!("the escrows at {mint} were not checked: {error}. Restore again later"),
        });
    }

    pub fn note(&self, problem: String) {
        self.problems.lock().insert(problem);
    }

    pub fn into_problems(self) -> BTreeSet<String> {
        self.problems.into_inner()
    }
}
