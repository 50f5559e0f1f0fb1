//! The `outputSchema` of each tool. A field's schema is taken from the type whose value the reply copies. Under
//! `untrusted.data` only what a model commonly needs is described, since all schemas may go into its context.

use std::sync::Arc;

use earnest_app::{
    Bounty, BountySummary, DryRun, ErrorCode, Funds, ListedOracle, Oracles, Receipt, Survey, SurveyRows, SurveyTotals,
    Workers,
};
use rmcp::model::JsonObject;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use super::replies::{
    OF_A_BOUNTY, OF_A_DRY_RUN, OF_A_RECEIPT, OF_A_SURVEY, OF_AN_ANSWER, OF_AN_OPEN_BOUNTY, OF_TOTALS, pick,
};

pub fn find_mints() -> Arc<JsonObject> {
    let mint = object([json!({ "id": of::<String>(), "trusted_by_the_wallet": of::<bool>() })]);
    tool([reply([json!({ "count": of::<u64>() })], [json!({ "mints": list(mint) })])])
}

pub fn find_oracles() -> Arc<JsonObject> {
    let oracle = object([fields::<ListedOracle>(&["pubkey", "name"])]);
    let data = [json!({ "announced": list(oracle) }), fields::<Oracles>(&["problem"])];
    tool([reply([json!({ "chosen_by_the_user": of::<Vec<String>>() })], data)])
}

pub fn find_workers() -> Arc<JsonObject> {
    tool([reply([json!({ "count": of::<u64>() })], [fields::<Workers>(&["workers"])])])
}

pub fn balance() -> Arc<JsonObject> {
    let open = list(object([fields::<BountySummary>(OF_AN_OPEN_BOUNTY)]));
    let own = [fields::<Funds>(&["balances", "locked"]), budget_left(), json!({ "open_bounties": open })];
    tool([reply(own, [fields::<Funds>(&["problems"])])])
}

pub fn receive() -> Arc<JsonObject> {
    let operation = object([fields::<Receipt>(OF_A_RECEIPT), json!({ "is_in_sats": of::<bool>() })]);
    tool([reply([json!({ "operations": list(operation), "errors": of::<Vec<String>>() })], [])])
}

pub fn ask() -> Arc<JsonObject> {
    tool([bounty_reply(), dry_run_reply()])
}

pub fn bounty() -> Arc<JsonObject> {
    tool([bounty_reply()])
}

pub fn new_survey() -> Arc<JsonObject> {
    tool([survey_reply(), dry_run_reply()])
}

pub fn survey() -> Arc<JsonObject> {
    tool([survey_reply()])
}

fn bounty_reply() -> Value {
    let more = json!({
        "fetched_at": described::<Option<u64>>("When the site answered, in Unix seconds."),
        "oracles_differ": described::<bool>("Whether the Oracles approved different versions."),
    });
    let counts = json!({ "files": described::<u64>("How many files it has."), "body_is_cut_short": of::<bool>() });
    let answer = object([fields::<Bounty>(OF_AN_ANSWER), counts]);
    let data = [
        fields::<Bounty>(&["reason", "url", "values", "headers", "redirects"]),
        json!({ "answer": { "description": "It is null unless the bounty is proven.", "anyOf": [answer, of::<()>()] } }),
    ];
    reply([fields::<Bounty>(OF_A_BOUNTY), more, next_offset(), budget_left()], data)
}

fn dry_run_reply() -> Value {
    let own =
        [fields::<DryRun>(OF_A_DRY_RUN), json!({ "body_is_cut_short": of::<bool>() }), next_offset(), budget_left()];
    reply(own, [fields::<DryRun>(&["reason", "url", "values", "body"])])
}

fn survey_reply() -> Value {
    let totals = json!({ "totals": object([fields::<SurveyTotals>(OF_TOTALS)]) });
    let own = [fields::<Survey>(OF_A_SURVEY), totals, fields::<SurveyRows>(&["next_offset"]), budget_left()];
    reply(own, [fields::<Survey>(&["reason", "columns", "picks", "places"]), fields::<SurveyRows>(&["rows"])])
}

fn budget_left() -> Value {
    json!({ "budget_left": described::<u64>("The sats that further bounties and surveys may cost.") })
}

fn next_offset() -> Value {
    let use_of_it = "If more of the body follows, give this as `offset` to `bounty_status`, or to another dry run.";
    json!({ "next_offset": described::<Option<u64>>(use_of_it) })
}

/// Clients hold a failure's structured content to the tool's schema too.
fn tool<const N: usize>(successes: [Value; N]) -> Arc<JsonObject> {
    let error = json!({
        "type": "object",
        "properties": {
            "code": { "enum": constants(&of::<ErrorCode>()) },
            "message": described::<String>("The cause in words. One that may quote a stranger is under `untrusted`."),
        },
        "required": ["code"],
    });
    let outcomes = Vec::from_iter(successes.into_iter().chain([object([json!({ "error": error })])]));
    Arc::new(JsonObject::from_iter([("type".into(), json!("object")), ("anyOf".into(), json!(outcomes))]))
}

fn reply<const N: usize, const M: usize>(own: [Value; N], data: [Value; M]) -> Value {
    let untrusted = object([json!({ "_warning": of::<String>(), "data": object(data) })]);
    object(own.into_iter().chain([json!({ "untrusted": untrusted })]))
}

/// An object that has at least the fields of these groups, each of which maps names to schemas.
fn object(groups: impl IntoIterator<Item = Value>) -> Value {
    let properties: JsonObject = groups.into_iter().filter_map(|group| group.as_object().cloned()).flatten().collect();
    json!({ "type": "object", "required": Vec::from_iter(properties.keys()), "properties": properties })
}

fn list(item: Value) -> Value {
    json!({ "type": "array", "items": item })
}

/// The schemas of these fields of a type, by their names.
fn fields<T: JsonSchema>(names: &[&str]) -> Value {
    pick(&of::<T>()["properties"], names)
}

fn described<T: JsonSchema>(description: &str) -> Value {
    let mut schema = of::<T>();
    schema["description"] = description.into();
    schema
}

/// The schema of a type's JSON, with no references. It has no formats either, as validators warn of Rust's.
fn of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().for_serialize().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let plain = RecursiveTransform(|schema: &mut Schema| {
        schema.remove("format");
        schema.remove("title");
    });
    settings.with_transform(plain).into_generator().into_root_schema_for::<T>().into()
}

/// The values that the schema of an enum allows, without their descriptions.
fn constants(schema: &Value) -> Vec<Value> {
    let items = |keyword| schema[keyword].as_array().into_iter().flatten();
    let own = schema.get("const").into_iter().chain(items("enum")).cloned();
    own.chain(items("anyOf").chain(items("oneOf")).flat_map(constants)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_field_that_is_named_exists_in_its_type() {
        for schema in [find_mints(), find_oracles(), find_workers(), balance(), receive(), ask(), new_survey()] {
            let text = json!(*schema).to_string().replace("\"default\":null", "");
            assert!(!text.contains("\":null") && !text.contains("$ref"), "{text}");
        }
    }
}
