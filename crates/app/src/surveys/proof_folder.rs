//! Each row's proof as a file of its own, so that it can be given away without the others.

use std::collections::HashSet;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::plan::Plan;
use super::rows::proof_of;
use crate::bounties::BatchPage;
use crate::{Answer, BountyId, Error, ErrorCode, Format, Home, Result, Survey, SurveyRow};

/// The digits of a bounty's id in the name of a file that people see in a table.
const SHORT_ID: usize = 16;
const WHOLE_ID: usize = 64;

/// A folder of proofs, each named after its bounty and its position there.
pub(super) struct ProofFolder {
    path: PathBuf,
    /// The folder as a row names it.
    shown_as: PathBuf,
    id_digits: usize,
    format: Format,
    is_batched: bool,
}

impl ProofFolder {
    /// The survey's own folder, or else `prices.proofs` for `prices.csv`. A row names that from the table's folder, so
    /// the two can be moved together.
    pub(super) fn for_a_table(table: &Path, plan: &Plan) -> Self {
        let path = plan.proof_folder.clone().unwrap_or_else(|| {
            if table.extension().is_some_and(|ending| ending == "proofs") {
                table.with_added_extension("proofs")
            } else {
                table.with_extension("proofs")
            }
        });
        let shown_as = table.parent().and_then(|beside| path.strip_prefix(beside).ok()).unwrap_or(&path).to_owned();
        Self { path, shown_as, id_digits: SHORT_ID, format: plan.format, is_batched: plan.is_batched }
    }

    /// The survey's own folder, or else the home's. There a name begins with the whole id, for `bounty forget`.
    pub(super) fn without_a_table(home: &Home, plan: &Plan) -> Self {
        let in_the_home = || std::path::absolute(home.evidence_folder()).unwrap_or_else(|_| home.evidence_folder());
        let id_digits = if plan.proof_folder.is_some() { SHORT_ID } else { WHOLE_ID };
        let path = plan.proof_folder.clone().unwrap_or_else(in_the_home);
        Self { shown_as: path.clone(), path, id_digits, format: plan.format, is_batched: plan.is_batched }
    }

    /// The same folder for rows that are read anywhere.
    pub(super) fn shown_in_full(self) -> Self {
        Self { shown_as: self.path.clone(), ..self }
    }

    /// Refuses a folder whose name a file has taken.
    pub(super) fn check(&self) -> Result<()> {
        if self.path.exists() {
            tempfile::tempfile_in(&self.path).map_err(Error::file(&self.path))?;
        }
        Ok(())
    }

    /// Writes the proof of a proven answer, whole or not at all.
    pub(super) fn save(&self, bounty: BountyId, position: u32, answer: &Answer) -> Result<()> {
        let Some(proof) = proof_of(answer) else { return Ok(()) };
        let file = self.path.join(self.name(bounty, position));
        let draft = file.with_added_extension("new");
        // A page may be private, or from behind a login.
        DirBuilder::new().recursive(true).mode(0o700).create(&self.path).map_err(Error::file(&self.path))?;
        std::fs::write(&draft, proof).and_then(|()| std::fs::rename(&draft, &file)).map_err(Error::file(&file))
    }

    /// Saves those of a round's proofs that are missing, and gives its rows with each `proof` as a file.
    pub(super) async fn rows<'a>(
        self,
        home: &'a Home,
        survey: &'a Survey,
        round: u32,
    ) -> Result<impl Iterator<Item = Result<SurveyRow>> + 'a> {
        let mut missing = home.node()?.store().proven_pages(&survey.survey_id.to_string(), round)?;
        missing.retain(|(bounty, position)| self.locate(*bounty, *position).is_none());
        for (bounty, positions) in missing.into_iter().into_group_map() {
            match self.save_of_bounty(home, bounty, positions.into_iter().collect()).await {
                Err(error) if error.code == ErrorCode::DamagedBounty => tracing::warn!("{error}"),
                saved => saved?,
            }
        }
        Ok(home.rows_from(survey, round, 0, move |_, bounty, position| self.locate(bounty, position)))
    }

    async fn save_of_bounty(&self, home: &Home, bounty: BountyId, positions: HashSet<u32>) -> Result<()> {
        if !self.is_batched {
            return self.save(bounty, 0, &home.bounty(bounty).await?.answer);
        }
        let save_if_missing = |position: usize, page| match page {
            BatchPage::Paid { answer, .. } if positions.contains(&(position as u32)) => {
                self.save(bounty, position as u32, &answer)
            }
            _ => Ok(()),
        };
        home.batch_pages(bounty, save_if_missing).await
    }

    /// The file as a row names it, if it is there.
    fn locate(&self, bounty: BountyId, position: u32) -> Option<String> {
        let name = self.name(bounty, position);
        self.path.join(&name).exists().then(|| self.shown_as.join(name).to_string_lossy().into_owned())
    }

    fn name(&self, bounty: BountyId, position: u32) -> String {
        format!("{bounty:.digits$}.{position}.{}", self.format.extension(), digits = self.id_digits)
    }
}
