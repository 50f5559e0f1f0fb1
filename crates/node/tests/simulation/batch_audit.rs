//! Invariants 24 and 26 for a batch. Its proven pages are counted from the parts that the notary has made, and not by a machine.

use std::collections::{BTreeMap, BTreeSet};

use earnest_protocol::message::{PageOutcome, PageReport, Part, Selection};
use earnest_protocol::oracle::{AcceptedBounty, OracleStatus};
use earnest_protocol::requester::{Ending, Requester};
use earnest_protocol::{Hash32, Machine, Party};

use crate::audit::Escrow;
use crate::books::{PAGE_RETURNED_WITHIN, has_hired, is_calm_from, is_honest_requester, locked, pay};
use crate::mint::Way;
use crate::world::{Conduct, World};

/// What has become of the pages and the proofs of one batch's escrow.
#[derive(Default)]
pub struct Batch {
    pub pages: usize,
    price_of_a_page: u64,
    /// How many proofs the notary has made, be they stored or lost.
    pub times_proven: usize,
    /// The proven pages in each part, by the hash of its blob.
    parts: BTreeMap<[u8; 32], Vec<usize>>,
    /// The proven pages in the parts that the Oracle has stored.
    pub stored: Vec<usize>,
    /// The places of the escrow's proofs on which signatures have left the Oracle, by their way.
    released: BTreeMap<Way, BTreeSet<usize>>,
}

impl Batch {
    pub fn of(selection: &Selection) -> Self {
        let pages = selection.pages.len();
        Self { pages, price_of_a_page: selection.quote.amount.to_u64() / pages as u64, ..Self::default() }
    }

    fn earned(&self) -> u64 {
        self.price_of_a_page * self.stored.len() as u64
    }

    pub fn on_sealed(&mut self, blob: Hash32, reports: &[PageReport]) {
        self.parts.insert(blob.0, proven_in(reports));
    }

    pub fn on_oracle_status(&mut self, accepted: &AcceptedBounty, status: OracleStatus) {
        let parts = accepted.tally().unwrap().parts().attachments();
        self.stored = parts.iter().flat_map(|part| self.parts[&part.blossom_hash.0].clone()).collect();
        assert_eq!(BTreeSet::from_iter(&self.stored).len(), self.stored.len(), "invariant 26: a page is stored twice");
        let approved = match status {
            OracleStatus::Accepted { .. } => return,
            OracleStatus::Approved { amount } => amount.to_u64(),
            _ => 0,
        };
        assert_eq!(approved, self.earned(), "invariant 26: an Oracle decides on other pages than it has proofs of");
    }
}

fn proven_in(reports: &[PageReport]) -> Vec<usize> {
    reports.iter().filter(|report| matches!(report.outcome, PageOutcome::Proof(_))).map(|report| report.page).collect()
}

/// Called when the signatures on these proofs leave the Oracle.
pub fn on_released(escrow: &mut Escrow, way: Way, proofs: &[usize], is_two_faced: bool) {
    let released = &mut escrow.batch.as_mut().unwrap().released;
    let goes_both_ways =
        released.iter().any(|(other, given)| *other != way && proofs.iter().any(|one| given.contains(one)));
    assert!(is_two_faced || !goes_both_ways, "invariant 24: a proof of a batch's escrow is released both ways");
    released.entry(way).or_default().extend(proofs);
}

/// Compares the mint's books with the stored pages. That an honest Worker does get its pay is invariant 12.
pub fn check_split(world: &World, escrow: &Escrow) {
    let Some(batch) = &escrow.batch else { return };
    if has_hired(world, escrow, Conduct::TwoFaced) {
        return;
    }
    let token = locked(world, &escrow.tokens.escrow);
    if let Some(swap) = token.swap(Way::Paid) {
        // For all pages it gets all proofs, in which the lock may have left a sat to spare.
        let is_whole = batch.stored.len() == batch.pages && swap.proofs.len() == token.proofs.len();
        let is_right = swap.netted == batch.earned() || (is_whole && swap.netted > batch.earned());
        assert!(is_right, "invariant 26: a Worker nets {} for pages that cost {}", swap.netted, batch.earned());
    }
    if escrow.approved_by.is_empty() {
        return;
    }
    let released = batch.released.values().flatten().count();
    assert_eq!(released, token.proofs.len(), "invariant 26: a proof goes to neither party");

    let is_honest = escrow.worker.is_some_and(|worker| world.conduct(worker) == Conduct::Honest);
    if is_honest && is_calm_from(world, escrow.locked_at) {
        assert_eq!(batch.stored.len(), batch.times_proven, "invariant 26: a proof is lost though nothing has failed");
    }
    if let Some(rest) = batch.released.get(&Way::Returned)
        && world.storm.ends_at == 0
        && is_honest_requester(world, escrow.requester)
    {
        let rest = Vec::from_iter(rest.iter().copied());
        let is_dust = token.sats_in(&rest) <= world.mint.fee_on(rest.len());
        let due = escrow.locked_at + PAGE_RETURNED_WITHIN;
        let is_back = token.swap(Way::Returned).is_some_and(|swap| swap.proofs == rest && swap.at <= due);
        assert!(is_back || is_dust, "invariant 26: in a calm world, the rest of a batch is not back soon");
    }
}

/// Checks that a Requester is shown the price of the stored pages, and holds the proofs of just those.
pub fn check_requester(world: &World, escrow: &Escrow, requester: &Requester, ending: &Ending) {
    let (Some(batch), Ending::Approved { paid }) = (&escrow.batch, ending) else { return };
    if has_hired(world, escrow, Conduct::TwoFaced) {
        return;
    }
    assert_eq!(paid.to_u64(), batch.earned(), "invariant 26: a Requester is shown another pay than the Worker's");
    let store = &world.parties[escrow.requester].store;
    let result = requester.funded().unwrap().approvals(&requester.request().terms).pop().map(|one| one.result);
    let result = result.expect("invariant 8: the Requester lacks the result of an approved batch");
    let mut proven = Vec::new();
    for part in result.attachments() {
        let blob = store.blob::<Requester>(requester.id(), part.blossom_hash).unwrap();
        let blob = blob.expect("invariant 8: the Requester lacks a part of an approved batch");
        proven.extend(proven_in(&Part::read(&result.decrypt(part, &blob).unwrap()).unwrap()));
    }
    assert_eq!(proven, batch.stored, "invariant 26: a Requester holds other pages than it has paid for");
}

/// The lines of the tally that a batch counts for.
pub fn outcomes_of(world: &World, escrow: &Escrow) -> Vec<String> {
    let batch = escrow.batch.as_ref().unwrap();
    let token = locked(world, &escrow.tokens.escrow);
    let is_approved = !escrow.approved_by.is_empty();
    let is_paid = pay(world, escrow).is_some();
    let lines = [
        ("batches paid in part", is_paid && batch.stored.len() < batch.pages),
        ("batches paid in full", is_paid && batch.stored.len() == batch.pages),
        ("batches with no page proven", is_approved && batch.stored.is_empty()),
        ("batches returned whole", !is_approved && token.swap(Way::Returned).is_some()),
        ("batches whose rest is refunded", is_approved && token.swap(Way::Refunded).is_some()),
        ("opened both ways by a two-faced Oracle", token.opens_both_ways()),
        ("batches whose rest is dust", !token.unspent().is_empty()),
        (
            "batches that lost proofs",
            batch.times_proven > batch.stored.len() && !has_hired(world, escrow, Conduct::Dawdles),
        ),
    ];
    lines.into_iter().filter(|(_, holds)| *holds).map(|(line, _)| line.to_owned()).collect()
}
