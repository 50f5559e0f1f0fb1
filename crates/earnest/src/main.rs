//! The `earnest` command: it parses arguments, calls `earnest-app` and renders the result, also as an MCP server.
//!
//! Read `commands::Command` first, and then `output::Output`.

mod advice;
mod commands;
mod flags;
mod input;
mod mcp;
mod output;
mod qr;

use std::process::ExitCode;

use clap::Parser;
use earnest_app::{Error, Home, hide_shutdown_panics};
use itertools::Itertools;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, prelude::*};

use crate::output::Output;

/// Enough for an Oracle's thousands of waiting clients. Programs that we start inherit it, so it is not the maximum.
const OPEN_FILES: u64 = 65_536;

/// Pay a stranger for proof, in Cashu ecash over Nostr.
#[derive(Parser)]
#[command(name = "earnest", version)]
struct Arguments {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten)]
    flags: flags::Flags,
}

#[tokio::main]
async fn main() -> ExitCode {
    let Arguments { command, flags } = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) if error.use_stderr() && std::env::args_os().any(|argument| argument == "--json") => {
            let message = error.to_string();
            let cause = message.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            return Output { json: true }.fail(Error::usage(cause.split_whitespace().join(" ")));
        }
        Err(error) => error.exit(),
    };
    start_log(flags.json);
    hide_shutdown_panics();
    // The soft limit starts at 256 on macOS and at 1,024 on Linux, and each relay and client takes a socket.
    if let Err(error) = rlimit::increase_nofile_limit(OPEN_FILES) {
        tracing::debug!("the limit on open files was not raised: {error}");
    }
    let output = Output { json: flags.json };
    let outcome = async { command.run(&Home::open(flags.into())?, output).await };
    output.finish(outcome.await)
}

/// Only our own crates log: others make no promise to keep secrets out.
fn start_log(as_json: bool) {
    let level = std::env::var("EARNEST_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(LevelFilter::WARN);
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(false).with_target(false);
    let lines = if as_json { lines.json().flatten_event(true).boxed() } else { lines.without_time().boxed() };
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target("earnest", level)).init();
}
