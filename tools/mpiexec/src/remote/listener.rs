//! The ports at which agents call. They are open only until all have, and a caller must give the job's
//! secret before a byte of it is believed.

use super::{Doors, Invitation, Secret};
use crate::hosts;
use crate::poller::{Poller, Ready};
use ipnet::IpNet;
use socket2::{Domain, Socket, Type};
use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};
use std::ops::RangeInclusive;
use std::process::Command;
use tutti_launch_protocol::random_word;

/// The secret, and the number of the caller's host.
const GREETING: usize = size_of::<Secret>() + size_of::<u32>();
/// Beyond one for each host, so many callers may be silent. Then the oldest is dropped.
const SPARE_CALLERS: usize = 64;

pub struct Listener {
    ports: Vec<TcpListener>,
    secrets: [Secret; 2],
    /// Each with what it has said so far.
    callers: VecDeque<(TcpStream, Vec<u8>)>,
    most_callers: usize,
}

impl Listener {
    pub fn open(doors: &Doors, hosts: usize) -> Result<(Self, Invitation), String> {
        let attempts: Vec<_> =
            own_addresses(doors)?.into_iter().map(|ip| listen(ip, doors.ports.clone())).collect();
        if let (true, Some(Err(why))) = (attempts.iter().all(Result::is_err), attempts.first()) {
            return Err(format!(
                "cannot listen for other hosts: {why}; see oob_tcp_dynamic_ipv4_ports"
            ));
        }
        let ports: Vec<_> = attempts.into_iter().flatten().collect();
        let secrets = [(); 2]
            .map(|()| (u128::from(random_word()) << 64 | u128::from(random_word())).to_le_bytes());
        let invitation = Invitation {
            addresses: ports.iter().filter_map(|port| port.local_addr().ok()).collect(),
            secrets,
            connect_timeout: doors.connect_timeout,
            link_timeout: doors.link_timeout,
            detaches: false,
        };
        let most_callers = hosts + SPARE_CALLERS;
        Ok((Self { ports, secrets, callers: VecDeque::new(), most_callers }, invitation))
    }

    pub fn watch<'a>(&'a self, poller: &mut Poller<'a>) {
        self.ports.iter().for_each(|port| poller.read(port));
        self.callers.iter().for_each(|(stream, _)| poller.read(stream));
    }

    /// Returns the agents that have proved themselves, each with the number of its host.
    pub fn turn(&mut self, ready: &Ready) -> io::Result<Vec<(usize, TcpStream)>> {
        let mut agents = Vec::new();
        for (mut stream, mut said) in std::mem::take(&mut self.callers) {
            let wanted = (GREETING - said.len()) as u64;
            match ready.has(&stream).then(|| (&stream).take(wanted).read_to_end(&mut said)) {
                Some(Ok(_)) => {
                    let host =
                        self.host_of(&said).filter(|_| stream.write_all(&self.secrets[1]).is_ok());
                    agents.extend(host.map(|host| (host, stream)));
                }
                Some(Err(why)) if why.kind() != ErrorKind::WouldBlock => {}
                _ => self.callers.push_back((stream, said)),
            }
        }
        for port in self.ports.iter().filter(|port| ready.has(port)) {
            for _ in 0..SPARE_CALLERS {
                match port.accept() {
                    Ok((stream, _)) => {
                        stream.set_nonblocking(true)?;
                        self.callers.push_back((stream, Vec::new()));
                    }
                    Err(why) if why.raw_os_error() == Some(libc::EMFILE) => return Err(why),
                    Err(_) => break,
                }
            }
        }
        self.callers.drain(..self.callers.len().saturating_sub(self.most_callers));
        Ok(agents)
    }

    fn host_of(&self, greeting: &[u8]) -> Option<usize> {
        let (secret, host) = greeting.split_first_chunk()?;
        // As numbers, so that the time it takes does not show how much was right.
        (u128::from_le_bytes(*secret) == u128::from_le_bytes(self.secrets[0])).then_some(())?;
        Some(u32::from_le_bytes(host.try_into().ok()?) as usize)
    }
}

fn own_addresses(Doors { include, exclude, .. }: &Doors) -> Result<Vec<IpAddr>, String> {
    let mut all = if_addrs::get_if_addrs()
        .map_err(|why| format!("cannot list this host's addresses: {why}"))?;
    all.retain(|it| {
        (it.is_oper_up() || it.is_loopback()) && !(it.is_link_local() && it.ip().is_ipv6())
    });
    all.sort_by_key(|it| (it.is_loopback(), it.ip().is_ipv6()));
    let is_among = |it: &if_addrs::Interface, words: &[String]| {
        let has_it = |word: &String| word.parse::<IpNet>().is_ok_and(|net| net.contains(&it.ip()));
        words.iter().any(|word| *word == it.name || word.parse() == Ok(it.ip()) || has_it(word))
    };
    let is_chosen =
        |it: &&_| (include.is_empty() || is_among(it, include)) && !is_among(it, exclude);
    let chosen: Vec<_> = all.iter().filter(is_chosen).map(if_addrs::Interface::ip).collect();
    if chosen.is_empty() {
        let present: Vec<_> = all.iter().map(|it| format!("{} ({})", it.name, it.ip())).collect();
        return Err(format!(
            "oob_tcp_if_include (-iface) and oob_tcp_if_exclude leave no interface at which other hosts can \
             call. This host has {}",
            present.join(", ")
        ));
    }
    Ok(chosen)
}

fn listen(ip: IpAddr, range: Option<RangeInclusive<u16>>) -> io::Result<TcpListener> {
    let attempt = |port| {
        let address = SocketAddr::new(ip, port);
        let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
        socket.set_reuse_address(port != 0)?;
        socket.bind(&address.into())?;
        socket.listen(i32::MAX).map(|()| socket.into())
    };
    let mut ports = range.unwrap_or(0..=0);
    let last = ports.next_back().unwrap_or(0);
    ports.find_map(|port| attempt(port).ok()).map_or_else(|| attempt(last), Ok)
}

/// A login node's firewall is often open only where Hydra or `srun` has been told to listen.
pub fn ports_of_the_site() -> Option<RangeInclusive<u16>> {
    let of_hydra =
        ["MPIEXEC_PORT_RANGE", "MPIEXEC_PORTRANGE", "MPICH_PORT_RANGE", "MPIR_CVAR_CH3_PORT_RANGE"];
    of_hydra.iter().find_map(|name| parse_ports(&std::env::var(name).ok()?)).or_else(|| {
        let ask = || Command::new("scontrol").args(["show", "config"]).output().ok();
        let settings = String::from_utf8(hosts::is_in_allocation().then(ask)??.stdout).ok()?;
        let line = settings.lines().find(|line| line.starts_with("SrunPortRange"))?;
        parse_ports(line.split_once('=')?.1)
    })
}

/// Reads `FIRST-LAST`, `FIRST:LAST` or one port.
pub fn parse_ports(text: &str) -> Option<RangeInclusive<u16>> {
    let (first, last) = text.split_once(['-', ':']).unwrap_or((text, text));
    Some(first.trim().parse().ok()?..=last.trim().parse().ok()?)
        .filter(|it| *it.start() > 0 && !it.is_empty())
}
