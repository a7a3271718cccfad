//! The conformance suites: one each for BTLs, PMLs, BCOLs and accelerators, be they Tutti's own or a vendor's.
//!
//! A suite runs in every rank of a small job in which the component has been made to win. It drives
//! the component's raw table, and ends the job at the first broken contract, naming it.

mod accelerator;
mod atomics;
mod bcol;
mod btl;
mod channels;
mod coverage;
mod pml;
mod sample;
mod trial;

pub use channels::CHANNELS;
pub use coverage::Coverage;

use trial::Trial;
use tutti_core::{Runtime, Wishes, lock};

/// A suite, and the sizes of the jobs that it should be run in.
pub struct Suite {
    pub job_sizes: &'static [usize],
    body: fn(&'static Runtime, &Trial),
}

impl Suite {
    /// `name` is a framework's, or `channels` for the suite that needs `mpi_channels` set to [`CHANNELS`].
    pub fn of(name: &str) -> Option<Self> {
        Some(match name {
            "channels" => Self { job_sizes: &[3], body: channels::check },
            "btl" => Self { job_sizes: &[3], body: btl::check },
            "pml" => Self { job_sizes: &[1, 3], body: pml::check },
            "bcol" => Self { job_sizes: &[2, 3, 4, 7], body: bcol::check },
            "accelerator" => Self { job_sizes: &[2], body: accelerator::check },
            _ => return None,
        })
    }

    /// Plays this rank's part. It returns only if `component` has passed here, with lines for
    /// [`Coverage::of`].
    pub fn run_in_rank(&self, component: &'static str) -> String {
        let held = lock::enter();
        // SAFETY: the locks are held to the end, except by threads that take them themselves.
        let runtime =
            unsafe { Runtime::start(Wishes { has_threads: true, ..Default::default() }, &held) };
        let trial = Trial::begin(component, runtime.job().rank == 0);
        (self.body)(runtime, &trial);
        trial.cover("threads", "several channels", false);
        trial.step("closes");
        // SAFETY: the suite has ended all that it began.
        unsafe { runtime.finish() };
        trial.coverage().lines()
    }
}
