//! A Requester with lists of pages, an Oracle that knows places, and as many Workers as a test starts.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use earnest_sandbox::Sandbox;
use serde_json::Value;
use tokio::process::Child;

use crate::home::*;

/// A row of a table, by the names of its columns.
pub type Row = HashMap<String, String>;

pub struct Surveying {
    pub sandbox: Sandbox,
    pub home: Home,
    pub oracle_key: String,
    funds: u64,
    daemons: Vec<Child>,
}

impl Surveying {
    /// With one Worker.
    pub async fn start(funds: u64) -> Result<Self> {
        let mut world = Self::without_workers(funds).await?;
        world.add_worker(&[]).await?;
        Ok(world)
    }

    pub async fn without_workers(funds: u64) -> Result<Self> {
        let sandbox = Sandbox::start().await?;
        sandbox.wallet("requester", funds).await?;
        let home = Home::empty(&sandbox, "requester");
        let mut world = Self { sandbox, home, oracle_key: String::new(), funds, daemons: Vec::new() };
        world.add_oracle().await?;
        Ok(world)
    }

    /// The Requester, and the Workers that start from now on, trust it too.
    pub async fn add_oracle(&mut self) -> Result<()> {
        let places = self.sandbox.places_file().display().to_string();
        let flags = ["oracle", "--listen", "127.0.0.1:0", "--fee-ppm", "30000", "--places", &places];
        let mut oracle = self.new_home().await?.start(&flags)?;
        self.oracle_key = text(&oracle.until("ready").await?["pubkey"]);
        self.home.json(&["oracles", "trust", &self.oracle_key]).await?;
        self.daemons.push(oracle.unread());
        Ok(())
    }

    pub async fn add_worker(&mut self, flags: &[&str]) -> Result<Home> {
        let home = self.new_home().await?;
        let trusted = std::fs::read_to_string(self.home.path.join("trusted-oracles.txt"))?;
        std::fs::write(home.path.join("trusted-oracles.txt"), trusted)?;
        let mut worker = home.start(&[&["work"], flags].concat())?;
        worker.until("ready").await?;
        self.daemons.push(worker.unread());
        Ok(home)
    }

    async fn new_home(&self) -> Result<Home> {
        let name = format!("daemon {}", self.daemons.len());
        self.sandbox.wallet(&name, 0).await?;
        Ok(Home::empty(&self.sandbox, &name))
    }

    pub fn page(&self, path: &str) -> String {
        self.sandbox.site.page(path).into()
    }

    /// So many different pages that all say the same.
    pub fn prices(&self, count: usize) -> Vec<String> {
        (0..count).map(|number| self.page(&format!("/price?n={number}"))).collect()
    }

    pub fn file(&self, name: &str) -> String {
        self.sandbox.path(name).display().to_string()
    }

    /// Writes a list, and gives its path.
    pub fn list(&self, lines: &[String]) -> Result<String> {
        std::fs::write(self.file("pages.csv"), lines.join("\n"))?;
        Ok(self.file("pages.csv"))
    }

    /// The newest survey.
    pub async fn survey(&self) -> Result<Value> {
        Ok(self.home.json(&["survey", "list"]).await?["surveys"][0].clone())
    }

    /// Checks that the surveys' costs add up to what the wallet has lost, and gives the newest survey.
    pub async fn audit(&self) -> Result<Value> {
        let all = self.home.json(&["survey", "list"]).await?["surveys"].take();
        let cost: u64 = all.as_array().unwrap().iter().map(|survey| survey["cost"]["total"].as_u64().unwrap()).sum();
        // What came back as dust that is not worth its fee counts as spent.
        let [spendable, _dust, reserved] = self.home.balance().await?;
        assert_eq!([spendable, reserved], [self.funds - cost, 0], "{all}");
        Ok(all[0].clone())
    }

    /// Has the first Oracle swap its fees, which otherwise wait for more.
    pub async fn collect_fees(&self) -> Result<()> {
        Home::empty(&self.sandbox, "daemon 0").json(&["wallet", "redeem"]).await.map(drop)
    }

    pub async fn top_up(&mut self, sats: u64) -> Result<()> {
        self.home.json(&["wallet", "topup", &sats.to_string()]).await?;
        self.funds += sats;
        Ok(())
    }

    /// What a proof says, as someone with no home of their own finds it.
    pub async fn verify(&self, proof: &Path, url: &str) -> Result<Value> {
        let stranger = Home::empty(&self.sandbox, "stranger");
        stranger.json(&["proof", "verify", proof.to_str().unwrap(), "--url", url, "--oracle", &self.oracle_key]).await
    }
}

pub fn rows_of(table: &str) -> Result<Vec<Row>> {
    Ok(csv::Reader::from_reader(table.as_bytes()).deserialize().collect::<Result<_, _>>()?)
}

pub fn rows_in(file: &str) -> Result<Vec<Row>> {
    rows_of(&std::fs::read_to_string(file)?)
}

/// These cells of each row, between spaces.
pub fn cells(rows: &[Row], columns: &[&str]) -> Vec<String> {
    let of_row = |row: &Row| columns.iter().map(|column| row[*column].as_str()).collect::<Vec<_>>().join(" ");
    rows.iter().map(|row| of_row(row).trim().to_owned()).collect()
}
