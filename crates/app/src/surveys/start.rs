//! Starting a survey from a file, going on with it or its budget, and stopping it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use earnest_node::surveys::{SurveyIdentity, SurveyStanding};
use earnest_store::FileLock;

use super::list::{self, MAX_LIST_BYTES, PageList};
use super::new_survey::{check_schedule, has_secret_headers, with_url};
use super::plan::{Plan, Runner};
use super::run::Context;
use super::table_file::{self, TableFile};
use crate::{DryRun, Error, ErrorCode, Home, NewSurvey, Result, Survey, SurveyId, SurveyRun, input};

/// Whoever shows a survey holds its lock for a moment, to see whether it is running.
const WAIT_FOR_THE_LOCK: Duration = Duration::from_secs(1);

/// A survey that is stored and can be run. No money has moved for it in this process.
#[non_exhaustive]
pub struct StartedSurvey {
    /// The survey as it stands.
    pub survey: Survey,
    /// Whether it is an unfinished one with the same list and terms, which goes on where it was.
    pub is_resumed: bool,
    /// The earlier survey whose table is in the file that this one will write.
    pub replaces_table_of: Option<SurveyId>,
    /// What runs it, unless it is left to the server.
    pub run: Option<SurveyRun>,
}

/// A survey's first page as this machine gets it, and the size of the whole.
#[derive(Debug, serde::Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct SurveyDryRun {
    /// The rows of the list, all of which can be read.
    pub list_rows: u64,
    /// What a bounty for the first of them would bring.
    #[serde(flatten)]
    pub first_page: DryRun,
}

impl Home {
    /// Checks and stores a survey, or takes up the unfinished one that has the same list and terms. That one then has
    /// the budget and the files that are given here.
    pub async fn start_survey(&self, new: NewSurvey) -> Result<StartedSurvey> {
        if new.is_for_the_server && has_secret_headers(&new.page) {
            return Err(Error::usage("secret headers are never stored, so a survey with them runs in the foreground"));
        }
        let oracles = self.usual_oracles(&input::keys(&new.page.oracles)?)?;
        let name = new.list.file_name().filter(|name| *name != "-").map(|name| name.to_string_lossy().into_owned());
        let schedule = (new.every, new.budget);
        let mut checked =
            self.check_survey(name, read_list(&new.list)?, &new.page, schedule, |page| page.parse(&oracles))?;
        checked.plan.runner = if new.is_for_the_server { Runner::Server } else { Runner::Foreground };
        checked.plan.table = new.table.as_deref().map(|table| table_path(table, &new.list)).transpose()?;
        checked.plan.proof_folder = new.proof_folder.as_deref().map(usable_folder).transpose()?;

        let node = self.node_with_relays()?;
        let fingerprint = checked.fingerprint(&new.page);
        let earlier: Option<SurveyId> = node.store().open_survey_with(fingerprint)?.map(|id| id.parse()).transpose()?;
        let replaces_table_of = match &checked.plan.table {
            Some(path) => TableFile::new(self, path, &checked.plan).check(earlier)?,
            None => None,
        };
        let id = match earlier {
            Some(id) => id,
            None => {
                checked.plan.limits = self.cost_limits(&checked).await?;
                self.store_survey(&checked, SurveyIdentity::Fingerprint(fingerprint))?
            }
        };

        let already_running = || {
            let why = format!("survey {id:.8} has the same list and terms, and another process is running it");
            Error::new(ErrorCode::AlreadyRunning, why)
        };
        let claim =
            tokio::time::timeout(WAIT_FOR_THE_LOCK, self.claim_survey(id)).await.map_err(|_| already_running())??;
        let plan = Plan { limits: Plan::of(&self.survey_record(id)?)?.limits, ..checked.plan };
        node.store().set_survey_plan(&id.to_string(), &plan.to_json()?)?;
        let run = if new.is_for_the_server {
            drop(claim);
            None
        } else {
            Some(SurveyRun::new(Context::new(self, id, plan, None), claim, Some(node.drive_own_bounties())))
        };
        Ok(StartedSurvey { survey: self.survey(id)?, is_resumed: earlier.is_some(), replaces_table_of, run })
    }

    /// Reads a survey's list, and tries its first page as [`Home::dry_run`] does. It stores and spends nothing.
    pub async fn dry_run_survey(&self, new: &NewSurvey) -> Result<SurveyDryRun> {
        let list = read_list(&new.list)?;
        let first_page = self.dry_run(&with_url(&new.page, &list.rows[0].url)?, &[]).await?;
        Ok(SurveyDryRun { list_rows: list.rows.len() as u64, first_page })
    }

    /// Gives a paused survey that is left to the server another budget for all its rounds. The server then goes on with it.
    pub async fn set_survey_budget(&self, id: SurveyId, budget: u64) -> Result<Survey> {
        let not_possible = |why| Error::new(ErrorCode::NotPossible, why);
        // An unknown id gets no lock file.
        self.survey_record(id)?;
        let claim = tokio::time::timeout(WAIT_FOR_THE_LOCK, self.claim_survey(id)).await;
        let claim =
            claim.map_err(|_| not_possible("the survey is running, and takes a budget only while it is paused"))??;
        let record = self.survey_record(id)?;
        let plan = Plan::of(&record)?;
        if record.standing != SurveyStanding::Open {
            return Err(not_possible("the survey is over"));
        }
        if plan.runner != Runner::Server {
            return Err(not_possible("the survey has the budget of the command or the model that runs it"));
        }
        check_schedule(plan.every, Some(budget))?;
        let plan = Plan { budget: Some(budget), ..plan };
        self.node()?.store().set_survey_plan(&record.id, &plan.to_json()?)?;
        drop(claim);
        self.survey(id)
    }

    /// Stops a survey for good, in whichever process it runs. Batches that an Oracle has accepted are seen to their end,
    /// for up to `patience`. A server or a further call takes in those that last longer.
    pub async fn stop_survey(&self, id: SurveyId, patience: Duration) -> Result<Survey> {
        let node = self.node()?;
        let record = self.survey_record(id)?;
        node.store().close_survey(&record.id, SurveyStanding::Stopped)?;
        let winding_up = async {
            let claim = self.claim_survey(id).await?;
            if node.store().unfinished_batches(&record.id)?.is_empty() {
                return Ok(None);
            }
            let survey = Context::new(self, id, Plan::of(&record)?, None);
            SurveyRun::new(survey, claim, Some(node.drive_own_bounties())).next_round(|_| {}).await
        };
        tokio::time::timeout(patience, winding_up).await.unwrap_or(Ok(None))?;
        self.survey(id)
    }

    async fn claim_survey(&self, id: SurveyId) -> Result<FileLock> {
        Ok(FileLock::acquire(&self.survey_lock(id)).await?)
    }

    /// The file that is locked by the process that runs a survey.
    pub(super) fn survey_lock(&self, id: SurveyId) -> PathBuf {
        self.folder().join("locks").join(format!("survey-{id}.lock"))
    }
}

fn read_list(file: &Path) -> Result<PageList> {
    list::read(&input::read_bytes(file, MAX_LIST_BYTES)?)
}

fn table_path(table: &Path, list: &Path) -> Result<PathBuf> {
    let table = table_file::resolve(table)?;
    if list.canonicalize().is_ok_and(|list| list == table) {
        return Err(Error::usage("the table would replace the list; give it another name"));
    }
    Ok(table)
}

fn usable_folder(folder: &Path) -> Result<PathBuf> {
    crate::create_evidence_folder(folder)?;
    tempfile::tempfile_in(folder).and_then(|_| folder.canonicalize()).map_err(Error::file(folder))
}
