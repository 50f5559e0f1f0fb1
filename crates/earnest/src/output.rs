//! Output for people or for programs. Text for people passes through here, and so cannot steer their terminal.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;
use std::sync::OnceLock;
use std::time::UNIX_EPOCH;

use earnest_app::{Error, ErrorCode, printable};
use itertools::Itertools;
use serde::Serialize;
use terminal_size::{Width, terminal_size_of};

use crate::advice::advise;

const NARROWEST_WRAP: usize = 16;

/// Why something could not be written to stdout. A command goes on after that, and fails at its end.
static WRITE_FAILURE: OnceLock<String> = OnceLock::new();

/// How a command has ended: with its exit status, or with the error to report.
pub type Outcome = Result<ExitCode, Error>;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints a result on stdout: one JSON document, or the text.
    pub fn show(self, json: impl Serialize, text: impl FnOnce() -> String) {
        // A reader that has gone away has had all that it wants, as with `| head`.
        if let Err(error) = self.write(json, text)
            && error.kind() != ErrorKind::BrokenPipe
        {
            WRITE_FAILURE.get_or_init(|| format!("the output could not be written ({error})"));
        }
    }

    /// Prints the result of a command that has succeeded, and gives its exit status.
    pub fn succeed(self, json: impl Serialize, text: impl FnOnce() -> String) -> Outcome {
        self.show(json, text);
        Ok(ExitCode::SUCCESS)
    }

    /// Prints one line of a command that keeps running. Its JSON is that of `details`, with this `event`.
    pub fn show_event(self, event: &str, details: impl Serialize, text: impl FnOnce() -> String) {
        let mut json = serde_json::json!(details);
        json["event"] = event.into();
        self.show(json, text);
    }

    /// Shows what the user has paid for or cannot do without. If that fails, `next_step` says how to get it after all.
    pub fn hand_over(self, json: impl Serialize, text: impl FnOnce() -> String, next_step: &str) -> Outcome {
        if let Err(error) = self.write(json, text) {
            let message = format!("the output could not be written ({error}). {next_step}");
            return Err(Error::new(ErrorCode::OutputFailed, message));
        }
        Ok(ExitCode::SUCCESS)
    }

    /// The exit status of a command that has ended so, which is a failure if any of its output was lost.
    pub fn finish(self, outcome: Outcome) -> ExitCode {
        match (outcome, WRITE_FAILURE.get()) {
            (Err(error), _) => self.fail(error),
            (Ok(_), Some(cause)) => self.fail(Error::new(ErrorCode::OutputFailed, cause)),
            (Ok(status), None) => status,
        }
    }

    fn write(self, json: impl Serialize, text: impl FnOnce() -> String) -> std::io::Result<()> {
        let text =
            if self.json { serde_json::to_string(&json).expect("output has a JSON form") } else { inert(&text()) };
        if text.is_empty() {
            return Ok(());
        }
        let mut stdout = std::io::stdout().lock();
        writeln!(stdout, "{text}").and_then(|()| stdout.flush())
    }

    /// Prints progress or advice on stderr, unless the output is JSON.
    pub fn note(self, text: &str) {
        if !self.json {
            self.tell(text);
        }
    }

    /// Prints on stderr even with `--json`, for what someone has to act on before the command ends.
    pub fn tell(self, text: &str) {
        writeln!(std::io::stderr(), "{}", inert(text)).ok();
    }

    /// Reports an error, and gives the exit status for it.
    pub fn fail(self, mut error: Error) -> ExitCode {
        advise(&mut error);
        let is_on_stdout = self.json
            && error.code != ErrorCode::OutputFailed
            && self.write(serde_json::json!({ "error": error }), String::new).is_ok();
        if !is_on_stdout {
            self.tell(&format!("error: {error}"));
        }
        let is_wrong_usage = matches!(error.code, ErrorCode::Usage | ErrorCode::BadMintUrl | ErrorCode::BadAmount);
        ExitCode::from(if is_wrong_usage { 2 } else { 1 })
    }
}

pub fn status(is_success: bool) -> ExitCode {
    if is_success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Keeps lines and tabs, and defuses every other control character.
fn inert(text: &str) -> String {
    text.lines().map(|line| line.split('\t').map(|part| printable(part, usize::MAX)).join("\t")).join("\n")
}

/// Aligned columns, with those of numbers to the right and those that are empty left out. No cell can start a line of
/// its own, but on a terminal the last is wrapped to fit.
pub fn table<const N: usize>(heads: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| printable(&cell, 300))).collect();
    let columns: Vec<_> = (0..N).filter(|column| rows.iter().any(|row| !row[*column].is_empty())).collect();
    let mut lines = vec![String::new(); 1 + rows.len()];
    let mut indent = 0;
    for &column in &columns {
        let is_numeric = rows.iter().all(|row| row[column].chars().all(|c| c.is_ascii_digit() || "+-.".contains(c)));
        let cells = std::iter::once(heads[column]).chain(rows.iter().map(|row| row[column].as_str()));
        let width = cells.clone().map(|cell| cell.chars().count()).max().unwrap_or(0);
        for (line, cell) in lines.iter_mut().zip(cells) {
            if is_numeric {
                *line += &format!("{cell:>width$}  ");
            } else if columns.last() == Some(&column) {
                *line += &wrap(cell, indent);
            } else {
                *line += &format!("{cell:width$}  ");
            }
        }
        indent += width + 2;
    }
    lines.iter().map(|line| line.trim_end()).join("\n")
}

/// Wraps text that begins `indent` columns in, if the output goes to a terminal that has room for it there.
fn wrap(text: &str, indent: usize) -> String {
    let room = match terminal_size_of(std::io::stdout()) {
        Some((Width(columns), _)) if usize::from(columns) >= indent + NARROWEST_WRAP => usize::from(columns) - indent,
        _ => usize::MAX,
    };
    textwrap::wrap(text, room).join(&format!("\n{:indent$}", ""))
}

/// The current Unix time.
pub fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn utc(unix_seconds: u64) -> String {
    earnest_app::rfc3339(unix_seconds).replace('T', " ").replace('Z', " UTC")
}

pub fn ago(seconds: u64) -> String {
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    let largest = units.into_iter().find(|(length, _)| seconds >= *length);
    largest.map_or("just now".into(), |(length, unit)| format!("{} ago", counted(seconds / length, unit)))
}
