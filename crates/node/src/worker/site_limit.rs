//! How often a Worker fetches one site, so that strangers cannot hire its address to hammer one.
//!
//! Only connections count, and none is made before the Worker is hired, so free requests use nothing up. A quote holds
//! nothing back for the same reason. The pages that were quoted below the limit are therefore fetched even if they pass it.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use earnest_protocol::BountyId;
use itertools::Itertools;
use nostr::Timestamp;

/// The most connections to one site in any stretch of time. It reads and prints like `20/1m`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SiteLimit {
    connections: usize,
    seconds: u64,
    counts_loopback: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("a limit reads like 20/1m or 500/1h, with neither part zero")]
pub struct BadSiteLimit;

/// The connections to one site within the limit's time, oldest first, each with the bounty that it was for.
pub(super) type Recent = [(Timestamp, BountyId)];

impl SiteLimit {
    pub const DEFAULT: Self = Self { connections: 20, seconds: 60, counts_loopback: false };

    /// This limit for `localhost` and the names under it too, which are otherwise exempt.
    pub fn also_on_loopback(self) -> Self {
        Self { counts_loopback: true, ..self }
    }

    /// The pause between two fetches of one site in a batch. It leaves room under the limit for one more connection.
    pub fn pause(self) -> Duration {
        Duration::from_secs(self.seconds).div_f64(self.connections.saturating_sub(1).max(1) as f64)
    }

    pub fn applies_to(self, host: &str) -> bool {
        self.counts_loopback || !earnest_net::is_localhost(host)
    }

    /// The time of the oldest connection that still counts.
    pub(super) fn counts_since(self, now: Timestamp) -> Timestamp {
        now + 1 - self.seconds
    }

    /// When the site is below the limit again, or `None` if it is now.
    pub(super) fn reached_until(self, recent: &Recent) -> Option<Timestamp> {
        let (time, _) = recent[recent.len().checked_sub(self.connections)?];
        Some(time + self.seconds)
    }

    /// Whether a redirect may lead a page to this site. A page that has been let in is not stopped halfway.
    pub(super) fn admits_redirect(self, recent: &Recent, bounty: BountyId) -> bool {
        has_been_there(recent, bounty) || self.reached_until(recent).is_none()
    }

    /// Whether a page may be fetched that was quoted for this site. The margin holds all that honest Requesters take up
    /// together, and stops only one that has saved quotes up.
    pub(super) fn admits_quoted(self, recent: &Recent, bounty: BountyId, max_jobs: usize) -> bool {
        let pages = recent.iter().unique_by(|(_, bounty)| bounty).count();
        has_been_there(recent, bounty) || pages < self.connections.saturating_mul(2).saturating_add(max_jobs)
    }
}

fn has_been_there(recent: &Recent, bounty: BountyId) -> bool {
    recent.iter().any(|(_, other)| *other == bounty)
}

/// The registrable domain of a host, which all of one owner's subdomains share.
pub fn site_of(host: &str) -> &str {
    let host = host.trim_end_matches('.');
    psl::domain_str(host).unwrap_or(host)
}

impl FromStr for SiteLimit {
    type Err = BadSiteLimit;

    fn from_str(text: &str) -> Result<Self, BadSiteLimit> {
        let (count, time) = text.split_once('/').ok_or(BadSiteLimit)?;
        let connections = count.trim().parse().map_err(|_| BadSiteLimit)?;
        // People write `20/min` as well.
        let time = humantime::parse_duration(time.trim()).or(humantime::parse_duration(&format!("1{}", time.trim())));
        let seconds = time.map_err(|_| BadSiteLimit)?.as_secs();
        if connections == 0 || seconds == 0 {
            return Err(BadSiteLimit);
        }
        Ok(Self { connections, seconds, counts_loopback: false })
    }
}

impl fmt::Display for SiteLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.connections, humantime::format_duration(Duration::from_secs(self.seconds)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(number: u8) -> BountyId {
        BountyId(nostr::EventId::from_byte_array([number; 32]))
    }

    /// Connections, each given as its time and the number of its bounty.
    fn recent(connections: &[(u64, u8)]) -> Vec<(Timestamp, BountyId)> {
        connections.iter().map(|(time, bounty)| ((*time).into(), id(*bounty))).collect()
    }

    #[test]
    fn a_site_at_its_limit_opens_when_enough_connections_have_aged() {
        let limit: SiteLimit = "2/min".parse().unwrap();
        assert_eq!(limit.reached_until(&recent(&[(100, 1)])), None);
        assert_eq!(limit.reached_until(&recent(&[(100, 1), (110, 1)])), Some(160.into()));
        assert_eq!(limit.reached_until(&recent(&[(100, 1), (110, 2), (120, 3)])), Some(170.into()));
        assert_eq!(limit.counts_since(160.into()), 101.into());
    }

    #[test]
    fn at_the_limit_a_redirect_is_refused_and_a_quoted_page_only_far_beyond_it() {
        let limit: SiteLimit = "2/1m".parse().unwrap();
        let full = recent(&[(100, 1), (100, 1), (100, 1), (100, 1), (100, 1), (100, 2)]);
        assert!(limit.admits_redirect(&full[..1], id(9)));
        assert!(!limit.admits_redirect(&full, id(9)));
        assert!(limit.admits_redirect(&full, id(2)));
        assert!(limit.admits_quoted(&full, id(9), 1));

        let saved_up = recent(&[(100, 1), (100, 2), (100, 3), (100, 4), (100, 5)]);
        assert!(!limit.admits_quoted(&saved_up, id(9), 1));
        assert!(limit.admits_quoted(&saved_up, id(5), 1));
    }

    #[test]
    fn subdomains_are_one_site_and_loopback_is_exempt() {
        for (host, site) in [
            ("a.b.example.com.", "example.com"),
            ("www.example.co.uk", "example.co.uk"),
            ("one.github.io", "one.github.io"),
            ("printer", "printer"),
        ] {
            assert_eq!(site_of(host), site);
            assert!(SiteLimit::DEFAULT.applies_to(host));
        }
        assert!(!SiteLimit::DEFAULT.applies_to("localhost") && !SiteLimit::DEFAULT.applies_to("shop.localhost"));
        assert!(SiteLimit::DEFAULT.applies_to("localhost.example.com"));
    }

    #[test]
    fn a_limit_reads_as_it_prints() {
        assert_eq!(SiteLimit::DEFAULT.to_string().parse::<SiteLimit>().unwrap(), SiteLimit::DEFAULT);
        assert_eq!(" 500 / hour ".parse::<SiteLimit>().unwrap().to_string(), "500/1h");
        for text in ["20", "0/1m", "20/0s", "20/", "-1/1m", "20/5ms", "many/1m"] {
            assert!(text.parse::<SiteLimit>().is_err(), "{text}");
        }
    }
}
