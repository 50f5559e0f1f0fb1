//! What was checked of some evidence, point by point, for people.

use serde::Serialize;

use crate::{Claim, Examination, Failure};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
pub struct Check {
    pub claim: String,
    pub outcome: CheckOutcome,
    /// Why the check failed.
    pub reasons: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CheckOutcome {
    Passed,
    Failed,
    /// The claim was not checked here, or it rests on a check that failed.
    NotShown,
}

const PRESENT: &str = "The evidence is of the kind that was asked for";
const VALID: &str = "The proof's signatures and the site's certificate are valid";
const NOTARY: &str = "It is signed by the agreed notary";
const FROM: &str = "The Worker has an address in a place that was asked for";
const SERVER: &str = "It is from the site that was asked";
const REQUEST: &str = "The request is the one that was asked for";
const REDIRECTS: &str = "Each redirect is proven, and leads to the next request";
const RESPONSE: &str = "The answer is whole, with nothing in it hidden";
const STATUS: &str = "The site answered with a status that counts";
const MANIFEST: &str = "The camera's signature is valid, and covers the picture";
const SIGNER: &str = "The camera is on the trust list";
const CAPTURE: &str = "It is a capture, neither generated nor edited";
const PLACE: &str = "It was taken at the place that was asked for";
const TIME: &str = "It was made after the Worker was hired, and in time";
const CHALLENGE: &str = "It holds this bounty's challenge";

fn condition_is_met(condition: &crate::Condition) -> String {
    format!("It meets the condition that {condition}")
}

/// The claim that a failure refutes.
fn refuted_by(failure: &Failure) -> String {
    use Failure::*;
    let claim = match failure {
        MissingEvidence | UnexpectedAttachment => PRESENT,
        InvalidPresentation(_) | OlderLayout(_) => VALID,
        UnknownNotary(_) | UnknownOracle(_) => NOTARY,
        WrongPlace(_) | UnknownPlace => FROM,
        NoIdentity | WrongServer | WrongHost => SERVER,
        NoTranscript | MalformedRequest(_) | HiddenRequest(_) | MisleadingHeader(_) => REQUEST,
        WrongMethod | WrongPath | WrongBody | WrongHeader(_) => REQUEST,
        BadRedirect(_) | TooManyRedirects | WrongHop | UnwantedRedirect => REDIRECTS,
        MalformedResponse(_) | HiddenResponse | TruncatedResponse | UnframedResponse => RESPONSE,
        ExtraResponse | ResponseTooLarge => RESPONSE,
        BadStatus(_) => STATUS,
        NotJson => "The answer is JSON",
        ConditionUnmet(condition) => return condition_is_met(condition),
        UnusablePick { pick, .. } => return condition_is_met(&crate::Condition::Pick(pick.clone())),
        NotAnImage | BrokenImage | ImageTooLarge | NoManifest | RemoteManifest => MANIFEST,
        InvalidManifest(_) | PictureNotCovered => MANIFEST,
        UntrustedSigner | UnknownCamera => SIGNER,
        Generated | NotACapture => CAPTURE,
        NoSignedPlace | MockedLocation | TooFar { .. } => PLACE,
        OutOfTime(_) | NoSignedTime => TIME,
        WrongChallenge | NoChallenge => CHALLENGE,
    };
    claim.to_owned()
}

impl Claim {
    /// One check for each part of the claim, and one for any other failure. Without a trust list, `found` says nothing
    /// of the signer.
    pub fn checklist(&self, found: &Examination, has_trust_list: bool) -> Vec<Check> {
        let mut claims = self.parts(found);
        for claim in found.failures.iter().map(refuted_by) {
            if !claims.contains(&claim) {
                claims.push(claim);
            }
        }
        let check = |claim: String| {
            let failures = found.failures.iter().filter(|failure| refuted_by(failure) == claim);
            let reasons: Vec<_> = failures.map(ToString::to_string).collect();
            let outcome = match reasons[..] {
                [_, ..] => CheckOutcome::Failed,
                [] if found.accepted() && (has_trust_list || claim != SIGNER) => CheckOutcome::Passed,
                [] => CheckOutcome::NotShown,
            };
            Check { claim, outcome, reasons }
        };
        claims.into_iter().map(check).collect()
    }

    /// What the claim asserts, in the order in which it is shown.
    fn parts(&self, found: &Examination) -> Vec<String> {
        let possible: &[&str] = match self {
            Self::Web(_) => &[VALID, NOTARY, FROM, SERVER, REQUEST, REDIRECTS, CHALLENGE, TIME, RESPONSE, STATUS],
            Self::Photos(_) => &[MANIFEST, SIGNER, CAPTURE, PLACE, TIME, CHALLENGE],
            Self::Task => &[PRESENT],
        };
        let is_asked = |part: &str| match (self, part) {
            (Self::Web(web), FROM) => !web.from.is_anywhere(),
            (Self::Web(web), REQUEST) => web.target.is_some(),
            (_, REDIRECTS) => found.web.as_ref().is_some_and(|web| !web.redirects.is_empty()),
            (Self::Web(web), CHALLENGE) => web.challenge.is_some(),
            (Self::Web(web), TIME) => web.time.is_some(),
            (Self::Photos(photo), CAPTURE) => photo.is_about_the_capture(),
            (Self::Photos(photo), PLACE) => photo.area.is_some(),
            (Self::Photos(photo), TIME) => photo.time.is_some(),
            (Self::Photos(photo), CHALLENGE) => photo.challenge.is_some(),
            _ => true,
        };
        let conditions = if let Self::Web(web) = self { &web.conditions[..] } else { &[] };
        let asked = possible.iter().filter(|part| is_asked(part)).map(ToString::to_string);
        asked.chain(conditions.iter().map(condition_is_met)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::photo::PhotoClaim;

    #[test]
    fn only_accepted_evidence_passes_a_check_and_a_signer_only_under_a_trust_list() {
        let claim = Claim::Photos(PhotoClaim { area: None, time: Some(0..=9), challenge: None });
        let outcomes = |failures, has_trust_list| {
            let found = Examination { evidence: Default::default(), web: None, photos: Vec::new(), failures };
            Vec::from_iter(claim.checklist(&found, has_trust_list).into_iter().map(|check| check.outcome))
        };
        use CheckOutcome::*;
        assert_eq!(outcomes(vec![], true), [Passed; 4]);
        assert_eq!(outcomes(vec![], false), [Passed, NotShown, Passed, Passed]);
        assert_eq!(outcomes(vec![Failure::OutOfTime(10)], true), [NotShown, NotShown, NotShown, Failed]);
        assert_eq!(outcomes(vec![Failure::MissingEvidence], true), [NotShown, NotShown, NotShown, NotShown, Failed]);
    }
}
