//! What is tried. Networks are not: one host says nothing of them.

pub struct Knob {
    pub name: &'static str,
    pub values: &'static [&'static str],
    /// Those of the benchmark that it moves, either way.
    pub cases: &'static str,
    pub least_ranks: usize,
}

const fn knob(name: &'static str, values: &'static [&'static str], cases: &'static str) -> Knob {
    Knob { name, values, cases, least_ranks: 2 }
}

/// The table of `bcol-basic`, to which each knob of this name may add a rule.
pub const RULES: &str = "bcol_basic_rules";

pub const KNOBS: &[Knob] = &[
    knob(
        "pml_ob1_rendezvous",
        &["send", "get"],
        "pingpong:131072 pingpong:2097152 exchange:524288",
    ),
    knob("pml_ob1_split_min", &["128k", "2m"], "pingpong:131072 pingpong:2097152 exchange:524288"),
    knob("btl_sm_min_send_size", &["8k", "32k"], "pingpong:65536 stream:32768 exchange:65536"),
    knob("btl_sm_max_send_size", &["16k"], "pingpong:524288 stream:262144 exchange:524288"),
    knob("btl_sm_ring_size", &["256k", "2m"], "pingpong:1048576 stream:32768 exchange:65536"),
    knob("btl_sm_eager_limit", &["16k", "256k"], "pingpong:32768 pingpong:131072 exchange:131072"),
    knob("btl_sm_streaming_latency", &["0", "1s"], "pingpong:8192 pingpong:262144 stream:32768"),
    knob("bcol_sm_chunk", &["16k", "128k"], "allreduce:524288 bcast:524288 alltoall:65536"),
    knob(
        "bcol_sm_streaming_latency",
        &["0", "1s"],
        "allreduce:16384 allreduce:524288 bcast:524288",
    ),
    Knob {
        least_ranks: 3,
        ..knob("bcol_sm_whole_limit", &["1k", "16k"], "allreduce:256 allreduce:2048")
    },
    Knob { least_ranks: 8, ..knob("bcol_sm_flat_ranks", &["4"], "barrier:0 allreduce:8") },
    Knob {
        least_ranks: 3,
        ..knob(RULES, &["barrier direct", "barrier dissemination"], "barrier:0")
    },
    knob(
        RULES,
        &["allreduce direct bytes=0-2k", "allreduce doubling bytes=0-2k"],
        "allreduce:8 allreduce:1024",
    ),
    knob(
        RULES,
        &["allreduce doubling bytes=2k-64k", "allreduce halving bytes=2k-64k"],
        "allreduce:4096 allreduce:49152",
    ),
    knob(
        RULES,
        &[
            "allreduce doubling bytes=64k-",
            "allreduce halving bytes=64k-",
            "allreduce ring bytes=64k-",
        ],
        "allreduce:131072 allreduce:1048576",
    ),
    Knob {
        least_ranks: 3,
        ..knob(
            RULES,
            &["bcast tree bytes=64k-", "bcast scatter bytes=64k-", "bcast chain bytes=64k-"],
            "bcast:131072 bcast:2097152",
        )
    },
    Knob {
        least_ranks: 4,
        ..knob(
            RULES,
            &["alltoall bruck bytes=0-1k", "alltoall pairwise bytes=0-1k"],
            "alltoall:8 alltoall:512",
        )
    },
];
