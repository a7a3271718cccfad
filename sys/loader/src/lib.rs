//! Opens a system library at run time, so that building needs neither it nor its headers.

pub use libloading::Error;
pub use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY, RTLD_LOCAL, RTLD_NOW};

/// Declares a struct of a library's functions, and `open` to fill it, with the given flags of
/// `dlopen`. A function's symbol is its name, unless another is given.
#[macro_export]
macro_rules! functions {
    (
        $(#[$attribute:meta])* pub struct $library:ident, opened $($flag:ident)|+;
        $($name:ident $(= $symbol:literal)? ($($argument:ty),*) $(-> $result:ty)?;)*
    ) => {
        $(#[$attribute])*
        pub struct $library {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl $library {
            /// Opens the library for good, since it may have started threads.
            ///
            /// # Safety
            /// If `name` leads to a library that has these symbols, they are of these types.
            pub unsafe fn open(name: impl AsRef<std::ffi::OsStr>) -> Result<Self, $crate::Error> {
                // SAFETY: the caller's promise, and the library is never closed.
                unsafe {
                    let library = $crate::Library::open(Some(name), $($crate::$flag)|+)?;
                    let library = std::mem::ManuallyDrop::new(library);
                    Ok(Self {
                        $($name: *library.get([$($symbol,)? stringify!($name)][0].as_bytes())?,)*
                    })
                }
            }
        }
    };
}
