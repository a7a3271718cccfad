//! A registry like that of a site with every transport.

use mca_params::{Error, Group, Layer, Notice, Registry, file};

const FRAMEWORKS: &str = "param btl\ntype Selection\nparam pml\ntype Selection\n";

const SM: &str = "\
param eager_limit\ntype Bytes\ndefault 4k\nsynonym short_limit\ndeprecated old_limit
param single_copy_mechanism\ntype Choice\ndefault cma\nchoices none,cma\nfallback xpmem,knem
param patience\ntype Duration\ndefault 2s\nmax 1h
param folder\ntype Text
";

const TCP: &str = "\
param if_include\ntype List\nconflicts if_exclude
param if_exclude\ntype List\ndefault 127.0.0.1/8,sppp\nconflicts if_include
";

const UGNI: &str = "\
param eager_num\ntype Count\ndefault 16\nat_most eager_max
param eager_max\ntype Int\ndefault 128\nmin -1
param eager_inc\ntype Count\ndefault 16
param smsg_limit\ntype Bytes\ndefault 0\nmax 16k
param smsg_max_credits\ntype Count\ndefault 32
param fma_limit\ntype Int\ndefault 1k\nmin -1\nmax 64k
param get_limit\ntype Bytes\ndefault 1m
param max_mem_reg\ntype Int\ndefault 0
";

const OPENIB: &str = "\
param if_include\ntype List
param eager_limit\ntype Bytes\ndefault 12k
param mtu\ntype Choice\ndefault auto\nchoices auto,256B,512B,1k,2k,4k\ndeprecated ib_mtu
param use_message_coalescing\ntype Flag\ndefault false
param ib_timeout\ntype Count\ndefault 20\nmax 31
param receive_queues\ntype Text\ndefault S,128,256,192,128\nsyntax receive_queues
";

pub fn registry() -> Registry {
    let mut registry = Registry::new(Some("/home/me".into()));
    registry.declare(Group::base("mca"), FRAMEWORKS).unwrap();
    registry.declare(Group::component("btl", "sm", &["vader".into()]), SM).unwrap();
    registry.alias_component("btl", "vader", "sm");
    for (name, manifest) in [("tcp", TCP), ("ugni", UGNI), ("openib", OPENIB)] {
        registry.declare(Group::component("btl", name, &[]), manifest).unwrap();
    }
    registry
}

/// The registry with a file of that name and contents as its only layer.
pub fn with_file(name: &str, bytes: &[u8]) -> Result<(Registry, Vec<Notice>), Error> {
    let mut registry = registry();
    let notices = registry.apply(&file::parse(bytes, name, Layer::User)?.values)?;
    Ok((registry, notices))
}
