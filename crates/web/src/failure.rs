//! Why a call failed, as `{"error":{"code","message"}}`.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use earnest_node::Error as NodeError;
use earnest_wallet::Error as WalletError;
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Failure {
    #[serde(skip)]
    status: StatusCode,
    /// A stable name for programs.
    code: &'static str,
    message: String,
    /// The earlier operation, for a token or an invoice that was offered before.
    #[serde(skip_serializing_if = "Option::is_none")]
    operation: Option<String>,
}

/// The body of any answer whose status is 400 or more.
#[derive(Serialize, JsonSchema)]
pub struct Failed {
    error: Failure,
}

impl Failure {
    pub fn new(status: StatusCode, code: &'static str, message: impl ToString) -> Self {
        Self { status, code, message: message.to_string(), operation: None }
    }

    pub fn usage(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "usage", message)
    }

    pub fn not_found(code: &'static str, message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, code, message)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let challenge = (self.status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.status, challenge, Json(Failed { error: self })).into_response()
    }
}

/// Described once, as every call's default response.
impl aide::OperationOutput for Failure {
    type Inner = Failed;
}

impl From<WalletError> for Failure {
    fn from(error: WalletError) -> Self {
        use WalletError::*;
        let status = match error {
            Storage(_) => StatusCode::INTERNAL_SERVER_ERROR,
            Mint(_) | NotAMint | Unfinished { .. } => StatusCode::BAD_GATEWAY,
            NoSuchOperation(_) => StatusCode::NOT_FOUND,
            BadMintUrl | BadToken(_) | BadAmount | BadInvoice(_) | BadLock => StatusCode::BAD_REQUEST,
            _ => StatusCode::CONFLICT,
        };
        let operation = error.earlier_operation().map(String::from);
        Self { operation, ..Self::new(status, error.code(), error) }
    }
}

impl From<NodeError> for Failure {
    fn from(error: NodeError) -> Self {
        use NodeError::*;
        let status = match error {
            Wallet(error) => return error.into(),
            BadOrder(_) | BadRequest(_) => return Self::usage(error),
            Storage(_) | Directory(_) | DamagedBounty(_) => StatusCode::INTERNAL_SERVER_ERROR,
            Unreachable(_) | NoRelay(_) | Delayed(_) => StatusCode::BAD_GATEWAY,
            NoSuchBounty(_) => StatusCode::NOT_FOUND,
            KeyReused => StatusCode::UNPROCESSABLE_ENTITY,
            TooMuchEvidence(_) => StatusCode::PAYLOAD_TOO_LARGE,
            _ => StatusCode::CONFLICT,
        };
        Self::new(status, error.code(), error)
    }
}

impl From<earnest_directory::Error> for Failure {
    fn from(error: earnest_directory::Error) -> Self {
        NodeError::from(error).into()
    }
}
