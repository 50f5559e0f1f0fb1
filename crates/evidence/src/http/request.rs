//! The sent side: what was really asked.

use url::{Position, Url};

use super::head::{Header, MAX_HEADERS, Masked, content_length, digits, shown, values};
use crate::{CHALLENGE_HEADER, Failure, Target, target};

/// The headers with which a server answers a question other than the one in the request line, grouped by what they
/// change: the part of the body, the framing, the host, the method and the path.
pub const MISLEADING_HEADERS: [&[&str]; 5] = [
    &["Range", "If-Range"],
    &["Transfer-Encoding", "Upgrade"],
    &["Forwarded", "X-Forwarded-Host", "X-Host", "X-HTTP-Host-Override"],
    &["X-HTTP-Method", "X-HTTP-Method-Override", "X-Method-Override"],
    &["X-Original-URL", "X-Rewrite-URL"],
];

/// Exactly one request, of which only header values after `Host` and the challenge are hidden, and none if it can
/// have a body.
pub struct ShownRequest {
    method: String,
    path_and_query: String,
    host: String,
    port: u16,
    challenge: Option<Vec<u8>>,
    body: Vec<u8>,
    /// The headers before the first hidden run. That run could end the head, so a server may not have read the rest.
    pub headers: Vec<Header>,
}

impl ShownRequest {
    pub fn read(masked: &Masked<'_>) -> Result<Self, Failure> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut parsed = httparse::Request::new(&mut headers);
        let (Ok(httparse::Status::Complete(head_len)), Some(method), Some(target)) =
            (parsed.parse(&masked.bytes), parsed.method, parsed.path)
        else {
            if masked.hidden.is_empty() {
                return Err(Failure::MalformedRequest("its head cannot be parsed".into()));
            }
            return Err(Failure::HiddenRequest("more than the values of headers".into()));
        };
        let headers = &*parsed.headers;
        let before_hiding = check_hiding(masked, headers)?;
        if let Some(name) = MISLEADING_HEADERS.concat().into_iter().find(|name| !values(headers, name).is_empty()) {
            return Err(Failure::MisleadingHeader(name.into()));
        }

        let body = &masked.bytes[head_len..];
        // A hidden value can hold a length, the end of the head and a body, which the server reads in place of the one
        // that is shown. So an empty body is no safer, under any method for which a server reads one.
        let can_have_a_body = !body.is_empty() || !matches!(method, "GET" | "HEAD");
        if can_have_a_body && !masked.hidden.is_empty() {
            return Err(Failure::HiddenRequest("bytes that could hold another body".into()));
        }
        if content_length(headers).map_err(|why| Failure::MalformedRequest(why.into()))?.unwrap_or(0) != body.len() {
            return Err(Failure::MalformedRequest("what follows its head is not its body".into()));
        }
        let [authority] = values(headers, "host")[..] else {
            return Err(Failure::MalformedRequest("it does not have exactly one Host header".into()));
        };
        let (host, port) = str::from_utf8(authority).ok().and_then(host_and_port).ok_or(Failure::WrongHost)?;
        let path_and_query = match target.strip_prefix("https://") {
            None => target,
            // In the absolute form a server goes by the target's host, not by the header.
            Some(rest) => {
                let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                if host_and_port(authority) != Some((host.clone(), port)) {
                    return Err(Failure::WrongHost);
                }
                if path.is_empty() { "/" } else { path }
            }
        };
        if !path_and_query.starts_with('/') {
            return Err(Failure::MalformedRequest("its target is not a path".into()));
        }
        let challenge = if let [only] = values(headers, CHALLENGE_HEADER)[..] { Some(only.to_vec()) } else { None };
        let path_and_query = path_and_query.to_owned();
        let headers = shown(before_hiding, &[]);
        Ok(Self { method: method.into(), path_and_query, host, port, challenge, body: body.into(), headers })
    }

    /// Whether `Host` names this server. On a shared front end it decides who answers, whatever the certificate says.
    pub fn is_for(&self, server_name: &str) -> bool {
        self.host == server_name
    }

    pub fn shows_challenge(&self, challenge: &[u8; 32]) -> bool {
        self.challenge.as_deref() == Some(hex::encode(challenge).as_bytes())
    }

    pub fn differences_from_url(&self, url: &Url) -> Vec<Failure> {
        let mut failures = Vec::new();
        if !self.is_for(target::server_name(url)) || Some(self.port) != url.port_or_known_default() {
            failures.push(Failure::WrongHost);
        }
        if self.path_and_query != url[Position::BeforePath..] {
            failures.push(Failure::WrongPath);
        }
        failures
    }

    pub fn differences_from(&self, target: &Target) -> Vec<Failure> {
        let mut failures = self.differences_from_url(target.url());
        if self.method != target.method().to_string() {
            failures.push(Failure::WrongMethod);
        }
        if self.body != target.body().as_bytes() {
            failures.push(Failure::WrongBody);
        }
        for (name, value) in target.headers().iter() {
            if !self.headers.iter().any(|sent| sent.name.eq_ignore_ascii_case(name) && sent.value == value) {
                failures.push(Failure::WrongHeader(name.to_owned()));
            }
        }
        failures
    }

    /// The request's method and body at `url`. `None` if no target has them.
    pub fn to_target(&self, url: Url) -> Option<Target> {
        let body = String::from_utf8(self.body.clone()).ok()?;
        let target = Target::new(url, self.method.parse().ok()?, body).ok()?;
        (target.method().to_string() == self.method).then_some(target)
    }

    /// The request line's meaning, for people.
    pub fn summary(&self) -> String {
        format!("{} {}", self.method, self.url())
    }

    pub fn url(&self) -> String {
        let port = if self.port == 443 { String::new() } else { format!(":{}", self.port) };
        format!("https://{}{port}{}", self.host, self.path_and_query)
    }
}

/// Checks that all that the claim rests on comes before the first hidden run, which can hold line breaks.
/// It gives the headers before that run.
fn check_hiding<'a>(
    masked: &Masked<'_>,
    headers: &'a [httparse::Header<'a>],
) -> Result<&'a [httparse::Header<'a>], Failure> {
    let Some(hidden) = masked.hidden_headers(headers) else {
        return Err(Failure::HiddenRequest("more than the values of headers".into()));
    };
    let Some(first) = hidden.first() else { return Ok(headers) };
    if ["host", CHALLENGE_HEADER].iter().any(|name| !values(&headers[*first..], name).is_empty()) {
        return Err(Failure::HiddenRequest("bytes in or before its Host or challenge header".into()));
    }
    if hidden.iter().any(|index| headers[*index].name.eq_ignore_ascii_case("content-length")) {
        return Err(Failure::HiddenRequest("its length".into()));
    }
    Ok(&headers[..*first])
}

fn host_and_port(authority: &str) -> Option<(String, u16)> {
    let (host, port) = authority.split_once(':').unwrap_or((authority, "443"));
    Some((host.trim_end_matches('.').to_ascii_lowercase(), digits(port.as_bytes())?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tlsn::Revealed;

    fn failures(sent: &str) -> Vec<&'static str> {
        let target = Target::get("https://shop.test/price?of=tea".parse().unwrap()).unwrap();
        match ShownRequest::read(&Masked::new(&Revealed::sketch(sent.replace('|', "\r\n")))) {
            Ok(request) => request.differences_from(&target).iter().map(|failure| failure.code().into()).collect(),
            Err(failure) => vec![failure.code().into()],
        }
    }

    #[test]
    fn the_limit_on_headers_holds_for_a_request() {
        let with =
            |others| failures(&format!("GET /price?of=tea HTTP/1.1|Host: shop.test|{}|", "A: b|".repeat(others)));
        assert_eq!([255, 256].map(with), [vec![], vec!["malformed_request"]]);
    }

    #[test]
    fn honest_spellings_match() {
        for sent in [
            "GET /price?of=tea HTTP/1.1|Host: shop.test||",
            "GET /price?of=tea HTTP/1.1|host:SHOP.test:443|Content-Length: 0||",
            "GET https://shop.test/price?of=tea HTTP/1.1|Host: shop.test||",
            "GET /price?of=tea HTTP/1.1|Host: shop.test|Authorization: Bearer ####|Cookie: ##|Accept: */*||",
        ] {
            assert_eq!(failures(sent), [""; 0], "{sent}");
        }
    }

    #[test]
    fn each_way_to_ask_another_question_is_named() {
        for (sent, code) in [
            ("GET /price?of=gold HTTP/1.1|Host: shop.test||", "wrong_path"),
            ("DELETE /price?of=tea HTTP/1.1|Host: shop.test||", "wrong_method"),
            ("GET /price?of=tea HTTP/1.1|Host: shop.test|Content-Length: 1||a", "wrong_body"),
            ("GET /price?of=tea HTTP/1.1|Host: other.test||", "wrong_host"),
            ("GET /price?of=tea HTTP/1.1|Host: shop.test:8443||", "wrong_host"),
            ("GET https://other.test/price?of=tea HTTP/1.1|Host: shop.test||", "wrong_host"),
            ("GET /price?of=tea HTTP/1.1|Host: shop.test|Host: other.test||", "malformed_request"),
            ("GET /price?of=tea HTTP/1.1|Host: shop.test||GET / HTTP/1.1||", "malformed_request"),
            ("GET /price?of=tea HTTP/1.1|Host: shop.test|range: bytes=0-3||", "misleading_header"),
            ("GET /price?of=### HTTP/1.1|Host: shop.test||", "hidden_request"),
            ("GET /price?of=tea HTTP/1.1|Host: shop.####||", "hidden_request"),
            ("GET /price?of=tea HTTP/1.1|Cookie: ##|Host: shop.test||", "hidden_request"),
            ("GET /price?of=tea HTTP/1.1|Host: shop.test|Cookie: ##|X-Earnest-Challenge: 00||", "hidden_request"),
            ("GET /price?of=tea HTTP/1.1|Host: shop.test|#####: 1||", "hidden_request"),
            ("GET /price?of=tea HTTP/1.1|Host: shop.test|##########||", "hidden_request"),
            ("GET /price?of=tea HTTP/1.1|Host: shop.test|Content-Length: 2||##", "hidden_request"),
            ("GET /price?of=tea HTTP/1.1|Host: shop.test|Content-Length: 1|Cookie: ##||a", "hidden_request"),
            ("POST /price?of=tea HTTP/1.1|Host: shop.test|Cookie: ##||", "hidden_request"),
        ] {
            assert_eq!(failures(sent), [code], "{sent}");
        }
        let long_run = format!("GET /price?of=tea HTTP/1.1|Host: shop.test|Cookie: {}||", "#".repeat(8193));
        assert_eq!(failures(&long_run), ["hidden_request"]);
    }
}
