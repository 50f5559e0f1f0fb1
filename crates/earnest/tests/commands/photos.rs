//! `proof verify` on photos, and trust lists.

use std::path::PathBuf;

use anyhow::Result;
use earnest_sandbox::{Camera, Fault, FaultProxy, Sandbox, Shot};
use serde_json::{Value, json};

use crate::home::*;

fn sample(name: &str) -> String {
    PathBuf::from(std::env::var("EARNEST_SAMPLES").unwrap()).join("c2pa").join(name).display().to_string()
}

#[tokio::test]
#[ignore = "needs EARNEST_SAMPLES"]
async fn each_sample_image_gives_its_verdict() -> Result<()> {
    let cases = [
        ("adobe-20220124-A.jpg", "no C2PA manifest"),
        ("adobe-20220124-C.jpg", ""),
        ("adobe-20220124-CA.jpg", ""),
        ("adobe-20220124-E-dat-CA.jpg", "assertion.dataHash.mismatch"),
        ("adobe-20220124-E-sig-CA.jpg", "claimSignature.mismatch"),
        ("adobe-20220124-E-uri-CA.jpg", "assertion.hashedURI.mismatch"),
        ("c2pa-rs-CACA.jpg", ""),
        ("c2pa-rs-cloud.jpg", "not fetched"),
        ("nikon-20221019-building.jpeg", "signingCredential.expired"),
        ("truepic-20230212-camera.jpg", ""),
    ];
    let sandbox = Sandbox::start().await?;
    let under = |lists: &[&str]| {
        let lists: Vec<_> = lists.iter().map(|list| sample(&format!("trust/{list}.pem"))).collect();
        Home::empty(&sandbox, "none").with("EARNEST_TRUST_LIST", &lists.join(","))
    };
    for (name, fault) in cases {
        for (home, is_trusted) in
            [(under(&["test-roots", "interim"]), true), (under(&["official"]), false), (under(&[]), false)]
        {
            let (status, found) = home.try_json(&["proof", "verify", &sample(name)]).await?;
            let accepted = fault.is_empty() && is_trusted;
            assert_eq!(
                (status == 0, &found["valid"], &found["accepted"]),
                (accepted, &json!(fault.is_empty()), &json!(accepted)),
                "{name}: {found}"
            );
            assert!(found["reasons"].to_string().contains(fault), "{name}: {found}");
        }
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs EARNEST_SAMPLES"]
async fn an_early_cameras_capture_passes_at_its_place_and_time_and_with_its_own_picture_alone() -> Result<()> {
    const TAKEN: &str = "2023-02-12T18:44:26Z";
    let sandbox = Sandbox::start().await?;
    let home = Home::empty(&sandbox, "none").with("EARNEST_TRUST_LIST", &sample("trust/interim.pem"));
    let real = std::fs::read(sample("truepic-20230212-camera.jpg"))?;

    let found = verify(&home, &real, &["--near", "43.1521,-77.5805", "--within", "1km", "--since", TAKEN]).await?;
    let signed = json!([true, 1_676_227_466, { "lat": 43.1520939, "lon": -77.5805328 }]);
    assert_eq!(json!([found["accepted"], found["time"], found["gps"]]), signed);
    let elsewhere = ["--near", "43.6018,-77.5805", "--within", "1km", "--since", "2023-02-12T18:44:27Z"];
    assert_eq!(verify(&home, &real, &elsewhere).await?["failures"], json!(["too_far", "out_of_time"]));

    // Its EXIF block is not signed, so a table or a colour profile fits in there and leaves the signature whole.
    let exif = real.windows(6).position(|bytes| bytes == b"Exif\0\0").unwrap() - 4;
    let room = u16::from_be_bytes([real[exif + 2], real[exif + 3]]);
    for marker in [0xdb, 0xe2] {
        let segment = [&[0xff, marker, 0, 67, 0][..], &[1; 64]].concat();
        let rest_of_the_room = [[0xff, 0xe1], (room - segment.len() as u16).to_be_bytes()].concat();
        let filled = [&real[..exif], &segment, &rest_of_the_room, &real[exif + segment.len() + 4..]].concat();
        assert_eq!(verify(&home, &filled, &[]).await?["failures"], json!(["picture_not_covered"]), "{marker:x}");
    }
    Ok(())
}

async fn verify(home: &Home, file: &[u8], asked: &[&str]) -> Result<Value> {
    let shown = home.run_with_input(&[&["proof", "verify", "-", "--json"], asked].concat(), file).await?;
    Ok(serde_json::from_str(&shown.stdout)?)
}

#[tokio::test]
#[ignore = "needs EARNEST_SAMPLES"]
async fn a_real_phones_capture_passes_at_its_time_and_with_its_own_picture_and_gain_map_alone() -> Result<()> {
    const TAKEN: &str = "2025-12-16T12:28:21Z";
    const MANIFEST: usize = 24_964;
    const GAIN_MAP: usize = 2_264_771;
    const GPS_LATITUDE: usize = 1091;
    let sandbox = Sandbox::start().await?;
    let home = Home::empty(&sandbox, "none").with("EARNEST_TRUST_LIST", &sample("trust/official.pem"));
    let real = std::fs::read(sample("../more/phones/google-pixel10-20251216-ultrahdr.jpg"))?;
    let verify = async |file: &[u8], asked: &[&str]| verify(&home, file, asked).await;
    let changed = |at: usize, bytes: &[u8]| [&real[..at], bytes, &real[at + bytes.len()..]].concat();

    // Its certificate has expired, and its time stamp shows that it had not when it signed.
    let found = verify(&real, &["--since", TAKEN]).await?;
    assert_eq!(json!([found["accepted"], found["time"], found["gps"]]), json!([true, 1_765_888_101, null]), "{found}");
    assert_eq!(verify(&real, &["--since", "2025-12-16T12:28:22Z"]).await?["failures"], json!(["out_of_time"]));

    // The hash leaves its place out, so anyone can write one in.
    let degrees = [35u32, 1, 0, 1, 0, 1].map(u32::to_le_bytes).concat();
    let mut placed = changed(GPS_LATITUDE, &degrees.repeat(2));
    placed[975] = b'N';
    placed[999] = b'E';
    assert_eq!(verify(&placed, &["--near", "35,35", "--within", "1km"]).await?["failures"], json!(["no_signed_place"]));

    let year = real[..MANIFEST].windows(5).rposition(|bytes| bytes == b"2025:").unwrap();
    let another = Camera::unsigned_picture()?;
    for (what, file) in [
        ("another picture", changed(GAIN_MAP - 100_000, &[0x55; 1000])),
        ("another gain map", [&real[..GAIN_MAP], &another].concat()),
        ("a changed gain map", changed(real.len() - 100, &[0x55; 10])),
        ("no gain map", real[..GAIN_MAP].to_vec()),
        ("a picture after it", [&real[..], &another].concat()),
        ("a byte after it", [&real[..], &[0]].concat()),
        ("another year", changed(year, b"2027")),
    ] {
        assert_eq!(verify(&file, &[]).await?["failures"], json!(["invalid_manifest"]), "{what}");
    }
    Ok(())
}

#[tokio::test]
async fn a_fetched_trust_list_becomes_the_default_and_a_bad_one_never_replaces_it() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let (server, home) = (
        FaultProxy::start(sandbox.blossom.url.as_str()).await?,
        Home::empty(&sandbox, "h").with("EARNEST_TRUST_LIST", ""),
    );
    let photo = sandbox.camera.take(&Shot::at("-33.5,-70.25".parse()?))?;
    let verify = async || {
        anyhow::Ok(
            home.run_with_input(&["proof", "verify", "-", "--near", "-33.5, -70.25", "--within", "10m"], &photo)
                .await?
                .status,
        )
    };
    assert_eq!(verify().await?, 1);

    let as_saved_on_windows =
        format!("\u{feff}Subject: a camera\n{}", sandbox.camera.trust_list_pem()).replace('\n', "\r\n");
    for (list, status) in [(as_saved_on_windows, 0), ("<html>".into(), 1)] {
        server.set_rule(move |_| Fault::Answer(200, list.clone()));
        assert_eq!(home.run(&["proof", "fetch-trust-list", "--from", server.url.as_str()]).await?.status, status);
        assert_eq!(verify().await?, 0);
    }
    Ok(())
}

/// The failures of a shot under a list that, like the official one, holds the signer's root alone.
async fn failures_under_its_root(home: &Home, camera: &Camera, shot: &Shot, asked: &[&str]) -> Result<Value> {
    std::fs::create_dir_all(&home.path)?;
    std::fs::write(home.path.join("trust-list.pem"), &camera.root_pem)?;
    let verify = [&["proof", "verify", "-", "--json"], asked].concat();
    let shown = home.run_with_input(&verify, &camera.take(shot)?).await?;
    Ok(serde_json::from_str::<Value>(&shown.stdout)?["failures"].take())
}

#[tokio::test]
async fn a_place_or_a_time_counts_only_as_a_cameras_own_word_on_its_own_capture() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let home = Home::empty(&sandbox, "h").with("EARNEST_TRUST_LIST", "");
    let phone = Camera::named("Google LLC", "Pixel Camera")?;
    let service = Camera::named("Google LLC", "Google Media Processing Services")?;
    let impostor = Camera::named("Somebody else", "Pixel Camera")?;
    let early_camera = Camera::named("Truepic", "Truepic Lens SDK v1.1.3 in a camera")?;
    let honest = Shot::at("53.5,10".parse()?);
    let gathering = |label| Shot { gathered: vec![label], ..honest.clone() };
    let without_actions = Shot { claim_version: 1, has_actions: false, ..honest.clone() };
    let place = ["--near", "53.5,10", "--within", "1"];
    let time = ["--since", "0"];

    let cases: [(&Camera, &Shot, &[&str], &[&str]); 12] = [
        (&phone, &honest, &place, &[]),
        (&phone, &honest, &time, &[]),
        (&service, &honest, &[], &[]),
        (&service, &honest, &place, &["unknown_camera"]),
        (&service, &honest, &time, &["unknown_camera"]),
        (&impostor, &honest, &place, &["unknown_camera"]),
        (&phone, &gathering("c2pa.metadata"), &place, &["no_signed_place"]),
        (&phone, &gathering("c2pa.metadata"), &time, &["no_signed_time"]),
        (&phone, &gathering("c2pa.actions"), &place, &["not_a_capture"]),
        (&phone, &Shot { source: "algorithmicallyEnhanced", ..honest.clone() }, &place, &["not_a_capture"]),
        (&phone, &without_actions, &place, &["not_a_capture"]),
        (&early_camera, &without_actions, &place, &[]),
    ];
    let mut found = Vec::new();
    for (camera, shot, asked, _) in cases {
        found.push(failures_under_its_root(&home, camera, shot, asked).await?);
    }
    assert_eq!(json!(found).to_string(), json!(cases.map(|(.., expected)| expected)).to_string());
    Ok(())
}
