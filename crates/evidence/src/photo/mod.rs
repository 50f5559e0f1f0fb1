//! Photos with C2PA manifests. Anyone can sign one, so only what a trusted camera says of its own capture counts.

mod cameras;
mod coverage;
mod signed_exif;
mod statements;
mod trust;

use std::io::Cursor;
use std::ops::RangeInclusive;

use c2pa::{Context, Reader, ValidationState};
use coverage::Covered;
use imagesize::{Compression, ImageType};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use statements::Statements;
pub use trust::{BadTrustList, TrustList};

use crate::{Area, Coordinates, Failure};

pub const MAX_BYTES: usize = 32 << 20;
/// More than any camera takes. A small file that claims more would exhaust whatever opens it later.
pub(crate) const MAX_MEGAPIXELS: usize = 250;

/// What a photo is meant to show. A part that is `None` is not checked; with an empty trust list, nothing passes.
#[derive(Debug, Clone, Default)]
pub struct PhotoClaim {
    pub area: Option<Area>,
    pub time: Option<RangeInclusive<u64>>,
    pub challenge: Option<[u8; 32]>,
}

/// What a photo showed. Unless it is [accepted](Self::accepted), the optional fields are only the file's word.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PhotoFindings {
    /// Whether the cryptography is sound, which alone proves nothing.
    pub valid: bool,
    pub failures: Vec<Failure>,
    /// The organisation in the signer's certificate.
    pub signer: Option<String>,
    /// The earliest time that is signed.
    pub time: Option<u64>,
    pub gps: Option<Coordinates>,
    /// How far it was taken from the centre of the claim's area.
    pub distance_km: Option<f64>,
}

impl PhotoFindings {
    pub fn accepted(&self) -> bool {
        self.valid && self.failures.is_empty()
    }
}

impl PhotoClaim {
    pub fn check(&self, file: &[u8], trusted: &TrustList) -> PhotoFindings {
        match read(file, trusted) {
            Ok(statements) => self.check_statements(statements),
            Err(failure) => PhotoFindings { failures: vec![failure], ..PhotoFindings::default() },
        }
    }

    pub(crate) fn is_about_the_capture(&self) -> bool {
        self.area.is_some() || self.time.is_some() || self.challenge.is_some()
    }

    fn check_statements(&self, signed: Statements) -> PhotoFindings {
        let mut failures = Vec::new();
        if !signed.is_trusted {
            failures.push(Failure::UntrustedSigner);
        } else if self.is_about_the_capture() && !signed.is_by_a_camera {
            failures.push(Failure::UnknownCamera);
        }
        if signed.is_generated {
            failures.push(Failure::Generated);
        } else if self.is_about_the_capture() && !signed.is_capture {
            failures.push(Failure::NotACapture);
        }
        let mut distance_km = None;
        if let Some(area) = self.area {
            distance_km = signed.places.iter().map(|place| place.km_to(area.centre)).reduce(f64::max);
            match distance_km {
                None => failures.push(Failure::NoSignedPlace),
                Some(_) if signed.is_mocked => failures.push(Failure::MockedLocation),
                Some(km) if km > area.radius.km() => failures.push(Failure::TooFar { metres: (km * 1000.0) as u64 }),
                Some(_) => {}
            }
        }
        match (&self.time, signed.time) {
            (Some(_), None) => failures.push(Failure::NoSignedTime),
            (Some(allowed), Some(time)) if !allowed.contains(&time) => failures.push(Failure::OutOfTime(time)),
            _ => {}
        }
        if self.challenge.is_some_and(|challenge| !signed.text.contains(&hex::encode(challenge))) {
            failures.push(Failure::NoChallenge);
        }
        let gps = signed.places.first().copied();
        PhotoFindings { valid: true, failures, signer: signed.signer, time: signed.time, gps, distance_km }
    }
}

/// The media type of a file that starts like an image of a format that is verified here.
pub fn media_type(file: &[u8]) -> Option<&'static str> {
    match imagesize::image_type(file).ok()? {
        ImageType::Jpeg => Some("image/jpeg"),
        ImageType::Png => Some("image/png"),
        ImageType::Webp => Some("image/webp"),
        ImageType::Heif(Compression::Av1) => Some("image/avif"),
        ImageType::Heif(_) => Some("image/heic"),
        _ => None,
    }
}

/// Checks what an image's first bytes tell, and gives its media type. No pixel is ever decoded.
fn check_image(file: &[u8]) -> Result<&'static str, Failure> {
    let media_type = media_type(file).ok_or(Failure::NotAnImage)?;
    let size = imagesize::blob_size(file).map_err(|_| Failure::BrokenImage)?;
    let is_too_large = file.len() > MAX_BYTES || size.width.saturating_mul(size.height) > MAX_MEGAPIXELS * 1_000_000;
    if is_too_large { Err(Failure::ImageTooLarge) } else { Ok(media_type) }
}

/// What a manifest says that is sound and covers the picture, whoever signed it.
fn read(file: &[u8], trusted: &TrustList) -> Result<Statements, Failure> {
    let media_type = check_image(file)?;
    let context = Context::new().with_settings(trusted.settings());
    let reader = context.and_then(|context| Reader::from_context(context).with_stream(media_type, Cursor::new(file)));
    let reader = reader.map_err(|error| match error {
        c2pa::Error::JumbfNotFound => Failure::NoManifest,
        c2pa::Error::RemoteManifestUrl(_) => Failure::RemoteManifest,
        _ => Failure::BrokenImage,
    })?;
    if reader.validation_state() == ValidationState::Invalid {
        let codes = reader.validation_status().into_iter().flatten().map(|status| status.code());
        let mut faults = codes.filter(|code| *code != c2pa::validation_status::SIGNING_CREDENTIAL_UNTRUSTED);
        return Err(Failure::InvalidManifest(faults.next().unwrap_or("unsigned").to_owned()));
    }
    let report = active_report(&reader).unwrap_or_default();
    let claim_version = reader.active_manifest().and_then(c2pa::Manifest::claim_version);
    let covered = Covered::new(&report, claim_version, file).ok_or(Failure::PictureNotCovered)?;
    let exif = signed_exif::fields(&covered).unwrap_or_default();
    Ok(Statements::of(&reader, &report, &exif, trusted))
}

/// The active manifest's `claim` and `assertion_store`. The library's typed view leaves out the hashes, and does not
/// say whether a metadata assertion was created or gathered.
fn active_report(reader: &Reader) -> Option<Value> {
    let mut all: Value = serde_json::from_str(&reader.detailed_json()).ok()?;
    Some(all.get_mut("manifests")?.get_mut(reader.active_label()?)?.take())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn findings_keep_their_stored_form() {
        let findings = PhotoFindings {
            valid: true,
            failures: vec![Failure::UntrustedSigner, Failure::TooFar { metres: 1500 }, Failure::OutOfTime(7)],
            signer: Some("A camera".into()),
            time: Some(7),
            gps: Coordinates::new(53.5, 10.0).ok(),
            distance_km: Some(1.5),
        };
        let stored = json!({
            "valid": true,
            "failures": ["untrusted_signer", { "too_far": { "metres": 1500 } }, { "out_of_time": 7 }],
            "signer": "A camera",
            "time": 7,
            "gps": { "lat": 53.5, "lon": 10.0 },
            "distance_km": 1.5,
        });
        assert_eq!(json!(findings), stored);
        assert_eq!(serde_json::from_value::<PhotoFindings>(stored).unwrap(), findings);
    }
}
