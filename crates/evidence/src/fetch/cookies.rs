//! The cookies of one fetch, kept by RFC 6265 as a browser keeps them.
//!
//! `cookie_store` parses and matches them. Its own store is not used, because that reads the clock.

use std::cmp::Reverse;

use cookie_store::{Cookie, CookieDomain};
use url::Url;

/// Browsers ignore a cookie whose name and value are longer.
const MAX_COOKIE: usize = 4096;
/// Chrome keeps this many for a site, and then drops the oldest.
const MAX_COOKIES: usize = 180;

pub(super) struct CookieJar {
    /// The time of the fetch, at which a cookie has to be unexpired.
    time: u64,
    /// The oldest is first.
    cookies: Vec<Cookie<'static>>,
}

impl CookieJar {
    pub fn new(time: u64) -> Self {
        Self { time, cookies: Vec::new() }
    }

    /// Obeys the value of a `Set-Cookie` header from `url`, unless a browser would ignore it.
    pub fn store(&mut self, set_cookie: &[u8], url: &Url) {
        let Some(cookie) = admit(set_cookie, url) else { return };
        let earlier = self.cookies.iter().position(|kept| is_same(kept, &cookie));
        match (earlier, self.has_expired(&cookie)) {
            (Some(index), true) => drop(self.cookies.remove(index)),
            (Some(index), false) => self.cookies[index] = cookie,
            (None, true) => {}
            (None, false) => self.cookies.push(cookie),
        }
        if self.cookies.len() > MAX_COOKIES {
            self.cookies.remove(0);
        }
    }

    /// Each cookie for `url` as `name=value`, those with longer paths first.
    pub fn pairs_for(&self, url: &Url) -> Vec<String> {
        let mut cookies = Vec::from_iter(self.cookies.iter().filter(|cookie| cookie.matches(url)));
        cookies.sort_by_key(|cookie| Reverse(cookie.path.len()));
        cookies.iter().map(|cookie| format!("{}={}", cookie.name(), cookie.value())).collect()
    }

    fn has_expired(&self, cookie: &Cookie<'_>) -> bool {
        if let Some(max_age) = cookie.max_age() {
            return !max_age.is_positive();
        }
        cookie.expires_datetime().is_some_and(|end| i128::from(end.unix_timestamp()) <= i128::from(self.time))
    }
}

/// The cookie in a header, if `url` may set it.
fn admit(set_cookie: &[u8], url: &Url) -> Option<Cookie<'static>> {
    let text = str::from_utf8(set_cookie).ok()?;
    let mut cookie = Cookie::parse(text, url).ok()?.into_owned();
    if cookie.name().len() + cookie.value().len() > MAX_COOKIE || !keeps_the_promise_of_its_prefix(&cookie) {
        return None;
    }
    // A cookie for a public suffix, such as `co.uk` or `github.io`, would reach the sites of strangers.
    if let CookieDomain::Suffix(domain) = &cookie.domain
        && psl::domain(domain.as_bytes()).is_none()
    {
        if url.host_str() != Some(domain) {
            return None;
        }
        cookie.domain = CookieDomain::HostOnly(domain.clone());
    }
    Some(cookie)
}

fn keeps_the_promise_of_its_prefix(cookie: &Cookie<'_>) -> bool {
    let name = cookie.name().to_ascii_lowercase();
    let is_secure = cookie.secure() == Some(true);
    if name.starts_with("__host-") {
        return is_secure && cookie.domain().is_none() && cookie.path() == Some("/");
    }
    is_secure || !name.starts_with("__secure-")
}

/// Whether one cookie takes the place of the other.
fn is_same(one: &Cookie<'_>, other: &Cookie<'_>) -> bool {
    one.name() == other.name() && one.domain == other.domain && *one.path == *other.path
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first second of 2001.
    const TIME: u64 = 978_307_200;

    fn sent(set_by: &str, headers: &[&str], to: &str) -> String {
        let url = |text| Url::parse(&format!("https://{text}")).unwrap();
        let mut jar = CookieJar::new(TIME);
        for header in headers {
            jar.store(header.as_bytes(), &url(set_by));
        }
        jar.pairs_for(&url(to)).join("; ")
    }

    #[test]
    fn a_cookie_goes_only_to_its_own_domain() {
        for (set_by, header, to, expected) in [
            ("shop.com", "a=1", "shop.com:8443", "a=1"),
            ("shop.com", "a=1", "www.shop.com", ""),
            ("www.shop.com", "a=1; Domain=.Shop.com", "cdn.shop.com", "a=1"),
            ("shop.com", "a=1; Domain=shop.com", "myshop.com", ""),
            ("shop.com", "a=1; Domain=bank.com", "bank.com", ""),
            ("shop.com", "a=1; Domain=com", "bank.com", ""),
            ("shop.co.uk", "a=1; Domain=co.uk", "bank.co.uk", ""),
            ("one.github.io", "a=1; Domain=github.io", "other.github.io", ""),
            ("github.io", "a=1; Domain=github.io", "other.github.io", ""),
            ("localhost", "a=1; Domain=localhost", "localhost", "a=1"),
        ] {
            assert_eq!(sent(set_by, &[header], to), expected, "{header} from {set_by} to {to}");
        }
    }

    #[test]
    fn paths_choose_and_order_cookies_and_a_later_one_replaces_an_earlier() {
        let headers = ["a=1; Path=/", "b=\"x%20y\"", "c=3; Path=/other", "d=4; Path=/", "a=5; Path=/; HttpOnly"];
        assert_eq!(sent("shop.com/tea/green", &headers, "shop.com/tea/black"), "b=\"x%20y\"; a=5; d=4");
        assert_eq!(sent("shop.com/tea/green", &headers, "shop.com/teapot"), "a=5; d=4");
    }

    #[test]
    fn expiry_goes_by_the_time_of_the_fetch() {
        let after = |header| sent("shop.com", &["a=1", header], "shop.com");
        assert_eq!(after("a=2; Expires=Mon, 01 Jan 2001 00:00:01 GMT"), "a=2");
        assert_eq!(after("a=2; Expires=Mon, 01-Jan-2001 00:00:00 GMT"), "");
        assert_eq!(after("a=2; Max-Age=0"), "");
        assert_eq!(after("a=2; Max-Age=99999999999999999999; Expires=Thu, 01 Jan 1970 00:00:00 GMT"), "a=2");
    }

    #[test]
    fn what_a_browser_refuses_is_not_kept() {
        let long = format!("a={}", "b".repeat(4096));
        let refused = [&long, "__Secure-a=1", "__Host-a=1; Secure", "__Host-a=1; Secure; Path=/; Domain=shop.com"];
        assert_eq!(sent("shop.com", &refused, "shop.com"), "");
        assert_eq!(sent("shop.com", &["__Host-a=1; Secure; Path=/"], "shop.com"), "__Host-a=1");

        let many = Vec::from_iter((0..=180).map(|number| format!("c{number}=1")));
        let kept = sent("shop.com", &Vec::from_iter(many.iter().map(String::as_str)), "shop.com");
        assert_eq!(kept, many[1..].join("; "));
    }
}
