use std::path::PathBuf;
use std::time::Duration;

use cashu::{Amount, CurrencyUnit, MintUrl};
use earnest_mints::Unfit;
use earnest_net::printable;
use earnest_store::StoreError;

use crate::{MintError, OperationId, State, TokenError};

/// Why a call of the wallet failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no wallet in {}", .0.display())]
    NoWallet(PathBuf),
    #[error("there is already a wallet in {}, and it was left as it is", .0.display())]
    WalletExists(PathBuf),
    #[error("the recovery words are not valid: {0}")]
    BadMnemonic(String),
    #[error(transparent)]
    Storage(#[from] StoreError),
    #[error("proof {0} in wallet.db is damaged")]
    DamagedProof(i64),
    #[error("a mint's address is an https:// URL with no user name, query or fragment")]
    BadMintUrl,
    #[error("the mint {} is not trusted", printable(&.0.to_string(), 200))]
    UntrustedMint(MintUrl),
    #[error("there is no Cashu mint at that URL. Give its base address, without /v1")]
    NotAMint,
    #[error("both URLs are those of one mint")]
    SameMint,
    #[error("the server at the new URL is not the same mint: {0}. Nothing was changed")]
    AnotherMint(&'static str),
    #[error("the mint is still in use: {0}")]
    MintInUse(&'static str),
    #[error(transparent)]
    Mint(#[from] MintError),
    #[error(transparent)]
    UnfitMint(#[from] Unfit),
    #[error("{}", earlier_receive(*.0, *.1))]
    AlreadyReceived(OperationId, State),
    #[error("{}", earlier_payment(*.0, *.1))]
    AlreadyPaid(OperationId, State),
    #[error("an earlier payment to the same payee is not over, as operation {0}, so no second one was begun")]
    EarlierPaymentOpen(OperationId),
    #[error("the lock has expired, after which this mint pays only the refund key")]
    PastLocktime,
    #[error(transparent)]
    BadToken(#[from] TokenError),
    #[error("the token is locked to a key that this wallet does not have")]
    MissingKey,
    #[error("the token is locked to a hash, and needs the preimage")]
    MissingPreimage,
    #[error("the token is forged: the mint did not sign it")]
    Forged,
    #[error("the token brings {brings} sat after the mint's fee{}, and {required} are required. It was left unspent", spent_part(*.spent))]
    TooSmall { brings: u64, spent: u64, required: u64 },
    #[error("the token was already spent")]
    AlreadySpent,
    #[error("the payment was left unspent: {0}")]
    UnfitPayment(&'static str),
    #[error("too many payments that strangers sent have failed within a day")]
    TooManyFailedPayments,
    #[error("there is no such payment request")]
    NoSuchPaymentRequest,
    #[error("the payment request has been paid or cancelled")]
    RequestClosed,
    #[error("the payment request cannot be paid: {0}")]
    BadPaymentRequest(&'static str),
    #[error("the payment request takes none of the mints to pay from{}", listed_mints(.0))]
    NoCommonMint(Vec<MintUrl>),
    #[error("this wallet has paid that request already, or is paying it, as operation {0}")]
    RequestAlreadyPaid(OperationId),
    #[error("the payment is not known to have arrived: {cause}. {}", what_is_left(*.id, *.is_locked))]
    NotDelivered { id: OperationId, cause: String, is_locked: bool },
    #[error("the lock is not one that a mint could enforce")]
    BadLock,
    #[error("the amount must be at least 1, and small enough for the mint to issue")]
    BadAmount,
    #[error("there is not enough at this mint: with fees it takes {needed} {unit}, and {held} can be spent")]
    InsufficientFunds { needed: Amount, held: Amount, unit: CurrencyUnit },
    #[error("with all fees it would cost {cost} {unit}, and {allowed} is the most that is allowed")]
    TooDear { cost: Amount, allowed: Amount, unit: CurrencyUnit },
    #[error("the fees could come to {most} {unit}, and {allowed} is the most that is allowed")]
    FeeTooHigh { most: Amount, allowed: Amount, unit: CurrencyUnit },
    #[error("this needs more proofs than the mint takes in one request")]
    TooManyProofs,
    #[error("the invoice cannot be paid: {0}")]
    BadInvoice(&'static str),
    #[error("the payment failed, and the money is back in the wallet: {0}")]
    PaymentFailed(String),
    #[error("operation {id} is not finished: {cause}. Nothing is lost, and recovery will finish it")]
    Unfinished { id: OperationId, cause: String },
    #[error("there is no operation {0}")]
    NoSuchOperation(OperationId),
    #[error("it cannot be cancelled: {0}")]
    NotCancellable(&'static str),
    #[error("it cannot be cancelled yet: it is locked to someone else for another {}", humantime::format_duration(*.0))]
    StillLocked(Duration),
    #[error("this idempotency key belongs to an operation that was given up, or to one of another kind")]
    KeyUsed,
}

impl Error {
    /// The earlier operation that a repeated token or invoice belongs to.
    pub fn earlier_operation(&self) -> Option<OperationId> {
        match self {
            Self::AlreadyReceived(id, _) | Self::AlreadyPaid(id, _) | Self::EarlierPaymentOpen(id) => Some(*id),
            Self::RequestAlreadyPaid(id) | Self::NotDelivered { id, .. } | Self::Unfinished { id, .. } => Some(*id),
            _ => None,
        }
    }

    /// How long a mint's rate limit rules out another try.
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Mint(MintError::RateLimited(wait)) => Some(*wait),
            _ => None,
        }
    }

    /// Whether the same call may succeed later.
    pub fn is_passing(&self) -> bool {
        match self {
            Self::Mint(error) => error.is_passing(),
            Self::Storage(_) | Self::Unfinished { .. } | Self::TooManyFailedPayments => true,
            _ => false,
        }
    }

    /// Whether any other work at the same mint would fail in the same way.
    pub(crate) fn stops_all_at_mint(&self) -> bool {
        matches!(self, Self::Storage(_) | Self::Mint(MintError::Unreachable(_)))
    }
}

fn earlier_receive(id: OperationId, state: State) -> String {
    match state {
        State::Deferred | State::Executing => {
            format!("this token is already in the wallet, as operation {id}, and still waits to be redeemed")
        }
        _ => format!("this token was already received, as operation {id}, and brings no new money"),
    }
}

fn earlier_payment(id: OperationId, state: State) -> String {
    match state {
        State::Finalized => format!("that invoice is paid: this wallet has paid it as operation {id}"),
        _ => format!("this wallet is already paying that invoice, as operation {id}, which recovery will finish"),
    }
}

fn spent_part(spent: u64) -> String {
    if spent == 0 { String::new() } else { format!(", as {spent} sat of it were already spent") }
}

fn listed_mints(mints: &[MintUrl]) -> String {
    let list: Vec<_> = mints.iter().take(8).map(|mint| printable(&mint.to_string(), 200)).collect();
    if list.is_empty() { String::new() } else { format!(". It takes {}", list.join(", ")) }
}

fn what_is_left(id: OperationId, is_locked: bool) -> String {
    let way_back = if is_locked { "it is locked as the payee asked" } else { "cancelling that takes it back" };
    format!("The same call sends the same token again. It is operation {id}, and {way_back}")
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Storage(error.into())
    }
}
