//! The agents of a job that spans hosts, as the supervisor sees them, and the launcher that has
//! started them.

use super::connection::{Connection, reason_unless_closed};
use super::launcher::{Launcher, Running};
use super::listener::Listener;
use super::relay::Tree;
use super::{Doors, Invitation, Plan};
use crate::job::Agents;
use crate::messages::{Cause, Command, Report, STDERR, STDOUT, Upward};
use crate::poller::{Poller, Ready};
use crate::verdict::Verdict;
use crate::{Error, say, system};
use serde_bytes::ByteBuf;
use std::collections::BTreeMap;
use std::net::TcpStream;
use std::time::Instant;

pub struct Fleet<'a> {
    plan: &'a Plan,
    briefing: Command,
    launcher: Running,
    /// Until every host has called.
    listener: Option<Listener>,
    tree: Tree,
    hosts: Vec<Host>,
    /// By the host at the other end.
    connections: BTreeMap<usize, Connection>,
    /// When the job fails unless another host calls.
    call_due: Option<Instant>,
    ping_due: Instant,
    reports: Vec<(usize, Report)>,
}

#[derive(Default)]
struct Host {
    /// The host whose connection leads to it, once it has called.
    via: Option<usize>,
    /// How many hosts its connection leads to that have more to say.
    speakers: usize,
    /// Of a relay, once it has said whether it listens.
    invitation: Option<Option<ByteBuf>>,
    has_called: bool,
    is_gone: bool,
    is_drained: [bool; 2],
    /// Rounds of pings since it was last heard. They do not pass while this process is stopped.
    silence: u32,
}

/// In each `link_timeout`.
const PINGS: u32 = 4;

impl<'a> Fleet<'a> {
    pub(super) fn launch(
        plan: &'a Plan,
        launcher: &Launcher,
        (tree, doors): (Tree, &Doors),
        briefing: Vec<u8>,
    ) -> Result<Self, Error> {
        let (listener, invitation) = Listener::open(doors, plan.hosts.len())?;
        let detaches = plan.is_tolerant && launcher.ends_all_with_one_host();
        let invitation = Invitation { detaches, ..invitation };
        let launcher_may_queue = launcher.may_queue();
        let launcher = launcher.start(plan, &invitation)?;
        system::raise_file_limit();
        let mut fleet = Self {
            plan,
            briefing: Command::Briefing(briefing.into()),
            launcher,
            listener: Some(listener),
            hosts: plan.hosts.iter().map(|_| Host::default()).collect(),
            tree,
            connections: BTreeMap::new(),
            call_due: None,
            ping_due: Instant::now(),
            reports: Vec::new(),
        };
        if !launcher_may_queue {
            fleet.expect_call();
        }
        Ok(fleet)
    }

    fn expect_call(&mut self) {
        let limit = self.plan.network.params.plm_base_startup_timeout;
        self.call_due = Instant::now().checked_add(limit).filter(|_| !limit.is_zero());
    }

    fn take_calls(&mut self, ready: &Ready) {
        match self.listener.as_mut().map(|listener| listener.turn(ready)) {
            Some(Ok(agents)) => {
                agents.into_iter().for_each(|(host, stream)| self.welcome(host, stream))
            }
            Some(Err(why)) => {
                self.listener = None;
                self.fail_awaited(|_| Verdict::cannot_serve(&why));
            }
            None => {}
        }
        self.listener.take_if(|_| self.hosts.iter().all(|host| host.has_called));
    }

    /// An agent that comes too late is hung up on, and ends without a word.
    fn welcome(&mut self, number: usize, stream: TcpStream) {
        let Some(host) = self.hosts.get_mut(number).filter(|host| !host.has_called) else { return };
        host.has_called = true;
        if host.is_gone {
            return;
        }
        match Connection::to_agent(stream, self.plan.network.link_timeout) {
            Ok(connection) => {
                self.connections.insert(number, connection);
                self.reroute(number, Some(number));
                self.direct(number);
            }
            Err(why) => self.lose(number, Some(why.to_string())),
        }
        self.expect_call();
    }

    /// Briefs an agent that has called, or sends it on to its relay once that is ready.
    fn direct(&mut self, number: usize) {
        let relay = self.tree.relay_of(number).map(|relay| self.hosts[relay].invitation.clone());
        match relay.unwrap_or(Some(None)) {
            Some(Some(invitation)) => self.send(number, &Command::Redirect(invitation)),
            Some(None) => self.send(number, &self.briefing.clone()),
            None => {}
        }
    }

    /// A connection is closed once it leads to no host.
    fn reroute(&mut self, number: usize, via: Option<usize>) {
        via.into_iter().for_each(|via| self.hosts[via].speakers += 1);
        if let Some(before) = std::mem::replace(&mut self.hosts[number].via, via) {
            self.hosts[before].speakers -= 1;
            if self.hosts[before].speakers == 0 {
                self.connections.remove(&before);
            }
        }
    }

    fn listen_to(&mut self, via: usize) {
        let (Some(connection), mut reports) =
            (self.connections.get_mut(&via), Vec::<Upward>::new())
        else {
            return;
        };
        let outcome = connection.receive(&mut reports).and_then(|()| connection.flush());
        reports.into_iter().for_each(|(number, report)| self.hear(number, via, report));
        if let Some(why) = outcome.err().filter(|_| self.connections.contains_key(&via)) {
            let behind = (via..self.hosts.len()).filter(|&it| self.hosts[it].via == Some(via));
            Vec::from_iter(behind)
                .into_iter()
                .for_each(|it| self.lose(it, reason_unless_closed(&why)));
        }
    }

    fn hear(&mut self, number: usize, via: usize, report: Report) {
        let Some(host) = self.hosts.get_mut(number).filter(|host| host.via.is_some()) else {
            return;
        };
        host.silence = 0;
        if host.via != Some(via) && number != via {
            self.reroute(number, Some(via));
        }
        let host = &mut self.hosts[number];
        match report {
            Report::Pong => return,
            Report::Stays => return self.send(number, &self.briefing.clone()),
            Report::CutOff(why) => return self.lose(number, why),
            Report::Listening(invitation) => {
                host.invitation = Some(invitation);
                return self.tree.children_of(number).for_each(|child| self.direct(child));
            }
            Report::Gone => host.is_gone = true,
            Report::Drained { stream } => host.is_drained[stream] = true,
            _ => {}
        }
        if host.is_drained == [true; 2] {
            self.reroute(number, None);
        }
        self.reports.push((number, report));
    }

    fn lose(&mut self, number: usize, why: Option<String>) {
        let (name, limit) = (&self.plan.hosts[number], self.plan.network.link_timeout);
        let cause = match why {
            None => format!(
                "the agent on {name} was killed, and its ranks with it; that host's log may say why"
            ),
            Some(why) => format!(
                "{name} has been silent for {limit:?} ({why}), so it is down or cut off; \
                 btl_tcp_link_timeout sets that time"
            ),
        };
        self.reports.push((number, Report::Lost(Verdict::new(1, &cause))));
        self.write_off(number);
    }

    /// Sends the last reports in the agent's place.
    fn write_off(&mut self, number: usize) {
        let host = &mut self.hosts[number];
        let streams = [STDOUT, STDERR].into_iter().filter(|&stream| !host.is_drained[stream]);
        let reports = (!host.is_gone).then_some(Report::Gone).into_iter();
        let reports = reports.chain(streams.map(|stream| Report::Drained { stream }));
        self.reports.extend(reports.map(|report| (number, report)));
        (host.is_gone, host.is_drained) = (true, [true; 2]);
        self.reroute(number, None);
    }

    /// Fails the job if some hosts are yet to call. `verdict` is given their names.
    fn fail_awaited(&mut self, verdict: impl FnOnce(&str) -> Verdict) {
        const LISTED: usize = 8;
        let is_awaited =
            |&number: &usize| !self.hosts[number].has_called && !self.hosts[number].is_gone;
        let awaited: Vec<_> = (0..self.hosts.len()).filter(is_awaited).collect();
        let Some(&first) = awaited.first() else { return };
        let mut names: Vec<_> =
            awaited.iter().take(LISTED).map(|&it| self.plan.hosts[it].clone()).collect();
        names.extend(
            (awaited.len() > LISTED).then(|| format!("and {} more", awaited.len() - LISTED)),
        );
        self.reports.push((first, Report::Failed(Cause::Fault, verdict(&names.join(", ")))));
        awaited.into_iter().for_each(|number| self.write_off(number));
    }

    /// An agent that is silent while its host answers is stopped or stuck, and may yet go on.
    fn ping(&mut self) {
        let limit = self.plan.network.link_timeout;
        self.ping_due = Instant::now() + limit / PINGS;
        for (number, (host, name)) in self.hosts.iter_mut().zip(&self.plan.hosts).enumerate() {
            let Some(connection) = host.via.and_then(|via| self.connections.get_mut(&via)) else {
                continue;
            };
            match host.silence {
                0 => connection.send(&(Some(number), Command::Ping)),
                silence if silence == 2 * PINGS => say(&format!(
                    "{name} is up, but its agent has not answered for {:?}: the job is suspended \
                     there, or a file system hangs",
                    2 * limit
                )),
                _ => {}
            }
            host.silence = host.silence.saturating_add(1);
        }
    }
}

impl Agents for Fleet<'_> {
    const SHARE_OUR_GROUP: bool = false;

    fn watch<'s>(&'s self, poller: &mut Poller<'s>) {
        self.launcher.watch(poller);
        self.listener.iter().for_each(|listener| listener.watch(poller));
        self.connections.values().for_each(|it| it.watch(poller));
        let has_reports = (!self.reports.is_empty()).then(Instant::now);
        poller.until([Some(self.ping_due), self.call_due, has_reports].into_iter().flatten());
    }

    fn turn(&mut self, ready: &Ready) -> Vec<(usize, Report)> {
        self.take_calls(ready);
        let due = self.connections.iter().filter(|it| ready.has(it.1)).map(|it| *it.0);
        Vec::from_iter(due).into_iter().for_each(|via| self.listen_to(via));
        let (lines, ending) =
            self.launcher.turn(ready, self.hosts.iter().all(|it| it.is_drained == [true; 2]));
        self.reports.extend(lines.map(|lines| (0, Report::Notice(lines))));
        if let Some(ending) = ending {
            let (name, status) = (self.launcher.name.clone(), ending.code().unwrap_or(1) as u8);
            self.fail_awaited(|hosts| {
                Verdict::new(status, &format!("{name} failed ({ending}) to start Tutti on {hosts}"))
            });
        }
        let now = Instant::now();
        if self.call_due.take_if(|due| *due <= now).is_some() {
            let (name, limit) =
                (self.launcher.name.clone(), self.plan.network.params.plm_base_startup_timeout);
            self.fail_awaited(|hosts| {
                let cure = "check that you can log in there, or raise plm_base_startup_timeout";
                Verdict::new(
                    1,
                    &format!("{name} has not started Tutti on {hosts} in {limit:?}; {cure}"),
                )
            });
        }
        if self.ping_due <= now {
            self.ping();
        }
        std::mem::take(&mut self.reports)
    }

    fn send(&mut self, number: usize, command: &Command) {
        let connection = self.hosts[number].via.and_then(|via| self.connections.get_mut(&via));
        connection.into_iter().for_each(|it| it.send(&(Some(number), command)));
    }

    fn send_to_all(&mut self, command: &Command) {
        self.connections.values_mut().for_each(|it| it.send(&(None::<usize>, command)));
        if matches!(command, Command::Fail | Command::Interrupt { .. }) {
            let absent = (0..self.hosts.len()).filter(|&number| self.hosts[number].via.is_none());
            Vec::from_iter(absent).into_iter().for_each(|number| self.write_off(number));
        }
    }

    fn have_ended(&self) -> bool {
        self.launcher.has_ended()
    }
}
