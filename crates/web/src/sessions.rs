//! The browsers that are signed in.
//!
//! A page trades the link's token for a session's own, and keeps that in its origin's storage. A cookie would go to
//! every port of the host. Sessions live in memory, so whatever listens on this port later finds only a dead token.

use std::collections::VecDeque;

use parking_lot::Mutex;
use subtle::ConstantTimeEq;
use tokio_util::sync::{CancellationToken, DropGuard};

/// Past this many, the oldest is signed out.
const MAX_SESSIONS: usize = 64;

#[derive(Default)]
pub struct Sessions(Mutex<VecDeque<Session>>);

struct Session {
    token: String,
    signed_out: CancellationToken,
    _on_removal: DropGuard,
}

pub fn new_token() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}

/// Compares in constant time.
pub fn is_same_token(known: &str, given: &str) -> bool {
    known.as_bytes().ct_eq(given.as_bytes()).into()
}

impl Sessions {
    /// Begins a session, and gives its token.
    pub fn begin(&self) -> String {
        let token = new_token();
        let signed_out = CancellationToken::new();
        let mut sessions = self.0.lock();
        if sessions.len() == MAX_SESSIONS {
            sessions.pop_front();
        }
        sessions.push_back(Session { token: token.clone(), _on_removal: signed_out.clone().drop_guard(), signed_out });
        token
    }

    /// What is cancelled when this token's session ends. `None` if there is no such session.
    pub fn find(&self, token: &str) -> Option<CancellationToken> {
        let sessions = self.0.lock();
        let session = sessions.iter().find(|session| is_same_token(&session.token, token))?;
        Some(session.signed_out.clone())
    }

    pub fn end(&self, token: &str) {
        self.0.lock().retain(|session| !is_same_token(&session.token, token));
    }

    pub fn end_all(&self) {
        self.0.lock().clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_the_limit_of_64_the_oldest_session_ends() {
        let sessions = Sessions::default();
        let tokens: Vec<_> = (0..64).map(|_| sessions.begin()).collect();
        let oldest = sessions.find(&tokens[0]).unwrap();
        sessions.begin();
        assert!(oldest.is_cancelled());
        assert!(sessions.find(&tokens[0]).is_none() && sessions.find(&tokens[1]).is_some());
    }
}
