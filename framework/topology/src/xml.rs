//! hwloc's XML files, of versions 1 to 3.

use crate::description::{Description, Device};
use crate::{Cpus, Level, cpus};
use roxmltree::{Document, Node, ParsingOptions};

pub(crate) fn parse(text: &str) -> Result<Description, String> {
    let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
    let document = Document::parse_with_options(text, options)
        .map_err(|why| format!("it is not XML ({why}); write it with `lstopo FILE.xml`"))?;
    let root = document.root_element();
    let cpus_of = |object: Node, attribute| {
        let Some(text) = object.attribute(attribute) else { return Ok(None) };
        mask(text).map(Some).ok_or_else(|| {
            let line = document.text_pos_at(object.range().start).row;
            format!("line {line}: {attribute}=\"{text}\" is not a mask of CPUs")
        })
    };
    // Version 3 turned a device's type from a number into flags.
    let has_flags = root.attribute("version").is_some_and(|version| version >= "3");
    let is_adapter = |kind: u32| if has_flags { kind & 32 != 0 } else { kind == 3 };

    let (mut machine, mut allowed) = (Description::default(), None);
    for object in root.descendants().filter(|node| node.has_tag_name("object")) {
        match level(object) {
            Some(Level::Machine) => allowed = cpus_of(object, "allowed_cpuset").unwrap_or(None),
            Some(Level::Thread) => machine.cpus.extend(cpus_of(object, "cpuset")?.iter().flatten()),
            Some(level) => {
                let number = object.attribute("os_index").and_then(|it| it.parse().ok());
                let cpus = cpus_of(object, "cpuset")?.unwrap_or_default();
                machine.add(level, number.unwrap_or(0), cpus);
            }
            None if object.attribute("type") == Some("OSDev") => {
                let host = object.ancestors().find(|it| it.has_attribute("cpuset"));
                let kind = object.attribute("osdev_type").and_then(|it| it.parse().ok());
                machine.devices.push(Device {
                    name: object.attribute("name").unwrap_or("").into(),
                    is_adapter: kind.is_some_and(is_adapter),
                    cpus: host.map_or(Ok(None), |it| cpus_of(it, "cpuset"))?.unwrap_or_default(),
                });
            }
            None => {}
        }
    }
    machine.cpus.retain(|cpu| allowed.as_ref().is_none_or(|it| it.binary_search(cpu).is_ok()));
    machine.cpus.sort_unstable();
    machine.cpus.dedup();
    if machine.cpus.is_empty() {
        return Err("it describes no CPU; write it with `lstopo FILE.xml`".into());
    }
    Ok(machine)
}

fn level(object: Node) -> Option<Level> {
    let is_for_data = object.attribute("cache_type") != Some("2");
    let depth = object.attribute("depth").filter(|_| is_for_data);
    Some(match (object.attribute("type")?, depth) {
        ("Machine", _) => Level::Machine,
        ("Package" | "Socket", _) => Level::Package,
        ("NUMANode", _) => Level::Numa,
        ("L3Cache", _) | ("Cache", Some("3")) => Level::L3Cache,
        ("L2Cache", _) | ("Cache", Some("2")) => Level::L2Cache,
        ("L1Cache", _) | ("Cache", Some("1")) => Level::L1Cache,
        ("Core", _) => Level::Core,
        ("PU", _) => Level::Thread,
        _ => return None,
    })
}

/// Reads words of 32 bits, the highest first. An empty one is 0.
fn mask(text: &str) -> Option<Cpus> {
    let words = text.split(',').map(|word| format!("{:0>8}", word.trim_start_matches("0x")));
    cpus::parse_mask(&words.collect::<String>())
}
