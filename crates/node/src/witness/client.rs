//! A whole fetch, hop by hop, and its signed proof.

use std::sync::Arc;

use earnest_evidence::fetch::{Endorsement, Fetch, Navigation, Step};
use earnest_evidence::http::Closing;
use earnest_evidence::tlsn::{NotaryKey, NotarySigner, Witnessed};
use earnest_evidence::{Credentials, Failure, FailureCode, Findings, Format, Place, Roots, Target};
use earnest_protocol::{Cause, Reason};
use nostr::{Keys, Timestamp};
use tokio::time::timeout;

use super::FETCH_TIME;
use super::exchange::{Exchange, TlsClient};
use super::route::Route;

/// What a notary is to fetch.
#[derive(Debug, Clone)]
pub struct FetchOrder {
    pub target: Target,
    pub format: Format,
    /// Sent only to the target's origin, and left out of the proof.
    pub secret_headers: Credentials,
    pub challenge: [u8; 32],
    /// When the fetch begins.
    pub time: Timestamp,
    /// The place of the Worker's address, which a fetch proof holds.
    pub place: Option<Place>,
}

/// The TLS client that signs what it saw, with the Oracle's word that the key is its notary's.
pub struct Notary {
    signer: NotarySigner,
    endorsement: Endorsement,
    roots: Arc<Roots>,
}

impl Notary {
    pub fn new(signer: NotarySigner, oracle: &Keys, roots: Arc<Roots>) -> Self {
        Self { endorsement: Endorsement::new(oracle.secret_key(), signer.key()), signer, roots }
    }

    pub fn key(&self) -> NotaryKey {
        self.signer.key()
    }

    /// Fetches over the route, and writes the proof. The detail of a failure names its hop.
    pub(super) async fn witness(&self, route: &mut impl Route, order: &FetchOrder) -> Result<Vec<u8>, Cause> {
        let navigation = Navigation::new(order.target.clone(), order.challenge, order.time.as_secs(), order.format);
        let mut navigation = navigation.with_secret_headers(order.secret_headers.clone());
        let too_slow = |_| {
            Err(Cause::new(Reason::SiteBrokeOff, format!("the fetch did not end within {} s", FETCH_TIME.as_secs())))
        };
        match timeout(FETCH_TIME, self.follow(route, &mut navigation, order)).await.unwrap_or_else(too_slow) {
            Ok(()) => self.sign(navigation.into_fetch(), order),
            Err(cause) => Err(at_hop(cause, &navigation)),
        }
    }

    async fn follow(
        &self,
        route: &mut impl Route,
        navigation: &mut Navigation,
        order: &FetchOrder,
    ) -> Result<(), Cause> {
        loop {
            let client =
                TlsClient::new(navigation.target().server_name(), order.format, self.roots.clone(), order.time)?;
            let (handshake, answer) =
                client.reading_with(navigation.reader()).exchange(route, &navigation.request()).await?;
            let closing = answer.closing;
            match navigation.advance(handshake, answer) {
                Ok(Step::Arrived) => return Ok(()),
                Ok(Step::Redirected) => route.switch_to(navigation.target()).await?,
                // Unless the site itself ended it there, another try may get the whole answer.
                Err(cut @ Failure::TruncatedResponse) if closing == Closing::Unproven => {
                    return Err(Cause::new(Reason::SiteBrokeOff, cut.to_string()));
                }
                Err(failure) => return Err(failure.into()),
            }
        }
    }

    fn sign(&self, mut fetch: Fetch, order: &FetchOrder) -> Result<Vec<u8>, Cause> {
        if order.format == Format::Cose {
            fetch.place = order.place;
            return Ok(fetch.sign(&self.signer, &self.endorsement));
        }
        let hop = fetch.hops.pop().expect("a fetch that has arrived has a hop");
        let Exchange { handshake, received } = Exchange::of(&hop.handshake, hop.answer)?;
        let server_name = order.target.server_name();
        let witnessed = Witnessed { server_name, time: fetch.time, handshake, sent: &hop.request, received: &received };
        Ok(witnessed.sign(&self.signer, &mut rand::thread_rng()))
    }
}

fn at_hop(cause: Cause, navigation: &Navigation) -> Cause {
    use Reason::{BadCertificate, SiteUnreachable, TlsFailed, TlsUnsupported};
    if matches!(cause.reason, Reason::Stalled | Reason::WorkerBrokeOff) {
        return cause;
    }
    let what = cause.detail.map_or_else(|| cause.reason.to_string(), |detail| detail.to_string());
    // A site that redirects to plain HTTP and has no TLS there will have none at the next try.
    let has_no_tls = matches!(cause.reason, SiteUnreachable | BadCertificate | TlsFailed | TlsUnsupported);
    let reason = if navigation.is_at_a_twin() && has_no_tls { FailureCode::BadRedirect.into() } else { cause.reason };
    Cause::new(reason, format!("{}: {what}", navigation.hop()))
}

/// Why a proof is not accepted, or `None` if it is. The detail quotes neither the body nor a picked value.
pub fn cause_of(findings: &Findings) -> Option<Cause> {
    Some(Cause::new(findings.failures.first()?.code(), findings.cause()?))
}
