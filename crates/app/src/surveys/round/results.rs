//! Storing what has come of pages, with what has changed since the round before.

use earnest_node::Cost;
use earnest_node::surveys::{BatchEnd, EndedPage, PageRecord, Tally};
use nostr::Timestamp;

use super::{Round, StoredBatch};
use crate::surveys::batch::{Batch, Failure};
use crate::{Answer, BountyId, Result, RowOutcome};

const PAGES_IN_ONE_TRANSACTION: usize = 5000;

/// A page that has ended.
pub(super) struct PageResult {
    pub page: u32,
    pub bounty: Option<BountyId>,
    /// Its place among the bounty's pages, if it is proven.
    pub position: Option<u32>,
    pub sats: u64,
    pub outcome: RowOutcome,
}

impl PageResult {
    pub(super) fn proven(page: u32, (bounty, position): (BountyId, u32), answer: &Answer, sats: u64) -> Self {
        let content = &answer.agreed;
        let outcome = RowOutcome {
            final_url: content.url.clone(),
            country: content.page.place.and_then(|place| place.country),
            asn: content.page.place.and_then(|place| place.asn).map(u32::from),
            time: content.time,
            status: content.page.status,
            values: content.page.values.clone(),
            body_sha256: content.body.facts.body_sha256.clone(),
            ..RowOutcome::default()
        };
        Self { page, bounty: Some(bounty), position: Some(position), sats, outcome }
    }

    pub(super) fn failed((page, Failure { code, reason, bounty }): (u32, Failure)) -> Self {
        let time = Some(Timestamp::now().as_secs());
        let outcome = RowOutcome { time, code: Some(code), reason: Some(reason), ..RowOutcome::default() };
        Self { page, bounty, position: None, sats: 0, outcome }
    }
}

impl Round<'_> {
    /// Ends a batch with its bounty and that bounty's final cost, as far as it has those. Gives the further batches.
    pub(super) fn end_batch(
        &mut self,
        number: u64,
        posted: Option<(BountyId, Option<Cost>)>,
        place: u32,
        ended: Vec<PageResult>,
        further: Vec<Batch>,
    ) -> Result<Vec<StoredBatch>> {
        let pages = self.to_store(place, ended)?;
        let end = BatchEnd {
            number,
            bounty: posted.map(|(id, _)| id),
            final_cost: posted.and_then(|(_, cost)| cost),
            pages: &pages,
            further_batches: further.iter().map(Batch::to_json).collect(),
        };
        let numbers = self.store.end_batch(&self.survey.key, self.number, end)?;
        self.count(&pages);
        Ok(numbers
            .into_iter()
            .zip(further)
            .map(|(number, batch)| StoredBatch { number, batch, most_cost: None })
            .collect())
    }

    /// Stores other batches in the place of one that was never posted.
    pub(super) fn replace(&mut self, number: u64, others: Vec<Batch>) -> Result<Vec<StoredBatch>> {
        self.end_batch(number, None, 0, Vec::new(), others)
    }

    pub(super) fn end_untouched(&mut self, place: u32, pages: &[u32], failure: &Failure) -> Result<()> {
        for some in pages.chunks(PAGES_IN_ONE_TRANSACTION) {
            let ended = self.to_store(place, some.iter().map(|page| PageResult::failed((*page, failure.clone()))))?;
            self.store.end_pages(&self.survey.key, self.number, &ended)?;
            self.count(&ended);
        }
        Ok(())
    }

    fn count(&mut self, pages: &[EndedPage]) {
        self.ended_rows += pages.iter().map(|page| page.tally.rows).sum::<u64>();
    }

    fn to_store(&self, place: u32, results: impl IntoIterator<Item = PageResult>) -> Result<Vec<EndedPage>> {
        let mut pages = Vec::new();
        for PageResult { page, bounty, position, sats, mut outcome } in results {
            let before = self.store.survey_page(&self.survey.key, self.number - 1, page, place)?;
            if let Some(before) = before.and_then(|record| serde_json::from_str(&record.outcome).ok()) {
                outcome.changed = differences(&before, &outcome);
            }
            let rows = self.rows_of_page[page as usize].into();
            let tally = Tally {
                code: outcome.code.clone().unwrap_or_default(),
                reason: outcome.reason.clone().unwrap_or_default(),
                rows,
                changed: if outcome.changed.is_empty() { 0 } else { rows },
            };
            let outcome = serde_json::to_string(&outcome).expect("an outcome has a JSON form");
            pages.push(EndedPage { page, place, record: PageRecord { bounty, position, sats, outcome }, tally });
        }
        Ok(pages)
    }
}

/// The names of what differs. With picks the body is not compared, as most pages differ at each visit.
fn differences(before: &RowOutcome, now: &RowOutcome) -> Vec<String> {
    if before.code.is_some() != now.code.is_some() {
        return vec!["state".into()];
    }
    let mut compared = vec![
        ("code", before.code != now.code),
        ("status", before.status != now.status),
        ("final_url", before.final_url != now.final_url),
        ("body", now.values.is_empty() && before.body_sha256 != now.body_sha256),
    ];
    compared.extend(now.values.iter().map(|(name, value)| (name.as_str(), before.values.get(name) != Some(value))));
    compared.into_iter().filter(|(_, differs)| *differs).map(|(name, _)| name.to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_names_what_differs_and_the_body_counts_only_without_picks() {
        let page = |price: Option<&str>, body: &str| RowOutcome {
            status: Some(200),
            values: price.map(|price| ("price".to_owned(), price.to_owned())).into_iter().collect(),
            body_sha256: Some(body.into()),
            ..RowOutcome::default()
        };
        let failed = |code: &str| RowOutcome { code: Some(code.into()), ..RowOutcome::default() };
        for (before, now, changed) in [
            (page(Some("5"), "noon"), page(Some("5"), "night"), ""),
            (page(Some("5"), "noon"), page(Some("6"), "night"), "price"),
            (page(None, "noon"), RowOutcome { status: Some(404), ..page(None, "gone") }, "status body"),
            (page(Some("5"), "noon"), failed("no_quote"), "state"),
            (failed("bad_status"), failed("no_quote"), "code"),
            (failed("bad_status"), failed("bad_status"), ""),
        ] {
            assert_eq!(differences(&before, &now).join(" "), changed);
        }
    }
}
