//! The tool interface, `MPI_T`.

use tutti_tests::{compile, mpiexec};

#[test]
fn parameters_are_control_variables_and_counters_performance_variables() {
    mpiexec(2).mca("btl_sm_eager_limit", "3k").arg(compile("tool.c")).succeeds();
}
