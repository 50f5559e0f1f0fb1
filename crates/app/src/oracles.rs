//! The Oracles that announce themselves. It needs no home.

use std::collections::HashMap;

use earnest_net::relay::Transport;
use earnest_protocol::message::{ANNOUNCEMENT_KIND, AnnouncedGroup, Announcement, EscrowType, Factor, TOPIC};
use earnest_protocol::{MintUrl, Signed};
use nostr::{Filter, PublicKey, Timestamp};
use url::Url;

use crate::{Error, Node, stored_events};

/// An Oracle could otherwise stay first in the list by dating itself ahead.
const MOST_AHEAD: u64 = 10 * 60;

/// All but `pubkey` is the Oracle's own word.
#[derive(Debug, Clone, serde::Serialize, schemars::JsonSchema)]
pub struct ListedOracle {
    #[schemars(with = "String")]
    pub pubkey: PublicKey,
    pub name: String,
    pub description: Option<String>,
    /// In millionths of the bid.
    pub fee_ppm: u32,
    pub factors: Vec<Factor>,
    pub escrow_types: Vec<EscrowType>,
    pub min_bid: Option<u64>,
    pub max_bid: Option<u64>,
    /// Empty if it does not say.
    #[schemars(with = "Vec<String>")]
    pub mints: Vec<MintUrl>,
    pub relays: Vec<Url>,
    pub endpoint: Option<Url>,
    pub groups: Vec<AnnouncedGroup>,
    /// The date of its announcement, which a running Oracle renews hourly.
    pub last_seen: u64,
}

impl From<Signed<Announcement>> for ListedOracle {
    fn from(Signed { event, body }: Signed<Announcement>) -> Self {
        Self {
            pubkey: event.pubkey,
            name: body.name,
            description: body.description,
            fee_ppm: body.fee_ppm,
            factors: body.supported_factors,
            escrow_types: body.supported_escrow_types,
            min_bid: body.min_bounty_sats.map(|amount| amount.to_u64()),
            max_bid: body.max_bounty_sats.map(|amount| amount.to_u64()),
            mints: body.mints,
            relays: body.relays,
            endpoint: body.endpoint,
            groups: body.groups,
            last_seen: event.created_at.as_secs(),
        }
    }
}

impl Node {
    pub async fn oracles(&self) -> Result<Vec<ListedOracle>, Error> {
        announced_oracles(&*self.transport, self.now()).await
    }
}

/// The newest announcement of each key, the last seen first. None is a reason for trust.
pub async fn announced_oracles(transport: &dyn Transport, now: Timestamp) -> Result<Vec<ListedOracle>, Error> {
    let filter = Filter::new().kind(ANNOUNCEMENT_KIND).identifier(TOPIC).until(now + MOST_AHEAD);
    let mut found = stored_events::fetch_as(transport, transport.inboxes(), filter, Announcement::read).await?;
    // Of two in one second, NIP-01 keeps the one with the lower id.
    found.sort_by_key(|one| (one.event.created_at, std::cmp::Reverse(one.event.id)));
    let newest: HashMap<_, _> = found.into_iter().map(|one| (one.author(), one)).collect();
    let mut oracles: Vec<_> = newest.into_values().collect();
    oracles.sort_by_key(|one| (std::cmp::Reverse(one.event.created_at), one.author()));
    Ok(oracles.into_iter().map(Into::into).collect())
}
