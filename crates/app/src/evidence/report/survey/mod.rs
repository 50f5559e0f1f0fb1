//! One round of a survey as an HTML page: a table of pages by places, with the proof of each cell.

mod grid;
mod page;
mod proofs;

use std::path::{Path, PathBuf};

use self::grid::Grid;
use self::page::SurveyPage;
use self::proofs::{Collector, Whereabouts};
use crate::{Home, ProofReport, Result, SavedReport, SurveyId};

impl Home {
    /// Reports on a round of a survey, by default the last. If the proofs are too large for the page, it gives the
    /// path of each in the HTTP API.
    pub async fn report_on_survey(&self, id: SurveyId, round: Option<u32>) -> Result<ProofReport> {
        Ok(self.survey_report(id, round, None).await?.0)
    }

    /// Writes the report on a round of a survey to `file`. Proofs that are too large for it go into a folder beside it.
    pub async fn save_report_on_survey(&self, id: SurveyId, round: Option<u32>, file: &Path) -> Result<SavedReport> {
        let (report, folder) = self.survey_report(id, round, Some(file)).await?;
        Ok(SavedReport { folder, ..report.save(file)? })
    }

    /// The report, and the folder beside `file` if it took one.
    async fn survey_report(
        &self,
        id: SurveyId,
        round: Option<u32>,
        file: Option<&Path>,
    ) -> Result<(ProofReport, Option<PathBuf>)> {
        let survey = self.survey(id)?;
        let round = survey.round_or_latest(round)?;
        let grid = Grid::new(&survey, self.survey_rows(&survey, round))?;
        // A name of its own for each round keeps the proofs of other reports out of what is passed on.
        let folder = file.map(|file| file.with_file_name(format!("survey-{id:.8}-round-{round}")));
        let proofs = Collector::collect(self, &survey, round, &grid, folder.as_deref()).await?;
        let has_own_roots = self.config().ca.is_some();
        let report = SurveyPage { survey: &survey, round, grid: &grid, proofs: &proofs, has_own_roots }.into_report();
        let is_folder_used = matches!(proofs.whereabouts, Whereabouts::Folder(_));
        Ok((report, if is_folder_used { folder } else { None }))
    }
}
