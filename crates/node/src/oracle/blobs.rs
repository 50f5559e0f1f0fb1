//! An Oracle's blobs: uploaded by a selected Worker or fetched for judging, and served once they are approved.

use axum::http::StatusCode;
use earnest_net::auth::Upload;
use earnest_net::blossom::BlobHash;
use earnest_protocol::message::Attachment;
use earnest_protocol::oracle::{Oracle, Outcome};
use earnest_protocol::{Hash32, Input, QueryId};

use super::OracleEngine;
use super::endpoint::refusal_for;
use crate::Error;
use crate::blob_server::{BlobHost, Refusal};
use crate::evidence::Unusable;

/// A bounty to oneself costs next to nothing, so the disk that blobs take is bounded.
const MAX_STORED_BYTES: u64 = 4 << 30;
/// A presentation of the largest answer, with room for its certificates.
pub const MAX_WEB_BLOB: usize = crate::tunnel::MAX_RECEIVED + (1 << 20);

/// The blob, from the store or else from its servers into the store.
pub async fn keep(
    engine: &OracleEngine,
    query: QueryId,
    attachment: &Attachment,
) -> Result<Result<Vec<u8>, Unusable>, Error> {
    let node = &engine.node;
    if let Some(blob) = node.store.blob::<Oracle>(query, attachment.blossom_hash)? {
        return Ok(if blob.len() == attachment.size { Ok(blob) } else { Err("blob_mismatch") });
    }
    if !has_room(engine)? {
        return Err(Error::Delayed("the store of blobs is full".into()));
    }
    let downloaded = node.download(attachment, None).await?;
    if let Ok(blob) = &downloaded {
        node.store.set_blob::<Oracle>(query, blob)?;
    }
    Ok(downloaded)
}

fn has_room(engine: &OracleEngine) -> Result<bool, Error> {
    Ok(engine.node.store.blob_bytes::<Oracle>()? < MAX_STORED_BYTES)
}

fn query_of(upload: &Upload) -> Result<QueryId, Refusal> {
    upload.query.map(QueryId).ok_or((StatusCode::FORBIDDEN, "the authorization has to name a query in an `e` tag"))
}

impl BlobHost for OracleEngine {
    const MAX_BYTES: usize = MAX_WEB_BLOB;

    fn admit(&self, upload: &Upload) -> Result<(), Refusal> {
        if !has_room(self).map_err(refusal_for)? {
            return Err((StatusCode::INSUFFICIENT_STORAGE, "this Oracle has no room for more blobs"));
        }
        self.step(query_of(upload)?, Input::Outcome(Outcome::Uploading(upload.uploader))).map(drop).map_err(refusal_for)
    }

    fn put(&self, upload: &Upload, blob: &[u8]) -> Result<bool, Refusal> {
        let (query, store) = (query_of(upload)?, &self.node.store);
        // An upload that ends after the result has come must not replace the blob that is being judged.
        if self.load(query).map_err(refusal_for)?.machine.case().is_none_or(|case| case.result().is_some()) {
            return Err((StatusCode::FORBIDDEN, "this query takes no more uploads"));
        }
        store.set_blob::<Oracle>(query, blob).map_err(refusal_for)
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
