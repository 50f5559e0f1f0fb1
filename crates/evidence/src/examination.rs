//! All the evidence of one bounty, against all that the bounty asks of it.

use crate::photo::{PhotoClaim, PhotoFindings, TrustList};
use crate::tlsn::Roots;
use crate::{Body, Failure, File, Findings, WebClaim};

/// What a bounty's evidence has to show.
#[derive(Debug, Clone)]
#[allow(clippy::large_enum_variant, reason = "a bounty has one claim, and most are for pages")]
pub enum Claim {
    Web(WebClaim),
    /// Every file has to meet this claim.
    Photos(PhotoClaim),
    /// A judge weighs the evidence, so there only has to be some.
    Task,
}

/// What a Worker brings. Its notes, and the names and media types of its files, are only the Worker's word.
#[derive(Clone, Default, PartialEq, Eq, derive_more::Debug)]
#[debug("Evidence")]
pub struct Evidence {
    pub presentation: Option<Vec<u8>>,
    pub files: Vec<File>,
    pub notes: Option<String>,
}

/// Evidence with what was found in it.
#[derive(Debug, Clone)]
pub struct Examination {
    pub evidence: Evidence,
    pub web: Option<Findings>,
    /// The findings for each file, under [`Claim::Photos`].
    pub photos: Vec<PhotoFindings>,
    /// The failures of all parts, without repeats.
    pub failures: Vec<Failure>,
}

impl Claim {
    pub fn examine(&self, evidence: Evidence, roots: &Roots, cameras: &TrustList) -> Examination {
        let mut found = Examination { web: None, photos: Vec::new(), failures: Vec::new(), evidence };
        let Evidence { presentation, files, notes } = &found.evidence;
        let has_content = files.iter().any(|file| !file.bytes.is_empty())
            || notes.as_ref().is_some_and(|text| !text.trim().is_empty());
        match (self, presentation, &files[..]) {
            (Self::Web(claim), Some(presentation), []) => found.web = Some(claim.check(presentation, roots)),
            (Self::Photos(claim), None, [_, ..]) => {
                found.photos = files.iter().map(|file| claim.check(&file.bytes, cameras)).collect()
            }
            (Self::Task, None, _) if has_content => {}
            (_, None, []) | (Self::Task, None, _) => found.failures.push(Failure::MissingEvidence),
            _ => found.failures.push(Failure::UnexpectedAttachment),
        }
        let of_photos = found.photos.iter().flat_map(|photo| &photo.failures);
        for failure in found.web.iter().flat_map(|web| &web.failures).chain(of_photos) {
            if !found.failures.contains(failure) {
                found.failures.push(failure.clone());
            }
        }
        found
    }
}

impl Examination {
    pub fn accepted(&self) -> bool {
        self.failures.is_empty()
    }

    /// Drops the failures about a photo's signer, for a party that has no trust list and leaves that to its Oracle.
    pub fn excusing_signers(mut self) -> Self {
        for failures in self.photos.iter_mut().map(|photo| &mut photo.failures).chain([&mut self.failures]) {
            failures.retain(|failure| *failure != Failure::UntrustedSigner);
        }
        self
    }

    /// What the site sent, if that is proven.
    pub fn proven_body(&self) -> Option<&Body> {
        if !self.accepted() {
            return None;
        }
        self.web.as_ref()?.body.as_ref()
    }

    /// The text of what the site sent, if that is proven and is text.
    pub fn body(&self) -> Option<&str> {
        self.proven_body()?.text()
    }

    /// Whether some of the evidence can be shown only as a file: an attachment, or a proven body that is not text.
    pub fn has_files(&self) -> bool {
        !self.evidence.files.is_empty() || self.proven_body().is_some_and(|body| body.text().is_none())
    }
}
