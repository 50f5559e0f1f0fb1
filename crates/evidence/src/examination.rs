//! All the evidence of one job, against all that the job asks of it.

use crate::photo::{PhotoClaim, PhotoFindings, TrustList};
use crate::tlsn::Roots;
use crate::{Body, Failure, Findings, WebClaim};

#[derive(Debug, Clone)]
pub enum Claim {
    Web(WebClaim),
    /// Every file has to meet it.
    Photos(PhotoClaim),
    /// For a judge to weigh. There only has to be something.
    Task,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Evidence {
    pub presentation: Option<Vec<u8>>,
    pub files: Vec<File>,
    /// The Worker's word.
    pub notes: Option<String>,
}

#[derive(Clone, PartialEq, Eq)]
pub struct File {
    /// The Worker's word.
    pub media_type: String,
    pub bytes: Vec<u8>,
}

#[derive(Debug, Clone)]
pub struct Examination {
    pub evidence: Evidence,
    pub web: Option<Findings>,
    /// One for each file, under [`Claim::Photos`].
    pub photos: Vec<PhotoFindings>,
    /// Those of all parts, each once.
    pub failures: Vec<Failure>,
}

/// What may go by its usual extension. Any other file is `bin`, so that a stranger's cannot be run by a click.
const MEDIA_TYPES: [(&str, &str); 16] = [
    ("jpg", "image/jpeg"),
    ("jpeg", "image/jpeg"),
    ("png", "image/png"),
    ("webp", "image/webp"),
    ("heic", "image/heic"),
    ("avif", "image/avif"),
    ("gif", "image/gif"),
    ("pdf", "application/pdf"),
    ("txt", "text/plain"),
    ("md", "text/markdown"),
    ("csv", "text/csv"),
    ("json", "application/json"),
    ("mp3", "audio/mpeg"),
    ("mp4", "video/mp4"),
    ("mov", "video/quicktime"),
    ("zip", "application/zip"),
];

impl File {
    pub fn new(bytes: Vec<u8>, extension: &str) -> Self {
        let by_name = MEDIA_TYPES
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(extension))
            .map(|(_, media_type)| *media_type);
        Self {
            media_type: crate::photo::media_type(&bytes).or(by_name).unwrap_or("application/octet-stream").into(),
            bytes,
        }
    }

    pub fn extension(&self) -> &'static str {
        extension(&self.bytes, &self.media_type)
    }
}

/// The ending for a stranger's file: an image's by its bytes, and any other's by the type that it is said to have.
pub(crate) fn extension(bytes: &[u8], said_type: &str) -> &'static str {
    let media_type = crate::photo::media_type(bytes).unwrap_or(said_type);
    MEDIA_TYPES.iter().find(|(_, known)| *known == media_type).map_or("bin", |(extension, _)| extension)
}

impl std::fmt::Debug for Evidence {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Evidence")
    }
}

impl Claim {
    pub fn examine(&self, evidence: Evidence, roots: &Roots, cameras: &TrustList) -> Examination {
        let mut found = Examination { web: None, photos: Vec::new(), failures: Vec::new(), evidence };
        let Evidence { presentation, files, notes } = &found.evidence;
        match (self, presentation, &files[..]) {
            (Self::Web(claim), Some(presentation), []) => found.web = Some(claim.check(presentation, roots)),
            (Self::Photos(claim), None, [_, ..]) => {
                found.photos = files.iter().map(|file| claim.check(&file.bytes, cameras)).collect()
            }
            (Self::Task, None, _)
                if files.iter().any(|file| !file.bytes.is_empty())
                    || notes.iter().any(|notes| !notes.trim().is_empty()) => {}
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

    /// For a party with no trust list, which leaves the signer to its Oracle.
    pub fn excusing_signers(mut self) -> Self {
        let lists = self.photos.iter_mut().map(|photo| &mut photo.failures).chain([&mut self.failures]);
        lists.for_each(|failures| failures.retain(|failure| *failure != Failure::UntrustedSigner));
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
