//! Terms and evidence as text for a terminal.

use earnest_app::{Answer, Body, BountyTerms, Content, Factor, PhotoFacts, Visibility, printable};
use itertools::Itertools;

use crate::output::{self, Output};

/// A stranger's text in quotes and on one line, so that it cannot pass for ours.
fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(&text.split_whitespace().join(" "), usize::MAX))
}

pub fn terms(terms: &BountyTerms) -> String {
    let mut lines = vec![format!("Bounty {}", terms.query_id)];
    if let Some((method, url)) = terms.method.zip(terms.url.as_ref()) {
        lines.push(format!("{method} {url}{}", if terms.private { "… (the rest is private)" } else { "" }));
    } else if terms.factors.contains(&Factor::C2pa) {
        lines.push(format!("a photo, signed by its camera: {}", quoted(&terms.description)));
    } else {
        lines.push(format!("a task: {}", quoted(&terms.description)));
    }
    for condition in &terms.conditions {
        lines.push(format!("on the condition that {}", printable(condition, 300)));
    }
    if let Some((place, km)) = terms.near.zip(terms.within_km) {
        lines.push(format!("taken within {km} km of {place}"));
    }
    if terms.factors.contains(&Factor::Oracle) {
        lines.push("judged by the Oracle's own opinion".into());
    }
    if terms.visibility == Visibility::Public {
        lines.push("with its evidence made public".into());
    }
    lines.push(format!("a bid of {} sats at {}", terms.bid, printable(&terms.mint, 200)));
    lines.extend(terms.oracle_ids.iter().map(|oracle| format!("for the Oracle {oracle}")));
    if terms.quorum > 1 {
        lines.push(format!("of whom {} have to approve ({})", terms.quorum, terms.escrow_type));
    }
    lines.join("\n  ")
}

pub fn photo(photo: &PhotoFacts) -> String {
    let facts = [
        photo.time.map(|time| format!("taken {}", output::utc(time))),
        photo.gps.map(|place| format!("at {place}")),
        photo.distance_km.map(|km| format!("{km:.2} km from the place asked for")),
        photo.signer.as_ref().map(|signer| format!("signed by {}", quoted(signer))),
    ];
    facts.into_iter().flatten().join(", ")
}

/// A site's answer as its text or, if it has none, as a line that describes it.
pub fn body(body: &Body) -> Option<String> {
    if body.text.is_some() {
        return body.text.clone();
    }
    let size = output::counted(body.facts.body_size? as u64, "byte");
    let media_type = body.facts.body_type.as_deref().unwrap_or("no stated type");
    let hash = body.facts.body_sha256.as_ref()?;
    Some(format!("The answer is not text: {size} of {media_type}, with the SHA-256 {hash}"))
}

/// What a site said, or else what each photo shows of itself and what the Worker wrote.
pub fn content(content: &Content) -> String {
    if let Some(text) = body(&content.body) {
        return text;
    }
    let photos = (1..).zip(&content.photos).map(|(number, facts)| format!("Photo {number}: {}", photo(facts)));
    let notes = content.notes.iter().flat_map(|notes| notes.lines()).map(|line| format!("> {line}"));
    photos.chain(notes).join("\n")
}

/// The agreed answer or, if there is none, each version with its lines marked, so that none can forge a heading.
pub fn answer(answer: &Answer) -> String {
    if answer.proven {
        return content(&answer.agreed);
    }
    let mut versions = Vec::new();
    for version in answer.versions.iter().filter(|version| version.accepted) {
        let lines: String = content(&version.content).lines().map(|line| format!("\n| {line}")).collect();
        versions.push(format!("Approved by {}:{lines}", version.oracles.join(" and ")));
    }
    versions.join("\n\n")
}

pub fn tell_warnings(warnings: &[String], output: Output) {
    if !warnings.is_empty() {
        output.note(&format!("The Oracle warns: {}.", printable(&warnings.join(", ").replace('_', " "), 400)));
    }
}

/// Says so if the Oracles' evidence differs, or too little of it has arrived.
pub fn tell_doubts(answer: &Answer, output: Output) {
    let needed = answer.needed;
    let had: usize = answer.evidence.iter().map(|version| version.oracles.len()).sum();
    if answer.differs && answer.proven {
        output.tell(&format!("The Oracles' evidence differs. This is the version that {needed} or more agree on."));
    } else if answer.differs {
        output.tell(&format!(
            "The Oracles' evidence differs, and no version has both {needed} Oracles and more than any other. A site may \
             answer each request differently, or an Oracle may lie."
        ));
    } else if (1..needed).contains(&had) {
        output.tell(&format!("The evidence of only {had} of the {needed} Oracles that it takes has arrived."));
    }
}

/// Names the files that were saved, and says how anyone can check a presentation.
pub fn tell_files(answer: &Answer, output: Output) {
    for version in &answer.evidence {
        let doubt = if version.agreed { "" } else { ", which is not the agreed answer" };
        for file in &version.saved {
            output.note(&format!("Saved {}{doubt}", file.display()));
        }
        let presentation = version.saved.iter().find(|file| file.extension().is_some_and(|ending| ending == "tlsn"));
        if let Some((file, notary)) = presentation.zip(version.notary_key.as_ref()) {
            output.note(&format!("Anyone can check it: earnest proof verify {} --notary-key {notary}", file.display()));
        }
    }
}
