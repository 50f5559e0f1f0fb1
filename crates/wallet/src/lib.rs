//! A Cashu wallet that loses nothing: not dust, not while a mint is down, not in a crash.
//!
//! Every movement of money is an [`Operation`], stored before any request leaves. A token that cannot be swapped now
//! is *deferred* rather than dropped, and all that is queued at one mint is later redeemed in one swap, for one fee.
//!
//! Read [`Wallet`] and [`Operation`] first. A program that wants bounties too should use `Home` in `earnest-app`.
//!
//! ```no_run
//! use earnest_net::{Net, Network};
//! use earnest_wallet::{Event, Filter, ReceiveOptions, State, Token, Wallet};
//!
//! # async fn example(pasted: &str) -> Result<(), earnest_wallet::Error> {
//! let wallet = Wallet::open("my-home".as_ref(), Net::new(Network::Public))?;
//! let mut events = wallet.subscribe();
//! tokio::spawn(async move {
//!     while let Some(event) = events.recv().await {
//!         match event {
//!             Event::Deferred(operation) => println!("{} waits: {:?}", operation.id, operation.deferred_reason),
//!             Event::Finalized(operation) => println!("{} is done, for a fee of {}", operation.id, operation.fee),
//!             _ => {}
//!         }
//!     }
//! });
//!
//! let token: Token = pasted.parse()?;
//! let receipt = wallet.receive(token, &ReceiveOptions::default()).await?;
//! if receipt.operation.state == State::Deferred {
//!     println!("{} deferred, {} in flight", wallet.deferred()?.len(), wallet.in_flight()?.len());
//!     wallet.redeem(&Filter { mint: Some(receipt.operation.mint.clone()), unit: None }).await?;
//!     // Or give up on it, and get the token back.
//!     let cancelled = wallet.cancel(receipt.operation.id).await?;
//!     println!("{:?}", cancelled[0].token());
//! }
//! # Ok(())
//! # }
//! ```

mod balance;
mod batch;
mod cancel;
mod coins;
mod collect;
mod details;
mod error;
mod escrow;
mod fee_bound;
mod fees;
mod invoice;
mod lock_fees;
mod mint;
mod operation;
mod pay;
mod payment_quote;
mod prepare;
mod receive;
mod recover;
mod recovery_words;
mod relocate;
mod requests;
mod restore;
mod seed;
mod send;
mod sent;
mod small_change;
mod store;
mod token;
mod top_up;
mod transfer;
mod wallet;

pub use balance::Balance;
pub use cashu::{Amount, CurrencyUnit, MintUrl};
pub use collect::{Refund, Release, Returned};
pub use earnest_mints::{LockKind, Unfit};
pub use error::Error;
pub use escrow::{Inspection, LockedPart};
pub use fee_bound::FeeBound;
pub use invoice::{Invoice, find_bech32, parse_invoice};
pub use lock_fees::LockFees;
pub use mint::{MintError, Profile, parse_mint_url};
pub use operation::{BatchId, DeferredReason, Event, Kind, Operation, OperationId, State};
pub use payment_quote::PaymentQuote;
pub use receive::{Filter, Receipt, ReceiveOptions, Received};
pub use requests::{
    Inbox, MAX_PAYMENT, OwnRequest, Payment, RequestOrder, RequestPrice, RequestRelay, RequestState, RequestTerms,
    find_payment_request,
};
pub use restore::RestoreProgress;
pub use seed::Seed;
pub use send::{SendAmount, SendPrice, SendRequest};
pub use token::{MAX_TEXT, Token, TokenError, find_tokens, spell_out_binary_tokens};
pub use transfer::{MoveQuote, Moved};
pub use wallet::{Clock, Wallet};

type Result<T, E = Error> = std::result::Result<T, E>;
