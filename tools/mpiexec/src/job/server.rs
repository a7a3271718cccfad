//! The launcher's side of the start-up protocol.

use super::obituaries::Obituaries;
use super::verdict::Verdict;
use crate::diagnosis::{Frame, Maps};
use crate::orders::Plan;
use rustix::fs::{MemfdFlags, memfd_create};
use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use tutti_launch_protocol::diagnosis::Tidings;
use tutti_launch_protocol::{Link, Listener, Reply, Request, VERSION};

/// What the supervisor must act on.
pub enum Event {
    /// The first rank of a round has joined, and will wait for all the others.
    RoundBegan,
    Aborted(usize, Verdict),
    /// The rank's connection closed before it finalised.
    Lost(usize),
    Told(usize, Box<Tidings<Frame>>),
}

pub struct Server<'a> {
    plan: &'a Plan,
    listener: Listener,
    clients: Vec<Client>,
    members: Vec<Member>,
    /// A wrapper script may run one MPI program after another. Each is a round, and so are
    /// the sessions that follow an `MPI_Finalize`.
    rounds: Vec<Round>,
    obituaries: Obituaries,
}

struct Client {
    link: Link,
    process: Option<rustix::process::Pid>,
    /// From `Join` to `Finalize`.
    rank: Option<usize>,
    is_fencing: bool,
    is_gone: bool,
}

#[derive(Clone, Default)]
struct Member {
    rounds_joined: usize,
    in_mpi: bool,
    /// It is between sessions, and may exit.
    is_paused: bool,
}

struct Round {
    /// Let go once all have it, so that it is freed when they end.
    memory: Option<OwnedFd>,
    joined: usize,
    fencing: usize,
    values: HashMap<(usize, String), Vec<u8>>,
}

impl<'a> Server<'a> {
    pub fn new(plan: &'a Plan) -> io::Result<Self> {
        let members = vec![Member::default(); plan.ranks.len()];
        Ok(Self {
            plan,
            listener: Listener::new()?,
            clients: Vec::new(),
            members,
            rounds: Vec::new(),
            obituaries: Obituaries::default(),
        })
    }

    pub fn socket_name(&self) -> &str {
        self.listener.name()
    }

    /// Whether the rank is between `MPI_Init` and `MPI_Finalize`, or has a session.
    pub fn is_in_mpi(&self, rank: usize) -> bool {
        self.members[rank].in_mpi && !self.members[rank].is_paused
    }

    pub fn rounds_joined(&self, rank: usize) -> usize {
        self.members[rank].rounds_joined
    }

    pub fn has_finalized(&self, rank: usize) -> bool {
        self.members[rank].rounds_joined > 0 && !self.is_in_mpi(rank)
    }

    /// Whether others have called `MPI_Init` and the rank has not.
    pub fn is_awaited(&self, rank: usize) -> bool {
        self.members[rank].rounds_joined < self.rounds.len()
    }

    /// Tells the others of a rank's death, if the job is to go on without it, and says whether it is.
    pub fn survive(&mut self, rank: usize) -> bool {
        self.obituaries.announce(rank)
    }

    /// What to poll for reading.
    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.clients.iter().map(|client| client.link.as_fd()).chain([self.listener.as_fd()])
    }

    /// `ready` says which of [`Self::descriptors`] can be read.
    pub fn serve(&mut self, ready: &[bool]) -> io::Result<Vec<Event>> {
        let mut events = Vec::new();
        let listener = self.clients.len();
        for index in (0..listener).filter(|&index| ready[index]) {
            match self.clients[index].link.receive() {
                Ok((request, _)) => events.extend(self.handle(index, request)?),
                Err(why) if why.kind() == io::ErrorKind::WouldBlock => {}
                Err(_) => {
                    self.clients[index].is_gone = true;
                    match self.clients[index].rank {
                        Some(rank) if self.members[rank].is_paused => {
                            self.members[rank].in_mpi = false
                        }
                        rank => events.extend(rank.map(Event::Lost)),
                    }
                }
            }
        }
        self.clients.retain(|client| !client.is_gone);
        // A death explains an abort that comes with it, so it is reported first.
        events.sort_by_key(|event| !matches!(event, Event::Lost(_)));
        while let Some(link) =
            ready[listener].then(|| self.listener.accept()).transpose()?.flatten()
        {
            let process = link.process().ok();
            self.clients.push(Client {
                link,
                process,
                rank: None,
                is_fencing: false,
                is_gone: false,
            });
        }
        Ok(events)
    }

    fn handle(&mut self, index: usize, request: Request) -> io::Result<Option<Event>> {
        if let Request::Tell(tidings) = request {
            return Ok(self.hear(index, tidings));
        }
        let client = &mut self.clients[index];
        let Some(rank) = client.rank.filter(|_| !client.is_fencing) else {
            if let (None, Request::Join { version, rank }) = (client.rank, request) {
                return self.join(index, version, rank as usize);
            }
            client.reply(&out_of_turn());
            return Ok(None);
        };
        let round = &mut self.rounds[self.members[rank].rounds_joined - 1];
        match request {
            Request::Join { .. } | Request::Tell(_) => client.reply(&out_of_turn()),
            Request::Put { key, value } => {
                round.values.insert((rank, key), value);
                client.reply(&Reply::Done);
            }
            Request::Get { rank, key } => {
                let absent = Reply::Refused(format!("rank {rank} has put nothing under {key}"));
                client.reply(
                    &round.values.get(&(rank as usize, key)).cloned().map_or(absent, Reply::Value),
                );
            }
            Request::Fence => {
                client.is_fencing = true;
                round.fencing += 1;
                if round.fencing == self.members.len() {
                    round.fencing = 0;
                    for client in self.clients.iter_mut().filter(|client| client.is_fencing) {
                        client.is_fencing = false;
                        client.reply(&Reply::Done);
                    }
                }
            }
            Request::Abort { status, message } => {
                client.reply(&Reply::Done);
                return Ok(Some(Event::Aborted(rank, Verdict::aborted(status, message))));
            }
            Request::Deaths => {
                let _ =
                    client.link.send(&Reply::Done, Some(self.obituaries.subscribe(rank)?.as_fd()));
            }
            Request::Pause(paused) => {
                self.members[rank].is_paused = paused;
                client.reply(&Reply::Done);
            }
            Request::Finalize => {
                (client.rank, self.members[rank].in_mpi) = (None, false);
                client.reply(&Reply::Done);
            }
        }
        Ok(None)
    }

    /// A program that a rank has started knows the socket too, and is not listened to.
    fn hear(&self, index: usize, tidings: Tidings<u64>) -> Option<Event> {
        let (teller, needs_answer) = (&self.clients[index], tidings.needs_answer());
        let process = teller.link.process().ok()?;
        let mut joined = self.clients.iter().filter(|client| client.rank.is_some());
        let rank = joined.find(|client| client.process == Some(process)).and_then(|it| it.rank);
        let mut maps = Maps::of(process);
        let event = rank
            .map(|rank| Event::Told(rank, tidings.located(|address| maps.find(address)).into()));
        if needs_answer {
            teller.reply(&Reply::Done);
        }
        event
    }

    fn join(&mut self, index: usize, version: u32, rank: usize) -> io::Result<Option<Event>> {
        let (client, size) = (&mut self.clients[index], self.members.len());
        let turned_away = match self.members.get(rank) {
            _ if version != VERSION => Some(Reply::Refused(
                "mpiexec and the MPI library are of different versions of Tutti; use one tree"
                    .into(),
            )),
            None => Some(Reply::Refused(format!("a job of {size} has no rank {rank}"))),
            Some(member) => member.in_mpi.then_some(Reply::Alone),
        };
        if let Some(reply) = turned_away {
            client.reply(&reply);
            return Ok(None);
        }
        let member = &mut self.members[rank];
        let is_first = member.rounds_joined == self.rounds.len();
        if is_first {
            let memory = match self.plan.memory.as_ref().filter(|_| self.rounds.is_empty()) {
                Some(inherited) => Some(inherited.try_clone()?),
                None => Some(memfd_create("tutti", MemfdFlags::CLOEXEC)?),
            };
            self.rounds.push(Round { memory, joined: 0, fencing: 0, values: HashMap::new() });
        }
        let round = &mut self.rounds[member.rounds_joined];
        *member =
            Member { rounds_joined: member.rounds_joined + 1, in_mpi: true, is_paused: false };
        client.rank = Some(rank);
        let (program, universe) = (self.plan.ranks[rank].program as u32, self.plan.universe as u32);
        let welcome = Reply::Welcome { size: size as u32, program, universe };
        match client.link.send(&welcome, round.memory.as_ref().map(AsFd::as_fd)) {
            Err(why) if why.kind() != io::ErrorKind::BrokenPipe => return Err(why),
            _ => round.joined += 1,
        }
        round.memory.take_if(|_| round.joined == size);
        Ok(is_first.then_some(Event::RoundBegan))
    }
}

impl Client {
    /// A client that cannot be answered is gone, as the next poll will show.
    fn reply(&self, reply: &Reply) {
        let _ = self.link.send(reply, None);
    }
}

fn out_of_turn() -> Reply {
    Reply::Refused("mpiexec got a request out of turn".into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::orders::Seat;
    use rustix::fs::{OFlags, fcntl_setfl};

    /// Has the server deal with `request`, and returns the reply if there is one yet.
    fn ask(server: &mut Server<'_>, link: &Link, request: Request) -> Option<Reply> {
        link.send(&request, None).unwrap();
        for _accept_then_read in 0..2 {
            server.serve(&vec![true; server.descriptors().count()]).unwrap();
        }
        link.receive().ok().map(|(reply, _)| reply)
    }

    #[test]
    fn values_cross_a_fence_that_waits_for_all() {
        let plan = Plan {
            programs: Vec::new(),
            ranks: (0..2).map(|program| Seat { program, cpus: None }).collect(),
            part: None,
            universe: 4,
            libraries: Default::default(),
            handover: Default::default(),
            streams: Default::default(),
            timeout: None,
            memory: None,
            _claim: None,
        };
        let server = &mut Server::new(&plan).unwrap();
        let links = [0, 1].map(|_| Link::connect(server.socket_name()).unwrap());
        let is_refusal = |reply| matches!(reply, Some(Reply::Refused(_)));
        for (rank, link) in (0..).zip(&links) {
            fcntl_setfl(link, OFlags::NONBLOCK).unwrap();
            assert!(is_refusal(ask(server, link, Request::Fence)));
            assert!(is_refusal(ask(server, link, Request::Join { version: VERSION + 1, rank })));
            assert!(is_refusal(ask(server, link, Request::Join { version: VERSION, rank: 2 })));
            let welcome = Reply::Welcome { size: 2, program: rank, universe: 4 };
            assert_eq!(ask(server, link, Request::Join { version: VERSION, rank }), Some(welcome));
        }
        let [first, second] = &links;
        let put = Request::Put { key: "card".into(), value: vec![7; 4000] };
        assert_eq!(ask(server, first, put), Some(Reply::Done));
        assert_eq!(ask(server, first, Request::Fence), None);
        assert_eq!(ask(server, second, Request::Fence), Some(Reply::Done));
        assert_eq!(first.receive::<Reply>().unwrap().0, Reply::Done);
        let get = |rank| Request::Get { rank, key: "card".into() };
        assert_eq!(ask(server, second, get(0)), Some(Reply::Value(vec![7; 4000])));
        assert!(is_refusal(ask(server, first, get(1))));
    }
}
