//! `survey`: many pages into one table, and this home's surveys.

mod export;
mod run;
mod text;

use std::path::{Path, PathBuf};
use std::time::Duration;

use earnest_app::{BountyFields, Error, Home, NewSurvey, SurveyState};

use super::bounty_flags::{PageFlags, TermFlags};
use super::dry_run;
use crate::input;
use crate::output::{self, Outcome, Output};

#[derive(clap::Args)]
#[command(subcommand_negates_reqs = true)]
#[command(mut_arg("from", |flag| flag.help("Fetch each page from every one of these countries or networks, as in DE,BR")))]
#[command(mut_arg("dry_run", |flag| flag.help("Post nothing: check the list, and fetch its first page from this machine")))]
#[command(mut_arg("tries", |flag| flag.help("The most Workers that are hired for a page [default: 3]")))]
#[command(mut_arg("max_fee", |flag| flag.help("The most that each Oracle may charge for a page [default: a tenth of the bid]")))]
#[command(mut_arg("deadline", |flag| flag.help("The time allowed for a batch's quotes, and then again for its work [default: 25s and 10m]")))]
pub struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    /// A text file with one URL to a line, or a CSV with a `url` column; `-` is stdin
    #[arg(required = true)]
    list: Option<PathBuf>,
    /// The most that a Worker is paid for each page; fees come on top
    #[arg(long, value_name = "SATS", value_parser = clap::value_parser!(u64).range(1..), required_unless_present = "dry_run")]
    bid: Option<u64>,
    /// Write the table to this file, with each row's proof in a folder beside it
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Go through the list again after this time, as in 6h, and add each round to the table
    #[arg(long, value_name = "DURATION", value_parser = input::seconds, requires = "budget")]
    every: Option<u64>,
    /// The most that all rounds may cost together, with all fees and counting earlier runs
    #[arg(long, value_name = "SATS")]
    budget: Option<u64>,
    /// Store it and leave it to `earnest serve`, rather than run it here
    #[arg(long)]
    background: bool,
    /// Save each row's proof in this folder [default: beside the table]
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    #[command(flatten)]
    terms: TermFlags,
    #[command(flatten)]
    page: PageFlags,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List surveys, newest first
    List {
        /// How many at most
        #[arg(long, value_name = "COUNT", default_value = "50")]
        limit: u32,
    },
    /// Show what a survey has proven, what has failed and why, and what it has cost
    Show {
        /// The survey's id, or its first digits
        id: String,
    },
    /// Stop a survey for good, in whichever process it runs. Pages that are being fetched are still paid for
    Stop {
        /// The survey's id, or its first digits
        id: String,
    },
    /// Write a survey's table with all its rounds
    Export {
        /// The survey's id, or its first digits
        id: String,
        /// Write it to this file, with each row's proof in a folder beside it [default: stdout]
        #[arg(long, value_name = "FILE")]
        csv: Option<PathBuf>,
    },
}

impl Arguments {
    pub async fn run(mut self, home: &Home, output: Output) -> Outcome {
        if let Some(command) = self.command.take() {
            if self.list.is_some() || self.bid.is_some() || self.csv.is_some() || self.budget.is_some() {
                return Err(Error::usage("give either a list with its flags, or one of the commands with its own"));
            }
            return command.run(home, output).await;
        }
        let new = self.into_new_survey()?;
        if new.page.dry_run {
            let run = home.without_wallet().dry_run_survey(&new).await?;
            output.note(&format!(
                "The list has {}. Its first, as a bounty of its own:",
                output::counted(run.list_rows, "page")
            ));
            return dry_run::show(&run, &run.first_page, output);
        }
        run::run(new, home, output).await
    }

    fn into_new_survey(self) -> Result<NewSurvey, Error> {
        let list = self.list.unwrap_or_default();
        if list == Path::new("-") && self.page.reads_stdin() {
            return Err(Error::usage("the list and the secret headers cannot both come from stdin"));
        }
        if list.to_string_lossy().contains("://") && !list.exists() {
            return Err(Error::usage("a survey takes a file that lists pages. For one page, use `earnest ask`"));
        }
        Ok(NewSurvey {
            list,
            page: BountyFields { bid: self.bid, ..self.terms.into_fields(self.page)? },
            every: self.every,
            budget: self.budget,
            table: self.csv,
            proof_folder: self.save,
            is_for_the_server: self.background,
        })
    }
}

impl Command {
    async fn run(self, home: &Home, output: Output) -> Outcome {
        match self {
            Self::List { limit } => {
                let list = home.surveys(limit)?;
                output.succeed(&list, || text::table(&list.surveys))
            }
            Self::Show { id } => {
                let survey = home.survey(home.find_survey(&id)?)?;
                output.succeed(&survey, || text::describe(&survey))
            }
            Self::Stop { id } => {
                let id = home.find_survey(&id)?;
                output.note(match home.survey(id)?.state {
                    SurveyState::Finished | SurveyState::Stopped => "It has already ended.",
                    _ => "Stopping. Batches that Workers have begun are seen to their end.",
                });
                let survey = home.stop_survey(id, Duration::MAX).await?;
                output.succeed(&survey, || text::describe(&survey))
            }
            Self::Export { id, csv } => export::run(home.find_survey(&id)?, csv, home, output).await,
        }
    }
}
