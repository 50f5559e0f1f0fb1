//! The text forms in which applications pass presentations around.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde::Deserialize;

use super::verify::is_binary;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// The file inside hex, base64, or the JSON `{"data": <hex>}` that TLSNotary's browser extension saves.
pub fn unwrap_text(text: &str) -> Option<Vec<u8>> {
    #[derive(Deserialize)]
    struct Export {
        data: String,
    }
    let export = serde_json::from_str::<Export>(text).ok();
    let digits: String = export.as_ref().map_or(text, |export| &export.data).split_whitespace().collect();
    let file = hex::decode(&digits).ok().or_else(|| BASE64.decode(digits.replace('-', "+").replace('_', "/")).ok())?;
    is_binary(&file).then_some(file)
}
