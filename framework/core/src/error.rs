//! What can go wrong in the core. Each text gives the cause as it was seen, and the cure.

use std::io;
use std::path::PathBuf;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Settings(#[from] tutti_catalog::Error),
    /// In the words of a component, or of the reader of the topology.
    #[error("{0}")]
    Reported(String),
    #[error("cannot start a thread: {0}. Check `ulimit -u` and `ulimit -v`")]
    NoThread(io::Error),
    #[error("a thread of Tutti's has failed")]
    ThreadFailed,
    #[error("cannot {what}: {why}")]
    System { what: &'static str, why: io::Error },

    // Loading a component.
    #[error("{0}")]
    Library(libloading::Error),
    #[error("{0}. Check `ulimit -v`, and that its folder is not mounted noexec")]
    LibraryNotMapped(libloading::Error),
    #[error("{} is not a component", .0.display())]
    NotAComponent(PathBuf),
    #[error("{} has a foreign header: {why}", path.display())]
    ForeignHeader { path: PathBuf, why: String },
    #[error(
        "{} was built for interface {theirs}, this is {ours}, and {problem}. Rebuild it against an \
         unchanged tutti-abi {ours}",
        path.display()
    )]
    OtherInterface { path: PathBuf, theirs: String, ours: String, problem: String },

    // Picking components.
    #[error("{framework} {name} was asked for, but cannot run: {why}")]
    RequiredCannotRun { framework: &'static str, name: String, why: Box<Error> },
    #[error("{framework} {name} cannot run: {why}. `--mca {framework} ^{name}` leaves it out")]
    CannotRunLate { framework: &'static str, name: String, why: Box<Error> },
    #[error(
        "no {framework} component can run. `tutti info` shows what is installed, and \
         mca_base_component_path says where to look{}",
        listed("", losers)
    )]
    NoneCanRun { framework: &'static str, losers: Vec<(String, String)> },
    #[error(
        "{list} leaves no transport {place}. Add one to the list, or use `--mca btl`{}",
        listed("btl ", lacked)
    )]
    NoTransportLeft { list: String, place: &'static str, lacked: Vec<(String, String)> },
    #[error("pml {pml} has no rank above {highest}. Choose another pml")]
    TooManyRanksForPml { pml: String, highest: i32 },
    #[error("pml {pml} cannot go on when ranks die. Name another with `--mca pml`: {}", others.join(", "))]
    PmlNotTolerant { pml: String, others: Vec<String> },

    // Meeting the other processes.
    #[error("talking to the launcher failed: {0}")]
    Launcher(String),
    #[error("the launcher lists ranks {0:?} on this host, and this is not one of them")]
    NotAmongLocalRanks(Vec<u32>),
    #[error("mpi_ft_enable is set, but {0}. It needs Tutti's mpiexec, on one host")]
    DeathsNotReported(String),
    #[error("cannot watch {peer}: {why}")]
    CannotWatch { peer: String, why: io::Error },
    #[error("rank 0 has another version of Tutti; use one installation")]
    OtherVersion,
    #[error(
        "this rank picked {framework} {ours}, but {peer} picked {theirs}. {who} must agree: give them \
         the same components, or name one with `--mca {framework}`{losers}"
    )]
    OtherComponents {
        framework: &'static str,
        ours: Box<str>,
        peer: String,
        theirs: String,
        who: &'static str,
        losers: Box<str>,
    },
    #[error(
        "this rank has {ours}, but {peer} has {theirs}. {who} must agree on it: set it for the whole \
         job, and not for some hosts or programs"
    )]
    OtherValue { ours: String, peer: String, theirs: String, who: &'static str },
    #[error("{process}: {error}")]
    In { process: String, error: Box<Error> },
    #[error(
        "the components' addresses come to {len} bytes, and {most} fit. Leave out a transport or some \
         of its interfaces"
    )]
    AddressesTooLong { len: usize, most: usize },
    #[error("a host can have at most {0} ranks")]
    TooManyLocalRanks(usize),

    // Shared memory.
    #[error(
        "cannot share memory among the ranks of this host: {0}. They must run as one user, in one \
         network namespace"
    )]
    CannotShare(io::Error),
    #[error(
        "cannot have {len} more bytes of shared memory: the limit on file size allows {limit} in all. \
         Raise it with `ulimit -f`"
    )]
    FileSizeLimit { len: usize, limit: u64 },
    #[error(
        "cannot have {0} more bytes of shared memory on this host. Free some windows or communicators"
    )]
    NoSegmentLeft(usize),
    #[error(
        "cannot have {0} bytes of shared memory: this host has not that much, or `ulimit -v` does not \
         allow it"
    )]
    BeyondMemory(usize),
    #[error("this host has no {0} bytes of memory left to commit")]
    CannotCommit(u64),
    #[error(
        "cannot map {len} bytes of shared memory: {why}. Check `ulimit -v` and the sysctl vm.max_map_count"
    )]
    CannotMap { len: usize, why: io::Error },
    #[error(
        "cannot map {0} bytes of shared memory so near the limit on address space. Raise it with \
         `ulimit -v`"
    )]
    NearAddressLimit(usize),
    #[error(
        "cannot map more shared memory so near the limit on mappings. Free some windows or \
         communicators, or raise the sysctl vm.max_map_count"
    )]
    NearMappingLimit,
    #[error("cannot attach {0} bytes of a segment that was made shorter")]
    SegmentShorter(usize),
    #[error("cannot attach a segment that another component made")]
    ForeignSegment,
}

fn listed(prefix: &str, reasons: &[(String, String)]) -> String {
    reasons.iter().map(|(name, why)| format!("\n  {prefix}{name}: {why}")).collect()
}

/// For the layers above, whose errors end as text for the user.
impl From<Error> for String {
    fn from(error: Error) -> Self {
        error.to_string()
    }
}
