//! The calls under `/api/v1`. The OpenAPI document is made from the same routes and types that answer them.

mod body;
mod bounties;
mod download;
mod extract;
mod fields;
mod jobs;
mod mints;
mod oracles;
mod requests;
mod session;
mod setup;
mod surveys;
mod wallet;
mod workers;

use std::sync::Arc;

use aide::axum::ApiRouter;
use aide::axum::routing::get_with;
use aide::openapi::{OpenApi, SecurityScheme};
use aide::transform::{TransformOpenApi, TransformOperation};
use axum::body::Bytes;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::from_fn_with_state;
use axum::routing::{any, get};
use axum::{Extension, Json, Router};
use earnest_app::ErrorCode;
use serde_json::Value;

use crate::failure::Failure;
use crate::guard::Caller;
use crate::{App, AppState, assets, events, guard};

type Routes = ApiRouter<Arc<App>>;
type Reply<T> = Result<Json<T>, Failure>;

fn described(id: &'static str, summary: &'static str) -> impl FnOnce(TransformOperation) -> TransformOperation {
    move |operation| operation.id(id).summary(summary)
}

pub fn routes(app: &Arc<App>) -> Router {
    aide::generate::reset_context();
    aide::generate::in_context(|context| {
        let settings = schemars::generate::SchemaSettings::draft2020_12().with(|settings| {
            settings.definitions_path = "#/components/schemas/".into();
        });
        context.schema = settings.into_generator();
    });
    let follow_mints = async |app: AppState| events::listen(&app, None);
    let public_stream = get_with(follow_mints, described("follow_mints", "The directory's events"));
    let mut api = mints::reads().merge(session::reads()).api_route("/mints/events", public_stream);
    let mut unknown =
        any(async || Failure::new(ErrorCode::NoSuchCall, "there is no such call. See /api/v1/openapi.json"));
    if !app.is_directory_only {
        let follow = async |app: AppState, Extension(caller): Extension<Caller>| events::listen(&app, Some(caller));
        let own = session::writes()
            .merge(setup::routes())
            .merge(mints::writes())
            .merge(wallet::routes())
            .merge(bounties::routes());
        let own =
            own.merge(oracles::routes()).merge(workers::routes()).merge(surveys::routes()).merge(requests::routes());
        let own = own.merge(jobs::routes()).api_route("/events", get_with(follow, described("follow", "All events")));
        let own = own.with_path_items(|path| path.security_requirement("token"));
        api = api.merge(own.route_layer(from_fn_with_state(app.clone(), guard::require_token)));
        unknown = unknown.layer(from_fn_with_state(app.clone(), guard::require_token));
    }
    let mut document = OpenApi::default();
    let routes = Routes::new().nest("/api/v1", api).finish_api_with(&mut document, describe_all);
    let mut document = serde_json::json!(document);
    drop_null_defaults(&mut document);
    // Each connection gets a copy of every handler, which must not be one of the whole document.
    let document = ([(CONTENT_TYPE, "application/json")], Bytes::from(document.to_string()));
    routes
        .route("/api/v1/openapi.json", get(async move || document))
        .route("/api/{*rest}", unknown)
        .merge(assets::routes())
        .method_not_allowed_fallback(async || Failure::new(ErrorCode::WrongMethod, "this call takes another method"))
        .layer(from_fn_with_state(app.clone(), guard::screen))
        .with_state(app.clone())
}

/// An optional field gets the default `null`, which OpenAPI refuses for a parameter: that can be left out, but not be null.
fn drop_null_defaults(part: &mut Value) {
    match part {
        Value::Object(fields) => {
            fields.retain(|name, value| name != "default" || !value.is_null());
            fields.values_mut().for_each(drop_null_defaults);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_null_defaults),
        _ => {}
    }
}

fn describe_all(api: TransformOpenApi) -> TransformOpenApi {
    let description = Some("Printed by `earnest serve`, or given by `/sign-in`.".into());
    let extensions = Default::default();
    let token = SecurityScheme::Http { scheme: "bearer".into(), bearer_format: None, description, extensions };
    api.title("Earnest")
        .version(env!("CARGO_PKG_VERSION"))
        .description("Amounts are sats unless a unit is given, times are Unix seconds, and keys are hex.")
        .security_scheme("token", token)
        .default_response::<Json<Failure>>()
}
