//! Data representations: how the elements of memory look in a file.

use super::Direction;
use crate::constants::{MAX_DATAREP_STRING, UNDEFINED};
use crate::datatype::{Type, handle_of};
use crate::{Engine, Handle, Result, fail};
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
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
        let width = match crate::call_program(|| (self.extent)(handle_of(basic), self.state)) {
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
    pub fn width(&self, basic: Basic) -> i64 {
        match self {
            Self::Native(_) => basic.size() as i64,
            Self::External32 => basic.external_size() as i64,
            Self::Registered(registered) => registered.widths.borrow()[&basic],
        }
    }

    /// The program's conversion, if it has given one, and its extra state.
    pub fn callback(&self, direction: Direction) -> Option<(&Conversion, *mut u8)> {
        let Self::Registered(it) = self else { return None };
        let conversion = if direction == Direction::Read { &it.read } else { &it.write };
        Some((conversion.as_ref()?, it.state))
    }

    pub fn require_native_widths(&self, datatype: &Datatype) -> Result<()> {
        let mut result = Ok(());
        datatype.for_each_ingredient(&mut |basic| {
            if self.width(basic) != basic.size() as i64 {
                let name = basic.name();
                result = Err(fail!(
                    ERR_CONVERSION,
                    "{name} has another size in the file, so it needs a conversion callback"
                ));
            }
        });
        result
    }

    /// The size, extent and displacements that `datatype` has in the file.
    pub fn in_file(&self, datatype: &Arc<Datatype>) -> Result<Arc<Datatype>> {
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
