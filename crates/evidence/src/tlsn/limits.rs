//! Presentations that only an edit of the file itself can take to a limit.

use bincode::Options;
use rand::{SeedableRng, rngs::StdRng};
use rcgen::SigningKey;

use super::format::{Presentation, file_encoding};
use super::{Handshake, Invalid, NotarySigner, Roots, Witnessed, verify};

fn outcome_of(certificates: usize, change: impl FnOnce(&mut Presentation)) -> Result<(), Invalid> {
    let key = rcgen::KeyPair::generate().unwrap();
    let own = rcgen::CertificateParams::new(["shop.test".into()]).unwrap().self_signed(&key).unwrap();
    let roots = Roots::from(vec![webpki::anchor_from_trusted_cert(own.der()).unwrap().to_owned()]);
    let key_exchange = [&[1; 64][..], &[3, 0, 0x17, 65], &[4; 65]].concat();
    let handshake =
        Handshake::new(&vec![own.der().clone(); certificates], &key_exchange, &key.sign(&key_exchange).unwrap());
    let session = Witnessed {
        server_name: "shop.test",
        time: 1_800_000_000,
        handshake: handshake.unwrap(),
        sent: b"",
        received: b"a",
    };
    let file = session.sign(&NotarySigner::new(&[9; 32]).unwrap(), &mut StdRng::seed_from_u64(1));
    let mut presentation = file_encoding().deserialize(&file).unwrap();
    change(&mut presentation);
    verify(&file_encoding().serialize(&presentation).unwrap(), &roots).map(drop)
}

#[test]
fn a_chain_has_16_certificates() {
    assert_eq!(outcome_of(16, |_| {}), Ok(()));
    assert!(matches!(outcome_of(17, |_| {}), Err(Invalid::Malformed(why)) if why.contains("too long")));
}

#[test]
fn openings_cover_a_byte_32_times() {
    let opened = |times: usize| {
        outcome_of(1, |presentation| {
            let secrets = &mut presentation.transcript.as_mut().unwrap().secrets;
            *secrets = vec![secrets[1].clone(); times];
        })
    };
    assert_eq!(opened(32), Ok(()));
    assert!(matches!(opened(33), Err(Invalid::Transcript(why)) if why.contains("too many times")));
}
