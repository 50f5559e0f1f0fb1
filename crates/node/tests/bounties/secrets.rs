//! Private pages, and what those who carry a bounty get to see of it.

use anyhow::Result;
use base64::{Engine, engine::general_purpose::STANDARD};
use earnest_evidence::{Condition, Evidence, Target};
use earnest_node::{OracleOptions, WorkerOptions};
use earnest_protocol::message::{MessageType, Refusal, RefusalCode, Request, Sealed};
use earnest_protocol::requester::{Ask, Ending, Page};
use earnest_protocol::{Inbound, Signed};
use earnest_sandbox::{MintConfig, Sandbox, Site, StandInProver};
use nostr::JsonUtil;

use crate::cast::*;

const PATH: &str = "/account/private-7731";

fn private_ask(cast: &Cast, path: &str, prover: &StandInProver) -> Result<Ask> {
    let conditions = Vec::from_iter((path == PATH).then(|| Condition::from_expectation("balance=4211").unwrap()));
    let page = Page {
        is_private: true,
        notary_keys: vec![prover.notary_key],
        credentials: format!("Authorization: {}", Site::AUTHORIZATION).parse()?,
        ..Page::public(Target::get(cast.sandbox.site.page(path))?, conditions)
    };
    Ok(Ask { invited: vec![cast.worker.public_key()], ..cast.ask_for(page.into()) })
}

async fn daemons_with(cast: &Cast, prover: &StandInProver) -> Result<Daemons> {
    let mut options = WorkerOptions { prover: Some(prover.command.parse()?), ..cast.worker_options() };
    options.policy.allow_post = true;
    let judge = Some(r#"echo '{"approve":true}'"#.parse()?);
    let oracle = cast.oracle.start_oracle(OracleOptions { judge, ..Sandbox::oracle_options(FEE_PPM) }).await?;
    Ok(Daemons { worker: cast.worker.start_worker(options).await?, oracle })
}

/// Each bounty, as its Oracle reads it.
fn jobs(cast: &Cast) -> Vec<(Signed<Request>, Sealed)> {
    let oracle = keys_of(&cast.oracle);
    let seen = Vec::from_iter(cast.events().into_iter().flat_map(Inbound::new));
    let with_job =
        |request| Some((seen.iter().find_map(|event| Sealed::read(event, &request, &oracle).ok())?, request));
    let requests = seen.iter().filter_map(|event| Request::read(event, Some(&oracle)).ok());
    requests.filter_map(with_job).map(|(job, request)| (request, job)).collect()
}

/// As it is, as hex, and as base64 at each of the three alignments.
pub fn holds(haystack: &[u8], secret: &[u8]) -> bool {
    let in_base64 =
        (0..3).map(|skip| STANDARD.encode(&secret[skip..skip + (secret.len() - skip) / 3 * 3]).into_bytes());
    let mut spellings = [secret.to_vec(), hex::encode(secret).into_bytes()].into_iter().chain(in_base64);
    spellings.any(|spelling| haystack.windows(spelling.len()).any(|window| window == spelling))
}

#[tokio::test]
async fn invariant_09_and_invariant_10_private_bounties_are_paid_and_nobody_else_sees_their_secrets() -> Result<()> {
    let mut cast = Cast::with(MintConfig::default(), |_| {}).await?;
    let settings =
        earnest_node::Settings { blossom: vec![cast.sandbox.blossom.url.clone()], ..cast.sandbox.settings() };
    cast.worker = cast.reopen("worker", settings)?;
    let prover = StandInProver::start(&cast.sandbox.path("prover"), cast.sandbox.net()?, "Bearer ".len())?;
    let mut daemons = daemons_with(&cast, &prover).await?;

    let with_credentials = cast.outcome(private_ask(&cast, PATH, &prover)?).await?;
    assert_eq!((with_credentials.body(), daemons.pay().await?), (Some(Site::ACCOUNT), Ok(100)));
    assert_eq!(prover.errands()[0]["hidden_headers"]["Authorization"], Site::AUTHORIZATION);

    let page =
        Page { is_private: true, ..Page::public(Target::get(cast.sandbox.site.page("/large/77031"))?, Vec::new()) };
    let witnessed = cast.outcome(cast.ask_for(page.into())).await?;
    assert!(witnessed.body() == Some(&Site::large(77031)) && daemons.pay().await? == Ok(100));
    assert_eq!(prover.errands().len(), 1);

    let mut hired = cast.hire(Ask { is_judged: true, ..cast.ask_for_a_photo() }).await?;
    let photo = cast.photo();
    hired
        .assignment
        .submit(Evidence { notes: Some("behind the third crane".into()), ..files([photo.clone()]) })
        .await?;
    assert!(hired.outcome().await?.0.proven().is_some());

    let events = cast.events().into_iter().map(|event| event.as_json().into_bytes());
    let jobs = jobs(&cast);
    let mut blobs = cast.sandbox.blossom.blobs();
    let witnessed_proof = "SELECT bytes FROM blobs WHERE query = ?";
    blobs
        .push(cast.database("oracle")?.query_row(witnessed_proof, [witnessed.query_id.to_string()], |row| row.get(0))?);
    assert_eq!((blobs.len(), jobs.len()), (2, 3));
    let carried = events.chain(blobs).collect::<Vec<_>>().concat();
    assert!(holds(&carried, b"The harbour"), "the search finds what is public");

    let texts = [
        PATH,
        "/large/77031",
        "sandbox-token",
        "$.balance",
        "a tea drinker",
        "line 0000000100",
        "third crane",
        "cashuBo2Ft",
        "exif:GPS",
    ];
    let mut secrets: Vec<Vec<u8>> = texts.map(Vec::from).into();
    secrets.push(photo[photo.len() - 200..][..30].to_vec());
    for (_, job) in &jobs {
        secrets.push(hex::decode(serde_json::json!(job.selection.job_key).as_str().unwrap())?);
        secrets.extend(
            [&job.tokens.escrow]
                .into_iter()
                .chain(job.tokens.fees.values())
                .map(|token| token.expose().as_bytes()[100..140].to_vec()),
        );
    }
    for secret in secrets {
        assert!(!holds(&carried, &secret), "{}", String::from_utf8_lossy(&secret));
    }

    let (request, job) = jobs.iter().find(|(request, _)| request.id() == with_credentials.query_id).unwrap();
    assert!(job.credentials(request, &keys_of(&cast.oracle)).is_err());
    assert!(!job.credentials(request, &keys_of(&cast.worker))?.is_empty());
    let oracles_files =
        std::fs::read_dir(cast.sandbox.path("oracle"))?.filter_map(|entry| std::fs::read(entry.ok()?.path()).ok());
    let oracles_files = oracles_files.collect::<Vec<_>>().concat();
    assert!(holds(&oracles_files, PATH.as_bytes()) && !holds(&oracles_files, b"sandbox-token"));
    assert_eq!(cast.ledger().await?[1], 300);
    Ok(())
}

#[tokio::test]
async fn a_presentation_that_shows_any_of_a_credential_is_not_submitted() -> Result<()> {
    for (path, shown_bytes) in [(PATH, usize::MAX), (PATH, "Bearer s".len()), ("/headers", 0)] {
        let cast = Cast::new().await?;
        let prover = StandInProver::start(&cast.sandbox.path("prover"), cast.sandbox.net()?, shown_bytes)?;
        let _daemons = daemons_with(&cast, &prover).await?;
        let report = cast.outcome(private_ask(&cast, path, &prover)?).await?;
        let refusal = Refusal::because(RefusalCode::Withdrawn, "credential_revealed");
        assert_eq!(report.ending(), Some(&Ending::WorkerRefused { refusal }));
        assert!(
            !cast.sandbox.relays.iter().flat_map(|relay| relay.seen()).any(|event| is_a(&event, MessageType::Result))
        );
    }
    Ok(())
}

#[tokio::test]
async fn an_outside_prover_is_told_to_send_the_public_headers() -> Result<()> {
    let cast = Cast::new().await?;
    let prover = StandInProver::start(&cast.sandbox.path("prover"), cast.sandbox.net()?, "Bearer ".len())?;
    let mut daemons = daemons_with(&cast, &prover).await?;
    let mut ask = private_ask(&cast, PATH, &prover)?;
    let earnest_protocol::requester::Wanted::Page(page) = &mut ask.wanted else { panic!("it asks for a page") };
    page.target = page.target.clone().with_headers(earnest_evidence::Headers::from_lines(["Accept-Language: de"])?);
    assert_eq!((cast.outcome(ask).await?.body(), daemons.pay().await?), (Some(Site::ACCOUNT), Ok(100)));
    assert_eq!(prover.errands()[0]["revealed_headers"]["Accept-Language"], "de");
    Ok(())
}
