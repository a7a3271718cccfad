//! Fills in the template of mpi.h.

use crate::kinds;
use std::fmt::Write;
use tutti_table::{Constant, Function, Interface, c_name};

pub fn generate(functions: &[Function]) -> String {
    let prototypes = ["", "P"].map(|prefix| {
        functions.iter().map(|function| prototype(prefix, function)).collect::<String>()
    });
    include_str!("../mpi.h.in")
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@CONSTANTS@\n", &constants())
        .replace("@FUNCTIONS@\n", &prototypes.join("\n"))
}

fn constants() -> String {
    let mut text = String::new();
    for group in Interface::Standard.constants().chunk_by(|a, b| a.c_type == b.c_type) {
        text.push('\n');
        for &Constant { name, c_type, literal, .. } in group {
            let value = match c_type {
                "int" | "error" if literal.starts_with('-') => format!("({literal})"),
                "int" | "error" | "MPI_T_cb_safety" | "MPI_T_source_order" => literal.to_owned(),
                _ => format!("(({c_type}){literal})"),
            };
            writeln!(text, "#define {} {value}", c_name(name)).unwrap();
        }
    }
    text
}

fn prototype(prefix: &str, function: &Function) -> String {
    let declare = |parameter| kinds::c_declaration(parameter, function.large);
    let mut parameters: Vec<_> = function.c_parameters().map(declare).collect();
    if function.variadic {
        parameters.push("...".to_owned());
    } else if parameters.is_empty() {
        parameters.push("void".to_owned());
    }
    let (result, _) = kinds::types(function.returns.unwrap_or("code"), false);
    format!("{result} {prefix}{}({});\n", function.c_name(), parameters.join(", "))
}
