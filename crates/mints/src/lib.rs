//! What deployed Cashu mints do with locks and signatures, going by what their `/v1/info` says.
//!
//! The directory, the wallet and the escrow check all ask [`Features::check_escrow`], so they cannot disagree on which
//! mints can hold an escrow. Read [`Features`] and [`Unfit`] first. Programs should use `Home` in `earnest-app`.
//!
//! ```
//! use earnest_mints::{Features, LockKind, Unfit};
//!
//! let mint = Features::new(Some("Nutshell/0.20.1"), 1..=14, true);
//! assert_eq!(mint.check_escrow(LockKind::P2pk), Ok(()));
//! assert_eq!(mint.check_escrow(LockKind::Htlc), Err(Unfit::UnsoundHtlc));
//! ```

#![deny(missing_docs)]

/// State checks, restores, spending conditions, P2PK locks and DLEQ proofs.
const NUTS_FOR_ESCROW: [u16; 5] = [7, 9, 10, 11, 12];
const NUT_HTLC: u16 = 14;
const NUTS_FOR_LOGIN: [u16; 2] = [21, 22];

/// What a mint says that it runs and supports.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Features {
    software: Software,
    nuts: Vec<u16>,
    issues_sats: bool,
}

/// The spending condition that locks an escrow.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LockKind {
    /// Several signatures, by NUT-11.
    P2pk,
    /// A preimage and a signature, by NUT-14.
    Htlc,
}

/// Why a mint cannot hold an escrow.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Unfit {
    /// The mint does not list this NUT.
    #[error("the mint does not support NUT-{0:02}, which an escrow needs")]
    MissingNut(u16),
    /// The mint has no keyset in sats.
    #[error("the mint issues no sats")]
    NoSats,
    /// A stranger could not collect pay there.
    #[error("the mint wants a login (NUT-21 or NUT-22)")]
    NeedsLogin,
    /// One party can make up a quorum by signing twice.
    #[error(
        "the mint runs a Nutshell older than 0.17, which counts signatures and not signers, so no escrow is safe there"
    )]
    CountsSignatures,
    /// Some mints refuse an HTLC's refund, and some let the payee take it with no preimage after the locktime.
    #[error(
        "an `htlc` escrow is safe only at Nutshell 0.21 or CDK 0.18 and later, and this mint is neither; use the default escrow"
    )]
    UnsoundHtlc,
}

/// Which of two forms of a signature or witness a mint takes, where the NUTs have changed it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// The form that the NUTs describe today.
    Current,
    /// The form that mints took before.
    Older,
}

impl Features {
    /// Takes the `version` of a mint's info, as in `Nutshell/0.18.2`, and the NUTs that it has turned on.
    pub fn new(version: Option<&str>, nuts: impl IntoIterator<Item = u16>, issues_sats: bool) -> Self {
        let software = version.map_or(Software::Unknown, Software::named);
        Self { software, nuts: nuts.into_iter().collect(), issues_sats }
    }

    /// Whether some of the mint's calls are only for users who have logged in.
    pub fn needs_login(&self) -> bool {
        NUTS_FOR_LOGIN.iter().any(|nut| self.nuts.contains(nut))
    }

    /// Decides whether an escrow under this lock is safe at the mint.
    pub fn check_escrow(&self, lock: LockKind) -> Result<(), Unfit> {
        if let Some(missing) = NUTS_FOR_ESCROW.into_iter().find(|nut| !self.nuts.contains(nut)) {
            return Err(Unfit::MissingNut(missing));
        }
        if !self.issues_sats {
            return Err(Unfit::NoSats);
        }
        if self.needs_login() {
            return Err(Unfit::NeedsLogin);
        }
        if self.software.is_nutshell_before([0, 17]) {
            return Err(Unfit::CountsSignatures);
        }
        match lock {
            LockKind::Htlc if !self.nuts.contains(&NUT_HTLC) => Err(Unfit::MissingNut(NUT_HTLC)),
            LockKind::Htlc if !self.software.follows_current_nuts() => Err(Unfit::UnsoundHtlc),
            LockKind::Htlc | LockKind::P2pk => Ok(()),
        }
    }

    /// Whether the mint can hold the default escrow, which is a P2PK lock.
    pub fn holds_escrow(&self) -> bool {
        self.check_escrow(LockKind::P2pk).is_ok()
    }

    /// Whether the mint is known to let a payee spend after the locktime. At many, only the refund key does.
    pub fn pays_after_locktime(&self) -> bool {
        self.software.follows_current_nuts()
    }

    /// The likelier form of an HTLC's refund: an empty preimage, or in the older form one of 64 zeros.
    pub fn htlc_refund(&self) -> Dialect {
        if self.software.is_nutshell_before([0, 19]) { Dialect::Older } else { Dialect::Current }
    }

    /// The likelier form of the message that `SIG_ALL` signs (NUT-11).
    pub fn sig_all(&self) -> Dialect {
        if self.software.is_nutshell_before([0, 21]) { Dialect::Older } else { Dialect::Current }
    }

    /// The likelier form of the message that unlocks a mint quote (NUT-20).
    pub fn quote_signature(&self) -> Dialect {
        if self.software.follows_current_nuts() { Dialect::Current } else { Dialect::Older }
    }
}

impl Unfit {
    /// Whether the mint claims all that the lock needs, and is known or feared to enforce it wrongly.
    pub fn is_unsound(self) -> bool {
        matches!(self, Self::CountsSignatures | Self::UnsoundHtlc)
    }
}

impl Dialect {
    /// The form to try once the mint has refused this one, since a mint need not name its software.
    pub fn other(self) -> Self {
        match self {
            Self::Current => Self::Older,
            Self::Older => Self::Current,
        }
    }
}

/// A major and a minor version number.
type VersionNumber = [u32; 2];

/// The program that a mint says it runs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Software {
    Nutshell(VersionNumber),
    Cdk(VersionNumber),
    #[default]
    Unknown,
}

impl Software {
    /// Reads the `version` of a mint's info, which NUT-06 writes as `name/number`.
    fn named(version: &str) -> Self {
        let Some((name, number)) = version.split_once('/') else { return Self::Unknown };
        match (name.trim().to_lowercase().as_str(), release(number)) {
            ("nutshell", Some(release)) => Self::Nutshell(release),
            // This extension of LNbits wraps a Nutshell of that age, under a version number of its own.
            ("lnbitscashu", _) => Self::Nutshell([0, 15]),
            ("cdk-mintd", Some(release)) => Self::Cdk(release),
            _ => Self::Unknown,
        }
    }

    fn is_nutshell_before(self, limit: VersionNumber) -> bool {
        matches!(self, Self::Nutshell(release) if release < limit)
    }

    /// Whether it is at least a release that was tried and found to treat locks and signatures as the NUTs now say.
    fn follows_current_nuts(self) -> bool {
        match self {
            Self::Nutshell(release) => release >= [0, 21],
            Self::Cdk(release) => release >= [0, 18],
            Self::Unknown => false,
        }
    }
}

fn release(number: &str) -> Option<VersionNumber> {
    let mut parts = number.trim().trim_start_matches('v').split(['.', '-', '+']);
    let major = parts.next()?.parse().ok()?;
    let minor = parts.next()?.parse().ok()?;
    Some([major, minor])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_deployed_version_holds_just_the_escrows_that_are_safe_there() {
        let no_escrow = [Err(Unfit::CountsSignatures); 2];
        let only_p2pk = [Ok(()), Err(Unfit::UnsoundHtlc)];
        for (version, expected) in [
            (Some("Nutshell/0.9.4"), no_escrow),
            (Some("Nutshell/0.16.5"), no_escrow),
            (Some("nutshell/v0.16.0-beta"), no_escrow),
            (Some("LNbitsCashu/0.5"), no_escrow),
            (Some("Nutshell/0.17.0"), only_p2pk),
            (Some("Nutshell/0.18.2"), only_p2pk),
            (Some("Nutshell/0.20.1"), only_p2pk),
            (Some("Nutshell/0.21.0"), [Ok(()); 2]),
            (Some("Nutshell/1.0"), [Ok(()); 2]),
            (Some("cdk-mintd/0.14.3"), only_p2pk),
            (Some("cdk-mintd/0.18.0-rc.1"), [Ok(()); 2]),
            (Some("NutMix/0.30.0"), only_p2pk),
            (Some("Nutshell"), only_p2pk),
            (None, only_p2pk),
        ] {
            let mint = Features::new(version, 1..=20, true);
            assert_eq!([LockKind::P2pk, LockKind::Htlc].map(|lock| mint.check_escrow(lock)), expected, "{version:?}");
        }
    }

    #[test]
    fn a_sound_version_still_needs_its_nuts_sats_and_no_login() {
        let check =
            |nuts, issues_sats, lock| Features::new(Some("Nutshell/0.21.0"), nuts, issues_sats).check_escrow(lock);
        assert_eq!(check(1..=12, true, LockKind::P2pk), Ok(()));
        assert_eq!(check(1..=12, true, LockKind::Htlc), Err(Unfit::MissingNut(14)));
        assert_eq!(check(1..=11, true, LockKind::P2pk), Err(Unfit::MissingNut(12)));
        assert_eq!(check(1..=20, false, LockKind::P2pk), Err(Unfit::NoSats));
        assert_eq!(check(1..=21, true, LockKind::P2pk), Err(Unfit::NeedsLogin));
    }
}
