//! What the caller of a running role holds.

use earnest_protocol::BountyId;
use earnest_store::FileLock;
use serde::Serialize;
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};

/// A bounty's status has changed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Update<S> {
    #[serde(flatten)]
    pub status: S,
    pub query_id: BountyId,
}

/// A running role. Dropping it stops the role wherever it is, which is as safe as a crash: a new one carries on.
pub struct Service<Status> {
    updates: mpsc::UnboundedReceiver<Update<Status>>,
    _stop: DropGuard,
    _claim: Option<FileLock>,
}

impl<Status> Service<Status> {
    pub(super) fn new(updates: mpsc::UnboundedReceiver<Update<Status>>, stop: CancellationToken) -> Self {
        Self { updates, _stop: stop.drop_guard(), _claim: None }
    }

    /// Keeps the role's lock on the home for as long as the service lives.
    pub(crate) fn holding(self, claim: FileLock) -> Self {
        Self { _claim: Some(claim), ..self }
    }

    /// The next change of any bounty's status. Changes queue up until they are read.
    pub async fn next(&mut self) -> Option<Update<Status>> {
        self.updates.recv().await
    }

    /// Keeps the role running for a caller that has no use for its updates.
    pub async fn run_unwatched(mut self) {
        while self.next().await.is_some() {}
    }
}
