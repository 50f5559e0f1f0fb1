//! Tells the relays what this Oracle offers: at its start, when that changes, and hourly as a sign of life.

use std::{iter::zip, time::Duration};

use earnest_protocol::message::{AnnouncedGroup, Announcement, EscrowType, MAX_URLS};
use earnest_protocol::{Signed, retry_delay};
use futures_util::future::join_all;

use super::OracleEngine;
use crate::{Error, Result};

const EVERY: u64 = 60 * 60;
/// Other processes change the trusted mints and the groups.
const LOOK_FOR_CHANGES_EVERY: Duration = Duration::from_secs(2);
const MAX_GROUPS: usize = 8;

pub fn signed(engine: &OracleEngine) -> Result<Signed<Announcement>> {
    let announcement = unsigned(engine)?;
    engine.node.with_env(|env| announcement.sign(env)).map_err(Error::BadAnnouncement)
}

fn unsigned(engine: &OracleEngine) -> Result<Announcement> {
    let node = &engine.node;
    let options = &engine.role.options;
    let keyring = node.reload_keyring()?;
    let groups = keyring.in_use().rev().take(MAX_GROUPS).map(|share| AnnouncedGroup {
        members: share.group.members().to_vec(),
        threshold: share.group.threshold(),
        key: share.lock_key(),
    });
    let groups: Vec<_> = groups.collect();
    let mut supported_escrow_types = vec![EscrowType::Htlc, EscrowType::P2pkQuorum];
    if !groups.is_empty() {
        supported_escrow_types.push(EscrowType::P2pkFrost);
    }
    Ok(Announcement {
        name: options.name.clone(),
        description: options.description.clone(),
        fee_ppm: options.fee_ppm,
        supported_factors: options.factors(node),
        supported_escrow_types,
        min_bounty_sats: options.min_bid.map(Into::into),
        max_bounty_sats: options.max_bid.map(Into::into),
        // A list that is cut short would say that the rest are not served.
        mints: Some(node.wallet.trusted_mints()?).filter(|mints| mints.len() <= MAX_URLS).unwrap_or_default(),
        relays: node.transport.inboxes().iter().take(MAX_URLS).cloned().collect(),
        endpoint: Some(engine.role.endpoint.clone()),
        blossom_servers: node.settings.blossom.iter().take(MAX_URLS).cloned().collect(),
        groups,
        places: Some(engine.role.place_coverage()),
    })
}

/// Publishes `current` and each later announcement. `published` is dropped once the relays have first answered.
pub async fn keep_announcing(engine: OracleEngine, mut current: Signed<Announcement>, published: impl Sized) {
    let node = &engine.node;
    let mut published = Some(published);
    loop {
        let mut owed = node.transport.inboxes().to_vec();
        let mut failures = 0;
        let mut next_try = node.now();
        // The relays that have not taken it are retried until there is a newer one.
        current = loop {
            if node.now() >= next_try {
                let publish = |relay| node.pacer.publish_or_wait(&*node.transport, relay, &current.event);
                let answers = join_all(Vec::from_iter(owed.iter().map(publish))).await;
                owed = zip(owed, answers).filter(|(_, answer)| answer.is_err()).map(|(relay, _)| relay).collect();
                next_try = node.now() + retry_delay(failures).as_secs();
                failures += 1;
                published.take();
            }
            tokio::time::sleep(LOOK_FOR_CHANGES_EVERY).await;
            let is_due = current.event.created_at + EVERY <= node.now();
            if is_due || unsigned(&engine).is_ok_and(|latest| latest != current.body) {
                match signed(&engine) {
                    Ok(newer) => break newer,
                    Err(error) => tracing::warn!("{error}"),
                }
            }
        };
    }
}
