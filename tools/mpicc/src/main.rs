//! `mpicc`, `mpicxx`, `mpifort` and their other names: the system's compiler, with the flags for this tree's MPI.
#![forbid(unsafe_code)]

mod inputs;
mod language;

use language::Language;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, fs};
use tutti_interfaces::Interface;
use tutti_mpicc::{
    Family, INTERFACE_VARIABLE, MODULES_LABEL, MODULES_LIBRARY, MODULES_VARIABLE, Target,
};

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
    let target = Target::chosen(prefix).map_err(|why| (2, why))?;
    let mut wrapper = Wrapper {
        interface: target.interface,
        libraries: vec![target.libraries()[0]],
        compiler: language.compiler(),
        includes: vec![target.include.clone().into()],
        lib: target.lib.clone().into(),
        modules_lib: None,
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
    if language.is_fortran() {
        wrapper.add_fortran(&target).map_err(|why| (2, why))?;
    }
    if let Some(query) = query {
        let answer = wrapper.answer(&query, language);
        let answer = answer.ok_or_else(|| (2, format!("there is no -{query}; use {QUERIES}")))?;
        return writeln!(io::stdout(), "{answer}").map_err(|why| (1, why.to_string()));
    }
    if language.is_fortran() && !Path::new(&wrapper.includes[0]).join("mpi.mod").exists() {
        let compiler = wrapper.compiler.join(" ".as_ref());
        let cure = format!("tutti fortran-modules --compiler {}", for_shell(&compiler));
        let note = format!("there is mpif.h, but no modules yet; `{cure}` builds them");
        let _ = writeln!(io::stderr(), "{name}: {note}");
    }
    let links = wrapper.links() && wrapper.has_work();
    if links {
        inputs::check(&wrapper.passed, &wrapper.compiler, &target).map_err(|why| (1, why))?;
    }
    let command = wrapper.command(links);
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
    interface: Interface,
    libraries: Vec<&'static str>,
    lib: OsString,
    /// The folder of the Fortran modules, if they have object code.
    modules_lib: Option<OsString>,
    passed: Vec<OsString>,
}

impl Wrapper {
    /// Puts the folder of this compiler's modules first among the includes.
    fn add_fortran(&mut self, target: &Target) -> Result<(), String> {
        let named = env::var_os(MODULES_VARIABLE).filter(|it| !it.is_empty());
        let modules = named.map_or(target.modules(Family::named_in(&self.compiler)), Into::into);
        let chosen = target.interface.name();
        if let Ok(theirs) = fs::read_to_string(modules.join(MODULES_LABEL))
            && theirs != chosen
        {
            return Err(format!(
                "the modules in {} are for {INTERFACE_VARIABLE}={theirs}, not {chosen}. Set that, \
                 or name other modules in {MODULES_VARIABLE}",
                modules.display()
            ));
        }
        self.libraries.insert(0, target.libraries()[1]);
        if modules.join(format!("lib{MODULES_LIBRARY}.a")).exists() {
            self.libraries.insert(0, MODULES_LIBRARY);
            self.modules_lib = Some(modules.clone().into());
        }
        if modules != target.include {
            self.includes.insert(0, modules.into());
        }
        Ok(())
    }

    fn library_folders(&self) -> impl Iterator<Item = &OsString> {
        [&self.lib].into_iter().chain(&self.modules_lib)
    }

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
        let for_linker = |flag: &str| match self.lib.as_encoded_bytes().contains(&b',') {
            true => vec!["-Xlinker".into(), joined(&format!("{flag}="), &self.lib)],
            false => vec![joined(&format!("-Wl,{flag},"), &self.lib)],
        };
        let mut run_path = for_linker("-rpath");
        // Or the linker would follow a prebuilt library to its own MPI's Fortran library, which
        // needs that MPI's internal symbols.
        if self.interface != Interface::Standard {
            run_path.extend(for_linker("-rpath-link"));
        }
        // New tags let LD_LIBRARY_PATH, which mpiexec sets, lead to a tree that has been moved.
        let tags = vec!["-Wl,--enable-new-dtags".into()];
        let folders = self.library_folders().map(|folder| joined("-L", folder)).collect();
        let libraries = self.libraries.iter().map(|name| format!("-l{name}").into()).collect();
        [folders, run_path, tags, libraries].concat()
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
            "showme:libdirs" => self.library_folders().cloned().collect(),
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
