//! Puts the frames of animated QR codes (NUT-16) together again.
//!
//! A message is cut into `count` fragments. The first `count` frames hold one each, and every later frame holds a mix
//! of some, so that a scanner can make up for those that it missed.

use std::collections::{BTreeMap, HashSet};
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use ur::fountain::{Decoder, Part};

use super::{TokenError, pattern};

/// The most that a QR code holds.
const MAX_FRAME_LEN: usize = 4296;
const MAX_LINES_OF_A_FRAME: usize = 64;
const MAX_FRAGMENTS: u32 = 1000;
/// How many different frames one text may have, and how many letters those may have together.
const MAX_FRAMES: usize = 20_000;
const MAX_LETTERS: usize = 8 << 20;
/// The work that one text's mixed frames may take, of which each takes up to the square of its `count`.
const MIXING_BUDGET: usize = 1 << 30;
const BAD_FRAME: TokenError = TokenError::Damaged("a frame of its animated QR code is cut short or mistyped");

static START: LazyLock<Regex> = LazyLock::new(|| pattern("(?i-u)ur:bytes/"));
/// What follows that: the frame's number and count unless it is the only one, and letters that may run over lines.
static BODY: LazyLock<Regex> = LazyLock::new(|| pattern(r"\A(?:[0-9]+-(?<count>[0-9]+)/)?(?<words>[A-Za-z\s>]*)"));

/// What all frames of one animation say alike.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Animation {
    checksum: u32,
    length: u32,
    count: u32,
    fragment_length: usize,
}

enum Frame {
    /// The only frame of a short message.
    Whole(Vec<u8>),
    OneOf(Animation, u32, Part),
    /// One that cannot be read, with the count that it names.
    Damaged(Option<u32>),
}

/// The message of each animation that `text` has frames of. They may be in any order, repeated, and mixed.
pub fn messages(text: &str) -> Result<Vec<Result<Vec<u8>, TokenError>>, TokenError> {
    let mut messages = Vec::new();
    let mut animations = BTreeMap::<Animation, BTreeMap<u32, Part>>::new();
    let mut counts_of_damaged = HashSet::new();
    let mut letters = 0;
    for (index, written) in START.split(text).skip(1).map(cut_to_length).unique().enumerate() {
        letters += written.len();
        if index == MAX_FRAMES || letters > MAX_LETTERS {
            return Err(TokenError::TooManyFrames);
        }
        match read(written) {
            Frame::Whole(message) => messages.push(Ok(message)),
            Frame::OneOf(animation, number, part) => {
                animations.entry(animation).or_default().insert(number, part);
            }
            Frame::Damaged(count) => {
                counts_of_damaged.insert(count);
            }
        }
    }
    // A damaged frame matters only if it is all that there is of its animation. Else it is made up for, or is missing.
    for animation in animations.keys() {
        counts_of_damaged.remove(&Some(animation.count));
    }
    let mut budget = MIXING_BUDGET;
    // A sender can change the size of the frames while it shows them, and one whole set is then enough.
    for (_, sizes) in &animations.into_iter().chunk_by(|(animation, _)| (animation.checksum, animation.length)) {
        let tries = sizes.map(|(animation, parts)| join(animation.count, parts, &mut budget));
        messages.extend(tries.reduce(Result::or));
    }
    if !counts_of_damaged.is_empty() {
        messages.push(Err(BAD_FRAME));
    }
    Ok(messages)
}

/// Leaves room for the line breaks in the longest frame.
fn cut_to_length(written: &str) -> &str {
    written[..written.floor_char_boundary(2 * MAX_FRAME_LEN)].trim_end()
}

/// Reads a frame that may be broken over lines and have words after it. Its checksum says where it ends.
fn read(written: &str) -> Frame {
    let Some(body) = BODY.captures(written) else { return Frame::Damaged(None) };
    let count = body.name("count").map(|count| count.as_str().parse().unwrap_or(u32::MAX));
    let lines = body["words"].split(|c: char| !c.is_ascii_alphabetic()).filter(|line| !line.is_empty());
    let mut letters = String::new();
    for line in lines.take(MAX_LINES_OF_A_FRAME) {
        letters += &line.to_ascii_lowercase();
        match ur::bytewords::decode(&letters, ur::bytewords::Style::Minimal) {
            Ok(cbor) if count.is_none() => return Frame::Whole(cbor),
            Ok(cbor) => return read_part(&cbor).unwrap_or(Frame::Damaged(count)),
            Err(_) => {}
        }
    }
    Frame::Damaged(count)
}

fn read_part(cbor: &[u8]) -> Option<Frame> {
    let (number, count, length, checksum, _): (u32, u32, u32, u32, &minicbor::bytes::ByteSlice) =
        minicbor::decode(cbor).ok()?;
    let part: Part = minicbor::decode(cbor).ok()?;
    let animation = Animation { checksum, length, count, fragment_length: part.data().len() };
    (number > 0 && count > 0).then_some(Frame::OneOf(animation, number, part))
}

fn join(count: u32, mut plain: BTreeMap<u32, Part>, budget: &mut usize) -> Result<Vec<u8>, TokenError> {
    if count > MAX_FRAGMENTS {
        return Err(TokenError::TooManyFrames);
    }
    let mixed = plain.split_off(&(count + 1));
    let count = count as usize;
    let used = if plain.len() == count { 0 } else { mixed.len().min(*budget / count.pow(2)) };
    *budget -= used * count.pow(2);
    let mut parts: Vec<Part> = mixed.into_values().take(used).chain(plain.into_values()).collect();
    // The decoder takes the mixes apart only when it gets a single fragment, so those come last.
    parts.sort_by_cached_key(Part::is_simple);

    let mut decoder = Decoder::default();
    for part in parts {
        decoder.receive(part).map_err(|_| BAD_FRAME)?;
    }
    let missing = count - decoder.resolved_fragment_count().unwrap_or(0);
    let message =
        decoder.message().map_err(|_| TokenError::Damaged("the frames of its QR code do not fit together"))?;
    message.ok_or(TokenError::FramesMissing { missing, count })
}
