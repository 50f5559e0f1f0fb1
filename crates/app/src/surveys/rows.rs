//! Reading a survey's rows in the list's order, a few at a time, and one row's proof.

use earnest_node::surveys::{ListRecord, PageRecord};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::plan::{Plan, damaged};
use crate::bounties::BatchPage;
use crate::{
    Answer, BountyId, Error, ErrorCode, Home, Result, RowOutcome, RowProof, RowState, Survey, SurveyId, SurveyRow,
};

const LIST_ROWS_AT_ONCE: u64 = 250;
const USUAL_LIMIT: usize = 100;
const HIGHEST_LIMIT: usize = 1000;

/// Which rows of a survey to give.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RowRange {
    /// The round. By default the latest.
    pub round: Option<u32>,
    /// How many of its rows to pass over.
    #[serde(default)]
    pub offset: u64,
    /// How many to give. By default 100, and 1000 at most.
    pub limit: Option<usize>,
}

/// Some rows of one round.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SurveyRows {
    /// The rows in the list's order.
    pub rows: Vec<SurveyRow>,
    /// The offset of the rows that follow, if any do.
    pub next_offset: Option<u64>,
}

impl Home {
    /// The rows of one round in the list's order. Their `proof` is a path of the HTTP API.
    pub fn survey_rows<'a>(&'a self, survey: &'a Survey, round: u32) -> impl Iterator<Item = Result<SurveyRow>> + 'a {
        self.rows_from(survey, round, 0, |row, id, _| self.proof_href(survey, row, id))
    }

    /// Some rows of one round, for a caller that goes through them in parts.
    pub fn some_survey_rows(&self, id: SurveyId, range: &RowRange) -> Result<SurveyRows> {
        let survey = self.survey(id)?;
        let round = survey.round_or_latest(range.round)?;
        let limit = range.limit.unwrap_or(USUAL_LIMIT).min(HIGHEST_LIMIT);
        let all = self.rows_from(&survey, round, range.offset, |row, id, _| self.proof_href(&survey, row, id));
        let rows: Vec<_> = all.take(limit).try_collect()?;
        let next_offset = range.offset.saturating_add(rows.len() as u64);
        Ok(SurveyRows { rows, next_offset: (next_offset < survey.rows_in_a_round()).then_some(next_offset) })
    }

    /// The proof of one row, by its round and its number there. It is checked again here.
    pub async fn survey_proof(&self, id: SurveyId, round: u32, row: u64) -> Result<RowProof> {
        let no_proof = || Error::new(ErrorCode::NoSuchFile, "that row has no proof, or its bounty has been forgotten");
        let plan = Plan::of(&self.survey_record(id)?)?;
        let store = self.node()?.store();
        let index = row.checked_sub(1).and_then(|index| u32::try_from(index).ok()).ok_or_else(no_proof)?;
        let listed = store.survey_list(&id.to_string(), index / plan.place_count(), 1)?.pop().ok_or_else(no_proof)?;
        let page = store.survey_page(&id.to_string(), round, listed.page, index % plan.place_count())?;
        let (query_id, position) = page.and_then(|page| page.bounty.zip(page.position)).ok_or_else(no_proof)?;
        if !store.has_asked(query_id)? {
            return Err(no_proof());
        }
        let answer = if plan.is_batched {
            let Some(BatchPage::Paid { answer, .. }) = self.batch_page(query_id, position as usize).await? else {
                return Err(no_proof());
            };
            *answer
        } else {
            self.bounty(query_id).await?.answer
        };
        Ok(RowProof { bytes: proof_of(&answer).ok_or_else(no_proof)?.to_vec(), format: plan.format, query_id, answer })
    }

    /// The rows of a round after the first `offset`. `locate` gives a proven row's `proof`, from its bounty and its
    /// position there.
    pub(super) fn rows_from<'a>(
        &'a self,
        survey: &'a Survey,
        round: u32,
        offset: u64,
        locate: impl Fn(&SurveyRow, BountyId, u32) -> Option<String> + 'a,
    ) -> impl Iterator<Item = Result<SurveyRow>> + 'a {
        let places = survey.rows_of_a_page() as u64;
        let read_part = move |first: u64| {
            let store = self.node()?.store();
            let id = survey.survey_id.to_string();
            let mut rows = Vec::new();
            for listed in store.survey_list(&id, first as u32, LIST_ROWS_AT_ONCE as u32)? {
                for place in 0..places {
                    let mut row = pending_row(survey, round, &listed, place);
                    if let Some(page) = store.survey_page(&id, round, listed.page, place as u32)? {
                        fill_in(&mut row, &page, listed.page == listed.number).map_err(|_| damaged(&id))?;
                        row.proof = page.bounty.zip(page.position).and_then(|(bounty, at)| locate(&row, bounty, at));
                    }
                    rows.push(row);
                }
            }
            Ok(rows)
        };
        let parts = (offset / places..survey.list_rows).step_by(LIST_ROWS_AT_ONCE as usize).map(read_part);
        parts.flatten_ok().filter_ok(move |row| row.row > offset)
    }

    pub(super) fn proof_href(&self, survey: &Survey, row: &SurveyRow, bounty: BountyId) -> Option<String> {
        let is_stored = self.node().ok()?.store().has_asked(bounty).ok()?;
        is_stored.then(|| format!("/api/v1/surveys/{}/rounds/{}/rows/{}/proof", survey.survey_id, row.round, row.row))
    }
}

/// The proof of a proven answer. Under a quorum it is that of one of the Oracles that agree.
pub(super) fn proof_of(answer: &Answer) -> Option<&[u8]> {
    answer.source.proven()?.evidence.presentation.as_deref()
}

fn pending_row(survey: &Survey, round: u32, listed: &ListRecord, place: u64) -> SurveyRow {
    SurveyRow {
        round,
        row: u64::from(listed.number) * survey.rows_of_a_page() as u64 + place + 1,
        line: listed.line,
        cells: listed.cells.clone(),
        url: listed.url.clone(),
        from: survey.places.get(place as usize).cloned(),
        state: RowState::Pending,
        outcome: RowOutcome::default(),
        cost: 0,
        query_id: None,
        position: None,
        proof: None,
    }
}

fn fill_in(row: &mut SurveyRow, page: &PageRecord, is_first_with_its_url: bool) -> serde_json::Result<()> {
    row.outcome = serde_json::from_str(&page.outcome)?;
    row.state = if page.position.is_some() { RowState::Proven } else { RowState::Failed };
    row.cost = if is_first_with_its_url { page.sats } else { 0 };
    row.query_id = page.bounty;
    row.position = page.position;
    Ok(())
}
