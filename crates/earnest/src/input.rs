//! Reading from the terminal, and the arguments that several commands share.

use std::io::IsTerminal;
use std::path::Path;

pub use earnest_app::input::{bytes32, keys, read_bytes, read_text, read_tokens, seconds};
use earnest_app::{Error, ErrorCode, Result};
use itertools::Itertools;
use url::Url;

const MAX_PASSPHRASE_FILE: usize = 4 << 10;

/// Reads all of stdin or, on a terminal, asks for one paste.
pub fn read_stdin(what: &str, limit: usize) -> Result<String> {
    if std::io::stdin().is_terminal() { prompt(&format!("Paste {what}: ")) } else { read_text("-".as_ref(), limit) }
}

/// Reads all of stdin, which may hold binary tokens, or on a terminal asks for one paste.
pub fn tokens_from_stdin() -> Result<String> {
    if std::io::stdin().is_terminal() { prompt("Paste the token: ") } else { read_tokens("-".as_ref()) }
}

/// Reads a passphrase from the first line of a file or of stdin. On a terminal it asks each of the questions instead,
/// without echo, and the answers have to be the same.
pub fn passphrase(file: Option<&Path>, questions: &[&str]) -> Result<String> {
    let file = file.unwrap_or("-".as_ref());
    if file != "-" || !std::io::stdin().is_terminal() {
        return Ok(read_text(file, MAX_PASSPHRASE_FILE)?.lines().next().unwrap_or_default().to_owned());
    }
    let answers = questions.iter().map(rpassword::prompt_password).collect::<Result<Vec<_>, _>>();
    let answers = answers.map_err(|_| Error::new(ErrorCode::Interrupted, "nothing was entered"))?;
    answers.into_iter().all_equal_value().map_err(|_| Error::usage("the passphrases differ"))
}

/// Asks for one line. A terminal's own line editing would cut a paste at 4096 bytes, which is less than many tokens.
pub fn prompt(question: &str) -> Result<String> {
    let config = rustyline::Config::builder().behavior(rustyline::Behavior::PreferTerm).build();
    let answer = rustyline::DefaultEditor::with_config(config).and_then(|mut editor| editor.readline(question));
    answer.map_err(|_| Error::new(ErrorCode::Interrupted, "nothing was entered"))
}

pub fn https_url(text: &str) -> Result<Url> {
    earnest_app::input::url(text, "https")
}

pub fn listen_address(text: &str) -> Result<std::net::SocketAddr> {
    text.replace("localhost:", "127.0.0.1:").parse().map_err(|_| Error::usage("it reads like 127.0.0.1:8080"))
}

/// Parses Unix seconds, or a UTC time such as `2027-01-31T12:00:00Z`.
pub fn time(text: &str) -> Result<u64> {
    if let Ok(seconds) = text.trim().parse() {
        return Ok(seconds);
    }
    let time = humantime::parse_rfc3339_weak(text.trim()).ok();
    let since_1970 = time.and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    Ok(since_1970.ok_or_else(|| Error::usage("a time is Unix seconds, or reads like 2027-01-31T12:00:00Z"))?.as_secs())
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
    /// Take a value out of the answer, and require it: `NAME=css:SELECTOR[@ATTRIBUTE]`, `NAME=json:PATH`, `NAME=ld:PATH`
    /// for the page's JSON-LD, or `NAME=regex:PATTERN`; repeat for several
    #[arg(long, value_name = "NAME=KIND:WHERE", allow_hyphen_values = true)]
    pub pick: Vec<String>,
    /// The statuses that count as an answer, as in `200,404`, `4xx` or `any` [default: 2xx]
    #[arg(long, value_name = "LIST")]
    pub status: Option<String>,
    /// The request is a POST with this body, rather than a GET
    #[arg(long, value_name = "BODY")]
    pub post: Option<String>,
}

/// Where a photo has to be taken.
#[derive(clap::Args)]
#[group(id = "area")]
pub struct Near {
    /// The place of a photo, in degrees
    #[arg(long, value_name = "LAT,LON", requires = "within", allow_hyphen_values = true)]
    pub near: Option<String>,
    /// How far from that place it may be, as in 500m or 2km
    #[arg(long, value_name = "RADIUS", requires = "near")]
    pub within: Option<String>,
}
