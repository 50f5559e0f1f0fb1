//! What handlers take from a request. Whatever cannot be read is refused in the API's own form.

use std::sync::Arc;

use aide::OperationInput;
use aide::generate::GenContext;
use aide::openapi::Operation;
use aide::operation::{ParamLocation, add_parameters, parameters_from_schema};
use axum::extract::{FromRequestParts, Path, Query};
use axum::http::HeaderMap;
use axum::http::request::Parts;
use earnest_app::{BountyId, ErrorCode, Home};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub use super::body::Body;
use crate::App;
use crate::failure::Failure;

pub struct Params<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Failure> {
        let query = Query::try_from_uri(&parts.uri).map_err(|why| {
            let cause = std::error::Error::source(&why).map(ToString::to_string).unwrap_or_default();
            Failure::new(ErrorCode::Usage, format!("a parameter in the address cannot be read: {cause}"))
        })?;
        Ok(Self(query.0))
    }
}

impl<T: JsonSchema> OperationInput for Params<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        Query::<T>::operation_input(context, operation);
    }
}

#[derive(derive_more::Deref)]
pub struct InPath<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for InPath<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Failure> {
        let mistyped = |_| Failure::new(ErrorCode::Usage, "the id in the address is not whole, or is mistyped");
        Ok(Self(Path::from_request_parts(parts, state).await.map_err(mistyped)?.0))
    }
}

impl<T: JsonSchema> OperationInput for InPath<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        Path::<T>::operation_input(context, operation);
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct OfBounty {
    /// The bounty's whole id.
    pub id: BountyId,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Limit {
    /// How many to list at most.
    #[serde(default = "usual_limit")]
    pub limit: u32,
}

pub fn usual_limit() -> u32 {
    50
}

/// The home as the caller may use it. Without the token, that is only its directory. Handlers use no other.
#[derive(derive_more::Deref)]
pub struct CallersHome(Home);

impl FromRequestParts<Arc<App>> for CallersHome {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Failure> {
        let is_a_stranger = !app.is_directory_only && app.guard.caller(&parts.headers).is_none();
        Ok(Self(if is_a_stranger { app.home.for_strangers() } else { app.home.clone() }))
    }
}

impl OperationInput for CallersHome {}

#[derive(JsonSchema)]
pub struct IdempotencyKey {
    /// Any text of up to 255 bytes, new for each payment. A call that is repeated with it spends nothing more.
    #[schemars(rename = "Idempotency-Key")]
    pub key: String,
}

impl<S: Sync> FromRequestParts<S> for IdempotencyKey {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Failure> {
        let why = "a call that spends needs an Idempotency-Key header, so that it is safe to repeat";
        Ok(Self { key: idempotency_key(&parts.headers).ok_or_else(|| Failure::new(ErrorCode::Usage, why))? })
    }
}

pub fn idempotency_key(headers: &HeaderMap) -> Option<String> {
    headers.get("idempotency-key").map(|key| String::from_utf8_lossy(key.as_bytes()).into_owned())
}

impl OperationInput for IdempotencyKey {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        let schema = <Self as JsonSchema>::json_schema(&mut context.schema);
        let header = parameters_from_schema(context, schema, ParamLocation::Header);
        add_parameters(context, operation, header);
    }
}
