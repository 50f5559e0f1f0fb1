//! The header block of a message, with what is hidden in it.

use std::borrow::Cow;
use std::ops::Range;

use crate::tlsn::Revealed;

pub const MAX_HEADERS: usize = 256;
/// The longest hidden run: enough for real tokens and cookies, and no more, as it can hold anything.
const MAX_HIDDEN_RUN: usize = 8192;

/// A direction with a letter in each hidden position, so that a parser can find the lines.
/// Nothing may be read from it until [`Masked::hidden_headers`] has placed every hidden run.
pub struct Masked<'a> {
    pub bytes: Cow<'a, [u8]>,
    pub hidden: Vec<Range<usize>>,
}

/// A header of a request or a response, with its name in lower case. A log gets only the name.
#[derive(Clone, PartialEq, Eq, derive_more::Debug)]
#[debug("Header({name})")]
pub struct Header {
    pub name: String,
    pub value: String,
}

impl<'a> Masked<'a> {
    pub fn new(side: &'a Revealed) -> Self {
        let mut bytes = Cow::from(side.bytes());
        let hidden = side.hidden();
        for run in &hidden {
            bytes.to_mut()[run.clone()].fill(b'x');
        }
        Self { bytes, hidden }
    }

    /// A direction in which nothing is hidden.
    pub fn plain(bytes: &'a [u8]) -> Self {
        Self { bytes: bytes.into(), hidden: Vec::new() }
    }

    /// The index of the header whose value holds each hidden run; `None` if a run lies anywhere else or is too long.
    /// The headers must have been parsed from [`Self::bytes`].
    pub fn hidden_headers(&self, headers: &[httparse::Header<'_>]) -> Option<Vec<usize>> {
        let span = |header: &httparse::Header<'_>| {
            let start = header.value.as_ptr().addr().wrapping_sub(self.bytes.as_ptr().addr());
            start..start.saturating_add(header.value.len())
        };
        let holder = |run: &Range<usize>| {
            let holds_it = |value: Range<usize>| value.start <= run.start && run.end <= value.end;
            if run.len() <= MAX_HIDDEN_RUN { headers.iter().map(span).position(holds_it) } else { None }
        };
        self.hidden.iter().map(holder).collect()
    }
}

/// The headers whose values are shown in full. `hidden` has the indexes of the others.
pub fn shown(headers: &[httparse::Header<'_>], hidden: &[usize]) -> Vec<Header> {
    let shown = headers.iter().enumerate().filter(|(index, _)| !hidden.contains(index));
    let to_text = |header: &httparse::Header<'_>| Header {
        name: header.name.to_ascii_lowercase(),
        value: String::from_utf8_lossy(&unfold(header.value)).into_owned(),
    };
    shown.map(|(_, header)| to_text(header)).collect()
}

/// A header's value on one line, with a space for each fold.
pub fn unfold(value: &[u8]) -> Vec<u8> {
    let lines = value.trim_ascii().split(|byte| *byte == b'\n');
    Vec::from_iter(lines.map(<[u8]>::trim_ascii)).join(&b' ')
}

pub fn values<'a>(headers: &[httparse::Header<'a>], name: &str) -> Vec<&'a [u8]> {
    let named = headers.iter().filter(|header| header.name.eq_ignore_ascii_case(name));
    named.map(|header| header.value.trim_ascii()).collect()
}

/// The items of a header that is a list, which may be spread over several lines.
pub fn list<'a>(headers: &[httparse::Header<'a>], name: &str) -> Vec<&'a [u8]> {
    let items = values(headers, name).into_iter().flat_map(|value| value.split(|byte| *byte == b','));
    items.map(<[u8]>::trim_ascii).filter(|item| !item.is_empty()).collect()
}

/// The stated length, if there is one. Repeats must agree, or two readers could frame the message differently.
pub fn content_length(headers: &[httparse::Header<'_>]) -> Result<Option<usize>, &'static str> {
    if values(headers, "content-length").is_empty() {
        return Ok(None);
    }
    let mut lengths = list(headers, "content-length");
    lengths.dedup();
    match lengths.first().and_then(|first| digits(first)) {
        Some(length) if lengths.len() == 1 => Ok(Some(length)),
        _ => Err("its Content-Length is not one number"),
    }
}

/// Reads a number that has nothing but digits, where `parse` alone would take a `+` too.
pub fn digits<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    if text.iter().all(u8::is_ascii_digit) { str::from_utf8(text).ok()?.parse().ok() } else { None }
}
