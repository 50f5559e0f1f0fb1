//! The figures of `docs/performance.md`, measured on the `earnest` binary as a process of its own.
//! Arguments name the groups to run; with none, all are.

#![allow(clippy::unwrap_used)]

mod bounties;
mod delay_line;
mod directory;
mod failover;
mod floods;
#[allow(dead_code)]
#[path = "../../tests/commands/home.rs"]
mod home;
mod limits;
mod long_history;
#[path = "../../tests/commands/long_survey.rs"]
mod long_survey;
mod market;
mod measure;
#[allow(dead_code)]
#[path = "../../tests/commands/node_script.rs"]
mod node_script;
mod old_homes;
mod pages;
mod round_trips;
#[path = "../../tests/commands/server.rs"]
mod server;
mod surveys;
mod wallet;
mod witnessing;

use futures_util::FutureExt;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    earnest_app::hide_shutdown_panics();
    let named: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let groups = [
        ("latency", bounties::latency().boxed_local()),
        ("throughput", bounties::throughput().boxed_local()),
        ("oracle", bounties::crowded_oracle().boxed_local()),
        ("presentation", bounties::presentation().boxed_local()),
        ("witnessing", witnessing::run().boxed_local()),
        ("trips", round_trips::run().boxed_local()),
        ("events", failover::events_on_a_relay().boxed_local()),
        ("frozen", failover::frozen_first_worker().boxed_local()),
        ("failover", failover::half_of_the_workers_bad().boxed_local()),
        ("survey", surveys::of_100_pages().boxed_local()),
        ("scale", surveys::of_many_pages().boxed_local()),
        ("wallet", wallet::run().boxed_local()),
        ("history", long_history::run().boxed_local()),
        ("old", old_homes::run().boxed_local()),
        ("pages", pages::run().boxed_local()),
        ("directory", directory::run().boxed_local()),
        ("limits", limits::run().boxed_local()),
        ("floods", floods::run().boxed_local()),
    ];
    for (_, figures) in
        groups.into_iter().filter(|(group, _)| named.is_empty() || named.iter().any(|name| name == group))
    {
        figures.await?;
    }
    Ok(())
}
