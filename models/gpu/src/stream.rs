//! Streams. Work runs only when something waits for it, or when the CPU could see it without asking:
//! then a thread runs it.

use crate::{Copy, Error, Gpu, Launch, PAUSE, Result, gpu, undefined};
use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread::Thread;

/// The handles up to this one stand for the default stream.
const LAST_DEFAULT: usize = 2;

pub enum Op {
    /// With the bytes of pageable memory, as they were at the call.
    Copy(Copy, Option<Vec<u8>>),
    Fill(usize, u8, usize),
    Launch(Launch),
    WriteWord(usize, u32),
    AwaitWord(usize, u32),
    /// Absent while it runs.
    HostFunction(Option<Box<dyn FnOnce()>>),
    /// Until another stream has come to a number.
    AwaitStream(usize, usize),
    Nothing,
}

/// Its key is its handle, or for a default stream its context's.
#[derive(Default)]
pub(crate) struct Stream {
    pub context: usize,
    /// Whether it takes turns with its context's default stream.
    is_blocking: bool,
    /// Each with its number.
    ops: VecDeque<(usize, Op)>,
    /// The number of the op for which it has last been found not ready.
    queried: usize,
}

thread_local!(static IS_IN_HOST_FUNCTION: Cell<bool> = const { Cell::new(false) });

pub fn is_in_host_function() -> bool {
    IS_IN_HOST_FUNCTION.get()
}

impl Op {
    fn is_seen_by_cpu(&self) -> bool {
        matches!(self, Self::WriteWord(..) | Self::HostFunction(_))
    }
}

impl Gpu {
    pub fn create_stream(&mut self, is_blocking: bool) -> Result<usize> {
        let (context, handle) = (self.context()?, self.next_number());
        self.streams.insert(handle, Stream { context, is_blocking, ..Stream::default() });
        Ok(handle)
    }

    pub fn destroy_stream(&mut self, stream: usize) -> Result<()> {
        self.drain(stream)?;
        self.streams.remove(&stream).map(drop).ok_or(Error::InvalidHandle)
    }

    pub fn context_of_stream(&self, stream: usize) -> Result<usize> {
        match self.streams.get(&stream) {
            _ if stream <= LAST_DEFAULT => self.context(),
            Some(found) => Ok(found.context),
            None => undefined("a stream is used that does not exist, or no longer does"),
        }
    }

    pub fn is_blocking(&mut self, stream: usize) -> Result<bool> {
        self.key_of(stream).map(|key| self.streams[&key].is_blocking)
    }

    /// Its key, if it is of the thread's context.
    pub(crate) fn key_of(&mut self, stream: usize) -> Result<usize> {
        let context = self.context()?;
        (self.context_of_stream(stream)? == context).then_some(()).ok_or(Error::InvalidHandle)?;
        self.streams.entry(context).or_insert(Stream {
            context,
            is_blocking: true,
            ..Stream::default()
        });
        Ok(if stream <= LAST_DEFAULT { context } else { stream })
    }

    fn ops_of(&mut self, key: usize) -> &mut VecDeque<(usize, Op)> {
        &mut self.streams.get_mut(&key).expect("it is live").ops
    }

    pub fn queue(&mut self, stream: usize, op: Op) -> Result<()> {
        let known = |address, len| self.memory.resolve(address, len)?.1.ok_or(Error::InvalidValue);
        match op {
            Op::Fill(address, _, len) => _ = known(address, len)?,
            Op::WriteWord(word, _) | Op::AwaitWord(word, _) => _ = known(word, 4)?,
            _ => {}
        }
        let (key, number, needs_thread) =
            (self.key_of(stream)?, self.next_number(), op.is_seen_by_cpu());
        self.ops_of(key).push_back((number, op));
        let busy = self.streams.values().filter(|it| !it.ops.is_empty()).count();
        self.control.most_busy_streams = self.control.most_busy_streams.max(busy);
        if needs_thread {
            static THREAD: OnceLock<Thread> = OnceLock::new();
            let start = || {
                tutti_quiet_thread::spawn_unlisted("gpu-model", run_ahead).expect("a thread starts")
            };
            THREAD.get_or_init(|| start().thread().clone()).unpark();
        }
        Ok(())
    }

    /// Runs a stream's ops up to that number, or is [`Error::Blocked`].
    pub(crate) fn advance(&mut self, key: usize, last: usize) -> Result<()> {
        while let Some(&(number, _)) =
            self.streams.get(&key).and_then(|it| it.ops.front()).filter(|it| it.0 <= last)
        {
            self.await_turn(key, number)?;
            let (_, op) = self.ops_of(key).pop_front().expect("it has one");
            if let Err(blocked) = self.run(&op) {
                self.ops_of(key).push_front((number, op));
                return Err(blocked);
            }
        }
        Ok(())
    }

    /// Runs the earlier work of the streams that take turns with this one.
    fn await_turn(&mut self, key: usize, number: usize) -> Result<()> {
        let Stream { context, is_blocking, .. } = self.streams[&key];
        let takes_turns = |other: usize, it: &Stream| {
            is_blocking
                && it.is_blocking
                && it.context == context
                && (key == context) != (other == context)
        };
        let others =
            self.streams.iter().filter(|&(&other, it)| takes_turns(other, it)).map(|it| *it.0);
        Vec::from_iter(others).into_iter().try_for_each(|other| self.advance(other, number))
    }

    fn run(&mut self, op: &Op) -> Result<()> {
        // SAFETY: each address is resolved first.
        unsafe {
            let word = |address| AtomicU32::from_ptr(self.view(address, 4).0.cast());
            match *op {
                Op::Copy(copy, ref staged) => self.make_copy(copy, staged.as_deref()),
                Op::Fill(address, byte, len) => self.view(address, len).0.write_bytes(byte, len),
                Op::Launch(ref launch) => self.run_kernel(launch),
                Op::WriteWord(address, value) => word(address).store(value, SeqCst),
                Op::AwaitWord(address, value) if word(address).load(SeqCst) != value => {
                    return Err(Error::Blocked);
                }
                Op::HostFunction(_) => return Err(Error::Blocked),
                Op::AwaitStream(other, number) => self.advance(other, number)?,
                Op::AwaitWord(..) | Op::Nothing => {}
            }
        }
        Ok(())
    }

    /// Waiting for the default stream is waiting for all that take turns with it.
    pub fn drain(&mut self, stream: usize) -> Result<()> {
        let (key, number) = (self.key_of(stream)?, self.next_number());
        if !matches!(self.ops_of(key).back(), Some((_, Op::Nothing))) {
            self.ops_of(key).push_back((number, Op::Nothing));
        }
        self.advance(key, usize::MAX)
    }

    pub fn drain_context(&mut self, context: usize) -> Result<()> {
        let keys = self.streams.iter().filter(|it| it.1.context == context).map(|it| *it.0);
        Vec::from_iter(keys).into_iter().try_for_each(|key| self.advance(key, usize::MAX))
    }

    /// Work is never ready the first time that it is asked about.
    pub(crate) fn query(&mut self, key: usize, last: usize) -> Result<()> {
        let Some(stream) = self.streams.get_mut(&key) else { return Ok(()) };
        let Some(&(newest, _)) = stream.ops.iter().rfind(|it| it.0 <= last) else { return Ok(()) };
        if stream.queried < newest {
            stream.queried = newest;
            return Err(Error::NotReady);
        }
        self.advance(key, last).map_err(|_| Error::NotReady)
    }

    pub fn query_stream(&mut self, stream: usize) -> Result<()> {
        let key = self.key_of(stream)?;
        self.query(key, usize::MAX)
    }

    fn host_function_due(&mut self, key: usize) -> Option<Box<dyn FnOnce()>> {
        let number = self.streams.get(&key)?.ops.front()?.0;
        self.await_turn(key, number).ok()?;
        match self.ops_of(key).front_mut()? {
            (_, Op::HostFunction(function)) => function.take(),
            _ => None,
        }
    }
}

/// Host functions run here, one at a time.
fn run_ahead() {
    loop {
        let mut locked = gpu();
        let last_seen = |(&key, it): (&usize, &Stream)| {
            Some((key, it.ops.iter().rfind(|it| it.1.is_seen_by_cpu())?.0))
        };
        let mut blocked = Vec::from_iter(locked.streams.iter().filter_map(last_seen));
        blocked.retain(|&(key, last)| locked.advance(key, last).is_err());
        let due = blocked.iter().find_map(|&(key, _)| Some((key, locked.host_function_due(key)?)));
        drop(locked);
        match due {
            Some((key, function)) => {
                IS_IN_HOST_FUNCTION.set(true);
                function();
                IS_IN_HOST_FUNCTION.set(false);
                gpu().ops_of(key).pop_front();
            }
            None if blocked.is_empty() => std::thread::park(),
            None => std::thread::sleep(PAUSE),
        }
    }
}
