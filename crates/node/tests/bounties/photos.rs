//! Photos, signed under the sandbox's own root.

use std::io::Write;

use anyhow::Result;
use earnest_evidence::photo::{PhotoClaim, TrustList};
use earnest_evidence::{Area, Failure};
use earnest_node::Settings;
use earnest_protocol::message::Visibility;
use earnest_protocol::requester::{Ask, Ending, Wanted};
use earnest_protocol::{Undisclosed, worker};
use earnest_sandbox::{Camera, Sandbox, Shot};

use crate::cast::*;

const ONE_GREY_PIXEL_PNG: &str = "89504e470d0a1a0a0000000d49484452000000010000000108000000003a7e9b55\
    0000000a49444154789c636800000082008177cd72b60000000049454e44ae426082";

fn codes(failures: &[Failure]) -> Vec<&'static str> {
    failures.iter().map(|failure| failure.code().into()).collect()
}

fn segment(marker: u8, body: &[u8]) -> Vec<u8> {
    [&[0xff, marker], &(body.len() as u16 + 2).to_be_bytes()[..], body].concat()
}

/// A picture whose manifest is a few kilobytes of Brotli that unpack to 256 MiB.
fn manifest_bomb() -> Result<Vec<u8>> {
    let boxed = |kind: &[u8], body: &[u8]| [&(body.len() as u32 + 8).to_be_bytes()[..], kind, body].concat();
    let labelled = |kind: &[u8], label: &[u8], body: &[u8]| {
        let description = [kind, &hex::decode("00110010800000aa00389b71").unwrap(), &[3], label, &[0]].concat();
        boxed(b"jumb", &[&boxed(b"jumd", &description), body].concat())
    };
    let mut packed = brotli::CompressorWriter::new(Vec::new(), 1 << 16, 2, 22);
    let zeros = vec![0; 1 << 20];
    (0..256).try_for_each(|_| packed.write_all(&zeros))?;
    let manifest = labelled(b"c2cm", b"urn:c2pa:bomb", &boxed(b"brob", &packed.into_inner()));
    let (picture, store) = (Camera::unsigned_picture()?, labelled(b"c2pa", b"c2pa", &manifest));
    Ok([&picture[..2], &segment(0xeb, &[b"JP\x02\x11\0\0\0\x01", &store[..]].concat()), &picture[2..]].concat())
}

#[test]
fn each_way_in_which_a_photo_falls_short_or_is_past_a_limit_is_named() -> Result<()> {
    let (camera, honest) = (Camera::new()?, Shot::at(harbour()));
    let (now, trusted, good) = (honest.time.unwrap(), camera.trust_list()?, camera.take(&honest)?);
    let area = Some(Area { centre: harbour(), radius: "1".parse()? });
    let claim = PhotoClaim { area, time: Some(now - 10..=now + 10), challenge: None };
    let take = |change: fn(&mut Shot)| {
        let mut shot = honest.clone();
        change(&mut shot);
        camera.take(&shot).unwrap()
    };
    let changed = |at: usize, bytes: &[u8]| [&good[..at], bytes, &good[at + bytes.len()..]].concat();
    let frame_header = good.windows(5).rposition(|bytes| bytes == [0xff, 0xc0, 0, 11, 8]).unwrap();
    let cases = [
        (good.clone(), &[][..]),
        (camera.sign(&honest, "image/png", &hex::decode(ONE_GREY_PIXEL_PNG)?)?, &[]),
        (take(|shot| shot.place = "53.5436,9.9800".parse().ok()), &[]),
        (take(|shot| shot.place = "53.5436,9.9820".parse().ok()), &["too_far"]),
        (take(|shot| shot.place = None), &["no_signed_place"]),
        (take(|shot| shot.is_mocked = true), &["mocked_location"]),
        (take(|shot| shot.time = shot.time.map(|time| time - 11)), &["out_of_time"]),
        (take(|shot| shot.time = shot.time.map(|time| time + 11)), &["out_of_time"]),
        (take(|shot| shot.time = None), &["no_signed_time"]),
        (take(|shot| shot.source = "trainedAlgorithmicMedia"), &["generated"]),
        (take(|shot| shot.source = "screenCapture"), &["not_a_capture"]),
        (take(|shot| shot.edits = vec!["c2pa.drawing"]), &["not_a_capture"]),
        (Camera::new()?.take(&honest)?, &["untrusted_signer"]),
        (Camera::unsigned_picture()?, &["no_manifest"]),
        (changed(good.len() - 100, b"retouched"), &["invalid_manifest"]),
        (changed(frame_header + 5, &[0xff; 4]), &["image_too_large"]),
        (good[..good.len() / 3].to_vec(), &["broken_image"]),
        (manifest_bomb()?, &["broken_image"]),
        (b"<svg xmlns='http://www.w3.org/2000/svg'/>".to_vec(), &["not_an_image"]),
    ];
    for (number, (file, expected)) in cases.iter().enumerate() {
        assert_eq!(codes(&claim.check(file, &trusted).failures), *expected, "case {number}");
    }
    assert_eq!(codes(&claim.check(&good, &TrustList::default()).failures), ["untrusted_signer"]);
    Ok(())
}

#[tokio::test]
async fn a_photo_is_paid_for_and_a_stranger_can_repeat_its_checks_only_if_it_is_public() -> Result<()> {
    let cast = Cast::new().await?;
    let _oracle = cast.oracle.start_oracle(Sandbox::oracle_options(FEE_PPM)).await?;
    for visibility in [Visibility::Public, Visibility::RequesterOnly] {
        let mut hired = cast.hire(Ask { visibility, ..cast.ask_for_a_photo() }).await?;
        assert!(cast.worker.open_jobs(&[]).await?.requests.is_empty(), "a job that is taken is not listed");
        let evidence = files([cast.photo(), cast.sandbox.camera.take(&Shot::at("53.5481,9.9660".parse()?))?]);
        hired.assignment.submit(evidence.clone()).await?;
        let (report, status) = hired.outcome().await?;
        assert_eq!(status, worker::WorkerStatus::Paid { amount: 100.into() });
        let found = report.proven().unwrap();
        assert!(found.evidence == evidence);
        assert_eq!(
            Vec::from_iter(found.photos.iter().map(|photo| (photo.distance_km.unwrap() * 1000.0) as u64)),
            [0, 500]
        );

        let audit = async |settings| home(&cast.reopen("oracle", settings).unwrap()).audit(report.query_id, &[]).await;
        if visibility == Visibility::RequesterOnly {
            let refused = audit(cast.sandbox.settings()).await.err().unwrap();
            assert!(
                refused.code == ErrorCode::Undisclosed
                    && refused.message.ends_with(&Undisclosed::NotPublic.to_string())
            );
            continue;
        }
        let repeated = eventually(async {
            loop {
                if let Ok(repeated) = audit(cast.sandbox.settings()).await {
                    break repeated.answer;
                }
            }
        });
        let repeated = repeated.await?;
        assert!(repeated.accepted && repeated.agreed.notes == evidence.notes);
        assert_eq!(repeated.evidence[0].files.len(), evidence.files.len());
        for (index, file) in evidence.files.iter().enumerate() {
            assert!(repeated.file(0, index)?.bytes == file.bytes);
        }
        let sceptic = Settings { trust_list: Camera::new()?.trust_list()?, ..cast.sandbox.settings() };
        assert_eq!(audit(sceptic).await?.failed.failures, [earnest_app::FailureCode::UntrustedSigner]);
    }
    assert_eq!(cast.ledger().await?[1], 200);
    Ok(())
}

#[tokio::test]
async fn the_oracle_rejects_a_self_signed_photo_among_good_ones_and_one_made_for_another_challenge() -> Result<()> {
    let cast = Cast::new().await?;
    let _oracle = cast.oracle.start_oracle(Sandbox::oracle_options(0)).await?;
    let mut first_challenge = None;
    for (is_self_signed, failure) in [(true, "untrusted_signer"), (false, "no_challenge")] {
        let mut hired = cast.hire(cast.ask_for(Wanted::Photo { area: None, holds_challenge: true })).await?;
        let title = first_challenge.get_or_insert(hex::encode(hired.assignment.challenge().unwrap())).clone();
        let shot = Shot { title, ..Shot::at(harbour()) };
        let own = is_self_signed.then(|| Camera::new().unwrap().take(&shot).unwrap());
        hired.assignment.submit(files([cast.sandbox.camera.take(&shot)?].into_iter().chain(own))).await?;
        let (report, status) = hired.outcome().await?;
        assert_eq!(report.ending(), Some(&Ending::Rejected { failures: vec![failure.into()], detail: None }));
        assert_eq!(status, worker::WorkerStatus::Unpaid { reason: failure.into() });
    }
    Ok(())
}
