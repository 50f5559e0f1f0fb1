//! Undoes a body's `Content-Encoding`, within a limit on what each layer unpacks to.

use std::io::Read;

use flate2::bufread::{DeflateDecoder, GzDecoder, ZlibDecoder};
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{FrameDecoder, StreamingDecoder};

use super::MAX_BODY;
use crate::Failure;

/// The most codings on one body. Two happen, when a proxy compresses what an application has compressed.
const MAX_LAYERS: usize = 4;
/// The most gzip members or zstd frames in one layer. Each costs a fresh decoder, even if it is empty.
const MAX_STREAMS: usize = 4096;
/// RFC 9659 allows no larger window for zstd in HTTP.
const MAX_ZSTD_WINDOW: u64 = 8 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// The first seven bits of a brotli stream that asks for a window of up to 1 GiB, which RFC 7932 does not have.
const BROTLI_LARGE_WINDOW: u8 = 0x11;
/// Real codings that no request of ours offers. To ignore one would pass packed bytes off as the page.
const UNSUPPORTED: [&str; 11] =
    ["aes128gcm", "bzip2", "compress", "dcb", "dcz", "exi", "lzma", "pack200-gzip", "sdch", "x-compress", "xz"];

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Coding {
    Gzip,
    Deflate,
    Brotli,
    Zstd,
}

/// Why a layer cannot be unpacked.
enum Fault {
    Broken,
    TooLarge,
    TooManyStreams,
    WindowTooLarge,
}

/// `names` are the items of `Content-Encoding`, in the order in which the server applied them.
pub(super) fn decode(mut body: Vec<u8>, names: &[&[u8]]) -> Result<Vec<u8>, Failure> {
    if body.is_empty() {
        return Ok(body);
    }
    let mut layers = Vec::new();
    for name in names {
        layers.extend(Coding::named(name)?);
    }
    if layers.len() > MAX_LAYERS {
        return Err(Failure::MalformedResponse(format!("it has over {MAX_LAYERS} encodings").into()));
    }
    // A layer can be slow to unpack and yet pack to almost nothing, so those inside another share one limit.
    let mut inner_bytes = 0;
    while let Some(coding) = layers.pop() {
        body = coding.unpack(&body).map_err(|fault| fault.of(coding))?;
        if !layers.is_empty() {
            inner_bytes += body.len();
        }
        if inner_bytes > MAX_BODY {
            return Err(Failure::ResponseTooLarge);
        }
    }
    if body.len() > MAX_BODY {
        return Err(Failure::ResponseTooLarge);
    }
    Ok(body)
}

impl Coding {
    /// `None` for a name such as `identity`, `none` or `UTF-8`, which browsers ignore.
    fn named(name: &[u8]) -> Result<Option<Self>, Failure> {
        if let Some(known) = UNSUPPORTED.iter().find(|known| known.as_bytes().eq_ignore_ascii_case(name)) {
            let why = format!("its encoding is {known}, and only gzip, deflate, brotli and zstd are read");
            return Err(Failure::MalformedResponse(why.into()));
        }
        Ok(match name.to_ascii_lowercase().as_slice() {
            b"gzip" | b"x-gzip" => Some(Self::Gzip),
            b"deflate" => Some(Self::Deflate),
            b"br" => Some(Self::Brotli),
            b"zstd" => Some(Self::Zstd),
            _ => None,
        })
    }

    fn unpack(self, packed: &[u8]) -> Result<Vec<u8>, Fault> {
        match self {
            Self::Gzip => unpack_gzip(packed),
            // The standard asks for zlib's wrapper, and some servers leave it out.
            Self::Deflate => match read_all(ZlibDecoder::new(packed)) {
                Err(Fault::Broken) => read_all(DeflateDecoder::new(packed)),
                outcome => outcome,
            },
            Self::Brotli => match packed {
                [first, ..] if first & 0x7f == BROTLI_LARGE_WINDOW => Err(Fault::WindowTooLarge),
                _ => read_all(brotli::Decompressor::new(packed, 32 << 10)),
            },
            Self::Zstd => unpack_zstd(packed),
        }
    }
}

/// Unpacks every member. As in browsers, what follows the last one is ignored.
fn unpack_gzip(mut packed: &[u8]) -> Result<Vec<u8>, Fault> {
    let mut plain = Vec::new();
    for _ in 0..MAX_STREAMS {
        append(GzDecoder::new(&mut packed), &mut plain)?;
        if !packed.starts_with(&GZIP_MAGIC) {
            return Ok(plain);
        }
    }
    Err(Fault::TooManyStreams)
}

fn unpack_zstd(mut packed: &[u8]) -> Result<Vec<u8>, Fault> {
    let mut plain = Vec::new();
    let mut decoder = FrameDecoder::new();
    decoder.set_max_window_size(MAX_ZSTD_WINDOW);
    for _ in 0..MAX_STREAMS {
        match StreamingDecoder::new_with_decoder(&mut packed, &mut decoder) {
            Ok(frame) => {
                append(frame, &mut plain)?;
                let stated = decoder.get_checksum_from_data();
                if stated.is_some() && stated != decoder.get_calculated_checksum() {
                    return Err(Fault::Broken);
                }
            }
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame { length, .. })) => {
                packed = packed.get(length as usize..).ok_or(Fault::Broken)?;
            }
            Err(FrameDecoderError::WindowSizeTooBig { .. }) => return Err(Fault::WindowTooLarge),
            Err(_) => return Err(Fault::Broken),
        }
        if packed.trim_ascii_start().is_empty() {
            return Ok(plain);
        }
    }
    Err(Fault::TooManyStreams)
}

fn read_all(decoder: impl Read) -> Result<Vec<u8>, Fault> {
    let mut plain = Vec::new();
    append(decoder, &mut plain)?;
    Ok(plain)
}

/// Adds a decoder's output to `plain`, and stops one byte past the limit.
fn append(decoder: impl Read, plain: &mut Vec<u8>) -> Result<(), Fault> {
    let room = MAX_BODY + 1 - plain.len();
    decoder.take(room as u64).read_to_end(plain).map_err(|_| Fault::Broken)?;
    if plain.len() > MAX_BODY {
        return Err(Fault::TooLarge);
    }
    Ok(())
}

impl Fault {
    fn of(self, coding: Coding) -> Failure {
        let why = match self {
            Self::TooLarge => return Failure::ResponseTooLarge,
            Self::Broken => format!("its {coding} encoding is broken"),
            Self::TooManyStreams => format!("its {coding} encoding has over {MAX_STREAMS} streams"),
            Self::WindowTooLarge => format!("its {coding} encoding asks for a larger window than HTTP allows"),
        };
        Failure::MalformedResponse(why.into())
    }
}

#[cfg(test)]
mod tests {
    use flate2::Compression;
    use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};
    use ruzstd::encoding::{CompressionLevel, compress_to_vec};

    use super::*;

    const PAGE: &[u8] = b"<p>Green tea costs 12.50, and black tea costs 12.50 too.</p>";

    fn pack(packing: &str, plain: &[u8]) -> Vec<u8> {
        let mut encoder: Box<dyn Read> = match packing {
            "gzip" => Box::new(GzEncoder::new(plain, Compression::fast())),
            "zlib" => Box::new(ZlibEncoder::new(plain, Compression::fast())),
            "raw" => Box::new(DeflateEncoder::new(plain, Compression::fast())),
            "br" => Box::new(brotli::CompressorReader::new(plain, 4096, 1, 22)),
            _ => return compress_to_vec(plain, CompressionLevel::Fastest),
        };
        let mut packed = Vec::new();
        encoder.read_to_end(&mut packed).unwrap();
        packed
    }

    fn unpack(header: &str, packed: &[u8]) -> Result<Vec<u8>, String> {
        let names = Vec::from_iter(header.split(", ").map(str::as_bytes));
        decode(packed.to_vec(), &names).map_err(|failure| failure.to_string())
    }

    const CODINGS: [(&str, &str); 5] =
        [("gzip", "gzip"), ("deflate", "zlib"), ("deflate", "raw"), ("br", "br"), ("zstd", "zstd")];

    #[test]
    fn each_coding_is_undone_even_before_a_stray_line_break() {
        for (header, packing) in CODINGS {
            let packed = pack(packing, PAGE);
            assert_eq!(unpack(&header.to_uppercase(), &packed).unwrap(), PAGE, "{packing}");
            assert_eq!(unpack(header, &[&packed[..], b"\r\n"].concat()).unwrap(), PAGE, "{packing}");
            assert_eq!(unpack(header, b"").unwrap(), b"");
        }
    }

    #[test]
    fn a_stream_that_is_cut_fails_and_names_its_coding() {
        for (header, packing) in CODINGS {
            let packed = pack(packing, PAGE);
            for end in 1..packed.len() {
                let message = unpack(header, &packed[..end]).expect_err(&format!("{packing} cut at {end}"));
                assert!(message.contains(header), "{message}");
            }
        }
    }

    #[test]
    fn codings_stack_and_names_that_mean_none_are_ignored() {
        for header in ["identity", "none", "UTF-8", "binary, 8bit"] {
            assert_eq!(unpack(header, PAGE).unwrap(), PAGE);
        }
        assert_eq!(unpack("gzip, UTF-8, br", &pack("br", &pack("gzip", PAGE))).unwrap(), PAGE);
        let layered = |count| {
            let packed = (0..count).fold(PAGE.to_vec(), |inner, _| pack("gzip", &inner));
            unpack(&vec!["gzip"; count].join(", "), &packed).is_ok()
        };
        assert_eq!([4, 5].map(layered), [true, false]);
        assert!(unpack("Compress", PAGE).unwrap_err().contains("its encoding is compress"));
    }

    #[test]
    fn the_limit_on_the_unpacked_size_holds_for_each_coding() {
        let zeros = vec![0; MAX_BODY + 1];
        let too_large = Err(Failure::ResponseTooLarge.to_string());
        for (header, packing) in CODINGS {
            let size = |plain| unpack(header, &pack(packing, plain)).map(|body| body.len());
            assert_eq!(size(&zeros[1..]), Ok(MAX_BODY), "{packing}");
            assert_eq!(size(&zeros), too_large, "{packing}");
        }
        assert_eq!(unpack("none", &zeros).map(|body| body.len()), too_large);
    }

    #[test]
    fn the_layers_inside_another_share_the_limit() {
        let padded = |plain: &[u8]| [pack("gzip", plain), vec![0; MAX_BODY / 2]].concat();
        assert_eq!(unpack("gzip, gzip", &pack("gzip", &padded(PAGE))).unwrap(), PAGE);
        let twice_padded = pack("gzip", &padded(&padded(PAGE)));
        assert_eq!(unpack("gzip, gzip, gzip", &twice_padded), Err(Failure::ResponseTooLarge.to_string()));
    }

    #[test]
    fn streams_are_joined_up_to_a_number_and_share_the_limit() {
        for coding in ["gzip", "zstd"] {
            let size = |plain, count| unpack(coding, &pack(coding, plain).repeat(count)).map(|body| body.len());
            assert_eq!(size(b"a", 4096), Ok(4096));
            assert!(size(b"a", 4097).unwrap_err().contains("4096 streams"));
            assert_eq!(size(&[0; 1 << 20], 1000), Err(Failure::ResponseTooLarge.to_string()));
        }
        let skippable_frame = [0x50, 0x2a, 0x4d, 0x18, 1, 0, 0, 0, 7];
        assert_eq!(unpack("zstd", &[&skippable_frame[..], &pack("zstd", PAGE)].concat()).unwrap(), PAGE);
    }

    #[test]
    fn a_window_past_the_standards_limit_and_a_wrong_checksum_are_refused() {
        // One raw block of one byte, under a window of 2 to the power of `log`.
        let frame = |log: u8| [0x28, 0xb5, 0x2f, 0xfd, 0, (log - 10) << 3, 9, 0, 0, b'a'];
        assert_eq!(unpack("zstd", &frame(23)).unwrap(), b"a");
        assert!(unpack("zstd", &frame(24)).unwrap_err().contains("window"));
        assert!(unpack("br", &[0x11, 0x1e, 0, 0]).unwrap_err().contains("window"));

        let mut packed = pack("zstd", PAGE);
        *packed.last_mut().unwrap() ^= 1;
        assert!(unpack("zstd", &packed).unwrap_err().contains("broken"));
    }
}
