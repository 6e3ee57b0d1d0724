//! What `shape`, `diff` and `replay` share: their input, and the settings in the working directory.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use serde::de::IgnoredAny;

use crate::daemon::Config;
use crate::drift::Settings;
use crate::yaml::Loader;

const LARGEST_RESPONSE: u64 = 256 << 20;

/// A file, or standard input for `-`.
pub(crate) fn open(file: &Path) -> Result<Box<dyn Read>> {
    if file == Path::new("-") {
        return Ok(Box::new(io::stdin().lock()));
    }
    Ok(Box::new(
        File::open(file).with_context(|| cannot_read(file))?,
    ))
}

/// The UTF-8 text in a file that may be gzipped, or start with a byte order mark.
pub(crate) fn decode<'a>(mut input: impl Read + 'a) -> Result<impl Read + 'a> {
    let mut magic = Vec::new();
    (&mut input).take(4).read_to_end(&mut magic)?;
    let is_gzip = magic.starts_with(b"\x1f\x8b");
    let packed = [
        (&b"PK\x03\x04"[..], "zip"),
        (b"\x28\xb5\x2f\xfd", "zstd"),
        (b"\xfd7zX", "xz"),
        (b"BZh9", "bzip2"),
    ];
    if let Some((_, format)) = packed.iter().find(|(start, _)| magic == *start) {
        bail!(
            "it is packed with {format}, and only gzip is read\n  fix: unpack it, or pipe it in with `-` as the file"
        );
    }
    let input = io::Cursor::new(magic).chain(input);
    let unpacked: Box<dyn Read> = if is_gzip {
        Box::new(MultiGzDecoder::new(input))
    } else {
        Box::new(input)
    };
    Ok(DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(unpacked))
}

/// One response.
pub(crate) fn read(file: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    decode(open(file)?)
        .and_then(|text| Ok(text.take(LARGEST_RESPONSE + 1).read_to_end(&mut bytes)?))
        .with_context(|| cannot_read(file))?;
    ensure!(
        bytes.len() as u64 <= LARGEST_RESPONSE,
        "{} is larger than the limit of {} MiB",
        file.display(),
        LARGEST_RESPONSE >> 20
    );
    // A response need not be JSON, but in a file that a person saved it is more often a slip.
    if let Err(cause) = serde_json::from_slice::<IgnoredAny>(&bytes) {
        let file = file.display();
        let _ = writeln!(
            io::stderr(),
            "note: {file} is not JSON ({cause}), so its shape is `text`"
        );
    }
    Ok(bytes)
}

pub(crate) fn cannot_read(file: &Path) -> String {
    format!("cannot read {}", file.display())
}

/// Nothing is stored offline, so the hashes need no secret, and the same input gives the same ids.
pub(crate) fn settings() -> Result<Settings> {
    let mut loader = Loader::new();
    let config = Config::detection_only(Path::new(""), &mut loader);
    Ok(loader.finish(config)?.settings([0; 32]))
}
