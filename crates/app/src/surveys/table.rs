//! A survey's rows as CSV, written one at a time.

use std::collections::HashSet;
use std::io::{self, Write};

use crate::spreadsheet::{as_text, rfc3339};
use crate::{Survey, SurveyRow};

const BEFORE_PICKS: [&str; 7] = ["final_url", "country", "asn", "time", "state", "status", "code"];
const AFTER_PICKS: [&str; 2] = ["cost", "proof"];
/// Excel takes a file for UTF-8 only if it begins with this.
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// A table that is being written. It has the list's columns, what came of each page, the picks, `cost` and `proof`.
/// A survey with places then has `from`, and one on a schedule `round` and `changed`.
pub struct SurveyTable<W: Write> {
    csv: csv::Writer<W>,
    picks: Vec<String>,
    has_places: bool,
    has_rounds: bool,
}

impl<W: Write> SurveyTable<W> {
    /// Begins a table that a spreadsheet may open, such as a file or a download.
    pub fn for_a_file(survey: &Survey, mut out: W) -> io::Result<Self> {
        out.write_all(BYTE_ORDER_MARK.as_bytes())?;
        Self::for_a_pipe(survey, out)
    }

    /// Begins a table that goes straight to a program or a terminal, and so has no byte order mark.
    pub fn for_a_pipe(survey: &Survey, out: W) -> io::Result<Self> {
        let mut table = Self::continued(survey, out);
        table.write(table.header(&survey.columns))?;
        Ok(table)
    }

    /// Goes on with a table that already has its header.
    pub fn continued(survey: &Survey, out: W) -> Self {
        Self {
            csv: csv::Writer::from_writer(out),
            picks: survey.picks.clone(),
            has_places: !survey.places.is_empty(),
            has_rounds: survey.every.is_some(),
        }
    }

    /// Adds a row. The list's cells are the user's own, and are written as they are.
    pub fn write_row(&mut self, row: &SurveyRow) -> io::Result<()> {
        let outcome = &row.outcome;
        let mut cells = row.cells.clone();
        cells.extend([
            optional(outcome.final_url.as_ref()),
            optional(outcome.country),
            optional(outcome.asn),
            optional(outcome.time.map(rfc3339)),
            row.state.to_string(),
            optional(outcome.status),
            optional(outcome.code.as_ref()),
        ]);
        cells.extend(self.picks.iter().map(|name| optional(outcome.values.get(name))));
        cells.extend([row.cost.to_string(), optional(row.proof.as_ref())]);
        if self.has_places {
            cells.push(optional(row.from.as_ref()));
        }
        if self.has_rounds {
            cells.extend([row.round.to_string(), as_text(&outcome.changed.join(" "))]);
        }
        self.write(cells)
    }

    /// Writes out what is still buffered. Without this call, an error in the last rows would go unnoticed.
    pub fn flush(&mut self) -> io::Result<()> {
        self.csv.flush()
    }

    /// The fixed names always mean the same. A pick gives way to them, and a column of the list to both.
    fn header(&self, list_columns: &[String]) -> Vec<String> {
        let mut last = AFTER_PICKS.to_vec();
        if self.has_places {
            last.push("from");
        }
        if self.has_rounds {
            last.extend(["round", "changed"]);
        }
        let mut taken: HashSet<String> = BEFORE_PICKS.iter().chain(&last).map(|name| name.to_string()).collect();
        // With a second `url`, the table could not be read as a list again.
        let picks = renamed(&self.picks, "pick_", |name| name == "url" || taken.contains(name));
        taken.extend(picks.iter().map(|name| name.to_lowercase()));

        let mut header = renamed(list_columns, "input_", |name| taken.contains(name));
        header.extend(BEFORE_PICKS.map(String::from));
        header.extend(picks.iter().map(|name| as_text(name)));
        header.extend(last.into_iter().map(String::from));
        header
    }

    fn write(&mut self, cells: Vec<String>) -> io::Result<()> {
        // The error's kind is kept, so that a caller can tell a closed pipe from a full disk.
        self.csv.write_record(cells).map_err(|error| match error.kind() {
            csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
            _ => error.into(),
        })
    }
}

/// The names, with `prefix` before each that is taken until it is free. Case is ignored, as spreadsheets and SQL do.
fn renamed(names: &[String], prefix: &str, is_taken: impl Fn(&str) -> bool) -> Vec<String> {
    let given: HashSet<String> = names.iter().map(|name| name.to_lowercase()).collect();
    let free_name = |name: &String| {
        let mut free = name.clone();
        while is_taken(&free.to_lowercase()) || (free != *name && given.contains(&free.to_lowercase())) {
            free.insert_str(0, prefix);
        }
        free
    };
    names.iter().map(free_name).collect()
}

fn optional(value: Option<impl ToString>) -> String {
    value.map(|value| as_text(&value.to_string())).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::surveys::list;
    use crate::surveys::samples::{failed, proven, survey};

    fn written(survey: &Survey, rows: &[SurveyRow]) -> String {
        let mut bytes = Vec::new();
        let mut table = SurveyTable::for_a_file(survey, &mut bytes).unwrap();
        rows.iter().for_each(|row| table.write_row(row).unwrap());
        drop(table);
        String::from_utf8(bytes).unwrap()
    }

    #[test]
    fn the_lists_cells_come_back_as_given_and_a_sites_text_is_defused() {
        let survey = survey(&["url", "note"], &["title", "change", "about"], &[]);
        let mut row = proven(1, None, &[("about", "Grün,\n\"süß\""), ("title", "=1+1"), ("change", "-0.5")]);
        row.cells = vec!["shop.test/tea".into(), "=A1".into()];
        assert_eq!(
            written(&survey, &[row]),
            "\u{feff}url,note,final_url,country,asn,time,state,status,code,title,change,about,cost,proof\n\
             shop.test/tea,=A1,https://shop.test/tea,DE,3320,2027-01-15T08:00:00Z,proven,200,,\
             '=1+1,-0.5,\"Grün,\n\"\"süß\"\"\",2,proofs/1.cose\n"
        );
    }

    #[test]
    fn the_wanted_place_the_round_and_the_change_come_last() {
        let survey = Survey { every: Some(3600), ..survey(&["url"], &["price"], &["BR"]) };
        let mut row = SurveyRow { round: 2, ..failed(1, Some("BR"), "@made_up") };
        row.outcome.changed = vec!["state".into(), "price".into()];
        assert_eq!(
            written(&survey, &[row]),
            "\u{feff}url,final_url,country,asn,time,state,status,code,price,cost,proof,from,round,changed\n\
             https://shop.test/tea,,,,,failed,,'@made_up,,0,,BR,2,state price\n"
        );
    }

    #[test]
    fn a_table_can_be_fed_back_in_and_no_name_comes_twice() {
        let mut survey = survey(&["Country", "url", "price"], &["price", "status", "URL"], &[]);
        let mut row = proven(1, None, &[("price", "12"), ("status", "sold out"), ("URL", "/cart")]);
        row.cells = ["Peru", "https://shop.test/tea", "11"].map(String::from).into();
        for pass in 0..3 {
            let list = list::read(written(&survey, &[row.clone()]).as_bytes()).unwrap();
            let cell = |name: &str| &list.rows[0].cells[list.columns.iter().position(|one| one == name).unwrap()];
            let cells = ["input_Country", "country", "input_price", "price", "status", "pick_status", "pick_URL"];
            assert_eq!(cells.map(cell), ["Peru", "DE", "11", "12", "200", "sold out", "/cart"]);
            let names: HashSet<_> = list.columns.iter().map(|name| name.to_lowercase()).collect();
            assert_eq!((names.len(), &list.rows[0].url), (15 + 12 * pass, &row.url));
            row.cells.clone_from(&list.rows[0].cells);
            survey.columns = list.columns;
        }
    }

    #[test]
    fn a_failed_write_keeps_its_cause() {
        let mut room = [0; 200];
        let mut table = SurveyTable::for_a_pipe(&survey(&["url"], &[], &[]), &mut room[..]).unwrap();
        let error = (0..1000).find_map(|_| table.write_row(&proven(1, None, &[])).err()).unwrap();
        assert_eq!(error.kind(), io::ErrorKind::WriteZero);
    }
}
