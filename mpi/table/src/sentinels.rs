//! Fortran's special arguments, such as `MPI_IN_PLACE`. Each is a variable, known by its address.

use crate::Interface;

/// A variable, as a place in a block of memory that the dynamic linker makes one for all its users.
pub struct Sentinel {
    /// Without `MPI_`.
    pub name: &'static str,
    pub block: String,
    pub offset: usize,
    pub size: usize,
}

pub const NAMES: [&str; 10] = [
    "BOTTOM",
    "IN_PLACE",
    "BUFFER_AUTOMATIC",
    "STATUS_IGNORE",
    "STATUSES_IGNORE",
    "ERRCODES_IGNORE",
    "UNWEIGHTED",
    "WEIGHTS_EMPTY",
    "ARGV_NULL",
    "ARGVS_NULL",
];

/// Where `mpif.h` has each, in the order of [`NAMES`].
const MPICH_COMMON_BLOCKS: [(&str, usize); 10] = [
    ("mpipriv1_", 0),
    ("mpipriv1_", 4),
    ("mpifcmba_", 0),
    ("mpipriv1_", 8),
    ("mpipriv2_", 0),
    ("mpipriv2_", 20),
    ("mpifcmb5_", 0),
    ("mpifcmb9_", 0),
    ("mpiprivc_", 1),
    ("mpiprivc_", 0),
];

/// Those of `mpif.h` come first, and those of `mpi_f08` last.
pub fn of(interface: Interface) -> Vec<Sentinel> {
    let status_size = 4 * interface.value("F_STATUS_SIZE").expect("there are statuses") as usize;
    let at = |name: &'static str, block: String, offset| {
        let size = match name {
            _ if name.starts_with("STATUS") => status_size,
            _ if name.starts_with("ARGV") => 1,
            _ => 4,
        };
        Sentinel { name, block, offset, size }
    };
    let alone = |start| NAMES.map(|name| at(name, format!("{start}_{}_", name.to_lowercase()), 0));
    let of_mpich_f08 = |name: &'static str| match name {
        "BOTTOM" | "IN_PLACE" => format!("MPIR_F08_MPI_{name}"),
        _ if name.starts_with("STATUS") => format!("MPIR_F08_MPI_{name}_OBJ"),
        _ => format!("__mpi_f08_link_constants_MOD_mpi_{}", name.to_lowercase()),
    };
    match interface {
        Interface::Standard => alone("tutti").into(),
        Interface::OpenMpi => alone("mpi_fortran").into(),
        Interface::Mpich => (NAMES.into_iter().zip(MPICH_COMMON_BLOCKS))
            .map(|(name, (block, offset))| at(name, block.into(), offset))
            .chain(NAMES.map(|name| at(name, of_mpich_f08(name), 0)))
            .collect(),
    }
}
