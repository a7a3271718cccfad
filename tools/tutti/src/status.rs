//! `tutti status`.

use crate::Error;
use std::io::Write;
use std::os::unix::net::SocketAddr;
use tutti_launch_protocol::door::{Status, Visit, find_doors};

#[derive(clap::Args)]
pub struct Request {
    /// The process id of the job's mpiexec; by default, all of your jobs that were started here
    job: Option<u32>,
    /// Print a list of jobs as JSON
    #[arg(long)]
    json: bool,
    /// Also show where each rank is in its code. Each is stopped for a moment, as by a debugger
    #[arg(long)]
    stacks: bool,
}

/// `None` if the job has just ended, or the socket is another user's.
fn ask(
    job: u32,
    door: &SocketAddr,
    visit: &Visit,
) -> Result<Option<Status<serde_json::Value>>, Error> {
    let Some(stream) = visit.pay(door).map_err(|why| format!("job {job} {why}"))? else {
        return Ok(None);
    };
    match serde_json::from_reader(std::io::BufReader::new(stream)) {
        Ok(status) => Ok(Some(status)),
        Err(why) if why.is_eof() => Ok(None),
        Err(why) => Err(format!("job {job} does not answer ({why}); ask again later").into()),
    }
}

pub fn run(request: Request, out: &mut impl Write) -> Result<(), Error> {
    let doors = find_doors().map_err(|why| format!("cannot read /proc/net/unix: {why}"))?;
    let (mut jobs, mut unanswered) = (Vec::new(), Vec::new());
    for (job, door) in doors.iter().filter(|door| request.job.is_none_or(|job| job == door.0)) {
        match ask(*job, door, &Visit::Status { with_stacks: request.stacks }) {
            Ok(status) => jobs.extend(status),
            Err(why) => unanswered.push(why.to_string()),
        }
    }
    if jobs.is_empty() && unanswered.is_empty() && (request.job.is_some() || !request.json) {
        let which = request.job.map_or("no job".into(), |job| format!("no job {job}"));
        let others: Vec<_> = doors.iter().map(|door| door.0.to_string()).collect();
        return Err(match others.is_empty() {
            true => format!("you have {which} here. Run this where Tutti's mpiexec was started"),
            false => format!("you have {which} here, but {}", others.join(", ")),
        }
        .into());
    }
    if request.json {
        writeln!(out, "{}", serde_json::to_string_pretty(&jobs)?)?;
    } else {
        for Status { job, program, size, text, .. } in jobs {
            writeln!(out, "job {job}: {program}, {size} rank(s)\n{}", text.trim_end())?;
        }
    }
    if unanswered.is_empty() { Ok(()) } else { Err(unanswered.join("\n").into()) }
}
