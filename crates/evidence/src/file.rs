//! A file that a stranger has sent, and the name under which it is safe to show and to save.

/// A name's part before its ending is cut to this, so that a result with eight names still fits into an event.
const MOST_STEM_BYTES: usize = 120;

/// What may go by its usual extension. Any other file is `bin`, so that a stranger's cannot be run by a click. The office
/// formats are those that hold no macros.
const MEDIA_TYPES: &[(&str, &str)] = &[
    ("jpg", "image/jpeg"),
    ("jpeg", "image/jpeg"),
    ("png", "image/png"),
    ("webp", "image/webp"),
    ("heic", "image/heic"),
    ("avif", "image/avif"),
    ("gif", "image/gif"),
    ("pdf", "application/pdf"),
    ("txt", "text/plain"),
    ("md", "text/markdown"),
    ("csv", "text/csv"),
    ("json", "application/json"),
    ("gpx", "application/gpx+xml"),
    ("docx", "application/vnd.openxmlformats-officedocument.wordprocessingml.document"),
    ("xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
    ("pptx", "application/vnd.openxmlformats-officedocument.presentationml.presentation"),
    ("mp3", "audio/mpeg"),
    ("m4a", "audio/mp4"),
    ("ogg", "audio/ogg"),
    ("wav", "audio/wav"),
    ("mp4", "video/mp4"),
    ("mov", "video/quicktime"),
    ("webm", "video/webm"),
    ("zip", "application/zip"),
];

/// One file of a Worker's evidence.
#[derive(Clone, PartialEq, Eq)]
pub struct File {
    /// What the Worker calls it. It may be any text, so only [`Self::safe_name`] may reach a path or a screen.
    pub name: Option<String>,
    pub media_type: String,
    pub bytes: Vec<u8>,
}

impl File {
    /// A file with no name, whose media type is that of its bytes if it is an image, and else that of the extension.
    pub fn new(bytes: Vec<u8>, extension: &str) -> Self {
        let by_name = media_type_of(extension).unwrap_or("application/octet-stream");
        Self { name: None, media_type: crate::photo::media_type(&bytes).unwrap_or(by_name).into(), bytes }
    }

    /// The same file under the safe form of this name.
    pub fn named(self, name: &str) -> Self {
        Self { name: safe_name(name, self.extension()), ..self }
    }

    pub fn extension(&self) -> &'static str {
        extension(&self.bytes, &self.media_type)
    }

    /// Its name with no folder, nothing hidden, and an ending that fits its type. `None` if nothing of it is left.
    pub fn safe_name(&self) -> Option<String> {
        safe_name(self.name.as_deref()?, self.extension())
    }
}

/// The ending for a stranger's file: an image's by its bytes, and any other's by the type that it is said to have.
pub(crate) fn extension(bytes: &[u8], said_type: &str) -> &'static str {
    extension_of(crate::photo::media_type(bytes).unwrap_or(said_type))
}

/// The usual ending of a media type, or `bin` if that type is not known to be harmless.
pub fn extension_of(media_type: &str) -> &'static str {
    MEDIA_TYPES.iter().find(|(_, known)| *known == media_type).map_or("bin", |(extension, _)| extension)
}

fn media_type_of(extension: &str) -> Option<&'static str> {
    MEDIA_TYPES.iter().find(|(known, _)| known.eq_ignore_ascii_case(extension)).map(|(_, media_type)| *media_type)
}

/// Keeps the name's own ending if that means the same as `extension`, and else adds `extension` after it.
fn safe_name(name: &str, extension: &str) -> Option<String> {
    let name = name.rsplit(['/', '\\']).next()?;
    let fits = |ending: &str| ending == extension || media_type_of(ending).map(extension_of) == Some(extension);
    let (stem, ending) = match name.rsplit_once('.') {
        Some((stem, ending)) if fits(ending) => (stem, ending),
        _ => (name, extension),
    };
    let plain: String = stem.chars().map(|c| if is_plain(c) { c } else { '_' }).collect();
    // A leading dot hides a file, and a leading dash makes it a flag.
    let plain = plain.trim_start_matches(['.', '-', ' ']);
    let stem = plain[..plain.floor_char_boundary(MOST_STEM_BYTES)].trim_end_matches(['.', ' ']);
    (!stem.is_empty()).then(|| format!("{stem}.{ending}"))
}

fn is_plain(c: char) -> bool {
    // macOS writes an accent apart from its letter.
    let is_an_accent = matches!(c, '\u{300}'..='\u{36f}');
    c.is_alphanumeric() || is_an_accent || " .,-_+()".contains(c)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn received(name: &str, said_to_be: &str) -> Option<String> {
        File { name: Some(name.into()), ..File::new(b"text".to_vec(), said_to_be) }.safe_name()
    }

    #[test]
    fn a_plain_name_is_kept() {
        for name in ["Report.docx", "Prices (May), v1.2.XLSX", "Cafe\u{301} Köln.pdf", "時刻表.txt", "dump.bin"] {
            assert_eq!(received(name, name.rsplit('.').next().unwrap()).as_deref(), Some(name));
        }
    }

    #[test]
    fn a_name_cannot_leave_its_folder_hide_or_be_run() {
        for (name, said_to_be, safe) in [
            ("../../.bashrc", "", "bashrc.bin"),
            ("C:\\Users\\me\\Report.docx", "docx", "Report.docx"),
            ("setup.exe", "exe", "setup.exe.bin"),
            ("setup.exe", "pdf", "setup.exe.pdf"),
            ("page.html", "html", "page.html.bin"),
            ("Report\u{202e}fdp.txt", "txt", "Report_fdp.txt"),
            ("-rf $(x)\"\r\n\0.txt", "txt", "rf _(x)____.txt"),
        ] {
            assert_eq!(received(name, said_to_be).as_deref(), Some(safe));
        }
        for name in ["", "..", "folder/", " .txt"] {
            assert_eq!(received(name, "txt"), None, "{name}");
        }
        assert_eq!(received(&format!("a{}.txt", "時".repeat(999)), "txt"), Some(format!("a{}.txt", "時".repeat(39))));
    }
}
