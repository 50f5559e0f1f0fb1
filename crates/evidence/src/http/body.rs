//! A response's body: its exact bytes, and its text if it has one.

use data_url::mime::Mime;
use sha2::{Digest, Sha256};

use super::text;

/// RFC 6838 allows 127 characters for a type and as many for a subtype.
const MAX_MEDIA_TYPE: usize = 255;

/// What a site sent, without chunking and compression. It may be private, so a log gets only its size.
#[derive(Clone, PartialEq, Eq, derive_more::Debug)]
#[debug("Body({} bytes)", bytes.len())]
pub struct Body {
    bytes: Vec<u8>,
    media_type: Option<String>,
    text: Option<String>,
}

impl Body {
    /// `content_type` is the value of the response's `Content-Type` header.
    pub fn new(bytes: Vec<u8>, content_type: Option<&str>) -> Self {
        let mime = content_type.and_then(|value| value.parse::<Mime>().ok());
        let text = text::decode(&bytes, mime.as_ref());
        let media_type = mime.map(|mime| format!("{}/{}", mime.type_, mime.subtype));
        Self { bytes, media_type: media_type.filter(|name| name.len() <= MAX_MEDIA_TYPE), text }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The type that the site gave it, in lower case and without parameters.
    pub fn media_type(&self) -> Option<&str> {
        self.media_type.as_deref()
    }

    /// The text that a browser would show. `None` for an image, an archive and the like.
    pub fn text(&self) -> Option<&str> {
        self.text.as_deref()
    }

    /// The SHA-256 of the bytes, in hex.
    pub fn sha256(&self) -> String {
        hex::encode(Sha256::digest(&self.bytes))
    }

    /// The ending of the file in which it is saved. A page is `txt`, so that no click runs a site's scripts.
    pub fn extension(&self) -> &'static str {
        if self.text.is_some() {
            return "txt";
        }
        match crate::examination::extension(&self.bytes, self.media_type().unwrap_or_default()) {
            "txt" => "bin",
            other => other,
        }
    }
}
