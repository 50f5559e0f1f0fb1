//! An Oracle's checks of one file, offline, and fetching the list of cameras that they need.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use earnest_evidence::photo::{self, PhotoClaim, TrustList};
use earnest_evidence::{Format, WantedPlaces, WebClaim, tlsn};
use earnest_net::{Address, Limits, Request};
use nostr::PublicKey;
use serde::Serialize;
use url::Url;

use crate::bounties::{parse_area, parse_conditions, parse_statuses, parse_target};
use crate::{Body, Error, ErrorCode, Failures, Home, NotaryKey, PageFacts, PhotoFacts, Result, input};

/// The largest presentation as hex in UTF-16, with room for line ends.
const MAX_PROOF_FILE: usize = 5 * tlsn::MAX_BYTES;
const TRUST_LIST_LIMITS: Limits = Limits { time: Duration::from_secs(30), bytes: 1 << 20 };

/// What a file is claimed to prove. What is left out is not checked.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ProofClaim {
    /// The URL that a presentation has to be about.
    pub url: Option<Url>,
    /// The body of its request, if that is a POST.
    pub post: Option<String>,
    /// JSON values that its answer must have.
    pub expect: Vec<String>,
    /// Texts that its answer must hold.
    pub contains: Vec<String>,
    /// Regular expressions that must match in its answer.
    pub regex: Vec<String>,
    /// Values to take out of its answer, each as `NAME=KIND:EXPRESSION`.
    pub pick: Vec<String>,
    /// The statuses that count as an answer, as in `200,404`. By default `2xx`.
    pub status: Option<String>,
    /// The places, one of which it has to name as the Worker's: countries such as `DE`, or networks such as `AS3320`.
    pub from: Vec<String>,
    /// The Oracles that are trusted, which is enough for a fetch proof.
    pub oracles: Vec<PublicKey>,
    /// The notaries that are trusted. Without one or an Oracle, no presentation is accepted.
    pub notary_keys: Vec<NotaryKey>,
    /// Where a photo has to be taken, as in `53.5436,9.9660`.
    pub near: Option<String>,
    /// How far from there it may be, in kilometres or as in `500m`.
    pub within: Option<String>,
    /// The challenge that the file has to show.
    pub challenge: Option<[u8; 32]>,
    /// The file must not be older than this time, nor in the future.
    pub since: Option<u64>,
}

/// What the checks of a file find. Unless it is `accepted`, the fields are only what the file says of itself.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// Whether the cryptography holds.
    pub valid: bool,
    /// Whether the file proves the claim.
    pub accepted: bool,
    /// The checks that it fails.
    #[serde(flatten)]
    pub failed: Failures,
    /// A presentation's format.
    pub format: Option<Format>,
    /// The Oracle that a fetch proof is bound to.
    pub oracle: Option<String>,
    /// A presentation's notary.
    pub notary_key: Option<NotaryKey>,
    /// A presentation's site.
    pub server_name: Option<String>,
    /// The method and URL of a presentation's request.
    pub request: Option<String>,
    /// The page that answered, after any redirects.
    pub url: Option<Url>,
    /// That answer's status, headers and values, and the way to it.
    #[serde(flatten)]
    pub page: PageFacts,
    /// The site's answer in a presentation.
    #[serde(flatten)]
    pub body: Body,
    /// What a photo's camera signed, or only the time of a presentation.
    #[serde(flatten)]
    pub facts: PhotoFacts,
}

/// A trust list that has been saved in the home.
#[derive(Debug, Serialize)]
pub struct SavedTrustList {
    /// Where the list is.
    pub file: PathBuf,
    /// How many certificates it has.
    pub certificates: usize,
}

/// The bytes of a file, with what they have to prove.
pub(super) enum ClaimedFile {
    Photo(Vec<u8>, PhotoClaim),
    Page(Vec<u8>, Box<WebClaim>),
}

impl Home {
    /// Checks a photo, or a presentation as bytes, hex, base64 or JSON. It needs no wallet and makes no request.
    pub fn verify(&self, file: &Path, claim: ProofClaim) -> Result<Verification> {
        match self.read_claimed(file, claim)? {
            ClaimedFile::Photo(photo, claim) => self.verify_photo(&photo, &claim),
            ClaimedFile::Page(presentation, claim) => self.verify_presentation(&presentation, &claim),
        }
    }

    pub(super) fn read_claimed(&self, file: &Path, claim: ProofClaim) -> Result<ClaimedFile> {
        let conditions = parse_conditions(&claim.expect, &claim.contains, &claim.regex, &claim.pick)?;
        let statuses = parse_statuses(claim.status.as_deref())?;
        let from = WantedPlaces::parse(&claim.from).map_err(Error::usage)?;
        let area = parse_area(claim.near.as_deref(), claim.within.as_deref())?;
        let names_a_witness = !claim.oracles.is_empty() || !claim.notary_keys.is_empty();
        let is_about_an_answer = claim.status.is_some() || !from.is_anywhere() || !conditions.is_empty();
        let is_about_a_page = claim.url.is_some() || claim.post.is_some() || names_a_witness || is_about_an_answer;
        let bytes = input::read_bytes(file, MAX_PROOF_FILE)?;
        let latest = nostr::Timestamp::now() + self.config().node.timing.skew;
        let time = claim.since.map(|since| since..=latest.as_secs());

        // The claim counts before the file's type, so that nothing that was asked for goes unchecked.
        if area.is_some() || photo::media_type(&bytes).is_some() {
            if is_about_a_page {
                let clash = if area.is_some() { "--near is for a photo" } else { "this is a photo" };
                let message = format!(
                    "{clash}; --url, --oracle, --notary-key, --from, --status and conditions are for a presentation"
                );
                return Err(Error::usage(message));
            }
            return Ok(ClaimedFile::Photo(bytes, PhotoClaim { area, time, challenge: claim.challenge }));
        }
        let target = claim.url.map(|url| parse_target(url.as_str(), claim.post.as_deref())).transpose()?;
        let claim = WebClaim {
            notary_keys: claim.notary_keys,
            target,
            challenge: claim.challenge,
            time,
            conditions,
            statuses,
            from,
            oracles: claim.oracles.iter().map(|oracle| oracle.to_bytes().into()).collect(),
        };
        let presentation = if Format::of(&bytes).is_some() {
            bytes
        } else {
            tlsn::unwrap_text(&input::to_text(&bytes)).unwrap_or(bytes)
        };
        Ok(ClaimedFile::Page(presentation, Box::new(claim)))
    }

    fn verify_photo(&self, file: &[u8], claim: &PhotoClaim) -> Result<Verification> {
        let found = claim.check(file, self.trust_list()?);
        Ok(Verification {
            valid: found.valid,
            accepted: found.accepted(),
            failed: Failures::new(&found.failures),
            facts: PhotoFacts::new(&found),
            ..Verification::default()
        })
    }

    fn verify_presentation(&self, presentation: &[u8], claim: &WebClaim) -> Result<Verification> {
        let found = claim.check(presentation, &self.net()?.roots().to_vec().into());
        Ok(Verification {
            valid: found.valid,
            accepted: found.accepted(),
            failed: Failures::new(&found.failures),
            format: found.format,
            oracle: found.oracle.map(|key| key.to_string()),
            page: PageFacts::new(&found),
            url: found.url,
            notary_key: found.notary_key,
            server_name: found.server_name,
            request: found.request,
            body: Body::new(found.body.as_ref()),
            facts: PhotoFacts { time: found.time, ..PhotoFacts::default() },
        })
    }

    /// Fetches a list of cameras into the home, as its default trust list. The old list stays unless a whole one comes.
    pub async fn fetch_trust_list(&self, from: Url) -> Result<SavedTrustList> {
        let response = self.net()?.send(Request::get(Address::configured(from)), TRUST_LIST_LIMITS).await;
        let response = response.map_err(|error| Error::new(ErrorCode::Unreachable, error))?;
        let unusable = |why: String| Error::new(ErrorCode::BadTrustList, format!("the list was not saved: {why}"));
        if !response.is_success() {
            return Err(unusable(format!("the server answered with status {}", response.status)));
        }
        let list = TrustList::from_pem(&input::to_text(&response.body)).map_err(|error| unusable(error.to_string()))?;
        earnest_store::create_private_folder(self.folder())?;
        let file = self.fetched_trust_list();
        let write = || {
            let mut draft = tempfile::NamedTempFile::new_in(self.folder())?;
            draft.write_all(&response.body)?;
            Ok(draft.persist(&file)?)
        };
        write().map_err(Error::file(&file))?;
        Ok(SavedTrustList { file, certificates: list.len() })
    }
}
