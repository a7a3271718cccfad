//! What Open MPI 4's `libmpi_cxx.so.40` holds of the C++ bindings that MPI-3 removed. The rest is
//! inline in its `mpi.h`, so that any C++ program built with it imports some of this.

use super::super::{CHandle, handle};
use crate::enter::enter;
use crate::entries::{Type_free_body, Win_free_body};
use std::ffi::{CStr, c_char, c_void};
use std::ptr::null;
use tutti_engine::constants::*;
use tutti_engine::{Subject, op};

/// An object of any of the classes.
#[repr(C)]
struct Wrapper {
    methods: *const c_void,
    handle: CHandle,
}

/// The program holds each class's table of methods, if it has the class at all.
fn methods_of(class: &CStr) -> *const c_void {
    unsafe extern "C" {
        fn dlsym(scope: *const c_void, name: *const c_char) -> *const c_void;
    }
    // SAFETY: a null scope is the global one.
    let table = unsafe { dlsym(null(), class.as_ptr()) };
    // The methods follow an offset and the type's description.
    if table.is_null() { table } else { table.wrapping_byte_add(16) }
}

const DATATYPE: &CStr = c"_ZTVN3MPI8DatatypeE";

/// Exports `MPI::NAME` for each `"<length>NAME" = constant`, and fills them in on loading.
macro_rules! objects {
    ($($class:expr => $($mangled:literal = $number:ident)*;)*) => {
        extern "C" fn construct() {$(
            let methods = methods_of($class);
            $({
                #[unsafe(export_name = concat!("_ZN3MPI", $mangled, "E"))]
                static mut OBJECT: [usize; 2] = [0; 2];
                let object = Wrapper { methods, handle: CHandle::of($number) };
                // SAFETY: nothing else runs in this library while it is loaded.
                unsafe { (&raw mut OBJECT).cast::<Wrapper>().write(object) };
            })*
        )*}
    };
}

objects! {
    c"_ZTVN3MPI9IntracommE" => "10COMM_WORLD" = COMM_WORLD "9COMM_SELF" = COMM_SELF;
    c"_ZTVN3MPI9Comm_NullE" => "9COMM_NULL" = COMM_NULL;
    c"_ZTVN3MPI5GroupE" => "10GROUP_NULL" = GROUP_NULL "11GROUP_EMPTY" = GROUP_EMPTY;
    c"_ZTVN3MPI7RequestE" => "12REQUEST_NULL" = REQUEST_NULL;
    c"_ZTVN3MPI4InfoE" => "9INFO_NULL" = INFO_NULL;
    c"_ZTVN3MPI3WinE" => "8WIN_NULL" = WIN_NULL;
    c"_ZTVN3MPI10ErrhandlerE" => "15ERRHANDLER_NULL" = ERRHANDLER_NULL
        "13ERRORS_RETURN" = ERRORS_RETURN "16ERRORS_ARE_FATAL" = ERRORS_ARE_FATAL;
    c"_ZTVN3MPI2OpE" => "7OP_NULL" = OP_NULL "3MAX" = MAX "3MIN" = MIN "3SUM" = SUM "4PROD" = PROD
        "6MAXLOC" = MAXLOC "6MINLOC" = MINLOC "4BAND" = BAND "3BOR" = BOR "4BXOR" = BXOR
        "4LAND" = LAND "3LOR" = LOR "4LXOR" = LXOR "7REPLACE" = REPLACE;
    DATATYPE => "13DATATYPE_NULL" = DATATYPE_NULL "4CHAR" = CHAR "5SHORT" = SHORT "3INT" = INT
        "4LONG" = LONG "9LONG_LONG" = LONG_LONG "13LONG_LONG_INT" = LONG_LONG
        "11SIGNED_CHAR" = SIGNED_CHAR "13UNSIGNED_CHAR" = UNSIGNED_CHAR
        "14UNSIGNED_SHORT" = UNSIGNED_SHORT "8UNSIGNED" = UNSIGNED
        "13UNSIGNED_LONG" = UNSIGNED_LONG "18UNSIGNED_LONG_LONG" = UNSIGNED_LONG_LONG
        "5FLOAT" = FLOAT "6DOUBLE" = DOUBLE "11LONG_DOUBLE" = LONG_DOUBLE "4BYTE" = BYTE
        "6PACKED" = PACKED "5WCHAR" = WCHAR "4BOOL" = CXX_BOOL "7COMPLEX" = CXX_FLOAT_COMPLEX
        "14DOUBLE_COMPLEX" = CXX_DOUBLE_COMPLEX "19LONG_DOUBLE_COMPLEX" = CXX_LONG_DOUBLE_COMPLEX
        "9FLOAT_INT" = FLOAT_INT "10DOUBLE_INT" = DOUBLE_INT "8LONG_INT" = LONG_INT
        "6TWOINT" = TWO_INT "9SHORT_INT" = SHORT_INT "15LONG_DOUBLE_INT" = LONG_DOUBLE_INT;
}

const TWO_INT: u32 = LONG_INT + 1;

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCT: extern "C" fn() = construct;

#[unsafe(export_name = "_ZN3MPI6BOTTOME")]
static CXX_BOTTOM: usize = BOTTOM;
#[unsafe(export_name = "_ZN3MPI8IN_PLACEE")]
static CXX_IN_PLACE: usize = IN_PLACE;

/// `MPI::Comm::Comm()`. The class is abstract, so another constructor then sets the methods.
#[unsafe(export_name = "_ZN3MPI4CommC2Ev")]
extern "C" fn construct_comm(comm: &mut Wrapper) {
    comm.handle = CHandle::of(COMM_NULL);
}

/// `MPI::InitializeIntercepts()` prepares the handler that throws, which is not provided.
#[unsafe(export_name = "_ZN3MPI20InitializeInterceptsEv")]
extern "C" fn initialize_intercepts() {}

#[unsafe(export_name = "_ZN3MPI8Datatype4FreeEv")]
extern "C" fn free_datatype(datatype: &mut Wrapper) {
    // SAFETY: it is given a place that holds a handle.
    unsafe { Type_free_body(&mut datatype.handle) };
}

#[unsafe(export_name = "_ZN3MPI3Win4FreeEv")]
extern "C" fn free_window(window: &mut Wrapper) {
    // SAFETY: it is given a place that holds a handle.
    unsafe { Win_free_body(&mut window.handle) };
}

type Reduction = extern "C" fn(*const u8, *mut u8, i32, &Wrapper);

/// `MPI::Op::Init` makes an operation of this, and then names the real function.
#[unsafe(no_mangle)]
extern "C" fn ompi_mpi_cxx_op_intercept(
    input: *const u8,
    inout: *mut u8,
    count: &i32,
    datatype: &CHandle,
    function: Reduction,
) {
    function(input, inout, *count, &Wrapper { methods: methods_of(DATATYPE), handle: *datatype })
}

#[unsafe(no_mangle)]
extern "C" fn ompi_op_set_cxx_callback(operation: CHandle, function: Reduction) {
    enter("MPI::Op::Init", Subject::NONE, &mut |mpi| {
        let commutes = op::commutative(mpi, &*mpi.object(handle(operation), "op")?)?;
        let call: op::Callback = Box::new(move |input, inout, count, datatype| {
            let (count, datatype) = (count as i32, CHandle::of(datatype.number()));
            ompi_mpi_cxx_op_intercept(input, inout, &count, &datatype, function)
        });
        // The handle that was freed last is the first to be used again.
        op::free(mpi, &mut handle(operation))?;
        assert!(op::create(mpi, call, commutes)? == handle(operation));
        Ok(())
    });
}
