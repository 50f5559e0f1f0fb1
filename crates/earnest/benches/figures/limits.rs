//! The worst inputs that we can make, at each limit and past it, under a cap on memory and time.

use std::io::Write;
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Result, ensure};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use earnest_evidence::{http::MAX_BODY, tlsn};
use earnest_sandbox::{Camera, Fault, MadeUpSession, Sandbox, Shot};
use earnest_wallet::MAX_TEXT;
use tokio::process::Command;

use crate::home::Home;

/// A gibibyte of data, and 30 CPU-seconds.
const CAPPED: &str = r#"ulimit -d 1048576; ulimit -t 30; exec "$0" "$@""#;
const MIB: usize = 1 << 20;

fn capped(home: &Home, arguments: &[&str]) -> Command {
    let mut command = Command::new("sh");
    command
        .args(["-c", CAPPED, env!("CARGO_BIN_EXE_earnest"), "--json"])
        .args(arguments)
        .env("EARNEST_HOME", &home.path);
    command.envs(home.variables.clone()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
    command
}

fn filled(start: &str, piece: &str, size: usize) -> Vec<u8> {
    [start, &piece.repeat((size - start.len()) / piece.len())].concat().into()
}

fn response(coding: &str, body: &[u8]) -> Vec<u8> {
    [
        format!("HTTP/1.1 200 OK\r\nContent-Encoding: {coding}\r\nContent-Length: {}\r\n\r\n", body.len()).as_bytes(),
        body,
    ]
    .concat()
}

pub async fn run() -> Result<()> {
    let (sandbox, session) = (Sandbox::start().await?, MadeUpSession::new()?);
    let home = Home::new(&sandbox, "limits", &sandbox.mint_url.to_string()).await?;
    std::fs::write(sandbox.ca_file(), &session.root_pem)?;
    let (file, mut broken) = (sandbox.path("input"), Vec::new());
    // `None` is an endless input. The answer has to hold the text given.
    let mut attempt = async |name: &str, command: &[&str], input: Option<Vec<u8>>, expected: &str| {
        let path =
            input.map_or(Ok("/dev/zero"), |input| std::fs::write(&file, input).map(|()| file.to_str().unwrap()))?;
        let arguments: Vec<_> = command.iter().map(|word| if *word == "FILE" { path } else { word }).collect();
        let (began, output) = (Instant::now(), capped(&home, &arguments).output().await?);
        let answer = String::from_utf8_lossy(&output.stdout);
        let holds = output.status.code().is_some_and(|code| code <= 2) && answer.contains(expected);
        println!(
            "{name}: {:.2?}{}",
            began.elapsed(),
            if holds { String::new() } else { format!(", FAILS with {}: {answer:.200}", output.status) }
        );
        broken.extend((!holds).then(|| name.to_owned()));
        anyhow::Ok(())
    };

    let (decode, cbor) =
        (["wallet", "decode", "--file", "FILE"], |start: &[u8], item: u8| [start, &vec![item; 47 * MIB]].concat());
    let v4 = |cbor: Vec<u8>| Some(format!("cashuB{}", URL_SAFE_NO_PAD.encode(cbor)).into());
    attempt("token text without end", &decode, None, "too_large").await?;
    attempt("token text of beginnings", &decode, Some(filled("", "cashuBo2F ", MAX_TEXT)), "error").await?;
    attempt("token text of escapes", &decode, Some(filled("", "%25&amp;=\n\\n", MAX_TEXT)), "error").await?;
    attempt("a token in single letters", &decode, Some(filled("cashuBo2F", "A ", MAX_TEXT)), "error").await?;
    attempt("a token of nulls", &decode, v4(cbor(b"\xa3\x61t\x9f", 0xf6)), "error").await?;
    attempt("a token of nested lists", &decode, v4(cbor(b"\xa3\x61t", 0x81)), "error").await?;

    let import = ["mints", "import", "FILE"];
    attempt("an import without end", &import, None, "too_large").await?;
    attempt("an import of open brackets", &import, Some(filled("", "[", 256 * MIB)), "no_events").await?;
    attempt("an import of lines that each open a list", &import, Some(filled("", "[\n", 256 * MIB)), "no_events")
        .await?;
    attempt(
        "an import of one list of zeros",
        &import,
        Some([filled("[", "0,", 256 * MIB - 2), b"0]".into()].concat()),
        "no_events",
    )
    .await?;

    let notary = session.claim.notary_keys[0].to_string();
    let verify = |more: &[&'static str]| [&["proof", "verify", "FILE", "--notary-key", &notary], more].concat();
    let proof = |received: Vec<u8>| Some(session.presentation(&session.request(), &received, &[]));
    let mut zeros = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    zeros.write_all(&vec![0; 16 * MIB])?;
    let list = |item| response("identity", &[filled("[", item, MAX_BODY - 2), b"0]".into()].concat());
    let letters = Vec::from_iter((0..MAX_BODY).map(|_| b"ab"[usize::from(rand::random::<bool>())]));
    let chunks =
        [filled("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", "1\r\na\r\n", 31 * MIB), b"0\r\n\r\n".into()]
            .concat();
    attempt("a proof without end", &verify(&[]), None, "larger than").await?;
    attempt("a presentation past its size", &verify(&[]), proof(vec![b'a'; tlsn::MAX_BYTES]), "larger than").await?;
    attempt(
        "a body that unpacks to 16 GiB",
        &verify(&[]),
        proof(response("gzip", &zeros.finish()?.repeat(1024))),
        "response_too_large",
    )
    .await?;
    attempt("a body of one-byte chunks", &verify(&[]), proof(chunks), r#""accepted":true"#).await?;
    attempt(
        "the costliest regular expression",
        &verify(&["--regex", "a[ab]{290}c"]),
        proof(response("identity", &letters)),
        "condition_unmet",
    )
    .await?;
    for (name, item) in [
        ("numbers", "0,"),
        ("objects", r#"{"":0},"#),
        ("nested lists", "[[[[[[[[0]]]]]]]],"),
        ("195,000 objects", r#"{"":0},0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,"#),
    ] {
        let paths = ["--expect", "$..[0,0,0,0]=1"].repeat(16);
        attempt(&format!("16 paths over a body of {name}"), &verify(&paths), proof(list(item)), "valid").await?;
    }
    let padded = |size: usize| anyhow::Ok([Camera::new()?.take(&Shot::at("0,0".parse()?))?, vec![0xff; size]].concat());
    attempt("a photo padded to its size", &["proof", "verify", "FILE"], Some(padded(31 * MIB)?), r#""accepted":false"#)
        .await?;
    attempt("a photo past its size", &["proof", "verify", "FILE"], Some(padded(32 * MIB)?), "image_too_large").await?;

    let words = ["--trust-list", "FILE", "jobs"];
    attempt("a trust list without end", &words, None, "larger than").await?;
    sandbox.mint_proxy.set_rule(|_| Fault::Answer(200, "a".repeat(64 * MIB)));
    attempt("a mint that answers with 64 MiB", &["wallet", "topup", "1"], None, "error").await?;
    sandbox.mint_proxy.set_rule(|_| Fault::StallRequest);
    attempt("a mint that never answers", &["wallet", "topup", "1"], None, "error").await?;
    sandbox.mint_proxy.clear_rule();

    ensure!(broken.is_empty(), "these broke a cap, or gave the wrong answer: {broken:?}");
    Ok(())
}
