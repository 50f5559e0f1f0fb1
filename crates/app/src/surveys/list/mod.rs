//! The pages of a survey, read from a text file with one URL to a line, or from a CSV with a `url` column.

mod records;
#[cfg(test)]
mod tests;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;
use itertools::Itertools;
use url::Url;

use self::records::{Header, Record, is_url_name};
use crate::bounties::parse_target;
use crate::{Error, ErrorCode, Result, printable};

/// The most pages in one list.
pub const MAX_LIST_ROWS: usize = 100_000;
/// The largest file that is read as a list.
pub const MAX_LIST_BYTES: usize = 64 << 20;
/// Each row is filled up to the header's width, so a very wide header would make a small file large.
const MAX_COLUMNS: usize = 200;
const MAX_REPORTED_ROWS: usize = 5;
/// How much of a file, from its first byte that is not ASCII, tells its encoding.
const ENCODING_SAMPLE: usize = 64 << 10;
/// How the files of Excel, Numbers and LibreOffice begin: as a ZIP archive, or as the older `.xls`.
const SPREADSHEET_STARTS: [&[u8]; 2] = [b"PK\x03\x04", b"\xd0\xcf\x11\xe0"];

/// The pages of a survey, with the columns that are carried through to its table.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PageList {
    /// The names in the header. A plain list has the one column `url`.
    pub columns: Vec<String>,
    /// Which of them holds the pages.
    pub url_column: usize,
    /// The pages in the file's order, of which there is at least one.
    pub rows: Vec<ListRow>,
}

/// One page of a list.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ListRow {
    /// The line of the file on which the row begins, from 1.
    pub line: usize,
    /// The page, as a bounty asks for it.
    pub url: Url,
    /// One cell for each column, as it was given but for the space around it.
    pub cells: Vec<String>,
}

/// Reads a list. If any row is bad, the error names the first few with their lines.
pub fn read(bytes: &[u8]) -> Result<PageList> {
    let text = decode(bytes)?;
    let header = Header::find(&text);
    let columns = header.as_ref().map_or(vec!["url".to_owned()], |header| header.names.clone());
    if columns.len() > MAX_COLUMNS {
        return Err(Error::new(ErrorCode::TooLarge, format!("the list has more than {MAX_COLUMNS} columns")));
    }
    let Ok(url_column) = columns.iter().positions(|name| is_url_name(name)).exactly_one() else {
        return Err(Error::usage("the list has several columns named `url`; rename all but the one with the pages"));
    };

    let is_a_row = |record: &Record| !record.is_blank() && !record.is_a_comment(url_column) && record.cells != columns;
    let records = records::below(header.as_ref(), &text).filter(is_a_row).take(MAX_LIST_ROWS + 1).collect_vec();
    if records.len() > MAX_LIST_ROWS {
        return Err(Error::new(ErrorCode::TooLarge, "the list has more than 100,000 rows; split it"));
    }
    if records.is_empty() {
        return Err(Error::usage("the list has no pages"));
    }
    let (rows, faults): (Vec<_>, Vec<_>) =
        records.into_iter().map(|record| ListRow::parse(record, columns.len(), url_column)).partition_result();
    if !faults.is_empty() {
        return Err(bad_rows(&faults, header.is_some()));
    }
    let mut list = PageList { columns, url_column, rows };
    list.drop_unused_columns();
    Ok(list)
}

/// The file's text, with a line feed at the end of each line.
fn decode(bytes: &[u8]) -> Result<String> {
    if SPREADSHEET_STARTS.iter().any(|start| bytes.starts_with(start)) {
        return Err(Error::usage("the list is a spreadsheet's own file or an archive; save it as \"CSV UTF-8\""));
    }
    if bytes.len() > MAX_LIST_BYTES {
        return Err(Error::new(ErrorCode::TooLarge, format!("the list is larger than {} MiB", MAX_LIST_BYTES >> 20)));
    }
    let sample = &bytes[..bytes.len().min(Encoding::ascii_valid_up_to(bytes) + ENCODING_SAMPLE)];
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(sample, sample.len() == bytes.len());
    let (text, _, has_errors) = detector.guess(None, Utf8Detection::Allow).decode(bytes);
    if has_errors || text.contains('\0') {
        return Err(Error::usage("the list is not text, or its encoding is unclear; save it as \"CSV UTF-8\""));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

impl ListRow {
    /// The error names the line and its fault.
    fn parse(record: Record, width: usize, url_column: usize) -> Result<Self, String> {
        let Record { line, mut cells, has_open_quote } = record;
        if has_open_quote {
            return Err(format!("line {line}: a quotation mark is not closed"));
        }
        if cells.iter().skip(width).any(|cell| !cell.is_empty()) {
            return Err(format!(
                "line {line}: it has more cells than the header's {width}; put a cell that holds the separator in \
                 quotation marks"
            ));
        }
        cells.resize(width, String::new());
        let given = &cells[url_column];
        if given.is_empty() {
            return Err(format!("line {line}: it has no URL"));
        }
        match parse_page(given, width == 1) {
            Ok(url) => Ok(Self { line, url, cells }),
            Err(fault) => Err(format!("line {line} ({}): {fault}", printable(&without_login(given), 60))),
        }
    }
}

/// Parses a URL as a single bounty does, but refuses whole rows, which that would turn into some address.
fn parse_page(text: &str, is_a_whole_line: bool) -> Result<Url> {
    let url = parse_target(text, None)?.url().clone();
    let has_a_second_url = text.split_whitespace().skip(1).any(|word| word.contains("://"));
    if has_a_second_url || text.contains(['\t', '\n']) || (is_a_whole_line && text.contains(' ')) {
        return Err(Error::usage("there is more than a URL here; a space within one is written as %20"));
    }
    Ok(url)
}

/// A URL with a password is refused, and the error must not repeat that.
fn without_login(text: &str) -> String {
    text.rsplit_once('@').map_or(text.to_owned(), |(_, rest)| format!("…@{rest}"))
}

fn bad_rows(faults: &[String], has_header: bool) -> Error {
    let count = if faults.len() == 1 { "a bad row".to_owned() } else { format!("{} bad rows", faults.len()) };
    let mut message = format!("the list has {count}:\n  {}", faults.iter().take(MAX_REPORTED_ROWS).join("\n  "));
    if faults.len() > MAX_REPORTED_ROWS {
        message += &format!("\n  and {} more", faults.len() - MAX_REPORTED_ROWS);
    }
    if !has_header {
        message += "\nIt was read as one URL to a line, since no header names a column `url`.";
    }
    Error::usage(message)
}

impl PageList {
    /// A spreadsheet also saves the empty columns beside a table.
    fn drop_unused_columns(&mut self) {
        for column in (0..self.columns.len()).rev() {
            if !self.columns[column].is_empty() || self.rows.iter().any(|row| !row.cells[column].is_empty()) {
                continue;
            }
            self.columns.remove(column);
            for row in &mut self.rows {
                row.cells.remove(column);
            }
            if column < self.url_column {
                self.url_column -= 1;
            }
        }
    }
}
