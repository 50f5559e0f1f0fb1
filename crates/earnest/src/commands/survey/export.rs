//! A survey's rows as a CSV file, or on stdout as CSV or as lines of JSON.

use std::io::{ErrorKind, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use earnest_app::{Error, ErrorCode, Home, Survey, SurveyId, SurveyRow, SurveyTable};

use super::text;
use crate::output::{self, Outcome, Output};

/// A row that says which survey it belongs to.
#[derive(serde::Serialize)]
struct Line {
    survey_id: SurveyId,
    #[serde(flatten)]
    row: SurveyRow,
}

pub async fn run(id: SurveyId, file: Option<PathBuf>, home: &Home, output: Output) -> Outcome {
    if let Some(file) = file.filter(|file| file != Path::new("-")) {
        let saved = home.export_survey(id, &file).await?;
        if let Some(earlier) = saved.replaces_table_of {
            output.note(&text::replaced(&file, earlier));
        }
        return output
            .succeed(&saved, || format!("Wrote {} to {}.", output::counted(saved.rows, "row"), file.display()));
    }
    let survey = home.survey(id)?;
    if output.json {
        for round in 1..=survey.rounds {
            print_json(&survey, round, home, output).await?;
        }
    } else if std::io::stdout().is_terminal() {
        // Through `Output`, which keeps a cell from steering the terminal.
        let mut table = Vec::new();
        write_csv(&survey, home, &mut table).await?;
        output.show((), || String::from_utf8_lossy(&table).into_owned());
    } else {
        write_csv(&survey, home, std::io::stdout()).await?;
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn print_json(survey: &Survey, round: u32, home: &Home, output: Output) -> Result<(), Error> {
    for row in home.survey_rows_with_files(survey, round).await? {
        output.show(Line { survey_id: survey.survey_id, row: row? }, String::new);
    }
    Ok(())
}

async fn write_csv(survey: &Survey, home: &Home, out: impl Write) -> Result<(), Error> {
    let mut table = match SurveyTable::for_a_pipe(survey, out) {
        Ok(table) => table,
        Err(error) => return unless_closed(error),
    };
    for round in 1..=survey.rounds {
        for row in home.survey_rows_with_files(survey, round).await? {
            if let Err(error) = table.write_row(&row?) {
                return unless_closed(error);
            }
        }
    }
    table.flush().or_else(unless_closed)
}

/// A reader that has gone away has had all that it wants, as with `| head`.
fn unless_closed(error: std::io::Error) -> Result<(), Error> {
    if error.kind() == ErrorKind::BrokenPipe {
        return Ok(());
    }
    Err(Error::new(ErrorCode::OutputFailed, format!("the output could not be written ({error})")))
}
