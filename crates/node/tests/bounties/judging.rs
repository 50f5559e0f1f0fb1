//! A person or a program as the judge.

use anyhow::Result;
use earnest_evidence::Evidence;
use earnest_node::{Error, OracleOptions, Settings};
use earnest_protocol::message::{Refusal, RefusalCode};
use earnest_protocol::requester::{Ask, Ending, Wanted};
use earnest_protocol::{oracle, worker};
use earnest_sandbox::Sandbox;

use crate::cast::*;

fn answer(notes: &str) -> Evidence {
    Evidence { notes: Some(notes.into()), ..files([b"a report".to_vec()]) }
}

#[tokio::test]
async fn the_operator_sees_a_task_and_decides_once() -> Result<()> {
    let cast = Cast::new().await?;
    let mut oracle =
        cast.oracle.start_oracle(OracleOptions { is_attended: true, ..Sandbox::oracle_options(0) }).await?;
    for approves in [true, false] {
        let mut hired = cast.hire(cast.ask_for(Wanted::Task)).await?;
        let id = hired.assignment.id();
        assert!(matches!(cast.oracle.decide(id, true), Err(Error::NotReferred)));
        assert!(!hired.assignment.check(files([Vec::new()])).await?.accepted());
        hired.assignment.submit(answer("done")).await?;
        until(&mut oracle.service, |status| *status == oracle::OracleStatus::Referred).await?;

        assert_eq!(Vec::from_iter(cast.oracle.referrals()?.iter().map(|waiting| waiting.query_id)), [id]);
        assert!(cast.oracle.referral(id).await?.1.found.evidence == answer("done"));
        cast.oracle.decide(id, approves)?;
        assert!(cast.oracle.is_oracle_running());
        assert!(matches!(cast.oracle.decide(id, !approves), Err(Error::NotReferred)));
        let (report, status) = hired.outcome().await?;
        let expected = if approves {
            worker::WorkerStatus::Paid { amount: 100.into() }
        } else {
            worker::WorkerStatus::Unpaid { reason: "not_as_described".into() }
        };
        assert_eq!((status, report.proven().is_some()), (expected, approves));
    }
    Ok(())
}

#[tokio::test]
async fn a_program_that_breaks_down_is_asked_again_and_gets_the_job_as_data() -> Result<()> {
    const SLY: &str = "$(touch gotcha); \"'`\n";
    let cast = Cast::new().await?;
    let script = r#"cd "$0"; [ -e question ] || { cat > question; echo '{}'; exit; }
        cp "$(sed 's/.*"path":"\([^"]*\)".*/\1/')" file
        echo '{"approve":true,"warnings":["blurry","it shows a red door"]}'"#;
    let _oracle = cast.oracle.start_oracle(cast.judging_by(script)?).await?;
    let mut hired = cast.hire(Ask { description: SLY.into(), ..cast.ask_for(Wanted::Task) }).await?;
    hired.assignment.submit(answer(SLY)).await?;
    let (report, status) = hired.outcome().await?;
    assert_eq!(
        (status, report.warnings),
        (worker::WorkerStatus::Paid { amount: 100.into() }, vec!["blurry".to_owned(), "unspecified".into()])
    );

    let question: serde_json::Value = serde_json::from_slice(&std::fs::read(cast.sandbox.path("judge/question"))?)?;
    assert_eq!([&question["factor"], &question["description"], &question["notes"]], ["oracle", SLY, SLY]);
    assert_eq!(std::fs::read(cast.sandbox.path("judge/file"))?, b"a report");
    assert!(!std::path::Path::new(question["files"][0]["path"].as_str().unwrap()).exists());
    assert_eq!(cast.ledger().await?[1], 100);
    Ok(())
}

#[tokio::test]
async fn the_ai_check_only_warns_where_the_same_answer_as_a_judge_rejects() -> Result<()> {
    let cast = Cast::new().await?;
    let (says_no, approved) = (r#"echo '{"approve":false,"warnings":null}'"#, Ending::Approved { paid: 100.into() });
    let cases = [
        (says_no, false, approved.clone(), "ai_check_doubts"),
        ("exit 3", false, approved, "ai_check_failed"),
        (
            says_no,
            true,
            Ending::Rejected { failures: vec!["not_as_described".into()], detail: None },
            "ai_check_doubts",
        ),
    ];
    for (script, is_judged, ending, warning) in cases {
        let _oracle = cast.oracle.start_oracle(cast.judging_by(script)?).await?;
        let mut hired = cast.hire(Ask { ai_check: true, is_judged, ..cast.ask_for_a_photo() }).await?;
        hired.assignment.submit(files([cast.photo()])).await?;
        let (report, _) = hired.outcome().await?;
        assert_eq!((report.ending(), &report.warnings[..]), (Some(&ending), &[warning.to_owned()][..]));
    }
    Ok(())
}

#[tokio::test]
async fn programs_that_hang_are_limited_to_four_and_hold_up_no_job_that_needs_none() -> Result<()> {
    let cast = Cast::new().await?;
    let _oracle = cast.oracle.start_oracle(cast.judging_by(r#"touch "$0/$$"; exec sleep 600"#)?).await?;
    let mut stuck = Vec::new();
    for _ in 0..6 {
        let hired = cast.hire(cast.ask_for(Wanted::Task)).await?;
        hired.assignment.submit(answer("done")).await?;
        stuck.push(hired);
    }
    let begun = || std::fs::read_dir(cast.sandbox.path("judge")).unwrap().count();
    until_true(|| begun() >= 4).await?;
    let mut hired = cast.hire(cast.ask_for_a_photo()).await?;
    hired.assignment.submit(files([cast.photo()])).await?;
    assert_eq!((hired.outcome().await?.1, begun()), (worker::WorkerStatus::Paid { amount: 100.into() }, 4));
    Ok(())
}

#[tokio::test]
async fn an_oracle_refuses_each_factor_that_it_cannot_judge() -> Result<()> {
    let cast = Cast::new().await?;
    let bare = cast.reopen("oracle", Settings { trust_list: Default::default(), ..cast.sandbox.settings() })?;
    let _oracle = bare.start_oracle(Sandbox::oracle_options(0)).await?;
    let checked = Ask { ai_check: true, ..cast.ask("/price") };
    for (ask, reason) in
        [(cast.ask_for_a_photo(), "no_trust_list"), (cast.ask_for(Wanted::Task), "no_judge"), (checked, "no_ai_check")]
    {
        let refusal = Refusal::because(RefusalCode::Unsupported, reason);
        assert_eq!(cast.outcome(ask).await?.ending(), Some(&Ending::OracleRefused { refusal }));
    }
    Ok(())
}
