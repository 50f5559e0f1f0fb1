//! A fetch, which is a request with the redirects that it led to, and the fetch proof, which is its signed file.
//!
//! A client drives a [`Navigation`], with a [`HandshakeRecorder`] in each TLS connection, and ends up with a [`Fetch`].
//! The notary calls [`Fetch::sign`], and [`verify`] reads the file back. `docs/proof-format.md` describes its bytes.

mod cookies;
mod cose;
mod endorsement;
mod handshake;
mod hop_name;
mod navigation;
mod payload;
mod recorder;
mod redirect;
mod request;
mod verify;

use url::Url;

pub use cose::is_proof;
pub use endorsement::{BadOracleKey, Endorsement, OracleKey};
pub use handshake::{ServerHandshake, TlsVersion};
pub use hop_name::HopName;
pub(crate) use hop_name::Paths;
pub use navigation::{Navigation, Step};
pub use recorder::HandshakeRecorder;
pub(crate) use redirect::{Redirection, location};
pub(crate) use request::Draft;
pub use verify::{Proof, verify};

use crate::Place;
use crate::http::{Answer, Closing};
use crate::tlsn::NotarySigner;

/// The most redirects that a fetch follows.
pub const MAX_REDIRECTS: usize = 5;

/// A fetch as its client saw it.
#[derive(Debug, Clone)]
pub struct Fetch {
    /// When it began, in Unix seconds.
    pub time: u64,
    pub challenge: [u8; 32],
    pub hops: Vec<Hop>,
    /// Where the Worker that carried it reached the notary from, if the notary knows.
    pub place: Option<Place>,
}

/// One request and its answer, on a connection of their own. It may be private, so a log gets none of it.
#[derive(Clone, derive_more::Debug)]
#[debug("Hop")]
pub struct Hop {
    pub url: Url,
    /// The bytes that were sent, without the secret headers.
    pub request: Vec<u8>,
    /// The names of the secret headers that were sent as well.
    pub secret_headers: Vec<String>,
    pub answer: Answer,
    pub handshake: ServerHandshake,
}

/// A [`Hop`] as a proof holds it. The request and the answer are borrowed, as they can be megabytes long.
pub struct ProvenHop<'a> {
    pub url: Url,
    pub request: &'a [u8],
    pub secret_headers: Vec<String>,
    pub answer: &'a [u8],
    pub closing: Closing,
    pub handshake: ServerHandshake,
}

impl Fetch {
    /// Writes the fetch proof. It copies each answer once and hashes it once.
    pub fn sign(&self, notary: &NotarySigner, endorsement: &Endorsement) -> Vec<u8> {
        let payload = payload::Payload {
            time: self.time,
            challenge: self.challenge,
            notary_key: notary.key().to_bytes(),
            endorsement: *endorsement,
            hops: self.hops.iter().map(Hop::as_proven).collect(),
            place: self.place,
        };
        cose::sign(&payload, notary)
    }
}

impl Hop {
    fn as_proven(&self) -> ProvenHop<'_> {
        ProvenHop {
            url: self.url.clone(),
            request: &self.request,
            secret_headers: self.secret_headers.clone(),
            answer: &self.answer.bytes,
            closing: self.answer.closing,
            handshake: self.handshake.clone(),
        }
    }
}
