//! The network: a Unix socket from each NIC to each that it talks to, and the threads that work them.

use crate::nic::{self, Nic};
use crate::queue::Status;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::io::{self, BufReader, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

/// A NIC's instance id. Every process has the same NIC address.
pub type Instance = u32;
pub const ADDRESS: u32 = 1;

/// Registered memory at the other end.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Remote {
    pub handle: [u64; 2],
    pub address: u64,
}

/// Each is followed by a body, which may be empty. `work` is echoed in the [`Packet::Done`].
#[derive(Serialize, Deserialize)]
pub enum Packet {
    Datagram,
    DatagramAnswer,
    Message { work: usize, mailbox: Remote, slot: u64, number: u64, tag: u8, event_data: u32 },
    Credits { mailbox: u64, released: u64 },
    Put { work: usize, to: Remote },
    Get { work: usize, from: Remote, len: u64 },
    Atomic { work: usize, at: Remote, command: u32, operands: [u64; 2] },
    Done { work: usize, status: Status },
}

pub type Outgoing = (Instance, Packet, Vec<u8>);

fn socket_of(instance: Instance) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("ugni-model-{instance}"))
}

fn same_user(stream: UnixStream) -> io::Result<UnixStream> {
    let same = tutti_credentials::is_this_user(&stream);
    if same { Ok(stream) } else { Err(io::ErrorKind::PermissionDenied.into()) }
}

/// Starts the NIC's threads, which take none of the program's signals.
pub fn start(me: Instance) -> io::Result<()> {
    let listener = UnixListener::bind_addr(&socket_of(me)?)?;
    tutti_quiet_thread::spawn("ugni-send", move || transmit(me))?;
    tutti_quiet_thread::spawn("ugni-receive", move || {
        for stream in listener.incoming().flatten().flat_map(same_user) {
            std::thread::spawn(|| receive(stream));
        }
    })?;
    Ok(())
}

fn transmit(me: Instance) {
    let mut streams = HashMap::new();
    let mut send = |(to, packet, body): Outgoing| {
        let stream = match streams.entry(to) {
            std::collections::hash_map::Entry::Occupied(open) => open.into_mut(),
            std::collections::hash_map::Entry::Vacant(room) => {
                room.insert(same_user(UnixStream::connect_addr(&socket_of(to)?)?)?)
            }
        };
        let head = postcard::to_allocvec(&(me, packet, body.len())).map_err(io::Error::other)?;
        stream.write_all(&[&[head.len() as u8], &head[..]].concat())?;
        stream.write_all(&body)
    };
    loop {
        let outgoing = nic::next_outgoing();
        let to = outgoing.0;
        if send(outgoing).is_err() {
            nic::with(|nic| nic.lose(to));
        }
    }
}

fn receive(stream: UnixStream) {
    let (mut stream, mut sender) = (BufReader::new(stream), None);
    let mut next = || {
        let mut read = |len: usize| {
            let mut bytes = vec![0; len];
            stream.read_exact(&mut bytes).ok().map(|()| bytes)
        };
        let head_len = read(1)?[0].into();
        let (from, packet, len): (Instance, Packet, usize) =
            postcard::from_bytes(&read(head_len)?).ok()?;
        Some((from, packet, read(len)?))
    };
    while let Some((from, packet, body)) = next() {
        sender = Some(from);
        nic::with(|nic: &mut Nic| nic.take(from, packet, body));
    }
    sender.map(|sender| nic::with(|nic| nic.lose(sender)));
}
