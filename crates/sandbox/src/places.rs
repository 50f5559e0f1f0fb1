//! Made-up databases of places, in which addresses of this machine lie in far countries.

use std::net::{IpAddr, Ipv4Addr};

use earnest_node::Node;
use earnest_node::places::PlaceDatabase;
use maxminddb_writer::Database;
use maxminddb_writer::metadata::IpVersion;
use maxminddb_writer::paths::IpAddrWithMask;
use serde::Serialize;

/// In the country `DE` and the network `AS3320`.
pub const IN_GERMANY: IpAddr = IpAddr::V4(Ipv4Addr::new(127, 0, 0, 2));
/// In the country `JP` and the network `AS2516`.
pub const IN_JAPAN: IpAddr = IpAddr::V4(Ipv4Addr::new(127, 0, 0, 3));

/// Whether this machine has those addresses. Linux has all of 127.0.0.0/8, and macOS only the aliases that it is given.
pub(crate) fn are_on_this_machine() -> bool {
    [IN_GERMANY, IN_JAPAN].iter().all(|address| std::net::TcpListener::bind((*address, 0)).is_ok())
}

/// The node as one that dials from this address, if the machine has it.
pub(crate) fn moved_to(address: IpAddr, node: Node) -> anyhow::Result<Node> {
    Ok(if are_on_this_machine() { node.binding(address)? } else { node })
}

/// The sandbox's own database, as an Oracle's options take it.
pub(crate) fn for_an_oracle() -> anyhow::Result<Vec<PlaceDatabase>> {
    Ok(vec![PlaceDatabase::read(made_up()?)?])
}

/// The fields of GeoLite2's two databases in one record, with the types that they have there.
#[derive(Serialize)]
struct Record {
    country: Country,
    autonomous_system_number: u32,
}

#[derive(Serialize)]
struct Country {
    iso_code: &'static str,
}

/// The sandbox's own database, which knows those two addresses and no other.
pub(crate) fn made_up() -> anyhow::Result<Vec<u8>> {
    let record = |country, asn| Record { country: Country { iso_code: country }, autonomous_system_number: asn };
    database_of(&[(IN_GERMANY, record("DE", 3320)), (IN_JAPAN, record("JP", 2516))])
}

/// A file in MaxMind's format with one record for each of these addresses. It is for IPv6 too if one of them is.
pub fn database_of(records: &[(IpAddr, impl Serialize)]) -> anyhow::Result<Vec<u8>> {
    let has_ipv6 = records.iter().any(|(address, _)| address.is_ipv6());
    let mut database = Database::default();
    database.metadata.ip_version = if has_ipv6 { IpVersion::V6 } else { IpVersion::V4 };
    database.metadata.binary_format_major_version = 2;
    database.metadata.database_type = "Earnest-Sandbox".into();
    for (address, record) in records {
        let network = match *address {
            IpAddr::V4(address) if has_ipv6 => IpAddrWithMask::new(address.to_ipv6_compatible().into(), 128),
            IpAddr::V4(_) => IpAddrWithMask::new(*address, 32),
            IpAddr::V6(_) => IpAddrWithMask::new(*address, 128),
        };
        let record = database.insert_value(record)?;
        database.insert_node(network, record);
    }
    Ok(database.write_to(Vec::new())?)
}
