//! The agents of a job that spans hosts, as the supervisor sees them, and the launcher that has
//! started them.

use super::Plan;
use super::connection::Connection;
use super::launcher::{Launcher, Running};
use super::listener::Listener;
use crate::job::Agents;
use crate::messages::{Cause, Command, Report, STDERR, STDOUT};
use crate::poller::{Poller, Ready};
use crate::verdict::Verdict;
use crate::{Error, say, system};
use std::io::{self, ErrorKind};
use std::net::TcpStream;
use std::time::Instant;

pub struct Fleet<'a> {
    plan: &'a Plan,
    briefing: Command,
    launcher: Running,
    /// Until every host has called.
    listener: Option<Listener>,
    hosts: Vec<Host>,
    /// When the job fails unless another host calls.
    call_due: Option<Instant>,
    ping_due: Instant,
    reports: Vec<(usize, Report)>,
}

#[derive(Default)]
struct Host {
    connection: Option<Connection>,
    has_called: bool,
    is_gone: bool,
    is_drained: [bool; 2],
    /// Rounds of pings since it was last heard. They do not pass while this process is stopped.
    silence: u32,
}

/// In each `link_timeout`.
const PINGS: u32 = 4;

impl<'a> Fleet<'a> {
    pub fn launch(plan: &'a Plan, launcher: &Launcher, briefing: Vec<u8>) -> Result<Self, Error> {
        let (listener, invitation) = Listener::open(&plan.network, plan.hosts.len())?;
        let launcher_may_queue = launcher.may_queue();
        let launcher = launcher.start(plan, &invitation)?;
        system::raise_file_limit();
        let mut fleet = Self {
            plan,
            briefing: Command::Briefing(briefing.into()),
            launcher,
            listener: Some(listener),
            hosts: plan.hosts.iter().map(|_| Host::default()).collect(),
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
        let limit = self.plan.network.link_timeout;
        match Connection::new(stream, limit)
            .and_then(|it| it.limit_retransmission(limit).map(|()| it))
        {
            Ok(connection) => host.connection.insert(connection).send(&self.briefing),
            Err(why) => self.lose(number, &why),
        }
        self.expect_call();
    }

    fn listen_to(&mut self, number: usize, ready: &Ready) {
        let (host, mut reports) = (&mut self.hosts[number], Vec::new());
        let Some(connection) = host.connection.as_mut().filter(|it| ready.has(it)) else { return };
        let outcome = connection.receive(&mut reports).and_then(|()| connection.flush());
        for report in reports {
            host.silence = 0;
            match report {
                Report::Pong => continue,
                Report::Gone => host.is_gone = true,
                Report::Drained { stream } => host.is_drained[stream] = true,
                _ => {}
            }
            self.reports.push((number, report));
        }
        match outcome {
            _ if host.is_drained == [true; 2] => host.connection = None,
            Err(why) => self.lose(number, &why),
            Ok(()) => {}
        }
    }

    fn lose(&mut self, number: usize, why: &io::Error) {
        let (name, limit) = (&self.plan.hosts[number], self.plan.network.link_timeout);
        let cause = match why.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => {
                format!(
                    "the agent on {name} was killed, and its ranks with it; that host's log may say why"
                )
            }
            _ => format!(
                "{name} has been silent for {limit:?} ({why}), so it is down or cut off; \
                 btl_tcp_link_timeout sets that time"
            ),
        };
        self.reports.push((number, Report::Failed(Cause::Fault, Verdict::new(1, &cause))));
        self.write_off(number);
    }

    /// Sends the last reports in the agent's place.
    fn write_off(&mut self, number: usize) {
        let host = &mut self.hosts[number];
        let streams = [STDOUT, STDERR].into_iter().filter(|&stream| !host.is_drained[stream]);
        let reports = (!host.is_gone).then_some(Report::Gone).into_iter();
        let reports = reports.chain(streams.map(|stream| Report::Drained { stream }));
        self.reports.extend(reports.map(|report| (number, report)));
        (host.connection, host.is_gone, host.is_drained) = (None, true, [true; 2]);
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
        for (host, name) in self.hosts.iter_mut().zip(&self.plan.hosts) {
            let Some(connection) = &mut host.connection else { continue };
            match host.silence {
                0 => connection.send(&Command::Ping),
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
        self.hosts.iter().flat_map(|host| &host.connection).for_each(|it| it.watch(poller));
        let has_reports = (!self.reports.is_empty()).then(Instant::now);
        poller.until([Some(self.ping_due), self.call_due, has_reports].into_iter().flatten());
    }

    fn turn(&mut self, ready: &Ready) -> Vec<(usize, Report)> {
        self.take_calls(ready);
        (0..self.hosts.len()).for_each(|number| self.listen_to(number, ready));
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
        match &mut self.hosts[number].connection {
            Some(connection) => connection.send(command),
            None if matches!(command, Command::Fail | Command::Interrupt { .. }) => {
                self.write_off(number)
            }
            None => {}
        }
    }

    fn have_ended(&self) -> bool {
        self.launcher.has_ended()
    }
}
