//! The table of services that components call.

use crate::host::Need;
use crate::process::Process;
use crate::report::{abort, log};
use crate::runtime::Runtime;
use crate::team;
use abi_stable::prefix_type::PrefixTypeTrait;
use abi_stable::std_types::{ROption, RSlice, RStr, RString, RVec};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;
use tutti_abi::raw::*;
use tutti_catalog::Catalog;

/// The component that a handle was given to.
struct Caller {
    catalog: &'static Catalog,
    /// As in "btl sm".
    title: String,
    /// As in "btl_sm".
    prefix: String,
    verbosity: i32,
    is_named: bool,
}

pub fn handle_for(catalog: &'static Catalog, framework: &str, name: &str) -> HostHandle {
    static TABLE: LazyLock<HostRef> = LazyLock::new(|| table().leak_into_prefix());
    let caller = Caller {
        catalog,
        title: format!("{framework} {name}"),
        prefix: format!("{framework}_{name}"),
        verbosity: crate::report::verbosity(catalog, framework),
        is_named: catalog.is_named(framework, name),
    };
    HostHandle { table: *TABLE, caller: Instance::new(caller) }
}

impl Caller {
    fn fail(&self, message: &str) -> ! {
        abort(1, &format!("{}: {message}", self.title))
    }

    /// A BCOL can decline a collective, whereas a transport has no way out once it serves a peer.
    fn need(&self) -> Need {
        if self.prefix.starts_with("bcol_") { Need::Optional } else { Need::Essential }
    }

    fn process(&self) -> &'static Process {
        Process::get().unwrap_or_else(|| self.fail("it used a service before the job had begun"))
    }
}

/// Declares the entries, and `table` to collect them. In each, the first name is the [`Caller`].
macro_rules! services {
    ($(
        fn $name:ident($caller:ident $(, $argument:ident: $kind:ty)*) $(-> $result:ty)? $body:block
    )*) => {
        fn table() -> HostTable {
            HostTable { $($name),* }
        }
        $(unsafe extern "C" fn $name(caller: Instance $(, $argument: $kind)*) $(-> $result)? {
            // SAFETY: a handle's first argument is a `Caller` that is never freed.
            let $caller = unsafe { caller.get::<Caller>() };
            catch_unwind(AssertUnwindSafe(|| $body)).unwrap_or_else(|_| {
                $caller.fail(concat!("the core panicked in its service ", stringify!($name)))
            })
        })*
    };
}

services! {
    fn verbosity(caller) -> i32 {
        caller.verbosity
    }

    fn log(caller, verbosity: i32, line: RStr<'_>) {
        if verbosity <= caller.verbosity {
            log::line(&caller.title, &line);
        }
    }

    fn param(caller, name: RStr<'_>) -> ROption<RString> {
        caller.catalog.value(&format!("{}_{name}", caller.prefix)).map(RString::from).into()
    }

    fn fatal(caller, message: RStr<'_>) {
        caller.fail(&message);
    }

    fn counter(caller, name: RStr<'_>, kind: CounterKind, help: RStr<'_>) -> *mut u64 {
        let name = format!("{}_{name}", caller.prefix);
        caller.process().counters.register(name, kind, &help).value.as_ptr()
    }

    fn surroundings(caller) -> Surroundings {
        let reserved = [caller.is_named.into(), 0, 0, 0];
        Surroundings { reserved, ..caller.process().surroundings() }
    }

    fn place(caller, peer: Peer) -> Place {
        caller.process().directory.place(peer)
    }

    fn peer_in_seat(caller, seat: u32) -> Peer {
        caller.process().directory.peer_in_seat(seat as usize)
    }

    fn identity(caller, peer: Peer) -> u64 {
        let identity = caller.process().directory.identity(peer);
        identity.unwrap_or_else(|| caller.fail("it asked for an identity while it was opening"))
    }

    fn peer_with_identity(caller, identity: u64) -> ROption<Peer> {
        caller.process().directory.peer_with_identity(identity).into()
    }

    fn describe(caller, peer: Peer) -> RString {
        caller.process().directory.describe(peer).into()
    }

    fn publish(caller, address: RSlice<'_, u8>) {
        caller.process().directory.publish(&caller.prefix, &address)
    }

    fn lookup(caller, peer: Peer) -> ROption<RVec<u8>> {
        let address = caller.process().directory.lookup(peer, &caller.prefix);
        address.unwrap_or_else(|error| caller.fail(&error)).map(RVec::from).into()
    }

    fn peer_failed(caller, peer: Peer, reason: RStr<'_>) {
        let who = caller.process().directory.describe(peer);
        let reason = format!("{}: lost {who}: {reason}", caller.title);
        match Runtime::get() {
            Some(runtime) => runtime.note_failure(peer, reason),
            None => caller.process().failures.at_start.set(Some(reason)),
        }
    }

    fn create_segment(caller, len: usize) -> Answer<Mapping> {
        caller.process().memory.create(len, 1, caller.need()).map_err(RString::from).into()
    }

    fn attach_segment(caller, key: u64, len: usize) -> Answer<Mapping> {
        caller.process().memory.attach(key, len, 1, caller.need()).map_err(RString::from).into()
    }

    fn detach_segment(caller, mapping: Mapping, discard: bool) {
        // SAFETY: a component detaches a mapping that it was given, once.
        unsafe { caller.process().memory.detach(mapping, discard) }
    }

    fn doorbell(caller, peer: Peer) -> *const AtomicU32 {
        let process = caller.process();
        match process.directory.seat(peer) {
            Some(seat) => std::ptr::from_ref(process.board.doorbell(seat)),
            None => caller.fail("it asked for the doorbell of a process on another host"),
        }
    }

    fn wake(caller, doorbell: *const AtomicU32) {
        // SAFETY: it came from `doorbell`.
        caller.process().sleeper.ring(unsafe { &*doorbell })
    }

    fn watch(caller, descriptor: i32) {
        caller.process().sleeper.watch(descriptor).unwrap_or_else(|error| caller.fail(&error))
    }

    fn poll_soon(caller) {
        crate::wait::deputy::ask().unwrap_or_else(|error| caller.fail(&error))
    }

    fn poll_now_and_then(caller) {
        crate::wait::deputy::look_in().unwrap_or_else(|error| caller.fail(&error))
    }

    fn wait(caller, condition: Condition) {
        let runtime = Runtime::get().unwrap_or_else(|| caller.fail("it waited during start-up"));
        // SAFETY: the condition is valid throughout the call, and is tested under the lock.
        runtime.wait_until(|| unsafe { (condition.holds)(condition.state) })
    }

    fn transport(caller, index: u32) -> ROption<Transport> {
        caller.process().transports.get(index as usize).into()
    }

    fn route(caller, peer: Peer) -> ROption<Route> {
        caller.process().transports.route(peer).into()
    }

    fn is_away(_caller) -> bool {
        crate::wait::deputy::is_this_thread()
    }

    fn stall_clock(caller) -> *const u32 {
        let runtime = Runtime::get().unwrap_or_else(|| caller.fail("it has a team during start-up"));
        runtime.enquiries.clock.as_ptr()
    }

    fn stalled(_caller, message: Stalled) {
        // SAFETY: the interface's contract.
        unsafe { team::services::stalled(message) }
    }

    fn locality(caller, peer: Peer) -> Locality {
        let Process { localities, directory, .. } = caller.process();
        localities.of(peer, directory, caller.catalog).unwrap_or_else(|error| caller.fail(&error))
    }

    fn create_subteam(_caller, members: Instance, ranks: RSlice<'_, u32>) -> Instance {
        // SAFETY: the interface's contract.
        unsafe { team::services::create_subteam(members, &ranks) }
    }

    fn free_subteam(_caller, subteam: Instance) {
        // SAFETY: the interface's contract.
        unsafe { team::services::free_subteam(subteam) }
    }

    fn explain_subteam(_caller, subteam: Instance) -> RString {
        // SAFETY: the interface's contract.
        unsafe { team::services::explain_subteam(subteam).into() }
    }

    fn run_step(_caller, subteam: Instance, step: *const RawCall, phase: u32) -> Outcome {
        // SAFETY: the interface's contract.
        unsafe { team::services::run_step(subteam, &*step, phase) }
    }

    fn start_step(_caller, subteam: Instance, step: *const RawCall, phase: u32) -> Instance {
        // SAFETY: the interface's contract.
        unsafe { team::services::start_step(subteam, &*step, phase) }
    }

    fn advance_step(_caller, operation: Instance) -> Outcome {
        // SAFETY: the interface's contract.
        unsafe { team::services::advance_step(operation) }
    }

    fn abstain_from_step(_caller, subteam: Instance, step: *const RawCall, phase: u32, cause: Outcome) {
        // SAFETY: the interface's contract.
        unsafe { team::services::abstain_from_step(subteam, &*step, phase, cause) }
    }

    fn fail_call(_caller, members: Instance, tag: i32, outcome: Outcome) -> Outcome {
        // SAFETY: the interface's contract.
        unsafe { team::services::fail_call(members, tag, outcome) }
    }

    fn delegate(_caller, members: Instance, call: *const RawCall) -> Outcome {
        // SAFETY: the interface's contract.
        unsafe { team::services::delegate(members, &*call) }
    }
}
