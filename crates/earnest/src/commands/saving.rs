//! Writing evidence to files. Their names come from the query id, so nobody else's text reaches a path.

use std::path::{Path, PathBuf};

use earnest_evidence::Examination;

use crate::failure::Failure;

pub fn prepare(folder: &Path) -> Result<(), Failure> {
    std::fs::create_dir_all(folder)
        .map_err(|error| Failure::new("file", format!("{} cannot be used as a folder: {error}", folder.display())))
}

pub fn save(found: &Examination, name: &str, folder: &Path) -> Result<Vec<PathBuf>, Failure> {
    let evidence = &found.evidence;
    let presentation = evidence.presentation.as_deref().map(|bytes| ("presentation.tlsn".to_owned(), bytes));
    let files =
        (1..).zip(&evidence.files).map(|(number, file)| (format!("{number}.{}", file.extension()), &file.bytes[..]));
    let body = found.proven_body().map(|body| (body.extension().to_owned(), body.bytes()));
    let notes = match &evidence.notes {
        Some(notes) if found.web.is_none() => Some(("txt".to_owned(), notes.as_bytes())),
        _ => None,
    };
    let write = |(ending, bytes)| {
        let path = folder.join(format!("{name}.{ending}"));
        std::fs::write(&path, bytes).map_err(Failure::file(&path)).map(|()| path)
    };
    prepare(folder)?;
    presentation.into_iter().chain(files).chain(body).chain(notes).map(write).collect()
}
