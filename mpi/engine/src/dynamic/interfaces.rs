//! The addresses at which other hosts are to reach this one.

use if_addrs::Interface;
use ipnet::IpNet;
use std::io;
use std::net::IpAddr;
use tutti_catalog::Catalog;

fn reachable() -> io::Result<Vec<Interface>> {
    let mut all = if_addrs::get_if_addrs()?;
    all.retain(|it| !it.is_loopback() && !it.is_link_local());
    all.sort_by_key(|it| (!it.is_oper_up(), it.ip().is_ipv6()));
    Ok(all)
}

/// All that other hosts may be able to reach.
pub fn own_addresses() -> io::Result<Vec<IpAddr>> {
    Ok(reachable()?.iter().map(Interface::ip).collect())
}

/// Those of them that the site or the user allows for the job's TCP traffic.
pub fn allowed_addresses(catalog: &Catalog) -> io::Result<Vec<IpAddr>> {
    let list = |name| catalog.value(name).map(|list| list.to_string()).unwrap_or_default();
    let (included, excluded) = (list("btl_tcp_if_include"), list("btl_tcp_if_exclude"));
    let is_allowed = |it: &&Interface| {
        let is_named = |word: &str| {
            word == it.name || word.parse::<IpNet>().is_ok_and(|network| network.contains(&it.ip()))
        };
        let has = |list: &str| list.split(',').map(str::trim).any(is_named);
        if included.is_empty() { !has(&excluded) } else { has(&included) }
    };
    Ok(reachable()?.iter().filter(is_allowed).map(Interface::ip).collect())
}
