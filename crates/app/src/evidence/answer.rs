//! How evidence is shown. Each Oracle may have approved another version of it, and the answer is what a quorum agrees on.

use std::path::PathBuf;

use earnest_evidence::photo::PhotoFindings;
use earnest_evidence::{Check, Coordinates, Examination, Failure, FailureCode, Place};
use earnest_node::{Version, Versions};
use schemars::JsonSchema;
use serde::Serialize;
use url::Url;

use super::files::files_of;
use crate::{BountyId, EvidenceFile, PageFacts};

/// The evidence of a bounty, as this home's own checks find it.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Answer {
    /// What the evidence shows, if it is `proven`.
    #[serde(flatten)]
    pub agreed: Content,
    /// Whether enough Oracles agree on one version, and that passes the checks here.
    pub proven: bool,
    /// Whether the evidence of enough Oracles passes the checks here, be it the same or not.
    pub accepted: bool,
    /// For photos that this home paid for: when they passed the checks, which are not made again.
    pub checked_at: Option<u64>,
    /// Whether the Oracles approved different versions.
    pub differs: bool,
    /// What each version shows, if they differ or too few have arrived.
    pub versions: Vec<VersionContent>,
    /// Each version with its checks and files.
    pub evidence: Vec<CheckedVersion>,
    /// How many Oracles it takes to be believed.
    #[serde(skip)]
    pub needed: usize,
    #[serde(skip)]
    pub(super) bounty: BountyId,
    #[serde(skip)]
    pub(crate) source: Versions,
}

/// What evidence shows. All but `files` is empty unless the evidence passes the checks here.
#[derive(Debug, Default, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Content {
    /// The page that answered. JSON has it as the `url` of whatever holds this content.
    #[serde(skip)]
    pub url: Option<Url>,
    /// The answer's status, headers and values, and the way to it.
    #[serde(flatten)]
    pub page: PageFacts,
    /// What the site answered.
    #[serde(flatten)]
    pub body: Body,
    /// When the site answered.
    pub time: Option<u64>,
    /// The notary that witnessed that.
    pub notary_key: Option<String>,
    /// What each photo's camera signed.
    pub photos: Vec<PhotoFacts>,
    /// The greatest distance of a photo from the place that was asked for.
    pub distance_km: Option<f64>,
    /// The Worker's words.
    pub notes: Option<String>,
    /// Where this call saved the evidence, if it did.
    pub files: Vec<PathBuf>,
}

/// A site's answer.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Body {
    /// The site's text. There is none if the site sent something else, such as an image.
    #[serde(rename = "body")]
    pub text: Option<String>,
    /// What describes the answer, be it text or not.
    #[serde(flatten)]
    pub facts: BodyFacts,
}

/// What describes a site's answer. Its exact bytes are the last of the evidence's files.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct BodyFacts {
    /// The answer's size in bytes.
    pub body_size: Option<usize>,
    /// The media type that the site gave it.
    pub body_type: Option<String>,
    /// Its SHA-256 in hex.
    pub body_sha256: Option<String>,
}

/// What a photo's camera signed.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct PhotoFacts {
    /// When the photo was taken.
    pub time: Option<u64>,
    /// Where it was taken.
    pub gps: Option<Coordinates>,
    /// How far that is from the place that was asked for.
    pub distance_km: Option<f64>,
    /// The organisation in the signer's certificate.
    pub signer: Option<String>,
}

/// The checks that evidence fails.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Failures {
    /// The code of each.
    pub failures: Vec<FailureCode>,
    /// A sentence for each.
    pub reasons: Vec<String>,
}

/// What the version that some Oracles approved shows.
#[derive(Debug, Serialize, JsonSchema)]
pub struct VersionContent {
    /// The Oracles that approved it.
    pub oracles: Vec<String>,
    /// Whether it passes the checks here.
    pub accepted: bool,
    /// The checks that it fails.
    #[serde(flatten)]
    pub failed: Failures,
    /// The page that answered, if it passes.
    pub url: Option<Url>,
    /// What it shows.
    #[serde(flatten)]
    pub content: Content,
}

/// The checks and files of the version that some Oracles approved. Unless it is `accepted`, its fields are only what
/// it says of itself.
#[derive(Debug, Serialize, JsonSchema)]
pub struct CheckedVersion {
    /// The Oracles that approved it.
    pub oracles: Vec<String>,
    /// Whether it passes the checks here.
    pub accepted: bool,
    /// Whether it is the version that enough Oracles agree on.
    pub agreed: bool,
    /// Each check with its outcome.
    pub checks: Vec<Check>,
    /// The checks that it fails.
    #[serde(flatten)]
    pub failed: Failures,
    /// For photos that this home paid for: when they passed those checks.
    pub checked_at: Option<u64>,
    /// The page that answered, if this version is accepted.
    pub url: Option<Url>,
    /// That answer's status, headers and values, and the way to it.
    #[serde(flatten)]
    pub page: PageFacts,
    /// The site's text, if this version is accepted and that text is not the agreed one.
    pub other_body: Option<String>,
    /// What describes the site's answer.
    #[serde(flatten)]
    pub body: BodyFacts,
    /// When the site answered.
    pub time: Option<u64>,
    /// The notary that witnessed that.
    pub notary_key: Option<String>,
    /// The Oracle whose notary that is, if the proof shows it.
    pub notary_of: Option<String>,
    /// The Worker's words.
    pub notes: Option<String>,
    /// The attachments, then the presentation, then the exact bytes of the site's answer.
    pub files: Vec<EvidenceFile>,
    /// Where this call saved the version, if it did.
    #[serde(skip)]
    pub saved: Vec<PathBuf>,
    /// Which of those files is the page's proof.
    #[serde(skip)]
    pub saved_proof: Option<PathBuf>,
}

impl Answer {
    pub(crate) fn empty(bounty: BountyId) -> Self {
        Self::new(bounty, Versions { versions: Vec::new(), needed: 1 })
    }

    /// Evidence that was left to this home's verdict. It is listed in `evidence`, but is no answer: that takes a quorum.
    pub(crate) fn unjudged(bounty: BountyId, version: Version) -> Self {
        let source = Versions { versions: vec![version], needed: 1 };
        Self { evidence: vec![CheckedVersion::new(bounty, &source, 0)], source, ..Self::empty(bounty) }
    }

    /// Shows unjudged evidence in full, as its judge needs it.
    pub(crate) fn for_its_judge(self) -> Self {
        Self::new(self.bounty, self.source)
    }

    /// Leaves out what shows the request: each URL, and the checks, which quote the conditions.
    pub(crate) fn hide_requests(&mut self) {
        self.agreed.url = None;
        self.agreed.page.redirects.clear();
        for version in &mut self.versions {
            version.url = None;
            version.content.url = None;
            version.content.page.redirects.clear();
        }
        for version in &mut self.evidence {
            version.url = None;
            version.page.redirects.clear();
            version.checks.clear();
        }
    }

    pub(crate) fn new(bounty: BountyId, source: Versions) -> Self {
        let proven = source.proven();
        let agreed = source.versions.iter().find(|version| source.is_agreed(version));
        let is_in_doubt = source.differs() || (source.needed > 1 && proven.is_none());
        Self {
            agreed: Content::agreed(&source),
            proven: proven.is_some(),
            accepted: source.is_accepted(),
            checked_at: agreed.and_then(|version| version.checked_at).map(|time| time.as_secs()),
            differs: source.differs(),
            versions: if is_in_doubt { source.versions.iter().map(VersionContent::new).collect() } else { Vec::new() },
            evidence: (0..source.versions.len()).map(|index| CheckedVersion::new(bounty, &source, index)).collect(),
            needed: source.needed,
            bounty,
            source,
        }
    }
}

impl Content {
    /// What enough Oracles saw. Those that agree on the status and the values can differ in all else.
    fn agreed(all: &Versions) -> Self {
        let Some(proven) = all.proven() else { return Self::default() };
        let mut agreed = Self { body: Body::new(all.agreed_body()), ..Self::new(proven) };
        let mut sightings = Vec::new();
        for version in all.versions.iter().filter(|version| all.is_agreed(version)) {
            if let Some(page) = &version.found.web {
                sightings.push((version.oracles.len(), &page.url, PageFacts::new(page)));
            }
        }
        let is_vouched_for = |is_seen: &dyn Fn(&Option<Url>, &PageFacts) -> bool| {
            let seen = sightings.iter().filter(|(_, url, page)| is_seen(url, page));
            seen.map(|(oracles, ..)| oracles).sum::<usize>() >= all.needed
        };
        agreed.page.headers.retain(|name, value| is_vouched_for(&|_, page| page.headers.get(name) == Some(value)));
        if !is_vouched_for(&|_, page| page.redirects == agreed.page.redirects) {
            agreed.page.redirects.clear();
        }
        if !is_vouched_for(&|url, _| *url == agreed.url) {
            agreed.url = None;
        }
        // Oracles have different databases, so they may agree on the country and not on the network.
        let places = || sightings.iter().filter_map(|(.., page)| page.place);
        let country = places()
            .filter_map(|place| place.country)
            .find(|country| is_vouched_for(&|_, page| page.place.is_some_and(|place| place.country == Some(*country))));
        let asn = places()
            .filter_map(|place| place.asn)
            .find(|asn| is_vouched_for(&|_, page| page.place.is_some_and(|place| place.asn == Some(*asn))));
        agreed.page.place = Place::new(country, asn);
        agreed
    }

    fn new(found: &Examination) -> Self {
        if !found.accepted() {
            return Self::default();
        }
        let page = found.web.as_ref();
        Self {
            url: page.and_then(|page| page.url.clone()),
            page: page.map(PageFacts::new).unwrap_or_default(),
            body: Body::new(found.proven_body()),
            time: page.and_then(|page| page.time),
            notary_key: page.and_then(|page| page.notary_key).map(|key| key.to_string()),
            photos: found.photos.iter().map(PhotoFacts::new).collect(),
            distance_km: found.photos.iter().filter_map(|photo| photo.distance_km).reduce(f64::max),
            notes: found.evidence.notes.clone(),
            files: Vec::new(),
        }
    }
}

impl Body {
    pub(crate) fn new(body: Option<&earnest_evidence::Body>) -> Self {
        Self { text: body.and_then(|body| body.text()).map(str::to_owned), facts: BodyFacts::new(body) }
    }
}

impl BodyFacts {
    fn new(body: Option<&earnest_evidence::Body>) -> Self {
        Self {
            body_size: body.map(|body| body.bytes().len()),
            body_type: body.and_then(|body| body.media_type()).map(str::to_owned),
            body_sha256: body.map(|body| body.sha256()),
        }
    }
}

impl PhotoFacts {
    pub(crate) fn new(photo: &PhotoFindings) -> Self {
        Self { time: photo.time, gps: photo.gps, distance_km: photo.distance_km, signer: photo.signer.clone() }
    }
}

impl Failures {
    pub(super) fn new(failures: &[Failure]) -> Self {
        Self {
            failures: failures.iter().map(Failure::code).collect(),
            reasons: failures.iter().map(Failure::to_string).collect(),
        }
    }
}

impl VersionContent {
    fn new(version: &Version) -> Self {
        let content = Content::new(&version.found);
        Self {
            oracles: version.oracles.iter().map(ToString::to_string).collect(),
            accepted: version.found.accepted(),
            failed: Failures::new(&version.found.failures),
            url: content.url.clone(),
            content,
        }
    }
}

impl CheckedVersion {
    fn new(bounty: BountyId, all: &Versions, index: usize) -> Self {
        let version = &all.versions[index];
        let found = &version.found;
        let agreed = all.is_agreed(version);
        let page = found.web.as_ref();
        let proven_page = if found.accepted() { page } else { None };
        let has_the_agreed_body = agreed && found.proven_body() == all.agreed_body();
        Self {
            oracles: version.oracles.iter().map(ToString::to_string).collect(),
            accepted: found.accepted(),
            agreed,
            checks: version.checks.clone(),
            failed: Failures::new(&found.failures),
            checked_at: version.checked_at.map(|time| time.as_secs()),
            url: proven_page.and_then(|page| page.url.clone()),
            page: proven_page.map(PageFacts::new).unwrap_or_default(),
            other_body: if has_the_agreed_body { None } else { found.body().map(str::to_owned) },
            body: BodyFacts::new(found.proven_body()),
            time: page.and_then(|page| page.time),
            notary_key: page.and_then(|page| page.notary_key).map(|key| key.to_string()),
            notary_of: page.and_then(|page| page.oracle).map(|key| key.to_string()),
            notes: found.evidence.notes.clone(),
            files: files_of(bounty, index, found),
            saved: Vec::new(),
            saved_proof: None,
        }
    }
}
