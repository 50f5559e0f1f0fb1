//! Whole bounties on the sandbox's real mint and relays, with the three roles in one process.

#![allow(clippy::unwrap_used)]

mod batches;
mod blobs;
mod cast;
mod damage;
mod defaults;
mod delivery;
mod failover;
mod faults;
mod front;
mod judging;
mod limits;
mod load;
mod locks;
mod logins;
mod mailboxes;
mod old_homes;
mod old_mints;
mod pages;
mod paying;
mod photos;
mod puppet;
mod quorums;
mod records;
mod relay_limits;
mod restarts;
mod returns;
mod secrets;
mod site_limits;
mod sites;
mod stored;
mod throttling;
mod witness;

#[test]
fn invariant_18_all_of_these_pass_unchanged_over_mailboxes() -> anyhow::Result<()> {
    earnest_sandbox::Relay::rerun_over_mailboxes(&[
        "--skip=over_mailboxes",
        "--skip=batches::",
        "--skip=demo",
        "--skip=locks::invariant_02",
        "--skip=limits::",
        "--skip=load::",
        "--skip=mailboxes::",
        "--skip=old_homes::",
        "--skip=pages::",
        "--skip=throttling::",
        "--skip=relay_limits::a_relay",
        "--skip=relay_limits::nothing_is_locked",
        "--skip=sites::",
        "--skip=stored::",
        "--skip=witness::",
    ])
}
