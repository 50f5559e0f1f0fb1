//! All that a home knows of one bounty, in whichever roles it has there.

use earnest_evidence::{Body, Check, Examination, Place};
use earnest_node::{Answer, Error, Narrate, Node, Report, Summary, TimelineEntry, Version};
use earnest_protocol::BountyId;
use earnest_protocol::message::{EscrowType, Factor, Terms, Visibility, WorkKind};
use schemars::JsonSchema;
use serde::Serialize;

/// What was asked for. Its texts are the Requester's.
#[derive(Serialize, JsonSchema)]
pub struct Asked {
    pub query_id: String,
    kind: Option<WorkKind>,
    description: String,
    /// For a private target, the root of its site.
    url: Option<url::Url>,
    conditions: Vec<String>,
    near: Option<Place>,
    within_km: Option<f64>,
    factors: Vec<Factor>,
    bid: u64,
    mint: String,
    oracles: Vec<String>,
    quorum: usize,
    escrow_type: EscrowType,
    visibility: Visibility,
    /// The end of the wait for quotes.
    expires_at: u64,
}

impl Asked {
    pub fn new(id: BountyId, terms: &Terms) -> Self {
        let web = terms.tlsn_requirements.as_ref();
        Self {
            query_id: id.to_string(),
            kind: terms.kind(),
            description: terms.description.clone(),
            url: web.and_then(|web| Some(web.known_target().ok()?.url().clone())),
            conditions: web.iter().flat_map(|web| &web.conditions).map(ToString::to_string).collect(),
            near: terms.expected_gps,
            within_km: terms.max_gps_distance_km.map(|radius| radius.km()),
            factors: terms.verification_requirements.clone(),
            bid: terms.bid().to_u64(),
            mint: terms.mint.to_string(),
            oracles: terms.oracle_ids.iter().map(ToString::to_string).collect(),
            quorum: terms.quorum.min_approvals,
            escrow_type: terms.escrow_type,
            visibility: terms.visibility,
            expires_at: terms.expires_at.as_secs(),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Bounty {
    #[serde(flatten)]
    asked: Asked,
    /// How it stands for each role that this home has in it.
    roles: Vec<Summary>,
    timeline: Vec<TimelineEntry>,
    /// For its Requester: `open`, `approved`, `rejected` or `expired`.
    state: Option<&'static str>,
    /// Why it ended so, as in `cancelled`, `no_quote` or `not_funded`.
    ending: Option<earnest_protocol::requester::EndingKind>,
    paid: u64,
    /// While money is locked that is expected back.
    refund_at: Option<u64>,
    votes: Vec<Vote>,
    warnings: Vec<String>,
    /// What the site said, if enough Oracles agree on that and it passes the checks here. It is the site's text,
    /// and null if the site sent something else, such as an image.
    body: Option<String>,
    #[serde(flatten)]
    body_facts: BodyFacts,
    /// Whether the evidence of enough Oracles passes the checks here.
    accepted: bool,
    differs: bool,
    evidence: Vec<Evidence>,
    /// While this home is hired for it and has yet to submit.
    hired: Option<Hired>,
    /// While it waits for this home's verdict.
    decide_by: Option<u64>,
}

/// What describes a proven body, whether or not it is text. Its bytes are the last of the evidence's `files`.
#[derive(Serialize, JsonSchema)]
struct BodyFacts {
    /// In bytes.
    body_size: Option<usize>,
    /// The media type that the site gave it.
    body_type: Option<String>,
    body_sha256: Option<String>,
}

impl BodyFacts {
    fn of(body: Option<&Body>) -> Self {
        Self {
            body_size: body.map(|body| body.bytes().len()),
            body_type: body.and_then(Body::media_type).map(str::to_owned),
            body_sha256: body.map(Body::sha256),
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct Vote {
    oracle: String,
    /// `silent`, `accepted`, `refused`, `approved` or `rejected`.
    state: earnest_protocol::requester::VoteKind,
    reason: String,
}

#[derive(Serialize, JsonSchema)]
struct Hired {
    deadline: u64,
    challenge: String,
}

/// What some Oracles judged. Unless it is `accepted`, its fields are only what it says of itself.
#[derive(Serialize, JsonSchema)]
struct Evidence {
    oracles: Vec<String>,
    accepted: bool,
    /// Whether this is the version that enough Oracles agree on.
    agreed: bool,
    checks: Vec<Check>,
    /// For photos that this home paid for: when they passed those checks, which are not made again.
    checked_at: Option<u64>,
    /// Only if it is accepted and not the agreed `body`.
    other_body: Option<String>,
    #[serde(flatten)]
    body_facts: BodyFacts,
    time: Option<u64>,
    notary_key: Option<String>,
    /// The Worker's words.
    notes: Option<String>,
    files: Vec<File>,
}

#[derive(Serialize, JsonSchema)]
struct File {
    /// A path on this server.
    href: String,
    name: String,
    size: usize,
    is_image: bool,
    /// These four are what a photo's camera signed.
    time: Option<u64>,
    gps: Option<Place>,
    distance_km: Option<f64>,
    signer: Option<String>,
}

/// A file of some evidence, under a name that no stranger chose.
pub struct Download<'a> {
    pub name: String,
    pub bytes: &'a [u8],
    /// By its bytes, whatever the Worker said. Browsers show few other kinds.
    pub image_type: Option<&'static str>,
}

/// The attachments, then the presentation, then the exact bytes of the body that it proves.
pub fn downloads(id: BountyId, version: &Version) -> Vec<Download<'_>> {
    let evidence = &version.found.evidence;
    let download = |ending: &str, bytes| Download {
        name: format!("{id:.8}.{ending}"),
        bytes,
        image_type: earnest_evidence::photo::media_type(bytes).filter(|media_type| *media_type != "image/heic"),
    };
    let mut downloads = Vec::new();
    for (number, file) in (1..).zip(&evidence.files) {
        downloads.push(download(&format!("{number}.{}", file.extension()), &file.bytes));
    }
    if let Some(presentation) = &evidence.presentation {
        downloads.push(Download { image_type: None, ..download("presentation.tlsn", presentation) });
    }
    if let Some(body) = version.found.proven_body() {
        downloads.push(download(body.extension(), body.bytes()));
    }
    downloads
}

/// `None` if this home does not have that role in the query, or not at that stage.
fn if_any<T>(found: Result<T, Error>) -> Result<Option<T>, Error> {
    match found {
        Err(Error::NoSuchBounty(_) | Error::NotReferred) => Ok(None),
        other => other.map(Some),
    }
}

impl Bounty {
    pub async fn of(node: &Node, id: BountyId) -> Result<Self, Error> {
        Ok(Self::with_answer(node, id).await?.0)
    }

    pub async fn with_answer(node: &Node, id: BountyId) -> Result<(Self, Answer), Error> {
        let asked = Asked::new(id, &node.terms(id)?);
        let (report, (referral, referred)) = (if_any(node.report(id).await)?, if_any(node.referral(id).await)?.unzip());
        let (state, paid) =
            (report.as_ref().map(Report::state), report.as_ref().map_or(0, |report| report.paid().to_u64()));
        let ending = report.as_ref().and_then(Report::ending).map(Into::into);
        let (answer, votes, warnings, refund_at) = match report {
            Some(report) if referred.is_none() => (report.answer, report.votes, report.warnings, report.refund_at),
            _ => {
                let warnings = referral.iter().flat_map(|referral| referral.warnings.clone()).collect();
                (Answer { versions: referred.into_iter().collect(), needed: 1 }, Default::default(), warnings, None)
            }
        };
        let vote = |(oracle, vote): (nostr::PublicKey, earnest_protocol::requester::Vote)| Vote {
            oracle: oracle.to_hex(),
            state: (&vote).into(),
            reason: vote.narrate(),
        };
        let hired = if_any(node.hiring(id))?.flatten();
        let bounty = Self {
            asked,
            roles: node.bounty(id)?,
            timeline: node.timeline(id)?,
            state,
            ending,
            paid,
            refund_at: refund_at.map(|time| time.as_secs()),
            votes: votes.into_iter().map(vote).collect(),
            warnings,
            body: answer.proven().and_then(|found| found.body()).map(str::to_owned),
            body_facts: BodyFacts::of(answer.proven().and_then(Examination::proven_body)),
            accepted: answer.is_accepted(),
            differs: answer.differs(),
            evidence: (0..answer.versions.len()).map(|place| Evidence::of(id, &answer, place)).collect(),
            hired: hired.map(|job| Hired {
                deadline: job.selection.deadline.as_secs(),
                challenge: hex::encode(job.challenge()),
            }),
            decide_by: referral.map(|referral| referral.decide_by.as_secs()),
        };
        Ok((bounty, answer))
    }
}

impl Evidence {
    fn of(id: BountyId, answer: &Answer, place: usize) -> Self {
        let version = &answer.versions[place];
        let (found, agreed) = (&version.found, answer.is_agreed(version));
        let file = |(at, download): (usize, Download)| {
            let photo = found.photos.get(at).cloned().unwrap_or_default();
            File {
                href: format!("/api/v1/bounties/{id}/files/{place}/{at}"),
                size: download.bytes.len(),
                is_image: download.image_type.is_some(),
                name: download.name,
                time: photo.time,
                gps: photo.gps,
                distance_km: photo.distance_km,
                signer: photo.signer,
            }
        };
        Self {
            oracles: version.oracles.iter().map(ToString::to_string).collect(),
            accepted: found.accepted(),
            agreed,
            checks: version.checks.clone(),
            checked_at: version.checked_at.map(|time| time.as_secs()),
            other_body: found.body().filter(|_| !agreed).map(str::to_owned),
            body_facts: BodyFacts::of(found.proven_body()),
            time: found.web.as_ref().and_then(|web| web.time),
            notary_key: found.web.as_ref().and_then(|web| Some(web.notary_key?.to_string())),
            notes: found.evidence.notes.clone(),
            files: downloads(id, version).into_iter().enumerate().map(file).collect(),
        }
    }
}
