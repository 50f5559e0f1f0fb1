//! Surveys and rows for the tests of tables and reports.

use crate::{Cost, Format, RowOutcome, RowState, Survey, SurveyRow, SurveyState, SurveyTotals};

const PAGE: &str = "https://shop.test/tea";

pub(crate) fn survey(columns: &[&str], picks: &[&str], places: &[&str]) -> Survey {
    let owned = |names: &[&str]| names.iter().map(|name| name.to_string()).collect();
    Survey {
        survey_id: "0707070707070707".parse().unwrap(),
        name: "pages.csv".into(),
        created_at: 1_800_000_000,
        state: SurveyState::Finished,
        reason: None,
        columns: owned(columns),
        url_column: 0,
        picks: owned(picks),
        places: owned(places),
        list_rows: 1,
        bid: 2,
        format: Format::Cose,
        batched: true,
        most_cost: 10,
        every: None,
        budget: None,
        background: false,
        rounds: 1,
        next_round_at: None,
        totals: SurveyTotals::default(),
        cost: Cost::default(),
    }
}

pub(crate) fn failed(row: u64, from: Option<&str>, code: &str) -> SurveyRow {
    SurveyRow {
        round: 1,
        row,
        line: row,
        cells: vec![PAGE.into()],
        url: PAGE.parse().unwrap(),
        from: from.map(Into::into),
        state: RowState::Failed,
        outcome: RowOutcome { code: Some(code.into()), ..RowOutcome::default() },
        cost: 0,
        query_id: None,
        position: None,
        proof: None,
    }
}

pub(crate) fn proven(row: u64, from: Option<&str>, values: &[(&str, &str)]) -> SurveyRow {
    let outcome = RowOutcome {
        final_url: PAGE.parse().ok(),
        country: "DE".parse().ok(),
        asn: Some(3320),
        time: Some(1_800_000_000),
        status: Some(200),
        values: values.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
        body_sha256: Some("ab".repeat(32)),
        ..RowOutcome::default()
    };
    let proof = Some(format!("proofs/{row}.cose"));
    SurveyRow { state: RowState::Proven, outcome, cost: 2, proof, ..failed(row, from, "") }
}
