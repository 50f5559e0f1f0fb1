//! The directory's pages in a browser.

use std::sync::Arc;

use anyhow::Result;
use earnest_directory::publish::EventDraft;
use earnest_directory::{Directory, MintInfo, Scheduler, SyncOptions};
use earnest_sandbox::{Fault, Mint, MintConfig, Relay, Sandbox};
use nostr::{EventBuilder, Keys, Kind, Tag, Timestamp};
use serde_json::json;

use crate::home::{Home, text};
use crate::node_script::run_script_with;
use crate::server::Api;

const HOUR: u64 = 60 * 60;

/// The home's directory as it would have acted that many hours ago.
fn hours_ago(home: &Home, hours: u64) -> Result<Directory> {
    let then = Timestamp::now().as_secs() - hours * HOUR;
    Ok(Directory::open(&home.path)?.with_clock(Arc::new(move || then)))
}

fn announcement(url: &str, name: &str, description: Option<&str>) -> Result<nostr::Event> {
    let info = MintInfo { name: Some(name.into()), description: description.map(Into::into), ..MintInfo::default() };
    Ok(EventDraft::cashu_announcement(url, &info, "mainnet")?.sign(&Keys::generate(), 1_700_000_000))
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "second tier: needs Chromium"]
async fn the_directorys_pages_say_what_is_known_and_lose_nothing() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let forgotten = Mint::start(MintConfig::default()).await?;
    let unlisted = Mint::start(MintConfig::default()).await?;
    let mut relay = Some(Relay::start().await?);
    let relays = format!("{},{}", sandbox.relays[0].url, relay.as_ref().unwrap().url);
    let home = Home::empty(&sandbox, "user").with("EARNEST_RELAYS", &relays);
    home.json(&["init"]).await?;

    let (mint, old) = (sandbox.mint_url.to_string(), forgotten.url.to_string());
    let probe = async |url: &str, hours| {
        let options = SyncOptions::from_relays(Vec::new());
        anyhow::Ok(Scheduler::new(&hours_ago(&home, hours)?, sandbox.net()?, options)?.probe(url).await?)
    };
    hours_ago(&home, 40 * 24)?.add([announcement(&old, "", None)?, announcement(&mint, "", None)?])?;
    probe(&old, 40 * 24).await?;
    // Nobody looks from the 8th hour to the 4th.
    for (hours, is_online) in [(12, true), (10, true), (4, false), (2, true), (0, true)] {
        sandbox.mint_proxy.set_rule(move |_| if is_online { Fault::None } else { Fault::Answer(502, String::new()) });
        probe(&mint, hours).await?;
    }

    let host = Keys::generate();
    let directory = hours_ago(&home, 0)?;
    directory.add([
        announcement("https://cafe.test", "Café", Some("We have moved."))?,
        announcement("https://backwards.test", "\u{202e}éfaC", None)?,
        EventDraft::review("https://cafe.test", Some(5), "Good coffee.")?.sign(&host, 1_700_000_000),
        EventBuilder::new(Kind::ContactList, "")
            .tag(Tag::public_key(Keys::generate().public_key()))
            .sign_with_keys(&host)?,
    ])?;
    let many = (0..1000).map(|number| announcement(&format!("https://mint{number}.test"), "", None));
    directory.add(many.collect::<Result<Vec<_>>>()?)?;

    let mut server = home.start(&["serve", "--listen", "127.0.0.1:0", "--no-probe"])?;
    let public =
        Api::start(&home, &["--no-probe", "--directory-only", "--viewer", &host.public_key().to_hex()]).await?;
    let link = text(&server.until("ready").await?["link"]);
    let given = json!({ "link": link, "public": public.url, "mint": mint, "old": old, "unlisted": unlisted.url });
    run_script_with("browser/mints.cjs", given, async |name, _| {
        anyhow::ensure!(name == "stop a relay" && relay.take().is_some(), "the script asked for {name}");
        Ok(json!(null))
    })
    .await
}
