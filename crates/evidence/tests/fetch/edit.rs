//! Takes proofs apart and signs them again with `coset`, which shares no code with our own reader and writer.

use coset::cbor::Value;
use coset::{CoseSign1, TaggedCborSerializable};
use k256::ecdsa::signature::Signer;
use k256::ecdsa::{Signature, SigningKey};

use crate::web::NOTARY_SECRET;

/// The index of the hops in the payload.
pub const HOPS: usize = 6;
/// The index of the Worker's place.
pub const PLACE: usize = 7;

/// The proof after `change`, with a good signature.
pub fn envelope(file: &[u8], change: impl FnOnce(&mut CoseSign1)) -> Vec<u8> {
    let mut sign1 = CoseSign1::from_tagged_slice(file).unwrap();
    change(&mut sign1);
    let signature: Signature = SigningKey::from_slice(&NOTARY_SECRET).unwrap().sign(&sign1.tbs_data(&[]));
    sign1.signature = signature.to_vec();
    sign1.to_tagged_vec().unwrap()
}

pub fn payload_bytes(file: &[u8], change: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    envelope(file, |sign1| change(sign1.payload.as_mut().unwrap()))
}

pub fn payload(file: &[u8], change: impl FnOnce(&mut Vec<Value>)) -> Vec<u8> {
    payload_bytes(file, |bytes| {
        let mut fields: Vec<Value> = coset::cbor::from_reader(bytes.as_slice()).unwrap();
        change(&mut fields);
        bytes.clear();
        coset::cbor::into_writer(&fields, bytes).unwrap();
    })
}

pub fn first_hop(file: &[u8], change: impl FnOnce(&mut Vec<Value>)) -> Vec<u8> {
    payload(file, |fields| change(fields[HOPS].as_array_mut().unwrap()[0].as_array_mut().unwrap()))
}

/// Replaces the first `old` in a request or an answer.
pub fn replace(bytes: &mut Vec<u8>, old: &str, new: &str) {
    let text = str::from_utf8(bytes).unwrap();
    assert!(text.contains(old), "{old} is not in {text}");
    *bytes = text.replacen(old, new, 1).into();
}
