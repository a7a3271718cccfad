//! Writes each procedure's body, which converts its arguments and calls the C function.

use crate::procedure::{Procedure, intel_thunk, is_boolean, is_command_line, is_text, is_wide};
use crate::sections;
use tutti_table::constants::HANDLES;
use tutti_table::{Function, Interface, Parameter, Passing, families, sentinels};

pub fn generate(procedures: &[Function], interface: Interface) -> String {
    let entry = |function: &Function| {
        let mut text = body(function, interface, false);
        if function.takes("buffer_addr") {
            text += &body(function, interface, true);
        }
        if function.has_choice() {
            text += &sections::entries(function);
        }
        text + &for_intel(function).unwrap_or_default()
    };
    let handles = HANDLES.map(|handle| handle_type(handle, interface)).concat();
    [handles, facts(interface), procedures.iter().map(entry).collect()].concat()
}

/// The entry for Intel's `mpi_f08`, if the function's callbacks need thunks there.
fn for_intel(function: &Function) -> Option<String> {
    let adapt = |it: &Parameter| {
        Some(format!(
            "let Some({0}) = intel::{1}({0}) else {{ return report(ierror, intel::too_many()) }};\n",
            it.name,
            intel_thunk(it)?
        ))
    };
    let steps = function.parameters.iter().filter_map(adapt).reduce(|a, b| a + &b)?;
    Some(format!(
        "unsafe extern \"C\" fn {0}_intel({1}) {{ unsafe {{\n{steps}{0}({2})\n}} }}\n",
        function.name,
        signature(function),
        arguments(function).join(", "),
    ))
}

fn handle_type(handle: &str, interface: Interface) -> String {
    let raw = if interface == Interface::Mpich && handle != "File" { "i32" } else { "isize" };
    let c = if handle == "Datatype" { "Type" } else { handle };
    format!("handle!({handle}, {raw}, PMPI_{c}_f2c, PMPI_{c}_c2f);\n")
}

/// The constants and the variables that the hand-written code needs.
fn facts(interface: Interface) -> String {
    let (mut text, mut keys) = (String::new(), Vec::new());
    for constant in Interface::Standard.constants() {
        let (name, value) =
            (constant.name, interface.value(constant.name).unwrap_or(constant.value));
        if matches!(constant.c_type, "void*" | "int*" | "MPI_Status*") {
            text += &format!("pub const {name}: Address = {value}_isize as Address;\n");
        } else if name.starts_with(char::is_alphabetic) && constant.c_type != "MPI_Offset" {
            text += &format!("pub const {name}: i32 = {value}_i64 as i32;\n");
        }
    }
    for key in interface.constants().iter().filter(|it| families::KEYVAL.has(it)) {
        keys.extend(
            (key.name != "KEYVAL_INVALID").then(|| (interface.fortran_value(key), key.value)),
        );
    }
    text += &format!("pub const KEYS: &[(i32, i32)] = &{keys:?};\n");
    for name in sentinels::NAMES {
        let places = sentinels::of(interface).into_iter().filter(|it| it.name == name).map(|it| {
            let (block, offset) = (it.block, it.offset);
            format!(
                "{{ unsafe extern \"C\" {{ static mut {block}: u8; }} \
                 given == (&raw mut {block}).wrapping_add({offset}) }}"
            )
        });
        let (name, test) = (name.to_lowercase(), places.collect::<Vec<_>>().join(" || "));
        text += &format!("#[inline] pub fn is_{name}(given: Address) -> bool {{ ({test}) }}\n");
    }
    format!("pub mod facts {{ use crate::Address;\n{text}}}\n")
}

/// The names of a procedure's arguments as it is really called.
pub fn arguments(function: &Function) -> Vec<String> {
    let dummies = function.dummies();
    let lengths = dummies.iter().filter(|it| is_text(it)).map(|it| format!("{}_length", it.name));
    let names = dummies.iter().map(|it| it.name.to_owned());
    names.chain(function.has_ierror().then(|| "ierror".to_owned())).chain(lengths).collect()
}

pub fn signature(function: &Function) -> String {
    let is_hidden = |name: &str| name.ends_with("_length") && !function.takes(name);
    let declare =
        |it: &String| format!("{it}: {}", if is_hidden(it) { "usize" } else { "Address" });
    arguments(function).iter().map(declare).collect::<Vec<_>>().join(", ")
}

fn number(kind: &str, large: bool) -> &'static str {
    match kind {
        "double" => "f64",
        _ if is_wide(kind, large) => "i64",
        _ => "i32",
    }
}

/// `is_f08` matters to the calls that detach a buffer, which return its address only there.
fn body(function: &Function, interface: Interface, is_f08: bool) -> String {
    let mut call = Call { function, is_f08, before: String::new(), after: String::new() };
    let (types, values): (Vec<_>, Vec<_>) = function.c_parameters().map(|it| call.pass(it)).unzip();
    let types: Vec<_> = types.iter().map(|rust| format!("_: {rust}")).collect();
    // A profiler in C sees Fortran's calls wherever it does with that interface's own MPI.
    let c =
        format!("{}{}", if interface == Interface::OpenMpi { "P" } else { "" }, function.c_name());
    let result = number(function.returns.unwrap_or("code"), false);
    let (returns, end) = match function.returns {
        Some(_) => (result, "code"),
        None => ("()", if function.has_ierror() { "report(ierror, code)" } else { "" }),
    };
    format!(
        "unsafe extern \"C\" fn {}{}({}) -> {returns} {{ unsafe {{\n\
         unsafe extern \"C\" {{ fn {c}({}) -> {result}; }}\n{}let code = {c}({});\n{}{end}\n}} }}\n",
        function.name,
        if is_f08 { "_f08" } else { "" },
        signature(function),
        types.join(", "),
        call.before,
        values.join(", "),
        call.after,
    )
}

struct Call<'a> {
    function: &'a Function,
    is_f08: bool,
    before: String,
    after: String,
}

impl Call<'_> {
    /// The C parameter's Rust type, and the argument for it.
    fn pass(&mut self, parameter: &Parameter) -> (&'static str, String) {
        let Parameter { name, kind, passing, .. } = *parameter;
        let number = number(kind, self.function.large);
        match (parameter.handle(), kind) {
            _ if is_command_line(self.function, parameter) => ("usize", "0".into()),
            (Some(handle), _) if passing == Passing::Value => {
                (handle, format!("{handle}::from_fortran(read({name}))"))
            }
            (None, "keyval") if passing == Passing::Value => {
                (number, format!("attribute::key(read({name}))"))
            }
            (None, "aint") if passing == Passing::Value && self.function.is_narrow() => {
                (number, format!("read::<i32>({name}).into()"))
            }
            (None, "buffer" | "pointer" | "fn" | "string") => ("Address", self.address(parameter)),
            (None, _) if passing == Passing::Value => (number, format!("read({name})")),
            _ => ("Address", self.address(parameter)),
        }
    }

    /// Keeps a converted copy of `name` for the call. Dropping it stores any result.
    fn hold(&mut self, name: &str, copy: String) -> String {
        self.before += &format!("let mut {name}_copy = {copy};\n");
        format!("{name}_copy.address()")
    }

    fn address(&mut self, parameter: &Parameter) -> String {
        let Parameter { name, kind, passing, constant, .. } = *parameter;
        let (function, is_narrow) = (self.function, self.function.is_narrow());
        let at_root = "is_root(root, comm)";
        let copy = match (kind, name) {
            _ if parameter.handle().is_some() => self.handles(parameter),
            ("buffer" | "weights", _) => return format!("sentinel::{kind}({name})"),
            ("status", _) if passing != Passing::ByAddress => {
                return format!("sentinel::status({name})");
            }
            (_, "array_of_errcodes") => return format!("sentinel::codes({name})"),
            ("fn", _) => return self.callback(parameter),
            ("string", _) if !constant => format!("Room::new({name}, {name}_length)"),
            ("string", "comm_name" | "type_name" | "win_name" | "string") => {
                format!("Text::with_indent({name}, {name}_length)")
            }
            ("string", _) => format!("Text::new({name}, {name}_length)"),
            (_, "argv") => format!("Words::arguments({name}, {name}_length, {at_root})"),
            (_, "array_of_commands") => {
                format!("Words::commands({name}, {name}_length, read(count), {at_root})")
            }
            (_, "array_of_argv") => {
                format!("Words::table({name}, {name}_length, read(count), {at_root})")
            }
            (_, "buflen" | "pset_len") => format!("Length::new({name})"),
            (_, "buffer_addr") if !self.is_f08 => "Unwanted::default()".into(),
            ("aint", _) if is_narrow && passing == Passing::Out => format!("Narrowed::new({name})"),
            ("aint", _) if is_narrow => format!("Widened::new({name}, read(count))"),
            ("pointer", _) if is_boolean(parameter) => return name.into(),
            ("pointer", "extra_state") => return self.extra_state(),
            (_, "attribute_val") => {
                let key = function.parameters[1].name;
                let place = format!("attribute::Place::new({name}, {is_narrow}), read({key})");
                if passing == Passing::Value {
                    return format!("attribute::store({place})");
                }
                format!("attribute::Found::new({place}, flag)")
            }
            ("int", "index") if function.takes("array_of_requests") => {
                format!("Index::new({name})")
            }
            ("int", "array_of_indices") => format!("Indices::new({name}, outcount)"),
            _ => return name.into(),
        };
        self.hold(name, copy)
    }

    fn handles(&mut self, parameter: &Parameter) -> String {
        let Parameter { name, passing, constant, .. } = *parameter;
        let (function, handle) = (self.function, parameter.handle().expect("it is a handle"));
        let side = name.trim_end_matches("types");
        let len = match (passing, name) {
            (Passing::Out, _) => return format!("Slot::<{handle}>::output({name})"),
            (Passing::InOut | Passing::ByAddress, _) => {
                return format!("Slot::<{handle}>::new({name})");
            }
            (_, "array_of_datatypes") => {
                return format!("Handles::<{handle}>::outputs({name}, read(max_datatypes))");
            }
            (_, "sendtypes" | "recvtypes") if function.name.contains("eighbor") => {
                format!("neighbors(comm).{side}")
            }
            (_, "sendtypes") => "if facts::is_in_place(sendbuf) { 0 } else { peers(comm) }".into(),
            (_, "recvtypes") => "peers(comm)".into(),
            (_, "array_of_info") => "if is_root(root, comm) { read(count) } else { 0 }".into(),
            _ => format!("read({})", if function.takes("incount") { "incount" } else { "count" }),
        };
        format!("Handles::<{handle}>::new({name}, {len}, {})", !constant)
    }

    /// Reductions and error handlers are called as C's are. Others go through a relay.
    fn callback(&self, &Parameter { name, detail, .. }: &Parameter) -> String {
        let role = detail.to_lowercase();
        let has = |word: &str| role.contains(word);
        match ["copy", "delete", "query", "free", "cancel", "extent"].into_iter().find(|it| has(it))
        {
            Some(role @ ("copy" | "delete")) => {
                let owner = [("type", "Datatype"), ("win", "Win")].into_iter().find(|it| has(it.0));
                format!("attribute::{role}::<{}> as Address", owner.map_or("Comm", |it| it.1))
            }
            Some(role) => format!("callback::{role} as Address"),
            None if has("conversion") => {
                let count = if self.function.large { "i64" } else { "i32" };
                format!("callback::conversion::<{count}, {}>({name})", name.starts_with("write"))
            }
            None => format!("callback::direct({name})"),
        }
    }

    fn extra_state(&mut self) -> String {
        let parameters = &self.function.parameters;
        let callbacks = parameters.iter().filter(|it| it.kind == "fn").map(|it| it.name);
        let callbacks = callbacks.collect::<Vec<_>>().join(", ");
        let Some(key) = parameters.iter().find(|it| it.kind == "keyval").map(|it| it.name) else {
            return format!("callback::Relay::leak([{callbacks}], extra_state)");
        };
        let state = format!("attribute::Place::new(extra_state, {})", self.function.is_narrow());
        self.after +=
            &format!("if code == 0 {{ attribute::adopt(read({key}), {callbacks}, {state}); }}\n");
        "std::ptr::null_mut()".into()
    }
}
