//! A running process's stack, by its files' unwind tables.

use super::{StackFrame, tracee};
use crate::diagnosis::{Frame, Maps, Spot, Symbols};
#[cfg(target_arch = "aarch64")]
use framehop::aarch64::{CacheAarch64 as Cache, UnwinderAarch64 as Tables};
#[cfg(target_arch = "x86_64")]
use framehop::x86_64::{CacheX86_64 as Cache, UnwinderX86_64 as Tables};
use framehop::{ExplicitModuleSectionInfo, Module, Unwinder as _};
use object::{Object, ObjectSection};
use rustix::process::Pid;
use std::collections::HashMap;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

const MOST_FRAMES: usize = 200;

type Sections = ExplicitModuleSectionInfo<Arc<[u8]>>;

/// Reads each file once, for all of a host's ranks.
#[derive(Default)]
pub struct Unwinder {
    /// With the offset of the file's code.
    tables: HashMap<PathBuf, Option<(Sections, u64)>>,
    symbols: Symbols,
}

impl Unwinder {
    pub(super) fn stack_of(&mut self, process: Pid) -> Result<Vec<StackFrame>, String> {
        let mut maps = Maps::of(process);
        let addresses = self.addresses_of(process, &mut maps).map_err(|why| match why.kind() {
            io::ErrorKind::PermissionDenied => "a debugger has it, or this host allows none".into(),
            _ => why.to_string(),
        })?;
        let frames = (0..).zip(addresses).filter_map(|(depth, it)| Some((depth, maps.find(it)?)));
        let named = frames.map(|(depth, frame)| (self.symbols.look_up(&frame, depth > 0), frame));
        Ok(of_the_program(named.collect()))
    }

    fn addresses_of(&mut self, process: Pid, maps: &mut Maps) -> io::Result<Vec<u64>> {
        let (memory, mut unwinder) = (tracee::memory_of(process)?, Tables::new());
        for mapping in maps.code() {
            let table =
                self.tables.entry(mapping.file.into()).or_insert_with(|| read_table(mapping.file));
            let Some((sections, offset)) = table.clone() else { continue };
            let code = mapping.addresses.start.wrapping_add(offset).wrapping_sub(mapping.offset);
            let base = code.wrapping_sub(sections.text_svma.as_ref().map_or(0, |text| text.start));
            unwinder.add_module(Module::new(String::new(), mapping.addresses, base, sections));
        }
        tracee::while_stopped(process, |registers| {
            let mut read = |address| {
                let mut word = [0; 8];
                memory
                    .read_exact_at(&mut word, address)
                    .map(|()| u64::from_ne_bytes(word))
                    .map_err(drop)
            };
            let ((address, registers), mut cache) = (innermost(registers), Cache::<_>::new());
            let mut frames = unwinder.iter_frames(address, registers, &mut cache, &mut read);
            std::iter::from_fn(|| Some(frames.next().ok()??.address())).take(MOST_FRAMES).collect()
        })
    }
}

/// Where a thread is, and the registers that unwinding starts from.
#[cfg(target_arch = "x86_64")]
fn innermost(all: &libc::user_regs_struct) -> (u64, framehop::x86_64::UnwindRegsX86_64) {
    (all.rip, framehop::x86_64::UnwindRegsX86_64::new(all.rip, all.rsp, all.rbp))
}

#[cfg(target_arch = "aarch64")]
fn innermost(all: &libc::user_regs_struct) -> (u64, framehop::aarch64::UnwindRegsAarch64) {
    use framehop::aarch64::{PtrAuthMask, UnwindRegsAarch64};
    // The first thread's stack lies above all code, so higher bits are pointer authentication's.
    let mask = PtrAuthMask::from_max_known_address(all.sp);
    (all.pc, UnwindRegsAarch64::new_with_ptr_auth_mask(mask, all.regs[30], all.sp, all.regs[29]))
}

fn read_table(path: &Path) -> Option<(Sections, u64)> {
    let cache = object::ReadCache::new(fs::File::open(path).ok()?);
    let file = object::File::parse(&cache).ok()?;
    let range = |name| file.section_by_name(name).map(|it| it.address()..it.address() + it.size());
    let bytes = |name| file.section_by_name(name)?.data().ok().map(Arc::from);
    let sections = Sections {
        text_svma: range(".text"),
        eh_frame_svma: range(".eh_frame"),
        eh_frame: bytes(".eh_frame"),
        eh_frame_hdr_svma: range(".eh_frame_hdr"),
        eh_frame_hdr: bytes(".eh_frame_hdr"),
        ..Sections::default()
    };
    Some((sections, file.section_by_name(".text")?.file_range()?.0))
}

/// Leaves out what is inside an MPI call, and what is outside `main`.
fn of_the_program(frames: Vec<(Spot, Frame)>) -> Vec<StackFrame> {
    let call_of = |(spot, _): &(Spot, Frame)| {
        let name = spot.function.as_ref()?.split_once("::entries::")?.1.split("::").next()?;
        Some(StackFrame { function: format!("MPI_{}", name.strip_suffix("_body")?), place: None })
    };
    let entry = frames.iter().enumerate().find_map(|(depth, it)| Some((depth, call_of(it)?)));
    let (depth, call) = entry.unzip();
    let file_of = |frame: &Frame| frame.file.file_name().unwrap_or_default().display().to_string();
    let is_binding =
        |(_, frame): &(Spot, Frame)| depth.is_some() && file_of(frame).starts_with("libmpi");
    let mut stack = Vec::from_iter(call);
    for (Spot { function, line }, frame) in
        frames.into_iter().skip(depth.unwrap_or(0)).skip_while(is_binding)
    {
        let function = function.unwrap_or("?".into());
        let is_last = function == "main";
        stack.push(StackFrame { function, place: line.or_else(|| Some(file_of(&frame))) });
        if is_last {
            break;
        }
    }
    stack
}
