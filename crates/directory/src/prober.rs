//! Layer B: probes the URLs that are due.

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio_util::sync::CancellationToken;

use crate::{Directory, Error, InfoFetcher};

const QUEUED_AT_A_TIME: usize = 100;

pub struct Prober<'a> {
    pub directory: &'a Directory,
    pub fetcher: &'a InfoFetcher,
    /// No more than the fetcher's own limit, so that no probe waits in its queue and each ends within its time limit.
    pub at_once: usize,
    /// Ends the round. Probes that are under way are seen through and stored.
    pub stop: &'a CancellationToken,
}

impl Prober<'_> {
    /// Probes each URL that is due now, once, up to `most` of them.
    pub async fn probe_due(&self, mut most: usize) -> Result<(), Error> {
        let by = self.directory.now();
        loop {
            let urls = self.directory.store.read(|db| db.due(by, QUEUED_AT_A_TIME.min(most)))?;
            if urls.is_empty() || self.stop.is_cancelled() {
                return Ok(());
            }
            most -= urls.len();
            let queue = stream::iter(urls).take_until(self.stop.cancelled()).map(Ok);
            queue.try_for_each_concurrent(self.at_once, |url| self.probe(url)).await?;
        }
    }

    pub async fn probe(&self, url: String) -> Result<(), Error> {
        let probe = self.fetcher.fetch(&url).await;
        self.directory.off_thread(move |directory| directory.store_probe(&url, &probe)).await
    }
}
