//! What a fetch proof says, and its CBOR. The reader knows each field's type, so no file can choose its own nesting.

use std::num::NonZeroU32;

use minicbor::bytes::ByteArray;
use minicbor::encode::{self, Write};
use minicbor::{Decoder, Encode, Encoder};
use url::Url;

use super::cose::{require_encoding, undecodable};
use super::redirect::MAX_URL;
use super::{Endorsement, MAX_REDIRECTS, ProvenHop, ServerHandshake, TlsVersion};
use crate::certificates::MAX_CERTIFICATES;
use crate::http::Closing;
use crate::tlsn::Invalid;
use crate::{Place, Target, credentials, headers};

/// A proof has the lowest version that can hold it, so that one without a place suits every verifier.
const VERSION_WITHOUT_PLACE: u64 = 1;
const VERSION_WITH_PLACE: u64 = 2;
const FIELDS_WITHOUT_PLACE: u64 = 7;
const HOP_FIELDS: u64 = 10;
/// Each secret header takes at least two of the bytes that they may have in all.
const MAX_SECRET_HEADERS: usize = credentials::MAX_BYTES / 2;

pub(super) struct Payload<'a> {
    pub time: u64,
    pub challenge: [u8; 32],
    pub notary_key: [u8; 33],
    pub endorsement: Endorsement,
    pub hops: Vec<ProvenHop<'a>>,
    pub place: Option<Place>,
}

impl Encode<()> for Payload<'_> {
    fn encode<W: Write>(&self, encoder: &mut Encoder<W>, _: &mut ()) -> Result<(), encode::Error<W::Error>> {
        match self.place {
            None => encoder.array(FIELDS_WITHOUT_PLACE)?.u64(VERSION_WITHOUT_PLACE)?,
            Some(_) => encoder.array(FIELDS_WITHOUT_PLACE + 1)?.u64(VERSION_WITH_PLACE)?,
        };
        encoder.u64(self.time)?.bytes(&self.challenge)?;
        encoder.bytes(&self.notary_key)?;
        encoder.bytes(&self.endorsement.oracle.to_bytes())?.bytes(&self.endorsement.signature)?;
        encoder.array(self.hops.len() as u64)?;
        self.hops.iter().try_for_each(|hop| write_hop(encoder, hop))?;
        if let Some(Place { country, asn }) = self.place {
            encoder.array(2)?.encode(country.map(|country| country.to_string()))?.encode(asn)?;
        }
        Ok(())
    }
}

fn write_hop<W: Write>(encoder: &mut Encoder<W>, hop: &ProvenHop<'_>) -> Result<(), encode::Error<W::Error>> {
    encoder.array(HOP_FIELDS)?.str(hop.url.as_str())?.bytes(hop.request)?.encode(hop.secret_headers.as_slice())?;
    encoder.bytes(hop.answer)?.bool(hop.closing == Closing::Proper)?;
    let handshake = &hop.handshake;
    encoder.u16(handshake.version as u16)?.array(handshake.certificates.len() as u64)?;
    for certificate in &handshake.certificates {
        encoder.bytes(certificate)?;
    }
    encoder.bytes(&handshake.signed)?.u16(handshake.scheme)?.bytes(&handshake.signature)?.ok()
}

impl<'a> Payload<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self, Invalid> {
        let payload = Reader(Decoder::new(bytes)).payload()?;
        // This also settles the number of fields in each array, and the spelling of each URL and of the country.
        require_encoding(&payload, bytes)?;
        Ok(payload)
    }
}

struct Reader<'a>(Decoder<'a>);

impl<'a> Reader<'a> {
    fn payload(&mut self) -> Result<Payload<'a>, Invalid> {
        self.read(Decoder::array)?;
        let version = self.read(Decoder::u64)?;
        if ![VERSION_WITHOUT_PLACE, VERSION_WITH_PLACE].contains(&version) {
            return Err(Invalid::Malformed(format!("it is of version {version}, and only 1 and 2 are read").into()));
        }
        Ok(Payload {
            time: self.read(Decoder::u64)?,
            challenge: self.fixed_bytes()?,
            notary_key: self.fixed_bytes()?,
            endorsement: Endorsement { oracle: self.fixed_bytes()?.into(), signature: self.fixed_bytes()? },
            hops: self.list("hops", MAX_REDIRECTS + 1, Self::hop)?,
            place: if version == VERSION_WITH_PLACE { Some(self.place()?) } else { None },
        })
    }

    fn place(&mut self) -> Result<Place, Invalid> {
        self.read(Decoder::array)?;
        let country = self.read(Decoder::decode::<Option<&str>>)?.map(str::parse).transpose();
        let country = country.map_err(|_| Invalid::Malformed("its country is not two letters".into()))?;
        let asn = self.read(Decoder::decode::<Option<NonZeroU32>>)?;
        Place::new(country, asn).ok_or(Invalid::Malformed("its place has neither a country nor a network".into()))
    }

    fn hop(&mut self) -> Result<ProvenHop<'a>, Invalid> {
        self.read(Decoder::array)?;
        Ok(ProvenHop {
            url: self.url()?,
            request: self.read(Decoder::bytes)?,
            secret_headers: self.list("secret headers", MAX_SECRET_HEADERS, Self::header_name)?,
            answer: self.read(Decoder::bytes)?,
            closing: if self.read(Decoder::bool)? { Closing::Proper } else { Closing::Unproven },
            handshake: self.handshake()?,
        })
    }

    fn handshake(&mut self) -> Result<ServerHandshake, Invalid> {
        let version = TlsVersion::from_repr(self.read(Decoder::u16)?);
        let certificate = |reader: &mut Self| Ok(reader.read(Decoder::bytes)?.to_vec().into());
        Ok(ServerHandshake {
            version: version.ok_or(Invalid::Malformed("its TLS version is neither 1.2 nor 1.3".into()))?,
            certificates: self.list("certificates in a chain", MAX_CERTIFICATES, certificate)?,
            signed: self.read(Decoder::bytes)?.to_vec(),
            scheme: self.read(Decoder::u16)?,
            signature: self.read(Decoder::bytes)?.to_vec(),
        })
    }

    fn url(&mut self) -> Result<Url, Invalid> {
        let text = self.read(Decoder::str)?;
        if text.len() > MAX_URL {
            return Err(Invalid::Malformed("a hop's URL is too long".into()));
        }
        let target = text.parse().ok().and_then(|url| Target::get(url).ok());
        let target = target.ok_or(Invalid::Malformed("a hop's URL is not one that can be proven".into()))?;
        Ok(target.url().clone())
    }

    fn header_name(&mut self) -> Result<String, Invalid> {
        let name = self.read(Decoder::str)?;
        if !headers::is_name(name) {
            return Err(Invalid::Malformed("a secret header's name is not a name".into()));
        }
        Ok(name.to_owned())
    }

    fn list<T>(
        &mut self,
        what: &str,
        limit: usize,
        item: impl Fn(&mut Self) -> Result<T, Invalid>,
    ) -> Result<Vec<T>, Invalid> {
        match self.read(Decoder::array)? {
            Some(count) if count <= limit as u64 => (0..count).map(|_| item(self)).collect(),
            _ => Err(Invalid::Malformed(format!("it does not have a stated number of up to {limit} {what}").into())),
        }
    }

    fn fixed_bytes<const LENGTH: usize>(&mut self) -> Result<[u8; LENGTH], Invalid> {
        self.read(Decoder::decode::<ByteArray<LENGTH>>).map(Into::into)
    }

    fn read<T>(
        &mut self,
        field: impl FnOnce(&mut Decoder<'a>) -> Result<T, minicbor::decode::Error>,
    ) -> Result<T, Invalid> {
        field(&mut self.0).map_err(undecodable)
    }
}
