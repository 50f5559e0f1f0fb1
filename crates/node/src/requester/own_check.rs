//! The Requester's own check of what its Oracles approved.
//!
//! A page is checked as of the time of its session, so its finding never changes. A photo is checked against today's
//! clock and trust list, so the finding that it passed is stored, and stands.

use earnest_evidence::{Claim, Evidence, Examination};
use earnest_protocol::requester::Requester;
use earnest_protocol::{Approval, BountyId, Machine, Party};
use nostr::PublicKey;

use crate::store::Finding;
use crate::{Error, Node, Result, Version};

impl Node {
    /// One version for each approved result whose blobs are stored.
    pub(super) async fn versions(&self, requester: &Requester) -> Result<Vec<Version>> {
        let request = requester.request();
        let Some(funded) = requester.funded() else { return Ok(Vec::new()) };
        let mut versions = Vec::new();
        for Approval { oracles, result } in funded.approvals(&request.terms) {
            let claim = funded.sealed().and_then(|sealed| sealed.claim(request, oracles[0], self.settings.timing));
            let answer_key = funded.sealed().and_then(|sealed| sealed.answer_key(request, &requester.keys()));
            let evidence = match self.kept_evidence::<Requester>(requester.id(), &result, answer_key) {
                // One Oracle's blob may be missing while the others' are there.
                Err(Error::NotPossible(_)) => None,
                kept => kept?,
            };
            if let Some((claim, evidence)) = claim.zip(evidence) {
                versions.push(self.version(requester.id(), oracles, claim, evidence).await?);
            }
        }
        Ok(versions)
    }

    async fn version(
        &self,
        id: BountyId,
        oracles: Vec<PublicKey>,
        claim: Claim,
        evidence: Evidence,
    ) -> Result<Version> {
        let is_of_photos = matches!(claim, Claim::Photos(_));
        if is_of_photos && let Some((finding, checked_at)) = self.store.finding(id, &oracles)? {
            let found = Examination { evidence, web: None, photos: finding.photos, failures: Vec::new() };
            let checks = claim.checklist(&found, finding.had_trust_list);
            return Ok(Version { oracles, found, checks, checked_at: Some(checked_at) });
        }
        let found = self.examiner.examine_as_a_party(claim.clone(), evidence).await?;
        let mut version = self.examiner.version(oracles, &claim, found);
        // A failure is not stored, since a trust list that is mended may yet let the photo pass.
        if is_of_photos && version.found.accepted() {
            let had_trust_list = !self.settings.trust_list.is_empty();
            let finding = Finding { photos: version.found.photos.clone(), had_trust_list };
            let now = self.now();
            self.store.add_finding(id, version.oracles[0], &finding, now)?;
            version.checked_at = Some(now);
        }
        Ok(version)
    }
}
