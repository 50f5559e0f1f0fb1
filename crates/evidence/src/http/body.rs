//! A response's body: its exact bytes, and its text if it has one.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use data_url::mime::Mime;
use encoding_rs::{Encoding, UTF_8};
use html5gum::{StartTag, Token, Tokenizer};
use sha2::{Digest, Sha256};

/// RFC 6838 allows 127 characters for a type and as many for a subtype.
const MAX_MEDIA_TYPE: usize = 255;
/// The HTML standard asks for a declaration in the first 1,024 bytes, but browsers obey a later one too.
const DECLARATION_WINDOW: usize = 16 << 10;
/// Guessing tries every encoding on every byte, so it gets only this many, from the first that is not ASCII.
const GUESS_WINDOW: usize = 16 << 10;

/// What a site sent, without chunking and compression. It may be private, so a log gets only its size.
#[derive(Clone, PartialEq, Eq, derive_more::Debug)]
#[debug("Body({} bytes)", bytes.len())]
pub struct Body {
    bytes: Vec<u8>,
    media_type: Option<String>,
    text: Option<String>,
}

impl Body {
    /// `content_type` is the value of the response's `Content-Type` header.
    pub fn new(bytes: Vec<u8>, content_type: Option<&str>) -> Self {
        let mime = content_type.and_then(|value| value.parse::<Mime>().ok());
        let text = decode(&bytes, mime.as_ref());
        let media_type = mime.map(|mime| format!("{}/{}", mime.type_, mime.subtype));
        Self { bytes, media_type: media_type.filter(|name| name.len() <= MAX_MEDIA_TYPE), text }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The type that the site gave it, in lower case and without parameters.
    pub fn media_type(&self) -> Option<&str> {
        self.media_type.as_deref()
    }

    /// The text that a browser would show. `None` for an image, an archive and the like.
    pub fn text(&self) -> Option<&str> {
        self.text.as_deref()
    }

    /// The SHA-256 of the bytes, in hex.
    pub fn sha256(&self) -> String {
        hex::encode(Sha256::digest(&self.bytes))
    }

    /// The ending of the file in which it is saved. A page is `txt`, so that no click runs a site's scripts.
    pub fn extension(&self) -> &'static str {
        if self.text.is_some() {
            return "txt";
        }
        match crate::file::extension(&self.bytes, self.media_type().unwrap_or_default()) {
            "txt" => "bin",
            other => other,
        }
    }
}

/// What the `Content-Type` header says that a body is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Html,
    Xml,
    Json,
    OtherText,
    /// `text/plain` or no type, which servers also give to files that they do not know.
    Unlabelled,
    /// A type that is given to text and to other data, such as `application/octet-stream`.
    Unknown,
    Binary,
}

/// The body as text, or `None` if it is not text. The encoding is found in a browser's order: a byte order mark, the
/// `Content-Type` header, the document's own declaration, and last a guess from the bytes.
fn decode(bytes: &[u8], mime: Option<&Mime>) -> Option<String> {
    let format = Format::of(mime);
    if format == Format::Binary {
        return None;
    }
    let by_mark = Encoding::for_bom(bytes).map(|(encoding, _)| encoding);
    let stated = by_mark.or_else(|| charset(mime?)).or_else(|| declared(bytes, format));
    let encoding = stated.unwrap_or_else(|| guess(bytes, format));
    let (text, has_errors) = encoding.decode_with_bom_removal(bytes);
    let is_text = match format {
        Format::Unlabelled => !text.contains(is_binary_data),
        Format::Unknown => !has_errors && !text.contains(is_binary_data),
        _ => true,
    };
    is_text.then(|| text.into_owned())
}

impl Format {
    fn of(mime: Option<&Mime>) -> Self {
        let Some(mime) = mime else { return Self::Unlabelled };
        // In `image/svg+xml`, the suffix names the syntax.
        let syntax = mime.subtype.rsplit('+').next().unwrap_or_default();
        match (mime.type_.as_str(), syntax) {
            ("text", "html") => Self::Html,
            ("text", "plain") => Self::Unlabelled,
            (_, "xml") => Self::Xml,
            (_, "json") => Self::Json,
            ("text", _) | (_, "javascript" | "x-javascript") => Self::OtherText,
            ("image" | "audio" | "video" | "font", _) | (_, "pdf" | "zip" | "gzip") => Self::Binary,
            _ => Self::Unknown,
        }
    }
}

/// The control characters that no text holds, by the MIME Sniffing standard.
fn is_binary_data(character: char) -> bool {
    matches!(character, '\0'..='\x08' | '\x0b' | '\x0e'..='\x1a' | '\x1c'..='\x1f')
}

fn charset(mime: &Mime) -> Option<&'static Encoding> {
    Encoding::for_label_no_replacement(mime.get_parameter("charset")?.as_bytes())
}

/// The encoding that a document names in its own text.
fn declared(bytes: &[u8], format: Format) -> Option<&'static Encoding> {
    let start = &bytes[..bytes.len().min(DECLARATION_WINDOW)];
    let encoding = match format {
        Format::Html | Format::Unlabelled => in_html(start).or_else(|| in_xml(start)),
        Format::Xml => in_xml(start),
        _ => None,
    };
    // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    encoding.map(Encoding::output_encoding)
}

fn in_html(html: &[u8]) -> Option<&'static Encoding> {
    Tokenizer::new(html).flatten().find_map(|token| match token {
        Token::StartTag(tag) if tag.name == b"meta" => in_meta(&tag),
        _ => None,
    })
}

fn in_meta(meta: &StartTag<()>) -> Option<&'static Encoding> {
    let attribute = |name: &str| meta.attributes.get(name.as_bytes()).map(|value| value.as_slice());
    if let Some(label) = attribute("charset") {
        return Encoding::for_label_no_replacement(label);
    }
    if !attribute("http-equiv")?.eq_ignore_ascii_case(b"content-type") {
        return None;
    }
    // Some pages leave the type out of `content`, and the parser needs one.
    let content = String::from_utf8_lossy(attribute("content")?);
    charset(&format!("text/html;{content}").parse().ok()?)
}

fn in_xml(xml: &[u8]) -> Option<&'static Encoding> {
    let Ok(quick_xml::events::Event::Decl(declaration)) = quick_xml::Reader::from_reader(xml).read_event() else {
        return None;
    };
    Encoding::for_label_no_replacement(&declaration.encoding()?.ok()?)
}

fn guess(bytes: &[u8], format: Format) -> &'static Encoding {
    if matches!(format, Format::Json | Format::Xml | Format::Unknown) || str::from_utf8(bytes).is_ok() {
        return UTF_8;
    }
    let end = bytes.len().min(Encoding::ascii_valid_up_to(bytes) + GUESS_WINDOW);
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&bytes[..end], end == bytes.len());
    detector.guess(None, Utf8Detection::Allow)
}

#[cfg(test)]
mod tests {
    use crate::Body;

    fn text(content_type: &str, bytes: &[u8]) -> Option<String> {
        Body::new(bytes.to_vec(), Some(content_type)).text().map(str::to_owned)
    }

    #[test]
    fn text_is_decoded_as_a_browser_decodes_it() {
        let cases: [(&str, &[u8], &str); 16] = [
            ("text/html; charset=ISO-8859-1", b"<p>Gr\xf6\xdfe", "<p>Größe"),
            ("Text/HTML ;Charset=\"latin1\";", b"5 \x80", "5 €"),
            ("text/html; charset=Shift_JIS", b"\x92\x83", "茶"),
            ("text/html; charset=latin1", b"\xef\xbb\xbf\xc3\xb6", "ö"),
            ("text/plain", b"\xff\xfeo\0\xf6\0", "oö"),
            ("application/json; charset=utf-16be", b"\0[\0]", "[]"),
            ("text/html; charset=utf-8", b"<meta charset=koi8-r>\xc3\xb6", ">ö"),
            ("text/html", b"<!-- <meta charset=gbk> --><META CHARSET='koi8-r'>\xde", ">ч"),
            ("text/html", b"<meta content='text/html; charset=koi8-r' http-equiv=Content-Type>\xde", ">ч"),
            ("text/html; charset=nonsense", b"<meta charset=utf-16>\xc3\xb6", ">ö"),
            ("application/rss+xml", b"<?xml version='1.0' encoding='koi8-r'?><a>\xde", ">ч"),
            ("text/html", b"<p>Die Gr\xf6\xdfe der T\xfcr", "Größe der Tür"),
            ("", "Größe".as_bytes(), "Größe"),
            ("application/octet-stream", "[\"ö\"]".as_bytes(), "[\"ö\"]"),
            ("application/json", b"\"\xc3\xb6\xff\"", "\"ö\u{fffd}\""),
            ("image/svg+xml", b"<svg/>", "<svg/>"),
        ];
        for (content_type, bytes, ending) in cases {
            let decoded = text(content_type, bytes).unwrap();
            assert!(decoded.ends_with(ending) && !decoded.starts_with('\u{feff}'), "{content_type}: {decoded}");
        }
    }

    #[test]
    fn other_data_has_no_text() {
        let cases: [(&str, &[u8]); 6] = [
            ("image/png", b"\x89PNG\r\n\x1a\n"),
            ("application/pdf", b"%PDF-1.4"),
            ("application/octet-stream", b"\xf6\xdf"),
            ("application/x-protobuf", b"\x08\x01"),
            ("text/plain; charset=utf-8", b"PK\x03\x04"),
            ("", b"\x1f\x8b\x08\0"),
        ];
        for (content_type, bytes) in cases {
            assert_eq!(text(content_type, bytes), None, "{content_type}");
        }
    }
}
