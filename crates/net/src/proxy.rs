//! Which proxy, if any, carries the connections to a host. Nothing here does I/O.

use std::str::FromStr;
use std::sync::Arc;

use hyper::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use url::Url;

use crate::{Address, Network};

const SOCKS_PORT: u16 = 1080;

/// A SOCKS5 or HTTP proxy. It has neither `Debug` nor `Display`, because its URL can hold a password.
#[derive(Clone)]
pub struct Proxy(Url);

/// Why some text is not a proxy's URL. The text is not repeated, because it can hold a password.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum BadProxy {
    #[error("it does not read like socks5h://HOST:PORT or http://USER:PASSWORD@HOST:PORT")]
    Unreadable,
    #[error("a proxy's URL starts with socks5h:// or http://")]
    Scheme,
}

/// A proxy variable, such as `ALL_PROXY`, that cannot be obeyed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the variable {name} is not valid: {cause}")]
pub struct BadProxyVariable {
    pub name: String,
    pub cause: BadProxy,
}

impl FromStr for Proxy {
    type Err = BadProxy;

    /// Reads a URL without a scheme as `http://`, as curl does. `socks5://` means the same as `socks5h://`, because a
    /// name that is looked up on this machine shows the local network whom we talk to.
    fn from_str(text: &str) -> Result<Self, BadProxy> {
        let mut url = crate::pasted_url(text, "http").map_err(|_| BadProxy::Unreadable)?;
        match url.scheme() {
            "http" => {}
            "socks5" | "socks5h" => {
                let port = url.port().unwrap_or(SOCKS_PORT);
                url.set_port(Some(port)).map_err(|()| BadProxy::Unreadable)?;
            }
            _ => return Err(BadProxy::Scheme),
        }
        // An unescaped `/`, `?` or `#` in a password would turn the user name into the host, which errors show.
        if !matches!(url.path(), "" | "/") || url.query().is_some() || url.fragment().is_some() {
            return Err(BadProxy::Unreadable);
        }
        Matcher::builder().all(url.as_str()).build_strict().map_err(|_| BadProxy::Unreadable)?;
        Ok(Self(url))
    }
}

impl Proxy {
    /// The whole URL, for a program that has to use the same proxy. It must not be logged.
    pub fn url_with_credentials(&self) -> &str {
        self.0.as_str()
    }

    /// Whether the proxy runs on this machine, and so may be dialled on the loopback network.
    pub fn is_on_loopback(&self) -> bool {
        // `url` reads a host as an IP address only under the schemes that it knows, and `socks5h` is not one.
        let as_http = format!("http://{}", self.0.host_str().unwrap_or_default());
        as_http.parse().is_ok_and(|url| Network::Loopback.check(&Address::configured(url)).is_ok())
    }
}

/// The proxies in use, and the hosts that are exempt from them. The default is no proxy.
#[derive(Clone, Default)]
pub struct Proxies(Option<Arc<ProxyRoutes>>);

struct ProxyRoutes {
    for_tls: Proxy,
    matcher: Matcher,
}

impl Proxies {
    /// One proxy for every host but those in `exempt`, a list in the form of `NO_PROXY`.
    pub fn all(proxy: Proxy, exempt: &str) -> Self {
        Self::new(proxy.clone(), &proxy, exempt)
    }

    /// `chosen` for everything or, without it, what `ALL_PROXY`, `HTTPS_PROXY` and `HTTP_PROXY` say. `NO_PROXY` applies
    /// to both. `variable` looks up an environment variable.
    pub fn from_variables(
        chosen: Option<Proxy>,
        network: Network,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, BadProxyVariable> {
        let exempt = in_either_case("NO_PROXY", &variable).map(|(_, hosts)| hosts).unwrap_or_default();
        if let Some(proxy) = chosen {
            return Ok(Self::all(proxy, &exempt));
        }
        // Any one variable covers all connections, so that none goes out in the open beside a proxy.
        let for_tls = first_proxy(["HTTPS_PROXY", "ALL_PROXY", "HTTP_PROXY"], network, &variable)?;
        let for_plain = first_proxy(["HTTP_PROXY", "ALL_PROXY", "HTTPS_PROXY"], network, &variable)?;
        match (for_tls, for_plain) {
            (Some(for_tls), Some(for_plain)) => Ok(Self::new(for_tls, &for_plain, &exempt)),
            _ => Ok(Self::default()),
        }
    }

    fn new(for_tls: Proxy, for_plain: &Proxy, exempt: &str) -> Self {
        let matcher = Matcher::builder().https(for_tls.0.as_str()).http(for_plain.0.as_str()).no(exempt).build_strict();
        let matcher = matcher.expect("the matcher took both URLs when they were parsed");
        Self(Some(Arc::new(ProxyRoutes { for_tls, matcher })))
    }

    /// The proxy that carries TLS connections to the hosts that are not exempt.
    pub fn for_tls(&self) -> Option<&Proxy> {
        Some(&self.0.as_ref()?.for_tls)
    }

    /// The proxy for an `http` or `https` URI. `None` if its host is dialled directly.
    pub(crate) fn route(&self, target: &Uri) -> Option<Intercept> {
        self.0.as_ref()?.matcher.intercept(target)
    }
}

/// The proxy in the first of these variables that is set.
fn first_proxy(
    names: [&str; 3],
    network: Network,
    variable: &impl Fn(&str) -> Option<String>,
) -> Result<Option<Proxy>, BadProxyVariable> {
    for name in names {
        let Some((name, text)) = in_either_case(name, variable) else { continue };
        let proxy = text.parse::<Proxy>();
        // Nothing leaves the machine on the loopback network, so passing over the machine's way out hides nothing.
        if network == Network::Loopback && !proxy.as_ref().is_ok_and(Proxy::is_on_loopback) {
            continue;
        }
        return proxy.map(Some).map_err(|cause| BadProxyVariable { name, cause });
    }
    Ok(None)
}

/// The name and value of a variable that is set and not empty. Lower case comes first, as in curl.
fn in_either_case(name: &str, variable: &impl Fn(&str) -> Option<String>) -> Option<(String, String)> {
    [name.to_lowercase(), name.to_owned()].into_iter().find_map(|name| {
        let value = variable(&name).filter(|value| !value.trim().is_empty())?;
        Some((name, value))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from_variables(network: Network, variables: &[(&str, &str)]) -> Result<Proxies, BadProxyVariable> {
        let variable = |name: &str| variables.iter().find(|(set, _)| *set == name).map(|(_, value)| value.to_string());
        Proxies::from_variables(None, network, variable)
    }

    fn route(proxies: &Proxies, target: &str) -> String {
        match proxies.route(&target.parse().unwrap()) {
            Some(proxy) => proxy.uri().to_string(),
            None => "direct".into(),
        }
    }

    #[test]
    fn any_one_variable_in_either_case_covers_every_connection() {
        for name in ["ALL_PROXY", "all_proxy", "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"] {
            let proxies = from_variables(Network::Public, &[(name, "socks5h://tor.test")]).unwrap();
            for target in ["https://mint.test", "http://mint.test", "http://127.0.0.1:1", "https://localhost"] {
                assert_eq!(route(&proxies, target), "socks5h://tor.test:1080/", "{name} {target}");
            }
        }
    }

    #[test]
    fn a_schemes_own_variable_comes_first_and_an_empty_one_is_not_set() {
        let variables = [("ALL_PROXY", "all.test:1"), ("https_proxy", ""), ("HTTPS_PROXY", "http://tls.test:2")];
        let proxies = from_variables(Network::Public, &variables).unwrap();
        assert_eq!(route(&proxies, "https://mint.test"), "http://tls.test:2/");
        assert_eq!(route(&proxies, "http://mint.test"), "http://all.test:1/");
    }

    #[test]
    fn no_proxy_exempts_domains_addresses_and_blocks() {
        let variables = [("ALL_PROXY", "proxy.test:1"), ("no_proxy", "mint.test, 10.0.0.0/8,::1")];
        let proxies = from_variables(Network::Public, &variables).unwrap();
        for exempt in ["https://mint.test", "https://a.mint.test:8", "http://10.1.2.3", "http://[::1]:1"] {
            assert_eq!(route(&proxies, exempt), "direct", "{exempt}");
        }
        assert_eq!(route(&proxies, "https://peppermint.test"), "http://proxy.test:1/");
    }

    #[test]
    fn a_variable_that_cannot_be_obeyed_is_an_error_without_its_value() {
        for (text, cause) in [
            ("socks4://me:secret@proxy.test", BadProxy::Scheme),
            ("https://me:secret@proxy.test", BadProxy::Scheme),
            ("http://me:secret@", BadProxy::Unreadable),
            ("http://secret:1/2@proxy.test", BadProxy::Unreadable),
            ("socks5h://", BadProxy::Unreadable),
        ] {
            let error = from_variables(Network::Public, &[("all_proxy", text)]).err();
            assert_eq!(error, Some(BadProxyVariable { name: "all_proxy".into(), cause }), "{text}");
        }
    }

    #[test]
    fn the_loopback_network_obeys_only_a_variable_that_names_this_machine() {
        for (text, expected) in [
            ("http://proxy.test:1", "direct"),
            ("socks5h://10.0.0.1:1", "direct"),
            ("https://proxy.test:1", "direct"),
            ("socks5h://127.0.0.1:1", "socks5h://127.0.0.1:1/"),
            ("socks5h://[::1]:1", "socks5h://[::1]:1/"),
            ("localhost:1", "http://localhost:1/"),
        ] {
            let proxies = from_variables(Network::Loopback, &[("HTTPS_PROXY", text)]).unwrap();
            assert_eq!(route(&proxies, "https://localhost"), expected, "{text}");
        }
    }
}
