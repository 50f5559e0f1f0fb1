//! From a result to a judgement: the checks first, then the operator's program, then the operator.

use std::time::Duration;

use earnest_evidence::Examination;
use earnest_protocol::message::{Factor, Judgement};
use earnest_protocol::oracle::{Oracle, Outcome};
use earnest_protocol::{Machine, Party, Reason};
use serde::Deserialize;
use serde_json::json;

use super::{OracleEngine, blobs};
use crate::{Error, Node, Program, Result};

const PROGRAM_TIME: Duration = Duration::from_secs(120);
/// How often a failing program is retried before an operator who attends takes over.
const PROGRAM_RETRIES: u32 = 2;
const MAX_REPLY: usize = 64 << 10;
const MAX_WARNINGS: usize = 8;
const MAX_CODE: usize = 40;

/// What the operator's program prints.
#[derive(Deserialize)]
struct ProgramReply {
    /// Null leaves it to the operator. It may not be left out, so that no other JSON is taken for an answer.
    #[serde(deserialize_with = "Option::deserialize")]
    approve: Option<bool>,
    warnings: Option<Vec<String>>,
}

/// Judges the stored result. The terms come from the stored request and selection, never from the result.
pub async fn judge(engine: &OracleEngine, oracle: &Oracle, earlier_faults: u32) -> Result<Outcome> {
    let node = &engine.node;
    let options = &engine.role.options;
    let terms = &oracle.request().terms;
    let result = oracle.accepted().and_then(|accepted| accepted.result()).ok_or_else(Error::withdrawn)?;
    if terms.needs(Factor::C2pa) && node.settings.trust_list.is_empty() {
        return Err(Error::Delayed("its photos cannot be judged without a trust list".into()));
    }
    // Kept before an approval, so that the Requester can have them whatever the Worker deletes.
    blobs::make_room(engine, oracle.id(), &result)?;
    match node.keep_blobs(oracle, &result, &[]).await {
        Err(Error::UnusableEvidence(reason)) => return Ok(Outcome::Judged(Judgement::failing(reason))),
        kept => kept?,
    }
    // Slow programs have a queue of their own, and wait in it before their evidence is in memory.
    let needs_program = options.judge.is_some() && (terms.needs(Factor::Oracle) || terms.needs(Factor::AiCheck));
    let _turn = if needs_program { &engine.role.consultations } else { &engine.role.judgements }.acquire().await;
    let Some(found) = node.examine_result(oracle).await? else {
        return Ok(Outcome::Judged(Judgement::failing(Reason::BlobUndecryptable)));
    };
    if !found.accepted() {
        let mut failures: Vec<_> = found.failures.iter().map(|failure| failure.code().into()).collect();
        failures.dedup();
        return Ok(Outcome::Judged(Judgement { failures, warnings: Vec::new() }));
    }

    let approve = if terms.needs(Factor::Oracle) { None } else { Some(true) };
    let mut reply = ProgramReply { approve, warnings: None };
    if let Some(program) = &options.judge
        && terms.needs(Factor::Oracle)
    {
        match consult(program, Factor::Oracle, oracle, &found).await {
            Ok(given) => reply = given,
            Err(error) if options.is_attended && earlier_faults >= PROGRAM_RETRIES => tracing::warn!("{error}"),
            Err(error) => return Err(error),
        }
    }
    let mut warnings = reply.warnings.unwrap_or_default();
    if terms.needs(Factor::AiCheck) {
        warnings.extend(advice(options.judge.as_ref(), oracle, &found).await);
    }
    let warnings = warnings.into_iter().take(MAX_WARNINGS).map(as_code).collect();
    Ok(match reply.approve {
        Some(approves) => Outcome::Judged(Judgement::of_description(approves, warnings)),
        None => Outcome::Referred(warnings),
    })
}

/// The warnings of the advisory check. Its failure is one too, as advice must not hold the pay up.
async fn advice(program: Option<&Program>, oracle: &Oracle, found: &Examination) -> Vec<String> {
    let failed = || vec!["ai_check_failed".to_owned()];
    let Some(program) = program else { return failed() };
    match consult(program, Factor::AiCheck, oracle, found).await {
        Ok(reply) => {
            let mut warnings = reply.warnings.unwrap_or_default();
            if reply.approve == Some(false) {
                warnings.insert(0, "ai_check_doubts".to_owned());
            }
            warnings
        }
        Err(error) => {
            tracing::warn!("{error}");
            failed()
        }
    }
}

/// Verdicts are public, so whatever is more than a code is not passed on.
fn as_code(text: String) -> String {
    let is_code =
        (1..=MAX_CODE).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    if is_code { text } else { "unspecified".into() }
}

async fn consult(program: &Program, factor: Factor, oracle: &Oracle, found: &Examination) -> Result<ProgramReply> {
    let failed = |why: &dyn std::fmt::Display| Error::Delayed(format!("the judge's command {why}"));
    let no_files = |error: std::io::Error| failed(&format!("cannot be handed the files: {error}"));
    let folder = tempfile::tempdir().map_err(no_files)?;
    let mut files = Vec::new();
    let mut hand_over = |file_name: String, name: Option<String>, media_type: &str, bytes: &[u8]| -> Result<()> {
        let path = folder.path().join(file_name);
        std::io::Write::write_all(&mut earnest_store::open_private_file(&path)?, bytes).map_err(no_files)?;
        files.push(json!({ "path": path.to_string_lossy(), "name": name, "mime_type": media_type }));
        Ok(())
    };
    for (number, file) in (1..).zip(&found.evidence.files) {
        hand_over(format!("{number}.{}", file.extension()), file.safe_name(), &file.media_type, &file.bytes)?;
    }
    if let Some(body) = found.proven_body()
        && body.text().is_none()
    {
        let media_type = body.media_type().unwrap_or("application/octet-stream");
        hand_over(format!("body.{}", body.extension()), None, media_type, body.bytes())?;
    }
    let question = json!({
        "version": 1,
        "factor": factor,
        "query_id": oracle.id(),
        "description": oracle.request().terms.description,
        "notes": found.evidence.notes,
        "body": found.body(),
        "files": files,
    });
    let reply = program.run(&question, MAX_REPLY, PROGRAM_TIME).await.map_err(|error| failed(&error))?;
    serde_json::from_slice(&reply)
        .map_err(|_| failed(&"did not print JSON with `approve`, and `warnings` as a list of texts if any"))
}

impl Node {
    /// Checks the evidence of the stored result. `None` if a blob cannot be decrypted.
    pub(super) async fn examine_result(&self, oracle: &Oracle) -> Result<Option<Examination>> {
        let accepted = oracle.accepted().ok_or_else(Error::withdrawn)?;
        let result = accepted.result().ok_or_else(Error::withdrawn)?;
        let answer_key = accepted.sealed.answer_key(oracle.request(), &self.identity);
        let claim = oracle.claim(self.settings.timing).ok_or_else(Error::withdrawn)?;
        match self.kept_evidence::<Oracle>(oracle.id(), &result, answer_key)? {
            Some(evidence) => self.examiner.examine(claim, evidence).await.map(Some),
            None => Ok(None),
        }
    }
}
