//! What the site answers at each path. [`Site`] has the list.

use std::io::Read;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use flate2::Compression;
use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};
use ruzstd::encoding::CompressionLevel;
use url::Url;

use super::message::{Answer, Closing, SiteRequest};
use super::{Site, catalogue, under_localhost};
use crate::places::IN_JAPAN;
use crate::server::locked;

const MAX_LARGE: usize = 64 << 20;
const BOMB_SIZE: usize = 16 << 20;
const JSON: &str = "application/json";
const CONSENT_COOKIE: &str = "consent=yes";

pub struct Pages {
    site: Url,
    visits: AtomicUsize,
    /// The seconds on the shop's clock, which ticks once a visit so that no two visits are alike.
    clock: AtomicUsize,
    /// The last `/large/<n>` by its size, so that a benchmark times the client and not the making of the page.
    last_large: Mutex<Option<(usize, Answer)>>,
}

impl Pages {
    pub fn new(site: Url) -> Self {
        Self { site, visits: AtomicUsize::new(1), clock: AtomicUsize::new(0), last_large: Mutex::default() }
    }

    pub fn answer(&self, request: &SiteRequest) -> Result<Answer> {
        let path: Vec<_> = request.url.path().split('/').skip(1).collect();
        let location = request.url.query_pairs().find(|(name, _)| name == "to").map(|(_, location)| location);
        let names_its_client = request.header("user-agent").is_some() && request.header("accept").is_some();
        let is_logged_in =
            request.header("authorization") == Some(Site::AUTHORIZATION) || request.has_cookie(Site::COOKIE);
        Ok(match path[..] {
            ["price"] | ["hops", "0"] => Answer::ok(JSON, Site::PRICE),
            ["local-price"] => Answer::text(if request.client == IN_JAPAN { "1980 JPY" } else { "12.50 EUR" }),
            ["order"] => Answer::ok(JSON, r#"{"order":1042,"status":"unpaid"}"#),
            ["shop"] => self.shop(),
            ["shop", item] => catalogue::page(item, request.client == IN_JAPAN),
            ["language"] => in_language(request.header("accept-language").unwrap_or_default()),
            ["picky"] if names_its_client => Answer::ok(JSON, Site::PRICE),
            ["consented"] if request.has_cookie(CONSENT_COOKIE) => Answer::ok(JSON, Site::PRICE),
            ["picky" | "consented"] => Answer::status(403),
            ["latin1"] => Answer::ok("text/html; charset=ISO-8859-1", Site::LATIN1),
            ["shift-jis"] => Answer::ok("text/html", Site::SHIFT_JIS),
            ["pixel.png"] => Answer::ok("image/png", Site::PIXEL),
            ["large", size] => self.large(size.parse()?),
            ["status", status] => Answer::status(status.parse()?),
            ["visit", limit] => self.visit(limit.parse()?),
            ["echo"] => Answer::text(&request.body),
            ["method"] => Answer::text(&request.method),
            ["headers"] => Answer::text(
                request.headers.iter().map(|(name, value)| format!("{name}: {value}\n")).collect::<String>(),
            ),
            ["account", _] if !is_logged_in => Answer::status(401),
            ["account", "home"] => Answer::redirect(302, "/account/7"),
            ["account", "away"] => Answer::redirect(302, under_localhost(&self.site, "other", "/headers").as_str()),
            ["account", _] => Answer::text(Site::ACCOUNT),
            ["hops", left] => Answer::redirect(302, &left.parse::<u32>()?.saturating_sub(1).to_string()),
            ["loop"] => Answer::redirect(302, "/loop"),
            ["redirect", status] => Answer::redirect(status.parse()?, &location.unwrap_or_default()),
            ["consent"] => {
                let location = format!("Location: {}", location.as_deref().unwrap_or("/consented"));
                let cookie = format!("Set-Cookie: {CONSENT_COOKIE}; Path=/; Max-Age=3600; Secure; HttpOnly");
                Answer::new(302, &[&location, &cookie], "")
            }
            ["framing", way] => framed(way),
            ["coding", coding] => labelled(coding, &encode(coding, Site::PRICE.as_bytes())?),
            ["corrupt", coding] => {
                let coded = encode(coding, Site::PRICE.as_bytes())?;
                labelled(coding, &coded[..coded.len() / 2])
            }
            ["bomb", coding] => labelled(coding, &encode(coding, &vec![0; BOMB_SIZE])?),
            _ => Answer::status(404),
        })
    }

    fn shop(&self) -> Answer {
        let seconds = self.clock.fetch_add(1, Ordering::Relaxed);
        let time = format!("12:{:02}:{:02}", seconds / 60, seconds % 60);
        Answer::ok("text/html; charset=utf-8", include_str!("shop.html").replace("{time}", &time))
    }

    fn large(&self, size: usize) -> Answer {
        let mut last = locked(&self.last_large);
        if let Some((last_size, answer)) = &*last
            && *last_size == size
        {
            return answer.clone();
        }
        let answer = Answer::chunked(Site::large(size.min(MAX_LARGE)).as_bytes());
        *last = Some((size, answer.clone()));
        answer
    }

    fn visit(&self, limit: usize) -> Answer {
        let visit = self.visits.fetch_add(1, Ordering::Relaxed);
        if visit < limit { Answer::text(visit.to_string()) } else { Answer::text("later") }
    }
}

fn in_language(accepted: &str) -> Answer {
    let body = if accepted.starts_with("de") { "Grüner Tee" } else { "Green tea" };
    Answer::new(200, &["Content-Type: text/plain; charset=utf-8", "Vary: Accept-Language"], body)
}

/// [`Site::PRICE`] in one of the ways in which a server can mark where an answer begins and ends.
fn framed(way: &str) -> Answer {
    let body = Site::PRICE;
    let head = format!("HTTP/1.1 200 OK\r\nContent-Type: {JSON}\r\n");
    let without_length = format!("{head}Connection: close\r\n\r\n{body}");
    let with_length = format!("{head}Content-Length: {}\r\n\r\n{body}", body.len());
    match way {
        "close-notify" => Answer::exactly(without_length),
        "cut" => Answer::exactly(without_length).closed_by(Closing::TcpOnly),
        "no-close-notify" => Answer::exactly(with_length).closed_by(Closing::TcpOnly),
        "kept-open" => Answer::exactly(with_length).closed_by(Closing::LeftToTheClient),
        "short" => Answer::exactly(&with_length[..with_length.len() - 10]),
        "chunked" => {
            let (start, rest) = body.split_at(16);
            let chunks = format!("10;note=1\r\n{start}\r\n{:X}\r\n{rest}\r\n0\r\n", rest.len());
            Answer::exactly(format!("{head}Transfer-Encoding: chunked\r\n\r\n{chunks}Server-Timing: db;dur=3\r\n\r\n"))
        }
        "folded" => Answer::new(200, &["Content-Type:", " application/json", "X-Note: one", "\ttwo"], body),
        "stray-crlf" => Answer::exactly(format!("{with_length}\r\n")),
        "bare-lf" => Answer::exactly(with_length.replace("\r\n", "\n")),
        "http-1.0" => Answer::exactly(without_length.replace("HTTP/1.1", "HTTP/1.0")),
        "continue" => Answer::exactly(format!("HTTP/1.1 100 Continue\r\n\r\n{with_length}")),
        "early-hints" => {
            Answer::exactly(format!("HTTP/1.1 103 Early Hints\r\nLink: </tea.css>; rel=preload\r\n\r\n{with_length}"))
        }
        _ => Answer::status(404),
    }
}

/// An answer whose `Content-Encoding` is `coding`. Raw deflate goes by the name of the wrapped kind.
fn labelled(coding: &str, body: &[u8]) -> Answer {
    let content_encoding = format!("Content-Encoding: {}", coding.trim_start_matches("raw-"));
    Answer::new(200, &[&format!("Content-Type: {JSON}"), &content_encoding], body)
}

fn encode(coding: &str, body: &[u8]) -> Result<Vec<u8>> {
    const BROTLI_QUALITY: u32 = 1;
    const BROTLI_WINDOW_BITS: u32 = 22;
    let mut encoder: Box<dyn Read> = match coding {
        "gzip" => Box::new(GzEncoder::new(body, Compression::fast())),
        "deflate" => Box::new(ZlibEncoder::new(body, Compression::fast())),
        "raw-deflate" => Box::new(DeflateEncoder::new(body, Compression::fast())),
        "br" => Box::new(brotli::CompressorReader::new(body, 1 << 16, BROTLI_QUALITY, BROTLI_WINDOW_BITS)),
        "zstd" => return Ok(ruzstd::encoding::compress_to_vec(body, CompressionLevel::Fastest)),
        _ => return Ok(body.to_vec()),
    };
    let mut coded = Vec::new();
    encoder.read_to_end(&mut coded)?;
    Ok(coded)
}
