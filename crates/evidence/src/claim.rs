//! The checks that turn a valid presentation, in either format, into a true claim.

use std::ops::RangeInclusive;

use crate::fetch::{self, OracleKey, Proof, ProvenHop, Redirection};
use crate::http::{self, Closing, Masked, ShownRequest, ShownResponse};
use crate::tlsn::{self, NotaryKey, Session, Transcript};
use crate::{Condition, Failure, Findings, Format, Redirect, Redirects, Roots, Statuses, Target, WantedPlaces, target};

/// What a presentation is meant to show. A part that is `None` is not checked; with nobody trusted, nothing passes.
#[derive(Debug, Clone, Default)]
pub struct WebClaim {
    pub notary_keys: Vec<NotaryKey>,
    /// The Oracles that are trusted under whichever notary key they have signed. Only a fetch proof can show that.
    pub oracles: Vec<OracleKey>,
    /// The first request. It has to show the target's headers, and may show others.
    pub target: Option<Target>,
    pub challenge: Option<[u8; 32]>,
    pub time: Option<RangeInclusive<u64>>,
    /// The statuses of the last answer that count.
    pub statuses: Statuses,
    pub conditions: Vec<Condition>,
    /// Where the Worker has to be. Only a fetch proof can show that.
    pub from: WantedPlaces,
}

impl WebClaim {
    /// Checks a fetch proof or a TLSNotary presentation.
    pub fn check(&self, presentation: &[u8], roots: &Roots) -> Findings {
        let format = Format::of(presentation);
        let mut found = Findings { format, ..Findings::default() };
        let outcome = match format {
            Some(Format::Cose) => fetch::verify(presentation, roots).map(|proof| self.check_fetch(&proof, &mut found)),
            _ => tlsn::verify(presentation, roots).map(|session| self.check_session(session, &mut found)),
        };
        match outcome {
            Ok(()) => found.valid = true,
            Err(invalid) => found.fail(invalid.into()),
        }
        found
    }

    fn check_session(&self, session: Session, found: &mut Findings) {
        self.check_notary(session.notary_key, None, session.time, found);
        self.check_place(found);
        match &session.server_name {
            Some(name) => self.check_first_server(name, found),
            None => found.fail(Failure::NoIdentity),
        }
        found.server_name.clone_from(&session.server_name);
        let Some(Transcript { sent, received }) = session.transcript else {
            return found.fail(Failure::NoTranscript);
        };
        if let Some(request) = self.read_request(&Masked::new(&sent), session.server_name.as_deref(), found) {
            self.check_first_request(&request, found);
            found.url = request.url().parse().ok();
        }
        self.check_last_answer(&Masked::new(&received), Closing::Unproven, found);
    }

    fn check_fetch(&self, proof: &Proof<'_>, found: &mut Findings) {
        let (Some(first), Some(last)) = (proof.hops.first(), proof.hops.last()) else {
            return found.fail(Failure::NoTranscript);
        };
        found.challenge = Some(proof.challenge);
        found.secret_headers.clone_from(&first.secret_headers);
        found.server_name = Some(target::server_name(&last.url).to_owned());
        found.url = Some(last.url.clone());
        self.check_notary(proof.notary_key, Some(proof.oracle), proof.time, found);
        found.place = proof.place;
        self.check_place(found);
        self.check_first_server(target::server_name(&first.url), found);
        if let Some(request) = self.read_request_of(first, proof, found) {
            self.check_first_request(&request, found);
            match request.to_target(first.url.clone()) {
                Some(asked) => self.check_redirects(asked, proof, found),
                None => found.fail(Failure::MalformedRequest("it is neither a GET nor a POST of text".into())),
            }
        }
        self.check_last_answer(&Masked::plain(last.answer), last.closing, found);
        if !found.secret_headers.is_empty() {
            found.headers.retain(|header| header.name != "set-cookie");
        }
    }

    fn check_notary(&self, notary_key: NotaryKey, oracle: Option<OracleKey>, time: u64, found: &mut Findings) {
        found.notary_key = Some(notary_key);
        found.oracle = oracle;
        found.time = Some(time);
        match oracle {
            _ if self.notary_keys.contains(&notary_key) => {}
            Some(oracle) if self.oracles.contains(&oracle) => {}
            Some(oracle) if self.notary_keys.is_empty() => found.fail(Failure::UnknownOracle(oracle)),
            _ => found.fail(Failure::UnknownNotary(notary_key)),
        }
        found.require(self.time.as_ref().is_none_or(|allowed| allowed.contains(&time)), Failure::OutOfTime(time));
    }

    fn check_place(&self, found: &mut Findings) {
        if let Err(failure) = self.from.check(found.place) {
            found.fail(failure);
        }
    }

    fn check_first_server(&self, server_name: &str, found: &mut Findings) {
        let is_the_targets = self.target.as_ref().is_none_or(|target| target.server_name() == server_name);
        found.require(is_the_targets, Failure::WrongServer);
    }

    /// Reads a request and makes the checks that hold for every hop.
    fn read_request(&self, sent: &Masked<'_>, server_name: Option<&str>, found: &mut Findings) -> Option<ShownRequest> {
        let request = ShownRequest::read(sent).map_err(|failure| found.fail(failure)).ok()?;
        found.require(server_name.is_none_or(|name| request.is_for(name)), Failure::WrongHost);
        let shows_challenge = self.challenge.is_none_or(|challenge| request.shows_challenge(&challenge));
        found.require(shows_challenge, Failure::WrongChallenge);
        Some(request)
    }

    /// Reads the request of a hop, which has to agree with the URL and the challenge that its proof states.
    fn read_request_of(&self, hop: &ProvenHop<'_>, proof: &Proof<'_>, found: &mut Findings) -> Option<ShownRequest> {
        let request = self.read_request(&Masked::plain(hop.request), Some(target::server_name(&hop.url)), found)?;
        found.require(request.shows_challenge(&proof.challenge), Failure::WrongChallenge);
        request.differences_from_url(&hop.url).into_iter().for_each(|failure| found.fail(failure));
        Some(request)
    }

    fn check_first_request(&self, request: &ShownRequest, found: &mut Findings) {
        found.request = Some(request.summary());
        found.request_headers.clone_from(&request.headers);
        if let Some(target) = &self.target {
            request.differences_from(target).into_iter().for_each(|failure| found.fail(failure));
        }
    }

    /// Checks that each later hop is the request that the answer before it called for, starting from `asked`.
    fn check_redirects(&self, mut asked: Target, proof: &Proof<'_>, found: &mut Findings) {
        if let Some(target) = &self.target {
            found.require(proof.hops.len() == 1 || target.redirects() == Redirects::Follow, Failure::UnwantedRedirect);
            asked = asked.with_headers(target.headers().clone());
        }
        for (hop, next_hop) in proof.hops.iter().zip(&proof.hops[1..]) {
            let head = match http::read_head(hop.answer) {
                Ok(head) => head,
                Err(failure) => return found.fail(failure),
            };
            found.redirects.push(Redirect { url: hop.url.clone(), status: head.status });
            asked = match Redirection::of(&asked, &head) {
                Ok(Some(redirection)) => redirection.next,
                Ok(None) => return found.fail(Failure::WrongHop),
                Err(failure) => return found.fail(failure),
            };
            let Some(request) = self.read_request_of(next_hop, proof, found) else { return };
            let is_as_asked = next_hop.url == *asked.url() && request.differences_from(&asked).is_empty();
            found.require(is_as_asked, Failure::WrongHop);
        }
    }

    fn check_last_answer(&self, received: &Masked<'_>, closing: Closing, found: &mut Findings) {
        let response = match ShownResponse::read(received, closing) {
            Ok(response) => response,
            Err(failure) => return found.fail(failure),
        };
        if let (Some(url), Ok(head)) = (&found.url, http::read_head(&received.bytes)) {
            found.location = fetch::location(url, &head).ok().flatten();
        }
        found.require(self.statuses.contains(response.status), Failure::BadStatus(response.status));
        // Conditions are the costly part, and mean nothing of a body that is not proven.
        if found.failures.is_empty() {
            let evaluation = Condition::evaluate_all(&self.conditions, &response.body);
            found.failures = evaluation.failures;
            found.values = evaluation.values;
        }
        found.status = Some(response.status);
        found.headers = response.headers;
        found.body = Some(response.body);
    }
}
