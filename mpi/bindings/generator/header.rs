//! Fills in the template of mpi.h.

use crate::kinds;
use std::collections::BTreeSet;
use tutti_table::Interface::{self, Mpich, OpenMpi, Standard};
use tutti_table::{Constant, Function, c_name};

pub fn generate(functions: &[Function], interface: Interface) -> String {
    let prototypes = ["", "P"].map(|prefix| {
        functions.iter().map(|function| prototype(prefix, function)).collect::<String>()
    });
    let types = match interface {
        Standard => include_str!("../types/standard.h"),
        Mpich => include_str!("../types/mpich.h"),
        OpenMpi => include_str!("../types/openmpi.h"),
    };
    include_str!("../mpi.h.in")
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@OWNER@", interface.owner())
        .replace("@NAME@", interface.name())
        .replace("@TYPES@\n", types)
        .replace("@CONSTANTS@\n", &constants(interface))
        .replace("@FUNCTIONS@\n", &prototypes.join("\n"))
}

fn constants(interface: Interface) -> String {
    let (mut text, mut symbols) = (String::new(), BTreeSet::new());
    for group in interface.declared().chunk_by(|a, b| a.c_type == b.c_type) {
        text.push('\n');
        for constant in group {
            let (Constant { c_type, literal, .. }, name) = (*constant, c_name(constant.name));
            let value = match (in_library(constant, interface), c_type) {
                (Some(Symbol { declaration, value }), _) => {
                    if symbols.insert(declaration.clone()) {
                        text += &format!("extern {declaration};\n");
                    }
                    value
                }
                (_, "int" | "error") if literal.starts_with('-') => format!("({literal})"),
                (_, "int" | "error" | "MPI_T_cb_safety" | "MPI_T_source_order") => literal.into(),
                _ => format!("(({c_type}){literal})"),
            };
            text += &format!("#define {name} {value}\n");
        }
    }
    text
}

/// A constant that the linker resolves.
struct Symbol {
    declaration: String,
    value: String,
}

fn in_library(constant: &Constant, interface: Interface) -> Option<Symbol> {
    let (Constant { c_type, remark, .. }, name) = (*constant, c_name(constant.name));
    let function = c_type.strip_suffix('*').filter(|it| it.ends_with("_function"));
    let (declaration, value) = match (interface, function) {
        (OpenMpi, _) if constant.handle().is_some() => {
            (format!("struct tutti_predefined {remark}"), format!("(({c_type})(void *)&{remark})"))
        }
        (OpenMpi, Some(function)) if name.ends_with("_FN") => {
            (format!("{function} OMPI_C_{name}"), format!("OMPI_C_{name}"))
        }
        (Mpich, Some(_)) if name.ends_with("DUP_FN") => {
            ("MPI_Copy_function MPIR_Dup_fn".into(), "MPIR_Dup_fn".into())
        }
        (Mpich, _) if name.contains("WEIGHT") || name.ends_with("ALL_HANDLES") => {
            (format!("{c_type} const {name}"), name)
        }
        _ => return None,
    };
    Some(Symbol { declaration, value })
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
