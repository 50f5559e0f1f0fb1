//! A Worker's session with the witness notary, beside curl on the same site, and the check of the proof that it gives.

use std::net::SocketAddr;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use earnest_evidence::http::MAX_BODY;
use earnest_evidence::{Target, WebClaim};
use earnest_sandbox::{Sandbox, eventually, listen};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStderr, Command};
use url::Url;

use crate::bounties::time_verifying;
use crate::delay_line::delay_line;
use crate::home::{Home, text};
use crate::measure::median;

const ROUNDS: usize = 11;
const DELAYED_ROUNDS: usize = 3;
/// Long enough that the work at both ends is a small part of it.
const ROUND_TRIP: Duration = Duration::from_millis(200);

/// A Requester, an Oracle, and a Worker whose log tells how long each session with the notary took.
struct Parties {
    requester: Home,
    oracle_key: String,
    worker_log: Lines<BufReader<ChildStderr>>,
    _daemons: [Child; 2],
}

impl Parties {
    /// The Worker reaches the Oracle at `endpoint`, or else directly. Also gives the address that the Oracle listens on.
    async fn start(sandbox: &Sandbox, endpoint: Option<&Url>) -> Result<(Self, SocketAddr)> {
        let mint = sandbox.mint.url.to_string();
        let requester = Home::new(sandbox, "requester", &mint).await?;
        let worker = Home::new(sandbox, "worker", &mint).await?.with("EARNEST_LOG", "debug");
        let oracle = Home::new(sandbox, "oracle", &mint).await?;
        requester.json(&["wallet", "topup", "50000"]).await?;

        let mut arguments = vec!["oracle", "--listen", "127.0.0.1:0"];
        if let Some(endpoint) = endpoint {
            arguments.extend(["--endpoint", endpoint.as_str()]);
        }
        let mut oracle = oracle.start(&arguments)?;
        let ready = oracle.until("ready").await?;
        let oracle_key = text(&ready["pubkey"]);
        let mut worker = worker.command(&["work", "--oracle", &oracle_key, "--json"]);
        let mut worker = worker.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        let worker_log = BufReader::new(worker.stderr.take().context("stderr is piped")?).lines();
        let parties = Self { requester, oracle_key, worker_log, _daemons: [worker, oracle.unread()] };
        Ok((parties, text(&ready["listen"]).parse()?))
    }

    async fn ask(&self, url: &Url, more: &[&str]) -> Result<Value> {
        let ask = ["ask", url.as_str(), "--bid", "100", "--oracle", &self.oracle_key, "--visibility", "requester_only"];
        self.requester.json(&[&ask, more].concat()).await
    }

    /// Plays a bounty, and gives the time from the Worker's first dialling to its having the proof.
    async fn time_a_session(&mut self, url: &Url) -> Result<Duration> {
        self.ask(url, &[]).await?;
        loop {
            let line = eventually(self.worker_log.next_line()).await??.context("the Worker has ended")?;
            if let Some(seconds) = serde_json::from_str::<Value>(&line)?["session_seconds"].as_f64() {
                return Ok(Duration::from_secs_f64(seconds));
            }
        }
    }
}

pub async fn run() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let (mut parties, _) = Parties::start(&sandbox, None).await?;
    large_page(&sandbox, &mut parties).await?;
    verifying(&sandbox, &parties).await?;
    drop(parties);
    round_trips().await
}

async fn large_page(sandbox: &Sandbox, parties: &mut Parties) -> Result<()> {
    let url = sandbox.site.page(&format!("/large/{MAX_BODY}"));
    let mut by_curl = Vec::new();
    let mut witnessed = Vec::new();
    for _ in 0..ROUNDS {
        by_curl.push(time_curl(sandbox, &url).await?);
        witnessed.push(parties.time_a_session(&url).await?);
    }
    let by_curl = median(by_curl);
    let witnessed = median(witnessed);
    let ratio = witnessed.div_duration_f64(by_curl);
    println!("witnessing 8 MiB: {witnessed:.1?}; curl: {by_curl:.1?}; ratio {ratio:.1}, and the target is 3");
    Ok(())
}

/// curl's own figure, which like the Worker's leaves out the start of the process. It loads no root but the site's.
async fn time_curl(sandbox: &Sandbox, url: &Url) -> Result<Duration> {
    let mut curl = Command::new("curl");
    curl.args(["--disable", "--silent", "--fail", "--noproxy", "*", "--output", "/dev/null"]);
    curl.args(["--write-out", "%{time_total}", "--cacert"]).arg(sandbox.ca_file()).arg(url.as_str());
    let output = curl.output().await.context("curl cannot be run")?;
    ensure!(output.status.success(), "curl cannot read {url}");
    Ok(Duration::from_secs_f64(String::from_utf8(output.stdout)?.parse()?))
}

async fn verifying(sandbox: &Sandbox, parties: &Parties) -> Result<()> {
    let folder = sandbox.path("saved").display().to_string();
    let roots = sandbox.net()?.roots().to_vec().into();
    for (kind, labels) in [("a P-256", "chain"), ("an RSA", "chain.key-rsa")] {
        let url = sandbox.site.page_at(labels, "/large/1400");
        let answer = parties.ask(&url, &["--save", &folder]).await?;
        let proof = std::fs::read(text(&answer["files"][0]))?;
        let claim = WebClaim {
            oracles: vec![parties.oracle_key.parse()?],
            target: Some(Target::get(url)?),
            ..WebClaim::default()
        };
        let time = time_verifying(&claim, &proof, &roots)?;
        let size = proof.len();
        println!("verifying a fetch proof of {size} bytes with {kind} certificate: {time:.2?}, and the target is 1 ms");
    }
    Ok(())
}

/// Counts the round trips between the Worker and the Oracle by the time that a delay between them costs.
async fn round_trips() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let (listener, endpoint) = listen("http").await?;
    let (mut parties, oracle) = Parties::start(&sandbox, Some(&endpoint)).await?;
    let _delay = delay_line(listener, oracle, ROUND_TRIP);
    // The request takes one round trip, and the handshake the others.
    for (version, labels, needed) in [("1.3", "tls13", 2), ("1.2", "tls12", 3)] {
        let url = sandbox.site.page_at(labels, "/price");
        let mut times = Vec::new();
        for _ in 0..DELAYED_ROUNDS {
            times.push(parties.time_a_session(&url).await?);
        }
        let time = median(times);
        let round_trips = time.as_millis() / ROUND_TRIP.as_millis();
        let target = needed + 2;
        println!(
            "a small page over TLS {version}: {round_trips} round trips to the Oracle ({time:.2?} at {ROUND_TRIP:?} \
             each); its handshake and request need {needed}, and the target is {target}"
        );
    }
    Ok(())
}
