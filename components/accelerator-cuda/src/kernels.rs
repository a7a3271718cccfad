//! The kernel that makes many copies at once. The driver compiles its text, so users need no toolkit.

use crate::driver::{Driver, call};
use cuda_sys::Handle;
use std::ffi::CString;
use tutti_abi::Error;
use tutti_abi::accelerator::{Copy2D, Stream};

/// The lengths of word for which there is a kernel, longest first.
const UNITS: [usize; 3] = [8, 4, 1];
/// Old enough for any driver, which compiles it for newer GPUs too.
const HEADING: &str = ".version 6.0\n.target sm_50\n.address_size 64\n";
const WARP: usize = 32;
const MOST_THREADS: usize = 256;
/// So many blocks fill any GPU.
const ENOUGH_BLOCKS: usize = 2048;
const WORDS_PER_THREAD: usize = 8;

const _: () = assert!(size_of::<Copy2D>() == 48, "the kernel steps through a list of them");

pub struct Kernels([Handle; UNITS.len()]);

impl Kernels {
    /// Loads them into the current context.
    pub fn load(driver: Driver<'_>) -> Result<Self, Error> {
        let kernel = |unit: usize| {
            let text = include_str!("copy.ptx").replace("UNIT", &unit.to_string());
            text.replace("BITS", &(8 * unit).to_string())
        };
        let text = CString::new(HEADING.to_owned() + &UNITS.map(kernel).concat())?;
        let (mut module, mut functions) = (0, [0; UNITS.len()]);
        call!(driver, cuModuleLoadData(&mut module, text.as_ptr()))?;
        for (unit, function) in UNITS.iter().zip(&mut functions) {
            let name = CString::new(format!("copy_{unit}"))?;
            call!(driver, cuModuleGetFunction(function, module, name.as_ptr()))?;
        }
        Ok(Self(functions))
    }

    /// # Safety
    /// As for [`tutti_abi::accelerator::Accelerator::copy_in_kernel`], in the kernels' context.
    pub unsafe fn launch(
        &self,
        driver: Driver<'_>,
        stream: Stream,
        copies: &[Copy2D],
    ) -> Result<(), Error> {
        let bits =
            |it: &Copy2D| it.to.addr() | it.from.addr() | it.width | it.to_pitch | it.from_pitch;
        let bits = copies.iter().map(bits).fold(0, |all, one| all | one);
        let index = UNITS.iter().position(|unit| bits % unit == 0).expect("the last is a byte");
        let words = copies.iter().map(|it| it.width * it.rows / UNITS[index]).max().unwrap_or(0);
        let threads = words.next_multiple_of(WARP).clamp(WARP, MOST_THREADS);
        let most_shares = (ENOUGH_BLOCKS / copies.len()).max(1);
        let shares = (words / (threads * WORDS_PER_THREAD)).clamp(1, most_shares);
        let [count, shares, threads] = [copies.len(), shares, threads].map(|it| it as u32);
        let mut list = copies.as_ptr();
        let (arguments, extra) = ([(&raw mut list).cast()], std::ptr::null());
        let (kernel, arguments) = (self.0[index], arguments.as_ptr());
        call!(
            driver,
            cuLaunchKernel(kernel, count, shares, 1, threads, 1, 1, 0, stream.0, arguments, extra)
        )
    }
}
