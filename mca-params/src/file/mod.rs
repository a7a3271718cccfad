//! Parameter files: `*.toml` is TOML, and anything else is in Open MPI's syntax.

mod conf;
mod toml;

use crate::{Error, Layer, Settings, Source};
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// Longer files are refused.
pub const MAX_BYTES: usize = 16 << 20;
/// TOML that nests deeper is refused.
pub const MAX_DEPTH: usize = 64;

/// Reads the settings in a file, as part of `layer`.
pub fn read(path: &Path, layer: Layer) -> Result<Settings, Error> {
    let name = path.to_string_lossy();
    let bytes = read_bytes(path).map_err(|why| Origin { path: &name, layer }.error(0, why))?;
    parse(&bytes, &name, layer)
}

/// Any short file that people edit, as plain text: with `\n` line ends, whatever its encoding.
pub fn read_text(path: &Path) -> Result<String, String> {
    Ok(plain_text(&read_bytes(path)?)?)
}

/// Stops just past the limit. The length on disk is not asked for: a pipe or a device has none.
fn read_bytes(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|why| format!("cannot read this file: {why}"))?;
    Ok(bytes)
}

/// Text with `\n` line ends. Invalid sequences become U+FFFD.
fn plain_text(bytes: &[u8]) -> Result<String, &'static str> {
    if bytes.len() > MAX_BYTES {
        return Err("it is over the limit of 16 MiB");
    }
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    if text.contains("\0\0") {
        return Err("it holds NUL bytes, so it is not text; save it as UTF-8");
    }
    // What prints as nothing means nothing: the marks of files that were joined, the NULs between
    // the letters of UTF-16 that has no mark, and the Ctrl-Z with which DOS ends a file.
    let text = text.replace(['\u{feff}', '\0'], "");
    Ok(text.trim_end_matches('\u{1a}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// Like [`read`], for contents that are at hand. `path` chooses the syntax.
pub fn parse(bytes: &[u8], path: &str, layer: Layer) -> Result<Settings, Error> {
    let origin = Origin { path, layer };
    let text = plain_text(bytes).map_err(|why| origin.error(0, why))?;
    let is_toml = Path::new(path).extension().is_some_and(|end| end.eq_ignore_ascii_case("toml"));
    let settings = if is_toml { toml::parse(&text, origin) } else { conf::parse(&text, origin) }?;
    // Bytes of an unknown encoding do no harm in a comment, but a value would be a guess.
    let is_garbled = |text: &str| text.contains(char::REPLACEMENT_CHARACTER);
    let parts = [&settings].into_iter().chain(settings.sections.iter().map(|it| &it.settings));
    let mut values = parts.flat_map(|part| {
        let exports = part.exports.iter().filter_map(|(it, at)| Some((it.value.as_ref()?, at)));
        part.values.iter().map(|it| (&it.value, &it.source)).chain(exports)
    });
    if let Some((_, place)) = values.find(|(value, _)| is_garbled(value)) {
        return Err(Error::at(place.clone(), "a value is not valid text; save the file as UTF-8"));
    }
    drop(values);
    Ok(settings)
}

/// The file being read.
#[derive(Clone, Copy)]
struct Origin<'a> {
    path: &'a str,
    layer: Layer,
}

impl Origin<'_> {
    /// Line 0 is the file as a whole.
    fn line(self, line: usize) -> Source {
        Source::File { layer: self.layer, path: self.path.into(), line }
    }

    fn error(self, line: usize, message: impl Into<String>) -> Error {
        Error::at(self.line(line), message)
    }
}
