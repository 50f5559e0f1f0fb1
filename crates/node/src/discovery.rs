//! The Oracles that announce themselves. It needs no home.

use std::collections::HashMap;

use earnest_net::relay::Transport;
use earnest_protocol::Signed;
use earnest_protocol::message::{ANNOUNCEMENT_KIND, Announcement, TOPIC};
use nostr::{Filter, Timestamp};

use crate::{Error, stored_events};

/// An Oracle could otherwise stay first in the list by dating itself ahead.
const MOST_AHEAD: u64 = 10 * 60;

/// The newest announcement of each key, the last seen first. None is a reason for trust.
pub async fn announced_oracles(transport: &dyn Transport, now: Timestamp) -> Result<Vec<Signed<Announcement>>, Error> {
    let filter = Filter::new().kind(ANNOUNCEMENT_KIND).identifier(TOPIC).until(now + MOST_AHEAD);
    let mut found = stored_events::fetch_as(transport, transport.inboxes(), filter, Announcement::read).await?;
    // Of two in one second, NIP-01 keeps the one with the lower id.
    found.sort_by_key(|one| (one.event.created_at, std::cmp::Reverse(one.event.id)));
    let newest: HashMap<_, _> = found.into_iter().map(|one| (one.author(), one)).collect();
    let mut oracles: Vec<_> = newest.into_values().collect();
    oracles.sort_by_key(|one| (std::cmp::Reverse(one.event.created_at), one.author()));
    Ok(oracles)
}
