//! The target's end of the message path: a task that obeys commands one at a time, which is what
//! makes them atomic and keeps each origin's in order.

use super::Window;
use super::command::*;
use super::link::{Load, Parcel};
use super::place::{Run, gather, scatter};
use crate::Result;
use crate::datatype::Data;
use crate::p2p::Transfer;
use std::borrow::Cow;
use std::collections::{BTreeSet, VecDeque};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;
use tutti_abi::Peer;
use tutti_abi::raw::{Buffer, Envelope};

struct Server {
    window: Rc<Window>,
    replies: VecDeque<Rc<Parcel>>,
    /// Origins that have had a write refused, and have not been told.
    refused: BTreeSet<i32>,
    holders: usize,
    is_exclusive: bool,
    /// Who waits for the lock, and whether for an exclusive one.
    waiting: VecDeque<(i32, bool)>,
}

/// Serves `window` in every round of progress, until it is told to stop.
pub(super) fn start(window: Rc<Window>) {
    let runtime = window.comm.runtime;
    let (replies, refused, waiting) = Default::default();
    let mut server = Server { window, replies, refused, holders: 0, is_exclusive: false, waiting };
    server.window.is_served.set(true);
    runtime.spawn(async move {
        // No call could return this error, and origins would wait for ever.
        if let Err(error) = server.run().await {
            tutti_core::abort(error.code(), &format!("cannot serve a window: {}", error.message()));
        }
        server.window.is_served.set(false);
    });
}

async fn until(condition: impl Fn() -> bool) {
    poll_fn(|_| if condition() { Poll::Ready(()) } else { Poll::Pending }).await
}

impl Server {
    async fn run(&mut self) -> Result<()> {
        let (context, tag) = (self.window.comm.context(), Tag::Command as i32);
        let anyone = Envelope { peer: Peer::ANY, context, source: Envelope::ANY, tag };
        let mut command = vec![0; COMMAND_BYTES];
        loop {
            let origin = self.receive(anyone, Data::of(&mut command).buffer).await?;
            let (header, rest) = Header::decode(&command);
            match header.verb {
                Verb::Flush => self.confirm(origin),
                Verb::Lock { exclusive } => {
                    self.waiting.push_back((origin, exclusive));
                    self.grant();
                }
                Verb::Unlock => {
                    self.holders -= 1;
                    self.confirm(origin);
                    self.grant();
                }
                Verb::Stop => break,
                _ => self.access(origin, header, rest).await?,
            }
            while let Some(reply) = self.replies.front().filter(|reply| reply.is_done()) {
                reply.result(&self.window.comm)?;
                self.replies.pop_front();
            }
        }
        until(|| self.replies.iter().all(|reply| reply.is_done())).await;
        Ok(())
    }

    /// Returns the sender's rank.
    async fn receive(&self, from: Envelope, room: Buffer) -> Result<i32> {
        let transfer = Transfer::new(from, room, 0);
        // SAFETY: a task stays in place and is polled to its end, and so keeps the room.
        unsafe { transfer.receive(&self.window.comm) };
        until(|| transfer.is_done()).await;
        transfer.result(&self.window.comm).map(|()| transfer.receive_status().source)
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

    async fn access(&mut self, origin: i32, header: Header, mut rest: &[u8]) -> Result<()> {
        let Header { verb, runs, operand_len } = header;
        let sequel = self.window.comm.envelope_from(origin, Tag::Sequel as i32);
        let runs = decode_runs(&self.part(sequel, runs * RUN_BYTES, &mut rest).await?);
        let is_valid = runs.iter().all(|&run| self.window.exposes(run));
        let base = self.window.facts.base;
        // SAFETY: used for valid runs only, which the program keeps exposed during an epoch.
        let in_place = |run: Run| *unsafe { run.within(base) }.raw();
        if let (Verb::Put, &[run], true) = (verb, &runs[..], is_valid && operand_len > INLINE_BYTES)
        {
            return self.receive(sequel, in_place(run)).await.map(drop);
        }
        let operand = self.part(sequel, operand_len, &mut rest).await?;
        // SAFETY: the runs are valid, and the origin has sent the operand that they call for.
        let reply = unsafe {
            match (verb, &runs[..]) {
                (Verb::Put | Verb::Update { fetches: false, .. }, _) if !is_valid => {
                    self.refused.insert(origin);
                    None
                }
                _ if !is_valid => Some(Load::Own(Vec::new())),
                (Verb::Put, _) => {
                    scatter(base, &runs, &operand);
                    None
                }
                (Verb::Update { update, fetches }, _) => {
                    let old = fetches.then(|| Load::Own(gather(base, &runs)));
                    update.apply_to_runs(base, &runs, operand.as_ptr());
                    old
                }
                (_, &[run]) => {
                    Some(Load::Lent(Data { buffer: in_place(run), stride: 0, datatype: None }))
                }
                _ => Some(Load::Own(gather(base, &runs))),
            }
        };
        if let Some(load) = reply {
            self.reply(origin, Tag::Reply, load);
        }
        Ok(())
    }

    fn reply(&mut self, origin: i32, tag: Tag, load: Load) {
        self.replies.extend(Parcel::send(&self.window.comm, origin, tag, load));
    }

    fn confirm(&mut self, origin: i32) {
        let accepted = if self.refused.remove(&origin) { Vec::new() } else { vec![1] };
        self.reply(origin, Tag::Reply, Load::Own(accepted));
    }

    /// A shared lock passes exclusive ones that wait, since its holders may be waiting for it.
    fn grant(&mut self) {
        for (origin, exclusive) in std::mem::take(&mut self.waiting) {
            if self.holders == 0 || !(exclusive || self.is_exclusive) {
                (self.holders, self.is_exclusive) = (self.holders + 1, exclusive);
                self.reply(origin, Tag::Grant, Load::Own(Vec::new()));
            } else {
                self.waiting.push_back((origin, exclusive));
            }
        }
    }
}

impl Window {
    /// Origins check the bounds of every other kind of window themselves.
    fn exposes(&self, Run { mut at, len }: Run) -> bool {
        let (attached, end) = (self.attached.borrow(), at + len);
        while self.is_dynamic() && at < end {
            match attached.range(..=at).next_back() {
                Some((start, len)) if start + len > at => at = start + len,
                _ => return false,
            }
        }
        true
    }
}
