//! A stranger's repeat of the checks behind a `public` bounty.

use earnest_net::relay::Transport;
use earnest_node::{Error as NodeError, Examiner, Version, Versions, gather, stored_events};
use earnest_protocol::message::{FEEDBACK_KIND, REQUEST_KIND, RESULT_KIND, Request, Terms};
use earnest_protocol::{Approval, BountyId, Disclosed, Reason, Undisclosed};
use nostr::{Filter, PublicKey};
use serde::Serialize;
use url::Url;

use crate::{Answer, BountyTerms, Error, ErrorCode, Failures, Home, OutcomeCode, Result, Shortfall};

/// What a repeat of an Oracle's checks finds.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Audit {
    /// The bounty's id.
    pub query_id: BountyId,
    /// The terms as the request has them.
    pub terms: Terms,
    /// The terms as every bounty shows them.
    #[serde(skip)]
    pub asked: BountyTerms,
    /// The page that answered or, if there is no answer, the one that was asked for.
    pub url: Option<Url>,
    /// Why there is no answer.
    pub code: Option<OutcomeCode>,
    /// That cause in words.
    pub reason: Option<String>,
    /// The first of `approved_by`.
    pub oracle: Option<String>,
    /// The Oracles whose approved evidence could be had.
    pub approved_by: Vec<String>,
    /// The Worker's key.
    pub worker: PublicKey,
    /// The Oracles' warnings.
    pub warnings: Vec<String>,
    /// The checks that any version fails here.
    #[serde(flatten)]
    pub failed: Failures,
    /// The evidence.
    #[serde(flatten)]
    pub answer: Answer,
}

impl Home {
    /// Fetches the evidence of anyone's public bounty and checks it. It needs no wallet. With no `oracles`, any that
    /// the Requester chose will do.
    pub async fn audit(&self, id: BountyId, oracles: &[PublicKey]) -> Result<Audit> {
        let disclosed = self.fetch_disclosed(id, oracles).await?;
        let selection = &disclosed.sealed.selection;
        let terms = &disclosed.request.terms;
        // Whoever names fewer Oracles than the quorum takes their word.
        let named = selection.oracles().filter(|oracle| oracles.is_empty() || oracles.contains(oracle));
        let needed = named.count().min(terms.quorum.min_approvals);
        let examiner = Examiner::new(&self.net()?, self.node_settings()?.into());
        let versions = self.check_approvals(&examiner, &disclosed, needed).await?;

        let failures: Vec<_> = versions.versions.iter().flat_map(|version| version.found.failures.clone()).collect();
        let answer = Answer::new(id, versions);
        let approved_by: Vec<_> = answer.evidence.iter().flat_map(|version| version.oracles.clone()).collect();
        let asked = BountyTerms::new(id, terms);
        let (code, reason) = Shortfall::of(&answer).map(|shortfall| (shortfall.code, shortfall.reason)).unzip();
        Ok(Audit {
            query_id: id,
            terms: terms.clone(),
            url: answer.agreed.url.clone().or_else(|| asked.url.clone()),
            asked,
            code,
            reason,
            oracle: approved_by.first().cloned(),
            approved_by,
            worker: selection.worker(),
            warnings: disclosed.verdicts.iter().flat_map(|verdict| verdict.warnings.clone()).collect(),
            failed: Failures::new(&failures),
            answer,
        })
    }

    /// Fetches and checks what each Oracle approved. It fails only if the evidence of fewer than `needed` can be had.
    async fn check_approvals(&self, examiner: &Examiner, disclosed: &Disclosed, needed: usize) -> Result<Versions> {
        let check = async |Approval { oracles, result }: &Approval| {
            let servers = disclosed.sealed.selection.blob_servers(oracles);
            let evidence = examiner.fetch(result, &disclosed.request.terms, &servers).await?;
            let claim = disclosed.sealed.claim(&disclosed.request, oracles[0], self.config().node.timing);
            let claim = claim.ok_or(NodeError::UnusableEvidence(Reason::KindOfRequest))?;
            let found = examiner.examine(claim.clone(), evidence).await?;
            Ok::<_, Error>(examiner.version(oracles.clone(), &claim, found))
        };
        let is_enough = |versions: &[Version]| Versions { versions: versions.to_vec(), needed }.proven().is_some();
        let gathered = gather(Vec::from_iter(disclosed.approvals.iter().map(check)), is_enough).await;
        let mut versions = gathered.done;
        versions.sort_by(|one, other| one.oracles.cmp(&other.oracles));
        let oracles_heard: usize = versions.iter().map(|version| version.oracles.len()).sum();
        match gathered.faults.into_iter().next() {
            Some(fault) if oracles_heard < needed => Err(fault),
            _ => Ok(Versions { versions, needed }),
        }
    }

    /// Reads the request from this home's relays, and what followed it from those and the request's own.
    async fn fetch_disclosed(&self, id: BountyId, oracles: &[PublicKey]) -> Result<Disclosed> {
        let undisclosed = |why: Undisclosed| Error::new(ErrorCode::Undisclosed, format!("it cannot be checked: {why}"));
        let transport = self.transport()?;
        let own_relays = transport.inboxes();
        let found = stored_events::fetch(&transport, own_relays, Filter::new().kind(REQUEST_KIND).id(id.0)).await?;
        let request =
            found.first().ok_or_else(|| Error::new(ErrorCode::NoSuchRequest, "the relays have no such request"))?;

        let mut relays = Request::read(request, None).map_err(|_| undisclosed(Undisclosed::NotPublic))?.body.relays;
        relays.retain(|relay| !own_relays.contains(relay));
        relays.extend_from_slice(own_relays);
        let replies = Filter::new().kinds([FEEDBACK_KIND, RESULT_KIND]).event(id.0);
        let events = stored_events::fetch(&transport, &relays, replies).await?;
        Disclosed::assemble(request, &events, oracles).map_err(undisclosed)
    }
}
