//! Attributes, which are integers in Fortran and pointers in C.
//!
//! C gets a pointer to a value that Fortran set, and Fortran gets the address that C set. So a
//! Fortran value lives in a cell, and is known by the cell's address.

use crate::entries::facts::{ERR_KEYVAL, KEYS, WIN_BASE, WIN_SIZE};
use crate::handle::Handle;
use crate::{Address, lock, read, write};
use std::collections::BTreeMap;
use std::mem::transmute;
use std::sync::Mutex;

/// Each cell by its address, with the key that it was made for.
static CELLS: Mutex<BTreeMap<usize, (i32, Box<isize>)>> = Mutex::new(BTreeMap::new());
/// The keys that Fortran made. An entry stays until its number is used again.
static CALLBACKS: Mutex<BTreeMap<i32, Callbacks>> = Mutex::new(BTreeMap::new());

/// A narrow callback reads and writes the lower halves of these values.
#[derive(Clone, Copy)]
struct Callbacks {
    copy: extern "C" fn(&i32, &i32, &mut isize, &mut isize, &mut isize, &mut i32, &mut i32),
    delete: extern "C" fn(&i32, &i32, &mut isize, &mut isize, &mut i32),
    state: isize,
    is_narrow: bool,
}

/// A variable of the program's, which is an `INTEGER` in MPI-1's calls.
#[derive(Clone, Copy)]
pub struct Place {
    address: Address,
    is_narrow: bool,
}

impl Place {
    pub unsafe fn new(address: Address, is_narrow: bool) -> Self {
        Self { address, is_narrow }
    }

    fn get(self) -> isize {
        // SAFETY: promised to `new`.
        unsafe {
            if self.is_narrow { read::<i32>(self.address) as isize } else { read(self.address) }
        }
    }

    fn set(self, value: isize) {
        // SAFETY: promised to `new`.
        unsafe {
            if self.is_narrow {
                write(self.address, value as i32)
            } else {
                write(self.address, value)
            }
        }
    }
}

/// C's number for a key.
pub fn key(key: i32) -> i32 {
    KEYS.iter().find(|predefined| predefined.0 == key).map_or(key, |predefined| predefined.1)
}

fn new_cell(key: i32, value: isize) -> Address {
    let mut cell = Box::new(value);
    let address = (&raw mut *cell).cast::<u8>();
    lock(&CELLS).insert(address.addr(), (key, cell));
    address
}

fn value_of(pointer: Address) -> isize {
    lock(&CELLS).get(&pointer.addr()).map_or(pointer.addr() as isize, |cell| *cell.1)
}

/// What C is to keep for a value.
pub fn store(value: Place, key: i32) -> Address {
    new_cell(key, value.get())
}

/// C's answer, which is stored when this is dropped.
pub struct Found {
    place: Place,
    key: i32,
    flag: Address,
    pointer: Address,
}

impl Found {
    pub unsafe fn new(place: Place, fortran_key: i32, flag: Address) -> Self {
        // SAFETY: the program's word. A call that fails leaves it alone.
        unsafe { write(flag, 0_i32) };
        Self { place, key: key(fortran_key), flag, pointer: Address::default() }
    }

    pub fn address(&mut self) -> Address {
        (&raw mut self.pointer).cast()
    }
}

impl Drop for Found {
    fn drop(&mut self) {
        // SAFETY: promised to `new`; each predefined attribute points to what the standard says.
        self.place.set(unsafe {
            match self.key {
                _ if read::<i32>(self.flag) == 0 => return,
                WIN_BASE => self.pointer.addr() as isize,
                WIN_SIZE => read(self.pointer),
                key if KEYS.iter().any(|it| it.1 == key) => read::<i32>(self.pointer) as isize,
                _ => value_of(self.pointer),
            }
        });
    }
}

/// Remembers the callbacks of a key that was made with [`copy`] and [`delete`].
#[allow(clippy::missing_transmute_annotations, reason = "the fields give the types")]
pub unsafe fn adopt(key: i32, copy: Address, delete: Address, state: Place) {
    // SAFETY: the program's word.
    let (copy, delete) = unsafe { (transmute(copy), transmute(delete)) };
    let callbacks = Callbacks { copy, delete, state: state.get(), is_narrow: state.is_narrow };
    lock(&CALLBACKS).insert(key, callbacks);
}

pub extern "C" fn copy<H: Handle>(
    object: H,
    key: i32,
    _: Address,
    original: Address,
    place: &mut Address,
    flag: &mut i32,
) -> i32 {
    let Some(mut it) = lock(&CALLBACKS).get(&key).copied() else { return ERR_KEYVAL };
    let (mut value, mut copy, mut code) = (value_of(original), 0, 0);
    (it.copy)(&object.to_fortran(), &key, &mut it.state, &mut value, &mut copy, flag, &mut code);
    if code == 0 && *flag != 0 {
        *place = new_cell(key, if it.is_narrow { copy as i32 as isize } else { copy });
    }
    code
}

pub extern "C" fn delete<H: Handle>(object: H, key: i32, pointer: Address, _: Address) -> i32 {
    let Some(mut it) = lock(&CALLBACKS).get(&key).copied() else { return ERR_KEYVAL };
    let mut code = 0;
    (it.delete)(&object.to_fortran(), &key, &mut value_of(pointer), &mut it.state, &mut code);
    let mut cells = lock(&CELLS);
    if code == 0 && cells.get(&pointer.addr()).is_some_and(|cell| cell.0 == key) {
        cells.remove(&pointer.addr());
    }
    code
}

/// `MPI_COMM_DUP_FN` and its kin.
pub extern "C" fn duplicate<T: Copy>(
    _: Address,
    _: Address,
    _: Address,
    value: &T,
    copy: &mut T,
    flag: &mut i32,
    ierror: &mut i32,
) {
    (*copy, *flag, *ierror) = (*value, 1, 0);
}

/// `MPI_COMM_NULL_COPY_FN` and its kin.
pub extern "C" fn omit(
    _: Address,
    _: Address,
    _: Address,
    _: Address,
    _: Address,
    flag: &mut i32,
    ierror: &mut i32,
) {
    (*flag, *ierror) = (0, 0);
}

/// `MPI_COMM_NULL_DELETE_FN` and its kin.
pub extern "C" fn forget(_: Address, _: Address, _: Address, _: Address, ierror: &mut i32) {
    *ierror = 0;
}
