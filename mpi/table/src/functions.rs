//! Reads the table in `mpi/bindings/functions/`, whose README gives the format.

pub(crate) const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../bindings/functions");

/// One C function.
#[derive(Clone)]
pub struct Function {
    /// Without `MPI_`.
    pub name: String,
    /// Whether this is a `_c` form.
    pub large: bool,
    pub parameters: Vec<Parameter>,
    pub variadic: bool,
    /// The kind of the result, if it is not an error code.
    pub returns: Option<&'static str>,
    /// The engine's function.
    pub implementation: &'static str,
    pub flags: Vec<&'static str>,
    /// For a collective, the method of its plan that makes it this form.
    pub form: Option<&'static str>,
}

#[derive(Clone, Copy)]
pub struct Parameter {
    pub name: &'static str,
    pub kind: &'static str,
    /// What follows the kind in parentheses.
    pub detail: &'static str,
    pub passing: Passing,
    pub constant: bool,
    pub large_only: bool,
    /// The name of the group that this parameter opens.
    pub opens: Option<&'static str>,
    pub closes: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Passing {
    Value,
    ByAddress,
    Out,
    InOut,
    /// With its C brackets.
    Array(&'static str),
}

impl Parameter {
    /// If it is a handle that Fortran has too, its C type without `MPI_`.
    pub fn handle(&self) -> Option<&'static str> {
        handle_of_kind(self.kind)
    }
}

/// As [`Parameter::handle`].
pub fn handle_of_kind(kind: &str) -> Option<&'static str> {
    let kind = match kind.trim_start_matches("any") {
        "type" => "datatype",
        "hints" => "info",
        kind => kind,
    };
    crate::constants::HANDLES.into_iter().find(|handle| handle.eq_ignore_ascii_case(kind))
}

impl Function {
    pub fn c_name(&self) -> String {
        crate::c_name(&self.name)
    }

    pub fn is(&self, flag: &str) -> bool {
        self.flags.contains(&flag)
    }

    /// Whether it belongs to the tool interface, which has its own start-up and no error handlers.
    pub fn is_tool(&self) -> bool {
        self.name.starts_with("T_")
    }

    pub fn has(&self, parameter: &Parameter) -> bool {
        self.large || !parameter.large_only
    }

    /// The parameters of this form's C prototype.
    pub fn c_parameters(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(|parameter| self.has(parameter))
    }

    fn deferred(&self, name: String, form: &'static str, more: &[&'static str]) -> Self {
        let flags = Vec::from_iter((self.is("hot") && form.starts_with("start")).then_some("hot"));
        let mut function = Self { name, form: Some(form), flags, ..self.clone() };
        function.parameters.extend(more.iter().map(|text| parameter(text)));
        function
    }
}

/// Every function, with each row expanded into all its forms.
pub fn read() -> Vec<Function> {
    let files = std::fs::read_dir(FOLDER).expect("the table is in the checkout");
    let mut paths: Vec<_> = files.map(|file| file.expect("the table is listed").path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "txt"));
    paths.sort();
    let chapter = |path| parse(std::fs::read_to_string(path).expect("the table is text").leak());
    paths.iter().flat_map(chapter).collect()
}

fn parse(table: &'static str) -> Vec<Function> {
    let mut functions = Vec::new();
    for line in table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (row, has_large_form) = row(line);
        let mut forms = vec![row.clone()];
        if row.is("collective") {
            let (name, request) = (&row.name, "request:>request");
            forms[0].form = Some("run(mpi)");
            forms.push(row.deferred(format!("I{}", name.to_lowercase()), "start(mpi)", &[request]));
            forms.push(row.deferred(format!("{name}_init"), "init(mpi)", &["info:hints", request]));
        }
        for form in forms {
            let large = Function { name: format!("{}_c", form.name), large: true, ..form.clone() };
            functions.push(form);
            functions.extend(has_large_form.then_some(large));
        }
    }
    functions
}

fn row(line: &'static str) -> (Function, bool) {
    let (prototype, meaning) = line.split_once(" = ").unwrap_or((line, ""));
    let (prototype, returns) = match prototype.split_once(" -> ") {
        Some((prototype, kind)) => (prototype, Some(kind)),
        None => (prototype, None),
    };
    let (name, list) = prototype
        .strip_suffix(')')
        .and_then(|prototype| prototype.split_once('('))
        .unwrap_or_else(|| panic!("no parameter list in `{line}`"));
    let mut meaning = meaning.split_whitespace();
    let function = Function {
        name: name.trim_end_matches("+c").to_owned(),
        large: false,
        parameters: list.split_whitespace().filter(|&word| word != "...").map(parameter).collect(),
        variadic: list.ends_with("..."),
        returns,
        implementation: meaning.next().unwrap_or_else(|| panic!("no implementation in `{line}`")),
        flags: meaning.collect(),
        form: None,
    };
    (function, name.ends_with("+c"))
}

fn parameter(word: &'static str) -> Parameter {
    let (opens, rest) =
        word.split_once('{').map_or((None, word), |(name, rest)| (Some(name), rest));
    let (name, kind) = rest.split_once(':').unwrap_or_else(|| panic!("no kind in `{word}`"));
    let constant = kind.starts_with("const-") || kind.starts_with('<') && !kind.starts_with("<>");
    let kind = kind.trim_start_matches("const-").trim_end_matches(['}', '!']);
    let (marks, kind) = kind.split_at(kind.find(char::is_alphabetic).unwrap_or(0));
    let (kind, brackets) = kind.split_at(kind.find('[').unwrap_or(kind.len()));
    let (kind, detail) = kind.trim_end_matches(')').split_once('(').unwrap_or((kind, ""));
    let passing = match marks {
        "" if brackets.is_empty() => Passing::Value,
        "" => Passing::Array(brackets),
        "<" | "^" => Passing::ByAddress,
        ">" => Passing::Out,
        "<>" => Passing::InOut,
        _ => panic!("unknown mark in `{word}`"),
    };
    let (large_only, closes) = (word.ends_with('!'), word.ends_with('}'));
    Parameter { name, kind, detail, passing, constant, large_only, opens, closes }
}
