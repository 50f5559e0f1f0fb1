//! Listing, finding and showing a home's surveys.

use std::time::Duration;

use earnest_node::surveys::{SurveyRecord, SurveySpending, SurveyStanding};
use earnest_protocol::requester::Requester;
use earnest_store::FileLock;
use schemars::JsonSchema;
use serde::Serialize;

use super::plan::{Plan, Runner};
use crate::{Cost, Error, ErrorCode, FailureCount, Home, Result, Survey, SurveyId, SurveyState, SurveyTotals};

/// How often a wait for a survey looks for what it is not told of.
const LOOK_EVERY: Duration = Duration::from_millis(200);

/// A list of surveys.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Surveys {
    /// The newest first.
    pub surveys: Vec<Survey>,
}

impl Home {
    /// Lists the newest surveys. One that is damaged is logged and passed over.
    pub fn surveys(&self, limit: u32) -> Result<Surveys> {
        let mut surveys = Vec::new();
        for id in self.node()?.store().survey_ids("", limit)? {
            surveys.extend(id.parse().and_then(|id| self.survey(id)).inspect_err(|error| tracing::warn!("{error}")));
        }
        Ok(Surveys { surveys })
    }

    /// The id of the one survey of this home that starts with these digits.
    pub fn find_survey(&self, digits: &str) -> Result<SurveyId> {
        let digits = digits.trim().to_lowercase();
        if digits.is_empty() {
            return Err(Error::usage("the id is empty"));
        }
        match &self.node()?.store().survey_ids(&digits, 2)?[..] {
            [id] => id.parse(),
            [] => Err(no_such_survey()),
            _ => Err(Error::usage("several surveys start with those digits; give more of them")),
        }
    }

    /// A survey as it stands.
    pub fn survey(&self, id: SurveyId) -> Result<Survey> {
        // Before the record is read, or a run that ends in between would look paused.
        let is_running = self.is_survey_running(id)?;
        let record = self.survey_record(id)?;
        let plan = Plan::of(&record)?;
        let state = match record.standing {
            SurveyStanding::Open if is_running => SurveyState::Running,
            SurveyStanding::Open => SurveyState::Paused,
            SurveyStanding::Stopped => SurveyState::Stopped,
            SurveyStanding::Finished => SurveyState::Finished,
        };
        let mut survey = Survey {
            survey_id: id,
            bid: plan.bid(),
            name: plan.name,
            created_at: record.created_at,
            state,
            reason: record.reason,
            columns: plan.columns,
            url_column: plan.url_column,
            picks: plan.picks,
            places: plan.places,
            list_rows: plan.list_rows.into(),
            format: plan.format,
            batched: plan.is_batched,
            most_cost: plan.limits.round,
            every: plan.every,
            budget: plan.budget,
            background: plan.runner == Runner::Server,
            rounds: record.round,
            next_round_at: record.next_round_at,
            totals: SurveyTotals::default(),
            cost: self.survey_cost(&record.id)?,
        };
        survey.totals = self.survey_totals(&survey, None)?;
        Ok(survey)
    }

    /// A survey once no round of it is being worked on, or the time is up. Something else has to run it.
    pub async fn await_survey(&self, id: SurveyId, time: Duration) -> Result<Survey> {
        let mut changes = self.node()?.store().watch();
        let resting = async {
            loop {
                let record = self.survey_record(id)?;
                if record.standing != SurveyStanding::Open || record.reason.is_some() || record.next_round_at.is_some()
                {
                    return Ok::<_, Error>(());
                }
                tokio::time::timeout(LOOK_EVERY, changes.changed()).await.ok();
            }
        };
        tokio::time::timeout(time, resting).await.unwrap_or(Ok(()))?;
        self.survey(id)
    }

    /// How the rows of one round stand, or those of all.
    pub fn survey_totals(&self, survey: &Survey, round: Option<u32>) -> Result<SurveyTotals> {
        let rounds = if round.is_some() { 1 } else { survey.rounds };
        let mut totals = SurveyTotals { rows: survey.rows_in_a_round() * u64::from(rounds), ..SurveyTotals::default() };
        for tally in self.node()?.store().survey_tallies(&survey.survey_id.to_string(), round)? {
            totals.changed += tally.changed;
            if tally.code.is_empty() {
                totals.proven += tally.rows;
            } else {
                totals.failed += tally.rows;
                totals.failures.push(FailureCount { code: tally.code, rows: tally.rows, reason: tally.reason });
            }
        }
        totals.pending = totals.rows.saturating_sub(totals.proven + totals.failed);
        Ok(totals)
    }

    pub(super) fn survey_record(&self, id: SurveyId) -> Result<SurveyRecord> {
        self.node()?.store().survey(&id.to_string())?.ok_or_else(no_such_survey)
    }

    pub(super) fn is_survey_running(&self, id: SurveyId) -> Result<bool> {
        let lock = self.survey_lock(id);
        Ok(lock.exists() && FileLock::is_held(&lock)?)
    }

    fn survey_cost(&self, id: &str) -> Result<Cost> {
        let node = self.node()?;
        let SurveySpending { settled: [mut worker, mut oracles, mut mint], unsettled } =
            node.store().survey_spending(id)?;
        for bounty in unsettled {
            let Ok(Some(requester)) = self.machine::<Requester>(bounty) else { continue };
            let cost = Cost::from(node.cost_of(&requester)?.unwrap_or_default());
            worker += cost.worker;
            oracles += cost.oracles;
            mint += cost.mint;
        }
        Ok(Cost { worker, oracles, mint, total: worker + oracles + mint })
    }
}

fn no_such_survey() -> Error {
    Error::new(ErrorCode::NoSuchSurvey, "this home has no survey with that id")
}
