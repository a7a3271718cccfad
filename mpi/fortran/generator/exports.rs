//! Writes the names under which compiled programs look for things. Those that start with `__` are
//! gfortran's for what a module holds, so the library serves whichever version compiled it.
//! Each library has the names of Tutti's own modules, and those of its interface's own MPI.

use crate::procedure::{Procedure, intel_thunk};
use crate::sections::OTHER_COMPILERS;
use tutti_table::Function;
use tutti_table::Interface::{self, Mpich, OpenMpi, Standard};
use tutti_table::constants::HANDLES;

pub fn generate(procedures: &[Function], interface: Interface) -> String {
    let mut exports = Exports::default();
    procedures.iter().for_each(|function| exports.procedure(function, interface));
    exports.hand_written(interface);
    exports.sizeof(interface);
    HANDLES.iter().for_each(|handle| exports.operators(&handle.to_lowercase(), interface));
    exports.types(interface);
    exports.constants(interface);
    exports.0
}

/// The types that `MPI_Sizeof` takes: Open MPI's name for each, its Fortran type, and its size.
pub const SIZED: [(&str, &str, usize); 14] = [
    ("character", "character(len=*)", 1),
    ("logical", "logical", 4),
    ("int8", "integer(1)", 1),
    ("int16", "integer(2)", 2),
    ("int32", "integer(4)", 4),
    ("int64", "integer(8)", 8),
    ("real32", "real(4)", 4),
    ("real64", "real(8)", 8),
    ("real80", "real(10)", 16),
    ("real128", "real(16)", 16),
    ("complex32", "complex(4)", 8),
    ("complex64", "complex(8)", 16),
    ("complex80", "complex(10)", 32),
    ("complex128", "complex(16)", 32),
];

/// The same in MPICH's `use mpi`, of releases 4 and 5.
const SIZED_BY_MPICH: [(&str, usize); 5] =
    [("ch ch1 i1", 1), ("i2", 2), ("i i4 l l4 r r4", 4), ("cx cx8 d i8 r8", 8), ("cx16", 16)];

#[derive(Default)]
struct Exports(String);

impl Exports {
    fn function(&mut self, name: &str, target: &str) {
        self.0 +=
            &format!("export!({:?}, {target});\n", name.to_lowercase().replace("_mod_", "_MOD_"));
    }

    fn profiled(&mut self, name: &str, target: &str, interface: Interface) {
        self.function(name, target);
        self.function(&format!("p{name}"), target);
        if interface == Mpich && name.contains("_f08") {
            self.function(&format!("p{}", name.replacen('_', "r_", 1)), target);
        }
    }

    fn variable(&mut self, name: &str, rust: &str, value: &str) {
        self.0 += &format!("#[unsafe(no_mangle)] static mut {name}: {rust} = {value};\n");
    }

    fn procedure(&mut self, function: &Function, interface: Interface) {
        let (name, c_name) = (&function.name, function.c_name());
        if !function.large {
            self.profiled(&format!("{c_name}_"), name, interface);
            if function.has_pointer_form() {
                self.profiled(&format!("{c_name}_cptr_"), name, interface);
            }
        }
        let suffix = if function.has_choice() { "_f08ts" } else { "_f08" };
        let has_own_body = function.has_choice() || function.takes("buffer_addr");
        let target = if has_own_body { format!("{name}{suffix}") } else { name.clone() };
        self.profiled(&format!("{c_name}{suffix}_"), &target, interface);
        for compiler in OTHER_COMPILERS.iter().filter(|_| function.has_choice()) {
            let target = format!("{target}_{compiler}");
            self.profiled(&format!("{c_name}{suffix}_{compiler}_"), &target, Standard);
        }
        if function.parameters.iter().any(|it| intel_thunk(it).is_some()) {
            self.profiled(&format!("{c_name}_f08_intel_"), &format!("{name}_intel"), Standard);
        }
        // Open MPI's own module passes a buffer by its address.
        if function.has_choice() && interface == OpenMpi {
            self.profiled(&format!("{c_name}_f08_"), name, interface);
        }
        if function.large && interface == Mpich {
            let generic = tutti_table::c_name(function.generic());
            self.profiled(&format!("{generic}{suffix}_large_"), &target, interface);
        }
        if interface == OpenMpi && function.form.is_some() && name.ends_with("_init") {
            self.profiled(&format!("mpix_{name}_"), name, interface);
            self.profiled(&format!("mpix_{name}_f08_"), name, interface);
        }
    }

    fn hand_written(&mut self, interface: Interface) {
        for suffix in ["", "_f08", "_f08ts"] {
            self.profiled(&format!("mpi_f_sync_reg{suffix}_"), "intrinsic::nothing", interface);
        }
        for compiler in OTHER_COMPILERS {
            let name = format!("mpi_f_sync_reg_f08ts_{compiler}_");
            self.profiled(&name, "intrinsic::nothing", Standard);
        }
        if interface == Mpich {
            // Its library finds the common blocks here. This one needs no telling.
            self.function("mpirinitf_", "intrinsic::nothing");
        }
        for owner in ["", "comm_", "type_", "win_"] {
            let value = if owner.is_empty() { "i32" } else { "isize" };
            let duplicate = format!("duplicate::<{value}>");
            for (role, target) in
                [("dup", &*duplicate), ("null_copy", "omit"), ("null_delete", "forget")]
            {
                let (name, target) =
                    (format!("mpi_{owner}{role}_fn"), format!("attribute::{target}"));
                self.profiled(&format!("{name}_"), &target, interface);
                self.function(&format!("__mpi_f08_callbacks_MOD_{name}"), &target);
            }
        }
        for name in ["f082f", "f2f08"].iter().filter(|_| interface == Mpich) {
            for prefix in ["", "p"] {
                let symbol = format!("__mpi_f08_types_MOD_{prefix}mpi_status_{name}");
                self.function(&symbol, &format!("Status_{name}"));
            }
        }
    }

    fn sizeof(&mut self, interface: Interface) {
        let target = |size| format!("intrinsic::size::<{size}>");
        for (name, _, size) in SIZED {
            let ranks = (1..=15).map(|rank| format!("r{rank}")).chain(["scalar".into()]);
            let mark = if name.ends_with(char::is_numeric) { "x" } else { "" };
            let symbols = match interface {
                Standard => Vec::new(),
                Mpich => vec![format!("__mpi_f08_types_MOD_mpi_sizeof_{mark}{name}")],
                OpenMpi => ranks
                    .flat_map(|it| ["", "p"].map(|p| format!("{p}mpi_sizeof_{name}_{it}_")))
                    .collect(),
            };
            self.function(&format!("tutti_sizeof_{name}_"), &target(size));
            symbols.iter().for_each(|symbol| self.function(symbol, &target(size)));
        }
        for (names, size) in SIZED_BY_MPICH.into_iter().filter(|_| interface == Mpich) {
            for name in names.split(' ').flat_map(|name| [name.into(), format!("{name}v")]) {
                self.function(&format!("__mpi_sizeofs_MOD_mpi_sizeof_{name}"), &target(size));
            }
        }
    }

    fn operators(&mut self, handle: &str, interface: Interface) {
        for (short, long, target) in [("eq", "eq", "same"), ("ne", "neq", "different")] {
            let symbols = match interface {
                Standard => Vec::new(),
                OpenMpi => type_modules(interface)
                    .iter()
                    .map(|module| format!("__{module}_MOD_ompi_{handle}_op_{short}"))
                    .collect(),
                Mpich => [long.into(), format!("f08_{long}_f"), format!("f_{long}_f08")]
                    .map(|name| format!("__mpi_f08_types_MOD_mpi_{handle}_{name}"))
                    .into_iter()
                    .chain([format!("__mpi_constants_MOD_{handle}{long}")])
                    .collect(),
            };
            for symbol in symbols.into_iter().chain([format!("tutti_{handle}_{short}_")]) {
                self.function(&symbol, &format!("intrinsic::{target}"));
            }
        }
    }

    /// What a program needs to put a handle or a status in a polymorphic variable.
    fn types(&mut self, interface: Interface) {
        let status = interface.value("F_STATUS_SIZE").expect("there are statuses");
        let types = HANDLES.map(|handle| (handle, 1)).into_iter().chain([("Status", status)]);
        for (module, (name, len)) in
            type_modules(interface).iter().flat_map(|it| types.clone().map(move |t| (it, t)))
        {
            let unique = format!("{module}_Mpi_{}", name.to_lowercase());
            let hash = unique
                .bytes()
                .fold(0_u32, |hash, it| hash.wrapping_mul(65599).wrapping_add(it.into()));
            let [initial, table] =
                ["def_init", "vtab"].map(|it| format!("__{module}_MOD___{it}_{unique}"));
            self.variable(&initial, &format!("[i32; {len}]"), &format!("[0; {len}]"));
            let value =
                format!("intrinsic::TypeTable::new({}, &raw const {initial})", hash % 100_000_000);
            self.variable(&table, &format!("intrinsic::TypeTable<{len}>"), &value);
        }
    }

    /// gfortran passes a named constant of a derived type by the address of the module's copy.
    fn constants(&mut self, interface: Interface) {
        let theirs = [None, Some("mpi_f08_compile_constants"), Some("mpi_f08_types")];
        for constant in interface.constants().iter().filter(|it| it.handle().is_some()) {
            let name = tutti_table::c_name(constant.name).to_lowercase();
            let value = interface.fortran_value(constant).to_string();
            for module in theirs[interface as usize].into_iter().chain(["mpi_f08"]) {
                self.variable(&format!("__{module}_MOD_{name}"), "i32", &value);
            }
            if interface == OpenMpi {
                self.variable(&format!("ompi_f08_{}", name.trim_end_matches("_t")), "i32", &value);
            }
        }
    }
}

/// The modules in which some release declares the types.
fn type_modules(interface: Interface) -> &'static [&'static str] {
    match interface {
        Standard => &["mpi_f08_types"],
        Mpich => &["mpi_f08_types", "mpi_constants"],
        OpenMpi => &["mpi_f08_types", "mpi_types"],
    }
}
