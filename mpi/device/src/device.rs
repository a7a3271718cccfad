//! An accelerator's contexts, and what Tutti keeps in each.

use crate::Result;
use crate::chunk::{Chunk, Pool};
use crate::copies::{Way, plan};
use crate::loans::{Imports, Lender};
use crate::mirror::Spares;
use parking_lot::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};
use tutti_abi::MemoryKind;
use tutti_abi::accelerator::{Context, Copy2D, Driver, Residence, Stream};
use tutti_abi::raw::{Instance, Run};

/// A kernel's launch costs as much as a few copies.
const MOST_WITHOUT_KERNEL: usize = 3;

/// The `accelerator_base_` parameters.
#[derive(Clone, Copy)]
pub struct Settings {
    pub chunk: usize,
    pub chunks: usize,
    pub ipc_bytes: usize,
}

/// An open component.
pub struct Accelerator {
    pub(crate) driver: Driver,
    settings: Settings,
    devices: Mutex<Vec<Arc<Device>>>,
}

/// Tutti's part in one of the program's contexts.
pub struct Device {
    pub(crate) driver: Driver,
    pub(crate) context: Context,
    pub(crate) settings: Settings,
    pub(crate) pool: Mutex<Pool>,
    pub(crate) spares: Mutex<Spares>,
    pub(crate) lender: OnceLock<Option<Lender>>,
    pub(crate) imports: Mutex<Imports>,
    kernels: OnceLock<Option<Instance>>,
    /// How many gates may be holding the default stream, and the stream for copies meanwhile.
    pub(crate) holds: AtomicUsize,
    pub(crate) apart: OnceLock<Stream>,
}

// SAFETY: its pointers are the driver's handles and memory, which any thread may use.
unsafe impl Send for Device {}
// SAFETY: as for `Send`, and what changes is under locks.
unsafe impl Sync for Device {}

/// Where some of the program's memory is.
#[derive(Clone)]
pub struct Place {
    pub(crate) kind: MemoryKind,
    pub(crate) device: Arc<Device>,
    /// Whether all that is copied at once lies in one allocation. If not, some may be the host's.
    pub is_whole: bool,
}

impl Accelerator {
    pub fn new(driver: Driver, settings: Settings) -> Self {
        Self { driver, settings, devices: Mutex::default() }
    }

    /// `None` for memory that is not this driver's, or that the CPU copies as well as any.
    #[expect(clippy::not_unsafe_ptr_arg_deref, reason = "the address is only looked up")]
    pub fn locate(&self, address: *mut u8) -> Result<Option<Place>> {
        // SAFETY: any address may be asked about.
        let found = unsafe { self.driver.locate(address) }?;
        let place = |Residence { kind, context }| Place {
            kind,
            device: self.device(context),
            is_whole: true,
        };
        Ok(found.map(place))
    }

    pub(crate) fn device(&self, context: Context) -> Arc<Device> {
        let mut devices = self.devices.lock();
        if let Some(known) = devices.iter().find(|it| it.context == context) {
            return known.clone();
        }
        let (Self { driver, settings, .. }, Context { handle, device, .. }) = (self, context);
        devices.retain(|it| (it.context.handle, it.context.device) != (handle, device));
        let (pool, spares, lender, imports, kernels, holds, apart) = Default::default();
        let (driver, settings) = (*driver, *settings);
        let made = Device {
            driver,
            context,
            settings,
            pool,
            spares,
            lender,
            imports,
            kernels,
            holds,
            apart,
        };
        devices.push(Arc::new(made));
        devices[devices.len() - 1].clone()
    }
}

impl Device {
    /// `None` if the component has none, or they do not load.
    pub(crate) fn kernels(&self) -> Option<Instance> {
        // SAFETY: the context is the component's.
        *self.kernels.get_or_init(|| unsafe { self.driver.load_kernels(self.context) }.ok())
    }
}

impl Place {
    /// The kernels, if one launch is the better way to make `copies`. Within a device, drivers are slow
    /// at most pitches, or refuse them.
    pub(crate) fn kernels_for(
        &self,
        copies: &[Copy2D],
        is_within_device: bool,
    ) -> Option<Instance> {
        let is_awkward = is_within_device && copies.iter().any(|copy| copy.rows > 1);
        let pays = copies.len() > MOST_WITHOUT_KERNEL || is_awkward;
        (pays && self.is_whole).then(|| self.device.kernels())?
    }

    /// Copies between `runs` and `packed`, which is as long as they are, and waits.
    ///
    /// # Safety
    /// The runs are the program's, here, and may be read or written as `way` says.
    pub unsafe fn copy(&self, runs: &[Run], packed: &mut [u8], way: Way) -> Result<()> {
        let (mut chunk, most) = (Chunk::take(&self.device)?, self.device.settings.chunk);
        let (mut runs, mut rest) = (runs.iter().copied().filter(|run| run.len > 0), Run::EMPTY);
        for piece in packed.chunks_mut(most) {
            let mut left = piece.len();
            let parts = std::iter::from_fn(|| {
                (left > 0).then_some(())?;
                let Run { address, len: all } = if rest.len > 0 { rest } else { runs.next()? };
                let len = all.min(left);
                (left, rest) =
                    (left - len, Run { address: address.wrapping_add(len), len: all - len });
                Some(Run { address, len })
            });
            let copies = plan(parts, chunk.address(), way, self.is_whole);
            // SAFETY: the caller's promise, and the chunk is idle and has room for the piece.
            unsafe {
                if way == Way::Unpack {
                    chunk.address().copy_from_nonoverlapping(piece.as_ptr(), piece.len());
                }
                chunk.queue(&copies, self.kernels_for(&copies, false), true)?;
                if way == Way::Pack {
                    chunk.address().copy_to_nonoverlapping(piece.as_mut_ptr(), piece.len());
                }
            }
        }
        Ok(())
    }
}
