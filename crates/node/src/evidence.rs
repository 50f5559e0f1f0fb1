//! Getting at a result's evidence, and checking it.

use std::sync::Arc;

use earnest_evidence::tlsn::Roots;
use earnest_evidence::{Claim, Evidence, Examination};
use earnest_net::blossom::{BlobHash, DownloadError};
use earnest_net::{Address, Net};
use earnest_protocol::message::{Attachment, MAX_BLOB, Terms, WorkResult};
use earnest_protocol::{BountyId, Machine, Party, Reason};
use nostr::PublicKey;
use url::Url;

use crate::{Error, Node, Settings, Version};

/// A presentation of the largest answer, with room for its certificates.
const MAX_WEB_BYTES: usize = crate::tunnel::MAX_RECEIVED + (1 << 20);
/// Of one result.
pub const MAX_FILES_BYTES: usize = 64 << 20;

/// The most that one result's blobs may take together. An Oracle holds them in memory, and keeps them for days.
pub fn allowance(terms: &Terms) -> usize {
    if terms.tlsn_requirements.is_some() { MAX_WEB_BYTES } else { MAX_FILES_BYTES }
}

/// By the sizes that the result states, before anything is fetched.
pub fn check_sizes(result: &WorkResult, terms: &Terms) -> Result<(), Reason> {
    let sizes = || result.attachments().iter().map(|attachment| attachment.size);
    let fits = sizes().all(|size| size <= MAX_BLOB) && sizes().sum::<usize>() <= allowance(terms);
    if fits { Ok(()) } else { Err(Reason::EvidenceTooLarge) }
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

    /// From the attachment's own servers, then from `others`. One that is in both lists comes first.
    pub async fn download(&self, attachment: &Attachment, others: &[Url]) -> Result<Result<Vec<u8>, Reason>, Error> {
        let mut own = attachment.blossom_servers.clone();
        own.sort_by_key(|url| !others.contains(url));
        let servers = own.iter().chain(others.iter().filter(|url| !own.contains(url)));
        let servers: Vec<_> = servers.map(|url| Address::among(url, &self.settings.blossom)).collect();
        match self.net.download_blob(&servers, BlobHash(attachment.blossom_hash.0), attachment.size.min(MAX_BLOB)).await
        {
            Ok(blob) => Ok(Ok(blob)),
            Err(DownloadError::Mismatch) => Ok(Err(Reason::BlobMismatch)),
            Err(DownloadError::Unavailable(error)) => Err(Error::Delayed(format!("the blob server {error}"))),
        }
    }

    /// Off the async threads: a large body under a costly condition takes a while, and so does a photo.
    pub async fn examine(&self, claim: Claim, evidence: Evidence) -> Result<Examination, Error> {
        let Self { settings, roots, .. } = self.clone();
        let checking = tokio::task::spawn_blocking(move || claim.examine(evidence, &roots, &settings.trust_list));
        checking.await.map_err(|_| Error::Delayed("the verifier broke down".into()))
    }

    /// For a Requester or a Worker, which without a trust list of its own leaves the signers to its Oracle.
    pub async fn examine_as_a_party(&self, claim: Claim, evidence: Evidence) -> Result<Examination, Error> {
        let found = self.examine(claim, evidence).await?;
        Ok(if self.settings.trust_list.is_empty() { found.excusing_signers() } else { found })
    }

    pub fn version(&self, oracles: Vec<PublicKey>, claim: &Claim, found: Examination) -> Version {
        Version {
            oracles,
            checks: claim.checklist(&found, !self.settings.trust_list.is_empty()),
            found,
            checked_at: None,
        }
    }
}

impl Node {
    /// Stores those of the result's blobs that are not stored yet.
    pub(crate) async fn keep_blobs<M: Party>(
        &self,
        machine: &M,
        result: &WorkResult,
        others: &[Url],
    ) -> Result<Result<(), Reason>, Error> {
        let (id, terms) = (machine.id(), &machine.request().terms);
        if let Err(unusable) = check_sizes(result, terms) {
            return Ok(Err(unusable));
        }
        let stored = self.store.blob_sizes::<M>(id)?;
        for attachment in result.attachments() {
            let blob = match stored.iter().find(|(hash, _)| *hash == attachment.blossom_hash) {
                Some((_, size)) if *size == attachment.size => continue,
                Some(_) => Err(Reason::BlobMismatch),
                None => self.examiner.download(attachment, others).await?,
            };
            match blob {
                Ok(blob) => self.store.add_blob::<M>(id, &blob, usize::MAX)?,
                Err(unusable) => return Ok(Err(unusable)),
            };
        }
        Ok(Ok(()))
    }

    /// From the blobs that [`Self::keep_blobs`] stored. `None` if one cannot be decrypted.
    pub(crate) fn kept_evidence<M: Machine>(
        &self,
        id: BountyId,
        result: &WorkResult,
    ) -> Result<Option<Evidence>, Error> {
        let blob =
            |attachment: &Attachment| self.store.blob::<M>(id, attachment.blossom_hash)?.ok_or_else(Error::withdrawn);
        Ok(result.open(result.attachments().iter().map(blob).collect::<Result<_, _>>()?))
    }
}
