//! The shell command with which a report's reader checks its proof again.

use earnest_evidence::{Condition, Findings, Method, WebClaim};
use serde_json::Value;

use crate::shell_word;

/// The `proof verify` command for the proof in `file_name`, with one option to a line. It trusts only the proof's signer.
pub(super) fn verify_command(file_name: &str, claim: &WebClaim, found: &Findings) -> String {
    let mut lines = vec![format!("earnest proof verify {}", shell_word(file_name))];
    let mut add = |flag: &str, value: &str| {
        let separator = if value.starts_with('-') { '=' } else { ' ' };
        lines.push(format!("--{flag}{separator}{}", shell_word(value)));
    };
    match (found.oracle, found.notary_key) {
        (Some(oracle), _) => add("oracle", &oracle.to_string()),
        (None, Some(notary)) => add("notary-key", &notary.to_string()),
        (None, None) => {}
    }
    if let Some(target) = &claim.target {
        add("url", target.url().as_str());
        if target.method() == Method::Post {
            add("post", target.body());
        }
    }
    if let Some(challenge) = claim.challenge {
        add("challenge", &hex::encode(challenge));
    }
    if !claim.from.is_anywhere() {
        add("from", &claim.from.names().join(","));
    }
    if !claim.statuses.is_default() {
        add("status", &claim.statuses.to_string());
    }
    for condition in &claim.conditions {
        match condition {
            Condition::Contains { expression } => add("contains", expression),
            Condition::Regex { expression } => add("regex", expression),
            Condition::Jsonpath { expression, expected: None } => add("expect", expression),
            Condition::Jsonpath { expression, expected: Some(value) } => add("expect", &expectation(expression, value)),
            Condition::Pick(pick) => add("pick", &pick.to_string()),
        }
    }
    lines.join(" \\\n  ")
}

/// `PATH=VALUE`, with the value as JSON unless it is a text that reads back as itself.
fn expectation(path: &str, value: &Value) -> String {
    if let Value::String(text) = value {
        let plain = format!("{path}={text}");
        let original = Condition::Jsonpath { expression: path.into(), expected: Some(value.clone()) };
        if Condition::from_expectation(&plain) == Ok(original) {
            return plain;
        }
    }
    format!("{path}={value}")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_expected_value_is_written_so_that_it_is_read_back() {
        let written = [json!("12.50"), json!("=1"), json!(" a "), json!(null)].map(|value| expectation("a", &value));
        assert_eq!(written, ["a=12.50", r#"a="=1""#, r#"a=" a ""#, "a=null"]);
    }
}
