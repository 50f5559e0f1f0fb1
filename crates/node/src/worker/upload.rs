//! Encrypts evidence, and puts it where a result will say.

use earnest_evidence::Evidence;
use earnest_net::{Address, blossom::BlobHash};
use earnest_protocol::message::{Attached, BlobKey, MAX_URLS, WorkResult};
use earnest_protocol::worker::Worker;
use futures_util::future::join_all;
use nostr::PublicKey;
use url::Url;

use super::Prover;
use crate::evidence::allowance;
use crate::{Error, Gathered, Node, Result, gather};

impl Prover<'_> {
    /// Makes a result of evidence that all Oracles judge. Each blob has to be within reach of a quorum of trusted ones.
    pub async fn pack(self, evidence: Evidence) -> Result<WorkResult> {
        if let Some(result) = evidence.presentation.as_deref().and_then(WorkResult::inline) {
            return Ok(result);
        }
        let presentation = evidence.presentation.iter().map(|bytes| (Attached::Presentation, bytes));
        let files = evidence
            .files
            .iter()
            .map(|file| (Attached::File { name: file.name.as_deref(), media_type: &file.media_type }, &file.bytes));
        let mut result = WorkResult::with_notes(evidence.notes.clone());
        let needed = self.request.terms.quorum.min_approvals;
        let is_trusted = |oracle: &&PublicKey| self.hired.trusted().contains(oracle);
        let is_enough = |reached: &[PublicKey]| reached.iter().filter(is_trusted).count() >= needed;
        for (what, bytes) in presentation.chain(files) {
            let (key, blob) = BlobKey::encrypt(bytes, &mut rand::thread_rng());
            let servers = self.put_up(&blob, &self.hired.awaited(), is_enough).await?;
            if self.request.terms.tlsn_requirements.is_none() {
                // A person can look at it again. The blobs of a hand-in that broke off give way to these.
                self.node.store.add_blob::<Worker>(self.request.id(), &blob, allowance(&self.request.terms))?;
            }
            result.attach(what, &blob, key, servers);
        }
        Ok(result)
    }

    /// Uploads a blob to all of our own servers or, if none takes it, to the endpoints of `oracles`.
    /// `is_enough` says whether the Oracles that have taken it will do.
    async fn put_up(
        self,
        blob: &[u8],
        oracles: &[PublicKey],
        is_enough: impl Fn(&[PublicKey]) -> bool,
    ) -> Result<Vec<Url>> {
        let mut servers = self.node.upload_to_own_servers(blob).await;
        if servers.is_empty() {
            let endpoint_of = |oracle| self.hired.sealed.selection.endpoint_of(oracle);
            let nowhere = || Error::Delayed("no blob server took the evidence, and the Oracle has no endpoint".into());
            let upload = async |oracle| {
                self.node.upload(endpoint_of(oracle).ok_or_else(nowhere)?, blob, Some(self.request.id())).await?;
                Ok(oracle)
            };
            let uploads: Vec<_> = oracles.iter().copied().map(upload).collect();
            let Gathered { done, mut faults, .. } = gather(uploads, &is_enough).await;
            if !is_enough(&done) {
                return Err(faults.pop().unwrap_or_else(nowhere));
            }
            servers = done.into_iter().filter_map(endpoint_of).take(MAX_URLS).cloned().collect();
        }
        Ok(servers)
    }
}

impl Node {
    /// Uploads a blob to our own servers, and gives those that took it and let strangers download it.
    pub(crate) async fn upload_to_own_servers(&self, blob: &[u8]) -> Vec<Url> {
        let upload = async |server: &Url| {
            let uploaded = self.upload(server, blob, None).await;
            uploaded.inspect_err(|error| tracing::warn!("the blob server {error}")).ok()?;
            if self.net.is_blob_withheld(&Address::configured(server.clone()), BlobHash::of(blob)).await {
                tracing::warn!("the blob server {} lets no stranger download", server.host_str().unwrap_or_default());
                return None;
            }
            Some(server.clone())
        };
        let uploads: Vec<_> = self.settings.blossom.iter().take(MAX_URLS).map(upload).collect();
        join_all(uploads).await.into_iter().flatten().collect()
    }
}
