//! Unchanged binaries from Debian, conda-forge and PyPI give the same results under Tutti as under
//! their own MPI.

use std::fs;
use std::path::{Path, PathBuf};
use tempfile::TempDir;
use tutti_tests::foreign::{built, from_pypi, peer, project, script, source, symbols, witness};
use tutti_tests::profile::json_in;
use tutti_tests::{Fabric, Run, Tree, mpiexec, repository, tool};

const BOTH: [&str; 2] = ["openmpi", "mpich"];
const LIBRARIES: &str = "/usr/lib/x86_64-linux-gnu";

fn debian(program: impl AsRef<std::ffi::OsStr>) -> Run {
    script("debian").arg(program).env("HOME", "/tmp").env("OMP_NUM_THREADS", "1")
}

/// A shell command, to be run in an empty folder with a launcher in `"$@"`.
struct Job<'a> {
    interface: &'a str,
    ranks: usize,
    command: &'a str,
    /// Where its own MPI is, unless that is Debian's.
    conda: Option<PathBuf>,
}

impl<'a> Job<'a> {
    fn new(interface: &'a str, command: &'a str) -> Self {
        Self { interface, ranks: 4, command, conda: None }
    }

    /// Returns the lines of output that have one of `marks`, which must be alike under both MPIs.
    #[track_caller]
    fn results(self, marks: &[&str]) -> String {
        let run = |launcher: &Path, flags: &[String]| {
            let folder = TempDir::new().unwrap();
            let shell = debian("sh").args(["-ec", self.command, "sh"]).in_folder(folder.path());
            let shell = (OPEN_MPI_SETTINGS.iter().filter(|_| flags.is_empty()))
                .fold(shell, |shell, name| shell.env(name, "1"));
            shell.arg(launcher).args(flags).args(["-n", &self.ranks.to_string()]).succeeds()
        };
        let marked = |output: &str| -> String {
            let lines = output.lines().filter(|line| marks.iter().any(|mark| line.contains(mark)));
            lines.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
        };
        let checks = (Fabric::chosen() == Fabric::Checked).then(|| "--check".to_owned());
        let flags: Vec<_> = witness().into_iter().chain(checks).collect();
        let ours = run(&Tree::staged().prefix.join("bin/mpiexec"), &flags);
        let ours = marked(&ours.ran_on_tutti(self.interface, self.ranks).stdout);
        let own = self.conda.as_ref().map(|prefix| prefix.join("bin/mpiexec"));
        let own = own.unwrap_or(format!("mpiexec.{}", self.interface).into());
        assert_eq!(ours, marked(&run(&own, &[]).stdout), "{}", self.command);
        assert!(!ours.is_empty());
        println!("{}: {ours}", self.interface);
        ours
    }
}

const OPEN_MPI_SETTINGS: [&str; 4] = [
    "OMPI_ALLOW_RUN_AS_ROOT",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM",
    "OMPI_MCA_rmaps_base_oversubscribe",
    "OMPI_MCA_mpi_yield_when_idle",
];

#[test]
fn hpc_challenge() {
    let command = r#"cp /usr/share/doc/hpcc/examples/_hpccinf.txt hpccinf.txt
        "$@" hpcc; cat hpccoutf.txt"#;
    let marks =
        ["Success=", "CommWorldProcs=", "_Errors=", "normI=", "_maxErr=", "PTRANS_residual"];
    let results = Job::new("openmpi", command).results(&marks);
    assert!(results.contains("Success=1") && results.contains("CommWorldProcs=4"));
}

const LAMMPS: &str = r#""$@" lmp -in /usr/share/lammps/examples/melt/in.melt -log none"#;

#[test]
fn lammps() {
    let results = Job::new("openmpi", LAMMPS).results(&[" 250   ", "processor grid"]);
    assert!(results.contains("1.6645597") && results.contains("-2.2812174"));
}

#[test]
fn scalapack() {
    for interface in BOTH {
        for (tester, passed) in [("xdinv", "320"), ("xdqr", "352")] {
            let folder = format!("{LIBRARIES}/scalapack/{interface}-tests");
            let command = format!(r#"cp {folder}/*.dat .; "$@" {folder}/{tester}"#);
            let results =
                Job::new(interface, &command).results(&["tests completed", "tests skipped"]);
            assert!(results.starts_with(&format!("{passed} tests completed and passed")));
            assert!(results.contains("\n0 tests completed and failed"));
        }
    }
}

#[test]
fn netpipe() {
    for (interface, program) in [("mpich", "NPmpich2"), ("openmpi", "NPopenmpi")] {
        // It reports on stderr, where the witness does too.
        let command =
            format!(r#""$@" {program} -i -u 65536 -n 5 2>report; cat report; cat report >&2"#);
        let results =
            Job { ranks: 2, ..Job::new(interface, &command) }.results(&["Integrity check"]);
        assert_eq!(results.matches("passed").count(), 28);
    }
}

#[test]
fn h5perf() {
    let prefix = script("conda").args(["hdf5", "hdf5=1.14.6=mpi_mpich*"]).succeeds().stdout;
    let command =
        format!(r#""$@" {}/bin/h5perf -A phdf5,mpiio -p 4 -P 4 -i 1 -D v"#, prefix.trim());
    let job = Job { conda: Some(prefix.trim().into()), ..Job::new("mpich", &command) };
    let results = job.results(&["rocess", "iteration", "erif", "rror", "ailed"]);
    assert!(results.contains("Read (1 iteration") && !results.contains("ailed"));
}

#[test]
fn petsc4py() {
    let prefix = script("conda").args(["petsc", "petsc4py", "petsc=*=*real*", "mpich"]).succeeds();
    let (prefix, program) = (prefix.stdout.trim(), source("interfaces/poisson.py"));
    let command = format!(r#""$@" {prefix}/bin/python {}"#, program.display());
    let job = Job { ranks: 2, conda: Some(prefix.into()), ..Job::new("mpich", &command) };
    assert_eq!(job.results(&["found"]), "found 1.000000 to 1.000000 on 2 ranks\n");
}

#[test]
fn programs_of_ones_own_build_against_condas_petsc_and_hdf5() {
    let prefix = script("conda").args(["petsc", "petsc4py", "petsc=*=*real*", "mpich"]).succeeds();
    let (prefix, folder) = (prefix.stdout.trim(), TempDir::new().unwrap());
    let flags =
        ["-I{}/include", "-L{}/lib", "-Wl,-rpath,{}/lib"].map(|it| it.replace("{}", prefix));
    // HDF5's modules are for conda-forge's gfortran, so Tutti's must be too.
    let gfortran = script("conda").args(["gfortran", "gfortran"]).succeeds().stdout;
    let gfortran = format!("{}/bin/gfortran", gfortran.trim());
    let modules = tool("tutti").args(["fortran-modules", "--compiler", &gfortran, "--into"]);
    modules.arg(folder.path()).env("TUTTI_INTERFACE", "mpich").succeeds();
    for (wrapper, file, library, result) in [
        ("mpicc", "vector_sum.c", "-lpetsc", "sum 15.\n"),
        ("mpifort", "parallel_hdf5.f90", "-lhdf5_fortran", "read 0 1 2\n"),
    ] {
        let program = source("interfaces").join(file);
        let compiler = || tool(wrapper).arg(&program).args(&flags).arg(library);
        compiler().in_folder(&folder).fails().says(&["TUTTI_INTERFACE=mpich"]);
        let program =
            compiler().env("TUTTI_FC", &gfortran).env("TUTTI_FORTRAN_MODULES", folder.path());
        let program = built(program.env("TUTTI_INTERFACE", "mpich"));
        let job = tool("mpiexec").args(["-n", "3"]).args(witness()).arg(program).in_folder(&folder);
        assert_eq!(job.succeeds().ran_on_tutti("mpich", 3).stdout, result);
    }
}

#[test]
fn the_wheel_of_mpi4py() {
    let venv = from_pypi("wheel", "mpi4py==4.1.2");
    for (interface, library) in [("openmpi", "libmpi.so.40"), ("mpich", "libmpich.so.12")] {
        let (venv, program) = (venv.display(), source("interfaces/wheel.py"));
        // The wheel names libmpi.so.12, which Debian's MPICH lacks.
        let conda = (interface == "mpich").then(|| peer(interface));
        let library = conda
            .as_ref()
            .map_or(Path::new(LIBRARIES).join(library), |it| it.join("lib/libmpi.so"));
        let command = format!(
            r#"MPI4PY_LIBMPI={} "$@" {venv}/bin/python {}"#,
            library.display(),
            program.display()
        );
        let results = Job { conda, ..Job::new(interface, &command) }.results(&["found"]);
        assert_eq!(results, "found {'from': 3} 3 3 6.0 [0, 2] 3 2 True\n");
        // With no other MPI anywhere, it finds Tutti by itself.
        let job = mpiexec(4).args(witness()).arg(format!("{venv}/bin/python")).arg(program);
        job.succeeds().ran_on_tutti("mpich", 4).says(&[results.trim()]);
    }
}

/// The results of a program of ours that Debian's `wrapper` has built.
fn built_by(wrapper: &str, interface: &str, name: &str, flags: &[&str], mark: &str) -> String {
    let program = built(debian(format!("{wrapper}.{interface}")).arg(source(name)).args(flags));
    Job::new(interface, &format!(r#""$@" {}"#, program.display())).results(&[mark])
}

#[test]
fn fortran_built_by_debians_wrappers() {
    for interface in BOTH {
        let results = built_by("mpifort", interface, "fortran/f08.f90", &[], "MPI_");
        assert_eq!(results, "4 6 4 MPI_REAL8\n");
        let only_of_mpich = (interface == "mpich").then_some("sections.f90");
        for name in ["header.f", "module.f90"].into_iter().chain(only_of_mpich) {
            let compiler = debian(format!("mpifort.{interface}")).arg("-fallow-argument-mismatch");
            let program = built(compiler.arg(source(&format!("fortran/{name}"))));
            mpiexec(4).args(witness()).arg(program).succeeds().ran_on_tutti(interface, 4);
        }
    }
}

#[test]
fn the_cxx_bindings_of_open_mpi() {
    let results = built_by("mpicxx", "openmpi", "interfaces/classes.cc", &[], "sums");
    assert_eq!(results, "sums 6 6, size 16, freed 1\n".repeat(4));
}

#[test]
fn fftw() {
    built_by("mpicc", "openmpi", "interfaces/transform.c", &["-lfftw3_mpi", "-lfftw3"], "found");
}

/// Debian's MPICH gives a wrong sum itself, so the right one is the reference.
#[test]
fn opencoarrays() {
    for interface in BOTH {
        let library = format!("{LIBRARIES}/open-coarrays/{interface}/lib/libcaf_mpi.a");
        let compiler = debian(format!("mpifort.{interface}")).arg("-fcoarray=lib");
        let program = built(compiler.arg(source("fortran/coarrays.f90")).arg(library));
        let job = mpiexec(4).args(witness()).arg(program).succeeds();
        job.ran_on_tutti(interface, 4).says(&["found 240"]);
    }
}

#[test]
fn h5py() {
    let command =
        format!(r#""$@" /usr/bin/python3 {}"#, source("interfaces/parallel_hdf5.py").display());
    assert!(Job::new("openmpi", &command).results(&["found"]).contains("[20, 21, 22, 23]"));
}

const GROMACS: &str = r#"
    printf '#include "oplsaa.ff/forcefield.itp"\n#include "oplsaa.ff/spc.itp"\n' >topol.top
    printf '[ system ]\nwater\n[ molecules ]\n' >>topol.top
    printf 'nsteps = 50\ncoulombtype = PME\n' >grompp.mdp
    gmx solvate -cs spc216 -box 4 -o conf.gro -p topol.top
    gmx grompp -maxwarn 5
    "$@" gmx_mpi mdrun -reprod -npme 1
    grep -A1 'Total Energy' md.log | sed 's/^/found /'"#;

#[test]
fn gromacs() {
    Job::new("openmpi", GROMACS).results(&["found"]);
}

#[test]
fn lammps_and_gromacs_are_profiled_unchanged() {
    for (command, place) in [(LAMMPS, "LAMMPS_NS::"), (GROMACS, "gmx")] {
        let folder = TempDir::new().unwrap();
        let shell = debian("sh").args(["-ec", command, "sh"]).in_folder(folder.path());
        let launcher = Tree::staged().prefix.join("bin/mpiexec");
        let job = shell.arg(launcher).args(["-n", "4", "--profile", "--trace"]).succeeds();
        let summary = job.stderr.split_once("profile of 4 rank(s)").expect("a profile").1;
        println!("{summary}");
        assert!(summary.contains(place) && summary.contains("MPI_"), "{job}");
        for file in ["report.json", "trace.json"] {
            assert!(json_in(&folder.path().join("tutti-profile").join(file)).is_some());
        }
    }
}

/// They have no results but times, so they are only run to their end.
#[test]
fn the_benchmarks_of_intel_mpi() {
    let venv = from_pypi("intel", "impi-rt");
    for name in ["IMB-MPI1", "IMB-NBC", "IMB-RMA"] {
        let job = mpiexec(2).args(witness()).arg(venv.join("bin").join(name));
        let job = job.args(["-iter", "3", "-msglog", "0:12"]).succeeds();
        job.says(&["#processes = 2", "All processes entering MPI_Finalize"])
            .ran_on_tutti("mpich", 2);
    }
}

/// These are too large to install and run, or are libraries with no program.
const IMPORTERS: &str = "libpetsc-real3.18 libslepc-real3.18 libboost-mpi1.74.0 libboost-mpi1.81.0 \
    libhdf5-mpich-103-1 libhdf5-openmpi-103-1 libhdf5-mpich-fortran-102 libhdf5-openmpi-fortran-102 \
    libnetcdf-mpi-19 libpnetcdf0d libmumps-5.5 libhypre-2.26.0 libsuperlu-dist8 libptscotch-7.0 \
    libparpack2 libelpa19 libtrilinos-teuchos-13.2 libsundials-nvecparallel-mpi6 libp4est-2.2 \
    libadios-bin libopenfoam nwchem-openmpi nwchem-mpich cp2k quantum-espresso elk-lapw abinit \
    mrbayes-mpi tree-ppuzzle ray r-cran-rmpi yorick-mpy-openmpi yorick-mpy-mpich2 meep-openmpi";

#[test]
fn every_symbol_that_debians_packages_import_is_there() {
    let root = repository().join("target/ecosystem/importers");
    if !root.exists() {
        let parent = root.parent().unwrap();
        fs::create_dir_all(parent).unwrap();
        let scratch = TempDir::new_in(parent).unwrap();
        let unpack = r#"apt-get -qq -o APT::Sandbox::User=root download $0
            for package in *.deb; do dpkg -x "$package" root; done"#;
        let shell = Run::new("sh").args(["-ec", unpack, IMPORTERS]).in_folder(scratch.path());
        shell.limit_seconds(1800).succeeds();
        fs::rename(scratch.path().join("root"), &root).unwrap();
    }
    debian("true").succeeds();
    let list = r#"find "$@" -type f \( -executable -o -name '*.so*' \) ! -path '*/openmpi3/*' \
        ! -name 'libmpi*' ! -name 'libmca*' ! -name 'lib[o]*shmem*' ! -name 'o[m][p]i*' ! -name 'oshmem*' \
        -exec sh -c 'for file; do objdump -p "$file" 2>/dev/null | grep -qE "NEEDED +$0" && echo "$file"; done; true' \
        "$0" {} +"#;
    for (interface, needed) in [("openmpi", "libmpi.*so.40"), ("mpich", "libmpich.*so.12")] {
        let shell = Run::new("sh")
            .args(["-ec", list, needed])
            .args([&root, &root.with_file_name("debian")]);
        let files: Vec<_> =
            shell.limit_seconds(900).succeeds().stdout.lines().map(PathBuf::from).collect();
        let libraries = |folder: PathBuf| -> Vec<_> {
            let files = fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
            files
                .filter(|it| {
                    it.to_string_lossy().contains("/libmpi") && it.extension() != Some("a".as_ref())
                })
                .filter(|it| it.exists())
                .collect()
        };
        let mut theirs = libraries(root.with_file_name("debian").join(&LIBRARIES[1..]));
        theirs.retain(|it| it.to_string_lossy().contains("/libmpich") == (interface == "mpich"));
        let ours = libraries(Tree::staged().prefix.join("lib/tutti").join(interface));
        let imported = &symbols("--undefined-only", &files) & &symbols("--defined-only", &theirs);
        let lacking = &imported - &symbols("--defined-only", &ours);
        println!("{interface}: {} files import {} symbols", files.len(), imported.len());
        assert!(imported.len() > 100 && lacking.is_empty(), "{interface} lacks {lacking:?}");
    }
}

#[test]
fn a_rust_program_on_the_mpi_crate() {
    let folder = project("cargo build --quiet --target-dir .");
    let job = mpiexec(4).arg(folder.path().join("build/debug/ranks")).succeeds();
    assert_eq!(job.count("4 ranks on Tutti"), 4, "{job}");
}
