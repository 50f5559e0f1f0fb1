//! Undoes what links, JSON, HTML, mail and chat do to the characters of a token.

use std::sync::LazyLock;

use regex::{Captures, Regex};

static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?x)
        %(?:25)*(?<hex>[[:xdigit:]]{2}) | \\+u(?<hex4>[[:xdigit:]]{4})
        | &(?:amp;)*\#(?:[xX](?<entity>[[:xdigit:]]{1,6})|(?<decimal>[0-9]{1,7}));
        | &(?:amp;)*(?<name>plus|sol|lowbar|equals|gt|nbsp|shy|zwnj|zwj);
        | (?<line>\\+[nrt]|</?[bB][rR]\ ?/?>|=\r?\n) | (?<nothing><wbr\ ?/?>|\x1b\[[0-9;]*[mK]) | (?<padding>=3[dD])",
    )
    .expect("the pattern is valid")
});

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
