//! What fills `templates/survey_report.html`. The template escapes all of it.

use askama::Template;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use earnest_evidence::{Condition, Country, Method, WebClaim};
use earnest_protocol::Hash32;
use itertools::Itertools;

use super::grid::Grid;
use super::proofs::{CellProof, Proofs, Whereabouts};
use crate::evidence::report::page::{EXAMPLE_KEY_WARNING, describe_status, utc};
use crate::{Aspect, ComparedPage, ComparedRow, PageFilter, PageFinding, ProofReport, RowState, Survey};

const STYLE: &str =
    concat!(include_str!("../../../../templates/report.css"), include_str!("../../../../templates/survey_report.css"));
/// The characters of a value that a cell has room for. The proof has all of it.
const MAX_SHOWN_VALUE: usize = 300;
const LOGIN_WARNING: &str = "The pages are behind a login. Each proof holds the site's whole answer, with any cookies \
                             that it set: end that session before you pass this report on.";

#[derive(Template)]
#[template(path = "survey_report.html")]
pub(super) struct SurveyPage<'a> {
    pub survey: &'a Survey,
    pub round: u32,
    pub grid: &'a Grid,
    pub proofs: &'a Proofs,
    /// Whether the checks trusted certificate authorities that the home's owner added.
    pub has_own_roots: bool,
}

/// One line of a proven cell.
struct Fact<'a> {
    name: &'a str,
    text: String,
    is_odd: bool,
}

impl<'a> SurveyPage<'a> {
    pub(super) fn into_report(self) -> ProofReport {
        let commands = self.shown_proofs().map(|proof| proof.command.clone()).collect();
        ProofReport { html: self.to_string(), commands, warnings: self.warnings() }
    }

    fn shown_proofs(&self) -> impl Iterator<Item = &'a CellProof> {
        self.grid.rows().filter(|row| row.state == RowState::Proven).filter_map(|row| self.proofs.by_row.get(&row.row))
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.shown_proofs().any(|proof| proof.has_example_key) {
            warnings.push(EXAMPLE_KEY_WARNING.into());
        }
        if self.shown_proofs().any(|proof| proof.has_login) {
            warnings.push(LOGIN_WARNING.into());
        }
        if self.grid.pending_cells > 0 {
            warnings.push("This round has not been finished, so the table has gaps.".into());
        }
        let missing =
            self.grid.rows().filter(|row| row.state == RowState::Proven).count() - self.shown_proofs().count();
        if missing > 0 {
            let answers = counted(missing, "answer");
            warnings
                .push(format!("There is no proof of {answers}: it has been deleted, or no longer passes its checks."));
        }
        warnings
    }

    fn title(&self) -> String {
        let pages = counted(self.grid.all_pages, "page");
        match &self.survey.places[..] {
            [] => format!("What {pages} answered"),
            [place] => format!("What {pages} answered from {}", place_name(place)),
            places => format!("What {pages} answered from {} places", places.len()),
        }
    }

    /// When the first and the last of the shown answers came.
    fn times(&self) -> Option<(String, String)> {
        let proven = self.grid.rows().filter(|row| row.state == RowState::Proven);
        let (first, last) = proven.filter_map(|row| row.outcome.time).minmax().into_option()?;
        Some((utc(first), utc(last)))
    }

    fn headings(&self) -> Vec<String> {
        if self.survey.places.is_empty() {
            return vec!["Answer".into()];
        }
        self.survey.places.iter().map(|place| place_name(place)).collect()
    }

    /// The style classes by which pages are filtered, each with its label and the number of shown pages that have it.
    fn filters(&self) -> Vec<(&'static str, &'static str, usize)> {
        let count = |class| self.grid.pages.iter().filter(|page| page.classes().contains(&class)).count();
        let filters = [("differs", "Different"), ("failed", "With a failure"), ("changed", "Changed")];
        filters.into_iter().map(|(class, label)| (class, label, count(class))).filter(|filter| filter.2 > 0).collect()
    }

    fn witnesses(&self) -> Vec<&'a str> {
        self.shown_proofs().map(|proof| proof.witness.as_str()).unique().collect()
    }

    fn proof_of(&self, cell: &ComparedRow) -> Option<&'a CellProof> {
        self.proofs.by_row.get(&cell.row.row)
    }

    fn link_to(&self, proof: &CellProof) -> Option<String> {
        match &self.proofs.whereabouts {
            Whereabouts::Embedded(bytes) => {
                let encoded = BASE64_STANDARD.encode(bytes.get(&proof.file_name)?);
                Some(format!("data:application/octet-stream;base64,{encoded}"))
            }
            Whereabouts::Folder(name) => Some(format!("{name}/{}", proof.file_name)),
            Whereabouts::Api => None,
        }
    }

    fn facts(&self, cell: &ComparedRow) -> Vec<Fact<'a>> {
        let outcome = &cell.row.outcome;
        let fact = |name, text, aspect| Fact { name, text, is_odd: cell.odd.contains(&aspect) };
        let mut facts = Vec::new();
        for name in &self.survey.picks {
            let value = outcome.values.get(name).map_or("", String::as_str);
            facts.push(fact(name.as_str(), shortened(value), Aspect::Pick(name.clone())));
        }
        if facts.is_empty() || outcome.status != Some(200) || cell.odd.contains(&Aspect::Status) {
            facts.push(fact(
                "Status",
                outcome.status.as_ref().map(describe_status).unwrap_or_default(),
                Aspect::Status,
            ));
        }
        if self.survey.picks.is_empty() {
            facts.push(fact("Content", format!("{:.8}", outcome.body_sha256.as_deref().unwrap_or("")), Aspect::Body));
        }
        facts
    }

    fn posted(claim: &WebClaim) -> Option<&str> {
        claim.target.as_ref().filter(|target| target.method() == Method::Post).map(|target| target.body())
    }

    fn headers(claim: &WebClaim) -> Vec<String> {
        let headers = claim.target.iter().flat_map(|target| target.headers().iter());
        headers.map(|(name, value)| format!("{name}: {value}")).collect()
    }

    /// The hash by which the page's policy allows its one style sheet.
    fn style_hash(&self) -> String {
        BASE64_STANDARD.encode(Hash32::of(STYLE.as_bytes()).0)
    }

    fn made_at(&self) -> String {
        utc(nostr::Timestamp::now().as_secs())
    }
}

impl ComparedPage {
    fn classes(&self) -> Vec<&'static str> {
        let filters = [PageFilter::Differs, PageFilter::Failed, PageFilter::Changed];
        filters.into_iter().filter(|filter| self.passes(*filter)).map(Into::into).collect()
    }
}

impl ComparedRow {
    /// The time and the Worker's place, as in `2027-01-31 08:00:00 UTC, DE, AS3320`.
    fn circumstances(&self) -> String {
        let outcome = &self.row.outcome;
        let country = outcome.country.map(|country| country.to_string());
        [outcome.time.map(utc), country, outcome.asn.map(|asn| format!("AS{asn}"))].into_iter().flatten().join(", ")
    }

    fn redirected_to(&self) -> Option<String> {
        self.row.outcome.final_url.as_ref().filter(|url| **url != self.row.url).map(|url| shortened(url.as_str()))
    }
}

/// As in `Germany (DE)`. A network keeps its number.
fn place_name(place: &str) -> String {
    let name = place.parse::<Country>().ok().and_then(|country| country.name());
    name.map_or(place.to_owned(), |name| format!("{name} ({place})"))
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(MAX_SHOWN_VALUE) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::surveys::samples::{failed, proven, survey};

    #[test]
    fn what_strangers_wrote_stays_text_and_an_answer_with_no_proof_says_so() {
        let markup = "</td><script>alert(1)</script>";
        let survey = Survey { name: markup.into(), ..survey(&["url"], &["title"], &["DE", "BR"]) };
        let mut refused = failed(2, Some("BR"), markup);
        refused.outcome.reason = Some(markup.into());
        let rows = [proven(1, Some("DE"), &[("title", &markup.repeat(100))]), refused];
        let grid = Grid::new(&survey, rows.into_iter().map(Ok)).unwrap();
        let proofs = Proofs { whereabouts: Whereabouts::Api, by_row: Default::default(), claim: None };
        let report = SurveyPage { survey: &survey, round: 1, grid: &grid, proofs: &proofs, has_own_roots: false };
        let ProofReport { html, warnings, .. } = report.into_report();
        assert!(!html.contains("<script"));
        assert_eq!(html.matches("&#60;script&#62;").count(), 3 + MAX_SHOWN_VALUE / markup.len());
        assert!(html.contains("No proof") && warnings[0].contains("no proof of 1 answer"));
    }
}
