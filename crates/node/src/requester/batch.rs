//! The pages of a batch as its Oracle has reported them, each under the Requester's own check.

use std::collections::HashSet;

use earnest_evidence::Evidence;
use earnest_protocol::message::{PageOutcome, PageReport, Part};
use earnest_protocol::requester::Requester;
use earnest_protocol::{Amount, Approval, BountyId, Cause, Party, Reason};

use crate::{Error, Node, Result, Versions};

/// What has come of one page of a batch.
pub enum PageResult {
    Paid {
        answer: Versions,
        sats: Amount,
    },
    /// `status` is that of an answer which fails the terms, by the Oracle's word.
    Failed {
        cause: Cause,
        status: Option<u16>,
    },
}

impl Node {
    /// Gives `each` the wanted pages that the Oracle has reported on, by their places in the batch. There are none
    /// until the evidence has come. Only one part of that is in memory at a time.
    pub async fn batch_pages<E: From<Error>>(
        &self,
        id: BountyId,
        is_wanted: impl Fn(usize) -> bool,
        mut each: impl FnMut(usize, PageResult) -> Result<(), E>,
    ) -> Result<(), E> {
        let requester = self.store.load::<Requester>(id)?.ok_or(Error::NoSuchBounty(id))?.machine;
        let request = requester.request();
        let Some(funded) = requester.funded().filter(|funded| funded.has_evidence()) else { return Ok(()) };
        let Some(Approval { oracles, result }) = funded.approvals(&request.terms).pop() else { return Ok(()) };
        let claims =
            funded.sealed().map(|sealed| sealed.page_claims(request, self.settings.timing)).unwrap_or_default();
        let sats = funded.selection().pay_for(1);
        let mut seen = HashSet::new();
        for attachment in result.attachments() {
            let blob = self.store.blob::<Requester>(id, attachment.blossom_hash)?.ok_or_else(Error::withdrawn)?;
            let reports = result.decrypt(attachment, &blob).and_then(|plaintext| Part::read(&plaintext));
            for PageReport { page, status, outcome } in
                reports.ok_or(Error::UnusableEvidence(Reason::BlobUndecryptable))?
            {
                let Some(claim) = claims.get(page) else { continue };
                if !is_wanted(page) || !seen.insert(page) {
                    continue;
                }
                let result = match outcome {
                    PageOutcome::Failure(cause) => PageResult::Failed { cause, status },
                    PageOutcome::Proof(proof) => {
                        let evidence = Evidence { presentation: Some(proof), ..Evidence::default() };
                        let found = self.examiner.examine(claim.clone(), evidence).await?;
                        let version = self.examiner.version(oracles.clone(), claim, found);
                        PageResult::Paid { answer: Versions { versions: vec![version], needed: 1 }, sats }
                    }
                };
                each(page, result)?;
            }
        }
        Ok(())
    }
}
