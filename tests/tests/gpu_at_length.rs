//! The longer runs on the models of the GPUs' drivers, and those that need a peer's libraries.

use std::path::Path;
use tutti_tests::foreign::{built, peer, source, with_peer};
use tutti_tests::gpu::{ANY_MEMORY, Gpu, REFERENCES, models, reference};
use tutti_tests::ofi::Provider;
use tutti_tests::{Fabric, Finished, Run, Tree, Ugni, compile, on_own_loopback, repository};

fn references(launcher: impl Fn() -> Run, seed: usize) -> [Finished; 5] {
    REFERENCES.map(|it| reference(launcher().limit_seconds(600), it, seed, 17).succeeds())
}

fn each_mix_on(fabric: Fabric) {
    let mixes = ["device", "host,device", "managed,pinned,pool", ANY_MEMORY];
    for (seed, memory) in mixes.into_iter().enumerate() {
        references(|| Gpu::Cuda.on(fabric.mpiexec(2 + seed % 3), memory), 10 + seed);
    }
    references(|| Gpu::Hip.mpiexec(fabric, 4), 20);
    references(|| Gpu::OldHip.mpiexec(fabric, 2), 21);
}

#[test]
fn each_mix_over_shared_memory() {
    each_mix_on(Fabric::Host);
}

#[test]
fn each_mix_over_tcp() {
    each_mix_on(Fabric::Tcp);
}

#[test]
fn each_mix_between_hosts() {
    each_mix_on(Fabric::Cluster);
}

#[test]
fn transports_that_know_no_devices_carry_their_data() {
    let fabrics = [
        Fabric::Ugni(Ugni::Usual),
        Fabric::Chaos,
        Fabric::Ucx("self,tcp"),
        Fabric::Ofi(Provider::Tcp),
        Fabric::Ucc,
        Fabric::Checked,
    ];
    for fabric in fabrics {
        references(|| Gpu::Cuda.mpiexec(fabric, 2).mca("accelerator_base_ipc_bytes", 0), 30);
    }
}

/// Asserts that `launcher` passes the device's addresses on, and stages them once `parameter` is off.
fn takes_device_memory(launcher: impl Fn() -> Run, call: &str, parameter: Option<&str>) {
    let job = || launcher().mca("accelerator_base_ipc_bytes", 0);
    let direct = |job: Run| job.arg(compile("gpu/direct.c")).arg(call).succeeds();
    let finished = direct(job());
    assert_eq!(finished.count("in place"), 2, "{finished}");
    parameter.inspect(|name| _ = direct(job().mca(name, false)).says(&["through the host"]));
}

#[test]
fn libfabric_is_given_device_memory_where_its_provider_offers_that() {
    let cxi = || Gpu::Cuda.on(Provider::Strict("cxi").mpiexec(2), "host,device,managed");
    takes_device_memory(cxi, "send", Some("btl_ofi_device_memory"));
    references(
        || cxi().mca("btl_ofi_device_memory", true).mca("accelerator_base_ipc_bytes", 0),
        40,
    );
}

fn library(name: &str, flags: &[String]) -> std::path::PathBuf {
    built(Run::new("cc").args(["-Wall", "-shared", "-fPIC"]).arg(source(name)).args(flags))
}

#[test]
fn ucc_is_given_device_memory_where_it_offers_that() {
    let prefix = peer("openmpi").display().to_string();
    let flags =
        format!("-I{prefix}/include -L{prefix}/lib -Wl,-rpath,{prefix}/lib,--no-as-needed -lucc");
    let layer = library("gpu/ucc_on_model.c", &Vec::from_iter(flags.split(' ').map(String::from)));
    let job = |memory| {
        Gpu::Cuda.on(Fabric::Ucc.mpiexec(2), memory).mca("bcol_ucc_library", layer.display())
    };
    takes_device_memory(|| job("device"), "allreduce", None);
    for memory in ["device", "host,device"] {
        let finished =
            reference(job(memory).arg("--stats"), ("collectives/reference.c", 400), 50, 16)
                .succeeds();
        assert!(memory != "device" || finished.counter("bcol_ucc_on_devices") > 0, "{finished}");
    }
}

#[test]
fn ucx_is_given_device_memory_where_it_offers_that() {
    // UCX's module for CUDA needs NVIDIA's management library too.
    let stub = library("gpu/no_management.c", &[]);
    std::fs::copy(&stub, stub.with_file_name("libnvidia-ml.so.1")).unwrap();
    let libraries =
        format!("LD_LIBRARY_PATH={}:{}", models().display(), stub.parent().unwrap().display());
    let job = |memory| {
        let job = Gpu::Cuda.on(Fabric::Ucx("self,tcp,cuda_copy").mpiexec(2), memory);
        job.args(["-x", &libraries])
            .mca("pml_ucx_library", peer("openmpi").join("lib/libucp.so.0").display())
    };
    // UCX's hooks need NVIDIA's runtime, so here its cache of allocations misses them all.
    for (is_on, has_cache, is_direct) in
        [(true, "n", true), (true, "y", false), (false, "n", false)]
    {
        let job =
            job("device").env("UCX_MEMTYPE_CACHE", has_cache).mca("pml_ucx_device_memory", is_on);
        let finished =
            job.env("UCX_PROTO_INFO", "y").arg(compile("gpu/direct.c")).arg("send").succeeds();
        assert_eq!(finished.count("generic host memory") == 0, is_direct, "{finished}");
        assert_eq!(finished.count("from cuda") > 0, is_direct, "{finished}");
    }
    references(|| job("host,device").env("UCX_MEMTYPE_CACHE", "n").args(["-x", "GPU_EARLY=1"]), 60);
}

/// A check on the model: a library that knows nothing of it gets the right bytes too.
#[test]
fn open_mpi_runs_the_basic_programs_on_the_model() {
    let run = |name: &str, arguments: &str, shares_memory: bool| {
        let program = built(with_peer("openmpi", "cc", &[&source(name)]));
        let launcher = on_own_loopback(peer("openmpi").join("bin/mpiexec"));
        let launcher = launcher.args(["--allow-run-as-root", "--oversubscribe", "-n", "2"]);
        let launcher = launcher
            .mca("opal_cuda_support", 1)
            .mca("pml", "ob1")
            .mca("btl", "self,smcuda")
            .mca("btl_smcuda_use_cuda_ipc", u8::from(shares_memory));
        Gpu::Cuda
            .on(launcher, "host,device")
            .args(["-x", "GPU_EARLY=1"])
            .arg(program)
            .args(arguments.split(' '))
            .succeeds()
    };
    // It keeps a peer's memory open after that has freed it, which the model takes for a fault.
    run("gpu/messages.c", "1 100 12 basic", false);
    run("gpu/direct.c", "send", true);
    run("gpu/direct.c", "allreduce", true);
}

#[test]
fn the_script_for_a_real_gpu_passes_on_the_model() {
    let script = Run::new(repository().join("tests/gpu/run")).arg(Tree::staged().prefix);
    let script = script.env("LD_LIBRARY_PATH", models()).env("GPU_IS_MODEL", "1");
    let script = script.env("BENCH_BYTES", "65536").limit_seconds(900);
    script.in_folder(Path::new(env!("CARGO_TARGET_TMPDIR"))).succeeds().says(&["all passed"]);
}
