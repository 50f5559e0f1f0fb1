//! What a person has handed in, which the home keeps for a while so that they can see it again.

use earnest_evidence::File;
use earnest_protocol::BountyId;
use earnest_protocol::worker::Worker;

use crate::{Error, Node, Result};

impl Node {
    /// One of the files that this home has handed in for a bounty, counted from 0, if it is still kept.
    pub fn sent_file(&self, id: BountyId, place: usize) -> Result<Option<File>> {
        let worker = self.store.load::<Worker>(id)?.ok_or(Error::NoSuchBounty(id))?.machine;
        let Some(result) = worker.sent() else { return Ok(None) };
        let Some(attachment) = result.attachments().get(place) else { return Ok(None) };
        let Some(blob) = self.store.blob::<Worker>(id, attachment.blossom_hash)? else { return Ok(None) };
        Ok(result.decrypt(attachment, &blob).map(|bytes| attachment.file(bytes)))
    }
}
