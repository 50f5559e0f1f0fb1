//! The `earnest` binary, with each role in a process of its own.

#![allow(clippy::unwrap_used)]

mod api;
mod asking;
mod backups;
mod bodies;
mod bounties;
mod bounty_pages;
mod buyer;
mod clients;
mod crashes;
mod deployed;
mod dry_runs;
mod encrypted_backups;
mod failover;
mod front_ends;
mod full_disks;
mod home;
mod jobs;
mod judged_tasks;
mod kills;
mod lightning;
mod limits;
mod long_survey;
mod market;
mod mcp;
mod mint_pages;
mod mints;
mod node_script;
mod openapi;
mod operating;
mod other_wallets;
mod people;
mod photo_files;
mod photos;
mod places;
mod posting;
mod proof_reports;
mod proofs;
mod proxies;
mod qr_codes;
mod quorums;
mod request_payments;
mod requests;
mod restoring;
mod server;
mod sessions;
mod sites;
mod standings;
mod stored;
mod survey_kills;
mod survey_pages;
mod survey_reports;
mod surveying;
mod surveys;
mod surveys_resumed;
mod surveys_served;
mod token_files;
mod trusted_oracles;
mod usage;
mod wallet;
mod wallet_pages;
mod web_servers;
mod words;
mod work_log;
mod workers;

#[test]
fn invariant_18_the_bounties_pass_unchanged_over_mailboxes() -> anyhow::Result<()> {
    earnest_sandbox::Relay::rerun_over_mailboxes(&[
        "bounties::",
        "jobs::",
        "people::",
        "quorums::",
        "workers::",
        "api::a_bounty",
        "operating::a_backup",
    ])
}
