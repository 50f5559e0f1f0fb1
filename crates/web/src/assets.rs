//! The pages: one HTML file, a style sheet and ES modules, served as they are written.

use std::sync::Arc;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

use crate::App;

#[derive(rust_embed::Embed)]
#[folder = "assets"]
struct Assets;

pub fn routes() -> Router<Arc<App>> {
    let files = Assets::iter().filter_map(|name| Some((Assets::get(&name)?, name)));
    files.fold(Router::new(), |routes, (file, name)| {
        let path = if name == "index.html" { "/".to_owned() } else { format!("/assets/{name}") };
        let media_type = format!("{}; charset=utf-8", file.metadata.mimetype());
        routes.route(&path, get(async move || ([(CONTENT_TYPE, media_type)], file.data)))
    })
}
