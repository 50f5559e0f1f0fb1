//! Tells the relays what this Oracle offers: at its start, when that changes, and hourly as a sign of life.

use std::time::Duration;

use earnest_protocol::message::{AnnouncedGroup, Announcement, EscrowType, MAX_URLS};
use earnest_protocol::{Signed, retry_delay};
use futures_util::future::join_all;

use super::OracleEngine;
use crate::Error;

const EVERY: u64 = 60 * 60;
/// Other processes change the trusted mints and the groups.
const LOOK_FOR_CHANGES_EVERY: Duration = Duration::from_secs(2);
const MAX_GROUPS: usize = 8;

pub fn announcement(engine: &OracleEngine) -> Result<Signed<Announcement>, Error> {
    let announcement = offer(engine)?;
    engine.node.with_env(|env| announcement.sign(env)).map_err(Error::BadAnnouncement)
}

fn offer(engine: &OracleEngine) -> Result<Announcement, Error> {
    let (node, options) = (&engine.node, &engine.role.options);
    let keyring = node.reload_keyring()?;
    let groups = keyring.in_use().rev().take(MAX_GROUPS).map(|share| AnnouncedGroup {
        members: share.group.members().to_vec(),
        threshold: share.group.threshold(),
        key: share.lock_key(),
    });
    let with_groups = keyring.in_use().next().map(|_| EscrowType::P2pkFrost);
    Ok(Announcement {
        name: options.name.clone(),
        description: options.description.clone(),
        fee_ppm: options.fee_ppm,
        supported_factors: options.factors(node),
        supported_escrow_types: [EscrowType::Htlc, EscrowType::P2pkQuorum].into_iter().chain(with_groups).collect(),
        min_bounty_sats: options.min_bid.map(Into::into),
        max_bounty_sats: options.max_bid.map(Into::into),
        // A list that is cut short would say that the rest are not served.
        mints: Some(node.wallet.trusted_mints()?).filter(|mints| mints.len() <= MAX_URLS).unwrap_or_default(),
        relays: node.transport.inboxes().iter().take(MAX_URLS).cloned().collect(),
        endpoint: Some(engine.role.endpoint.clone()),
        blossom_servers: node.settings.blossom.iter().take(MAX_URLS).cloned().collect(),
        groups: groups.collect(),
    })
}

/// `published` is dropped once the relays have answered for the first time.
pub async fn keep_announcing(engine: OracleEngine, mut current: Signed<Announcement>, published: impl Sized) {
    let (node, mut published) = (&engine.node, Some(published));
    let (mut owed, mut failures, mut next_try) = (node.transport.inboxes().to_vec(), 0, node.now());
    loop {
        if node.now() >= next_try {
            let publish = |relay| node.pacer.publish_or_wait(&*node.transport, relay, &current.event);
            let answers = join_all(Vec::from_iter(owed.iter().map(publish))).await;
            owed = owed.into_iter().zip(answers).filter_map(|(relay, answer)| answer.err().map(|_| relay)).collect();
            (next_try, failures) = (node.now() + retry_delay(failures).as_secs(), failures + 1);
            published.take();
        }
        tokio::time::sleep(LOOK_FOR_CHANGES_EVERY).await;
        let is_due = current.event.created_at + EVERY <= node.now();
        if is_due || offer(&engine).is_ok_and(|offer| offer != current.body) {
            match announcement(&engine) {
                Ok(newer) => {
                    (current, owed, failures, next_try) = (newer, node.transport.inboxes().to_vec(), 0, node.now())
                }
                Err(error) => tracing::warn!("{error}"),
            }
        }
    }
}
