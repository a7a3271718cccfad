//! The table of services that components call. A caller may hold only its own channel, so each service
//! uses that channel or what any thread may, unless the interface lets it wait.

use crate::host::{self, User};
use crate::messaging::{Site, Transports};
use crate::process::Process;
use crate::progress::{Channel, thread};
use crate::report::{self, abort, locked, log};
use crate::select::Hosting;
use crate::team::{self, Teams};
use abi_stable::prefix_type::PrefixTypeTrait;
use abi_stable::std_types::{ROption, RSlice, RStr, RString, RVec};
use std::cell::{Cell, OnceCell};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;
use tutti_abi::raw::*;
use tutti_catalog::Catalog;

/// What one channel's components are served from. It fills up as start-up goes on.
pub struct Services {
    catalog: &'static Catalog,
    channel: usize,
    pub process: OnceCell<&'static Process>,
    transports: Transports,
    pub teams: OnceCell<&'static Teams>,
}

/// The instance of a component that a handle was given to.
struct Caller {
    services: &'static Services,
    /// The framework and the name, with a space between them.
    title: String,
    /// The same with an underscore, as the names of its parameters begin.
    prefix: String,
    /// Names its address in the modex.
    key: String,
    verbosity: i32,
    is_named: bool,
    /// Whether it has asked to be kept polled.
    is_busy: Cell<bool>,
}

impl Services {
    pub fn new(catalog: &'static Catalog, channel: usize) -> &'static Self {
        let (process, transports, teams) = Default::default();
        Box::leak(Box::new(Self { catalog, channel, process, transports, teams }))
    }

    pub fn site(&'static self) -> Site {
        Site { hosting: self, transports: &self.transports }
    }
}

impl Hosting for Services {
    fn catalog(&self) -> &'static Catalog {
        self.catalog
    }

    fn handle_for(&'static self, framework: &str, name: &str) -> HostHandle {
        static TABLE: LazyLock<HostRef> = LazyLock::new(|| table().leak_into_prefix());
        let prefix = format!("{framework}_{name}");
        let caller = Caller {
            services: self,
            title: format!("{framework} {name}"),
            key: if self.channel == 0 {
                prefix.clone()
            } else {
                format!("{prefix} {}", self.channel)
            },
            prefix,
            verbosity: report::verbosity(self.catalog, framework),
            is_named: self.catalog.is_named(framework, name),
            is_busy: Cell::new(false),
        };
        HostHandle { table: *TABLE, caller: Instance::new(caller) }
    }
}

impl Caller {
    fn fail(&self, message: impl std::fmt::Display) -> ! {
        abort(1, &format!("{}: {message}", self.title))
    }

    /// A BCOL can decline a collective, whereas a transport has no way out once it serves a peer.
    fn user(&self) -> User {
        let mut hasher = DefaultHasher::new();
        self.prefix.hash(&mut hasher);
        User { mark: hasher.finish() | 1, can_do_without: self.prefix.starts_with("bcol_") }
    }

    /// From any other component's call, a BTL could be entered while it is in a call already.
    fn transports(&self) -> &'static Transports {
        if !self.prefix.starts_with("pml_") {
            self.fail("it asked for the transports, which only a pml may use");
        }
        &self.services.transports
    }

    fn process(&self) -> &'static Process {
        let process = self.services.process.get();
        process.unwrap_or_else(|| self.fail("it used a service before the job had begun"))
    }

    /// `None` during start-up.
    fn channel(&self) -> Option<&'static Channel> {
        self.services.teams.get().map(|teams| &teams.channels()[self.services.channel])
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
        caller.services.catalog.value(&format!("{}_{name}", caller.prefix)).map(RString::from).into()
    }

    fn fatal(caller, message: RStr<'_>) {
        caller.fail(message);
    }

    fn counter(caller, name: RStr<'_>, kind: CounterKind, help: RStr<'_>) -> *mut u64 {
        let name = format!("{}_{name}", caller.prefix);
        caller.process().counters.register(name, kind, &help).part(caller.services.channel)
    }

    fn surroundings(caller) -> Surroundings {
        let reserved = [caller.is_named.into(), 0, 0, 0];
        Surroundings { reserved, ..caller.process().surroundings() }
    }

    fn place(caller, peer: Peer) -> Place {
        caller.process().modex.place(peer)
    }

    fn peer_in_seat(caller, local_rank: u32) -> Peer {
        caller.process().modex.peer_with_local_rank(local_rank as usize)
    }

    fn identity(caller, peer: Peer) -> u64 {
        let identity = caller.process().modex.identity(peer);
        identity.unwrap_or_else(|| caller.fail("it asked for an identity while it was opening"))
    }

    fn peer_with_identity(caller, identity: u64) -> ROption<Peer> {
        caller.process().modex.peer_with_identity(identity).into()
    }

    fn describe(caller, peer: Peer) -> RString {
        caller.process().modex.describe(peer).into()
    }

    fn publish(caller, address: RSlice<'_, u8>) {
        caller.process().modex.publish(&caller.key, &address)
    }

    fn lookup(caller, peer: Peer) -> ROption<RVec<u8>> {
        let address = caller.process().modex.lookup(peer, &caller.key);
        address.unwrap_or_else(|error| caller.fail(error)).map(RVec::from).into()
    }

    fn peer_failed(caller, peer: Peer, reason: RStr<'_>) {
        let who = caller.process().modex.describe(peer);
        let reason = format!("{}: lost {who}: {reason}", caller.title);
        match caller.channel() {
            Some(channel) => channel.note_failure(peer, reason),
            None => *locked(&caller.process().failures.at_start) = Some(reason),
        }
    }

    fn create_segment(caller, len: usize) -> Answer<Mapping> {
        caller.process().memory.create(len, 1, caller.user()).map_err(|why| why.to_string().into()).into()
    }

    fn attach_segment(caller, key: u64, len: usize) -> Answer<Mapping> {
        caller.process().memory.attach(key, len, 1, caller.user()).map_err(|why| why.to_string().into()).into()
    }

    fn detach_segment(caller, mapping: Mapping, discard: bool) {
        // SAFETY: a component detaches a mapping that it was given, once.
        unsafe { caller.process().memory.detach(mapping, discard) }
    }

    fn charge(caller, bytes: isize) -> isize {
        caller.process().budget.charge(caller.prefix.starts_with("bcol_"), bytes)
    }

    fn place_segment(caller, mapping: Mapping, peer: Peer) {
        let Process { localities, modex, catalog, .. } = caller.process();
        if host::has_several_nodes() && let Some(node) = localities.real_node_of(peer, modex, catalog) {
            host::prefer_node(mapping, Some(node));
        }
    }

    fn doorbell(caller, peer: Peer) -> *const AtomicU32 {
        let process = caller.process();
        match process.modex.local_rank(peer) {
            Some(local_rank) => std::ptr::from_ref(process.board.doorbell(local_rank)),
            None => caller.fail("it asked for the doorbell of a process on another host"),
        }
    }

    fn wake(caller, doorbell: *const AtomicU32) {
        // SAFETY: it came from `doorbell`.
        caller.process().sleeper.ring(unsafe { &*doorbell })
    }

    fn watch(caller, descriptor: i32) {
        caller.process().sleeper.watch(descriptor).unwrap_or_else(|error| caller.fail(error))
    }

    fn poll_soon(caller) {
        thread::poll_soon(caller.services.channel).unwrap_or_else(|error| caller.fail(error))
    }

    fn poll_now_and_then(caller) {
        thread::poll_now_and_then().unwrap_or_else(|error| caller.fail(error))
    }

    fn keep_polling(caller, is_busy: bool) {
        if caller.is_busy.replace(is_busy) != is_busy {
            thread::keep_polling(is_busy)
        }
    }

    fn wait(caller, condition: Condition) {
        let channel = caller.channel().unwrap_or_else(|| caller.fail("it waited during start-up"));
        // SAFETY: the condition is valid throughout the call, and is tested under the lock.
        channel.wait_until(|| unsafe { (condition.holds)(condition.state) })
    }

    fn transport(caller, index: u32) -> ROption<Transport> {
        caller.transports().get(index as usize).into()
    }

    fn route(caller, peer: Peer) -> ROption<Route> {
        let route = caller.transports().route(peer);
        if route.is_none() {
            *locked(&caller.process().last_unreachable) = Some(peer);
        }
        route.into()
    }

    fn is_away(_caller) -> bool {
        thread::is_this_thread()
    }

    fn stall_clock(caller) -> *const u32 {
        let teams = caller.services.teams.get();
        teams.unwrap_or_else(|| caller.fail("it has a team during start-up")).enquiries.clock.as_ptr()
    }

    fn stalled(_caller, message: Stalled) {
        // SAFETY: the interface's contract.
        unsafe { team::services::stalled(message) }
    }

    fn locality(caller, peer: Peer) -> Locality {
        let Process { localities, modex, .. } = caller.process();
        localities.of(peer, modex, caller.services.catalog).unwrap_or_else(|error| caller.fail(error))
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
