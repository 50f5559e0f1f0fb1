//! `oracles`: those that announce themselves.

use earnest_app::{Home, ListedOracle, printable};
use itertools::Itertools;

use crate::output::{self, Outcome, Output};

/// A running Oracle announces itself hourly.
const STALE_AFTER: u64 = 3 * 60 * 60;

pub async fn list(home: &Home, output: Output) -> Outcome {
    let announced = home.oracles().await?;
    let warning = "Anyone can announce anything. Use a key only if you know whose it is.";
    output.succeed(&announced, || match &announced.oracles[..] {
        [] => "No Oracle has announced itself on these relays.".into(),
        oracles => oracles.iter().map(|oracle| describe(oracle) + "\n\n").collect::<String>() + warning,
    })
}

fn describe(oracle: &ListedOracle) -> String {
    let age = output::now().saturating_sub(oracle.last_seen);
    let doubt = if age > STALE_AFTER { ", so it is probably not running" } else { "" };
    let least = oracle.min_bid.map(|sats| format!(", bids from {sats} sats")).unwrap_or_default();
    let most = oracle.max_bid.map(|sats| format!(", bids up to {sats} sats")).unwrap_or_default();
    let mut facts = vec![
        ("name", printable(&oracle.name, 80)),
        ("about", printable(oracle.description.as_deref().unwrap_or_default(), 300)),
        ("last seen", output::ago(age) + doubt),
        ("fee", format!("{}%{least}{most}", f64::from(oracle.fee_ppm) / 10_000.0)),
        ("judges", words(oracle.factors.iter().map(<&str>::from))),
        ("escrows", words(&oracle.escrow_types)),
        ("mints", words(&oracle.mints)),
        ("inboxes", words(&oracle.relays)),
    ];
    for group in &oracle.groups {
        let members = words(group.members.iter().map(|member| format!("{:.8}", member.to_hex())));
        facts.push(("group", format!("{} of {members}", group.threshold)));
    }
    facts.retain(|(_, text)| !text.is_empty());
    oracle.pubkey.to_hex() + &facts.iter().map(|(name, text)| format!("\n  {name:<10} {text}")).join("")
}

fn words(items: impl IntoIterator<Item: std::fmt::Display>) -> String {
    printable(&items.into_iter().join(" "), 400)
}
