//! How Fortran's procedures differ from the rows of the table.

use tutti_table::{Function, Parameter, Passing};

/// MPI-1's, which take an `INTEGER` where C has an address or a pointer. `mpi_f08` lacks them.
const NARROW: &str = "Address Type_extent Type_lb Type_ub Type_hvector Type_hindexed Type_struct \
    Keyval_create Keyval_free Attr_put Attr_get Attr_delete Errhandler_create Errhandler_set \
    Errhandler_get";

pub fn all() -> Vec<Function> {
    let is_of_c_alone = |function: &Function| {
        function.is_tool()
            || function.implementation == "same"
            || function.parameters.iter().any(|it| it.name == "c_status")
    };
    let mut functions = tutti_table::functions::read();
    functions.retain(|function| !is_of_c_alone(function));
    functions
}

pub trait Procedure {
    fn is_narrow(&self) -> bool;
    /// Its name without the `_c` of a large-count form.
    fn generic(&self) -> &str;
    /// Without `ierror`.
    fn dummies(&self) -> Vec<&Parameter>;
    fn has_ierror(&self) -> bool;
    /// Whether it takes a buffer of any type.
    fn has_choice(&self) -> bool;
    fn takes(&self, name: &str) -> bool;
    /// Whether `mpif.h` and `use mpi` get a second form, with a `TYPE(C_PTR)`.
    fn has_pointer_form(&self) -> bool {
        self.takes("baseptr")
    }
}

impl Procedure for Function {
    fn is_narrow(&self) -> bool {
        NARROW.split(' ').any(|name| name == self.name)
    }

    fn generic(&self) -> &str {
        if self.large { self.name.trim_end_matches("_c") } else { &self.name }
    }

    fn dummies(&self) -> Vec<&Parameter> {
        self.c_parameters().filter(|it| !is_command_line(self, it)).collect()
    }

    fn has_ierror(&self) -> bool {
        self.returns.is_none() && !self.variadic
    }

    fn has_choice(&self) -> bool {
        self.parameters.iter().any(|it| it.kind == "buffer")
    }

    fn takes(&self, name: &str) -> bool {
        self.parameters.iter().any(|it| it.name == name)
    }
}

/// Fortran programs do not pass their own.
pub fn is_command_line(function: &Function, parameter: &Parameter) -> bool {
    function.takes("argc") && matches!(parameter.name, "argc" | "argv")
}

/// For a callback that takes `TYPE(C_PTR)` by value: the function of `intel.rs` that adapts it.
pub fn intel_thunk(parameter: &Parameter) -> Option<&'static str> {
    match parameter.detail {
        "User_function+c" => Some("reduction"),
        "Datarep_conversion_function+c" => Some("conversion"),
        _ => None,
    }
}

/// Whether its length follows all the other arguments.
pub fn is_text(parameter: &Parameter) -> bool {
    matches!(parameter.kind, "string" | "char*" | "char**")
}

/// Whether the call only reads it.
pub fn is_input(parameter: &Parameter) -> bool {
    let is_written =
        matches!(parameter.kind, "buffer" | "string" | "int*") || is_boolean(parameter);
    parameter.constant || parameter.passing == Passing::Value && !is_written
}

/// Of `MPI_Abi_get_fortran_booleans` and its twin.
pub fn is_boolean(parameter: &Parameter) -> bool {
    matches!(parameter.name, "logical_true" | "logical_false")
}

/// Whether C has 64 bits for a number of this kind.
pub fn is_wide(kind: &str, large: bool) -> bool {
    matches!(kind, "aint" | "bytes" | "large" | "offset")
        || large && matches!(kind, "count" | "num" | "disp")
}
