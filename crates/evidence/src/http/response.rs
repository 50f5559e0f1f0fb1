//! The received side: exactly one whole response.

use std::io::Read;

use super::head::{MAX_HEADERS, Masked, content_length, values};
use super::{Body, MAX_BODY};
use crate::Failure;
use crate::tlsn::Revealed;

/// The most informational responses before the real one. Servers send one or two.
const MAX_INTERIM_RESPONSES: usize = 8;

/// Exactly one whole response, of which only cookie values are hidden.
pub struct ShownResponse {
    pub status: u16,
    pub body: Body,
}

struct Framed<'a> {
    status: u16,
    headers: Vec<httparse::Header<'a>>,
    body: Vec<&'a [u8]>,
    rest: &'a [u8],
}

impl ShownResponse {
    pub fn read(received: &Revealed) -> Result<Self, Failure> {
        let masked = Masked::new(received);
        let framed =
            frame(&masked.bytes).map_err(|why| if masked.hidden.is_empty() { why } else { Failure::HiddenResponse })?;
        let hidden = masked.hidden_headers(&framed.headers).ok_or(Failure::HiddenResponse)?;
        if !hidden.iter().all(|index| framed.headers[*index].name.eq_ignore_ascii_case("set-cookie")) {
            return Err(Failure::HiddenResponse);
        }
        if !framed.rest.is_empty() {
            return Err(Failure::ExtraResponse);
        }
        let bytes = decompress(&framed.body.concat(), &framed.headers)?;
        // Of several `Content-Type` headers, browsers obey the last.
        let content_type = values(&framed.headers, "content-type").pop().map(String::from_utf8_lossy);
        Ok(Self { status: framed.status, body: Body::new(bytes, content_type.as_deref()) })
    }
}

/// Checks that the bytes hold a whole response. Only after [`Failure::TruncatedResponse`] can more bytes help.
pub fn check_framing(received: &[u8]) -> Result<(), Failure> {
    frame(received).map(drop)
}

fn frame(mut bytes: &[u8]) -> Result<Framed<'_>, Failure> {
    for _ in 0..=MAX_INTERIM_RESPONSES {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut parsed = httparse::Response::new(&mut headers);
        let head = parsed.parse(bytes).map_err(|_| malformed("its head cannot be parsed"))?;
        let (httparse::Status::Complete(head_len), Some(status)) = (head, parsed.code) else {
            return Err(Failure::TruncatedResponse);
        };
        bytes = &bytes[head_len..];
        if matches!(status, 100 | 102 | 103) {
            continue;
        }
        let headers = parsed.headers.to_vec();
        let length = content_length(&headers).map_err(malformed)?;
        let mut body = Vec::new();
        match (&values(&headers, "transfer-encoding")[..], length) {
            _ if matches!(status, 204 | 304) => {}
            ([coding], None) if coding.eq_ignore_ascii_case(b"chunked") => body = take_chunks(&mut bytes)?,
            ([], Some(length)) => body.push(bytes.split_off(..length).ok_or(Failure::TruncatedResponse)?),
            ([], None) => return Err(Failure::UnframedResponse),
            _ => return Err(malformed("its framing is ambiguous")),
        }
        return Ok(Framed { status, headers, body, rest: bytes });
    }
    Err(malformed("it is preceded by too many informational responses"))
}

/// Takes the chunks of a body, and its trailers, off the front of `bytes`.
fn take_chunks<'a>(bytes: &mut &'a [u8]) -> Result<Vec<&'a [u8]>, Failure> {
    let broken = || malformed("its chunks are broken");
    let mut body = Vec::new();
    loop {
        let (line_len, size) = match httparse::parse_chunk_size(bytes) {
            Ok(httparse::Status::Complete(found)) if bytes[0].is_ascii_hexdigit() => found,
            Ok(httparse::Status::Partial) => return Err(Failure::TruncatedResponse),
            _ => return Err(broken()),
        };
        *bytes = &bytes[line_len..];
        if size == 0 {
            break;
        }
        let chunk = usize::try_from(size).ok().and_then(|size| bytes.split_off(..size));
        body.push(chunk.ok_or(Failure::TruncatedResponse)?);
        if bytes.split_off(..2).ok_or(Failure::TruncatedResponse)? != b"\r\n" {
            return Err(broken());
        }
    }
    match httparse::parse_headers(bytes, &mut [httparse::EMPTY_HEADER; MAX_HEADERS]).map_err(|_| broken())? {
        httparse::Status::Complete((trailer_len, _)) => *bytes = &bytes[trailer_len..],
        httparse::Status::Partial => return Err(Failure::TruncatedResponse),
    }
    Ok(body)
}

fn decompress(body: &[u8], headers: &[httparse::Header<'_>]) -> Result<Vec<u8>, Failure> {
    let reader: Box<dyn Read> = match values(headers, "content-encoding").join(&b',').to_ascii_lowercase().as_slice() {
        _ if body.is_empty() => Box::new(body),
        b"" | b"identity" => Box::new(body),
        b"gzip" | b"x-gzip" => Box::new(flate2::read::MultiGzDecoder::new(body)),
        b"deflate" => Box::new(flate2::read::ZlibDecoder::new(body)),
        _ => return Err(malformed("it is compressed with something other than gzip or deflate")),
    };
    let mut plain = Vec::new();
    reader.take(MAX_BODY as u64 + 1).read_to_end(&mut plain).map_err(|_| malformed("its compressed body is broken"))?;
    if plain.len() > MAX_BODY { Err(Failure::ResponseTooLarge) } else { Ok(plain) }
}

fn malformed(why: &'static str) -> Failure {
    Failure::MalformedResponse(why.into())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn body_of(received: &str) -> Result<String, &'static str> {
        let response = ShownResponse::read(&Revealed::sketch(received.replace('|', "\r\n")));
        response.map(|response| response.body.text().unwrap().to_owned()).map_err(|failure| failure.code().into())
    }

    #[test]
    fn every_complete_framing_gives_the_body() {
        for received in [
            "HTTP/1.1 200 OK|Content-Length: 5||12.50",
            "HTTP/1.1 200 OK|Set-Cookie: id=####; Secure|Content-Length: 5||12.50",
            "HTTP/1.1 103 Early Hints|Link: </a>||HTTP/1.1 200 OK|Content-Length: 5||12.50",
            "HTTP/1.1 200 OK|Transfer-Encoding: Chunked||2|12|3;a=b|.50|0|Checked: yes||",
        ] {
            assert_eq!(body_of(received).as_deref(), Ok("12.50"), "{received}");
            let bytes = received.replace('|', "\r\n").into_bytes();
            assert_eq!(
                (0..=bytes.len()).find(|end| check_framing(&bytes[..*end]) != Err(Failure::TruncatedResponse)),
                Some(bytes.len())
            );
        }
    }

    #[test]
    fn each_way_to_mislead_is_named() {
        for (received, code) in [
            ("HTTP/1.1 200 OK|Content-Length: 7||1250", "truncated_response"),
            ("HTTP/1.1 200 OK|Transfer-Encoding: chunked||4|1250|", "truncated_response"),
            ("HTTP/1.1 200 OK|Transfer-Encoding: chunked||ffffffffffffffff|1", "truncated_response"),
            ("HTTP/1.1 200 OK||1250", "unframed_response"),
            ("HTTP/1.1 200 OK|Content-Length: 1||0HTTP/1.1 200 OK|Content-Length: 1||9", "extra_response"),
            ("HTTP/1.1 200 OK|Content-Length: 5||12#50", "hidden_response"),
            ("HTTP/1.1 200 OK|Content-Length: #||12.50", "hidden_response"),
            ("HTTP/1.1 200 OK|Server: ##|Content-Length: 1||1", "hidden_response"),
            ("HTTP/1.1 ### OK|Content-Length: 1||1", "hidden_response"),
            ("HTTP/1.1 200 OK|Content-Length: 1|Content-Length: 2||1", "malformed_response"),
            ("HTTP/1.1 200 OK|Content-Length: 5|Transfer-Encoding: chunked||0||", "malformed_response"),
            ("HTTP/1.1 200 OK|Content-Encoding: gzip|Content-Length: 1||1", "malformed_response"),
        ] {
            assert_eq!(body_of(received), Err(code), "{received}");
        }
    }

    #[test]
    fn limits_on_headers_hidden_runs_and_informational_responses() {
        let with = |before: String, headers: String| {
            body_of(&format!("{before}HTTP/1.1 200 OK|{headers}Content-Length: 1||1")).is_ok()
        };
        assert_eq!([255, 256].map(|others| with(String::new(), "A: b|".repeat(others))), [true, false]);
        let hidden = |bytes| format!("Set-Cookie: id={}|", "#".repeat(bytes));
        assert_eq!([8192, 8193].map(|bytes| with(String::new(), hidden(bytes))), [true, false]);
        assert_eq!([8, 9].map(|count| with("HTTP/1.1 100 Continue||".repeat(count), String::new())), [true, false]);
    }

    #[test]
    fn decompression_stops_at_the_limit() {
        let gzip = [httparse::Header { name: "Content-Encoding", value: b"gzip" }];
        let mut member = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        member.write_all(&[0; 1 << 20]).unwrap();
        let member = member.finish().unwrap();
        assert_eq!(decompress(&member.repeat(8), &gzip).map(|body| body.len()), Ok(MAX_BODY));
        assert_eq!(decompress(&member.repeat(1000), &gzip), Err(Failure::ResponseTooLarge));
    }
}
