//! QR codes in the terminal and in the API, read back by a decoder that shares no code with what drew them.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use anyhow::Result;
use earnest_sandbox::{Lightning, MintConfig, Sandbox};
use nix::pty::{Winsize, openpty};
use rqrr::{Grid, SimpleGrid};
use serde_json::{Value, json};

use crate::home::{Home, eventually, text};
use crate::server::Api;

const BLACK_ON_WHITE: &str = "\x1b[30;107m";
const CAPTION: &str = "Scan this, then press Enter.";

/// What a command has put on a terminal, which was its stdin and stderr.
struct Watched {
    stdout: String,
    screen: String,
    /// What each picture says, in order.
    scans: Vec<String>,
}

fn scan(modules: &[Vec<bool>]) -> String {
    let is_marked = |row: &&Vec<bool>| row.contains(&true);
    let rows: Vec<_> = modules.iter().skip_while(|row| !is_marked(row)).take_while(is_marked).collect();
    let margin = rows[0].iter().position(|is_dark| *is_dark).unwrap();
    Grid::new(SimpleGrid::from_func(rows.len(), |x, y| rows[y][margin + x])).decode().unwrap().1
}

fn scan_rows(rows: &Value) -> String {
    let modules = |row| text(row).chars().map(|digit| digit == '1').collect();
    scan(&rows.as_array().unwrap().iter().map(modules).collect::<Vec<_>>())
}

/// Runs a command in a window of this size, and presses Enter once an animation has shown its first frame again.
async fn watch(home: &Home, arguments: &[&str], columns: u16, rows: u16) -> Result<Watched> {
    let terminal = openpty(&Winsize { ws_col: columns, ws_row: rows, ws_xpixel: 0, ws_ypixel: 0 }, None)?;
    let stdin = Stdio::from(terminal.slave.try_clone()?);
    let process = home.command(arguments).stdin(stdin).stderr(terminal.slave).spawn()?;
    let mut keyboard = File::from(terminal.master);
    let mut shown = BufReader::new(keyboard.try_clone()?);
    // A terminal ends with an error, which must not take the last line with it.
    let lines = std::iter::from_fn(move || {
        let mut line = String::new();
        shown.read_line(&mut line).ok();
        (!line.is_empty()).then_some(line)
    });
    let watching = tokio::task::spawn_blocking(move || {
        let mut screen = String::new();
        let mut scans = Vec::new();
        let mut modules: Vec<Vec<bool>> = Vec::new();
        for line in lines {
            screen += &line;
            let Some((_, blocks)) = line.split_once(BLACK_ON_WHITE) else { continue };
            let blocks = blocks.split('\x1b').next().unwrap();
            modules.extend(["█▀", "█▄"].map(|dark| blocks.chars().map(|block| dark.contains(block)).collect()));
            let side = blocks.chars().count();
            if modules.len() >= side {
                assert!(side <= columns.into() && modules.len() / 2 < rows.into(), "{side} does not fit");
                assert!(!modules[..2].concat().contains(&true), "there is no margin");
                scans.push(scan(&std::mem::take(&mut modules)));
                if scans.len() > 1 && scans.first() == scans.last() {
                    keyboard.write_all(b"\n").unwrap();
                }
            }
        }
        (screen, scans)
    });
    let output = eventually(process.wait_with_output()).await??;
    let (screen, scans) = watching.await?;
    assert!(output.status.success(), "{screen}");
    Ok(Watched { stdout: String::from_utf8(output.stdout)?, screen, scans })
}

/// The token that the `cashu` crate, as another wallet would, makes of these frames.
fn joined(frames: &[String]) -> Option<cashu::Token> {
    let mut decoder = cashu::nuts::TokenUrDecoder::default();
    frames.iter().for_each(|frame| decoder.receive(frame).unwrap());
    decoder.token().unwrap()
}

#[tokio::test]
async fn the_frames_that_send_draws_in_a_small_window_are_its_token() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let mint = sandbox.mint_url.to_string();
    let (payer, payee) = (Home::new(&sandbox, "payer", &mint).await?, Home::new(&sandbox, "payee", &mint).await?);
    payer.json(&["wallet", "topup", "3"]).await?;
    let sent = watch(&payer, &["wallet", "send", "--all", "--qr"], 80, 24).await?;
    assert!(sent.scans.len() > 4 && sent.scans.iter().all(|frame| frame.starts_with("ur:bytes/")));
    assert!(sent.screen.contains(CAPTION) && sent.screen.ends_with("\x1b[?1049l"));
    assert_eq!(joined(&sent.scans), Some(sent.stdout.strip_suffix('\n').unwrap().parse()?));

    assert_eq!(payee.run_with_input(&["wallet", "receive"], sent.scans.join("\n").as_bytes()).await?.status, 0);
    assert_eq!(sandbox.issuer()?.spend(&payee.send_all().await?).await?, 2);
    Ok(())
}

#[tokio::test]
async fn a_short_token_and_an_invoice_are_one_still_code_or_say_what_window_they_need() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let home = Home::new(&sandbox, "home", &sandbox.mint_url.to_string()).await?;
    home.json(&["wallet", "topup", "64"]).await?;
    let mut sent = home.json(&["wallet", "send", "1"]).await?;
    sent["take_back_fee"] = 1.into();
    let show = ["wallet", "show", &text(&sent["id"]), "--qr", "--json"];
    let shown = watch(&home, &show, 120, 60).await?;
    assert_eq!(
        (shown.scans, serde_json::from_str::<Value>(&shown.stdout)?),
        (vec![text(&sent["token"])], sent.clone())
    );
    let tiny = watch(&home, &show, 30, 10).await?;
    assert!(tiny.scans.is_empty() && tiny.screen.contains("the window has to be"), "{}", tiny.screen);
    assert!(home.run(&show).await?.stderr.contains("not a terminal"));
    assert!(watch(&home, &["wallet", "send", "2"], 120, 60).await?.scans.is_empty());

    let top_up = ["wallet", "topup", "8", "--no-wait"];
    let small = watch(&home, &top_up, 80, 24).await?;
    let size = small.screen.split_once("has to be ").unwrap().1.trim_end().trim_end_matches('.');
    let (columns, rows) = size.split_once(" by ").unwrap();
    let fitting = watch(&home, &top_up, columns.parse()?, rows.parse()?).await?;
    assert_eq!((small.scans, fitting.scans), (vec![], vec![fitting.stdout.trim_end().to_uppercase()]));
    Ok(())
}

#[tokio::test]
async fn the_api_gives_one_code_and_the_frames() -> Result<()> {
    let network = Lightning::default();
    let sandbox = Sandbox::with_mint(MintConfig::on(&network)).await?;
    let home = Home::new(&sandbox, "home", &sandbox.mint_url.to_string()).await?;
    network.pay(&text(&home.json(&["wallet", "topup", "7", "--no-wait"]).await?["invoice"]))?;
    home.json(&["recover"]).await?;
    let api = Api::start(&home, &["--no-probe"]).await?;
    let frames_of = async |operation: &Value| {
        let animation = api.get(&format!("/wallet/operations/{}/qr", text(&operation["id"]))).await?;
        let frames = animation["frames"].as_array().unwrap();
        assert!(frames.iter().all(|frame| scan_rows(&frame["qr_code"]) == frame["text"]));
        anyhow::Ok(frames.iter().map(|frame| text(&frame["text"])).collect::<Vec<_>>())
    };
    let (_, sent) = api.spend("/wallet/send", "all", &json!({ "all": true })).await?;
    assert_eq!(scan_rows(&sent["qr_code"]), sent["token"]);
    assert_eq!(joined(&frames_of(&sent).await?), Some(text(&sent["token"]).parse()?));
    let (_, top_up) = api.spend("/wallet/topup", "more", &json!({ "amount": 8 })).await?;
    assert_eq!(frames_of(&top_up).await?, [text(&top_up["invoice"]).to_uppercase()]);

    for operation in [sent, top_up] {
        home.json(&["wallet", "cancel", &text(&operation["id"])]).await?;
        assert!(frames_of(&operation).await.unwrap_err().to_string().contains("not_possible"));
    }
    Ok(())
}
