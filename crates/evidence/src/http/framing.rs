//! Finds where the parts of a response lie, in bytes that may still be arriving.

use std::ops::Range;

use super::head::{MAX_HEADERS, content_length, list};
use super::{MAX_ANSWER, MAX_HEAD};
use crate::Failure;

/// The most informational responses before the real one. Servers send one or two.
const MAX_INTERIM_RESPONSES: usize = 8;

/// Whether all of an answer has arrived.
#[must_use]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    Partial,
    Whole,
}

/// How far a connection had closed when its answer was taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Closing {
    /// The server sent TLS's `close_notify`, which nobody on the way can forge.
    Proper,
    /// The connection was still open, or ended in any other way.
    Unproven,
}

/// The status and headers of a response.
pub(crate) struct Head<'a> {
    pub status: u16,
    /// A folded header's value still has its line breaks.
    pub headers: Vec<httparse::Header<'a>>,
}

/// A pass over a response that goes on from where it stopped, so that its cost is linear however the bytes arrive.
#[derive(Default)]
pub(super) struct Framing {
    expecting: Part,
    /// Where the part that is expected starts.
    position: usize,
    /// Where the search for that part's end goes on.
    searched: usize,
    interim_responses: usize,
    head: Option<Range<usize>>,
    body: Vec<Range<usize>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Part {
    #[default]
    Head,
    Body {
        length: usize,
    },
    BodyUntilClosed,
    ChunkSize,
    Chunk {
        length: usize,
    },
    Trailers,
    Nothing,
}

impl Framing {
    /// Reads on. `received` is all that has arrived, and so starts with what earlier calls were given.
    pub fn advance(&mut self, received: &[u8]) -> Result<Progress, Failure> {
        loop {
            let next = match self.expecting {
                Part::Head => self.take_head(received)?,
                Part::Body { length } => self.take_body(received, length),
                Part::BodyUntilClosed => None,
                Part::ChunkSize => self.take_chunk_size(received)?,
                Part::Chunk { length } => self.take_chunk(received, length)?,
                Part::Trailers => self.take_trailers(received)?,
                Part::Nothing => return Ok(Progress::Whole),
            };
            let Some(next) = next else { return Ok(Progress::Partial) };
            self.expecting = next;
        }
    }

    /// Reads to the end of a response of which no more will arrive, and fails unless it is whole.
    pub fn finish(&mut self, received: &[u8], closing: Closing) -> Result<(), Failure> {
        if self.advance(received)? == Progress::Whole {
            return Ok(());
        }
        match (self.expecting, closing) {
            (Part::BodyUntilClosed, Closing::Proper) => {
                self.body.push(self.position..received.len());
                self.position = received.len();
                Ok(())
            }
            (Part::BodyUntilClosed, Closing::Unproven) => Err(Failure::UnframedResponse),
            (Part::Head, _) => {
                // Bytes that no head starts with are malformed, rather than cut short.
                parse_head(&received[self.position..])?;
                Err(Failure::TruncatedResponse)
            }
            _ => Err(Failure::TruncatedResponse),
        }
    }

    /// The head of the response that follows any informational ones, once that has been read.
    pub fn head<'a>(&self, received: &'a [u8]) -> Result<Head<'a>, Failure> {
        let range = self.head.clone().ok_or(Failure::TruncatedResponse)?;
        parse_head(&received[range])?.ok_or(Failure::TruncatedResponse)
    }

    /// The body without its chunking.
    pub fn body(&self, received: &[u8]) -> Vec<u8> {
        let mut body = Vec::with_capacity(self.body.iter().map(Range::len).sum());
        for range in &self.body {
            body.extend_from_slice(&received[range.clone()]);
        }
        body
    }

    /// Where a whole response ends.
    pub fn end(&self) -> usize {
        self.position
    }

    fn take_head(&mut self, received: &[u8]) -> Result<Option<Part>, Failure> {
        self.position += received[self.position..].iter().take_while(|byte| is_line_break(byte)).count();
        let Some(range) = self.take_lines(received)? else { return Ok(None) };
        let head = parse_head(&received[range.clone()])?.ok_or_else(unparsable_head)?;
        if head.status == 101 {
            return Err(malformed("it switches to another protocol"));
        }
        if matches!(head.status, 100..200) {
            self.interim_responses += 1;
            if self.interim_responses > MAX_INTERIM_RESPONSES {
                return Err(malformed("it is preceded by too many informational responses"));
            }
            return Ok(Some(Part::Head));
        }
        self.head = Some(range);
        what_follows(&head).map(Some)
    }

    fn take_body(&mut self, received: &[u8], length: usize) -> Option<Part> {
        let end = self.position + length;
        if received.len() < end {
            return None;
        }
        self.body.push(self.position..end);
        self.position = end;
        Some(Part::Nothing)
    }

    fn take_chunk_size(&mut self, received: &[u8]) -> Result<Option<Part>, Failure> {
        let Some(end) = self.next_line_end(received) else { return Ok(None) };
        let line = &received[self.position..end];
        // The parser wants CRLF, where browsers also take a bare LF.
        let line = [line.trim_ascii_end(), b"\r\n"].concat();
        let size = match httparse::parse_chunk_size(&line) {
            Ok(httparse::Status::Complete((_, size))) if line[0].is_ascii_hexdigit() => size,
            _ => return Err(broken_chunks()),
        };
        self.position = end;
        if size == 0 {
            return Ok(Some(Part::Trailers));
        }
        Ok(Some(Part::Chunk { length: usize::try_from(size).unwrap_or(usize::MAX) }))
    }

    fn take_chunk(&mut self, received: &[u8], length: usize) -> Result<Option<Part>, Failure> {
        let line_break = match received[self.position..].get(length..) {
            None | Some([] | [b'\r']) => return Ok(None),
            Some([b'\r', b'\n', ..]) => "\r\n",
            Some([b'\n', ..]) => "\n",
            Some(_) => return Err(broken_chunks()),
        };
        self.body.push(self.position..self.position + length);
        self.position += length + line_break.len();
        Ok(Some(Part::ChunkSize))
    }

    fn take_trailers(&mut self, received: &[u8]) -> Result<Option<Part>, Failure> {
        let Some(range) = self.take_lines(received)? else { return Ok(None) };
        match httparse::parse_headers(&received[range], &mut [httparse::EMPTY_HEADER; MAX_HEADERS]) {
            Ok(httparse::Status::Complete(_)) => Ok(Some(Part::Nothing)),
            _ => Err(broken_chunks()),
        }
    }

    /// Takes the lines up to and with an empty one, once that has arrived.
    fn take_lines(&mut self, received: &[u8]) -> Result<Option<Range<usize>>, Failure> {
        let start = self.position;
        let allowed = &received[..received.len().min(start + MAX_HEAD)];
        while let Some(end) = self.next_line_end(allowed) {
            if matches!(allowed[start..end], [b'\n'] | [b'\r', b'\n'] | [.., b'\n', b'\n'] | [.., b'\n', b'\r', b'\n'])
            {
                self.position = end;
                return Ok(Some(start..end));
            }
        }
        if allowed.len() < received.len() {
            return Err(Failure::MalformedResponse(format!("its headers exceed {} KiB", MAX_HEAD >> 10).into()));
        }
        Ok(None)
    }

    /// The position after the next line feed that no earlier call has seen.
    fn next_line_end(&mut self, received: &[u8]) -> Option<usize> {
        let from = self.searched.max(self.position);
        let end = memchr::memchr(b'\n', &received[from..]).map(|offset| from + offset + 1);
        self.searched = end.unwrap_or(received.len());
        end
    }
}

/// How the body after a head is framed, by section 6.3 of RFC 9112.
fn what_follows(head: &Head<'_>) -> Result<Part, Failure> {
    if matches!(head.status, 204 | 304) {
        return Ok(Part::Nothing);
    }
    let mut codings = list(&head.headers, "transfer-encoding");
    codings.retain(|coding| !coding.eq_ignore_ascii_case(b"identity"));
    match codings[..] {
        [] => {}
        [only] if only.eq_ignore_ascii_case(b"chunked") => return Ok(Part::ChunkSize),
        _ => return Err(malformed("its Transfer-Encoding is something other than chunked")),
    }
    match content_length(&head.headers).map_err(malformed)? {
        None => Ok(Part::BodyUntilClosed),
        Some(length) if length > MAX_ANSWER => Err(Failure::ResponseTooLarge),
        Some(length) => Ok(Part::Body { length }),
    }
}

/// Parses a head as leniently as a browser does. `None` if it does not end within `bytes`.
fn parse_head(bytes: &[u8]) -> Result<Option<Head<'_>>, Failure> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut parsed = httparse::Response::new(&mut headers);
    let outcome = httparse::ParserConfig::default()
        .allow_obsolete_multiline_headers_in_responses(true)
        .allow_spaces_after_header_name_in_responses(true)
        .allow_multiple_spaces_in_response_status_delimiters(true)
        .ignore_invalid_headers_in_responses(true)
        .parse_response(&mut parsed, bytes);
    match (outcome, parsed.code) {
        (Ok(httparse::Status::Complete(_)), Some(status)) => {
            Ok(Some(Head { status, headers: parsed.headers.to_vec() }))
        }
        (Ok(_), _) => Ok(None),
        (Err(httparse::Error::TooManyHeaders), _) => {
            Err(Failure::MalformedResponse(format!("it has over {MAX_HEADERS} headers").into()))
        }
        (Err(_), _) => Err(unparsable_head()),
    }
}

pub(super) fn is_line_break(byte: &u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

fn unparsable_head() -> Failure {
    malformed("its head cannot be parsed")
}

fn broken_chunks() -> Failure {
    malformed("its chunks are broken")
}

fn malformed(why: &'static str) -> Failure {
    Failure::MalformedResponse(why.into())
}
