//! Finds tokens in text. A token may be broken over lines and have words right after it, so neither white space nor
//! the base64 alphabet says where it ends: its own content does.

use std::sync::LazyLock;

use base64::Engine;
use regex::{Captures, Regex};

use super::codec::{self, Decoded};
use super::{BASE64, Token, TokenError, frames, nutzap, pattern, raw};

/// The longest text that is searched for tokens. It has room for some 100,000 proofs.
pub const MAX_TEXT: usize = 64 << 20;
/// More tokens than fit into that text, as each takes over 200 letters.
const MAX_TOKENS: usize = 350_000;
const TOO_MANY: TokenError = TokenError::Damaged("it is little but the beginnings of tokens");
const PREFIX_LEN: usize = "cashuB".len();

/// The prefix, then base64 for the start of a JSON object or of a CBOR map with one-letter keys.
static START: LazyLock<Regex> =
    LazyLock::new(|| pattern("(?i-u:cashu)(?:A(?:ey[JA]|ew[o0])|B(?:[op][2GWm]F|v2F|uQA))"));

static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x)
        %(?:25)*(?<hex>[[:xdigit:]]{2}) | \\+u(?<hex4>[[:xdigit:]]{4})
        | &(?:amp;)*\#(?:[xX](?<entity>[[:xdigit:]]{1,6})|(?<decimal>[0-9]{1,7}));
        | &(?:amp;)*(?<name>plus|sol|lowbar|equals|gt|nbsp|shy|zwnj|zwj);
        | (?<line>\\+[nrt]|</?[bB][rR]\ ?/?>|=\r?\n) | (?<nothing><wbr\ ?/?>|\x1b\[[0-9;]*[mK]) | (?<padding>=3[dD])",
    )
});

/// Every token in `text`: first those that are written out, in order, then binary ones in hex or base64, nutzaps, and
/// animated QR codes. One that is broken does not hide the others, and a token of several mints gives one for each.
pub fn find_tokens(text: &str) -> Result<Vec<Result<Token, TokenError>>, TokenError> {
    if text.len() > MAX_TEXT {
        return Err(TokenError::TooLong);
    }
    let unescaped = unescape(text);
    let mut found = written_out(&unescaped)?;
    found.extend(raw::find(&unescaped, MAX_TOKENS + 1));
    found.extend(nutzap::find(text, MAX_TOKENS + 1));
    for message in frames::messages(&unescaped).unwrap_or_else(|error| vec![Err(error)]) {
        found.extend(message.and_then(|bytes| in_message(&bytes)).unwrap_or_else(|error| vec![Err(error)]));
    }
    match found.len() {
        0 => Err(what_else(&unescaped)),
        1..=MAX_TOKENS => Ok(found),
        _ => Err(TOO_MANY),
    }
}

/// The tokens that begin with `cashuA` or `cashuB`.
fn written_out(text: &str) -> Result<Vec<Result<Token, TokenError>>, TokenError> {
    let Joined { digits, gaps } = Joined::new(text);
    let starts: Vec<usize> = START.find_iter(&digits).map(|found| found.start()).take(MAX_TOKENS + 1).collect();
    if starts.len() > MAX_TOKENS {
        return Err(TOO_MANY);
    }
    let ends = starts.iter().skip(1).copied().chain([digits.len()]);
    let decoded = starts.iter().zip(ends).map(|(start, end)| read(&digits[..end], *start, &gaps));
    Ok(decoded.flat_map(Decoded::tokens_or_error).collect())
}

/// The tokens that an animated QR code carried. The CBOR header before them is passed over like any other text.
fn in_message(message: &[u8]) -> Result<Vec<Result<Token, TokenError>>, TokenError> {
    let found = written_out(&String::from_utf8_lossy(&raw::spell_out_binary_tokens(message)))?;
    if found.is_empty() { Err(TokenError::SomethingElse("an animated QR code of something else")) } else { Ok(found) }
}

/// Undoes what links, JSON, HTML, mail and chat do to the characters of a token.
pub fn unescape(text: &str) -> String {
    let unescaped = ESCAPE.replace_all(text, |found: &Captures| {
        let number = |name, radix| found.name(name).and_then(|digits| u32::from_str_radix(digits.as_str(), radix).ok());
        let code = number("hex", 16).or(number("hex4", 16)).or(number("entity", 16)).or(number("decimal", 10));
        let named = found.name("name").map(|name| match name.as_str() {
            "plus" => '+',
            "sol" => '/',
            "lowbar" => '_',
            "equals" => '=',
            _ => ' ',
        });
        let line = found.name("line").and(Some('\n'));
        let padding = found.name("padding").and(Some('='));
        code.and_then(char::from_u32).or(named).or(line).or(padding).map(String::from).unwrap_or_default()
    });
    // Word processors and phones turn `--` into a dash, and some JSON escapes its slashes.
    unescaped.replace(['—', '–'], "--").replace(r"\/", "/").chars().map(revealed).collect()
}

/// Some wallets hide a token behind an emoji, one variation selector for each byte.
fn revealed(c: char) -> char {
    match c {
        '\u{e0100}'..='\u{e016f}' => char::from((u32::from(c) - 0xe0100 + 16) as u8),
        '\u{2010}' | '\u{2011}' => '-',
        _ => c,
    }
}

/// The text's base64 digits, with all that can break a token over lines taken out, and a `.` for all that ends one.
struct Joined {
    digits: String,
    /// The positions before which something was taken out.
    gaps: Vec<usize>,
}

impl Joined {
    fn new(text: &str) -> Self {
        let mut digits = String::with_capacity(text.len());
        let mut gaps = Vec::new();
        for c in text.chars() {
            match c {
                'A'..='Z' | 'a'..='z' | '0'..='9' | '-' | '_' => digits.push(c),
                '+' => digits.push('-'),
                '/' => digits.push('_'),
                // Markdown's escape and invisible characters.
                '\\' | '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}' | '\u{feff}' => {}
                // White space, the marks of a quoted reply, and a terminal's borders.
                _ if c.is_whitespace() || matches!(c, '>' | '|' | '│' | '┃') => {
                    if gaps.last() != Some(&digits.len()) {
                        gaps.push(digits.len());
                    }
                }
                _ => digits.push('.'),
            }
        }
        Self { digits, gaps }
    }
}

fn read(digits: &str, start: usize, gaps: &[usize]) -> Result<Decoded, TokenError> {
    let body_at = start + PREFIX_LEN;
    let body = digits[body_at..].split('.').next().unwrap_or_default();
    let decode = |length: usize| {
        let bytes = BASE64.decode(&body[..length - usize::from(length % 4 == 1)]).map_err(|_| TokenError::CutShort)?;
        if digits[..body_at].ends_with('A') { codec::decode_v3(&bytes) } else { codec::decode_v4(&bytes) }
    };
    let next_gap = gaps.get(gaps.partition_point(|gap| *gap <= body_at));
    let unbroken_length = next_gap.map_or(body.len(), |gap| body.len().min(gap - body_at));
    match decode(unbroken_length) {
        Err(TokenError::CutShort) if unbroken_length < body.len() => {}
        unbroken => return unbroken,
    }
    // Words after a token that really is cut short could fill it up, but hardly so that it ends just where one does.
    let ends_a_word =
        |end: usize| gaps.binary_search(&(body_at + end)).is_ok() || !body[end..].starts_with(char::is_alphanumeric);
    match decode(body.len()) {
        Ok(decoded) if ends_a_word((decoded.bytes_used * 4).div_ceil(3)) => Ok(decoded),
        _ => Err(TokenError::CutShort),
    }
}

/// Says what a text that holds no token seems to be.
fn what_else(text: &str) -> TokenError {
    let others = [
        ("cashu[AB][A-Za-z0-9_+/-]{16}", TokenError::Damaged("its beginning cannot be read")),
        (r"cashu[AB](?:e|o|p|ey|o2|pG)?(?-u:\b)", TokenError::CutShort),
        ("cashu[C-Z][A-Za-z0-9_+/-]{16}", TokenError::UnknownVersion),
        ("(?i-u)creq(?:A|b1)[a-z0-9_-]{8}", TokenError::SomethingElse("a payment request")),
        ("(?i-u)ln(?:bc|tb|tbs|bcrt|sb)[0-9]*[munp]?1[a-z0-9]{20}", TokenError::SomethingElse("a Lightning invoice")),
        ("(?i-u)(?:lnurl|lno)1[a-z0-9]{20}", TokenError::SomethingElse("a Lightning payment link")),
        (r"crawB\u{fffd}", TokenError::Damaged("it is binary, and was changed by being read as text")),
        ("n(?:pub|sec|profile)1[a-z0-9]{20}", TokenError::SomethingElse("a Nostr key")),
        (r"\A[\s\u{feff}]*\z", TokenError::Empty),
    ];
    others.into_iter().find(|(sign, _)| pattern(sign).is_match(text)).map_or(TokenError::NoToken, |(_, error)| error)
}
