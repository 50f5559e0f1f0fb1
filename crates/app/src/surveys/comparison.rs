//! A round as pages by places, with what differs between the places.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{Home, Result, RowOutcome, RowState, Survey, SurveyId, SurveyRow, SurveyTotals};

const USUAL_LIMIT: usize = 50;
const HIGHEST_LIMIT: usize = 500;
/// The most rows that one call looks through for those that pass its filter, so that no call takes long.
const MOST_ROWS_READ: usize = 4000;

/// Which pages of a survey to give.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PageRange {
    /// The round. By default the latest.
    pub round: Option<u32>,
    /// How many rows of the list to pass over.
    #[serde(default)]
    pub offset: u64,
    /// How many pages to give. By default 50, and 500 at most.
    pub limit: Option<usize>,
    /// Give only such pages.
    pub only: Option<PageFilter>,
}

/// A kind of page that is worth a look.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PageFilter {
    /// Its proven answers are not all alike.
    Differs,
    /// It has failed from some place.
    Failed,
    /// From some place it differs from the round before.
    Changed,
}

/// Some pages of one round.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ComparedPages {
    /// The round.
    pub round: u32,
    /// How all rows of that round stand.
    pub totals: SurveyTotals,
    /// The pages in the list's order. With `only` there can be few or none although more follow.
    pub pages: Vec<ComparedPage>,
    /// The offset at which to go on, unless the list has ended.
    pub next_offset: Option<u64>,
}

/// One row of the list, with a cell for each place.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ComparedPage {
    /// The page that was asked for.
    pub url: Url,
    /// The line of the list on which its row begins.
    pub line: u64,
    /// One for each of the survey's places, in their order.
    pub cells: Vec<ComparedRow>,
    /// What stands out most about it.
    pub finding: PageFinding,
}

/// What stands out about a page, from the most to the least notable.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PageFinding {
    /// Its proven answers are not all alike.
    Differs,
    /// It was proven from one place and failed from another, which may be the site's doing or a Worker's.
    PartlyFailed,
    /// It has failed, and is proven from nowhere.
    Failed,
    /// It differs from the round before.
    Changed,
    /// None of those.
    Nothing,
}

/// One page from one place.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ComparedRow {
    /// Its row of the table.
    pub row: SurveyRow,
    /// In what it is not the same as in most places.
    pub odd: Vec<Aspect>,
}

/// Something that places are compared by.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(tag = "kind", content = "name", rename_all = "snake_case")]
pub enum Aspect {
    /// The HTTP status.
    Status,
    /// The body, in a survey with no picks.
    Body,
    /// The value of the pick of this name.
    Pick(String),
}

impl Home {
    /// Some pages of one round, each with its places side by side.
    pub fn compare_survey(&self, id: SurveyId, range: &PageRange) -> Result<ComparedPages> {
        let survey = self.survey(id)?;
        let round = survey.round_or_latest(range.round)?;
        // Before the rows, so that totals which say that the round is over never come with a pending row.
        let totals = self.survey_totals(&survey, Some(round))?;
        let places = survey.rows_of_a_page();
        let limit = range.limit.unwrap_or(USUAL_LIMIT).clamp(1, HIGHEST_LIMIT);
        let mut next_offset = range.offset.min(survey.list_rows);
        let rows = self.rows_from(&survey, round, next_offset * places as u64, |_, _, _| None).chunks(places);

        let mut pages = Vec::new();
        for rows_of_a_page in rows.into_iter().take(MOST_ROWS_READ.div_ceil(places)) {
            let page = ComparedPage::new(&survey, rows_of_a_page.try_collect()?);
            next_offset += 1;
            if range.only.is_none_or(|filter| page.passes(filter)) {
                pages.push(page);
            }
            if pages.len() == limit {
                break;
            }
        }
        for ComparedRow { row, .. } in pages.iter_mut().flat_map(|page| &mut page.cells) {
            row.proof = row.query_id.zip(row.position).and_then(|(bounty, _)| self.proof_href(&survey, row, bounty));
        }
        Ok(ComparedPages { round, totals, pages, next_offset: (next_offset < survey.list_rows).then_some(next_offset) })
    }
}

impl ComparedPage {
    /// Compares the rows of one page, of which there is at least one.
    pub(crate) fn new(survey: &Survey, rows: Vec<SurveyRow>) -> Self {
        let aspects = Aspect::all_of(survey);
        let proven = rows.iter().filter(|row| row.state == RowState::Proven).map(|row| &row.outcome).collect_vec();
        let odd_aspects = |row: &SurveyRow| {
            let is_odd = |aspect: &&Aspect| row.state == RowState::Proven && aspect.is_odd(&row.outcome, &proven);
            aspects.iter().filter(is_odd).cloned().collect_vec()
        };
        let odd = rows.iter().map(odd_aspects).collect_vec();
        let finding = if odd.iter().any(|aspects| !aspects.is_empty()) {
            PageFinding::Differs
        } else if rows.iter().any(|row| row.state == RowState::Failed) {
            if proven.is_empty() { PageFinding::Failed } else { PageFinding::PartlyFailed }
        } else if rows.iter().any(|row| !row.outcome.changed.is_empty()) {
            PageFinding::Changed
        } else {
            PageFinding::Nothing
        };
        let url = rows[0].url.clone();
        let line = rows[0].line;
        let cells = rows.into_iter().zip(odd).map(|(row, odd)| ComparedRow { row, odd }).collect();
        Self { url, line, cells, finding }
    }

    pub(crate) fn passes(&self, filter: PageFilter) -> bool {
        match filter {
            PageFilter::Differs => self.finding == PageFinding::Differs,
            PageFilter::Failed => self.cells.iter().any(|cell| cell.row.state == RowState::Failed),
            PageFilter::Changed => self.cells.iter().any(|cell| !cell.row.outcome.changed.is_empty()),
        }
    }
}

impl Aspect {
    fn all_of(survey: &Survey) -> Vec<Self> {
        let mut aspects = survey.picks.iter().cloned().map(Self::Pick).collect_vec();
        // Most pages never have the same body twice, so picks take its place.
        if aspects.is_empty() {
            aspects.push(Self::Body);
        }
        aspects.push(Self::Status);
        aspects
    }

    /// Whether an answer differs from what most places got. With no such majority, all of them do.
    fn is_odd(&self, answer: &RowOutcome, all: &[&RowOutcome]) -> bool {
        let is_alike = |other: &RowOutcome| match self {
            Self::Status => other.status == answer.status,
            Self::Body => other.body_sha256 == answer.body_sha256,
            Self::Pick(name) => other.values.get(name) == answer.values.get(name),
        };
        2 * all.iter().filter(|other| is_alike(other)).count() <= all.len()
    }
}
