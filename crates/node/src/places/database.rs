//! A file in MaxMind's format, which gives the country or the network of an address.

use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::Arc;

use earnest_evidence::{Country, Place, PlaceCoverage};
use maxminddb::PathElement::{self, Key};
use maxminddb::{LookupResult, Reader, WithinOptions};

/// Where a record has its country: in GeoLite2 and DB-IP, and in ip-location-db. GeoLite2's `registered_country` is
/// left out, as it is where the network's owner is and not the address.
const COUNTRY_FIELDS: [&[PathElement]; 2] = [&[Key("country"), Key("iso_code")], &[Key("country_code")]];
/// Where a record has its network: in all databases of networks alone, and in the paid ones that hold both parts.
const NETWORK_FIELDS: [&[PathElement]; 2] =
    [&[Key("autonomous_system_number")], &[Key("traits"), Key("autonomous_system_number")]];
/// How many records are read to learn what a database holds, since its metadata does not say.
const SAMPLED_RECORDS: usize = 1000;

/// A database of countries, of networks or of both, held in memory. It is cheap to clone.
#[derive(Clone, derive_more::Debug)]
#[debug("PlaceDatabase")]
pub struct PlaceDatabase {
    reader: Arc<Reader<Vec<u8>>>,
    has_countries: bool,
    has_networks: bool,
}

/// Why a file cannot serve as a [`PlaceDatabase`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum BadDatabase {
    #[error("it is not a whole database in MaxMind's format, whose files end in .mmdb")]
    Unreadable,
    #[error("it is a tar archive; take the .mmdb file out of it")]
    Archive,
    #[error("it holds neither countries nor networks in the layout of GeoLite2, DB-IP or ip-location-db")]
    NoPlaces,
}

impl PlaceDatabase {
    pub fn read(file: Vec<u8>) -> Result<Self, BadDatabase> {
        // GeoLite2 comes in one. The reader would find the metadata in it, and take the archive's head for the index.
        if file.get(257..262) == Some(b"ustar") {
            return Err(BadDatabase::Archive);
        }
        let reader = Reader::from_source(file).map_err(|_| BadDatabase::Unreadable)?;
        let mut has_countries = false;
        let mut has_networks = false;
        let records = reader.networks(WithinOptions::default()).map_err(|_| BadDatabase::Unreadable)?;
        for record in records.take(SAMPLED_RECORDS) {
            let record = record.map_err(|_| BadDatabase::Unreadable)?;
            has_countries |= country_in(&record).is_some();
            has_networks |= network_in(&record).is_some();
        }
        if !has_countries && !has_networks {
            return Err(BadDatabase::NoPlaces);
        }
        Ok(Self { reader: reader.into(), has_countries, has_networks })
    }

    /// What the databases hold between them.
    pub fn coverage(databases: &[Self]) -> PlaceCoverage {
        PlaceCoverage {
            countries: databases.iter().any(|database| database.has_countries),
            networks: databases.iter().any(|database| database.has_networks),
        }
    }

    /// What the databases say of an address. Each part comes from the first that has it.
    pub fn look_up(databases: &[Self], address: IpAddr) -> Option<Place> {
        // A socket that listens on `[::]` shows an IPv4 client as `::ffff:a.b.c.d`, which not every database holds.
        let address = address.to_canonical();
        let records = || databases.iter().filter_map(|database| database.reader.lookup(address).ok());
        Place::new(records().find_map(|record| country_in(&record)), records().find_map(|record| network_in(&record)))
    }
}

fn country_in(record: &LookupResult<'_, Vec<u8>>) -> Option<Country> {
    let code: &str = COUNTRY_FIELDS.iter().find_map(|field| record.decode_path(field).ok()?)?;
    code.parse().ok().filter(|country: &Country| country.exists())
}

fn network_in(record: &LookupResult<'_, Vec<u8>>) -> Option<NonZeroU32> {
    // The format has integers of several widths, and its reader turns none into another.
    let number: serde_json::Number = NETWORK_FIELDS.iter().find_map(|field| record.decode_path(field).ok()?)?;
    NonZeroU32::new(number.as_u64()?.try_into().ok()?)
}
