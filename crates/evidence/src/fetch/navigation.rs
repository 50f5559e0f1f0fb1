//! The steps of a fetch, without its I/O: what to send where, and what to make of each answer.

use url::Url;

use super::cookies::CookieJar;
use super::{Draft, Fetch, Hop, HopName, MAX_REDIRECTS, Paths, Redirection, ServerHandshake};
use crate::http::{self, Answer, MAX_ANSWER};
use crate::{Credentials, Failure, Format, Redirects, Target};

/// A fetch under way. For each hop a client connects to [`Self::target`], sends [`Self::request`], collects the answer
/// in an [`AnswerReader`](http::AnswerReader) and calls [`Self::advance`].
pub struct Navigation {
    fetch: Fetch,
    format: Format,
    target: Target,
    /// The number of the hop to `target`, from 1.
    hop_number: usize,
    /// The plain URL that the last redirect named, if `target` is its `https` twin.
    plain_url: Option<Url>,
    secret_headers: Credentials,
    first_origin: url::Origin,
    cookies: CookieJar,
}

/// What follows an answer.
#[must_use]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// There is another hop.
    Redirected,
    /// That was the last answer, and it is whole.
    Arrived,
}

impl Navigation {
    /// `time` is when the fetch begins. With [`Format::Tlsnotary`] no redirect is followed, as its file has one hop.
    pub fn new(target: Target, challenge: [u8; 32], time: u64, format: Format) -> Self {
        Self {
            fetch: Fetch { time, challenge, hops: Vec::new(), place: None },
            format,
            hop_number: 1,
            plain_url: None,
            secret_headers: Credentials::default(),
            first_origin: target.url().origin(),
            cookies: CookieJar::new(time),
            target,
        }
    }

    /// Adds headers that go only to the origin of the first hop, and of which the fetch keeps only the names.
    pub fn with_secret_headers(self, secret_headers: Credentials) -> Self {
        Self { secret_headers, ..self }
    }

    /// What the current hop asks for.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// The current hop, for a message about whatever went wrong in it.
    pub fn hop(&self) -> HopName {
        let paths = if self.secret_headers.is_empty() { Paths::Shown } else { Paths::Withheld };
        HopName::new(self.hop_number, self.target.url(), paths).twin_of(self.plain_url.clone())
    }

    /// A reader for the current hop's answer, which knows how much of that is needed.
    pub fn reader(&self) -> http::AnswerReader {
        if self.format == Format::Tlsnotary || self.target.redirects() != Redirects::Follow {
            return http::AnswerReader::default();
        }
        http::AnswerReader::following_redirects_from(self.target.clone())
    }

    /// Whether the current hop stands in for a redirect to plain HTTP.
    pub fn is_at_a_twin(&self) -> bool {
        self.plain_url.is_some()
    }

    /// The bytes to send for the current hop, secret headers and all.
    pub fn request(&self) -> Vec<u8> {
        self.write_request(&self.secrets_to_send())
    }

    /// Takes the answer to [`Self::request`]. Its encoding and its status are for a claim to judge.
    /// After a failure the fetch is over, and [`Self::hop`] names the hop to blame.
    pub fn advance(&mut self, handshake: ServerHandshake, answer: Answer) -> Result<Step, Failure> {
        let earlier_bytes: usize = self.fetch.hops.iter().map(|hop| hop.answer.bytes.len()).sum();
        if earlier_bytes + answer.bytes.len() > MAX_ANSWER {
            return Err(Failure::ResponseTooLarge);
        }
        let url = self.target.url().clone();
        let request = self.write_request(&[]);
        let secret_headers = self.secret_names();
        let redirection = self.read(&answer)?;
        self.fetch.hops.push(Hop { url, request, secret_headers, answer, handshake });
        match redirection {
            Some(redirection) => self.follow(redirection),
            None => Ok(Step::Arrived),
        }
    }

    /// The hops so far, which after [`Step::Arrived`] are the whole fetch.
    pub fn into_fetch(self) -> Fetch {
        self.fetch
    }

    /// Keeps an answer's cookies if it is a redirect to follow, and otherwise checks that it is whole.
    fn read(&mut self, answer: &Answer) -> Result<Option<Redirection>, Failure> {
        if self.format == Format::Tlsnotary {
            // That file cannot say how its connection closed.
            http::check_framing(&answer.bytes, http::Closing::Unproven)?;
            return Ok(None);
        }
        if self.target.redirects() == Redirects::Follow {
            let head = http::read_head(&answer.bytes)?;
            if let Some(redirection) = Redirection::of(&self.target, &head)? {
                for set_cookie in http::values(&head.headers, "set-cookie") {
                    self.cookies.store(&http::unfold(set_cookie), self.target.url());
                }
                return Ok(Some(redirection));
            }
        }
        http::check_framing(&answer.bytes, answer.closing)?;
        Ok(None)
    }

    fn follow(&mut self, Redirection { location, next }: Redirection) -> Result<Step, Failure> {
        if self.hop_number > MAX_REDIRECTS {
            return Err(Failure::TooManyRedirects);
        }
        self.hop_number += 1;
        self.target = next;
        self.plain_url = (location.scheme() == "http").then_some(location);
        if self.plain_url.is_some() {
            let request = self.write_request(&[]);
            if self.fetch.hops.iter().any(|hop| hop.request == request) {
                return Err(Failure::BadRedirect(
                    "it leads to plain HTTP, and the https twin leads there again".into(),
                ));
            }
        }
        Ok(Step::Redirected)
    }

    fn secrets_to_send(&self) -> Vec<(&str, &str)> {
        if self.target.url().origin() != self.first_origin {
            return Vec::new();
        }
        self.secret_headers.iter().collect()
    }

    fn secret_names(&self) -> Vec<String> {
        self.secrets_to_send().into_iter().map(|(name, _)| name.to_owned()).collect()
    }

    /// The request with `secrets`, and with one `Cookie` header for both the secret cookies and the site's.
    fn write_request(&self, secrets: &[(&str, &str)]) -> Vec<u8> {
        let from_site = self.cookies.pairs_for(self.target.url());
        let mut cookies = Vec::from_iter(from_site.iter().map(String::as_str));
        let mut further = Vec::new();
        for (name, value) in secrets {
            if !name.eq_ignore_ascii_case("cookie") {
                further.push((*name, *value));
                continue;
            }
            // A cookie that the site has just set takes the place of the secret one of that name.
            let is_current = |pair: &&str| !from_site.iter().any(|newer| cookie_name(newer) == cookie_name(pair));
            cookies.extend(value.split(';').map(str::trim).filter(|pair| !pair.is_empty()).filter(is_current));
        }
        let cookies = cookies.join("; ");
        if !cookies.is_empty() {
            further.push(("Cookie", &cookies));
        }
        let secret_names = &self.secret_names();
        Draft { target: &self.target, challenge: &self.fetch.challenge, format: self.format, secret_names }
            .to_bytes(&further)
    }
}

fn cookie_name(pair: &str) -> &str {
    pair.split_once('=').map_or(pair, |(name, _)| name)
}
