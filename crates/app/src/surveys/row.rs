//! One row of a survey's table: what one page said from one place in one round.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{Answer, BountyId, Country, Format, Values};

/// A row of the list, and what came of it from one place in one round.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SurveyRow {
    /// The round, counted from 1.
    pub round: u32,
    /// Its number in the round, counted from 1. The places of one row of the list follow each other.
    pub row: u64,
    /// The line of the list on which its row begins.
    pub line: u64,
    /// The list's cells, one for each of the survey's `columns`.
    pub cells: Vec<String>,
    /// The page that was asked for.
    pub url: Url,
    /// The place that was asked for, unless anywhere would do.
    pub from: Option<String>,
    /// Whether it has an answer.
    pub state: RowState,
    /// What came of it.
    #[serde(flatten)]
    pub outcome: RowOutcome,
    /// The sats that the Worker got for it. A page that is twice in the list is paid in its first row.
    pub cost: u64,
    /// The bounty that proved it, or that tried last.
    pub query_id: Option<BountyId>,
    /// Its position in that bounty, if it is proven.
    #[serde(skip)]
    pub(crate) position: Option<u32>,
    /// Where the proof of this row alone is: a path of the HTTP API, or a file once that is saved. It is null for a
    /// row that is not proven, or whose bounty has been forgotten.
    pub proof: Option<String>,
}

/// Whether a row has an answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RowState {
    /// It has yet to end.
    Pending,
    /// It has an answer whose proof passes the checks here.
    Proven,
    /// It has ended without one.
    Failed,
}

/// What a page said, or why that is not known.
// This is also stored as JSON, so a field that is added needs a default.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct RowOutcome {
    /// The page that answered, after any redirects.
    pub final_url: Option<Url>,
    /// The country of the Worker's address, if the Oracle knew it.
    #[schemars(with = "Option<String>")]
    pub country: Option<Country>,
    /// The network of that address, if the Oracle knew it.
    pub asn: Option<u32>,
    /// When the site answered, or when the row failed.
    pub time: Option<u64>,
    /// The HTTP status of the proven answer.
    pub status: Option<u16>,
    /// Why it failed, in one word, as in a bounty's `code`.
    pub code: Option<String>,
    /// Why it failed, as a sentence, which may quote the Worker or an Oracle.
    pub reason: Option<String>,
    /// The value of each pick under its name.
    #[schemars(with = "BTreeMap<String, String>")]
    pub values: Values,
    /// The SHA-256 of the answer's body in hex.
    pub body_sha256: Option<String>,
    /// What differs from the round before: `state`, `code`, `status`, `final_url`, the names of picks, or with no
    /// picks `body`. It is empty in the first round.
    pub changed: Vec<String>,
}

/// The proof of one row, which can be given away without the others.
#[derive(Debug)]
#[non_exhaustive]
pub struct RowProof {
    /// The file that `earnest proof verify` checks.
    pub bytes: Vec<u8>,
    /// Its format.
    pub format: Format,
    /// The bounty that paid for it.
    pub query_id: BountyId,
    /// What it shows, as this home's checks find it now.
    pub answer: Answer,
}
