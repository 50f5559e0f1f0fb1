//! A long survey that takes no time to make.

use std::path::Path;

use anyhow::Result;

/// Makes a finished survey's list `rows` long. Its first row is copied, and its last row moves to the end.
pub fn lengthen(home: &Path, id: &str, rows: u64) -> Result<()> {
    let database = rusqlite::Connection::open(home.join("bounties.db"))?;
    let last: u64 =
        database.query_row("SELECT max(number) FROM survey_lists WHERE survey = ?", [id], |row| row.get(0))?;
    let end = rows - 1;
    database.execute_batch(&format!(
        "BEGIN;
        UPDATE survey_lists SET number = {end}, page = {end}, line = line + {end} - {last}
            WHERE survey = '{id}' AND number = {last};
        UPDATE survey_pages SET page = {end} WHERE survey = '{id}' AND page = {last};
        CREATE TEMP TABLE copies AS
            WITH RECURSIVE numbers (n) AS (SELECT {last} UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {end})
            SELECT n FROM numbers;
        INSERT INTO survey_lists SELECT survey, n, line + n, n, url || '?copy=' || n, cells
            FROM survey_lists CROSS JOIN copies WHERE survey = '{id}' AND number = 0;
        INSERT INTO survey_pages SELECT survey, round, n, place, query, position, sats, outcome
            FROM survey_pages CROSS JOIN copies WHERE survey = '{id}' AND page = 0;
        UPDATE survey_tallies SET count = count + ({end} - {last}) * (
            SELECT count(*) FROM survey_pages WHERE survey = '{id}' AND page = 0
        ) WHERE survey = '{id}' AND code = '';
        UPDATE surveys SET plan = json_set(plan, '$.list_rows', {rows}) WHERE id = '{id}';
        COMMIT;"
    ))?;
    Ok(())
}
