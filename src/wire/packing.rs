//! Undoes a body's `Content-Encoding`.

use std::io::{self, Read};

use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;

/// How a body is packed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Packing {
    Gzip,
    Deflate,
    Brotli,
    Zstd,
    Unknown,
}

impl Packing {
    pub(crate) fn of(headers: &HeaderMap) -> Option<Self> {
        match &*headers
            .get(CONTENT_ENCODING)?
            .as_bytes()
            .to_ascii_lowercase()
        {
            b"" | b"identity" => None,
            b"gzip" | b"x-gzip" => Some(Self::Gzip),
            b"deflate" => Some(Self::Deflate),
            b"br" => Some(Self::Brotli),
            b"zstd" => Some(Self::Zstd),
            _ => Some(Self::Unknown),
        }
    }

    /// Fails with `FileTooLarge` if the result would pass `limit` bytes.
    pub(crate) fn unpack(self, packed: &[u8], limit: usize) -> io::Result<Vec<u8>> {
        let reader: Box<dyn Read> = match self {
            _ if packed.is_empty() => Box::new(packed),
            Self::Gzip => Box::new(MultiGzDecoder::new(packed)),
            Self::Deflate => Box::new(ZlibDecoder::new(packed)),
            Self::Brotli => Box::new(brotli_decompressor::Decompressor::new(packed, 4096)),
            Self::Zstd => {
                Box::new(ruzstd::decoding::StreamingDecoder::new(packed).map_err(io::Error::other)?)
            }
            Self::Unknown => {
                return Err(io::Error::other(
                    "its Content-Encoding is not gzip, deflate, br or zstd",
                ));
            }
        };
        let mut plain = Vec::new();
        if reader.take(limit as u64 + 1).read_to_end(&mut plain)? > limit {
            let problem = format!("it is over {} MiB", limit >> 20);
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, problem));
        }
        Ok(plain)
    }
}
