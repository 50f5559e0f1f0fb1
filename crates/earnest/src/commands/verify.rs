//! `proof verify`: an Oracle's checks of one file, offline.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use earnest_evidence::photo::{self, PhotoClaim};
use earnest_evidence::tlsn::{self, NotaryKey};
use earnest_evidence::{Body, Failure as Shortfall, WebClaim};
use serde_json::{Value, json};
use url::Url;

use super::{Outcome, evidence_text};
use crate::failure::Failure;
use crate::input::{self, Near, Question};
use crate::output::{self, Output};
use crate::settings::Settings;

/// The largest presentation as hex in UTF-16, with room for line ends.
const MAX_FILE: usize = 5 * tlsn::MAX_BYTES;

#[derive(clap::Args)]
pub struct Arguments {
    /// A photo, or a presentation: raw or as hex, base64 or the browser extension's JSON; `-` is stdin
    file: PathBuf,
    /// The URL that a presentation has to be about
    #[arg(long, value_parser = input::https_url)]
    url: Option<Url>,
    /// A notary that you trust; without one, no presentation is accepted
    #[arg(long, value_name = "HEX")]
    notary_key: Vec<NotaryKey>,
    #[command(flatten)]
    question: Question,
    #[command(flatten)]
    near: Near,
    /// The value that its X-Earnest-Challenge header, or a photo's manifest, has to show
    #[arg(long, value_name = "HEX", value_parser = input::bytes32)]
    challenge: Option<[u8; 32]>,
    /// It must not be older than this, nor in the future
    #[arg(long, value_name = "TIME", value_parser = input::time)]
    since: Option<u64>,
}

struct Checked {
    valid: bool,
    failures: Vec<Shortfall>,
    /// Only those of its kind of file.
    fields: Value,
    body: Option<Body>,
    facts: Vec<String>,
}

impl Arguments {
    pub fn run(self, settings: &Settings, output: Output) -> Outcome {
        let time = self.since.map(|since| since..=(nostr::Timestamp::now() + settings.timing().skew).as_secs());
        let bytes = input::read_bytes(&self.file, MAX_FILE)?;
        // The flags come before the file, so that nothing that was asked for goes unchecked.
        let Checked { valid, failures, fields, body, facts } =
            match (self.url.is_some() || !self.notary_key.is_empty() || self.question.is_given(), self.near.area()) {
                (true, Some(_)) => {
                    return Err(Failure::usage(
                        "--near is for a photo; --url, --notary-key and conditions are for a presentation",
                    ));
                }
                (true, _) if photo::media_type(&bytes).is_some() => {
                    return Err(Failure::usage(
                        "this is a photo; --url, --notary-key and conditions are for a presentation",
                    ));
                }
                (false, area) if area.is_some() || photo::media_type(&bytes).is_some() => {
                    self.check_photo(&bytes, time, settings)?
                }
                _ => self.check_presentation(bytes, time, settings, output)?,
            };
        let accepted = valid && failures.is_empty();
        let mut json = json!({ "valid": valid, "accepted": accepted, "failures": evidence_text::codes(&failures), "reasons": evidence_text::reasons(&failures) });
        for name in ["notary_key", "server_name", "request", "time", "gps", "distance_km", "signer"] {
            json[name] = fields[name].clone();
        }
        evidence_text::add_body(&mut json, body.as_ref());
        output.show(json, || {
            let verdict = match (valid, accepted) {
                (_, true) => "Accepted.",
                (true, _) => "Not accepted. The file is sound, but:",
                _ => "Not valid:",
            };
            let faults: String = failures.iter().map(|failure| format!("\n  - {failure}{}", advice(failure))).collect();
            format!("{verdict}{faults}\n{}", facts.join("\n"))
        });
        Ok(output::status(accepted))
    }

    fn check_photo(
        &self,
        file: &[u8],
        time: Option<RangeInclusive<u64>>,
        settings: &Settings,
    ) -> Result<Checked, Failure> {
        let found =
            PhotoClaim { area: self.near.area(), time, challenge: self.challenge }.check(file, &settings.trust_list()?);
        Ok(Checked {
            fields: json!({ "time": found.time, "gps": found.gps, "distance_km": found.distance_km, "signer": found.signer }),
            body: None,
            facts: Vec::from_iter(
                found.valid.then(|| format!("It says that it was {}.", evidence_text::photo(&found))),
            ),
            valid: found.valid,
            failures: found.failures,
        })
    }

    fn check_presentation(
        &self,
        bytes: Vec<u8>,
        time: Option<RangeInclusive<u64>>,
        settings: &Settings,
        output: Output,
    ) -> Result<Checked, Failure> {
        let claim = WebClaim {
            notary_keys: self.notary_key.clone(),
            target: self.url.as_ref().map(|url| self.question.target(url)).transpose()?,
            challenge: self.challenge,
            time,
            conditions: self.question.conditions()?,
        };
        let presentation =
            if tlsn::is_binary(&bytes) { bytes } else { tlsn::unwrap_text(&input::to_text(&bytes)).unwrap_or(bytes) };
        let found = claim.check(&presentation, &settings.net()?.roots().to_vec().into());
        if found.accepted() && found.notary_key.is_some_and(|key| key.is_well_known()) {
            output.tell("warning: that notary key is TLSNotary's example, with which anyone can sign anything");
        }
        let facts = [
            found.request.as_ref().map(|request| format!("Request  {request}")),
            found.time.map(|time| format!("Time     {}", output::utc(time))),
            found.notary_key.map(|key| format!("Notary   {key}")),
            // A body that is not proven is not put where it could be taken for one that is.
            found.body.as_ref().filter(|_| found.accepted()).map(|body| format!("\n{}", evidence_text::body(body))),
        ];
        Ok(Checked {
            fields: json!({ "notary_key": found.notary_key, "server_name": found.server_name, "request": found.request, "time": found.time }),
            body: found.body,
            facts: facts.into_iter().flatten().collect(),
            valid: found.valid,
            failures: found.failures,
        })
    }
}

pub fn advice(failure: &Shortfall) -> &'static str {
    match failure {
        Shortfall::UnknownNotary(_) => {
            "\n    If you trusted that key before you saw this file, name it with --notary-key."
        }
        Shortfall::UntrustedSigner => {
            "\n    Name a list with --trust-list, or get the official one with `earnest proof fetch-trust-list`."
        }
        Shortfall::UnknownCamera => {
            "\n    If you know that it is one, put the signer's own certificate on a list named with --trust-list."
        }
        _ => "",
    }
}
