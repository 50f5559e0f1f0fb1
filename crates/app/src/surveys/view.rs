//! How a survey is shown: what it asks, how far it has come, and what it has cost.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Serialize;
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::{Cost, Error, Format};

/// A survey's id, which is 16 digits of hex.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, SerializeDisplay, DeserializeFromStr, JsonSchema)]
#[schemars(with = "String", inline)]
pub struct SurveyId([u8; 8]);

/// Many pages under the same terms, each from every place, once or on a schedule.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Survey {
    /// The survey's id.
    pub survey_id: SurveyId,
    /// What the user knows it by, such as the name of the list's file.
    pub name: String,
    /// When it was made.
    pub created_at: u64,
    /// Whether it goes on.
    pub state: SurveyState,
    /// What holds it up, as a sentence, which may quote a mint or an Oracle.
    pub reason: Option<String>,
    /// The names of the list's columns.
    pub columns: Vec<String>,
    /// Which of those holds the URL, counted from 0.
    pub url_column: usize,
    /// The names of the picks, in their order.
    pub picks: Vec<String>,
    /// The places, from each of which every page is fetched. With none, each page is fetched once from anywhere.
    pub places: Vec<String>,
    /// The rows of the list.
    pub list_rows: u64,
    /// The most that a Worker is paid for one page, in sats.
    pub bid: u64,
    /// The format of its proofs.
    pub format: Format,
    /// Whether pages share bounties. Under some terms, such as a quorum, each is a bounty with fees of its own.
    pub batched: bool,
    /// The most that one round can cost, with all fees and further tries.
    pub most_cost: u64,
    /// The seconds from one round to the next, if it is on a schedule.
    pub every: Option<u64>,
    /// The most that all of its rounds may cost, in sats.
    pub budget: Option<u64>,
    /// Whether it is left to `serve`, and not to a command or a model.
    pub background: bool,
    /// The rounds that have begun. They are numbered from 1.
    pub rounds: u32,
    /// When the next round begins, while it waits for that.
    pub next_round_at: Option<u64>,
    /// The rows of all rounds.
    pub totals: SurveyTotals,
    /// What all rounds have taken from the wallet.
    pub cost: Cost,
}

/// Whether a survey goes on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum SurveyState {
    /// A process works on it, or waits for its next round.
    Running,
    /// It has more to do, and no process is at it.
    Paused,
    /// The user has stopped it.
    Stopped,
    /// Its one round is over. A survey on a schedule never is: it is paused once its budget is used up.
    Finished,
}

/// How many rows are in which state.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SurveyTotals {
    /// All rows.
    pub rows: u64,
    /// Those with a proven answer.
    pub proven: u64,
    /// Those that have ended without one.
    pub failed: u64,
    /// Those that have yet to end.
    pub pending: u64,
    /// Those that differ from the round before.
    pub changed: u64,
    /// The failed rows by their cause, the commonest first.
    pub failures: Vec<FailureCount>,
}

/// The rows that have failed for one cause.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct FailureCount {
    /// The cause in one word, as in a bounty's `code`.
    pub code: String,
    /// How many rows have it.
    pub rows: u64,
    /// What one of those rows gives as its reason. It may quote the Worker or an Oracle.
    pub reason: String,
}

impl Survey {
    /// The rows of one round: one for each row of the list and each place.
    pub fn rows_in_a_round(&self) -> u64 {
        self.list_rows * self.rows_of_a_page() as u64
    }

    /// One for each place. A survey that names none fetches each page once, from anywhere.
    pub(crate) fn rows_of_a_page(&self) -> usize {
        self.places.len().max(1)
    }

    pub(crate) fn round_or_latest(&self, round: Option<u32>) -> Result<u32, Error> {
        let round = round.unwrap_or(self.rounds);
        if !(1..=self.rounds).contains(&round) {
            return Err(Error::usage(format!("the survey's rounds are 1 to {}", self.rounds)));
        }
        Ok(round)
    }
}

impl SurveyId {
    pub(super) fn random() -> Self {
        Self(rand::random())
    }
}

impl fmt::Display for SurveyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl FromStr for SurveyId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let bytes = hex::FromHex::from_hex(text).map_err(|_| Error::usage("a survey's id is 16 digits of hex"))?;
        Ok(Self(bytes))
    }
}
