//! Gets presentations, by carrying each Oracle's TLS connection to the site or from a prover, and makes a result of them.

use base64::{Engine, engine::general_purpose::STANDARD};
use earnest_evidence::tlsn::NotaryKey;
use earnest_evidence::{Credentials, Evidence, Examination, Target};
use earnest_net::{Address, Fault, auth};
use earnest_protocol::message::{Attached, Request, WorkResult};
use earnest_protocol::worker::{HiredBounty, Outcome};
use earnest_protocol::{Reason, Signed, retry_delay};
use nostr::PublicKey;
use tokio::net::TcpStream;

use super::WorkerOptions;
use super::outside_prover::{ProverInput, Route};
use crate::gather::{Gathered, gather};
use crate::tunnel::{MAX_SESSION_END, SESSION_TIME, SessionEnd, carry};
use crate::{Error, Node};

/// After this many failures a site counts as down, so that the Requester hears of it long before the deadline.
const SITE_RETRIES: u32 = 2;
/// For one Oracle of several: a little over a minute.
const NOTARY_RETRIES: u32 = 4;

enum ProveError {
    Passing(Error),
    /// The site's or the prover's fault, which is passing for the first few times.
    Site(Reason, String),
    Lasting(Reason),
}

#[derive(Clone, Copy)]
pub struct Prover<'a> {
    pub node: &'a Node,
    pub options: &'a WorkerOptions,
    pub request: &'a Signed<Request>,
    pub hired: &'a HiredBounty,
}

impl Prover<'_> {
    pub async fn prove(self, failures: u32) -> Result<Outcome, Error> {
        let web = self.request.terms.tlsn_requirements.as_ref();
        let result = match web.and_then(|web| web.notary_keys.as_deref()) {
            None if self.hired.sealed.selection.commitments.len() > 1 => self.before_each_oracle().await,
            notary_keys => self.once_for_all(notary_keys).await,
        };
        match result.map_err(|error| error.after(failures)) {
            Ok(result) => Ok(Outcome::Proved(result)),
            Err(Ok(code)) => Ok(Outcome::CannotProve(code)),
            Err(Err(passing)) => Err(passing),
        }
    }

    async fn once_for_all(self, notary_keys: Option<&[NotaryKey]>) -> Result<WorkResult, ProveError> {
        let oracle = self.hired.sealed.selection.commitments[0].author();
        let evidence = match notary_keys {
            None => self.witnessed_by(oracle).await?.evidence,
            Some(notary_keys) => self.by_outside_prover(notary_keys, oracle).await?,
        };
        let needed = self.request.terms.quorum.min_approvals;
        self.node.pack(self.request.id(), self.hired, needed, evidence).await.map_err(ProveError::Passing)
    }

    /// Each Oracle is retried by itself, since a notary allows few sessions and a good one must not be spent twice.
    async fn before_each_oracle(self) -> Result<WorkResult, ProveError> {
        let attempt = async |oracle| {
            let found = self.witnessed_by(oracle).await?;
            let (passes, presentation) = (found.accepted(), found.evidence.presentation.unwrap_or_default());
            let (id, its_reader) = (self.request.id(), [oracle].into());
            self.node
                .put_up(&presentation, (id, self.hired), vec![oracle], (&its_reader, 1))
                .await
                .map(|uploaded| (oracle, uploaded, passes))
                .map_err(ProveError::Passing)
        };
        let with_retries = async |oracle| {
            let mut failures = 0;
            loop {
                match attempt(oracle).await.map_err(|error: ProveError| error.after(failures)) {
                    Ok(uploaded) => return Ok(uploaded),
                    Err(Ok(code)) => return Err(code),
                    Err(Err(_)) if failures == NOTARY_RETRIES => return Err(Reason::NotaryUnreachable),
                    Err(Err(error)) => tracing::warn!("bounty {:.8}: {error}", self.request.id()),
                }
                tokio::time::sleep(retry_delay(failures)).await;
                failures += 1;
            }
        };
        let (needed, trusted) = (self.request.terms.quorum.min_approvals, self.hired.trusted());
        // A liar's quick garbage must not cut an honest Oracle off.
        let is_enough = |done: &[(PublicKey, _, bool)]| {
            done.iter().filter(|(oracle, _, passes)| *passes && trusted.contains(oracle)).count() >= needed
        };
        let attempts = Vec::from_iter(self.hired.accepted().iter().copied().map(with_retries));
        let Gathered { mut done, faults: codes, .. } = gather(attempts, is_enough).await;
        if done.iter().filter(|(oracle, ..)| trusted.contains(oracle)).count() < needed {
            let commonest = codes.iter().max_by_key(|code| codes.iter().filter(|other| other == code).count());
            return Err(ProveError::Lasting(commonest.cloned().unwrap_or(Reason::NotaryUnreachable)));
        }
        done.sort_by_key(|(oracle, ..)| *oracle);
        let mut result = WorkResult::default();
        done.into_iter()
            .for_each(|(oracle, uploaded, _)| uploaded.attach_to(&mut result, Attached::PresentationFor(oracle)));
        Ok(result)
    }

    async fn site(self) -> Result<(Target, TcpStream), ProveError> {
        let target =
            self.hired.sealed.selection.target(self.request).ok_or(ProveError::Lasting(Reason::KindOfRequest))?;
        match self.node.net.connect(&self.options.address_of(target.url())).await {
            Ok(site) => Ok((target, site)),
            Err(error) if matches!(error.fault, Fault::Forbidden(_)) => {
                // The code does not tell the operator that the cause may be their own VPN.
                tracing::warn!("bounty {:.8}: the site {error}", self.request.id());
                Err(ProveError::Lasting(Reason::SiteNotPublic))
            }
            Err(error) if matches!(error.fault, Fault::Proxy(_)) => {
                Err(ProveError::Passing(Error::Delayed(format!("the site {error}"))))
            }
            Err(error) => Err(ProveError::Site(Reason::SiteUnreachable, format!("the site {error}"))),
        }
    }

    /// How an outside prover is to reach the site, to which `site` is our own connection.
    fn route_to(&self, target: &Target, site: TcpStream) -> Result<Route<'_>, ProveError> {
        let net = &self.node.net;
        let broke_off = |error| ProveError::Site(Reason::SiteUnreachable, format!("the site broke off: {error}"));
        let peer = site.peer_addr().map_err(broke_off)?;
        let Some(proxy) = net.proxies().for_tls() else { return Ok(Route::Direct(peer)) };
        if net.is_proxied(&self.options.address_of(target.url())) {
            return Ok(Route::Proxied { proxy, exempt_address: None });
        }
        Ok(Route::Proxied { proxy, exempt_address: Some(peer) })
    }

    async fn by_outside_prover(self, notary_keys: &[NotaryKey], oracle: PublicKey) -> Result<Evidence, ProveError> {
        let Self { node, options, request, hired } = self;
        let credentials =
            hired.sealed.credentials(request, &node.identity).map_err(|_| ProveError::Lasting(Reason::BadContext))?;
        let no_prover = || ProveError::Passing(Error::Delayed("it needs a Worker with a prover".into()));
        let (prover, (target, site)) = (options.prover.as_ref().ok_or_else(no_prover)?, self.site().await?);
        let route = self.route_to(&target, site)?;
        let input =
            ProverInput { target: &target, route, credentials: &credentials, notary_keys, sealed: &hired.sealed };
        let presentation = input.run(prover).await.map_err(|error| {
            let hint = match route {
                Route::Direct(_) => "",
                Route::Proxied { .. } => "; under a proxy it has to take version 2 of its input",
            };
            ProveError::Site(Reason::ProverFailed, format!("the prover {error}{hint}"))
        })?;
        let evidence = self.checked(presentation, oracle).await?.evidence;
        if reveals(node, &evidence, &credentials) {
            Err(ProveError::Lasting(Reason::CredentialRevealed))
        } else {
            Ok(evidence)
        }
    }

    async fn witnessed_by(self, oracle: PublicKey) -> Result<Examination, ProveError> {
        // The site first: sessions at the notary are counted, and one is wasted if the site is down.
        let (node, (_, site)) = (self.node, self.site().await?);
        let endpoint =
            self.hired.sealed.selection.commitment(oracle).and_then(|commitment| commitment.endpoint.clone());
        let notary = Address::learnt(endpoint.ok_or(ProveError::Lasting(Reason::NotaryUnreachable))?);
        let notary = notary.join(&["notary", &self.request.id().to_string()]);
        let authorization = auth::authorize_get(&node.identity, &notary.url, node.now());
        let socket = node.net.websocket(&notary, Some(&authorization), MAX_SESSION_END).await.map_err(|error| {
            match error.fault {
                Fault::Forbidden(_) | Fault::Status(403 | 429) => ProveError::Lasting(Reason::NotaryUnreachable),
                _ => ProveError::Passing(Error::Delayed(format!("the Oracle's endpoint {error}"))),
            }
        })?;

        let lost = || ProveError::Passing(Error::Delayed("the session with the Oracle's notary broke off".into()));
        match tokio::time::timeout(2 * SESSION_TIME, carry(socket, site)).await.ok().flatten().ok_or_else(lost)? {
            SessionEnd::Presentation(text) => self.checked(STANDARD.decode(text).map_err(|_| lost())?, oracle).await,
            SessionEnd::Error(Reason::SiteBrokeOff) => {
                Err(ProveError::Site(Reason::SiteBrokeOff, "the site broke off".into()))
            }
            SessionEnd::Error(code) => Err(ProveError::Lasting(
                code.to_string()
                    .chars()
                    .filter(|c| c.is_ascii_alphanumeric() || *c == '_')
                    .take(64)
                    .collect::<String>()
                    .into(),
            )),
        }
    }

    /// The Requester can open a result whatever the verdict, so one that is sure to fail would be work given away.
    async fn checked(self, presentation: Vec<u8>, oracle: PublicKey) -> Result<Examination, ProveError> {
        let claim = self.hired.sealed.claim(self.request, oracle, self.node.settings.timing);
        let evidence = Evidence { presentation: Some(presentation), ..Evidence::default() };
        let found =
            self.node.examiner.examine(claim.ok_or(ProveError::Lasting(Reason::KindOfRequest))?, evidence).await;
        let found = found.map_err(ProveError::Passing)?;
        // A witnessed file that is not valid here may only lack a root certificate that the Oracle has.
        let is_sure = !self.request.terms.uses_witness_notary() || found.web.as_ref().is_some_and(|web| web.valid);
        found
            .failures
            .first()
            .filter(|_| is_sure)
            .map(|failure| ProveError::Lasting(failure.code().into()))
            .map_or(Ok(found), Err)
    }
}

impl ProveError {
    /// The code to give up with, or the fault after which to try again.
    fn after(self, failures: u32) -> Result<Reason, Error> {
        match self {
            Self::Passing(error) => Err(error),
            Self::Site(_, cause) if failures < SITE_RETRIES => Err(Error::Delayed(cause)),
            Self::Site(code, _) => Ok(code),
            Self::Lasting(code) => Ok(code),
        }
    }
}

fn reveals(node: &Node, evidence: &Evidence, credentials: &Credentials) -> bool {
    !credentials.is_empty()
        && evidence.presentation.iter().any(|file| credentials.are_revealed_by(file, &node.examiner.roots))
}
