//! Where a redirect leads, and with what request. The client and the verifier both go by this.

use percent_encoding::{CONTROLS, percent_encode};
use url::Url;

use crate::http::{Head, values};
use crate::{BadTarget, Failure, Target};

/// The longest URL of a hop. Servers refuse far shorter ones.
pub(super) const MAX_URL: usize = 64 << 10;

/// What a redirect asks for.
pub(crate) struct Redirection {
    /// The URL that the server named, which may be plain HTTP.
    pub location: Url,
    /// The request that follows it, which is for the `https` twin of a plain URL.
    pub next: Target,
}

impl Redirection {
    /// `None` if the answer to `asked` is not a redirect.
    pub fn of(asked: &Target, head: &Head<'_>) -> Result<Option<Self>, Failure> {
        let Some(location) = location(asked.url(), head)? else { return Ok(None) };
        let mut url = location.clone();
        if url.scheme() == "http" {
            url.set_scheme("https").map_err(|()| bad_redirect("its Location is not a URL"))?;
        }
        if url.as_str().len() > MAX_URL {
            return Err(bad_redirect("its Location is too long"));
        }
        // Only 307 and 308 ask for the same method and body again.
        let next = if matches!(head.status, 307 | 308) { asked.repeated_at(url) } else { asked.get_at(url) };
        let next = next.map_err(|why| {
            bad_redirect(match why {
                BadTarget::NoHostName => "it leads to an IP address, and a proof needs a host name",
                BadTarget::Credentials => "it leads to a URL with a user name or password",
                _ => "it leads to a URL that is neither https nor http",
            })
        })?;
        Ok(Some(Self { location, next }))
    }
}

/// The URL that an answer redirects to. As in a browser, one without a `Location` is an answer like any other.
pub(crate) fn location(asked: &Url, head: &Head<'_>) -> Result<Option<Url>, Failure> {
    if !matches!(head.status, 301 | 302 | 303 | 307 | 308) {
        return Ok(None);
    }
    let mut locations = values(&head.headers, "location");
    locations.retain(|location| !location.is_empty());
    locations.dedup();
    let location = match locations[..] {
        [] => return Ok(None),
        [only] => only,
        _ => return Err(bad_redirect("it has several Location headers that differ")),
    };
    // Bytes outside ASCII are escaped one by one, so the server gets them back in whatever encoding it wrote them.
    let location = percent_encode(&crate::http::unfold(location), CONTROLS).to_string();
    let mut url = asked.join(&location).map_err(|_| bad_redirect("its Location is not a URL"))?;
    url.set_fragment(None);
    Ok(Some(url))
}

fn bad_redirect(why: &'static str) -> Failure {
    Failure::BadRedirect(why.into())
}
