//! The limits on results, on programs and on an Oracle's endpoint.

use std::time::Duration;

use anyhow::Result;
use earnest_evidence::{Evidence, Target};
use earnest_net::Fault;
use earnest_node::{Error, OracleOptions, WorkerOptions};
use earnest_protocol::message::{Announcement, Refusal, RefusalCode};
use earnest_protocol::requester::{Ask, Ending, Page, RequesterStatus, Wanted};
use earnest_protocol::{Env, oracle};
use earnest_sandbox::{Archive, Manners, Sandbox, listen, listen_as_a_site, skip_ahead, waited_out};
use futures_util::SinkExt;
use nostr::{Keys, Timestamp};
use tokio::time::Instant;

use crate::cast::*;
use crate::puppet::{IdleSession, Puppet};

const MIB: usize = 1 << 20;

/// A page whose hired Worker is to upload its proof.
async fn hired_to_upload(cast: &Cast) -> Result<Puppet> {
    let notary_keys = vec![earnest_evidence::tlsn::NotarySigner::new(&[9; 32]).unwrap().key()];
    let page = Page { notary_keys, ..Page::public(Target::get(cast.sandbox.site.page("/price"))?, Vec::new()) };
    let following = cast.requester.ask(cast.ask_for(page.into()))?;
    cast.puppet_hired(following.id()).await
}

#[tokio::test]
async fn evidence_past_any_of_its_sizes_is_refused_before_it_is_sent() -> Result<()> {
    let cast = Cast::new().await?;
    let _oracle = cast.oracle.start_oracle(OracleOptions { is_attended: true, ..Sandbox::oracle_options(0) }).await?;
    let hired = cast.hire(cast.ask_for(Wanted::Task)).await?;
    let sized = |sizes: &[usize]| files(sizes.iter().map(|size| vec![1; *size]));
    let noting = |letters| Evidence { notes: Some("a".repeat(letters)), ..Evidence::default() };
    let largest = 32 * MIB - 16;
    for (evidence, limit) in [
        (sized(&[1; 8]), None),
        (sized(&[1; 9]), Some("8 files")),
        (sized(&[largest, largest]), None),
        (sized(&[largest + 1]), Some("32 MiB")),
        (sized(&[largest, largest, 1]), Some("64 MiB")),
        (noting(8190), None),
        (noting(8191), Some("8 KiB")),
    ] {
        match (hired.assignment.check(evidence).await, limit) {
            (Ok(found), None) => assert!(found.accepted()),
            (Err(Error::TooMuchEvidence(why)), Some(limit)) => assert!(why.contains(limit), "{why}"),
            (other, _) => panic!("{limit:?}: {:?}", other.err()),
        }
    }
    Ok(())
}

#[tokio::test]
async fn uploads_for_a_page_take_10_mib_and_the_oldest_give_way() -> Result<()> {
    let cast = Cast::new().await?;
    let oracle = cast.oracle.start_oracle(Sandbox::oracle_options(0)).await?;
    let worker = hired_to_upload(&cast).await?;
    assert_eq!(worker.upload(&oracle.endpoint, &vec![0; 10 * MIB + 1]).await, Err(Fault::Status(413)));
    for (byte, size) in [(1, 10 * MIB), (2, 4 * MIB), (3, 5 * MIB)] {
        assert_eq!(worker.upload(&oracle.endpoint, &vec![byte; size]).await, Ok(()));
    }
    let stored: usize =
        cast.database("oracle")?.query_row("SELECT sum(length(bytes)) FROM blobs", [], |row| row.get(0))?;
    assert_eq!(stored, 9 * MIB);
    Ok(())
}

#[tokio::test]
async fn past_2_gib_of_blobs_new_requests_are_refused_and_past_4_uploads() -> Result<()> {
    let cast = Cast::new().await?;
    let oracle = cast.oracle.start_oracle(Sandbox::oracle_options(0)).await?;
    let (first, second) = (hired_to_upload(&cast).await?, hired_to_upload(&cast).await?);
    first.upload(&oracle.endpoint, b"a blob").await.unwrap();
    // The store goes by this column, so the disk need not be filled.
    let claim = |bytes: u64| {
        anyhow::Ok(cast.database("oracle")?.execute("UPDATE blobs SET size = ? WHERE bytes = ?", (bytes, b"a blob"))?)
    };

    claim((2 << 30) - 1)?;
    let mut following = cast.requester.ask(cast.ask("/price"))?;
    while !matches!(eventually(following.next()).await?, RequesterStatus::Committed { .. }) {}
    claim(2 << 30)?;
    let refusal = Refusal::because(RefusalCode::Unsupported, "no_room");
    assert_eq!(cast.outcome(cast.ask("/price")).await?.ending(), Some(&Ending::OracleRefused { refusal }));
    for (bytes, outcome) in [((4 << 30) - 1, Ok(())), (4 << 30, Err(Fault::Status(507)))] {
        claim(bytes)?;
        assert_eq!(second.upload(&oracle.endpoint, b"another").await, outcome);
    }
    Ok(())
}

#[tokio::test]
async fn the_notary_has_32_sessions_at_once_of_sixty_seconds_each() -> Result<()> {
    let cast = Cast::new().await?;
    let oracle = cast.oracle.start_oracle(Sandbox::oracle_options(0)).await?;
    let hired = async || {
        let following = cast.requester.ask(Ask { bid: 10.into(), ..cast.ask("/price") })?;
        cast.puppet_hired(following.id()).await
    };
    let session_of = async |worker: &Puppet| worker.session(&cast, &oracle.endpoint).await.map(IdleSession::on);
    // The first message is the notary's TLS greeting, which no site ever answers.
    let mut sessions = Vec::new();
    let mut last_began = Instant::now();
    for _ in 0..32 {
        let worker = hired().await?;
        last_began = Instant::now();
        let mut session = session_of(&worker).await.unwrap();
        assert!(eventually(session.from_the_notary.recv()).await?.unwrap().is_binary());
        sessions.push(session);
    }
    let worker = hired().await?;
    let mut waiting = session_of(&worker).await.unwrap();
    assert_eq!(session_of(&worker).await.err(), Some(Fault::Status(503)), "a try has one session at a time");
    hurry_through(2).await;
    assert!(waiting.from_the_notary.is_empty());

    let last = &mut sessions[31].from_the_notary;
    while last.is_empty() {
        hurry_through(1).await;
    }
    assert!((60..70).contains(&last_began.elapsed().as_secs()), "{:?}", last_began.elapsed());
    assert_eq!(last.try_recv()?.to_text()?, r#"{"error":"site_broke_off"}"#);
    assert!(eventually(waiting.from_the_notary.recv()).await?.unwrap().is_binary());
    Ok(())
}

#[tokio::test]
async fn a_notary_cannot_send_a_site_more_than_128_kib_through_a_worker() -> Result<()> {
    let (cast, (notary, endpoint), (site, page)) =
        (Cast::new().await?, listen("http").await?, listen_as_a_site().await?);
    let _oracle =
        cast.oracle.start_oracle(OracleOptions { endpoint: Some(endpoint), ..Sandbox::oracle_options(0) }).await?;
    let _worker = cast.worker.start_worker(cast.worker_options()).await?;
    let _following = cast.requester.ask(cast.ask_for(Page::public(Target::get(page)?, Vec::new()).into()))?;

    let mut received = eventually(site.accept()).await??.0;
    // The endpoint is also read as a mailbox.
    let mut socket = loop {
        if let Ok(socket) = tokio_tungstenite::accept_async(eventually(notary.accept()).await??.0).await {
            break socket;
        }
    };
    let like_a_handshake = [22, 3].repeat(512);
    for _ in 0..200 {
        socket.send(like_a_handshake.clone().into()).await.ok();
    }
    assert_eq!(eventually(tokio::io::copy(&mut received, &mut tokio::io::sink())).await??, 128 << 10);
    Ok(())
}

#[tokio::test]
async fn a_worker_is_hired_for_four_pages_at_once() -> Result<()> {
    let (cast, (site, page)) = (Cast::new().await?, listen_as_a_site().await?);
    let _daemons = cast.daemons().await?;
    let ask = || cast.requester.ask(cast.ask_for(Page::public(Target::get(page.clone()).unwrap(), Vec::new()).into()));
    let _asked = (0..6).map(|_| ask()).collect::<Result<Vec<_>, _>>()?;
    let mut held = Vec::new();
    for _ in 0..4 {
        held.push(eventually(site.accept()).await??);
    }
    assert!(tokio::time::timeout(Duration::from_millis(700), site.accept()).await.is_err());
    assert_eq!(
        (home(&cast.worker).bounties(10)?.bounties.len(), home(&cast.requester).balance()?.locked.len()),
        (4, 4)
    );

    // The site now breaks off, which in the end frees the places.
    drop((held, site));
    until_true(|| home(&cast.worker).bounties(10).unwrap().bounties.len() == 6).await
}

#[tokio::test]
async fn a_worker_is_hired_for_no_more_pages_when_their_requesters_compare_quotes() -> Result<()> {
    let cast = Cast::new().await?;
    let (_silent_site, page) = listen_as_a_site().await?;
    let _oracle = cast.oracle.start_oracle(Sandbox::oracle_options(FEE_PPM)).await?;
    let _worker = cast.worker.start_worker(WorkerOptions { max_jobs: 2, ..cast.worker_options() }).await?;
    let wanted = Wanted::from(Page::public(Target::get(page)?, Vec::new()));
    // Longer than a quote holds its place.
    let ask = Ask { wanted, compare_for: 7, ..cast.ask("/") };
    let _asked = (0..6).map(|_| cast.requester.ask(ask.clone())).collect::<Result<Vec<_>, _>>()?;

    until_true(|| home(&cast.requester).balance().unwrap().locked.len() >= 2).await?;
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(
        (home(&cast.worker).bounties(10)?.bounties.len(), home(&cast.requester).balance()?.locked.len()),
        (2, 2)
    );
    Ok(())
}

#[tokio::test]
async fn a_selection_that_comes_when_all_places_are_taken_is_turned_down() -> Result<()> {
    let cast = Cast::new().await?;
    let (silent_site, page) = listen_as_a_site().await?;
    let _worker = cast.worker.start_worker(WorkerOptions { max_jobs: 1, ..cast.worker_options() }).await?;
    let ask = Ask { wanted: Page::public(Target::get(page)?, Vec::new()).into(), ..cast.ask("/") };
    let mut first = cast.requester.ask(ask.clone())?;
    let mut second = cast.requester.ask(ask)?;
    // With no Oracle there is no selection, so the first quote gives its place to the second.
    until_true(|| home(&cast.worker).bounties(10).unwrap().bounties.len() == 2).await?;
    let _oracle = cast.oracle.start_oracle(Sandbox::oracle_options(FEE_PPM)).await?;
    let _held = eventually(silent_site.accept()).await??;

    let turned_down = tokio::select! {
        report = first.outcome(|_| {}) => report?,
        report = second.outcome(|_| {}) => report?,
        _ = silent_site.accept() => panic!("a second page was fetched"),
    };
    let refusal = Refusal::because(RefusalCode::Withdrawn, "busy");
    assert_eq!(turned_down.ending(), Some(&Ending::WorkerRefused { refusal }));
    Ok(())
}

#[tokio::test]
async fn a_judge_has_64_kib_eight_warnings_of_forty_letters_and_two_minutes() -> Result<()> {
    let cast = Cast::new().await?;
    let answering = |warnings: Vec<String>, bytes: usize| {
        format!("printf '%{bytes}s' '{}'", serde_json::json!({ "approve": true, "warnings": warnings }))
    };
    let (longest, failed) = ("a".repeat(40), vec!["ai_check_failed".to_owned()]);
    let many = Vec::from_iter((1..20).map(|letters| "a".repeat(letters)));
    for (script, warnings) in [
        (answering(vec![longest.clone(), "a".repeat(41)], 64 << 10), vec![longest, "unspecified".into()]),
        (answering(many.clone(), 1), many[..8].to_vec()),
        (answering(Vec::new(), (64 << 10) + 1), failed.clone()),
        ("exec yes".into(), failed.clone()),
        (r#"touch "$0/begun"; exec sleep 600"#.into(), failed),
    ] {
        let mut oracle = cast.oracle.start_oracle(cast.judging_by(&script)?).await?;
        let mut hired = cast.hire(Ask { ai_check: true, ..cast.ask_for_a_photo() }).await?;
        hired.assignment.submit(files([cast.photo()])).await?;
        if script.contains("sleep") {
            let approved = async {
                while !matches!(oracle.service.next().await.unwrap().status, oracle::OracleStatus::Approved { .. }) {}
            };
            let (_, seconds) = waited_out(approved, until_true(|| cast.sandbox.path("judge/begun").exists())).await;
            assert_eq!(seconds, 120);
        }
        assert_eq!(hired.outcome().await?.0.warnings, warnings);
    }
    Ok(())
}

#[tokio::test]
#[ignore = "slow: scripts/limits runs it"]
async fn a_prover_that_hangs_for_ten_minutes_or_prints_without_end_is_given_up() -> Result<()> {
    let cast = Cast::new().await?;
    let _oracle = cast.oracle.start_oracle(Sandbox::oracle_options(0)).await?;
    // Only its first run hangs.
    let prover = cast.program(r#"[ -e "$0/begun" ] && exec yes; touch "$0/begun"; exec sleep 6000"#)?;
    let _worker = cast.worker.start_worker(WorkerOptions { prover: Some(prover), ..cast.worker_options() }).await?;
    let notary_keys = vec![earnest_evidence::tlsn::NotarySigner::new(&[9; 32]).unwrap().key()];
    let page = Page { notary_keys, ..Page::public(Target::get(cast.sandbox.site.page("/price"))?, Vec::new()) };
    let mut following = cast.requester.ask(cast.ask_for(page.into()))?;
    until_true(|| cast.sandbox.path("judge/begun").exists()).await?;
    skip_ahead(600).await;
    let refusal = Refusal::because(RefusalCode::Withdrawn, "prover_failed");
    assert_eq!(eventually(following.outcome(|_| {})).await??.ending(), Some(&Ending::WorkerRefused { refusal }));
    Ok(())
}

#[tokio::test]
#[ignore = "slow: scripts/limits runs it"]
async fn one_lookup_takes_2000_events_from_a_relay() -> Result<()> {
    let announcement: Announcement = serde_json::from_value(serde_json::json!(
        { "name": "", "fee_ppm": 0, "supported_factors": [], "supported_escrow_types": [], "relays": [] }
    ))?;
    let (now, keyring, rng) = (Timestamp::now(), &Default::default(), &mut rand::SeedableRng::seed_from_u64(1));
    let sign = |age: u64| {
        let mut env = Env {
            now: now - age,
            timing: Default::default(),
            identity: &Keys::generate(),
            keyring,
            records: &Default::default(),
            rng,
        };
        announcement.sign(&mut env).unwrap().event
    };
    let archive =
        Archive::start(Manners { cap: 5000, ..Manners::default() }, Vec::from_iter((0..2500).map(sign))).await?;
    let folder = tempfile::tempdir()?;
    let settings = earnest_app::Settings {
        folder: folder.path().into(),
        network: "loopback".into(),
        relays: archive.url.to_string(),
        proxy: "none".into(),
        ..Default::default()
    };
    assert_eq!(earnest_app::Home::open(settings)?.oracles().await?.oracles.len(), 2000);
    Ok(())
}
