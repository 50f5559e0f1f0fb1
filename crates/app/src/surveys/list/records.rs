//! Finding the header of a list, and splitting the text below it into cells.

use std::cmp::Reverse;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// The most rows of titles and notes above a header.
const MAX_TITLE_ROWS: usize = 100;

/// The row that names the columns.
pub(super) struct Header {
    pub names: Vec<String>,
    line: usize,
    separator: u8,
}

/// One row of a file, which a quoted cell can spread over several lines.
pub(super) struct Record {
    pub line: usize,
    pub cells: Vec<String>,
    /// Whether a stray quotation mark has drawn the following lines into one of the cells.
    pub has_open_quote: bool,
}

pub(super) fn is_url_name(name: &str) -> bool {
    name.eq_ignore_ascii_case("url")
}

impl Header {
    /// The row above the first page that has a cell `url`. The separator is the one that splits it into most cells.
    pub(super) fn find(text: &str) -> Option<Self> {
        let with_separator = |separator| {
            let mut top = split(text, separator).take(MAX_TITLE_ROWS).take_while(|row| !row.begins_with_a_page());
            let Record { line, cells, .. } = top.find(|row| row.cells.iter().any(|cell| is_url_name(cell)))?;
            Some(Self { names: cells, line, separator })
        };
        SEPARATORS.into_iter().filter_map(with_separator).min_by_key(|header| Reverse(header.names.len()))
    }
}

/// The rows below the header, or all rows if there is none.
pub(super) fn below<'a>(header: Option<&Header>, text: &'a str) -> Box<dyn Iterator<Item = Record> + 'a> {
    let header_line = header.map_or(0, |header| header.line);
    match header {
        Some(header) if header.names.len() > 1 => {
            Box::new(split(text, header.separator).skip_while(move |row| row.line <= header_line))
        }
        // With one column nothing is separated, so a comma or a semicolon is part of the URL. At the end of the line
        // it stands for an empty column of a spreadsheet.
        _ => Box::new((1..).zip(text.lines()).skip(header_line).map(|(line, text)| Record {
            line,
            cells: vec![unquoted(text.trim_end().trim_end_matches([',', ';'])).to_owned()],
            has_open_quote: false,
        })),
    }
}

fn split(text: &str, separator: u8) -> impl Iterator<Item = Record> {
    let mut reader =
        csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes());
    let mut cells = csv::StringRecord::new();
    std::iter::from_fn(move || {
        let start = reader.position().clone();
        if !reader.read_record(&mut cells).expect("text in memory can be read as rows of any length") {
            return None;
        }
        let source = &text[start.byte() as usize..reader.position().byte() as usize];
        let empty_lines = source.bytes().take_while(|byte| *byte == b'\n').count();
        let is_closed = |cell: &str| source.contains(&format!("\"{}\"", cell.replace('"', "\"\"")));
        Some(Record {
            line: start.line() as usize + empty_lines,
            cells: cells.iter().map(|cell| unpadded(cell).to_owned()).collect(),
            has_open_quote: cells.iter().any(|cell| cell.contains('\n') && !is_closed(cell)),
        })
    })
}

/// After a space, the reader of CSV takes quotation marks for part of the cell.
fn unpadded(cell: &str) -> &str {
    if cell.starts_with(' ') { unquoted(cell) } else { cell.trim() }
}

fn unquoted(cell: &str) -> &str {
    let cell = cell.trim();
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).map_or(cell, str::trim)
}

impl Record {
    pub(super) fn is_blank(&self) -> bool {
        self.cells.iter().all(String::is_empty)
    }

    /// Whether it begins with `#` or Markdown's fence, and has no page. A row with one may begin with a number, as in `#1`.
    pub(super) fn is_a_comment(&self, url_column: usize) -> bool {
        let has_a_page = url_column > 0 && self.cells.get(url_column).is_some_and(|cell| !cell.is_empty());
        let is_marked = self.cells.first().is_some_and(|cell| cell.starts_with('#') || cell.starts_with("```"));
        is_marked && !has_a_page && !self.has_open_quote
    }

    fn begins_with_a_page(&self) -> bool {
        self.cells.first().is_some_and(|cell| cell.starts_with("https://") || cell.starts_with("http://"))
    }
}
