//! Output for people or for programs. Text for people passes through here, and so cannot steer their terminal.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;
use std::sync::OnceLock;
use std::time::{Duration, UNIX_EPOCH};

use earnest_net::printable;
use qrcode::{EcLevel, QrCode, render::unicode::Dense1x2};
use serde::Serialize;

use crate::failure::Failure;

/// The last second of the year 9999, past which a time has no usual spelling.
const LAST_TIME: u64 = 253_402_300_799;

const OUTPUT_FAILED: &str = "output_failed";

/// Why something could not be written to stdout. A command goes on after that, and fails at its end.
static WRITE_FAILURE: OnceLock<String> = OnceLock::new();

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// One JSON document, or the text.
    pub fn show(self, json: impl Serialize, text: impl FnOnce() -> String) {
        // A reader that has gone away has had all that it wants, as with `| head`.
        if let Err(error) = self.write(json, text)
            && error.kind() != ErrorKind::BrokenPipe
        {
            WRITE_FAILURE.get_or_init(|| format!("the output could not be written ({error})"));
        }
    }

    /// Shows what the user has paid for or cannot do without. If that fails, `next_step` says how to get it after all.
    pub fn hand_over(
        self,
        json: impl Serialize,
        text: impl FnOnce() -> String,
        next_step: &str,
    ) -> Result<(), Failure> {
        self.write(json, text).map_err(|error| {
            Failure::new(OUTPUT_FAILED, format!("the output could not be written ({error}). {next_step}"))
        })
    }

    /// The exit status of a command that has ended so, which is a failure if any of its output was lost.
    pub fn finish(self, outcome: Result<ExitCode, Failure>) -> ExitCode {
        match (outcome, WRITE_FAILURE.get()) {
            (Err(failure), _) => self.fail(&failure),
            (Ok(_), Some(cause)) => self.fail(&Failure::new(OUTPUT_FAILED, cause)),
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

    /// Progress and advice, on stderr and only for people.
    pub fn note(self, text: &str) {
        if !self.json {
            self.tell(text);
        }
    }

    /// On stderr even with `--json`, for what someone has to act on before the command ends.
    pub fn tell(self, text: &str) {
        writeln!(std::io::stderr(), "{}", inert(text)).ok();
    }

    /// Only on a terminal that it fits.
    pub fn qr_code(self, text: &str) {
        let Some((columns, rows)) = screen().filter(|_| !self.json) else { return };
        if let Ok(code) = QrCode::with_error_correction_level(text, EcLevel::L) {
            let side = code.width() + 8;
            if side > columns || side / 2 > rows {
                return self.note(&format!("For a QR code, the window has to be {side} by {}.", side / 2));
            }
            // Black on white whatever the terminal's colours, as scanners expect.
            for line in code.render::<Dense1x2>().build().lines() {
                writeln!(std::io::stderr(), "\x1b[30;107m{line}\x1b[0m").ok();
            }
        }
    }

    pub fn fail(self, failure: &Failure) -> ExitCode {
        let is_on_stdout = self.json
            && failure.code != OUTPUT_FAILED
            && self.write(serde_json::json!({ "error": failure }), String::new).is_ok();
        if !is_on_stdout {
            self.tell(&format!("error: {}", failure.message));
        }
        failure.exit_status().into()
    }
}

pub fn status(is_success: bool) -> ExitCode {
    if is_success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Keeps lines and tabs, and defuses every other control character.
fn inert(text: &str) -> String {
    let line = |line: &str| line.split('\t').map(|part| printable(part, usize::MAX)).collect::<Vec<_>>().join("\t");
    text.lines().map(line).collect::<Vec<_>>().join("\n")
}

fn screen() -> Option<(usize, usize)> {
    terminal_size::terminal_size_of(std::io::stdout()).map(|(width, height)| (width.0.into(), height.0.into()))
}

/// Aligned columns, with those of numbers to the right and those that are empty left out. No cell can start a line of
/// its own, but on a terminal the last is wrapped to fit.
pub fn table<const N: usize>(heads: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| printable(&cell, 300))).collect();
    let shown: Vec<_> = (0..N).filter(|at| rows.iter().any(|row| !row[*at].is_empty())).collect();
    let is_numeric: [bool; N] = std::array::from_fn(|at| {
        rows.iter().all(|row| row[at].chars().all(|c| c.is_ascii_digit() || "+-.".contains(c)))
    });
    let rows: Vec<_> = [heads.map(str::to_owned)].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    let indent: usize = shown.iter().rev().skip(1).map(|at| widths[*at] + 2).sum();
    let room =
        screen().map(|(columns, _)| columns.saturating_sub(indent)).filter(|room| *room >= 16).unwrap_or(usize::MAX);
    let cell = |at: usize, text: &str| match widths[at] {
        width if is_numeric[at] => format!("{text:>width$}"),
        _ if shown.last() == Some(&at) => textwrap::wrap(text, room).join(&format!("\n{:indent$}", "")),
        width => format!("{text:width$}"),
    };
    let line = |row: &[String; N]| {
        shown.iter().map(|at| cell(*at, &row[*at])).collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn utc(unix_seconds: u64) -> String {
    let time = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(unix_seconds.min(LAST_TIME)));
    time.to_string().replace('T', " ").replace('Z', " UTC")
}

pub fn ago(seconds: u64) -> String {
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    let largest = units.into_iter().find(|(length, _)| seconds >= *length);
    largest.map_or("just now".into(), |(length, unit)| format!("{} ago", counted(seconds / length, unit)))
}
