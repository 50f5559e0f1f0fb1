//! What a photo's signed hash covers.
//!
//! The hash leaves out the manifest itself, and often some metadata. That room can hold another picture, which viewers
//! would show in place of the signed one, so what is in it has to be the manifest and metadata still.

use std::ops::Range;

use serde_json::Value;

const START_OF_IMAGE: [u8; 2] = [0xff, 0xd8];
const START_OF_SCAN: u8 = 0xda;
const EXIF_HEADER: &[u8] = b"Exif\0\0";
/// A segment's marker and its length.
const SEGMENT_HEADER: usize = 4;
/// Each segment of a JPEG is compared with every exclusion, so both are bounded, far above what a camera writes.
const MAX_SEGMENTS: usize = 2048;
const MAX_EXCLUSIONS: usize = 256;

/// A file whose whole picture is inside its signed hash.
pub struct Covered<'a> {
    file: &'a [u8],
    excluded: Vec<Range<usize>>,
    /// A JPEG's segments before its first scan. Other formats have none.
    segments: Vec<Segment>,
}

struct Segment {
    kind: Kind,
    /// Its bytes in the file, with its header.
    range: Range<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// What decides how the picture looks: its tables and frame, a colour profile or transform, and the index of further
    /// pictures such as a gain map.
    Picture,
    Manifest,
    Exif,
    OtherMetadata,
}

impl<'a> Covered<'a> {
    /// `None` unless the hash covers the picture. `report` is the active manifest's, whose hash has been verified.
    pub fn new(report: &Value, claim_version: Option<u8>, file: &'a [u8]) -> Option<Self> {
        let assertions = report["assertion_store"].as_object()?;
        let hashes: Vec<_> = assertions.iter().filter(|(label, _)| is_a_hash_of_the_whole_file(label)).collect();
        let [(label, hash)] = hashes[..] else { return None };
        let mut covered = Self { file, excluded: Vec::new(), segments: Vec::new() };
        // The other kinds of hash name the boxes that they cover, and leave out no ranges of bytes.
        if !label.starts_with("c2pa.hash.data") {
            return Some(covered);
        }
        covered.excluded = hash["exclusions"].as_array().into_iter().flatten().map(excluded_range).collect();
        covered.excluded.retain(|range| !range.is_empty());
        if !file.starts_with(&START_OF_IMAGE) {
            let is_covered =
                matches!(&covered.excluded[..], [range] if is_one_manifest_chunk(file.get(range.clone())?));
            return is_covered.then_some(covered);
        }
        covered.segments = segments_before_the_scan(file)?;
        if covered.excluded.len() > MAX_EXCLUSIONS || !covered.covers_the_jpeg() {
            return None;
        }
        // Cameras of the time of version 1 claims left their metadata out in one range with the manifest. Their photos
        // have been paid for and saved as proofs, and their pictures are as safe as any that pass the check above.
        let keeps_manifest_apart = covered.excluded.iter().all(|left_out| covered.is_all_manifest_or_none(left_out));
        (keeps_manifest_apart || claim_version == Some(1)).then_some(covered)
    }

    /// A JPEG's EXIF block with `filler` in place of each byte that is not hashed. It is `None` if the block's own
    /// header is not hashed, as anyone could then have put it there.
    pub fn hashed_exif(&self, filler: u8) -> Option<Vec<u8>> {
        let segment = &self.segments.iter().find(|segment| segment.kind == Kind::Exif)?.range;
        let start = segment.start + SEGMENT_HEADER + EXIF_HEADER.len();
        if !self.is_hashed(&(segment.start..start)) {
            return None;
        }
        let mut block = self.file[start..segment.end].to_vec();
        for left_out in self.excluded.iter().filter(|left_out| overlap(left_out, segment)) {
            block[left_out.start - start..left_out.end.min(segment.end) - start].fill(filler);
        }
        Some(block)
    }

    fn covers_the_jpeg(&self) -> bool {
        let is_safe = |segment: &Segment| match segment.kind {
            Kind::Picture => self.is_hashed(&segment.range),
            Kind::Manifest | Kind::Exif | Kind::OtherMetadata => true,
        };
        let scan = self.segments.last().map_or(START_OF_IMAGE.len(), |last| last.range.end);
        self.is_hashed(&(scan..self.file.len())) && self.segments.iter().all(is_safe)
    }

    /// The C2PA specification (2.2, section 15.12.1) has the range that holds the manifest hold nothing else. The
    /// library checks that only from its version 0.91.
    fn is_all_manifest_or_none(&self, left_out: &Range<usize>) -> bool {
        let touched: Vec<_> = self.segments.iter().filter(|segment| overlap(&segment.range, left_out)).collect();
        let is_manifest = |segment: &&Segment| segment.kind == Kind::Manifest;
        if !touched.iter().any(is_manifest) {
            return true;
        }
        touched.iter().all(is_manifest) && *left_out == (touched[0].range.start..touched[touched.len() - 1].range.end)
    }

    fn is_hashed(&self, part: &Range<usize>) -> bool {
        !self.excluded.iter().any(|left_out| overlap(left_out, part))
    }
}

/// A phone also signs its picture and its gain map one by one, for a file that has lost the latter. The library never
/// falls back on those hashes, so such a file fails.
fn is_a_hash_of_the_whole_file(label: &str) -> bool {
    label.starts_with("c2pa.hash.") && !label.starts_with("c2pa.hash.multi-asset") && !label.contains(".part")
}

fn excluded_range(exclusion: &Value) -> Range<usize> {
    let [start, length] = ["start", "length"].map(|field| exclusion[field].as_u64().unwrap_or(0) as usize);
    start..start.saturating_add(length)
}

fn overlap(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start < other.end && other.start < one.end
}

/// Whether these bytes are one chunk of a PNG or a WebP, and that the manifest's.
fn is_one_manifest_chunk(bytes: &[u8]) -> bool {
    let Some((header, rest)) = bytes.split_first_chunk::<8>() else { return false };
    match *header {
        // A checksum follows the data.
        [a, b, c, d, b'c', b'a', b'B', b'X'] => {
            rest.len().checked_sub(4) == Some(u32::from_be_bytes([a, b, c, d]) as usize)
        }
        // Data of an odd length has a byte of padding.
        [b'C', b'2', b'P', b'A', a, b, c, d] => {
            matches!(rest.len().checked_sub(u32::from_le_bytes([a, b, c, d]) as usize), Some(0 | 1))
        }
        _ => false,
    }
}

fn segments_before_the_scan(jpeg: &[u8]) -> Option<Vec<Segment>> {
    let mut segments = Vec::new();
    let mut at = START_OF_IMAGE.len();
    while segments.len() < MAX_SEGMENTS {
        let &[0xff, marker, high, low] = jpeg.get(at..at + SEGMENT_HEADER)? else { return None };
        if marker == START_OF_SCAN {
            return Some(segments);
        }
        let end = at + 2 + usize::from(u16::from_be_bytes([high, low]));
        let body = jpeg.get(at + SEGMENT_HEADER..end)?;
        let kind = match marker {
            0xe1 if body.starts_with(EXIF_HEADER) => Kind::Exif,
            // What is inside is not hashed, so it cannot say whether this is the manifest.
            0xeb => Kind::Manifest,
            0xe2 | 0xee => Kind::Picture,
            // Any other application's data, and comments.
            0xe0..=0xef | 0xfe => Kind::OtherMetadata,
            _ => Kind::Picture,
        };
        segments.push(Segment { kind, range: at..end });
        at = end;
    }
    None
}
