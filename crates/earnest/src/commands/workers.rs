//! `workers`: those that say that they are online.

use earnest_app::{Count, Home, ListedWorker, printable};
use itertools::Itertools;

use crate::input;
use crate::output::{self, Outcome, Output};

#[derive(clap::Args)]
pub struct Arguments {
    /// Only those that trust this Oracle, and with its counts; repeat for several [default: those that the home trusts]
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    oracle: Vec<String>,
    /// Also those that trust none of your Oracles
    #[arg(long)]
    all: bool,
}

impl Arguments {
    pub async fn run(self, home: &Home, output: Output) -> Outcome {
        let online = home.workers(&input::keys(&self.oracle)?, self.all).await?;
        output.succeed(&online, || match &online.workers[..] {
            [] if self.all => "No Worker lists itself on these relays. Unlisted ones may still quote.".into(),
            [] => "No Worker lists itself for your Oracles. --all shows any others, and unlisted ones may still quote."
                .into(),
            workers => {
                let warning =
                    "Places and prices are the Workers' own word. Only the place in a bounty's proof is checked.";
                workers.iter().map(|worker| describe(worker) + "\n\n").collect::<String>() + warning
            }
        })
    }
}

fn describe(worker: &ListedWorker) -> String {
    let price = match worker.price {
        Some(price) => format!("{price} sats, or any lower bid from {}", worker.min_price),
        None => format!("the whole bid, from {} sats", worker.min_price),
    };
    let extras = [(worker.allows_post, "POST"), (worker.allows_logins, "logins")];
    let mut facts = vec![
        ("place", worker.place.map_or("not stated".into(), |place| format!("{place}, it says"))),
        ("price", price),
        ("record", worker.record.repute.to_string()),
        ("for you", describe_count(worker.record.own)),
        ("by Oracles", describe_count(worker.record.oracles)),
        ("mints", printable(&worker.mints.join(" "), 400)),
        ("only", printable(&worker.domains.join(" "), 400)),
        ("also", extras.iter().filter(|(is_allowed, _)| *is_allowed).map(|(_, name)| name).join(", ")),
        ("last seen", output::ago(output::now().saturating_sub(worker.last_seen))),
    ];
    facts.retain(|(_, text)| !text.is_empty());
    worker.pubkey.to_hex() + &facts.iter().map(|(name, text)| format!("\n  {name:<10} {text}")).join("")
}

fn describe_count(count: Count) -> String {
    if count == Count::default() {
        String::new()
    } else {
        format!("{} delivered, {} failed", count.delivered, count.failed)
    }
}
