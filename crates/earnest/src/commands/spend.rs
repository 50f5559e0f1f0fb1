//! `wallet topup` and `wallet send`.

use std::process::ExitCode;

use earnest_app::{Home, NewSend, NewTopUp};

use crate::input;
use crate::output::{self, Outcome, Output};

#[derive(clap::Args)]
pub struct MintFlags {
    /// The mint to use [default: your only one or, to spend, the one at which you hold the most]
    #[arg(long, value_name = "URL")]
    pub mint: Option<String>,
    /// The unit of the ecash
    #[arg(long, default_value = "sat")]
    pub unit: Option<String>,
}

#[derive(clap::Args)]
pub struct TopUp {
    /// How much to add
    #[arg(value_name = "SATS")]
    amount: u64,
    #[command(flatten)]
    at: MintFlags,
    /// Show the invoice and stop; `earnest recover` mints it once it is paid
    #[arg(long)]
    no_wait: bool,
}

#[derive(clap::Args)]
pub struct Send {
    /// How much to send
    #[arg(value_name = "SATS", required_unless_present = "all")]
    amount: Option<u64>,
    /// Send all that you hold at the mint
    #[arg(long, conflicts_with = "amount")]
    all: bool,
    #[command(flatten)]
    at: MintFlags,
    /// Lock the token to this key: an npub, or 64 or 66 hex digits
    #[arg(long, value_name = "PUBKEY", group = "lock")]
    to: Option<String>,
    /// Let `wallet cancel` take a locked token back after this long
    #[arg(long, value_name = "DURATION", requires = "lock", value_parser = input::seconds)]
    refund_after: Option<u64>,
    /// Draw the token as a QR code, which is animated if it is long
    #[arg(long)]
    qr: bool,
}

impl TopUp {
    pub async fn run(self, home: &Home, output: Output) -> Outcome {
        let top_up = home.top_up(NewTopUp { amount: self.amount, mint: self.at.mint, unit: self.at.unit }).await?;
        let invoice = top_up.invoice().unwrap_or_default();
        crate::qr::offer(top_up.scannable(), output);
        if self.no_wait {
            let next_step = format!("`earnest wallet show {}` prints the invoice again", top_up.id);
            return output.hand_over(&top_up, || invoice.to_owned(), &next_step);
        }
        let waiting = "Waiting. If you stop this, `earnest recover` collects the money later.";
        output.tell(&format!("Pay this invoice:\n\n{invoice}\n\n{waiting}"));
        let minted = home.await_top_up(top_up.id).await?;
        output.succeed(&minted, || format!("Received {} {}.", minted.amount, minted.unit))
    }
}

impl Send {
    pub async fn run(self, home: &Home, output: Output) -> Outcome {
        let Self { amount, all, at: MintFlags { mint, unit }, to, refund_after, qr } = self;
        let is_locked = to.is_some();
        let sent = home.send(NewSend { amount, all, mint, unit, to, refund_after }, None).await?;
        let token = sent.token().unwrap_or_default();
        let undo = format!("`earnest wallet cancel {}` takes it back", sent.id);
        let show = format!("`earnest wallet show {}` prints the token again", sent.id);
        let next_step = format!("The money has left the balance. {show}, and {undo}");
        output.hand_over(&sent, || token.to_owned(), &next_step)?;
        let undo = match refund_after.map(|seconds| output::utc(sent.created_at + seconds)) {
            Some(time) => format!(" If it is unclaimed after {time}, {undo}."),
            None if is_locked => String::new(),
            None => format!(" Until it is claimed, {undo}."),
        };
        output.note(&format!("That is {} {}, for a fee of {}.{undo}", sent.amount, sent.unit, sent.fee));
        if qr {
            crate::qr::show(&sent, output).await;
        }
        Ok(ExitCode::SUCCESS)
    }
}
