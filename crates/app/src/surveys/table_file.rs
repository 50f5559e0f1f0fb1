//! A survey's table in a file. The home remembers which files it has written and how large it left them, so it
//! replaces no other, and can tell after a kill whether it may append.

use std::fs::{File, OpenOptions};
use std::path::{Path, PathBuf};

use earnest_node::surveys::FileRecord;
use nostr::Timestamp;
use serde::Serialize;
use tempfile::NamedTempFile;

use super::plan::Plan;
use super::proof_folder::ProofFolder;
use crate::{Error, ErrorCode, Home, Result, Survey, SurveyId, SurveyRow, SurveyTable};

/// A table that has been written.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct SavedTable {
    /// Where it is.
    pub file: PathBuf,
    /// How many rows it has below its header.
    pub rows: u64,
    /// The other survey whose table was in that file.
    pub replaces_table_of: Option<SurveyId>,
}

pub(super) struct TableFile<'a> {
    home: &'a Home,
    path: &'a Path,
    plan: &'a Plan,
}

/// What is at a table's path.
enum Found {
    Nothing,
    /// A table of this home's, as it was left.
    Table(FileRecord),
    /// Somebody else's file, or a table that has been edited.
    Other,
}

impl Home {
    /// Writes all rounds of a survey to a CSV file, with the proofs in a folder beside it. It replaces only a table
    /// that this home has written and that nobody has changed.
    pub async fn export_survey(&self, id: SurveyId, file: &Path) -> Result<SavedTable> {
        let plan = Plan::of(&self.survey_record(id)?)?;
        let path = resolve(file)?;
        let table = TableFile::new(self, &path, &plan);
        let replaces_table_of = table.check(Some(id))?;
        let survey = self.survey(id)?;
        table.rewrite(&survey).await?;
        Ok(SavedTable { file: file.to_owned(), rows: survey.totals.rows, replaces_table_of })
    }

    /// The rows of one round, with each `proof` as a file that this call saves if it is missing. That is beside the
    /// survey's table if it has one, and otherwise in the home's evidence folder.
    pub async fn survey_rows_with_files<'a>(
        &'a self,
        survey: &'a Survey,
        round: u32,
    ) -> Result<impl Iterator<Item = Result<SurveyRow>> + 'a> {
        let plan = Plan::of(&self.survey_record(survey.survey_id)?)?;
        let folder = match plan.table.as_ref().filter(|table| table.exists()) {
            Some(table) => ProofFolder::for_a_table(table, &plan).shown_in_full(),
            None => ProofFolder::without_a_table(self, &plan),
        };
        folder.rows(self, survey, round).await
    }
}

/// The one name of a file that need not exist yet, whichever folder a process runs in.
pub(super) fn resolve(path: &Path) -> Result<PathBuf> {
    if path == Path::new("-") || path.metadata().is_ok_and(|found| !found.is_file()) {
        return Err(Error::usage(format!("a table goes into a file, and {} is not one", path.display())));
    }
    let in_its_folder = |_| {
        let absolute = std::path::absolute(path)?;
        let (folder, name) = absolute.parent().zip(absolute.file_name()).ok_or(std::io::ErrorKind::InvalidFilename)?;
        Ok(folder.canonicalize()?.join(name))
    };
    path.canonicalize().or_else(in_its_folder).map_err(Error::file(path))
}

impl<'a> TableFile<'a> {
    /// `path` comes from [`resolve`].
    pub(super) fn new(home: &'a Home, path: &'a Path, plan: &'a Plan) -> Self {
        Self { home, path, plan }
    }

    /// Refuses a file that cannot or must not be written. Gives the survey other than `own` whose table it holds.
    pub(super) fn check(&self, own: Option<SurveyId>) -> Result<Option<SurveyId>> {
        self.draft()?;
        ProofFolder::for_a_table(self.path, self.plan).check()?;
        let in_the_way = |why: String| Err(Error::new(ErrorCode::File, format!("{} {why}", self.path.display())));
        let holder = match self.look()? {
            Found::Nothing => return Ok(None),
            Found::Table(file) => file.survey.parse()?,
            Found::Other => {
                return in_the_way("is no survey's table, or has been edited. Move it, or name another file".into());
            }
        };
        if Some(holder) == own {
            return Ok(None);
        }
        if self.home.is_survey_running(holder)? {
            return in_the_way(format!("is being written by survey {holder:.8}. Name another file"));
        }
        Ok(Some(holder))
    }

    /// Adds the rounds that the file lacks, or writes it anew. A file that has been edited meanwhile is set aside.
    pub(super) async fn update(&self, id: SurveyId) -> Result<()> {
        let survey = self.home.survey(id)?;
        match self.look()? {
            Found::Table(FileRecord { survey: holder, whole_rounds: Some(rounds), .. }) if holder == id.to_string() => {
                return self.append(&survey, rounds + 1).await;
            }
            Found::Other => self.set_aside()?,
            Found::Nothing | Found::Table(_) => {}
        }
        self.rewrite(&survey).await
    }

    fn look(&self) -> Result<Found> {
        let size = self.path.metadata().map_or(0, |file| file.len());
        Ok(match self.home.node()?.store().survey_file(self.path)? {
            _ if size == 0 => Found::Nothing,
            Some(file) if file.bytes.is_none_or(|bytes| bytes == size) => Found::Table(file),
            _ => Found::Other,
        })
    }

    fn set_aside(&self) -> Result<()> {
        let aside = self.path.with_extension(format!("edited-{}.csv", Timestamp::now()));
        std::fs::rename(self.path, &aside).map_err(Error::file(self.path))?;
        tracing::warn!("{} had been edited, and is now {}", self.path.display(), aside.display());
        Ok(())
    }

    async fn append(&self, survey: &Survey, first_round: u32) -> Result<()> {
        if first_round > survey.rounds {
            return Ok(());
        }
        let file = OpenOptions::new().append(true).open(self.path).map_err(Error::file(self.path))?;
        self.note(survey, None)?;
        self.write_rounds(SurveyTable::continued(survey, &file), survey, first_round).await?;
        self.note(survey, Some(&file))
    }

    async fn rewrite(&self, survey: &Survey) -> Result<()> {
        let draft = self.draft()?;
        let table = SurveyTable::for_a_file(survey, draft.as_file()).map_err(Error::file(self.path))?;
        self.write_rounds(table, survey, 1).await?;
        self.note(survey, None)?;
        let file = draft.persist(self.path).map_err(|failed| Error::file(self.path)(failed.error))?;
        self.note(survey, Some(&file))
    }

    async fn write_rounds(&self, mut table: SurveyTable<&File>, survey: &Survey, first_round: u32) -> Result<()> {
        for round in first_round..=survey.rounds {
            for row in ProofFolder::for_a_table(self.path, self.plan).rows(self.home, survey, round).await? {
                table.write_row(&row?).map_err(Error::file(self.path))?;
            }
        }
        table.flush().map_err(Error::file(self.path))
    }

    /// Remembers the file as `written`, or as being written.
    fn note(&self, survey: &Survey, written: Option<&File>) -> Result<()> {
        let size_on_disk = |file: &File| file.sync_all().and_then(|()| file.metadata()).map(|file| file.len());
        let bytes = written.map(size_on_disk).transpose().map_err(Error::file(self.path))?;
        let whole_rounds = (bytes.is_some() && survey.totals.pending == 0).then_some(survey.rounds);
        let record = FileRecord { survey: survey.survey_id.to_string(), bytes, whole_rounds };
        Ok(self.home.node()?.store().set_survey_file(self.path, &record)?)
    }

    fn draft(&self) -> Result<NamedTempFile> {
        let unwritable = |error: std::io::Error| {
            Error::new(ErrorCode::File, format!("{} cannot be written: {}", self.path.display(), error.kind()))
        };
        NamedTempFile::new_in(self.path.parent().unwrap_or(self.path)).map_err(unwritable)
    }
}
