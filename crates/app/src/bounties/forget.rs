//! Deleting a bounty that is over, with its evidence. Nothing else ever deletes evidence that was paid for.

use earnest_protocol::requester::Requester;
use earnest_protocol::{BountyId, Machine, Standing};

use crate::node::token;
use crate::{Error, Node};

/// Where the commands save a bounty's files unless they are given a folder. Each file's name begins with the bounty id.
const EVIDENCE_FOLDER: &str = "evidence";

impl Node {
    /// Deletes a bounty that this home asked for, with its evidence and the copies of that in the home.
    ///
    /// It refuses while any of the bounty's money could still come back, which for a recent one the mint is asked.
    pub async fn forget(&self, id: BountyId) -> Result<(), Error> {
        let requester = self.store.load::<Requester>(id)?.ok_or(Error::NoSuchBounty(id))?.machine;
        let obstacle = match requester.standing() {
            Standing::Done | Standing::Forgotten => None,
            Standing::Approved if self.is_all_spent(&requester).await? => None,
            Standing::Approved => Some(
                "its Worker or an Oracle has yet to collect, and what they leave is yours a week after the locktime",
            ),
            Standing::Unfunded => Some("it is still open. Cancel it first"),
            Standing::Funded => Some("its money is locked. `wallet balance` says from when `recover` takes it back"),
        };
        if let Some(obstacle) = obstacle {
            return Err(Error::NotSettled(id, obstacle));
        }
        self.settle_charge(id)?;
        self.delete_saved_files(id)?;
        self.store.forget(id)
    }

    async fn is_all_spent(&self, requester: &Requester) -> Result<bool, Error> {
        let tokens = requester.funded().ok_or_else(Error::withdrawn)?.tokens();
        for text in [&tokens.escrow].into_iter().chain(tokens.fees.values()) {
            if !self.wallet.is_spent(&token(text)?).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn delete_saved_files(&self, id: BountyId) -> Result<(), Error> {
        let Ok(entries) = self.home.join(EVIDENCE_FOLDER).read_dir() else { return Ok(()) };
        for entry in entries.flatten().filter(|entry| entry.file_name().to_string_lossy().starts_with(&id.to_string()))
        {
            let path = entry.path();
            std::fs::remove_file(&path).map_err(|source| earnest_store::StoreError::File { path, source })?;
        }
        Ok(())
    }
}
