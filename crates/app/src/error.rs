//! The one error type, and the code that each error of the crates below gets.

use std::path::Path;

use earnest_node::Error as NodeError;
use earnest_wallet::{Error as WalletError, MintError, OperationId, Unfit};

use crate::ErrorCode;

/// The result of a method of [`Home`](crate::Home).
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something that a user asked for was not done.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, serde::Serialize, schemars::JsonSchema)]
#[error("{message}")]
#[non_exhaustive]
pub struct Error {
    /// The cause, for programs.
    pub code: ErrorCode,
    /// The cause, for people. It can quote a mint, a relay or another party.
    pub message: String,
    /// The operation of a token, an invoice or a request that was offered before, or one that is left unfinished.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub operation: Option<OperationId>,
    /// The field of the call that is at fault, by its name in the API.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
}

impl Error {
    /// An error that names no operation.
    pub fn new(code: ErrorCode, message: impl ToString) -> Self {
        Self { code, message: earnest_net::without_error_number(&message.to_string()), operation: None, field: None }
    }

    /// An error in what the user gave.
    pub fn usage(message: impl ToString) -> Self {
        Self::new(ErrorCode::Usage, message)
    }

    /// Names the field that is at fault, so that a form can show the error beside it.
    pub fn in_field(self, field: &str) -> Self {
        Self { field: Some(field.to_owned()), ..self }
    }

    pub(crate) fn file(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |error| Self::new(ErrorCode::File, format!("{}: {error}", path.display()))
    }
}

impl From<WalletError> for Error {
    fn from(error: WalletError) -> Self {
        let code = match &error {
            WalletError::Mint(MintError::NeedsLogin) | WalletError::UnfitMint(Unfit::NeedsLogin) => {
                ErrorCode::MintNeedsLogin
            }
            WalletError::Mint(MintError::Refused { .. }) => ErrorCode::MintRefused,
            WalletError::Mint(MintError::BadReply(_)) => ErrorCode::BadMintReply,
            WalletError::Mint(MintError::Unsupported(_) | MintError::NoKeyset | MintError::CollidingKeyset) => {
                ErrorCode::MintUnsupported
            }
            WalletError::Mint(_) => ErrorCode::MintUnreachable,
            WalletError::UnfitMint(unfit) if unfit.is_unsound() => ErrorCode::UnsoundMint,
            WalletError::UnfitMint(_) => ErrorCode::MintUnsupported,
            WalletError::NoWallet(_) => ErrorCode::NoWallet,
            WalletError::WalletExists(_) => ErrorCode::WalletExists,
            WalletError::BadMnemonic(_) => ErrorCode::BadMnemonic,
            WalletError::Storage(_) => ErrorCode::Storage,
            WalletError::DamagedProof(_) => ErrorCode::DamagedProof,
            WalletError::BadMintUrl => ErrorCode::BadMintUrl,
            WalletError::UntrustedMint(_) => ErrorCode::UntrustedMint,
            WalletError::NotAMint => ErrorCode::NotAMint,
            WalletError::MintInUse(_) => ErrorCode::MintInUse,
            WalletError::AlreadyReceived(..) => ErrorCode::AlreadyReceived,
            WalletError::AlreadyPaid(..) => ErrorCode::AlreadyPaid,
            WalletError::EarlierPaymentOpen(_) => ErrorCode::PaymentOpen,
            WalletError::PastLocktime => ErrorCode::PastLocktime,
            WalletError::BadToken(_) => ErrorCode::BadToken,
            WalletError::MissingKey => ErrorCode::MissingKey,
            WalletError::MissingPreimage => ErrorCode::MissingPreimage,
            WalletError::Forged => ErrorCode::Forged,
            WalletError::TooSmall { .. } => ErrorCode::TooSmall,
            WalletError::AlreadySpent => ErrorCode::AlreadySpent,
            WalletError::UnfitPayment(_) => ErrorCode::UnfitPayment,
            WalletError::TooManyFailedPayments => ErrorCode::Busy,
            WalletError::NoSuchPaymentRequest => ErrorCode::NoSuchPaymentRequest,
            WalletError::RequestClosed => ErrorCode::RequestClosed,
            WalletError::BadPaymentRequest(_) => ErrorCode::BadPaymentRequest,
            WalletError::NoCommonMint(_) => ErrorCode::NoCommonMint,
            WalletError::RequestAlreadyPaid(_) => ErrorCode::AlreadyPaid,
            WalletError::NotDelivered { .. } => ErrorCode::NotDelivered,
            WalletError::BadLock => ErrorCode::BadLock,
            WalletError::BadAmount => ErrorCode::BadAmount,
            WalletError::InsufficientFunds { .. } => ErrorCode::InsufficientFunds,
            WalletError::TooDear { .. } => ErrorCode::TooDear,
            WalletError::FeeTooHigh { .. } => ErrorCode::FeeTooHigh,
            WalletError::SameMint => ErrorCode::Usage,
            WalletError::AnotherMint(_) => ErrorCode::AnotherMint,
            WalletError::TooManyProofs => ErrorCode::TooManyProofs,
            WalletError::BadInvoice(_) => ErrorCode::BadInvoice,
            WalletError::PaymentFailed(_) => ErrorCode::PaymentFailed,
            WalletError::Unfinished { .. } => ErrorCode::Unfinished,
            WalletError::NoSuchOperation(_) => ErrorCode::NoSuchOperation,
            WalletError::NotCancellable(_) | WalletError::StillLocked(_) => ErrorCode::NotCancellable,
            WalletError::KeyUsed => ErrorCode::KeyUsed,
        };
        Self { code, message: error.to_string(), operation: error.earlier_operation(), field: None }
    }
}

impl From<NodeError> for Error {
    fn from(error: NodeError) -> Self {
        let code = match error {
            NodeError::Wallet(error) => return error.into(),
            NodeError::BadRequest(_) | NodeError::BadIdempotencyKey(_) => ErrorCode::Usage,
            NodeError::NoRoom => ErrorCode::NoRoom,
            NodeError::Busy => ErrorCode::Busy,
            NodeError::Storage(_) => ErrorCode::Storage,
            NodeError::Unreachable(_) => ErrorCode::Unreachable,
            NodeError::KeyReused => ErrorCode::KeyReused,
            NodeError::OverBudget { .. } => ErrorCode::OverBudget,
            NodeError::BadGroup(_) => ErrorCode::BadGroup,
            NodeError::BadAnnouncement(_) => ErrorCode::BadAnnouncement,
            NodeError::NoSuchBounty(_) => ErrorCode::NoSuchBounty,
            NodeError::NotPossible(_) => ErrorCode::NotPossible,
            NodeError::AlreadyRunning(_) => ErrorCode::AlreadyRunning,
            NodeError::DamagedBounty(_) => ErrorCode::DamagedBounty,
            NodeError::NoMint => ErrorCode::NoMint,
            NodeError::CannotListen(..) => ErrorCode::CannotListen,
            NodeError::BadEndpoint(..) => ErrorCode::BadEndpoint,
            NodeError::LockUnsettled => ErrorCode::LockUnsettled,
            NodeError::NoRelay(_) => ErrorCode::NoRelay,
            NodeError::UnusableEvidence(_) => ErrorCode::UnusableEvidence,
            NodeError::TooMuchEvidence(_) => return Self::new(ErrorCode::TooMuchEvidence, error).in_field("file"),
            NodeError::NotHired => ErrorCode::NotHired,
            NodeError::NotReferred => ErrorCode::NotReferred,
            NodeError::Delayed(_) => ErrorCode::Delayed,
        };
        Self::new(code, error)
    }
}

impl From<earnest_directory::Error> for Error {
    fn from(error: earnest_directory::Error) -> Self {
        Self::new(ErrorCode::Directory, error)
    }
}

impl From<earnest_store::StoreError> for Error {
    fn from(error: earnest_store::StoreError) -> Self {
        Self::new(ErrorCode::Storage, error)
    }
}
