//! Gets a presentation by carrying the Oracle's TLS connection to the site, and makes a result of it.

use base64::{Engine, engine::general_purpose::STANDARD};
use earnest_net::blossom::BlobHash;
use earnest_net::{Address, Fault, NetError, WebSocket, auth};
use earnest_protocol::message::{BlobKey, MAX_URLS, Request, Sealed, WorkResult};
use earnest_protocol::worker::Outcome;
use earnest_protocol::{QueryId, Signed};
use futures_util::future::join_all;
use futures_util::{SinkExt, StreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::Message;
use url::Url;

use super::WorkerOptions;
use crate::tunnel::{BROKE_OFF, Ending, MAX_CHUNK, MAX_ENDING, MAX_RECEIVED, SESSION_TIME};
use crate::{Error, Node};

/// After this many failures a site counts as down, so that the Requester hears of it long before the deadline.
const SITE_RETRIES: u32 = 2;
/// A notary's request is a few kilobytes. It may not use our address to send a site more.
const MAX_SENT: usize = 64 << 10;

enum Setback {
    Passing(Error),
    /// The site's fault, which is passing for the first few times.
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
    let lasting = |code: &str| Setback::Lasting(code.into());
    let (target, _) = request.terms.web_job().ok_or_else(|| lasting("kind_of_request"))?;
    let endpoint = job.selection.commitment.endpoint.as_ref().ok_or_else(|| lasting("notary_unreachable"))?;

    // The site first: sessions at the notary are counted, and one is wasted if the site is down.
    let site = node.net.connect(&options.address_of(target.url())).await.map_err(|error| match error.fault {
        Fault::Forbidden(_) => lasting("site_not_public"),
        _ => Setback::Site("site_unreachable", format!("the site {error}")),
    })?;
    let notary = Address::learnt(endpoint.clone()).join(&["notary", &request.id().to_string()]);
    let authorization = auth::authorize_get(&node.identity, &notary.url, node.now());
    let socket =
        node.net.websocket(&notary, Some(&authorization), MAX_ENDING).await.map_err(|error| match error.fault {
            Fault::Forbidden(_) | Fault::Status(403 | 429) => lasting("notary_unreachable"),
            _ => Setback::Passing(Error::Delayed(format!("the Oracle's endpoint {error}"))),
        })?;

    let lost = || Setback::Passing(Error::Delayed("the session with the Oracle's notary broke off".into()));
    let presentation =
        match tokio::time::timeout(2 * SESSION_TIME, carry(socket, site)).await.ok().flatten().ok_or_else(lost)? {
            Ending::Presentation(text) => STANDARD.decode(text).map_err(|_| lost())?,
            Ending::Error(code) if code == BROKE_OFF => {
                return Err(Setback::Site(BROKE_OFF, "the site broke off".into()));
            }
            Ending::Error(code) => {
                return Err(Setback::Lasting(
                    code.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '_').take(64).collect(),
                ));
            }
        };
    // The Requester can open a result whatever the verdict, so one that is sure to fail would be work given away.
    // A file that is not valid here may only lack a root certificate that the Oracle has.
    let claim = job.claim(request, node.settings.timing).ok_or_else(|| lasting("kind_of_request"))?;
    let found = node.check(claim, presentation.clone()).await.map_err(Setback::Passing)?;
    if let Some(failure) = found.failures.first().filter(|_| found.valid) {
        return Err(lasting(failure.code()));
    }
    match WorkResult::inline(&presentation) {
        Some(result) => Ok(result),
        None => {
            attach(node, request.id(), endpoint, &presentation).await.map_err(|error| Setback::Passing(error.into()))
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

/// Puts the encrypted presentation on all of our own servers that take it or, failing that, on the Oracle's endpoint.
async fn attach(node: &Node, query: QueryId, endpoint: &Url, presentation: &[u8]) -> Result<WorkResult, NetError> {
    let (key, blob) = BlobKey::encrypt(presentation, &mut rand::thread_rng());
    let hash = BlobHash::of(&blob);
    let upload = async |server: &Url| {
        // No other server needs to know which query a blob belongs to.
        let authorization =
            auth::authorize_upload(&node.identity, server, hash, (server == endpoint).then_some(query.0), node.now());
        node.net
            .upload_blob(&Address::among(server, &node.settings.blossom), &blob, authorization)
            .await
            .map(|()| server.clone())
    };
    let mut uploads = Vec::new();
    for server in node.settings.blossom.iter().take(MAX_URLS) {
        uploads.push(upload(server));
    }
    let stored = join_all(uploads)
        .await
        .into_iter()
        .map(|upload| upload.inspect_err(|error| tracing::warn!("the blob server {error}")));
    let mut servers: Vec<Url> = stored.flatten().collect();
    if servers.is_empty() {
        servers.push(upload(endpoint).await?);
    }
    Ok(WorkResult::attached(&blob, key, servers))
}
