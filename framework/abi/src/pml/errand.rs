//! Progress that a waiting thread makes while another has the core's lock.

use crate::boundary;
use crate::raw::{Errand, Instance};

/// What an [`Errand`] does. It runs beside the PML's other entries and other errands, so it calls no
/// service of the core's and completes no request: that is left to the next `progress`. It may pack
/// and unpack the buffers of pending requests.
pub trait Chore: Sync + 'static {
    /// Works for as long as that is of use, and returns whether anything happened.
    fn run(&self) -> bool;
}

impl Errand {
    /// The errand of running `chore` once.
    pub fn of<C: Chore>(chore: &'static C) -> Self {
        Self { state: Instance::borrowing(chore), run: run::<C> }
    }
}

boundary::entries! {
    fn run<C: Chore>(chore: Instance) -> bool {
        chore.get::<C>().run()
    }
}
