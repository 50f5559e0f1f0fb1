//! The program that a mint says it runs.

/// A major and a minor version number.
type VersionNumber = [u32; 2];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Software {
    Nutshell(VersionNumber),
    Cdk(VersionNumber),
    #[default]
    Unknown,
}

impl Software {
    /// Reads the `version` of a mint's info, which NUT-06 writes as `name/number`.
    pub(crate) fn named(version: &str) -> Self {
        let Some((name, number)) = version.split_once('/') else { return Self::Unknown };
        match (name.trim().to_lowercase().as_str(), release(number)) {
            ("nutshell", Some(release)) => Self::Nutshell(release),
            // This extension of LNbits wraps a Nutshell of that age, under a version number of its own.
            ("lnbitscashu", _) => Self::Nutshell([0, 15]),
            ("cdk-mintd", Some(release)) => Self::Cdk(release),
            _ => Self::Unknown,
        }
    }

    pub(crate) fn is_nutshell_before(self, limit: VersionNumber) -> bool {
        matches!(self, Self::Nutshell(release) if release < limit)
    }

    /// Whether it is at least a release that was tried and found to treat locks and signatures as the NUTs now say.
    pub(crate) fn follows_current_nuts(self) -> bool {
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
