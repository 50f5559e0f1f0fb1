//! Getting at a result's presentation, and checking it.

use earnest_evidence::{Findings, WebClaim};
use earnest_net::Address;
use earnest_net::blossom::{BlobHash, DownloadError};
use earnest_protocol::message::{Attachment, Presentation, WorkResult};
use url::Url;

use crate::{Error, Node};

/// Evidence that will never pass, with the code that says why. Whatever may pass later is an [`Error`].
pub type Unusable = &'static str;

impl Node {
    /// From the attachment's own servers, then from `last_resort`.
    pub(crate) async fn download(
        &self,
        attachment: &Attachment,
        last_resort: Option<&Url>,
    ) -> Result<Result<Vec<u8>, Unusable>, Error> {
        let servers = attachment
            .blossom_servers
            .iter()
            .chain(last_resort.filter(|url| !attachment.blossom_servers.contains(url)));
        let servers: Vec<_> = servers.map(|url| Address::among(url, &self.settings.blossom)).collect();
        match self.net.download_blob(&servers, BlobHash(attachment.blossom_hash.0), attachment.size).await {
            Ok(blob) => Ok(Ok(blob)),
            Err(DownloadError::Mismatch) => Ok(Err("blob_mismatch")),
            Err(DownloadError::Unavailable(error)) => Err(Error::Delayed(format!("the blob server {error}"))),
        }
    }

    /// Off the async threads: a large body under a costly condition takes a while.
    pub(crate) async fn check(&self, claim: WebClaim, presentation: Vec<u8>) -> Result<Findings, Error> {
        let roots = self.roots.clone();
        let checking = tokio::task::spawn_blocking(move || claim.check(&presentation, &roots));
        checking.await.map_err(|_| Error::Delayed("the verifier broke down".into()))
    }
}

pub async fn presentation_of<F>(
    result: &WorkResult,
    blob_of: impl FnOnce(Attachment) -> F,
) -> Result<Result<Vec<u8>, Unusable>, Error>
where
    F: Future<Output = Result<Result<Vec<u8>, Unusable>, Error>>,
{
    Ok(match result.presentation() {
        None => Err("missing_evidence"),
        Some(Presentation::Inline(presentation)) => Ok(presentation),
        Some(Presentation::Attached(attachment, key)) => {
            blob_of(attachment.clone()).await?.and_then(|blob| key.decrypt(&blob).ok_or("blob_undecryptable"))
        }
    })
}
