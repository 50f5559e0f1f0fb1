//! `ask`, and the waiting and reporting that `bounty` shares with it.

use std::path::{Path, PathBuf};

use earnest_node::{Following, Narrate, Report};
use earnest_protocol::message::{Visibility, WebRequirements};
use earnest_protocol::requester::{Ask, Ending, Status};
use earnest_protocol::{Amount, MintUrl};
use serde_json::json;
use url::Url;

use super::Outcome;
use crate::failure::Failure;
use crate::input::{self, Question};
use crate::output::{self, Output};
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Arguments {
    /// The page to prove. It is published in the request, so it must hold no secret
    #[arg(value_parser = input::https_url)]
    url: Url,
    /// The most that the Worker is paid; fees come on top
    #[arg(long, value_name = "SATS", value_parser = clap::value_parser!(u64).range(1..))]
    bid: u64,
    /// An Oracle that you trust to judge, as hex or npub; of several, the first to answer is used
    #[arg(long, value_name = "KEY", required = true, value_delimiter = ',')]
    oracle: Vec<String>,
    /// Who may read the evidence once it is approved: `public` or `requester_only`
    #[arg(long, value_parser = visibility)]
    visibility: Visibility,
    /// How many Oracles have to approve; only 1 is supported
    #[arg(long, value_name = "T", default_value = "1", value_parser = clap::value_parser!(u8).range(1..=1))]
    quorum: u8,
    #[command(flatten)]
    question: Question,
    /// The time allowed for quotes, and then again for the work
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = input::seconds)]
    deadline: u64,
    /// Collect quotes for this long and take the cheapest, rather than the first
    #[arg(long, value_name = "DURATION", default_value = "0s", hide_default_value = true, value_parser = input::seconds)]
    wait: u64,
    /// The most that the Oracle may charge [default: a tenth of the bid]
    #[arg(long, value_name = "SATS")]
    max_fee: Option<u64>,
    /// The mint that holds the escrow [default: the best ranked of those at which you can pay]
    #[arg(long, value_name = "URL", value_parser = input::mint_url)]
    mint: Option<MintUrl>,
    /// Save the proof and the answer in this folder
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
}

fn visibility(text: &str) -> Result<Visibility, &'static str> {
    text.replace('-', "_").parse().map_err(|_| "it is `public` or `requester_only`")
}

impl Arguments {
    pub async fn run(self, settings: &Settings, output: Output) -> Outcome {
        let (target, oracles) = (self.question.target(self.url)?, input::nostr_keys(&self.oracle)?);
        let web = WebRequirements::new(&target, self.question.conditions()?);
        let node = settings.node_with_relays()?;
        // Found out now, rather than once the answer is paid for.
        self.save.iter().try_for_each(|folder| {
            std::fs::create_dir_all(folder).map_err(|error| {
                Failure::new("file", format!("--save cannot use {} as a folder: {error}", folder.display()))
            })
        })?;
        for earlier in node.collect_refunds().await?.bounties.iter().filter(|summary| summary.refund_at.is_none()) {
            output.note(&format!("Earlier bounty {:.8}: {}", earlier.query_id.to_string(), earlier.status));
        }
        let mint = match self.mint {
            Some(named) => named,
            None => {
                let choice = node.choose_mint(self.bid.into(), settings.viewer()?)?;
                output.tell(&format!("Using {}, because {}.", choice.mint, choice.reason));
                choice.mint
            }
        };
        let following = node.ask(Ask {
            description: format!("What does {} say?", target.server_name()),
            web,
            bid: self.bid.into(),
            oracles,
            max_oracle_fee: self.max_fee.unwrap_or(self.bid.div_ceil(10)).into(),
            visibility: self.visibility,
            mint,
            relays: node.settings().relays.clone(),
            time_allowed: self.deadline,
            compare_for: self.wait,
        })?;
        output.note(&format!("Bounty {}", following.id()));
        wait(following, self.save.as_deref(), output).await
    }
}

/// Ctrl-C withdraws the query if it still can.
pub async fn wait(mut following: Following, save: Option<&Path>, output: Output) -> Outcome {
    let progress = |status: &Status| {
        if !matches!(status, Status::Ended { .. }) {
            output.note(&format!("  {}", status.narrate()));
        }
    };
    tokio::select! {
        report = following.outcome(progress) => return show(&report?, save, output),
        _ = tokio::signal::ctrl_c() => {}
    }
    let what = if following.cancel().await.is_ok() { "cancelled" } else { "accepted already, so it goes on" };
    let next_step = format!(
        "`earnest bounty wait {:.8}` shows how it ends, and `earnest recover` takes back any money that was locked",
        following.id().to_string()
    );
    Err(Failure::new("interrupted", format!("the bounty was {what}. {next_step}")))
}

/// Succeeds only with a proven answer.
pub fn show(report: &Report, save: Option<&Path>, output: Output) -> Outcome {
    let saved = save.map_or(Ok(Vec::new()), |folder| save_evidence(report, folder));
    let files = saved.as_deref().unwrap_or_default();
    let paid = if let Some(Ending::Approved { paid }) = report.ending() { *paid } else { Amount::ZERO };
    let findings = report.evidence.as_ref().map(|(_, findings)| findings);
    let doubts: Vec<_> = findings.iter().flat_map(|findings| &findings.failures).map(ToString::to_string).collect();

    output.note(&format!("  {}", report.status.narrate()));
    if paid > Amount::ZERO && report.body().is_none() {
        let why = if doubts.is_empty() {
            "it has not arrived".into()
        } else {
            format!("it fails here: {}", doubts.join("; "))
        };
        output.tell(&format!("The Oracle approved the proof, but {why}."));
    }
    if let Some(time) = report.refund_at {
        output.note(&format!(
            "The escrow stays locked until {}. After that, `earnest recover` takes it back.",
            output::utc(time.as_secs())
        ));
    }
    files.iter().for_each(|file| output.note(&format!("Saved {}", file.display())));
    if let (Some(file), Some(notary)) = (files.first(), findings.and_then(|findings| findings.notary_key)) {
        output.note(&format!("Anyone can check it: earnest proof verify {} --notary-key {notary}", file.display()));
    }
    if let Err(failure) = &saved {
        output.tell(&format!("error: {}. `earnest bounty show --save` can save it elsewhere", failure.message));
    }
    let json = json!({
        "query_id": report.query_id,
        "state": report.ending().map_or("open", Ending::state),
        "reason": report.status.narrate(),
        "mint": report.terms.mint,
        "paid": paid,
        "body": report.body(),
        "time": findings.and_then(|findings| findings.time),
        "notary_key": findings.and_then(|findings| findings.notary_key),
        "files": files.iter().map(|file| file.to_string_lossy()).collect::<Vec<_>>(),
        "refund_at": report.refund_at,
    });
    output.show(json, || report.body().unwrap_or_default().to_owned());
    Ok(output::status(report.body().is_some() && saved.is_ok()))
}

/// The names come from the query id alone, so nobody else's text reaches a path.
fn save_evidence(report: &Report, folder: &Path) -> Result<Vec<PathBuf>, Failure> {
    let presentation = report.evidence.as_ref().map(|(presentation, _)| ("presentation.tlsn", presentation.as_slice()));
    let write = |(extension, bytes)| {
        let path = folder.join(format!("{}.{extension}", report.query_id));
        std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, bytes)).map_err(Failure::file(&path))?;
        Ok(path)
    };
    presentation.into_iter().chain(report.body().map(|body| ("txt", body.as_bytes()))).map(write).collect()
}
