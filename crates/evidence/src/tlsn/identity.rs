//! The identity proof: the certificates and the signed key exchange that tie a session to a host name.

use rustls_pki_types::{CertificateDer, SignatureVerificationAlgorithm};
use webpki::{EndEntityCert, ring};

use super::format::{CertBinding, EphemeralKey, Facts, Identity, Opening, Scheme, ServerName};
use super::hash::Hasher;
use super::verify::Invalid;
use crate::Roots;

/// How a TLS 1.2 ServerKeyExchange starts: "named curve", then the number of P-256.
pub(super) const NAMED_CURVE_P256: [u8; 3] = [3, 0, 0x17];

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
    let ServerName::Dns(name) = &identity.name;
    let leaf = roots.check_chain(&chain, name, facts.connection.value.time)?;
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
