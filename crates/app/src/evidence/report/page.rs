//! What fills `templates/report.html`. The template escapes all of it.

use askama::Template;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use earnest_evidence::{Body, Condition, Findings, Format, Method, Pick, WebClaim};
use earnest_protocol::Hash32;
use itertools::Itertools;

use super::ProofReport;
use super::command::verify_command;
use crate::BountyId;
use crate::spreadsheet::rfc3339;

const STYLE: &str = include_str!("../../../templates/report.css");
/// A browser takes long to lay out more. The embedded proof has the whole answer.
const MAX_SHOWN_TEXT: usize = 200_000;

pub(super) const EXAMPLE_KEY_WARNING: &str =
    "This report proves nothing: its notary key is TLSNotary's example, with which anyone can sign anything.";
const LOGIN_WARNING: &str = "The page is behind a login. The embedded proof holds the site's whole answer, with any \
                             cookies that it set: end that session before you pass this report on.";

#[derive(Template)]
#[template(path = "report.html")]
pub(super) struct Page<'a> {
    /// At least one. They agree on the status and the values, and the page shows the answer of the first.
    testimonies: Vec<Testimony<'a>>,
    first: Testimony<'a>,
    bounty: Option<BountyNote<'a>>,
    /// Whether the checks trusted certificate authorities that the home's owner added.
    has_own_roots: bool,
    made_at: String,
}

/// One proof that has passed the checks of its claim.
#[derive(Clone, Copy)]
pub(super) struct Testimony<'a> {
    pub proof: &'a [u8],
    pub claim: &'a WebClaim,
    pub found: &'a Findings,
}

/// What only the Requester's records say, and no proof.
pub(super) struct BountyNote<'a> {
    pub id: BountyId,
    pub description: &'a str,
    /// How many Oracles approved another answer, or one that fails its checks.
    pub dissenting: usize,
}

struct PickedValue<'a> {
    pick: &'a Pick,
    text: &'a str,
}

impl<'a> Page<'a> {
    /// `None` if there is no testimony.
    pub(super) fn new(
        testimonies: Vec<Testimony<'a>>,
        bounty: Option<BountyNote<'a>>,
        has_own_roots: bool,
    ) -> Option<Self> {
        // Several Oracles may have approved proofs of one outside notary, which is then the only witness.
        let testimonies: Vec<_> =
            testimonies.into_iter().unique_by(|one| one.found.notary_key.map(|key| key.to_string())).collect();
        let first = *testimonies.first()?;
        Some(Self { testimonies, first, bounty, has_own_roots, made_at: utc(nostr::Timestamp::now().as_secs()) })
    }

    pub(super) fn into_report(self) -> ProofReport {
        let commands = self.testimonies.iter().map(Testimony::command).collect();
        ProofReport { html: self.to_string(), commands, warnings: self.warnings() }
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.has_example_key() {
            warnings.push(EXAMPLE_KEY_WARNING.into());
        }
        if !self.first.found.secret_headers.is_empty() {
            warnings.push(LOGIN_WARNING.into());
        }
        warnings
    }

    /// The site that gave the last answer, or the one that was asked if the witnesses were led to different sites.
    fn site(&self) -> &str {
        let is_agreed = self.testimonies.iter().all(|other| other.found.server_name == self.first.found.server_name);
        match &self.first.claim.target {
            Some(target) if !is_agreed => target.server_name(),
            _ => self.first.found.server_name.as_deref().unwrap_or_default(),
        }
    }

    fn has_example_key(&self) -> bool {
        self.testimonies.iter().any(|testimony| testimony.found.notary_key.is_some_and(|key| key.is_well_known()))
    }

    fn has_a_place(&self) -> bool {
        self.testimonies.iter().any(|testimony| testimony.found.place.is_some())
    }

    /// The hash by which the page's policy allows its one style sheet.
    fn style_hash(&self) -> String {
        BASE64_STANDARD.encode(Hash32::of(STYLE.as_bytes()).0)
    }

    fn values(&self) -> Vec<PickedValue<'a>> {
        let picks = self.first.claim.conditions.iter().filter_map(Condition::as_pick);
        picks.filter_map(|pick| Some(PickedValue { pick, text: self.first.found.values.get(&pick.name)? })).collect()
    }

    fn other_conditions(&self) -> Vec<&'a Condition> {
        self.first.claim.conditions.iter().filter(|condition| condition.as_pick().is_none()).collect()
    }

    fn posted(&self) -> Option<&'a str> {
        let target = self.first.claim.target.as_ref()?;
        (target.method() == Method::Post).then(|| target.body())
    }

    /// Whether the request had a body that nobody compared with anything.
    fn is_post_unchecked(&self) -> bool {
        self.first.claim.target.is_none() && !self.first.request().starts_with("GET ")
    }

    fn shown_text(&self) -> Option<&'a str> {
        let text = self.first.found.body.as_ref().and_then(Body::text)?;
        Some(&text[..text.floor_char_boundary(MAX_SHOWN_TEXT)])
    }

    fn is_text_cut(&self) -> bool {
        self.first.found.body.as_ref().and_then(Body::text).is_some_and(|text| text.len() > MAX_SHOWN_TEXT)
    }
}

/// An accepted proof has all the findings that these read.
impl Testimony<'_> {
    fn request(&self) -> &str {
        self.found.request.as_deref().unwrap_or_default()
    }

    fn time(&self) -> String {
        self.found.time.map(utc).unwrap_or_default()
    }

    /// The Worker's place in words, as in `Germany (DE), in the network AS3320`.
    fn place(&self) -> Option<String> {
        let place = self.found.place?;
        let country = place.country.map(|code| code.name().map_or(code.to_string(), |name| format!("{name} ({code})")));
        let network = place.asn.map(|asn| format!("the network AS{asn}"));
        Some(country.into_iter().chain(network).join(", in "))
    }

    /// The last status with its usual meaning, as in `451 Unavailable For Legal Reasons`.
    fn status(&self) -> String {
        self.found.status.map(|status| describe_status(&status)).unwrap_or_default()
    }

    fn format(&self) -> Format {
        self.found.format.unwrap_or_default()
    }

    fn sha256(&self) -> String {
        hex::encode(Hash32::of(self.proof).0)
    }

    fn file_name(&self) -> String {
        format!("proof-{:.8}.{}", self.sha256(), self.format().extension())
    }

    fn base64(&self) -> String {
        BASE64_STANDARD.encode(self.proof)
    }

    fn command(&self) -> String {
        verify_command(&self.file_name(), self.claim, self.found)
    }
}

pub(super) fn describe_status(status: &u16) -> String {
    let meaning = http::StatusCode::from_u16(*status).ok().and_then(|status| status.canonical_reason());
    meaning.map_or(status.to_string(), |meaning| format!("{status} {meaning}"))
}

pub(super) fn utc(unix_seconds: u64) -> String {
    rfc3339(unix_seconds).replace('T', " ").replace('Z', " UTC")
}

#[cfg(test)]
mod tests {
    use super::*;

    const EXAMPLE_KEY: &str = "031b84c5567b126440995d3ed5aaba0565d71e1834604819ff9c17f5e9d5dd078f";

    fn report(found: &[Findings]) -> ProofReport {
        let claim = WebClaim::default();
        let testimonies = found.iter().map(|found| Testimony { proof: b"proof", claim: &claim, found });
        Page::new(testimonies.collect(), None, false).unwrap().into_report()
    }

    #[test]
    fn the_example_key_and_a_login_are_warned_of_before_all_else() {
        let example = Findings { notary_key: Some(EXAMPLE_KEY.parse().unwrap()), ..Findings::default() };
        let login = Findings { secret_headers: vec!["cookie".into()], ..Findings::default() };
        for (found, warning) in [(example, "proves nothing"), (login, "behind a login")] {
            let report = report(&[found]);
            assert!(report.warnings[0].contains(warning));
            assert!(report.html.split_once("<h1>").unwrap().0.contains(warning));
        }
    }

    #[test]
    fn two_proofs_of_one_notary_are_one_witness() {
        let found = Findings { notary_key: Some(EXAMPLE_KEY.parse().unwrap()), ..Findings::default() };
        assert_eq!(report(&[found.clone(), found]).commands.len(), 1);
    }

    #[test]
    fn limit_only_the_start_of_a_long_answer_is_shown() {
        let body = Body::new("€".repeat(MAX_SHOWN_TEXT).into(), Some("text/plain"));
        let html = report(&[Findings { body: Some(body), ..Findings::default() }]).html;
        assert_eq!(html.matches('€').count(), MAX_SHOWN_TEXT / 3);
        assert!(html.contains("only the start is shown"));
    }
}
