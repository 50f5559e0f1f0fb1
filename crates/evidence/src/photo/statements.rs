//! What a manifest's signed assertions and the signed part of the file's EXIF say, in the spellings of real cameras.

use std::collections::HashMap;

use c2pa::{Manifest, Reader, ValidationState};
use chrono::DateTime;
use serde_json::Value;

use super::TrustList;
use super::cameras::KnownCamera;
use crate::Coordinates;
use crate::coordinates::degrees;

/// The assertions that hold metadata. `cawg.metadata` is not one, as it is the author's word rather than the camera's.
const METADATA: [&str; 3] = ["stds.exif", "stds.metadata", "c2pa.metadata"];
const ACTIONS: [&str; 1] = ["c2pa.actions"];
const CAPTURED: [&str; 3] = ["digitalcapture", "computationalcapture", "compositecapture"];
const GENERATED: [&str; 8] = [
    "trainedalgorithmicmedia",
    "trainedalgorithmicdata",
    "compositewithtrainedalgorithmicmedia",
    "algorithmicmedia",
    "compositesynthetic",
    "datadrivenmedia",
    "virtualrecording",
    "softwareimage",
];
/// What a camera does to its own picture.
const CAMERA_ACTIONS: [&str; 6] =
    ["c2pa.created", "c2pa.resized", "c2pa.transcoded", "c2pa.orientation", "c2pa.enhanced", "c2pa.published"];

#[derive(Default)]
pub struct Statements {
    pub signer: Option<String>,
    pub is_trusted: bool,
    /// The signer is a known camera, or the user has put its own certificate on the trust list.
    pub is_by_a_camera: bool,
    /// This manifest, or any that it was made from, says that the picture was generated.
    pub is_generated: bool,
    /// The signer says that a camera created it, and it is neither edited nor made from another file. An editor signs
    /// whatever place and time it is handed.
    pub is_capture: bool,
    /// The places, like the times, are from the assertions that the signer made itself, or else from signed EXIF.
    pub places: Vec<Coordinates>,
    pub is_mocked: bool,
    /// The earliest signed time of the capture or of the location fix.
    pub time: Option<u64>,
    /// The title and the assertions.
    pub text: String,
}

/// One assertion's fields, by their names in lower case and without a prefix.
struct Fields(HashMap<String, String>);

impl Statements {
    /// What counts for a photo is read from the signer's own assertions, and what counts against it from all.
    /// `exif` has the fields of the file's own EXIF that the signed hash covers.
    pub fn of(reader: &Reader, report: &Value, exif: &Value, trusted: &TrustList) -> Self {
        let Some(manifest) = reader.active_manifest() else { return Self::default() };
        let own_metadata: Vec<_> = own_assertions(report, &METADATA).map(Fields::of).collect();
        let own_actions: Vec<_> = own_assertions(report, &ACTIONS).flat_map(listed_actions).map(Fields::of).collect();

        let organisation = manifest.issuer().unwrap_or_default();
        let camera = KnownCamera::named(&organisation, &manifest.common_name().unwrap_or_default());
        let is_named = manifest.signature_info().is_some_and(|info| trusted.names_the_signer(info.cert_chain()));
        let may_omit_actions = camera == Some(KnownCamera::Early) && manifest.claim_version() == Some(1);
        let is_created_by_a_camera = may_omit_actions || own_actions.iter().any(Fields::is_creation_by_a_camera);

        let exif = Fields::of(exif);
        let mut places: Vec<_> = own_metadata.iter().filter_map(Fields::place).collect();
        if places.is_empty() {
            places.extend(exif.place());
        }
        let asserted_time = own_metadata.iter().chain(&own_actions).flat_map(Fields::times).min();
        let earliest = asserted_time.or_else(|| exif.times().min());
        // Anyone can have an old signature stamped anew, so a stamp can only make a photo older.
        let stamped_at = manifest.time().as_deref().and_then(time);
        let mut all_metadata = assertions(manifest, &METADATA).map(Fields::of).chain([exif]);
        let everything = manifest.assertions().iter().filter_map(|assertion| Some(assertion.value().ok()?.to_string()));
        Self {
            signer: manifest.issuer(),
            is_trusted: reader.validation_state() == ValidationState::Trusted,
            is_by_a_camera: camera.is_some() || is_named,
            is_generated: reader.iter_manifests().flat_map(source_types).any(|kind| GENERATED.contains(&kind.as_str())),
            is_capture: is_created_by_a_camera && is_unedited(manifest),
            places,
            is_mocked: all_metadata.any(|fields| fields.get("gpsprocessingmethod").is_some_and(says_mocked)),
            time: earliest.map(|signed| signed.min(stamped_at.unwrap_or(signed))),
            text: everything.chain(manifest.title().map(str::to_owned)).collect::<Vec<_>>().join("\n").to_lowercase(),
        }
    }
}

fn is_unedited(manifest: &Manifest) -> bool {
    let is_a_cameras = |action: Fields| action.get("action").is_some_and(|name| CAMERA_ACTIONS.contains(&name));
    manifest.ingredients().is_empty()
        && actions(manifest).map(Fields::of).all(is_a_cameras)
        && source_types(manifest).all(|kind| CAPTURED.contains(&kind.as_str()) || kind == "algorithmicallyenhanced")
}

/// The assertions that the signer made, as opposed to those that it gathered from a user or another program. A claim
/// of version 1 has a single list, and its signer answers for all of it.
fn own_assertions<'a>(report: &'a Value, labels: &'a [&str]) -> impl Iterator<Item = &'a Value> {
    let claim = &report["claim"];
    let references = claim.get("created_assertions").unwrap_or(&claim["assertions"]);
    let urls = references.as_array().into_iter().flatten().filter_map(|reference| reference["url"].as_str());
    let own_labels = urls.filter_map(|url| url.rsplit('/').next());
    own_labels.filter(|own| is_among(own, labels)).filter_map(|own| report["assertion_store"].get(own))
}

fn assertions<'a>(manifest: &'a Manifest, labels: &'a [&str]) -> impl Iterator<Item = &'a Value> {
    let wanted = manifest.assertions().iter().filter(|assertion| is_among(assertion.label(), labels));
    wanted.filter_map(|assertion| assertion.value().ok())
}

fn is_among(label: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| label.starts_with(prefix))
}

fn actions(manifest: &Manifest) -> impl Iterator<Item = &Value> {
    assertions(manifest, &ACTIONS).flat_map(listed_actions)
}

/// The actions of one assertion, with their templates, which can hold a source type too.
fn listed_actions(assertion: &Value) -> impl Iterator<Item = &Value> {
    [&assertion["actions"], &assertion["templates"]].into_iter().filter_map(Value::as_array).flatten()
}

fn source_types(manifest: &Manifest) -> impl Iterator<Item = String> {
    let metadata = assertions(manifest, &["stds.", "c2pa.metadata", "cawg.metadata"]);
    actions(manifest).chain(metadata).filter_map(|assertion| Fields::of(assertion).source_type())
}

/// ProofMode writes `Provider=gps;IsMock=false`, and `unknown` where Android does not say. EXIF has `MANUAL`.
fn says_mocked(method: &str) -> bool {
    let method = method.to_lowercase().replace(' ', "").replace("ismock=false", "").replace("ismock=unknown", "");
    method.contains("mock") || method.contains("manual")
}

/// RFC 3339, also with a decimal comma or with EXIF's colons in the date. A time without a zone could be any.
fn time(text: &str) -> Option<u64> {
    let (date, clock) = text.trim().split_once(['T', ' '])?;
    let parsed = DateTime::parse_from_rfc3339(&format!("{}T{}", date.replace(':', "-"), clock.replace(',', ".")));
    parsed.ok()?.timestamp().try_into().ok()
}

impl Fields {
    fn of(assertion: &Value) -> Self {
        let field = |(name, value): (&String, &Value)| {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            (name.rsplit(':').next().unwrap_or(name).to_lowercase(), text)
        };
        Self(assertion.as_object().into_iter().flatten().map(field).collect())
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// The last word of the digital source type, in lower case.
    fn source_type(&self) -> Option<String> {
        Some(self.get("digitalsourcetype")?.rsplit('/').next()?.to_lowercase())
    }

    fn is_creation_by_a_camera(&self) -> bool {
        self.get("action") == Some("c2pa.created")
            && self.source_type().is_some_and(|kind| CAPTURED.contains(&kind.as_str()))
    }

    fn place(&self) -> Option<Coordinates> {
        let coordinate = |name: &str, hemispheres| {
            let hemisphere = self.get(&format!("{name}ref")).and_then(|word| word.get(..1)).unwrap_or_default();
            degrees(&format!("{}{hemisphere}", self.get(name)?), hemispheres)
        };
        Coordinates::new(coordinate("gpslatitude", ['N', 'S'])?, coordinate("gpslongitude", ['E', 'W'])?).ok()
    }

    fn times(&self) -> impl Iterator<Item = u64> {
        let taken = self.get("datetimeoriginal");
        let fixed = self.get("gpstimestamp");
        let spellings = [
            self.get("when").map(str::to_owned),
            taken.map(str::to_owned),
            taken.zip(self.get("offsettimeoriginal")).map(|(local, offset)| format!("{local}{offset}")),
            fixed.map(str::to_owned),
            // A satellite's time is UTC, whether or not that is said.
            fixed.map(|utc| format!("{utc}Z")),
            self.get("gpsdatestamp").zip(fixed).map(|(date, clock)| format!("{date}T{clock}Z")),
        ];
        spellings.into_iter().flatten().filter_map(|text| time(&text))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_spelling_of_a_place_and_a_time_reads_the_same() {
        let spellings = [
            json!({ "EXIF:GPSLatitude": "40.500000", "EXIF:GPSLongitude": "-73.250000", "EXIF:DateTimeOriginal": "2023-02-12T18:44:26Z" }),
            json!({ "exif:GPSLatitude": "40,30.0N", "exif:GPSLongitude": "73,15W", "exif:DateTimeOriginal": "2023-02-12T13:44:26,78-05:00" }),
            json!({ "exif:GPSLatitude": "40,30,0N", "exif:GPSLongitude": "73,15,0W", "exif:GPSDateStamp": "2023:02:12", "exif:GPSTimeStamp": "18:44:26" }),
            json!({ "GPSLatitude": 40.5, "GPSLongitude": 73.25, "GPSLongitudeRef": "West", "DateTimeOriginal": "2023:02:12 19:44:26", "OffsetTimeOriginal": "+01:00" }),
            json!({ "exif:GPSLatitude": 40.5, "exif:GPSLongitude": -73.25, "exif:GPSLongitudeRef": "W", "exif:GPSTimeStamp": "2023-02-12T18:44:26" }),
        ];
        for spelling in spellings {
            let fields = Fields::of(&spelling);
            assert_eq!(fields.place(), Coordinates::new(40.5, -73.25).ok(), "{spelling}");
            assert_eq!(Vec::from_iter(fields.times()), [1_676_227_466], "{spelling}");
        }
        assert_eq!(Fields::of(&json!({ "exif:DateTimeOriginal": "2023:02:12 18:44:26" })).times().next(), None);
    }

    #[test]
    fn only_a_fix_that_is_said_to_be_made_up_counts_as_mocked() {
        let honest = ["Provider=gps;IsMock=false", "Provider=fused;IsMock=unknown", "GPS"];
        let made_up = ["Provider=gps;IsMock=true", "Provider=mock;IsMock=unknown", "MANUAL"];
        assert_eq!([honest, made_up].map(|methods| methods.map(says_mocked)), [[false; 3], [true; 3]]);
    }
}
