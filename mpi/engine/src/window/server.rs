//! The target's end of the message path: a task that obeys commands one at a time, which is what
//! makes them atomic and keeps each origin's in order. It also runs while the program computes.

use super::Window;
use super::command::*;
use super::direct::KEY_BYTES;
use super::gathered;
use super::link::{Load, NOTHING, Parcel};
use super::lock::{Claim, host_clock};
use super::lock_all::Register;
use super::place::{Run, gather, scatter};
use super::shared::Locks;
use crate::constants::{ERR_OTHER, ERR_PROC_ABORTED, X_ERR_PROC_FAILED};
use crate::datatype::Data;
use crate::p2p::Transfer;
use crate::request::until;
use crate::{Error, Result, device};
use std::borrow::Cow;
use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;
use tutti_abi::raw::{Buffer, Envelope};
use tutti_abi::{Peer, Target};

/// Bounds the memory of replies that have yet to leave.
const MOST_REPLIES: usize = 16;
/// A server that has heard nothing for so many polls dozes, and so costs other traffic nothing.
const POLLS_AWAKE: u32 = 1 << 12;

struct Server {
    window: Rc<Window>,
    replies: VecDeque<Rc<Parcel>>,
    spare_reply: Vec<u8>,
    /// Origins that have had a write refused, and have not been told.
    refused: BTreeSet<i32>,
    /// For memory that is in no segment.
    own_locks: Box<Locks>,
    waiting: VecDeque<Waiter>,
    register: Register,
    /// The PML's handles for the memory, one for each origin that has a key.
    registrations: Vec<u64>,
    /// Origins that may use the transport's atomics. `None` once the CPU updates the window.
    lessees: Option<Vec<i32>>,
    has_stopped: bool,
    polls_until_doze: u32,
}

/// An origin that waits for the lock.
struct Waiter {
    origin: i32,
    claim: Claim,
    /// The commands that came with its request.
    rest: Vec<u8>,
}

/// Serves `window` in every round of progress, until it is told to stop.
pub(super) fn start(window: Rc<Window>) {
    let runtime = window.comm.runtime;
    let (replies, refused, own_locks, waiting, register, registrations, has_stopped) =
        Default::default();
    let lessees = window.own().shared.is_none().then(Vec::new);
    let mut server = Server {
        window,
        replies,
        spare_reply: Vec::new(),
        refused,
        own_locks,
        waiting,
        register,
        registrations,
        lessees,
        has_stopped,
        polls_until_doze: 0,
    };
    server.window.is_served.set(true);
    runtime.spawn_in_background(async move {
        // No call could return this error, and origins would wait for ever.
        if let Err(error) = server.run().await {
            tutti_core::abort(error.code(), &format!("cannot serve a window: {}", error.message()));
        }
        server.window.is_served.set(false);
    });
}

/// An origin that has failed needs no more service, and the core has been told of it.
fn unless_lost(result: Result<()>) -> Result<()> {
    match result {
        Err(error) if matches!(error.code(), ERR_PROC_ABORTED | X_ERR_PROC_FAILED) => Ok(()),
        other => other,
    }
}

impl Server {
    async fn run(&mut self) -> Result<()> {
        let comm = self.window.comm.clone();
        let (context, tag) = (comm.context(), Tag::Command as i32);
        let anyone = Envelope { peer: Peer::ANY, context, source: Envelope::ANY, tag };
        let mut commands = vec![0; COMMAND_BYTES];
        while !self.has_stopped {
            let next = Transfer::new(anyone, Data::of(&mut commands).buffer, 0);
            // SAFETY: a task stays in place and is polled to its end, and so keeps the room.
            unsafe { next.receive(&comm) };
            while let Some(waiter) = self.grant_until(|| next.is_done()).await {
                self.obey(waiter.origin, &waiter.rest).await?;
            }
            next.result(&comm)?;
            let crate::Status { source, bytes, .. } = next.receive_status();
            self.obey(source, &commands[..bytes]).await?;
        }
        self.recall_leases().await?;
        // SAFETY: every origin has completed its accesses and detached.
        self.registrations.iter().for_each(|&handle| unsafe { comm.messenger.deregister(handle) });
        self.await_replies(0).await
    }

    async fn obey(&mut self, origin: i32, mut commands: &[u8]) -> Result<()> {
        while !commands.is_empty() {
            let header = Header::decode(&mut commands);
            match header.verb {
                Verb::Flush => self.confirm(origin),
                Verb::Lock { exclusive } => {
                    if let Some(claim) = self.locks().access.request(exclusive, host_clock) {
                        let rest = std::mem::take(&mut commands).to_vec();
                        self.waiting.push_back(Waiter { origin, claim, rest });
                    }
                }
                Verb::TryShare => {
                    let is_granted = self.locks().access.try_share();
                    self.reply(origin, Tag::Reply, Load::Own(vec![is_granted.into()]));
                }
                Verb::Register(entry) => self.register.note(origin, entry, |origin, is_granted| {
                    let answer = Load::Own(vec![is_granted.into()]);
                    self.replies.extend(Parcel::send(
                        &self.window.comm,
                        origin,
                        Tag::Registered,
                        answer,
                    ));
                }),
                Verb::Unlock { exclusive } => {
                    self.locks().unlock(&self.window, exclusive);
                    self.confirm(origin);
                }
                Verb::Open => {
                    let key = self.open_to(origin).unwrap_or_default();
                    self.reply(origin, Tag::Reply, Load::Own(key));
                }
                Verb::Borrow => {
                    let is_lent = self.lessees.as_mut().map(|all| all.push(origin)).is_some();
                    self.reply(origin, Tag::Reply, Load::Own(vec![is_lent.into()]));
                }
                Verb::Stop => self.has_stopped = true,
                Verb::Gathered { confirms, needs_cpu } => {
                    if needs_cpu && self.lessees.is_some() {
                        self.recall_leases().await?;
                    }
                    let accesses;
                    (accesses, commands) = commands.split_at(header.operand_len);
                    self.make_gathered(origin, accesses, confirms.then_some(header.runs));
                }
                _ => unless_lost(self.access(origin, header, &mut commands).await)?,
            }
        }
        if self.replies.is_empty() { Ok(()) } else { self.await_replies(MOST_REPLIES).await }
    }

    fn locks(&self) -> &Locks {
        self.window.own().locks().unwrap_or(&self.own_locks)
    }

    /// The next origin that gets the lock, or `None` once `is_over`.
    async fn grant_until(&mut self, is_over: impl Fn() -> bool) -> Option<Waiter> {
        let lock = &self.window.own().locks().unwrap_or(&self.own_locks).access;
        let (runtime, mut granted, mut timer) = (self.window.comm.runtime, None, None);
        until(|| {
            self.window.send_all_gathered();
            if !self.waiting.is_empty() {
                let is_timed = self.waiting.iter().any(|it| lock.will_let_pass(it.claim));
                timer = is_timed.then(|| runtime.expect_outside_event());
                granted =
                    self.waiting.iter_mut().position(|it| lock.advance(&mut it.claim, host_clock));
            }
            let has_work = granted.is_some() || is_over();
            self.polls_until_doze = self.polls_until_doze.saturating_sub(1);
            if !has_work && self.polls_until_doze == 0 && self.waiting.is_empty() {
                runtime.let_task_doze();
            }
            has_work
        })
        .await;
        self.polls_until_doze = POLLS_AWAKE;
        self.waiting.remove(granted?)
    }

    /// The memory's address, and the PML's key to it.
    fn open_to(&mut self, origin: i32) -> Option<Vec<u8>> {
        let (window, base) = (&self.window, self.window.facts.base);
        let (peer, len) = (window.peer(origin), window.own().size as usize);
        window.place_of(&[Run { at: 0, len }]).is_none().then_some(())?;
        // SAFETY: the origin has the same PML, which offers this. The memory outlasts the server.
        let registered = unsafe { window.comm.messenger.register(peer, base, len) }.ok()?;
        self.registrations.push(registered.handle);
        let answer = [&(base.expose_provenance() as u64).to_le_bytes(), &registered.key[..]];
        Some(answer.concat()).filter(|answer| answer.len() <= KEY_BYTES)
    }

    /// Ends when no origin's atomic is on its way, nor ever will be.
    async fn recall_leases(&mut self) -> Result<()> {
        let mut returns = Vec::new();
        for lessee in self.lessees.take().unwrap_or_default() {
            returns.push(Parcel::receive(&self.window.comm, lessee, Tag::Returned, NOTHING));
            self.reply(lessee, Tag::Recall, NOTHING);
        }
        until(|| returns.iter().all(|parcel| parcel.is_done())).await;
        returns.iter().try_for_each(|parcel| unless_lost(parcel.result(&self.window.comm)))
    }

    async fn await_replies(&mut self, most_left: usize) -> Result<()> {
        while let Some(reply) = self.replies.front() {
            if !reply.is_done() && self.replies.len() <= most_left {
                break;
            }
            until(|| reply.is_done()).await;
            unless_lost(reply.result(&self.window.comm))?;
            self.replies.pop_front();
        }
        Ok(())
    }

    async fn receive(&self, from: Envelope, room: Buffer) -> Result<()> {
        let transfer = Transfer::new(from, room, 0);
        // SAFETY: as in `run`.
        unsafe { transfer.receive(&self.window.comm) };
        until(|| transfer.is_done()).await;
        transfer.result(&self.window.comm)
    }

    /// The next `len` bytes of a command: out of `rest`, or from the message that follows.
    async fn part<'a>(
        &self,
        from: Envelope,
        len: usize,
        rest: &mut &'a [u8],
    ) -> Result<Cow<'a, [u8]>> {
        if len <= INLINE_BYTES {
            let part;
            (part, *rest) = rest.split_at(len);
            return Ok(part.into());
        }
        let mut part = vec![0; len];
        self.receive(from, Data::of(&mut part).buffer).await?;
        Ok(part.into())
    }

    async fn access(&mut self, origin: i32, header: Header, rest: &mut &[u8]) -> Result<()> {
        let Header { verb, runs, operand_len } = header;
        let continuation = self.window.comm.envelope_from(origin, Tag::Continuation as i32);
        let runs = decode_runs(&self.part(continuation, runs * RUN_BYTES, rest).await?);
        let is_valid = runs.iter().all(|&run| self.window.exposes(run));
        let base = self.window.facts.base;
        let place = is_valid.then(|| self.window.place_of(&runs)).flatten();
        if let (Verb::Put, &[run], true) = (verb, &runs[..], is_valid && operand_len > INLINE_BYTES)
        {
            let room = self.window.data_of(run, place);
            match self.receive(continuation, room.buffer).await {
                Err(error) if error.code() == ERR_OTHER => self.refuse_for(origin, error),
                result => result?,
            }
            return Ok(());
        }
        let operand = self.part(continuation, operand_len, rest).await?;
        if matches!(verb, Verb::Update { alone: false, .. }) {
            self.recall_leases().await?;
        }
        // SAFETY: the runs are valid, and the origin has sent the operand that they call for.
        let reply = unsafe {
            match (verb, &runs[..], place) {
                (Verb::Put | Verb::Update { fetches: false, .. }, ..) if !is_valid => {
                    self.refused.insert(origin);
                    None
                }
                _ if !is_valid => Some(NOTHING),
                // A short one is copied, since its unlock may follow before it has left.
                (Verb::Get, &[run], place) if run.len > INLINE_BYTES => {
                    let data = self.window.data_of(run, place);
                    let failed =
                        device::begin_send(&data.buffer).map_err(|it| self.window.note_fault(it));
                    Some(failed.map_or(NOTHING, |()| Load::Lent(data)))
                }
                (.., Some(place)) => {
                    match self.window.access_on_device(&place, (verb, &runs), &operand) {
                        Ok(old) => old.map(Load::Own),
                        Err(error) => {
                            self.refuse_for(origin, error);
                            verb.fetches().then_some(NOTHING)
                        }
                    }
                }
                (Verb::Put, ..) => {
                    scatter(base, &runs, &operand);
                    None
                }
                (Verb::Update { update, fetches, alone }, ..) => {
                    let shared = (!alone).then(|| self.window.own());
                    let (place, operand) = ((base, &runs[..]), operand.as_ptr());
                    self.window
                        .update_fetching(update, shared, place, operand, fetches)
                        .map(Load::Own)
                }
                _ => Some(Load::Own(gather(base, &runs))),
            }
        };
        if let Some(load) = reply {
            self.reply(origin, Tag::Reply, load);
        }
        Ok(())
    }

    /// The reply, if there is one, has what the accesses fetch, and then a byte unless a write was refused.
    fn make_gathered(&mut self, origin: i32, accesses: &[u8], reply_len: Option<usize>) {
        let (window, base) = (&*self.window, self.window.facts.base);
        let (mut reply, mut replied) = (std::mem::take(&mut self.spare_reply), 0);
        reply.clear();
        reply.resize(reply_len.map_or(0, |len| len + 1), 0);
        for (verb, run, operand) in gathered::entries(accesses) {
            let fetches = verb.fetches();
            let old = &mut reply[replied..][..if fetches { run.len } else { 0 }];
            replied += old.len();
            if let Some(place) = window.place_of(&[run]).filter(|_| window.exposes(run)) {
                match window.access_on_device(&place, (verb, &[run]), operand) {
                    Ok(fetched) => old.copy_from_slice(&fetched.unwrap_or_default()),
                    Err(error) => _ = (window.note_fault(error), self.refused.insert(origin)),
                }
                continue;
            }
            // SAFETY: the run is exposed, and the operand and `old` are as long as it calls for.
            unsafe {
                match verb {
                    _ if !window.exposes(run) => _ = self.refused.insert(origin),
                    Verb::Update { update, alone, .. } => {
                        let old = if fetches { old.as_mut_ptr() } else { std::ptr::null_mut() };
                        let shared = (!alone).then(|| window.own());
                        window.update(update, shared, (base, &[run]), (operand.as_ptr(), old))
                    }
                    Verb::Put => run.within(base).write(operand),
                    _ => Target::from(old).copy_from(run.within(base).source()),
                }
            }
        }
        if let Some(len) = reply_len {
            reply.truncate(len + usize::from(!self.refused.remove(&origin)));
            if !Parcel::send_now(&window.comm, origin, Tag::Reply, reply[..].into()) {
                return self.reply(origin, Tag::Reply, Load::Own(reply));
            }
        }
        self.spare_reply = reply;
    }

    fn reply(&mut self, origin: i32, tag: Tag, load: Load) {
        self.replies.extend(Parcel::send(&self.window.comm, origin, tag, load));
    }

    /// This rank's program is told why, and the origin's that it was refused.
    fn refuse_for(&mut self, origin: i32, error: Error) {
        self.window.note_fault(error);
        self.refused.insert(origin);
    }

    fn confirm(&mut self, origin: i32) {
        let accepted = if self.refused.remove(&origin) { Vec::new() } else { vec![1] };
        self.reply(origin, Tag::Reply, Load::Own(accepted));
    }
}

impl Window {
    /// Origins check the bounds of every other kind of window themselves.
    fn exposes(&self, Run { at, len }: Run) -> bool {
        !self.is_dynamic() || self.attached.borrow().covers(at..at + len)
    }
}
