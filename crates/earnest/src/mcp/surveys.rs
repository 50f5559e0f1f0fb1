//! The tools for surveys. A model sees only those that were made under its server's budget.

use std::time::Duration;

use earnest_app::{RowRange, SurveyFields, SurveyId};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::CallToolResult;
use rmcp::{tool, tool_router};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::replies::{self, Reply};
use super::{LONGEST_WAIT, MOST_LISTED, Tools, schemas};

/// How long a stop waits for the batches that are at work.
const PATIENCE_FOR_A_STOP: Duration = Duration::from_secs(10);

// An unknown field is refused by `SurveyFields`, which gets all that are not named here.
#[derive(Deserialize, JsonSchema)]
#[schemars(transform = without_the_users_fields)]
struct NewSurvey {
    #[serde(flatten)]
    fields: SurveyFields,
    /// Any text that is new for this survey. If the call is repeated with it, no second survey is made.
    idempotency_key: Option<String>,
    /// How long to wait for its end. By default 45, which is also the most.
    wait_seconds: Option<u64>,
}

/// A model is not offered these fields, which are refused if it gives them all the same.
fn without_the_users_fields(schema: &mut schemars::Schema) {
    let for_others = ["notary_headers", "every", "budget", "url", "photo", "task", "near", "within", "judged", "nonce"];
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.retain(|name, _| !for_others.contains(&name.as_str()));
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WhichRows {
    /// The survey's id, from `survey`.
    survey_id: SurveyId,
    /// How many rows to pass over. An answer that has more rows to follow gives this as `next_offset`.
    #[serde(default)]
    offset: u64,
    /// How many rows to give. By default 50, which is also the most. Fewer come if they are long.
    limit: Option<usize>,
    /// How long to wait while it is running. By default 0, and 45 at most.
    wait_seconds: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WhichSurvey {
    /// The survey's id, from `survey`.
    survey_id: SurveyId,
}

#[tool_router(router = survey_tools, vis = "pub(super)")]
impl Tools {
    /// Pays strangers for proof of many pages under the same terms, with far less in fees than `ask` for each. This spends
    /// real money from the budget. `bid` is for each page, and each page is fetched from every place in `from`.
    /// A row has no body, so use `pick` for the values that you need, and try it with `dry_run` first, which is free.
    /// If the state is still `running` when it returns, the survey goes on: call `survey_status`, and do not ask again.
    #[tool(output_schema = schemas::new_survey(), annotations(destructive_hint = true, idempotent_hint = false))]
    async fn survey(&self, Parameters(new): Parameters<NewSurvey>) -> Reply {
        if new.fields.page.dry_run {
            let run = self.surveys.dry_run(&new.fields).await?;
            return Ok(CallToolResult::structured(replies::dry_run(
                json!(run),
                0,
                self.home.budget_left(&self.allowance)?,
            )));
        }
        let survey_id = self.surveys.post(&new.fields, new.idempotency_key).await?.survey_id;
        let wait_seconds = new.wait_seconds.or(Some(LONGEST_WAIT));
        self.survey_status(Parameters(WhichRows { survey_id, offset: 0, limit: None, wait_seconds })).await
    }

    /// How a survey stands, with some of its rows in the list's order.
    #[tool(output_schema = schemas::survey(), annotations(read_only_hint = true))]
    async fn survey_status(&self, Parameters(which): Parameters<WhichRows>) -> Reply {
        self.surveys.check_access(which.survey_id)?;
        let time = Duration::from_secs(which.wait_seconds.unwrap_or(0).min(LONGEST_WAIT));
        let survey = self.home.await_survey(which.survey_id, time).await?;
        let limit = Some(which.limit.unwrap_or(MOST_LISTED).min(MOST_LISTED));
        let rows =
            self.home.some_survey_rows(which.survey_id, &RowRange { round: None, offset: which.offset, limit })?;
        Ok(CallToolResult::structured(replies::survey(&survey, rows, self.home.budget_left(&self.allowance)?)))
    }

    /// Stops a survey for good. Pages that Workers are already fetching are still paid for.
    #[tool(output_schema = schemas::survey(), annotations(destructive_hint = true, idempotent_hint = true))]
    async fn stop_survey(&self, Parameters(WhichSurvey { survey_id }): Parameters<WhichSurvey>) -> Reply {
        self.surveys.check_access(survey_id)?;
        self.home.stop_survey(survey_id, PATIENCE_FOR_A_STOP).await?;
        self.survey_status(Parameters(WhichRows { survey_id, offset: 0, limit: Some(0), wait_seconds: None })).await
    }
}
