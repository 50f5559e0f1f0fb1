//! `wallet topup`, `wallet send` and `wallet pay`.

use std::io::IsTerminal;
use std::process::ExitCode;

use earnest_app::{Error, ErrorCode, Home, NewPayment, NewSend, NewTopUp, OperationState, printable};

use crate::input;
use crate::output::{Outcome, Output};

const MAX_INVOICE_TEXT: usize = 64 << 10;

#[derive(clap::Args)]
struct MintFlags {
    /// The mint to use [default: your only one or, to spend, the one at which you hold the most]
    #[arg(long, value_name = "URL")]
    mint: Option<String>,
    /// The unit of the ecash
    #[arg(long, default_value = "sat")]
    unit: Option<String>,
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
}

#[derive(clap::Args)]
pub struct Pay {
    /// A BOLT11 invoice, or a link with one [default: stdin]
    invoice: Vec<String>,
    /// Do not ask first, as it does on a terminal
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    at: MintFlags,
}

impl TopUp {
    pub async fn run(self, home: &Home, output: Output) -> Outcome {
        let top_up = home.top_up(NewTopUp { amount: self.amount, mint: self.at.mint, unit: self.at.unit }).await?;
        let invoice = top_up.invoice().unwrap_or_default();
        // Capitals make a smaller QR code.
        output.qr_code(&invoice.to_uppercase());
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
        let Self { amount, all, at: MintFlags { mint, unit }, to, refund_after } = self;
        let is_locked = to.is_some();
        let sent = home.send(NewSend { amount, all, mint, unit, to, refund_after }, None).await?;
        let token = sent.token().unwrap_or_default();
        output.qr_code(token);
        let undo = format!("`earnest wallet cancel {}` takes it back", sent.id);
        let show = format!("`earnest wallet show {}` prints the token again", sent.id);
        let next_step = format!("The money has left the balance. {show}, and {undo}");
        output.hand_over(&sent, || token.to_owned(), &next_step)?;
        let undo = if is_locked { String::new() } else { format!(" Until it is claimed, {undo}.") };
        output.note(&format!("That is {} {}, for a fee of {}.{undo}", sent.amount, sent.unit, sent.fee));
        Ok(ExitCode::SUCCESS)
    }
}

impl Pay {
    pub async fn run(self, home: &Home, output: Output) -> Outcome {
        // A home with no wallet says so before it asks anything.
        home.public_key()?;
        let mut invoice = self.invoice.join("\n");
        if self.invoice.is_empty() {
            invoice = input::read_stdin("the invoice", MAX_INVOICE_TEXT)?;
        }
        let asked = home.read_invoice(&invoice)?;
        if let Some(sats) = asked.amount
            && !self.yes
            && std::io::stdin().is_terminal()
        {
            let question = format!("Pay {sats} sat and fees for \"{}\"? [y/N] ", printable(&asked.description, 60));
            if !input::prompt(&question)?.trim().starts_with(['y', 'Y']) {
                return Err(Error::new(ErrorCode::Interrupted, "nothing was paid"));
            }
        }
        let payment = home.pay(NewPayment { invoice, mint: self.at.mint, unit: self.at.unit }, None).await?;
        if payment.state != OperationState::Finalized {
            let next_step = "Run `earnest recover` later to see how it ended.";
            output.show(&payment, || format!("The payment is on its way, as operation {}. {next_step}", payment.id));
            // A script must not take a payment that may yet fail for one that is made.
            return Ok(ExitCode::FAILURE);
        }
        output.succeed(&payment, || format!("Paid {} {}, and {} in fees.", payment.amount, payment.unit, payment.fee))
    }
}
