//! The parameters of the library itself, by their full names.

tutti_abi::params! {
    /// What the core and the engine may be told.
    pub struct RuntimeParams {
        /// Print which components were chosen, and why the others lost, as `mpiexec --explain` does.
        mpi_explain: Flag = "false", level "1";
        /// Print the components' counters at the end of the job, as `mpiexec --stats` does.
        mpi_stats: Flag = "false", level "1";
    }
}
