//! Surveys under a server: storing them for a program or an agent, and running them for as long as the server does.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use earnest_node::IdempotentCall;
use earnest_node::surveys::{SurveyIdentity, SurveyStanding};
use earnest_store::FileLock;
use nostr::PublicKey;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::new_survey::{CheckedSurvey, has_secret_headers, with_url};
use super::plan::{Plan, Runner};
use super::run::Context;
use crate::bounties::key_under_budget;
use crate::{Allowance, BountyFields, Error, ErrorCode, Home, Result};
use crate::{Survey, SurveyDryRun, SurveyFields, SurveyId, SurveyPreview, SurveyRun};

/// How often to look for surveys that another process has stored or let go.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A survey that has failed is run again after this time, which doubles with each failure up to the longest.
const FIRST_PAUSE: Duration = Duration::from_secs(15);
const LONGEST_PAUSE: Duration = Duration::from_secs(15 * 60);

/// Runs one server's surveys until it is dropped, also those that a killed server has left. It needs
/// [`Home::run_in_background`] to drive their bounties.
pub struct SurveyService {
    shared: Arc<Shared>,
    _looking: AbortOnDropHandle<()>,
}

struct Shared {
    home: Home,
    client: Client,
    runs: Mutex<HashMap<SurveyId, Run>>,
}

/// Who asks a server for surveys.
enum Client {
    /// The home's owner, with the Oracles for a survey that names none.
    Owner(Vec<PublicKey>),
    Agent(Allowance),
}

/// The latest run of a survey.
struct Run {
    task: AbortOnDropHandle<()>,
    pause: Duration,
    not_again_before: Instant,
}

impl Home {
    /// Runs the surveys that are left to the home's server. `usual_oracles` judge those that name none.
    pub fn serve_surveys(&self, usual_oracles: Vec<PublicKey>) -> SurveyService {
        SurveyService::start(self, Client::Owner(usual_oracles))
    }

    /// Runs an agent's surveys, which are charged to its budget.
    pub fn serve_surveys_within(&self, allowance: Allowance) -> SurveyService {
        SurveyService::start(self, Client::Agent(allowance))
    }
}

impl SurveyService {
    fn start(home: &Home, client: Client) -> Self {
        let shared = Arc::new(Shared { home: home.clone(), client, runs: Mutex::default() });
        Self { _looking: AbortOnDropHandle::new(tokio::spawn(shared.clone().keep_looking())), shared }
    }

    /// Checks, stores and starts a survey. A repeat under the same key makes no second one.
    pub async fn post(&self, fields: &SurveyFields, idempotency_key: Option<String>) -> Result<Survey> {
        let Shared { home, client, .. } = &*self.shared;
        let runner = client.runner()?;
        let key = idempotency_key.map(|key| match &runner {
            Runner::Agent(budget) => key_under_budget(budget, &key),
            _ => key,
        });
        let call = key.map(|key| IdempotentCall::new(key, &("survey", fields))).transpose()?;
        let store = home.node_with_relays()?.store();
        // Before any check, as the first call may have taken the last money.
        if let Some(call) = &call
            && let Some(earlier) = store.decision(call)?
        {
            return home.survey(earlier);
        }

        let checked = self.check(fields).await?;
        if let Client::Agent(allowance) = client {
            let left = home.budget_left(allowance)?;
            if checked.plan.limits.round > left {
                let why = format!(
                    "the survey may cost {} sats, and {left} are left of the budget",
                    checked.plan.limits.round
                );
                return Err(Error::new(ErrorCode::OverBudget, why));
            }
        }
        let id = home.store_survey(&checked, call.as_ref().map_or(SurveyIdentity::Unique, SurveyIdentity::Call))?;
        self.shared.take_up(id)?;
        home.survey(id)
    }

    /// Makes the checks of [`Self::post`], and gives the most that the survey can cost. It stores and spends nothing.
    pub async fn preview(&self, fields: &SurveyFields) -> Result<SurveyPreview> {
        Ok(SurveyPreview::of(self.check(fields).await?))
    }

    async fn check(&self, fields: &SurveyFields) -> Result<CheckedSurvey> {
        let Shared { home, client, .. } = &*self.shared;
        client.check(fields)?;
        let parse = |page: &BountyFields| match client {
            Client::Owner(oracles) => page.parse(&home.usual_oracles(oracles)?),
            Client::Agent(allowance) => home.with_usual_oracles(allowance)?.admit(page),
        };
        let schedule = (fields.every, fields.budget);
        let mut checked = home.check_survey(fields.name.clone(), fields.read_list()?, &fields.page, schedule, parse)?;
        checked.plan.runner = client.runner()?;
        checked.plan.limits = home.cost_limits(&checked).await?;
        Ok(checked)
    }

    /// Reads a survey's list, and tries its first page from this machine. It stores and spends nothing.
    pub async fn dry_run(&self, fields: &SurveyFields) -> Result<SurveyDryRun> {
        let home = &self.shared.home;
        let list = fields.read_list()?;
        let page = with_url(&fields.page, &list.rows[0].url)?;
        let first_page = match &self.shared.client {
            Client::Owner(oracles) => home.dry_run(&page, oracles).await?,
            Client::Agent(allowance) => home.dry_run_within(&home.with_usual_oracles(allowance)?, &page).await?,
        };
        Ok(SurveyDryRun { list_rows: list.rows.len() as u64, first_page })
    }

    /// Refuses a survey that this server's client may not see. An agent sees only those of its own budget.
    pub fn check_access(&self, id: SurveyId) -> Result<()> {
        let runner = Plan::of(&self.shared.home.survey_record(id)?)?.runner;
        match &self.shared.client {
            Client::Agent(_) if self.shared.client.runner().ok() != Some(runner) => {
                Err(Error::new(ErrorCode::NoSuchSurvey, "no survey with that id was made under this budget"))
            }
            _ => Ok(()),
        }
    }
}

impl Client {
    fn runner(&self) -> Result<Runner> {
        match self {
            Self::Owner(_) => Ok(Runner::Server),
            Self::Agent(allowance) => Ok(Runner::Agent(allowance.budget_to_spend()?.name.clone())),
        }
    }

    fn check(&self, fields: &SurveyFields) -> Result<()> {
        if has_secret_headers(&fields.page) {
            return Err(Error::usage("secret headers are never stored, so only `earnest survey` takes them"));
        }
        if matches!(self, Self::Agent(_)) && (fields.every.is_some() || fields.budget.is_some()) {
            return Err(Error::usage("only the user can give `every` and `budget`, with `earnest survey`"));
        }
        Ok(())
    }
}

impl Shared {
    async fn keep_looking(self: Arc<Self>) {
        loop {
            let unfinished = self.home.node().and_then(|node| Ok(node.store().unfinished_surveys()?));
            let ids: Vec<_> = unfinished.unwrap_or_default().iter().filter_map(|id| id.parse().ok()).collect();
            self.runs.lock().retain(|id, run| ids.contains(id) || !run.task.is_finished());
            for id in ids {
                if let Err(error) = self.take_up(id) {
                    tracing::debug!("survey {id:.8}: {error}");
                }
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// Runs a survey if it is this server's, unless it is running or has just failed.
    fn take_up(&self, id: SurveyId) -> Result<()> {
        let mut runs = self.runs.lock();
        let last_run = runs.get(&id);
        if last_run.is_some_and(|run| !run.task.is_finished()) {
            return Ok(());
        }
        let record = self.home.survey_record(id)?;
        let plan = Plan::of(&record)?;
        let is_stopped = record.standing == SurveyStanding::Stopped;
        if !is_stopped && self.client.runner().ok().as_ref() != Some(&plan.runner) {
            return Ok(());
        }
        // A new budget clears the reason, and so ends the pause.
        let failed_run = last_run.filter(|_| record.reason.is_some() || is_stopped);
        if failed_run.is_some_and(|run| Instant::now() < run.not_again_before) {
            return Ok(());
        }
        let pause = failed_run.map_or(FIRST_PAUSE, |run| (run.pause * 2).min(LONGEST_PAUSE));
        let Some(claim) = FileLock::try_acquire(&self.home.survey_lock(id))? else { return Ok(()) };
        let allowance = if let Client::Agent(allowance) = &self.client { Some(allowance.clone()) } else { None };
        let run = SurveyRun::new(Context::new(&self.home, id, plan, allowance), claim, None);
        let task = AbortOnDropHandle::new(tokio::spawn(run_to_its_end(run)));
        runs.insert(id, Run { task, pause, not_again_before: Instant::now() + pause });
        Ok(())
    }
}

async fn run_to_its_end(mut run: SurveyRun) {
    loop {
        match run.next_round(|_| {}).await {
            Ok(Some(_)) => {}
            Ok(None) => return,
            Err(error) => return tracing::warn!("survey {:.8} is paused: {error}", run.id()),
        }
    }
}
