//! Fortran's callbacks, other than those of attributes, as C's.

use crate::Address;
use crate::entries::Datatype;
use crate::handle::Handle;

/// A reduction or an error handler, which C can call as it is.
pub fn direct(function: Address) -> Address {
    #[cfg(interface = "openmpi")]
    {
        unsafe extern "C" {
            /// Has the C library pass this function's handles as integers.
            safe fn tutti_fortran_callback(function: Address);
        }
        tutti_fortran_callback(function);
    }
    function
}

/// C's extra state for a generalized request or a data representation.
pub struct Relay {
    /// In the order in which the program gave them.
    functions: [Address; 3],
    /// The program's own variable, as in other MPIs: programs have their callbacks change it.
    state: Address,
}

impl Relay {
    pub unsafe fn leak(functions: [Address; 3], state: Address) -> Address {
        Box::into_raw(Box::new(Self { functions, state })).cast()
    }

    /// Lends one function, the state, and a place for the code, which it returns.
    fn call<F>(&self, index: usize, call: impl FnOnce(F, Address, &mut i32)) -> i32 {
        let mut code = 0;
        // SAFETY: promised to `leak`; each relay below names its function's type.
        let function = unsafe { std::mem::transmute_copy(&self.functions[index]) };
        call(function, self.state, &mut code);
        code
    }
}

pub extern "C" fn query(relay: &Relay, status: Address) -> i32 {
    type F = extern "C" fn(Address, Address, &mut i32);
    relay.call(0, |function: F, state, code| function(state, status, code))
}

pub extern "C" fn free(relay: Box<Relay>) -> i32 {
    type F = extern "C" fn(Address, &mut i32);
    relay.call(1, |function: F, state, code| function(state, code))
}

pub extern "C" fn cancel(relay: &Relay, mut complete: i32) -> i32 {
    type F = extern "C" fn(Address, &mut i32, &mut i32);
    relay.call(2, |function: F, state, code| function(state, &mut complete, code))
}

pub extern "C" fn extent(datatype: Datatype, extent: &mut isize, relay: &Relay) -> i32 {
    type F = extern "C" fn(&i32, &mut isize, Address, &mut i32);
    relay.call(2, |function: F, state, code| function(&datatype.to_fortran(), extent, state, code))
}

extern "C" fn convert<Count, const WRITES: bool>(
    memory: Address,
    datatype: Datatype,
    count: Count,
    file: Address,
    position: i64,
    relay: &Relay,
) -> i32 {
    type F<Count> = extern "C" fn(Address, &i32, &Count, Address, &i64, Address, &mut i32);
    relay.call(WRITES.into(), |function: F<Count>, state, code| {
        function(memory, &datatype.to_fortran(), &count, file, &position, state, code)
    })
}

/// `MPI_CONVERSION_FN_NULL` under each of its names. It is known by its address, and never called.
macro_rules! no_conversion {
    ($($name:ident)*) => {
        $(
            #[allow(non_snake_case)]
            #[unsafe(no_mangle)]
            extern "C" fn $name() {}
        )*

        pub fn no_conversion() -> Vec<Address> {
            vec![$($name as Address),*]
        }
    };
}

no_conversion! {
    mpi_conversion_fn_null_ mpi_conversion_fn_null_c_
    __mpi_f08_callbacks_MOD_mpi_conversion_fn_null __mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c
}

pub fn conversion<Count, const WRITES: bool>(function: Address) -> Address {
    if no_conversion().contains(&function) {
        Address::default()
    } else {
        convert::<Count, WRITES> as Address
    }
}
