//! The files of evidence: listing, reading and saving them. A task's file keeps the safe form of its name, in a folder
//! of the bounty's own, so that it can replace no other file. All other names come from the bounty's id.

use std::path::{Path, PathBuf};

use earnest_evidence::{Examination, Format};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{Answer, BountyId, Error, ErrorCode, Home, PhotoFacts, Result};

/// How the ending of a page's proof begins, in either format.
const PRESENTATION: &str = "presentation.";

/// One file of a version of the evidence.
#[derive(Debug, Serialize, JsonSchema)]
pub struct EvidenceFile {
    /// The path at which the HTTP API serves the file.
    pub href: String,
    /// A name for the file.
    pub name: String,
    /// Its size in bytes.
    pub size: usize,
    /// Whether a browser can show it as an image.
    pub is_image: bool,
    /// For a photo, what its camera signed.
    #[serde(flatten)]
    pub photo: PhotoFacts,
}

/// The content of one file of evidence.
pub struct FileContent<'a> {
    /// How the file's name ends, as in `1.jpg`.
    pub ending: String,
    /// The name that the Worker gave it, made safe and unlike those of the other files.
    pub own_name: Option<String>,
    /// The exact bytes.
    pub bytes: &'a [u8],
}

impl FileContent<'_> {
    /// The media type of an image that browsers show. It goes by the bytes, whatever the Worker said.
    pub fn image_type(&self) -> Option<&'static str> {
        image_type(self.bytes).filter(|_| !self.ending.starts_with(PRESENTATION))
    }
}

pub(crate) fn image_type(bytes: &[u8]) -> Option<&'static str> {
    earnest_evidence::photo::media_type(bytes).filter(|media_type| *media_type != "image/heic")
}

impl Home {
    /// The folder in the home where evidence is saved when the user names no other.
    pub fn evidence_folder(&self) -> PathBuf {
        self.folder().join("evidence")
    }
}

/// Makes a folder for evidence. A caller can find out with this, before it pays, that it could not save the answer.
pub fn create_evidence_folder(folder: &Path) -> Result<()> {
    let unusable = |why| Error::new(ErrorCode::File, format!("{} cannot be used as a folder: {why}", folder.display()));
    std::fs::create_dir_all(folder).map_err(unusable)
}

impl Answer {
    /// Whether any version holds more than a terminal can show.
    pub fn has_files(&self) -> bool {
        self.source.versions.iter().any(|version| version.found.has_files())
    }

    /// One file, by its place in `evidence` and in that version's `files`.
    pub fn file(&self, version: usize, file: usize) -> Result<FileContent<'_>> {
        let version = self.source.versions.get(version);
        let content = version.and_then(|version| contents(&version.found).into_iter().nth(file));
        content.ok_or_else(|| Error::new(ErrorCode::NoSuchFile, "this bounty has no such file"))
    }

    /// Writes every version into `folder`, and lists the paths in this answer. Only what is proven gets the plain name.
    pub fn save(&mut self, folder: &Path) -> Result<()> {
        for (index, version) in self.source.versions.iter().enumerate() {
            let is_proven = self.source.proven().is_some_and(|proven| std::ptr::eq(proven, &version.found));
            let is_all_agreed = is_proven && version.found.proven_body() == self.source.agreed_body();
            let mark = if is_all_agreed { String::new() } else { format!(".by-{:.8}", version.oracles[0].to_hex()) };
            let paths = write(&version.found, &format!("{}{mark}", self.bounty), folder)?;
            if self.evidence[index].agreed {
                self.agreed.files.extend(paths.clone());
            }
            if let Some(in_doubt) = self.versions.get_mut(index) {
                in_doubt.content.files.clone_from(&paths);
            }
            if version.found.evidence.presentation.is_some() {
                self.evidence[index].saved_proof = paths.get(version.found.evidence.files.len()).cloned();
            }
            self.evidence[index].saved = paths;
        }
        Ok(())
    }
}

pub(super) fn files_of(bounty: BountyId, version: usize, found: &Examination) -> Vec<EvidenceFile> {
    let describe = |(index, content): (usize, FileContent)| EvidenceFile {
        href: format!("/api/v1/bounties/{bounty}/files/{version}/{index}"),
        name: content.own_name.clone().unwrap_or_else(|| format!("{bounty:.8}.{}", content.ending)),
        size: content.bytes.len(),
        is_image: content.image_type().is_some(),
        photo: found.photos.get(index).map(PhotoFacts::new).unwrap_or_default(),
    };
    contents(found).into_iter().enumerate().map(describe).collect()
}

/// The attachments, then the presentation, then the body that it proves.
fn contents(found: &Examination) -> Vec<FileContent<'_>> {
    let mut contents = Vec::new();
    for (number, file) in (1..).zip(&found.evidence.files) {
        let own_name = file.safe_name().map(|name| unlike_the_others(name, number, &contents));
        contents.push(FileContent { ending: format!("{number}.{}", file.extension()), own_name, bytes: &file.bytes });
    }
    if let Some(presentation) = &found.evidence.presentation {
        let format = Format::of(presentation).unwrap_or(Format::Tlsnotary);
        contents.push(FileContent {
            ending: format!("{PRESENTATION}{}", format.extension()),
            own_name: None,
            bytes: presentation,
        });
    }
    if let Some(body) = found.proven_body() {
        contents.push(FileContent { ending: body.extension().into(), own_name: None, bytes: body.bytes() });
    }
    contents
}

/// Puts a file's number before a name that is taken. Some file systems do not tell cases apart.
fn unlike_the_others(mut name: String, number: usize, others: &[FileContent]) -> String {
    let taken: Vec<_> = others.iter().filter_map(|other| other.own_name.as_deref()).map(str::to_lowercase).collect();
    while taken.contains(&name.to_lowercase()) {
        name = format!("{number} {name}");
    }
    name
}

fn write(found: &Examination, name: &str, folder: &Path) -> Result<Vec<PathBuf>> {
    create_evidence_folder(folder)?;
    let mut contents = contents(found);
    // A page's notes are not saved, since their file could take the name of its body.
    if let Some(notes) = &found.evidence.notes
        && found.web.is_none()
    {
        contents.push(FileContent { ending: "txt".into(), own_name: None, bytes: notes.as_bytes() });
    }
    let mut paths = Vec::new();
    for FileContent { ending, own_name, bytes } in contents {
        let path = match own_name {
            Some(own_name) => {
                create_evidence_folder(&folder.join(name))?;
                folder.join(name).join(own_name)
            }
            None => folder.join(format!("{name}.{ending}")),
        };
        std::fs::write(&path, bytes).map_err(Error::file(&path))?;
        paths.push(path);
    }
    Ok(paths)
}
