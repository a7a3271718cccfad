//! Integers whose values differ between interfaces, in families that share a parameter.

use crate::{Constant, Function, Parameter, Passing};

pub struct Family {
    pub name: &'static str,
    /// Its constants. A final `*` stands for any ending.
    members: &'static str,
    /// The names of the parameters that take it, where their kind does not say so.
    parameters: &'static str,
}

impl Family {
    pub fn has(&self, constant: &Constant) -> bool {
        let names = |member: &str| match member.strip_suffix('*') {
            Some(start) => constant.name.starts_with(start),
            None => constant.name == member,
        };
        constant.handle().is_none() && self.members.split(' ').any(names)
    }

    /// Whether its members are bits, to be combined.
    pub fn is_mask(&self) -> bool {
        self.members.starts_with("MODE_")
    }
}

const fn family(name: &'static str, members: &'static str, parameters: &'static str) -> Family {
    Family { name, members, parameters }
}

pub const KEYVAL: Family = family(
    "Keyval",
    "KEYVAL_INVALID TAG_UB IO HOST WTIME_IS_GLOBAL APPNUM LASTUSEDCODE UNIVERSE_SIZE WIN_BASE \
     WIN_DISP_UNIT WIN_SIZE WIN_CREATE_FLAVOR WIN_MODEL",
    "",
);

pub const FAMILIES: &[Family] = &[
    KEYVAL,
    family("Rank", "ANY_SOURCE PROC_NULL ROOT", ""),
    family("Tag", "ANY_TAG", ""),
    family("Class", "ERR_* T_ERR_* X_ERR_*", ""),
    family("Thread", "THREAD_*", "required provided"),
    family("Comparison", "IDENT CONGRUENT SIMILAR UNEQUAL", "result"),
    family("SplitType", "COMM_TYPE_*", "split_type"),
    family("Topology", "CART GRAPH DIST_GRAPH", "status"),
    family("Order", "ORDER_*", "order"),
    family(
        "Distribution",
        "DISTRIBUTE_NONE DISTRIBUTE_BLOCK DISTRIBUTE_CYCLIC",
        "array_of_distribs",
    ),
    family("BlockSize", "DISTRIBUTE_DFLT_DARG", "array_of_dargs"),
    family("Combiner", "COMBINER_*", "combiner"),
    family("TypeClass", "TYPECLASS_*", "typeclass"),
    family("Lock", "LOCK_*", "lock_type"),
    family("Flavor", "WIN_FLAVOR_*", ""),
    family("Model", "WIN_UNIFIED WIN_SEPARATE", ""),
    family("Assertion", "MODE_NO*", "assert"),
    family(
        "Access",
        "MODE_APPEND MODE_CREATE MODE_DELETE_ON_CLOSE MODE_EXCL MODE_RDONLY MODE_RDWR \
         MODE_SEQUENTIAL MODE_UNIQUE_OPEN MODE_WRONLY",
        "amode",
    ),
    family("Whence", "SEEK_*", "whence"),
    family("Verbosity", "T_VERBOSITY_*", "verbosity"),
    family("Binding", "T_BIND_*", "bind"),
    family("Scope", "T_SCOPE_*", "scope"),
    family("VariableClass", "T_PVAR_CLASS_*", "var_class"),
    family("Safety", "T_CB_*", "cb_safety"),
    family("SourceOrder", "T_SOURCE_*", "ordering"),
];

/// The name of the family whose members the parameter may hold. `Code` is `Class` together with the
/// codes that programs add.
pub fn of(function: &Function, parameter: &Parameter) -> Option<&'static str> {
    let by_name = || {
        let takes = |it: &&Family| it.parameters.split(' ').any(|name| name == parameter.name);
        FAMILIES.iter().find(takes).map(|family| family.name)
    };
    match parameter.kind {
        // A stride is no rank.
        "rank" if parameter.passing == Passing::Array("[][3]") => None,
        "rank" => Some("Rank"),
        "anytag" => Some("Tag"),
        "tag" | "int" if parameter.name == "tag" && function.name.starts_with("Status") => {
            Some("Tag")
        }
        "code" => Some("Code"),
        "keyval" => Some("Keyval"),
        "constant" => Some(by_name().unwrap_or_else(|| {
            panic!("no family in mpi/table/src/families.rs takes `{}`", parameter.name)
        })),
        "int" | "T_cb_safety" | "T_source_order" => by_name(),
        _ => None,
    }
}
