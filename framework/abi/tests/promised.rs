//! Component binaries must go on loading and working, so `promised.txt` may gain lines and never
//! lose one. It has a section for each version of the interface. A released section's heading gives
//! its length, so that a new line needs a new version.

use abi_stable::StableAbi;
use abi_stable::type_layout::{TLField, TypeLayout};
use std::collections::BTreeSet;
use std::fs;
use tutti_abi::INTERFACE_VERSION;
use tutti_abi::raw::{self, AcceleratorRef, BcolRef, BtlRef, PmiRef, PmlRef};

/// The tables, and the types that are reached through reserved words.
const ROOTS: [&TypeLayout; 12] = [
    AcceleratorRef::LAYOUT,
    BcolRef::LAYOUT,
    BtlRef::LAYOUT,
    PmiRef::LAYOUT,
    PmlRef::LAYOUT,
    raw::ElementType::LAYOUT,
    raw::Geometry::LAYOUT,
    raw::MemoryKind::LAYOUT,
    raw::Neighborhood::LAYOUT,
    raw::OnDevice::LAYOUT,
    raw::Operation::LAYOUT,
    raw::TeamKind::LAYOUT,
];

fn fields_of(layout: &TypeLayout) -> Vec<TLField> {
    layout.get_fields().into_iter().flatten().collect()
}

/// A field's own type, or for a function those of its parameters and its result.
fn types_in(field: &TLField) -> Vec<&'static TypeLayout> {
    let Some(function) = field.function_range().get(0) else { return vec![field.layout()] };
    let result = function.return_type_layout().map_or(<()>::LAYOUT, |layout| layout());
    function.param_type_layouts.iter().map(|layout| layout()).chain([result]).collect()
}

/// What a pointer, or the pointer at the start of a struct, points to.
fn pointee(layout: &'static TypeLayout) -> String {
    let name = layout.full_type().to_string();
    let target = name.trim().strip_prefix("*const ").map(String::from);
    target.unwrap_or_else(|| pointee(fields_of(layout)[0].layout()))
}

/// With the type arguments, which `abi_stable` leaves out of a name.
fn name_of(layout: &'static TypeLayout) -> String {
    let name = layout.full_type().to_string().trim().to_owned();
    let arguments = match layout.name() {
        "RResult" | "ROption" => fields_of(layout).iter().map(|it| name_of(it.layout())).collect(),
        "RVec" | "RSlice" => vec![pointee(layout)],
        "RStr" | "RString" | "PrefixRef" => return name,
        _ => {
            assert!(layout.package() != "abi_stable", "say here what the arguments of {name} are");
            return name;
        }
    };
    format!("{name}<{}>", arguments.join(", "))
}

/// A line for each of our types that the roots lead to, and one for each of its fields.
fn layouts() -> BTreeSet<String> {
    let (mut left, mut seen, mut lines) = (ROOTS.to_vec(), BTreeSet::new(), BTreeSet::new());
    while let Some(layout) = left.pop() {
        if !seen.insert(layout.get_utypeid()) {
            continue;
        }
        let fields = fields_of(layout);
        left.extend(
            fields.iter().copied().chain(layout.phantom_fields()).flat_map(|it| types_in(&it)),
        );
        if layout.package() != "tutti-abi" {
            continue;
        }
        let (name, size, alignment) = (layout.name(), layout.size(), layout.alignment());
        if !layout.is_prefix_kind() {
            lines.insert(format!(
                "{name}: size {size}, alignment {alignment}, fields {}",
                fields.len()
            ));
        }
        for (place, field) in fields.iter().enumerate() {
            let types = Vec::from_iter(types_in(field).into_iter().map(name_of));
            lines.insert(format!("{name} {place:02} {}: {}", field.name(), types.join(", ")));
        }
    }
    lines
}

/// A line for each public constant in `source`, as it is written, or for each item of a list.
fn constants_in(source: &str) -> Vec<String> {
    let (mut owner, mut found, mut lines) = (String::new(), Vec::new(), source.lines());
    while let Some(line) = lines.next() {
        if let Some(name) = line.strip_prefix("impl ") {
            owner = name.replace(" {", "::");
        } else if line == "}" {
            owner.clear();
        }
        let constant =
            line.trim_start().strip_prefix("pub const ").filter(|it| !it.starts_with("fn "));
        let Some(mut text) = constant.map(String::from) else { continue };
        while !text.ends_with(';') {
            text = format!("{text} {}", lines.next().expect("a constant ends").trim());
        }
        let (name, value) = (text.split(':').next().unwrap(), text.split_once(" = ").unwrap().1);
        match value.trim_start_matches('&').strip_prefix('[') {
            Some(list) => {
                let items = list.trim_end_matches([';', ']', ',', ' ']).split(',').enumerate();
                found.extend(
                    items.map(|(index, item)| {
                        format!("{owner}{name}[{index:02}] = {}", item.trim())
                    }),
                );
            }
            None => found.push(format!("{owner}{name} = {}", value.trim_end_matches(';'))),
        }
    }
    found
}

fn constants() -> impl Iterator<Item = String> {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/raw")).unwrap();
    files.flat_map(|file| constants_in(&fs::read_to_string(file.unwrap().path()).unwrap()))
}

/// Each heading, with the lines under it.
fn sections() -> Vec<(&'static str, Vec<&'static str>)> {
    let sections = include_str!("promised.txt").split("# ").skip(1).map(str::lines);
    sections
        .map(|mut lines| (lines.next().unwrap(), lines.filter(|it| !it.is_empty()).collect()))
        .collect()
}

#[test]
fn the_binary_interface_keeps_every_layout_and_constant_that_it_has_promised() {
    let now = layouts().into_iter().chain(constants()).collect();
    let promised = sections().into_iter().flat_map(|(_, lines)| lines).map(String::from).collect();
    let only_in = |one: &BTreeSet<String>, other| {
        one.difference(other).cloned().collect::<Vec<_>>().join("\n")
    };
    let (lost, new) = (only_in(&promised, &now), only_in(&now, &promised));
    assert!(lost.is_empty(), "Components rely on these, so put them back:\n{lost}");
    assert!(new.is_empty(), "Add these to the end of promised.txt:\n{new}");
}

#[test]
fn an_addition_to_a_released_interface_raises_the_minor_version() {
    let changelog =
        fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../CHANGELOG.md")).unwrap();
    let unreleased = changelog.split("\n## ").find(|it| it.starts_with("Unreleased")).unwrap_or("");
    let sections = sections();
    for (minor, (heading, lines)) in sections.iter().enumerate() {
        let version = format!("1.{minor}.0");
        let is_last = minor + 1 == sections.len();
        let expected = match is_last && unreleased.contains(&format!("interface is at {version}")) {
            true => format!("{version}, unreleased"),
            false => format!("{version}, released with {} lines", lines.len()),
        };
        assert_eq!(
            *heading, expected,
            "a released version gains no line: begin a section for the next"
        );
        assert!(!is_last || version == INTERFACE_VERSION, "set the crate's version to {version}");
    }
}
