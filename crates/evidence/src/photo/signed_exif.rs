//! The time and the place in a JPEG's own EXIF, as far as the signed hash covers them.

use exif::{Exif, In, Tag, Value};
use serde_json::Map;

use super::coverage::Covered;

const TIME: [Tag; 4] = [Tag::DateTimeOriginal, Tag::OffsetTimeOriginal, Tag::GPSDateStamp, Tag::GPSTimeStamp];
/// These count only together: without its hemisphere, a latitude names two places.
const PLACE: [Tag; 4] = [Tag::GPSLatitude, Tag::GPSLatitudeRef, Tag::GPSLongitude, Tag::GPSLongitudeRef];

/// The fields that are signed, as a metadata assertion would hold them.
///
/// The block is read twice, with zeros and with ones in place of the bytes that are not hashed. Neither reading depends
/// on what anyone has put there, and a field that needs one of those bytes differs between the two.
pub fn fields(photo: &Covered) -> Option<serde_json::Value> {
    let with_zeros = parse(photo.hashed_exif(0x00)?)?;
    let with_ones = parse(photo.hashed_exif(0xff)?)?;
    let signed = |tag: Tag| {
        let value = text(&with_zeros, tag)?;
        (text(&with_ones, tag)? == value).then(|| (tag.to_string(), value.into()))
    };
    let mut fields: Map<_, _> = TIME.into_iter().chain([Tag::GPSProcessingMethod]).filter_map(signed).collect();
    let place: Option<Vec<_>> = PLACE.into_iter().map(signed).collect();
    fields.extend(place.into_iter().flatten());
    Some(fields.into())
}

/// Reads all that it can, since a filler may break a part of the block that is of no interest.
fn parse(block: Vec<u8>) -> Option<Exif> {
    let read = exif::Reader::new().continue_on_error(true).read_raw(block);
    read.or_else(|error| error.distill_partial_result(drop)).ok()
}

fn text(block: &Exif, tag: Tag) -> Option<String> {
    match &block.get_field(tag, In::PRIMARY)?.value {
        Value::Ascii(texts) => Some(String::from_utf8_lossy(texts.first()?).into_owned()),
        Value::Undefined(bytes, _) => Some(String::from_utf8_lossy(bytes).into_owned()),
        Value::Rational(parts) => {
            let [first, minutes, seconds] =
                <[_; 3]>::try_from(&parts[..]).ok()?.map(|part: exif::Rational| part.to_f64());
            if tag == Tag::GPSTimeStamp {
                return Some(format!("{first:02}:{minutes:02}:{:02}", seconds.floor()));
            }
            Some(format!("{first},{minutes},{seconds}"))
        }
        _ => None,
    }
}
