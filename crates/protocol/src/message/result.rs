//! The Worker's evidence, sealed under the job key.

use std::collections::{BTreeMap, HashSet};

use base64::{Engine, engine::general_purpose::STANDARD};
use nostr::{Event, JsonUtil};
use serde::{Deserialize, Serialize};
use url::Url;

use super::envelope::Draft;
use super::payload::{self, Cipher, MAX_PLAINTEXT};
use super::{Attachment, BlobKey, MAX_BLOB, MAX_URLS, MessageType, RESULT_KIND, Request, Sealed};
use crate::{Env, Hash32, Ignored, Inbound, Signed};

const MAX_ATTACHMENTS: usize = 8;
const PRESENTATION_ID: &str = "tlsn_attestation";

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkResult {
    #[serde(default)]
    attachments: Vec<Attachment>,
    #[serde(default)]
    blossom_keys: BTreeMap<String, BlobKey>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tlsn_attestation: Option<String>,
}

/// Where a result's presentation is.
pub enum Presentation<'a> {
    Inline(Vec<u8>),
    Attached(&'a Attachment, &'a BlobKey),
}

impl WorkResult {
    /// `None` if the presentation is too large for an event.
    pub fn inline(presentation: &[u8]) -> Option<Self> {
        let result = Self {
            tlsn_attestation: Some(STANDARD.encode(presentation.get(..MAX_PLAINTEXT).unwrap_or(presentation))),
            ..Self::default()
        };
        (payload::encode(&result).len() <= MAX_PLAINTEXT).then_some(result)
    }

    /// For a presentation that was encrypted to `blob` and put on `servers`.
    pub fn attached(blob: &[u8], key: BlobKey, servers: Vec<Url>) -> Self {
        let attachment = Attachment {
            id: PRESENTATION_ID.into(),
            mime_type: "application/octet-stream".into(),
            size: blob.len(),
            blossom_hash: Hash32::of(blob),
            blossom_servers: servers,
        };
        Self {
            attachments: vec![attachment],
            blossom_keys: [(PRESENTATION_ID.into(), key)].into(),
            tlsn_attestation: None,
        }
    }

    pub fn attachments(&self) -> &[Attachment] {
        &self.attachments
    }

    pub fn presentation(&self) -> Option<Presentation<'_>> {
        match &self.tlsn_attestation {
            Some(text) => STANDARD.decode(text).ok().map(Presentation::Inline),
            None => {
                let attachment = self.attachments.iter().find(|attachment| attachment.id == PRESENTATION_ID)?;
                Some(Presentation::Attached(attachment, self.blossom_keys.get(PRESENTATION_ID)?))
            }
        }
    }

    /// NIP-90's `request` tag is left out: relays refuse a tag value as long as a request, and no reader needs it.
    pub fn seal(&self, request: &Signed<Request>, job: &Sealed, env: &mut Env) -> Result<Event, Ignored> {
        let content = Cipher::sealing(&job.selection.job_key).encrypt(&payload::encode(self), env.rng)?;
        let draft = Draft::about(RESULT_KIND, request.id())
            .party(request.author())
            .oracle(job.selection.oracle())
            .tag(["selection", &job.event.id.to_hex()])
            .tag(["encrypted"]);
        Ok(draft.sign(content, env.identity, env))
    }

    pub fn read(inbound: &Inbound, request: &Signed<Request>, job: &Sealed) -> Result<Signed<Self>, Ignored> {
        let tags = inbound.expect(MessageType::Result, request.id(), &[job.selection.worker()])?;
        tags.require_reference("selection", job.event.id)?;
        tags.require_party(request.author())?;
        if tags.optional("request")?.is_some() {
            Ignored::Tag("request")
                .unless(Event::from_json(tags.value("request")?).is_ok_and(|copy| copy == request.event))?;
        }
        let result: Self =
            payload::decode(&Cipher::sealing(&job.selection.job_key).decrypt(&inbound.event().content)?)?;
        result.validate().map(|()| inbound.with(result))
    }

    fn validate(&self) -> Result<(), Ignored> {
        let ids: HashSet<_> = self.attachments.iter().map(|attachment| &attachment.id).collect();
        Ignored::content("repeats an attachment, or has too many")
            .unless(ids.len() == self.attachments.len() && ids.len() <= MAX_ATTACHMENTS)?;
        Ignored::content("has an attachment without its key")
            .unless(ids.iter().all(|id| self.blossom_keys.contains_key(*id)))?;
        Ignored::TooLarge
            .unless(self.attachments.iter().all(|one| one.size <= MAX_BLOB && one.blossom_servers.len() <= MAX_URLS))
    }
}

impl std::fmt::Debug for WorkResult {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("WorkResult")
    }
}
