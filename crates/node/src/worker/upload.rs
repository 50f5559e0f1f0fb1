//! Encrypts evidence, and puts it where a result will say.

use std::collections::BTreeSet;

use earnest_evidence::Evidence;
use earnest_net::{Address, blossom::BlobHash};
use earnest_protocol::BountyId;
use earnest_protocol::message::{Attached, BlobKey, MAX_URLS, WorkResult};
use earnest_protocol::worker::HiredBounty;
use futures_util::future::join_all;
use nostr::PublicKey;
use url::Url;

use crate::gather::{Gathered, gather};
use crate::{Error, Node};

/// Encrypted, and on the servers named.
pub struct Uploaded {
    blob: Vec<u8>,
    key: BlobKey,
    servers: Vec<Url>,
}

impl Uploaded {
    pub fn attach_to(self, result: &mut WorkResult, what: Attached) {
        result.attach(what, &self.blob, self.key, self.servers);
    }
}

impl Node {
    /// For evidence that all Oracles judge. Each blob has to be within reach of `needed` trusted ones.
    pub(super) async fn pack(
        &self,
        bounty_id: BountyId,
        hired: &HiredBounty,
        needed: usize,
        evidence: Evidence,
    ) -> Result<WorkResult, Error> {
        if let Some(result) = evidence.presentation.as_deref().and_then(WorkResult::inline) {
            return Ok(result);
        }
        let files = evidence.files.iter().map(|file| (Attached::File { media_type: &file.media_type }, &file.bytes));
        let mut result = WorkResult::with_notes(evidence.notes.clone());
        for (what, bytes) in evidence.presentation.iter().map(|bytes| (Attached::Presentation, bytes)).chain(files) {
            self.put_up(bytes, (bounty_id, hired), hired.awaited(), (hired.trusted(), needed))
                .await?
                .attach_to(&mut result, what);
        }
        Ok(result)
    }

    /// On all of our own servers that take it or, failing that, on the endpoints of these Oracles.
    pub(super) async fn put_up(
        &self,
        bytes: &[u8],
        (bounty_id, hired): (BountyId, &HiredBounty),
        oracles: Vec<PublicKey>,
        (trusted, needed): (&BTreeSet<PublicKey>, usize),
    ) -> Result<Uploaded, Error> {
        let (key, blob) = BlobKey::encrypt(bytes, &mut rand::thread_rng());
        let mut servers = self.upload_to_own_servers(&blob).await;
        if servers.is_empty() {
            let nowhere = || Error::Delayed("no blob server took the evidence, and the Oracle has no endpoint".into());
            let upload = async |oracle| {
                let endpoint =
                    hired.sealed.selection.commitment(oracle).and_then(|commitment| commitment.endpoint.clone());
                let endpoint = endpoint.ok_or_else(nowhere)?;
                self.upload(&endpoint, &blob, Some(bounty_id)).await.map(|()| (oracle, endpoint))
            };
            let is_enough = |done: &[(PublicKey, Url)]| {
                done.iter().filter(|(oracle, _)| trusted.contains(oracle)).count() >= needed
            };
            let Gathered { done, mut faults, .. } =
                gather(Vec::from_iter(oracles.into_iter().map(upload)), is_enough).await;
            if !is_enough(&done) {
                return Err(faults.pop().unwrap_or_else(nowhere));
            }
            servers = done.into_iter().map(|(_, endpoint)| endpoint).take(MAX_URLS).collect();
        }
        Ok(Uploaded { blob, key, servers })
    }

    /// Gives those that took it.
    pub(crate) async fn upload_to_own_servers(&self, blob: &[u8]) -> Vec<Url> {
        let servers = || self.settings.blossom.iter().take(MAX_URLS);
        let upload = async |server: &Url| {
            self.upload(server, blob, None).await?;
            match self.net.is_blob_withheld(&Address::configured(server.clone()), BlobHash::of(blob)).await {
                true => {
                    Err(Error::Delayed(format!("{} lets no stranger download", server.host_str().unwrap_or_default())))
                }
                false => Ok(()),
            }
        };
        let uploads: Vec<_> = servers().map(upload).collect();
        let outcomes = join_all(uploads)
            .await
            .into_iter()
            .map(|upload| upload.inspect_err(|error| tracing::warn!("the blob server {error}")));
        servers().zip(outcomes).filter(|(_, upload)| upload.is_ok()).map(|(server, _)| server.clone()).collect()
    }
}
