//! What is noted before and after one call. Inlined in a function, it keeps only what that needs.

use super::arguments::Arguments;
use super::clock::cycles;
use super::recorder::{Needs, Operation, Recorder, name_transports, needs_of};
use super::{Function, Requests, Role, recorder};
use crate::Handle;
use crate::request::Request;
use smallvec::SmallVec;
use tutti_core::mutex::Guard;

/// Runs `body`, which is a call from `site`.
#[inline(always)]
pub fn record(
    mut locked: Guard<Recorder>,
    (function, site): (&'static Function, u32),
    arguments: impl Fn() -> Arguments,
    Requests { count, are_made, get }: Requests<impl Fn(usize) -> Handle<Request> + Copy>,
    body: impl FnOnce() -> i32,
) -> i32 {
    let role = function.role;
    let mut given = SmallVec::<[u32; 16]>::new();
    locked.current_requests.clear();
    for request in (0..if are_made { 0 } else { count }).map(|index| get(index).number()) {
        given.push(request);
        locked.current_requests.push(request);
    }
    locked.current_arguments = arguments();
    let (start, is_looping) = locked.begin(site, role);
    drop(locked);
    // These leave no object to ask afterwards.
    let is_last_use = matches!(role, Role::Release | Role::Finalize);
    let early_needs = is_last_use.then(|| Box::new(needs_of(&[arguments()])));
    let code = body();
    let end = cycles();

    let is_done = code == 0 && role != Role::Preparation;
    let sent = if code == 0 { arguments().sent() } else { None };
    let (sent, sent_by_each_start) = if is_done { (sent, None) } else { (None, sent) };
    let made = (code == 0 && are_made).then(|| get(0).number());
    let Some(mut locked) = recorder() else { return code };
    let (span, is_due) = locked.end(site, (start, end), is_looping);
    if let Some(known) = made.and_then(|request| locked.operations.entry(request)) {
        *known = Operation { arguments: arguments(), sent: sent_by_each_start };
    }
    locked.count(site, sent);
    for index in 0..if is_done && role == Role::Start { count } else { 0 } {
        let sent = locked.operations.get(get(index).number()).and_then(|it| it.sent);
        locked.count(site, sent);
    }
    let may_send = role == Role::Start || sent.is_some();
    if is_due || locked.tracer.is_some() || may_send && locked.has_new_peers() {
        let (arguments, times) = (arguments(), (start, end));
        let call =
            Ended { function, site, arguments, made, times, span, is_looping, is_due, is_done };
        call.note_the_rest(locked, early_needs, &given, &move |index| get(index));
    }
    code
}

struct Ended {
    function: &'static Function,
    site: u32,
    arguments: Arguments,
    made: Option<u32>,
    times: (u64, u64),
    /// The part of it that no other thread's call covers.
    span: (u64, u64),
    is_looping: bool,
    /// Whether it may hold a tick.
    is_due: bool,
    is_done: bool,
}

impl Ended {
    /// `now` gives each of the `given` requests as the call has left it.
    #[inline(never)]
    fn note_the_rest(
        self,
        mut locked: Guard<Recorder>,
        early_needs: Option<Box<Needs>>,
        given: &[u32],
        now: &dyn Fn(usize) -> Handle<Request>,
    ) -> Option<()> {
        let (role, is_tracing) = (self.function.role, locked.tracer.is_some());
        let times = [self.times.0, self.times.1].map(|it| locked.timeline.clock.time_at(it)).into();
        if let Some(tracer) = &mut locked.tracer {
            tracer.note_call(self.site, times, self.is_looping);
            let is_complete = |index| role == Role::Wait || now(index) == Handle::NULL;
            let completed = (0..given.len()).filter(|&it| self.is_done && is_complete(it));
            completed.for_each(|index| tracer.note_completion(given[index], times.1));
        }
        let known =
            given.iter().filter_map(|it| Some((*it, locked.operations.get(*it)?.arguments)));
        let known: SmallVec<[_; 8]> = known.collect();
        drop(locked);
        name_transports();
        let trace = |operation: Arguments, request| {
            let resolved = is_tracing.then(|| operation.resolve())?;
            recorder()?.tracer.as_mut().map(|tracer| tracer.note_start(resolved, request, times))
        };
        // A probe has a source, but receives nothing.
        let receives = self.arguments.from.is_some() && !self.function.name.ends_with("robe");
        if self.is_done && (self.arguments.data.is_some() || receives) {
            trace(self.arguments, self.made);
        }
        for &(request, operation) in known.iter().filter(|_| self.is_done && role == Role::Start) {
            trace(operation, Some(request));
        }
        if self.is_due {
            let operations = Vec::from_iter(known.iter().map(|it| it.1).chain([self.arguments]));
            let needs = early_needs.map_or_else(|| needs_of(&operations), |needs| *needs);
            let mut locked = recorder()?;
            let doing = locked.doing(self.site, needs);
            locked.has_kept_last = locked.timeline.note(self.span, doing);
        }
        Some(())
    }
}
