//! Photos of each format, and photos whose signed hash leaves something out.

use std::io::Cursor;
use std::ops::Range;

use anyhow::Result;
use earnest_evidence::Area;
use earnest_evidence::photo::PhotoClaim;
use earnest_sandbox::{Camera, Shot, Site};
use exif::{Field, In, Tag, Value};
use itertools::Itertools;

// Grey pictures of one pixel, and for HEIC of 64 by 64.
const WEBP: &str = "524946461e000000574542505650384c110000002f000000000750c00216b0ff8188e87f0000";
const AVIF: &str = "0000001c667479706176696600000000617669666d6966316d696166000000e96d657461000000000000002168646c72\
    000000000000000070696374000000000000000000000000000000000e7069746d0000000000010000001e696c6f6300\
    000000440000010001000000010000010d000000190000002869696e660000000000010000001a696e66650200000000\
    01000061763031436f6c6f72000000006869707270000000496970636f00000014697370650000000000000001000000\
    010000000e706978690000000001080000000c6176314381001c0000000013636f6c726e636c780001000d0006800000\
    001769706d61000000000000000100010401028304000000216d64617412000a0718000698086835320c14c6650209e5\
    0000485add88";
const HEIC: &str = "0000001c6674797068656978000000006d696631686569786d6961660000014e6d657461000000000000002168646c72\
    0000000000000000706963740000000000000000000000000000000022696c6f63000000004440000100010000000001\
    720001000000000000000d0000002369696e6600000000000100000015696e6665020000000001000068766331000000\
    000e7069746d000000000001000000ce69707270000000af6970636f00000072687663430104080000009ff800000000\
    1ef000fcfcf8f800000f03600001001740010c01ffff0408000003009ff800000300001eba0240610001002642010104\
    08000003009ff800000300001ec08204165ba924a6b9b0200000030320000003002162000100074401c172b022400000\
    0013636f6c726e636c780001000d00068000000014697370650000000000000040000000400000000e70697869000000\
    0001080000001769706d61000000000000000100010481020304000000156d646174000000092801ae27c723450f80";

const PLACE: &str = "-33.5,-70.25";
/// 2027-01-31T12:00:00Z.
const NOON: u64 = 1_801_396_800;
/// The bytes of a JPEG's first marker, after which its segments begin.
const FIRST_SEGMENT: usize = 2;

/// Why a photo is not from that place at noon.
fn failures(camera: &Camera, file: &[u8]) -> Result<Vec<&'static str>> {
    let area = Area { centre: PLACE.parse()?, radius: "10m".parse()? };
    let claim = PhotoClaim { area: Some(area), time: Some(NOON..=NOON), challenge: None };
    Ok(claim.check(file, &camera.trust_list()?).failures.iter().map(|failure| failure.code().into()).collect())
}

fn honest_shot() -> Result<Shot> {
    Ok(Shot { time: Some(NOON), ..Shot::at(PLACE.parse()?) })
}

fn segment(marker: u8, body: &[u8]) -> Vec<u8> {
    [&[0xff, marker], &(body.len() as u16 + 2).to_be_bytes()[..], body].concat()
}

fn picture_with(segments: &[u8]) -> Result<Vec<u8>> {
    let picture = Camera::unsigned_picture()?;
    Ok([&picture[..FIRST_SEGMENT], segments, &picture[FIRST_SEGMENT..]].concat())
}

/// The EXIF segment of that place at noon, whose location was found by `method`.
fn exif_segment(method: &str) -> Result<Vec<u8>> {
    let text = |text: &str| Value::Ascii(vec![text.into()]);
    let angle = |parts: [u32; 3]| Value::Rational(parts.map(|part| (part, 1).into()).to_vec());
    let fields = [
        (Tag::DateTimeOriginal, text("2027:01:31 09:00:00")),
        (Tag::OffsetTimeOriginal, text("-03:00")),
        (Tag::GPSLatitudeRef, text("S")),
        (Tag::GPSLatitude, angle([33, 30, 0])),
        (Tag::GPSLongitudeRef, text("W")),
        (Tag::GPSLongitude, angle([70, 15, 0])),
        (Tag::GPSProcessingMethod, Value::Undefined(format!("ASCII\0\0\0{method}").into(), 0)),
    ];
    let fields = fields.map(|(tag, value)| Field { tag, ifd_num: In::PRIMARY, value });
    let mut writer = exif::experimental::Writer::new();
    fields.iter().for_each(|field| writer.push_field(field));
    let mut block = Cursor::new(Vec::new());
    writer.write(&mut block, false)?;
    Ok(segment(0xe1, &[b"Exif\0\0", &block.into_inner()[..]].concat()))
}

fn range_of(part: &[u8], file: &[u8]) -> Range<usize> {
    let start = file.windows(part.len()).position(|bytes| bytes == part).unwrap();
    start..start + part.len()
}

#[test]
fn a_photo_of_each_format_passes_until_its_picture_is_changed() -> Result<()> {
    let camera = Camera::new()?;
    for (media_type, picture) in [
        ("image/png", Site::PIXEL.to_vec()),
        ("image/webp", hex::decode(WEBP)?),
        ("image/avif", hex::decode(AVIF)?),
        ("image/heic", hex::decode(HEIC)?),
    ] {
        let mut signed = camera.sign(&honest_shot()?, media_type, &picture)?;
        assert_eq!(earnest_evidence::photo::media_type(&signed), Some(media_type));
        assert_eq!(failures(&camera, &signed)?, [""; 0], "{media_type}");
        assert_eq!(failures(&camera, &picture)?, ["no_manifest"], "{media_type}");
        let with_more = [&signed[..], &Camera::unsigned_picture()?].concat();
        assert_ne!(failures(&camera, &with_more)?, [""; 0], "{media_type}");

        // A PNG ends with a checksum and a chunk that has no data.
        let end_of_pixels = picture.len() - if media_type == "image/png" { 16 } else { 1 };
        let pixels = range_of(&picture[end_of_pixels - 8..end_of_pixels], &signed);
        signed[pixels.end - 1] ^= 1;
        assert_eq!(failures(&camera, &signed)?, ["invalid_manifest"], "{media_type}");
    }
    Ok(())
}

#[test]
fn exif_counts_only_as_far_as_the_signed_hash_covers_it() -> Result<()> {
    let camera = Camera::new()?;
    let silent = Shot { place: None, time: None, ..honest_shot()? };
    let exif = exif_segment("GPS")?;
    let picture = picture_with(&exif)?;
    let cases: [(&[u8], &[&str]); 7] = [
        (b"ASCII", &[]),
        (&30u32.to_be_bytes(), &["no_signed_place"]),
        (b"S\0\0\0", &["no_signed_place"]),
        (b"2027", &["no_signed_time"]),
        (b"-03:00", &["no_signed_time"]),
        (b"Exif", &["no_signed_place", "no_signed_time"]),
        (&exif, &["no_signed_place", "no_signed_time"]),
    ];
    for (unsigned, expected) in cases {
        let left_out = |manifest| vec![range_of(unsigned, &picture), manifest];
        let signed = camera.sign_leaving_out(&silent, &picture, FIRST_SEGMENT + exif.len(), left_out)?;
        assert_eq!(failures(&camera, &signed)?, expected, "{}", unsigned.escape_ascii());
    }

    let typed_in = camera.sign(&silent, "image/jpeg", &picture_with(&exif_segment("MANUAL")?)?)?;
    assert_eq!(failures(&camera, &typed_in)?, ["mocked_location"]);
    let asserting = Shot { time: Some(NOON + 60), ..Shot::at("1,1".parse()?) };
    assert_eq!(failures(&camera, &camera.sign(&asserting, "image/jpeg", &picture)?)?, ["too_far", "out_of_time"]);
    Ok(())
}

#[test]
fn what_the_hash_leaves_out_can_hold_nothing_that_changes_the_picture() -> Result<()> {
    let camera = Camera::new()?;
    let comment = segment(0xfe, &[b' '; 65]);
    let picture = picture_with(&comment)?;
    let room = FIRST_SEGMENT..FIRST_SEGMENT + comment.len();
    let signed =
        camera.sign_leaving_out(&honest_shot()?, &picture, room.end, |manifest| vec![room.clone(), manifest])?;
    for (marker, expected) in [(0xe1, &[][..]), (0xdb, &["picture_not_covered"]), (0xe2, &["picture_not_covered"])] {
        let filled = [&signed[..room.start], &segment(marker, &[1; 65]), &signed[room.end..]].concat();
        assert_eq!(failures(&camera, &filled)?, expected, "{marker:x}");
    }

    let in_one_range = |manifest: Range<usize>| Vec::from_iter(std::iter::once(room.start..manifest.end));
    let signed = camera.sign_leaving_out(&honest_shot()?, &picture, room.end, in_one_range)?;
    assert_eq!(failures(&camera, &signed)?, ["picture_not_covered"]);
    let early = Shot { claim_version: 1, ..honest_shot()? };
    assert_eq!(failures(&camera, &camera.sign_leaving_out(&early, &picture, room.end, in_one_range)?)?, [""; 0]);
    Ok(())
}

#[test]
fn a_gain_map_and_the_index_that_points_to_it_have_to_be_hashed() -> Result<()> {
    let camera = Camera::new()?;
    let index = segment(0xe2, b"MPF\0where the gain map begins");
    let gain_map = Camera::unsigned_picture()?;
    let picture = [picture_with(&index)?, gain_map.clone()].concat();
    let manifest_at = FIRST_SEGMENT + index.len();
    let shot = honest_shot()?;
    let sign_without = |part: &dyn Fn(&Range<usize>) -> Option<Range<usize>>| {
        let left_out =
            |manifest| part(&manifest).into_iter().chain([manifest]).sorted_by_key(|range| range.start).collect();
        camera.sign_leaving_out(&shot, &picture, manifest_at, left_out)
    };

    let whole = sign_without(&|_| None)?;
    assert_eq!(failures(&camera, &whole)?, [""; 0]);
    let swapped = [&whole[..whole.len() - gain_map.len()], &Camera::unsigned_picture()?].concat();
    assert_eq!(failures(&camera, &swapped)?, ["invalid_manifest"]);

    let loose_index = sign_without(&|_| Some(range_of(b"where", &picture)))?;
    let loose_gain_map = sign_without(&|manifest| {
        let end = picture.len() + manifest.len();
        Some(end - 100..end - 50)
    })?;
    for signed in [loose_index, loose_gain_map] {
        assert_eq!(failures(&camera, &signed)?, ["picture_not_covered"]);
    }
    Ok(())
}
