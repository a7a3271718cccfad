//! The process that another launcher starts on each host: an agent at the far end of a connection.

use super::connection::Connection;
use super::relay::Relay;
use super::{
    AGENT_FLAG, Briefing, INVITATION_VARIABLE, Invitation, SPARE_INVITATION_VARIABLE, dial,
    environment, launcher,
};
use crate::agent::Agent;
use crate::front::{self, Inbox};
use crate::job::{FORWARDABLE, INTERRUPTS};
use crate::messages::{Cause, Command, Downward, Report, STDERR, STDOUT};
use crate::orders::{Orders, Plan};
use crate::poller::{Poller, Ready};
use crate::verdict::Verdict;
use crate::{Error, family, hosts, notices, say, system};
use serde_bytes::ByteBuf;
use std::collections::VecDeque;
use std::env;
use std::path::Path;

/// Once the supervisor is reached, it has the last word, and the other launcher hears of no failure.
pub fn run() -> Result<u8, Error> {
    let numbered_by = env::args().nth(2).unwrap_or_default();
    let host = env::var(&numbered_by).ok().and_then(|number| number.parse::<u32>().ok());
    let text = env::var(INVITATION_VARIABLE).or_else(|_| env::var(SPARE_INVITATION_VARIABLE));
    let text = text.unwrap_or_default();
    let (Some(host), Some((version, invitation))) = (host, text.split_once(' ')) else {
        return Err(format!("{AGENT_FLAG} is for mpiexec's own use").into());
    };
    let name = hosts::own_name();
    if version != super::version() {
        return Err(
            format!("{name} has another version of Tutti; use one tree on all hosts").into()
        );
    }
    let invitation: Invitation = serde_json::from_str(invitation)?;
    let stream = dial::call(&invitation, host).map_err(|why| format!("{name} {why}"))?;
    if invitation.detaches && !system::detach()? {
        return Ok(0);
    }
    // A batch system sends these to the ranks as well, so the agent only has to survive them.
    front::run(&FORWARDABLE.map(|(_, signal)| signal), true, |inbox| {
        let connection = Connection::new(stream, invitation.link_timeout)?;
        notices::take();
        Outpost { host: host as usize, connection, relay: None, inbox, commands: VecDeque::new() }
            .serve(numbered_by == launcher::SLURM_RANK);
        family::sweep();
        Ok(0)
    })
}

struct Outpost {
    host: usize,
    /// To the supervisor, or to this agent's relay.
    connection: Connection,
    /// If this agent is one itself.
    relay: Option<Relay>,
    inbox: Inbox,
    commands: VecDeque<Downward>,
}

impl Outpost {
    /// Returns when the supervisor hangs up or is lost.
    fn serve(mut self, under_srun: bool) -> Option<()> {
        // The supervisor would take the end of its connection for a loss, until it hears from the relay.
        let mut _first_connection = None;
        let briefing = loop {
            match self.commands.pop_front().map(|(_, command)| command) {
                None => _ = self.wait(None)?,
                Some(Command::Ping) => self.report(&Report::Pong),
                Some(Command::Redirect(invitation)) => match self.call_relay(&invitation) {
                    Some(relay) => {
                        _first_connection = Some(std::mem::replace(&mut self.connection, relay))
                    }
                    None => self.report(&Report::Stays),
                },
                Some(Command::Briefing(briefing)) => break briefing,
                Some(Command::Fail | Command::Interrupt { .. }) => return None,
                Some(_) => {}
            }
        };
        let plan = self
            .make_plan(briefing, under_srun)
            .map_err(|why| Verdict::new(1, &format!("on {}: {why}", hosts::own_name())));
        let agent = plan
            .as_ref()
            .map_err(Verdict::clone)
            .and_then(|plan| Agent::new(plan).map_err(|why| Verdict::cannot_serve(&why)));
        let mut agent = agent.map_err(|verdict| self.refuse(verdict)).ok();
        loop {
            for message in self.commands.drain(..) {
                self.relay.iter_mut().for_each(|relay| relay.pass_down(&message));
                if let Some(agent) =
                    agent.as_mut().filter(|_| message.0.is_none_or(|it| it == self.host))
                {
                    agent.obey(message.1);
                }
            }
            let ready = self.wait(agent.as_ref())?;
            let reports = agent.as_mut().map(|agent| agent.turn(&ready));
            // Signals come first: after one, the ranks' deaths are not the news.
            self.report_signals()?;
            reports.iter().flatten().for_each(|report| self.report(report));
        }
    }

    fn call_relay(&self, invitation: &[u8]) -> Option<Connection> {
        let invitation: Invitation = serde_json::from_slice(invitation).ok()?;
        Connection::new(dial::call(&invitation, self.host as u32).ok()?, invitation.link_timeout)
            .ok()
    }

    fn make_plan(&mut self, text: ByteBuf, under_srun: bool) -> Result<Plan, Error> {
        let briefing: Briefing<Orders> = serde_json::from_slice(&text)?;
        let children = briefing.tree.children_of(self.host).len();
        if children > 0 {
            let invitation;
            (self.relay, invitation) =
                Relay::open(&briefing.doors, children, Command::Briefing(text)).unzip();
            self.report(&Report::Listening(invitation));
        }
        make_plan(briefing, self.host, under_srun)
    }

    fn report(&mut self, report: &Report) {
        self.connection.send(&(self.host, report));
    }

    fn refuse(&mut self, verdict: Verdict) {
        let drained = [STDOUT, STDERR].map(|stream| Report::Drained { stream });
        let reports =
            [Report::Failed(Cause::Fault, verdict), Report::Gone].into_iter().chain(drained);
        reports.for_each(|report| self.report(&report));
    }

    fn wait(&mut self, agent: Option<&Agent<'_>>) -> Option<Ready> {
        notices::take().into_iter().for_each(|text| self.report(&Report::Notice(text)));
        self.connection.flush().ok()?;
        let mut poller = Poller::default();
        self.connection.watch(&mut poller);
        self.inbox.watch(&mut poller);
        self.relay.iter().for_each(|relay| relay.watch(&mut poller));
        agent.into_iter().for_each(|agent| agent.watch(&mut poller));
        let ready = poller.wait().ok()?;
        if ready.has(&self.connection) {
            let mut commands = Vec::new();
            self.connection.receive(&mut commands).ok()?;
            self.commands.extend(commands);
        }
        let relayed = self.relay.iter_mut().flat_map(|relay| relay.turn(&ready));
        relayed.for_each(|message| self.connection.send(&message));
        self.report_signals().map(|()| ready)
    }

    fn report_signals(&mut self) -> Option<()> {
        for delivery in self.inbox.take().iter().filter(|it| INTERRUPTS.contains(&it.signal)) {
            self.report(&Report::Interrupted(delivery.signal.as_raw()));
        }
        (!self.inbox.is_orphaned()).then_some(())
    }
}

fn make_plan(briefing: Briefing<Orders>, host: usize, under_srun: bool) -> Result<Plan, Error> {
    let Briefing { orders, variables, folder, prefix, .. } = briefing;
    system::change_environment(environment::changes(env::vars_os(), variables, under_srun));
    if let Some(folder) = folder.filter(|folder| env::set_current_dir(folder).is_err()) {
        let home = env::home_dir().filter(|home| env::set_current_dir(home).is_ok());
        system::change_environment([("PWD".into(), env::current_dir().ok().map(Into::into))]);
        let instead = if home.is_some() { "the home folder" } else { "another" };
        say(&format!(
            "{} is not on every host; ranks without it start in {instead}",
            folder.display()
        ));
    }
    let tree = tutti_catalog::prefix_of_tool()?;
    if let Some(prefix) =
        prefix.filter(|it| Path::new(it).canonicalize().ok().as_ref() != Some(&tree))
    {
        say(&format!(
            "--prefix {}: Tutti is not there on every host, so {} is used",
            prefix.display(),
            tree.display()
        ));
    }
    Ok(Plan { is_remote: true, ..orders.into_plan(host)? })
}
