//! Evidence, sealed under the job key: the Worker's, or the proof of a page by the Oracle that witnessed it.

use std::collections::{BTreeMap, HashSet};

use aes_gcm::{Aes256Gcm, KeyInit, aead::Aead};
use base64::{Engine, engine::general_purpose::STANDARD};
use earnest_evidence::{Evidence, File};
use nostr::{Event, JsonUtil, PublicKey};
use rand::{CryptoRng, Rng};
use serde::{Deserialize, Serialize};
use url::Url;

use super::envelope::{EventDraft, Lifetime};
use super::payload::{self, Cipher, MAX_PLAINTEXT};
use super::{MAX_PARTS, MAX_URLS, MessageType, RESULT_KIND, Request, Sealed};
use crate::{Env, Hash32, Ignored, Inbound, Result, Signed};

pub const MAX_BLOB: usize = 32 << 20;
pub const MAX_ATTACHMENTS: usize = 8;
/// The most bytes of notes. With them and all attachments, a result still fits into an event.
pub const MAX_NOTES: usize = 8 << 10;
const PRESENTATION_ID: &str = "tlsn_attestation";

/// Evidence too large for an event: AES-256-GCM ciphertext on Blossom servers, with its key inside the sealed result.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    pub id: String,
    /// What the Worker calls a task's file. It may be any text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub mime_type: String,
    /// The size of the ciphertext, which is also what is hashed.
    pub size: usize,
    pub blossom_hash: Hash32,
    pub blossom_servers: Vec<Url>,
}

impl Attachment {
    /// The file that this describes, given its decrypted bytes.
    pub fn file(&self, bytes: Vec<u8>) -> File {
        File { name: self.name.clone(), media_type: self.mime_type.clone(), bytes }
    }
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlobKey {
    #[serde(with = "hex")]
    encrypt_key: [u8; 32],
    #[serde(with = "hex")]
    encrypt_iv: [u8; 12],
}

impl BlobKey {
    /// What encryption adds to a file.
    pub const TAG_BYTES: usize = 16;

    /// Encrypts under a new key. The key is made here, so that none can encrypt twice.
    pub fn encrypt(plaintext: &[u8], rng: &mut (impl Rng + CryptoRng)) -> (Self, Vec<u8>) {
        let key = Self { encrypt_key: rng.r#gen(), encrypt_iv: rng.r#gen() };
        let blob = key.cipher().encrypt(&key.encrypt_iv.into(), plaintext).expect("AES-GCM takes up to 64 GiB");
        (key, blob)
    }

    pub fn decrypt(&self, blob: &[u8]) -> Option<Vec<u8>> {
        self.cipher().decrypt(&self.encrypt_iv.into(), blob).ok()
    }

    fn cipher(&self) -> Aes256Gcm {
        Aes256Gcm::new(&self.encrypt_key.into())
    }
}

crate::secret::redacted!(BlobKey);

/// What an attachment is.
#[derive(Debug, Clone, Copy)]
pub enum Attached<'a> {
    /// A photo, or any other file of the evidence.
    File {
        name: Option<&'a str>,
        media_type: &'a str,
    },
    Presentation,
    /// Reports on pages of a batch.
    Pages,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkResult {
    #[serde(default)]
    attachments: Vec<Attachment>,
    #[serde(default)]
    blossom_keys: BTreeMap<String, BlobKey>,
    tlsn_attestation: Option<String>,
    notes: Option<String>,
}

impl WorkResult {
    /// A result that holds the presentation itself, or `None` if that is too large for an event.
    pub fn inline(presentation: &[u8]) -> Option<Self> {
        // What is cut here is too large anyway, and need not be encoded.
        let start = presentation.get(..MAX_PLAINTEXT).unwrap_or(presentation);
        let result = Self { tlsn_attestation: Some(STANDARD.encode(start)), ..Self::default() };
        (payload::encode(&result).len() <= MAX_PLAINTEXT).then_some(result)
    }

    pub fn with_notes(notes: Option<String>) -> Self {
        Self { notes, ..Self::default() }
    }

    /// Adds what was encrypted to `blob` and put on `servers`.
    pub fn attach(&mut self, what: Attached, blob: &[u8], key: BlobKey, servers: Vec<Url>) {
        let blossom_hash = Hash32::of(blob);
        let (id, name, media_type) = match what {
            Attached::Pages => (hex::encode(&blossom_hash.0[..8]), None, Some("application/cbor")),
            Attached::File { name, media_type } => ((self.attachments.len() + 1).to_string(), name, Some(media_type)),
            Attached::Presentation => (PRESENTATION_ID.into(), None, None),
        };
        self.blossom_keys.insert(id.clone(), key);
        self.attachments.push(Attachment {
            id,
            name: name.map(str::to_owned),
            mime_type: media_type.unwrap_or("application/octet-stream").into(),
            size: blob.len(),
            blossom_hash,
            blossom_servers: servers,
        });
    }

    /// Adds the attachments of another result.
    pub(crate) fn append(&mut self, other: Self) {
        self.attachments.extend(other.attachments);
        self.blossom_keys.extend(other.blossom_keys);
    }

    /// The content of one attachment, or `None` if its blob is unreadable.
    pub fn decrypt(&self, attachment: &Attachment, blob: &[u8]) -> Option<Vec<u8>> {
        self.blossom_keys.get(&attachment.id)?.decrypt(blob)
    }

    pub fn attachments(&self) -> &[Attachment] {
        &self.attachments
    }

    pub fn notes(&self) -> Option<&str> {
        self.notes.as_deref()
    }

    pub fn names_blob(&self, hash: Hash32) -> bool {
        self.attachments.iter().any(|attachment| attachment.blossom_hash == hash)
    }

    /// What one Oracle has judged. A stored result of version 1 can also hold other Oracles' presentations.
    pub fn for_oracle(&self, oracle: PublicKey) -> Self {
        let own = presentation_id(oracle);
        let mut result = self.clone();
        result.attachments.retain(|attachment| attachment.id == own || !is_for_one_oracle(&attachment.id));
        result.blossom_keys.retain(|id, _| *id == own || !is_for_one_oracle(id));
        result
    }

    /// Decrypts the evidence from the blobs of the attachments, in their order. `None` if one is missing or unreadable.
    pub fn open(&self, blobs: Vec<Vec<u8>>) -> Option<Evidence> {
        let inline = self.tlsn_attestation.as_ref().map(|text| STANDARD.decode(text).unwrap_or_default());
        let mut evidence = Evidence { presentation: inline, files: Vec::new(), notes: self.notes.clone() };
        let mut blobs = blobs.into_iter();
        for attachment in &self.attachments {
            let bytes = self.decrypt(attachment, &blobs.next()?)?;
            let is_presentation = attachment.id == PRESENTATION_ID || is_for_one_oracle(&attachment.id);
            if is_presentation && evidence.presentation.is_none() {
                evidence.presentation = Some(bytes);
            } else {
                evidence.files.push(attachment.file(bytes));
            }
        }
        Some(evidence)
    }

    /// NIP-90's `request` tag is left out: relays refuse a tag value as long as a request, and no reader needs it.
    pub fn seal(&self, request: &Signed<Request>, sealed: &Sealed, env: &mut Env) -> Result<Event> {
        let content = Cipher::sealing(&sealed.selection.job_key).encrypt(&payload::encode(self), env.rng)?;
        let mut draft = EventDraft::about(RESULT_KIND, request.id())
            .lasting(Lifetime::of_record(&request.terms))
            .party(request.author())
            .tag(["selection", &sealed.event.id.to_hex()])
            .tag(["encrypted"]);
        if env.identity.public_key() == sealed.selection.worker() {
            draft = draft.oracles(sealed.selection.oracles());
        }
        Ok(draft.sign(content, env.identity, env))
    }

    pub fn read(inbound: &Inbound, request: &Signed<Request>, sealed: &Sealed) -> Result<Signed<Self>> {
        let authors = match (request.terms.uses_witness_notary(), request.terms.version()) {
            (false, _) => vec![sealed.selection.worker()],
            (true, 1) => sealed.selection.worker_and_oracles().collect(),
            // The Worker never has the proof. Any result of its own would only keep it from being dropped.
            (true, _) => sealed.selection.oracles().collect(),
        };
        let tags = inbound.expect(MessageType::Result, request.id(), &authors)?;
        tags.require_selection(sealed.event.id)?;
        tags.require_party(request.author())?;
        if tags.optional("request")?.is_some() {
            let copy = Event::from_json(tags.value("request")?);
            ensure!(copy.is_ok_and(|copy| copy == request.event), Ignored::Tag("request"));
        }
        let result: Self = Cipher::sealing(&sealed.selection.job_key).open(&inbound.event().content)?;
        result.validate(sealed)?;
        Ok(inbound.with(result))
    }

    fn validate(&self, sealed: &Sealed) -> Result<()> {
        let ids: HashSet<_> = self.attachments.iter().map(|attachment| &attachment.id).collect();
        let presentations = sealed.selection.oracles().filter(|oracle| ids.contains(&presentation_id(*oracle))).count();
        let most = if sealed.selection.is_a_batch() { MAX_PARTS } else { MAX_ATTACHMENTS };
        let are_few = ids.len() == self.attachments.len() && ids.len() - presentations <= most;
        ensure!(are_few, Ignored::content("repeats an attachment, or has too many"));
        let have_keys = ids.iter().all(|id| self.blossom_keys.contains_key(*id));
        ensure!(have_keys, Ignored::content("has an attachment without its key"));
        ensure!(self.attachments.iter().all(|one| one.blossom_servers.len() <= MAX_URLS), Ignored::TooLarge);
        Ok(())
    }
}

fn presentation_id(oracle: PublicKey) -> String {
    format!("{PRESENTATION_ID}:{oracle}")
}

fn is_for_one_oracle(id: &str) -> bool {
    id.strip_prefix(PRESENTATION_ID).is_some_and(|rest| rest.starts_with(':'))
}

crate::secret::redacted!(WorkResult);
