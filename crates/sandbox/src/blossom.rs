//! A Blossom server that takes anyone's blobs and keeps them in memory.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use earnest_net::auth::Upload;
use earnest_net::blossom::BlobHash;
use earnest_node::blob_server::{BlobHost, HttpError, StoredBlob, routes};
use url::Url;

use crate::server::{Running, listen, locked, serve};

#[derive(Clone, Default)]
struct Memory(Arc<Mutex<HashMap<BlobHash, Kept>>>);

struct Kept {
    blob: Vec<u8>,
    is_deleted: bool,
}

pub struct Blossom {
    pub url: Url,
    memory: Memory,
    _server: Running,
}

impl Blossom {
    pub async fn start() -> anyhow::Result<Self> {
        let ((listener, url), memory) = (listen("http").await?, Memory::default());
        let routes = routes(memory.clone(), url.clone(), Arc::new(nostr::Timestamp::now), 0);
        Ok(Self { url, memory, _server: serve(listener, routes) })
    }

    /// All that it was ever sent.
    pub fn blobs(&self) -> Vec<Vec<u8>> {
        locked(&self.memory.0).values().map(|kept| kept.blob.clone()).collect()
    }

    pub fn delete_all(&self) {
        locked(&self.memory.0).values_mut().for_each(|kept| kept.is_deleted = true);
    }
}

impl BlobHost for Memory {
    fn admit(&self, _: &Upload) -> Result<(), HttpError> {
        Ok(())
    }

    fn put(&self, _: &Upload, blob: &[u8]) -> Result<StoredBlob, HttpError> {
        let earlier = locked(&self.0).insert(BlobHash::of(blob), Kept { blob: blob.to_vec(), is_deleted: false });
        Ok(if earlier.is_none_or(|kept| kept.is_deleted) { StoredBlob::New } else { StoredBlob::Duplicate })
    }

    fn get(&self, hash: BlobHash) -> Result<Option<Vec<u8>>, HttpError> {
        Ok(locked(&self.0).get(&hash).filter(|kept| !kept.is_deleted).map(|kept| kept.blob.clone()))
    }
}
