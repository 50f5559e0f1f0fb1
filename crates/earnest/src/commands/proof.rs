//! `proof`: checking evidence, with no wallet.

use std::path::{Path, PathBuf};

use earnest_app::{
    Audit, BountyId, Error, ErrorCode, Factor, Home, NotaryKey, ProofClaim, Result, SurveyId, Verification,
};
use url::Url;

use super::evidence_text;
use crate::advice;
use crate::input::{self, Near, Question};
use crate::output::{self, Outcome, Output};

const OFFICIAL_TRUST_LIST: &str =
    "https://raw.githubusercontent.com/c2pa-org/conformance-public/main/trust-list/C2PA-TRUST-LIST.pem";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check a photo or the proof of a page, offline; succeeds only if it proves the claim
    Verify(Box<Verify>),
    /// Write a proven page or a survey as one HTML file that anyone can read, with each proof and how to check it
    Report(Box<Report>),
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
    /// Fetch free databases of countries and networks into the home, from which its Oracle then takes Workers' places
    FetchPlaces {
        /// A file in MaxMind's format, plain or gzipped; repeat for several [default: DB-IP's two Lite databases]
        #[arg(long, value_name = "URL", value_parser = input::https_url)]
        from: Vec<Url>,
    },
}

#[derive(clap::Args)]
pub struct Verify {
    /// A photo, a fetch proof, or a TLSNotary presentation: raw or as hex, base64 or the browser extension's JSON; `-` is stdin
    file: PathBuf,
    #[command(flatten)]
    claim: Claim,
    #[command(flatten)]
    near: Near,
}

#[derive(clap::Args)]
pub struct Report {
    /// A bounty or a survey of this home, or the file of a proof. The options of `proof verify` are for a file
    #[arg(value_name = "ID|FILE")]
    source: PathBuf,
    /// Where to write the page
    #[arg(long, value_name = "FILE")]
    output: PathBuf,
    /// The round of a survey [default: the last]
    #[arg(long, value_name = "N")]
    round: Option<u32>,
    #[command(flatten)]
    claim: Claim,
}

/// What a file has to prove, but for the place of a photo.
#[derive(clap::Args)]
struct Claim {
    /// The URL that a presentation has to be about
    #[arg(long, value_parser = input::https_url)]
    url: Option<Url>,
    /// An Oracle that you trust, as hex or npub, which is enough for a fetch proof; repeat for several
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    oracle: Vec<String>,
    /// A notary that you trust, which a TLSNotary presentation needs; repeat for several
    #[arg(long, value_name = "HEX")]
    notary_key: Vec<NotaryKey>,
    #[command(flatten)]
    question: Question,
    /// A country or network that the Worker's address has to be in, as in DE or AS3320; several mean any of them
    #[arg(long, value_name = "PLACE")]
    from: Vec<String>,
    /// The value that its X-Earnest-Challenge header, or a photo's manifest, has to show
    #[arg(long, value_name = "HEX", value_parser = input::bytes32)]
    challenge: Option<[u8; 32]>,
    /// It must not be older than this, nor in the future
    #[arg(long, value_name = "TIME", value_parser = input::time)]
    since: Option<u64>,
}

impl Command {
    pub async fn run(self, home: &Home, output: Output) -> Outcome {
        match self {
            Self::Verify(arguments) => arguments.run(home, output),
            Self::Report(arguments) => arguments.run(home, output).await,
            Self::Audit { id, oracle, save } => {
                let mut audit = home.audit(id, &input::keys(&oracle)?).await?;
                if let Some(folder) = save {
                    audit.answer.save(&folder)?;
                }
                evidence_text::tell_warnings(&audit.warnings, output);
                evidence_text::tell_doubts(&audit.answer, output);
                evidence_text::tell_hops(&audit.answer, &audit.asked, output);
                evidence_text::tell_files(&audit.answer, &audit.asked, home, output);
                output.show(&audit, || describe(&audit));
                Ok(output::status(audit.answer.proven))
            }
            Self::FetchTrustList { from } => {
                let list = home.fetch_trust_list(from).await?;
                let certificates = output::counted(list.certificates as u64, "certificate");
                let next_step = "A running Oracle reads it at its next start.";
                output.succeed(&list, || format!("Saved {certificates} in {}. {next_step}", list.file.display()))
            }
            Self::FetchPlaces { from } => {
                let saved = home.fetch_places(&from).await?;
                output.succeed(&saved, || {
                    let mut lines = Vec::from_iter(saved.files.iter().map(|file| format!("Saved {}", file.display())));
                    lines.extend(saved.credit.map(str::to_owned));
                    lines.join("\n") + "\nA running Oracle reads them at its next start."
                })
            }
        }
    }
}

impl Claim {
    fn parse(self) -> Result<ProofClaim> {
        let Self { url, oracle, notary_key: notary_keys, question, from, challenge, since } = self;
        let Question { expect, contains, regex, pick, status, post } = question;
        Ok(ProofClaim {
            url,
            post,
            expect,
            contains,
            regex,
            pick,
            status,
            from,
            oracles: input::keys(&oracle)?,
            notary_keys,
            near: None,
            within: None,
            challenge,
            since,
        })
    }
}

impl Report {
    async fn run(self, home: &Home, output: Output) -> Outcome {
        if let (Ok(source), Ok(page)) = (self.source.canonicalize(), self.output.canonicalize())
            && source == page
        {
            return Err(Error::usage("--output would overwrite the proof"));
        }
        let claim = self.claim.parse()?;
        let saved = match (Subject::of(&self.source, home)?, self.round) {
            (Subject::Bounty(_) | Subject::Survey(_), _) if claim != ProofClaim::default() => {
                return Err(Error::usage(
                    "a bounty or a survey is reported as it was asked. For other values or conditions, save a proof \
                     with `bounty show ID --save DIR` or `survey export`, and report on that file",
                ));
            }
            (Subject::Survey(id), round) => home.save_report_on_survey(id, round, &self.output).await?,
            (_, Some(_)) => return Err(Error::usage("--round is for a survey")),
            (Subject::Bounty(id), None) => home.report_on_bounty(id).await?.save(&self.output)?,
            (Subject::File, None) => home.report_on_file(&self.source, claim)?.save(&self.output)?,
        };
        for warning in &saved.warnings {
            output.tell(&format!("warning: {warning}"));
        }
        output.succeed(&saved, || match &saved.folder {
            Some(folder) => format!("Saved {}, with its proofs in {}", saved.file.display(), folder.display()),
            None => format!("Saved {}", saved.file.display()),
        })
    }
}

/// What a report is about.
enum Subject {
    Bounty(BountyId),
    Survey(SurveyId),
    File,
}

impl Subject {
    /// Takes `source` as the first digits of an id, unless it names a file.
    fn of(source: &Path, home: &Home) -> Result<Self> {
        let is_hex = |text: &&str| text.chars().all(|digit| digit.is_ascii_hexdigit());
        let Some(digits) = source.to_str().filter(is_hex) else { return Ok(Self::File) };
        if source.is_file() {
            return Ok(Self::File);
        }
        match (home.find_bounty(digits), home.find_survey(digits)) {
            (bounty, Err(error)) if error.code == ErrorCode::NoSuchSurvey => Ok(Self::Bounty(bounty?)),
            (Err(error), survey) if error.code == ErrorCode::NoSuchBounty => Ok(Self::Survey(survey?)),
            (Err(error), _) | (_, Err(error)) => Err(error),
            (Ok(_), Ok(_)) => Err(Error::usage("a bounty and a survey start with those digits; give more of them")),
        }
    }
}

impl Verify {
    fn run(self, home: &Home, output: Output) -> Outcome {
        let Near { near, within } = self.near;
        let found = home.verify(&self.file, ProofClaim { near, within, ..self.claim.parse()? })?;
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
    let mut lines = Vec::from_iter(found.request.as_ref().map(|request| format!("Request  {request}")));
    lines.extend(found.url.iter().flat_map(|url| evidence_text::hops(url, &found.page)));
    lines.extend(found.facts.time.map(|time| format!("Time     {}", output::utc(time))));
    lines.extend(evidence_text::place(&found.page));
    lines.extend(found.oracle.as_ref().map(|oracle| format!("Oracle   {oracle}")));
    lines.push(format!("Notary   {notary}"));
    // An answer that is not proven is not put where it could be taken for one that is.
    if found.accepted {
        lines.extend(evidence_text::page(&found.page.values, &found.body).map(|answer| format!("\n{answer}")));
    }
    lines.join("\n")
}

fn describe(audit: &Audit) -> String {
    let oracles = audit.approved_by.join(" and ");
    let mut text = format!("{}\n\nIt was approved by {oracles}", evidence_text::terms(&audit.asked));
    if !audit.answer.accepted {
        return format!("{text}, but it fails here:{}", advice::list_failures(&audit.failed));
    }
    text += ", and its checks pass here too.";
    if let Some(reason) = &audit.reason {
        text += &format!("\nBut {reason}.");
    }
    for notary in audit.answer.evidence.iter().filter_map(|version| version.notary_key.as_ref()) {
        text += &format!("\nA proof is as good as its notary, here {notary}.");
    }
    if audit.asked.factors.contains(&Factor::Oracle) {
        text += "\nThat it meets the description is an Oracle's opinion.";
    }
    format!("{text}\n\n{}", evidence_text::answer(&audit.answer))
}
