//! The public error codes, which are the same for the command, the API and MCP. `docs/errors.md` lists them.

use earnest_evidence::FailureCode;

/// A stable name for the cause of an [`Error`](crate::Error). In JSON it is in snake case.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorCode {
    /// An argument, a field or a setting is wrong.
    Usage,
    /// `config.toml` cannot be read.
    Config,
    /// The file of root certificates cannot be read.
    BadCa,
    /// A list of trusted cameras cannot be read.
    BadTrustList,
    /// A database of places cannot be read.
    BadPlaces,
    /// A file cannot be read or written.
    File,
    /// A file is larger than its limit.
    TooLarge,
    /// A database cannot be read or written.
    Storage,
    /// A server cannot be reached.
    Unreachable,
    /// No relay could be read.
    NoRelay,
    /// A passing fault held the work up.
    Delayed,
    /// The idempotency key was used for another request.
    KeyReused,
    /// The home has no wallet.
    NoWallet,
    /// The home already has a wallet.
    WalletExists,
    /// The recovery words are not valid.
    BadMnemonic,
    /// The file is no backup, is damaged, or does not open with that passphrase or key.
    BadBackup,
    /// A proof in `wallet.db` is damaged.
    DamagedProof,
    /// The wallet trusts no mint.
    NoMint,
    /// The text is not a mint's address.
    BadMintUrl,
    /// The wallet does not trust that mint.
    UntrustedMint,
    /// There is no Cashu mint at that address.
    NotAMint,
    /// The server at the new URL is not the mint that was at the old one.
    AnotherMint,
    /// Money or an unsettled bounty is still at that mint.
    MintInUse,
    /// The mint is down, or limits its requests.
    MintUnreachable,
    /// The mint wants a login.
    MintNeedsLogin,
    /// The mint refused the request.
    MintRefused,
    /// The mint's answer is wrong.
    BadMintReply,
    /// The mint lacks something that this needs.
    MintUnsupported,
    /// That type of escrow is not safe at that mint.
    UnsoundMint,
    /// The text holds no readable token.
    BadToken,
    /// The token was received before, by the earlier `operation`.
    AlreadyReceived,
    /// The token is locked to another key.
    MissingKey,
    /// The token is locked to a hash, and needs the preimage.
    MissingPreimage,
    /// The mint did not sign the token.
    Forged,
    /// The token brings less than is required, and was left unspent.
    TooSmall,
    /// All of the token was spent before.
    AlreadySpent,
    /// The token cannot meet a requirement, as in another unit, and was left unspent.
    UnfitPayment,
    /// The wallet has made no payment request with that id.
    NoSuchPaymentRequest,
    /// The payment request has been paid or cancelled.
    RequestClosed,
    /// The payment request cannot be paid.
    BadPaymentRequest,
    /// The payment request takes none of the wallet's mints.
    NoCommonMint,
    /// The token of the `operation` is made, and is not known to have reached the payee.
    NotDelivered,
    /// No mint could enforce that lock.
    BadLock,
    /// The locktime has passed, and the mint pays only the refund key.
    PastLocktime,
    /// The amount is 0, or too large for the mint.
    BadAmount,
    /// The wallet holds too little at that mint.
    InsufficientFunds,
    /// With its fees it would cost more than is allowed.
    TooDear,
    /// A payment's fees could be more than is allowed.
    FeeTooHigh,
    /// It needs more proofs than the mint takes at once.
    TooManyProofs,
    /// The invoice cannot be paid.
    BadInvoice,
    /// The LNURL or Lightning address cannot be paid, or its server cheats.
    BadLnurl,
    /// The payee names no amount, and none was given.
    AmountNeeded,
    /// The invoice or the payment request was paid before, by the earlier `operation`.
    AlreadyPaid,
    /// An earlier payment to that payee, the `operation`, is not over.
    PaymentOpen,
    /// The payment failed, and the money is back.
    PaymentFailed,
    /// The top-up's invoice expired, or the mint gave it up.
    TopUpFailed,
    /// The outcome is not known yet. Recovery will finish the operation.
    Unfinished,
    /// The wallet has no operation with that id.
    NoSuchOperation,
    /// The operation cannot be cancelled.
    NotCancellable,
    /// The idempotency key belongs to an operation that was given up, or is of another kind.
    KeyUsed,
    /// The directory's database cannot be read or written.
    Directory,
    /// Nobody has announced or reviewed that mint.
    UnknownMint,
    /// The file holds no Nostr events.
    NoEvents,
    /// No relay took the review or the announcement.
    NotPublished,
    /// The home has no bounty with that id.
    NoSuchBounty,
    /// The bounty's stored state cannot be read.
    DamagedBounty,
    /// The bounty's stage rules that out.
    NotPossible,
    /// The bounty's money could still come back, so it cannot be forgotten.
    NotSettled,
    /// The mint has yet to say whether it locked the escrow.
    LockUnsettled,
    /// The home has no survey with that id.
    NoSuchSurvey,
    /// An Oracle, the mint or the relays keep the survey from going on.
    SurveyPaused,
    /// No budget was given, so nothing may be spent.
    NoBudget,
    /// The bounty may cost more than is left of the budget.
    OverBudget,
    /// The user has not named that Oracle.
    OracleNotAllowed,
    /// The user has not named that notary.
    NotaryNotAllowed,
    /// No open photo job or task has that id.
    NoSuchJob,
    /// The bounty does not wait for evidence from this home.
    NotHired,
    /// The files or the note are over a limit.
    TooMuchEvidence,
    /// The bounty does not wait for this home's verdict.
    NotReferred,
    /// The bounty's evidence has no such file.
    NoSuchFile,
    /// The relays do not have the bounty to audit.
    NoSuchRequest,
    /// The bounty to audit is not public, or not approved.
    Undisclosed,
    /// The approved evidence cannot be read.
    UnusableEvidence,
    /// Another Worker or Oracle is running in the home, or another process runs the survey.
    AlreadyRunning,
    /// The address cannot be listened on.
    CannotListen,
    /// Workers would not dial the Oracle's endpoint.
    BadEndpoint,
    /// The Oracle's announcement breaks a limit.
    BadAnnouncement,
    /// The FROST group cannot be made.
    BadGroup,
    /// Too many requests are open.
    NoRoom,
    /// As much as is allowed at once is under way.
    Busy,
    /// The user stopped the command.
    Interrupted,
    /// The command's output could not be written.
    OutputFailed,
    /// The command cannot listen for signals.
    Signal,
    /// The MCP client broke the protocol.
    Mcp,
    /// The API call lacks a valid token.
    Unauthorized,
    /// The API call names another host.
    ForeignHost,
    /// The API call comes from another site's page.
    ForeignOrigin,
    /// The API has no such call.
    NoSuchCall,
    /// The API call takes another method.
    WrongMethod,
    /// The evidence was not submitted, since it fails this check.
    #[serde(untagged)]
    Evidence(FailureCode),
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_docs_list_every_code_with_its_meaning() {
        let docs = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/errors.md")).unwrap();
        let schema = serde_json::json!(schemars::schema_for!(super::ErrorCode));
        let mut listed = 0;
        for variant in schema["anyOf"].as_array().unwrap() {
            if let (Some(code), Some(meaning)) = (variant["const"].as_str(), variant["description"].as_str()) {
                assert!(docs.contains(&format!("| `{code}` | {} |", meaning.trim_end_matches('.'))), "{code}");
                listed += 1;
            }
        }
        assert_eq!(listed, docs.lines().filter(|line| line.starts_with("| `")).count());
    }
}
