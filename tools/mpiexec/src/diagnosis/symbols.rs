//! From an address in a rank to a function and a source line.

use addr2line::Loader;
use object::{Object, ObjectSegment, ObjectSymbol};
use std::collections::HashMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
pub use tutti_launch_protocol::frame::{Frame, Maps};

/// What is known of a frame.
#[derive(Default)]
pub struct Spot {
    pub function: Option<String>,
    /// As in "solver.c:42".
    pub line: Option<String>,
}

#[derive(Default)]
pub struct Symbols {
    files: HashMap<PathBuf, Option<Image>>,
}

struct Image {
    loader: Loader,
    /// Each segment's offset in the file, its length, and its address.
    segments: Vec<(u64, u64, u64)>,
    /// What symbols cover. In a stripped file the nearest one is often another function's.
    named: Vec<Range<u64>>,
}

impl Image {
    fn load(path: &Path) -> Option<Self> {
        let cache = object::ReadCache::new(fs::File::open(path).ok()?);
        let file = object::File::parse(&cache).ok()?;
        let segments =
            file.segments().map(|it| (it.file_range().0, it.file_range().1, it.address()));
        let symbols = file.symbols().chain(file.dynamic_symbols());
        let named = symbols.map(|it| it.address()..it.address() + it.size()).collect();
        Some(Self { segments: segments.collect(), named, loader: Loader::new(path).ok()? })
    }

    fn look_up(&self, offset: u64) -> Option<Spot> {
        let (start, _, address) =
            self.segments.iter().find(|it| (it.0..it.0 + it.1).contains(&offset))?;
        let address = address + offset - start;
        let is_named = self.named.iter().any(|range| range.contains(&address));
        let name = self.loader.find_symbol(address).filter(|_| is_named);
        let function = name.map(|name| addr2line::demangle_auto(name.into(), None).into_owned());
        let line = self.loader.find_location(address).ok().flatten().and_then(|location| {
            Some(format!("{}:{}", Path::new(location.file?).file_name()?.display(), location.line?))
        });
        Some(Spot { function, line })
    }
}

impl Symbols {
    /// A return address follows its call, so the byte before it is the one to ask about.
    pub fn look_up(&mut self, frame: &Frame, is_return: bool) -> Spot {
        let image =
            self.files.entry(frame.file.clone()).or_insert_with(|| Image::load(&frame.file));
        let offset = frame.offset.saturating_sub(is_return.into());
        image.as_ref().and_then(|image| image.look_up(offset)).unwrap_or_default()
    }

    /// Where a call was made: the first of its callers that has a source line, or else a function.
    pub fn place(&mut self, callers: &[Frame]) -> Option<String> {
        let spots: Vec<_> = callers.iter().map(|frame| self.look_up(frame, true)).collect();
        let function =
            || Some(format!("{} (build with -g for the line)", spots.first()?.function.as_ref()?));
        spots.iter().find_map(|spot| spot.line.clone()).or_else(function)
    }
}
