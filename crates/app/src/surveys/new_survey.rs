//! A survey that is yet to be stored, and all that is checked before any money moves.

use std::collections::HashMap;
use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use earnest_node::surveys::{ListRecord, SurveyIdentity};
use earnest_protocol::Hash32;
use itertools::Itertools;
use nostr::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::list::{self, PageList};
use super::packing;
use super::plan::{CostLimits, Plan};
use crate::{BountyFields, Error, Home, NewBounty, Result, SurveyId};

const LONGEST_PERIOD: u64 = 366 * 24 * 60 * 60;
const LONGEST_NAME: usize = 200;

/// The fields of a new survey. Give one of `urls`, `list` and `list_base64`, and no `url`. All that a bounty for a page
/// takes holds for each page, also `bid` and `max_fee`. Each page is fetched from every place in `from`.
// A hash of this JSON is stored with an idempotency key, so a field that is added has to be left out while it is unset.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SurveyFields {
    /// The pages, up to 100,000.
    #[serde(default)]
    pub urls: Vec<String>,
    /// The pages as the text of a file: one URL to a line, or CSV with a `url` column and any others.
    pub list: Option<String>,
    /// Such a file's bytes in base64, for one that may not be in UTF-8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub list_base64: Option<String>,
    /// What to call the survey. By default the host of its first page.
    pub name: Option<String>,
    /// Go through the list again after this many seconds. It needs `budget`.
    pub every: Option<u64>,
    /// The most that all rounds may cost together, in sats and with all fees.
    pub budget: Option<u64>,
    /// The terms for each page.
    #[serde(flatten)]
    pub page: BountyFields,
}

/// A survey whose list is in a file.
#[derive(Clone)]
pub struct NewSurvey {
    /// The list's file, or `-` for stdin.
    pub list: PathBuf,
    /// The terms for each page, with no `url`. Each page is fetched from every place in `from`.
    pub page: BountyFields,
    /// The seconds from one round to the next. It needs a budget.
    pub every: Option<u64>,
    /// The most that all rounds may cost together, in sats and with all fees.
    pub budget: Option<u64>,
    /// The CSV file to write, and to add each round to.
    pub table: Option<PathBuf>,
    /// Where each row's proof is saved. By default that is a folder beside the table.
    pub proof_folder: Option<PathBuf>,
    /// Whether it is left to the home's server to run.
    pub is_for_the_server: bool,
}

/// A survey that has passed its checks.
pub(super) struct CheckedSurvey {
    pub plan: Plan,
    pub list: PageList,
}

impl SurveyFields {
    pub(super) fn read_list(&self) -> Result<PageList> {
        if let Some(at) = self.urls.iter().position(|url| url.trim().is_empty() || url.contains(['\n', '\r'])) {
            return Err(Error::usage(format!("entry {} of `urls` is not one URL", at + 1)));
        }
        let (field, read) = match (&self.list, &self.list_base64, &self.urls[..]) {
            (Some(text), None, []) => ("list", list::read(text.as_bytes())),
            (None, Some(encoded), []) => {
                let bytes = BASE64_STANDARD.decode(encoded).map_err(|_| Error::usage("the list is not in base64"));
                ("list_base64", bytes.and_then(|bytes| list::read(&bytes)))
            }
            (None, None, [_, ..]) => ("urls", list::read(self.urls.join("\n").as_bytes())),
            _ => return Err(Error::usage("give exactly one of `urls`, `list` and `list_base64`")),
        };
        read.map_err(|error| error.in_field(field))
    }
}

impl CheckedSurvey {
    /// A hash of what is asked for. The budget and the files are left out, as they can change while a survey goes on.
    pub(super) fn fingerprint(&self, given: &BountyFields) -> [u8; 32] {
        let rows: Vec<_> = self.list.rows.iter().map(|row| &row.cells).collect();
        let asked = (&self.list.columns, rows, given, given.credentials.is_empty(), self.plan.every);
        Hash32::of(&serde_json::to_vec(&asked).expect("texts and numbers have a JSON form")).0
    }

    /// The list as it is stored, with each URL's first row as its page.
    fn records(&self) -> impl Iterator<Item = ListRecord> {
        let mut pages = HashMap::new();
        (0..).zip(&self.list.rows).map(move |(number, row)| ListRecord {
            number,
            line: row.line as u64,
            page: *pages.entry(&row.url).or_insert(number),
            url: row.url.clone(),
            cells: row.cells.clone(),
        })
    }
}

/// The fields of a bounty for this page of a survey.
pub(super) fn with_url(fields: &BountyFields, url: &Url) -> Result<BountyFields> {
    if fields.url.is_some() || fields.photo.is_some() || fields.task.is_some() {
        return Err(Error::usage("a survey takes a list of pages, and none of `url`, `photo` and `task`"));
    }
    Ok(BountyFields { url: Some(url.to_string()), ..fields.clone() })
}

pub(super) fn has_secret_headers(fields: &BountyFields) -> bool {
    !fields.notary_headers.is_empty() || !fields.credentials.is_empty()
}

impl Home {
    /// Checks a survey without the wallet. `parse` makes a bounty of one page's fields, or refuses them.
    pub(super) fn check_survey(
        &self,
        name: Option<String>,
        list: PageList,
        fields: &BountyFields,
        (every, budget): (Option<u64>, Option<u64>),
        parse: impl Fn(&BountyFields) -> Result<NewBounty>,
    ) -> Result<CheckedSurvey> {
        check_schedule(every, budget)?;
        if has_secret_headers(fields) {
            check_one_origin(&list)?;
        }
        let first = &list.rows[0].url;
        let sample = parse(&with_url(fields, first)?)?;
        self.check_postable(&sample)?;
        if let Some(longest) = list.rows.iter().max_by_key(|row| row.url.as_str().len()) {
            let too_long = |error| Error::usage(format!("line {} of the list: {error}", longest.line));
            self.check_postable(&parse(&with_url(fields, &longest.url)?)?).map_err(too_long)?;
        }
        let name = name.unwrap_or_else(|| first.host_str().unwrap_or_default().to_owned());
        let plan = Plan::new(name.chars().take(LONGEST_NAME).collect(), &list, fields, &sample)?;
        Ok(CheckedSurvey { plan: Plan { every, budget, ..plan }, list })
    }

    /// Works out the most that a survey can cost. It fails if the wallet cannot pay for one page.
    pub(super) async fn cost_limits(&self, survey: &CheckedSurvey) -> Result<CostLimits> {
        let CheckedSurvey { plan, list } = survey;
        let first_page = plan.page_bounty(&list.rows[0].url, 0)?;
        let mint = self.prepare(first_page.clone(), |_| {}).await?.mint;
        let least_fees = self.most_cost(first_page, &mint)? - plan.bid();
        let urls: Vec<_> = list.rows.iter().map(|row| row.url.clone()).unique().collect();
        let mut queue = (0..urls.len() as u32).collect();
        let mut batches = Vec::new();
        while let Some(pages) = packing::pack(plan, &urls, &mut queue, 0)? {
            batches.push(pages);
        }
        let mut from_one_place = 0u64;
        for alike in batches.into_iter().into_group_map_by(Vec::len).into_values() {
            let bounty = packing::bounty(plan, alike[0].iter().map(|page| &urls[*page as usize]), 0, Vec::new(), None)?;
            let pay = bounty.bid;
            let mut most = self.most_cost(bounty, &mint)?;
            if plan.is_batched {
                // Each further try is a bounty of its own with fees of its own, but no page is paid for twice.
                most = (most - pay).saturating_mul(plan.tries().into()).saturating_add(pay);
            }
            from_one_place = from_one_place.saturating_add(most.saturating_mul(alike.len() as u64));
        }
        Ok(CostLimits { round: from_one_place.saturating_mul(plan.place_count().into()), least_fees })
    }

    /// Stores a survey, unless the same one is there. Gives the id of the one that stands.
    pub(super) fn store_survey(&self, survey: &CheckedSurvey, identity: SurveyIdentity) -> Result<SurveyId> {
        let id = SurveyId::random().to_string();
        let plan = survey.plan.to_json()?;
        self.node()?.store().insert_survey(id, identity, &plan, survey.records(), Timestamp::now().as_secs())?.parse()
    }
}

pub(super) fn check_schedule(every: Option<u64>, budget: Option<u64>) -> Result<()> {
    match (every, budget) {
        (_, Some(0)) => Err(Error::usage("a budget of 0 pays for nothing").in_field("budget")),
        (Some(_), None) => {
            Err(Error::usage("`every` needs `budget`, the most that all rounds may cost").in_field("budget"))
        }
        (Some(period), _) if !(1..=LONGEST_PERIOD).contains(&period) => {
            Err(Error::usage("rounds are between 1 second and 366 days apart").in_field("every"))
        }
        _ => Ok(()),
    }
}

/// One stray row must not carry a login to another site.
fn check_one_origin(list: &PageList) -> Result<()> {
    let origin = list.rows[0].url.origin();
    let Some(stray) = list.rows.iter().find(|row| row.url.origin() != origin) else { return Ok(()) };
    Err(Error::usage(format!(
        "secret headers go to one site only, and line {} of the list is at {}, not at {}",
        stray.line,
        stray.url.origin().ascii_serialization(),
        origin.ascii_serialization()
    )))
}
