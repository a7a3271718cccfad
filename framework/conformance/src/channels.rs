//! The suite for a component of any kind that may be opened once for each channel. A thread on each
//! channel sends messages with the same envelopes, and makes collectives, all at once.

use crate::{Trial, sample};
use tutti_abi::raw::{Blocks, Buffer, Collective, RawCall};
use tutti_abi::{Outcome, Peer};
use tutti_core::lock::{self, Scope};
use tutti_core::{Contexts, Ledger, Mailbox, Members, Runtime, Team};

pub const CHANNELS: usize = 3;
const ROUNDS: usize = 120;
const LENGTHS: [usize; 6] = [1, 8, 300, 5000, 70_000, 600_000];
/// The context and the tag of the messages. The teams have the contexts before it.
const ADDRESS: (u32, i32) = (CHANNELS as u32, 0);

struct Checker<'a> {
    runtime: &'static Runtime,
    trial: &'a Trial,
    channel: usize,
    team: Team,
    mailbox: &'static Mailbox,
}

// SAFETY: a thread uses its checker only while it holds that channel, to which the team belongs.
unsafe impl Sync for Checker<'_> {}

pub fn check(runtime: &'static Runtime, trial: &Trial) {
    trial.step("opens once for each channel");
    let opened = runtime.channels().len();
    trial.require(opened == CHANNELS, || {
        format!("only {opened} of {CHANNELS} channels have opened")
    });
    trial.step("keeps channels apart while threads use them at the same time");
    let (rank, ranks) = (runtime.job().rank as usize, runtime.job().size as usize);
    let checkers = Vec::from_iter((0..CHANNELS).map(|channel| {
        let context = channel as u32;
        let ledger = Ledger::open(runtime, context, context..context + 1);
        ledger.bind_to(channel);
        let team = Team::new(ledger, Members::range(ranks), rank, Contexts::Same(context), 0);
        Checker { runtime, trial, channel, team, mailbox: Box::leak(Box::default()) }
    }));
    lock::released(|| {
        std::thread::scope(|scope| {
            for checker in &checkers {
                scope.spawn(|| (0..ROUNDS).for_each(|round| checker.play(round)));
            }
        })
    });
    trial.cover("threads", "several channels", true);
}

impl Checker<'_> {
    fn play(&self, round: usize) {
        let _held = lock::enter_channel(|_, _| Scope::Channel(self.channel));
        self.trial.awaiting(format_args!("round {round} on channel {}", self.channel));
        self.messages(round);
        self.broadcast(round);
    }

    /// What `rank` sends on this channel in that round.
    fn content(&self, rank: u32, round: usize) -> Vec<u8> {
        let seed =
            sample::mixed(((round * CHANNELS + self.channel) as u64) << 32 | u64::from(rank));
        let len = LENGTHS[(round + self.channel) % LENGTHS.len()];
        (0..len as u64).map(|at| (seed >> (at % 8 * 8)).wrapping_add(at / 8) as u8).collect()
    }

    /// To every rank, this one included.
    fn messages(&self, round: usize) {
        let (channel, job) = (&self.runtime.channels()[self.channel], self.runtime.job());
        for to in 0..job.size {
            let address = (ADDRESS.0, ADDRESS.1 + round as i32);
            self.mailbox.send(channel, Peer(to), address, self.content(job.rank, round));
        }
        let mut come = Vec::new();
        channel.wait_until(|| {
            let mail = self.mailbox.collect(channel, (ADDRESS.0, ADDRESS.1 + round as i32));
            come.extend(mail.into_iter().map(|(_, bytes)| bytes));
            come.len() >= job.size as usize
        });
        let mut sent = Vec::from_iter((0..job.size).map(|from| self.content(from, round)));
        sent.sort();
        come.sort();
        self.trial.require(come == sent, || {
            format!("channel {} got other bytes than were sent on it", self.channel)
        });
    }

    fn broadcast(&self, round: usize) {
        let job = self.runtime.job();
        let root = round as u32 % job.size;
        let mut bytes = self.content(job.rank, round);
        let blocks = Blocks::one(Buffer::contiguous(bytes.as_mut_ptr(), bytes.len()));
        // SAFETY: the buffer outlives the call.
        let outcome = unsafe {
            self.team.run(&mut RawCall { root, ..RawCall::new(Collective::BCAST, blocks, blocks) })
        };
        let is_right = outcome == Outcome::DONE && bytes == self.content(root, round);
        self.trial
            .require(is_right, || format!("a broadcast on channel {} went wrong", self.channel));
    }
}
