//! Pages from a chosen place. Only Linux gives loopback the addresses that the sandbox's database knows.

#![cfg(target_os = "linux")]

use std::io::Read;
use std::net::IpAddr;
use std::process::Stdio;

use anyhow::Result;
use earnest_sandbox::places::{IN_GERMANY, IN_JAPAN, database_of};
use earnest_sandbox::{Sandbox, serving};
use serde_json::{Value, json};

use crate::home::*;
use crate::server::Api;

/// A Requester and a running Oracle. Each test starts the Workers that it needs.
struct World {
    sandbox: Sandbox,
    requester: Home,
    oracle_home: Home,
    oracle: Running,
    ready: Value,
    key: String,
}

impl World {
    /// The Oracle has the sandbox's database, and these further flags.
    async fn with_places(flags: &[&str]) -> Result<Self> {
        let sandbox = Sandbox::start().await?;
        let file = sandbox.places_file().display().to_string();
        Self::start(sandbox, &[&["--places", &file], flags].concat()).await
    }

    async fn start(sandbox: Sandbox, flags: &[&str]) -> Result<Self> {
        sandbox.wallet("requester", 1000).await?;
        sandbox.wallet("oracle", 0).await?;
        let oracle_home = Home::empty(&sandbox, "oracle");
        let mut oracle = oracle_home.start(&[&["oracle", "--listen", "127.0.0.1:0"], flags].concat())?;
        let ready = oracle.until("ready").await?;
        let key = text(&ready["pubkey"]);
        let requester = Home::empty(&sandbox, "requester").with("EARNEST_ORACLES", &key);
        Ok(Self { sandbox, requester, oracle_home, oracle, ready, key })
    }

    /// Starts the Oracle anew on its old port.
    async fn restart_oracle(&mut self, flags: &[&str]) -> Result<Value> {
        self.oracle.signal("TERM").await?;
        let listen = text(&self.ready["listen"]);
        self.oracle = self.oracle_home.start(&[&["oracle", "--listen", &listen], flags].concat())?;
        self.oracle.until("ready").await
    }

    /// A running Worker with its ready line.
    async fn worker(&self, address: IpAddr, flags: &[&str]) -> Result<(Running, Value)> {
        let name = format!("worker {}", rand::random::<u32>());
        self.sandbox.wallet(&name, 0).await?;
        let home = Home::empty(&self.sandbox, &name).with("EARNEST_ORACLES", &self.key);
        let mut worker = home.start(&[&["work", "--bind", &address.to_string()], flags].concat())?;
        let ready = worker.until("ready").await?;
        Ok((worker, ready))
    }

    async fn ask(&self, flags: &[&str]) -> Result<(i32, Value)> {
        let page = self.sandbox.site.page("/local-price");
        self.requester.try_json(&[&["ask", page.as_str(), "--bid", "20"], flags].concat()).await
    }

    /// Writes a database, and gives its path.
    fn database(&self, name: &str, records: &[(IpAddr, Value)]) -> Result<String> {
        std::fs::write(self.sandbox.path(name), database_of(records)?)?;
        Ok(self.sandbox.path(name).display().to_string())
    }
}

fn germany() -> Value {
    json!({ "country": "DE", "asn": 3320 })
}

fn japan() -> Value {
    json!({ "country": "JP", "asn": 2516 })
}

#[tokio::test(flavor = "multi_thread")]
async fn a_page_comes_from_the_place_that_is_asked_for_and_only_workers_there_quote() -> Result<()> {
    let world = World::with_places(&[]).await?;
    assert_eq!(world.ready["places"], json!({ "countries": true, "networks": true }));
    let (mut german, german_ready) = world.worker(IN_GERMANY, &[]).await?;
    let (mut japanese, japanese_ready) = world.worker(IN_JAPAN, &[]).await?;
    assert_eq!([&german_ready["places"][&world.key], &japanese_ready["places"][&world.key]], [&germany(), &japan()]);

    let (_, first) = world.ask(&["--from", "de"]).await?;
    assert_eq!(json!([first["body"], first["place"], first["from"]]), json!(["12.50 EUR", germany(), ["DE"]]));
    let (_, second) = world.ask(&["--from", "fr,NZ", "--from", "as2516", "--private"]).await?;
    assert_eq!(json!([second["body"], second["place"]]), json!(["1980 JPY", japan()]));
    let api = Api::start(&world.requester, &["--no-probe"]).await?;
    let fields = json!({ "url": world.sandbox.site.page("/local-price"), "bid": 20, "from": "AS3320" });
    let (_, third) = api.spend("/bounties", "third", &fields).await?;
    assert_eq!(world.requester.json(&["bounty", "wait", &text(&third["query_id"])]).await?["place"], germany());

    assert_eq!(japanese.until("quoted").await?["query_id"], second["query_id"]);
    for bounty in [first, third] {
        assert_eq!(german.until("quoted").await?["query_id"], bounty["query_id"]);
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_known_place_is_signed_unasked_and_anyone_can_check_it() -> Result<()> {
    let world = World::with_places(&[]).await?;
    let _worker = world.worker(IN_GERMANY, &[]).await?;
    let folder = world.sandbox.path("saved").display().to_string();
    let (_, bounty) = world.ask(&["--save", &folder]).await?;
    assert_eq!(json!([bounty["place"], bounty["from"]]), json!([germany(), []]));
    let shown = world.requester.run(&["bounty", "show", &text(&bounty["query_id"])]).await?;
    assert!(shown.stderr.contains("Place    DE, AS3320"), "{}", shown.stderr);

    let proof = bounty["files"].as_array().unwrap().iter().map(text).find(|file| file.ends_with(".cose")).unwrap();
    let stranger = Home::empty(&world.sandbox, "stranger");
    let verify = |from| ["proof", "verify", &proof, "--oracle", &world.key, "--from", from];
    assert_eq!(stranger.json(&verify("jp,de")).await?["place"], germany());
    assert!(stranger.run(&verify("AS3320")).await?.stdout.contains("Place    DE, AS3320"));
    let (status, elsewhere) = stranger.try_json(&verify("JP")).await?;
    assert_eq!((status, &elsewhere["failures"]), (1, &json!(["wrong_place"])));

    let (_, bounty) = world.ask(&["--from", "DE"]).await?;
    let output = world.sandbox.path("report.html").display().to_string();
    let report = world.requester.json(&["proof", "report", &text(&bounty["query_id"]), "--output", &output]).await?;
    assert!(text(&report["commands"][0]).contains("--from DE"));
    let page = std::fs::read_to_string(&output)?;
    assert!(page.contains("Germany (DE), in the network AS3320") && page.contains("by another way"));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_workers_address_is_in_no_event_file_or_log() -> Result<()> {
    let mut world = World::with_places(&[]).await?;
    world.oracle.signal("TERM").await?;
    let log = world.sandbox.path("oracle.log");
    let (listen, places) = (text(&world.ready["listen"]), world.sandbox.places_file().display().to_string());
    let mut oracle = world.oracle_home.command(&["oracle", "--json", "--listen", &listen, "--places", &places]);
    let log_file = std::fs::File::create(&log)?;
    let _oracle =
        oracle.env("EARNEST_LOG", "trace").stdout(log_file.try_clone()?).stderr(Stdio::from(log_file)).spawn()?;
    earnest_sandbox::until_true(|| std::fs::read_to_string(&log).is_ok_and(|log| log.contains("notary_key"))).await?;
    let _worker = world.worker(IN_GERMANY, &[]).await?;
    let folder = world.requester.path.display().to_string();
    let (_, bounty) = world.ask(&["--from", "DE", "--visibility", "public", "--save", &folder]).await?;
    assert_eq!(bounty["place"], germany());

    let events = Vec::from_iter(world.sandbox.relays.iter().flat_map(|relay| relay.seen()));
    let mut kept = vec![("the log".into(), std::fs::read(&log)?), ("events".to_owned(), serde_json::to_vec(&events)?)];
    for entry in std::fs::read_dir(&world.oracle_home.path)?.chain(std::fs::read_dir(&world.requester.path)?) {
        let file = entry?.path();
        if file.is_file() {
            kept.push((file.display().to_string(), std::fs::read(&file)?));
        }
    }
    assert!(kept.iter().any(|(name, _)| name.ends_with(".cose")));
    for (name, bytes) in kept {
        assert!(!String::from_utf8_lossy(&bytes).contains(&IN_GERMANY.to_string()), "{name}");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_that_is_elsewhere_by_now_is_dropped_before_the_site_is_greeted() -> Result<()> {
    let mut world = World::with_places(&[]).await?;
    let (_cheaper, moved) = world.worker(IN_GERMANY, &["--price", "10"]).await?;
    let records = [(IN_GERMANY, json!({ "country_code": "FR" })), (IN_JAPAN, json!({ "country_code": "DE" }))];
    world.restart_oracle(&["--places", &world.database("newer.mmdb", &records)?]).await?;
    let _dearer = world.worker(IN_JAPAN, &[]).await?;

    let (_, bounty) = world.ask(&["--from", "DE", "--wait", "2s"]).await?;
    assert_eq!(world.oracle.until("dropped").await?["reason"], "wrong_place");
    let tries = &bounty["tries"];
    assert_eq!([&tries[0]["worker"], &tries[0]["outcome"]], [&moved["pubkey"], &json!("wrong_place")], "{bounty}");
    assert_eq!(
        [&tries[1]["outcome"], &bounty["place"]],
        [&json!("approved"), &json!({ "country": "DE", "asn": null })]
    );
    assert_eq!(world.sandbox.site.handshakes().len(), 1);

    // Being dropped has made it ask where it is.
    assert_eq!(world.ask(&["--from", "FR"]).await?.1["worker"], moved["pubkey"]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_learns_its_place_from_an_oracle_that_does_not_announce_itself() -> Result<()> {
    let world = World::with_places(&["--unlisted"]).await?;
    let (_worker, ready) = world.worker(IN_JAPAN, &[]).await?;
    assert_eq!(ready["places"], json!({}));
    assert_eq!(world.ask(&["--from", "JP"]).await?.1["place"], japan());
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn with_nobody_there_the_user_is_pointed_to_the_list_of_workers_and_pays_nothing() -> Result<()> {
    let world = World::with_places(&[]).await?;
    let _workers = (world.worker(IN_GERMANY, &[]).await?, world.worker([127, 0, 0, 9].into(), &[]).await?);
    let (status, bounty) = world.ask(&["--from", "FR,AS7", "--deadline", "4s"]).await?;
    assert_eq!((status, &bounty["code"]), (1, &json!("no_quote")));
    assert!(text(&bounty["reason"]).contains("no Worker in FR or AS7 quoted; `earnest workers`"), "{bounty}");
    assert_eq!(world.requester.balance().await?, [1000, 0, 0]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn an_oracle_refuses_places_until_it_has_fetched_a_database_for_them() -> Result<()> {
    let mut world = World::start(Sandbox::start().await?, &[]).await?;
    assert!(text(&world.ready["places_problem"]).contains("fetch-places"));
    let _worker = world.worker(IN_GERMANY, &[]).await?;
    let (status, refused) = world.ask(&["--from", "DE"]).await?;
    assert_eq!((status, &refused["code"]), (1, &json!("no_places")));
    assert!(text(&refused["reason"]).contains("no database"), "{refused}");

    let countries = database_of(&[(IN_GERMANY, json!({ "country_code": "DE" }))])?;
    let mut packed = Vec::new();
    flate2::read::GzEncoder::new(&countries[..], Default::default()).read_to_end(&mut packed)?;
    let networks = database_of(&[(IN_GERMANY, json!({ "autonomous_system_number": 3320 }))])?;
    let files = [
        ("/countries.gz", packed.clone()),
        ("/networks", networks),
        ("/cut.gz", packed[..40].into()),
        ("/page", "<html>".into()),
    ];
    let serve =
        |routes: axum::Router, (path, bytes): (_, Vec<u8>)| routes.route(path, axum::routing::get(async || bytes));
    let (server, _serving) = serving(files.into_iter().fold(axum::Router::new(), serve)).await?;
    let home = world.oracle_home.clone();
    let fetch = async |paths: &[&str]| {
        let flags = Vec::from_iter(paths.iter().map(|path| format!("--from={server}{path}")));
        home.try_json(&Vec::from_iter(["proof", "fetch-places"].into_iter().chain(flags.iter().map(String::as_str))))
            .await
    };

    assert_eq!(fetch(&["networks", "countries.gz"]).await?.1["files"].as_array().unwrap().len(), 2);
    let (_, saved) = fetch(&["countries.gz"]).await?;
    assert_eq!([&saved["countries"], &saved["networks"]], [true, false]);
    for (bad, cause) in [("cut.gz", "cut short"), ("page", "MaxMind's format"), ("missing", "status 404")] {
        let (_, failed) = fetch(&["networks", bad]).await?;
        assert!(
            failed["error"]["code"] == "bad_places" && text(&failed["error"]["message"]).contains(cause),
            "{failed}"
        );
    }
    assert_eq!(world.restart_oracle(&[]).await?["places"], json!({ "countries": true, "networks": false }));
    assert_eq!(world.ask(&["--from", "AS3320"]).await?.1["code"], "no_places");
    // The Worker was told no place when it started.
    assert_eq!(world.ask(&["--from", "DE"]).await?.1["place"], json!({ "country": "DE", "asn": null }));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_forwarded_address_is_believed_only_from_the_proxy_that_is_named() -> Result<()> {
    let mut world = World::with_places(&["--trusted-proxy", "127.0.0.1"]).await?;
    let url = format!("{}/place", text(&world.ready["endpoint"]));
    for (sender, place) in [(IpAddr::from([127, 0, 0, 1]), germany()), (IN_JAPAN, Value::Null)] {
        let client = reqwest::Client::builder().no_proxy().local_address(sender).build()?;
        let request = client.get(&url).header("x-forwarded-for", format!("{IN_JAPAN}, {IN_GERMANY}"));
        assert_eq!(request.send().await?.json::<Value>().await?, json!({ "place": place }));
    }

    world.oracle.signal("TERM").await?;
    let places = world.sandbox.places_file().display().to_string();
    let not_a_database = world.sandbox.ca_file().display().to_string();
    for (flags, status, cause) in [
        (["--places", &places, "--endpoint", "https://localhost:1"], 2, "--trusted-proxy"),
        (["--places", &places, "--trusted-proxy", "0.0.0.0/0"], 2, "every address"),
        (["--places", &places, "--places", &not_a_database], 1, "site-root.pem: it is not a whole database"),
    ] {
        let refused = world.oracle_home.run(&[&["oracle", "--listen", "127.0.0.1:0"], &flags[..]].concat()).await?;
        assert!(refused.status == status && refused.stderr.contains(cause), "{}", refused.stderr);
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_quorum_gives_the_part_of_a_place_that_it_agrees_on() -> Result<()> {
    let mut world = World::with_places(&[]).await?;
    let record = json!({ "country_code": "DE", "autonomous_system_number": 64500 });
    let other_database = world.database("other.mmdb", &[(IN_GERMANY, record)])?;
    world.sandbox.wallet("other", 0).await?;
    let flags = ["oracle", "--listen", "127.0.0.1:0", "--places", &other_database];
    let mut other = Home::empty(&world.sandbox, "other").start(&flags)?;
    world.key += &format!(",{}", text(&other.until("ready").await?["pubkey"]));
    let _worker = world.worker(IN_GERMANY, &[]).await?;

    let (_, bounty) = world.ask(&["--from", "DE", "--oracle", &world.key, "--quorum", "2"]).await?;
    assert_eq!(bounty["place"], json!({ "country": "DE", "asn": null }), "{bounty}");
    // With a choice of Oracles, the Worker is hired before the one that agrees with it.
    for network in [3320, 64500] {
        let (_, bounty) = world.ask(&["--from", &format!("AS{network}"), "--oracle", &world.key]).await?;
        assert_eq!(
            json!([bounty["place"]["asn"], bounty["tries"][0]["outcome"]]),
            json!([network, "approved"]),
            "{bounty}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_place_that_cannot_be_had_is_refused_before_anything_is_posted() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    sandbox.wallet("requester", 100).await?;
    let oracle = nostr::Keys::generate().public_key().to_hex();
    let requester = Home::empty(&sandbox, "requester").with("EARNEST_ORACLES", &oracle);
    let (page, notary) = (sandbox.site.page("/price").to_string(), format!("02{oracle}"));
    for (flags, cause) in [
        (&[&page, "--from", "UK"][..], "write GB"),
        (&[&page, "--from", "DE", "--from", ""], "is empty"),
        (&[&page, "--from", "DE", "--format", "tlsnotary"], "cannot hold a place"),
        (&[&page, "--from", "DE", "--notary-key", &notary], "cannot hold a place"),
        (&["--task", "Wave", "--from", "DE"], "is for a page"),
    ] {
        let refused = requester.run(&[&["ask", "--bid", "20"], flags].concat()).await?;
        assert!(refused.status == 2 && refused.stderr.contains(cause), "{flags:?}: {}", refused.stderr);
    }
    assert!(sandbox.relays.iter().all(|relay| relay.seen().is_empty()));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_listed_worker_is_shown_in_the_place_that_its_oracle_has_told_it() -> Result<()> {
    let world = World::with_places(&[]).await?;
    let _workers = [world.worker(IN_JAPAN, &["--listed"]).await?, world.worker(IN_GERMANY, &[]).await?];
    let online = world.requester.until(&["workers"], |_, found| found["workers"][0]["place"].is_object()).await?;
    assert_eq!(json!([online["workers"][0]["place"]["country"], online["workers"][1]]), json!(["JP", null]));
    Ok(())
}
