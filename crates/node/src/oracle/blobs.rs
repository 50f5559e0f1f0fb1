//! An Oracle's blobs: uploaded by a selected Worker, fetched for judging or made by its notary, and served once they are approved.

use axum::http::StatusCode;
use earnest_net::auth::Upload;
use earnest_net::blossom::BlobHash;
use earnest_protocol::message::WorkResult;
use earnest_protocol::oracle::{Oracle, Outcome};
use earnest_protocol::{BountyId, Hash32, Input, Machine, Party};

use super::OracleEngine;
use super::endpoint::http_error;
use crate::blob_server::{BlobHost, HttpError, StoredBlob};
use crate::evidence::allowance;
use crate::{Error, Result};

/// A bounty to oneself costs next to nothing, so the disk that blobs take is bounded.
const MAX_STORED_BYTES: u64 = 4 << 30;

/// Deletes the uploads that the result does not name, and fails for as long as there is no room for those that it does.
pub fn make_room(engine: &OracleEngine, bounty_id: BountyId, result: &WorkResult) -> Result<()> {
    let stored = engine.node.store.blob_sizes::<Oracle>(bounty_id)?;
    for (hash, _) in stored.iter().filter(|(hash, _)| !result.names_blob(*hash)) {
        engine.node.store.remove_blob::<Oracle>(bounty_id, *hash)?;
    }
    let are_stored = result.attachments().iter().all(|one| stored.iter().any(|(hash, _)| *hash == one.blossom_hash));
    if !are_stored && !has_room(engine, bounty_id)? {
        return Err(Error::Delayed("the store of blobs is full".into()));
    }
    Ok(())
}

/// Stores the encrypted proof of a session, or a part of a batch.
pub fn keep_own(engine: &OracleEngine, oracle: &Oracle, blob: &[u8]) -> Result<()> {
    if !has_room(engine, oracle.id())? {
        return Err(Error::Delayed("the store of blobs is full".into()));
    }
    let terms = &oracle.request().terms;
    // Each blob of a batch is needed, so none may give way to the next.
    let allowance = if terms.batch().is_some() { usize::MAX } else { allowance(terms) };
    engine.node.store.add_blob::<Oracle>(oracle.id(), blob, allowance).map(drop)
}

/// Whether half of the space is free. That half is for the bounties that Workers have already been hired for.
pub fn has_room_for_new_bounties(engine: &OracleEngine) -> Result<bool> {
    Ok(engine.node.store.blob_bytes_besides::<Oracle>(None)? < MAX_STORED_BYTES / 2)
}

fn has_room(engine: &OracleEngine, bounty_id: BountyId) -> Result<bool> {
    Ok(engine.node.store.blob_bytes_besides::<Oracle>(Some(bounty_id))? < MAX_STORED_BYTES)
}

/// Puts the approved blobs on the Oracle's own servers. One that is down is not retried until the Requester asks again.
pub async fn mirror(engine: &OracleEngine, oracle: &Oracle) -> Result<()> {
    let result = oracle.accepted().and_then(|accepted| accepted.result()).ok_or_else(Error::withdrawn)?;
    for attachment in result.attachments() {
        if let Some(blob) = engine.node.store.blob::<Oracle>(oracle.id(), attachment.blossom_hash)? {
            engine.node.upload_to_own_servers(&blob).await;
        }
    }
    Ok(())
}

fn bounty_of(upload: &Upload) -> Result<BountyId, HttpError> {
    upload.bounty.map(BountyId).ok_or((StatusCode::FORBIDDEN, "the authorization has to name a bounty in an `e` tag"))
}

impl BlobHost for OracleEngine {
    fn admit(&self, upload: &Upload) -> Result<(), HttpError> {
        let bounty_id = bounty_of(upload)?;
        if !has_room(self, bounty_id).map_err(http_error)? {
            return Err((StatusCode::INSUFFICIENT_STORAGE, "this Oracle has no room for more blobs"));
        }
        self.step(bounty_id, Input::Outcome(Outcome::Uploading(upload.uploader))).map(drop).map_err(http_error)
    }

    fn put(&self, upload: &Upload, blob: &[u8]) -> Result<StoredBlob, HttpError> {
        let bounty_id = bounty_of(upload)?;
        // An upload that ends after the result has come must not push out a blob that is being judged.
        let oracle = self.load(bounty_id).map_err(http_error)?.machine;
        if oracle.accepted().is_none_or(|accepted| accepted.result().is_some()) {
            return Err((StatusCode::FORBIDDEN, "this bounty takes no more uploads"));
        }
        let allowance = allowance(&oracle.request().terms);
        if blob.len() > allowance {
            return Err((StatusCode::PAYLOAD_TOO_LARGE, "the blob is larger than this kind of bounty takes"));
        }
        let is_new = self.node.store.add_blob::<Oracle>(bounty_id, blob, allowance).map_err(http_error)?;
        Ok(if is_new { StoredBlob::New } else { StoredBlob::Duplicate })
    }

    fn get(&self, hash: BlobHash) -> Result<Option<Vec<u8>>, HttpError> {
        let hash = Hash32(hash.0);
        for bounty_id in self.node.store.bounties_with_blob::<Oracle>(hash).map_err(http_error)? {
            let oracle = self.load(bounty_id).map_err(http_error)?.machine;
            let Some(accepted) = oracle.accepted() else { continue };
            if accepted.is_approved() && accepted.result().is_some_and(|result| result.names_blob(hash)) {
                return self.node.store.blob::<Oracle>(bounty_id, hash).map_err(http_error);
            }
        }
        Ok(None)
    }
}
