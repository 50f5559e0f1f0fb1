//! What a person has handed in for a job.

use earnest_evidence::extension_of;
use earnest_protocol::Machine;
use earnest_protocol::message::{Attachment, BlobKey};
use earnest_protocol::worker::Worker;
use schemars::JsonSchema;
use serde::Serialize;

use crate::evidence::image_type;
use crate::{BountyId, Error, ErrorCode, Home, Result};

/// The evidence that this home has handed in. It is kept until a week after the time for a verdict.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SentEvidence {
    /// The Worker's words.
    pub notes: Option<String>,
    /// The files, in the order in which they were given.
    pub files: Vec<SentFile>,
}

/// One file that this home has handed in.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SentFile {
    /// The path at which the HTTP API serves the file.
    pub href: String,
    /// The name under which it was sent, or for a photo one made of its number.
    pub name: String,
    /// Its size in bytes.
    pub size: usize,
    /// Whether its media type is that of an image which browsers show.
    pub is_image: bool,
}

/// The content of a [`SentFile`].
pub struct SentContent {
    /// The file's name.
    pub name: String,
    /// Its media type, if it is an image that browsers show.
    pub image_type: Option<&'static str>,
    /// The exact bytes.
    pub bytes: Vec<u8>,
}

impl SentEvidence {
    pub(super) fn of(worker: &Worker) -> Option<Self> {
        let result = worker.sent()?;
        let id = worker.id();
        let describe = |(place, attachment): (usize, &Attachment)| SentFile {
            href: format!("/api/v1/jobs/{id}/sent/{place}"),
            name: attachment.name.clone().unwrap_or_else(|| numbered(id, place, &attachment.mime_type)),
            size: attachment.size.saturating_sub(BlobKey::TAG_BYTES),
            is_image: attachment.mime_type.starts_with("image/") && attachment.mime_type != "image/heic",
        };
        let files = result.attachments().iter().enumerate().map(describe).collect();
        Some(Self { notes: result.notes().map(str::to_owned), files })
    }
}

impl Home {
    /// One file that this home has handed in, by its place in the `files` of the bounty's `sent`.
    pub fn sent_file(&self, id: BountyId, place: usize) -> Result<SentContent> {
        let Some(file) = self.node()?.sent_file(id, place)? else {
            return Err(Error::new(ErrorCode::NoSuchFile, "no such file was handed in, or it is no longer kept"));
        };
        let name = file.safe_name().unwrap_or_else(|| numbered(id, place, &file.media_type));
        Ok(SentContent { name, image_type: image_type(&file.bytes), bytes: file.bytes })
    }
}

fn numbered(id: BountyId, place: usize, media_type: &str) -> String {
    format!("{id:.8}.{}.{}", place + 1, extension_of(media_type))
}
