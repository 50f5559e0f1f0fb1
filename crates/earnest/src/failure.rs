//! Why a command failed, with the next step where there is one.

use std::path::Path;

use earnest_wallet::{Error as WalletError, OperationId};
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Failure {
    pub code: &'static str,
    pub message: String,
    /// The earlier operation, for a token or an invoice that was offered before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<OperationId>,
}

impl Failure {
    pub fn new(code: &'static str, message: impl ToString) -> Self {
        Self { code, message: message.to_string(), operation: None }
    }

    pub fn usage(message: impl ToString) -> Self {
        Self::new("usage", message)
    }

    pub fn file(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |error| Self::new("file", format!("{}: {error}", path.display()))
    }

    pub fn exit_status(&self) -> u8 {
        if self.code == "usage" { 2 } else { 1 }
    }

    fn advising(code: &'static str, error: impl std::fmt::Display, next_step: &str) -> Self {
        Self::new(code, if next_step.is_empty() { error.to_string() } else { format!("{error}. {next_step}") })
    }
}

const TRUST_A_MINT: &str =
    "Find one with `earnest mints sync` and `earnest mints list`, then run `earnest wallet trust URL`";

impl From<WalletError> for Failure {
    fn from(error: WalletError) -> Self {
        let next_step = match &error {
            WalletError::NoWallet(_) => "Make one with `earnest init`",
            WalletError::WalletExists(_) => "Give another --home for a second one",
            WalletError::UntrustedMint(_) => "If you do trust it, run `earnest wallet trust` with its URL",
            WalletError::InsufficientFunds { .. } => "Add some with `earnest wallet topup`",
            WalletError::MissingPreimage => "Give it with --preimage",
            WalletError::Unfinished { .. } => "Run `earnest recover`",
            WalletError::NoSuchOperation(_) => "`earnest wallet history` lists them",
            _ => "",
        };
        Self { operation: error.earlier_operation(), ..Self::advising(error.code(), &error, next_step) }
    }
}

impl From<earnest_wallet::TokenError> for Failure {
    fn from(error: earnest_wallet::TokenError) -> Self {
        WalletError::from(error).into()
    }
}

impl From<earnest_node::Error> for Failure {
    fn from(error: earnest_node::Error) -> Self {
        use earnest_node::Error;
        let next_step = match error {
            Error::Wallet(error) => return error.into(),
            Error::BadRequest(_) | Error::BadOrder(_) => return Self::usage(error),
            Error::LockUnsettled => "Run `earnest recover` once the mint is back",
            Error::NoMint => TRUST_A_MINT,
            Error::BadEndpoint(..) => "Put the Oracle behind a public https:// address, and give that with --endpoint",
            _ => "",
        };
        Self::advising(error.code(), error, next_step)
    }
}

impl From<earnest_directory::Error> for Failure {
    fn from(error: earnest_directory::Error) -> Self {
        earnest_node::Error::from(error).into()
    }
}
