//! Data representations: how the elements of memory look in a file.

use crate::constants::{MAX_DATAREP_STRING, UNDEFINED};
use crate::datatype::{Data, Type, handle_of};
use crate::{Engine, Handle, Result, fail};
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use tutti_datatype::{Basic, Datatype};

/// Converts elements. It is given the program's buffer and its datatype, how many elements to
/// convert, the file's bytes, the first element's position in the buffer, and the extra state.
pub type Conversion = Box<dyn Fn(*mut u8, Handle<Type>, usize, *mut u8, i64, *mut u8) -> i32>;

/// How many bytes a predefined datatype takes in the file, or else an error code.
pub type Extent = Box<dyn Fn(Handle<Type>, *mut u8) -> std::result::Result<i64, i32>>;

#[derive(Clone)]
pub(super) enum Representation {
    /// Under either of its names.
    Native(&'static str),
    External32,
    Registered(Rc<Registered>),
}

pub(crate) struct Registered {
    name: Vec<u8>,
    read: Option<Conversion>,
    write: Option<Conversion>,
    extent: Extent,
    state: *mut u8,
    /// What `extent` has answered.
    widths: RefCell<HashMap<Basic, i64>>,
}

pub fn register(
    mpi: &Engine,
    name: &[u8],
    read: Option<Conversion>,
    write: Option<Conversion>,
    extent: Extent,
    state: *mut u8,
) -> Result<()> {
    let (len, most) = (name.len(), MAX_DATAREP_STRING as usize - 1);
    if !(1..=most).contains(&len) {
        return Err(fail!(ERR_ARG, "datarep has {len} characters; it must have from 1 to {most}"));
    }
    if Representation::named(mpi, name).is_ok() {
        return Err(fail!(ERR_DUP_DATAREP, "\"{}\" is defined already", name.escape_ascii()));
    }
    let (name, widths) = (name.to_vec(), RefCell::default());
    let registered = Registered { name, read, write, extent, state, widths };
    mpi.representations.borrow_mut().push(Rc::new(registered));
    Ok(())
}

impl Registered {
    fn learn_width(&self, basic: Basic) -> Result<()> {
        if self.widths.borrow().contains_key(&basic) {
            return Ok(());
        }
        let name = basic.name();
        let width = match (self.extent)(handle_of(basic), self.state) {
            Ok(width) if width > 0 => Ok(width),
            Ok(width) if width == i64::from(UNDEFINED) => {
                Err(fail!(ERR_VALUE_TOO_LARGE, "the extent callback has no value for {name}"))
            }
            Ok(width) => {
                Err(fail!(ERR_CONVERSION, "the extent callback gave {name} {width} bytes"))
            }
            Err(code) => Err(fail!(ERR_CONVERSION, "the extent callback returned error {code}")),
        }?;
        self.widths.borrow_mut().insert(basic, width);
        Ok(())
    }
}

impl Representation {
    pub const NATIVE: Self = Self::Native("native");

    pub fn named(mpi: &Engine, name: &[u8]) -> Result<Self> {
        let registered = mpi.representations.borrow();
        let registered = registered.iter().cloned().map(Self::Registered);
        let built_in = [Self::NATIVE, Self::Native("internal"), Self::External32];
        built_in.into_iter().chain(registered).find(|it| it.name() == name).ok_or_else(|| {
            fail!(
                ERR_UNSUPPORTED_DATAREP,
                "datarep is \"{}\"; it must be \"native\", \"internal\", \"external32\" or a name \
                 given to MPI_Register_datarep",
                name.escape_ascii()
            )
        })
    }

    pub fn name(&self) -> &[u8] {
        match self {
            Self::Native(name) => name.as_bytes(),
            Self::External32 => b"external32",
            Self::Registered(registered) => &registered.name,
        }
    }

    /// For a part of a type that [`Self::in_file`] has seen.
    fn width(&self, basic: Basic) -> i64 {
        match self {
            Self::Native(_) => basic.size() as i64,
            Self::External32 => basic.external_size() as i64,
            Self::Registered(registered) => registered.widths.borrow()[&basic],
        }
    }

    /// The size, extent and displacements that `datatype` has in the file.
    pub fn in_file(&self, datatype: &Rc<Datatype>) -> Result<Rc<Datatype>> {
        let mut learnt = Ok(());
        match self {
            Self::Native(_) => return Ok(datatype.clone()),
            Self::External32 => {}
            Self::Registered(registered) => datatype.for_each_ingredient(&mut |basic| {
                learnt = learnt.clone().and_then(|()| registered.learn_width(basic));
            }),
        }
        learnt.and_then(|()| Ok(datatype.in_file(&|basic| self.width(basic))?))
    }
}

/// The program's data, and the same in the file's representation.
pub(super) struct Payload {
    data: Data,
    /// Absent if the file's bytes are those of memory.
    copy: Option<Converted>,
}

struct Converted {
    representation: Representation,
    address: *mut u8,
    datatype: Rc<Type>,
    /// The file bytes of one element.
    each: usize,
    bytes: Vec<u8>,
}

impl Payload {
    /// `data` is `count` elements of `datatype` at `address`.
    pub fn new(
        representation: &Representation,
        (address, count, datatype): (*mut u8, usize, Rc<Type>),
        data: Data,
    ) -> Result<Self> {
        if matches!(representation, Representation::Native(_)) || data.buffer.len == 0 {
            return Ok(Self { data, copy: None });
        }
        let (each, mut bytes) = (representation.in_file(&datatype.inner)?.size(), Vec::new());
        let len = each.saturating_mul(count);
        let no_room = |_| fail!(ERR_NO_MEM, "there is no memory to convert {len} bytes in");
        bytes.try_reserve_exact(len).map_err(no_room)?;
        bytes.resize(len, 0);
        let representation = representation.clone();
        Ok(Self { data, copy: Some(Converted { representation, address, datatype, each, bytes }) })
    }

    /// Its bytes as the file has them.
    pub fn len(&self) -> usize {
        self.copy.as_ref().map_or(self.data.buffer.len, |copy| copy.bytes.len())
    }

    /// Its bytes as memory has them.
    pub fn native_len(&self) -> usize {
        self.data.buffer.len
    }

    /// The bytes that go to the file, or come from it.
    pub fn bytes(&mut self) -> tutti_abi::Target<'_> {
        self.copy.as_mut().map_or(self.data.target(), |copy| copy.bytes.as_mut_slice().into())
    }

    /// Makes [`Self::bytes`] ready to be written.
    pub fn encode(&mut self) -> Result<()> {
        let Some(copy) = &mut self.copy else { return Ok(()) };
        let Representation::Registered(registered) = copy.representation.clone() else {
            copy.datatype.inner.pack_external(self.data.source(), &mut copy.bytes);
            return Ok(());
        };
        match &registered.write {
            Some(write) => copy.convert(write, registered.state, copy.bytes.len()),
            None => copy.require_native_widths().map(|()| copy.bytes = self.data.source().to_vec()),
        }
    }

    /// Gives the program the first `len` of [`Self::bytes`], and returns their length in memory.
    pub fn decode(&mut self, len: usize) -> Result<usize> {
        let Some(copy) = &mut self.copy else { return Ok(len) };
        let (inner, room) = (copy.datatype.inner.clone(), self.data.target());
        let (whole, rest) = (len / copy.each, copy.last_part(len).1 as usize);
        let whole_len = whole * inner.size();
        let Representation::Registered(registered) = copy.representation.clone() else {
            inner.unpack_external(&copy.bytes, room.slice(0, whole_len));
            if rest > 0 {
                let mut last = vec![0; inner.size()];
                inner.unpack_external(&copy.bytes[whole * copy.each..], last.as_mut_slice().into());
                room.slice(whole_len, rest).write(&last[..rest]);
            }
            return Ok(whole_len + rest);
        };
        let native = whole_len + rest;
        match &registered.read {
            Some(read) => copy.convert(read, registered.state, len)?,
            None => {
                copy.require_native_widths()?;
                room.slice(0, native).write(&copy.bytes[..native]);
            }
        }
        Ok(native)
    }
}

impl Converted {
    /// The basic elements, and their bytes in memory, after the whole elements in `len` file bytes.
    fn last_part(&self, len: usize) -> (u64, u64) {
        match len % self.each {
            0 => (0, 0),
            rest => self.datatype.inner.leading(rest as u64, &|it| self.representation.width(it)),
        }
    }

    /// Has the program convert the first `len` file bytes, in pieces whose counts fit an `int`.
    fn convert(&mut self, conversion: &Conversion, state: *mut u8, len: usize) -> Result<()> {
        let inner = &self.datatype.inner;
        let items = inner.elements_in(inner.size() as u64).expect("it is a whole element") as usize;
        let total = len / self.each * items + self.last_part(len).0 as usize;
        let (step, mut code) = ((i32::MAX as usize / items).max(1) * items, 0);
        self.datatype.with_live_handle(|handle| {
            for done in (0..total).step_by(step) {
                let bytes = self.bytes[done / items * self.each..].as_mut_ptr();
                if code == 0 {
                    let count = step.min(total - done);
                    code = conversion(self.address, handle, count, bytes, done as i64, state);
                }
            }
        });
        match code {
            0 => Ok(()),
            _ => Err(fail!(ERR_CONVERSION, "the conversion callback returned error {code}")),
        }
    }

    fn require_native_widths(&self) -> Result<()> {
        let mut result = Ok(());
        self.datatype.inner.for_each_ingredient(&mut |basic| {
            if self.representation.width(basic) != basic.size() as i64 {
                let name = basic.name();
                result = Err(fail!(
                    ERR_CONVERSION,
                    "{name} has another size in the file, so it needs a conversion callback"
                ));
            }
        });
        result
    }
}
