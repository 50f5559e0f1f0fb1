//! Showing and saving an answer, which several Oracles may each have seen differently.

use std::path::{Path, PathBuf};

use earnest_evidence::Examination;
use earnest_node::{Answer, Version};
use earnest_protocol::BountyId;
use serde_json::{Value, json};

use super::{evidence_text, saving};
use crate::failure::Failure;
use crate::output::Output;

pub struct Shown<'a> {
    answer: &'a Answer,
    /// For each version.
    files: Vec<Vec<PathBuf>>,
}

impl<'a> Shown<'a> {
    pub fn unsaved(answer: &'a Answer) -> Self {
        Self { answer, files: vec![Vec::new(); answer.versions.len()] }
    }

    pub fn saved(answer: &'a Answer, id: BountyId, folder: &Path) -> Result<Self, Failure> {
        // Only what is proven gets the plain name.
        let save = |version: &Version| match answer.proven().is_some_and(|proven| std::ptr::eq(proven, &version.found))
        {
            true => saving::save(&version.found, &id.to_string(), folder),
            false => saving::save(&version.found, &format!("{id}.by-{:.8}", version.oracles[0].to_hex()), folder),
        };
        Ok(Self { answer, files: answer.versions.iter().map(save).collect::<Result<_, _>>()? })
    }

    fn versions(&self) -> impl Iterator<Item = (&Version, &Vec<PathBuf>)> {
        self.answer.versions.iter().zip(&self.files)
    }

    /// Whether there is more to say than [`Answer::proven`].
    fn is_in_doubt(&self) -> bool {
        self.answer.differs() || (self.answer.needed > 1 && self.answer.proven().is_none())
    }

    pub fn tell_files(&self, output: Output) {
        for (version, files) in self.versions() {
            let doubt = if self.answer.is_agreed(version) { "" } else { ", which is not the agreed answer" };
            files.iter().for_each(|file| output.note(&format!("Saved {}{doubt}", file.display())));
            if let Some((file, notary)) = files.first().zip(version.found.web.as_ref().and_then(|web| web.notary_key)) {
                output.note(&format!(
                    "Anyone can check it: earnest proof verify {} --notary-key {notary}",
                    file.display()
                ));
            }
        }
    }

    pub fn tell_doubts(&self, output: Output) {
        let (needed, had) =
            (self.answer.needed, self.versions().map(|(version, _)| version.oracles.len()).sum::<usize>());
        match self.answer.proven() {
            Some(_) if self.answer.differs() => output
                .tell(&format!("The Oracles' evidence differs. This is the version that {needed} or more agree on.")),
            None if self.answer.differs() => output.tell(&format!(
                "The Oracles' evidence differs, and no version has both {needed} Oracles and more than any other. A site \
                 may answer each request differently, or an Oracle may lie."
            )),
            None if (1..needed).contains(&had) => {
                output.tell(&format!("The evidence of only {had} of the {needed} Oracles that it takes has arrived."))
            }
            _ => {}
        }
    }

    pub fn add_to(&self, json: Value) -> Value {
        let version = |(version, files): (&Version, &Vec<PathBuf>)| {
            let (oracles, found) = (&version.oracles, &version.found);
            let json = json!({ "oracles": oracles, "accepted": found.accepted(), "failures": evidence_text::codes(&found.failures) });
            evidence_text::with_evidence(json, Some(found), files)
        };
        let agreed =
            self.versions().filter(|(version, _)| self.answer.is_agreed(version)).flat_map(|(_, files)| files.clone());
        let mut json = evidence_text::with_evidence(json, self.answer.proven(), &agreed.collect::<Vec<_>>());
        let agreed = self.answer.versions.iter().find(|version| self.answer.is_agreed(version));
        json["checked_at"] = json!(agreed.and_then(|version| version.checked_at));
        json["differs"] = self.answer.differs().into();
        json["versions"] = self.versions().filter(|_| self.is_in_doubt()).map(version).collect();
        json
    }

    /// The agreed answer or, if there is none, each version with its lines marked, so that none can forge a heading.
    pub fn text(&self) -> String {
        let under_heading = |version: &Version| {
            let oracles: Vec<_> = version.oracles.iter().map(ToString::to_string).collect();
            let lines: String =
                evidence_text::answer(&version.found).lines().map(|line| format!("\n| {line}")).collect();
            format!("Approved by {}:{lines}", oracles.join(" and "))
        };
        let passing = self.answer.versions.iter().filter(|version| version.found.accepted());
        let all = || passing.map(under_heading).collect::<Vec<_>>().join("\n\n");
        self.answer.proven().map_or_else(all, evidence_text::answer)
    }

    /// Those that fail our own check.
    pub fn failing(&self) -> impl Iterator<Item = &Examination> {
        self.answer.versions.iter().map(|version| &version.found).filter(|found| !found.accepted())
    }
}
