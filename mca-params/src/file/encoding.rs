//! Turns a file as people save it into plain text.

/// Text with `\n` line ends and no byte-order mark. Invalid sequences become U+FFFD.
pub(super) fn decode(bytes: &[u8]) -> Result<String, &'static str> {
    let text = match bytes {
        _ if bytes.len() > super::MAX_BYTES => return Err("it is over the limit of 16 MiB"),
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => {
            return Err("it is in UTF-32; save it as UTF-8");
        }
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => String::from_utf8_lossy(bytes).into_owned(),
    };
    if text.contains('\0') {
        return Err("it holds NUL bytes, so it is not text, or mixes UTF-16 with another encoding");
    }
    // Files that were joined have marks in the middle, and DOS ends a file with Ctrl-Z.
    let text = text.trim_end_matches('\u{1a}').replace('\u{feff}', "");
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, &'static str> {
    let (pairs, []) = bytes.as_chunks() else {
        return Err("it starts as UTF-16 but is cut short or mixed; save it as UTF-8");
    };
    Ok(String::from_utf16_lossy(&pairs.iter().copied().map(unit).collect::<Vec<_>>()))
}
