//! `wallet`: its subcommands, and those that deal with mints and with past operations.

use earnest_app::{
    Amount, Balance, CurrencyUnit, Funds, Home, OperationId, OperationState, RestoreProgress, Trusted, Untrusted,
};

use super::operations::{self, show_list};
use super::{mint_text, pay, receive, request, spend};
use crate::output::{self, Outcome, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Trust a mint with your money
    Trust {
        /// The mint's base address
        url: String,
    },
    /// Stop using a mint at which you hold nothing
    Untrust {
        /// The mint's base address
        url: String,
    },
    /// Follow a mint that has moved to a new URL, if its keys are the same
    Relocate {
        /// The address that the wallet knows the mint by
        old_url: String,
        /// Its new address, as its operator has published it
        new_url: String,
    },
    /// Show what you hold at each mint, without asking any
    Balance,
    /// Add money by paying a Lightning invoice
    Topup(spend::TopUp),
    /// Take in the tokens of a text, a file or stdin
    Receive(receive::Receive),
    /// Ask for a payment, and wait for it
    Request(request::Request),
    /// List your payment requests, or show, wait for or cancel one
    Requests(request::Requests),
    /// Show what tokens hold, offline
    Decode(receive::Source),
    /// Make a token
    Send(spend::Send),
    /// Pay a Lightning invoice, an LNURL or a Lightning address
    Pay(pay::Pay),
    /// Move sats from one mint to another
    Move(pay::Move),
    /// List the tokens that wait to be redeemed
    Deferred,
    /// List all that is not over: deferred tokens, unclaimed sends, unpaid invoices and payments on their way
    Pending,
    /// Redeem waiting tokens now, wherever they are worth more than the fee
    Redeem {
        /// Only at this mint
        #[arg(long, value_name = "URL")]
        mint: Option<String>,
        /// Only in this unit
        #[arg(long)]
        unit: Option<CurrencyUnit>,
    },
    /// Get a deferred token back, take back a send that is not yet claimed, or stop waiting for a top-up
    Cancel {
        /// From `wallet pending`
        id: OperationId,
    },
    /// List operations, newest first
    History {
        /// How many at most [default: 50 on a terminal's screen, all with --json or --csv]
        #[arg(long, value_name = "COUNT")]
        limit: Option<usize>,
        /// Print a table for a spreadsheet, oldest first and with the balance after each row
        #[arg(long, conflicts_with = "json")]
        csv: bool,
    },
    /// Show one operation, with its token or invoice
    Show {
        /// From `wallet history`
        id: OperationId,
        /// Draw the token or invoice as a QR code
        #[arg(long)]
        qr: bool,
    },
    /// Find your money and your open escrows at a mint from the recovery words, and trust that mint
    Restore {
        /// [default: every trusted mint]
        #[arg(long, value_name = "URL")]
        mint: Vec<String>,
    },
}

impl Command {
    pub async fn run(self, home: &Home, output: Output) -> Outcome {
        match self {
            Self::Topup(top_up) => top_up.run(home, output).await,
            Self::Receive(receive) => receive.run(home, output).await,
            Self::Request(request) => request.run(home, output).await,
            Self::Requests(requests) => requests.run(home, output).await,
            Self::Decode(source) => source.decode(home, output),
            Self::Send(send) => send.run(home, output).await,
            Self::Pay(pay) => pay.run(home, output).await,
            Self::Move(moving) => moving.run(home, output).await,
            Self::Cancel { id } => cancel(id, home, output).await,
            Self::Trust { url } => {
                let trusted = home.trust(&url).await?;
                output.succeed(&trusted, || describe_trust(&trusted))
            }
            Self::Relocate { old_url, new_url } => {
                let trusted = home.relocate(&old_url, &new_url).await?;
                output.succeed(&trusted, || format!("The wallet has followed the mint.\n{}", describe_trust(&trusted)))
            }
            Self::Untrust { url } => {
                let untrusted = home.untrust(&url)?;
                output.succeed(&untrusted, || describe_untrust(&untrusted))
            }
            Self::Balance => {
                let funds = home.balance()?;
                output.succeed(&funds, || describe_funds(&funds))
            }
            Self::Deferred => show_list(output, &home.deferred()?, "No token is waiting."),
            Self::Pending => show_list(output, &home.pending()?, "Nothing is in flight."),
            Self::Redeem { mint, unit } => {
                let redeemed = home.redeem(mint.as_deref(), unit).await?;
                show_list(output, &redeemed, "No token is waiting.")?;
                Ok(output::status(redeemed.operations.iter().all(|one| one.state != OperationState::Failed)))
            }
            Self::History { limit, csv: true } => {
                let table = home.history_table(limit.unwrap_or(usize::MAX))?;
                Output { json: false }.succeed((), || table.trim_end().to_owned())
            }
            Self::History { limit, csv: false } => {
                let limit = limit.unwrap_or(if output.json { usize::MAX } else { 50 });
                show_list(output, &home.history(limit)?, "Nothing has happened yet.")
            }
            Self::Show { id, qr } => {
                let operation = home.operation(id)?;
                let table = operations::details(&operation);
                let text = operation.invoice().or(operation.token.as_deref()).unwrap_or_default();
                let outcome = output.succeed(&operation, || format!("{table}\n\n{text}"));
                if qr {
                    crate::qr::show(&operation, output).await;
                }
                outcome
            }
            Self::Restore { mint } => {
                let tell = |mint: &_, progress| match progress {
                    RestoreProgress::Keyset { number, of } => {
                        output.note(&format!("Searching {mint}: keyset {number} of {of}"))
                    }
                    RestoreProgress::Waiting(wait) => {
                        output.tell(&format!("  the mint limits its requests; waiting {:.0} s", wait.as_secs_f64()))
                    }
                };
                super::home::show_recovery(&home.restore(&mint, tell).await?, output, "Nothing new was found.")
            }
        }
    }
}

fn describe_trust(Trusted { mint, directory, shared_name, same_keys_as, operations, .. }: &Trusted) -> String {
    let name = mint.name.as_ref().map(|name| format!(" (it calls itself \"{name}\")")).unwrap_or_default();
    let fee = mint.fee_ppk.map(|ppk| format!("It charges {ppk} sats for every 1000 proofs spent"));
    let fee = fee.as_deref().unwrap_or("It issues no sats");
    let escrow = if mint.holds_escrow { "can" } else { "cannot" };
    let known = mint_text::reputation(&mint.mint, directory.as_ref(), shared_name.as_ref());
    let moved = same_keys_as.as_ref().map(|old| {
        let command = format!("earnest wallet relocate {old} {}", mint.mint);
        format!("\nIt shows the same keys as {old}. If its operator says that it has moved, run `{command}`.")
    });
    let moved = moved.unwrap_or_default();
    let queue = if operations.is_empty() { String::new() } else { format!("\n\n{}", operations::table(operations)) };
    format!("Trusting {}{name}.\n{fee}, and {escrow} hold an escrow.\n{known}{moved}{queue}", mint.mint)
}

fn describe_untrust(Untrusted { mint, unclaimed_sends, .. }: &Untrusted) -> String {
    if unclaimed_sends.is_empty() {
        return format!("{mint} is no longer trusted.");
    }
    let way_back = "To take one back, trust the mint again and run `earnest wallet cancel ID`.";
    let table = operations::table(unclaimed_sends);
    format!("{mint} is no longer trusted, but these sends were not seen claimed:\n\n{table}\n\n{way_back}")
}

fn describe_funds(Funds { balances, locked, problems }: &Funds) -> String {
    let row = |held: &Balance| {
        let [spendable, deferred, reserved] = [held.spendable, held.deferred, held.reserved].map(|sum| sum.to_string());
        [held.mint.to_string(), held.unit.to_string(), spendable, deferred, reserved]
    };
    let any = |field: fn(&Balance) -> Amount| balances.iter().any(|held| field(held) > Amount::ZERO);
    let mut text = output::table(["MINT", "UNIT", "SPENDABLE", "DEFERRED", "RESERVED"], balances.iter().map(row));
    if balances.is_empty() {
        text = "The wallet is empty. Start with `earnest wallet trust URL`, or if the words are old, ".into();
        text += "`earnest wallet restore --mint URL`.";
    }
    if any(|held| held.deferred) {
        let is_at_risk = any(|held| held.at_risk);
        text += "\n\nDeferred tokens are not swapped yet. ";
        text += if is_at_risk { "Their senders can still spend them, and" } else { "They are locked to you, but" };
        text += " your recovery words do not cover them.\nSee `earnest wallet deferred`.";
    }
    if any(|held| held.reserved) {
        text += "\n\nReserved money is in a request whose outcome is not known yet. Run `earnest recover`.";
    }
    for held in balances.iter().filter(|held| held.expired > Amount::ZERO) {
        text +=
            &format!("\n\nBesides, {} {} at {} have expired with their keyset.", held.expired, held.unit, held.mint);
    }
    if let Some(first) = locked.iter().map(|escrow| escrow.refund_at).min() {
        let sats: u64 = locked.iter().map(|escrow| escrow.amount).sum();
        text += &format!("\n\nBesides, {sats} sats are locked in bounties. ");
        text += &format!("From {}, `earnest recover` takes back what no Worker has earned.", output::utc(first));
    }
    for problem in problems {
        text += &format!("\n\nNote: {problem}.");
    }
    text
}

async fn cancel(id: OperationId, home: &Home, output: Output) -> Outcome {
    let cancelled = home.cancel_operation(id).await?;
    if cancelled.token.is_some() {
        output.note("Cancelled. This is the token; the wallet will not redeem it:");
    }
    let text = || cancelled.token.clone().unwrap_or_else(|| operations::table(&cancelled.operations));
    let next_step = format!("It is cancelled. `earnest wallet show {id}` prints it again, with any token");
    output.hand_over(&cancelled, text, &next_step)
}
