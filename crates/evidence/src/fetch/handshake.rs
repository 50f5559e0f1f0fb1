//! What a server showed and signed in a TLS handshake.

use std::sync::LazyLock;

use rustls::SignatureScheme;
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls_pki_types::{CertificateDer, SignatureVerificationAlgorithm};

use crate::Roots;
use crate::tlsn::Invalid;

/// In TLS 1.3 a server signs 64 spaces, this text, and the hash of the handshake.
const TLS13_CONTEXT: &[u8] = b"TLS 1.3, server CertificateVerify\0";
/// In TLS 1.2 a server signs the two random values, this byte, a curve's number, and its point after its length.
const TLS12_NAMED_CURVE: u8 = 3;

#[allow(deprecated, reason = "the warning is about key exchange, and only the signature algorithms are taken")]
pub(super) static ALGORITHMS: LazyLock<WebPkiSupportedAlgorithms> =
    LazyLock::new(|| rustls::crypto::ring::default_provider().signature_verification_algorithms);

/// A version of TLS, with the number that it has on the wire.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::FromRepr)]
#[repr(u16)]
pub enum TlsVersion {
    #[strum(to_string = "TLS 1.2")]
    V12 = 0x0303,
    #[strum(to_string = "TLS 1.3")]
    V13 = 0x0304,
}

/// A server's certificates, and its signature in one handshake.
#[derive(Clone, PartialEq, Eq, derive_more::Debug)]
#[debug("ServerHandshake({version})")]
pub struct ServerHandshake {
    pub version: TlsVersion,
    /// The chain as the server sent it, its own certificate first.
    pub certificates: Vec<CertificateDer<'static>>,
    /// The message that the server signed.
    pub signed: Vec<u8>,
    /// The signature's number in the TLS SignatureScheme registry.
    pub scheme: u16,
    pub signature: Vec<u8>,
}

impl ServerHandshake {
    /// Checks that a server with a certificate that was good for `name` at `time` signed a handshake.
    pub(super) fn check(&self, name: &str, time: u64, roots: &Roots) -> Result<(), Invalid> {
        let leaf = roots.check_chain(&self.certificates, name, time)?;
        if !self.signs_a_handshake() {
            return Err(Invalid::ServerSignature);
        }
        for algorithm in self.algorithms() {
            if leaf.verify_signature(*algorithm, &self.signed, &self.signature).is_ok() {
                return Ok(());
            }
        }
        Err(Invalid::ServerSignature)
    }

    /// Whether the signed message has the form of a server's, so that nothing else that the key has signed can pass.
    fn signs_a_handshake(&self) -> bool {
        let Some((start, rest)) = self.signed.split_at_checked(64) else { return false };
        match (self.version, rest) {
            (TlsVersion::V12, [TLS12_NAMED_CURVE, _, _, length, point @ ..]) => usize::from(*length) == point.len(),
            (TlsVersion::V12, _) => false,
            (TlsVersion::V13, _) => {
                let hash = rest.strip_prefix(TLS13_CONTEXT);
                start == [b' '; 64] && hash.is_some_and(|hash| matches!(hash.len(), 32 | 48))
            }
        }
    }

    /// The algorithms that the scheme can stand for.
    fn algorithms(&self) -> &'static [&'static dyn SignatureVerificationAlgorithm] {
        use SignatureScheme::{RSA_PKCS1_SHA256, RSA_PKCS1_SHA384, RSA_PKCS1_SHA512};
        let scheme = SignatureScheme::from(self.scheme);
        let Some((_, algorithms)) = ALGORITHMS.mapping.iter().find(|(known, _)| *known == scheme) else { return &[] };
        match (self.version, scheme) {
            // In TLS 1.2 an ECDSA scheme names only the hash, and the key may be on either curve.
            (TlsVersion::V12, _) => algorithms,
            (TlsVersion::V13, RSA_PKCS1_SHA256 | RSA_PKCS1_SHA384 | RSA_PKCS1_SHA512) => &[],
            (TlsVersion::V13, _) => &algorithms[..1],
        }
    }
}
