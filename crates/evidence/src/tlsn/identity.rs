//! The identity proof: the certificates and the signed key exchange that tie a session to a host name.

use std::time::Duration;

use rustls_pki_types::{CertificateDer, DnsName, SignatureVerificationAlgorithm, TrustAnchor, UnixTime};
use webpki::{ALL_VERIFICATION_ALGS, EndEntityCert, KeyUsage, ring};

use super::format::{CertBinding, EphemeralKey, Facts, Identity, Opening, Scheme, ServerName};
use super::hash::Hasher;
use super::verify::Invalid;

/// How a TLS 1.2 ServerKeyExchange starts: "named curve", then the number of P-256.
pub(super) const NAMED_CURVE_P256: [u8; 3] = [3, 0, 0x17];
/// The longest certificate chain. Real ones have two to five.
const MAX_CERTIFICATES: usize = 16;

/// The root certificates that a server's chain may lead to.
#[derive(Clone, Default, derive_more::From)]
pub struct Roots(Vec<TrustAnchor<'static>>);

/// Checks an identity proof, and returns the server's name in lower case.
pub(super) fn verify(identity: &Identity, facts: &Facts, roots: &Roots) -> Result<String, Invalid> {
    let opening = &identity.opening;
    let committed = &facts.cert_commitment.value;
    let CertBinding::Tls12 { ephemeral_key, .. } = &opening.binding;
    let digest = Hasher::numbered(committed.algorithm)?.opening_digest(opening);
    if digest != *committed || *ephemeral_key != facts.ephemeral_key.value {
        return Err(Invalid::ForeignIdentity);
    }

    let chain: Vec<_> = opening.certificates.iter().map(|der| CertificateDer::from(der.as_slice())).collect();
    if chain.is_empty() || chain.len() > MAX_CERTIFICATES {
        return Err(Invalid::Malformed("its certificate chain is empty or too long".into()));
    }
    let leaf = EndEntityCert::try_from(&chain[0]).map_err(certificate_error)?;
    // The certificate had to be good when the session ran, not now.
    let then = UnixTime::since_unix_epoch(Duration::from_secs(facts.connection.value.time));
    leaf.verify_for_usage(ALL_VERIFICATION_ALGS, &roots.0, &chain[1..], then, KeyUsage::server_auth(), None, None)
        .map_err(certificate_error)?;

    let ServerName::Dns(name) = &identity.name;
    let dns_name = DnsName::try_from(name.as_str()).map_err(|_| Invalid::NameNotCovered)?;
    leaf.verify_is_valid_for_subject_name(&dns_name.into()).map_err(|_| Invalid::NameNotCovered)?;
    if !server_signed(&leaf, opening) {
        return Err(Invalid::ServerSignature);
    }
    Ok(name.to_ascii_lowercase())
}

pub(super) fn server_signed(leaf: &EndEntityCert<'_>, opening: &Opening) -> bool {
    let CertBinding::Tls12 { client_random, server_random, ephemeral_key: EphemeralKey::P256(point) } =
        &opening.binding;
    let Ok(point_len) = u8::try_from(point.len()) else { return false };
    let key_exchange = [client_random, server_random, &NAMED_CURVE_P256[..], &[point_len], point].concat();
    leaf.verify_signature(algorithm(opening.scheme), &key_exchange, &opening.server_signature).is_ok()
}

fn algorithm(scheme: Scheme) -> &'static dyn SignatureVerificationAlgorithm {
    match scheme {
        Scheme::P256Sha256 => ring::ECDSA_P256_SHA256,
        Scheme::P256Sha384 => ring::ECDSA_P256_SHA384,
        Scheme::P384Sha256 => ring::ECDSA_P384_SHA256,
        Scheme::P384Sha384 => ring::ECDSA_P384_SHA384,
        Scheme::Ed25519 => ring::ED25519,
        Scheme::Pkcs1Sha256 => ring::RSA_PKCS1_2048_8192_SHA256,
        Scheme::Pkcs1Sha384 => ring::RSA_PKCS1_2048_8192_SHA384,
        Scheme::Pkcs1Sha512 => ring::RSA_PKCS1_2048_8192_SHA512,
        Scheme::PssSha256 => ring::RSA_PSS_2048_8192_SHA256_LEGACY_KEY,
        Scheme::PssSha384 => ring::RSA_PSS_2048_8192_SHA384_LEGACY_KEY,
        Scheme::PssSha512 => ring::RSA_PSS_2048_8192_SHA512_LEGACY_KEY,
    }
}

fn certificate_error(error: webpki::Error) -> Invalid {
    Invalid::Certificate(match error {
        webpki::Error::UnknownIssuer => "does not lead to a trusted root".into(),
        webpki::Error::CertExpired { .. } => "had expired at the time of the session".into(),
        webpki::Error::CertNotValidYet { .. } => "was not yet valid at the time of the session".into(),
        other => format!("is not acceptable ({other})"),
    })
}
