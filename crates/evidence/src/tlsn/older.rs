//! Recognises the layout of alpha.11 to alpha.13, so that such a file is named rather than called corrupt.
//! No file says which release wrote it; the kinds of commitment give it away.

use bincode::Options;
use serde::{Deserialize, de::DeserializeOwned};

use super::format::{Digest, Direction, Extension, Facts, Field, MerkleProof, Ranges, SignedHeader, file_encoding};

/// The seed and the delta of the encoding scheme that alpha.14 dropped.
type EncoderSecret = ([u8; 32], [u8; 16]);

#[derive(Deserialize)]
#[expect(dead_code, reason = "only whether the bytes have this shape matters")]
enum Commitment<AfterRoot> {
    Encoding(Digest, AfterRoot),
    SaltedHash(Direction, Ranges, Digest),
}

pub fn release_of(file: &[u8]) -> Option<&'static str> {
    if fits::<(), EncoderSecret>(file) {
        Some("alpha.11 or alpha.12")
    } else if fits::<Option<Field<EncoderSecret>>, ()>(file) {
        Some("alpha.13")
    } else {
        None
    }
}

fn fits<AfterFacts: DeserializeOwned, AfterRoot: DeserializeOwned>(file: &[u8]) -> bool {
    type Attestation<F, R> = (SignedHeader, Facts, F, Vec<Field<Extension>>, Vec<Field<Commitment<R>>>, MerkleProof);
    let read = file_encoding().allow_trailing_bytes().deserialize::<Attestation<AfterFacts, AfterRoot>>(file);
    let Ok((.., commitments, proof)) = read else { return false };
    commitments.last().is_some_and(|last| u64::from(last.index) + 1 == proof.leaf_count)
}
