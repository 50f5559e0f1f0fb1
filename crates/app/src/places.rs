//! The databases from which an Oracle takes a Worker's place: reading them, and fetching free ones into the home.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use chrono::{DateTime, Months, Utc};
use earnest_net::{Address, Limits, Request};
use earnest_node::places::PlaceDatabase;
use serde::Serialize;
use url::Url;

use crate::{Error, ErrorCode, Home, PlaceCoverage, Result, input};

/// The most bytes of a database, packed or not. The largest free ones, of cities, have about half as many.
const MAX_DATABASE: usize = 256 << 20;
const DOWNLOAD_LIMITS: Limits = Limits { time: Duration::from_secs(300), bytes: MAX_DATABASE };
const GZIP_START: [u8; 2] = [0x1f, 0x8b];
const DB_IP: &str = "https://download.db-ip.com/free/";
const DB_IP_CREDIT: &str = "IP Geolocation by DB-IP (https://db-ip.com), under CC BY 4.0";
const CREDIT_FILE: &str = "CREDIT.txt";

/// The databases of places that have been saved in the home.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct SavedPlaces {
    /// Where they are.
    pub files: Vec<PathBuf>,
    /// Whether they give the country of an address, and its network.
    #[serde(flatten)]
    pub coverage: PlaceCoverage,
    /// Whom their licence asks to be named, if they are the default ones.
    pub credit: Option<&'static str>,
}

/// Reads a database of places in MaxMind's format, which may be packed with gzip.
pub fn read_places(file: &Path) -> Result<PlaceDatabase> {
    let unusable = |why| Error::new(ErrorCode::BadPlaces, format!("{}: {why}", file.display()));
    let bytes = unpacked(input::read_bytes(file, MAX_DATABASE)?).map_err(unusable)?;
    PlaceDatabase::read(bytes).map_err(|why| unusable(why.to_string()))
}

impl Home {
    /// Fetches databases of places into the home, for its Oracle to use by default. With no URL they are DB-IP's free
    /// ones of countries and of networks. They replace the earlier ones, but only if all of them come whole.
    pub async fn fetch_places(&self, from: &[Url]) -> Result<SavedPlaces> {
        let mut downloads = Vec::new();
        for url in from {
            downloads.push(self.download_places(std::slice::from_ref(url)).await?);
        }
        if from.is_empty() {
            let now = DateTime::from(std::time::SystemTime::now());
            for kind in ["country", "asn"] {
                downloads.push(self.download_places(&db_ip_urls(kind, now)).await?);
            }
        }
        let credit = from.is_empty().then_some(DB_IP_CREDIT);
        Ok(SavedPlaces {
            coverage: PlaceDatabase::coverage(&Vec::from_iter(downloads.iter().map(|one| one.database.clone()))),
            files: self.save_places(&downloads, credit)?,
            credit,
        })
    }

    /// The databases that [`Self::fetch_places`] has saved, in their order.
    pub(crate) fn fetched_places(&self) -> Result<Vec<PlaceDatabase>> {
        let files = (1..).map(|number| self.places_folder().join(file_name(number))).take_while(|file| file.exists());
        let read = |file: PathBuf| {
            let advise =
                |error: Error| Error::new(error.code, format!("{error}. Run `earnest proof fetch-places` again"));
            read_places(&file).map_err(advise)
        };
        files.map(read).collect()
    }

    /// The credit that came with those databases.
    pub(crate) fn credit_for_fetched_places(&self) -> Option<String> {
        std::fs::read_to_string(self.places_folder().join(CREDIT_FILE)).ok().map(|credit| credit.trim().to_owned())
    }

    fn places_folder(&self) -> PathBuf {
        self.folder().join("places")
    }

    /// Takes a database from the first of these URLs that has one.
    async fn download_places(&self, urls: &[Url]) -> Result<Download> {
        let unusable = |why: String| Error::new(ErrorCode::BadPlaces, format!("no database was saved: {why}"));
        let mut status = 0;
        for url in urls {
            let response = self.net()?.send(Request::get(Address::configured(url.clone())), DOWNLOAD_LIMITS).await;
            let response = response.map_err(|error| Error::new(ErrorCode::Unreachable, error))?;
            if response.is_success() {
                let bytes = unpacked(response.body).map_err(unusable)?;
                let database = PlaceDatabase::read(bytes.clone()).map_err(|why| unusable(why.to_string()))?;
                return Ok(Download { bytes, database });
            }
            status = response.status;
        }
        Err(unusable(format!("the server answered with status {status}")))
    }

    /// Writes a new folder beside the old one and then swaps them, so that an Oracle never reads a mix of the two.
    fn save_places(&self, downloads: &[Download], credit: Option<&str>) -> Result<Vec<PathBuf>> {
        earnest_store::create_private_folder(self.folder())?;
        let folder = self.places_folder();
        let scratch = tempfile::tempdir_in(self.folder()).map_err(Error::file(self.folder()))?;
        let draft = scratch.path().join("new");
        earnest_store::create_private_folder(&draft)?;
        let write = |name: &str, bytes: &[u8]| {
            let mut file = earnest_store::open_private_file(&draft.join(name))?;
            std::io::Write::write_all(&mut file, bytes).and_then(|()| file.sync_all()).map_err(Error::file(&folder))
        };
        let mut files = Vec::new();
        for (number, download) in (1..).zip(downloads) {
            write(&file_name(number), &download.bytes)?;
            files.push(folder.join(file_name(number)));
        }
        if let Some(credit) = credit {
            write(CREDIT_FILE, format!("{credit}\n").as_bytes())?;
        }
        if folder.exists() {
            std::fs::rename(&folder, scratch.path().join("old")).map_err(Error::file(&folder))?;
        }
        std::fs::rename(&draft, &folder).map_err(Error::file(&folder))?;
        Ok(files)
    }
}

struct Download {
    bytes: Vec<u8>,
    database: PlaceDatabase,
}

fn file_name(number: usize) -> String {
    format!("{number}.mmdb")
}

/// DB-IP's file of this month, and then last month's, since a new one comes some time after the month has begun.
fn db_ip_urls(kind: &str, now: DateTime<Utc>) -> [Url; 2] {
    [now, now - Months::new(1)].map(|time| {
        format!("{DB_IP}dbip-{kind}-lite-{}.mmdb.gz", time.format("%Y-%m")).parse().expect("the URL is well formed")
    })
}

fn unpacked(mut bytes: Vec<u8>) -> Result<Vec<u8>, String> {
    if bytes.len() <= MAX_DATABASE && bytes.starts_with(&GZIP_START) {
        let packed = std::mem::take(&mut bytes);
        let mut reader = flate2::read::MultiGzDecoder::new(&packed[..]).take(MAX_DATABASE as u64 + 1);
        reader.read_to_end(&mut bytes).map_err(|_| "its gzip is damaged or cut short")?;
    }
    if bytes.len() > MAX_DATABASE {
        return Err(format!("it is larger than {} MiB", MAX_DATABASE >> 20));
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn last_months_database_stands_in_for_one_that_is_not_out_yet() {
        for (day, months) in [("2027-01-01", ["2027-01", "2026-12"]), ("2027-03-31", ["2027-03", "2027-02"])] {
            let urls = db_ip_urls("asn", format!("{day}T00:00:00Z").parse().unwrap()).map(String::from);
            assert_eq!(
                urls,
                months.map(|month| format!("https://download.db-ip.com/free/dbip-asn-lite-{month}.mmdb.gz"))
            );
        }
    }
}
