//! `proof`: checking evidence, with no wallet.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use earnest_evidence::photo::TrustList;
use earnest_net::{Address, Limits, Request};
use earnest_node::{Audit, Error};
use earnest_protocol::BountyId;
use earnest_protocol::message::Factor;
use serde_json::json;
use url::Url;

use super::answers::Shown;
use super::{Outcome, evidence_text, verify};
use crate::failure::Failure;
use crate::input;
use crate::output::{self, Output};
use crate::settings::Settings;

const OFFICIAL_TRUST_LIST: &str =
    "https://raw.githubusercontent.com/c2pa-org/conformance-public/main/trust-list/C2PA-TRUST-LIST.pem";
const TRUST_LIST_LIMITS: Limits = Limits { time: Duration::from_secs(30), bytes: 1 << 20 };

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check a photo or a TLSNotary presentation, offline; succeeds only if it proves the claim
    Verify(Box<verify::Arguments>),
    /// Fetch the evidence of anyone's public bounty, and repeat the Oracle's checks
    Audit {
        /// The whole query id
        #[arg(value_parser = |text: &str| input::bytes32(text).map(|id| BountyId(nostr::EventId::from_byte_array(id))))]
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
    pub async fn run(self, settings: &Settings, output: Output) -> Outcome {
        match self {
            Self::Verify(arguments) => arguments.run(settings, output),
            Self::Audit { id, oracle, save } => {
                settings.relays()?;
                let audit =
                    earnest_node::audit(&settings.net()?, settings.for_roles()?, id, &input::nostr_keys(&oracle)?)
                        .await?;
                let saved = save.map(|folder| Shown::saved(&audit.answer, id, &folder)).transpose()?;
                show_audit(&audit, &saved.unwrap_or_else(|| Shown::unsaved(&audit.answer)), output)
            }
            Self::FetchTrustList { from } => fetch_trust_list(from, settings, output).await,
        }
    }
}

fn show_audit(Audit { query, answer }: &Audit, shown: &Shown, output: Output) -> Outcome {
    let (id, terms) = (query.request.id(), &query.request.terms);
    let oracles: Vec<_> =
        answer.versions.iter().flat_map(|version| &version.oracles).map(ToString::to_string).collect();
    let failures: Vec<_> = shown.failing().flat_map(|found| found.failures.clone()).collect();
    let warnings: Vec<_> = query.verdicts.iter().flat_map(|verdict| verdict.warnings.clone()).collect();
    let json = json!({
        "query_id": id,
        "accepted": answer.is_accepted(),
        "failures": evidence_text::codes(&failures),
        "reasons": evidence_text::reasons(&failures),
        "terms": terms,
        "oracle": oracles.first(),
        "approved_by": oracles,
        "worker": query.sealed.selection.worker(),
        "warnings": warnings,
    });
    evidence_text::tell_warnings(&warnings, output);
    shown.tell_doubts(output);
    shown.tell_files(output);
    output.show(shown.add_to(json), || {
        let heading = format!("{}\n\nIt was approved by {}", evidence_text::terms(id, terms), oracles.join(" and "));
        if !answer.is_accepted() {
            let faults: String =
                failures.iter().map(|failure| format!("\n  - {failure}{}", verify::advice(failure))).collect();
            return format!("{heading}, but it fails here:{faults}");
        }
        let notaries = answer.versions.iter().filter_map(|version| version.found.web.as_ref()?.notary_key);
        let notaries: String = notaries.map(|key| format!("\nA proof is as good as its notary, here {key}.")).collect();
        let opinion = terms.needs(Factor::Oracle).then_some("\nThat it meets the description is an Oracle's opinion.");
        format!("{heading}, and its checks pass here too.{notaries}{}\n\n{}", opinion.unwrap_or_default(), shown.text())
    });
    Ok(output::status(answer.is_accepted()))
}

/// The list that was there stays unless a whole new one has come.
async fn fetch_trust_list(from: Url, settings: &Settings, output: Output) -> Outcome {
    let response =
        settings.net()?.send(Request::get(Address::configured(from)), TRUST_LIST_LIMITS).await.map_err(Error::from)?;
    let unusable = |why: String| Failure::new("bad_trust_list", format!("the list was not saved: {why}"));
    if !response.is_success() {
        return Err(unusable(format!("the server answered with status {}", response.status)));
    }
    let list = TrustList::from_pem(&input::to_text(&response.body)).map_err(|error| unusable(error.to_string()))?;
    earnest_store::create_private_folder(&settings.home).map_err(Error::from)?;
    let path = settings.usual_trust_list();
    let write = || {
        let mut draft = tempfile::NamedTempFile::new_in(&settings.home)?;
        draft.write_all(&response.body)?;
        Ok(draft.persist(&path)?)
    };
    write().map_err(Failure::file(&path))?;
    output.show(json!({ "file": path.to_string_lossy(), "certificates": list.len() }), || {
        format!(
            "Saved {} in {}. A running Oracle reads it at its next start.",
            output::counted(list.len() as u64, "certificate"),
            path.display()
        )
    });
    Ok(output::status(true))
}
