//! Reads lists of constants, whose format the engine's `constants.txt` gives.

/// The C types of the handles that Fortran has too, without `MPI_`.
pub const HANDLES: [&str; 11] = [
    "Comm",
    "Datatype",
    "Errhandler",
    "File",
    "Group",
    "Info",
    "Message",
    "Op",
    "Request",
    "Session",
    "Win",
];

#[derive(Clone, Copy)]
pub struct Constant {
    /// Without `MPI_`.
    pub name: &'static str,
    /// Or `error`, for an error class.
    pub c_type: &'static str,
    pub value: i64,
    /// The value as it is written.
    pub literal: &'static str,
    /// What follows the value.
    pub remark: &'static str,
}

impl Constant {
    /// Its member of [`HANDLES`], if it is a handle.
    pub fn handle(&self) -> Option<&'static str> {
        self.c_type.strip_prefix("MPI_").filter(|kind| HANDLES.contains(kind))
    }
}

pub(crate) fn parse(list: &'static str) -> Vec<Constant> {
    let (mut constants, mut c_type) = (Vec::new(), "");
    for line in list.lines().filter(|line| !line.starts_with('#')) {
        let mut words = line.splitn(3, ' ');
        if let Some(heading) = line.strip_prefix('[') {
            c_type = heading.trim_end_matches(']');
        } else if let (Some(name), Some(literal)) = (words.next(), words.next()) {
            let value = match literal.strip_prefix("0x") {
                Some(digits) => i64::from_str_radix(digits, 16),
                None => literal.parse(),
            };
            let value = value.unwrap_or_else(|_| panic!("no number in `{line}`"));
            let remark = words.next().unwrap_or("");
            constants.push(Constant { name, c_type, value, literal, remark });
        }
    }
    constants
}
