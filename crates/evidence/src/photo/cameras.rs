//! The signers that are known to sign only what their own sensor took.
//!
//! A trust list holds authorities, and the same ones certify cameras, editors and services that sign any upload. No
//! certificate says which of those its holder is, and neither does the C2PA's list of conforming products. But an
//! authority has to name the product in a certificate as that list does, so cameras are known here by their names.

/// The organisation and the common name of the cameras on the C2PA's list of conforming products.
const CONFORMING: [(&str, &str); 9] = [
    ("Google LLC", "Pixel Camera"),
    ("InReality ApS", "InReality Capture - Android"),
    ("InReality ApS", "InReality Capture - iOS"),
    ("Proofmode Reality Systems LLC", "Proofmode for Android"),
    ("Proofmode Reality Systems LLC", "Proofmode for iOS"),
    ("Qualcomm Technologies, Inc.", "Snapdragon 8 Elite Gen 5"),
    ("Xiaomi Communications Co., Ltd", "Xiaomi Camera"),
    ("vivo Mobile Communication Co., Ltd.", "JOVI Camera"),
    ("vivo Mobile Communication Co., Ltd.", "vivo Camera"),
];

/// The makers of cameras that have roots of their own on the interim list. A common name there varies with the device.
const CAMERA_MAKERS: [&str; 5] =
    ["Canon Inc.", "FUJIFILM Corporation", "Leica Camera AG", "NIKON CORPORATION", "SONY Corporation"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KnownCamera {
    Conforming,
    /// A camera that is older than the conformance programme, and whose claims of version 1 may list no actions.
    Early,
}

impl KnownCamera {
    /// The camera that the subject of a signer's certificate names.
    pub fn named(organisation: &str, common_name: &str) -> Option<Self> {
        if CONFORMING.contains(&(organisation, common_name)) {
            return Some(Self::Conforming);
        }
        // Truepic also sells signing tools, under other names.
        let is_truepics_camera = organisation == "Truepic" && common_name.starts_with("Truepic Lens SDK ");
        if is_truepics_camera || CAMERA_MAKERS.contains(&organisation) {
            return Some(Self::Early);
        }
        None
    }
}
