//! Opens a system library at run time, so that building needs neither it nor its headers.

mod loaded;

pub use libloading::Error;
pub use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY, RTLD_LOCAL, RTLD_NOW};
pub use loaded::loaded;

/// A C struct of so many words that is only passed on, by value.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Opaque<const WORDS: usize>(pub [u64; WORDS]);

/// Declares a struct of a library's functions, and `open` to fill it, with the given flags of
/// `dlopen`. A function's symbol is its name, unless another is given. Those after `optional` may be
/// missing.
#[macro_export]
macro_rules! functions {
    (
        $(#[$attribute:meta])* pub struct $library:ident, opened $($flag:ident)|+;
        $($name:ident $(= $symbol:literal)? ($($argument:ty),*) $(-> $result:ty)?;)*
        $({ optional $($extra:ident($($extra_argument:ty),*) -> $extra_result:ty;)* })?
    ) => {
        $(#[$attribute])*
        pub struct $library {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            $($(pub $extra: Option<unsafe extern "C" fn($($extra_argument),*) -> $extra_result>,)*)?
        }

        impl $library {
            /// The symbols that it looks for.
            pub const SYMBOLS: &[&str] =
                &[$([$($symbol,)? stringify!($name)][0],)* $($(stringify!($extra),)*)?];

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
                        $($($extra: library.get(stringify!($extra).as_bytes()).ok().map(|it| *it),)*)?
                    })
                }
            }
        }
    };
}

/// Declares constants under their C names, and `CONSTANTS` for [`compare_with_header`].
#[macro_export]
macro_rules! constants {
    ($($name:ident: $kind:ty = $value:expr;)*) => {
        $(pub const $name: $kind = $value;)*
        /// Each constant's name and value.
        pub const CONSTANTS: &[(&str, i64)] = &[$((stringify!($name), $name as i64)),*];
    };
}

/// Declares the first fields of C structs, and `FIELDS` for [`compare_with_header`].
#[macro_export]
macro_rules! structs {
    ($($(#[$attribute:meta])* $name:ident = $c_name:literal { $($field:ident: $kind:ty,)* })*) => {
        $($(#[$attribute])*
        #[repr(C)]
        #[derive(Clone, Copy)]
        pub struct $name { $(pub $field: $kind,)* })*
        /// Each field's C type, name and offset.
        pub const FIELDS: &[(&str, &str, usize)] =
            &[$($(($c_name, stringify!($field), std::mem::offset_of!($name, $field)),)*)*];
    };
}

/// For tests: whether the C compiler, given `flags` and then `source`, agrees with those values and offsets.
/// It prints those that it does not.
pub fn compare_with_header(
    flags: impl IntoIterator<Item = String>,
    source: &str,
    constants: &[(&str, i64)],
    fields: &[(&str, &str, usize)],
) -> std::io::Result<bool> {
    use std::process::{Command, Stdio};
    let constants = constants.iter().map(|(name, value)| format!("{name} == {value}"));
    let field = |(kind, field, at): &(_, &str, _)| {
        format!("offsetof({kind}, {}) == {at}", field.trim_start_matches("r#"))
    };
    let claims = constants.chain(fields.iter().map(field));
    let claims: String = claims.map(|it| format!("_Static_assert({it}, \"{it}\");\n")).collect();
    let mut compiler = Command::new("cc");
    let mut compiler =
        compiler.args(flags).args(["-fsyntax-only", "-xc", "-"]).stdin(Stdio::piped()).spawn()?;
    let text = format!("#include <stddef.h>\n{source}\n{claims}");
    compiler
        .stdin
        .take()
        .map(|mut input| std::io::Write::write_all(&mut input, text.as_bytes()))
        .transpose()?;
    Ok(compiler.wait()?.success())
}
