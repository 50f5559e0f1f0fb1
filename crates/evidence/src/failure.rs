//! The ways in which evidence falls short of a claim.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::fetch::OracleKey;
use crate::photo;
use crate::tlsn::{Invalid, NotaryKey};

/// Why evidence is not accepted. The message is for the parties; [`Self::code`] quotes nothing and can be published.
///
/// Findings are stored with their failures, so a variant keeps its name and its fields.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error, strum::EnumDiscriminants)]
#[serde(rename_all = "snake_case")]
#[strum_discriminants(
    name(FailureCode),
    doc = "A [`Failure`] without its details, written in snake case.",
    derive(Hash, Serialize, schemars::JsonSchema),
    derive(strum::Display, strum::EnumString, strum::EnumIter, strum::IntoStaticStr),
    serde(rename_all = "snake_case"),
    strum(serialize_all = "snake_case")
)]
pub enum Failure {
    #[error(transparent)]
    InvalidPresentation(Invalid),
    #[error(transparent)]
    OlderLayout(Invalid),
    #[error("it is signed by the notary {0}, which is not among those named as trusted")]
    UnknownNotary(NotaryKey),
    #[error("it is signed by the Oracle {0}, which is not among those named as trusted")]
    UnknownOracle(OracleKey),
    #[error("it is from {}, outside the time allowed", utc(*.0))]
    OutOfTime(u64),
    #[error("the Worker's address is in {0}, which is not a place that was asked for")]
    WrongPlace(crate::Place),
    #[error("a place was asked for, and that of the Worker's address is not known")]
    UnknownPlace,
    #[error("it has no identity proof, so the server could be anyone")]
    NoIdentity,
    #[error("it has no transcript")]
    NoTranscript,
    #[error("the server is not the one in the URL")]
    WrongServer,
    #[error("the request is not one plain HTTP request: {0}")]
    MalformedRequest(Cow<'static, str>),
    #[error("the request hides {0}")]
    HiddenRequest(Cow<'static, str>),
    #[error("the request's Host header names another site or port")]
    WrongHost,
    #[error("the request used another method")]
    WrongMethod,
    #[error("the request asked for another path or query")]
    WrongPath,
    #[error("the request had another body")]
    WrongBody,
    #[error("the request does not show the header {0} as it was asked for")]
    WrongHeader(String),
    #[error("the request does not show this bounty's challenge")]
    WrongChallenge,
    #[error("the request has the header {0}, which changes what is being asked")]
    MisleadingHeader(Cow<'static, str>),
    #[error("the response is not plain HTTP: {0}")]
    MalformedResponse(Cow<'static, str>),
    #[error("the response hides more than the value of a cookie")]
    HiddenResponse,
    #[error("the response is cut short")]
    TruncatedResponse,
    #[error("the response has no stated length, and no proper close of TLS shows it to be whole")]
    UnframedResponse,
    #[error("more data follows the response, so the session held more than one exchange")]
    ExtraResponse,
    #[error("the response's body is larger than {} MiB", crate::http::MAX_BODY >> 20)]
    ResponseTooLarge,
    #[error("the redirect cannot be followed: {0}")]
    BadRedirect(Cow<'static, str>),
    #[error("the site redirects more than {} times", crate::fetch::MAX_REDIRECTS)]
    TooManyRedirects,
    #[error("a hop is not the request that the answer before it redirects to")]
    WrongHop,
    #[error("it follows a redirect, and the first answer was asked for")]
    UnwantedRedirect,
    #[error("the server answered with status {0}")]
    BadStatus(u16),
    #[error("the body is not JSON, or has over {} objects and lists", crate::json::MAX_OBJECTS_AND_LISTS)]
    NotJson,
    #[error("the body does not meet the condition {0}")]
    ConditionUnmet(crate::Condition),
    #[error("the pick {pick} has no value: {problem}")]
    UnusablePick { pick: crate::Pick, problem: crate::PickProblem },
    #[error("it is not a JPEG, PNG, WebP, HEIC or AVIF image")]
    NotAnImage,
    #[error("the image, or the manifest in it, is damaged")]
    BrokenImage,
    #[error("the image is larger than {} MiB or {} megapixels", photo::MAX_BYTES >> 20, photo::MAX_MEGAPIXELS)]
    ImageTooLarge,
    #[error("it has no C2PA manifest: its camera signs none, or an app that it went through removed it")]
    NoManifest,
    #[error("its C2PA manifest is not in the file, and is not fetched")]
    RemoteManifest,
    #[error("its C2PA manifest does not hold ({0})")]
    InvalidManifest(String),
    #[error("its signature leaves room for another picture to be put in")]
    PictureNotCovered,
    #[error("its signer is not on the trust list")]
    UntrustedSigner,
    #[error("its signer is not known to be a camera, and so may sign any place and time that it is handed")]
    UnknownCamera,
    #[error("its manifest says that it was generated")]
    Generated,
    #[error("it is not a camera's own unedited capture, so its place and time prove nothing")]
    NotACapture,
    #[error("its camera signed no place. Turn its location on, or use another: some cameras leave the place unsigned")]
    NoSignedPlace,
    #[error("its camera says that the location was mocked")]
    MockedLocation,
    #[error("it was taken {:.2} km from the place asked for", *metres as f64 / 1000.0)]
    TooFar { metres: u64 },
    #[error("its camera signed no time of capture")]
    NoSignedTime,
    #[error("nothing that its camera signed holds this bounty's challenge")]
    NoChallenge,
    #[error("there is no evidence")]
    MissingEvidence,
    #[error("there is a file that this kind of bounty has no use for")]
    UnexpectedAttachment,
}

fn utc(unix_seconds: u64) -> String {
    let time = unix_seconds.try_into().ok().and_then(|seconds| chrono::DateTime::from_timestamp(seconds, 0));
    time.map_or(unix_seconds.to_string(), |time| time.to_string())
}

impl Failure {
    pub fn code(&self) -> FailureCode {
        self.into()
    }
}

impl From<Invalid> for Failure {
    fn from(invalid: Invalid) -> Self {
        match invalid {
            Invalid::OlderLayout(_) => Self::OlderLayout(invalid),
            _ => Self::InvalidPresentation(invalid),
        }
    }
}
