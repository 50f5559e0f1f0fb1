//! `oracles`: those that announce themselves.

use earnest_app::{Home, ListedOracle, printable};

use super::Outcome;
use crate::output::{self, Output};

/// A running Oracle announces itself hourly.
const STALE_AFTER: u64 = 3 * 60 * 60;

pub async fn list(home: &Home, output: Output) -> Outcome {
    let announced = home.oracles().await?;
    let warning = "Anyone can announce anything. Use a key only if you know whose it is.";
    output.show(&announced, || match &announced.oracles[..] {
        [] => "No Oracle has announced itself on these relays.".into(),
        oracles => oracles.iter().map(|oracle| describe(oracle) + "\n\n").collect::<String>() + warning,
    });
    Ok(output::status(true))
}

fn describe(oracle: &ListedOracle) -> String {
    let words = |items: Vec<String>| printable(&items.join(" "), 400);
    let age = output::now().saturating_sub(oracle.last_seen);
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
        ("mints", words(oracle.mints.clone())),
        ("inboxes", words(oracle.relays.iter().map(ToString::to_string).collect())),
    ];
    let lines = lines.into_iter().chain(groups).filter(|(_, text)| !text.is_empty());
    lines.fold(oracle.pubkey.to_hex(), |all, (name, text)| format!("{all}\n  {name:<10} {text}"))
}
