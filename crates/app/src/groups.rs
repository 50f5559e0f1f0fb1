//! FROST groups: Oracles that make one key between them, of whom any t can then release an escrow.

use earnest_node::Membership;
use earnest_protocol::frost::{CeremonyStatus, Group};
use nostr::PublicKey;
use serde::Serialize;

use crate::{BountyId, Error, Home, Result};

/// A group to make. Every member has to give the same values.
#[derive(Debug, Clone)]
pub struct NewGroup {
    /// The Oracles of the group. This home is one in any case.
    pub members: Vec<PublicKey>,
    /// How many members it takes to release an escrow.
    pub threshold: usize,
    /// A name that is new for these members.
    pub label: String,
}

/// The groups of a home.
#[derive(Debug, Serialize)]
pub struct Groups {
    /// The home's part in each group, oldest first.
    pub groups: Vec<Membership>,
}

impl Home {
    /// Makes a group's key with the other members, or takes that up again. `goes_on_waiting` hears of the group's id and
    /// of each status. If it says no, the rest is left to the home's running Oracle.
    pub async fn create_group(
        &self,
        new: NewGroup,
        mut goes_on_waiting: impl FnMut(BountyId, &CeremonyStatus) -> bool,
    ) -> Result<Membership> {
        let node = self.node_with_relays()?;
        let members = [new.members, vec![node.public_key()]].concat();
        let group = Group::new(&members, new.threshold, new.label.trim()).map_err(Error::usage)?;
        let id = group.id();
        Ok(node.join_group(group, |status| goes_on_waiting(id, status)).await?)
    }

    /// Lists the home's groups.
    pub fn groups(&self) -> Result<Groups> {
        Ok(Groups { groups: self.node()?.groups()? })
    }

    /// Takes no more bounties with the key of the group whose id starts with `digits`. It still signs for open escrows.
    pub fn retire_group(&self, digits: &str) -> Result<Membership> {
        let digits = digits.trim().to_lowercase();
        let mut groups = self.groups()?.groups;
        groups.retain(|group| group.group_id.to_string().starts_with(&digits));
        match &groups[..] {
            [group] if !digits.is_empty() => Ok(self.node()?.retire_group(group.group_id)?),
            _ => Err(Error::usage("that is not the start of exactly one group's id")),
        }
    }
}
