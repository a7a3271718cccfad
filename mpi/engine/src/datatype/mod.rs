//! Datatypes as the program holds them. `tutti-datatype` knows what they describe.

mod construct;
mod decode;
mod pack;
mod region;
mod regions;

pub use construct::*;
pub use decode::*;
pub use pack::*;
pub use region::Region;
pub(crate) use region::{Data, Names};
pub use regions::Regions;

use crate::arguments::object_name;
use crate::attribute::Attributes;
use crate::constants::{self, DATATYPE_NULL, DATATYPES};
use crate::handle::{Object, Table, kind};
use crate::{Engine, Handle, OrNull, Result, Text, fail};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use tutti_datatype::{Basic, Combiner, Datatype};

/// A datatype, with what belongs to its handle.
pub struct Type {
    pub(crate) inner: Arc<Datatype>,
    pub(crate) handle: Handle<Type>,
    pub(crate) attributes: Attributes,
    committed: Cell<bool>,
    name: RefCell<Vec<u8>>,
}

kind!(Type, Datatype, DATATYPE_NULL + 256, "datatype", ERR_TYPE);

impl Object for Type {
    fn table(mpi: &Engine) -> &Table<Self> {
        &mpi.types
    }

    fn predefined(handle: Handle<Self>) -> Option<Self> {
        let basic = handle.basic()?;
        let name = RefCell::new(basic.name().into());
        Some(Self { name, ..Self::new(Datatype::predefined(basic), handle, true) })
    }
}

/// The predefined types, by their handles' distance from the null one.
const BASICS: [Option<Basic>; 256] = {
    let (mut basics, mut index) = ([None; 256], 0);
    while index < Basic::ALL.len() {
        let basic = Basic::ALL[index];
        basics[(handle_of(basic).number() - DATATYPE_NULL) as usize] = Some(basic);
        index += 1;
    }
    basics
};

/// Their sizes, or zero for any that needs an object to describe it.
const PLAIN_SIZES: [u8; 256] = {
    let (mut sizes, mut index) = ([0; 256], 0);
    while index < sizes.len() {
        sizes[index] = match BASICS[index] {
            Some(basic) if basic.is_contiguous() => basic.size() as u8,
            _ => 0,
        };
        index += 1;
    }
    sizes
};

pub(crate) const fn handle_of(basic: Basic) -> Handle<Type> {
    Handle::new(constants::number_of(basic.name(), DATATYPES))
}

impl Handle<Type> {
    #[inline(always)]
    pub(crate) fn basic(self) -> Option<Basic> {
        *BASICS.get(self.number().wrapping_sub(DATATYPE_NULL) as usize)?
    }

    /// The size of a predefined type that has no padding, and otherwise zero.
    #[inline(always)]
    pub(crate) fn plain_size(self) -> usize {
        let index = self.number().wrapping_sub(DATATYPE_NULL) as usize;
        PLAIN_SIZES.get(index).map_or(0, |&size| size.into())
    }
}

impl Type {
    fn new(inner: Arc<Datatype>, handle: Handle<Self>, committed: bool) -> Self {
        let (attributes, name) = Default::default();
        Self { inner, handle, attributes, committed: committed.into(), name }
    }

    /// Gives the program a handle to `inner`.
    fn publish(mpi: &Engine, inner: Arc<Datatype>, committed: bool) -> Handle<Self> {
        let handle = mpi.types.reserve();
        mpi.types.replace(handle, Some(Rc::new(Self::new(inner, handle, committed))));
        handle
    }

    /// Gives the program a type that it had given: a predefined one under its own handle.
    pub(crate) fn hand_out(mpi: &Engine, inner: Arc<Datatype>) -> Handle<Self> {
        let known = inner.as_basic().map(handle_of);
        let known = known.or_else(|| mpi.fortran_kinds.handle_of(mpi, &inner));
        known.unwrap_or_else(|| Self::publish(mpi, inner, true))
    }

    /// The type that the argument `name` stands for, if it may be used for data.
    pub(crate) fn usable(
        mpi: &Engine,
        handle: Handle<Self>,
        name: &'static str,
    ) -> Result<Arc<Datatype>> {
        let peeked = mpi.types.peek(handle, |it| it.committed.get().then(|| it.inner.clone()));
        if let Some(Some(inner)) = peeked {
            return Ok(inner);
        }
        let datatype = mpi.object(handle, name)?;
        datatype.require_committed(name).map(|()| datatype.inner.clone())
    }

    /// What the argument `name` describes, committed or not.
    pub(crate) fn described(
        mpi: &Engine,
        handle: Handle<Self>,
        name: &'static str,
    ) -> Result<Arc<Datatype>> {
        let peeked = mpi.types.peek(handle, |it| it.inner.clone());
        peeked.map_or_else(|| Ok(mpi.object(handle, name)?.inner.clone()), Ok)
    }

    /// Shows the type to a callback: under its own handle or, if that was freed, a temporary one.
    pub(crate) fn with_live_handle(self: &Rc<Self>, callback: impl FnOnce(Handle<Self>)) {
        Engine::with(|mpi| {
            if mpi.types.get(self.handle).is_some_and(|named| Rc::ptr_eq(&named, self)) {
                return callback(self.handle);
            }
            let mut temporary = mpi.types.insert_shared(self.clone());
            callback(temporary);
            mpi.types.remove(&mut temporary);
        })
    }

    fn require_committed(&self, name: &'static str) -> Result<()> {
        match self.committed.get() {
            true => Ok(()),
            false => Err(fail!(ERR_TYPE, "{name} is not committed; call MPI_Type_commit first")),
        }
    }
}

pub fn commit(mpi: &Engine, handle: &mut Handle<Type>) -> Result<()> {
    let datatype = mpi.object(*handle, "datatype")?;
    datatype.inner.commit();
    datatype.committed.set(true);
    Ok(())
}

pub fn dup(mpi: &Engine, old: &Type) -> Result<Handle<Type>> {
    let mut handle = Type::publish(mpi, Datatype::dup(&old.inner), old.committed.get());
    let copy = mpi.object(handle, "newtype")?;
    if let Err(error) = old.attributes.copy_to(old.handle.number(), &copy.attributes) {
        return free(mpi, &mut handle).and(Err(error));
    }
    Ok(handle)
}

pub fn free(mpi: &Engine, handle: &mut Handle<Type>) -> Result<()> {
    use Combiner::{F90Complex, F90Integer, F90Real};
    let datatype = mpi.freeable(*handle, "datatype")?;
    if matches!(datatype.inner.combiner(), F90Complex | F90Integer | F90Real) {
        return Err(fail!(ERR_TYPE, "datatype stands for a Fortran kind, and cannot be freed"));
    }
    datatype.attributes.delete_all(mpi, handle.number())?;
    mpi.types.remove(handle);
    Ok(())
}

pub fn size(_: &Engine, datatype: &Type) -> Result<usize> {
    Ok(datatype.inner.size())
}

pub fn get_extent(_: &Engine, datatype: &Type) -> Result<(i64, i64)> {
    Ok((datatype.inner.lb(), datatype.inner.extent()))
}

pub fn get_true_extent(_: &Engine, datatype: &Type) -> Result<(i64, i64)> {
    Ok((datatype.inner.true_lb(), datatype.inner.true_extent()))
}

pub fn extent(_: &Engine, datatype: &Type) -> Result<i64> {
    Ok(datatype.inner.extent())
}

pub fn lower_bound(_: &Engine, datatype: &Type) -> Result<i64> {
    Ok(datatype.inner.lb())
}

pub fn upper_bound(_: &Engine, datatype: &Type) -> Result<i64> {
    Ok(datatype.inner.ub())
}

pub fn get_name(mpi: &Engine, datatype: OrNull<Type>, name: Text) -> Result<usize> {
    name.write(
        datatype.get(mpi)?.map_or(b"MPI_DATATYPE_NULL".into(), |it| it.name.borrow().clone()),
    )
}

pub fn set_name(_: &Engine, datatype: &Type, name: &[u8]) -> Result<()> {
    datatype.name.replace(object_name(name));
    Ok(())
}

pub fn get_address(_: &Engine, location: *mut u8) -> Result<usize> {
    Ok(location.expose_provenance())
}

pub fn aint_add(base: i64, displacement: i64) -> i64 {
    base.wrapping_add(displacement)
}

pub fn aint_diff(left: i64, right: i64) -> i64 {
    left.wrapping_sub(right)
}
