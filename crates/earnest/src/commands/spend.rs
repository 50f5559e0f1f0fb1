//! `wallet topup`, `wallet send` and `wallet pay`.

use std::io::IsTerminal;
use std::process::ExitCode;

use cashu::{Conditions, SpendingConditions};
use earnest_wallet::{CurrencyUnit, MintUrl, SendAmount, SendRequest, State, Wallet, parse_invoice};

use super::Outcome;
use super::wallet::choose_mint;
use crate::failure::Failure;
use crate::input;
use crate::output::Output;

const MAX_INVOICE_TEXT: usize = 64 << 10;

#[derive(clap::Args)]
struct Purse {
    /// The mint to use [default: your only one or, to spend, the one at which you hold the most]
    #[arg(long, value_name = "URL", value_parser = input::mint_url)]
    mint: Option<MintUrl>,
    /// The unit of the ecash
    #[arg(long, default_value = "sat")]
    unit: CurrencyUnit,
}

#[derive(clap::Args)]
pub struct TopUp {
    /// How much to add
    #[arg(value_name = "SATS", value_parser = clap::value_parser!(u64).range(1..1 << 53))]
    amount: u64,
    #[command(flatten)]
    purse: Purse,
    /// Show the invoice and stop; `earnest recover` mints it once it is paid
    #[arg(long)]
    no_wait: bool,
}

#[derive(clap::Args)]
pub struct Send {
    /// How much to send
    #[arg(value_name = "SATS", required_unless_present = "all", value_parser = clap::value_parser!(u64).range(1..1 << 53))]
    amount: Option<u64>,
    /// Send all that you hold at the mint
    #[arg(long, conflicts_with = "amount")]
    all: bool,
    #[command(flatten)]
    purse: Purse,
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
    purse: Purse,
}

impl TopUp {
    pub async fn run(self, wallet: &Wallet, output: Output) -> Outcome {
        let (amount, Purse { mint, unit }) = (self.amount, self.purse);
        let top_up = wallet.begin_top_up(&choose_mint(wallet, mint, None)?, amount.into(), &unit).await?;
        let invoice = top_up.invoice().unwrap_or_default();
        // Capitals make a smaller QR code.
        output.qr_code(&invoice.to_uppercase());
        if self.no_wait {
            let next_step = format!("`earnest wallet show {}` prints the invoice again", top_up.id);
            output.hand_over(top_up.detailed(), || invoice.to_owned(), &next_step)?;
            return Ok(ExitCode::SUCCESS);
        }
        output.tell(&format!(
            "Pay this invoice:\n\n{invoice}\n\nWaiting. If you stop this, `earnest recover` collects the money later."
        ));
        let top_up = wallet.await_top_up(top_up.id).await?;
        if top_up.state != State::Finalized {
            return Err(Failure::new("top_up_failed", top_up.cause.unwrap_or_default()));
        }
        output.show(top_up.detailed(), || format!("Received {amount} {unit}."));
        Ok(ExitCode::SUCCESS)
    }
}

impl Send {
    pub async fn run(self, wallet: &Wallet, output: Output) -> Outcome {
        let refund = self.refund_after.map(|seconds| Conditions {
            locktime: Some((nostr::Timestamp::now() + seconds).as_secs()),
            refund_keys: Some(vec![wallet.receiving_key()]),
            ..Conditions::default()
        });
        let lock = self.to.as_deref().map(lock_key).transpose()?.map(|key| SpendingConditions::new_p2pk(key, refund));
        let amount = self.amount.map_or(SendAmount::All, |amount| SendAmount::Exactly(amount.into()));
        let Purse { mint, unit } = self.purse;
        let sent = wallet
            .send(&SendRequest {
                mint: choose_mint(wallet, mint, Some(&unit))?,
                unit,
                amount,
                lock,
                idempotency_key: None,
            })
            .await?;

        let token = sent.token().unwrap_or_default();
        output.qr_code(token);
        let next_step = format!(
            "The money has left the balance. `earnest wallet show {0}` prints the token again, and `earnest wallet cancel {0}` takes it back",
            sent.id
        );
        output.hand_over(sent.detailed(), || token.to_owned(), &next_step)?;
        let undo = if self.to.is_none() {
            format!(" Until it is claimed, `earnest wallet cancel {}` takes it back.", sent.id)
        } else {
            String::new()
        };
        output.note(&format!("That is {} {}, for a fee of {}.{undo}", sent.amount, sent.unit, sent.fee));
        Ok(ExitCode::SUCCESS)
    }
}

/// A Cashu key has a parity byte, and a Nostr key is taken to be even.
fn lock_key(text: &str) -> Result<cashu::PublicKey, Failure> {
    let with_parity = |_| format!("02{}", input::nostr_key(text)?.to_hex()).parse().map_err(Failure::usage);
    text.trim().parse().or_else(with_parity)
}

impl Pay {
    pub async fn run(self, wallet: &Wallet, output: Output) -> Outcome {
        let text = if self.invoice.is_empty() {
            input::read_stdin("the invoice", MAX_INVOICE_TEXT)?
        } else {
            self.invoice.join("\n")
        };
        let (invoice, Purse { mint, unit }) = (parse_invoice(&text)?, self.purse);
        if let Some(msat) = invoice.amount_milli_satoshis().filter(|_| !self.yes && std::io::stdin().is_terminal()) {
            let purpose = earnest_net::printable(&invoice.description().to_string(), 60);
            if !input::prompt(&format!("Pay {} sat and fees for \"{purpose}\"? [y/N] ", msat.div_ceil(1000)))?
                .trim()
                .to_lowercase()
                .starts_with('y')
            {
                return Err(Failure::new("interrupted", "nothing was paid"));
            }
        }
        let payment = wallet.pay(&choose_mint(wallet, mint, Some(&unit))?, &unit, &invoice, None).await?;
        output.show(payment.detailed(), || match payment.state {
            State::Finalized => format!("Paid {} {}, and {} in fees.", payment.amount, payment.unit, payment.fee),
            _ => format!(
                "The payment is on its way, as operation {}. Run `earnest recover` later to see how it ended.",
                payment.id
            ),
        });
        // A script must not take a payment that may yet fail for one that is made.
        Ok(crate::output::status(payment.state == State::Finalized))
    }
}
