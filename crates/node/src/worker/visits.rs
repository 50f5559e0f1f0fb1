//! A Worker's connections to sites: each is held to the limit for its site, and written to the operator's log.

use earnest_protocol::{BountyId, Cause, Reason};
use nostr::Timestamp;
use parking_lot::Mutex;

use super::WorkerOptions;
use super::pace::Pace;
use super::site_limit::{SiteLimit, site_of};
use crate::{Node, Result};

/// The connections of one page.
#[derive(Clone, Copy)]
pub struct Visits<'a> {
    pub(super) node: &'a Node,
    pub(super) options: &'a WorkerOptions,
    pub(super) bounty: BountyId,
    /// The host that the Worker has quoted for.
    pub(super) quoted_host: &'a str,
    /// For a page of a batch, which has waited for its site's turn.
    pub(super) pace: Option<&'a Mutex<Pace>>,
}

impl<'a> Visits<'a> {
    pub(super) fn paced_by(self, pace: &'a Mutex<Pace>) -> Self {
        Self { pace: Some(pace), ..self }
    }

    /// A redirect is not kept waiting, so the pages that follow it wait for longer.
    pub(crate) fn count_redirect(self, host: &str) {
        if let Some(pace) = self.pace {
            pace.lock().take_turn(host);
        }
    }

    /// When the quoted site is below its limit again, or `None` if it is now.
    pub(super) fn limit_reached_until(self) -> Result<Option<Timestamp>> {
        let Some(limit) = self.limit_for(self.quoted_host) else { return Ok(None) };
        Ok(limit.reached_until(&self.recent(limit, self.quoted_host)?))
    }

    /// Refuses a host whose site has been fetched too often.
    pub(crate) fn admit(self, host: &str) -> Result<(), Cause> {
        let Some(limit) = self.limit_for(host) else { return Ok(()) };
        let is_quoted = site_of(host) == site_of(self.quoted_host);
        let is_admitted = match self.recent(limit, host) {
            // All pages of a batch are one bounty, so one that is let in must not let the rest in.
            Ok(recent) if self.pace.is_some() => is_quoted || limit.reached_until(&recent).is_none(),
            Ok(recent) if is_quoted => limit.admits_quoted(&recent, self.bounty, self.options.max_jobs),
            Ok(recent) => limit.admits_redirect(&recent, self.bounty),
            Err(error) => {
                tracing::warn!("bounty {:.8}: {error}", self.bounty);
                false
            }
        };
        if !is_admitted {
            // Under this code the Oracle holds nothing against the Worker, which a stranger could otherwise bring about.
            let detail = format!("the Worker has reached its limit on how often it fetches {host}");
            return Err(Cause::new(Reason::DomainNotAllowed, detail));
        }
        Ok(())
    }

    /// Notes a connection that has carried its first bytes.
    pub(crate) fn note(self, host: &str, port: u16) {
        if let Err(error) = self.node.store.add_connection(self.bounty, self.node.now(), site_of(host), host, port) {
            tracing::warn!("bounty {:.8}: the connection to {host} is not in the log: {error}", self.bounty);
        }
    }

    fn limit_for(self, host: &str) -> Option<SiteLimit> {
        self.options.site_limit.filter(|limit| limit.applies_to(host))
    }

    fn recent(self, limit: SiteLimit, host: &str) -> Result<Vec<(Timestamp, BountyId)>> {
        let now = self.node.now();
        self.node.store.connections_to(site_of(host), limit.counts_since(now), now)
    }
}
