//! Deleting a bounty that is over, with its evidence. Nothing else ever deletes evidence that was paid for.

use earnest_protocol::requester::Requester;
use earnest_protocol::{BountyId, Machine, Standing};

use crate::{Error, ErrorCode, Home, Result};

/// A bounty that has been deleted.
#[derive(Debug, serde::Serialize, schemars::JsonSchema)]
pub struct Forgotten {
    /// The id that it had.
    pub forgotten: BountyId,
}

impl Home {
    /// Deletes a bounty that this home asked for, with its evidence and the copies of that in the home.
    ///
    /// It refuses while any of the bounty's money could still come back, which for a recent one the mint is asked.
    pub async fn forget_bounty(&self, id: BountyId) -> Result<Forgotten> {
        let node = self.node()?;
        let requester = self.machine::<Requester>(id)?.ok_or(earnest_node::Error::NoSuchBounty(id))?;
        let obstacle = match requester.standing() {
            Standing::Done | Standing::Forgotten => None,
            Standing::Approved if self.is_all_spent(&requester).await? => None,
            Standing::Approved => Some(
                "its Worker or an Oracle has yet to collect, and what they leave is yours a week after the escrow expires",
            ),
            Standing::Unfunded => Some("it is still open. Cancel it first"),
            Standing::Funded => Some("its money is locked. `wallet balance` says from when `recover` takes it back"),
        };
        if let Some(obstacle) = obstacle {
            let message = format!("bounty {id:.8} cannot be forgotten yet: {obstacle}");
            return Err(Error::new(ErrorCode::NotSettled, message));
        }
        self.lower_charge(id)?;
        self.delete_saved_files(id)?;
        node.store().forget(id)?;
        Ok(Forgotten { forgotten: id })
    }

    async fn is_all_spent(&self, requester: &Requester) -> Result<bool> {
        let Some(tokens) = requester.funded().map(|funded| funded.tokens()) else { return Ok(true) };
        for text in [&tokens.escrow].into_iter().chain(tokens.fees.values()) {
            if !self.wallet()?.is_spent(&earnest_node::token(text)?).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The name of each saved file, or of the folder that it is in, begins with its bounty's id.
    fn delete_saved_files(&self, id: BountyId) -> Result<()> {
        let Ok(entries) = self.evidence_folder().read_dir() else { return Ok(()) };
        for entry in entries.flatten() {
            if entry.file_name().to_string_lossy().starts_with(&id.to_string()) {
                let path = entry.path();
                let removed = if path.is_dir() { std::fs::remove_dir_all(&path) } else { std::fs::remove_file(&path) };
                removed.map_err(Error::file(&path))?;
            }
        }
        Ok(())
    }
}
