//! Turns constants.txt into the `constants` module.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

fn main() {
    let [mut constants, mut classes, mut datatypes, mut ops] = [const { String::new() }; 4];
    let mut c_type = "";
    for line in include_str!("constants.txt").lines().filter(|line| !line.starts_with('#')) {
        let mut words = line.splitn(3, ' ');
        if let Some(heading) = line.strip_prefix('[') {
            c_type = heading.trim_end_matches(']');
        } else if let (Some(name), Some(value)) = (words.next(), words.next()) {
            let rust_type = match c_type {
                "int" | "error" => "i32",
                "MPI_Offset" => "i64",
                _ if c_type.ends_with('*') => "usize",
                _ => "u32",
            };
            // No Rust name starts with a digit, as 2INT does.
            if name.starts_with(char::is_alphabetic) {
                writeln!(constants, "pub const {name}: {rust_type} = {value};").unwrap();
            }
            match (c_type, words.next()) {
                ("error", Some(text)) => {
                    let joint = if name.starts_with("X_") { "" } else { "_" };
                    writeln!(classes, "({value}, \"MPI{joint}{name}\", {text:?}),")
                }
                ("MPI_Datatype", _) => writeln!(datatypes, "({value}, \"MPI_{name}\"),"),
                ("MPI_Op", _) => writeln!(ops, "({value}, \"MPI_{name}\"),"),
                _ => Ok(()),
            }
            .unwrap();
        }
    }
    let source = format!(
        "{constants}\
         pub(crate) const ERROR_CLASSES: &[(i32, &str, &str)] = &[{classes}];\n\
         pub(crate) const DATATYPES: &[(u32, &str)] = &[{datatypes}];\n\
         pub(crate) const OPS: &[(u32, &str)] = &[{ops}];\n"
    );
    let out = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(Path::new(&out).join("constants.rs"), source).expect("OUT_DIR is writable");
    println!("cargo::rerun-if-changed=constants.txt");
}
