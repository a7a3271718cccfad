//! Declares a component's counters.

/// Declares a struct of running totals, each with its help, and `register(&host)` to make it.
///
/// ```
/// tutti_abi::counters! {
///     pub struct Counters {
///         retries: "Sends that had to be repeated",
///     }
/// }
/// ```
#[macro_export]
macro_rules! counters {
    ($(#[$attribute:meta])* $visibility:vis struct $name:ident {$($field:ident: $help:literal,)*}) => {
        $(#[$attribute])*
        $visibility struct $name {$(#[doc = $help] pub $field: $crate::Counter,)*}

        impl $name {
            /// Makes the counters known to the core.
            pub fn register(host: &$crate::Host) -> Self {
                let kind = $crate::CounterKind::TOTAL;
                Self {$($field: host.counter(stringify!($field), kind, $help),)*}
            }
        }
    };
}
