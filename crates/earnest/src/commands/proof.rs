//! `proof`: checking evidence, with no wallet.

use std::path::PathBuf;

use earnest_app::{Audit, BountyId, Factor, Home};
use url::Url;

use super::{evidence_text, verify};
use crate::output::{self, Outcome, Output};
use crate::{advice, input};

const OFFICIAL_TRUST_LIST: &str =
    "https://raw.githubusercontent.com/c2pa-org/conformance-public/main/trust-list/C2PA-TRUST-LIST.pem";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check a photo or a TLSNotary presentation, offline; succeeds only if it proves the claim
    Verify(Box<verify::Arguments>),
    /// Fetch the evidence of anyone's public bounty, and repeat the Oracle's checks
    Audit {
        /// The bounty's whole id
        #[arg(value_parser = |text: &str| text.trim().parse::<BountyId>().map_err(|_| "it is not 64 hex digits"))]
        id: BountyId,
        /// Take only this Oracle's word; repeat for several [default: any that the Requester chose]
        #[arg(long, value_name = "KEY", value_delimiter = ',')]
        oracle: Vec<String>,
        /// Save the evidence in this folder
        #[arg(long, value_name = "DIR")]
        save: Option<PathBuf>,
    },
    /// Fetch the C2PA's official list of signers into the home, where it is the default trust list
    FetchTrustList {
        /// Where from
        #[arg(long, value_name = "URL", default_value = OFFICIAL_TRUST_LIST, value_parser = input::https_url)]
        from: Url,
    },
}

impl Command {
    pub async fn run(self, home: &Home, output: Output) -> Outcome {
        match self {
            Self::Verify(arguments) => arguments.run(home, output),
            Self::Audit { id, oracle, save } => {
                let mut audit = home.audit(id, &input::keys(&oracle)?).await?;
                if let Some(folder) = save {
                    audit.answer.save(&folder)?;
                }
                evidence_text::tell_warnings(&audit.warnings, output);
                evidence_text::tell_doubts(&audit.answer, output);
                evidence_text::tell_files(&audit.answer, output);
                output.show(&audit, || describe(&audit));
                Ok(output::status(audit.answer.accepted))
            }
            Self::FetchTrustList { from } => {
                let list = home.fetch_trust_list(from).await?;
                let certificates = output::counted(list.certificates as u64, "certificate");
                let next_step = "A running Oracle reads it at its next start.";
                output.succeed(&list, || format!("Saved {certificates} in {}. {next_step}", list.file.display()))
            }
        }
    }
}

fn describe(audit: &Audit) -> String {
    let oracles = audit.approved_by.join(" and ");
    let mut text = format!("{}\n\nIt was approved by {oracles}", evidence_text::terms(&audit.asked));
    if !audit.answer.accepted {
        return format!("{text}, but it fails here:{}", advice::list_failures(&audit.failed));
    }
    text += ", and its checks pass here too.";
    for notary in audit.answer.evidence.iter().filter_map(|version| version.notary_key.as_ref()) {
        text += &format!("\nA proof is as good as its notary, here {notary}.");
    }
    if audit.asked.factors.contains(&Factor::Oracle) {
        text += "\nThat it meets the description is an Oracle's opinion.";
    }
    format!("{text}\n\n{}", evidence_text::answer(&audit.answer))
}
