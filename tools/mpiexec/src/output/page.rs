//! Joins many streams into one without mixing their lines. No I/O happens here.
//!
//! A line that stays unfinished is a prompt or a progress bar, and is shown. Other streams then wait
//! a while for its end, and only after that is it broken off.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// An unfinished line is shown after this long.
const PROMPT_DELAY: Duration = Duration::from_millis(50);
/// Or after this long, if it was cut off by a full buffer and not by the program.
const OVERFLOW_DELAY: Duration = Duration::from_secs(10);
/// Buffers are a multiple of this.
const BUFFER_BYTES: usize = 4096;
/// How long whole lines wait for another stream's unfinished one.
const LINE_PATIENCE: Duration = Duration::from_secs(1);
/// How long an unfinished line does.
const PROMPT_PATIENCE: Duration = Duration::from_secs(3);
/// Lines are broken rather than hold more than this.
const MOST_HELD: usize = 64 << 20;

/// Tells one stream from the others.
pub type Source = (usize, usize);

#[derive(Default)]
pub struct Page {
    /// Whether it has but one stream, which then never waits.
    is_private: bool,
    /// Whether the last byte was not a newline.
    is_mid_line: bool,
    /// The stream that may go on with that line. Nothing of its own is held.
    open: Option<Source>,
    held: BTreeMap<Source, Held>,
    held_bytes: usize,
}

#[derive(Default)]
struct Held {
    bytes: Vec<u8>,
    /// How many of them are whole lines, and since when there are any.
    whole: Option<(usize, Instant)>,
    /// When the rest is to be shown.
    prompt_due: Option<Instant>,
}

impl Page {
    pub fn new(is_private: bool) -> Self {
        Self { is_private, ..Self::default() }
    }

    /// Takes the stream's next bytes, or its end if there are none. `prefix` starts each line.
    pub fn feed(
        &mut self,
        source: Source,
        (prefix, bytes): (&[u8], &[u8]),
        now: Instant,
        out: &mut Vec<u8>,
    ) {
        if bytes.is_empty() {
            self.open.take_if(|open| *open == source);
            if let Some(held) = self.held.get_mut(&source) {
                let since = held.whole.map_or(now, |(_, since)| since);
                (held.whole, held.prompt_due) = (Some((held.bytes.len(), since)), None);
            }
            return self.release(now, out);
        }
        let mut rest = bytes;
        if self.open == Some(source) {
            let end = memchr::memchr(b'\n', bytes).map(|at| at + 1);
            let line;
            (line, rest) = bytes.split_at(end.unwrap_or(bytes.len()));
            out.extend_from_slice(line);
            if end.is_some() {
                (self.open, self.is_mid_line) = (None, false);
            }
        }
        if !rest.is_empty() {
            let is_cut = bytes.len().is_multiple_of(BUFFER_BYTES) && bytes.contains(&b'\n');
            let delay = match (self.is_private, is_cut) {
                (true, _) => Duration::ZERO,
                (false, true) => OVERFLOW_DELAY,
                (false, false) => PROMPT_DELAY,
            };
            self.held_bytes += self.held.entry(source).or_default().add(prefix, rest, now, delay);
        }
        // Only the stream's own lines are new, and looking at all would cost the square of the job.
        match (self.open, rest.len() < bytes.len() || self.is_private || self.is_full()) {
            (_, true) => self.release(now, out),
            (None, false) => self.show(source, false, out),
            (Some(_), false) => {}
        }
    }

    /// Adds to `out` what has waited long enough.
    pub fn release(&mut self, now: Instant, out: &mut Vec<u8>) {
        let is_full = self.is_full();
        if self.open.is_some() && !is_full && self.next_due().is_none_or(|due| now < due) {
            return;
        }
        let in_order = |page: &Self, time: fn(&Held) -> Option<Instant>| {
            let times = page.held.iter().filter_map(|(&source, held)| Some((time(held)?, source)));
            let mut times: Vec<_> = times.collect();
            times.sort_unstable();
            times
        };
        for (_, source) in in_order(self, |held| held.whole.map(|(_, since)| since)) {
            self.show(source, false, out);
        }
        for (due, source) in in_order(self, |held| held.prompt_due) {
            let patience = if self.open.is_some() { PROMPT_PATIENCE } else { Duration::ZERO };
            if is_full || due + patience <= now {
                self.show(source, true, out);
            }
        }
    }

    /// When [`Self::release`] next has work.
    pub fn next_due(&self) -> Option<Instant> {
        let due = |held: &Held| match self.open {
            None => held.prompt_due,
            Some(_) => {
                let lines = held.whole.map(|(_, since)| since + LINE_PATIENCE);
                lines.into_iter().chain(held.prompt_due.map(|due| due + PROMPT_PATIENCE)).min()
            }
        };
        self.held.values().filter_map(due).min()
    }

    /// Takes no account of `time`, in which the streams were not read.
    pub fn postpone(&mut self, time: Duration) {
        for held in self.held.values_mut() {
            held.whole.iter_mut().for_each(|(_, since)| *since += time);
            held.prompt_due.iter_mut().for_each(|due| *due += time);
        }
    }

    /// Adds to `out` all that is held of the streams that `has_ended` picks.
    pub fn finish(&mut self, has_ended: impl Fn(Source) -> bool, now: Instant, out: &mut Vec<u8>) {
        let sources = self.open.into_iter().chain(self.held.keys().copied());
        for source in sources.filter(|&source| has_ended(source)).collect::<Vec<_>>() {
            self.feed(source, (b"", b""), now, out);
        }
    }

    fn is_full(&self) -> bool {
        self.held_bytes > MOST_HELD
    }

    fn show(&mut self, source: Source, unfinished_too: bool, out: &mut Vec<u8>) {
        let Some(held) = self.held.get_mut(&source) else { return };
        let whole = held.whole.take().map_or(0, |(len, _)| len);
        let len = if unfinished_too { held.bytes.len() } else { whole };
        if len == 0 {
            return;
        }
        out.extend(self.is_mid_line.then_some(b'\n'));
        out.extend_from_slice(&held.bytes[..len]);
        self.is_mid_line = held.bytes[len - 1] != b'\n';
        self.open = (len > whole).then_some(source);
        self.held_bytes -= len;
        held.bytes.drain(..len);
        if held.bytes.is_empty() {
            self.held.remove(&source);
        }
    }
}

impl Held {
    /// Returns by how many bytes it has grown.
    fn add(&mut self, prefix: &[u8], bytes: &[u8], now: Instant, delay: Duration) -> usize {
        let before = self.bytes.len();
        if prefix.is_empty() {
            self.bytes.extend_from_slice(bytes);
        } else {
            for line in bytes.split_inclusive(|&byte| byte == b'\n') {
                if self.bytes.last().is_none_or(|&last| last == b'\n') {
                    self.bytes.extend_from_slice(prefix);
                }
                self.bytes.extend_from_slice(line);
            }
        }
        if let Some(last) = memchr::memrchr(b'\n', &self.bytes[before..]) {
            let since = self.whole.map_or(now, |(_, since)| since);
            (self.whole, self.prompt_due) = (Some((before + last + 1, since)), None);
        }
        if !bytes.ends_with(b"\n") {
            self.prompt_due = self.prompt_due.into_iter().chain([now + delay]).min();
        }
        self.bytes.len() - before
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    /// What has been shown after each step: a time in milliseconds, a stream, and what it writes.
    fn shown(steps: &[(u64, usize, &str)]) -> Vec<String> {
        let (mut page, mut out, start) = (Page::new(false), Vec::new(), Instant::now());
        let step = |&(time, id, text): &(u64, usize, &str)| {
            let now = start + Duration::from_millis(time);
            while let Some(due) = page.next_due().filter(|&due| due <= now) {
                page.release(due, &mut out);
            }
            if !text.is_empty() {
                page.feed((id, 0), (format!("{id}:").as_bytes(), text.as_bytes()), now, &mut out);
            }
            String::from_utf8_lossy(&out).into_owned()
        };
        steps.iter().map(step).collect()
    }

    #[test]
    fn a_prompt_is_shown_and_then_goes_on_at_once() {
        let steps = [(0, 0, "how many?"), (60, 0, ""), (70, 0, "."), (80, 0, "\nok\n")];
        assert_eq!(shown(&steps), ["", "0:how many?", "0:how many?.", "0:how many?.\n0:ok\n"]);
    }

    #[test]
    fn other_lines_wait_for_a_prompt_but_not_for_long() {
        let start = [(0, 0, "a"), (100, 1, "line\n")];
        assert_eq!(shown(&[start[0], start[1], (900, 0, "b\n")])[1..], ["0:a", "0:ab\n1:line\n"]);
        assert_eq!(shown(&[start[0], start[1], (1200, 0, "b\n")])[2], "0:a\n1:line\n0:b\n");
        assert_eq!(
            shown(&[(0, 0, "a"), (0, 1, "b"), (3000, 0, ""), (3100, 0, "")])[2..],
            ["0:a", "0:a\n1:b"]
        );
    }

    #[test]
    fn a_line_that_a_full_buffer_has_cut_is_no_prompt() {
        let block = format!("\n{}", "x".repeat(BUFFER_BYTES - 1));
        assert_eq!(shown(&[(0, 0, &block), (5000, 1, "line\n")])[1], "0:\n1:line\n");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        /// Within a second no line is broken. However long it takes, no byte is lost.
        #[test]
        fn lines_stay_whole_however_they_are_cut(
            pieces in prop::collection::vec((0..3usize, "[ab\n]{1,6}"), 0..40),
            pace in prop::sample::select(&[20, 900][..]),
        ) {
            let (mut page, mut out, mut now) = (Page::new(false), Vec::new(), Instant::now());
            let mut written = [const { String::new() }; 3];
            for (id, piece) in &pieces {
                now += Duration::from_millis(pace);
                page.release(now, &mut out);
                page.feed((*id, 0), (format!("{id}:").as_bytes(), piece.as_bytes()), now, &mut out);
                written[*id] += piece;
            }
            page.finish(|_| true, now, &mut out);
            prop_assert_eq!(page.held_bytes, 0);
            let out = String::from_utf8(out).unwrap();
            for (id, written) in written.iter().enumerate() {
                let tag = format!("{id}:");
                let lines: Vec<_> = out.lines().filter_map(|line| line.strip_prefix(&tag)).collect();
                prop_assert_eq!(lines.concat(), written.replace('\n', ""));
                prop_assert!(pace > 20 || lines.into_iter().eq(written.lines()));
            }
        }
    }
}
