//! A stranger's repeat of the checks behind a `public` bounty. It needs no home.

use earnest_net::Net;
use earnest_net::relay::Transport;
use earnest_protocol::Reason;
use earnest_protocol::message::{FEEDBACK_KIND, RESULT_KIND, Request};
use earnest_protocol::{Approval, BountyId, Disclosed, Undisclosed};
use nostr::{Filter, PublicKey};

use crate::evidence::{Examiner, check_sizes};
use crate::gather::{Gathered, gather};
use crate::{Answer, Error, Settings, Version, stored_events};

#[derive(Debug, Clone)]
pub struct Audit {
    pub query: Disclosed,
    pub answer: Answer,
}

/// With no `oracles`, any that the request lists will do, and the Requester chose those.
pub async fn audit(net: &Net, settings: Settings, id: BountyId, oracles: &[PublicKey]) -> Result<Audit, Error> {
    let (transport, timing) = (settings.transport(net), settings.timing);
    let request = stored_events::request(&transport, id).await?;
    let mut relays = Request::read(&request, None).map_err(|_| Undisclosed::NotPublic)?.body.relays;
    relays.retain(|relay| !transport.inboxes().contains(relay));
    relays.extend_from_slice(transport.inboxes());
    let events =
        stored_events::fetch(&transport, &relays, Filter::new().kinds([FEEDBACK_KIND, RESULT_KIND]).event(id.0))
            .await?;
    let query = Disclosed::assemble(&request, &events, oracles)?;

    let examiner = Examiner::new(net, settings.into());
    let check = async |Approval { oracles, result }: &Approval| {
        let (servers, mut blobs) = (query.sealed.selection.blob_servers(oracles), Vec::new());
        check_sizes(result, &query.request.terms)?;
        for attachment in result.attachments() {
            blobs.push(examiner.download(attachment, &servers).await?);
        }
        let evidence = result.open(blobs).ok_or(Error::UnusableEvidence(Reason::BlobUndecryptable))?;
        let claim = query
            .sealed
            .claim(&query.request, oracles[0], timing)
            .ok_or(Error::UnusableEvidence(Reason::KindOfRequest))?;
        Ok::<_, Error>(examiner.version(oracles.clone(), &claim, examiner.examine(claim.clone(), evidence).await?))
    };
    // Whoever names fewer Oracles than the quorum takes their word.
    let named =
        query.sealed.selection.oracles().filter(|oracle| oracles.is_empty() || oracles.contains(oracle)).count();
    let needed = named.min(query.request.terms.quorum.min_approvals);
    let is_enough = |versions: &[Version]| Answer { versions: versions.to_vec(), needed }.proven().is_some();
    let Gathered { done: mut versions, faults, .. } =
        gather(Vec::from_iter(query.approvals.iter().map(check)), is_enough).await;
    versions.sort_by(|one, other| one.oracles.cmp(&other.oracles));
    match faults
        .into_iter()
        .next()
        .filter(|_| versions.iter().map(|version| version.oracles.len()).sum::<usize>() < needed)
    {
        Some(fault) => Err(fault),
        None => Ok(Audit { answer: Answer { versions, needed }, query }),
    }
}
