//! The commands. Each gives its exit status, or the error to report.

mod ask;
mod backup;
mod bounty;
mod bounty_flags;
mod daemons;
mod dry_run;
mod evidence_text;
mod group;
mod home;
mod jobs;
mod judge;
mod mcp;
mod mint_text;
mod mints;
mod operations;
mod oracles;
mod pay;
mod proof;
mod receive;
mod reports;
mod request;
mod serve;
mod spend;
mod survey;
mod wallet;
mod work_log;
mod workers;

use clap::CommandFactory;
use earnest_app::Home;

use crate::output::{Outcome, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a wallet and show its recovery words
    Init(home::Init),
    /// Show the recovery words again
    Words {
        /// Do not ask first. Without a terminal, this is needed
        #[arg(long, short)]
        yes: bool,
    },
    /// Show this home's public key, as an Oracle, a Worker and a payee
    Id,
    /// Find, check and rank mints
    #[command(subcommand)]
    Mints(mints::Command),
    /// Hold, receive and spend ecash
    #[command(subcommand)]
    Wallet(wallet::Command),
    /// Pay for proof of what a site says, for a photo or for a task, and wait for it
    Ask(Box<ask::Arguments>),
    /// Pay for proof of many pages, from many places, once or on a schedule, and get a table
    Survey(Box<survey::Arguments>),
    /// Earn sats by fetching pages for others
    Work(daemons::WorkArguments),
    /// List the Workers that say that they are online, with place, price and record
    Workers(workers::Arguments),
    /// List the photo jobs and tasks that are open
    Jobs(jobs::Jobs),
    /// Offer to do one of those, and wait until you are hired
    Quote(jobs::Quote),
    /// Check your evidence, hand it in, and wait for the pay
    Submit(jobs::Submit),
    /// Witness and judge other people's bounties
    Oracle(daemons::OracleArguments),
    /// List the Oracles that announce themselves, and choose those that you trust
    Oracles {
        #[command(subcommand)]
        change: Option<oracles::Change>,
    },
    /// Make a FROST key with other Oracles, of whom any t can then approve a payment
    #[command(subcommand)]
    Group(group::Command),
    /// As an Oracle's operator, see a result and decide on it
    Judge(judge::Arguments),
    /// List, follow and cancel this home's bounties
    #[command(subcommand)]
    Bounty(bounty::Command),
    /// Check evidence, with no wallet
    #[command(subcommand)]
    Proof(proof::Command),
    /// Run the web app and the JSON API
    Serve(serve::Arguments),
    /// Offer tools to a language model, by the Model Context Protocol on stdin and stdout
    Mcp(mcp::Arguments),
    /// Finish, once, all that is unfinished: swaps, queued tokens, refunds and pay
    Recover,
    /// Copy this home, which may be in use, into a new folder that is itself a home, or into an encrypted file
    Backup(backup::Arguments),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

impl Command {
    pub async fn run(self, home: &Home, output: Output) -> Outcome {
        match self {
            Self::Init(arguments) => arguments.run(home, output),
            Self::Words { yes } => home::words(yes, home, output),
            Self::Id => home::id(home, output),
            Self::Mints(command) => command.run(home, output).await,
            Self::Wallet(command) => command.run(home, output).await,
            Self::Ask(arguments) => arguments.run(home, output).await,
            Self::Survey(arguments) => arguments.run(home, output).await,
            Self::Work(arguments) => arguments.run(home, output).await,
            Self::Workers(arguments) => arguments.run(home, output).await,
            Self::Oracle(arguments) => arguments.run(home, output).await,
            Self::Oracles { change: None } => oracles::list(home, output).await,
            Self::Oracles { change: Some(change) } => change.run(home, output).await,
            Self::Group(command) => command.run(home, output).await,
            Self::Bounty(command) => command.run(home, output).await,
            Self::Jobs(arguments) => arguments.run(home, output).await,
            Self::Quote(arguments) => arguments.run(home, output).await,
            Self::Submit(arguments) => arguments.run(home, output).await,
            Self::Judge(arguments) => arguments.run(home, output).await,
            Self::Proof(command) => command.run(home, output).await,
            Self::Serve(arguments) => arguments.run(home, output).await,
            Self::Mcp(arguments) => arguments.run(home).await,
            Self::Backup(arguments) => arguments.run(home, output),
            Self::Recover => home::recover(home, output).await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut crate::Arguments::command(), "earnest", &mut script);
                Output { json: false }.succeed((), || String::from_utf8_lossy(&script).into_owned())
            }
        }
    }
}
