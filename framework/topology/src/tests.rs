//! The shapes of real machines, each as a synthetic description, an XML file and a sysfs tree.

use crate::description::Description;
use crate::sysfs::Sysfs;
use crate::{Cpus, Level, Topology, cpus, synthetic, xml};
use Level::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::fs;
use tempfile::TempDir;

/// Two EPYC 9754 with four memory nodes each. A core's second thread is 256 higher.
const EPYC: &str = "pack:2 numa:4 l3:4 l2:8 l1d:1 core:1 pu:2(indexes=core)";
/// Two Xeon 8480+ with two memory nodes under each L3, and CPUs numbered across the sockets in turn.
const XEON: &str = "pack:2 l3:1 group:2 [numa] l2:28 l1:1 core:1 pu:2(indexes=pack:numa:core)";
/// A Grace superchip.
const GRACE: &str =
    "Package:2 [NUMANode(memory=240GB)] L3Cache:1 L2Cache:72 L1dCache:1 Core:1 PU:1";

const LEVELS: [Level; 8] = [Thread, Core, L1Cache, L2Cache, L3Cache, Numa, Package, Machine];

fn whole(machine: Description) -> Topology {
    Topology { allowed: machine.cpus.clone(), source: Box::new(machine), is_real: false }
}

fn described(text: &str) -> Topology {
    whole(synthetic::parse(text).unwrap())
}

fn spelled(groups: &[Cpus]) -> Vec<String> {
    groups.iter().map(|group| cpus::spell(group)).collect()
}

fn as_xml(machine: &Topology) -> String {
    let mut text =
        String::from("<!DOCTYPE topology SYSTEM \"hwloc2.dtd\"><topology version=\"2.0\">");
    let names = ["PU", "Core", "L1Cache", "L2Cache", "L3Cache", "NUMANode", "Package", "Machine"];
    for (level, name) in LEVELS.into_iter().zip(names) {
        for (number, group) in machine.numbered(level).iter().enumerate() {
            let word = |word: usize| {
                let bits =
                    group.iter().filter(|&cpu| cpu / 32 == word).map(|cpu| 1u32 << (cpu % 32));
                Some(bits.sum::<u32>())
                    .filter(|&it| it > 0)
                    .map_or("".into(), |it| format!("{it:#010x}"))
            };
            let mask = (0..16).rev().map(word).collect::<Vec<_>>().join(",");
            text += &format!("<object type=\"{name}\" os_index=\"{number}\" cpuset=\"{mask}\"/>\n");
        }
    }
    text + "</topology>"
}

fn write(root: &TempDir, path: &str, text: &str) {
    let path = root.path().join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, format!("{text}\n")).unwrap();
}

fn as_sysfs(machine: &Topology) -> TempDir {
    let root = TempDir::new().unwrap();
    let put = |path: &str, text: &str| write(&root, &format!("devices/system/{path}"), text);
    put("cpu/online", &cpus::spell(machine.allowed()));
    let has_threads = machine.groups(Core).len() < machine.allowed().len();
    put("cpu/smt/active", if has_threads { "1" } else { "0" });
    let nodes = machine.groups(Numa);
    put("node/has_cpu", &format!("0-{}", nodes.len() - 1));
    for (number, node) in nodes.iter().enumerate() {
        put(&format!("node/node{number}/cpulist"), &cpus::spell(node));
    }
    for (level, file) in [
        (Core, "topology/thread_siblings_list"),
        (Package, "topology/core_siblings_list"),
        (L3Cache, "cache/index3/shared_cpu_list"),
    ] {
        for group in machine.groups(level) {
            let list = cpus::spell(&group);
            group.iter().for_each(|cpu| put(&format!("cpu/cpu{cpu}/{file}"), &list));
        }
    }
    machine.allowed().iter().for_each(|cpu| put(&format!("cpu/cpu{cpu}/cache/index3/level"), "3"));
    root
}

fn read(root: &TempDir) -> Topology {
    let source = Sysfs::at(root.path());
    Topology { allowed: source.online().unwrap(), source: Box::new(source), is_real: true }
}

#[test]
fn real_shapes_have_their_sockets_memory_nodes_caches_and_cores() {
    for (text, counts, second_core, second_node, second_cache) in [
        (EPYC, [512, 256, 256, 256, 32, 8, 2, 1], "1,257", "32-63,288-319", "8-15,264-271"),
        (XEON, [224, 112, 112, 112, 2, 4, 2, 1], "4,116", "2,6,10,", "1,3,5,"),
        (GRACE, [144, 144, 144, 144, 2, 2, 2, 1], "1", "72-143", "72-143"),
    ] {
        let machine = described(text);
        assert_eq!(LEVELS.map(|level| machine.groups(level).len()), counts, "{text}");
        let second = |level| cpus::spell(&machine.numbered(level)[1]);
        assert_eq!(second(Core), second_core);
        assert!(second(Numa).starts_with(second_node) && second(L3Cache).starts_with(second_cache));
    }
}

#[test]
fn a_cpu_shares_its_cache_with_allowed_cpus_only_and_its_node_if_there_is_no_l3() {
    let mut machine = described(EPYC);
    machine.retain(|cpu| cpu < 12);
    assert_eq!(cpus::spell(&machine.sharing_cache_with(14)), "8-11,14");
    let root = as_sysfs(&described("pack:1 numa:2 l3:2 core:2 pu:1"));
    assert_eq!(read(&root).sharing_cache_with(5), [4, 5]);
    fs::remove_dir_all(root.path().join("devices/system/cpu/cpu5/cache")).unwrap();
    assert_eq!(read(&root).sharing_cache_with(5), [4, 5, 6, 7]);
}

#[test]
fn xml_and_sysfs_agree_with_the_description_and_finding_the_cores_takes_few_reads() {
    for text in [EPYC, XEON, GRACE] {
        let machine = described(text);
        let root = as_sysfs(&machine);
        for other in [whole(xml::parse(&as_xml(&machine)).unwrap()), read(&root)] {
            for level in LEVELS {
                assert_eq!(other.numbered(level), machine.numbered(level), "{text}: {level:?}");
            }
        }
        let source = Sysfs::at(root.path());
        let reads = source.reads.clone();
        let counted = Topology { source: Box::new(source), ..read(&root) };
        assert_eq!(counted.groups(Core), machine.groups(Core));
        let reads = reads.load(std::sync::atomic::Ordering::Relaxed);
        assert!(reads <= 16, "{text}: {reads} reads");
    }
}

#[test]
fn cores_of_two_kinds_are_read_one_by_one() {
    let root = as_sysfs(&described("core:4 pu:2"));
    for cpu in 4..8 {
        let path = format!("devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
        write(&root, &path, &cpu.to_string());
    }
    assert_eq!(spelled(&read(&root).groups(Core)), ["0-1", "2-3", "4", "5", "6", "7"]);
}

#[test]
fn a_process_learns_what_encloses_it() {
    let enclosing = |list: &str| {
        let (mut machine, own) = (described(EPYC), cpus::parse(list).unwrap());
        machine.retain(|cpu| own.contains(&cpu));
        ([Core, L3Cache, Numa, Package].map(|it| machine.enclosing(it)), machine.memory_node())
    };
    assert_eq!(enclosing("425"), ([Some(169), Some(168), Some(160), Some(128)], Some(5)));
    assert_eq!(enclosing("39-40"), ([None, None, Some(32), Some(0)], Some(1)));
    assert_eq!(enclosing("127-128"), ([None; 4], None));
}

#[test]
fn adapters_are_found_and_a_gpus_memory_is_no_cpus_node() {
    let machine = whole(
        xml::parse(
            r#"<topology version="2.0"><object type="Machine" cpuset="0xf" allowed_cpuset="0xd">
          <object type="Package" cpuset="0x3">
            <object type="NUMANode" os_index="0" cpuset="0x3"/>
            <object type="PU" cpuset="0x1"/><object type="PU" cpuset="0x2"/>
          </object>
          <object type="Package" cpuset="0xc">
            <object type="NUMANode" os_index="9" subtype="GPUMemory" cpuset="0xc"/>
            <object type="NUMANode" os_index="1" cpuset="0xc"/>
            <object type="PU" cpuset="0x4"/><object type="PU" cpuset="0x8"/>
            <object type="Bridge"><object type="PCIDev">
              <object type="OSDev" name="ib0" osdev_type="2"/>
              <object type="OSDev" name="mlx5_0" osdev_type="3"/>
            </object></object>
          </object></object></topology>"#,
        )
        .unwrap(),
    );
    assert_eq!(spelled(&machine.groups(Numa)), ["0", "2-3"]);
    let root = as_sysfs(&described("pack:2 [numa] core:2 pu:1"));
    write(&root, "class/infiniband/mlx5_0/device/local_cpulist", "2-3");
    for mut machine in [machine, read(&root)] {
        assert_eq!(machine.adapters(), ["mlx5_0"]);
        assert_eq!((machine.near("mlx5_0"), machine.near("mlx5_1")), (Some(vec![2, 3]), None));
        machine.retain(|cpu| cpu == 3);
        assert_eq!(machine.memory_node(), Some(1));
    }
}

#[test]
fn every_way_to_number_cpus_is_read_as_hwloc_reads_it() {
    for (indexes, order) in [
        ("core", [0, 6, 1, 7, 2, 8, 3, 9, 4, 10, 5, 11]),
        ("core:pack", [0, 6, 1, 7, 2, 8, 3, 9, 4, 10, 5, 11]),
        ("2*6:1*2", [0, 6, 1, 7, 2, 8, 3, 9, 4, 10, 5, 11]),
        ("pack:core", [0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11]),
        ("pack", [0, 2, 4, 6, 8, 10, 1, 3, 5, 7, 9, 11]),
        ("0,5,1,4,2,3,6,7,8,9,10,11", [0, 5, 1, 4, 2, 3, 6, 7, 8, 9, 10, 11]),
    ] {
        let machine = described(&format!("pack:2 core:3 pu:2(indexes={indexes})"));
        assert_eq!(machine.numbered(Thread).concat(), order, "{indexes}");
    }
    assert_eq!(
        LEVELS.map(|it| described("2 3 4 2").groups(it).len()),
        [48, 24, 24, 24, 2, 6, 2, 1]
    );
}

#[test]
fn a_bad_description_is_refused_with_its_cause() {
    for (text, cause) in [
        ("", "must end with"),
        ("pack:2 core:4", "must end with"),
        ("pack:two pu:1", "pack:two"),
        ("rack:2 pu:1", "\"rack\" is not"),
        ("pack:99999 core:99999 pu:99999", "more than"),
        ("core:2 pu:2(indexes=0,1,1,2)", "does not number 4"),
    ] {
        assert!(synthetic::parse(text).err().unwrap().contains(cause), "{text}");
    }
    let bad_mask = "<topology>\n<object type=\"PU\" cpuset=\"0xg\"/></topology>";
    for (text, cause) in [("pack:2", "not XML"), ("<a/>", "no CPU"), (bad_mask, "line 2")] {
        assert!(xml::parse(text).err().unwrap().contains(cause), "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_groups_of_any_description_hold_each_cpu_once(
        text in r"((pack:|numa:|l3:|core:|die:|\[numa\] )?[0-3] ){0,4}pu:[1-3](\(indexes=(core|pack|[0-4]\*[0-4])(:numa|:[0-2]\*[0-3])?\))?"
    ) {
        if let Ok(machine) = synthetic::parse(&text).map(whole) {
            for level in LEVELS {
                let mut all = machine.groups(level).concat();
                all.sort_unstable();
                prop_assert_eq!(all, machine.allowed());
            }
        }
    }
}
