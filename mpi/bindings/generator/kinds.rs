//! What each kind of parameter is in C and in Rust, and how it is checked and converted.

use tutti_table::functions::handle_of_kind;
use tutti_table::{Function, Parameter, Passing, families};

/// The C type and the Rust type of one value of `kind`.
pub fn types(kind: &str, large: bool) -> (String, &'static str) {
    let (c, rust) = match (kind, large) {
        ("int" | "flag" | "length" | "rank" | "tag" | "anytag", _)
        | ("keyval" | "code" | "constant" | "weights", _)
        | ("count" | "num" | "disp", false) => ("int", "c_int"),
        ("large", _) | ("count" | "num" | "bytes", true) => ("MPI_Count", "i64"),
        ("aint", _) | ("disp", true) | ("bytes", false) => ("MPI_Aint", "isize"),
        ("offset", _) => ("MPI_Offset", "i64"),
        ("fint", _) => ("MPI_Fint", "c_int"),
        ("double", _) => ("double", "f64"),
        ("buffer" | "pointer", _) => ("void *", "*mut u8"),
        ("address", _) => ("void", "*mut u8"),
        ("string", _) => ("char *", "*mut u8"),
        ("int*", _) => ("int *", "*mut u8"),
        ("char*", _) => ("char *", "*mut u8"),
        ("char**", _) => ("char **", "*mut u8"),
        ("char***", _) => ("char ***", "*mut u8"),
        ("status" | "C_status", _) => ("MPI_Status", "abi::CStatus"),
        ("F_status", _) => ("MPI_Fint", "abi::CStatus"),
        ("F08_status", _) => ("MPI_F08_status", "abi::CStatus"),
        ("T_cb_safety" | "T_source_order", _) => return (format!("MPI_{kind}"), "c_int"),
        ("type", _) => ("MPI_Datatype", "abi::CHandle"),
        // An info that may be null.
        ("hints", _) => ("MPI_Info", "abi::CHandle"),
        // A communicator that need not be valid; the engine checks it where it matters.
        ("anycomm", _) => ("MPI_Comm", "abi::CHandle"),
        // A file that may be null.
        ("anyfile", _) => ("MPI_File", "abi::CHandle"),
        _ if is_handle(kind) || kind.starts_with("T_") => {
            return (format!("MPI_{}{}", kind[..1].to_uppercase(), &kind[1..]), "abi::CHandle");
        }
        _ => panic!("unknown kind `{kind}`"),
    };
    (c.to_owned(), rust)
}

pub fn is_handle(kind: &str) -> bool {
    matches!(kind, "comm" | "group" | "type" | "op" | "info" | "errhandler")
        || matches!(
            kind,
            "request" | "message" | "win" | "file" | "session" | "anycomm" | "anyfile"
        )
}

/// The parameter as a prototype declares it.
pub fn c_declaration(parameter: &Parameter, large: bool) -> String {
    let Parameter { name, kind, detail, .. } = *parameter;
    if kind == "fn" {
        return format!("MPI_{} *{name}", detail.replace("+c", if large { "_c" } else { "" }));
    }
    let constant = if parameter.constant { "const " } else { "" };
    let (c, _) = types(kind, large);
    let space = if c.ends_with('*') { "" } else { " " };
    match parameter.passing {
        Passing::Value => format!("{constant}{c}{space}{name}"),
        // GCC warns of going past the end if MPI_UNWEIGHTED or MPI_STATUSES_IGNORE is passed for an array.
        Passing::Array(_) if ["weights", "status"].contains(&parameter.kind) => {
            format!("{constant}{c} *{name}")
        }
        Passing::Array(brackets) => format!("{constant}{c}{space}{name}{brackets}"),
        _ => format!("{constant}{c} *{name}"),
    }
}

pub fn rust_type(function: &Function, parameter: &Parameter) -> String {
    match (parameter.passing, families::of(function, parameter)) {
        _ if parameter.kind == "fn" => "abi::Callback".to_owned(),
        (Passing::Value, _) => rust_value(parameter.kind, function.large),
        (_, Some(family)) => format!("*mut abi::Member<facts::{family}>"),
        (_, None) => format!("*mut {}", rust_value(parameter.kind, function.large)),
    }
}

/// The Rust type of one value of `kind`, with the form that the interface gives a handle.
pub fn rust_value(kind: &str, large: bool) -> String {
    match (types(kind, large).1, handle_of_kind(kind)) {
        ("abi::CHandle", Some(handle)) => format!("facts::{handle}"),
        ("abi::CHandle", None) => "abi::ToolHandle".to_owned(),
        (rust, _) => rust.to_owned(),
    }
}

/// Whether the engine fills the parameter in as it goes, instead of returning its value.
pub fn is_sink(parameter: &Parameter) -> bool {
    parameter.kind == "status" && matches!(parameter.passing, Passing::Out | Passing::Array(_))
}

/// The expression that checks an input and converts it for the engine. `length` names the latest
/// parameter of that kind.
pub fn checked(parameter: &Parameter, large: bool, length: &str) -> String {
    let Parameter { name, kind, detail, passing, .. } = *parameter;
    let label = format!("{name:?}");
    match (passing, kind) {
        _ if is_sink(parameter) => format!("abi::StatusArray::new({name})"),
        (Passing::Out, _) => format!("Out::new({name}, {label})?"),
        (Passing::InOut, _) => format!("InOut::new({name}, {label})?"),
        (Passing::ByAddress, _) => format!("input::read({name}, {label})?"),
        (Passing::Array(_), "request") => {
            format!("abi::RequestArray::new({name}, {length}, {label})?")
        }
        (Passing::Array(_), "weights") => format!("abi::weights({name}, {label})"),
        (_, "string") if detail == "root" => format!("engine::dynamic::Word::new({name})"),
        (_, "char*") if detail == "root" => format!("engine::dynamic::Words::new({name})"),
        (_, "char**") if detail == "root" => format!("engine::dynamic::WordLists::new({name})"),
        (Passing::Array(_), "char*") => format!("input::strings({name}, argc)"),
        (
            _,
            "comm" | "win" | "file" | "session" | "group" | "type" | "op" | "info" | "errhandler",
        ) if passing == Passing::Value => {
            format!("&mpi.object(abi::handle({name}), {label})?")
        }
        (_, "hints") => format!("mpi.hints(abi::handle({name}), {label})?"),
        (Passing::Value, "count" | "length") => format!("input::{kind}({name} as i64, {label})?"),
        (_, "tag" | "anytag") => format!("input::{kind}(mpi, {name}, {label})?"),
        (_, "string") if parameter.constant => format!("input::string({name}, {label})?"),
        (_, "string") if detail.is_empty() => format!("Text::new({name}, i32::MAX, {label})"),
        (_, "string") => format!("Text::new({name}, facts::{detail}, {label})"),
        (_, "fn") => callback(parameter, large),
        _ => unchecked(parameter),
    }
}

/// The expression that only converts an input.
pub fn unchecked(parameter: &Parameter) -> String {
    let Parameter { name, kind, passing, .. } = *parameter;
    match kind {
        _ if passing != Passing::Value => format!("input::array({name}, {name:?})"),
        "T_cb_safety" => name.to_owned(),
        _ if is_handle(kind) || kind.starts_with("T_") => format!("abi::handle({name})"),
        "count" | "num" | "disp" | "bytes" | "aint" | "large" => format!("{name} as i64"),
        "flag" => format!("{name} != 0"),
        _ => name.to_owned(),
    }
}

fn callback(&Parameter { name, detail, .. }: &Parameter, large: bool) -> String {
    let role = detail.to_lowercase();
    let wrapper = ["event_cb", "event_free", "event_dropped", "conversion", "extent"]
        .into_iter()
        .chain(["query", "free", "cancel", "copy", "delete", "errhandler", "user"])
        .find(|word| role.contains(word))
        .unwrap_or_else(|| panic!("no wrapper for the callback `{detail}`"));
    let count = if detail.ends_with("+c") { types("count", large).1 } else { "" };
    format!("abi::callback::{wrapper}::<{count}>({name}, {name:?})?")
}
