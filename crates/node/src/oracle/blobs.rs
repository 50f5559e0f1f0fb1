//! An Oracle's blobs: uploaded by a selected Worker or fetched for judging, and served once they are approved.

use axum::http::StatusCode;
use earnest_net::auth::Upload;
use earnest_net::blossom::BlobHash;
use earnest_protocol::message::{Attachment, WorkResult};
use earnest_protocol::oracle::{Oracle, Outcome};
use earnest_protocol::{BountyId, Hash32, Input, Machine, Party};

use super::OracleEngine;
use super::endpoint::refusal_for;
use crate::Error;
use crate::blob_server::{BlobHost, Refusal};
use crate::evidence::allowance;

/// A bounty to oneself costs next to nothing, so the disk that blobs take is bounded.
const MAX_STORED_BYTES: u64 = 4 << 30;

pub fn wait_for_room(engine: &OracleEngine, query: BountyId, result: &WorkResult) -> Result<(), Error> {
    let stored = engine.node.store.blob_sizes::<Oracle>(query)?;
    let is_stored = |attachment: &Attachment| stored.iter().any(|(hash, _)| *hash == attachment.blossom_hash);
    let fits = result.attachments().iter().all(is_stored) || has_room(engine, query)?;
    if fits { Ok(()) } else { Err(Error::Delayed("the store of blobs is full".into())) }
}

/// Uploads that the result does not name.
pub fn drop_unnamed(engine: &OracleEngine, query: BountyId, result: &WorkResult) -> Result<(), Error> {
    for (hash, _) in engine.node.store.blob_sizes::<Oracle>(query)? {
        if result.attachments().iter().all(|named| named.blossom_hash != hash) {
            engine.node.store.remove_blob::<Oracle>(query, hash)?;
        }
    }
    Ok(())
}

/// The other half is for the jobs that Workers have already been hired for.
pub fn has_room_for_new_jobs(engine: &OracleEngine) -> Result<bool, Error> {
    Ok(engine.node.store.blob_bytes_besides::<Oracle>(None)? < MAX_STORED_BYTES / 2)
}

fn has_room(engine: &OracleEngine, query: BountyId) -> Result<bool, Error> {
    Ok(engine.node.store.blob_bytes_besides::<Oracle>(Some(query))? < MAX_STORED_BYTES)
}

/// A server that is down is not tried again until the Requester asks again.
pub async fn mirror(engine: &OracleEngine, oracle: &Oracle) -> Result<(), Error> {
    for attachment in oracle.case().and_then(|case| case.result()).ok_or_else(Error::withdrawn)?.attachments() {
        if let Some(blob) = engine.node.store.blob::<Oracle>(oracle.id(), attachment.blossom_hash)? {
            engine.node.upload_to_own_servers(&blob).await;
        }
    }
    Ok(())
}

fn query_of(upload: &Upload) -> Result<BountyId, Refusal> {
    upload.query.map(BountyId).ok_or((StatusCode::FORBIDDEN, "the authorization has to name a query in an `e` tag"))
}

impl BlobHost for OracleEngine {
    fn admit(&self, upload: &Upload) -> Result<(), Refusal> {
        if !has_room(self, query_of(upload)?).map_err(refusal_for)? {
            return Err((StatusCode::INSUFFICIENT_STORAGE, "this Oracle has no room for more blobs"));
        }
        self.step(query_of(upload)?, Input::Outcome(Outcome::Uploading(upload.uploader))).map(drop).map_err(refusal_for)
    }

    fn put(&self, upload: &Upload, blob: &[u8]) -> Result<bool, Refusal> {
        let (query, store) = (query_of(upload)?, &self.node.store);
        // An upload that ends after the result has come must not push out a blob that is being judged.
        let oracle = self.load(query).map_err(refusal_for)?.machine;
        if oracle.case().is_none_or(|case| case.result().is_some()) {
            return Err((StatusCode::FORBIDDEN, "this query takes no more uploads"));
        }
        let allowance = allowance(&oracle.request().terms);
        if blob.len() > allowance {
            return Err((StatusCode::PAYLOAD_TOO_LARGE, "the blob is larger than this kind of job takes"));
        }
        store.add_blob::<Oracle>(query, blob, allowance).map_err(refusal_for)
    }

    fn get(&self, hash: BlobHash) -> Result<Option<Vec<u8>>, Refusal> {
        let (store, hash) = (&self.node.store, Hash32(hash.0));
        for query in store.queries_with_blob::<Oracle>(hash).map_err(refusal_for)? {
            let oracle = self.load(query).map_err(refusal_for)?.machine;
            let approved = oracle.case().filter(|case| case.is_approved()).and_then(|case| case.result());
            if approved
                .is_some_and(|result| result.attachments().iter().any(|attachment| attachment.blossom_hash == hash))
            {
                return store.blob::<Oracle>(query, hash).map_err(refusal_for);
            }
        }
        Ok(None)
    }
}
