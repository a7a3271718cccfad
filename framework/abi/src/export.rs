//! Turns a library into a component.

/// Exports a type as the library's component, and writes the manifest that tools read.
///
/// ```ignore
/// tutti_abi::export! {
///     btl "sm": SharedMemory, params Params,
///     about "Shared memory between the ranks of one host",
///     priority "65536",
///     reach "host",
/// }
/// ```
///
/// `params` names a [`params!`](crate::params!) struct, which may be empty. Then come facts:
///
/// | fact | meaning |
/// |---|---|
/// | `about "…"` | one line for `tutti info` |
/// | `priority "N"` | the default of `<framework>_<name>_priority`: the highest wins |
/// | `alias "vader"` | another name that users may give |
/// | `needs_library "libx.so.1"` | it cannot run without that library |
/// | `needs_library_in "library"` | it cannot run without the library that this parameter of its own names |
/// | `needs_path "/sys/class/x"` | it cannot run unless that exists |
/// | `needs_env "X"` | it cannot run unless that variable is set |
/// | `volunteers_with "/sys/class/x/y*"` | unless the user names it, it is left out where no such path exists; a final `*` matches any ending |
/// | `volunteers_with_adapter "mlx"` | likewise, where no RDMA or Slingshot device has a name or a driver that starts so, or with one of several words between commas |
/// | `named_in "mtl"` | it also counts as named, whatever its framework's list says, if this `List` of its own has its name |
/// | `on_request "why"` | it is left out unless the user names it or sets its priority |
/// | `parts_from_all "true"` | before this PML is closed, it is told to `part` from [`Peer::ANY`](crate::Peer::ANY), and all ranks wait until all have |
/// | `reach "self"`, `"host"`, `"network"` | a BTL reaches at most, and unless it is `network` certainly, those peers; network BTLs of lower priority stay unopened if no peer is left for them |
/// | `partial "true"` | a BCOL that leaves some collectives to others, so that `tutti config check` fails a list of only such |
/// | `serves "intra"`, `"several_hosts"`, `"inter"`, `"neighbors"`, `"group"` | the [kinds of team](crate::bcol::TeamKind) that a BCOL is offered; the default is `intra`, and `several_hosts` means those `intra` teams that span hosts. A BCOL without `intra` is opened only at its first team, where it must not fail or publish |
/// | `accepts_memory "cuda:device"` | a BCOL that can reduce in this [kind of memory](crate::MemoryKind::NAMES): a blocking call's operands may then have a [device address](crate::Source::device_address) and no other |
/// | `follows_library "libx.so.1"` | an accelerator is loaded only in a process that has loaded that library, in any version |
/// | `memory_kind "cuda"` | what `mpi_memory_alloc_kinds` calls an accelerator's memory; its own name by default |
/// | `channels "true"` | it may be opened once for each channel, and those instances called at the same time. A BCOL also lets other threads in while a program's own operation combines, as in a wait; a process with a component that lacks this has one channel |
/// | `uses "btl"` | a PML that sends through BTLs |
///
/// The manifest is text, a `key value` pair to a line, in the ELF section
/// [`MANIFEST_SECTION`](crate::raw::MANIFEST_SECTION). A reader skips keys that it does not know.
#[macro_export]
macro_rules! export {
    (
        $framework:ident $name:literal: $component:ty, params $params:ty
        $(, $fact:ident $value:literal)* $(,)?
    ) => {
        $crate::export! {
            table $framework $name: $crate::$framework::table::<$component>(), params $params
            $(, $fact $value)*
        }
    };
    // For a component that fills in the raw table itself.
    (
        table $framework:ident $name:literal: $table:expr, params $params:ty
        $(, $fact:ident $value:literal)* $(,)?
    ) => {
        const _: () = {
            const PARTS: &[&str] = &[
                concat!("tutti-manifest 1\nframework ", stringify!($framework), "\nname ", $name),
                concat!("\nversion ", env!("CARGO_PKG_VERSION"), "\ninterface "),
                $crate::INTERFACE_VERSION,
                concat!("\n", $(stringify!($fact), " ", $value, "\n"),*),
                <$params>::MANIFEST,
            ];

            #[unsafe(export_name = "tutti_manifest")]
            #[unsafe(link_section = ".tutti.manifest")]
            static MANIFEST: [u8; $crate::__private::joined_len(PARTS)] =
                $crate::__private::joined(PARTS);

            #[unsafe(export_name = $crate::digest_symbol!())]
            static DIGEST: u64 = $crate::__private::DIGEST;
        };
        $crate::export!(root "tutti_component", $framework: $table);
    };
    // The header alone, under that symbol.
    (root $symbol:literal, $framework:ident: $table:expr) => {
        const _: () = {
            use $crate::__private::abi_stable::library::{LibHeader, RootModuleResult};
            use $crate::__private::abi_stable::prefix_type::{PrefixRefTrait, PrefixTypeTrait};
            use $crate::__private::abi_stable::{library::CheckTypeLayout, std_types::ROk};

            extern "C" fn root() -> RootModuleResult {
                let table: $crate::$framework::Root = $table.leak_into_prefix();
                // SAFETY: the loader casts it back, having checked it against the same type.
                ROk(unsafe { table.to_prefix_ref().cast() })
            }

            #[unsafe(export_name = $symbol)]
            // SAFETY: `root` returns a table of the type that is named here.
            static HEADER: LibHeader = unsafe {
                LibHeader::from_constructor::<$crate::$framework::Root>(root, CheckTypeLayout::Yes)
            };
        };
    };
}

/// The name under which a component exports its `DIGEST`. An attribute takes a macro, but no constant.
#[doc(hidden)]
#[macro_export]
macro_rules! digest_symbol {
    () => {
        "tutti_abi_digest"
    };
}

/// Two libraries that have the same one were built from the same interface: see `build.rs`.
pub const DIGEST: u64 = match u64::from_str_radix(env!("TUTTI_ABI_DIGEST"), 10) {
    Ok(digest) => digest,
    Err(_) => panic!("the digest is not a number"),
};

/// Bytes in all the parts.
pub const fn joined_len(parts: &[&str]) -> usize {
    match parts {
        [] => 0,
        [first, rest @ ..] => first.len() + joined_len(rest),
    }
}

/// The parts, end to end.
pub const fn joined<const LEN: usize>(mut parts: &[&str]) -> [u8; LEN] {
    let mut bytes = [0; LEN];
    let mut room: &mut [u8] = &mut bytes;
    while let [first, rest @ ..] = parts {
        let (here, beyond) = room.split_at_mut(first.len());
        here.copy_from_slice(first.as_bytes());
        (room, parts) = (beyond, rest);
    }
    bytes
}
