//! What an Oracle makes of a database, and of the address that a request comes from.

#![allow(clippy::unwrap_used)]

use std::net::IpAddr;

use axum::http::{HeaderMap, HeaderValue};
use earnest_evidence::PlaceCoverage;
use earnest_node::places::{BadDatabase, Locator, NoPlaces, PlaceDatabase};
use earnest_sandbox::Outside;
use earnest_sandbox::places::database_of;
use serde_json::{Value, json};

const GERMAN: &str = "192.0.2.2";
const JAPANESE: &str = "192.0.2.3";
const PROXY: &str = "192.0.2.9";

fn file_of(records: &[(&str, Value)]) -> Vec<u8> {
    let parse = |(address, record): &(&str, Value)| (address.parse::<IpAddr>().unwrap(), record.clone());
    database_of(&Vec::from_iter(records.iter().map(parse))).unwrap()
}

fn database(records: &[(&str, Value)]) -> PlaceDatabase {
    PlaceDatabase::read(file_of(records)).unwrap()
}

fn look_up(databases: &[PlaceDatabase], address: &str) -> Option<String> {
    PlaceDatabase::look_up(databases, address.parse().unwrap()).map(|place| place.to_string())
}

#[test]
fn each_layout_is_read_and_a_code_that_names_no_country_is_none() {
    let geolite = json!({ "country": { "iso_code": "DE" }, "registered_country": { "iso_code": "US" } });
    let paid = json!({ "country": { "iso_code": "DE" }, "traits": { "autonomous_system_number": 3320 } });
    for (record, place) in [
        (geolite, Some("DE")),
        (json!({ "country_code": "XK" }), Some("XK")),
        (json!({ "country": "Germany", "country_code": "DE" }), Some("DE")),
        (json!({ "autonomous_system_number": 4_200_000_000_u32 }), Some("AS4200000000")),
        (paid, Some("DE, AS3320")),
        (json!({ "registered_country": { "iso_code": "US" } }), None),
        (json!({ "country": { "iso_code": "ZZ" }, "autonomous_system_number": 0 }), None),
    ] {
        let databases = [database(&[(GERMAN, record.clone()), (JAPANESE, json!({ "country_code": "JP" }))])];
        assert_eq!(look_up(&databases, GERMAN).as_deref(), place, "{record}");
    }
}

#[test]
fn each_part_comes_from_the_first_database_that_has_it_however_the_address_is_written() {
    let databases = [
        database(&[(GERMAN, json!({ "country_code": "DE" }))]),
        database(&[(GERMAN, json!({ "country_code": "FR" })), ("2001:db8::1", json!({ "country_code": "NZ" }))]),
        database(&[(GERMAN, json!({ "autonomous_system_number": 3320 }))]),
    ];
    assert_eq!(PlaceDatabase::coverage(&databases[..2]), PlaceCoverage { countries: true, networks: false });
    assert_eq!(PlaceDatabase::coverage(&databases[2..]), PlaceCoverage { countries: false, networks: true });
    assert_eq!(look_up(&databases, GERMAN).unwrap(), "DE, AS3320");
    assert_eq!(look_up(&databases, "::ffff:192.0.2.2").unwrap(), "DE, AS3320");
    assert_eq!(look_up(&databases, "2001:db8::1").unwrap(), "NZ");
    assert_eq!(look_up(&databases, JAPANESE), None);
}

#[test]
fn a_file_that_gives_no_places_is_refused_with_the_cause() {
    let file = file_of(&[(GERMAN, json!({ "country_code": "DE" }))]);
    let mut tar_head = vec![0; 512];
    tar_head[257..262].copy_from_slice(b"ustar");
    for (bytes, cause) in [
        (Vec::new(), BadDatabase::Unreadable),
        (b"1.0.0.0,1.0.0.255,AU\n".to_vec(), BadDatabase::Unreadable),
        (file[..file.len() / 2].to_vec(), BadDatabase::Unreadable),
        ([tar_head, file].concat(), BadDatabase::Archive),
        (file_of(&[(GERMAN, json!({ "is_anonymous": true }))]), BadDatabase::NoPlaces),
    ] {
        assert_eq!(PlaceDatabase::read(bytes).unwrap_err(), cause);
    }
}

fn locator(endpoint: &str, proxies: &[&str]) -> Result<Locator, NoPlaces> {
    let countries = [(GERMAN, "DE"), (JAPANESE, "JP"), (PROXY, "US"), ("2001:db8::1", "NZ")];
    let databases = vec![database(&countries.map(|(address, code)| (address, json!({ "country_code": code }))))];
    Locator::new(databases, proxies.iter().map(|proxy| proxy.parse().unwrap()).collect(), &endpoint.parse().unwrap())
}

fn country(locator: &Locator, peer: &str, forwarded_for: &[&str]) -> Option<String> {
    let mut headers = HeaderMap::new();
    for line in forwarded_for {
        headers.append("x-forwarded-for", HeaderValue::from_bytes(line.as_bytes()).unwrap());
    }
    locator.place_of(peer.parse().unwrap(), &headers).map(|place| place.to_string())
}

#[test]
fn only_the_address_that_a_named_proxy_appended_is_believed() {
    let locator = locator("https://oracle.test", &["192.0.2.8/30"]).unwrap();
    for (lines, place) in [
        (&[GERMAN][..], Some("DE")),
        (&["192.0.2.3, 192.0.2.2"], Some("DE")),
        (&[JAPANESE, GERMAN], Some("DE")),
        (&["ü,192.0.2.2:4711"], Some("DE")),
        (&["[2001:db8::1]:4711"], Some("NZ")),
        (&["2001:db8::1"], Some("NZ")),
        (&["192.0.2.3, 192.0.2.9"], None),
        (&["192.0.2.3, unknown"], None),
        (&[JAPANESE, ""], None),
        (&[], None),
    ] {
        for proxy in [PROXY, "::ffff:192.0.2.9"] {
            assert_eq!(country(&locator, proxy, lines).as_deref(), place, "{lines:?}");
        }
    }
    assert_eq!(country(&locator, JAPANESE, &[GERMAN]), None);
    assert_eq!(country(&locator, JAPANESE, &[]), None, "under https, whoever connects is some proxy");
}

#[test]
fn without_a_proxy_the_connection_counts_unless_it_says_that_it_forwards() {
    let locator = locator("http://127.0.0.1:8080", &[]).unwrap();
    assert_eq!(country(&locator, JAPANESE, &[]).unwrap(), "JP");
    assert_eq!(country(&locator, JAPANESE, &[GERMAN]), None);
}

#[test]
fn an_oracle_that_cannot_see_addresses_tells_no_places() {
    assert_eq!(locator("https://oracle.test", &[]).err(), Some(NoPlaces::UnnamedProxy));
    assert_eq!(locator("http://oracle.onion", &["127.0.0.1/32"]).err(), Some(NoPlaces::Onion));
}

#[test]
#[ignore = "needs scripts/interop"]
fn the_databases_of_ip_location_db_give_the_countries_of_well_known_networks() -> anyhow::Result<()> {
    for name in ["dbip-country", "geo-whois-asn-country"] {
        let read = |ending| {
            let file = Outside::tool(&format!("places/node_modules/@ip-location-db/{name}-mmdb/{name}{ending}.mmdb"))?;
            anyhow::Ok(PlaceDatabase::read(std::fs::read(file)?)?)
        };
        for databases in [vec![read("")?], vec![read("-ipv4")?, read("-ipv6")?]] {
            assert_eq!(PlaceDatabase::coverage(&databases), PlaceCoverage { countries: true, networks: false });
            // Deutsche Telekom's and the University of Tokyo's. They are only looked up.
            for (address, place) in [
                ("79.192.0.1", Some("DE")),
                ("::ffff:79.192.0.1", Some("DE")),
                ("2003:c0::1", Some("DE")),
                ("133.11.0.1", Some("JP")),
                ("127.0.0.1", None),
                ("10.0.0.1", None),
            ] {
                assert_eq!(look_up(&databases, address).as_deref(), place, "{address} in {name}");
            }
        }
    }
    Ok(())
}
