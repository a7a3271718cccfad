//! The names of a job that spans hosts, which a thread of rank 0 keeps.
//!
//! Launchers have name services, but not all do: `srun --mpi=pmix` has none. A caller connects to
//! the server's [`Port`], whose name is on rank 0's card, and sends one [`Request`].

use super::port::{self, Port, Scope};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io::{self, Read};
use std::net::{IpAddr, Shutdown};
use std::sync::Arc;
use std::time::Duration;
use tutti_abi::Peer;
use tutti_core::Runtime;

#[derive(Serialize, Deserialize)]
pub enum Request {
    Publish { service: Vec<u8>, port: Vec<u8> },
    Unpublish { service: Vec<u8> },
    Lookup { service: Vec<u8> },
}

/// The port that the service had before the request.
type Reply = Option<Vec<u8>>;

/// Dropping it ends the thread.
pub struct Server(Arc<Port>);

impl Server {
    pub fn start(addresses: Vec<IpAddr>) -> io::Result<Self> {
        let port = Arc::new(Port::open(Scope::Network { addresses, port: 0 })?);
        let server = Self(port.clone());
        let serve = move || {
            let mut names = HashMap::new();
            while !port.is_shut() {
                match port.accept(None) {
                    Ok(caller) => drop(answer(caller.into(), &mut names)),
                    // It is out of descriptors, which may pass.
                    Err(_) => std::thread::sleep(Duration::from_millis(100)),
                }
            }
        };
        tutti_core::spawn_thread(serve).map(|_| server).map_err(io::Error::other)
    }

    pub fn address(&self) -> Vec<u8> {
        self.0.name.clone().into()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.shut();
    }
}

fn answer(caller: socket2::Socket, names: &mut HashMap<Vec<u8>, Vec<u8>>) -> io::Result<()> {
    let reply: Reply = match receive(&caller)? {
        Request::Publish { service, port } => match names.entry(service) {
            Entry::Occupied(taken) => Some(taken.get().clone()),
            Entry::Vacant(free) => {
                free.insert(port);
                None
            }
        },
        Request::Unpublish { service } => names.remove(&service),
        Request::Lookup { service } => names.get(&service).cloned(),
    };
    send(&caller, &reply)
}

/// The job progresses meanwhile. A job on one host has no server, and gets no port.
pub fn ask(runtime: &Runtime, request: Request) -> Result<Reply, String> {
    if runtime.job().hosts == 1 {
        return Ok(None);
    }
    let address = runtime.note_of(Peer(0))?.ok_or("rank 0 could not open a port for the names")?;
    let limit = runtime.params().mpi_connect_timeout;
    let exchange = move || {
        let server = port::connect(&String::from_utf8_lossy(&address), limit)?.into();
        send(&server, &request).and_then(|()| receive(&server))
    };
    runtime.wait_for(exchange)?.map_err(|why| format!("rank 0 keeps the names, and {why}"))
}

/// Each direction carries one message, which its end delimits.
fn send(socket: &socket2::Socket, message: &impl Serialize) -> io::Result<()> {
    let bytes = postcard::to_allocvec(message).map_err(|why| io::Error::other(why.to_string()))?;
    let mut rest = &bytes[..];
    while !rest.is_empty() {
        rest = &rest[socket.send_with_flags(rest, libc::MSG_NOSIGNAL)?..];
    }
    socket.shutdown(Shutdown::Write)
}

fn receive<M: serde::de::DeserializeOwned>(mut socket: &socket2::Socket) -> io::Result<M> {
    let mut bytes = Vec::new();
    socket.read_to_end(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(|why| io::Error::other(why.to_string()))
}
