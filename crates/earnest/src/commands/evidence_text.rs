//! How terms and evidence are shown.

use std::path::PathBuf;

use earnest_evidence::photo::PhotoFindings;
use earnest_evidence::{Body, Examination, Failure};
use earnest_net::printable;
use earnest_protocol::BountyId;
use earnest_protocol::message::{Factor, Terms, Visibility};
use serde_json::{Value, json};

use crate::output::{self, Output};

/// One line, so that a stranger's text cannot pass for ours.
fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(&text.split_whitespace().collect::<Vec<_>>().join(" "), usize::MAX))
}

pub fn terms(id: BountyId, terms: &Terms) -> String {
    let mut lines = vec![format!("Bounty {id}")];
    match &terms.tlsn_requirements {
        Some(web) => {
            let privately = if web.domain_hint.is_some() { "… (the rest is private)" } else { "" };
            lines.extend(web.known_target().map(|target| format!("{} {}{privately}", target.method(), target.url())));
            lines.extend(
                web.conditions
                    .iter()
                    .map(|condition| format!("on the condition that {}", printable(&condition.to_string(), 300))),
            );
        }
        None if terms.needs(Factor::C2pa) => {
            lines.push(format!("a photo, signed by its camera: {}", quoted(&terms.description)))
        }
        None => lines.push(format!("a task: {}", quoted(&terms.description))),
    }
    lines.extend(terms.area().map(|area| format!("taken {area}")));
    lines.extend(terms.needs(Factor::Oracle).then(|| "judged by the Oracle's own opinion".to_owned()));
    lines.extend((terms.visibility == Visibility::Public).then(|| "with its evidence made public".to_owned()));
    lines.push(format!("a bid of {} sats at {}", terms.bid(), printable(&terms.mint.to_string(), 200)));
    lines.extend(terms.oracle_ids.iter().map(|oracle| format!("for the Oracle {oracle}")));
    let needed = terms.quorum.min_approvals;
    lines.extend((needed > 1).then(|| format!("of whom {needed} have to approve ({})", terms.escrow_type)));
    lines.join("\n  ")
}

pub fn codes(failures: &[Failure]) -> Vec<&'static str> {
    failures.iter().map(|failure| failure.code().into()).collect()
}

pub fn reasons(failures: &[Failure]) -> Vec<String> {
    failures.iter().map(ToString::to_string).collect()
}

pub fn tell_warnings(warnings: &[String], output: Output) {
    if !warnings.is_empty() {
        output.note(&format!("The Oracle warns: {}.", printable(&warnings.join(", ").replace('_', " "), 400)));
    }
}

pub fn photo(photo: &PhotoFindings) -> String {
    let facts = [
        photo.time.map(|time| format!("taken {}", output::utc(time))),
        photo.gps.map(|place| format!("at {place}")),
        photo.distance_km.map(|km| format!("{km:.2} km from the place asked for")),
        photo.signer.as_ref().map(|signer| format!("signed by {}", quoted(signer))),
    ];
    facts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// A body's text or, if it has none, a line that describes it.
pub fn body(body: &Body) -> String {
    if let Some(text) = body.text() {
        return text.to_owned();
    }
    let size = output::counted(body.bytes().len() as u64, "byte");
    let media_type = body.media_type().unwrap_or("no stated type");
    format!("The answer is not text: {size} of {media_type}, with the SHA-256 {}", body.sha256())
}

/// Adds the fields that describe a site's answer. They are null without one, and `body` also if it is not text.
pub fn add_body(json: &mut Value, body: Option<&Body>) {
    json["body"] = json!(body.and_then(Body::text));
    json["body_size"] = json!(body.map(|body| body.bytes().len()));
    json["body_type"] = json!(body.and_then(Body::media_type));
    json["body_sha256"] = json!(body.map(Body::sha256));
}

/// What a site said, or else what each photo shows of itself and what the Worker wrote.
pub fn answer(found: &Examination) -> String {
    if let Some(proven) = found.proven_body() {
        return body(proven);
    }
    let photos = (1..).zip(&found.photos).map(|(number, findings)| format!("Photo {number}: {}", photo(findings)));
    let notes = found.evidence.notes.iter().flat_map(|notes| notes.lines()).map(|line| format!("> {line}"));
    photos.chain(notes).collect::<Vec<_>>().join("\n")
}

/// Adds the fields that every command gives of evidence. All but `files` are empty unless it is accepted.
pub fn with_evidence(mut json: Value, found: Option<&Examination>, files: &[PathBuf]) -> Value {
    let found = found.filter(|found| found.accepted());
    let (web, photos) = (found.and_then(|found| found.web.as_ref()), found.map_or(&[][..], |found| &found.photos));
    let photo = |photo: &PhotoFindings| json!({ "gps": photo.gps, "distance_km": photo.distance_km, "time": photo.time, "signer": photo.signer });
    add_body(&mut json, found.and_then(Examination::proven_body));
    json["time"] = json!(web.and_then(|web| web.time));
    json["notary_key"] = json!(web.and_then(|web| web.notary_key));
    json["photos"] = photos.iter().map(photo).collect();
    json["distance_km"] = json!(photos.iter().filter_map(|photo| photo.distance_km).reduce(f64::max));
    json["notes"] = json!(found.and_then(|found| found.evidence.notes.as_ref()));
    json["files"] = files.iter().map(|file| file.to_string_lossy()).collect();
    json
}
