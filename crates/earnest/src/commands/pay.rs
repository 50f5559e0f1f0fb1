//! `wallet pay` and `wallet move`, which show what they can cost before they ask.

use std::io::IsTerminal;
use std::process::ExitCode;

use earnest_app::{
    Error, ErrorCode, Home, NewMove, NewPayment, Operation, OperationKind, OperationState, PaymentPreview, Result,
    Scannable, printable,
};

use super::spend::MintFlags;
use crate::input;
use crate::output::{Outcome, Output};

const MAX_INVOICE_TEXT: usize = 64 << 10;
const RECOVER_LATER: &str = "Run `earnest recover` later to see how it ended.";

#[derive(clap::Args)]
struct Consent {
    /// The most that the fees may come to [default: what you agree to or, when nothing is asked, 5% and 10 sats]
    #[arg(long, value_name = "SATS")]
    max_fee: Option<u64>,
    /// Do not ask first, as it does if stdin is a terminal
    #[arg(long, short)]
    yes: bool,
    /// Show the most that it can cost, and stop
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    /// Makes the call safe to repeat: with the same key it goes on with the same payment. Nothing is asked
    #[arg(long, value_name = "TEXT", conflicts_with = "dry_run")]
    idempotency_key: Option<String>,
}

#[derive(clap::Args)]
pub struct Pay {
    /// A BOLT11 invoice, an LNURL, a Cashu payment request or a link with one of those, or a Lightning address [default: stdin]
    #[arg(value_name = "PAYEE")]
    invoice: Vec<String>,
    /// How much to pay a payee that names no amount
    #[arg(long, value_name = "SATS")]
    amount: Option<u64>,
    /// Pay as much as you hold at the mint, less the fees
    #[arg(long, conflicts_with = "amount")]
    all: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    at: MintFlags,
}

#[derive(clap::Args)]
pub struct Move {
    /// How much is to arrive; the fees come on top
    #[arg(value_name = "SATS", required_unless_present = "all")]
    amount: Option<u64>,
    /// Move as much as you hold at the first mint, less the fees
    #[arg(long, conflicts_with = "amount")]
    all: bool,
    /// The mint that the money leaves
    #[arg(long, value_name = "URL")]
    from: String,
    /// The trusted mint at which it arrives
    #[arg(long, value_name = "URL")]
    to: String,
    #[command(flatten)]
    consent: Consent,
}

impl Consent {
    fn is_asked(&self) -> bool {
        !self.yes && self.idempotency_key.is_none() && std::io::stdin().is_terminal()
    }
}

impl Pay {
    pub async fn run(self, home: &Home, output: Output) -> Outcome {
        // A home with no wallet says so before it asks anything.
        home.public_key()?;
        let Self { invoice, amount, all, consent, at: MintFlags { mint, unit } } = self;
        let invoice =
            if invoice.is_empty() { input::read_stdin("whom to pay", MAX_INVOICE_TEXT)? } else { invoice.join("\n") };
        let new = NewPayment { invoice, mint, unit, amount, all, max_fee: consent.max_fee, resend: None };
        let payment = if consent.dry_run {
            return show_preview(&home.plan_payment(&new).await?.preview, output);
        } else if consent.is_asked() {
            let planned = home.plan_payment(&new).await?;
            confirm(&planned.preview, "Pay?", output)?;
            home.pay_as_planned(planned).await?
        } else {
            home.pay(new, consent.idempotency_key).await?
        };
        if payment.kind == OperationKind::Send {
            return show_request_payment(&payment, output);
        }
        if payment.state != OperationState::Finalized {
            output
                .show(&payment, || format!("The payment is on its way, as operation {}. {RECOVER_LATER}", payment.id));
            // A script must not take a payment that may yet fail for one that is made.
            return Ok(ExitCode::FAILURE);
        }
        output.succeed(&payment, || {
            let proof = match &payment.explanation {
                Some(doubt) => format!("Note: {doubt}."),
                None => format!("`earnest wallet show {}` has the proof.", payment.id),
            };
            format!("Paid {} {}, and {} in fees. {proof}", payment.amount, payment.unit, payment.fee)
        })
    }
}

impl Move {
    pub async fn run(self, home: &Home, output: Output) -> Outcome {
        let Self { amount, all, from, to, consent } = self;
        let new = NewMove { amount, all, from, to, max_fee: consent.max_fee };
        let moved = if consent.dry_run {
            return show_preview(&home.plan_move(&new).await?.preview, output);
        } else if consent.is_asked() {
            let planned = home.plan_move(&new).await?;
            confirm(&planned.preview, "Move?", output)?;
            home.move_as_planned(planned).await?
        } else {
            home.move_money(new, consent.idempotency_key).await?
        };
        let top_up = &moved.top_up;
        if top_up.state != OperationState::Finalized {
            output.show(&moved, || format!("The money is on its way, as operation {}. {RECOVER_LATER}", top_up.id));
            return Ok(ExitCode::FAILURE);
        }
        output.succeed(&moved, || {
            format!("Moved {} sat to {}, for {} in fees.", top_up.amount, top_up.mint, moved.payment.fee)
        })
    }
}

/// A request is paid with a token, whose amount covers the payee's fee.
fn show_request_payment(send: &Operation, output: Output) -> Outcome {
    let cost = format!(
        "{} {}, with the payee's fee included, and {} more went in fees here",
        send.amount, send.unit, send.fee
    );
    let Some(token) = &send.token else {
        return output.succeed(send, || format!("Delivered {cost}. It is operation {}.", send.id));
    };
    crate::qr::offer(Some(Scannable::Token(token.to_owned())), output);
    let next_step = format!("The money has left the balance. `earnest wallet show {}` prints the token again", send.id);
    output.hand_over(send, || token.clone(), &next_step)?;
    output.note(&format!("The request names no way to deliver it, so hand this token over. It is {cost}."));
    Ok(ExitCode::SUCCESS)
}

fn show_preview(preview: &PaymentPreview, output: Output) -> Outcome {
    output.succeed(preview, || format!("{}\nNo money has moved.", describe(preview)))
}

fn confirm(preview: &PaymentPreview, question: &str, output: Output) -> Result<()> {
    output.tell(&describe(preview));
    if input::prompt(&format!("{question} [y/N] "))?.trim().starts_with(['y', 'Y']) {
        return Ok(());
    }
    Err(Error::new(ErrorCode::Interrupted, "nothing was paid"))
}

fn describe(PaymentPreview { mint, unit, amount, most_fee, most_cost, description, .. }: &PaymentPreview) -> String {
    let purpose = description.as_ref().map(|words| format!("For      {}\n", printable(words, 200))).unwrap_or_default();
    format!(
        "{purpose}From     {mint}\nAmount   {amount} {unit}\nFees     at most {most_fee}\nIn all   at most {most_cost}"
    )
}
