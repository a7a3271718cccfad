//! Buffers in a GPU's memory, on the models of the drivers. `gpu_at_length.rs` has the longer runs.

use std::path::PathBuf;
use std::sync::LazyLock;
use tutti_tests::foreign::{built, source, witness};
use tutti_tests::gpu::{Gpu, REFERENCES, models, reference};
use tutti_tests::vendor::{NewComponent, check};
use tutti_tests::{Fabric, Run, Tree, compile, tool};

const BOTH: [Gpu; 2] = [Gpu::Cuda, Gpu::Hip];
static FAILURES: LazyLock<PathBuf> = LazyLock::new(|| compile("gpu/failures.c"));

fn pair(gpu: Gpu) -> Run {
    gpu.mpiexec(Fabric::Host, 2).in_folder(env!("CARGO_TARGET_TMPDIR"))
}

fn references(launcher: impl Fn() -> Run, seed: usize, bits: usize) {
    REFERENCES.into_iter().for_each(|it| _ = reference(launcher(), it, seed, bits).succeeds());
}

#[test]
fn references_pass_in_a_host_with_any_mix_of_memory() {
    references(|| Gpu::Cuda.mpiexec(Fabric::Host, 3), 1, 15);
    references(|| Gpu::Hip.mpiexec(Fabric::Host, 2), 2, 14);
}

#[test]
fn references_pass_on_one_rank() {
    references(|| Gpu::OldHip.on(Fabric::Host.mpiexec(1), "host,device"), 3, 14);
}

#[test]
fn references_pass_over_tcp_with_the_least_staging() {
    let cramped = || {
        let job = Gpu::Cuda.on(Fabric::Tcp.mpiexec(2), "device");
        job.mca("accelerator_base_chunk", "4k")
            .mca("accelerator_base_chunks", 1)
            .mca("accelerator_base_ipc_bytes", 0)
    };
    references(cramped, 4, 14);
}

#[test]
fn references_pass_between_hosts() {
    references(|| Gpu::Cuda.on(Fabric::Cluster.mpiexec(3), "host,device"), 5, 14);
}

#[test]
fn calls_of_the_driver_are_few_and_memory_is_flat() {
    let program = compile("gpu/counts.c");
    pair(Gpu::Cuda).arg(&program).arg("100000").succeeds();
    pair(Gpu::Hip).arg(&program).arg("2000").succeeds();
    Gpu::Cuda.mpiexec(Fabric::Cluster, 2).arg(&program).arg("2000").succeeds();
}

#[test]
fn buffers_may_be_of_any_context_and_used_by_any_thread() {
    BOTH.into_iter().for_each(|gpu| _ = pair(gpu).arg(compile("gpu/contexts.c")).succeeds());
}

#[test]
fn enqueued_calls_keep_the_order_of_their_stream() {
    BOTH.into_iter().for_each(|gpu| _ = pair(gpu).arg(compile("gpu/streams.c")).succeeds());
}

#[test]
fn the_model_keeps_the_rules_that_a_real_driver_is_held_to() {
    pair(Gpu::Cuda).arg(compile("gpu/rules.c")).succeeds();
}

#[test]
fn a_failed_call_of_the_driver_is_an_error_that_names_it() {
    for gpu in BOTH {
        pair(gpu).arg(&*FAILURES).arg("returned").succeeds();
        let ended = pair(gpu).arg(&*FAILURES).arg("midway").fails();
        let ended = ended.says(&["in the midst of a message", "illegal memory access"]);
        assert_eq!(ended.count("it arrived"), 0, "{ended}");
    }
}

#[test]
fn messages_go_through_the_host_where_devices_cannot_share_memory() {
    BOTH.into_iter().for_each(|gpu| _ = pair(gpu).arg(&*FAILURES).arg("unshared").succeeds());
}

#[test]
fn device_memory_with_the_framework_turned_off_is_an_error_that_says_so() {
    for list in ["null", "^cuda"] {
        let job = pair(Gpu::Cuda).mca("accelerator", list).arg(&*FAILURES).arg("off");
        job.fails().says(&["MPI_Bcast", "MPI_ERR_BUFFER", "accelerator cuda is turned off by"]);
    }
}

#[test]
fn programs_are_told_what_is_supported_and_no_driver_is_loaded_for_them() {
    let program = compile("gpu/asks.c");
    Gpu::Cuda
        .mpiexec(Fabric::Host, 1)
        .args(["--memory-alloc-kinds", "cuda:device"])
        .arg(&program)
        .succeeds()
        .says(&[
            "cuda 1, hip 1, ze 0",
            "world: cuda:device,mpi,system,cuda,rocm\n",
            "session: rocm:device,mpi,system,cuda,rocm\n",
            "known: system,cuda:managed",
            "unknown: none",
        ]);
    let without = Gpu::Cuda.mpiexec(Fabric::Host, 1).mca("accelerator", "null").arg(&program);
    without.succeeds().says(&["cuda 0, hip 0, ze 0", "world: mpi,system\n", "known: none"]);
    let line = "mca:mpi:base:param:mpi_built_with_cuda_support:value:true";
    tool("ompi_info").args(["--parsable", "--all"]).succeeds().says(&[line]);
    let tested = ["NVIDIA's GPUs. Tested on an H100", "AMD's GPUs. Tested on a model of the"];
    tool("tutti").arg("info").succeeds().says(&tested);
}

#[test]
fn each_interface_and_fortran_take_device_memory() {
    for interface in ["mpich", "openmpi"] {
        for (name, arguments) in
            [("gpu/messages.c", &["6", "40", "12"][..]), ("gpu/streams.c", &[])]
        {
            let program = built(tool("mpicc").env("TUTTI_INTERFACE", interface).arg(source(name)));
            let job = pair(Gpu::Cuda).args(witness()).arg(program).args(arguments);
            job.succeeds().ran_on_tutti(interface, 2);
        }
    }
    let in_c = built(tool("mpicc").arg("-c").arg(source("gpu/from_fortran.c")));
    let object = in_c.with_extension("o");
    std::fs::rename(in_c, &object).unwrap();
    let program = built(tool("mpifort").arg(source("gpu/sections.f90")).arg(object));
    BOTH.into_iter().for_each(|gpu| _ = pair(gpu).arg(&program).succeeds());
}

#[test]
fn the_accelerators_pass_their_check_and_so_does_a_new_one() {
    for name in ["cuda", "hip"] {
        let library = Tree::staged().prefix.join(format!("lib/tutti/mca_accelerator_{name}.so"));
        check(&library).env("LD_LIBRARY_PATH", models()).succeeds().says(&["has passed"]);
    }
    check(&NewComponent::new("accelerator", "fresh").build()).succeeds().says(&["has passed"]);
}
