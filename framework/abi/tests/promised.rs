//! Component binaries must go on loading, so `promised.txt` may gain lines and never lose one.

use abi_stable::StableAbi;
use abi_stable::type_layout::{TLField, TypeLayout};
use std::collections::BTreeSet;
use tutti_abi::raw::{BcolRef, BtlRef, PmiRef, PmlRef};

/// A field's own type, or for a function those of its parameters and its result.
fn types_in(field: &TLField) -> Vec<&'static TypeLayout> {
    let Some(function) = field.function_range().get(0) else { return vec![field.layout()] };
    let result = function.return_type_layout().map_or(<()>::LAYOUT, |layout| layout());
    function.param_type_layouts.iter().map(|layout| layout()).chain([result]).collect()
}

/// A line for each of our types that the tables lead to, and one for each of its fields.
fn layouts() -> BTreeSet<String> {
    let mut left = vec![BcolRef::LAYOUT, BtlRef::LAYOUT, PmiRef::LAYOUT, PmlRef::LAYOUT];
    let (mut seen, mut lines) = (BTreeSet::new(), BTreeSet::new());
    while let Some(layout) = left.pop() {
        if !seen.insert(layout.get_utypeid()) {
            continue;
        }
        let fields: Vec<_> = layout.get_fields().into_iter().flatten().collect();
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
            let types =
                types_in(field).into_iter().map(|it| it.full_type().to_string().trim().to_owned());
            lines.insert(format!(
                "{name} {place:02} {}: {}",
                field.name(),
                types.collect::<Vec<_>>().join(", ")
            ));
        }
    }
    lines
}

#[test]
fn the_binary_interface_keeps_every_layout_that_it_has_promised() {
    let (now, promised) =
        (layouts(), include_str!("promised.txt").lines().map(String::from).collect());
    let only_in = |one: &BTreeSet<String>, other| {
        one.difference(other).cloned().collect::<Vec<_>>().join("\n")
    };
    let (lost, new) = (only_in(&promised, &now), only_in(&now, &promised));
    assert!(lost.is_empty(), "Components rely on these, so put them back:\n{lost}");
    assert!(new.is_empty(), "Raise the minor version, and add these to promised.txt:\n{new}");
}
