//! The pages of one round that a report has room for.

use itertools::Itertools;

use crate::{ComparedPage, PageFinding, Result, RowState, Survey, SurveyRow};

/// A browser takes long to lay out more.
const MAX_SHOWN_CELLS: usize = 3000;

/// The pages that a report shows, and counts over all pages of the round.
#[derive(Default)]
pub(super) struct Grid {
    /// In the list's order. If there are too many, those are kept that most need a look.
    pub pages: Vec<ComparedPage>,
    pub all_pages: usize,
    pub differing_pages: usize,
    pub proven_cells: usize,
    pub failed_cells: usize,
    pub pending_cells: usize,
}

impl Grid {
    /// Reads a round's rows once, and holds only about as many as it will show.
    pub(super) fn new(survey: &Survey, rows: impl Iterator<Item = Result<SurveyRow>>) -> Result<Self> {
        let places = survey.rows_of_a_page();
        let most_pages = MAX_SHOWN_CELLS.div_ceil(places);
        let mut grid = Self::default();
        for rows_of_a_page in &rows.chunks(places) {
            grid.add(ComparedPage::new(survey, rows_of_a_page.try_collect()?));
            if grid.pages.len() >= 2 * most_pages {
                grid.keep_the_most_notable(most_pages);
            }
        }
        grid.keep_the_most_notable(most_pages);
        grid.pages.sort_by_key(|page| page.line);
        Ok(grid)
    }

    pub(super) fn is_whole(&self) -> bool {
        self.pages.len() == self.all_pages
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = &SurveyRow> {
        self.pages.iter().flat_map(|page| &page.cells).map(|cell| &cell.row)
    }

    fn add(&mut self, page: ComparedPage) {
        self.all_pages += 1;
        self.differing_pages += usize::from(page.finding == PageFinding::Differs);
        for cell in &page.cells {
            match cell.row.state {
                RowState::Proven => self.proven_cells += 1,
                RowState::Failed => self.failed_cells += 1,
                RowState::Pending => self.pending_cells += 1,
            }
        }
        self.pages.push(page);
    }

    fn keep_the_most_notable(&mut self, count: usize) {
        self.pages.sort_by_key(|page| (page.finding, page.line));
        self.pages.truncate(count);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Aspect;
    use crate::surveys::samples::{failed, proven, survey};

    fn marks(picks: &[&str], rows: Vec<SurveyRow>) -> (PageFinding, Vec<Vec<Aspect>>) {
        let survey = survey(&["url"], picks, &["DE", "BR", "JP"][..rows.len()]);
        let page = Grid::new(&survey, rows.into_iter().map(Ok)).unwrap().pages.remove(0);
        (page.finding, page.cells.into_iter().map(|cell| cell.odd).collect())
    }

    fn priced(price: &str, body: &str) -> SurveyRow {
        let mut row = proven(1, None, &[("name", "Tea"), ("price", price)]);
        row.outcome.body_sha256 = Some(body.into());
        row
    }

    #[test]
    fn with_picks_the_values_that_stand_apart_are_marked_and_bodies_are_not() {
        let picks = ["name", "price"];
        let price = || vec![Aspect::Pick("price".into())];
        assert_eq!(marks(&picks, vec![priced("1", "a"), priced("1", "b")]), (PageFinding::Nothing, vec![vec![]; 2]));
        assert_eq!(marks(&picks, vec![priced("1", "a"), priced("2", "a")]), (PageFinding::Differs, vec![price(); 2]));
        let one_of_three = vec![priced("1", "a"), priced("2", "a"), priced("1", "a")];
        assert_eq!(marks(&picks, one_of_three).1, [vec![], price(), vec![]]);
    }

    #[test]
    fn without_picks_the_status_and_the_body_are_compared() {
        let mut blocked = priced("1", "a");
        blocked.outcome.status = Some(451);
        let rows = vec![priced("1", "a"), priced("1", "b"), blocked];
        assert_eq!(marks(&[], rows), (PageFinding::Differs, vec![vec![], vec![Aspect::Body], vec![Aspect::Status]]));
    }

    #[test]
    fn a_failure_is_no_proven_difference() {
        let rows = vec![priced("1", "a"), failed(2, None, "no_quote")];
        assert_eq!(marks(&["price"], rows), (PageFinding::PartlyFailed, vec![vec![]; 2]));
    }

    #[test]
    fn limit_a_large_round_is_counted_whole_and_shows_its_notable_pages() {
        let row = |line: u64, is_second: bool| match (line, is_second) {
            (9000, true) => SurveyRow { line, ..priced("2", "a") },
            (8000, _) => SurveyRow { line, ..failed(1, None, "bad_status") },
            _ => SurveyRow { line, ..priced("1", "a") },
        };
        let rows = (1..=10_000).flat_map(|line| [Ok(row(line, false)), Ok(row(line, true))]);
        let grid = Grid::new(&survey(&["url"], &["price"], &["DE", "BR"]), rows).unwrap();
        assert_eq!(
            [grid.all_pages, grid.differing_pages, grid.proven_cells, grid.failed_cells],
            [10_000, 1, 19_998, 2]
        );
        let lines = grid.pages.iter().map(|page| page.line).collect_vec();
        assert_eq!(lines, (1..=1498).chain([8000, 9000]).collect_vec());
    }
}
