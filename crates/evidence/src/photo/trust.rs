//! The certificates under which photos count.

use base64::{Engine, engine::general_purpose::STANDARD};
use rustls_pki_types::{CertificateDer, pem::PemObject};

/// The largest manifest, decompressed, which is far more than one with thumbnails takes.
const MAX_MANIFEST_MEGABYTES: usize = 8;

#[derive(Debug, Clone, Default, PartialEq, Eq, derive_more::Deref)]
pub struct TrustList(Vec<CertificateDer<'static>>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("it is not a list of certificates in PEM")]
pub struct BadTrustList;

impl TrustList {
    pub fn from_pem(text: &str) -> Result<Self, BadTrustList> {
        let list: Vec<_> =
            CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<_, _>>().or(Err(BadTrustList))?;
        let is_sound = !list.is_empty() && list.iter().all(|der| webpki::anchor_from_trusted_cert(der).is_ok());
        if is_sound { Ok(Self(list)) } else { Err(BadTrustList) }
    }

    /// Whether the list holds the signer's own certificate, which is the first of its chain, and not just an issuer's.
    pub(super) fn names_the_signer(&self, chain_pem: &str) -> bool {
        let signer = CertificateDer::from_pem_slice(chain_pem.as_bytes());
        signer.is_ok_and(|certificate| self.0.contains(&certificate))
    }

    /// The library's settings. This build has no HTTP client, so no remote manifest and no revocation is fetched.
    pub(super) fn settings(&self) -> c2pa::Settings {
        let pem = |der| format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", STANDARD.encode(der));
        let mut settings = c2pa::Settings::default();
        settings.trust.trust_anchors = (!self.is_empty()).then(|| self.0.iter().map(pem).collect());
        settings.verify.remote_manifest_fetch = false;
        settings.core.decode_identity_assertions = false;
        settings.core.max_decompressed_manifest_size_in_mb = MAX_MANIFEST_MEGABYTES;
        settings
    }
}

impl FromIterator<Self> for TrustList {
    fn from_iter<I: IntoIterator<Item = Self>>(lists: I) -> Self {
        Self(lists.into_iter().flat_map(|list| list.0).collect())
    }
}
