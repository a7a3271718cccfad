//! Fortran's strings, which are padded with blanks, as C's, which are terminated.

use crate::entries::facts::{is_argv_null, is_argvs_null};
use crate::{Address, read, write};
use std::slice;

/// An input.
pub struct Text(Vec<u8>);

impl Text {
    pub unsafe fn new(first: Address, len: usize) -> Self {
        // SAFETY: the program's word.
        let Self(text) = unsafe { Self::with_indent(first, len) };
        Self(text.into_iter().skip_while(|&byte| byte == b' ').collect())
    }

    /// For a string whose leading blanks count.
    pub unsafe fn with_indent(first: Address, len: usize) -> Self {
        // SAFETY: the program's word. Some compilers give an empty string no address.
        let text = if len == 0 { &[] } else { unsafe { slice::from_raw_parts(first, len) } };
        let end = text.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1);
        Self([&text[..end], b"\0"].concat())
    }

    pub fn address(&mut self) -> Address {
        self.0.as_mut_ptr()
    }
}

/// An output, which is stored when this is dropped, if the call wrote one.
pub struct Room {
    first: Address,
    len: usize,
    copy: Vec<u8>,
}

impl Room {
    /// More than any string of MPI's.
    const ENOUGH: usize = 8200;

    pub unsafe fn new(first: Address, len: usize) -> Self {
        Self { first, len, copy: vec![b' '; Self::ENOUGH] }
    }

    pub fn address(&mut self) -> Address {
        self.copy.as_mut_ptr()
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        if let Some(end) = self.copy.iter().position(|&byte| byte == 0).filter(|_| self.len > 0) {
            self.copy.truncate(end);
            self.copy.resize(self.len, b' ');
            // SAFETY: promised to `new`.
            unsafe { self.first.copy_from(self.copy.as_ptr(), self.len) }
        }
    }
}

/// The room for a string and then its length, both of which count the terminator in C alone.
pub struct Length {
    place: Address,
    given: i32,
    copy: i32,
}

impl Length {
    pub unsafe fn new(place: Address) -> Self {
        // SAFETY: the program's word.
        let given: i32 = unsafe { read(place) };
        let given = given.saturating_add(i32::from(given > 0));
        Self { place, given, copy: given }
    }

    pub fn address(&mut self) -> Address {
        (&raw mut self.copy).cast()
    }
}

impl Drop for Length {
    fn drop(&mut self) {
        if self.copy != self.given {
            // SAFETY: promised to `new`.
            unsafe { write(self.place, self.copy - 1) }
        }
    }
}

/// An array of strings, or of such arrays, which only the root of a spawn has to pass.
#[derive(Default)]
pub struct Words {
    /// Empty for a null pointer.
    pointers: Vec<Address>,
    _texts: Vec<Text>,
    _rows: Vec<Words>,
}

impl Words {
    fn of(texts: impl Iterator<Item = Text>) -> Self {
        let mut texts: Vec<_> = texts.collect();
        let pointers = texts.iter_mut().map(Text::address).chain([Address::default()]).collect();
        Self { pointers, _texts: texts, _rows: Vec::new() }
    }

    /// Strings that are `stride` bytes apart, up to a blank one.
    unsafe fn until_blank(first: Address, len: usize, stride: usize) -> Self {
        // SAFETY: the program's word.
        let texts = (0..).map(|index| unsafe { Text::new(first.add(index * stride), len) });
        Self::of(texts.take_while(|text| text.0.len() > 1))
    }

    pub unsafe fn arguments(first: Address, len: usize, is_root: bool) -> Self {
        match is_root && !is_argv_null(first) {
            // SAFETY: the program's word.
            true => unsafe { Self::until_blank(first, len, len) },
            false => Self::default(),
        }
    }

    pub unsafe fn commands(first: Address, len: usize, count: i32, is_root: bool) -> Self {
        let indices = 0..if is_root { count.max(0) as usize } else { 0 };
        // SAFETY: the program's word.
        Self::of(indices.map(|index| unsafe { Text::new(first.add(index * len), len) }))
    }

    /// The arguments of `count` commands, with the command's number as the first subscript.
    pub unsafe fn table(first: Address, len: usize, count: i32, is_root: bool) -> Self {
        let count = if is_root && !is_argvs_null(first) { count.max(0) as usize } else { 0 };
        // SAFETY: the program's word.
        let row = |index| unsafe { Self::until_blank(first.add(index * len), len, count * len) };
        let mut rows: Vec<_> = (0..count).map(row).collect();
        let pointers = rows.iter_mut().map(Self::address).collect();
        Self { pointers, _texts: Vec::new(), _rows: rows }
    }

    pub fn address(&mut self) -> Address {
        if self.pointers.is_empty() {
            Address::default()
        } else {
            self.pointers.as_mut_ptr().cast()
        }
    }
}
