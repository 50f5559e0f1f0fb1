//! Pages behind a login, whose headers go to the Oracle's notary alone.

use std::sync::Arc;

use anyhow::Result;
use earnest_node::{Node, OracleOptions};
use earnest_protocol::message::{MessageType, Request, Sealed, WorkResult};
use earnest_protocol::requester::{Ask, Ending, Page};
use earnest_protocol::{BountyId, Inbound};
use earnest_sandbox::{Sandbox, Site};
use nostr::JsonUtil;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use crate::cast::*;
use crate::pages::{cause, page};
use crate::secrets::holds;

const TOKEN: &[u8] = b"sandbox-token-5f3a9c1e";
const ANSWER: &[u8] = b"a tea drinker";

/// Bytes that are collected from several tasks.
#[derive(Clone, Default)]
struct Recording(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Recording {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().extend(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Recording {
    fn take(&self) -> Vec<u8> {
        std::mem::take(&mut self.0.lock())
    }

    async fn copy(&self, mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> Result<()> {
        loop {
            let mut bytes = Vec::with_capacity(1 << 16);
            if from.read_buf(&mut bytes).await? == 0 {
                return Ok(to.shutdown().await?);
            }
            self.0.lock().extend(&bytes);
            to.write_all(&bytes).await?;
        }
    }
}

/// A Worker that allows logins, and an Oracle whose endpoint's traffic is recorded.
struct Tapped {
    traffic: Recording,
    daemons: Daemons,
    _tap: AbortOnDropHandle<()>,
}

async fn tapped_daemons(cast: &Cast) -> Result<Tapped> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let endpoint = Some(format!("http://{}", listener.local_addr()?).parse()?);
    let oracle = cast.oracle.start_oracle(OracleOptions { endpoint, ..Sandbox::oracle_options(0) }).await?;
    let address = oracle.listening_on;
    let traffic = Recording::default();
    let recording = traffic.clone();
    let tap = tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let recording = recording.clone();
            tokio::spawn(async move {
                let mut server = TcpStream::connect(address).await?;
                let (from_client, to_client) = client.split();
                let (from_server, to_server) = server.split();
                tokio::try_join!(recording.copy(from_client, to_server), recording.copy(from_server, to_client))
            });
        }
    });
    let mut options = cast.worker_options();
    options.policy.allow_logins = true;
    let worker = cast.worker.start_worker(options).await?;
    Ok(Tapped { traffic, daemons: Daemons { worker, oracle }, _tap: AbortOnDropHandle::new(tap) })
}

fn logged_in(cast: &Cast, path: &str) -> Page {
    let notary_headers = format!("Authorization: {}", Site::AUTHORIZATION).parse().unwrap();
    Page { notary_headers, ..page(cast.sandbox.site.page(path)) }
}

fn files_of(cast: &Cast, home: &str) -> Result<Vec<u8>> {
    let entries = std::fs::read_dir(cast.sandbox.path(home))?;
    Ok(entries.filter_map(|entry| std::fs::read(entry.ok()?.path()).ok()).collect::<Vec<_>>().concat())
}

/// The selection and the proof in the result, as the Worker's keys open them.
fn opened_by(worker: &Node, cast: &Cast, id: BountyId) -> (Sealed, Vec<u8>) {
    let keys = keys_of(worker);
    let mut seen = Vec::from_iter(cast.events().into_iter().flat_map(Inbound::new));
    seen.retain(|event| event.bounty_id() == id);
    let request = seen.iter().find_map(|event| Request::read(event, None).ok()).unwrap();
    let sealed = seen.iter().find_map(|event| Sealed::read(event, &request, &keys).ok()).unwrap();
    let result = seen.iter().find_map(|event| WorkResult::read(event, &request, &sealed).ok()).unwrap();
    let proof = result.open(Vec::new()).unwrap().presentation.unwrap();
    if let Some(key) = sealed.answer_key(&request, &keys) {
        assert!(sealed.notary_headers(&request, &keys).is_err() && key.decrypt(proof.clone()).is_none());
    }
    (sealed, proof)
}

#[tokio::test]
async fn invariant_23_the_worker_and_the_relays_see_neither_the_secret_nor_the_answer() -> Result<()> {
    let log = Recording::default();
    let writer = log.clone();
    let subscriber =
        tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_writer(move || writer.clone());
    let _logging = tracing::subscriber::set_default(subscriber.finish());
    let cast = Cast::new().await?;
    let mut tapped = tapped_daemons(&cast).await?;

    let open = cast.fetch(page(cast.sandbox.site.page("/price"))).await?;
    assert_eq!((open.body(), tapped.daemons.pay().await?), (Some(Site::PRICE), Ok(10)));
    assert!(holds(&tapped.traffic.take(), b"witnessed"), "the tap finds what the notary tells the Worker");
    let (_, proof) = opened_by(&cast.worker, &cast, open.query_id);
    assert!(holds(&proof, Site::PRICE.as_bytes()), "the search finds an answer that is not hidden");

    let report = cast.fetch(logged_in(&cast, "/account/home")).await?;
    assert_eq!((report.body(), tapped.daemons.pay().await?), (Some(Site::ACCOUNT), Ok(10)));
    let proven = report.proven().unwrap();
    assert_eq!(proven.web.as_ref().unwrap().secret_headers, ["Authorization"]);
    assert!(!holds(proven.evidence.presentation.as_ref().unwrap(), TOKEN));

    let (sealed, proof) = opened_by(&cast.worker, &cast, report.query_id);
    let relayed = cast.events().into_iter().map(|event| event.as_json());
    for (place, bytes) in [
        ("the traffic", tapped.traffic.take()),
        ("the Worker's home", files_of(&cast, "worker")?),
        ("the result", proof),
        ("the log", log.take()),
        ("the relays and the mailbox", relayed.collect::<String>().into_bytes()),
    ] {
        for secret in [TOKEN, ANSWER, b"/account/7"] {
            assert!(!holds(&bytes, secret), "{} in {place}", String::from_utf8_lossy(secret));
        }
    }

    let ciphertexts = [sealed.selection.encrypted_login.unwrap(), sealed.event.content];
    for home in ["requester", "oracle"] {
        assert!(!holds(&files_of(&cast, home)?, TOKEN), "{home}");
        let sql = "SELECT state FROM queries WHERE id = ?";
        let state: String = cast.database(home)?.query_row(sql, [report.query_id.to_string()], |row| row.get(0))?;
        assert!(ciphertexts.iter().all(|ciphertext| !state.contains(ciphertext)), "{home}");
    }
    Ok(())
}

#[tokio::test]
async fn another_origin_does_not_get_the_secret_and_a_proof_that_repeats_it_is_not_made() -> Result<()> {
    let cast = Cast::new().await?;
    let _tapped = tapped_daemons(&cast).await?;
    let report = cast.fetch(logged_in(&cast, "/account/away")).await?;
    assert!(report.body().unwrap().contains("other.localhost"));
    let requests = cast.sandbox.site.requests();
    let authorizations = Vec::from_iter(requests.iter().map(|request| request.header("authorization")));
    assert_eq!(authorizations, [Some(Site::AUTHORIZATION), None]);

    assert_eq!(cause(&cast.fetch(logged_in(&cast, "/headers")).await?).0, "credential_revealed");
    Ok(())
}

#[tokio::test]
async fn invariant_23_a_failure_behind_a_login_is_named_to_the_requester_and_not_to_the_worker() -> Result<()> {
    let cast = Cast::new().await?;
    let tapped = tapped_daemons(&cast).await?;
    let outdated = Page { notary_headers: "Cookie: session=ran-out".parse()?, ..logged_in(&cast, "/account/7") };
    let (reason, detail) = cause(&cast.fetch(outdated).await?);
    assert!(reason == "bad_status" && detail.contains("status 401"), "{reason}: {detail}");

    assert!(!holds(&tapped.traffic.take(), b"status 401") && !holds(&files_of(&cast, "worker")?, b"status 401"));
    let seen = cast.events();
    assert!(!seen.iter().any(|event| is_a(event, MessageType::Result)));
    let mut of_the_worker = seen.iter().filter(|event| event.pubkey == cast.worker.public_key());
    assert!(of_the_worker.all(|event| event.content.is_empty()));
    Ok(())
}

#[tokio::test]
async fn a_worker_that_does_not_allow_logins_does_not_quote_for_one() -> Result<()> {
    let cast = Cast::brief().await?;
    let _daemons = cast.daemons().await?;
    let ask = Ask { time_allowed: 4, ..cast.ask_for(logged_in(&cast, "/account/7").into()) };
    assert_eq!(cast.outcome(ask).await?.ending(), Some(&Ending::NoQuote));
    Ok(())
}
