//! Lightning addresses and LNURLs that can be paid (LUD-06, LUD-16 and LUD-17).

use std::ops::RangeInclusive;
use std::time::Duration;

use earnest_net::{Address, Limits, Net, Request, is_onion, printable};
use earnest_wallet::{Invoice, find_bech32};
use nostr::hashes::{Hash, sha256};
use serde_json::Value;
use url::Url;

use crate::{Error, ErrorCode, Result};

/// The metadata may hold a picture of some 140 kB.
const LIMITS: Limits = Limits { time: Duration::from_secs(20), bytes: 512 << 10 };
const MOST_DESCRIPTION: usize = 300;

/// A Lightning address or an LNURL. Nothing has been asked of its server.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Lnurl {
    url: Url,
    /// The address, or for an LNURL its host: the rest of that can hold a secret.
    pub(crate) name: String,
}

/// What the server of an LNURL takes.
pub(crate) struct PayTerms {
    net: Net,
    callback: Url,
    metadata: String,
    pub(crate) name: String,
    /// As [`Lnurl::payee`].
    pub(crate) payee: String,
    pub(crate) sats: RangeInclusive<u64>,
    /// The payee's own words.
    pub(crate) description: Option<String>,
}

impl Lnurl {
    /// Finds an LNURL anywhere in a text. An address has to be all of it, or any mail's sender would be paid.
    pub(crate) fn find(text: &str) -> Option<Result<Self>> {
        if let Some(address) = Self::of_address(text) {
            return Some(Ok(address));
        }
        let url = match text.split_whitespace().find_map(|word| word.split_once("lnurlp://")) {
            Some((_, rest)) => web_url(rest),
            None => find_bech32(text, &["lnurl1"], |text| decode(text).ok_or(()))?.ok(),
        };
        let lnurl = url.and_then(|url| Some(Self { name: url.host_str()?.to_owned(), url }));
        Some(lnurl.ok_or_else(|| bad("the LNURL is cut short or mistyped")))
    }

    fn of_address(text: &str) -> Option<Self> {
        let text = text.to_lowercase();
        let is_decoration = |c: char| !c.is_ascii_alphanumeric() && c != '_';
        let address = text.trim_matches(is_decoration).trim_start_matches("lightning:").trim_matches(is_decoration);
        let (user, host) = address.split_once('@')?;
        let is_plain = |text: &str, others: &str| text.chars().all(|c| c.is_alphanumeric() || others.contains(c));
        if !user.is_ascii() || !is_plain(user, "-_.+") || !is_plain(host, "-.:") {
            return None;
        }
        let url = web_url(&format!("{host}/.well-known/lnurlp/{user}"))?;
        Some(Self { name: format!("{user}@{}", url.authority()), url })
    }

    /// What tells this payee from the others at its host. It is a hash, as it is stored and the URL can hold a secret.
    pub(crate) fn payee(&self) -> String {
        sha256::Hash::hash(self.url.as_str().as_bytes()).to_string()
    }

    pub(crate) async fn terms(&self, net: Net) -> Result<PayTerms> {
        let reply = ask(&net, &self.name, self.url.clone()).await?;
        if reply["tag"] != "payRequest" {
            return Err(bad(format!("{} is not for paying: it may be for a withdrawal or a login", self.name)));
        }
        // Some servers write their numbers as text.
        let msat = |field: &str| reply[field].as_u64().or_else(|| reply[field].as_str()?.parse().ok());
        let callback = reply["callback"].as_str().and_then(|url| url.parse().ok());
        let (Some(callback), Some(least), Some(most), Some(metadata)) =
            (callback, msat("minSendable"), msat("maxSendable"), reply["metadata"].as_str())
        else {
            return Err(bad(format!("{} did not say how it is paid", self.name)));
        };
        let entries: Vec<Value> = serde_json::from_str(metadata).unwrap_or_default();
        let plain_text = entries.iter().find(|entry| entry[0] == "text/plain").and_then(|entry| entry[1].as_str());
        Ok(PayTerms {
            net,
            callback,
            metadata: metadata.to_owned(),
            name: self.name.clone(),
            payee: self.payee(),
            sats: least.div_ceil(1000).max(1)..=most / 1000,
            description: plain_text.map(|words| printable(words, MOST_DESCRIPTION)),
        })
    }
}

impl PayTerms {
    /// Asks for an invoice, and checks that it is the one that was asked for.
    pub(crate) async fn invoice(&self, sats: u64) -> Result<Invoice> {
        let name = &self.name;
        if !self.sats.contains(&sats) {
            let message =
                format!("{name} takes from {} to {} sats, and not {sats}", self.sats.start(), self.sats.end());
            return Err(Error::new(ErrorCode::BadAmount, message));
        }
        let msat = sats * 1000;
        let mut url = self.callback.clone();
        url.query_pairs_mut().append_pair("amount", &msat.to_string());
        let reply = ask(&self.net, name, url).await?;
        let invoice: Option<Invoice> = reply["pr"].as_str().and_then(|text| text.parse().ok());
        let invoice = invoice.ok_or_else(|| bad(format!("{name} gave no invoice that can be read")))?;
        if invoice.msat != Some(msat) {
            return Err(bad(format!("{name} gave an invoice for another amount than {sats} sats")));
        }
        if !invoice.fits_description(&self.metadata) {
            return Err(bad(format!("{name} gave an invoice for something else than it had described")));
        }
        Ok(invoice)
    }
}

/// Gets a JSON answer. Any LNURL is a stranger's, so it must not reach into the user's own network.
async fn ask(net: &Net, name: &str, url: Url) -> Result<Value> {
    let response = net.send(Request::get(Address::learnt(url)), LIMITS).await.map_err(|error| {
        let is_forbidden = matches!(error.fault, earnest_net::Fault::Forbidden(_));
        Error::new(if is_forbidden { ErrorCode::BadLnurl } else { ErrorCode::Unreachable }, error)
    })?;
    let reply: Value = serde_json::from_slice(&response.body).unwrap_or_default();
    let is_passing = response.status == 429 || response.status >= 500;
    let problem = match reply["reason"].as_str() {
        Some(reason) if reply["status"] == "ERROR" => format!("{name} refused: {}", printable(reason, 200)),
        _ if !response.is_success() => format!("{name} is not served: the answer has status {}", response.status),
        _ if !reply.is_object() => format!("{name} is not served: the answer is not JSON"),
        _ => return Ok(reply),
    };
    Err(Error::new(if is_passing { ErrorCode::Unreachable } else { ErrorCode::BadLnurl }, problem))
}

fn decode(lnurl: &str) -> Option<Url> {
    String::from_utf8(bech32::decode(lnurl).ok()?.1).ok()?.parse().ok()
}

/// The URL of a host and a path: over TLS, unless it is an onion service.
fn web_url(host_and_path: &str) -> Option<Url> {
    let mut url: Url = format!("https://{host_and_path}").parse().ok()?;
    if url.domain().is_some_and(is_onion) {
        url.set_scheme("http").ok()?;
    }
    Some(url)
}

fn bad(message: impl ToString) -> Error {
    Error::new(ErrorCode::BadLnurl, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url_in(text: &str) -> Option<String> {
        Some(Lnurl::find(text)?.unwrap().url.into())
    }

    #[test]
    fn an_address_is_read_as_people_paste_it() {
        for text in
            ["tea@shop.test", " Tea@Shop.TEST\r\n", "lightning:tea@shop.test", "⚡️ tea@shop.test.", "<₿tea@shop.test>"]
        {
            assert_eq!(url_in(text).as_deref(), Some("https://shop.test/.well-known/lnurlp/tea"), "{text}");
        }
        assert_eq!(url_in("tea@shop.onion").as_deref(), Some("http://shop.onion/.well-known/lnurlp/tea"));
        for text in ["From: tea@shop.test", "a/../b@shop.test", "tea@shop.test/x", "a@b@shop.test", "@shop.test"] {
            assert_eq!(url_in(text), None, "{text}");
        }
    }

    #[test]
    fn an_lnurl_is_found_in_links_and_broken_lines() {
        let url = "https://shop.test/Pay?q=7";
        let lnurl = bech32::encode::<bech32::Bech32>(bech32::Hrp::parse_unchecked("lnurl"), url.as_bytes()).unwrap();
        for text in [
            format!("LIGHTNING:{}", lnurl.to_uppercase()),
            format!("https://shop.test/?lightning={lnurl}&x=1"),
            format!("pay {}\n> {} please", &lnurl[..20], &lnurl[20..]),
            "lightning:lnurlp://shop.test/Pay?q=7".into(),
        ] {
            assert_eq!(url_in(&text).as_deref(), Some(url), "{text}");
        }
        assert_eq!(Lnurl::find(&lnurl[..30]).unwrap().unwrap_err().message, "the LNURL is cut short or mistyped");
    }
}
