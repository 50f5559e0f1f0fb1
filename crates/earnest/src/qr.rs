//! Drawing QR codes in the terminal. They go to stderr, so that stdout holds the same with them as without.

use std::io::{IsTerminal, Write};

use earnest_app::{FRAME_TIME, NoQrCode, Operation, QrCode, QrFrames, Scannable};
use itertools::Itertools;
use terminal_size::{Height, Width, terminal_size_of};
use tokio::signal::unix::{SignalKind, signal};

use crate::output::Output;

/// The white border in modules: what the standard asks for, and what scanners still take in a small window.
const FULL_MARGIN: usize = 4;
const LEAST_MARGIN: usize = 2;
/// An animation runs on the terminal's second screen, so that it leaves nothing in the scrollback.
const ENTER_SECOND_SCREEN: &str = "\x1b[?1049h\x1b[2J";
const LEAVE_SECOND_SCREEN: &str = "\x1b[?1049l";
const TO_TOP_LEFT: &str = "\x1b[H";
const CLEAR_BELOW: &str = "\x1b[J";

/// Draws a still code that nobody asked for, if a person is there to see it.
pub fn offer(content: Option<Scannable>, output: Output) {
    if let (Some(content), Some(room), false) = (content, room(), output.json) {
        match frames_in(&content, room) {
            Ok(frames) if !frames.is_animated() => draw_still(&frames, room),
            Ok(_) => {}
            Err(why) => output.note(&why),
        }
    }
}

/// Draws the code of an operation's token or invoice. An animated one runs until the user stops it.
pub async fn show(operation: &Operation, output: Output) {
    let Some(content) = operation.scannable() else { return output.tell("There is no token or invoice to draw.") };
    let Some(room) = room() else { return output.tell("No QR code is drawn, as stderr is not a terminal.") };
    match frames_in(&content, room) {
        Ok(frames) if frames.is_animated() => animate(&content, frames, room).await,
        Ok(frames) => draw_still(&frames, room),
        Err(why) => output.tell(&format!("{why} `earnest wallet show {} --qr` tries again.", operation.id)),
    }
}

/// The side in modules of the largest square that the window has, with a line to spare. A character is two high.
fn room() -> Option<usize> {
    let (Width(columns), Height(rows)) = terminal_size_of(std::io::stderr())?;
    Some(usize::from(columns).min(2 * usize::from(rows).saturating_sub(1)))
}

fn frames_in(content: &Scannable, room: usize) -> Result<QrFrames, String> {
    content.frames(room.saturating_sub(2 * LEAST_MARGIN)).map_err(|why| match why {
        NoQrCode::TooLong => "It is too long for a QR code.".into(),
        NoQrCode::NeedsSide(side) => {
            let columns = side + 2 * LEAST_MARGIN;
            format!("For a QR code, the window has to be {columns} by {}.", columns.div_ceil(2) + 1)
        }
    })
}

fn draw_still(frames: &QrFrames, room: usize) {
    for frame in frames.iter() {
        write(&picture(&frame.qr_code, room));
    }
}

async fn animate(content: &Scannable, frames: QrFrames, room: usize) {
    // These are listened for before the screen changes, so that no signal ends the process on the second screen.
    let (Ok(mut interrupt), Ok(mut terminate)) = (signal(SignalKind::interrupt()), signal(SignalKind::terminate()))
    else {
        return;
    };
    write(ENTER_SECOND_SCREEN);
    tokio::select! {
        () = play(content, frames, room) => {}
        () = enter_is_pressed() => {}
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    write(LEAVE_SECOND_SCREEN);
}

/// Shows the frames round and round, and cuts them anew when the window changes. It ends if the terminal goes away.
async fn play(content: &Scannable, frames: QrFrames, mut fitted_to: usize) {
    let caption =
        if std::io::stdin().is_terminal() { "Scan this, then press Enter." } else { "Scan this, then Ctrl-C." };
    let mut frames = Ok(frames);
    let mut ticks = tokio::time::interval(FRAME_TIME);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    for number in 0.. {
        ticks.tick().await;
        let Some(room) = room() else { return };
        if room != fitted_to {
            fitted_to = room;
            frames = frames_in(content, room);
            write(&format!("{TO_TOP_LEFT}{CLEAR_BELOW}"));
        }
        let screen = match &frames {
            Ok(frames) => picture(&frames.frame(number).qr_code, room) + caption,
            Err(why) => why.clone(),
        };
        write(&format!("{TO_TOP_LEFT}{screen}{CLEAR_BELOW}"));
    }
}

/// The read has a thread of its own, since the runtime would wait for one of its threads at the end.
async fn enter_is_pressed() {
    if !std::io::stdin().is_terminal() {
        return std::future::pending().await;
    }
    let (pressed, heard) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || pressed.send(std::io::stdin().read_line(&mut String::new())));
    heard.await.ok();
}

/// The code in half blocks, black on white whatever the terminal's colours, as scanners expect.
fn picture(code: &QrCode, room: usize) -> String {
    let margin = (room.saturating_sub(code.side()) / 2).min(FULL_MARGIN);
    let side = code.side() + 2 * margin;
    let is_dark = |x: usize, y: usize| x >= margin && y >= margin && code.is_dark(x - margin, y - margin);
    let block = |x, y| match (is_dark(x, y), is_dark(x, y + 1)) {
        (true, true) => '█',
        (true, false) => '▀',
        (false, true) => '▄',
        (false, false) => ' ',
    };
    let line = |y| format!("\x1b[30;107m{}\x1b[0m\n", (0..side).map(|x| block(x, y)).collect::<String>());
    (0..side).step_by(2).map(line).join("")
}

fn write(text: &str) {
    std::io::stderr().write_all(text.as_bytes()).ok();
}
