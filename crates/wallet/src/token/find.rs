//! Finds tokens in text. A token may be broken over lines and have words right after it, so neither white space nor
//! the base64 alphabet says where it ends: its own content does.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use regex::{Captures, Regex};

use super::{Token, TokenError, codec};

/// The longest text that is searched for tokens. It has room for some 100,000 proofs.
pub const MAX_TEXT: usize = 64 << 20;
/// More tokens than fit into that text, as each takes over 200 letters.
const MAX_TOKENS: usize = 350_000;
const PREFIX_LEN: usize = "cashuB".len();
pub const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::URL_SAFE,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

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

/// Every token in `text`, in order. One that is broken does not hide the others.
pub fn find_tokens(text: &str) -> Result<Vec<Result<Token, TokenError>>, TokenError> {
    if text.len() > MAX_TEXT {
        return Err(TokenError::TooLong);
    }
    let text = unescape(text);
    let Joined { digits, gaps } = Joined::new(&text);
    let starts: Vec<usize> = START.find_iter(&digits).map(|found| found.start()).take(MAX_TOKENS + 1).collect();
    if starts.len() > MAX_TOKENS {
        return Err(TokenError::Damaged("it is little but the beginnings of tokens"));
    }
    let ends = starts.iter().skip(1).copied().chain([digits.len()]);
    let found: Vec<_> = starts.iter().zip(ends).map(|(start, end)| read(&digits[..end], *start, &gaps)).collect();
    if found.is_empty() { Err(what_else(&text)) } else { Ok(found) }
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
    // Word processors and phones turn `--` into a dash.
    unescaped.replace(['—', '–'], "--").chars().map(revealed).collect()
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

fn read(digits: &str, start: usize, gaps: &[usize]) -> Result<Token, TokenError> {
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
        unbroken => return Ok(unbroken?.token),
    }
    // Words after a token that really is cut short could fill it up, but hardly so that it ends just where one does.
    let ends_a_word =
        |end: usize| gaps.binary_search(&(body_at + end)).is_ok() || !body[end..].starts_with(char::is_alphanumeric);
    match decode(body.len()) {
        Ok(decoded) if ends_a_word((decoded.bytes_used * 4).div_ceil(3)) => Ok(decoded.token),
        Err(TokenError::SeveralMints) => Err(TokenError::SeveralMints),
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
        ("(?i-u)ur:bytes/", TokenError::SomethingElse("one frame of an animated QR code")),
        ("n(?:pub|sec|profile)1[a-z0-9]{20}", TokenError::SomethingElse("a Nostr key")),
        (r"\A[\s\u{feff}]*\z", TokenError::Empty),
    ];
    others.into_iter().find(|(sign, _)| pattern(sign).is_match(text)).map_or(TokenError::NoToken, |(_, error)| error)
}
