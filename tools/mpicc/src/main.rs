//! `mpicc`, `mpicxx`, `mpifort` and their other names: the system's compiler, with the flags for this tree's MPI.
#![forbid(unsafe_code)]

mod language;

use language::Language;
use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

/// Names a folder that `tutti fortran-modules --into` has filled.
const MODULES_VARIABLE: &str = "TUTTI_FORTRAN_MODULES";

/// With any of these the compiler does not link.
const STOPS_EARLY: [&str; 6] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];
/// With only these the compiler describes itself, and would take a library as something to link.
const DESCRIBES: [&str; 6] = ["-v", "-V", "--version", "--help", "-dump", "-print-"];

const QUERIES: &str = "-show, -compile-info, -link-info, or -showme: followed by command, compile, \
    link, incdirs, libdirs, libs or version";

fn main() -> ExitCode {
    let mut arguments = env::args_os();
    let called = arguments.next().unwrap_or_default();
    let name = Path::new(&called).file_name().unwrap_or_default().to_string_lossy();
    let Err((status, message)) = run(&name, arguments.collect()) else { return ExitCode::SUCCESS };
    let _ = writeln!(io::stderr(), "{name}: {message}");
    ExitCode::from(status)
}

fn run(name: &str, arguments: Vec<OsString>) -> Result<(), (u8, String)> {
    let tool = env::current_exe().map_err(|why| (1, format!("cannot find its own tree: {why}")))?;
    let prefix = tool.ancestors().nth(2).unwrap_or(Path::new("/"));
    let language = Language::of_wrapper(name);
    let modules =
        env::var_os(MODULES_VARIABLE).filter(|it| language.is_fortran() && !it.is_empty());
    let mut wrapper = Wrapper {
        libraries: language.libraries,
        compiler: language.compiler(),
        includes: modules.into_iter().chain([prefix.join("include").into()]).collect(),
        lib: prefix.join("lib").into(),
        passed: Vec::new(),
    };
    let mut query = None;
    for argument in arguments {
        let text = argument.to_str().unwrap_or("");
        let option = text.strip_prefix("--").or(text.strip_prefix('-')).unwrap_or("");
        let named = language.options.iter().find_map(|option| text.strip_prefix(option));
        if let Some(compiler) = named.filter(|compiler| !compiler.trim().is_empty()) {
            wrapper.compiler = language::words(compiler);
        } else if option.starts_with("showme")
            || matches!(&*option.replace('_', "-"), "show" | "compile-info" | "link-info")
        {
            query = Some(option.replace('_', "-"));
        } else {
            wrapper.passed.push(argument);
        }
    }
    if let Some(query) = query {
        let answer = wrapper.answer(&query, language);
        let answer = answer.ok_or_else(|| (2, format!("there is no -{query}; use {QUERIES}")))?;
        return writeln!(io::stdout(), "{answer}").map_err(|why| (1, why.to_string()));
    }
    let has_modules = |folder: &OsString| Path::new(folder).join("mpi.mod").exists();
    if language.is_fortran() && !wrapper.includes.iter().any(has_modules) {
        let note = "there is mpif.h, but no modules yet; `tutti fortran-modules` builds them";
        let _ = writeln!(io::stderr(), "{name}: {note}");
    }
    let command = wrapper.command(wrapper.links() && wrapper.has_work());
    let why = Command::new(&command[0]).args(&command[1..]).exec();
    let (compiler, variable) = (command[0].display(), language.variables[0]);
    Err((
        127,
        format!("cannot run {compiler}: {why}. Install it, or name a compiler in {variable}"),
    ))
}

struct Wrapper {
    /// Never empty.
    compiler: Vec<OsString>,
    includes: Vec<OsString>,
    libraries: &'static [&'static str],
    lib: OsString,
    passed: Vec<OsString>,
}

impl Wrapper {
    fn links(&self) -> bool {
        !self.passed.iter().any(|argument| STOPS_EARLY.iter().any(|flag| argument == flag))
    }

    fn has_work(&self) -> bool {
        let describes = |text: &str| DESCRIBES.iter().any(|flag| text.starts_with(flag));
        !self.passed.iter().all(|argument| describes(&argument.to_string_lossy()))
    }

    fn compile_flags(&self) -> Vec<OsString> {
        self.includes.iter().map(|folder| joined("-I", folder)).collect()
    }

    fn link_flags(&self) -> Vec<OsString> {
        // `-Wl,` is what build systems know, but it would split the path at a comma.
        let run_path = if self.lib.as_encoded_bytes().contains(&b',') {
            vec!["-Xlinker".into(), joined("-rpath=", &self.lib)]
        } else {
            vec![joined("-Wl,-rpath,", &self.lib)]
        };
        // New tags let LD_LIBRARY_PATH, which mpiexec sets, lead to a tree that has been moved.
        let tags = vec!["-Wl,--enable-new-dtags".into()];
        let libraries = self.libraries.iter().map(|name| format!("-l{name}").into()).collect();
        [vec![joined("-L", &self.lib)], run_path, tags, libraries].concat()
    }

    fn command(&self, links: bool) -> Vec<OsString> {
        let link_flags = if links { self.link_flags() } else { Vec::new() };
        [self.compiler.clone(), self.compile_flags(), self.passed.clone(), link_flags].concat()
    }

    fn answer(&self, query: &str, language: &Language) -> Option<String> {
        let words = match query {
            "show" | "showme" => self.command(self.links()),
            "compile-info" => self.command(false),
            "link-info" => self.command(true),
            "showme:command" => self.compiler.clone(),
            "showme:compile" => self.compile_flags(),
            "showme:link" => self.link_flags(),
            "showme:incdirs" => self.includes.clone(),
            "showme:libdirs" => vec![self.lib.clone()],
            "showme:libs" => self.libraries.iter().map(OsString::from).collect(),
            "showme:version" => {
                let version = env!("CARGO_PKG_VERSION");
                return Some(format!("Tutti {version} (Language: {})", language.name));
            }
            _ => return None,
        };
        Some(words.iter().map(for_shell).collect::<Vec<_>>().join(" "))
    }
}

fn joined(flag: &str, path: &OsString) -> OsString {
    [flag.as_ref(), path.as_os_str()].into_iter().collect()
}

/// A word as a shell would need it. `-I` and `-L` stay outside the quotes, where CMake expects them.
fn for_shell(word: &OsString) -> String {
    let word = word.to_string_lossy();
    let is_plain = |letter: char| letter.is_alphanumeric() || "-_+=,./:@%".contains(letter);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.into();
    }
    let (flag, rest) =
        word.split_at(if word.starts_with("-I") || word.starts_with("-L") { 2 } else { 0 });
    let escape = |text: String, special| text.replace(special, &format!("\\{special}"));
    format!("{flag}\"{}\"", ['\\', '"', '$', '`'].into_iter().fold(rest.into(), escape))
}
