//! The proofs of a survey's report, each checked again and then embedded or written to a folder.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use earnest_evidence::{Target, WebClaim};
use earnest_protocol::Party;
use earnest_protocol::requester::Requester;
use url::Url;

use super::grid::Grid;
use crate::bounties::BatchPage;
use crate::evidence::report::command::verify_command;
use crate::{Answer, BountyId, Error, ErrorCode, Home, Result, Survey, SurveyTable};

/// In base64 this makes a page of some 14 MB, which still fits into an e-mail.
const MAX_EMBEDDED_BYTES: usize = 10 << 20;
const TABLE_FILE: &str = "table.csv";

/// The proofs of the cells that a report shows.
pub(super) struct Proofs {
    pub whereabouts: Whereabouts,
    pub by_row: HashMap<u64, CellProof>,
    /// What one of the bounties asked for. The others differ only in the page and the place.
    pub claim: Option<WebClaim>,
}

/// Where the reader finds the proofs.
pub(super) enum Whereabouts {
    /// In the page, which needs these bytes for each file name.
    Embedded(HashMap<String, Vec<u8>>),
    /// In the folder of this name beside the page.
    Folder(String),
    /// Only at the home's API.
    Api,
}

/// What the page says of one cell's proof.
pub(super) struct CellProof {
    pub file_name: String,
    pub command: String,
    /// The key of the Oracle or the notary that signed it.
    pub witness: String,
    pub has_example_key: bool,
    pub has_login: bool,
}

/// Goes through a round's proofs one bounty at a time, since a batch's evidence is read as a whole.
pub(super) struct Collector<'a> {
    home: &'a Home,
    survey: &'a Survey,
    round: u32,
    /// Where proofs go that the page has no room for, if anywhere.
    folder: Option<PathBuf>,
    shown_rows: HashSet<u64>,
    /// The file of each row whose proof has passed its checks, shown or not.
    file_names: HashMap<u64, String>,
    embedded_bytes: usize,
    proofs: Proofs,
}

/// The numbers and URLs of the rows that a bounty has proven, by their position in it. A page can be listed twice.
type RowsOfBounty = HashMap<u32, Vec<(u64, Url)>>;

impl<'a> Collector<'a> {
    pub(super) async fn collect(
        home: &'a Home,
        survey: &'a Survey,
        round: u32,
        grid: &Grid,
        folder: Option<&Path>,
    ) -> Result<Proofs> {
        let mut collector = Self {
            home,
            survey,
            round,
            folder: folder.map(Path::to_owned),
            shown_rows: grid.rows().map(|row| row.row).collect(),
            file_names: HashMap::new(),
            embedded_bytes: 0,
            proofs: Proofs { whereabouts: Whereabouts::Embedded(HashMap::new()), by_row: HashMap::new(), claim: None },
        };
        if !grid.is_whole() {
            collector.stop_embedding()?;
        }
        for (bounty, rows) in collector.rows_by_bounty()? {
            match collector.add_bounty(bounty, &rows).await {
                Err(error) if error.code == ErrorCode::DamagedBounty => tracing::warn!("{error}"),
                added => added?,
            }
        }
        if let (Whereabouts::Folder(_), Some(folder)) = (&collector.proofs.whereabouts, folder) {
            collector.write_table(&folder.join(TABLE_FILE))?;
        }
        Ok(collector.proofs)
    }

    fn rows_by_bounty(&self) -> Result<BTreeMap<BountyId, RowsOfBounty>> {
        let mut bounties = BTreeMap::<_, RowsOfBounty>::new();
        for row in self.home.survey_rows(self.survey, self.round) {
            let row = row?;
            let is_needed = self.folder.is_some() || self.shown_rows.contains(&row.row);
            if is_needed && let Some((bounty, position)) = row.query_id.zip(row.position) {
                bounties.entry(bounty).or_default().entry(position).or_default().push((row.row, row.url));
            }
        }
        Ok(bounties)
    }

    async fn add_bounty(&mut self, bounty: BountyId, rows: &RowsOfBounty) -> Result<()> {
        let home = self.home;
        let Some(claim) = claim_of(home, bounty)? else { return Ok(()) };
        let is_batched = self.survey.batched;
        let mut add_page = |position: usize, answer: &Answer| {
            let mut rows_of_the_page = rows.get(&(position as u32)).into_iter().flatten();
            rows_of_the_page.try_for_each(|(row, url)| self.add_row(*row, url, &claim, answer))
        };
        if is_batched {
            let add_if_paid = |position, page| match page {
                BatchPage::Paid { answer, .. } => add_page(position, &answer),
                BatchPage::Failed { .. } => Ok(()),
            };
            home.batch_pages(bounty, add_if_paid).await?;
        } else {
            add_page(0, &home.bounty(bounty).await?.answer)?;
        }
        self.proofs.claim = Some(claim);
        Ok(())
    }

    /// Keeps a row's proof, if it passes the checks now.
    fn add_row(&mut self, row: u64, url: &Url, claim: &WebClaim, answer: &Answer) -> Result<()> {
        let Some(proven) = answer.source.proven() else { return Ok(()) };
        let (Some(found), Some(bytes)) = (&proven.web, &proven.evidence.presentation) else { return Ok(()) };
        let extension = found.format.unwrap_or_default().extension();
        let file_name = format!("{:.8}-{}-{row}.{extension}", self.survey.survey_id, self.round);
        self.keep(&file_name, bytes)?;
        self.file_names.insert(row, file_name.clone());
        if self.shown_rows.contains(&row) {
            let notary = found.notary_key.map(|key| key.to_string()).unwrap_or_default();
            let proof = CellProof {
                command: verify_command(&file_name, &claim_at(url, claim), found),
                file_name,
                witness: found.oracle.map_or(notary, |oracle| oracle.to_string()),
                has_example_key: found.notary_key.is_some_and(|key| key.is_well_known()),
                has_login: !found.secret_headers.is_empty(),
            };
            self.proofs.by_row.insert(row, proof);
        }
        Ok(())
    }

    fn keep(&mut self, file_name: &str, bytes: &[u8]) -> Result<()> {
        if let Whereabouts::Embedded(files) = &mut self.proofs.whereabouts {
            files.insert(file_name.into(), bytes.into());
            self.embedded_bytes += bytes.len();
            if self.embedded_bytes > MAX_EMBEDDED_BYTES {
                self.stop_embedding()?;
            }
        } else if let Some(folder) = &self.folder {
            let file = folder.join(file_name);
            std::fs::write(&file, bytes).map_err(Error::file(&file))?;
        }
        Ok(())
    }

    /// Moves the proofs so far out of the page, so that the reader finds all of them in one place.
    fn stop_embedding(&mut self) -> Result<()> {
        let elsewhere = match &self.folder {
            Some(folder) => {
                earnest_store::create_private_folder(folder)?;
                Whereabouts::Folder(folder.file_name().unwrap_or_default().to_string_lossy().into())
            }
            None => Whereabouts::Api,
        };
        if let Whereabouts::Embedded(files) = std::mem::replace(&mut self.proofs.whereabouts, elsewhere) {
            for (file_name, bytes) in files {
                self.keep(&file_name, &bytes)?;
            }
        }
        Ok(())
    }

    /// Writes the whole round, with each `proof` as a file of the table's own folder. The list's other columns may be
    /// private notes, and are left out.
    fn write_table(&self, path: &Path) -> Result<()> {
        let survey = Survey { columns: vec!["url".into()], url_column: 0, ..self.survey.clone() };
        let table = File::create(path).and_then(|file| SurveyTable::for_a_file(&survey, file));
        let mut table = table.map_err(Error::file(path))?;
        for row in self.home.survey_rows(self.survey, self.round) {
            let mut row = row?;
            row.cells = vec![row.url.to_string()];
            row.proof = self.file_names.get(&row.row).cloned();
            table.write_row(&row).map_err(Error::file(path))?;
        }
        table.flush().map_err(Error::file(path))
    }
}

/// What a bounty asked of each of its pages, unless it has been forgotten.
fn claim_of(home: &Home, bounty: BountyId) -> Result<Option<WebClaim>> {
    let page = home.machine::<Requester>(bounty)?.and_then(|requester| requester.known_terms().tlsn_requirements);
    Ok(page.map(|page| WebClaim {
        target: page.known_target().ok(),
        statuses: page.fetch.status,
        conditions: page.conditions,
        from: page.from,
        ..WebClaim::default()
    }))
}

/// A batch's claim for one of its pages.
fn claim_at(url: &Url, claim: &WebClaim) -> WebClaim {
    let target = match &claim.target {
        Some(asked) => Target::new(url.clone(), asked.method(), asked.body().into()),
        None => Target::get(url.clone()),
    };
    WebClaim { target: target.ok(), ..claim.clone() }
}
