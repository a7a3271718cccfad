//! The launcher's side of the start-up protocol, on one host. A rank is known by its *local rank*, which is
//! its place in the plan.

use super::obituaries::Obituaries;
use super::pmi1;
use super::round::Round;
use crate::diagnosis::{Frame, Maps};
use crate::messages::{Key, Protocol, Report};
use crate::orders::Plan;
use crate::poller::{Poller, Ready};
use crate::verdict::Verdict;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::Pid;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use tutti_launch_protocol::diagnosis::StatusReport;
use tutti_launch_protocol::{Link, Listener, Reply, Request, VERSION};

/// What the agent must act on.
pub enum Event {
    /// The rank waits for [`Server::release_aborts`].
    Aborted(Option<usize>, Verdict),
    /// The rank's connection closed before it finalised.
    Lost(usize),
    Told(usize, Box<StatusReport<Frame>>),
    /// Each rank has asked to join for the first time.
    AllHaveCome,
    Report(Report),
}

pub struct Server<'a> {
    plan: &'a Plan,
    listener: Listener,
    clients: Vec<Client>,
    members: Vec<Member>,
    rounds: Vec<Round>,
    obituaries: Obituaries,
    /// Holds the plan's mapping, once a rank has asked.
    mapping: Option<File>,
    events: Vec<Event>,
    /// Whether ranks that ask to join wait for [`Self::release_ranks`].
    pub holds_ranks: bool,
    /// How many have not yet asked.
    absent: usize,
}

struct Client {
    wire: Wire,
    /// From `Join` to `Finalize`.
    local_rank: Option<usize>,
    awaits: Option<Awaited>,
    is_gone: bool,
}

enum Wire {
    Native(Link, Option<Pid>),
    Pmi1(pmi1::Socket),
}

#[derive(PartialEq)]
enum Awaited {
    Fence { round: usize },
    Value { round: usize, key: Key },
    Abort,
    Release { local_rank: usize },
}

#[derive(Clone, Default)]
struct Member {
    has_come: bool,
    rounds_joined: usize,
    in_mpi: bool,
    /// It is between sessions, and may exit.
    is_paused: bool,
    /// The one that joined last, which may be behind a wrapper.
    process: Option<Pid>,
}

impl<'a> Server<'a> {
    pub fn new(plan: &'a Plan) -> io::Result<Self> {
        Ok(Self {
            plan,
            listener: Listener::new()?,
            clients: Vec::new(),
            members: vec![Member::default(); plan.ranks.len()],
            rounds: Vec::new(),
            obituaries: Obituaries::default(),
            mapping: None,
            events: Vec::new(),
            holds_ranks: false,
            absent: plan.ranks.len(),
        })
    }

    pub fn socket_name(&self) -> &str {
        self.listener.name()
    }

    /// The rank's `PMI_FD`.
    pub fn open_pmi1(&mut self, local_rank: usize) -> io::Result<OwnedFd> {
        let (socket, theirs) = pmi1::Socket::new(local_rank)?;
        self.add(Wire::Pmi1(socket));
        Ok(theirs)
    }

    fn add(&mut self, wire: Wire) {
        self.clients.push(Client { wire, local_rank: None, awaits: None, is_gone: false });
    }

    /// Whether the rank is between `MPI_Init` and `MPI_Finalize`, or has a session.
    pub fn is_in_mpi(&self, local_rank: usize) -> bool {
        self.members[local_rank].in_mpi && !self.members[local_rank].is_paused
    }

    /// Whether a process that has outlived the rank may yet finalise for it, as Tutti's own `pmi1`
    /// client has its guard do.
    pub fn may_finalize_late(&self, local_rank: usize) -> bool {
        self.clients
            .iter()
            .any(|it| it.local_rank == Some(local_rank) && matches!(it.wire, Wire::Pmi1(_)))
    }

    pub fn rounds_joined(&self, local_rank: usize) -> usize {
        self.members[local_rank].rounds_joined
    }

    pub fn has_finalized(&self, local_rank: usize) -> bool {
        self.members[local_rank].rounds_joined > 0 && !self.is_in_mpi(local_rank)
    }

    /// The process that has joined for each local rank. It may have ended since.
    pub fn processes(&self) -> impl Iterator<Item = (Pid, usize)> {
        self.members
            .iter()
            .enumerate()
            .filter_map(|(local_rank, it)| Some((it.process?, local_rank)))
    }

    /// Tells the others of a rank's death, if the job is to go on without it, and says whether it is.
    pub fn survive(&mut self, local_rank: usize) -> bool {
        let rank = self.plan.ranks[local_rank].rank;
        if self.obituaries.announce(rank) && self.plan.hosts > 1 {
            self.events.push(Event::Report(Report::Died(rank as u32)));
            let number = self.members[local_rank].rounds_joined - 1;
            self.rounds[number].fencing.remove(&local_rank);
            self.rounds[number].dead += 1;
            self.fence_if_all_wait(number);
        }
        self.obituaries.includes(rank)
    }

    pub fn hear_of_deaths(&mut self, ranks: &[u32]) {
        self.obituaries.pass_on(ranks);
    }

    /// What has happened since [`Self::serve`].
    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    fn fence_if_all_wait(&mut self, number: usize) {
        let round = &mut self.rounds[number];
        if round.fencing.is_empty() || round.fencing.len() + round.dead < self.members.len() {
            return;
        }
        let values = round.enter_fence();
        match self.plan.hosts {
            1 => self.leave_fence(number),
            _ => self.events.push(Event::Report(Report::Fencing { round: number, values })),
        }
    }

    pub fn leave_fence(&mut self, round: usize) {
        self.answer(&Awaited::Fence { round }, &Reply::Done);
    }

    pub fn learn(&mut self, round: usize, key: Key, value: Option<Vec<u8>>) {
        let reply = reply_with(&key, value.as_ref());
        self.rounds[round].learn(key.clone(), value);
        self.answer(&Awaited::Value { round, key }, &reply);
    }

    /// A rank that aborts stays until the supervisor knows, so that the peers who miss it are never
    /// taken for the cause.
    pub fn release_aborts(&mut self) {
        self.answer(&Awaited::Abort, &Reply::Done);
    }

    pub fn release_ranks(&mut self) -> io::Result<()> {
        self.holds_ranks = false;
        for index in 0..self.clients.len() {
            if let Some(Awaited::Release { local_rank }) = self.clients[index].awaits {
                self.clients[index].awaits = None;
                self.join(index, VERSION, self.plan.ranks[local_rank].rank as u32)?;
            }
        }
        Ok(())
    }

    fn answer(&mut self, awaited: &Awaited, reply: &Reply) {
        for client in &mut self.clients {
            if client.awaits.take_if(|it| it == awaited).is_some() {
                client.reply(reply);
            }
        }
    }

    pub fn watch<'s>(&'s self, poller: &mut Poller<'s>) {
        poller.read(&self.listener);
        self.clients.iter().for_each(|client| poller.read(&client.wire));
    }

    /// Deals with all that has come from the clients that are `ready`, or else from any.
    pub fn serve(&mut self, ready: Option<&Ready>) -> io::Result<Vec<Event>> {
        let known = self.clients.len();
        if ready.is_none_or(|ready| ready.has(&self.listener)) {
            while let Some(link) = self.listener.accept()? {
                let process = link.process();
                self.add(Wire::Native(link, process));
            }
        }
        for index in 0..self.clients.len() {
            if index >= known || ready.is_none_or(|ready| ready.has(&self.clients[index].wire)) {
                self.listen(index)?;
            }
        }
        self.clients.retain(|client| !client.is_gone);
        // A death explains an abort that comes with it, so it is reported first.
        self.events.sort_by_key(|event| !matches!(event, Event::Lost(_)));
        Ok(self.take_events())
    }

    fn listen(&mut self, index: usize) -> io::Result<()> {
        loop {
            let client = &mut self.clients[index];
            let request = match &mut client.wire {
                Wire::Native(link, _) => link.receive().map(|(request, _)| request),
                Wire::Pmi1(socket) => socket.receive(self.plan),
            };
            match (request, client.local_rank) {
                (Ok(request), _) => self.handle(index, request)?,
                (Err(why), _) if why.kind() == io::ErrorKind::WouldBlock => return Ok(()),
                (Err(_), local_rank) => {
                    client.is_gone = true;
                    match local_rank {
                        Some(local_rank) if self.members[local_rank].is_paused => {
                            self.members[local_rank].in_mpi = false
                        }
                        local_rank => self.events.extend(local_rank.map(Event::Lost)),
                    }
                    return Ok(());
                }
            }
        }
    }

    fn handle(&mut self, index: usize, request: Request) -> io::Result<()> {
        let client = &mut self.clients[index];
        let is_pmi1 = matches!(client.wire, Wire::Pmi1(_));
        match (request, client.local_rank) {
            (Request::Tell(status_report), _) => self.hear(index, status_report),
            (Request::Abort { status, message }, local_rank) if local_rank.is_some() || is_pmi1 => {
                client.awaits = Some(Awaited::Abort);
                self.events.push(Event::Aborted(local_rank, Verdict::aborted(status, message)));
            }
            (Request::Join { version, rank }, None) => return self.join(index, version, rank),
            // Intel MPI opens the conversation more than once.
            (Request::Join { .. }, Some(_)) if is_pmi1 => client.reply(&Reply::Done),
            (Request::MayRunAlone { rank }, None) => {
                let is_taken =
                    self.plan.local_rank_of(rank).is_some_and(|it| self.members[it].in_mpi);
                let refusal = Reply::Refused("the other ranks would wait for it".into());
                client.reply(if is_taken || self.plan.size == 1 {
                    &Reply::Alone
                } else {
                    &refusal
                });
            }
            (request, Some(local_rank)) if client.awaits.is_none() => {
                return self.serve_member(index, local_rank, request);
            }
            _ => client.reply(&out_of_turn()),
        }
        Ok(())
    }

    fn serve_member(
        &mut self,
        index: usize,
        local_rank: usize,
        request: Request,
    ) -> io::Result<()> {
        let (client, plan) = (&mut self.clients[index], self.plan);
        let number = self.members[local_rank].rounds_joined - 1;
        let (round, is_native) =
            (&mut self.rounds[number], matches!(client.wire, Wire::Native(..)));
        match request {
            Request::Put { key, value } => {
                round.put((is_native.then_some(plan.ranks[local_rank].rank as u32), key), value);
                client.reply(&Reply::Done);
            }
            Request::Get { rank, key } => {
                let key = (is_native.then_some(rank), key);
                if let Some(value) = round.get(&key).or((plan.hosts == 1).then_some(None)) {
                    client.reply(&reply_with(&key, value));
                    return Ok(());
                }
                if round.ask_for(&key) {
                    self.events
                        .push(Event::Report(Report::Fetch { round: number, key: key.clone() }));
                }
                client.awaits = Some(Awaited::Value { round: number, key });
            }
            Request::Fence => {
                client.awaits = Some(Awaited::Fence { round: number });
                round.fencing.insert(local_rank);
                self.fence_if_all_wait(number);
            }
            Request::Hosts => {
                if self.mapping.is_none() {
                    let mut file = File::from(memfd_create("tutti-hosts", MemfdFlags::CLOEXEC)?);
                    file.write_all(plan.mapping.as_bytes())?;
                    self.mapping = Some(file);
                }
                client.send(&Reply::Done, self.mapping.as_ref().map(AsFd::as_fd))?;
            }
            Request::Deaths => {
                let deaths = self.obituaries.subscribe(plan.ranks[local_rank].rank)?;
                client.send(&Reply::Done, Some(deaths.as_fd()))?;
                if self.obituaries.subscribers == plan.ranks.len() {
                    let ranks = plan.ranks.iter().map(|it| it.rank as u32).collect();
                    self.events.push(Event::Report(Report::Tolerant(ranks)));
                }
            }
            Request::Pause(paused) => {
                self.members[local_rank].is_paused = paused;
                client.reply(&Reply::Done);
            }
            Request::Finalize => {
                (client.local_rank, self.members[local_rank].in_mpi) = (None, false);
                client.reply(&Reply::Done);
            }
            _ => client.reply(&out_of_turn()),
        }
        Ok(())
    }

    /// A program that a rank has started knows the socket too, and is not listened to.
    fn hear(&mut self, index: usize, status_report: StatusReport<u64>) {
        let needs_answer = status_report.needs_answer();
        if let Wire::Native(_, Some(process)) = self.clients[index].wire
            && let Some(local_rank) =
                self.members.iter().position(|it| it.in_mpi && it.process == Some(process))
        {
            let mut maps = Maps::of(process);
            self.events.push(Event::Told(
                local_rank,
                status_report.located(|address| maps.find(address)).into(),
            ));
        }
        if needs_answer {
            self.clients[index].reply(&Reply::Done);
        }
    }

    fn join(&mut self, index: usize, version: u32, rank: u32) -> io::Result<()> {
        let (client, plan) = (&mut self.clients[index], self.plan);
        let local_rank = match plan.local_rank_of(rank) {
            _ if version != VERSION => Err(Reply::Refused(
                "mpiexec and the MPI library are of different versions of Tutti; use one tree"
                    .into(),
            )),
            None => Err(Reply::Refused(format!("this host has no rank {rank}"))),
            Some(local_rank) if self.members[local_rank].in_mpi => Err(Reply::Alone),
            Some(local_rank) => Ok(local_rank),
        };
        let Ok(local_rank) = local_rank.inspect_err(|reply| client.reply(reply)) else {
            return Ok(());
        };
        let (protocol, process) = match client.wire {
            Wire::Native(_, process) => (Protocol::Native, process),
            Wire::Pmi1(_) => (Protocol::Pmi1, None),
        };
        let member = &mut self.members[local_rank];
        member.process = process;
        if !std::mem::replace(&mut member.has_come, true) {
            self.absent -= 1;
            self.events.extend((self.absent == 0).then_some(Event::AllHaveCome));
        }
        if self.holds_ranks {
            client.awaits = Some(Awaited::Release { local_rank });
            return Ok(());
        }
        let number = member.rounds_joined;
        (member.rounds_joined, member.in_mpi, member.is_paused) = (number + 1, true, false);
        if number == self.rounds.len() {
            self.rounds.push(Round::new(match plan.memory.as_ref().filter(|_| number == 0) {
                Some(inherited) => inherited.try_clone()?,
                None => memfd_create("tutti", MemfdFlags::CLOEXEC)?,
            }));
        }
        let round = &mut self.rounds[number];
        if !round.protocols.contains(&protocol) {
            round.protocols.push(protocol);
            let joined = Report::Joined { round: number, rank: rank as usize, protocol };
            self.events.push(Event::Report(joined));
        }
        client.local_rank = Some(local_rank);
        let welcome = Reply::Welcome {
            size: plan.size as u32,
            program: plan.ranks[local_rank].program as u32,
            universe: plan.universe as u32,
            hosts: plan.hosts as u32,
        };
        client.send(&welcome, round.memory.as_ref().map(AsFd::as_fd))?;
        round.joined += 1;
        round.memory.take_if(|_| round.joined == plan.ranks.len());
        Ok(())
    }
}

impl Client {
    /// A client that cannot be answered is gone, as the next poll will show.
    fn reply(&mut self, reply: &Reply) {
        let _ = self.send(reply, None);
    }

    fn send(&mut self, reply: &Reply, file: Option<BorrowedFd<'_>>) -> io::Result<()> {
        match &mut self.wire {
            Wire::Native(link, _) => match link.send(reply, file) {
                Err(why) if why.kind() != io::ErrorKind::BrokenPipe => return Err(why),
                _ => {}
            },
            Wire::Pmi1(socket) => socket.reply(reply),
        }
        Ok(())
    }
}

impl AsFd for Wire {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Native(link, _) => link.as_fd(),
            Self::Pmi1(socket) => socket.as_fd(),
        }
    }
}

fn reply_with((owner, key): &Key, value: Option<&Vec<u8>>) -> Reply {
    let absent = || format!("rank {} has put nothing under {key}", owner.unwrap_or(0));
    value.cloned().map_or_else(|| Reply::Refused(absent()), Reply::Value)
}

fn out_of_turn() -> Reply {
    Reply::Refused("mpiexec got a request out of turn".into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::orders::RankOrders;
    use rustix::fs::{OFlags, fcntl_setfl};

    /// Has the server deal with `request`. Returns the reply, if there is one yet, and the reports.
    fn ask(server: &mut Server<'_>, link: &Link, request: Request) -> (Option<Reply>, Vec<Report>) {
        link.send(&request, None).unwrap();
        let report = |event| if let Event::Report(report) = event { Some(report) } else { None };
        let reports = server.serve(None).unwrap().into_iter().filter_map(report).collect();
        (link.receive().ok().map(|(reply, _)| reply), reports)
    }

    #[test]
    fn values_cross_a_fence_that_waits_for_all_and_are_fetched_once_for_a_host() {
        let ranks = [1, 3].map(|rank| RankOrders { rank, program: 0, cpus: None }).into();
        let plan = Plan { ranks, size: 4, hosts: 2, universe: 4, ..Plan::default() };
        let server = &mut Server::new(&plan).unwrap();
        let links = [1, 3].map(|rank| (rank, Link::connect(server.socket_name()).unwrap()));
        for (rank, link) in &links {
            fcntl_setfl(link, OFlags::NONBLOCK).unwrap();
            let join = |version, rank| Request::Join { version, rank };
            for request in [Request::Fence, join(VERSION + 1, *rank), join(VERSION, 2)] {
                assert!(matches!(ask(server, link, request).0, Some(Reply::Refused(_))));
            }
            let welcome = Reply::Welcome { size: 4, program: 0, universe: 4, hosts: 2 };
            assert_eq!(ask(server, link, join(VERSION, *rank)).0, Some(welcome));
        }
        let [(_, first), (_, second)] = &links;
        let all_get = |reply: Reply| {
            [first, second].iter().all(|it| it.receive::<Reply>().unwrap().0 == reply)
        };
        let put = Request::Put { key: "address".into(), value: vec![7; 4000] };
        assert_eq!(ask(server, first, put).0, Some(Reply::Done));
        assert!(
            matches!(ask(server, first, Request::Fence), (None, reports) if reports.is_empty())
        );
        let (reply, reports) = ask(server, second, Request::Fence);
        assert!(
            reply.is_none()
                && matches!(&reports[..], [Report::Fencing { values, .. }] if values.len() == 1)
        );
        server.leave_fence(0);
        assert!(all_get(Reply::Done));

        let get = |rank| Request::Get { rank, key: "address".into() };
        assert_eq!(ask(server, second, get(1)).0, Some(Reply::Value(vec![7; 4000])));
        let fetches = [first, second].map(|link| ask(server, link, get(0)).1.len());
        server.learn(0, (Some(0), "address".into()), Some(vec![9]));
        assert!(fetches == [1, 0] && all_get(Reply::Value(vec![9])));
        assert_eq!(ask(server, first, get(0)).0, Some(Reply::Value(vec![9])));
    }
}
