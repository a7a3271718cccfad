//! Parameters: declared once with [`params!`](crate::params!), for the code, the tools and the manual.
//!
//! The core checks what users write. A component sees a *canonical* value: integers in decimal,
//! flags as `true` or `false`, lists joined by commas, durations in nanoseconds, choices by name.

/// A whole number, which users may write with `k`, `m` or `g`.
pub type Int = i64;
/// A number of things.
pub type Count = usize;
/// A size.
pub type Bytes = usize;
/// On or off.
pub type Flag = bool;
/// Any text.
pub type Text = String;
/// One of the names given by the rule `choices`.
pub type Choice = String;
/// Words, separated by commas.
pub type List = Vec<String>;
/// A time, such as `250ms`. A bare number is seconds.
pub type Duration = std::time::Duration;

/// The type of a parameter's field.
pub trait Value: Sized {
    /// `None` if `text` is not a canonical value of this type.
    fn from_canonical(text: &str) -> Option<Self>;
}

macro_rules! parsed {
    ($($kind:ty),*) => {$(
        impl Value for $kind {
            fn from_canonical(text: &str) -> Option<Self> {
                text.parse().ok()
            }
        }
    )*};
}
parsed!(Int, Count, Flag, Text);

impl Value for List {
    fn from_canonical(text: &str) -> Option<Self> {
        Some(text.split(',').filter(|word| !word.is_empty()).map(String::from).collect())
    }
}

impl Value for Duration {
    fn from_canonical(text: &str) -> Option<Self> {
        text.parse().ok().map(Self::from_nanos)
    }
}

/// Where values come from.
pub trait Lookup {
    /// The value of the parameter `name`.
    fn value<T: Value>(&self, name: &str) -> T;
}

impl Lookup for crate::Host {
    fn value<T: Value>(&self, name: &str) -> T {
        self.param(name)
    }
}

/// Declares a struct of parameters, with `read(&host)` to fill it and `MANIFEST` to describe it.
///
/// Users see each name behind the prefix `<framework>_<component>_`. Write the doc comment for an
/// admin: what the parameter moves, and what that costs. The type is one of the aliases in
/// [`params`](mod@crate::params), and defaults and bounds are spelled as a user would.
///
/// | rule | meaning |
/// |---|---|
/// | `min "1"`, `max "64k"` | the range |
/// | `choices "none,cma=3"` | a `Choice`'s names, each with the number that also selects it |
/// | `level "4"` | who it is for: 1 to 3 users, 4 to 6 tuners (the default), 7 to 9 developers |
/// | `at_most "other"` | it may not exceed that parameter, unless that one is negative |
/// | `conflicts "other"` | only one of the two may be set in a layer, and a higher layer's choice counts |
/// | `agreed_by "peers"` | all processes that open the component must have one value, which is checked at start-up and when jobs meet; with `"job"`, only the ranks of one job |
/// | `fallback "a,b"` | values from Open MPI that give the default, with a notice |
/// | `syntax "receive_queues"` | a `Text` that must be a valid list of verbs queues |
/// | `syntax "interfaces"` | a `List` of network interfaces, by name or as subnets |
/// | `algorithms "bcast:tree,bcast:chain"` | a `List` of rules such as `bcast chain bytes=1m-`, and what they can name |
/// | `separator ":"` | a `Text` that is a list: what stands between the items of a TOML array, if not a comma |
/// | `synonym "other"` | another name |
/// | `full_synonym "bcol_base_x"` | another name, which gets no prefix |
/// | `deprecated "old"` | a name that still works, with a notice |
///
/// ```
/// tutti_abi::params! {
///     pub struct Params {
///         /// Buffers made at the start. More costs memory; fewer, a slower first burst.
///         free_list_num: Count = "8", min "1", at_most "free_list_max";
///         /// Most buffers there may be, or -1 for no limit.
///         free_list_max: Int = "-1", min "-1";
///     }
/// }
/// assert!(Params::MANIFEST.starts_with("param free_list_num\ntype Count\ndefault 8\nmin 1\n"));
/// ```
#[macro_export]
macro_rules! params {
    ($(#[$attribute:meta])* $visibility:vis struct $name:ident {$(
        $(#[doc = $help:literal])+
        $field:ident: $kind:ident = $default:literal $(, $rule:ident $argument:literal)*;
    )*}) => {
        $(#[$attribute])*
        #[derive(Clone, Debug)]
        $visibility struct $name {$(
            $(#[doc = $help])+
            pub $field: $crate::params::$kind,
        )*}

        impl $name {
            /// These parameters, as lines of a manifest.
            pub const MANIFEST: &str = concat!($(
                "param ", stringify!($field), "\ntype ", stringify!($kind),
                "\ndefault ", $default, "\n",
                $(stringify!($rule), " ", $argument, "\n",)*
                $("help ", $help, "\n",)+
            )*);

            /// The values that the user has settled on.
            #[allow(dead_code, unused_variables)]
            pub fn read(from: &impl $crate::params::Lookup) -> Self {
                Self { $($field: from.value(stringify!($field)),)* }
            }
        }
    };
}
