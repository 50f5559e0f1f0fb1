//! Reading what people type, paste and save.

use std::io::{IsTerminal, Read};
use std::path::Path;

use earnest_evidence::{Area, Condition, Place, Radius, Target};
use earnest_wallet::MintUrl;
use nostr::PublicKey;
use url::Url;

use crate::failure::Failure;

/// `-` is stdin.
pub fn open(path: &Path) -> Result<Box<dyn Read>, Failure> {
    Ok(match path.to_str() {
        Some("-") => Box::new(std::io::stdin()),
        _ => Box::new(std::fs::File::open(path).map_err(Failure::file(path))?),
    })
}

/// Reads one byte past `limit`, so that whoever set the limit can refuse in its own words.
pub fn read_bytes(path: &Path, limit: usize) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes).map_err(Failure::file(path))?;
    Ok(bytes)
}

/// UTF-8, or whatever a byte order mark says.
pub fn to_text(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

pub fn read_text(path: &Path, limit: usize) -> Result<String, Failure> {
    match read_bytes(path, limit)? {
        bytes if bytes.len() > limit => {
            Err(Failure::new("too_large", format!("{} is larger than {} KiB", path.display(), limit >> 10)))
        }
        bytes => Ok(to_text(&bytes)),
    }
}

pub fn read_stdin(what: &str, limit: usize) -> Result<String, Failure> {
    if std::io::stdin().is_terminal() { prompt(&format!("Paste {what}: ")) } else { read_text("-".as_ref(), limit) }
}

/// A terminal's own line editing cuts a paste at 4096 bytes, which is less than many tokens.
pub fn prompt(question: &str) -> Result<String, Failure> {
    let config = rustyline::Config::builder().behavior(rustyline::Behavior::PreferTerm).build();
    let answer = rustyline::DefaultEditor::with_config(config).and_then(|mut editor| editor.readline(question));
    answer.map_err(|_| Failure::new("interrupted", "nothing was entered"))
}

/// A URL whose scheme may be left out.
pub fn url(text: &str, usual_scheme: &str) -> Result<Url, String> {
    earnest_net::pasted_url(text, usual_scheme).map_err(|error| format!("it is not a URL ({error})"))
}

pub fn https_url(text: &str) -> Result<Url, String> {
    url(text, "https")
}

pub fn mint_url(text: &str) -> Result<MintUrl, String> {
    earnest_wallet::parse_mint_url(text).map_err(|error| error.to_string())
}

/// Not for the argument parser, which would echo a secret key that was pasted in place of its public half.
pub fn nostr_key(text: &str) -> Result<PublicKey, Failure> {
    Ok(earnest_node::parse_key(text)?)
}

pub fn nostr_keys(texts: &[String]) -> Result<Vec<PublicKey>, Failure> {
    Ok(earnest_node::parse_keys(texts)?)
}

pub fn listen_address(text: &str) -> Result<std::net::SocketAddr, &'static str> {
    text.replace("localhost:", "127.0.0.1:").parse().map_err(|_| "it reads like 127.0.0.1:8080")
}

pub fn bytes32(text: &str) -> Result<[u8; 32], String> {
    hex::FromHex::from_hex(text.trim()).map_err(|_| "it is not 64 hex digits".into())
}

/// `90s`, `15m`, `1h 30m`, or bare seconds. Parts of a second round up.
pub fn seconds(text: &str) -> Result<u64, String> {
    let parsed = || {
        humantime::parse_duration(text.trim())
            .map(|time| time.as_secs().saturating_add(u64::from(time.subsec_nanos() > 0)))
    };
    text.trim().parse().or_else(|_| parsed()).map_err(|_| "a duration reads like 90s or 15m".into())
}

/// Unix seconds, or a UTC time such as `2027-01-31T12:00:00Z`.
pub fn time(text: &str) -> Result<u64, String> {
    let parsed = || {
        humantime::parse_rfc3339_weak(text.trim())
            .ok()?
            .duration_since(std::time::UNIX_EPOCH)
            .ok()
            .map(|since| since.as_secs())
    };
    text.trim()
        .parse()
        .ok()
        .or_else(parsed)
        .ok_or_else(|| "a time is Unix seconds, or reads like 2027-01-31T12:00:00Z".into())
}

/// What a site is asked, and what it has to answer.
#[derive(clap::Args)]
pub struct Question {
    /// Require a JSON value, as in `order.status=paid`; a path alone has to exist
    #[arg(long, value_name = "PATH=VALUE")]
    pub expect: Vec<String>,
    /// Require this text in the answer
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub contains: Vec<String>,
    /// Require a match of this regular expression in the answer
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true)]
    pub regex: Vec<String>,
    /// The request is a POST with this body, rather than a GET
    #[arg(long, value_name = "BODY")]
    pub post: Option<String>,
}

impl Question {
    pub fn is_given(&self) -> bool {
        self.post.is_some() || self.expect.len() + self.contains.len() + self.regex.len() > 0
    }

    pub fn target(&self, url: &Url) -> Result<Target, Failure> {
        Ok(earnest_node::parse_target(url.as_str(), self.post.as_deref())?)
    }

    pub fn conditions(&self) -> Result<Vec<Condition>, Failure> {
        Ok(earnest_node::parse_conditions(&self.expect, &self.contains, &self.regex)?)
    }
}

/// Where a photo has to be taken.
#[derive(clap::Args)]
#[group(id = "area")]
pub struct Near {
    /// The place of a photo, in degrees
    #[arg(long, value_name = "LAT,LON", requires = "within", allow_hyphen_values = true)]
    near: Option<Place>,
    /// How far from that place it may be, in kilometres or as in 500m
    #[arg(long, value_name = "KM", requires = "near")]
    within: Option<Radius>,
}

impl Near {
    pub fn area(&self) -> Option<Area> {
        Some(Area { centre: self.near?, radius: self.within? })
    }
}
