//! A survey's terms as they are stored, and the bounties that follow from them.

use std::path::PathBuf;

use earnest_evidence::{Condition, WantedPlaces};
use earnest_node::surveys::SurveyRecord;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use url::Url;

use super::list::PageList;
use crate::{
    BountyFields, Credentials, Error, ErrorCode, Format, NewBounty, Result, SecretHeaders, Work, WorkerPolicy,
};

const DEFAULT_TRIES: u8 = 3;

/// All of a survey but its list. It is stored as JSON, so a field that is added needs a default.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Plan {
    pub name: String,
    pub columns: Vec<String>,
    pub url_column: usize,
    pub list_rows: u32,
    pub picks: Vec<String>,
    /// With none, each page is fetched once from anywhere.
    pub places: Vec<String>,
    pub format: Format,
    /// The fields of each page's bounty but for its URL and its place. They name the Oracles.
    pub fields: BountyFields,
    pub is_batched: bool,
    pub every: Option<u64>,
    pub budget: Option<u64>,
    pub limits: CostLimits,
    pub runner: Runner,
    /// The CSV file that is kept up to date.
    pub table: Option<PathBuf>,
    /// Where each row's proof is saved, if not in the usual place.
    pub proof_folder: Option<PathBuf>,
}

/// What a survey can cost at the most, as of the day that it was made.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct CostLimits {
    /// One round with all its tries. A survey with no budget is held to this.
    pub round: u64,
    /// The fees of its smallest bounty.
    pub least_fees: u64,
}

/// Which kind of process runs a survey.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Runner {
    /// The one that was asked for it.
    Foreground,
    /// The home's server.
    Server,
    /// An agent's server, which charges it to the budget of this name.
    Agent(String),
}

impl Plan {
    /// `sample` is what `fields` make of one of the list's pages.
    pub(super) fn new(name: String, list: &PageList, fields: &BountyFields, sample: &NewBounty) -> Result<Self> {
        let Work::Page(page) = &sample.work else { return Err(Error::usage("a survey is of pages")) };
        let oracles = sample.panel.oracles.iter().map(ToString::to_string).collect();
        Ok(Self {
            name,
            columns: list.columns.clone(),
            url_column: list.url_column,
            list_rows: list.rows.len() as u32,
            picks: page.conditions.iter().filter_map(Condition::as_pick).map(|pick| pick.name.to_string()).collect(),
            places: places_in_the_given_order(&fields.from)?,
            format: page.proof_format(),
            fields: BountyFields { url: None, from: Vec::new(), oracles, ..fields.clone() },
            is_batched: sample.can_be_batched(),
            every: None,
            budget: None,
            limits: CostLimits::default(),
            runner: Runner::Foreground,
            table: None,
            proof_folder: None,
        })
    }

    pub(super) fn of(record: &SurveyRecord) -> Result<Self> {
        serde_json::from_str(&record.plan).map_err(|_| damaged(&record.id))
    }

    /// The JSON to store, which has no secret headers.
    pub(super) fn to_json(&self) -> Result<String> {
        let mut stored = self.clone();
        stored.fields.notary_headers = SecretHeaders::default();
        stored.fields.credentials = Credentials::default();
        serde_json::to_string(&stored).map_err(|error| Error::usage(format!("the survey cannot be stored: {error}")))
    }

    /// How many times each page is fetched in a round.
    pub(super) fn place_count(&self) -> u32 {
        self.places.len().max(1) as u32
    }

    pub(super) fn place_name(&self, place: u32) -> Option<&String> {
        self.places.get(place as usize)
    }

    pub(super) fn bid(&self) -> u64 {
        self.fields.bid.unwrap_or_default()
    }

    /// The most Workers for one page.
    pub(super) fn tries(&self) -> u8 {
        self.fields.tries.unwrap_or(DEFAULT_TRIES)
    }

    /// The fewest pages whose bids together reach a Worker's usual lowest price.
    pub(super) fn fewest_pages(&self) -> usize {
        if self.is_batched { WorkerPolicy::DEFAULT_LEAST_PRICE.div_ceil(self.bid().max(1)) as usize } else { 1 }
    }

    /// The fields of a bounty for one page from one place.
    pub(super) fn page_fields(&self, url: &Url, place: u32) -> BountyFields {
        let from = self.place_name(place).into_iter().cloned().collect();
        BountyFields { url: Some(url.to_string()), from, ..self.fields.clone() }
    }

    pub(super) fn page_bounty(&self, url: &Url, place: u32) -> Result<NewBounty> {
        self.page_fields(url, place).parse(&[])
    }
}

pub(super) fn damaged(survey: &str) -> Error {
    Error::new(ErrorCode::Storage, format!("survey {survey:.8} in bounties.db is damaged"))
}

fn places_in_the_given_order(texts: &[String]) -> Result<Vec<String>> {
    let mut places = Vec::new();
    for item in texts.iter().flat_map(|text| text.split(',')).filter(|item| !item.trim().is_empty()) {
        places.extend(WantedPlaces::parse([item]).map_err(|fault| Error::usage(fault).in_field("from"))?.names());
    }
    Ok(places.into_iter().unique().collect())
}
