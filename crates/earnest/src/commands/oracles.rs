//! `oracles`: those that announce themselves.

use earnest_net::printable;
use earnest_net::relay::Relays;
use earnest_node::ListedOracle;
use nostr::Timestamp;
use serde_json::json;

use super::Outcome;
use crate::output::{self, Output};
use crate::settings::Settings;

/// A running Oracle announces itself hourly.
const STALE_AFTER: u64 = 3 * 60 * 60;

pub async fn list(settings: &Settings, output: Output) -> Outcome {
    let (relays, now) = (Relays::new(settings.net()?, settings.relays()?.to_vec()), Timestamp::now());
    let oracles = earnest_node::announced_oracles(&relays, now).await?;
    output.show(json!({ "oracles": oracles }), || {
        match oracles.iter().map(|oracle| describe(oracle, now) + "\n\n").collect::<String>() {
            none if none.is_empty() => "No Oracle has announced itself on these relays.".into(),
            list => list + "Anyone can announce anything. Use a key only if you know whose it is.",
        }
    });
    Ok(output::status(true))
}

fn describe(oracle: &ListedOracle, now: Timestamp) -> String {
    let words = |items: Vec<String>| printable(&items.join(" "), 400);
    let age = now.as_secs().saturating_sub(oracle.last_seen);
    let bids = [("from", oracle.min_bid), ("up to", oracle.max_bid)];
    let bids: String =
        bids.iter().filter_map(|(word, sats)| Some(format!(", bids {word} {} sats", (*sats)?))).collect();
    let groups = oracle.groups.iter().map(|group| {
        let members: Vec<_> = group.members.iter().map(|member| format!("{:.8}", member.to_hex())).collect();
        ("group", format!("{} of {}", group.threshold, words(members)))
    });
    let lines = [
        ("name", printable(&oracle.name, 80)),
        ("about", printable(oracle.description.as_deref().unwrap_or_default(), 300)),
        (
            "last seen",
            format!("{}{}", output::ago(age), if age > STALE_AFTER { ", so it is probably not running" } else { "" }),
        ),
        ("fee", format!("{}%{bids}", f64::from(oracle.fee_ppm) / 10_000.0)),
        ("judges", words(oracle.factors.iter().map(|factor| <&str>::from(factor).into()).collect())),
        ("escrows", words(oracle.escrow_types.iter().map(ToString::to_string).collect())),
        ("mints", words(oracle.mints.iter().map(ToString::to_string).collect())),
        ("inboxes", words(oracle.relays.iter().map(ToString::to_string).collect())),
    ];
    let lines = lines.into_iter().chain(groups).filter(|(_, text)| !text.is_empty());
    lines.fold(oracle.pubkey.to_hex(), |all, (name, text)| format!("{all}\n  {name:<10} {text}"))
}
