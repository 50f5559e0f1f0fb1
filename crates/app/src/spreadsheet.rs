//! How times and other people's text are written into a cell of a CSV file.

use std::time::{Duration, UNIX_EPOCH};

/// The last second of the year 9999, past which a time has no usual spelling.
const LAST_TIME: u64 = 253_402_300_799;
/// A spreadsheet runs a cell that begins with one of these, and in East Asia also with their wide forms.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
/// In many languages a spreadsheet does not split a file at commas. It then also misses the quotation marks around a
/// cell, and begins a new one after any of these.
const CELL_BREAKS: [char; 3] = [';', '\t', '\n'];
/// What a number can hold besides digits: separators and units. None of them lets a formula call or read anything.
const NUMBER_SYMBOLS: [char; 12] = ['.', ',', ' ', '\u{a0}', '\u{202f}', '\'', '%', '$', '€', '£', '¥', '₹'];

/// A time as in `2027-01-31T12:00:00Z`.
pub fn rfc3339(unix_seconds: u64) -> String {
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(unix_seconds.min(LAST_TIME))).to_string()
}

/// A stranger's text with an apostrophe before all that could be a formula. Lines and tabs stay, and other control
/// characters are replaced, since the table may be printed on a terminal.
pub(crate) fn as_text(cell: &str) -> String {
    if is_a_negative_number(cell) {
        return cell.to_owned();
    }
    let is_unprintable = |c: char| c.is_control() && !CELL_BREAKS.contains(&c);
    let printable = cell.replace("\r\n", "\n").replace(is_unprintable, "\u{fffd}");
    let mut text = String::with_capacity(printable.len());
    for part in printable.split_inclusive(CELL_BREAKS) {
        if part.trim_start_matches(|c: char| c.is_whitespace() || c == '"').starts_with(FORMULA_STARTS) {
            text.push('\'');
        }
        text.push_str(part);
    }
    text
}

/// As in `-5`, `-1.5e-7` or `-1.234,50 €`.
fn is_a_negative_number(cell: &str) -> bool {
    let Some(amount) = cell.strip_prefix('-') else { return false };
    let is_written_for_people = amount.chars().all(|c| c.is_ascii_digit() || NUMBER_SYMBOLS.contains(&c));
    amount.contains(|c: char| c.is_ascii_digit()) && (is_written_for_people || cell.parse::<f64>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_strangers_text_stays_text_in_a_spreadsheet() {
        for (cell, written) in [
            ("=1+1", "'=1+1"),
            ("＝1+1", "'＝1+1"),
            (" \"@SUM(A1)", "' \"@SUM(A1)"),
            ("-2+3", "'-2+3"),
            ("-A1", "'-A1"),
            ("-inf", "'-inf"),
            ("https://shop.test/;+1;-1", "https://shop.test/;'+1;'-1"),
            ("\t=1\r\n=2", "\t'=1\n'=2"),
            ("\r=1\u{1b}[2J", "\u{fffd}=1\u{fffd}[2J"),
        ] {
            assert_eq!(as_text(cell), written);
        }
    }

    #[test]
    fn numbers_lines_and_other_scripts_stay_as_they_are() {
        for cell in ["-5", "-1.5e-7", "-1.234,50 €", "-$3", "-20%", "a?b=-1;c=2", "緑茶\n\t\u{200f}12 ر.س", ""] {
            assert_eq!(as_text(cell), cell);
        }
    }
}
