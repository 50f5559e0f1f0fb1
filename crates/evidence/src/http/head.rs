//! The header block of a message, with what is hidden in it.

use std::ops::Range;

use crate::tlsn::Revealed;

pub const MAX_HEADERS: usize = 256;
/// Enough for real tokens and cookies. A hidden run can hold anything, so it is kept short.
const MAX_HIDDEN_RUN: usize = 8192;

/// A direction with a letter in each hidden position, so that a parser can find the lines.
/// Nothing may be read from it until [`Masked::hidden_headers`] has placed every hidden run.
pub struct Masked {
    pub bytes: Vec<u8>,
    pub hidden: Vec<Range<usize>>,
}

impl Masked {
    pub fn new(side: &Revealed) -> Self {
        let (mut bytes, hidden) = (side.bytes().to_vec(), side.hidden());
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
            let index = headers.iter().map(span).position(|value| value.start <= run.start && run.end <= value.end);
            index.filter(|_| run.len() <= MAX_HIDDEN_RUN)
        };
        self.hidden.iter().map(holder).collect()
    }
}

pub fn values<'a>(headers: &[httparse::Header<'a>], name: &str) -> Vec<&'a [u8]> {
    headers
        .iter()
        .filter(|header| header.name.eq_ignore_ascii_case(name))
        .map(|header| header.value.trim_ascii())
        .collect()
}

/// `Ok(None)` without the header. Repeats must agree, or two readers could frame the message differently.
pub fn content_length(headers: &[httparse::Header<'_>]) -> Result<Option<usize>, &'static str> {
    let values = values(headers, "content-length");
    let Some(first) = values.first() else { return Ok(None) };
    let is_plain = first.iter().all(u8::is_ascii_digit) && values.iter().all(|value| value == first);
    let length = str::from_utf8(first).ok().filter(|_| is_plain).and_then(|digits| digits.parse().ok());
    length.map(Some).ok_or("its Content-Length is not one number")
}
