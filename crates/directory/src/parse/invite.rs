//! Fedimint invite codes: a count, then parts that each have a number, a length and a body.

use std::sync::LazyLock;

use bech32::primitives::decode::CheckedHrpstring;
use bech32::{Bech32m, Checksum};
use data_encoding::{BitOrder, Encoding, Specification};
use serde::Serialize;

const MAX_CODE: usize = 4096;
const PART_GUARDIAN: u64 = 0;
const PART_FEDERATION_ID: u64 = 1;

/// A decoded invite code. That it decodes says nothing of who runs its addresses, and none is dialled.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Invite {
    pub federation_id: String,
    pub guardians: Vec<Guardian>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Guardian {
    pub peer: u64,
    pub url: String,
}

/// Bech32m without its limit on length.
enum LongBech32m {}

impl Checksum for LongBech32m {
    type MidstateRepr = u32;
    const CODE_LENGTH: usize = MAX_CODE;
    const CHECKSUM_LENGTH: usize = Bech32m::CHECKSUM_LENGTH;
    const GENERATOR_SH: [u32; 5] = Bech32m::GENERATOR_SH;
    const TARGET_RESIDUE: u32 = Bech32m::TARGET_RESIDUE;
}

static BASE32: LazyLock<Encoding> = LazyLock::new(|| {
    let mut specification = Specification::new();
    specification.symbols.extend(('0'..='9').chain('a'..='v'));
    specification.bit_order = BitOrder::LeastSignificantFirst;
    specification.encoding().expect("there are 32 different symbols")
});

impl Invite {
    /// Reads both `fed11…` and `fedimint…`.
    pub fn decode(code: &str) -> Option<Self> {
        let code = code.trim();
        if code.len() > MAX_CODE || !code.get(..3)?.eq_ignore_ascii_case("fed") {
            return None;
        }
        let payload = payload_of(&code.to_lowercase())?;
        let mut rest = payload.as_slice();
        let mut guardians = Vec::new();
        let mut id = None;
        for _ in 0..number(&mut rest)? {
            match (number(&mut rest)?, sized(&mut rest)?) {
                (PART_GUARDIAN, mut body) => {
                    let url = str::from_utf8(sized(&mut body)?).ok()?.to_owned();
                    guardians.push(Guardian { peer: number(&mut body)?, url });
                }
                // Fedimint goes by the first id.
                (PART_FEDERATION_ID, body) => id = id.or(Some(<[u8; 32]>::try_from(body).ok()?)),
                _ => {}
            }
        }
        if guardians.is_empty() {
            return None;
        }
        Some(Self { federation_id: hex::encode(id?), guardians })
    }
}

fn payload_of(code: &str) -> Option<Vec<u8>> {
    if let Some(digits) = code.strip_prefix("fedimint") {
        return BASE32.decode(digits.as_bytes()).ok();
    }
    let checked = CheckedHrpstring::new::<LongBech32m>(code).ok()?;
    (checked.hrp().as_str() == "fed1").then(|| checked.byte_iter().collect())
}

/// Takes a number off the front: one byte, or a marker followed by 2, 4 or 8 big-endian bytes.
fn number(bytes: &mut &[u8]) -> Option<u64> {
    let first = *bytes.split_off_first()?;
    let Some(marker) = first.checked_sub(0xfd) else { return Some(first.into()) };
    Some(bytes.split_off(..2 << marker)?.iter().fold(0, |value, byte| value << 8 | u64::from(*byte)))
}

fn sized<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = number(bytes)?.try_into().ok()?;
    bytes.split_off(..length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_is_4096_characters() {
        // After the guardian and the id comes a part of an unknown type, which a reader skips.
        let read = |filler: u16| {
            let known = [&[3, 0, 9, 7][..], b"wss://a", &[0, 1, 32], &[7; 32]].concat();
            let payload = [known, vec![9, 0xfd], filler.to_be_bytes().into(), vec![0; filler.into()]].concat();
            let code = format!("fedimint{}", BASE32.encode(&payload));
            (code.len(), Invite::decode(&code).is_some())
        };
        assert_eq!([2505, 2506].map(read), [(4096, true), (4098, false)]);
    }

    #[test]
    fn both_spellings_are_read_with_long_parts_and_unknown_ones() {
        let url = format!("wss://{}.test/", "a".repeat(700));
        let length = |bytes: usize| [&[0xfd][..], &(bytes as u16).to_be_bytes()].concat();
        let guardian = [length(url.len()), url.clone().into(), vec![3]].concat();
        let payload =
            [vec![3, 0], length(guardian.len()), guardian, vec![9, 2, 0, 0], vec![1, 32], vec![0xab; 32]].concat();
        let expected = Some(Invite { federation_id: "ab".repeat(32), guardians: vec![Guardian { peer: 3, url }] });

        let bech32 = bech32::encode::<LongBech32m>(bech32::Hrp::parse("fed1").unwrap(), &payload).unwrap();
        assert_eq!(Invite::decode(&bech32.to_uppercase()), expected);
        assert_eq!(Invite::decode(&bech32[..bech32.len() - 1]), None);
        for end in 0..=payload.len() {
            assert_eq!(
                Invite::decode(&format!("fedimint{}", BASE32.encode(&payload[..end]))),
                expected.clone().filter(|_| end == payload.len())
            );
        }
    }
}
