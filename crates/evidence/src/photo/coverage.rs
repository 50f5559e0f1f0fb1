//! Cameras leave their metadata out of the signed hash, and that room can hold a whole other picture, which viewers
//! would show in place of the signed one. So what is left out has to be metadata still.

use std::ops::Range;

use serde_json::Value;

const START_OF_IMAGE: [u8; 2] = [0xff, 0xd8];
const START_OF_SCAN: u8 = 0xda;
/// The most segments, such as tables, before the first scan. Each is compared with every exclusion.
const MAX_PICTURE_PARTS: usize = 64;

/// Whether the signed hash covers the picture. `report` is the active manifest's, never an ingredient's.
pub fn covers_the_picture(report: &Value, file: &[u8]) -> bool {
    let assertions = report["assertion_store"].as_object().into_iter().flatten();
    let hashes: Vec<_> = assertions.filter(|(label, _)| label.starts_with("c2pa.hash.")).collect();
    let [(label, hash)] = hashes[..] else { return false };
    if !label.starts_with("c2pa.hash.data") {
        return true;
    }
    let range = |excluded: &Value| {
        let [start, length] = ["start", "length"].map(|field| excluded[field].as_u64().unwrap_or(0) as usize);
        start..start.saturating_add(length)
    };
    let excluded: Vec<_> = hash["exclusions"].as_array().into_iter().flatten().map(range).collect();
    // Any other format may leave out one range, which is the manifest itself.
    if file.starts_with(&START_OF_IMAGE) { only_metadata_in(&excluded, file) } else { excluded.len() <= 1 }
}

fn only_metadata_in(excluded: &[Range<usize>], jpeg: &[u8]) -> bool {
    let is_hashed =
        |part: Range<usize>| excluded.iter().all(|left_out| left_out.end <= part.start || part.end <= left_out.start);
    let mut at = START_OF_IMAGE.len();
    let mut picture_parts = 0;
    while let Some(&[0xff, marker, high, low, ..]) = jpeg.get(at..) {
        let end = at + 2 + usize::from(u16::from_be_bytes([high, low]));
        match marker {
            START_OF_SCAN => return is_hashed(at..jpeg.len()),
            // Application data and comments.
            0xe0..=0xef | 0xfe => {}
            _ if picture_parts < MAX_PICTURE_PARTS && is_hashed(at..end) => picture_parts += 1,
            _ => return false,
        }
        at = end;
    }
    false
}
