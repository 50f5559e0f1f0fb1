//! QR codes of tokens and invoices. A long token is shown as an animation of UR frames, as NUT-16 has it.

use std::time::Duration;

use earnest_wallet::{Kind, OperationId};
use qrcode::bits::Bits;
use qrcode::{Color, EcLevel, Version};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{Error, ErrorCode, Home, Operation, Result};

/// How long each frame of an animation is shown.
pub const FRAME_TIME: Duration = Duration::from_millis(200);
/// The side of the largest still code that a phone reads easily off a screen. It holds 520 letters.
const EASY_SIDE: usize = 77;
/// The bytes of a token that one frame may carry. The first that fits the screen is used; 35 fits 80 by 24 characters.
const FRAGMENT_LENGTHS: [usize; 6] = [150, 100, 70, 50, 35, 20];
/// Scanning more frames than this would take over a minute.
const MAX_FRAGMENTS: usize = 300;
/// A screen is not scratched or folded, so the least correction does, and gives the largest modules.
const CORRECTION: EcLevel = EcLevel::L;

/// Something to show to another wallet's camera.
#[derive(Clone)]
pub enum Scannable {
    /// A token, which is animated if it is long.
    Token(String),
    /// Text that is read only from one still code, as Lightning wallets read an invoice.
    Still(String),
}

/// A QR code: a row of `0` and `1` for each line, with no margin.
#[derive(Clone, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct QrCode(Vec<String>);

/// The codes to show in turn, round and round. Each is drawn when it is asked for.
pub struct QrFrames(Frames);

enum Frames {
    Still(QrFrame),
    /// The frames' texts, and the one size that holds each, so that the picture keeps still for the camera.
    Animated(Vec<String>, Version),
}

/// One picture of a QR code that may be animated.
#[derive(Clone, Serialize, JsonSchema)]
pub struct QrFrame {
    /// What a scanner reads from it.
    pub text: String,
    /// The picture.
    pub qr_code: QrCode,
}

/// All pictures of a QR code.
#[derive(Serialize, JsonSchema)]
pub struct QrAnimation {
    /// The frames to show in turn, round and round. A still code has one.
    pub frames: Vec<QrFrame>,
    /// How long to show each, in milliseconds.
    pub frame_ms: u64,
}

/// Why something cannot be shown as a QR code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NoQrCode {
    /// No screen could show it.
    TooLong,
    /// It takes a square of at least this many modules.
    NeedsSide(usize),
}

impl Home {
    /// The QR code of an operation's token or of a top-up's invoice, with all its frames.
    pub async fn qr_animation(&self, id: OperationId) -> Result<QrAnimation> {
        let nothing = || Error::new(ErrorCode::NotPossible, format!("operation {id} has no token or invoice to show"));
        let content = self.operation(id)?.scannable().ok_or_else(nothing)?;
        // Hundreds of frames take too long to draw on an async thread.
        let drawing = tokio::task::spawn_blocking(move || Some(content.frames(usize::MAX).ok()?.iter().collect()));
        let too_long = || Error::new(ErrorCode::TooLarge, "it is too long for a QR code");
        let frames = drawing.await.ok().flatten().ok_or_else(too_long)?;
        Ok(QrAnimation { frames, frame_ms: FRAME_TIME.as_millis() as u64 })
    }
}

impl Operation {
    /// What another wallet can scan: a top-up's invoice that is still to be paid, or a token that is still money.
    pub fn scannable(&self) -> Option<Scannable> {
        match self.kind {
            Kind::TopUp if !self.awaits_its_payment() => None,
            // Capitals make a smaller QR code.
            Kind::TopUp => self.invoice().map(|invoice| Scannable::Still(invoice.to_uppercase())),
            _ => self.token.clone().map(Scannable::Token),
        }
    }
}

impl Scannable {
    /// The whole in one code, however dense, if any holds it.
    pub fn still(&self) -> Option<QrCode> {
        qrcode::QrCode::with_error_correction_level(self.text(), CORRECTION).ok().map(QrCode::from)
    }

    /// The code for a screen that has room for `most_side` modules: a still one if that scans easily, else an animation.
    pub fn frames(&self, most_side: usize) -> Result<QrFrames, NoQrCode> {
        let still = |qr_code| QrFrames(Frames::Still(QrFrame { text: self.text().to_owned(), qr_code }));
        match (self, self.still()) {
            (Self::Token(_), Some(code)) if code.side() <= most_side.min(EASY_SIDE) => Ok(still(code)),
            (Self::Token(token), _) => animated(token, most_side),
            (Self::Still(_), Some(code)) if code.side() <= most_side => Ok(still(code)),
            (Self::Still(_), Some(code)) => Err(NoQrCode::NeedsSide(code.side())),
            (Self::Still(_), None) => Err(NoQrCode::TooLong),
        }
    }

    fn text(&self) -> &str {
        let (Self::Token(text) | Self::Still(text)) = self;
        text
    }
}

/// Cuts a token into the largest frames that fit. They stay in small letters, as some wallets look for `ur:` so.
fn animated(token: &str, most_side: usize) -> Result<QrFrames, NoQrCode> {
    let bytes: &minicbor::bytes::ByteSlice = token.as_bytes().into();
    let message = minicbor::to_vec(bytes).expect("memory takes any write");
    let mut why_not = NoQrCode::TooLong;
    for length in FRAGMENT_LENGTHS.into_iter().filter(|length| message.len() <= length * MAX_FRAGMENTS) {
        let mut encoder = ur::Encoder::bytes(&message, length).expect("neither the message nor a fragment is empty");
        // Each fragment once, and then as many mixes, any of which may make up for a frame that the camera missed.
        let frames = 0..2 * encoder.fragment_count();
        let texts: Vec<_> = frames.map(|_| encoder.next_part().expect("memory takes any write")).collect();
        let longest = texts.iter().max_by_key(|text| text.len()).expect("there is a frame");
        let mut versions = (1..=40).map(Version::Normal);
        let version = versions.find(|version| bits(longest, *version).is_some()).expect("a frame fits a QR code");
        let side = version.width() as usize;
        if side <= most_side {
            return Ok(QrFrames(Frames::Animated(texts, version)));
        }
        why_not = NoQrCode::NeedsSide(side);
    }
    Err(why_not)
}

/// The content of a code of this size, if the text fits it.
fn bits(text: &str, version: Version) -> Option<Bits> {
    let mut bits = Bits::new(version);
    bits.push_byte_data(text.as_bytes()).ok()?;
    bits.push_terminator(CORRECTION).ok()?;
    Some(bits)
}

impl QrFrames {
    /// Whether there is more than one frame.
    pub fn is_animated(&self) -> bool {
        self.count() > 1
    }

    /// The frame to show as the `number`th, counting from 0 and on through any number of rounds.
    pub fn frame(&self, number: usize) -> QrFrame {
        match &self.0 {
            Frames::Still(frame) => frame.clone(),
            Frames::Animated(texts, version) => {
                let text = texts[number % texts.len()].clone();
                let code = bits(&text, *version).and_then(|bits| qrcode::QrCode::with_bits(bits, CORRECTION).ok());
                QrFrame { text, qr_code: code.expect("the size holds the longest frame").into() }
            }
        }
    }

    /// The frames of one round.
    pub fn iter(&self) -> impl Iterator<Item = QrFrame> {
        (0..self.count()).map(|number| self.frame(number))
    }

    fn count(&self) -> usize {
        match &self.0 {
            Frames::Still(_) => 1,
            Frames::Animated(texts, _) => texts.len(),
        }
    }
}

impl QrCode {
    /// How many modules it is wide, and high.
    pub fn side(&self) -> usize {
        self.0.len()
    }

    /// Whether a module is dark. Those outside the code are not.
    pub fn is_dark(&self, x: usize, y: usize) -> bool {
        self.0.get(y).and_then(|row| row.as_bytes().get(x)) == Some(&b'1')
    }
}

impl From<qrcode::QrCode> for QrCode {
    fn from(code: qrcode::QrCode) -> Self {
        let row = |row: &[Color]| row.iter().map(|module| module.select('1', '0')).collect();
        Self(code.to_colors().chunks(code.width()).map(row).collect())
    }
}
