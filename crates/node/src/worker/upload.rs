//! Encrypts evidence, and puts it where a result will say.

use earnest_evidence::Evidence;
use earnest_protocol::QueryId;
use earnest_protocol::message::{BlobKey, Sealed, WorkResult};

use crate::{Error, Node};

impl Node {
    /// Each blob goes to all of our own servers that take it or, failing that, to the Oracle's endpoint.
    pub(super) async fn pack(&self, query: QueryId, job: &Sealed, evidence: Evidence) -> Result<WorkResult, Error> {
        if let Some(result) = evidence.presentation.as_deref().and_then(WorkResult::inline) {
            return Ok(result);
        }
        let files = evidence.files.iter().map(|file| (Some(file.media_type.as_str()), &file.bytes));
        let mut result = WorkResult::with_notes(evidence.notes.clone());
        for (media_type, bytes) in evidence.presentation.iter().map(|presentation| (None, presentation)).chain(files) {
            let (key, blob) = BlobKey::encrypt(bytes, &mut rand::thread_rng());
            let mut servers = self.upload_to_own_servers(&blob).await;
            if servers.is_empty() {
                let nowhere =
                    || Error::Delayed("no blob server took the evidence, and the Oracle has no endpoint".into());
                let endpoint = job.selection.commitment.endpoint.as_ref().ok_or_else(nowhere)?;
                self.upload(endpoint, &blob, Some(query)).await?;
                servers.push(endpoint.clone());
            }
            result.attach(media_type, &blob, key, servers);
        }
        Ok(result)
    }
}
