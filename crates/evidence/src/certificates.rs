//! Checks a server's certificate chain as of the time of a session, for both formats.

use std::time::Duration;

use rustls_pki_types::{CertificateDer, DnsName, TrustAnchor, UnixTime};
use webpki::{ALL_VERIFICATION_ALGS, EndEntityCert, KeyUsage};

use crate::tlsn::Invalid;

/// The longest certificate chain. Real ones have two to five.
pub(crate) const MAX_CERTIFICATES: usize = 16;

/// The root certificates that a server's chain may lead to.
#[derive(Clone, Default, derive_more::From)]
pub struct Roots(Vec<TrustAnchor<'static>>);

impl Roots {
    /// Checks that `chain`, which starts with the server's own certificate, was good for `name` at `time`.
    /// It gives that certificate.
    pub(crate) fn check_chain<'a>(
        &self,
        chain: &'a [CertificateDer<'a>],
        name: &str,
        time: u64,
    ) -> Result<EndEntityCert<'a>, Invalid> {
        if chain.is_empty() || chain.len() > MAX_CERTIFICATES {
            return Err(Invalid::Malformed("its certificate chain is empty or too long".into()));
        }
        let leaf = EndEntityCert::try_from(&chain[0]).map_err(certificate_error)?;
        let then = UnixTime::since_unix_epoch(Duration::from_secs(time));
        leaf.verify_for_usage(ALL_VERIFICATION_ALGS, &self.0, &chain[1..], then, KeyUsage::server_auth(), None, None)
            .map_err(certificate_error)?;
        let name = DnsName::try_from(name).map_err(|_| Invalid::NameNotCovered)?;
        leaf.verify_is_valid_for_subject_name(&name.into()).map_err(|_| Invalid::NameNotCovered)?;
        Ok(leaf)
    }
}

fn certificate_error(error: webpki::Error) -> Invalid {
    Invalid::Certificate(match error {
        webpki::Error::UnknownIssuer => "does not lead to a trusted root, or lacks an intermediate".into(),
        webpki::Error::CertExpired { .. } => "had expired at the time of the session".into(),
        webpki::Error::CertNotValidYet { .. } => "was not yet valid at the time of the session".into(),
        other => format!("is not acceptable ({other})"),
    })
}
