//! The proof of a page or a survey as one HTML file, for a reader who runs no program.

mod command;
mod page;
mod survey;

use std::io::Write;
use std::path::{Path, PathBuf};

use earnest_evidence::{Claim, Examination, Findings, WebClaim};
use earnest_node::Version;
use earnest_protocol::Party;
use earnest_protocol::requester::Requester;
use serde::Serialize;

use self::page::{BountyNote, Page, Testimony};
use super::verify::ClaimedFile;
use crate::{BountyId, Error, ErrorCode, Home, ProofClaim, Result, WorkKind};

/// A self-contained page about proofs that have passed their checks. Nothing else gets one.
#[derive(derive_more::Debug)]
#[debug("ProofReport")]
#[non_exhaustive]
pub struct ProofReport {
    /// The page, which runs no script and loads nothing.
    pub html: String,
    /// For each proof in the page, the shell command that checks it again.
    pub commands: Vec<String>,
    /// What to know before passing the page on.
    pub warnings: Vec<String>,
}

/// A report that has been written to a file.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct SavedReport {
    /// Where the page is.
    pub file: PathBuf,
    /// Where the proofs are, if they are too large for the page.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folder: Option<PathBuf>,
    /// For each proof in the page, the shell command that checks it again.
    pub commands: Vec<String>,
    /// What to know before passing the page on.
    pub warnings: Vec<String>,
}

impl Home {
    /// Reports on the answer of a bounty for a page, with the proof of each Oracle that agrees on it.
    pub async fn report_on_bounty(&self, id: BountyId) -> Result<ProofReport> {
        let bounty = self.bounty(id).await?;
        if bounty.terms.kind != Some(WorkKind::Web) {
            return Err(Error::usage("a report is about a page, and this bounty is for something else"));
        }
        let all = &bounty.answer.source;
        let (mut agreed, others): (Vec<_>, Vec<_>) = all.versions.iter().partition(|version| all.is_agreed(version));
        // The page shows the first one's body, which should be the one that most Oracles saw.
        agreed.sort_by_key(|version| version.found.proven_body() != all.proven().and_then(Examination::proven_body));
        let requester = self.machine::<Requester>(id)?;
        let claims: Vec<_> = agreed.iter().map(|version| self.claim_of(requester.as_ref()?, version)).collect();
        let testimonies = agreed.iter().zip(&claims).filter_map(|(version, claim)| {
            let Examination { evidence, web, .. } = &version.found;
            Some(Testimony { proof: evidence.presentation.as_deref()?, claim: claim.as_ref()?, found: web.as_ref()? })
        });
        let dissenting = others.iter().map(|version| version.oracles.len()).sum();
        self.render(testimonies.collect(), Some(BountyNote { id, description: &bounty.terms.description, dissenting }))
    }

    /// Reports on a proof in either format, if it passes the checks of [`Self::verify`]. It needs no wallet.
    pub fn report_on_file(&self, file: &Path, claim: ProofClaim) -> Result<ProofReport> {
        let ClaimedFile::Page(proof, claim) = self.read_claimed(file, claim)? else {
            return Err(Error::usage("a report is about a page, and this is a photo"));
        };
        let found = claim.check(&proof, &self.net()?.roots().to_vec().into());
        if !found.accepted() {
            return Err(not_accepted(&found, &claim));
        }
        self.render(vec![Testimony { proof: &proof, claim: &claim, found: &found }], None)
    }

    /// The claim against which a version of a page was checked.
    fn claim_of(&self, requester: &Requester, version: &Version) -> Option<WebClaim> {
        let sealed = requester.funded()?.sealed()?;
        match sealed.claim(requester.request(), *version.oracles.first()?, self.config().node.timing)? {
            Claim::Web(claim) => Some(claim),
            _ => None,
        }
    }

    fn render(&self, testimonies: Vec<Testimony>, bounty: Option<BountyNote>) -> Result<ProofReport> {
        let page = Page::new(testimonies, bounty, self.config().ca.is_some()).ok_or_else(|| {
            Error::new(ErrorCode::NotPossible, "there is no report, as this home has no proven answer to that bounty")
        })?;
        Ok(page.into_report())
    }
}

impl ProofReport {
    /// Writes the page whole or not at all, for its owner alone to read.
    pub fn save(self, file: &Path) -> Result<SavedReport> {
        let write = || {
            let mut draft = tempfile::NamedTempFile::new_in(std::path::absolute(file)?.parent().unwrap_or(file))?;
            draft.write_all(self.html.as_bytes())?;
            Ok(draft.persist(file)?)
        };
        write().map_err(Error::file(file))?;
        Ok(SavedReport { file: file.into(), folder: None, commands: self.commands, warnings: self.warnings })
    }
}

fn not_accepted(found: &Findings, claim: &WebClaim) -> Error {
    let reasons: Vec<_> = found.failures.iter().map(ToString::to_string).collect();
    let mut message = format!("there is no report, as the proof is not accepted: {}", reasons.join("; "));
    if found.valid && claim.oracles.is_empty() && claim.notary_keys.is_empty() {
        message += ". Name whom you trust with --oracle or --notary-key";
    }
    let code = found.failures.first().map_or(ErrorCode::UnusableEvidence, |first| ErrorCode::Evidence(first.code()));
    Error::new(code, message)
}
