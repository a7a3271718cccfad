//! Writes an interface's constants and exported variables as Rust.

use std::collections::{BTreeMap, BTreeSet};
use tutti_table::Interface::{self, Mpich, OpenMpi, Standard};
use tutti_table::constants::HANDLES;
use tutti_table::families::{FAMILIES, Family};
use tutti_table::{Constant, sentinels};

pub fn generate(interface: Interface) -> String {
    let families: String = FAMILIES.iter().map(|it| family(it, interface)).collect();
    let forms = HANDLES.map(|handle| form(handle, interface)).concat();
    let objects = if interface == OpenMpi { objects() } else { String::new() };
    [scalars(interface), families, forms, integers(interface), objects, sentinels(interface)]
        .concat()
}

/// Where the interface leaves one open, it has the engine's value.
fn scalars(interface: Interface) -> String {
    let scalar = |constant: &Constant| {
        let Constant { name, c_type, value, .. } = *constant;
        let rust = match c_type {
            _ if name.starts_with("MAX_") || name == "ERR_LASTCODE" => "i32",
            "MPI_Offset" => "i64",
            "void*" | "int*" | "MPI_Status*" | "MPI_T_pvar_handle" => "usize",
            _ => return None,
        };
        let value = interface.value(name).unwrap_or(value);
        Some(format!("pub const {name}: {rust} = {value}_i64 as {rust};\n"))
    };
    Standard.constants().iter().filter_map(scalar).collect()
}

fn family(family: &Family, interface: Interface) -> String {
    let members = Standard.constants().iter().filter(|it| family.has(it) && interface != Standard);
    let (mut pairs, mut absent) = (Vec::new(), Vec::new());
    for member in members {
        match interface.value(member.name) {
            Some(value) => pairs.push((member.value, value)),
            None => absent.push(member.value),
        }
    }
    let (name, is_mask) = (family.name, family.is_mask() && interface != Standard);
    format!(
        "#[derive(Clone, Copy)] pub enum {name} {{}}\n\
         impl {name} {{ pub const ABSENT: &[i32] = &{absent:?}; }}\n\
         impl super::Family for {name} {{\n\
         const PAIRS: &[(i32, i32)] = &{pairs:?};\nconst IS_MASK: bool = {is_mask};\n}}\n"
    )
}

fn null_of(handle: &str) -> i64 {
    Standard.value(&format!("{}_NULL", handle.to_uppercase())).expect("each kind has a null")
}

fn form(handle: &str, interface: Interface) -> String {
    let form = match interface {
        Mpich if handle != "File" => format!("Int<{}>", null_of(handle)),
        _ => "Word".to_owned(),
    };
    format!("pub type {handle} = super::CHandle<super::interface::{form}>;\n")
}

/// The interface's predefined handles that the engine has too, by the engine's numbers.
fn predefined(interface: Interface) -> BTreeMap<i64, &'static Constant> {
    let handles = interface.constants().iter().filter(|it| it.handle().is_some());
    handles.filter_map(|it| Some((Standard.value(it.name)?, it))).collect()
}

/// Between the engine's numbers and handles as integers, which is how Fortran and MPICH hold them.
fn integers(interface: Interface) -> String {
    let (mut numbers, mut integers, mut datatypes) = (String::new(), String::new(), Vec::new());
    for (number, constant) in predefined(interface).into_iter().filter(|_| interface != Standard) {
        let (handle, integer) = (constant.handle().unwrap(), constant.value as i32);
        numbers += &format!("({}, {integer}) => {number},\n", null_of(handle));
        integers += &format!("{number} => {integer},\n");
        datatypes.extend((handle == "Datatype").then_some((integer, number)));
    }
    format!(
        "#[inline] pub fn number_of(null: u32, integer: i32) -> u32 {{\n\
         match (null, integer) {{ {numbers} _ => integer as u32 }} }}\n\
         #[inline] pub fn integer_of(number: u32) -> i32 {{\n\
         match number {{ {integers} _ => number as i32 }} }}\n\
         pub const DATATYPES: &[(i32, u32)] = &{datatypes:?};\n"
    )
}

/// What Open MPI's predefined handles point to. One that the engine lacks is no valid handle.
fn objects() -> String {
    let (mut text, mut symbols) = (String::new(), BTreeSet::new());
    for constant in OpenMpi.constants() {
        let Some(handle) = constant.handle().filter(|_| symbols.insert(constant.remark)) else {
            continue;
        };
        let (symbol, number) = (constant.remark, Standard.value(constant.name).unwrap_or(0));
        let object = format!("super::interface::Object<{}>", Interface::object_size(handle) - 4);
        text += &format!(
            "#[unsafe(no_mangle)] static mut {symbol}: {object} = <{object}>::new({number});\n"
        );
    }
    let address = |constant: &Constant| format!("(&raw const {}).cast()", constant.remark);
    let known = predefined(OpenMpi);
    let arms = known.iter().map(|(number, it)| format!("{number} => {},\n", address(it)));
    let all = known.values().map(|it| format!("{},\n", address(it)));
    format!(
        "{text}#[inline] pub fn object_of(number: u32) -> *const u32 {{\n\
         match number {{ {} _ => std::ptr::null() }} }}\n\
         pub const OBJECTS: &[*const u32] = &[{}];\n",
        arms.collect::<String>(),
        all.collect::<String>(),
    )
}

/// Fortran's are here so that C programs can know its statuses without a Fortran library.
fn sentinels(interface: Interface) -> String {
    let all = sentinels::of(interface);
    let sizes: BTreeMap<_, _> = all.iter().fold(BTreeMap::new(), |mut sizes, it| {
        let size = sizes.entry(&it.block).or_default();
        *size = (it.offset + it.size).max(*size);
        sizes
    });
    let block = |(name, size): (_, usize)| {
        // The linker warns if a program's copy is of another size, or is aligned more strictly.
        format!(
            "#[unsafe(no_mangle)] #[unsafe(link_section = \".bss.{name}\")]\n\
             static mut {name}: [u8; {size}] = [0; {size}];\n\
             std::arch::global_asm!(\".pushsection .bss.{name},\\\"aw\\\",@nobits\", \
             \".balign 32\", \".popsection\");\n"
        )
    };
    let mut text: String = sizes.into_iter().map(block).collect();
    for name in ["STATUS_IGNORE", "STATUSES_IGNORE"].iter().filter(|_| interface != Standard) {
        let named: Vec<_> = all.iter().filter(|it| it.name == *name).collect();
        for (binding, it) in [("F", named[0]), ("F08", named[named.len() - 1])] {
            text += &format!(
                "#[unsafe(no_mangle)] static mut MPI_{binding}_{name}: *const u8 = \
                 (&raw const {}).cast::<u8>().wrapping_add({});\n",
                it.block, it.offset
            );
        }
    }
    text
}
