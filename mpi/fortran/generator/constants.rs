//! Writes the declarations of constants, in a form that suits both fixed and free source.

use std::collections::BTreeMap;
use tutti_table::Interface::{self, Mpich, OpenMpi, Standard};
use tutti_table::{Constant, c_name, sentinels};

pub fn header(interface: Interface) -> String {
    let functions =
        [("DOUBLE PRECISION", "WTIME WTICK"), ("INTEGER(KIND=8)", "AINT_ADD AINT_DIFF")];
    let functions = functions.iter().flat_map(|(kind, names)| {
        let names =
            names.split(' ').flat_map(|name| [format!("MPI_{name}"), format!("PMPI_{name}")]);
        names.map(move |name| format!("{kind} {name}\nEXTERNAL {name}\n"))
    });
    let text = [integers(interface), of_integer_handles(interface), functions.collect()].concat();
    let lines: String = text.lines().map(|line| format!("      {line}\n")).collect();
    let owner = interface.owner();
    format!("! MPI-5.0 with {owner} ABI, from Tutti. Generated: do not edit.\n{lines}")
}

fn parameter(kind: &str, name: &str, value: impl std::fmt::Display) -> String {
    format!("{kind} {name}\nPARAMETER ({name}={value})\n")
}

/// What all three bindings declare alike.
pub fn integers(interface: Interface) -> String {
    let of_c = interface.declared().into_iter().filter_map(|constant| {
        let (name, value) = (c_name(constant.name), interface.fortran_value(&constant));
        Some(match (constant.c_type, constant.name.split_once('_')) {
            (_, Some(("T", _))) => return None,
            (_, Some(("F", "STATUS_SIZE"))) => parameter("INTEGER", "MPI_STATUS_SIZE", value),
            (_, Some(("F", field))) => parameter("INTEGER", &c_name(field), value + 1),
            ("int" | "error", _) => parameter("INTEGER", &name, value),
            ("MPI_Offset", _) => parameter("INTEGER(KIND=8)", &name, value),
            _ => return None,
        })
    });
    let kinds = [("ADDRESS", 8), ("COUNT", 8), ("OFFSET", 8), ("INTEGER", 4)];
    let kinds = kinds.map(|(name, kind)| parameter("INTEGER", &format!("MPI_{name}_KIND"), kind));
    of_c.chain(kinds).collect()
}

/// `declare` gets each handle's kind, name and value.
fn handles(interface: Interface, declare: impl Fn(&str, String, i64) -> String) -> String {
    let each =
        |it: &Constant| Some(declare(it.handle()?, c_name(it.name), interface.fortran_value(it)));
    interface.declared().iter().filter_map(each).collect()
}

fn capabilities(value: &str) -> String {
    let names = ["MPI_SUBARRAYS_SUPPORTED", "MPI_ASYNC_PROTECTS_NONBLOCKING"];
    names.map(|name| parameter("LOGICAL", name, value)).concat()
}

/// A sentinel's type and shape, unless it is a status.
fn declaration(name: &str) -> (&'static str, &'static str) {
    match name {
        "ARGV_NULL" => ("CHARACTER", "(1)"),
        "ARGVS_NULL" => ("CHARACTER", "(1,1)"),
        "ERRCODES_IGNORE" | "UNWEIGHTED" | "WEIGHTS_EMPTY" => ("INTEGER", "(1)"),
        _ => ("INTEGER", ""),
    }
}

/// The predefined callbacks, each with its interface in `mpi_f08`.
fn callbacks() -> impl Iterator<Item = (String, &'static str)> {
    let callbacks = Standard.constants().iter().filter(|it| it.c_type.contains("_function"));
    callbacks.map(|it| (c_name(it.name), it.c_type.trim_end_matches('*')))
}

/// The rest of `mpif.h` and `use mpi`.
pub fn of_integer_handles(interface: Interface) -> String {
    let mut text = handles(interface, |_, name, value| parameter("INTEGER", &name, value));
    text += &capabilities(".FALSE.");
    // Removed by MPI-3. Programs still test for them, though no call gives these unused values.
    let removed = match interface {
        Standard => [181, 182, 183],
        Mpich => [5, 8, 11],
        OpenMpi => [4, 7, 10],
    };
    for (value, name) in removed.into_iter().zip(["HVECTOR", "HINDEXED", "STRUCT"]) {
        text += &parameter("INTEGER", &format!("MPI_COMBINER_{name}_INTEGER"), value);
    }
    let all = sentinels::of(interface);
    let in_order: BTreeMap<_, _> =
        all[..sentinels::NAMES.len()].iter().map(|it| ((&it.block, it.offset), it.name)).collect();
    for ((block, _), name) in in_order {
        let (kind, shape) = match name {
            "STATUS_IGNORE" => ("INTEGER", "(MPI_STATUS_SIZE)"),
            "STATUSES_IGNORE" => ("INTEGER", "(MPI_STATUS_SIZE,1)"),
            name => declaration(name),
        };
        let (name, block) = (c_name(name), block.trim_end_matches('_'));
        text += &format!("{kind} {name}{shape}\nCOMMON /{block}/ {name}\n");
    }
    let callbacks = callbacks().filter(|(name, _)| !name.ends_with("_C"));
    text + &callbacks.map(|(name, _)| format!("EXTERNAL {name}\n")).collect::<String>()
}

/// The rest of `mpi_f08`.
pub fn of_typed_handles(interface: Interface) -> String {
    let mut text = handles(interface, |handle, name, value| {
        format!("type(MPI_{handle}), parameter :: {name} = MPI_{handle}({value})\n")
    });
    text += &capabilities(".TRUE.");
    let mut all = sentinels::of(interface);
    for sentinel in all.split_off(all.len() - sentinels::NAMES.len()) {
        let (kind, shape) = match sentinel.name {
            "STATUS_IGNORE" => ("type(MPI_Status)", ""),
            "STATUSES_IGNORE" => ("type(MPI_Status)", "(1)"),
            name => declaration(name),
        };
        let (name, block) = (c_name(sentinel.name), sentinel.block);
        text += &format!("{kind}, bind(C, name='{block}'), target :: {name}{shape}\n");
    }
    let is_current =
        |(_, kind): &(_, &str)| !matches!(*kind, "MPI_Copy_function" | "MPI_Delete_function");
    let declare = |(name, kind)| format!("procedure({kind}) :: {name}\n");
    text + &callbacks().filter(is_current).map(declare).collect::<String>()
}
