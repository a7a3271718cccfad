//! The program's arrays and strings, whose lengths only the engine can work out.

use crate::{Handle, Result, fail};

#[inline(always)]
pub fn not_null<T>(pointer: *const T, name: &'static str) -> Result<()> {
    if pointer.is_null() { Err(fail!(ERR_ARG, "{name} is a null pointer")) } else { Ok(()) }
}

/// How the elements of an [`Array`] are laid out.
pub struct Codec {
    /// Whether they are plain `int`s, which can be read without a call for each.
    pub is_int: bool,
    pub read: unsafe fn(first: *mut u8, index: usize) -> i64,
    pub read_all: unsafe fn(first: *mut u8, len: usize) -> Vec<i64>,
    pub write: unsafe fn(first: *mut u8, index: usize, value: i64),
}

/// An array of numbers or handles, of whatever width the interface gives them.
#[derive(Clone, Copy)]
pub struct Array {
    first: *mut u8,
    codec: &'static Codec,
    pub(crate) name: &'static str,
}

impl Array {
    /// # Safety
    /// `first` is null, or has as many elements as the standard asks of this argument, and the
    /// result goes only to the engine's function for the call.
    #[inline]
    pub unsafe fn new(first: *mut u8, codec: &'static Codec, name: &'static str) -> Self {
        Self { first, codec, name }
    }

    pub(crate) fn iter(self, len: usize) -> Result<impl Iterator<Item = i64>> {
        if len > 0 {
            not_null(self.first, self.name)?;
        }
        // SAFETY: promised to `new`.
        Ok((0..len).map(move |index| unsafe { (self.codec.read)(self.first, index) }))
    }

    /// The first `len` elements, if the array is there and is one of `int`.
    #[inline(always)]
    pub(crate) fn as_ints(&self, len: usize) -> Option<&[i32]> {
        let first = self.first.cast::<i32>();
        // SAFETY: promised to `new`, and the program does not change an argument during the call.
        (self.codec.is_int && !first.is_null() && first.is_aligned())
            .then(|| unsafe { std::slice::from_raw_parts(first, len) })
    }

    pub(crate) fn read(self, len: usize) -> Result<Vec<i64>> {
        // SAFETY: promised to `new`.
        self.iter(len).map(|_| unsafe { (self.codec.read_all)(self.first, len) })
    }

    /// For an array of `int`.
    pub(crate) fn ints(self, len: usize) -> Result<Vec<i32>> {
        Ok(self.iter(len)?.map(|value| value as i32).collect())
    }

    pub(crate) fn handles<T>(self, len: usize) -> Result<impl Iterator<Item = Handle<T>>> {
        Ok(self.iter(len)?.map(|value| Handle::new(value as u32)))
    }

    pub(crate) fn set(self, index: usize, value: i64) -> Result<()> {
        not_null(self.first, self.name)?;
        // SAFETY: promised to `new`.
        unsafe { (self.codec.write)(self.first, index, value) };
        Ok(())
    }

    pub(crate) fn write(self, values: impl IntoIterator<Item = impl Into<i64>>) -> Result<()> {
        values.into_iter().enumerate().try_for_each(|(index, value)| self.set(index, value.into()))
    }
}

/// Room for a string.
pub struct Text {
    first: *mut u8,
    capacity: usize,
    name: &'static str,
}

impl Text {
    /// # Safety
    /// `first` is null, or has room for `capacity` bytes, or for as many as the call says.
    pub unsafe fn new(first: *mut u8, capacity: i32, name: &'static str) -> Self {
        Self { first, capacity: capacity as usize, name }
    }

    /// Leaves room for no more than `len` bytes and the terminator.
    pub(crate) fn at_most(self, len: usize) -> Self {
        Self { capacity: self.capacity.min(len + 1), ..self }
    }

    /// Writes as much of `text` as fits, and returns how much that was.
    pub(crate) fn write(self, text: impl AsRef<[u8]>) -> Result<usize> {
        not_null(self.first, self.name)?;
        let text = text.as_ref();
        let len = text.len().min(self.capacity - 1);
        // SAFETY: `len` is less than the capacity promised to `new`.
        unsafe {
            self.first.copy_from(text.as_ptr(), len);
            self.first.add(len).write(0);
        }
        Ok(len)
    }
}

/// An object's name, as it is kept: of limited length, and without trailing spaces.
pub(crate) fn object_name(given: &[u8]) -> Vec<u8> {
    let len = given.len().min(crate::constants::MAX_OBJECT_NAME as usize - 1);
    given[..len].trim_ascii_end().to_vec()
}
