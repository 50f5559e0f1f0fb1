//! `proof verify`: an Oracle's checks, offline.

use std::path::PathBuf;

use earnest_evidence::tlsn::{self, NotaryKey};
use earnest_evidence::{Failure as Shortfall, Findings, WebClaim};
use serde_json::json;
use url::Url;

use super::Outcome;
use crate::input::{self, Question};
use crate::output::{self, Output};
use crate::settings::Settings;

/// The largest presentation as hex in UTF-16, with room for line ends.
const MAX_FILE: usize = 5 * tlsn::MAX_BYTES;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check a TLSNotary presentation; succeeds only if it proves the claim
    Verify {
        /// The presentation, raw or as hex, base64 or the browser extension's JSON; `-` is stdin
        file: PathBuf,
        /// The URL that it has to be about
        #[arg(long, value_parser = input::https_url)]
        url: Option<Url>,
        /// A notary that you trust; without one, nothing is accepted
        #[arg(long, value_name = "HEX")]
        notary_key: Vec<NotaryKey>,
        #[command(flatten)]
        question: Question,
        /// The value that its X-Earnest-Challenge header has to show
        #[arg(long, value_name = "HEX", value_parser = input::bytes32)]
        challenge: Option<[u8; 32]>,
        /// The session must not be older than this, nor in the future
        #[arg(long, value_name = "TIME", value_parser = input::time)]
        since: Option<u64>,
    },
}

impl Command {
    pub fn run(self, settings: &Settings, output: Output) -> Outcome {
        let Self::Verify { file, url, notary_key, question, challenge, since } = self;
        let claim = WebClaim {
            notary_keys: notary_key,
            target: url.map(|url| question.target(url)).transpose()?,
            challenge,
            time: since.map(|since| since..=(nostr::Timestamp::now() + settings.timing().skew).as_secs()),
            conditions: question.conditions()?,
        };
        let bytes = input::read_bytes(&file, MAX_FILE)?;
        let presentation =
            if tlsn::is_binary(&bytes) { bytes } else { tlsn::unwrap_text(&input::to_text(&bytes)).unwrap_or(bytes) };
        let found = claim.check(&presentation, &settings.net()?.roots().to_vec().into());

        if found.accepted() && found.notary_key.is_some_and(|key| key.is_well_known()) {
            output.tell("warning: that notary key is TLSNotary's example, with which anyone can sign anything");
        }
        let json = json!({
            "valid": found.valid,
            "accepted": found.accepted(),
            "failures": found.failures.iter().map(Shortfall::code).collect::<Vec<_>>(),
            "reasons": found.failures.iter().map(ToString::to_string).collect::<Vec<_>>(),
            "notary_key": found.notary_key,
            "server_name": found.server_name,
            "request": found.request,
            "time": found.time,
            "body": found.body,
            "gps": null,
        });
        output.show(json, || describe(&found));
        Ok(output::status(found.accepted()))
    }
}

fn describe(found: &Findings) -> String {
    let verdict = match (found.valid, found.accepted()) {
        (_, true) => "Accepted.",
        (true, _) => "Not accepted. The file is sound, but:",
        _ => "Not valid:",
    };
    let mut lines = vec![verdict.to_owned()];
    lines.extend(found.failures.iter().map(|failure| format!("  - {failure}")));
    if found.failures.iter().any(|failure| matches!(failure, Shortfall::UnknownNotary(_))) {
        lines.push("    If you trusted that key before you saw this file, name it with --notary-key.".into());
    }
    let facts = [
        ("Request", found.request.clone()),
        ("Time", found.time.map(output::utc)),
        ("Notary", found.notary_key.map(|key| key.to_string())),
    ];
    lines.extend(facts.into_iter().filter_map(|(name, value)| Some(format!("{name:<8} {}", value?))));
    // A body that is not proven is not put where it could be taken for one that is.
    lines.extend(found.body.iter().filter(|_| found.accepted()).map(|body| format!("\n{body}")));
    lines.join("\n")
}
