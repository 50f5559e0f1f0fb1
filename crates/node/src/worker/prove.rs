//! Gets a presentation, by carrying the Oracle's TLS connection to the site or from a prover, and makes a result of it.

use base64::{Engine, engine::general_purpose::STANDARD};
use earnest_evidence::{Credentials, Evidence};
use earnest_net::{Address, Fault, WebSocket, auth};
use earnest_protocol::Signed;
use earnest_protocol::message::{Request, Sealed, WorkResult};
use earnest_protocol::worker::Outcome;
use futures_util::{SinkExt, StreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::Message;

use super::WorkerOptions;
use super::outside::Errand;
use crate::tunnel::{BROKE_OFF, Ending, MAX_CHUNK, MAX_ENDING, MAX_RECEIVED, SESSION_TIME};
use crate::{Error, Node};

/// After this many failures a site counts as down, so that the Requester hears of it long before the deadline.
const SITE_RETRIES: u32 = 2;
/// A notary's request is a few kilobytes. It may not use our address to send a site more.
const MAX_SENT: usize = 64 << 10;

enum Setback {
    Passing(Error),
    /// The site's or the prover's fault, which is passing for the first few times.
    Site(&'static str, String),
    Lasting(String),
}

pub async fn prove(
    node: &Node,
    options: &WorkerOptions,
    request: &Signed<Request>,
    job: &Sealed,
    failures: u32,
) -> Result<Outcome, Error> {
    match make_result(node, options, request, job).await {
        Ok(result) => Ok(Outcome::Proved(result)),
        Err(Setback::Passing(error)) => Err(error),
        Err(Setback::Site(_, cause)) if failures < SITE_RETRIES => Err(Error::Delayed(cause)),
        Err(Setback::Site(code, _)) => Ok(Outcome::CannotProve(code.into())),
        Err(Setback::Lasting(code)) => Ok(Outcome::CannotProve(code)),
    }
}

async fn make_result(
    node: &Node,
    options: &WorkerOptions,
    request: &Signed<Request>,
    job: &Sealed,
) -> Result<WorkResult, Setback> {
    let (target, claim) = job
        .selection
        .target(request)
        .zip(job.claim(request, node.settings.timing))
        .ok_or_else(|| lasting("kind_of_request"))?;
    let notary_keys = request.terms.tlsn_requirements.as_ref().and_then(|web| web.notary_keys.as_deref());
    let credentials = job.credentials(request, &node.identity).map_err(|_| lasting("bad_context"))?;

    // The site first: sessions at the notary are counted, and one is wasted if the site is down.
    let site = node.net.connect(&options.address_of(target.url())).await.map_err(|error| match error.fault {
        Fault::Forbidden(_) => lasting("site_not_public"),
        _ => Setback::Site("site_unreachable", format!("the site {error}")),
    })?;
    let presentation = match (notary_keys, &options.prover) {
        (None, _) => witnessed(node, request, job, site).await?,
        (Some(_), None) => return Err(Setback::Passing(Error::Delayed("it needs a Worker with a prover".into()))),
        (Some(notary_keys), Some(prover)) => {
            let address = site
                .peer_addr()
                .map_err(|error| Setback::Site("site_unreachable", format!("the site broke off: {error}")))?;
            drop(site);
            let errand = Errand { target: &target, address, credentials: &credentials, notary_keys, job };
            errand.run(prover).await.map_err(|error| Setback::Site("prover_failed", format!("the prover {error}")))?
        }
    };

    // The Requester can open a result whatever the verdict, so one that is sure to fail would be work given away.
    // A witnessed file that is not valid here may only lack a root certificate that the Oracle has.
    let evidence = Evidence { presentation: Some(presentation), ..Evidence::default() };
    let found = node.examiner.examine(claim, evidence).await.map_err(Setback::Passing)?;
    let is_sure = notary_keys.is_some() || found.web.as_ref().is_some_and(|web| web.valid);
    if let Some(failure) = found.failures.first().filter(|_| is_sure) {
        return Err(lasting(failure.code()));
    }
    if reveals(node, &found.evidence, &credentials) {
        return Err(lasting("credential_revealed"));
    }
    node.pack(request.id(), job, found.evidence).await.map_err(Setback::Passing)
}

fn lasting(code: &str) -> Setback {
    Setback::Lasting(code.into())
}

fn reveals(node: &Node, evidence: &Evidence, credentials: &Credentials) -> bool {
    !credentials.is_empty()
        && evidence.presentation.iter().any(|file| credentials.are_revealed_by(file, &node.examiner.roots))
}

async fn witnessed(node: &Node, request: &Signed<Request>, job: &Sealed, site: TcpStream) -> Result<Vec<u8>, Setback> {
    let endpoint = job.selection.commitment.endpoint.as_ref().ok_or_else(|| lasting("notary_unreachable"))?;
    let notary = Address::learnt(endpoint.clone()).join(&["notary", &request.id().to_string()]);
    let authorization = auth::authorize_get(&node.identity, &notary.url, node.now());
    let socket =
        node.net.websocket(&notary, Some(&authorization), MAX_ENDING).await.map_err(|error| match error.fault {
            Fault::Forbidden(_) | Fault::Status(403 | 429) => lasting("notary_unreachable"),
            _ => Setback::Passing(Error::Delayed(format!("the Oracle's endpoint {error}"))),
        })?;

    let lost = || Setback::Passing(Error::Delayed("the session with the Oracle's notary broke off".into()));
    match tokio::time::timeout(2 * SESSION_TIME, carry(socket, site)).await.ok().flatten().ok_or_else(lost)? {
        Ending::Presentation(text) => STANDARD.decode(text).map_err(|_| lost()),
        Ending::Error(code) if code == BROKE_OFF => Err(Setback::Site(BROKE_OFF, "the site broke off".into())),
        Ending::Error(code) => {
            Err(Setback::Lasting(code.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '_').take(64).collect()))
        }
    }
}

/// Copies bytes both ways until the notary says how the session ended.
async fn carry(socket: WebSocket, site: TcpStream) -> Option<Ending> {
    let ((mut to_notary, mut from_notary), (from_site, mut to_site)) = (socket.split(), site.into_split());
    let upwards = async {
        // One byte more than the notary takes, so that it can name the cause.
        let (mut from_site, mut buffer) = (from_site.take(MAX_RECEIVED as u64 + 1), vec![0; MAX_CHUNK]);
        loop {
            let length = from_site.read(&mut buffer).await.unwrap_or(0);
            if to_notary.send(Message::binary(buffer[..length].to_vec())).await.is_err() || length == 0 {
                return std::future::pending().await;
            }
        }
    };
    let downwards = async {
        let mut sent = 0;
        loop {
            match from_notary.next().await?.ok()? {
                Message::Text(ending) => return serde_json::from_str(&ending).ok(),
                Message::Binary(bytes) if sent + bytes.len() > MAX_SENT => return None,
                Message::Binary(bytes) => {
                    sent += bytes.len();
                    // If the site has gone, reading from it says so.
                    to_site.write_all(&bytes).await.ok();
                }
                _ => {}
            }
        }
    };
    tokio::select! {
        ending = downwards => ending,
        never = upwards => never,
    }
}
