//! The certificate verifier of a TLS client that will have to prove whom it spoke to.

use std::sync::Arc;

use parking_lot::Mutex;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, SignatureScheme};
use rustls_pki_types::{CertificateDer, ServerName, UnixTime};

use super::handshake::ALGORITHMS;
use super::{ServerHandshake, TlsVersion};
use crate::Roots;
use crate::tlsn::Invalid;

/// Verifies the server of one connection with the very checks that its proof will face, and keeps what it showed.
///
/// A resumed session shows nothing, so each connection needs a recorder and a `ClientConfig` of its own.
#[derive(derive_more::Debug)]
#[debug("HandshakeRecorder")]
pub struct HandshakeRecorder {
    roots: Arc<Roots>,
    time: u64,
    presented: Mutex<Option<Presented>>,
    outcome: Mutex<Option<Result<ServerHandshake, Invalid>>>,
}

/// A chain that waits for the server's signature.
struct Presented {
    server_name: String,
    certificates: Vec<CertificateDer<'static>>,
}

impl HandshakeRecorder {
    /// `time` is that of the fetch, at which the certificates have to be valid.
    pub fn new(roots: Arc<Roots>, time: u64) -> Arc<Self> {
        Arc::new(Self { roots, time, presented: Mutex::default(), outcome: Mutex::default() })
    }

    /// The handshake, or why the server was refused. `None` if the connection did not get as far as its signature.
    pub fn take(&self) -> Option<Result<ServerHandshake, Invalid>> {
        self.outcome.lock().take()
    }

    fn check(
        &self,
        version: TlsVersion,
        message: &[u8],
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let presented = self.presented.lock().take().ok_or(rustls::Error::NoCertificatesPresented)?;
        let handshake = ServerHandshake {
            version,
            certificates: presented.certificates,
            signed: message.to_vec(),
            scheme: signature.scheme.into(),
            signature: signature.signature().to_vec(),
        };
        if let Err(invalid) = handshake.check(&presented.server_name, self.time, &self.roots) {
            *self.outcome.lock() = Some(Err(invalid.clone()));
            return Err(CertificateError::Other(rustls::OtherError(Arc::new(invalid))).into());
        }
        *self.outcome.lock() = Some(Ok(handshake));
        Ok(HandshakeSignatureValid::assertion())
    }
}

impl ServerCertVerifier for HandshakeRecorder {
    /// Only keeps the chain. No full handshake ends without a signature, and the two are checked together.
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let certificates = [leaf].into_iter().chain(intermediates).map(|der| der.clone().into_owned()).collect();
        *self.presented.lock() = Some(Presented { server_name: name.to_str().into_owned(), certificates });
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        _leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.check(TlsVersion::V12, message, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        _leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.check(TlsVersion::V13, message, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        ALGORITHMS.supported_schemes()
    }
}
