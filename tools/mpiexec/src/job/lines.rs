//! Joins many streams into one without mixing their lines. No I/O happens here.

/// A line is given up on, and passed on in pieces, beyond this length.
const LONGEST_LINE: usize = 16 << 20;

/// One rank's stream, holding the line that it has not finished.
pub struct Lines {
    /// Tells it from the other streams of its [`Page`].
    id: usize,
    tag: Vec<u8>,
    unfinished: Vec<u8>,
}

/// What streams are joined onto.
#[derive(Default)]
pub struct Page {
    /// The stream whose line has been left open.
    open_line: Option<usize>,
}

impl Page {
    /// Ends the line that is open, if any.
    pub fn close_line(&mut self, out: &mut Vec<u8>) {
        if self.open_line.take().is_some() {
            out.push(b'\n');
        }
    }
}

impl Lines {
    pub fn new(id: usize, tag: String) -> Self {
        Self { id, tag: tag.into(), unfinished: Vec::new() }
    }

    pub fn has_unfinished(&self) -> bool {
        !self.unfinished.is_empty()
    }

    /// Adds to `out` the lines that `bytes` completes.
    pub fn feed(&mut self, bytes: &[u8], page: &mut Page, out: &mut Vec<u8>) {
        let whole = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        if whole > 0 || self.unfinished.len() > LONGEST_LINE {
            self.flush(page, out);
            self.write(&bytes[..whole], page, out);
        }
        self.unfinished.extend_from_slice(&bytes[whole..]);
    }

    /// Adds to `out` the unfinished line too.
    pub fn flush(&mut self, page: &mut Page, out: &mut Vec<u8>) {
        let unfinished = std::mem::take(&mut self.unfinished);
        self.write(&unfinished, page, out);
    }

    fn write(&self, bytes: &[u8], page: &mut Page, out: &mut Vec<u8>) {
        for line in bytes.split_inclusive(|&byte| byte == b'\n') {
            if page.open_line != Some(self.id) {
                page.close_line(out);
                out.extend_from_slice(&self.tag);
            }
            out.extend_from_slice(line);
            page.open_line = (!line.ends_with(b"\n")).then_some(self.id);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn lines_stay_whole_however_they_are_cut(
            pieces in prop::collection::vec((0..3usize, "[ab\n]{0,6}"), 0..40),
        ) {
            let mut streams = [0, 1, 2].map(|id| Lines::new(id, format!("{id}:")));
            let (mut page, mut out) = (Page::default(), Vec::new());
            let mut written = [const { String::new() }; 3];
            for (id, piece) in &pieces {
                streams[*id].feed(piece.as_bytes(), &mut page, &mut out);
                written[*id] += piece;
            }
            streams.iter_mut().for_each(|stream| stream.flush(&mut page, &mut out));
            let out = String::from_utf8(out).unwrap();
            for (id, written) in written.iter().enumerate() {
                let tag = format!("{id}:");
                let lines: Vec<_> = out.lines().filter_map(|line| line.strip_prefix(&tag)).collect();
                prop_assert_eq!(lines, written.lines().collect::<Vec<_>>());
            }
        }
    }
}
