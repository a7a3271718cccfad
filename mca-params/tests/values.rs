//! How values are spelled, and the rules on names and between parameters.

mod site;

use mca_params::{Group, Layer, Setting, file};
use site::with_file;

/// The value that one line of a `.conf` file gives, or the complaint.
fn value(name: &str, text: &str) -> Result<String, String> {
    let (registry, _) = with_file("x.conf", format!("{name} = {text}").as_bytes())
        .map_err(|why| why.to_string())?;
    Ok(registry.get(name).unwrap().value.clone())
}

fn refusal(file: &str, text: &str) -> String {
    with_file(file, text.as_bytes()).unwrap_err().to_string()
}

fn notices(text: &str) -> Vec<String> {
    with_file("x.conf", text.as_bytes()).unwrap().1.into_iter().map(|one| one.message).collect()
}

const INT: &str = "btl_ugni_max_mem_reg";
const FLAG: &str = "btl_openib_use_message_coalescing";

#[test]
fn good_spellings() {
    for (name, text, expected) in [
        (INT, "010", "8"),
        (INT, "0", "0"),
        (INT, "0x1Bk", "27648"),
        (INT, "4KiB", "4096"),
        (INT, "16 KiB", "16384"),
        ("btl_openib_receive_queues", "P,128,256:X,4096,512", "P,128,256:S,4096,512"),
        (INT, "-2g", "-2147483648"),
        (FLAG, "On", "true"),
        (FLAG, "7", "true"),
        (FLAG, "DISABLED", "false"),
        ("btl_openib_mtu", "5", "4k"),
        ("btl_openib_mtu", "256b", "256B"),
        ("btl_sm_patience", "1.5", "1500000000"),
        ("btl_sm_patience", "250ms", "250000000"),
        ("btl", "^^tcp", "^tcp"),
        ("btl", "^vader", "^sm"),
        ("btl", "", ""),
        ("btl", "# nothing", ""),
        ("btl", "“self, sm”", "self,sm"),
        ("btl_vader_short_limit", "1k /* why */", "1024"),
        ("btl_tcp_if_include", "\"eth0\", \"eth1\"", "eth0,eth1"),
        ("btl_sm_folder", "~/x", "/home/me/x"),
        ("btl_sm_folder", "a#b", "a#b"),
        ("btl_sm_folder", "\"a # b\" # c", "a # b"),
        ("btl_sm_folder", "it's # Bob's", "it's"),
    ] {
        assert_eq!(value(name, text).as_deref(), Ok(expected), "{name} = {text}");
    }
}

#[test]
fn what_open_mpi_misreads_is_refused() {
    for text in ["abc", "true", "1.5k", "1t", "4 k", "4,096", "", "08", "0x", "--1", "9999999999g"]
    {
        assert!(value(INT, text).unwrap_err().contains(INT), "{text}");
    }
    for (name, text, cure) in [
        ("btl_sm_eager_limit", "-1", "the minimum is 0"),
        ("btl_sm_patience", "2h", "the maximum is 1h"),
        ("btl_openib_mtu", "4096", "256B, 512B"),
        (FLAG, "maybe", "true or false"),
        ("btl", "self sm", "commas"),
        ("btl", "\"self", "not closed"),
        ("btl_tcp_if_include", "[\"eth0\", \"eth1\"]", "commas"),
        ("btl_openib_receive_queues", "Q,128,256", "P (per peer)"),
    ] {
        assert!(value(name, text).unwrap_err().contains(cure), "{name} = {text}");
    }
}

#[test]
fn rules_between_parameters() {
    assert!(notices("btl_ugni_eager_num = 256\nbtl_ugni_eager_max = -1").is_empty());
    assert!(refusal("x.conf", "\nbtl_ugni_eager_max = 4").starts_with("x.conf:2: "));
    let both = refusal("x.conf", "btl_tcp_if_include = a\nbtl_tcp_if_exclude = b");
    assert_eq!(both.matches("conflicts with").count(), 1);
    assert!(notices("btl_tcp_if_include = a\nbtl_tcp_if_exclude =").is_empty());
}

#[test]
fn of_two_parameters_that_conflict_the_higher_layers_counts() {
    for (layer, winner, notices) in [(Layer::Site, "include", 0), (Layer::Override, "exclude", 1)] {
        let mut settings = file::parse(b"btl_tcp_if_exclude = b", "x.conf", layer).unwrap().values;
        settings.push(Setting::on_command_line("btl_tcp_if_include", "a"));
        let mut registry = site::registry();
        assert_eq!(registry.apply(&settings).unwrap().len(), notices);
        let set = registry.params().iter().filter(|param| param.value != param.default);
        assert_eq!(Vec::from_iter(set.map(|param| &param.name[11..])), [winner]);
    }
}

#[test]
fn a_bare_number_for_a_brief_time_gets_a_notice() {
    let notices = |text| {
        let mut registry = site::registry();
        registry.declare(Group::base("mpi"), "param spin\ntype Duration\ndefault 50us").unwrap();
        registry.apply(&[Setting::on_command_line("spin", text)]).unwrap().len()
    };
    assert_eq!(["100", "100s", "100us", "0"].map(notices), [1, 0, 0, 0]);
}

#[test]
fn names_from_open_mpi() {
    assert!(notices("rmaps_base_oversubscribe = 1\nopal_warn_on_missing_libcuda = 0\nopal_cuda_support = true").is_empty());
    for (text, phrase) in [
        ("osc = ^ucx\nosc = sm", "ignored"),
        ("coll_tuned_use_dynamic_rules = 1", "ignored"),
        ("BTL = self", "did you mean btl?"),
        ("btl_sm_old_limit = 1", "deprecated; write btl_sm_eager_limit"),
        ("rmaps_base_oversubscribe = 0", "does not obey"),
        ("btl_sm_folder = $HOME/x", "write ~/"),
        ("btl_vader_single_copy_mechanism = xpmem", "uses cma"),
    ] {
        assert!(matches!(&notices(text)[..], [only] if only.contains(phrase)), "{text}");
    }
}

#[test]
fn the_command_line_may_not_disagree_with_itself() {
    let apply = |pairs: [(&str, &str); 2]| {
        site::registry().apply(&pairs.map(|(name, value)| Setting::on_command_line(name, value)))
    };
    assert_eq!(apply([("btl", "sm"), ("btl", "vader")]), Ok(Vec::new()));
    let error = apply([("btl_sm_eager_limit", "1"), ("btl_vader_eager_limit", "2")]).unwrap_err();
    assert!(error.to_string().contains("given twice"));
}

#[test]
fn a_wrong_manifest_declares_nothing() {
    for wrong in
        ["type Nonsense", "type Int\ndefault 5\nmax 4", "type Int\ndefault 0\nat_most absent"]
    {
        let mut registry = site::registry();
        let manifest = format!("param good\ntype Text\nparam bad\n{wrong}\n");
        let error = registry.declare(Group::component("btl", "x", &[]), &manifest).unwrap_err();
        assert_eq!(error.name, "btl_x_bad");
        assert!(registry.get("btl_x_good").is_none());
    }
}

#[test]
fn oversized_input_is_refused() {
    let endless = file::read("/dev/zero".as_ref(), Layer::Tune).unwrap_err();
    assert!(endless.to_string().contains("16 MiB"));
    assert!(refusal("x.toml", &format!("btl = [{}]", "1,".repeat(4 << 20))).contains("2 MiB"));
    for depth in [65, 100_000] {
        for text in [
            format!("{}b = 1", "a.".repeat(depth)),
            format!("a = {}1{}", "{a = ".repeat(depth), "}".repeat(depth)),
            format!("a = {}{}", "[".repeat(depth), "]".repeat(depth)),
        ] {
            assert!(refusal("x.toml", &text).contains("nested"), "{}", &text[..20]);
        }
    }
}

#[test]
fn unclear_files_are_refused() {
    assert!(refusal("x.conf", "pml = ob1\n/* for now\nbtl = self").starts_with("x.conf:2: "));
    assert!(refusal("x.toml", "pml\u{a0}= 'ob1'").contains("U+00A0"));
    assert!(refusal("x.conf", "[btl.sm]").contains(".toml"));
    assert!(refusal("x.toml", "btl_sm_folder = 'a'\nbtl.sm.folder = 'b'").contains("line 1 too"));
    assert!(refusal("x.conf", "pml = ob1\n\0\0\0\0").contains("not text"));
    assert!(with_file("x.conf", b"# caf\xe9\npml = ob1").is_ok());
    assert!(
        with_file("x.conf", b"btl_sm_folder = caf\xe9").unwrap_err().to_string().contains("UTF-8")
    );
}
