//! HTTP with a limit on the time and the size of every answer.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::{Engine, engine::general_purpose::STANDARD};
use http_body_util::{BodyExt, Empty, StreamBody, combinators::BoxBody};
use hyper::body::{Body as _, Bytes, Frame, Incoming};
use hyper::{Method, Uri, header};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use percent_encoding::percent_decode_str;
use serde::Serialize;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt, service_fn};
use url::{Position, Url};

use crate::dial::{Dialer, PROXY_CONNECT_TIMEOUT, no_connection};
use crate::error::{describe, root_cause};
use crate::net::USER_AGENT;
use crate::{Address, Fault, Net, NetError, Progress, Source};

const MAX_REDIRECTS: usize = 3;
/// How long an idle connection is kept: under the 5 s of common servers, so that none is reused as it closes.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// A body is handed to the socket in pieces of this size, each of which counts as progress.
const BODY_CHUNK: usize = 16 << 10;

type RequestBody = BoxBody<Bytes, Infallible>;
type Connector = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;
/// hyper's client and not reqwest's, which cannot be given our [`Dialer`].
pub(crate) type Client = hyper_util::client::legacy::Client<Connector, RequestBody>;

/// The time and the size that a whole call may take: connecting, redirects and the last byte of the body. A call
/// through a proxy gets the time that the proxy may take to connect on top.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub time: Duration,
    pub bytes: usize,
}

#[derive(Clone)]
pub struct Request {
    method: Method,
    address: Address,
    headers: Vec<(&'static str, String)>,
    body: Option<Vec<u8>>,
}

impl Request {
    pub fn get(address: Address) -> Self {
        Self { method: Method::GET, address, headers: Vec::new(), body: None }
    }

    /// # Panics
    /// If `body` has no JSON form, as with a map whose keys are not text.
    pub fn post_json(address: Address, body: &impl Serialize) -> Self {
        let body = serde_json::to_vec(body).expect("request bodies have a JSON form");
        Self { method: Method::POST, body: Some(body), ..Self::get(address) }.header("content-type", "application/json")
    }

    pub fn put(address: Address, body: Vec<u8>) -> Self {
        Self { method: Method::PUT, body: Some(body), ..Self::get(address) }
            .header("content-type", "application/octet-stream")
    }

    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    fn into_hyper(self, progress: &Progress) -> Result<hyper::Request<RequestBody>, hyper::http::Error> {
        let url = &self.address.url;
        let without_login = format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterQuery]);
        let mut request =
            hyper::Request::builder().method(self.method).uri(without_login).header(header::USER_AGENT, USER_AGENT);
        if !self.headers.iter().any(|(name, _)| header::ACCEPT == *name) {
            request = request.header(header::ACCEPT, "*/*");
        }
        if let Some(login) = basic_login(url) {
            request = request.header(header::AUTHORIZATION, login);
        }
        for (name, value) in self.headers {
            request = request.header(name, value);
        }
        match self.body {
            Some(body) => request.header(header::CONTENT_LENGTH, body.len()).body(in_chunks(body, progress.clone())),
            None => request.body(Empty::new().boxed()),
        }
    }
}

pub struct Response {
    pub status: u16,
    /// How long the server's `Retry-After` header asks the client to wait.
    pub retry_after: Option<Duration>,
    pub body: Vec<u8>,
}

impl Response {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }
}

impl Net {
    /// Sends a request; any status is `Ok`. Only a `GET` is redirected, without its headers: a body can hold money.
    pub async fn send(&self, request: Request, limits: Limits) -> Result<Response, NetError> {
        let url = request.address.url.clone();
        // A proxy that hangs then fails as itself, and not as a call that may have been sent.
        let time = if self.is_proxied(&request.address) { limits.time + PROXY_CONNECT_TIMEOUT } else { limits.time };
        let outcome = timeout(time, self.follow(request, limits.bytes, &Progress::start())).await;
        outcome.unwrap_or(Err(Fault::TimedOut)).map_err(|fault| NetError::new(&url, fault))
    }

    /// Like [`Self::send`] for a large request or answer, which has no time limit while it makes [`Progress`].
    pub(crate) async fn transfer(&self, request: Request, max_bytes: usize) -> Result<Response, NetError> {
        let url = request.address.url.clone();
        let progress = Progress::start();
        let outcome = progress.watch(self.follow(request, max_bytes, &progress)).await;
        outcome.unwrap_or(Err(Fault::TimedOut)).map_err(|fault| NetError::new(&url, fault))
    }

    async fn follow(&self, mut request: Request, max_bytes: usize, progress: &Progress) -> Result<Response, Fault> {
        for _ in 0..=MAX_REDIRECTS {
            let address = request.address.clone();
            let follows_redirects = request.method == Method::GET;
            self.check(&address)?;
            let call = request.into_hyper(progress).map_err(|error| Fault::Unreachable(describe(&error)))?;
            let client = match address.source {
                Source::Configured => &self.for_configured,
                Source::Learnt => &self.for_learnt,
            };
            let response = client.request(call).await.map_err(fault_of)?;

            let location = response.headers().get(header::LOCATION).and_then(|value| value.to_str().ok());
            request = match location.and_then(|location| address.url.join(location).ok()) {
                Some(url) if follows_redirects && response.status().is_redirection() => {
                    let stays = url.origin() == address.url.origin();
                    Request::get(if stays { Address { url, ..address } } else { Address::learnt(url) })
                }
                _ => return read(response, max_bytes, progress).await,
            };
        }
        Err(Fault::TooManyRedirects)
    }
}

/// A pool of HTTP/1.1 connections to the addresses of one [`Source`].
pub(crate) fn new_client(dialer: Dialer, tls: Arc<rustls::ClientConfig>, source: Source) -> Client {
    let connector = service_fn(move |target: Uri| {
        let dialer = dialer.clone();
        let tls = tls.clone();
        async move {
            let time = dialer.connect_timeout(&target);
            let tcp = service_fn(move |target: Uri| {
                let dialer = dialer.clone();
                async move { dialer.connect(&target, source).await.map(TokioIo::new) }
            });
            let connecting = HttpsConnector::from((tcp, tls)).oneshot(target);
            timeout(time, connecting).await.unwrap_or_else(|_| Err(no_connection().into()))
        }
    });
    hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(POOL_IDLE_TIMEOUT)
        .build(Connector::new(connector))
}

/// The `Authorization` header for a user name and password in the URL, which only the operator's own URLs can have.
fn basic_login(url: &Url) -> Option<String> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    Some(format!("Basic {}", STANDARD.encode(Vec::from_iter(percent_decode_str(&login)))))
}

fn in_chunks(body: Vec<u8>, progress: Progress) -> RequestBody {
    let body = Bytes::from(body);
    let chunks = (0..body.len()).step_by(BODY_CHUNK).map(move |start| {
        let chunk = body.slice(start..body.len().min(start + BODY_CHUNK));
        progress.sent(chunk.len());
        Ok(Frame::data(chunk))
    });
    StreamBody::new(futures_util::stream::iter(chunks)).boxed()
}

async fn read(response: hyper::Response<Incoming>, max_bytes: usize, progress: &Progress) -> Result<Response, Fault> {
    let (head, mut frames) = response.into_parts();
    if frames.size_hint().lower() > max_bytes as u64 {
        return Err(Fault::TooLarge(max_bytes));
    }
    let mut body = Vec::new();
    while let Some(frame) = frames.frame().await {
        let frame = frame.map_err(|error| Fault::Broken(describe(&error)))?;
        let Some(chunk) = frame.data_ref() else { continue };
        if body.len() + chunk.len() > max_bytes {
            return Err(Fault::TooLarge(max_bytes));
        }
        progress.received(chunk.len());
        body.extend_from_slice(chunk);
    }
    let retry_after = head.headers.get(header::RETRY_AFTER).and_then(wait_asked_by);
    Ok(Response { status: head.status.as_u16(), retry_after, body })
}

/// Reads a `Retry-After` header, which holds either a number of seconds or a date.
fn wait_asked_by(retry_after: &header::HeaderValue) -> Option<Duration> {
    let text = retry_after.to_str().ok()?.trim();
    if let Ok(seconds) = text.parse() {
        return Some(Duration::from_secs(seconds));
    }
    httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok()
}

fn fault_of(error: hyper_util::client::legacy::Error) -> Fault {
    let cause = root_cause(&error);
    match (cause.downcast_ref::<Fault>(), cause.downcast_ref::<crate::Forbidden>()) {
        (Some(from_the_dialer), _) => from_the_dialer.clone(),
        (_, Some(forbidden)) => Fault::Forbidden(*forbidden),
        _ if error.is_connect() => Fault::Unreachable(describe(&error)),
        _ => Fault::Broken(describe(&error)),
    }
}
