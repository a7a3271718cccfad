//! Fills in the template of the modules, which hold only declarations. They are in gfortran's dialect,
//! which `tutti fortran-modules` adapts to other compilers.

use crate::constants;
use crate::exports::SIZED;
use crate::procedure::{Procedure, is_boolean, is_input, is_text, is_wide};
use tutti_table::constants::HANDLES;
use tutti_table::{Function, Interface, Parameter, Passing};

pub fn generate(procedures: &[Function], interface: Interface) -> String {
    let of_mpi = procedures.iter().filter(|it| !it.large).map(in_mpi);
    let forms = procedures.chunk_by(|a, b| a.generic() == b.generic() && !has_own_name(b));
    let of_f08 = forms.filter(|forms| !forms[0].is_narrow()).map(in_f08);
    include_str!("../mpi.f90.in")
        .replace("@INTEGERS@\n", &constants::integers(interface))
        .replace("@HANDLE_TYPES@\n", &HANDLES.map(handle_type).concat())
        .replace("@STATUS@\n", &status_fields(interface))
        .replace("@SIZEOF@\n", &SIZED.map(|(name, kind, _)| sizeof(name, kind)).concat())
        .replace("@CALLBACKS@\n", &callbacks())
        .replace("@INTEGER_HANDLES@\n", &constants::of_integer_handles(interface))
        .replace("@TYPED_HANDLES@\n", &constants::of_typed_handles(interface))
        .replace("@PROCEDURES@\n", &of_mpi.collect::<String>())
        .replace("@F08_PROCEDURES@\n", &of_f08.collect::<String>())
}

/// Fortran cannot tell procedures apart by the interfaces of their callbacks.
fn has_own_name(function: &Function) -> bool {
    function.large && function.parameters.iter().any(|it| it.kind == "fn")
}

fn handle_type(handle: &str) -> String {
    let operator = |(sign, name)| {
        format!(
            "interface operator({sign})\nelemental logical function tutti_{handle}_{name}(a, b)\n\
             import\ntype(MPI_{handle}), intent(in) :: a, b\nend function\nend interface\n\
             private :: tutti_{handle}_{name}\n"
        )
    };
    let operators = [("==", "eq"), ("/=", "ne")].map(operator).concat();
    format!("type, bind(C) :: MPI_{handle}\ninteger(c_int) :: MPI_VAL\nend type\n{operators}")
}

fn status_fields(interface: Interface) -> String {
    const PUBLIC: &str = "integer(c_int) :: MPI_SOURCE, MPI_TAG, MPI_ERROR\n";
    match interface {
        Interface::Standard => format!("{PUBLIC}integer(c_int) :: MPI_internal(5)\n"),
        Interface::Mpich => format!("integer(c_int) :: count_lo, count_hi_and_cancelled\n{PUBLIC}"),
        Interface::OpenMpi => format!("{PUBLIC}integer(c_int) :: MPI_internal(3)\n"),
    }
}

fn sizeof(name: &str, kind: &str) -> String {
    // Only x86 has these kinds.
    if kind.ends_with("(10)")
        && std::env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|it| it != "x86_64")
    {
        return String::new();
    }
    format!(
        "subroutine tutti_sizeof_{name}(x, size, ierror)\n{kind}, intent(in) :: x(..)\n\
         integer :: size\ninteger, optional :: ierror\nend subroutine\n"
    )
}

/// The interfaces of the callbacks that several kinds of object have.
fn callbacks() -> String {
    let of_attributes = [("Comm", "Comm"), ("Type", "Datatype"), ("Win", "Win")].map(|(owner, handle)| {
        let common = format!(
            "import\ntype(MPI_{handle}) :: object\ninteger :: keyval, ierror\n\
             integer(MPI_ADDRESS_KIND) :: extra_state, value"
        );
        format!(
            "subroutine MPI_{owner}_copy_attr_function(object, keyval, extra_state, value, copy, flag, ierror)\n\
             {common}, copy\nlogical :: flag\nend subroutine\n\
             subroutine MPI_{owner}_delete_attr_function(object, keyval, value, extra_state, ierror)\n\
             {common}\nend subroutine\n"
        )
    });
    let of_errors = ["Comm", "File", "Session", "Win"].map(|handle| {
        format!(
            "subroutine MPI_{handle}_errhandler_function(object, error_code)\n\
             import\ntype(MPI_{handle}) :: object\ninteger :: error_code\nend subroutine\n"
        )
    });
    of_attributes.concat() + &of_errors.concat()
}

#[derive(Clone, Copy, PartialEq)]
enum Binding {
    Mpi,
    /// The same, with memory returned as a `TYPE(C_PTR)`.
    MpiWithPointer,
    F08,
}

fn in_mpi(function: &Function) -> String {
    let name = function.c_name();
    let both = |prefix: &str| {
        let plain = interface(function, &format!("{prefix}{name}"), Binding::Mpi);
        if !function.has_pointer_form() {
            return format!("interface\n{plain}end interface\n");
        }
        let other = interface(function, &format!("{prefix}{name}_cptr"), Binding::MpiWithPointer);
        format!("interface {prefix}{name}\n{plain}{other}end interface\n")
    };
    both("") + &both("P")
}

/// A generic name for a function and its large-count form.
fn in_f08(forms: &[Function]) -> String {
    // Where only an address becomes a count, Fortran sees no difference.
    let differs =
        |it: &&Parameter| is_wide(it.kind, true) != is_wide(it.kind, false) || it.large_only;
    let is_one = !forms[0].parameters.iter().any(|it| differs(&it));
    let forms = if is_one { &forms[..1] } else { forms };
    let suffix = if forms[0].has_choice() { "_f08ts" } else { "_f08" };
    let both = |prefix: &str| {
        let specific = |it: &Function| {
            interface(it, &format!("{prefix}{}{suffix}", it.c_name()), Binding::F08)
        };
        let specifics: String = forms.iter().map(specific).collect();
        format!("interface {prefix}{}\n{specifics}end interface\n", forms[0].c_name())
    };
    both("") + &both("P")
}

fn interface(function: &Function, name: &str, binding: Binding) -> String {
    let dummies = function.dummies();
    let mut names: Vec<_> = dummies.iter().map(|it| it.name).collect();
    let mut lines: String = dummies.iter().map(|it| declaration(function, it, binding)).collect();
    if function.has_ierror() {
        names.push("ierror");
        lines += if binding == Binding::F08 {
            "integer, optional :: ierror\n"
        } else {
            "integer :: ierror\n"
        };
    }
    let unit = if function.returns.is_some() { "function" } else { "subroutine" };
    if let Some(kind) = function.returns {
        lines += &format!("{} :: {name}\n", number(function, kind));
    }
    format!("{unit} {name}({})\nimport\n{lines}end {unit}\n", names.join(", "))
}

fn number(function: &Function, kind: &str) -> &'static str {
    match kind {
        "double" => "double precision",
        "flag" => "logical",
        _ if function.is_narrow() => "integer",
        // The kinds of addresses, counts and offsets are all the same.
        "pointer" | "address" => "integer(8)",
        _ if is_wide(kind, function.large) => "integer(8)",
        _ => "integer",
    }
}

fn declaration(function: &Function, parameter: &Parameter, binding: Binding) -> String {
    let Parameter { name, kind, detail, passing, .. } = *parameter;
    let is_f08 = binding == Binding::F08;
    let intent = if is_input(parameter) { ", intent(in)" } else { "" };
    let is_array = matches!(passing, Passing::Array(_));
    let shape = match passing {
        Passing::Array("[][3]") => "(3, *)",
        _ if name == "array_of_argv" => "(count, *)",
        _ if is_array => "(*)",
        _ => "",
    };
    let unchecked = || format!("!GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}\ntype(*) :: {name}(*)\n");
    let fortran = match (kind, name) {
        ("buffer", _) if is_f08 => return format!("type(*), asynchronous{intent} :: {name}(..)\n"),
        ("buffer", _) | (_, "buffer_addr") if !is_f08 => return unchecked(),
        // Older modules let programs pass any shape for what a collective may ignore.
        _ if (is_array || matches!(name, "sendtype" | "recvtype"))
            && function.form.is_some()
            && !is_f08 =>
        {
            return unchecked();
        }
        ("fn", _) if is_f08 => {
            let callback = detail.replace("+c", if function.large { "_c" } else { "" });
            return format!("procedure(MPI_{callback}) :: {name}\n");
        }
        ("fn", _) => return format!("external :: {name}\n"),
        ("status", _) if is_f08 => "type(MPI_Status)".into(),
        ("F08_status", _) => "type(MPI_Status)".into(),
        ("status" | "F_status", _) => {
            let more = if is_array { ", *" } else { "" };
            return format!("integer{intent} :: {name}(MPI_STATUS_SIZE{more})\n");
        }
        (_, "baseptr" | "buffer_addr") if binding != Binding::Mpi => "type(c_ptr)".into(),
        _ if is_text(parameter) => "character(len=*)".into(),
        _ if is_boolean(parameter) => "logical".into(),
        _ => match parameter.handle() {
            Some(handle) if is_f08 => format!("type(MPI_{handle})"),
            _ => number(function, kind).to_owned(),
        },
    };
    format!("{fortran}{intent} :: {name}{shape}\n")
}
