//! Writes the Rust source of the entry points.

use crate::{foreign, kinds, profiled};
use std::fmt::Write;
use tutti_table::{Function, Interface, Parameter, Passing};

pub fn generate(functions: &[Function], interface: Interface) -> String {
    functions.iter().map(|function| entry(function, interface)).collect::<String>()
        + &namer(functions)
}

/// A function that knows the bodies on a stack. A table would have to be relocated at every start.
fn namer(functions: &[Function]) -> String {
    let test = |it: &Function| {
        format!(
            "if start == {}_body as *const () as usize {{ return Some({:?}); }}\n",
            it.name,
            it.c_name()
        )
    };
    let entering = functions.iter().filter(|it| it.returns.is_none());
    let tests: String = entering.map(test).collect();
    format!("fn call_that_starts_at(start: usize) -> Option<&'static str> {{\n{tests}None\n}}\n")
}

/// All exported names jump to one private body, so that a tool which replaces one of them never
/// sees a call that the program made to another.
fn entry(function: &Function, interface: Interface) -> String {
    let (name, c_name) = (&function.name, function.c_name());
    let declare = |it: &Parameter| format!("{}: {}", it.name, kinds::rust_type(function, it));
    let declarations = function.c_parameters().map(declare).collect::<Vec<_>>().join(", ");
    let names = function.c_parameters().map(|it| it.name).collect::<Vec<_>>().join(", ");
    let result = kinds::rust_value(function.returns.unwrap_or("code"), false);
    let signature = format!("({declarations}) -> {result}");
    let (inline, mut body) = match function.returns {
        Some(kind) => ("always", pure_body(function, function.implementation, kind)),
        None if function.is("unlocked") => {
            ("never", pure_body(function, function.implementation, "code"))
        }
        None => ("never", checked_body(function, function.implementation)),
    };
    if interface != Interface::Standard {
        body = foreign::translated(function, &body);
    }
    let mut text = format!(
        "#[inline({inline})]\n\
         pub(crate) unsafe extern \"C\" fn {name}_body{signature} {{ unsafe {{\n{body}\n}} }}\n"
    );
    let profiled = profiled::body(function, interface, &names);
    if let Some(body) = &profiled {
        let parameters = [declarations.as_str(), "way_back: crate::profiled::Link"].join(", ");
        let parameters = parameters.trim_start_matches(", ");
        text += &format!(
            "unsafe extern \"C\" fn {name}_profiled({parameters}) -> c_int {{ unsafe {{\n{body}\n}} }}\n"
        );
    }
    for exported in [c_name].into_iter().chain(foreign::older_name(function, interface)) {
        for prefix in ["", "P"] {
            if profiled.is_some() {
                text += &format!("exported!({prefix}{exported}, {name}_body, {name}_profiled);\n");
                continue;
            }
            writeln!(
                text,
                "#[unsafe(no_mangle)]\nunsafe extern \"C\" fn {prefix}{exported}{signature} {{ \
                 unsafe {{ {name}_body({names}) }} }}"
            )
            .unwrap();
        }
    }
    text
}

/// The table's name for an implementation, as a path.
fn resolve(path: &str) -> String {
    if path.starts_with("crate::") { path.to_owned() } else { format!("engine::{path}") }
}

/// The object whose handler gets the call's errors.
fn subject(function: &Function) -> String {
    if function.is("files") {
        return "Subject::File(Handle::NULL)".to_owned();
    }
    first_object(function)
}

/// The first argument that has an error handler.
pub fn first_object(function: &Function) -> String {
    let variant = |parameter: &Parameter| match parameter.kind {
        _ if parameter.passing == Passing::Out => None,
        "errhandler" if function.is("handled") => Some("Handler"),
        kind => subject_variant(kind),
    };
    match function.parameters.iter().find_map(|it| Some((variant(it)?, it.name, it.passing))) {
        Some((variant, name, Passing::Value)) => format!("Subject::{variant}(abi::handle({name}))"),
        Some((variant, name, _)) => format!(
            "Subject::{variant}({name}.as_ref().map_or(Handle::NULL, |it| abi::handle(*it)))"
        ),
        None => "Subject::NONE".to_owned(),
    }
}

/// For the kinds of object that have error handlers.
fn subject_variant(kind: &str) -> Option<&'static str> {
    match kind {
        "comm" => Some("Comm"),
        "win" => Some("Window"),
        "file" | "anyfile" => Some("File"),
        "session" => Some("Session"),
        _ => None,
    }
}

/// A function that touches no state and cannot fail.
fn pure_body(function: &Function, path: &str, returns: &str) -> String {
    let first = function.parameters.first().map_or("", |parameter| parameter.name);
    let arguments = function.parameters.iter().map(kinds::unchecked).collect::<Vec<_>>().join(", ");
    match path {
        "same" if kinds::is_handle(returns) => {
            format!("abi::from_fortran({}, {first})", null_handle(returns))
        }
        "same" => format!("{first}.to_fortran()"),
        _ => format!("{}({arguments}) as _", resolve(path)),
    }
}

fn null_handle(kind: &str) -> String {
    let handle = tutti_table::functions::handle_of_kind(kind).expect("it is a handle");
    format!("constants::{}_NULL", handle.to_uppercase())
}

/// Whether another rank could learn that this one has reached the call. A window's calls see to
/// that themselves.
fn may_signal(function: &Function) -> bool {
    let (name, mut parameters) = (function.c_name(), function.parameters.iter());
    let is_named = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    is_named(&["MPI_Start", "MPI_Pready", "MPI_Mrecv", "MPI_Imrecv"])
        || parameters.any(|it| matches!(it.kind, "comm" | "file"))
            && !is_named(&["MPI_Abort", "MPI_Comm_rank", "MPI_Comm_size"])
}

fn checked_body(function: &Function, path: &str) -> String {
    let Call { checks, mut arguments, outputs } = Call::of(function);
    if function.is("sized") {
        arguments.push(function.large.to_string());
    }
    if function.form.is_some_and(|form| form.starts_with("init")) {
        // No hint changes a persistent collective.
        arguments.pop();
    }
    let running = match function.is("hot") || function.is("anytime") {
        // A hot call fails on its first handle instead, since no handle is valid then.
        true if function.is("starts") => "engine::name_calls_with(call_that_starts_at);\n",
        true => "",
        false if function.is_tool() => "engine::tool::require_initialized(mpi)?;\n",
        false => "mpi.require_running()?;\n",
    };
    let locking =
        if may_signal(function) { "engine::window::take_deferred_lock(mpi);\n" } else { "" };
    let form = function.form.map_or(String::new(), |form| format!(".{form}?"));
    let values = outputs.iter().map(|name| format!("{name}_value")).collect::<Vec<_>>().join(", ");
    let stores: String =
        outputs.iter().map(|name| format!("{name}.put({name}_value)?;\n")).collect();
    let enter = match (function.is("hot"), function.is("parallel")) {
        (true, true) => "enter_channel_inline",
        (false, true) => "enter_channel",
        (true, false) => "enter_inline",
        _ if function.is_tool() => "enter_tool",
        _ => "enter",
    };
    let closure = if function.is("hot") { "#[inline(always)] move" } else { "&mut" };
    let body = format!(
        "{running}{locking}{}let ({values}) = {}(mpi, {})?{form};\n{stores}Ok(())",
        checks.concat(),
        resolve(path),
        arguments.join(", "),
    );
    let (name, subject) = (function.c_name(), subject(function));
    let needed = if function.is("parallel") { needed_channel(function) } else { String::new() };
    format!(
        "{enter}({name:?}, {subject}, {needed}{closure} |mpi| {{\n{}\n}})",
        abstaining(function, body)
    )
}

/// The argument that says which channel a parallel call needs. It runs before any check.
fn needed_channel(function: &Function) -> String {
    let find = |kind| function.parameters.iter().find(|it| it.kind == kind);
    let scope = match (find("comm"), find("request"), find("length")) {
        (Some(comm), ..) => format!("engine::channel::of_comm(mpi, abi::handle({}))", comm.name),
        (_, Some(requests), count) => {
            let count = count.map_or("1", |it| it.name);
            format!("channel_of_requests(mpi, held, {count}, {})", requests.name)
        }
        _ => panic!("{} has nothing that names a channel", function.name),
    };
    format!("{} |mpi, held| {scope}, ", if function.is("hot") { "move" } else { "&move" })
}

/// Makes a collective call that fails by itself tell the other ranks.
fn abstaining(function: &Function, body: String) -> String {
    let (subject, module) = (subject(function), "engine::collective::abstain");
    let attempt = format!(
        "let result: engine::Result<()> = engine::attempt(#[inline(always)] || {{\n{body}\n}});"
    );
    if let Some(form) = function.form {
        let series = match form.split_once('(').map(|(method, _)| method) {
            Some("start") => "NonBlocking",
            Some("init") => "Persistent",
            _ => "Blocking",
        };
        let name =
            function.implementation.trim_start_matches("collective::").trim_end_matches("_block");
        return format!(
            "{attempt}\nresult.map_err(|error| \
             {module}::from_plan(mpi, {subject}, {name:?}, {module}::Series::{series}, error))"
        );
    }
    let series = match (function.is("joint"), function.is("agreement")) {
        (true, _) => "Blocking",
        (_, true) => "Agreement",
        _ => return body,
    };
    format!(
        "let (subject, call) = ({subject}, {module}::JointCall::begin(mpi, {}));\n{attempt}\n\
         if let (Some(call), Err(error)) = (call, &result) {{\n\
         call.refuse(mpi, subject, {module}::Series::{series}, error);\n}}\nresult",
        first_object(function),
    )
}

/// The way from a function's C parameters to a call of the engine.
#[derive(Default)]
struct Call {
    checks: Vec<String>,
    arguments: Vec<String>,
    outputs: Vec<&'static str>,
}

impl Call {
    fn of(function: &Function) -> Self {
        let (mut call, mut length) = (Self::default(), "");
        let mut rest = &function.parameters[..];
        while let Some(first) = rest.first() {
            let taken = match first.opens {
                Some(group) => call.add_group(group, rest),
                None => {
                    call.add(function, first, length);
                    1
                }
            };
            if first.kind == "length" {
                length = first.name;
            }
            rest = &rest[taken..];
        }
        if call.arguments.iter().any(|argument| argument.ends_with("owner)")) {
            // The object's hints say where its buffers may lie. The checks shadow its handle.
            call.checks.insert(0, format!("let owner = {};\n", first_object(function)));
        }
        call
    }

    /// Returns how many of `parameters` belong to the group.
    fn add_group(&mut self, group: &str, parameters: &[Parameter]) -> usize {
        let last = parameters.iter().position(|it| it.closes).expect("a group is closed");
        let members = &parameters[..=last];
        let values = members.iter().map(kinds::unchecked).collect::<Vec<_>>().join(", ");
        let names: Vec<_> = members.iter().map(|member| member.name).collect();
        let has_buffers = ["Region", "Regions", "Operands", "Partitions"].contains(&group);
        let subject = if has_buffers { "owner" } else { "" };
        self.arguments.push(format!("engine::{group}::new({values}, &{names:?}, {subject})"));
        members.len()
    }

    fn add(&mut self, function: &Function, parameter: &Parameter, length: &str) {
        let name = parameter.name;
        let is_output = parameter.passing == Passing::Out && !kinds::is_sink(parameter);
        let mut value = kinds::checked(parameter, function.large, length);
        if is_output && function.is("lenient") {
            value = format!("Out::if_given({name})");
        }
        if parameter.large_only {
            value = match (function.large, is_output) {
                (true, true) => value,
                (true, false) => format!("Some({value})"),
                (false, true) => "Absent".to_owned(),
                (false, false) => "None".to_owned(),
            };
        }
        // The subject comes first, since it gives the other arguments their meaning.
        let is_subject =
            subject_variant(parameter.kind).is_some() && parameter.passing == Passing::Value;
        let place = if is_subject { 0 } else { self.checks.len() };
        self.checks.insert(place, format!("let mut {name} = {value};\n"));
        if is_output && matches!(parameter.kind, "comm" | "win" | "file") {
            // After a failure, programs look for the null handle.
            self.checks.push(format!("{name}.clear({});\n", null_handle(parameter.kind)));
        }
        match parameter.passing {
            _ if is_output => self.outputs.push(name),
            Passing::InOut => self.arguments.push(format!("&mut {name}.value")),
            _ => self.arguments.push(name.to_owned()),
        }
    }
}
