//! The site's HTTP/1.1. Answers are written byte by byte, since a library would mend the faults that tests ask for.

use std::net::IpAddr;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::http::StatusCode;
use tokio::io::{AsyncRead, AsyncReadExt};
use url::Url;

const MAX_REQUEST: usize = 1 << 20;
const MAX_HEADERS: usize = 100;
const CHUNK_SIZE: usize = 10_000;

/// A request that a [`Site`](super::Site) received.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SiteRequest {
    /// The address that it came from.
    pub client: IpAddr,
    pub method: String,
    /// Made of the `Host` header and the path. Its scheme is `http` if the request came without TLS.
    pub url: Url,
    /// Names and values, as they were sent.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl SiteRequest {
    /// The value of the first header of that name.
    pub fn header(&self, name: &str) -> Option<&str> {
        let (_, value) = self.headers.iter().find(|(sent, _)| sent.eq_ignore_ascii_case(name))?;
        Some(value)
    }

    /// Whether it carries a cookie, given as `name=value`.
    pub fn has_cookie(&self, cookie: &str) -> bool {
        self.header("cookie").unwrap_or_default().split(';').any(|sent| sent.trim() == cookie)
    }

    pub(super) async fn read(stream: &mut (impl AsyncRead + Unpin), scheme: &str, client: IpAddr) -> Result<Self> {
        let mut received = Vec::with_capacity(4096);
        loop {
            ensure!(stream.read_buf(&mut received).await? > 0, "the client left before its request was whole");
            ensure!(received.len() <= MAX_REQUEST, "the request is too large");
            if let Some(request) = Self::parse(&received, scheme, client)? {
                return Ok(request);
            }
        }
    }

    /// Gives `None` while the request is not yet whole.
    fn parse(received: &[u8], scheme: &str, client: IpAddr) -> Result<Option<Self>> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut head = httparse::Request::new(&mut headers);
        let httparse::Status::Complete(head_size) = head.parse(received)? else {
            return Ok(None);
        };
        let host = head.headers.iter().find(|header| header.name.eq_ignore_ascii_case("host"));
        let host = str::from_utf8(host.context("the request has no Host")?.value)?;
        let as_text = |header: &httparse::Header| (header.name.into(), String::from_utf8_lossy(header.value).into());
        let request = Self {
            client,
            method: head.method.unwrap_or_default().into(),
            url: format!("{scheme}://{host}{}", head.path.unwrap_or_default()).parse()?,
            headers: head.headers.iter().map(as_text).collect(),
            body: received[head_size..].to_vec(),
        };
        if request.body.len() < request.header("content-length").unwrap_or("0").parse()? {
            return Ok(None);
        }
        Ok(Some(request))
    }
}

/// All that the site sends on a connection, and how it then ends it.
#[derive(Clone)]
pub struct Answer {
    pub bytes: Arc<[u8]>,
    pub closing: Closing,
}

#[derive(Clone, Copy)]
pub enum Closing {
    CloseNotify,
    /// The connection ends without TLS's `close_notify`, as it would if someone on the way had cut it.
    TcpOnly,
    LeftToTheClient,
}

impl Answer {
    /// An ordinary answer. Each of `headers` is a line without its end.
    pub fn new(status: u16, headers: &[&str], body: impl AsRef<[u8]>) -> Self {
        let body = body.as_ref();
        let mut head = format!("HTTP/1.1 {status} {}\r\n", reason_phrase(status));
        for header in headers {
            head += &format!("{header}\r\n");
        }
        head += &format!("Content-Length: {}\r\nConnection: close\r\n\r\n", body.len());
        Self::exactly([head.as_bytes(), body].concat())
    }

    pub fn ok(media_type: &str, body: impl AsRef<[u8]>) -> Self {
        Self::new(200, &[&format!("Content-Type: {media_type}")], body)
    }

    pub fn text(body: impl AsRef<[u8]>) -> Self {
        Self::ok("text/plain; charset=utf-8", body)
    }

    /// An answer that says nothing but its status. That of an error has the reason phrase as its body.
    pub fn status(status: u16) -> Self {
        let body = if status >= 400 { reason_phrase(status) } else { "" };
        Self::new(status, &["Content-Type: text/plain"], body)
    }

    pub fn redirect(status: u16, location: &str) -> Self {
        Self::new(status, &[&format!("Location: {location}")], "Moved")
    }

    pub fn chunked(body: &[u8]) -> Self {
        let mut bytes = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n".to_vec();
        for chunk in body.chunks(CHUNK_SIZE) {
            bytes.extend_from_slice(format!("{:x}\r\n", chunk.len()).as_bytes());
            bytes.extend_from_slice(chunk);
            bytes.extend_from_slice(b"\r\n");
        }
        bytes.extend_from_slice(b"0\r\n\r\n");
        Self::exactly(bytes)
    }

    pub fn exactly(bytes: impl Into<Vec<u8>>) -> Self {
        Self { bytes: bytes.into().into(), closing: Closing::CloseNotify }
    }

    pub fn closed_by(self, closing: Closing) -> Self {
        Self { closing, ..self }
    }
}

fn reason_phrase(status: u16) -> &'static str {
    StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason()).unwrap_or("Unknown")
}
