//! `ask`.

use std::path::{Path, PathBuf};

use earnest_app::{
    AskProgress, BountyFields, BountySummary, Credentials, Error, EscrowType, Format, Home, SecretHeaders, Visibility,
};

use super::{dry_run, evidence_text, reports};
use crate::input::{self, Near, Question};
use crate::output::{Outcome, Output};

const MAX_HEADERS_FILE: usize = 64 << 10;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("wanted").required(true))]
pub struct Arguments {
    /// The page to prove. Without --private or --invite it is published, so it must hold no secret
    #[arg(group = "wanted")]
    url: Option<String>,
    /// Ask for a new photo of this, from a camera that signs its pictures
    #[arg(long, value_name = "TEXT", group = "wanted")]
    photo: Option<String>,
    /// Ask for anything else, which the Oracle judges by this description
    #[arg(long, value_name = "TEXT", group = "wanted")]
    task: Option<String>,
    /// The most that the Worker is paid; fees come on top
    #[arg(long, value_name = "SATS", value_parser = clap::value_parser!(u64).range(1..), required_unless_present = "dry_run")]
    bid: Option<u64>,
    /// An Oracle that you trust to judge, as hex or npub; repeat for several [default: the first 5 that the home trusts]
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    oracle: Vec<String>,
    /// Who may read the evidence once it is approved: `public` or `requester_only` [default: `requester_only`]
    #[arg(long, value_parser = visibility)]
    visibility: Option<Visibility>,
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
    /// The time allowed for quotes, and then again for the work [default: 25s and 10m for a page, else 1h]
    #[arg(long, value_name = "DURATION", value_parser = input::seconds)]
    deadline: Option<u64>,
    /// The most Workers that are hired, one after another, for one Oracle fee [default: 3 for a page, else 1]
    #[arg(long, value_name = "N")]
    tries: Option<u8>,
    /// Collect quotes for this long, and take the cheapest of the Workers with the best record
    #[arg(long, value_name = "DURATION", value_parser = input::seconds)]
    wait: Option<u64>,
    /// The most that each Oracle may charge [default: a tenth of the bid]
    #[arg(long, value_name = "SATS")]
    max_fee: Option<u64>,
    /// The mint that holds the escrow [default: the best ranked of those at which you can pay, and that the Oracles serve]
    #[arg(long, value_name = "URL")]
    mint: Option<String>,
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
    /// The Worker's address has to be in this country or network, as in DE or AS3320; several mean any of them
    #[arg(long, value_name = "PLACE")]
    from: Vec<String>,
    /// Post nothing: fetch the page from this machine, and show the status, the values, the conditions and the cost
    #[arg(long)]
    dry_run: bool,
    /// A request header, which is part of the proof and so must hold no secret; repeat for several
    #[arg(long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// Secret headers for a GET, one `Name: value` to a line, which only the one Oracle gets; `-` is stdin
    #[arg(long, value_name = "FILE", conflicts_with = "headers")]
    notary_headers: Option<PathBuf>,
    /// Prove the first answer, rather than follow up to 5 redirects
    #[arg(long)]
    no_redirects: bool,
    /// The proof's format: `cose`, or `tlsnotary`, which holds one answer over TLS 1.2 [default: `cose`]
    #[arg(long, value_parser = format)]
    format: Option<Format>,
    /// Publish only the URL's domain; the selected Worker and the Oracle get the rest of it, the body and the conditions
    #[arg(long)]
    private: bool,
    /// An outside notary that you trust, in place of the Oracle's own; repeat for several
    #[arg(long, value_name = "HEX")]
    notary_key: Vec<String>,
    /// With an outside notary, secret headers for the Worker alone, one `Name: value` to a line; `-` is stdin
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
    /// The camera also has to sign the bounty's challenge, as in the photo's title
    #[arg(long)]
    nonce: bool,
}

fn visibility(text: &str) -> Result<Visibility, &'static str> {
    text.replace('-', "_").parse().map_err(|_| "it is `public` or `requester_only`")
}

fn format(text: &str) -> Result<Format, &'static str> {
    text.to_lowercase().parse().map_err(|_| "it is `cose` or `tlsnotary`")
}

fn escrow_type(text: &str) -> Result<EscrowType, &'static str> {
    let text = text.to_lowercase().replace('-', "_");
    text.parse().or(format!("p2pk_{text}").parse()).map_err(|_| "it is `htlc`, `p2pk_quorum` or `p2pk_frost`")
}

impl Arguments {
    pub async fn run(mut self, home: &Home, output: Output) -> Outcome {
        let save = self.save.take();
        let fields = self.into_fields()?;
        if fields.dry_run {
            let run = home.without_wallet().dry_run(&fields, &[]).await?;
            if !fields.from.is_empty() {
                output.note("A dry run fetches from this machine, whatever --from says.");
            }
            return dry_run::show(&run, output);
        }
        let new = fields.parse(&home.usual_oracles(&input::keys(&fields.oracles)?)?)?;
        if let Some(folder) = &save {
            earnest_app::create_evidence_folder(folder)?;
        }
        let tell = |progress: AskProgress| match progress {
            AskProgress::Refunded(earlier) => tell_of_earlier(earlier, output),
            AskProgress::MintChosen(best) => output.tell(&format!("Using {}, because {}.", best.mint, best.reason)),
            _ => {}
        };
        let mut asked = home.ask(new, tell).await?;
        output.note(&evidence_text::terms(&home.terms(asked.id())?));
        let outcome = reports::wait(&mut asked, save, home, output).await;
        for earlier in asked.finish().await {
            tell_of_earlier(&earlier, output);
        }
        outcome
    }

    fn into_fields(self) -> Result<BountyFields, Error> {
        let credentials = read_secret_headers(self.page.headers.as_deref(), "--headers")?;
        let notary_headers = read_secret_headers(self.page.notary_headers.as_deref(), "--notary-headers")?;
        let Question { expect, contains, regex, pick, status, post } = self.page.question;
        let PhotoFlags { near: Near { near, within }, judged, unjudged, nonce } = self.picture;
        Ok(BountyFields {
            url: self.url,
            photo: self.photo,
            task: self.task,
            bid: self.bid,
            oracles: self.oracle,
            visibility: self.visibility,
            quorum: self.quorum.map(Into::into),
            escrow_type: self.escrow,
            deadline: self.deadline,
            tries: self.tries,
            wait: self.wait,
            max_fee: self.max_fee,
            mint: self.mint,
            invite: self.invite,
            ai_check: self.ai_check,
            expect,
            contains,
            regex,
            pick,
            status,
            from: self.page.from,
            headers: self.page.header,
            notary_headers: SecretHeaders(notary_headers),
            no_redirects: self.page.no_redirects,
            format: self.page.format,
            dry_run: self.page.dry_run,
            post,
            private: self.page.private,
            notary_keys: self.page.notary_key,
            credentials,
            near,
            within,
            judged: (judged || unjudged).then_some(judged),
            nonce,
        })
    }
}

fn read_secret_headers(file: Option<&Path>, flag: &str) -> Result<Credentials, Error> {
    let Some(file) = file else { return Ok(Credentials::default()) };
    // An error about the file would repeat its name, which here is the secret.
    if file.to_string_lossy().contains(':') && !file.exists() {
        return Err(Error::usage(format!("{flag} takes a file that holds the headers, or `-` for stdin")));
    }
    let headers: Credentials = input::read_text(file, MAX_HEADERS_FILE)?.parse().map_err(Error::usage)?;
    if headers.is_empty() {
        return Err(Error::usage(format!("the file of {flag} holds none")));
    }
    Ok(headers)
}

fn tell_of_earlier(earlier: &BountySummary, output: Output) {
    output.note(&format!("Earlier bounty {:.8}: {}", earlier.query_id, earlier.status));
}
