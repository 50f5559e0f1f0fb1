//! Getting ready for a bounty's next steps while its quotes are awaited, so that none of them begins with a handshake.
//!
//! All of it is only a head start: the step itself does whatever is missing, and reports what fails.

use earnest_net::{Address, Repeat};
use earnest_protocol::MintUrl;
use nostr::PublicKey;
use url::Url;

use crate::engine::{Engine, Role};

impl<R: Role> Engine<R> {
    /// Makes a mint ready for a Requester's lock.
    pub(crate) fn prepare_to_lock(&self, mint: &MintUrl) {
        let wallet = self.node.wallet.clone();
        let mint = mint.clone();
        self.spawn(async move { _ = wallet.prepare_to_lock(&mint).await });
    }

    /// Makes a mint ready for the check of an escrow.
    pub(crate) fn prepare_to_inspect(&self, mint: &MintUrl) {
        let wallet = self.node.wallet.clone();
        let mint = mint.clone();
        self.spawn(async move { _ = wallet.prepare_to_inspect(&mint).await });
    }

    /// Connects to a mailbox twice, since reading it keeps one connection busy while an event goes out on the other.
    pub(crate) fn connect_to_mailbox(&self, mailbox: &Url) {
        self.node.net.connect_ahead(&Address::among(mailbox, self.node.transport.inboxes()), 2, Repeat::Harmless);
    }

    /// Connects to the notaries of those of these Oracles whose endpoints are known.
    pub(crate) fn connect_to_notaries(&self, oracles: &[PublicKey]) {
        for endpoint in self.node.known_oracles.endpoints_of(oracles) {
            self.node.net.connect_ahead(&Address::learnt(endpoint), 1, Repeat::Harmless);
        }
    }
}
