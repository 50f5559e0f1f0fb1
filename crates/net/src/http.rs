//! HTTP with a limit on the time and the size of every answer.

use std::time::{Duration, SystemTime};

use reqwest::{Method, header};
use serde::Serialize;

use crate::error::{describe, root_cause};
use crate::{Address, Fault, Net, NetError};

const MAX_REDIRECTS: usize = 3;

/// For a whole call: connecting, redirects and the last byte of the body.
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
    /// Any status is an answer. Only a `GET` follows redirects, and without its headers: a body can hold money.
    pub async fn send(&self, request: Request, limits: Limits) -> Result<Response, NetError> {
        let url = request.address.url.clone();
        let answer = tokio::time::timeout(limits.time, self.follow(request, limits.bytes)).await;
        answer.unwrap_or(Err(Fault::TimedOut)).map_err(|fault| NetError::new(&url, fault))
    }

    async fn follow(&self, mut request: Request, max_bytes: usize) -> Result<Response, Fault> {
        for _ in 0..=MAX_REDIRECTS {
            let Request { method, address, headers, body } = request;
            self.network().check(&address)?;
            let mut call = self.client(address.source).request(method.clone(), address.url.clone());
            call = headers.into_iter().fold(call, |call, (name, value)| call.header(name, value));
            call = body.into_iter().fold(call, reqwest::RequestBuilder::body);
            let response = call.send().await.map_err(fault_of)?;

            let location = response.headers().get(header::LOCATION).and_then(|value| value.to_str().ok());
            request = match location.and_then(|location| address.url.join(location).ok()) {
                Some(url) if method == Method::GET && response.status().is_redirection() => {
                    let stays = url.origin() == address.url.origin();
                    Request::get(if stays { Address { url, ..address } } else { Address::learnt(url) })
                }
                _ => return read(response, max_bytes).await,
            };
        }
        Err(Fault::TooManyRedirects)
    }
}

async fn read(mut response: reqwest::Response, max_bytes: usize) -> Result<Response, Fault> {
    if response.content_length().is_some_and(|length| length > max_bytes as u64) {
        return Err(Fault::TooLarge(max_bytes));
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(fault_of)? {
        if body.len() + chunk.len() > max_bytes {
            return Err(Fault::TooLarge(max_bytes));
        }
        body.extend_from_slice(&chunk);
    }
    let retry_after = response.headers().get(header::RETRY_AFTER).and_then(wait_asked_by);
    Ok(Response { status: response.status().as_u16(), retry_after, body })
}

/// Reads a `Retry-After` header, which holds either a number of seconds or a date.
fn wait_asked_by(retry_after: &header::HeaderValue) -> Option<Duration> {
    let text = retry_after.to_str().ok()?.trim();
    if let Ok(seconds) = text.parse() {
        return Some(Duration::from_secs(seconds));
    }
    httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok()
}

fn fault_of(error: reqwest::Error) -> Fault {
    let error = error.without_url();
    let cause = root_cause(&error);
    match (cause.downcast_ref::<Fault>(), cause.downcast_ref::<crate::Forbidden>()) {
        (Some(from_the_resolver), _) => from_the_resolver.clone(),
        (_, Some(forbidden)) => Fault::Forbidden(*forbidden),
        _ if error.is_connect() || error.is_builder() => Fault::Unreachable(describe(&error)),
        _ => Fault::Broken(describe(&error)),
    }
}
