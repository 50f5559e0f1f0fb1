//! The next step after an error or a failed check, in terms of commands and flags.

use earnest_app::{Error, ErrorCode, FailureCode, Failures, OutcomeCode, Reason};

/// Adds the next step to the error's message, if there is one.
pub fn advise(error: &mut Error) {
    let next_step = match error.code {
        ErrorCode::NoWallet => "Make one with `earnest init`",
        ErrorCode::WalletExists => "Give another --home for a second one",
        ErrorCode::NoMint => {
            "Find one with `earnest mints sync` and `earnest mints list`, then run `earnest wallet trust URL`"
        }
        ErrorCode::UnknownMint => "`earnest mints sync` brings the directory up to date",
        ErrorCode::UntrustedMint => "If you do trust it, run `earnest wallet trust` with its URL",
        ErrorCode::InsufficientFunds => "Add some with `earnest wallet topup`",
        ErrorCode::AmountNeeded => "Give one with --amount",
        ErrorCode::PaymentOpen => {
            "`earnest recover` finishes that one. To pay again beside it, give an --idempotency-key"
        }
        ErrorCode::FeeTooHigh => "Nothing was paid. To allow more, give --max-fee",
        ErrorCode::MissingPreimage => "Give it with --preimage",
        ErrorCode::Unfinished => "Run `earnest recover`",
        ErrorCode::NoSuchOperation => "`earnest wallet history` lists them",
        ErrorCode::NoSuchPaymentRequest => "`earnest wallet requests` lists them",
        ErrorCode::NoSuchBounty => "`earnest bounty list` shows those it has",
        ErrorCode::NoSuchSurvey => "`earnest survey list` shows those it has",
        ErrorCode::NoSuchJob => "`earnest jobs` lists those that are",
        ErrorCode::LockUnsettled => "Run `earnest recover` once the mint is back",
        ErrorCode::BadEndpoint => "Put the Oracle behind a public https:// address, and give that with --endpoint",
        ErrorCode::Usage => match error.field.as_deref() {
            Some("headers") => "Login headers go in a file for --notary-headers",
            Some("expect") => "To take a value out of the answer, give --pick",
            Some("mint") => "Give one with --mint",
            Some("visibility") => "Give --visibility requester_only",
            _ => return,
        },
        _ => return,
    };
    error.message += &format!(". {next_step}");
}

/// What to change after a page's bounty or its dry run has failed with this code.
pub fn after_failure(code: Option<&OutcomeCode>) -> Option<&'static str> {
    let Some(OutcomeCode::Reason(Reason::Evidence(failure))) = code else { return None };
    match failure {
        FailureCode::BadStatus => Some("If that status is what you want proven, name it with --status."),
        FailureCode::TooManyRedirects | FailureCode::BadRedirect => {
            Some("To prove the redirect itself, give --no-redirects and --status 3xx.")
        }
        _ => None,
    }
}

/// The checks that evidence fails as a list, each on a new line and with its next step.
pub fn list_failures(failed: &Failures) -> String {
    let mut list = String::new();
    for (code, reason) in failed.failures.iter().zip(&failed.reasons) {
        list += &format!("\n  - {reason}");
        list += match code {
            FailureCode::UnknownNotary => {
                "\n    If you trusted that key before you saw this file, name it with --notary-key."
            }
            FailureCode::UnknownOracle => {
                "\n    If you trusted that Oracle before you saw this file, name it with --oracle."
            }
            FailureCode::BadStatus => "\n    If that status is what it is to prove, name it with --status.",
            FailureCode::UntrustedSigner => {
                "\n    Name a list with --trust-list, or get the official one with `earnest proof fetch-trust-list`."
            }
            FailureCode::UnknownCamera => {
                "\n    If you know that it is one, put the signer's own certificate on a list named with --trust-list."
            }
            _ => "",
        };
    }
    list
}
