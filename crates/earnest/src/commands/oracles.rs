//! `oracles`: those that announce themselves, and those that the home trusts.

use earnest_app::{Home, ListedOracle, MAX_LISTED_ORACLES, Oracles, TrustedOracles, printable};
use itertools::Itertools;

use crate::input;
use crate::output::{self, Outcome, Output};

/// A running Oracle announces itself hourly.
const STALE_AFTER: u64 = 3 * 60 * 60;

#[derive(clap::Subcommand)]
pub enum Change {
    /// Rely on these Oracles whenever a command names none. They decide who gets the pay
    Trust {
        /// As hex or npub
        #[arg(required = true, value_delimiter = ',')]
        key: Vec<String>,
    },
    /// Take these Oracles off the list
    Untrust {
        /// As hex or npub
        #[arg(required = true, value_delimiter = ',')]
        key: Vec<String>,
    },
}

impl Change {
    pub async fn run(self, home: &Home, output: Output) -> Outcome {
        let list = match self {
            Self::Trust { key } => home.trust_oracles(&input::keys(&key)?).await?,
            Self::Untrust { key } => home.untrust_oracles(&input::keys(&key)?).await?,
        };
        output.succeed(&list, || describe_list(&list))
    }
}

fn describe_list(list: &TrustedOracles) -> String {
    let mut text = match &list.trusted[..] {
        [] => "This home trusts no Oracle.".to_owned(),
        keys => format!("This home trusts:\n  {}", keys.iter().join("\n  ")),
    };
    if list.overridden {
        return text + "\nThe list is not used while EARNEST_ORACLES or `oracles` in config.toml is set.";
    }
    if list.trusted.len() > MAX_LISTED_ORACLES {
        text += &format!("\nA bounty lists the first {MAX_LISTED_ORACLES}. Trust one again to move it to the front.");
    }
    text + "\nA running `earnest work` goes by the old list until it is restarted."
}

pub async fn list(home: &Home, output: Output) -> Outcome {
    let found = home.oracles().await?;
    if let Some(problem) = &found.problem {
        output.note(&format!("No announcements were read: {problem}"));
    }
    output.succeed(&found, || describe_all(&found))
}

fn describe_all(Oracles { oracles, trusted, .. }: &Oracles) -> String {
    let mut entries = Vec::new();
    for key in trusted {
        entries.push(match oracles.iter().find(|oracle| oracle.pubkey == *key) {
            Some(oracle) => describe(oracle),
            None => format!("{key}  (trusted)\n  No announcement of it was found on these relays."),
        });
    }
    entries.extend(oracles.iter().filter(|oracle| !oracle.trusted).map(describe));
    if entries.is_empty() {
        return "No Oracle has announced itself on these relays.".into();
    }
    let advice = "Anyone can announce anything. If you know whose a key is: earnest oracles trust KEY";
    format!("{}\n\n{advice}", entries.join("\n\n"))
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
        ("places", oracle.places.map(places_told).unwrap_or_default().into()),
        ("escrows", words(&oracle.escrow_types)),
        ("mints", words(&oracle.mints)),
        ("inboxes", words(&oracle.relays)),
    ];
    for group in &oracle.groups {
        let members = words(group.members.iter().map(|member| format!("{:.8}", member.to_hex())));
        facts.push(("group", format!("{} of {members}", group.threshold)));
    }
    facts.retain(|(_, text)| !text.is_empty());
    let mark = if oracle.trusted { "  (trusted)" } else { "" };
    oracle.pubkey.to_hex() + mark + &facts.iter().map(|(name, text)| format!("\n  {name:<10} {text}")).join("")
}

fn places_told(coverage: earnest_app::PlaceCoverage) -> &'static str {
    match (coverage.countries, coverage.networks) {
        (true, true) => "countries and networks",
        (true, false) => "countries",
        (false, true) => "networks",
        (false, false) => "none",
    }
}

fn words(items: impl IntoIterator<Item: std::fmt::Display>) -> String {
    printable(&items.into_iter().join(" "), 400)
}
