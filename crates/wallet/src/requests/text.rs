//! Finds someone's payment request in text, as `creqA` (NUT-18) or `creqb1` (NUT-26).

use std::sync::LazyLock;

use base64::Engine;
use cashu::PaymentRequest;
use ciborium::Value;
use regex::Regex;

use crate::token::{BASE64, unescape};
use crate::{Error, Result};

const MAX_TEXT: usize = 64 << 10;
/// A request is looked for over this many lines, which is several times what a QR code holds.
const MOST_LINES: usize = 200;
const UNREADABLE: Error = Error::BadPaymentRequest("it is cut short or mistyped");

/// The prefix, and then all that could belong to a request that is broken over quoted lines.
static REQUEST: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u:\b)(?i-u:creq)(?<form>A|[bB]1)(?<rest>[A-Za-z0-9_+/-]{4}[A-Za-z0-9_+/\s>-]*)")
        .expect("the pattern is valid")
});

/// The payment request in a text, or `None` if the text has nothing that begins like one.
pub fn find_payment_request(text: &str) -> Option<Result<PaymentRequest>> {
    if text.len() > MAX_TEXT {
        return REQUEST.is_match(text).then_some(Err(Error::BadPaymentRequest("the text is longer than 64 KiB")));
    }
    let text = unescape(text);
    let mut found: Option<PaymentRequest> = None;
    let mut position = 0;
    while let Some(parts) = REQUEST.captures_at(&text, position) {
        let rest = parts.name("rest")?;
        position = rest.start();
        match read(&parts["form"], rest.as_str()) {
            Ok(request) if found.as_ref().is_none_or(|first| *first == request) => found = Some(request),
            Ok(_) => return Some(Err(Error::BadPaymentRequest("the text holds more than one"))),
            // A link's text is often a shortened copy of its target.
            Err(_) if found.is_some() => break,
            Err(error) => return Some(Err(error)),
        }
    }
    found.map(Ok)
}

/// Adds line after line until the request is whole. Its checksum or its CBOR says where it ends.
fn read(form: &str, rest: &str) -> Result<PaymentRequest> {
    let mut body = String::new();
    let lines = rest.split(|c: char| c.is_whitespace() || c == '>').filter(|line| !line.is_empty());
    for line in lines.take(MOST_LINES) {
        body += line;
        if form != "A" {
            if let Ok(request) = PaymentRequest::from_bech32_string(&format!("creqb1{}", body.to_lowercase())) {
                return Ok(request);
            }
        } else if let Some(value) = whole_cbor(&body) {
            return from_cbor(value);
        }
    }
    Err(UNREADABLE)
}

fn whole_cbor(base64: &str) -> Option<Value> {
    let bytes = BASE64.decode(base64.replace('+', "-").replace('/', "_")).ok()?;
    let mut rest = bytes.as_slice();
    let value = ciborium::de::from_reader_with_recursion_limit(&mut rest, 16).ok()?;
    rest.is_empty().then_some(value)
}

/// The `cashu` crate reads neither a list that is written as null, nor a request with one transport that it does not know.
fn from_cbor(mut request: Value) -> Result<PaymentRequest> {
    let members = request.as_map_mut().ok_or(UNREADABLE)?;
    members.retain(|(_, member)| !member.is_null());
    let transports = members.iter_mut().find(|(key, _)| key.as_text() == Some("t"));
    if let Some((_, Value::Array(transports))) = transports
        && !transports.is_empty()
    {
        transports.retain(|transport| transport.deserialized::<cashu::Transport>().is_ok());
        if transports.is_empty() {
            return Err(Error::BadPaymentRequest("it wants to be paid in a way that this wallet does not know"));
        }
    }
    request.deserialized().map_err(|_| Error::BadPaymentRequest("a mint, its lock or its amount cannot be read"))
}
