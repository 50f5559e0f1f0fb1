//! Terms and evidence as text for a terminal.

use std::path::Path;

use earnest_app::{Answer, Body, BodyFacts, BountyTerms, CheckedVersion, Content, Factor, Home, PageFacts, PhotoFacts};
use earnest_app::{Statuses, Values, Visibility, printable, shell_word};
use itertools::Itertools;
use url::Url;

use crate::output::{self, Output};

/// A stranger's text in quotes and on one line, so that it cannot pass for ours.
fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(&text.split_whitespace().join(" "), usize::MAX))
}

pub fn terms(terms: &BountyTerms) -> String {
    let mut lines = vec![format!("Bounty {}", terms.query_id)];
    if let Some((method, url)) = terms.method.zip(terms.private_url.as_ref()) {
        lines.push(format!("{method} {url} (private: only its site was published)"));
    } else if let Some((method, url)) = terms.method.zip(terms.asked_url.as_ref()) {
        lines.push(format!("{method} {url}{}", if terms.private { "… (the rest is private)" } else { "" }));
    } else if terms.pages.is_some() {
        lines.push(format!("{}, whose answers are in its survey", quoted(&terms.description)));
    } else if terms.factors.contains(&Factor::C2pa) {
        lines.push(format!("a photo, signed by its camera: {}", quoted(&terms.description)));
    } else {
        lines.push(format!("a task: {}", quoted(&terms.description)));
    }
    lines.extend(terms.request_headers.iter().map(|header| format!("with the header {}", printable(header, 300))));
    if !terms.from.is_empty() {
        lines.push(format!("from {}", terms.from.join(" or ")));
    }
    if terms.login {
        lines.push("with secret headers, which only the Oracle gets".into());
    }
    if let Some(statuses) = &terms.statuses
        && *statuses != Statuses::default().to_string()
    {
        lines.push(format!("answered with the status {statuses}"));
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

/// A line for each redirect, and one for the answer at `url`.
pub fn hops(url: &Url, page: &PageFacts) -> Vec<String> {
    let redirects = page.redirects.iter().map(|hop| format!("Redirect {} from {}", hop.status, hop.url));
    redirects.chain(page.status.map(|status| format!("Status   {status} from {url}"))).collect()
}

/// A line for the place of the Worker's address, if the proof has it.
pub fn place(page: &PageFacts) -> Option<String> {
    page.place.map(|place| format!("Place    {place}"))
}

/// Each value after its name, and on one line, so that none can pass for another.
pub fn named_values(values: &Values) -> impl Iterator<Item = String> {
    let on_one_line = |value: &str| printable(&value.replace(['\r', '\n', '\t'], " "), usize::MAX);
    values.iter().map(move |(name, value)| format!("{name}: {}", on_one_line(value)))
}

pub fn size_and_type(size: usize, facts: &BodyFacts) -> String {
    let media_type = printable(facts.body_type.as_deref().unwrap_or("no stated type"), 100);
    format!("{} of {media_type}", output::counted(size as u64, "byte"))
}

/// A site's answer: its one picked value, a line for each of several, its text, or else a line that describes it.
pub fn page(values: &Values, body: &Body) -> Option<String> {
    match values.len() {
        0 => {}
        1 => return values.values().next().cloned(),
        _ => return Some(named_values(values).join("\n")),
    }
    if body.text.is_some() {
        return body.text.clone();
    }
    let size_and_type = size_and_type(body.facts.body_size?, &body.facts);
    let hash = body.facts.body_sha256.as_ref()?;
    Some(format!("The answer is not text: {size_and_type}, with the SHA-256 {hash}"))
}

/// What a site said, or else what each photo shows of itself and what the Worker wrote.
pub fn content(content: &Content) -> String {
    if let Some(text) = page(&content.page.values, &content.body) {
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

/// Gives the status and the way to the answer, unless that was a plain 200, and the Worker's place.
pub fn tell_hops(answer: &Answer, terms: &BountyTerms, output: Output) {
    let page = &answer.agreed.page;
    if let Some(url) = answer.agreed.url.as_ref().or(terms.url.as_ref())
        && (page.status != Some(200) || !page.redirects.is_empty())
    {
        hops(url, page).iter().for_each(|line| output.note(line));
    }
    if let Some(line) = place(page) {
        output.note(&line);
    }
}

/// Names the files that were saved, and says how anyone can check a page's proof.
pub fn tell_files(answer: &Answer, terms: &BountyTerms, home: &Home, output: Output) {
    for version in &answer.evidence {
        let doubt = if version.agreed { "" } else { ", which is not the agreed answer" };
        for file in &version.saved {
            output.note(&format!("Saved {}{doubt}", file.display()));
        }
        if let Some(command) = command_to_verify(version, terms, home) {
            output.note(&format!("Anyone can check it: {command}"));
        }
    }
}

/// The command that accepts a saved proof and shows its values, quoted for a shell.
fn command_to_verify(version: &CheckedVersion, terms: &BountyTerms, home: &Home) -> Option<String> {
    let mut words = vec![as_argument(version.saved_proof.as_ref()?)];
    words.extend(match &version.notary_of {
        Some(oracle) => ["--oracle".into(), oracle.clone()],
        None => ["--notary-key".into(), version.notary_key.clone()?],
    });
    if let Some(status) = version.page.status
        && !Statuses::default().contains(status)
    {
        words.extend(["--status".into(), status.to_string()]);
    }
    if !terms.from.is_empty() {
        words.extend(["--from".into(), terms.from.join(",")]);
    }
    for pick in &terms.picks {
        words.extend(["--pick".into(), pick.clone()]);
    }
    if let Some(roots) = home.ca_file() {
        words.extend(["--ca".into(), as_argument(roots)]);
    }
    Some(format!("earnest proof verify {}", words.iter().map(|word| shell_word(word)).join(" ")))
}

/// A path in a form that cannot be taken for a flag.
fn as_argument(path: &Path) -> String {
    let text = path.display().to_string();
    if text.starts_with('-') { format!("./{text}") } else { text }
}
