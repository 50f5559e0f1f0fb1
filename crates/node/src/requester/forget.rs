//! Deleting a bounty that is over, with its evidence. Nothing else ever deletes evidence that was paid for.

use earnest_protocol::requester::Requester;
use earnest_protocol::{Machine, QueryId, Standing};

use crate::node::token;
use crate::{Error, Node};

/// Where the commands save a bounty's files unless they are given a folder. Each file's name begins with the query id.
const EVIDENCE_FOLDER: &str = "evidence";

impl Node {
    /// Deletes a bounty that this home asked for, with its evidence and the copies of that in the home.
    ///
    /// It refuses while any of the bounty's money could still come back, which for a recent one the mint is asked.
    pub async fn forget(&self, id: QueryId) -> Result<(), Error> {
        let requester = self.store.load::<Requester>(id)?.ok_or(Error::NoSuchBounty(id))?.machine;
        let is_settled = match requester.standing() {
            Standing::Done | Standing::Forgotten => true,
            Standing::Approved => self.is_all_spent(&requester).await?,
            Standing::Unfunded | Standing::Funded => false,
        };
        if !is_settled {
            return Err(Error::NotSettled(id));
        }
        self.settle_charge(id)?;
        self.delete_saved_files(id)?;
        self.store.forget(id)
    }

    async fn is_all_spent(&self, requester: &Requester) -> Result<bool, Error> {
        let tokens = requester.bounty().ok_or_else(Error::withdrawn)?.tokens();
        for text in [&tokens.escrow].into_iter().chain(tokens.fees.values()) {
            if !self.wallet.is_spent(&token(text)?).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn delete_saved_files(&self, id: QueryId) -> Result<(), Error> {
        let Ok(entries) = self.home.join(EVIDENCE_FOLDER).read_dir() else { return Ok(()) };
        for entry in entries.flatten().filter(|entry| entry.file_name().to_string_lossy().starts_with(&id.to_string()))
        {
            let path = entry.path();
            std::fs::remove_file(&path).map_err(|source| earnest_store::StoreError::File { path, source })?;
        }
        Ok(())
    }
}
