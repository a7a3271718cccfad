//! Serves PMI-1 to a rank that has an MPICH or an Intel MPI of its own, as in a container. Its lines
//! become the requests of Tutti's own protocol.

use crate::orders::Plan;
use rustix::net::{RecvFlags, SendFlags, recv, send};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use tutti_launch_protocol::{Reply, Request, VERSION};

/// Clients read a line into a kilobyte.
const LONGEST_MAPPING: usize = 900;
const LONGEST_LINE: usize = 64 << 10;

pub struct Socket {
    stream: UnixStream,
    /// The rank's place in the plan.
    local_rank: usize,
    unread: Vec<u8>,
    /// How the reply to the request in hand begins.
    awaited: Option<&'static str>,
}

impl Socket {
    /// Also returns the rank's end, for `PMI_FD`.
    pub fn new(local_rank: usize) -> io::Result<(Self, OwnedFd)> {
        let (stream, theirs) = UnixStream::pair()?;
        stream.set_nonblocking(true)?;
        Ok((Self { stream, local_rank, unread: Vec::new(), awaited: None }, theirs.into()))
    }

    /// The next request that the server must answer. `WouldBlock` if there is none.
    pub fn receive(&mut self, plan: &Plan) -> io::Result<Request> {
        loop {
            let Some(end) = memchr::memchr(b'\n', &self.unread) else {
                let mut piece = [0; 4096];
                match recv(&self.stream, &mut piece, RecvFlags::empty())?.0 {
                    len @ 1.. if self.unread.len() < LONGEST_LINE => {
                        self.unread.extend(&piece[..len])
                    }
                    _ => return Err(io::ErrorKind::UnexpectedEof.into()),
                }
                continue;
            };
            let line: Vec<_> = self.unread.drain(..=end).collect();
            if let Some(request) = self.translate(String::from_utf8_lossy(&line).trim_end(), plan) {
                return Ok(request);
            }
        }
    }

    /// Answers at once what needs no other rank.
    fn translate(&mut self, line: &str, plan: &Plan) -> Option<Request> {
        let field = |name: &str| {
            line.split(' ').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
        };
        let (orders, key) = (&plan.ranks[self.local_rank], field("key").unwrap_or("").to_owned());
        let abort = |status, what: &str| {
            let message =
                format!("mpiexec: rank {} on {} {what}", orders.rank, crate::hosts::own_name());
            (None, Request::Abort { status, message })
        };
        let request;
        // A request to spawn has many lines, of which the last is `endcmd`.
        (self.awaited, request) = match field("cmd").or((line == "endcmd").then_some("spawn"))? {
            "init" if field("pmi_version") != Some("1") => {
                self.say("response_to_init pmi_version=1 pmi_subversion=1 rc=-1");
                abort(
                    1,
                    "has an MPI of its own that needs PMI-2, and only PMI-1 is served; use srun",
                )
            }
            "init" => (
                Some("response_to_init pmi_version=1 pmi_subversion=1"),
                Request::Join { version: VERSION, rank: orders.rank as u32 },
            ),
            "get_maxes" => return self.say("maxes kvsname_max=256 keylen_max=64 vallen_max=1024"),
            "get_appnum" => return self.say(&format!("appnum appnum={}", orders.program)),
            "get_universe_size" => {
                return self.say(&format!("universe_size size={}", plan.universe));
            }
            "get_my_kvsname" => return self.say(&format!("my_kvsname kvsname=kvs_{}_0", plan.job)),
            "get" if key == "PMI_process_mapping" && plan.mapping.len() <= LONGEST_MAPPING => {
                return self.say(&format!("get_result rc=0 msg=success value={}", plan.mapping));
            }
            "get" => (Some("get_result"), Request::Get { rank: 0, key }),
            "put" => {
                let value = line.split_once(" value=").map_or("", |(_, value)| value).into();
                (Some("put_result"), Request::Put { key, value })
            }
            "barrier_in" => (Some("barrier_out"), Request::Fence),
            "finalize" => (Some("finalize_ack"), Request::Finalize),
            "abort" => {
                let code: i32 = field("exitcode").and_then(|code| code.parse().ok()).unwrap_or(1);
                abort(code as u8, &format!("aborted with error code {code}"))
            }
            other => {
                let name = other.trim_end_matches("_name");
                return self.say(&format!("{name}_result rc=-1 msg=not_served_by_this_launcher"));
            }
        };
        Some(request)
    }

    pub fn reply(&mut self, reply: &Reply) {
        let Some(start) = self.awaited.take() else { return };
        self.say(&match reply {
            Reply::Value(value) => {
                format!("{start} rc=0 msg=success value={}", String::from_utf8_lossy(value))
            }
            Reply::Done | Reply::Welcome { .. } => format!("{start} rc=0"),
            Reply::Refused(_) | Reply::Alone => format!("{start} rc=-1 msg=refused"),
        });
    }

    /// A client that cannot be answered is gone, as the next poll will show.
    fn say(&self, reply: &str) -> Option<Request> {
        let _ = send(&self.stream, format!("cmd={reply}\n").as_bytes(), SendFlags::NOSIGNAL);
        None
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}
