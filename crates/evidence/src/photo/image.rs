//! What can be told from an image's first bytes. No pixel is ever decoded.

use imagesize::{Compression, ImageType};

use crate::Failure;

pub const MAX_BYTES: usize = 32 << 20;
/// More than any camera takes. A small file that claims more would exhaust whatever opens it later.
pub(crate) const MAX_MEGAPIXELS: usize = 250;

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

pub(super) fn check(file: &[u8]) -> Result<&'static str, Failure> {
    let media_type = media_type(file).ok_or(Failure::NotAnImage)?;
    let size = imagesize::blob_size(file).map_err(|_| Failure::BrokenImage)?;
    let is_too_large = file.len() > MAX_BYTES || size.width.saturating_mul(size.height) > MAX_MEGAPIXELS * 1_000_000;
    if is_too_large { Err(Failure::ImageTooLarge) } else { Ok(media_type) }
}
