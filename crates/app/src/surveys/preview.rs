//! What a survey would do and cost, before it is started.

use schemars::JsonSchema;
use serde::Serialize;
use url::Url;

use super::new_survey::CheckedSurvey;
use crate::WorkerPolicy;

const SHOWN_URLS: usize = 3;

/// A survey that has passed its checks, and is not stored.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SurveyPreview {
    /// The rows of the list.
    pub list_rows: u64,
    /// The pages of its first few rows, as they were read.
    pub first_urls: Vec<Url>,
    /// The places, from each of which every page would be fetched.
    pub places: Vec<String>,
    /// Whether pages would share bounties, and so fees.
    pub batched: bool,
    /// The most that one round can cost, with all fees and further tries.
    pub most_cost: u64,
    /// The lowest bid that Workers with the default settings take.
    pub usual_least_bid: u64,
}

impl SurveyPreview {
    pub(super) fn of(CheckedSurvey { plan, list }: CheckedSurvey) -> Self {
        let list_rows = plan.list_rows.into();
        Self {
            list_rows,
            first_urls: list.rows.into_iter().take(SHOWN_URLS).map(|row| row.url).collect(),
            places: plan.places,
            batched: plan.is_batched,
            most_cost: plan.limits.round,
            usual_least_bid: usual_least_bid(list_rows, plan.is_batched),
        }
    }
}

/// The lowest bid for each page at which a survey's bounties reach a Worker's default price.
pub fn usual_least_bid(list_rows: u64, is_batched: bool) -> u64 {
    let pages_of_a_bounty = if is_batched { list_rows } else { 1 };
    WorkerPolicy::DEFAULT_LEAST_PRICE.div_ceil(pages_of_a_bounty)
}
