//! The pages: one HTML file, a style sheet and ES modules, served as they are written.

use std::sync::Arc;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::response::Html;
use axum::routing::get;

use crate::App;

macro_rules! embedded {
    ($($media_type:literal: [$($name:literal),* $(,)?]),*) => {
        [$($((concat!("/assets/", $name), $media_type, include_str!(concat!("../assets/", $name)))),*),*]
    };
}

pub fn routes() -> Router<Arc<App>> {
    let assets = embedded! {
        "text/css; charset=utf-8": ["style.css"],
        "image/svg+xml": ["icon.svg"],
        "text/javascript; charset=utf-8": [
            "app.js",
            "bounties/answer.js",
            "bounties/ask.js",
            "bounties/bounties.js",
            "bounties/bounty.js",
            "bounties/cost.js",
            "bounties/cost_panel.js",
            "bounties/evidence.js",
            "bounties/history.js",
            "bounties/oracle_facts.js",
            "bounties/oracle_picker.js",
            "bounties/oracles.js",
            "bounties/places_field.js",
            "bounties/standing.js",
            "bounties/terms.js",
            "bounties/terms_fields.js",
            "bounties/trial.js",
            "bounties/turns.js",
            "core/api.js",
            "core/dialogs.js",
            "core/dom.js",
            "core/drafts.js",
            "core/format.js",
            "core/forms.js",
            "core/live.js",
            "core/parts.js",
            "core/scroll.js",
            "core/session.js",
            "core/stream.js",
            "core/toast.js",
            "mints/chart.js",
            "mints/listers.js",
            "mints/marks.js",
            "mints/mint.js",
            "mints/mints.js",
            "mints/names.js",
            "mints/reviews.js",
            "mints/trust.js",
            "mints/xray.js",
            "surveys/grid.js",
            "surveys/list_field.js",
            "surveys/new_survey.js",
            "surveys/survey.js",
            "surveys/surveys.js",
            "surveys/table.js",
            "surveys/words.js",
            "wallet/fields.js",
            "wallet/first_run.js",
            "wallet/history.js",
            "wallet/operation.js",
            "wallet/own_mints.js",
            "wallet/pay.js",
            "wallet/qr.js",
            "wallet/receive.js",
            "wallet/requests.js",
            "wallet/send.js",
            "wallet/wallet.js",
            "wallet/words.js",
            "work/earnings.js",
            "work/jobs.js",
            "work/own_job.js",
            "work/quote.js",
            "work/workers.js",
        ]
    };
    let index = async || Html(include_str!("../assets/index.html"));
    assets.into_iter().fold(Router::new().route("/", get(index)), |routes, (path, media_type, text)| {
        routes.route(path, get(async move || ([(CONTENT_TYPE, media_type)], text)))
    })
}
