//! The socket that a launcher leaves open as `PMI_FD`.

use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{SendFlags, send};
use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use tutti_abi::Error;

pub struct Channel {
    socket: BufReader<UnixStream>,
}

impl Channel {
    /// Opens the conversation, which starts alike in both versions.
    pub fn open(version: u32, subversion: u32) -> Result<Self, Error> {
        let number = crate::number_in("PMI_FD")?;
        let closed = |why| {
            format!("PMI_FD={number} is no open socket ({why}); a wrapper script must not close it")
        };
        // SAFETY: the number is not negative, and the launcher keeps it for this use. If a wrapper
        // has closed it or used it for a file, the first call fails.
        let given = unsafe { BorrowedFd::borrow_raw(number.try_into()?) };
        rustix::net::sockopt::socket_type(given).map_err(closed)?;
        // A program that this rank starts must not speak in its name.
        fcntl_setfd(given, FdFlags::CLOEXEC).map_err(closed)?;
        let socket = BufReader::new(given.try_clone_to_owned()?.into());
        let mut channel = Self { socket };
        channel.send(&format!("cmd=init pmi_version={version} pmi_subversion={subversion}\n"))?;
        Fields::split(&channel.line()?, ' ').succeeded()?;
        Ok(channel)
    }

    pub fn send(&mut self, text: &str) -> Result<(), Error> {
        let mut rest = text.as_bytes();
        while !rest.is_empty() {
            let sent = retry_on_intr(|| send(self.socket.get_ref(), rest, SendFlags::NOSIGNAL));
            rest = &rest[sent.map_err(|why| lost(why.into()))?..];
        }
        Ok(())
    }

    pub fn line(&mut self) -> Result<String, Error> {
        let mut line = String::new();
        match self.socket.read_line(&mut line).map_err(lost)? {
            0 => Err(lost(io::ErrorKind::UnexpectedEof.into())),
            _ => Ok(line.trim_end().into()),
        }
    }

    pub fn text(&mut self, len: usize) -> Result<String, Error> {
        let mut bytes = vec![0; len];
        self.socket.read_exact(&mut bytes).map_err(lost)?;
        Ok(String::from_utf8(bytes)?)
    }

    /// For another process to speak in this one's name.
    pub(crate) fn share(&self) -> io::Result<OwnedFd> {
        Ok(self.socket.get_ref().try_clone()?.into())
    }
}

fn lost(why: io::Error) -> Error {
    format!("the connection on PMI_FD is lost: {why}").into()
}

/// A reply, made of `name=value` pairs.
pub struct Fields(Vec<(String, String)>);

impl Fields {
    pub fn split(reply: &str, separator: char) -> Self {
        let pairs = reply.split(separator).filter_map(|pair| pair.split_once('='));
        Self(pairs.map(|(name, value)| (name.into(), value.into())).collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    pub fn number(&self, name: &str) -> Option<u32> {
        self.get(name)?.parse().ok()
    }

    pub fn succeeded(self) -> Result<Self, Error> {
        if self.get("rc").is_none_or(|code| code == "0") {
            return Ok(self);
        }
        let pairs: Vec<_> = self.0.iter().map(|(name, value)| format!("{name}={value}")).collect();
        Err(format!("the launcher refused: {}", pairs.join(" ")).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_reply_has_only_fields_that_it_holds(reply in "([ ;=]|rc|cmd|-1|0|\\PC){0,20}", separator in prop::sample::select(&[' ', ';'][..])) {
            let fields = Fields::split(&reply, separator);
            let found = fields.get("cmd").map(|value| format!("cmd={value}"));
            prop_assert!(found.is_none_or(|field| reply.contains(&field)));
            let _ = fields.succeeded();
        }
    }
}
