//! A mint's `/v1/info`. Real ones differ from NUT-06 and from each other, so whatever cannot be read is left out.

use earnest_mints::Features;
use nostr::PublicKey;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::parse::{MAX_NAME, MAX_TEXT, MAX_URLS, distinct, text};

const MAX_CONTACTS: usize = 4;

/// All of it is the mint's own word.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct MintInfo {
    pub name: Option<String>,
    pub version: Option<String>,
    pub description: Option<String>,
    pub motd: Option<String>,
    /// The x-coordinate of its `pubkey`.
    #[schemars(with = "Option<String>")]
    pub pubkey: Option<PublicKey>,
    /// Its `nostr` contacts.
    #[schemars(with = "Vec<String>")]
    pub contacts: Vec<PublicKey>,
    pub urls: Vec<String>,
    pub nuts: Vec<u16>,
    pub units: Vec<String>,
    pub deposits_disabled: bool,
    pub withdrawals_disabled: bool,
    /// Of its cheapest active keyset, in sats if it has one. From `/v1/keysets`.
    pub fee_ppk: Option<u64>,
}

impl MintInfo {
    /// `None` unless the body is a JSON object with something of a mint in it.
    pub fn parse(body: &Value) -> Option<Self> {
        let nuts = body
            .as_object()?
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case("nuts"))
            .map_or(&Value::Null, |(_, nuts)| nuts);
        if nuts.is_null() && ["name", "pubkey", "version"].iter().all(|key| body[key].is_null()) {
            return None;
        }
        let is_on = |setting: &Value| setting["supported"] != false && setting["disabled"] != true && *setting != false;
        let listed = nuts.as_object().into_iter().flatten().filter(|(_, setting)| is_on(setting));
        let mut supported: Vec<u16> = listed.filter_map(|(number, _)| number.parse().ok()).take(100).collect();
        supported.sort_unstable();
        let methods = ["4", "5"].into_iter().flat_map(|nut| items(&nuts[nut]["methods"]));
        let key = body["pubkey"]
            .as_str()
            .and_then(|key| key.get(key.len().checked_sub(64).filter(|prefix| [0, 2].contains(prefix))?..));
        Some(Self {
            name: text(&body["name"], MAX_NAME),
            version: text(&body["version"], MAX_NAME),
            description: text(&body["description"], MAX_TEXT),
            motd: text(&body["motd"], MAX_TEXT),
            pubkey: key.and_then(|x| PublicKey::from_hex(x).ok()),
            contacts: nostr_contacts(&body["contact"]),
            urls: items(&body["urls"])
                .filter_map(|url| earnest_net::base_url(&text(url, 512)?))
                .take(MAX_URLS)
                .collect(),
            nuts: supported,
            units: distinct(
                methods.take(64).filter_map(|method| Some(text(field(method, "unit", 1), 20)?.to_lowercase())),
            ),
            deposits_disabled: nuts["4"]["disabled"] == true,
            withdrawals_disabled: nuts["5"]["disabled"] == true,
            fee_ppk: None,
        })
    }

    pub(crate) fn add_keysets(&mut self, body: &Value) {
        let active = items(&body["keysets"]).filter(|keyset| keyset["active"] == true);
        self.fee_ppk = active
            .map(|keyset| (keyset["unit"] != "sat", keyset["input_fee_ppk"].as_u64().unwrap_or(0)))
            .min()
            .map(|(_, ppk)| ppk);
    }

    /// The keys that the mint names as its own.
    pub fn named_keys(&self) -> Vec<PublicKey> {
        distinct(self.pubkey.iter().chain(&self.contacts).copied())
    }

    pub fn needs_login(&self) -> bool {
        self.features().needs_login()
    }

    pub fn holds_escrow(&self) -> bool {
        self.features().holds_escrow()
    }

    fn features(&self) -> Features {
        let issues_sats = self.units.iter().any(|unit| unit == "sat");
        Features::new(self.version.as_deref(), self.nuts.iter().copied(), issues_sats)
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Older mints write as a pair what newer ones write as an object.
fn field<'a>(entry: &'a Value, name: &str, position: usize) -> &'a Value {
    if entry.is_array() { &entry[position] } else { &entry[name] }
}

pub(crate) fn nostr_contacts(contacts: &Value) -> Vec<PublicKey> {
    let is_nostr = |contact: &&Value| {
        field(contact, "method", 0).as_str().is_some_and(|method| method.eq_ignore_ascii_case("nostr"))
    };
    let key = |text: &str| {
        let profile = || {
            <nostr::nips::nip19::Nip19Profile as nostr::FromBech32>::from_bech32(text.trim_start_matches("nostr:")).ok()
        };
        PublicKey::parse(text).ok().or_else(|| Some(profile()?.public_key))
    };
    items(contacts)
        .filter(is_nostr)
        .filter_map(|contact| key(field(contact, "info", 1).as_str()?.trim()))
        .take(MAX_CONTACTS)
        .collect()
}
