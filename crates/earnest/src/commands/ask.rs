//! `ask`.

use std::path::PathBuf;

use earnest_app::{AskProgress, BountyFields, BountySummary, CostPreview, Error, Home};

use super::bounty_flags::{PageFlags, TermFlags};
use super::{dry_run, evidence_text, reports};
use crate::input::{self, Near};
use crate::output::{Outcome, Output};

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
    #[command(flatten)]
    terms: TermFlags,
    /// Save the evidence in this folder [default: for a photo or a task, `evidence` in the home]
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    #[command(flatten)]
    page: PageFlags,
    #[command(flatten)]
    picture: PhotoFlags,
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

impl Arguments {
    pub async fn run(mut self, home: &Home, output: Output) -> Outcome {
        let save = self.save.take();
        let fields = self.into_fields()?;
        if fields.dry_run {
            let run = home.without_wallet().dry_run(&fields, &[]).await?;
            if !fields.from.is_empty() {
                output.note("A dry run fetches from this machine, whatever --from says.");
            }
            return dry_run::show(&run, &run, output);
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
        let price = asked.price();
        let show_price = async {
            if let Some(preview) = price.await {
                output.note(&describe_cost(&preview));
            }
            std::future::pending().await
        };
        let outcome = tokio::select! {
            outcome = reports::wait(&mut asked, save, home, output) => outcome,
            never = show_price => never,
        };
        for earlier in asked.finish().await {
            tell_of_earlier(&earlier, output);
        }
        outcome
    }

    fn into_fields(self) -> Result<BountyFields, Error> {
        let PhotoFlags { near: Near { near, within }, judged, unjudged, nonce } = self.picture;
        Ok(BountyFields {
            url: self.url,
            photo: self.photo,
            task: self.task,
            bid: self.bid,
            near,
            within,
            judged: (judged || unjudged).then_some(judged),
            nonce,
            ..self.terms.into_fields(self.page)?
        })
    }
}

fn describe_cost(CostPreview { cost, most_cost, lost_if_refunded, .. }: &CostPreview) -> String {
    format!(
        "At the whole bid it costs {}.\nWith all tries and the highest fees that you allow, it is {most_cost}. \
         If it is refunded, up to {lost_if_refunded} are lost in fees.",
        dry_run::parts_of(cost)
    )
}

fn tell_of_earlier(earlier: &BountySummary, output: Output) {
    output.note(&format!("Earlier bounty {:.8}: {}", earlier.query_id, earlier.status));
}
