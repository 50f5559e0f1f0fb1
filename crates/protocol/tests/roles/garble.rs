//! Seeded damage to inputs of our own making. `EARNEST_FUZZ` multiplies the number of cases.

use rand::seq::{IteratorRandom, SliceRandom};
use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

const PIECES: [&[u8]; 20] = [
    b"\0",
    b"\xff\xff\xff\xff\xff\xff\xff\xff",
    b"\xff\xff\xff\x7f\0\0\0\0",
    b"\r\n",
    b"\n",
    b" ",
    b"0",
    b"-1",
    b"18446744073709551616",
    b"ffffffffffffffff",
    b"\"",
    b"\\",
    b"[",
    b"{",
    b"%",
    b"=",
    b"&#",
    "é".as_bytes(),
    "\u{200b}".as_bytes(),
    "İ💸".as_bytes(),
];

/// Runs each case on its own seed, and names the one that fails.
pub fn fuzz(cases: u64, case: impl Fn(&mut StdRng)) {
    let times: u64 = std::env::var("EARNEST_FUZZ").map_or(1, |times| times.parse().unwrap());
    for seed in 0..cases * times {
        let run = std::panic::AssertUnwindSafe(|| case(&mut StdRng::seed_from_u64(seed)));
        assert!(std::panic::catch_unwind(run).is_ok(), "case {seed} fails");
    }
}

pub fn bytes(original: &[u8], rng: &mut StdRng) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..rng.gen_range(1..=3) {
        let start = rng.gen_range(0..=bytes.len());
        let (span, piece) = (start..bytes.len().min(start + rng.gen_range(1..20)), *PIECES.choose(rng).unwrap());
        let (replaced, with) = match rng.gen_range(0..8) {
            0 => (span, Vec::new()),
            1 => (start..start, bytes[span].repeat(rng.gen_range(1..50))),
            2 => (start..start, piece.to_vec()),
            3 => (start..bytes.len().min(start + piece.len()), piece.to_vec()),
            4 => (start..bytes.len(), Vec::new()),
            5 => (start..bytes.len().min(start + 1), vec![rng.r#gen()]),
            _ => (
                start..bytes.len().min(start + 1),
                Vec::from_iter(bytes.get(start).map(|byte| byte ^ (1 << rng.gen_range(0..8)))),
            ),
        };
        bytes.splice(replaced, with);
    }
    bytes
}

pub fn text(original: &str, rng: &mut StdRng) -> String {
    String::from_utf8_lossy(&bytes(original.as_bytes(), rng)).into_owned()
}

/// Changes one part, mostly into something of its own type, so that the damage gets past the first check.
pub fn json(value: &mut Value, rng: &mut StdRng) {
    let goes_deeper = rng.gen_bool(0.85);
    match value {
        Value::Array(items) if goes_deeper && !items.is_empty() => json(items.choose_mut(rng).unwrap(), rng),
        Value::Object(fields) if goes_deeper && !fields.is_empty() => {
            json(fields.values_mut().choose(rng).unwrap(), rng)
        }
        Value::Array(items) => {
            *items = items.iter().cycle().take(rng.gen_range(0..=2 * items.len() + 1)).cloned().collect()
        }
        Value::Object(fields) => fields.retain(|_, _| rng.gen_bool(0.8)),
        Value::Number(_) if goes_deeper => *value = json!([0, 1, 255, 1 << 32, i64::MAX as u64, u64::MAX].choose(rng)),
        Value::String(was) if goes_deeper => *was = text(was, rng),
        _ => {
            *value = [json!(null), json!(-1), json!(1e308), json!(""), json!([]), json!({}), json!("0".repeat(64))]
                .choose(rng)
                .unwrap()
                .clone()
        }
    }
}
