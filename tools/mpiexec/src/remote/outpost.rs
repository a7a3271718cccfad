//! The process that another launcher starts on each host: an agent at the far end of a connection.

use super::connection::Connection;
use super::{
    AGENT_FLAG, Briefing, INVITATION_VARIABLE, Invitation, SPARE_INVITATION_VARIABLE, dial,
    environment, launcher,
};
use crate::agent::Agent;
use crate::front::{self, Inbox};
use crate::job::{FORWARDABLE, INTERRUPTS};
use crate::messages::{Cause, Command, Report, STDERR, STDOUT};
use crate::orders::{Orders, Plan};
use crate::poller::{Poller, Ready};
use crate::verdict::Verdict;
use crate::{Error, family, hosts, notices, say, system};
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
    // A batch system sends these to the ranks as well, so the agent only has to survive them.
    front::run(&FORWARDABLE.map(|(_, signal)| signal), true, |inbox| {
        let stream = dial::call(&invitation, host).map_err(|why| format!("{name} {why}"))?;
        let connection = Connection::new(stream, invitation.link_timeout)?;
        notices::take();
        Outpost { connection, inbox, commands: Vec::new() }
            .serve(host as usize, numbered_by == launcher::SLURM_RANK);
        family::sweep();
        Ok(0)
    })
}

struct Outpost {
    connection: Connection,
    inbox: Inbox,
    commands: Vec<Command>,
}

impl Outpost {
    /// Returns when the supervisor hangs up or is lost.
    fn serve(mut self, host: usize, under_srun: bool) -> Option<()> {
        while self.commands.is_empty() {
            self.wait(None)?;
        }
        let Command::Briefing(briefing) = self.commands.remove(0) else { return None };
        let plan = make_plan(&briefing, host, under_srun)
            .map_err(|why| Verdict::new(1, &format!("on {}: {why}", hosts::own_name())));
        let agent = plan
            .as_ref()
            .map_err(Verdict::clone)
            .and_then(|plan| Agent::new(plan).map_err(|why| Verdict::cannot_serve(&why)));
        let mut agent = agent.map_err(|verdict| self.refuse(verdict)).ok();
        loop {
            if let Some(agent) = &mut agent {
                self.commands.drain(..).for_each(|command| agent.obey(command));
            }
            let ready = self.wait(agent.as_ref())?;
            let reports = agent.as_mut().map(|agent| agent.turn(&ready));
            // Signals come first: after one, the ranks' deaths are not the news.
            self.report_signals()?;
            reports.iter().flatten().for_each(|report| self.connection.send(report));
        }
    }

    fn refuse(&mut self, verdict: Verdict) {
        let drained = [STDOUT, STDERR].map(|stream| Report::Drained { stream });
        let reports =
            [Report::Failed(Cause::Fault, verdict), Report::Gone].into_iter().chain(drained);
        reports.for_each(|report| self.connection.send(&report));
    }

    fn wait(&mut self, agent: Option<&Agent<'_>>) -> Option<Ready> {
        notices::take().into_iter().for_each(|text| self.connection.send(&Report::Notice(text)));
        self.connection.flush().ok()?;
        let mut poller = Poller::default();
        self.connection.watch(&mut poller);
        self.inbox.watch(&mut poller);
        agent.into_iter().for_each(|agent| agent.watch(&mut poller));
        let ready = poller.wait().ok()?;
        if ready.has(&self.connection) {
            self.connection.receive(&mut self.commands).ok()?;
        }
        self.report_signals().map(|()| ready)
    }

    fn report_signals(&mut self) -> Option<()> {
        for delivery in self.inbox.take().iter().filter(|it| INTERRUPTS.contains(&it.signal)) {
            self.connection.send(&Report::Interrupted(delivery.signal.as_raw()));
        }
        (!self.inbox.is_orphaned()).then_some(())
    }
}

fn make_plan(briefing: &[u8], host: usize, under_srun: bool) -> Result<Plan, Error> {
    let Briefing::<Orders> { orders, variables, folder, prefix } =
        serde_json::from_slice(briefing)?;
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
