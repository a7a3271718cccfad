//! The executor: one thread, which owns every team's verbs objects and sleeps on their completion
//! events. It never enters the core.

use crate::counters::Tally;
use crate::engine::{Engine, Failure};
use crate::mesh::{Mesh, QpAddress};
use crate::params::Params;
use crate::reply::{Bell, Ending, Reply};
use crate::request::Request;
use crate::schedule::Schedule;
use crate::software::Software;
use rustix::event::{PollFd, PollFlags, poll};
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;
use tutti_verbs::Port;

pub type Answer<T> = Sender<Result<T, Failure>>;

/// What to do for a team. Requests may come at any time, and are held until it is settled.
pub enum Order {
    Prepare {
        rank: usize,
        size: usize,
        answer: Answer<Vec<QpAddress>>,
    },
    Connect {
        addresses: Vec<QpAddress>,
        answer: Answer<()>,
    },
    TestPaths(Answer<()>),
    Settle {
        agreed: bool,
    },
    Run(Request, Reply),
    /// Forget it, once its sends have arrived.
    Close,
}

enum Message {
    ForTeam(u64, Order),
    /// See [`tutti_abi::bcol::Bcol::activity`].
    Activity(Sender<u64>),
    Stop,
}

/// The program's end of the executor.
pub struct Executor {
    orders: Sender<Message>,
    bell: Arc<Bell>,
    thread: Option<JoinHandle<()>>,
}

impl Executor {
    pub fn start(params: Params, tally: Arc<Tally>) -> io::Result<Self> {
        let ((orders, inbox), bell) = (channel(), Bell::new()?);
        let own_bell = bell.clone();
        let serve = move || {
            let mut worker =
                Worker { teams: BTreeMap::new(), port: None, activity: 0, params, tally };
            // Callers would wait for ever for a thread that had gone.
            if catch_unwind(AssertUnwindSafe(|| worker.serve(&inbox, &own_bell))).is_err() {
                std::process::abort();
            }
        };
        let thread = tutti_quiet_thread::spawn("tutti-offload", serve)?;
        Ok(Self { orders, bell, thread: Some(thread) })
    }

    pub fn order(&self, team: u64, order: Order) {
        self.send(Message::ForTeam(team, order));
    }

    /// Gives an order that needs no other rank, and waits for the answer.
    pub fn ask<T>(&self, team: u64, order: impl FnOnce(Answer<T>) -> Order) -> Result<T, Failure> {
        let (answer, answered) = channel();
        self.order(team, order(answer));
        answered.recv().expect("the executor answers")
    }

    pub fn activity(&self) -> u64 {
        let (answer, answered) = channel();
        self.send(Message::Activity(answer));
        answered.recv().expect("the executor answers")
    }

    fn send(&self, message: Message) {
        self.bell.ring();
        self.orders.send(message).expect("the executor runs until it is dropped");
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        self.send(Message::Stop);
        self.thread.take().map(JoinHandle::join);
    }
}

struct Worker {
    teams: BTreeMap<u64, Team>,
    port: Option<Result<Port, Failure>>,
    activity: u64,
    params: Params,
    tally: Arc<Tally>,
}

struct Team {
    state: State,
    schedule: Schedule,
    is_closed: bool,
}

enum State {
    New,
    Prepared(Mesh),
    Running(Software),
    /// How every request ends from now on.
    Over(Ending),
}

impl Worker {
    fn serve(&mut self, inbox: &Receiver<Message>, bell: &Bell) {
        let mut is_armed = false;
        loop {
            let mut active = false;
            for message in inbox.try_iter() {
                bell.answer();
                match message {
                    Message::ForTeam(team, order) => self.obey(team, order),
                    Message::Activity(answer) => _ = answer.send(self.activity()),
                    Message::Stop => return,
                }
                active = true;
            }
            active |= self.advance();
            self.teams.retain(|_, team| !(team.is_closed && team.schedule.is_idle()));
            if !active && is_armed {
                self.sleep(bell);
            } else if !active {
                self.teams.values_mut().for_each(Team::arm);
            }
            is_armed = !active && !is_armed;
        }
    }

    fn advance(&mut self) -> bool {
        let active = self.teams.values_mut().fold(false, |any, team| team.advance() | any);
        self.activity += u64::from(active);
        active
    }

    fn activity(&mut self) -> u64 {
        self.advance();
        let mut engines = self.teams.values().filter_map(Team::busy_engine);
        self.activity += u64::from(engines.any(Engine::is_sending));
        self.activity
    }

    fn sleep(&self, bell: &Bell) {
        let engines = self.teams.values().filter_map(Team::busy_engine);
        let descriptors = engines.map(Engine::descriptor).chain([bell.as_fd()]);
        let mut entries: Vec<_> =
            descriptors.map(|each| PollFd::from_borrowed_fd(each, PollFlags::IN)).collect();
        self.tally.sleeps.add((entries.len() > 1).into());
        // To wake early does no harm.
        let _ = poll(&mut entries, None);
    }

    fn obey(&mut self, team: u64, order: Order) {
        let Self { teams, port, params, tally, .. } = self;
        let team = teams.entry(team).or_insert_with(|| Team {
            state: State::New,
            schedule: Schedule::new(params, tally.clone()),
            is_closed: false,
        });
        match order {
            Order::Prepare { rank, size, answer } => {
                let port = port.get_or_insert_with(|| crate::port::find(params)).clone();
                let mesh = port.and_then(|port| Mesh::new(&port, params, rank, size));
                let _ = answer.send(mesh.map(|mesh| {
                    let addresses = mesh.addresses();
                    team.state = State::Prepared(mesh);
                    addresses
                }));
            }
            Order::Connect { addresses, answer } => {
                let State::Prepared(mesh) = &team.state else { unreachable!("it was prepared") };
                let _ = answer.send(mesh.connect(params, &addresses));
            }
            Order::TestPaths(answer) => {
                let State::Prepared(mesh) = &mut team.state else {
                    unreachable!("it was prepared")
                };
                let _ = answer.send(mesh.test_paths(params.path_timeout));
            }
            Order::Settle { agreed } => {
                if let State::Prepared(mesh) =
                    std::mem::replace(&mut team.state, State::Over(Ending::Declined))
                    && agreed
                {
                    team.state = State::Running(Software::new(mesh, tally.clone()));
                    tally.teams.add(1);
                }
            }
            Order::Run(request, reply) => team.schedule.add(request, reply),
            Order::Close => team.is_closed = true,
        }
    }
}

impl Team {
    /// Messages for an idle team stay in its completion queue, which has room for them all.
    fn busy_engine(&self) -> Option<&Software> {
        match &self.state {
            State::Running(engine) if !self.schedule.is_idle() => Some(engine),
            _ => None,
        }
    }

    fn advance(&mut self) -> bool {
        match &mut self.state {
            State::Running(engine) if !self.schedule.is_idle() => {
                self.schedule.advance(engine).unwrap_or_else(|failure| {
                    self.fail(failure);
                    true
                })
            }
            State::Over(ending) => self.schedule.end_all(ending),
            _ => false,
        }
    }

    fn arm(&mut self) {
        if let Some(Err(failure)) = self.busy_engine().map(Engine::arm) {
            self.fail(failure);
        }
    }

    fn fail(&mut self, failure: Failure) {
        let ending = Ending::Failed(failure.clone());
        self.state = State::Over(ending.clone());
        // The send of a call that has returned: a peer may wait for it, and no caller can say why.
        if !self.schedule.end_all(&ending) {
            let _ = writeln!(io::stderr(), "tutti: bcol iboffload: {failure}");
        }
    }
}
