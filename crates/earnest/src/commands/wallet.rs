//! `wallet`: its subcommands, and those that deal with mints and with past operations.

use std::process::ExitCode;

use earnest_node::Funds;
use earnest_wallet::{Amount, Balance, CurrencyUnit, Filter, MintUrl, Operation, OperationId, RestoreProgress};
use earnest_wallet::{State, Wallet};
use serde_json::json;

use super::operations::{self, show_list};
use super::{Outcome, mint_text, receive, spend};
use crate::failure::Failure;
use crate::input;
use crate::output::{self, Output};
use crate::settings::Settings;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Trust a mint with your money
    Trust {
        /// The mint's base address
        #[arg(value_parser = input::mint_url)]
        url: MintUrl,
    },
    /// Stop using a mint at which you hold nothing
    Untrust {
        /// The mint's base address
        #[arg(value_parser = input::mint_url)]
        url: MintUrl,
    },
    /// Show what you hold at each mint, without asking any
    Balance,
    /// Add money by paying a Lightning invoice
    Topup(spend::TopUp),
    /// Take in the tokens of a text, a file or stdin
    Receive(receive::Receive),
    /// Show what tokens hold, offline
    Decode(receive::Source),
    /// Make a token
    Send(spend::Send),
    /// Pay a Lightning invoice
    Pay(spend::Pay),
    /// List the tokens that wait to be redeemed
    Deferred,
    /// List all that is not over: deferred tokens, unclaimed sends, unpaid invoices and open requests
    Pending,
    /// Redeem waiting tokens now, wherever they are worth more than the fee
    Redeem {
        /// Only at this mint
        #[arg(long, value_name = "URL", value_parser = input::mint_url)]
        mint: Option<MintUrl>,
        /// Only in this unit
        #[arg(long)]
        unit: Option<CurrencyUnit>,
    },
    /// Get a deferred token back, or take back a send that is not yet claimed
    Cancel {
        /// From `wallet pending`
        id: OperationId,
    },
    /// List operations, newest first
    History {
        /// How many at most [default: 50 on a terminal's screen, all with --json]
        #[arg(long, value_name = "COUNT")]
        limit: Option<usize>,
    },
    /// Show one operation, with its token or invoice
    Show {
        /// From `wallet history`
        id: OperationId,
    },
    /// Find your money at a mint from the recovery words, and trust that mint
    Restore {
        /// [default: every trusted mint]
        #[arg(long, value_name = "URL", value_parser = input::mint_url)]
        mint: Vec<MintUrl>,
    },
}

impl Command {
    pub async fn run(self, settings: &Settings, output: Output) -> Outcome {
        let wallet = || settings.wallet();
        match self {
            Self::Topup(top_up) => return top_up.run(&wallet()?, output).await,
            Self::Receive(receive) => return receive.run(settings, output).await,
            Self::Decode(source) => return source.decode(output),
            Self::Send(send) => return send.run(&wallet()?, output).await,
            Self::Pay(pay) => return pay.run(&wallet()?, output).await,
            Self::Trust { url } => trust(&wallet()?, &url, settings, output).await?,
            Self::Untrust { url } => {
                settings.node_for_money()?.0.untrust(&url)?;
                output.show(json!({ "mint": url }), || format!("{url} is no longer trusted."));
            }
            Self::Balance => {
                let (node, problem) = settings.node_for_money()?;
                let mut funds = node.funds()?;
                funds.problems.extend(problem);
                balance(&funds, output);
            }
            Self::Deferred => show_list(output, &wallet()?.deferred()?, "No token is waiting."),
            Self::Pending => show_list(output, &wallet()?.in_flight()?, "Nothing is in flight."),
            Self::Redeem { mint, unit } => {
                let operations = wallet()?.redeem(&Filter { mint, unit }).await?;
                show_list(output, &operations, "No token is waiting.");
                return Ok(output::status(operations.iter().all(|operation| operation.state != State::Failed)));
            }
            Self::Cancel { id } => cancel(&wallet()?, id, output).await?,
            Self::History { limit } => {
                let history = wallet()?.history(limit.unwrap_or(if output.json { usize::MAX } else { 50 }))?;
                output.show(json!({ "operations": history }), || {
                    if history.is_empty() { "Nothing has happened yet.".into() } else { operations::table(&history) }
                });
            }
            Self::Show { id } => {
                let operation = wallet()?.operation(id)?;
                let detailed = operation.detailed();
                let text = detailed.invoice.as_deref().or(detailed.token.as_deref());
                output.show(&detailed, || {
                    [&operations::table(std::slice::from_ref(&operation)), text.unwrap_or_default()].join("\n\n")
                });
            }
            Self::Restore { mint } => restore(&wallet()?, mint, output).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The mint that was named, else the one at which most of the unit can be spent, else the only one.
pub fn choose_mint(
    wallet: &Wallet,
    named: Option<MintUrl>,
    to_spend: Option<&CurrencyUnit>,
) -> Result<MintUrl, Failure> {
    let richest = to_spend.map(|unit| wallet.mint_to_spend_from(unit)).transpose()?.flatten();
    match (named.or(richest), &wallet.trusted_mints()?[..]) {
        (Some(mint), _) => Ok(mint),
        (None, []) => Err(earnest_node::Error::NoMint.into()),
        (None, [only]) => Ok(only.clone()),
        (None, _) => Err(Failure::usage("the wallet trusts several mints; choose one with --mint")),
    }
}

async fn trust(wallet: &Wallet, url: &MintUrl, settings: &Settings, output: Output) -> Result<(), Failure> {
    let (listing, known) = mint_text::knowledge(url, settings)?;
    let profile = wallet.trust(url).await?;
    let fee_ppk = profile.sat_fee_ppk();
    let holds_escrow = profile.features().holds_escrow();
    // Tokens that waited for this trust can still be spent by their senders.
    let redeemed = wallet.settle_queue(url).await?;
    output.show(json!({ "mint": url, "name": profile.name, "fee_ppk": fee_ppk, "holds_escrow": holds_escrow, "directory": listing, "operations": redeemed }), || {
        let name = profile.name.as_ref().map(|name| format!(" (it calls itself \"{name}\")")).unwrap_or_default();
        let fee = fee_ppk.map_or("It issues no sats".into(), |ppk| format!("It charges {ppk} sats for every 1000 proofs spent"));
        let escrow = if holds_escrow { "can" } else { "cannot" };
        let queue = if redeemed.is_empty() { String::new() } else { format!("\n\n{}", operations::table(&redeemed)) };
        format!("Trusting {url}{name}.\n{fee}, and {escrow} hold an escrow.\n{known}{queue}")
    });
    Ok(())
}

fn balance(funds: &Funds, output: Output) {
    let Funds { balances, locked, problems } = funds;
    output.show(funds, || {
        let row = |held: &Balance| [held.mint.to_string(), held.unit.to_string(), held.spendable.to_string(), held.deferred.to_string(), held.reserved.to_string()];
        let any = |field: fn(&Balance) -> Amount| balances.iter().any(|held| field(held) > Amount::ZERO);
        let mut text = output::table(["MINT", "UNIT", "SPENDABLE", "DEFERRED", "RESERVED"], balances.iter().map(row));
        if balances.is_empty() {
            text = "The wallet is empty. Start with `earnest wallet trust URL`, or if the words are old, `earnest wallet restore --mint URL`.".into();
        }
        if any(|held| held.deferred) {
            let risk = if any(|held| held.at_risk) { "Their senders can still spend them, and your" } else { "They are locked to you, but your" };
            text += &format!("\n\nDeferred tokens are not swapped yet. {risk} recovery words do not cover them.\nSee `earnest wallet deferred`.");
        }
        if any(|held| held.reserved) {
            text += "\n\nReserved money is in a request whose outcome is not known yet. Run `earnest recover`.";
        }
        if let Some(first) = locked.iter().map(|bounty| bounty.refund_at).min() {
            let sats: u64 = locked.iter().map(|bounty| bounty.amount.to_u64()).sum();
            text += &format!("\n\nBesides, {sats} sats are locked in bounties. From {}, `earnest recover` takes back what no Worker has earned.", output::utc(first.as_secs()));
        }
        for problem in problems {
            text += &format!("\n\nNote: {problem}.");
        }
        text
    });
}

async fn cancel(wallet: &Wallet, id: OperationId, output: Output) -> Result<(), Failure> {
    let operations = wallet.cancel(id).await?;
    let handed_back =
        operations.iter().find(|operation| operation.kind.is_incoming()).and_then(|operation| operation.token());
    let json =
        json!({ "operations": operations.iter().map(Operation::detailed).collect::<Vec<_>>(), "token": handed_back });
    if handed_back.is_some() {
        output.note("Cancelled. This is the token; the wallet will not redeem it:");
    }
    let text = || handed_back.map_or_else(|| operations::table(&operations), str::to_owned);
    output.hand_over(
        json,
        text,
        &format!("It is cancelled. `earnest wallet show {id}` prints it again, with any token"),
    )
}

async fn restore(wallet: &Wallet, named: Vec<MintUrl>, output: Output) -> Result<(), Failure> {
    let mints = if named.is_empty() { wallet.trusted_mints()? } else { named.clone() };
    if mints.is_empty() {
        return Err(Failure::usage("name the mint to search with --mint"));
    }
    let mut found = Vec::new();
    for mint in &mints {
        output.note(&format!("Searching {mint}"));
        if named.contains(mint) {
            wallet.trust(mint).await?;
        }
        let show = |progress| match progress {
            RestoreProgress::Keyset { number, of } => output.note(&format!("  keyset {number} of {of}")),
            RestoreProgress::Waiting(wait) => {
                output.tell(&format!("  the mint limits its requests; waiting {:.0} s", wait.as_secs_f64()))
            }
        };
        found.extend(wallet.restore(mint, show).await?);
    }
    show_list(output, &found, "Nothing new was found.");
    Ok(())
}
