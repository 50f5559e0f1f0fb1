//! HTTP with a limit on the time and the size of every answer.

use std::convert::Infallible;
use std::time::{Duration, SystemTime};

use base64::{Engine, engine::general_purpose::STANDARD};
use futures_util::FutureExt;
use http_body_util::{BodyExt, Empty, StreamBody, combinators::BoxBody};
use hyper::body::{Body as _, Bytes, Frame, Incoming};
use hyper::client::conn::http1;
use hyper::{Method, StatusCode, header};
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use serde::Serialize;
use tokio::time::timeout;
use url::{Position, Url};

use crate::dial::PROXY_CONNECT_TIMEOUT;
use crate::error::describe;
use crate::net::{Stream, USER_AGENT};
use crate::pool::Destination;
use crate::{Address, Fault, Net, NetError, Progress, Repeat};

const MAX_REDIRECTS: usize = 3;
/// A body is handed to the socket in pieces of this size, each of which counts as progress.
const BODY_CHUNK: usize = 16 << 10;

type RequestBody = BoxBody<Bytes, Infallible>;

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
    body: Option<Bytes>,
    repeat: Repeat,
}

impl Request {
    pub fn get(address: Address) -> Self {
        Self { method: Method::GET, address, headers: Vec::new(), body: None, repeat: Repeat::Harmless }
    }

    /// A request that is sent at most once, unless it is made [`Self::repeatable`].
    ///
    /// # Panics
    /// If `body` has no JSON form, as with a map whose keys are not text.
    pub fn post_json(address: Address, body: &impl Serialize) -> Self {
        let body = serde_json::to_vec(body).expect("request bodies have a JSON form");
        Self { method: Method::POST, body: Some(body.into()), repeat: Repeat::Never, ..Self::get(address) }
            .header("content-type", "application/json")
    }

    pub fn put(address: Address, body: Vec<u8>) -> Self {
        Self { method: Method::PUT, body: Some(body.into()), ..Self::get(address) }
            .header("content-type", "application/octet-stream")
    }

    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    /// Says that it does no harm if the server gets this request twice.
    pub fn repeatable(self) -> Self {
        Self { repeat: Repeat::Harmless, ..self }
    }

    fn to_hyper(&self, progress: &Progress) -> Result<hyper::Request<RequestBody>, hyper::http::Error> {
        let url = &self.address.url;
        let mut request = hyper::Request::builder()
            .method(&self.method)
            .uri(&url[Position::BeforePath..Position::AfterQuery])
            .header(header::HOST, &url[Position::BeforeHost..Position::AfterPort])
            .header(header::USER_AGENT, USER_AGENT);
        if !self.headers.iter().any(|(name, _)| header::ACCEPT == *name) {
            request = request.header(header::ACCEPT, "*/*");
        }
        if let Some(login) = basic_login(url) {
            request = request.header(header::AUTHORIZATION, login);
        }
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        match self.body.clone() {
            Some(body) => request.header(header::CONTENT_LENGTH, body.len()).body(in_chunks(body, progress.clone())),
            None => request.body(Empty::new().boxed()),
        }
    }

    /// The request that an answer redirects this one to, if that is followed.
    fn redirected_by(&self, response: &hyper::Response<Incoming>) -> Option<Self> {
        if self.method != Method::GET || !response.status().is_redirection() {
            return None;
        }
        let location = response.headers().get(header::LOCATION)?.to_str().ok()?;
        let url = self.address.url.join(location).ok()?;
        let stays = url.origin() == self.address.url.origin();
        Some(Self::get(if stays { Address { url, source: self.address.source } } else { Address::learnt(url) }))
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

/// How one request over one connection ended.
enum Exchange {
    Answered(Response),
    Redirected(Request),
    /// The connection ended before an answer began, as it does when the server closes it for being idle.
    Unanswered(Fault),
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
            // Boxed, since it holds whole TLS connections and would swell the future of every caller.
            request = match Box::pin(self.exchange(&request, max_bytes, progress)).await? {
                Exchange::Answered(response) => return Ok(response),
                Exchange::Redirected(next) => next,
                Exchange::Unanswered(fault) => return Err(fault),
            };
        }
        Err(Fault::TooManyRedirects)
    }

    /// Sends a request over an idle connection if one will do, and else over a new one.
    async fn exchange(&self, request: &Request, max_bytes: usize, progress: &Progress) -> Result<Exchange, Fault> {
        let destination = self.destination_of(&request.address)?;
        if let Some(stream) = self.pool.take(&destination, request.repeat).await {
            match self.exchange_over(stream?, &destination, request, max_bytes, progress).await? {
                Exchange::Unanswered(_) if request.repeat == Repeat::Harmless => {}
                exchange => return Ok(exchange),
            }
        }
        self.exchange_over(self.open(&destination).await?, &destination, request, max_bytes, progress).await
    }

    /// Sends a request over this connection, which goes to the pool afterwards if it can take another.
    async fn exchange_over(
        &self,
        stream: Stream,
        destination: &Destination,
        request: &Request,
        max_bytes: usize,
        progress: &Progress,
    ) -> Result<Exchange, Fault> {
        let call = request.to_hyper(progress).map_err(|error| Fault::Unreachable(describe(&error)))?;
        let handshake = http1::handshake(TokioIo::new(stream)).await;
        let (mut sender, mut connection) = handshake.map_err(|error| Fault::Unreachable(describe(&error)))?;
        let answer = sender.send_request(call);
        let mut reading = std::pin::pin!(read_answer(request, answer, max_bytes, progress));
        // hyper moves bytes only while the connection is polled.
        let exchange = tokio::select! {
            exchange = &mut reading => exchange?,
            _ = &mut connection => {
                drop(connection);
                return reading.await;
            }
        };
        let is_open = (&mut connection).now_or_never().is_none();
        if is_open && sender.is_ready() {
            let parts = connection.into_parts();
            if parts.read_buf.is_empty() {
                self.pool.put(destination.clone(), parts.io.into_inner());
            }
        }
        Ok(exchange)
    }
}

async fn read_answer(
    request: &Request,
    answer: impl Future<Output = hyper::Result<hyper::Response<Incoming>>>,
    max_bytes: usize,
    progress: &Progress,
) -> Result<Exchange, Fault> {
    let response = match answer.await {
        Ok(response) => response,
        Err(error) => return Ok(Exchange::Unanswered(Fault::Broken(describe(&error)))),
    };
    // Some servers say this as they close an idle connection.
    if response.status() == StatusCode::REQUEST_TIMEOUT && request.repeat == Repeat::Harmless {
        return Ok(Exchange::Unanswered(Fault::Status(response.status().as_u16())));
    }
    match request.redirected_by(&response) {
        Some(next) => Ok(Exchange::Redirected(next)),
        None => read(response, max_bytes, progress).await.map(Exchange::Answered),
    }
}

/// The `Authorization` header for a user name and password in the URL, which only the operator's own URLs can have.
fn basic_login(url: &Url) -> Option<String> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    Some(format!("Basic {}", STANDARD.encode(Vec::from_iter(percent_decode_str(&login)))))
}

fn in_chunks(body: Bytes, progress: Progress) -> RequestBody {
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
