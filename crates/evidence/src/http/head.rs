//! The header block of a message, with what is hidden in it.

use std::ops::Range;

use crate::tlsn::Revealed;

pub const MAX_HEADERS: usize = 256;
/// The longest hidden run: enough for real tokens and cookies, and no more, as it can hold anything.
const MAX_HIDDEN_RUN: usize = 8192;

/// A direction with a letter in each hidden position, so that a parser can find the lines.
/// Nothing may be read from it until [`Masked::hidden_headers`] has placed every hidden run.
pub struct Masked {
    pub bytes: Vec<u8>,
    pub hidden: Vec<Range<usize>>,
}

impl Masked {
    pub fn new(side: &Revealed) -> Self {
        let mut bytes = side.bytes().to_vec();
        let hidden = side.hidden();
        for run in &hidden {
            bytes[run.clone()].fill(b'x');
        }
        Self { bytes, hidden }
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

pub fn values<'a>(headers: &[httparse::Header<'a>], name: &str) -> Vec<&'a [u8]> {
    let named = headers.iter().filter(|header| header.name.eq_ignore_ascii_case(name));
    named.map(|header| header.value.trim_ascii()).collect()
}

/// The stated length, if there is one. Repeats must agree, or two readers could frame the message differently.
pub fn content_length(headers: &[httparse::Header<'_>]) -> Result<Option<usize>, &'static str> {
    let values = values(headers, "content-length");
    let Some(first) = values.first() else { return Ok(None) };
    match digits(first) {
        Some(length) if values.iter().all(|value| value == first) => Ok(Some(length)),
        _ => Err("its Content-Length is not one number"),
    }
}

/// Reads a number that has nothing but digits, where `parse` alone would take a `+` too.
pub fn digits<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    if text.iter().all(u8::is_ascii_digit) { str::from_utf8(text).ok()?.parse().ok() } else { None }
}
