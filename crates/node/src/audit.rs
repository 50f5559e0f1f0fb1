//! A stranger's repeat of the checks behind a `public` query. It needs no home.

use earnest_evidence::Examination;
use earnest_net::Net;
use earnest_net::relay::{Relays, Transport};
use earnest_protocol::message::{FEEDBACK_KIND, RESULT_KIND, Request};
use earnest_protocol::{Disclosed, QueryId, Undisclosed};
use nostr::{Filter, PublicKey};

use crate::evidence::{Examiner, check_sizes};
use crate::{Error, Settings, stored_events};

#[derive(Debug, Clone)]
pub struct Audit {
    pub query: Disclosed,
    pub found: Examination,
}

/// With no `oracles`, any that the request lists will do, and the Requester chose those.
pub async fn audit(net: &Net, settings: Settings, id: QueryId, oracles: &[PublicKey]) -> Result<Audit, Error> {
    let (transport, timing) = (Relays::new(net.clone(), settings.relays.clone()), settings.timing);
    let request = stored_events::request(&transport, id).await?;
    let mut relays = Request::read(&request, None).map_err(|_| Undisclosed::NotPublic)?.body.relays;
    relays.retain(|relay| !transport.inboxes().contains(relay));
    relays.extend_from_slice(transport.inboxes());
    let events =
        stored_events::fetch(&transport, &relays, Filter::new().kinds([FEEDBACK_KIND, RESULT_KIND]).event(id.0))
            .await?;
    let query = Disclosed::assemble(&request, &events, oracles)?;

    let (examiner, mut blobs) = (Examiner::new(net, settings.into()), Vec::new());
    let oracles_servers: Vec<_> = query.job.selection.commitment.blob_servers().cloned().collect();
    check_sizes(&query.result, &query.request.terms).map_err(Error::UnusableEvidence)?;
    for attachment in query.result.attachments() {
        blobs.push(examiner.download(attachment, &oracles_servers).await?.map_err(Error::UnusableEvidence)?);
    }
    let evidence = query.result.open(blobs).ok_or(Error::UnusableEvidence("blob_undecryptable"))?;
    let claim = query.job.claim(&query.request, timing).ok_or(Error::UnusableEvidence("kind_of_request"))?;
    Ok(Audit { found: examiner.examine(claim, evidence).await?, query })
}
