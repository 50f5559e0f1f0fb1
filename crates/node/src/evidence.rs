//! Getting at a result's evidence, and checking it.
//!
//! [`Error::UnusableEvidence`] is for evidence that will never pass. After any other error it still may.

use std::sync::Arc;

use earnest_evidence::tlsn::Roots;
use earnest_evidence::{Claim, Evidence, Examination};
use earnest_net::blossom::{BlobHash, DownloadError};
use earnest_net::{Address, Net};
use earnest_protocol::message::{AnswerKey, Attachment, MAX_BLOB, Terms, WorkResult};
use earnest_protocol::{BountyId, Machine, Party, Reason};
use nostr::PublicKey;
use url::Url;

use crate::witness::{MAX_PROOF, SESSIONS_OF_A_BATCH};
use crate::{Error, Node, Result, Settings, Version};

/// The most bytes of files in one result.
pub const MAX_FILES_BYTES: usize = 64 << 20;

/// The most that one result's blobs may take together. An Oracle holds them in memory, and keeps them for days.
pub fn allowance(terms: &Terms) -> usize {
    match &terms.tlsn_requirements {
        // No page is begun past the limit, but those under way are finished.
        Some(web) if web.batch.is_some() => MAX_FILES_BYTES + (SESSIONS_OF_A_BATCH + 1) * MAX_PROOF,
        Some(_) => MAX_PROOF,
        None => MAX_FILES_BYTES,
    }
}

/// Refuses a result by the sizes that it states, before anything is fetched.
pub fn check_sizes(result: &WorkResult, terms: &Terms) -> Result<()> {
    let sizes = || result.attachments().iter().map(|attachment| attachment.size);
    let fits = sizes().all(|size| size <= MAX_BLOB) && sizes().sum::<usize>() <= allowance(terms);
    if fits { Ok(()) } else { Err(Error::UnusableEvidence(Reason::EvidenceTooLarge)) }
}

/// All that checking needs, which is no wallet.
#[derive(Clone)]
pub struct Examiner {
    net: Net,
    settings: Arc<Settings>,
    pub roots: Arc<Roots>,
}

impl Examiner {
    pub fn new(net: &Net, settings: Arc<Settings>) -> Self {
        Self { net: net.clone(), settings, roots: Arc::new(net.roots().to_vec().into()) }
    }

    /// Fetches a blob from the attachment's own servers, then from `others`. A server in both lists comes first.
    pub async fn download(&self, attachment: &Attachment, others: &[Url]) -> Result<Vec<u8>> {
        let mut own = attachment.blossom_servers.clone();
        own.sort_by_key(|url| !others.contains(url));
        let servers = own.iter().chain(others.iter().filter(|url| !own.contains(url)));
        let servers: Vec<_> = servers.map(|url| Address::among(url, &self.settings.blossom)).collect();
        let hash = BlobHash(attachment.blossom_hash.0);
        self.net.download_blob(&servers, hash, attachment.size.min(MAX_BLOB)).await.map_err(|error| match error {
            DownloadError::Mismatch => Error::UnusableEvidence(Reason::BlobMismatch),
            DownloadError::Unavailable(error) => Error::Delayed(format!("the blob server {error}")),
        })
    }

    /// Fetches and decrypts all of a result's evidence, and stores none of it.
    pub async fn fetch(&self, result: &WorkResult, terms: &Terms, others: &[Url]) -> Result<Evidence> {
        check_sizes(result, terms)?;
        let mut blobs = Vec::new();
        for attachment in result.attachments() {
            blobs.push(self.download(attachment, others).await?);
        }
        result.open(blobs).ok_or(Error::UnusableEvidence(Reason::BlobUndecryptable))
    }

    /// Checks evidence off the async threads: a photo takes a while, and so does a large body under a costly condition.
    pub async fn examine(&self, claim: Claim, evidence: Evidence) -> Result<Examination> {
        let Self { settings, roots, .. } = self.clone();
        let checking = tokio::task::spawn_blocking(move || claim.examine(evidence, &roots, &settings.trust_list));
        checking.await.map_err(|_| Error::Delayed("the verifier broke down".into()))
    }

    /// Checks evidence as a Requester or Worker, which without a trust list leaves the signers to its Oracle.
    pub async fn examine_as_a_party(&self, claim: Claim, evidence: Evidence) -> Result<Examination> {
        let found = self.examine(claim, evidence).await?;
        Ok(if self.settings.trust_list.is_empty() { found.excusing_signers() } else { found })
    }

    pub fn version(&self, oracles: Vec<PublicKey>, claim: &Claim, found: Examination) -> Version {
        let checks = claim.checklist(&found, !self.settings.trust_list.is_empty());
        Version { oracles, checks, found, checked_at: None }
    }
}

impl Node {
    /// Stores those of the result's blobs that are not stored yet.
    pub(crate) async fn keep_blobs<M: Party>(&self, machine: &M, result: &WorkResult, others: &[Url]) -> Result<()> {
        check_sizes(result, &machine.request().terms)?;
        let stored = self.store.blob_sizes::<M>(machine.id())?;
        for attachment in result.attachments() {
            let blob = match stored.iter().find(|(hash, _)| *hash == attachment.blossom_hash) {
                Some((_, size)) if *size == attachment.size => continue,
                Some(_) => return Err(Error::UnusableEvidence(Reason::BlobMismatch)),
                None => self.examiner.download(attachment, others).await?,
            };
            self.store.add_blob::<M>(machine.id(), &blob, usize::MAX)?;
        }
        Ok(())
    }

    /// The evidence in the blobs that [`Self::keep_blobs`] stored, or `None` if one cannot be decrypted.
    /// `answer_key` is for a page behind a login, whose proof is encrypted once more.
    pub(crate) fn kept_evidence<M: Machine>(
        &self,
        id: BountyId,
        result: &WorkResult,
        answer_key: Option<AnswerKey>,
    ) -> Result<Option<Evidence>> {
        let blob =
            |attachment: &Attachment| self.store.blob::<M>(id, attachment.blossom_hash)?.ok_or_else(Error::withdrawn);
        let evidence = result.open(result.attachments().iter().map(blob).collect::<Result<_, _>>()?);
        let Some(key) = answer_key else { return Ok(evidence) };
        Ok(evidence.and_then(|mut evidence| {
            evidence.presentation = Some(key.decrypt(evidence.presentation?)?);
            Some(evidence)
        }))
    }
}
