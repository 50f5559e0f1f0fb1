//! A made-up camera, which signs whatever it is told under a root made for the occasion.

use std::io::Cursor;
use std::ops::Range;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Result, ensure};
use c2pa::assertions::DataHash;
use earnest_evidence::Coordinates;
use earnest_evidence::photo::TrustList;
use rand::Rng;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const SIDE: u16 = 64;

#[derive(Serialize, Deserialize)]
pub struct Camera {
    pub root_pem: String,
    certificate_pem: String,
    key_pem: String,
}

/// What the camera signs.
#[derive(Clone)]
pub struct Shot {
    pub place: Option<Coordinates>,
    pub time: Option<u64>,
    pub is_mocked: bool,
    /// The last word of an IPTC digital source type.
    pub source: &'static str,
    /// What was done to it after its making, as C2PA actions.
    pub edits: Vec<&'static str>,
    pub title: String,
    /// Whether it lists its actions at all. Cameras of the time of version 1 claims list none.
    pub has_actions: bool,
    /// The labels of the assertions that the signer was handed, and does not vouch for.
    pub gathered: Vec<&'static str>,
    pub claim_version: u8,
}

impl Shot {
    /// An honest capture, of this moment.
    pub fn at(place: Coordinates) -> Self {
        let time = Some(nostr::Timestamp::now().as_secs());
        Self {
            place: Some(place),
            time,
            is_mocked: false,
            source: "digitalCapture",
            edits: Vec::new(),
            title: "photo.jpg".into(),
            has_actions: true,
            gathered: Vec::new(),
            claim_version: 2,
        }
    }

    fn builder(&self) -> Result<c2pa::Builder> {
        Ok(c2pa::Builder::from_context(c2pa::Context::new()).with_definition(self.manifest())?)
    }

    fn manifest(&self) -> Value {
        let mut metadata = json!({ "@context": { "exif": "http://ns.adobe.com/exif/1.0/" } });
        if let Some(place) = self.place {
            metadata["exif:GPSLatitude"] = place.lat().to_string().into();
            metadata["exif:GPSLongitude"] = place.lon().to_string().into();
            metadata["exif:GPSProcessingMethod"] = format!("Provider=gps;IsMock={}", self.is_mocked).into();
        }
        if let Some(time) = self.time {
            metadata["exif:DateTimeOriginal"] =
                humantime::format_rfc3339(UNIX_EPOCH + Duration::from_secs(time)).to_string().into();
        }
        let source = format!("http://cv.iptc.org/newscodes/digitalsourcetype/{}", self.source);
        let edits = self.edits.iter().map(|action| json!({ "action": action }));
        let actions: Vec<_> =
            [json!({ "action": "c2pa.created", "digitalSourceType": source })].into_iter().chain(edits).collect();
        let assertion = |label: &str, kind: &str, data: Value| json!({ "label": label, "kind": kind, "data": data, "created": !self.gathered.contains(&label) });
        let mut assertions = vec![assertion("c2pa.metadata", "Json", metadata)];
        if self.has_actions {
            assertions.insert(0, assertion("c2pa.actions", "Cbor", json!({ "actions": actions })));
        }
        json!({
            "title": self.title,
            "claim_version": self.claim_version,
            "claim_generator_info": [{ "name": "Earnest sandbox camera" }],
            "assertions": assertions,
        })
    }
}

impl Camera {
    pub fn new() -> Result<Self> {
        Self::named("Earnest sandbox camera", "Earnest sandbox camera")
    }

    /// A signer whose certificate has this organisation and common name, as those of real products do.
    pub fn named(organisation: &str, product: &str) -> Result<Self> {
        let subject = |common_name: &str| {
            let mut certificate = CertificateParams::default();
            certificate.distinguished_name.push(DnType::CommonName, common_name);
            certificate.distinguished_name.push(DnType::OrganizationName, organisation);
            certificate
        };
        let mut root = subject("Earnest sandbox camera root");
        let mut leaf = subject(product);
        (root.is_ca, root.key_usages) = (IsCa::Ca(BasicConstraints::Unconstrained), vec![KeyUsagePurpose::KeyCertSign]);
        (leaf.is_ca, leaf.key_usages) = (IsCa::ExplicitNoCa, vec![KeyUsagePurpose::DigitalSignature]);
        (leaf.extended_key_usages, leaf.use_authority_key_identifier_extension) =
            (vec![ExtendedKeyUsagePurpose::EmailProtection], true);
        let (root, key) = (
            CertifiedIssuer::self_signed(root, KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)?,
            KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?,
        );
        Ok(Self {
            certificate_pem: leaf.signed_by(&key, &root)?.pem(),
            root_pem: root.pem(),
            key_pem: key.serialize_pem(),
        })
    }

    /// The root, and the camera's own certificate, which says that this signer is a camera.
    pub fn trust_list_pem(&self) -> String {
        format!("{}{}", self.root_pem, self.certificate_pem)
    }

    pub fn trust_list(&self) -> Result<TrustList> {
        Ok(TrustList::from_pem(&self.trust_list_pem())?)
    }

    /// A JPEG of noise, so that no two are alike.
    pub fn unsigned_picture() -> Result<Vec<u8>> {
        let (mut pixels, mut jpeg) = (vec![0; usize::from(SIDE * SIDE)], Vec::new());
        rand::thread_rng().fill(&mut pixels[..]);
        jpeg_encoder::Encoder::new(&mut jpeg, 80).encode(&pixels, SIDE, SIDE, jpeg_encoder::ColorType::Luma)?;
        Ok(jpeg)
    }

    pub fn take(&self, shot: &Shot) -> Result<Vec<u8>> {
        self.sign(shot, "image/jpeg", &Self::unsigned_picture()?)
    }

    pub fn sign(&self, shot: &Shot, media_type: &str, picture: &[u8]) -> Result<Vec<u8>> {
        let mut signed = Cursor::new(Vec::new());
        shot.builder()?.sign(&*self.signer()?, media_type, &mut Cursor::new(picture), &mut signed)?;
        Ok(signed.into_inner())
    }

    /// Signs a JPEG with its manifest at byte `at`. From the manifest's range, `left_out` gives all that is not hashed.
    pub fn sign_leaving_out(
        &self,
        shot: &Shot,
        jpeg: &[u8],
        at: usize,
        left_out: impl FnOnce(Range<usize>) -> Vec<Range<usize>>,
    ) -> Result<Vec<u8>> {
        let signer = self.signer()?;
        let mut builder = shot.builder()?;
        let with = |manifest: &[u8]| [&jpeg[..at], manifest, &jpeg[at..]].concat();
        let placeholder = builder.data_hashed_placeholder(signer.reserve_size(), "image/jpeg")?;
        let mut hash = DataHash::new("jumbf manifest", "sha256");
        for range in left_out(at..at + placeholder.len()) {
            hash.add_exclusion(c2pa::HashRange::new(range.start as u64, range.len() as u64));
        }
        hash.gen_hash_from_stream(&mut Cursor::new(with(&placeholder)))?;
        let manifest = builder.sign_data_hashed_embeddable(&*signer, &hash, "image/jpeg")?;
        ensure!(manifest.len() == placeholder.len(), "the manifest does not fit the room that was kept for it");
        Ok(with(&manifest))
    }

    fn signer(&self) -> Result<c2pa::BoxedSigner> {
        let certificate = self.certificate_pem.as_bytes();
        Ok(c2pa::create_signer::from_keys(certificate, self.key_pem.as_bytes(), c2pa::SigningAlg::Es256, None)?)
    }
}
