//! Parameters and components, as the tools and the ranks of an installed tree see them.

use serde_json::{Value, json};
use std::fs;
use std::path::PathBuf;
use tutti_tests::{Run, Tree, compile, mpiexec, repository, tool};

const LIMIT: &str = "btl_sm_eager_limit";

/// A private tree, with a home folder beside it.
struct Site {
    tree: Tree,
    root: PathBuf,
}

impl Site {
    fn new() -> Self {
        let tree = Tree::copy();
        Self { root: tree.prefix.parent().unwrap().canonicalize().unwrap(), tree }
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    fn tool(&self, name: &str) -> Run {
        self.tree.tool(name).env("HOME", self.root.join("home")).in_folder(&self.root)
    }

    fn info(&self) -> Run {
        self.tool("tutti").args(["info", "--json"])
    }
}

fn document(info: Run) -> Value {
    serde_json::from_str(&info.succeeds().stdout).unwrap()
}

fn entry<'a>(list: &'a Value, name: &str) -> Option<&'a Value> {
    list.as_array().unwrap().iter().find(|entry| entry["name"] == name)
}

#[track_caller]
fn assert_limit(info: Run, value: usize, source: Value) {
    let document = document(info);
    let param = entry(&document["parameters"], LIMIT).unwrap();
    assert_eq!((&param["value"], &param["source"]), (&json!(value.to_string()), &source));
}

fn case(name: &str) -> PathBuf {
    repository().join("mca-params/tests/cases").join(name)
}

#[test]
fn each_layer_beats_the_one_below() {
    let site = Site::new();
    let file = |name: &str, layer: &str, value: usize| {
        let path = site.write(name, format!("# why\n{LIMIT} = {value}\n"));
        json!({ "layer": layer, "file": path, "line": 2 })
    };
    let defaults = document(site.info());
    assert_eq!(
        entry(&defaults["parameters"], LIMIT).unwrap()["source"],
        json!({ "layer": "default" })
    );
    for (value, (name, layer)) in (1001..).zip([
        ("tutti/etc/tutti/mca-params.conf", "site"),
        ("tutti/etc/tutti/mca-params.toml", "site"),
        ("tutti/etc/tutti/mca-params.d/10-a.toml", "site"),
        ("tutti/etc/tutti/mca-params.d/20-b.conf", "site"),
        ("home/.openmpi/mca-params.conf", "user"),
        ("home/.config/tutti/mca-params.toml", "user"),
    ]) {
        assert_limit(site.info(), value, file(name, layer, value));
    }
    let tune = |run: Run, name| run.arg("--tune").arg(site.root.join(name));
    assert_limit(tune(site.info(), "right"), 2001, file("right", "tune", 2001));
    let tuned = || tune(tune(site.info(), "left"), "right");
    assert_limit(tuned(), 2002, file("left", "tune", 2002));

    let (open_mpi, own) = ("OMPI_MCA_btl_sm_eager_limit", "TUTTI_MCA_btl_vader_eager_limit");
    let variable = |name| json!({ "layer": "environment", "variable": name });
    assert_limit(tuned().env(open_mpi, "3001"), 3001, variable(open_mpi));
    let with_variables = || tuned().env(open_mpi, "3001").env(own, "3002");
    assert_limit(with_variables(), 3002, variable(own));
    assert_limit(with_variables().mca(LIMIT, 4001), 4001, json!({ "layer": "command_line" }));

    let fixed = file("tutti/etc/tutti/mca-params-override.conf", "override", 5001);
    assert_limit(with_variables().mca(LIMIT, 4001), 5001, fixed);
    site.info().mca(LIMIT, 4001).succeeds().says(&["4001 has no effect"]);
    let hushed = site.info().mca(LIMIT, 4001).mca("mca_base_suppress_override_warning", 1);
    assert_eq!(hushed.succeeds().stderr, "");
}

#[test]
fn named_files_replace_the_usual_ones() {
    let site = Site::new();
    site.write("tutti/etc/tutti/mca-params.conf", "btl = self");
    site.write("a", format!("{LIMIT} = 1001"));
    site.write("b", format!("{LIMIT} = 1002"));
    let info = || site.info().env("OMPI_MCA_mca_base_param_files", "a,absent,b");
    assert_limit(info(), 1001, json!({ "layer": "user", "file": "a", "line": 1 }));
    assert_eq!(entry(&document(info())["parameters"], "btl").unwrap()["value"], "");
}

#[test]
fn ranks_get_the_launchers_settings_with_their_sources() {
    let site = Site::new();
    let file = site.write("job.tune", "--mca btl ^vader");
    // The file is gone before a rank could read it.
    let job = site.tool("mpiexec").args(["-n", "1", "--explain", "--tune", "job.tune", "sh", "-c"]);
    let job = job.arg(r#"rm "$1"; exec "$0""#).arg(compile("launch.c")).arg(file);
    job.succeeds().says(&["btl = ^sm (job.tune:1)"]);
}

#[test]
fn a_ranks_own_variables_apply() {
    let job = mpiexec(1).args(["--explain", "env", "OMPI_MCA_btl=^sm"]).arg(compile("launch.c"));
    job.succeeds().says(&["btl = ^sm (environment variable OMPI_MCA_btl)"]);
}

#[test]
fn a_notice_is_given_once_for_the_job() {
    let job = mpiexec(3).env("OMPI_MCA_BTL", "self").mca("btl_sm_eager_limt", 1);
    let finished = job.arg(compile("launch.c")).succeeds();
    assert_eq!(finished.says(&["did you mean btl?", LIMIT]).count("did you mean"), 2);
}

#[test]
fn a_bad_setting_starts_no_rank() {
    let negation = case("12-bad-negation.conf");
    for (launcher, phrase) in [
        (mpiexec(2).mca(LIMIT, "1.5k"), "btl_sm_eager_limit cannot be \"1.5k\""),
        (mpiexec(2).args(["-x", "OMPI_MCA_btl_sm_eager_limit=big"]), "cannot be \"big\""),
        (mpiexec(2).mca("btl", "nosuch"), "self, sm"),
        (mpiexec(2).mca("pml", "ob2"), "did you mean ob1?"),
        (mpiexec(2).mca("btl", "self").mca("btl", "sm"), "given twice"),
        (mpiexec(2).arg("--tune").arg(&negation), "12-bad-negation.conf:2: "),
    ] {
        let finished = launcher.args(["echo", "ran"]).fails().says(&[phrase]);
        assert_eq!((&*finished.stdout, finished.stderr.lines().count()), ("", 1));
    }
}

#[test]
fn tune_files_and_lists_set_the_ranks_variables() {
    let site = Site::new();
    site.write("job.tune", "-x A=file -x B=\"warm start\"\n-x C=file");
    let job = site.tool("mpiexec").args(["-n", "1", "--tune", "job.tune", "-x", "A=flag"]);
    let job = job.mca("mca_base_env_list", "C=list;HOME").mca("mpi_show_mca_params", "enviro");
    let finished = job.args(["sh", "-c", "echo $A,$B,$C"]).succeeds();
    assert_eq!(finished.stdout, "flag,warm start,list\n");
    finished.says(&["mca_base_env_list = C=list;HOME (command line)"]);
}

#[test]
fn broken_libraries_are_skipped_unless_they_are_named() {
    let site = Site::new();
    let folder = site.tree.prefix.join("lib/tutti");
    let good = fs::read(folder.join("mca_btl_sm.so")).unwrap();
    let edited = |old: &str, new: &str| {
        let at = good.windows(old.len()).position(|bytes| bytes == old.as_bytes()).unwrap();
        [&good[..at], new.as_bytes(), &good[at + new.len()..]].concat()
    };
    for (bytes, reason) in [
        (good[..good.len() / 2].to_vec(), "truncated"),
        (Vec::new(), "truncated"),
        (b"not a library".to_vec(), "not a component"),
        (fs::read("/bin/sh").unwrap(), "no Tutti manifest"),
        (edited("\ninterface 1.", "\ninterface 9."), "interface version 9."),
        (edited("\nabout ", "\nneeds_library libabsent.so\n"), "needs libabsent.so"),
    ] {
        fs::write(folder.join("mca_btl_sm.so"), bytes).unwrap();
        site.tool("tutti").arg("info").succeeds().says(&[reason]);
        site.tree.mpiexec(1).arg("true").succeeds();
        site.tree.mpiexec(1).mca("btl", "self,sm").arg("true").fails().says(&[reason]);
    }
}

#[test]
fn components_are_found_on_the_path_but_not_in_the_current_folder() {
    let site = Site::new();
    fs::rename(site.tree.prefix.join("lib/tutti/mca_btl_sm.so"), site.root.join("libvendor.so"))
        .unwrap();
    let finds_it = |info: Run| {
        let is_it = |one: &Value| one["path"].as_str().unwrap().ends_with("libvendor.so");
        document(info)["components"].as_array().unwrap().iter().any(is_it)
    };
    assert!(!finds_it(site.info()));
    assert!(!finds_it(site.info().mca("mca_base_component_path", ":")));
    assert!(finds_it(site.info().mca("mca_base_component_path", site.root.display())));
    let own = site.write("home/.config/tutti/components/libvendor.so", "");
    fs::rename(site.root.join("libvendor.so"), own).unwrap();
    assert!(finds_it(site.info()));
}

#[test]
fn exclusivity_is_a_btls_priority() {
    let document = document(tool("tutti").args(["info", "--json"]).mca("btl_self_exclusivity", 7));
    assert_eq!(entry(&document["components"], "self").unwrap()["priority"], 7);
}

#[test]
fn config_check_passes_good_files_and_fails_typos() {
    let check = |file: PathBuf| tool("tutti").args(["config", "check"]).arg(file);
    check(case("05-utf16.conf")).succeeds().says(&["btl = self,sm", "pml = ob1"]);
    check(case("01-site.conf")).succeeds().says(&["btl_tcp_if_include = 10.20.0.0/16,ib0"]);
    check(case("02-appended.conf")).succeeds().says(&["btl = self,sm,tcp"]);
    check(case("04-bom-crlf.conf")).succeeds().says(&["btl_openib_use_message_coalescing = true"]);
    check(case("07-fabric.conf")).succeeds().says(&[
        "btl = self,sm,openib",
        "ib_timeout = 22",
        "ignored",
    ]);
    check(case("18-bad-queues.conf")).fails().says(&["low mark 192 must be below the count 128"]);
    check(case("08-job.tune")).succeeds().says(&["-x RUN_LABEL=warm start"]);
    check(case("19-bad-no-value.tune")).fails().says(&["19-bad-no-value.tune:2"]);
    let site = Site::new();
    check(site.write("typo.conf", "\nbtl_sm_eagre_limit = 1"))
        .fails()
        .says(&["typo.conf:2", LIMIT]);
}

#[test]
fn the_cases_that_set_ugni_give_their_results() {
    let check = |file| tool("tutti").args(["config", "check"]).arg(case(file));
    let three = ["fma_limit = 4096", "get_limit = 2097152", "smsg_max_credits = 64"];
    for file in ["09-flat.toml", "10-dotted.toml", "11-nested.toml"] {
        check(file).succeeds().says(&three);
    }
    check("03-quotes-comments.conf").succeeds().says(&["smsg_max_credits = 64", "bond0"]);
    check("06-numbers.conf").succeeds().says(&["smsg_limit = 2048", "max_mem_reg = -1", "32768"]);
    check("13-bad-typo.conf").fails().says(&[":2", "did you mean btl_tcp_if_include"]);
    check("14-bad-range.conf").fails().says(&[":2", "btl_ugni_smsg_limit", "64k", "16384"]);
    check("15-bad-number.conf").fails().says(&[":1", "btl_ugni_get_limit", "1.5M"]);
    check("16-bad-free-list.conf").fails().says(&[":2", "btl_ugni_eager_num", "128", "default"]);
}

#[test]
fn the_template_with_every_line_in_use_gives_the_defaults() {
    let site = Site::new();
    let template = site.tool("tutti").args(["config", "template"]).succeeds().stdout;
    site.write("all.toml", template.replace("\n# ", "\n"));
    for param in
        document(site.info().args(["--tune", "all.toml"]))["parameters"].as_array().unwrap()
    {
        assert_eq!(
            (&param["value"], &param["source"]["layer"]),
            (&param["default"], &json!("tune"))
        );
    }
}

#[test]
fn ompi_info_forms() {
    let ask = |words: &str| {
        tool("ompi_info").args(words.split(' ')).env("OMPI_MCA_btl_sm_eager_limit", "2k").succeeds()
    };
    ask("--param btl sm --level 9").says(&[
        "MCA btl: sm (MCA v",
        "MCA btl sm: parameter \"btl_sm_eager_limit\" (current value: \"2048\", data source: environment, level: 4 tuner/basic, type: size_t",
    ]);
    assert_eq!(ask("--param btl sm").count(LIMIT), 0);
    ask("--param btl all --level 9 --parsable").says(&[
        "mca:btl:sm:version:\"component:",
        "mca:btl:sm:param:btl_sm_eager_limit:value:2048\n",
        "mca:btl:base:param:btl:source:default\n",
    ]);
}
