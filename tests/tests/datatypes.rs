//! Derived datatypes in whole jobs.

use tutti_tests::{compile, mpiexec};

#[test]
fn random_nested_types_move_the_bytes_of_their_maps() {
    let program = compile("type_maps.c");
    for ranks in 1..=3 {
        mpiexec(ranks).arg(&program).args([&ranks.to_string(), "400"]).succeeds();
    }
}
