//! How an agent finds the supervisor among the addresses of its host.

use super::{Invitation, Secret};
use crate::poller::Poller;
use socket2::{Domain, Socket, Type};
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

/// An address gets this long to itself before the next is tried too.
const HEAD_START: Duration = Duration::from_millis(200);

pub fn call(invitation: &Invitation, host: u32) -> Result<TcpStream, String> {
    // An address that this host has too, as with docker0, leads there only from the same host.
    let own = if_addrs::get_if_addrs().unwrap_or_default();
    let is_own = |address: &SocketAddr| own.iter().any(|it| it.ip() == address.ip());
    let is_same_host = invitation.addresses.iter().all(is_own);
    let mut untried =
        invitation.addresses.iter().filter(|it| is_same_host || !is_own(it)).peekable();
    let (mut calls, mut failures) = (Vec::new(), Vec::new());
    let deadline = Instant::now() + invitation.connect_timeout;
    while Instant::now() < deadline && (untried.peek().is_some() || !calls.is_empty()) {
        match untried.next().map(|&address| (address, dial(address))) {
            Some((address, Ok(socket))) => calls.push((address, socket)),
            Some((address, Err(why))) => {
                failures.push(format!("{address}: {why}"));
                continue;
            }
            None => {}
        }
        let mut poller = Poller::default();
        calls.iter().for_each(|(_, socket)| poller.write(socket));
        poller.until(
            untried.peek().map(|_| Instant::now() + HEAD_START).into_iter().chain([deadline]),
        );
        let ready = poller.wait().map_err(|why| why.to_string())?;
        for (address, socket) in calls.extract_if(.., |(_, socket)| ready.has(socket)) {
            match greet(socket, invitation, host) {
                Ok(stream) => return Ok(stream),
                Err(why) => failures.push(format!("{address}: {why}")),
            }
        }
    }
    failures.extend(calls.iter().map(|(address, _)| format!("{address}: no answer")));
    Err(format!(
        "cannot call the mpiexec that started the job ({}). Let its host's firewall admit the other \
         hosts; oob_tcp_if_include and oob_tcp_dynamic_ipv4_ports say where it listens",
        failures.join("; ")
    ))
}

fn dial(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    match socket.connect(&address.into()) {
        Err(why) if why.raw_os_error() != Some(libc::EINPROGRESS) => Err(why),
        _ => Ok(socket),
    }
}

/// Whatever has answered must give the supervisor's own secret.
fn greet(socket: Socket, invitation: &Invitation, host: u32) -> io::Result<TcpStream> {
    socket.take_error()?.map_or(Ok(()), Err)?;
    socket.set_nonblocking(false)?;
    socket.set_read_timeout(Some(invitation.connect_timeout))?;
    let (mut stream, mut answer) = (TcpStream::from(socket), Secret::default());
    stream.write_all(&[&invitation.secrets[0][..], &host.to_le_bytes()].concat())?;
    match stream.read_exact(&mut answer) {
        Ok(()) if answer == invitation.secrets[1] => Ok(stream),
        _ => Err(io::Error::other("what listens there is not this job's mpiexec")),
    }
}
