//! The core's modules import only those that `lib.rs` declares before them, so they form no circle.

use std::fs;
use std::path::Path;

fn text_of(module: &Path) -> String {
    match fs::read_dir(module) {
        Ok(files) => files.map(|file| text_of(&file.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(module.with_extension("rs")).unwrap(),
    }
}

/// The first name of each path from the crate's root, also within braces.
fn roots_named_in(text: &str) -> Vec<String> {
    let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
    let code = code.collect::<Vec<_>>().join(" ");
    let mut roots = Vec::new();
    for path in code.split("crate::").skip(1) {
        let (mut depth, mut name, mut is_first) = (0, String::new(), true);
        for letter in path.chars() {
            if letter.is_alphanumeric() || letter == '_' {
                name.extend(is_first.then_some(letter));
                continue;
            }
            if !name.is_empty() {
                roots.push(std::mem::take(&mut name));
                is_first = false;
            }
            depth += i32::from(letter == '{') - i32::from(letter == '}');
            is_first |= depth == 1 && letter == ',';
            if depth == 0 {
                break;
            }
        }
    }
    roots
}

#[test]
fn no_module_imports_one_that_comes_after_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let root = text_of(&source.join("lib"));
    let declared = root.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';'));
    let modules: Vec<_> = declared.collect();
    assert_eq!(modules.len() + 1, fs::read_dir(&source).unwrap().count());
    for (place, module) in modules.iter().enumerate() {
        for used in roots_named_in(&text_of(&source.join(module))) {
            assert!(modules[..=place].contains(&&*used), "{module} imports crate::{used}");
        }
    }
}

#[test]
fn imports_are_found_in_every_form() {
    let text = "use crate::{a::{x, y}, b};\nuse crate::c::{z, w};\nlet _ = crate::d::e(); // \n// crate::f";
    assert_eq!(roots_named_in(text), ["a", "b", "c", "d"]);
}
