//! Jobs on the models of the GPUs' drivers.

use crate::{Fabric, Run, Tree, compile};
use std::path::PathBuf;

/// For [`Gpu::on`]: each buffer draws its kind of memory.
pub const ANY_MEMORY: &str = "host,device,pool,managed,pinned";
/// The random programs, whose buffers lie where they are told, and how many rounds they usually get.
pub const REFERENCES: [(&str, usize); 5] = [
    ("gpu/messages.c", 150),
    ("type_maps.c", 60),
    ("collectives/reference.c", 120),
    ("gpu/windows.c", 30),
    ("gpu/files.c", 30),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gpu {
    Cuda,
    Hip,
    /// With the numbers and errors of ROCm 5.
    OldHip,
}

/// The folder that has them.
pub fn models() -> PathBuf {
    Tree::staged().prefix.join("lib/tutti/models")
}

impl Gpu {
    /// Gives the model to the ranks of a launcher that takes `-x`.
    pub fn on(self, launcher: Run, memory: &str) -> Run {
        let driver = if self == Self::Cuda { "cuda" } else { "hip" };
        let variables = [
            format!("LD_LIBRARY_PATH={}", models().display()),
            format!("GPU_DRIVER={driver}"),
            format!("GPU_MEMORY={memory}"),
            format!("GPU_MODEL_ROCM={}", if self == Self::OldHip { 5 } else { 6 }),
        ];
        variables.iter().fold(launcher, |launcher, variable| launcher.args(["-x", variable]))
    }

    pub fn mpiexec(self, fabric: Fabric, ranks: usize) -> Run {
        self.on(fabric.mpiexec(ranks), ANY_MEMORY)
    }
}

/// Has `launcher` run one of the [`REFERENCES`], with buffers of fewer than 2^`bits` elements.
pub fn reference(launcher: Run, (source, rounds): (&str, usize), seed: usize, bits: usize) -> Run {
    let numbers = [seed, rounds, bits].map(|it| it.to_string());
    let numbers = &numbers[..if source == "type_maps.c" { 2 } else { 3 }];
    launcher
        .arg(compile(source))
        .args(numbers)
        .in_folder(env!("CARGO_MANIFEST_DIR").to_owned() + "/../target")
}
