//! The hosts that a job may use: from flags, from files and from a batch system's allocation.

mod allocation;
mod pool;
mod ranges;
mod syntax;

pub use allocation::{Scheduler, is_in_allocation, scheduler};
pub use pool::{Base, Host, Offer, Pool, Share, merged};
pub use syntax::{Entry, Name, lines, read_file, words};

use std::net::{IpAddr, ToSocketAddrs};
use std::sync::OnceLock;

pub fn own_name() -> String {
    static NAME: OnceLock<String> = OnceLock::new();
    NAME.get_or_init(|| rustix::system::uname().nodename().to_string_lossy().into_owned()).clone()
}

/// Whether the resolver gives `name` an address of this machine.
pub fn has_own_address(name: &str) -> bool {
    let own = if_addrs::get_if_addrs().unwrap_or_default();
    let mut addresses = (name, 0).to_socket_addrs().into_iter().flatten();
    addresses.any(|address| own.iter().any(|interface| interface.ip() == address.ip()))
}

/// Whether `name` means this machine wherever it is read.
fn is_loopback(name: &str) -> bool {
    is_same(name, "localhost") || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// The name up to its domain.
fn short(name: &str) -> &str {
    if name.parse::<IpAddr>().is_ok() { name } else { name.split('.').next().unwrap_or(name) }
}

/// Whether two names are equal, or one is short for the other.
fn is_same(one: &str, other: &str) -> bool {
    one.eq_ignore_ascii_case(other)
        || one.eq_ignore_ascii_case(short(other))
        || short(one).eq_ignore_ascii_case(other)
}
