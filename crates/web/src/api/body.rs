//! A call's JSON body. What is wrong with one is said in a user's words, with its field or its limit.

use std::error::Error as _;

use aide::OperationInput;
use aide::generate::GenContext;
use aide::openapi::Operation;
use axum::extract::rejection::JsonRejection;
use axum::extract::{DefaultBodyLimit, FromRequest, Request};
use axum::http::StatusCode;
use axum::{Extension, Json};
use earnest_app::{Error, printable};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::failure::Failure;

/// What axum allows a route that has no limit of its own.
const USUAL_LIMIT: BodyLimit = BodyLimit(2 << 20);

#[derive(derive_more::Deref)]
pub struct Body<T>(pub T);

#[derive(Clone, Copy)]
pub struct BodyLimit(usize);

/// The layer that gives a route a limit of its own.
pub fn body_limit(bytes: usize) -> (DefaultBodyLimit, Extension<BodyLimit>) {
    (DefaultBodyLimit::max(bytes), Extension(BodyLimit(bytes)))
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, state: &S) -> Result<Self, Failure> {
        let limit = request.extensions().get().copied().unwrap_or(USUAL_LIMIT);
        match Json::from_request(request, state).await {
            Ok(Json(body)) => Ok(Self(body)),
            Err(rejection) => Err(Failure::with_status(rejection.status(), explain(&rejection, limit))),
        }
    }
}

impl<T: JsonSchema> OperationInput for Body<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        Json::<T>::operation_input(context, operation);
    }
}

fn explain(rejection: &JsonRejection, BodyLimit(limit): BodyLimit) -> Error {
    let mut causes = std::iter::successors(rejection.source(), |cause| (*cause).source());
    let located = causes.find_map(|cause| cause.downcast_ref::<serde_path_to_error::Error<serde_json::Error>>());
    match (rejection, located) {
        (JsonRejection::JsonDataError(_), Some(error)) => {
            let text = error.inner().to_string();
            let without_position = text.rsplit_once(" at line ").map_or(text.as_str(), |(problem, _)| problem);
            wrong_field(&error.path().to_string(), without_position)
        }
        (JsonRejection::MissingJsonContentType(_), _) => {
            Error::usage("the call needs `Content-Type: application/json`")
        }
        (_, Some(error)) => Error::usage(format!("the body is not JSON: {}", error.inner())),
        _ if rejection.status() == StatusCode::PAYLOAD_TOO_LARGE => {
            Error::usage(format!("this is larger than the {} MiB that can be sent at once", limit >> 20))
        }
        _ => Error::usage("the body did not arrive whole"),
    }
}

/// The error for what serde has said of the value at a path. It never repeats the value, which may be a secret.
fn wrong_field(path: &str, problem: &str) -> Error {
    let path = printable(path, 100);
    if let Some(missing) = problem.strip_prefix("missing field ") {
        return Error::usage(format!("{missing} is needed")).in_field(missing.trim_matches('`'));
    }
    if problem.starts_with("unknown field ") {
        return Error::usage(format!("this call has no field `{path}`"));
    }
    let problem = match problem.rsplit_once(", expected ").map(|(_, expected)| expected) {
        Some("u8") => "has to be a whole number from 0 to 255".into(),
        Some("u16") => "has to be a whole number from 0 to 65,535".into(),
        Some("u32") => "has to be a whole number from 0 to 4 billion".into(),
        Some("u64" | "usize") => "has to be a whole number that is not negative, of up to 19 digits".into(),
        Some("f64") => "has to be a number".into(),
        Some("a sequence") => "has to be a list".into(),
        Some(expected) if expected.starts_with("struct ") || expected == "a map" => "has to be a JSON object".into(),
        Some(expected) => format!("has to be {expected}"),
        None => format!("cannot be read: {}", printable(problem, 200)),
    };
    match path.split(['.', '[']).next().filter(|field| !field.is_empty()) {
        Some(field) => Error::usage(format!("`{path}` {problem}")).in_field(field),
        None => Error::usage(format!("the body {problem}")),
    }
}
