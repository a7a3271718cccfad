//! What Tutti and its models declare, against NVIDIA's and AMD's own headers, libraries and assembler.

use std::path::PathBuf;
use std::sync::LazyLock;
use tutti_loader::compare_with_header;
use tutti_tests::foreign::symbols;
use tutti_tests::gpu::models;
use tutti_tests::{Run, compile, mpiexec, repository};

static VENDORS: LazyLock<PathBuf> = LazyLock::new(|| {
    let script = Run::new(repository().join("tests/gpu/vendors")).limit_seconds(1200);
    script.env("HOME", std::env::home_dir().unwrap()).succeeds().stdout.trim().into()
});

fn cuda_stub() -> PathBuf {
    VENDORS.join("cuda-stub/targets/x86_64-linux/lib/stubs/libcuda.so")
}

fn include(folder: &str) -> String {
    format!("-I{}", VENDORS.join(folder).display())
}

/// The models' statuses, under the names of one vendor.
fn statuses(is_hip: bool) -> impl Iterator<Item = (&'static str, i64)> {
    let named = move |(number, cuda, hip, _): (
        i32,
        &'static std::ffi::CStr,
        &'static std::ffi::CStr,
        _,
    )| { (if is_hip { hip } else { cuda }.to_str().unwrap(), number.into()) };
    gpu_model::STATUSES.into_iter().map(named).filter(|it| !it.0.is_empty())
}

#[test]
fn cudas_constants_and_layouts_are_its_headers() {
    let size = [("sizeof(CUDA_MEMCPY2D)", size_of::<cuda_sys::Memcpy2D>() as i64)];
    let constants =
        Vec::from_iter(cuda_sys::CONSTANTS.iter().copied().chain(statuses(false)).chain(size));
    let flags = [include("cuda/nvidia/cu13/include")];
    assert!(compare_with_header(flags, "#include <cuda.h>", &constants, cuda_sys::FIELDS).unwrap());
}

/// The plain name of a renamed call is exported too, with an older meaning.
#[test]
fn no_call_of_cudas_is_one_that_its_header_renames() {
    let names = cuda_sys::Cuda::SYMBOLS.join("\n");
    let compiler = Run::new("cc").args(["-E", "-P", &include("cuda/nvidia/cu13/include"), "-"]);
    let expanded =
        compiler.stdin(format!("#include <cuda.h>\n{names}\n").as_bytes()).succeeds().stdout;
    assert!(
        expanded.trim_end().ends_with(&names),
        "{}",
        &expanded[expanded.len() - 2 * names.len()..]
    );
}

#[test]
fn hips_constants_and_layouts_are_its_headers_in_both_releases() {
    use hip_sys::*;
    let agrees = |release: &str, constants: &[(&str, i64)], renaming: &str| {
        let source =
            format!("#define __HIP_PLATFORM_AMD__\n#include <hip/hip_runtime_api.h>\n{renaming}");
        let flags = [include(&format!("{release}/usr/include"))];
        compare_with_header(flags, &source, constants, FIELDS).unwrap()
    };
    let size = [("sizeof(hipPointerAttribute_t)", size_of::<PointerAttributes>() as i64)];
    let new = Vec::from_iter(CONSTANTS.iter().copied().chain(statuses(true)).chain(size));
    assert!(agrees("rocm-6", &new, ""));
    let changed = [
        ("hipMemoryTypeDevice", OLD_MEMORY_TYPE_DEVICE.into()),
        ("hipIpcMemLazyEnablePeerAccess", OLD_LAZY_ENABLE_PEER_ACCESS.into()),
    ];
    let same =
        new.into_iter().filter(|it| !it.0.starts_with("hipMemoryType") && it.0 != changed[1].0);
    assert!(agrees("rocm-5", &Vec::from_iter(same.chain(changed)), "#define type memoryType"));
}

#[test]
fn the_real_libraries_export_all_that_is_called_or_modelled() {
    let hip = VENDORS.join("rocm-library/lib/libamdhip64.so");
    let libraries = [
        (cuda_stub(), "libcuda.so.1", cuda_sys::Cuda::SYMBOLS),
        (hip, "libamdhip64.so.6", hip_sys::Hip::SYMBOLS),
    ];
    for (library, model, called) in libraries {
        let real = symbols("--defined-only", &[library]);
        let real = Vec::from_iter(real.iter().filter_map(|it| it.split('@').next()));
        let modelled = symbols("--defined-only", &[models().join(model)]);
        assert!(
            called.iter().all(|name| modelled.contains(*name)),
            "{model} lacks some of {called:?}"
        );
        let mut made_up = modelled.iter().filter(|it| {
            (it.starts_with("cu") || it.starts_with("hip")) && !real.contains(&&***it)
        });
        assert_eq!(made_up.next(), None);
    }
}

#[test]
fn nvidias_assembler_takes_the_kernels() {
    let folder = tempfile::tempdir().unwrap();
    let (text, program) = (folder.path().join("kernels.ptx"), compile("gpu/messages.c"));
    let job = tutti_tests::gpu::Gpu::Cuda.on(mpiexec(1), "device").env("GPU_MODEL_SAVE_PTX", &text);
    job.arg(program).args(["1", "20", "8"]).succeeds();
    for gpu in ["sm_75", "sm_90", "sm_120"] {
        let assembler = Run::new(VENDORS.join("cuda/nvidia/cu13/bin/ptxas"));
        assembler
            .args(["--warning-as-error", "--gpu-name", gpu])
            .arg(&text)
            .in_folder(folder.path())
            .succeeds();
    }
}

/// As on a login node, which has the toolkit and no driver.
#[test]
fn a_program_with_nvidias_stub_runs_on_the_hosts_memory() {
    let job = mpiexec(2).args(["-x", &format!("LD_PRELOAD={}", cuda_stub().display())]);
    job.arg(compile("gpu/messages.c")).args(["1", "50", "12"]).succeeds();
}
