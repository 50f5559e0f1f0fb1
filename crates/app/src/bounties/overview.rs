//! All of a home's bounties at once, and the money in them.

use earnest_protocol::message::{Terms, WorkKind};
use earnest_protocol::oracle::Oracle;
use earnest_protocol::requester::Requester;
use earnest_protocol::worker::Worker;
use earnest_protocol::{Amount, BountyId, Party};
use earnest_wallet::Balance;
use nostr::Timestamp;
use serde::Serialize;

use crate::{Error, Narrate, Node};

/// One role's part in one bounty.
#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
pub struct Summary {
    #[schemars(with = "String")]
    pub query_id: BountyId,
    pub role: &'static str,
    /// For a private target, the root of its site.
    pub url: Option<url::Url>,
    /// The Requester's text.
    pub description: String,
    #[schemars(with = "u64")]
    pub bid: Amount,
    #[schemars(with = "u64")]
    pub created_at: Timestamp,
    pub kind: Option<WorkKind>,
    /// One word.
    pub stage: &'static str,
    /// A sentence.
    pub status: String,
    /// When a Requester's locked money can be taken back.
    #[schemars(with = "Option<u64>")]
    pub refund_at: Option<Timestamp>,
}

/// Money in a bounty that has not been approved.
#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
pub struct Locked {
    #[schemars(with = "String")]
    pub query_id: BountyId,
    #[schemars(with = "String")]
    pub mint: earnest_protocol::MintUrl,
    /// The escrow, without fees.
    #[schemars(with = "u64")]
    pub amount: Amount,
    #[schemars(with = "u64")]
    pub refund_at: Timestamp,
}

/// All the money that a home has, or may get back.
#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
pub struct Funds {
    pub balances: Vec<Balance>,
    pub locked: Vec<Locked>,
    /// Stored rows that are damaged, and so are not counted.
    pub problems: Vec<String>,
}

impl Node {
    /// The newest of each role, newest first.
    pub fn bounties(&self, most: u32) -> Result<Vec<Summary>, Error> {
        let newest = [
            self.store.newest::<Requester>(most)?,
            self.store.newest::<Worker>(most)?,
            self.store.newest::<Oracle>(most)?,
        ];
        let (mut ids, mut listed) = (newest.concat(), std::collections::HashSet::new());
        ids.retain(|id| listed.insert(*id));
        let mut summaries = Vec::new();
        for id in ids {
            match self.bounty(id) {
                Err(damaged @ Error::DamagedBounty(_)) => tracing::warn!("{damaged}"),
                roles => summaries.extend(roles?),
            }
        }
        summaries.sort_by_key(|summary| std::cmp::Reverse(summary.created_at));
        Ok(summaries)
    }

    /// One summary for each role that this home has in the bounty.
    pub fn bounty(&self, id: BountyId) -> Result<Vec<Summary>, Error> {
        let refund_at = |requester: &Requester| requester.funded()?.expected_refund_at(self.settings.timing);
        let roles =
            [self.summary(id, refund_at)?, self.summary(id, |_: &Worker| None)?, self.summary(id, |_: &Oracle| None)?];
        Ok(roles.into_iter().flatten().collect())
    }

    /// As this home knows them in any role.
    pub fn terms(&self, id: BountyId) -> Result<Terms, Error> {
        fn of<M: Party>(node: &Node, id: BountyId) -> Option<Result<Terms, Error>> {
            Some(node.store.load::<M>(id).transpose()?.map(|query| query.machine.known_terms()))
        }
        let found = of::<Requester>(self, id).or_else(|| of::<Worker>(self, id)).or_else(|| of::<Oracle>(self, id));
        found.unwrap_or(Err(Error::NoSuchBounty(id)))
    }

    /// Makes no request.
    pub fn funds(&self) -> Result<Funds, Error> {
        let balances = self.wallet.balances()?;
        let mut problems = self.wallet.unreadable_rows();
        let mut locked = Vec::new();
        for query_id in self.store.funded::<Requester>()? {
            let requester = match self.store.load::<Requester>(query_id) {
                Ok(Some(query)) => query.machine,
                Ok(None) => continue,
                Err(damaged @ Error::DamagedBounty(_)) => {
                    problems.push(damaged.to_string());
                    continue;
                }
                Err(other) => return Err(other),
            };
            locked.extend(requester.funded().and_then(|bounty| {
                let (mint, amount) = (requester.request().terms.mint.clone(), bounty.selection().quote.amount);
                Some(Locked { query_id, mint, amount, refund_at: bounty.expected_refund_at(self.settings.timing)? })
            }));
        }
        Ok(Funds { balances, locked, problems })
    }

    /// Refuses while a bounty may still bring a refund, pay or a fee there.
    pub fn untrust(&self, mint: &earnest_protocol::MintUrl) -> Result<(), Error> {
        let funded =
            [self.store.unsettled::<Requester>()?, self.store.funded::<Worker>()?, self.store.funded::<Oracle>()?];
        for id in funded.concat() {
            if self.terms(id)?.mint == *mint {
                return Err(Error::MintInUse(id));
            }
        }
        Ok(self.wallet.untrust(mint)?)
    }

    /// The bounties whose id starts with these digits: none, one, or two if there are several.
    pub fn find_bounty(&self, digits: &str) -> Result<Vec<BountyId>, Error> {
        self.store.ids_starting_with(&digits.trim().to_lowercase())
    }

    fn summary<M: Party<Status: Narrate>>(
        &self,
        id: BountyId,
        refund_at: impl Fn(&M) -> Option<Timestamp>,
    ) -> Result<Option<Summary>, Error> {
        Ok(self.store.load::<M>(id)?.map(|query| {
            let (machine, request) = (&query.machine, query.machine.request());
            Summary {
                query_id: id,
                role: M::ROLE,
                url: request
                    .terms
                    .tlsn_requirements
                    .as_ref()
                    .and_then(|web| Some(web.known_target().ok()?.url().clone())),
                description: request.terms.description.clone(),
                bid: request.terms.bid(),
                created_at: request.event.created_at,
                kind: request.terms.kind(),
                stage: machine.status().into().stage().into(),
                status: machine.status().narrate(),
                refund_at: refund_at(machine),
            }
        }))
    }
}
