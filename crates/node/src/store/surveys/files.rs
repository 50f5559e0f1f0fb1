//! Which files surveys have written their tables to.

use std::path::Path;

use earnest_store::Sql;
use rusqlite::Row;

use crate::{Result, Store};

/// A file as the survey that wrote it last has left it.
#[derive(Debug, Clone)]
pub struct FileRecord {
    pub survey: String,
    /// Its size, or `None` if a write has begun and not ended.
    pub bytes: Option<u64>,
    /// How many rounds it holds, if the last of them is whole.
    pub whole_rounds: Option<u32>,
}

impl Store {
    pub fn survey_file(&self, path: &Path) -> Result<Option<FileRecord>> {
        let read = |row: &Row| {
            Ok(FileRecord {
                survey: row.get("survey")?,
                bytes: row.get("bytes")?,
                whole_rounds: row.get("whole_rounds")?,
            })
        };
        self.database
            .read(|db| Ok(db.one("SELECT * FROM survey_files WHERE path = ?", [path.to_string_lossy()], read)?))
    }

    pub fn set_survey_file(&self, path: &Path, file: &FileRecord) -> Result<()> {
        let values = (path.to_string_lossy(), &file.survey, file.bytes, file.whole_rounds);
        self.run("INSERT OR REPLACE INTO survey_files VALUES (?, ?, ?, ?)", values)
    }
}
