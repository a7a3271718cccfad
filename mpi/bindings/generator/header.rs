//! Fills in the template of mpi.h.

use crate::kinds;
use crate::table::Function;
use std::fmt::Write;

pub fn generate(functions: &[Function]) -> String {
    let prototypes = ["MPI_", "PMPI_"].map(|prefix| {
        functions.iter().map(|function| prototype(prefix, function)).collect::<String>()
    });
    include_str!("../mpi.h.in")
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@CONSTANTS@\n", &constants(include_str!("../../engine/constants.txt")))
        .replace("@FUNCTIONS@\n", &prototypes.join("\n"))
}

fn constants(table: &str) -> String {
    let (mut text, mut c_type) = (String::new(), "");
    for line in table.lines().filter(|line| !line.starts_with('#')) {
        let mut words = line.split_whitespace();
        if let Some(heading) = line.strip_prefix('[') {
            c_type = heading.trim_end_matches(']');
            text.push('\n');
        } else if let (Some(name), Some(value)) = (words.next(), words.next()) {
            let value = match c_type {
                "int" | "error" if value.starts_with('-') => format!("({value})"),
                "int" | "error" | "MPI_T_cb_safety" | "MPI_T_source_order" => value.to_owned(),
                _ => format!("(({c_type}){value})"),
            };
            writeln!(text, "#define MPI_{name} {value}").unwrap();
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
    format!("{result} {prefix}{}({});\n", function.name, parameters.join(", "))
}
