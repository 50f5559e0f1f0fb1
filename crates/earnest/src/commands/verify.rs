//! `proof verify`: an Oracle's checks of one file, offline.

use std::path::PathBuf;

use earnest_app::{Home, NotaryKey, ProofClaim, Verification};
use url::Url;

use super::evidence_text;
use crate::advice;
use crate::input::{self, Near, Question};
use crate::output::{self, Outcome, Output};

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

impl Arguments {
    pub fn run(self, home: &Home, output: Output) -> Outcome {
        let Self { file, url, notary_key: notary_keys, question, near: Near { near, within }, challenge, since } = self;
        let Question { expect, contains, regex, post } = question;
        let claim = ProofClaim { url, post, expect, contains, regex, notary_keys, near, within, challenge, since };
        let found = home.verify(&file, claim)?;
        if found.accepted && found.notary_key.is_some_and(|key| key.is_well_known()) {
            output.tell("warning: that notary key is TLSNotary's example, with which anyone can sign anything");
        }
        let heading = if found.accepted {
            "Accepted."
        } else if found.valid {
            "Not accepted. The file is sound, but:"
        } else {
            "Not valid:"
        };
        output.show(&found, || format!("{heading}{}\n{}", advice::list_failures(&found.failed), facts(&found)));
        Ok(output::status(found.accepted))
    }
}

/// What a valid file says of itself.
fn facts(found: &Verification) -> String {
    let notary = match found.notary_key {
        Some(notary) => notary,
        None if found.valid => return format!("It says that it was {}.", evidence_text::photo(&found.facts)),
        None => return String::new(),
    };
    let request = found.request.as_ref().map(|request| format!("Request  {request}\n")).unwrap_or_default();
    let time = found.facts.time.map(|time| format!("Time     {}\n", output::utc(time))).unwrap_or_default();
    match evidence_text::body(&found.body) {
        // A body that is not proven is not put where it could be taken for one that is.
        Some(body) if found.accepted => format!("{request}{time}Notary   {notary}\n\n{body}"),
        _ => format!("{request}{time}Notary   {notary}"),
    }
}
