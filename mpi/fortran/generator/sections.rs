//! Writes the entry points that take buffers as array descriptors, and so take array sections.

use crate::entries::{arguments, signature};
use crate::procedure::Procedure;
use tutti_table::Function;

/// The compilers whose array descriptors are not gfortran's. Each has its own name for a procedure
/// that takes any, and a constructor of `section::Converted`.
pub const OTHER_COMPILERS: [&str; 2] = ["flang", "intel"];

/// These want no more of a buffer than where it starts.
fn takes_first_element(function: &Function) -> bool {
    let names = "Address Get_address Free_mem Win_detach Fetch_and_op Compare_and_swap";
    names.split(' ').any(|name| name == function.name) || function.name.ends_with("_end")
}

/// How long the call's buffers stay in use: a variant of `section::Use`.
fn duration(function: &Function) -> &'static str {
    let name = function.generic();
    match function.takes("request") {
        _ if takes_first_element(function) => "FirstElement",
        // Each partition is ready, and arrives, in its own time.
        true if function.takes("partitions") => "Lasting",
        true => "WithRequest",
        false if name.starts_with("Win_") || function.takes("win") => "Lasting",
        false if name.ends_with("_begin") || name.contains("attach") => "Lasting",
        false => "DuringCall",
    }
}

pub fn entries(function: &Function) -> String {
    entry(function) + &OTHER_COMPILERS.map(|compiler| converting(function, compiler)).concat()
}

fn converting(function: &Function, compiler: &str) -> String {
    let buffers = function.parameters.iter().filter(|it| it.kind == "buffer").map(|it| it.name);
    let convert = |name| {
        format!(
            "let mut room = section::Converted::ROOM;\n\
             let {name} = section::Converted::from_{compiler}({name}, &mut room);\n"
        )
    };
    format!(
        "unsafe extern \"C\" fn {0}_f08ts_{compiler}({1}) {{ unsafe {{\n{2}{0}_f08ts({3})\n}} }}\n",
        function.name,
        signature(function),
        buffers.map(convert).collect::<String>(),
        arguments(function).join(", "),
    )
}

fn entry(function: &Function) -> String {
    let mut steps = String::new();
    for (index, buffer) in function.parameters.iter().enumerate().filter(|it| it.1.kind == "buffer")
    {
        let (name, is_written) = (buffer.name, !buffer.constant);
        // A collective's count is of one block among several, and a reduction's is of two buffers.
        let is_alone = function.form.is_none() || function.name.to_lowercase().contains("bcast");
        steps += &match &function.parameters[index + 1..] {
            [count, datatype, ..] if is_alone && buffer.opens == Some("Region") => {
                let (count, datatype, wide) = (count.name, datatype.name, function.large);
                format!(
                    "let ({name}, {count}, {datatype}) = \
                     sections.region({name}, {is_written}, ({count}, {wide}), {datatype}, None);\n"
                )
            }
            _ if buffer.opens == Some("Partitions") => format!(
                "let ({name}, count, datatype) = sections.region({name}, {is_written}, \
                 (count, true), datatype, Some(read(partitions)));\n"
            ),
            _ => format!("let {name} = sections.buffer({name}, {is_written});\n"),
        };
    }
    let (name, duration) = (&function.name, duration(function));
    let request = if duration == "WithRequest" { "request" } else { "std::ptr::null_mut()" };
    format!(
        "unsafe extern \"C\" fn {name}_f08ts({}) {{ unsafe {{\n\
         let mut sections = section::Sections::new(section::Use::{duration});\n{steps}\
         report(ierror, sections.pass({:?}, {request}, &|ierror| {name}({})))\n}} }}\n",
        signature(function),
        function.c_name(),
        arguments(function).join(", "),
    )
}
