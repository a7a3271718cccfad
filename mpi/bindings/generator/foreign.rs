//! What an entry point does besides when its interface's constants are not the engine's. Values
//! that go through pointers need nothing here: their types translate them.

use tutti_table::{Function, Interface, Parameter, Passing, families};

/// `body`, between the translation of its inputs and the amendment of its results.
pub fn translated(function: &Function, body: &str) -> String {
    let by_value = function.c_parameters().filter(|it| it.passing == Passing::Value);
    let inputs: String = by_value
        .filter_map(|it| Some(format!("let {} = {};\n", it.name, input(function, it)?)))
        .collect();
    match amendment(function) {
        Some(call) => format!("{inputs}let code = {body};\nif code == 0 {{ {call} }}\ncode"),
        None => format!("{inputs}{body}"),
    }
}

pub fn input(function: &Function, parameter: &Parameter) -> Option<String> {
    let name = parameter.name;
    let may_be_ignored = match name {
        "sendtype" | "recvtype" => function.form.is_some(),
        "origin_datatype" => function.name.to_lowercase().contains("get_accumulate"),
        _ => parameter.kind == "anycomm",
    };
    Some(match (parameter.kind, families::of(function, parameter)) {
        (_, Some(family)) => format!("facts::{family}::to_engine({name})"),
        ("buffer", _) => format!("abi::interface::buffer({name})"),
        ("offset", _) if name == "disp" => format!("abi::amend::displacement({name})"),
        _ if may_be_ignored => format!("abi::interface::harmless({name})"),
        // It is needed twice: as an argument, and for its error handler.
        ("comm" | "win", _) => format!("{name}.translated()"),
        _ => return None,
    })
}

/// For a result in which the engine has put constants of its own.
fn amendment(function: &Function) -> Option<String> {
    let names: Vec<_> = function.c_parameters().map(|parameter| parameter.name).collect();
    let call = match function.name.trim_end_matches("_c") {
        "Abi_get_version" => "abi_version(abi_major, abi_minor)".to_owned(),
        "Type_get_contents" => "contents(abi::handle(datatype), array_of_integers)".to_owned(),
        "Comm_get_attr" | "Attr_get" | "Win_get_attr" => {
            format!("attribute({}, attribute_val, *flag != 0)", names[1])
        }
        _ if names.contains(&"buffer_addr") => "detached(buffer_addr)".to_owned(),
        _ => return None,
    };
    Some(format!("abi::amend::{call}"))
}

/// The name under which the interface had the function before the standard did.
pub fn older_name(function: &Function, interface: Interface) -> Option<String> {
    let name = &function.name;
    match interface {
        Interface::OpenMpi if function.form.is_some() && name.ends_with("_init") => {
            Some(format!("MPIX_{name}"))
        }
        _ => None,
    }
}
