//! The received side: exactly one whole response.

use super::framing::{Closing, Framing, Head, is_line_break};
use super::head::{Header, Masked, list, shown};
use super::{Body, coding};
use crate::Failure;

/// Exactly one whole response, of which only cookie values are hidden.
pub struct ShownResponse {
    pub status: u16,
    /// The headers in which nothing is hidden.
    pub headers: Vec<Header>,
    pub body: Body,
}

impl ShownResponse {
    pub fn read(received: &Masked<'_>, closing: Closing) -> Result<Self, Failure> {
        let bytes = &*received.bytes;
        let mut framing = Framing::default();
        if let Err(failure) = framing.finish(bytes, closing) {
            return Err(if received.hidden.is_empty() { failure } else { Failure::HiddenResponse });
        }
        let head = framing.head(bytes)?;
        let hidden = received.hidden_headers(&head.headers).ok_or(Failure::HiddenResponse)?;
        if !hidden.iter().all(|index| head.headers[*index].name.eq_ignore_ascii_case("set-cookie")) {
            return Err(Failure::HiddenResponse);
        }
        // Some servers end a body with a line break that they have not counted.
        if !bytes[framing.end()..].iter().all(is_line_break) {
            return Err(Failure::ExtraResponse);
        }
        let plain = coding::decode(framing.body(bytes), &list(&head.headers, "content-encoding"))?;
        let headers = shown(&head.headers, &hidden);
        // Of several `Content-Type` headers, browsers obey the last.
        let content_type = headers.iter().rfind(|header| header.name == "content-type");
        let body = Body::new(plain, content_type.map(|header| header.value.as_str()));
        Ok(Self { status: head.status, headers, body })
    }
}

/// Checks that the bytes hold a whole response.
pub fn check_framing(received: &[u8], closing: Closing) -> Result<(), Failure> {
    Framing::default().finish(received, closing)
}

/// The head of a response, whatever became of its body. That is all that a browser reads of a redirect.
pub fn read_head(received: &[u8]) -> Result<Head<'_>, Failure> {
    let mut framing = Framing::default();
    let outcome = framing.finish(received, Closing::Unproven);
    framing.head(received).map_err(|missing| outcome.err().unwrap_or(missing))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tlsn::Revealed;

    fn read(received: &str, closing: Closing) -> Result<ShownResponse, Failure> {
        ShownResponse::read(&Masked::new(&Revealed::sketch(received.replace('|', "\r\n"))), closing)
    }

    fn body_of(received: &str) -> Result<String, &'static str> {
        let response = read(received, Closing::Unproven);
        response.map(|response| response.body.text().unwrap().to_owned()).map_err(|failure| failure.code().into())
    }

    #[test]
    fn every_complete_framing_gives_the_body() {
        for received in [
            "HTTP/1.1 200 OK|Content-Length: 5||12.50",
            "HTTP/1.1 200 OK|Set-Cookie: id=####; Secure|Content-Length: 5||12.50",
            "HTTP/1.1 103 Early Hints|Link: </a>||HTTP/1.1 200 OK|Content-Length: 5||12.50",
            "HTTP/1.1 200 OK|Transfer-Encoding: Chunked||2|12|3;a=b|.50|0|Checked: yes||",
            "HTTP/1.1 104 Upload Resumption Supported||HTTP/1.0 200|Content-Length: 5, 5||12.50",
            "HTTP/1.1 200 OK|Content-Length: 5||12.50|",
            "HTTP/1.1 200 OK|Content-Length:|\t5|Content-Encoding: UTF-8||12.50",
            "HTTP/1.1  200  OK|no colon|Content-Length : 5|Transfer-Encoding: identity||12.50",
            "HTTP/1.1 200 OK|Transfer-Encoding: chunked||2\n12\n3|.50\n0\n\n",
            "HTTP/1.1 200 OK|Content-Length: 2|Transfer-Encoding: chunked||5|12.50|0|||",
        ] {
            assert_eq!(body_of(received).as_deref(), Ok("12.50"), "{received}");
        }
        for received in ["HTTP/1.1 204 No Content||", "HTTP/1.1 304 Same|Content-Length: 5|Content-Encoding: br||"] {
            assert_eq!(body_of(received).as_deref(), Ok(""), "{received}");
        }
    }

    #[test]
    fn a_proper_close_ends_a_body_without_a_length_and_excuses_no_other() {
        let closed = |received| read(received, Closing::Proper).map(|response| response.body.bytes().to_vec());
        assert_eq!(closed("HTTP/1.0 200 OK||12.50|"), Ok(b"12.50\r\n".into()));
        for received in ["HTTP/1.1 200 OK|Content-Length: 6||12.50", "HTTP/1.1 200 OK|Transfer-Encoding: chunked||", ""]
        {
            assert_eq!(closed(received), Err(Failure::TruncatedResponse), "{received}");
        }
    }

    #[test]
    fn headers_are_unfolded_and_hidden_ones_are_left_out() {
        let received = "HTTP/1.1 204 OK|Content-Type: text/html;| \t charset=latin1|Set-Cookie: id=##||";
        let content_type = Header { name: "content-type".into(), value: "text/html; charset=latin1".into() };
        assert_eq!(read(received, Closing::Unproven).unwrap().headers, [content_type]);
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
            ("HTTP/1.1 200 OK|Transfer-Encoding: gzip, chunked||0||", "malformed_response"),
            ("HTTP/1.1 101 Switching Protocols||", "malformed_response"),
            ("SSH-2.0-OpenSSH|", "malformed_response"),
            ("HTTP/1.1 200 OK|## ##|Content-Length: 1||1", "hidden_response"),
            ("HTTP/1.1 200 OK|Content-Length: 1||1##", "hidden_response"),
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
}
