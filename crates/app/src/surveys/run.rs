//! Running a survey from round to round. One process at a time does, which a file lock sees to.

use std::time::Duration;

use earnest_node::surveys::{SurveyRecord, SurveyStanding};
use earnest_store::FileLock;
use nostr::Timestamp;
use url::Url;

use super::plan::{Plan, Runner};
use super::proof_folder::ProofFolder;
use super::round::{Round, RoundEnd};
use super::schedule::next_round_at;
use super::table_file::TableFile;
use crate::{Allowance, Background, BountyId, Budget, Error, ErrorCode, Home, Result, SurveyId};

/// How often a survey that waits looks at the clock, which may have jumped, and for a stop.
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// How long a later round of a schedule waits before it tries again to get past an outage.
const WAIT_AFTER_AN_OUTAGE: u64 = 60;

/// What a survey does while it runs.
#[derive(Debug)]
#[non_exhaustive]
pub enum SurveyProgress<'a> {
    /// So many of a round's rows have ended.
    Rows {
        /// The round.
        round: u32,
        /// Its rows that are proven or have failed.
        ended: u64,
    },
    /// A batch has failed and its money is still locked. Its pages wait for that, lest they be paid twice.
    AwaitingMoney {
        /// The batch's bounty.
        query_id: BountyId,
        /// When the money can be taken back at the latest.
        refund_at: u64,
    },
    /// A later round of a schedule cannot go on for this cause, and will try again.
    HeldUp(&'a Error),
    /// The next round begins at this time.
    Waiting(u64),
}

/// A survey that this process runs. Dropping it pauses the survey, which is as safe as a kill.
pub struct SurveyRun {
    survey: Context,
    /// Whether the present round is over and has been given to the caller.
    has_given_round: bool,
    _claim: FileLock,
    _bounties: Option<Background>,
}

/// What all rounds of a run share.
pub(super) struct Context {
    pub home: Home,
    pub id: SurveyId,
    /// The id as the store takes it.
    pub key: String,
    pub plan: Plan,
    /// What the user allows, if an agent has asked for the survey.
    pub allowance: Option<Allowance>,
    /// Where proofs are saved as they come, if anywhere.
    pub proof_folder: Option<ProofFolder>,
}

impl SurveyRun {
    /// `bounties` drives the survey's bounties, unless something else in the process does.
    pub(super) fn new(survey: Context, claim: FileLock, bounties: Option<Background>) -> Self {
        Self { survey, has_given_round: false, _claim: claim, _bounties: bounties }
    }

    /// The survey's id.
    pub fn id(&self) -> SurveyId {
        self.survey.id
    }

    /// Waits for the next round's time, runs it, writes the table and gives the round's number. It gives `None` once
    /// the survey is finished or stopped. After an error the survey is paused, and can be run again.
    ///
    /// A round counts as over only at the next call, so a kill while the caller shows it loses nothing.
    pub async fn next_round(&mut self, mut tell: impl FnMut(SurveyProgress) + Send) -> Result<Option<u32>> {
        let outcome = self.advance(&mut tell).await;
        if let Err(error) = &outcome {
            self.survey.home.node()?.store().set_survey_reason(&self.survey.key, Some(&error.message)).ok();
            self.write_table().await.ok();
        }
        outcome
    }

    /// Brings the survey's table up to date, if it has one. Rows that have yet to end are in it as pending.
    pub async fn write_table(&self) -> Result<()> {
        let Context { home, id, plan, .. } = &self.survey;
        match &plan.table {
            Some(path) => TableFile::new(home, path, plan).update(*id).await,
            None => Ok(()),
        }
    }

    async fn advance(&mut self, tell: &mut (impl FnMut(SurveyProgress) + Send)) -> Result<Option<u32>> {
        if std::mem::take(&mut self.has_given_round) {
            self.survey.close_round()?;
        }
        let store = self.survey.home.node()?.store();
        loop {
            let record = self.survey.record()?;
            if record.standing == SurveyStanding::Finished {
                return Ok(None);
            }
            if let Some(time) = record.next_round_at {
                self.survey.check_budget_for_a_round(&record)?;
                store.set_survey_reason(&record.id, None)?;
                tell(SurveyProgress::Waiting(time));
                self.survey.wait_until(time).await?;
                store.begin_round(&record.id, Timestamp::now().as_secs())?;
                continue;
            }
            store.set_survey_reason(&record.id, None)?;
            match Round::load(&self.survey, record.round)?.run(tell).await {
                Ok(end) => {
                    self.write_table().await?;
                    self.has_given_round = end == RoundEnd::Complete;
                    return Ok(self.has_given_round.then_some(record.round));
                }
                // The first round has shown that the terms can be met, so this is likely to pass.
                Err(error) if error.code == ErrorCode::SurveyPaused && record.round > 1 => {
                    store.set_survey_reason(&record.id, Some(&error.message))?;
                    tell(SurveyProgress::HeldUp(&error));
                    let pause = WAIT_AFTER_AN_OUTAGE.min(self.survey.plan.every.unwrap_or(u64::MAX));
                    self.survey.wait_until(Timestamp::now().as_secs() + pause).await?;
                }
                Err(error) => return Err(error),
            }
        }
    }
}

impl Context {
    pub(super) fn new(home: &Home, id: SurveyId, plan: Plan, allowance: Option<Allowance>) -> Self {
        let proof_folder = match (&plan.table, &plan.proof_folder) {
            (Some(table), _) => Some(ProofFolder::for_a_table(table, &plan)),
            (None, Some(_)) => Some(ProofFolder::without_a_table(home, &plan)),
            (None, None) => None,
        };
        Self { home: home.clone(), id, key: id.to_string(), plan, allowance, proof_folder }
    }

    pub(super) fn record(&self) -> Result<SurveyRecord> {
        self.home.survey_record(self.id)
    }

    /// The budget that the survey's bounties are charged to.
    pub(super) fn budget(&self) -> Budget {
        if let Runner::Agent(name) = &self.plan.runner {
            let of_the_agent = self.allowance.as_ref().and_then(|allowance| allowance.budget.as_ref());
            return Budget { name: name.clone(), sats: of_the_agent.map_or(0, |budget| budget.sats) };
        }
        Budget { name: format!("survey {}", self.id), sats: self.plan.budget.unwrap_or(self.plan.limits.round) }
    }

    /// Refuses an agent's page once the user has dropped one of the survey's Oracles.
    pub(super) fn check_allowance(&self, url: &Url) -> Result<()> {
        let Some(allowance) = &self.allowance else { return Ok(()) };
        self.home.with_usual_oracles(allowance)?.admit(&self.plan.page_fields(url, 0)).map(drop)
    }

    fn close_round(&self) -> Result<()> {
        let store = self.home.node()?.store();
        let Some(every) = self.plan.every else { return Ok(store.close_survey(&self.key, SurveyStanding::Finished)?) };
        let record = self.record()?;
        let next = next_round_at(record.created_at, every, record.round_began_at, Timestamp::now().as_secs());
        Ok(store.end_round(&self.key, next)?)
    }

    /// A round that would run out of money halfway is not begun. Its last batch needs room for more than it will cost.
    fn check_budget_for_a_round(&self, record: &SurveyRecord) -> Result<()> {
        let budget = self.budget();
        let left = self.home.left_of(&budget)?;
        let usual_cost = (budget.sats - left).div_ceil(record.round.into());
        let reserve = self.plan.limits.least_fees;
        if left >= usual_cost.saturating_add(reserve) {
            return Ok(());
        }
        let why = format!(
            "{left} sats are left of the budget of {}, and a round takes about {usual_cost}, with {reserve} more kept for the highest fees",
            budget.sats
        );
        Err(Error::new(ErrorCode::OverBudget, why))
    }

    /// Waits by the calendar, which unlike a timer goes on while the machine sleeps. A stop ends the wait.
    async fn wait_until(&self, time: u64) -> Result<()> {
        while Timestamp::now().as_secs() < time && self.record()?.standing == SurveyStanding::Open {
            tokio::time::sleep(LOOK_EVERY).await;
        }
        Ok(())
    }
}
