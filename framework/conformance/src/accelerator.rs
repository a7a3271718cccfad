//! The suite for accelerators. It needs a device, or a model of one.

use crate::trial::Trial;
use std::ptr::null_mut;
use std::slice;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use tutti_abi::accelerator::{Context, Copy2D, Driver, IpcHandle, Stream};
use tutti_abi::raw::{Blocks, Buffer, Collective, RawCall};
use tutti_core::{Contexts, Ledger, Members, Runtime, Team};
use tutti_loader::{Library, RTLD_LOCAL, RTLD_NOW};

const LEN: usize = 64 << 10;

/// Device memory, and as much that is pinned.
#[derive(Clone, Copy)]
struct Bench<'a> {
    trial: &'a Trial,
    driver: Driver,
    context: Context,
    stream: Stream,
    device: *mut u8,
    pinned: *mut u8,
}

// SAFETY: the contract lets any thread use all of these.
unsafe impl Sync for Bench<'_> {}

fn pattern(seed: usize) -> Vec<u8> {
    (0..LEN).map(|at| ((at + seed) % 251) as u8).collect()
}

fn passed<T>(trial: &Trial, result: Result<T, String>) -> T {
    result.unwrap_or_else(|why| trial.fail(&why))
}

fn open(runtime: &Runtime, trial: &Trial) -> Driver {
    trial.step("opens once its driver is loaded");
    let name = trial.component();
    let component = runtime.catalog().components_of("accelerator").find(|it| it.name == name);
    if let Some(library) = component.and_then(|it| it.driver()) {
        // SAFETY: the component's maker vouches for the driver, which is never unloaded.
        let loaded = unsafe { Library::open(Some(library), RTLD_NOW | RTLD_LOCAL) };
        let cure = "put the driver, or lib/tutti/models, on LD_LIBRARY_PATH";
        std::mem::forget(passed(trial, loaded.map_err(|why| format!("{why}; {cure}"))));
    }
    let opened = passed(trial, runtime.open_accelerator(name).map_err(|why| why.to_string()));
    opened.unwrap_or_else(|| trial.fail("it is not allowed"))
}

pub fn check(runtime: &'static Runtime, trial: &Trial) {
    let (driver, mut on_stack) = (open(runtime, trial), 0_u8);
    // SAFETY: all memory is the component's or the suite's, and each copy is waited for.
    unsafe {
        let locate = |address| passed(trial, driver.locate(address));
        trial.step("knows device memory from the host's, before and after its driver starts");
        trial.require(locate(&raw mut on_stack).is_none(), || "it claims the stack".into());
        let device = passed(trial, driver.allocate_as_program(LEN));
        let found = [device, device.add(LEN - 1)].map(|it| locate(it).map(|it| it.context));
        let context = found[0].filter(|_| found[0] == found[1]);
        let context =
            context.unwrap_or_else(|| trial.fail("it does not find both ends of an allocation"));
        let pinned = passed(trial, driver.allocate_pinned(context, 2 * LEN));
        let claims_any = [&raw mut on_stack, pinned].into_iter().any(|it| locate(it).is_some());
        trial.require(!claims_any, || "it claims the stack, or pinned memory".into());
        let stream = passed(trial, driver.create_stream(context, false));
        let bench = Bench { trial, driver, context, stream, device, pinned };

        trial.step("copies rows, and leaves the gaps between them");
        bench.check_copies(|copies| driver.copy(context, stream, copies, false));
        trial.cover("memory", "copies", true);
        trial.step("copies from a thread that has no context");
        std::thread::scope(|scope| _ = scope.spawn(|| bench.fill(bench.on_device(), 7)));
        bench.expect(device, &pattern(7));
        bench.check_kernels();
        bench.check_words();
        bench.check_sharing(runtime);
        trial.step("frees pinned memory");
        passed(trial, driver.free_pinned(context, pinned));
    }
}

/// # Safety
/// For each method: the addresses are those of [`LEN`] bytes on the device.
#[allow(clippy::undocumented_unsafe_blocks)]
impl Bench<'_> {
    fn on_device(&self) -> *mut u8 {
        self.device
    }

    fn copy(&self, copies: &[Copy2D]) {
        passed(self.trial, unsafe { self.driver.copy(self.context, self.stream, copies, true) })
    }

    fn fill(&self, device: *mut u8, seed: usize) {
        unsafe { self.pinned.copy_from(pattern(seed).as_ptr(), LEN) };
        self.copy(&[Copy2D::run(device, self.pinned, LEN)]);
    }

    fn expect(&self, device: *mut u8, expected: &[u8]) {
        unsafe { self.pinned.write_bytes(0, LEN) };
        self.copy(&[Copy2D::run(self.pinned, device, LEN)]);
        let found = unsafe { slice::from_raw_parts(self.pinned, LEN) };
        let wrong = found.iter().zip(expected).position(|(found, expected)| found != expected);
        self.trial.require(wrong.is_none(), || format!("byte {} is wrong", wrong.unwrap_or(0)));
    }

    /// For words of each length, rows far apart and a long run.
    fn check_copies(&self, queue: impl Fn(&[Copy2D]) -> Result<(), String>) {
        for unit in [1, 4, 8] {
            let (mut expected, source) = (pattern(1), pattern(100));
            self.fill(self.device, 1);
            unsafe { self.pinned.copy_from(source.as_ptr(), LEN) };
            let [to, from] = [self.device, self.pinned].map(|it| it.wrapping_add(unit));
            let rows = Copy2D { rows: 100, to_pitch: 11 * unit, ..Copy2D::run(to, from, 3 * unit) };
            let copies = [rows, Copy2D::run(to.wrapping_add(LEN / 2), from, 3001 * unit)];
            for row in copies.into_iter().flat_map(Copy2D::each_row) {
                let (to, from) =
                    (row.to.addr() - self.device.addr(), row.from.addr() - self.pinned.addr());
                expected[to..][..row.width].copy_from_slice(&source[from..][..row.width]);
            }
            let list = self.pinned.wrapping_add(LEN).cast::<[Copy2D; 2]>();
            unsafe { list.write(copies) };
            passed(self.trial, queue(unsafe { &*list }));
            self.copy(&[]);
            self.expect(self.device, &expected);
        }
    }

    fn check_kernels(&self) {
        let Self { trial, driver, context, stream, .. } = *self;
        trial.step("makes the same copies in a kernel, if it has one");
        let kernels = unsafe { driver.load_kernels(context) };
        trial.cover("memory", "kernels", kernels.is_ok());
        if let Ok(kernels) = kernels {
            self.check_copies(|copies| unsafe {
                driver.copy_in_kernel(context, stream, kernels, copies)
            });
        }
    }

    fn check_words(&self) {
        let Self { trial, driver, context, stream, .. } = *self;
        trial.step("signals from a stream and holds it, if it can");
        let words = [0, 64].map(|at| unsafe { AtomicU32::from_ptr(self.pinned.add(at).cast()) });
        words.iter().for_each(|word| word.store(0, SeqCst));
        let [reached, latch] = words.map(AtomicU32::as_ptr);
        let signals = unsafe { driver.write_word(context, stream, reached, 1) }.is_ok();
        trial.cover("streams", "signals", signals);
        if signals {
            passed(trial, unsafe { driver.await_word(context, stream, latch, 1) });
            passed(trial, unsafe { driver.write_word(context, stream, reached, 2) });
            while words[0].load(SeqCst) == 0 {
                std::thread::yield_now();
            }
            std::thread::sleep(std::time::Duration::from_millis(20));
            trial.require(words[0].load(SeqCst) == 1, || "the stream has not waited".into());
            words[1].store(1, SeqCst);
            self.copy(&[]);
            trial.require(words[0].load(SeqCst) == 2, || "the stream has not gone on".into());
        }
    }

    fn check_sharing(&self, runtime: &'static Runtime) {
        let (Self { trial, driver, context, .. }, rank) = (*self, runtime.job().rank as usize);
        trial.step("shares device memory with another process, if it can");
        let exported = unsafe { driver.export(context, LEN) }.ok();
        exported.inspect(|it| self.fill(it.address, 30 + rank));
        let team = Team::new(
            Ledger::open(runtime, 0, 0..1),
            Members::range(2),
            rank,
            Contexts::Same(0),
            0,
        );
        let exchange = |mut handles: [[u64; 8]; 2]| {
            let block = |it: *mut [u64; 8]| Buffer::contiguous(it.cast(), size_of::<IpcHandle>());
            let all =
                Blocks::strided(block(handles.as_mut_ptr()), size_of::<IpcHandle>() as isize, 2);
            let mut call =
                RawCall::new(Collective::ALLGATHER, Blocks::one(unsafe { all.get(rank) }), all);
            passed(
                trial,
                unsafe { team.run(&mut call) }.into_result().map_err(|it| format!("{it:?}")),
            );
            handles
        };
        let handles = exchange([exported.map_or([0; 8], |it| it.handle.0); 2]);
        let import = || unsafe { driver.import(context, IpcHandle(handles[1 - rank])) }.ok();
        let theirs = exported.and_then(|_| import()).unwrap_or(null_mut());
        trial.cover("memory", "copies between processes", !theirs.is_null());
        if !theirs.is_null() {
            self.copy(&[Copy2D::run(self.device, theirs, LEN)]);
            self.expect(self.device, &pattern(31 - rank));
            passed(trial, unsafe { driver.close_import(context, theirs) });
        }
        exchange(handles);
    }
}
