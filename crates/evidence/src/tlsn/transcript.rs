//! The transcript proof: revealed bytes, and the salts that open the notary's commitments to them.

use std::{collections::HashSet, ops::Range};

use super::format::{AttestationBody, Commitment, Direction, Ranges, TranscriptProof, is_normal};
use super::hash::Hasher;
use super::verify::Invalid;

/// Openings may overlap, so without a cap a small file could ask for quadratic hashing.
const MAX_OPENINGS_PER_BYTE: usize = 32;

/// What each side sent, as far as the prover reveals it.
#[derive(Clone, PartialEq, Eq)]
pub struct Transcript {
    pub sent: Revealed,
    pub received: Revealed,
}

/// One direction of a session. A hidden position holds a zero, and so can a revealed one: ask [`Self::hidden`].
#[derive(Clone, PartialEq, Eq)]
pub struct Revealed {
    bytes: Vec<u8>,
    ranges: Vec<Range<usize>>,
}

impl Revealed {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn ranges(&self) -> &[Range<usize>] {
        &self.ranges
    }

    /// The runs of hidden positions, in order.
    pub fn hidden(&self) -> Vec<Range<usize>> {
        gaps(&self.ranges, self.bytes.len())
    }

    /// Puts the revealed bytes, which a file holds joined, at their positions in a direction of `total` bytes.
    fn place(mut joined: &[u8], ranges: &Ranges, total: u32) -> Result<Self, Invalid> {
        let misplaced = Invalid::Transcript("the revealed bytes do not fit their ranges".into());
        if !is_normal(ranges) || ranges.last().is_some_and(|last| last.end > u64::from(total)) {
            return Err(misplaced);
        }
        let ranges: Vec<_> = ranges.iter().map(|range| range.start as usize..range.end as usize).collect();
        if ranges.iter().map(Range::len).sum::<usize>() != joined.len() {
            return Err(misplaced);
        }
        let mut bytes = vec![0; total as usize];
        for range in &ranges {
            bytes[range.clone()].copy_from_slice(&joined[..range.len()]);
            joined = &joined[range.len()..];
        }
        Ok(Self { bytes, ranges })
    }

    fn slice(&self, wanted: &Range<u64>) -> Option<&[u8]> {
        let wanted = usize::try_from(wanted.start).ok()?..usize::try_from(wanted.end).ok()?;
        let around = self.ranges.get(self.ranges.partition_point(|range| range.end <= wanted.start))?;
        (around.start <= wanted.start && wanted.end <= around.end).then(|| &self.bytes[wanted])
    }
}

/// The ranges of `0..len` that lie outside `ranges`, which are in order and apart.
pub(super) fn gaps(ranges: &[Range<usize>], len: usize) -> Vec<Range<usize>> {
    let starts = [0].into_iter().chain(ranges.iter().map(|range| range.end));
    let ends = ranges.iter().map(|range| range.start).chain([len]);
    starts.zip(ends).filter(|(start, end)| start != end).map(|(start, end)| start..end).collect()
}

pub(super) fn verify(proof: &TranscriptProof, body: &AttestationBody) -> Result<Transcript, Invalid> {
    let connection = &body.facts.connection.value;
    if (proof.sent_total, proof.received_total) != (connection.sent_len.into(), connection.received_len.into()) {
        return Err(Invalid::Transcript("its length differs from what the notary signed".into()));
    }
    if proof.sent_total + proof.received_total > super::MAX_BYTES as u64 {
        return Err(Invalid::TooLarge);
    }
    let transcript = Transcript {
        sent: Revealed::place(&proof.sent_bytes, &proof.sent_ranges, connection.sent_len)?,
        received: Revealed::place(&proof.received_bytes, &proof.received_ranges, connection.received_len)?,
    };

    let committed: HashSet<&Commitment> = body.commitments.iter().map(|field| &field.value).collect();
    let mut budget = MAX_OPENINGS_PER_BYTE * (proof.sent_bytes.len() + proof.received_bytes.len());
    for secret in &proof.secrets {
        let side = if secret.direction == Direction::Sent { &transcript.sent } else { &transcript.received };
        if !is_normal(&secret.ranges) {
            return Err(Invalid::Malformed("it holds ranges that are not in normal form".into()));
        }
        let parts: Option<Vec<&[u8]>> = secret.ranges.iter().map(|range| side.slice(range)).collect();
        let mut parts = parts.ok_or(Invalid::Transcript("an opening covers bytes that are not revealed".into()))?;
        let left = budget.checked_sub(parts.iter().map(|part| part.len()).sum());
        budget = left.ok_or(Invalid::Transcript("its openings cover the same bytes too many times".into()))?;
        parts.push(&secret.salt);
        let digest = Hasher::numbered(secret.algorithm)?.digest(&parts);
        let opened = Commitment::SaltedHash { direction: secret.direction, ranges: secret.ranges.clone(), digest };
        if !committed.contains(&opened) {
            return Err(Invalid::Transcript("revealed bytes differ from what the notary signed".into()));
        }
    }

    let opened = |direction| {
        let secrets = proof.secrets.iter().filter(|secret| secret.direction == direction);
        union(secrets.flat_map(|secret| secret.ranges.clone()).collect())
    };
    if opened(Direction::Sent) != proof.sent_ranges || opened(Direction::Received) != proof.received_ranges {
        return Err(Invalid::Transcript("it reveals bytes that the notary did not sign".into()));
    }
    Ok(transcript)
}

fn union(mut ranges: Ranges) -> Ranges {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
    ranges
}

#[cfg(test)]
impl Revealed {
    /// From text in which each `#` stands for a hidden byte.
    pub(crate) fn sketch(text: impl AsRef<[u8]>) -> Self {
        let text = text.as_ref();
        let shown = (0..).zip(text).filter(|(_, byte)| **byte != b'#');
        let (positions, joined): (Ranges, Vec<u8>) = shown.map(|(at, byte)| (at..at + 1, *byte)).unzip();
        Self::place(&joined, &union(positions), text.len().try_into().unwrap()).unwrap()
    }
}
