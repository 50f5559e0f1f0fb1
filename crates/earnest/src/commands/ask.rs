//! `ask`.

use std::path::PathBuf;
use std::time::Duration;

use earnest_evidence::Credentials;
use earnest_evidence::tlsn::NotaryKey;
use earnest_node::{Order, Recovery};
use earnest_protocol::MintUrl;
use earnest_protocol::message::{EscrowType, Visibility};
use url::Url;

use super::{Outcome, evidence_text, reports, saving};
use crate::failure::Failure;
use crate::input::{self, Near, Question};
use crate::output::Output;
use crate::settings::Settings;

const MAX_HEADERS_FILE: usize = 64 << 10;
/// How long `ask` stays after its own bounty to finish settling earlier ones. The next `ask` goes on from there.
const SETTLING_PATIENCE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("wanted").required(true))]
pub struct Arguments {
    /// The page to prove. Without --private or --invite it is published, so it must hold no secret
    #[arg(value_parser = input::https_url, group = "wanted")]
    url: Option<Url>,
    /// Ask for a new photo of this, from a camera that signs its pictures
    #[arg(long, value_name = "TEXT", group = "wanted")]
    photo: Option<String>,
    /// Ask for anything else, which the Oracle judges by this description
    #[arg(long, value_name = "TEXT", group = "wanted")]
    task: Option<String>,
    /// The most that the Worker is paid; fees come on top
    #[arg(long, value_name = "SATS", value_parser = clap::value_parser!(u64).range(1..))]
    bid: u64,
    /// An Oracle that you trust to judge, as hex or npub; repeat for several
    #[arg(long, value_name = "KEY", required = true, value_delimiter = ',')]
    oracle: Vec<String>,
    /// Who may read the evidence once it is approved: `public` or `requester_only`
    #[arg(long, value_parser = visibility)]
    visibility: Visibility,
    /// How many Oracles have to approve [default: only one is hired]
    #[arg(long, value_name = "T", value_parser = clap::value_parser!(u8).range(1..))]
    quorum: Option<u8>,
    /// The lock: `p2pk_frost` if the Oracles are a FROST group, or `htlc`, for which few mints are safe [default: `p2pk_quorum`]
    #[arg(long, value_name = "TYPE", value_parser = escrow_type)]
    escrow: Option<EscrowType>,
    /// Let only this Worker read the request and quote; repeat for several
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    invite: Vec<String>,
    /// Have the Oracle's program look at the result too, and add warnings
    #[arg(long)]
    ai_check: bool,
    /// The time allowed for quotes, and then again for the work [default: 10m for a page, else 1h]
    #[arg(long, value_name = "DURATION", value_parser = input::seconds)]
    deadline: Option<u64>,
    /// Collect quotes for this long and take the cheapest, rather than the first
    #[arg(long, value_name = "DURATION", default_value = "0s", hide_default_value = true, value_parser = input::seconds)]
    wait: u64,
    /// The most that each Oracle may charge [default: a tenth of the bid]
    #[arg(long, value_name = "SATS")]
    max_fee: Option<u64>,
    /// The mint that holds the escrow [default: the best ranked of those at which you can pay, and that the Oracles serve]
    #[arg(long, value_name = "URL", value_parser = input::mint_url)]
    mint: Option<MintUrl>,
    /// Save the evidence in this folder [default: for a photo or a task, `evidence` in the home]
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    #[command(flatten)]
    page: PageFlags,
    #[command(flatten)]
    picture: PhotoFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "For a page")]
struct PageFlags {
    #[command(flatten)]
    question: Question,
    /// Publish only the URL's domain; the selected Worker and the Oracle get the rest of it, the body and the conditions
    #[arg(long)]
    private: bool,
    /// An outside notary that you trust, in place of the Oracle's own; repeat for several
    #[arg(long, value_name = "HEX")]
    notary_key: Vec<NotaryKey>,
    /// Secret headers for the Worker alone, one `Name: value` to a line; `-` is stdin
    #[arg(long, value_name = "FILE", requires_all = ["notary_key", "invite"])]
    headers: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "For a photo")]
struct PhotoFlags {
    #[command(flatten)]
    near: Near,
    /// Have the Oracle judge whether it shows what you asked for, as it does by default
    #[arg(long, conflicts_with = "unjudged")]
    judged: bool,
    /// Pay for a picture of anything, as long as its camera, time and place are right
    #[arg(long, conflicts_with_all = ["url", "task"])]
    unjudged: bool,
    /// The camera also has to sign the job's challenge, as in the photo's title
    #[arg(long)]
    nonce: bool,
}

fn visibility(text: &str) -> Result<Visibility, &'static str> {
    text.replace('-', "_").parse().map_err(|_| "it is `public` or `requester_only`")
}

fn escrow_type(text: &str) -> Result<EscrowType, &'static str> {
    let text = text.to_lowercase().replace('-', "_");
    text.parse().or(format!("p2pk_{text}").parse()).map_err(|_| "it is `htlc`, `p2pk_quorum` or `p2pk_frost`")
}

impl Arguments {
    fn order(&self) -> Result<Order, Failure> {
        let (PageFlags { question, private, notary_key, headers }, PhotoFlags { near, judged, unjudged, nonce }) =
            (&self.page, &self.picture);
        let credentials = match headers {
            Some(file) => input::read_text(file, MAX_HEADERS_FILE)?.parse().map_err(Failure::usage)?,
            None => Credentials::default(),
        };
        if headers.is_some() && credentials.is_empty() {
            return Err(Failure::usage("the file of --headers holds none"));
        }
        let area = near.area();
        let order = Order {
            url: self.url.as_ref().map(Url::to_string),
            photo: self.photo.clone(),
            task: self.task.clone(),
            bid: self.bid,
            oracles: self.oracle.clone(),
            visibility: self.visibility,
            quorum: self.quorum.map(Into::into),
            escrow_type: self.escrow,
            deadline: self.deadline,
            wait: Some(self.wait),
            max_fee: self.max_fee,
            mint: self.mint.as_ref().map(MintUrl::to_string),
            invite: self.invite.clone(),
            ai_check: self.ai_check,
            expect: question.expect.clone(),
            contains: question.contains.clone(),
            regex: question.regex.clone(),
            post: question.post.clone(),
            private: *private,
            notary_keys: notary_key.iter().map(NotaryKey::to_string).collect(),
            credentials,
            near: area.map(|area| format!("{},{}", area.centre.lat(), area.centre.lon())),
            within: area.map(|area| area.radius.km().to_string()),
            judged: (*judged || *unjudged).then_some(*judged),
            nonce: *nonce,
        };
        Ok(order.validate().map(|()| order)?)
    }

    pub async fn run(self, settings: &Settings, output: Output) -> Outcome {
        let (order, node) = (self.order()?, settings.node_with_relays()?);
        // Found out now, rather than once the answer is paid for.
        self.save.as_deref().map(saving::prepare).transpose()?;
        tell_of_refunds(&node.collect_refunds().await?, output);
        let ask = node
            .ask_for(&order, |choice| output.tell(&format!("Using {}, because {}.", choice.mint, choice.reason)))
            .await?;
        let following = node.ask(ask)?;
        output.note(&evidence_text::terms(following.id(), &node.terms(following.id())?));
        // Beside the bounty and not before it, since hardly ever does any of that money come back.
        let settling = tokio::spawn(async move { node.settle_approved().await });
        let outcome = reports::wait(following, self.save.as_deref(), settings, output).await;
        if let Ok(Ok(Ok(settled))) = tokio::time::timeout(SETTLING_PATIENCE, settling).await {
            tell_of_refunds(&settled, output);
        }
        outcome
    }
}

fn tell_of_refunds(recovery: &Recovery, output: Output) {
    for earlier in recovery.bounties.iter().filter(|summary| summary.refund_at.is_none()) {
        output.note(&format!("Earlier bounty {:.8}: {}", earlier.query_id, earlier.status));
    }
}
