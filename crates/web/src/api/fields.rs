//! Which field of a wallet's call an error is about. The wallet does not know what the calls name their fields.

use earnest_app::{Error, ErrorCode};

/// A field of a call's body, with the errors that what it holds can cause.
#[derive(Clone, Copy)]
pub struct Field {
    name: &'static str,
    codes: &'static [ErrorCode],
}

pub const AMOUNT: Field =
    Field { name: "amount", codes: &[ErrorCode::BadAmount, ErrorCode::AmountNeeded, ErrorCode::InsufficientFunds] };
pub const INVOICE: Field = Field {
    name: "invoice",
    codes: &[ErrorCode::BadInvoice, ErrorCode::BadLnurl, ErrorCode::BadPaymentRequest, ErrorCode::AlreadyPaid],
};
pub const MINT: Field = Field { name: "mint", codes: &[ErrorCode::BadMintUrl, ErrorCode::NotAMint] };
pub const MINTS: Field = Field { name: "mints", ..MINT };
pub const PREIMAGE: Field = Field { name: "preimage", codes: &[ErrorCode::MissingPreimage] };
pub const TEXT: Field = Field { name: "text", codes: &[ErrorCode::BadToken] };
pub const WORDS: Field = Field { name: "words", codes: &[ErrorCode::BadMnemonic] };

/// Names the one of a call's fields that an error is about, unless the error names one already.
pub fn among(fields: &[Field]) -> impl FnOnce(Error) -> Error {
    |error| match fields.iter().find(|field| field.codes.contains(&error.code)) {
        Some(field) if error.field.is_none() => error.in_field(field.name),
        _ => error,
    }
}
