//! Spaces out a Worker's fetches of each public site, over all its batches.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use earnest_protocol::BountyId;
use tokio::time::Instant;

use super::SiteLimit;
use super::site_limit::site_of;

pub struct Pace {
    limit: Option<SiteLimit>,
    /// When each site that was lately fetched may be fetched next.
    next_turns: HashMap<String, Instant>,
    /// The limited sites of each batch that is quoted for or under way.
    batches: HashMap<BountyId, HashSet<String>>,
}

impl Pace {
    pub fn new(limit: Option<SiteLimit>) -> Self {
        Self { limit, next_turns: HashMap::new(), batches: HashMap::new() }
    }

    /// The site whose turns a host shares, or `None` if it need not wait for any.
    pub fn limited_site<'h>(&self, host: &'h str) -> Option<&'h str> {
        self.limit.is_some_and(|limit| limit.applies_to(host)).then(|| site_of(host))
    }

    /// How long a fetch of this host would have to wait.
    pub fn wait_for(&self, host: &str) -> Duration {
        let turn = self.limited_site(host).and_then(|site| self.next_turns.get(site));
        turn.map_or(Duration::ZERO, |turn| turn.saturating_duration_since(Instant::now()))
    }

    /// Takes the host's next turn, and gives the time until it comes.
    pub fn take_turn(&mut self, host: &str) -> Duration {
        let wait = self.wait_for(host);
        if let Some((site, limit)) = self.limited_site(host).zip(self.limit) {
            let now = Instant::now();
            self.next_turns.retain(|_, turn| *turn > now);
            self.next_turns.insert(site.to_owned(), now + wait + limit.pause());
        }
        wait
    }

    pub fn add_batch<'h>(&mut self, id: BountyId, hosts: impl Iterator<Item = &'h str>) {
        let sites = hosts.filter_map(|host| self.limited_site(host)).map(str::to_owned).collect();
        self.batches.insert(id, sites);
    }

    /// How many of the batches that are still held want turns of any of these hosts.
    pub fn rivals(&mut self, hosts: &[&str], is_held: impl Fn(BountyId) -> bool) -> usize {
        self.batches.retain(|id, _| is_held(*id));
        self.batches.values().filter(|sites| hosts.iter().any(|host| sites.contains(site_of(host)))).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_sites_fetches_take_turns_under_its_limit_and_loopback_takes_none() {
        let mut pace = Pace::new(Some("7/1m".parse().unwrap()));
        let waits = ["a.shop.test", "b.shop.test", "other.test", "shop.test", "localhost", "localhost"];
        assert_eq!(waits.map(|host| pace.take_turn(host).as_secs()), [0, 10, 0, 20, 0, 0]);
        tokio::time::advance(Duration::from_secs(25)).await;
        assert_eq!(["shop.test", "other.test"].map(|host| pace.wait_for(host).as_secs()), [5, 0]);
        assert_eq!(Pace::new(None).limited_site("shop.test"), None);
    }
}
