//! The Oracles that announce themselves on the relays.

use std::cmp::Reverse;
use std::time::Duration;

use earnest_net::relay::Transport;
use earnest_node::stored_events;
use earnest_protocol::Signed;
use earnest_protocol::message::{ANNOUNCEMENT_KIND, AnnouncedGroup, Announcement, EscrowType, Factor, TOPIC};
use itertools::Itertools;
use nostr::{Filter, PublicKey, Timestamp};
use schemars::JsonSchema;
use serde::Serialize;
use url::Url;

use crate::{Home, PlaceCoverage, Result};

/// How far ahead an announcement may be dated. An Oracle could otherwise stay first in the list.
const MOST_SECONDS_AHEAD: u64 = 10 * 60;
const LISTING_TIME: Duration = Duration::from_secs(10);

/// A list of Oracles. Being listed is no reason for trust.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Oracles {
    /// The newest announcement of each key, the last seen first.
    pub oracles: Vec<ListedOracle>,
    /// The Oracles that the home trusts, whether or not they announce themselves. A bounty lists the first 5.
    #[schemars(with = "Vec<String>")]
    pub trusted: Vec<PublicKey>,
    /// Why the relays could not be read. With no trusted Oracle to list, that is an error instead.
    pub problem: Option<String>,
}

/// An Oracle's announcement. All but `pubkey` and `trusted` is its own word.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct ListedOracle {
    /// The key that signed the announcement.
    #[schemars(with = "String")]
    pub pubkey: PublicKey,
    /// Whether the home trusts it.
    pub trusted: bool,
    /// Its name.
    pub name: String,
    /// What it says of itself.
    pub description: Option<String>,
    /// Its fee in millionths of the bid.
    pub fee_ppm: u32,
    /// What it can judge.
    pub factors: Vec<Factor>,
    /// What it can tell of a Worker's address, if it says.
    pub places: Option<PlaceCoverage>,
    /// The escrows that it takes part in.
    pub escrow_types: Vec<EscrowType>,
    /// The lowest bid that it judges.
    pub min_bid: Option<u64>,
    /// The highest bid that it judges.
    pub max_bid: Option<u64>,
    /// The mints that it serves, if it says.
    pub mints: Vec<String>,
    /// Its inboxes.
    pub relays: Vec<Url>,
    /// Its HTTP endpoint.
    pub endpoint: Option<Url>,
    /// The FROST groups that it is in.
    pub groups: Vec<AnnouncedGroup>,
    /// The date of its announcement, which a running Oracle renews hourly.
    pub last_seen: u64,
}

impl Home {
    /// Lists the Oracles that announce themselves, and those that the home trusts. It needs no wallet.
    pub async fn oracles(&self) -> Result<Oracles> {
        let trusted = self.usual_oracles(&[])?;
        let mut oracles = match self.announced_oracles(LISTING_TIME).await {
            Ok(oracles) => oracles,
            Err(error) if trusted.is_empty() => return Err(error),
            Err(error) => return Ok(Oracles { oracles: Vec::new(), trusted, problem: Some(error.message) }),
        };
        for oracle in &mut oracles {
            oracle.trusted = trusted.contains(&oracle.pubkey);
        }
        Ok(Oracles { oracles, trusted, problem: None })
    }

    /// The newest announcement of each key, as far as the relays have sent them within `time`.
    pub(crate) async fn announced_oracles(&self, time: Duration) -> Result<Vec<ListedOracle>> {
        let relays = self.transport()?;
        let filter =
            Filter::new().kind(ANNOUNCEMENT_KIND).identifier(TOPIC).until(Timestamp::now() + MOST_SECONDS_AHEAD);
        let (sender, events) = std::sync::mpsc::channel();
        stored_events::for_each(&relays, relays.inboxes(), filter, time, |event| drop(sender.send(event))).await?;
        let mut found: Vec<_> = events.try_iter().filter_map(|event| Announcement::read(event).ok()).collect();
        // Of two in one second, NIP-01 keeps the one with the lower id.
        found.sort_by_key(|signed| (Reverse(signed.event.created_at), signed.author(), signed.event.id));
        Ok(found.into_iter().unique_by(|signed| signed.author()).map(listed).collect())
    }
}

fn listed(Signed { event, body }: Signed<Announcement>) -> ListedOracle {
    ListedOracle {
        pubkey: event.pubkey,
        trusted: false,
        name: body.name,
        description: body.description,
        fee_ppm: body.fee_ppm,
        factors: body.supported_factors,
        places: body.places,
        escrow_types: body.supported_escrow_types,
        min_bid: body.min_bounty_sats.map(|amount| amount.to_u64()),
        max_bid: body.max_bounty_sats.map(|amount| amount.to_u64()),
        mints: body.mints.iter().map(ToString::to_string).collect(),
        relays: body.relays,
        endpoint: body.endpoint,
        groups: body.groups,
        last_seen: event.created_at.as_secs(),
    }
}
