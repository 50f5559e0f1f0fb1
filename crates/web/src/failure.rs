//! How an error is answered: as `{"error":{"code","message"}}`, with the HTTP status of its code.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use earnest_app::{Error, ErrorCode};

/// The body of any answer whose status is 400 or more.
#[derive(Debug, serde::Serialize, schemars::JsonSchema)]
pub struct Failure {
    #[serde(skip)]
    status: StatusCode,
    error: Error,
}

impl Failure {
    pub fn new(code: ErrorCode, message: impl ToString) -> Self {
        Error::new(code, message).into()
    }

    /// An error with another status than that of its code.
    pub fn with_status(status: StatusCode, error: Error) -> Self {
        Self { status, error }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        use ErrorCode::*;
        let status = match error.code {
            Usage | BadMintUrl | BadToken | BadAmount | BadInvoice | BadLnurl | AmountNeeded | BadLock => {
                StatusCode::BAD_REQUEST
            }
            BadPaymentRequest => StatusCode::BAD_REQUEST,
            Unauthorized => StatusCode::UNAUTHORIZED,
            ForeignHost | ForeignOrigin => StatusCode::FORBIDDEN,
            NoSuchOperation | NoSuchBounty | NoSuchSurvey | NoSuchJob | NoSuchFile | NoSuchCall | UnknownMint => {
                StatusCode::NOT_FOUND
            }
            NoSuchPaymentRequest => StatusCode::NOT_FOUND,
            WrongMethod => StatusCode::METHOD_NOT_ALLOWED,
            TooMuchEvidence => StatusCode::PAYLOAD_TOO_LARGE,
            KeyReused | Evidence(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Busy => StatusCode::TOO_MANY_REQUESTS,
            Storage | Directory | DamagedBounty => StatusCode::INTERNAL_SERVER_ERROR,
            MintUnreachable | MintNeedsLogin | MintRefused | BadMintReply | NotAMint | Unfinished => {
                StatusCode::BAD_GATEWAY
            }
            Unreachable | NoRelay | Delayed | NotPublished | NotDelivered => StatusCode::BAD_GATEWAY,
            _ => StatusCode::CONFLICT,
        };
        Self { status, error }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let challenge = (self.status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.status, challenge, Json(self)).into_response()
    }
}

/// A failure is described once, as every call's default response.
impl aide::OperationOutput for Failure {
    type Inner = Self;
}
