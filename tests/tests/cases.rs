//! Programs that check themselves. Each says on its first line how many ranks it needs.

use std::fs;
use tutti_tests::{Run, Tree, compile, mpiexec, ranks_of, repository};

fn job(source: &str) -> Run {
    mpiexec(ranks_of(source)).arg(compile(source)).in_folder(env!("CARGO_TARGET_TMPDIR"))
}

macro_rules! programs {
    ($folder:ident: $($name:ident)*) => {
        mod $folder {$(
            #[test]
            fn $name() {
                super::job(concat!(stringify!($folder), "/", stringify!($name), ".c")).succeeds();
            }
        )*}
    };
}

// Programs of the kinds that have broken other MPIs.
programs! { cases:
    alltoall_empty_blocks alltoall_in_place bcast_mixed_types cancel_receive dup_in_threads
    finalize_callbacks freed_in_flight many_communicators over_two_gib reduce_in_rank_order
    reduce_unsigned rma_tickets type_odd_extents wildcard_order
}

// The standard's chapters.
programs! { library:
    attributes bad_arguments collective_forms communicators datatype_forms datatypes environment
    error_handlers events failed_meetings file_failures file_forms file_objects file_representations
    file_sharing file_strided file_views flat_memory groups hints info intercommunicators live_communicators
    message_forms one_bad_argument partitioned ports precisions queries requests send_modes sessions
    spawn threads topologies window_accesses window_atomics window_locks window_objects
    window_progress window_streams
}

/// Each has the words that must be said of it on a line of its own.
#[test]
fn wrong_programs_end_by_themselves_with_a_report() {
    for name in
        ["both_receive_first", "skipped_collective", "tag_near_miss", "exit_without_finalize"]
    {
        let source = format!("cases/wrong/{name}.c");
        let text = fs::read_to_string(repository().join("tests/programs").join(&source)).unwrap();
        let report = text.lines().find_map(|line| line.strip_prefix("// report: ")).unwrap();
        job(&source).fails().says(&report.split(", ").collect::<Vec<_>>());
    }
}

#[test]
fn the_universe_can_be_made_larger_than_the_slots() {
    let job = |size| {
        let launcher = Tree::staged().mpiexec(1).env("MPIEXEC_UNIVERSE_SIZE", size);
        launcher.args(["printenv", "OMPI_UNIVERSE_SIZE"])
    };
    assert_eq!(job("777").succeeds().stdout, "777\n");
    job("many").fails().says(&["MPIEXEC_UNIVERSE_SIZE=many", "number"]);
}
