//! Floods of the three programs that stay running, each of which is under the cap.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use earnest_evidence::Target;
use earnest_protocol::message::{MessageType, TOPIC};
use earnest_protocol::requester::{Ask, Page};
use earnest_sandbox::{Running, eventually, listen, listen_as_a_site, serving, until_true};
use futures_util::future::{join_all, try_join_all};
use futures_util::{SinkExt, StreamExt, stream};
use nostr::{EventBuilder, JsonUtil, Keys, Tag};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::process::Child;
use tokio::task::JoinSet;
use tokio_tungstenite::tungstenite::Message;
use url::Url;

use crate::home::text;
use crate::market::Market;
use crate::measure::{cap, cpu_of, peak_megabytes};
use crate::server::Api;

const MIB: usize = 1 << 20;

pub async fn run() -> Result<()> {
    strangers_at_an_endpoint().await?;
    largest_pages_at_once().await?;
    requests_for_a_worker().await?;
    servers_that_requests_name().await?;
    bodies_for_the_api().await
}

fn report(name: &str, process: &mut Child) -> Result<()> {
    let id =
        process.try_wait()?.is_none().then(|| process.id()).flatten().with_context(|| format!("{name} has died"))?;
    println!("  {name} after that: {} MB, {:.1?} CPU", peak_megabytes(id).unwrap_or_default(), cpu_of(id));
    Ok(())
}

/// How many were answered with each status, where 0 is a connection that was cut.
async fn statuses(requests: impl Iterator<Item = RequestBuilder>, at_once: usize) -> BTreeMap<u16, usize> {
    let send = async |request: RequestBuilder| {
        let response = request.send().await.ok()?;
        let status = response.status().as_u16();
        response.bytes().await.ok().map(|_| status)
    };
    let count = async |mut counts: BTreeMap<_, _>, status: Option<u16>| {
        *counts.entry(status.unwrap_or(0)).or_default() += 1;
        counts
    };
    stream::iter(requests).map(send).buffer_unordered(at_once).fold(BTreeMap::new(), count).await
}

async fn strangers_at_an_endpoint() -> Result<()> {
    let mut market = Market::open(None, &[]).await?;
    let (client, endpoint) = (reqwest::Client::builder().no_proxy().build()?, text(&market.ready["endpoint"]));
    let event = |size: usize, keys: &Keys| {
        let tags = [["t", TOPIC], ["status", "direct"], ["e", &hex::encode(rand::random::<[u8; 32]>())]];
        let unsigned = EventBuilder::new(7000.into(), "a".repeat(size)).tags(tags.map(|tag| Tag::parse(tag).unwrap()));
        unsigned.sign_with_keys(keys).unwrap().as_json().into_bytes()
    };
    let author = Keys::generate();
    type Body<'a> = &'a dyn Fn() -> Vec<u8>;
    // The small events come first, as they are not to meet the limit on bytes.
    let floods: [(_, _, _, Body); 5] = [
        ("events of one author", "events", 6000, &|| event(0, &author)),
        ("large events", "events", 2000, &|| event(60_000, &Keys::generate())),
        ("bodies past the limit", "events", 500, &|| vec![b'['; MIB]),
        ("queries for everything", "events/query", 2000, &|| br#"{"filters":[{}]}"#.into()),
        ("uploads by a stranger", "upload", 64, &|| vec![0; 33 * MIB]),
    ];
    for (name, path, count, body) in floods {
        let method = if path == "upload" { Method::PUT } else { Method::POST };
        let request = |_| client.request(method.clone(), format!("{endpoint}/{path}")).body(body());
        let answers = statuses((0..count).map(request), 64).await;
        ensure!(answers.get(&200) != Some(&count), "all {name} were taken");
        println!("{count} {name}: {answers:?}");
    }

    let hold = async |_| {
        let query = json!({ "filters": [{ "#e": ["00".repeat(32)] }], "wait": 9999 });
        let (request, began) = (client.post(format!("{endpoint}/events/query")).json(&query), Instant::now());
        request.send().await?.error_for_status().map(|_| began.elapsed() >= Duration::from_secs(25))
    };
    let held = try_join_all((0..4500).map(hold)).await?.into_iter().filter(|was_held| *was_held).count();
    println!("4500 queries that ask to wait: {held} are held");
    // The Worker reads this mailbox with two queries of its own.
    ensure!(held + 2 == 4096, "that is not the limit");
    market.one("price", &[]).await?;
    report("the Oracle", &mut market.oracle.process)
}

/// More than the notary has sessions for, and than the endpoint takes uploads or the Oracle judges at once.
async fn largest_pages_at_once() -> Result<()> {
    const PAGES: usize = 40;
    let mut market = Market::open(None, &["--max-jobs", "40"]).await?;
    let mut api = Api::start(&market.requester, &["--oracle", &text(&market.ready["pubkey"])]).await?;
    cap(&api.process.process)?;
    let order = json!({ "url": market.sandbox.site.page("large/8388608"), "bid": 100, "visibility": "requester_only" });
    let (began, mut oracle) = (Instant::now(), market.oracle.unread());
    let ask = async |number: usize| {
        let id = text(&api.spend("/bounties", &number.to_string(), &order).await?.1["query_id"]);
        api.get(&format!("/bounties/{id}?wait=120")).await.map(|bounty| bounty["state"] == "approved")
    };
    let approved =
        join_all((0..PAGES).map(ask)).await.into_iter().filter(|approved| matches!(approved, Ok(true))).count();
    println!("{PAGES} pages of 8 MiB at once: {approved} are approved in {:.1?}", began.elapsed());
    report("the Oracle", &mut oracle)?;
    report("the Worker", &mut market.worker.process)?;
    report("the Requester", &mut api.process.process)?;
    ensure!(approved == PAGES, "some were not");
    Ok(())
}

async fn requests_for_a_worker() -> Result<()> {
    let mut market = Market::open(None, &["--max-jobs", "1"]).await?;
    // This site never answers, so the Worker's one job lasts until it is let go.
    let (site, page) = listen_as_a_site().await?;
    let ask = Ask { wanted: Page::public(Target::get(page.clone())?, Vec::new()).into(), ..market.ask(100)? };
    let key = text(&market.ready["pubkey"]);
    let _asking =
        market.requester.start(&["ask", page.as_str(), "--bid", "100", "--oracle", &key, "--visibility", "public"])?;
    let held = eventually(site.accept()).await??;

    let quotes = |market: &Market| {
        market.sandbox.relays[0]
            .seen()
            .iter()
            .filter(|event| MessageType::of(event) == Some(MessageType::Quote))
            .count()
    };
    market.have_committed(vec![ask.clone(); 1500]).await?;
    ensure!(quotes(&market) == 1, "a busy Worker has quoted");
    drop((held, site));
    for _ in 0..1000 {
        market.worker.until("quoted").await?;
    }
    // Each of these ends sooner than those that are open, and so takes the place of one.
    market.have_committed(vec![Ask { time_allowed: 600, ..ask }; 100]).await?;
    until_true(|| quotes(&market) >= 1 + 1000 + 100).await?;
    let kept = market.worker_home.json(&["bounty", "list", "--limit", "9999"]).await?;
    let open = kept["bounties"].as_array().unwrap().iter().filter(|bounty| bounty["stage"] == "quoted").count();
    println!(
        "1500 requests for a busy Worker and 100 more: {} are quoted, and {open} quotes kept",
        quotes(&market) - 1
    );
    ensure!((quotes(&market) - 1, open) == (1100, 1000), "those are not the limits");
    report("the Worker", &mut market.worker.process)
}

/// What a server sends without end: events with this many bytes of one tag, about the query that it is asked for.
#[derive(Clone, Copy)]
struct Rant {
    tag: &'static str,
    bytes: usize,
}

impl Rant {
    fn event(self, filter: &Value) -> String {
        let query = Tag::parse(["e", filter["#e"][0].as_str().unwrap_or_default()]).unwrap();
        let sound = EventBuilder::new(7000.into(), "").tag(query).sign_with_keys(&Keys::generate()).unwrap().as_json();
        sound.replace(r#""tags":["#, &format!(r#""tags":[{}"#, self.tag.repeat(self.bytes / self.tag.len())))
    }

    async fn relay(self) -> Result<(Url, Running)> {
        let (listener, url) = listen("ws").await?;
        let rant = move |stream| async move {
            let mut socket = tokio_tungstenite::accept_async(stream).await.ok()?;
            let request: Value = serde_json::from_slice(&socket.next().await?.ok()?.into_data()).ok()?;
            let frame = Message::text(format!(r#"["EVENT",{},{}]"#, request[1], self.event(&request[2])));
            socket.send_all(&mut stream::repeat(frame).map(Ok)).await.ok()
        };
        let serving = async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(rant(stream));
            }
        };
        Ok((url, Running::new(tokio::spawn(serving))))
    }

    async fn mailbox(self) -> Result<(Url, Running)> {
        let page = async move |axum::Json(query): axum::Json<Value>| {
            let events = vec![self.event(&query["filters"][0]); 5 * MIB / 4 / (self.bytes + 1000)];
            format!(r#"{{"cursor":1,"more":true,"events":[{}]}}"#, events.join(","))
        };
        serving(axum::Router::new().fallback(page)).await
    }
}

/// Anyone can post a request, and a Worker listens on the relays and mailboxes that it names.
async fn servers_that_requests_name() -> Result<()> {
    // The second is within a tenth of the heaviest that is read.
    let heavy = r#"["aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"],"#;
    let (largest, heaviest) = (Rant { tag: r#"[""],"#, bytes: MIB - 1000 }, Rant { tag: heavy, bytes: 79_000 });
    for (name, (url, _server)) in [
        ("relays that send the largest frames", largest.relay().await?),
        ("relays that send the heaviest events", heaviest.relay().await?),
        ("mailboxes that send the heaviest pages", heaviest.mailbox().await?),
    ] {
        let mut market = Market::open(None, &[]).await?;
        let naming = |request: usize| {
            let relays = (0..7).map(|number| url.join(&format!("{request}-{number}/")).unwrap());
            Ok(Ask { relays: relays.chain([market.sandbox.relays[0].url.clone()]).collect(), ..market.ask(100)? })
        };
        market.have_committed((0..50).map(naming).collect::<Result<_>>()?).await?;
        // The Worker's memory takes this long to level off.
        tokio::time::sleep(Duration::from_secs(30)).await;
        let [time, _] = market.one("price", &[]).await?;
        println!("350 {name} without end: a bounty meanwhile takes {time:.1?}");
        report("the Oracle", &mut market.oracle.process)?;
        report("the Worker", &mut market.worker.process)?;
    }
    Ok(())
}

async fn bodies_for_the_api() -> Result<()> {
    let market = Market::open(None, &[]).await?;
    let mut api = Api::start(&market.requester, &[]).await?;
    cap(&api.process.process)?;
    let receive = |letters: usize| {
        let body = format!(r#"{{"text":"{}"}}"#, "a".repeat(letters - r#"{"text":""}"#.len()));
        api.call(Method::POST, "/wallet/receive").header("content-type", "application/json").body(body)
    };
    let (at, past) =
        (statuses([receive(128 * MIB)].into_iter(), 1).await, statuses([receive(128 * MIB + 1)].into_iter(), 1).await);
    println!("a body of 128 MiB for `receive`: {at:?}; one byte more: {past:?}");
    ensure!(!at.contains_key(&413) && !at.contains_key(&0) && past.contains_key(&413), "that is not the limit");
    let anonymous = (0..64).map(|_| api.anonymous(Method::POST, "/api/v1/wallet/receive").body(vec![b' '; 100 * MIB]));
    println!("64 bodies of 100 MiB without the token: {:?}", statuses(anonymous, 8).await);

    let (oracle, worker) = (market.sandbox.node("judge", 0, market.sandbox.settings()).await?, &market.worker_home);
    oracle.wallet().trust(&market.sandbox.mint.url).await?;
    let options = earnest_node::OracleOptions { is_attended: true, ..earnest_sandbox::Sandbox::oracle_options(0) };
    let (_judging, key) = (oracle.start_oracle(options).await?, oracle.public_key().to_hex());
    let order = json!({ "task": "Wave", "bid": 100, "oracles": [key], "visibility": "public" });
    let id = text(&api.spend("/bounties", "one", &order).await?.1["query_id"]);
    worker.until(&["quote", &id, "--oracle", &key], |status, _| status == 0).await?;
    report("the server", &mut api.process.process)?;

    let mut api = Api::start(worker, &[]).await?;
    cap(&api.process.process)?;
    for (sizes, is_taken) in [(&[32 * MIB, 32 * MIB, 2 * MIB][..], false), (&[32 * MIB - 16; 2], true)] {
        let head = b"--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.bin\"\r\n\r\n";
        let parts = sizes.iter().flat_map(|size| [head.to_vec(), vec![1; *size], b"\r\n".into()]);
        let request = api.call(Method::POST, &format!("/jobs/{id}/submit"));
        let request = request.header("content-type", "multipart/form-data; boundary=b");
        let answers =
            statuses([request.body([Vec::from_iter(parts).concat(), b"--b--".into()].concat())].into_iter(), 1).await;
        println!("{} MiB of files for `submit`: {answers:?}", sizes.iter().sum::<usize>().div_ceil(MIB));
        ensure!(answers.contains_key(&200) == is_taken, "that is not the limit");
    }
    report("the server", &mut api.process.process)
}
