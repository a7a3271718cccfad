//! A site's files: their sections, lists and variables, and whether a check agrees with a launch.

use std::fs;
use std::path::PathBuf;
use tutti_tests::{Run, Tree, cluster, compile, with_ucx};

const SITE: &str = "tutti/etc/tutti/mca-params.conf";
const OVERRIDE: &str = "tutti/etc/tutti/mca-params-override.conf";

/// A private tree, with a home folder beside it.
struct Site {
    tree: Tree,
    root: PathBuf,
}

impl Site {
    fn with(name: &str, contents: &str) -> Self {
        let tree = Tree::copy();
        let site = Self { root: tree.prefix.parent().unwrap().canonicalize().unwrap(), tree };
        fs::create_dir_all(site.root.join("tutti/etc/tutti/mca-params.d")).unwrap();
        site.write(name, contents);
        site
    }

    fn write(&self, name: &str, contents: &str) {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    fn at_home(&self, run: Run) -> Run {
        run.env("HOME", self.root.join("home")).in_folder(&self.root)
    }

    fn mpiexec(&self, ranks: usize) -> Run {
        self.at_home(self.tree.mpiexec(ranks))
    }

    fn ring(&self, flags: &[&str]) -> Run {
        self.mpiexec(2).args(flags).arg(compile("ring.c"))
    }

    fn check(&self, words: &[&str]) -> Run {
        self.at_home(self.tree.tool("tutti")).args(["config", "check"]).args(words)
    }

    /// Runs `script` on a cluster of two, where the folder `n1` here is that host's `etc/tutti`.
    fn on_cluster(&self, script: &str) -> Run {
        fs::create_dir_all(self.root.join("n1")).unwrap();
        let prelude = r#"PATH=$PWD/tutti/bin:$PATH
            ssh n1 mount --bind "$PWD/n1" "$PWD/tutti/etc/tutti""#;
        let run = cluster("--slurm 2 sh -ec").arg(format!("{prelude}\n{script}"));
        run.arg(self.tree.compile("settings.c")).in_folder(&self.root).limit_seconds(90)
    }
}

/// Each starts a rank on n1 and one on n2.
const LAUNCHERS: [&str; 3] = [
    "srun --mpi=pmi2 -N 2",
    "salloc --quiet -N 2 mpiexec --host n1,n2",
    "env SLURM_JOB_PARTITION=all mpiexec --mca plm_launcher mpiexec.hydra --host n1,n2",
];

#[test]
fn hosts_get_their_own_sections_and_files_under_every_launcher() {
    let site = Site::with(
        SITE,
        "mpi_names_folder = general\n-x A=general\n\
         [when host=n[2-9] partition=all]\nmpi_names_folder = section\n-x A=section\n\
         [when partition=other]\n-x A=other\n[when host=head]\n-x B=head",
    );
    site.write(
        "n1/mca-params.conf",
        "-x A=local\nmca_base_env_list = B=listed\nbtl_sm_eagre_limit = 1",
    );
    site.write("n1/mca-params-override.conf", "mpi_names_folder = fixed");
    let script = LAUNCHERS.map(|launcher| {
        format!(
            r#"{launcher} "$0" | sort
            A=user OMPI_MCA_mpi_names_folder=user {launcher} "$0" | sort"#
        )
    });
    let finished = site.on_cluster(&script.join("\n")).succeeds();
    let each =
        "n1 fixed local listed\nn2 section section -\nn1 fixed user listed\nn2 user user -\n";
    assert_eq!(finished.stdout, each.repeat(3), "{finished}");
    assert_eq!(
        (finished.count("has no effect"), finished.count("did you mean")),
        (3, 6),
        "{finished}"
    );
}

#[test]
fn the_users_sections_reach_other_hosts_and_spawned_jobs() {
    let site = Site::with(SITE, "-x B=site");
    site.write("n1/mca-params.conf", "-x A=one -x B=one");
    site.write("job.toml", "[[when]]\nhost = 'n2'\nmpi_names_folder = 'two'");
    // Only mpiexec can read this file.
    let script = r#"cp job.toml /run/cluster/tmp
        mpiexec --tune /run/cluster/tmp/job.toml --host n1,n2 "$0" | sort
        mpiexec --tune /run/cluster/tmp/job.toml --host n1 "$0" n2 | sort
        mpiexec --tune /run/cluster/tmp/job.toml --host n1 "$0" n1"#;
    let (one, two) = ("n1 - one one\n", "n2 two - site\n");
    assert_eq!(site.on_cluster(script).succeeds().stdout, [one, two, one, two, one, one].concat());
}

#[test]
fn what_is_wrong_on_one_host_is_named_under_every_launcher() {
    let placed = "hwloc_base_binding_policy = none\nmca_base_env_list = OMP_NUM_THREADS=2";
    let site = Site::with(SITE, &format!("[when host=n2]\n{placed}\nbtl_sm_eagre_limit = 1"));
    let with = |launcher: &str| format!(r#"{launcher} "$0" 2>&1"#);
    let [srun, mpiexec, _] = LAUNCHERS.map(with);
    let finished =
        site.on_cluster(&format!("OMPI_MCA_rmaps_base_mapping_policy=node {srun}\n{mpiexec}"));
    let finished = finished.succeeds().says(&[
        "rmaps_base_mapping_policy is for mpiexec, and has no effect under srun",
        "mca-params.conf:2: hwloc_base_binding_policy = none has no effect",
        "mca-params.conf:3: without Tutti's mpiexec, OMP_NUM_THREADS is set only in MPI_Init",
    ]);
    assert_eq!((finished.count("no effect under srun"), finished.count("did you mean")), (1, 2));

    site.write("n1/mca-params-override.conf", "btl_tcp_if_include = eth0\nbtl_tcp_if_exclude = lo");
    let script = Vec::from_iter(
        LAUNCHERS
            .into_iter()
            .chain(["srun --mpi=pmix -N 2"])
            .map(|launcher| format!("{} && exit 1", with(launcher))),
    )
    .join("\n");
    let finished = site.on_cluster(&format!("{script}\ntrue")).succeeds();
    assert!(finished.count("override.conf:1) conflicts with") >= 4, "{finished}");
    assert_eq!(finished.count("n2 - - -"), 0);
}

#[test]
fn ranks_under_mpiexec_read_no_file() {
    let site = Site::with(SITE, "[when arch=*]\nmpi_names_folder = section");
    let job = site.mpiexec(1).args(["sh", "-c", r#"echo nonsense >"$1"; exec "$0""#]);
    job.arg(site.tree.compile("settings.c")).arg(SITE).succeeds().says(&[" section "]);
}

#[test]
fn sections_go_by_the_type_of_node() {
    let site = Site::with("present", "");
    let (arch, root) = (std::env::consts::ARCH, site.root.display());
    for (conditions, applies) in [
        (format!("arch={arch}"), true),
        (format!("arch=^{arch}"), false),
        ("cpu=?*".into(), true),
        ("cpu='no such model*'".into(), false),
        ("adapter=nosuch*,l?".into(), true),
        ("adapter=lo adapter=nosuch*".into(), false),
        (format!("path={root}/pres*"), true),
        (format!("path={root}/absent"), false),
        ("partition=gpu".into(), true),
        ("partition=^gpu,debug".into(), false),
    ] {
        site.write(SITE, &format!("[when {conditions}]\n-x A=yes"));
        let job = site.mpiexec(1).env("PBS_QUEUE", "gpu").args(["sh", "-c", "echo $A"]);
        assert_eq!(job.succeeds().stdout == "yes\n", applies, "{conditions}");
    }
}

#[test]
fn a_sites_variable_is_a_default_unless_it_is_in_the_override_file() {
    let site = Site::with(SITE, "-x A=site -x B=site -x OMPI_MCA_mpi_names_folder=exported");
    let program = site.tree.compile("settings.c");
    let ends = |run: Run, end: &str| {
        let finished = run.env("A", "user").succeeds();
        assert!(finished.stdout.ends_with(end), "{finished}");
        finished
    };
    ends(site.mpiexec(1).arg(&program), " exported user site\n");
    ends(site.at_home(Run::new(&program)), " exported user site\n");
    site.write(OVERRIDE, "-x A=fixed");
    ends(site.mpiexec(1).args(["-x", "A=flag", "-x", "B=flag"]).arg(&program), " fixed flag\n")
        .says(&["-x A has no effect", "override.conf:1"]);
    ends(site.at_home(Run::new(&program)), " fixed site\n");
}

#[test]
fn a_list_in_a_file_may_name_what_this_node_lacks() {
    let list = "btl = self,vader,ugni,usnic,acme\npml = ob1,yalla\nbtl_acme_limit = 1";
    let site = Site::with(SITE, list);
    assert_eq!(site.ring(&[]).succeeds().stderr, "");
    let explained = site.ring(&["--explain"]).succeeds().says(&[
        "not ugni: listed in",
        "mca-params.conf:1, but needs libugni",
        "not yalla: listed in",
        "mca-params.conf:2, but not installed",
        "btl_acme_limit is for btl acme, which is not installed",
        "pml = ob1,yalla (",
    ]);
    assert_eq!(explained.count("audit.so"), 0);
    site.check(&[]).fails().says(&["no btl component \"acme\""]);
    site.ring(&["--mca", "btl", "self,sm,usnic"]).fails().says(&["no btl component \"usnic\""]);

    for (list, phrase) in [
        ("btl = self,ugni", "leaves no transport between the ranks of this host"),
        ("btl = self,usnic", "leaves no transport between the ranks of this host"),
        ("btl = self,sm,tpc", "did you mean tcp?"),
        ("btl = self,vadre,tcp", "did you mean vader?"),
        ("pml = yalla", "though Open MPI has one"),
        ("pml = ^ob1,ucx", "leaves no pml component"),
    ] {
        site.write(SITE, list);
        let finished = site.ring(&[]).fails().says(&["mca-params.conf:1", phrase]);
        assert_eq!(finished.stdout, "");
    }
}

#[test]
fn a_list_in_open_mpis_own_file_stops_no_job() {
    let site = Site::with("home/.openmpi/mca-params.conf", "pml = yalla");
    site.ring(&[]).succeeds().says(&["mca-params.conf:1: pml = yalla", "ignored"]);
}

#[test]
fn btl_self_leaves_ucx_free_to_win() {
    let folder = tempfile::tempdir().unwrap();
    let with = |list: &str| {
        let file = folder.path().join("site.conf");
        fs::write(&file, format!("btl = {list}")).unwrap();
        let job = with_ucx("self,sm", "mpiexec").env("OMPI_MCA_mca_base_param_files", file);
        job.args(["--explain", "-n", "2"]).arg(compile("ring.c")).succeeds()
    };
    with("self").says(&["pml   ucx"]);
    with("self,sm").says(&["pml   ob1", "not ucx: uses no BTL"]);
}

#[test]
fn a_check_fails_what_a_launch_refuses() {
    let site = Site::with(SITE, "");
    for line in [
        "hwloc_base_binding_policy = nonsense",
        "rmaps_base_mapping_policy = sokcet",
        "orte_default_hostfile = absent.hosts",
        "mca_base_envar_file_prefix = absent.tune",
        "mca_base_env_list = A=1;B C",
        "btl_tcp_if_include = 10.1.0.0/99",
        "btl_tcp_if_include = eth0 eth1",
        "bcol = ^basic",
        "btl = self\npml = ob1",
        "btl = self,usnic",
        "-x OMPI_MCA_btl_sm_eager_limit=big",
        &format!("btl_tcp_if_include = {}", "eth0,".repeat(30_000)),
    ] {
        site.write(SITE, line);
        site.write("alone.conf", line);
        site.write("section.conf", &format!("[when host=elsewhere]\n{line}"));
        for run in [
            site.ring(&[]),
            site.check(&[]),
            site.check(&["alone.conf"]),
            site.check(&["section.conf"]),
        ] {
            let finished = run.fails();
            assert!(finished.count(".conf:") + finished.count("absent.") > 0, "{finished}");
            assert!(finished.stderr.len() < 2000, "{finished}");
        }
    }
}

#[test]
fn a_check_takes_files_together() {
    let site = Site::with("tutti/etc/tutti/mca-params.d/10-a.conf", "btl_tcp_if_include = lo");
    site.write("20-b.conf", "\nbtl_tcp_if_exclude = eth0");
    site.check(&[]).succeeds().says(&["installed layers: valid", "btl_tcp_if_include = lo"]);
    site.check(&["20-b.conf"]).succeeds();
    let both = ["10-a.conf:1", "conflicts with", "20-b.conf:2"];
    site.check(&["--installed", "20-b.conf"]).fails().says(&both);
    site.write("tutti/etc/tutti/mca-params.d/20-b.conf", "\nbtl_tcp_if_exclude = eth0");
    for words in [&[][..], &["tutti/etc/tutti"], &["tutti/etc/tutti/mca-params.d"]] {
        site.check(words).fails().says(&both);
    }
    assert_eq!(site.mpiexec(1).args(["echo", "ran"]).fails().says(&both).stdout, "");
}

#[test]
fn a_users_interfaces_replace_the_sites_exclusions() {
    let site = Site::with(SITE, "btl_tcp_if_exclude = lo");
    let flags = ["--mca", "btl", "self,tcp", "--mca", "btl_tcp_if_include", "lo"];
    assert_eq!(site.ring(&flags).succeeds().stderr, "");
}

#[test]
fn an_array_is_a_list_whatever_separates_its_items() {
    let arrays = r#"mca_base_env_list = ["A=1,2", "B=3"]
        mca_base_component_path = ["tutti", "~/vendor"]
        plm_rsh_args = ["-o", "X=1"]
        btl_openib_receive_queues = ["P,128,256", "S,65536,128"]"#;
    let site = Site::with("job.toml", arrays);
    fs::create_dir_all(site.root.join("home/vendor")).unwrap();
    let library = site.tree.prefix.join("lib/tutti/mca_btl_sm.so");
    fs::rename(library, site.root.join("home/vendor/sm.so")).unwrap();
    let job = site.mpiexec(2).args(["--tune", "job.toml", "--mca", "btl", "self,sm"]);
    job.arg(site.tree.compile("settings.c")).succeeds().says(&[" - 1,2 3\n"]);
    site.check(&["job.toml"]).succeeds().says(&["args = -o X=1\n", "= P,128,256:S,65536,128\n"]);
}

#[test]
fn a_launch_is_quiet_about_the_sites_needless_settings_but_not_about_those_that_matter() {
    let needless = "coll = ^hcoll\nosc = ^ucx\nbtl_sm_free_list_max = 768\nopal_cuda_support = 0\n";
    let site = Site::with(SITE, needless);
    assert_eq!(site.ring(&[]).succeeds().stderr, "");
    let line = "mca-params.conf:1: coll, osc, btl_sm_free_list_max are Open MPI settings";
    site.ring(&["--explain"]).succeeds().says(&[line]);
    site.check(&[]).succeeds().says(&[line]);

    site.write(
        SITE,
        &format!("{needless}hwloc_base_mem_alloc_policy = local_only\nbtl_sm_eagre_limit = 1"),
    );
    let finished = site.ring(&[]).succeeds().says(&["mem_alloc_policy", "does not obey"]);
    assert_eq!(finished.stderr.lines().count(), 2);
    assert_eq!(site.ring(&["-q"]).succeeds().says(&["did you mean"]).stderr.lines().count(), 1);
}

#[test]
fn what_open_mpis_launcher_sets_for_itself_gets_no_notice() {
    let job = cluster("1 prterun --allow-run-as-root --host n1:2 --bind-to none");
    let variables = ["PREFIXES=mca", "num_procs=2", "initial_wdir=/", "cpu_type=x86_64"];
    let job = job.arg("env").args(variables.map(|variable| format!("OMPI_MCA_{variable}")));
    assert_eq!(job.arg(compile("ring.c")).succeeds().count("tutti:"), 0);
}

#[test]
fn files_and_folders_that_are_not_read_are_named() {
    let site = Site::with("tutti/etc/tutti/openmpi-mca-params.conf", "");
    site.write(SITE, "mca_base_component_path = /absent/folder\nmca_base_param_files = other.conf");
    let link = site.root.join("tutti/etc/tutti/mca-params.d/gone.conf");
    std::os::unix::fs::symlink("/absent/file", link).unwrap();
    let phrases = [
        "openmpi-mca-params.conf: this file is not read",
        "mca-params.conf:1: mca_base_component_path names /absent/folder",
        "mca-params.conf:2: mca_base_param_files has no effect here",
        "gone.conf: this link leads to no file",
    ];
    site.ring(&[]).succeeds().says(&phrases);
    site.check(&[]).fails().says(&phrases);
    let job = site.ring(&[]).env("OMPI_MCA_mca_base_param_files", "absent.conf");
    job.succeeds().says(&["absent.conf, which does not exist"]);

    let folder = site.root.join("tutti/etc/tutti/mca-params.d");
    fs::remove_dir_all(&folder).and_then(|()| fs::write(&folder, "")).unwrap();
    site.ring(&[]).succeeds().says(&["mca-params.d: cannot list this folder"]);
}
