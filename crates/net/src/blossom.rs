//! A Blossom client: blobs named by their SHA-256 (BUD-01 and BUD-02).

use std::{str::FromStr, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use sha2::{Digest, Sha256};

use crate::{Address, Fault, Limits, Net, NetError, Request};

const USUAL_BYTES_PER_SEC: usize = 4 << 20;
const MAX_DESCRIPTOR: usize = 16 << 10;
const FIRST_BYTE_LIMITS: Limits = Limits { time: Duration::from_secs(15), bytes: MAX_DESCRIPTOR };

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, derive_more::Display)]
#[display("{}", hex::encode(_0))]
pub struct BlobHash(pub [u8; 32]);

impl BlobHash {
    pub fn of(blob: &[u8]) -> Self {
        Self(Sha256::digest(blob).into())
    }
}

impl FromStr for BlobHash {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum DownloadError {
    /// No server gave the blob, and trying again may help.
    #[error(transparent)]
    Unavailable(#[from] NetError),
    #[error("the blob's size or hash is not the one announced")]
    Mismatch,
}

impl Net {
    /// Stores a blob at a server. `authorization` comes from [`crate::auth::authorize_upload`].
    pub async fn upload_blob(&self, server: &Address, blob: &[u8], authorization: String) -> Result<(), NetError> {
        let hash = BlobHash::of(blob).to_string();
        let request = Request::put(server.join(&["upload"]), blob.to_vec()).header("x-sha-256", &hash);
        let response = self.transfer(request.header("authorization", authorization), MAX_DESCRIPTOR).await?;
        let fault = match serde_json::from_slice::<serde_json::Value>(&response.body) {
            _ if !response.is_success() => Fault::Status(response.status),
            Ok(descriptor) if descriptor["sha256"] == hash => return Ok(()),
            _ => Fault::Broken("it did not confirm the blob's hash".into()),
        };
        Err(NetError::new(&server.url, fault))
    }

    /// Whether a server would give a blob only to those who log in or pay.
    pub async fn is_blob_withheld(&self, server: &Address, hash: BlobHash) -> bool {
        let request = Request::get(server.join(&[&hash.to_string()])).header("range", "bytes=0-0");
        self.send(request, FIRST_BYTE_LIMITS).await.is_ok_and(|response| (401..=403).contains(&response.status))
    }

    /// Tries the servers in order, and the next as well once one takes long, so that none can hold the blob up. It is a
    /// mismatch only if every one of them served something else.
    pub async fn download_blob(
        &self,
        servers: &[Address],
        hash: BlobHash,
        size: usize,
    ) -> Result<Vec<u8>, DownloadError> {
        let head_start = Duration::from_secs(1 + (size / USUAL_BYTES_PER_SEC) as u64);
        let mut untried = servers.iter();
        let mut under_way = FuturesUnordered::new();
        let mut outcome = DownloadError::Mismatch;
        loop {
            if let Some(server) = untried.next() {
                under_way.push(self.download_from(server, hash, size));
            }
            match tokio::time::timeout(head_start, under_way.next()).await {
                Ok(Some(Ok(blob))) => return Ok(blob),
                Ok(Some(Err(DownloadError::Mismatch))) | Err(_) => {}
                Ok(Some(Err(unavailable))) => outcome = unavailable,
                Ok(None) => return Err(outcome),
            }
        }
    }

    async fn download_from(&self, server: &Address, hash: BlobHash, size: usize) -> Result<Vec<u8>, DownloadError> {
        // The floor leaves room for an error page, which is no mismatch.
        let max_bytes = size.max(1 << 20);
        match self.transfer(Request::get(server.join(&[&hash.to_string()])), max_bytes).await {
            Ok(response) if !response.is_success() => {
                Err(NetError::new(&server.url, Fault::Status(response.status)).into())
            }
            Ok(response) if response.body.len() == size && BlobHash::of(&response.body) == hash => Ok(response.body),
            Ok(_) | Err(NetError { fault: Fault::TooLarge(_), .. }) => Err(DownloadError::Mismatch),
            Err(error) => Err(error.into()),
        }
    }
}
