//! The checks that turn a valid presentation into a true claim.

use std::ops::RangeInclusive;

use crate::http::{ShownRequest, ShownResponse};
use crate::tlsn::{self, NotaryKey, Roots, Session, Transcript};
use crate::{Body, Condition, Failure, Target, condition};

/// What a presentation is meant to show. A part that is `None` is not checked; with no notary key, nothing passes.
#[derive(Debug, Clone, Default)]
pub struct WebClaim {
    pub notary_keys: Vec<NotaryKey>,
    pub target: Option<Target>,
    pub challenge: Option<[u8; 32]>,
    pub time: Option<RangeInclusive<u64>>,
    pub conditions: Vec<Condition>,
}

/// What a presentation showed. Unless it is [accepted](Self::accepted), the optional fields are only the file's word.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Findings {
    /// Whether the cryptography is sound, which alone proves nothing.
    pub valid: bool,
    pub failures: Vec<Failure>,
    pub notary_key: Option<NotaryKey>,
    pub server_name: Option<String>,
    pub time: Option<u64>,
    /// The method and URL of the request.
    pub request: Option<String>,
    /// The response's body, if it is whole and nothing in it is hidden.
    pub body: Option<Body>,
}

impl Findings {
    pub fn accepted(&self) -> bool {
        self.valid && self.failures.is_empty()
    }

    /// Records `failure`, once, unless the check has passed.
    fn require(&mut self, passed: bool, failure: Failure) {
        if !passed && !self.failures.contains(&failure) {
            self.failures.push(failure);
        }
    }
}

impl WebClaim {
    pub fn check(&self, presentation: &[u8], roots: &Roots) -> Findings {
        match tlsn::verify(presentation, roots) {
            Ok(session) => self.check_session(session),
            Err(invalid) => Findings { failures: vec![invalid.into()], ..Findings::default() },
        }
    }

    fn check_session(&self, session: Session) -> Findings {
        let Session { notary_key, time, server_name, transcript, .. } = session;
        let mut found = Findings { valid: true, notary_key: Some(notary_key), time: Some(time), ..Findings::default() };
        found.require(self.notary_keys.contains(&notary_key), Failure::UnknownNotary(notary_key));
        found.require(self.time.as_ref().is_none_or(|allowed| allowed.contains(&time)), Failure::OutOfTime(time));
        found.require(server_name.is_some(), Failure::NoIdentity);
        if let (Some(name), Some(target)) = (&server_name, &self.target) {
            found.require(name == target.server_name(), Failure::WrongServer);
        }
        found.server_name = server_name;
        let Some(Transcript { sent, received }) = transcript else {
            found.failures.push(Failure::NoTranscript);
            return found;
        };
        match ShownRequest::read(&sent) {
            Ok(request) => self.check_request(&request, &mut found),
            Err(failure) => found.failures.push(failure),
        }
        match ShownResponse::read(&received) {
            Ok(response) => self.check_response(response, &mut found),
            Err(failure) => found.failures.push(failure),
        }
        found
    }

    fn check_request(&self, request: &ShownRequest, found: &mut Findings) {
        found.request = Some(request.summary());
        if let Some(target) = &self.target {
            found.failures.extend(request.differences_from(target));
        }
        found.require(found.server_name.as_ref().is_none_or(|name| request.is_for(name)), Failure::WrongHost);
        let shows_challenge = self.challenge.is_none_or(|challenge| request.shows_challenge(&challenge));
        found.require(shows_challenge, Failure::WrongChallenge);
    }

    fn check_response(&self, response: ShownResponse, found: &mut Findings) {
        // A 206 is a success that holds only part of the body.
        let is_success = matches!(response.status, 200..300) && response.status != 206;
        found.require(is_success, Failure::BadStatus(response.status));
        // Conditions are the costly part, and mean nothing of a body that is not proven.
        if found.failures.is_empty() {
            found.failures = condition::unmet(&self.conditions, &response.body);
            found.failures.dedup();
        }
        found.body = Some(response.body);
    }
}
