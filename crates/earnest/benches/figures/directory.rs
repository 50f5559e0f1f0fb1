//! Syncing against the cost of the signatures alone, and listing from a large cache.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use earnest_directory::publish::EventDraft;
use earnest_directory::{Directory, MintInfo, MintSearch};
use earnest_sandbox::{Archive, Manners, Sandbox};
use nostr::{Event, Keys};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::home::Home;
use crate::measure::{earnest, median, median_wall};
use crate::server::Api;

const SYNCED: u64 = 100_000;
const STORED: u64 = 1_000_000;

/// One in ten announces a mint of its own. The rest are reviews, which favour the early mints, five to an author.
fn events(numbers: Range<u64>) -> impl Iterator<Item = Event> {
    let (mut random, mints) = (StdRng::seed_from_u64(numbers.start), numbers.end / 10);
    let authors: Vec<_> = numbers.clone().step_by(5).map(|_| Keys::generate()).collect();
    numbers.map(move |number| {
        let url = |mint: u64| format!("https://mint{mint}.example");
        let draft = if number % 10 == 0 {
            let info =
                MintInfo { name: Some(format!("Mint {number}")), nuts: (1..15).collect(), ..MintInfo::default() };
            EventDraft::cashu_announcement(&url(number / 10), &info, "mainnet")
        } else {
            let mint = (random.gen_range(0.0..1.0_f64).powi(2) * mints as f64) as u64;
            EventDraft::review(
                &url(mint),
                Some(random.gen_range(1..=5)),
                "Every withdrawal has arrived within a minute.",
            )
        };
        draft.expect("it is well formed").sign(&authors[random.gen_range(0..authors.len())], 1_700_000_000 + number)
    })
}

fn thread_cpu() -> Result<Duration> {
    let schedstat = std::fs::read_to_string("/proc/thread-self/schedstat")?;
    Ok(Duration::from_nanos(schedstat.split(' ').next().unwrap_or_default().parse()?))
}

pub async fn run() -> Result<()> {
    let (sandbox, synced): (_, Vec<_>) = (Sandbox::start().await?, events(0..SYNCED).collect());
    let before = thread_cpu()?;
    synced.iter().try_for_each(Event::verify)?;
    let signatures = thread_cpu()? - before;
    let relay = Archive::start(Manners { cap: 500, ..Manners::default() }, synced).await?;
    let sync = earnest(&sandbox, "directory", &["mints", "sync", "--no-probe", "--relay", relay.url.as_str()])?;
    ensure!(sync.output["received"] == SYNCED && sync.output["refused"] == 0, "not all was read: {}", sync.output);
    println!(
        "sync of {SYNCED} events: {:.2?} CPU, {} MB; signatures alone: {signatures:.2?} CPU; ratio {:.2}",
        sync.cpu,
        sync.peak_megabytes,
        sync.cpu.div_duration_f64(signatures)
    );

    let api = Api::start(&Home::empty(&sandbox, "directory"), &["--directory-only", "--no-probe"]).await?;
    println!("{} mints", Directory::open(&sandbox.path("directory"))?.list(&MintSearch::all())?.len());
    for query in ["", "?limit=1000", "?search=mint9999.", "?escrow=true"] {
        let mut times = Vec::new();
        for _ in 0..101 {
            let began = Instant::now();
            api.call(reqwest::Method::GET, &format!("/mints{query}")).send().await?.error_for_status()?.bytes().await?;
            times.push(began.elapsed());
        }
        println!("GET /api/v1/mints{query}: {:.1?}", median(times));
    }
    drop(api);

    let more = Directory::open(&sandbox.path("directory"))?.add(events(SYNCED..STORED + STORED / 1000))?;
    println!("{} events stored", more.accepted + sync.output["accepted"].as_u64().unwrap_or_default());
    let commands =
        [&["xray"][..], &["list"], &["list", "mint99999."], &["list", "--escrow"], &["show", "mint0.example"]];
    for command in commands {
        let wall = median_wall(&sandbox, "directory", &[&["mints"], command].concat())?;
        println!("mints {}: {wall:.1?}", command.join(" "));
    }
    Ok(())
}
