//! The rule `syntax "interfaces"`: a list of network interfaces, by name or as subnets.

use crate::setting::excerpt;
use std::net::IpAddr;

pub(crate) fn check(item: &str) -> Result<(), String> {
    if item.contains(|letter: char| letter.is_whitespace() || letter == ';') {
        return Err("interfaces are separated by commas".into());
    }
    let is_subnet = |(address, bits): (&str, &str)| match (address.parse(), bits.parse::<u8>()) {
        (Ok(IpAddr::V4(_)), Ok(bits)) => bits <= 32,
        (Ok(IpAddr::V6(_)), Ok(bits)) => bits <= 128,
        _ => false,
    };
    match item.split_once('/').is_none_or(is_subnet) {
        true => Ok(()),
        false => Err(format!("{} is not a network like 10.1.0.0/16", excerpt(item))),
    }
}
