//! Each interface's constants and layouts, against the installed header of the MPI that defines it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use tutti_table::Interface::{self, Mpich, OpenMpi, Standard};
use tutti_table::constants::HANDLES;
use tutti_table::{Constant, c_name};
use tutti_tests::foreign::{built, peer, script, symbols, with_peer};
use tutti_tests::{Run, Tree, mpiexec};

const PRELUDE: &str = "#define OMPI_OMIT_MPI1_COMPAT_DECLS 0\n#include <stddef.h>\n#include <stdio.h>\n\
    #include <string.h>\n#include <mpi.h>\n#ifdef OPEN_MPI\n#include <mpi-ext.h>\n#endif\n";

fn written(name: &str, text: &str) -> PathBuf {
    let path = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap().keep().join(name);
    fs::write(&path, text).unwrap();
    path
}

/// The words of a header, after the preprocessor and with the names of its macros.
fn words_of(include: &Path, prelude: &str) -> BTreeSet<String> {
    let text = Run::new("cc").args(["-E", "-dD", "-I"]).arg(include).arg(written("all.c", prelude));
    let text = text.succeeds().stdout;
    text.split(|it: char| !it.is_alphanumeric() && it != '_').map(String::from).collect()
}

fn library(interface: Interface) -> PathBuf {
    Tree::staged().prefix.join("lib/tutti").join(interface.name()).join(interface.soname())
}

#[test]
fn the_standard_interface_is_that_of_mpichs_abi_header() {
    let (theirs, ours) = (peer("mpich").join("include"), Tree::staged().prefix.join("include"));
    let prelude =
        |header| format!("#include <stddef.h>\n#include <stdio.h>\n#include <{header}>\n");
    let known = words_of(&theirs, &prelude("mpi_abi.h"));
    let names = Standard.constants().iter().map(|it| c_name(it.name));
    let (mut facts, own): (Vec<_>, Vec<_>) = names.partition(|name| known.contains(name));
    let is_addition = |it: &String| it.starts_with("MPIX_") || it == "MPI_LB" || it == "MPI_UB";
    assert!(own.iter().all(is_addition), "{own:?}");
    let is_constant = |it: &&String| it.starts_with("MPI_") && **it == it.to_uppercase();
    let have = words_of(&ours, &prelude("mpi.h"));
    let lacking = known.iter().filter(is_constant).filter(|it| !have.contains(*it));
    let lacking: Vec<_> =
        lacking.filter(|it| !it.starts_with("MPI_ABI_") && !it.contains("_H")).collect();
    assert!(lacking.is_empty(), "{lacking:?}");

    let types = HANDLES.into_iter().chain(["Status", "Aint", "Count", "Offset", "T_enum"]);
    facts.extend(types.map(|name| format!("sizeof(MPI_{name})")));
    facts.extend(["SOURCE", "TAG", "ERROR"].map(|it| format!("offsetof(MPI_Status, MPI_{it})")));
    let prints: String =
        facts.iter().map(|it| format!("printf(\"{it} %ld\\n\", (long){it});\n")).collect();
    let [theirs, ours] = [(theirs, "mpi_abi.h"), (ours, "mpi.h")].map(|(include, header)| {
        let source =
            written("facts.c", &format!("{}int main(void) {{\n{prints}}}\n", prelude(header)));
        Run::new(built(Run::new("cc").arg("-I").arg(include).arg(source))).succeeds().stdout
    });
    assert!(facts.len() > 350);
    theirs.lines().zip(ours.lines()).for_each(|(theirs, ours)| assert_eq!(theirs, ours));
}

/// Builds a program with the peer's header that tests each of `claims`, and runs it on Tutti.
fn check(interface: Interface, declarations: &str, claims: &[String]) {
    let tests: String = claims.iter().map(|it| format!("if (!({it})) puts({it:?});\n")).collect();
    let main = format!("int main(void) {{ MPI_Init(0, 0);\n{tests}return MPI_Finalize(); }}\n");
    let source = written("claims.c", &[PRELUDE, declarations, &main].concat());
    let program = built(with_peer(interface.name(), "cc", &[&source]).arg("-w"));
    assert_eq!(mpiexec(1).arg(program).succeeds().stdout, "", "untrue of {interface:?}");
}

#[test]
fn the_other_interfaces_have_their_mpis_constants() {
    for interface in [Mpich, OpenMpi] {
        let known = words_of(&peer(interface.name()).join("include"), PRELUDE);
        let declared = |it: &&Constant| known.contains(&c_name(it.name));
        // The header leaves these to the library: its versions, its functions and its variables.
        let is_open = |it: &Constant| {
            it.name.ends_with("VERSION")
                || it.c_type.contains("function")
                || interface == Mpich && it.name.contains("WEIGHT")
                || interface == Mpich && it.name == "T_PVAR_ALL_HANDLES"
        };
        for constant in Standard.constants().iter().filter(declared).filter(|it| !is_open(it)) {
            assert!(
                interface.value(constant.name).is_some(),
                "{interface:?} lacks {}",
                constant.name
            );
        }

        let (mut claims, mut declarations) = (Vec::new(), String::new());
        for constant in interface.constants().iter().filter(declared) {
            let (name, value) = (c_name(constant.name), interface.fortran_value(constant));
            let Some(handle) = constant.handle() else {
                claims.push(format!("(long){name} == {}", constant.value));
                continue;
            };
            let kind = if handle == "Datatype" { "Type" } else { handle };
            claims.push(format!("MPI_{kind}_c2f({name}) == {value}"));
            claims.push(format!("MPI_{kind}_f2c({value}) == {name}"));
            if interface == OpenMpi {
                claims.push(format!("(void *){name} == &{}", constant.remark));
            }
            if handle == "Datatype" && Standard.value(constant.name).is_none() {
                // The engine has no such type, so it has no number either.
                claims.drain(claims.len() - 3..claims.len() - 1);
            }
        }
        declarations += "MPI_Status s; MPI_Fint f[16]; MPI_Count n; MPI_Aint a[2]; int i[2];\n";
        claims.extend(LAYOUTS.map(String::from));
        claims.push(match interface {
            Mpich => "s.count_lo == 7 && s.count_hi_and_cancelled == (3 << 1 | 1)".into(),
            _ => "s._ucount == (3LL << 32 | 7) && s._cancelled".into(),
        });
        assert!(claims.len() > 400);
        check(interface, &declarations, &claims);
    }
}

/// In order. The widths of handles show in arrays of them.
const LAYOUTS: [&str; 7] = [
    "sizeof(MPI_Aint) == 8 && sizeof(MPI_Count) == 8 && sizeof(MPI_Offset) == 8",
    "sizeof(MPI_Fint) == 4 && sizeof(MPI_Status) == 4 * MPI_F_STATUS_SIZE",
    "({ MPI_Datatype t[2] = {MPI_CHAR, MPI_DOUBLE}; i[0] = i[1] = 1; \
        MPI_Type_create_struct(2, i, a, t, t); MPI_Type_size(t[0], i); i[0] == 9; })",
    "({ MPI_Request r[2] = {MPI_REQUEST_NULL}; MPI_Status all[3]; memset(all, 9, sizeof all); \
        MPI_Irecv(0, 0, MPI_INT, 0, 6, MPI_COMM_SELF, r + 1); \
        MPI_Send(0, 0, MPI_INT, 0, 6, MPI_COMM_SELF); MPI_Waitall(2, r, all); s = all[1]; \
        all[0].MPI_ERROR == 0 && s.MPI_SOURCE == 0 && s.MPI_TAG == 6 && *(char *)(all + 2) == 9; })",
    "!MPI_Status_c2f(&s, f) && f[MPI_F_TAG] == 6 && f[MPI_F_SOURCE] == 0 && !f[MPI_F_STATUS_SIZE]",
    "MPI_F_STATUS_IGNORE && MPI_F_STATUS_IGNORE != MPI_F_STATUSES_IGNORE",
    "!MPI_Status_set_elements_x(&s, MPI_BYTE, 3LL << 32 | 7) && !MPI_Status_set_cancelled(&s, 1)",
];

#[test]
fn the_other_interfaces_have_their_mpis_fortran_constants() {
    for interface in [Mpich, OpenMpi] {
        let include = peer(interface.name()).join("include");
        let files = fs::read_dir(&include).unwrap().map(|file| file.unwrap().path());
        let files =
            files.filter(|it| it.file_name().unwrap().to_string_lossy().starts_with("mpif"));
        let header: String = files.map(|path| fs::read_to_string(path).unwrap()).collect();
        let tests = interface.constants().iter().filter_map(|constant| {
            let (name, value) = (c_name(constant.name), interface.fortran_value(constant));
            let test = format!("if ({name} /= {value}_8) print *, '{name}'\n");
            header.contains(&format!("({name}=")).then_some(test)
        });
        let tests: Vec<_> = tests.collect();
        assert!(tests.len() > 250);
        let source = written("claims.f90", &format!("include 'mpif.h'\n{}end\n", tests.concat()));
        let program = built(Run::new("gfortran").arg("-I").arg(&include).arg(source));
        assert_eq!(Run::new(program).succeeds().stdout, "", "these differ in {interface:?}");
    }
}

#[test]
fn exported_variables_have_the_sizes_that_programs_copy() {
    let sizes = |files: &[PathBuf]| -> Vec<(String, String)> {
        let listing = Run::new("nm").args(["-DS", "--defined-only"]).args(files).succeeds().stdout;
        let rows = listing.lines().map(|line| line.split(' ').collect::<Vec<_>>());
        let rows = rows.filter(|row| row.len() == 4 && "BDR".contains(row[2]));
        rows.map(|row| (row[3].into(), row[1].into())).collect()
    };
    for (interface, fortran, at_least) in
        [(Mpich, "libmpifort.so", 20), (OpenMpi, "libmpi_mpifh.so", 110)]
    {
        let lib = peer(interface.name()).join("lib");
        let theirs = sizes(&[lib.join("libmpi.so"), lib.join(fortran)]);
        let ours = sizes(&[library(interface)]);
        let shared: Vec<_> =
            ours.iter().filter(|it| theirs.iter().any(|(name, _)| *name == it.0)).collect();
        assert!(shared.len() >= at_least, "{shared:?}");
        shared.iter().for_each(|it| assert!(theirs.contains(it), "{it:?} has another size"));
    }
}

#[test]
fn the_other_interfaces_export_every_function_of_the_standards() {
    let standard = symbols("--defined-only", &[Tree::staged().prefix.join("lib/libmpi_abi.so.1")]);
    for interface in [Mpich, OpenMpi] {
        let exported = symbols("--defined-only", &[library(interface)]);
        let lacking: Vec<_> =
            standard.difference(&exported).filter(|it| it.contains("MPI")).collect();
        assert!(lacking.is_empty(), "{interface:?} lacks {lacking:?}");
    }
}

#[test]
fn mpichs_interface_exports_every_extension_of_releases_4_3_and_5() {
    let older = script("conda").args(["mpich43", "mpich=4.3"]).succeeds().stdout;
    let theirs =
        [older.trim().into(), peer("mpich")].map(|it: PathBuf| it.join("lib/libmpi.so.12"));
    let mut wanted = symbols("--defined-only", &theirs);
    wanted.retain(|name| name.trim_start_matches('P').starts_with("MPIX_"));
    let lacking = &wanted - &symbols("--defined-only", &[library(Mpich)]);
    assert!(wanted.len() > 100 && lacking.is_empty(), "{lacking:?}");
}

#[test]
fn a_constant_in_place_of_an_array_draws_no_warning() {
    let source = "#include <mpi.h>\nint f(MPI_Request *all) { return MPI_Waitall(2, all, MPI_STATUSES_IGNORE); }";
    for interface in ["standard", "mpich", "openmpi"] {
        let compiler = Tree::staged().tool("mpicc").env("TUTTI_INTERFACE", interface);
        built(compiler.args(["-c", "-O2", "-Wall", "-Werror"]).arg(written("ignore.c", source)));
    }
}
