//! What a rank publishes, and the handshake that relies on it.
//!
//! Only the job's ranks, and those of jobs that they meet, can read a card. A caller proves that it is one of them, and that it means
//! this very rank, with the card's `knock`; the rank proves itself with the card's `answer`.

use crate::interfaces::Door;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

pub type Secret = [u8; 16];

pub struct Card {
    pub knock: Secret,
    pub answer: Secret,
    /// See [`crate::interfaces::Interfaces::stack`].
    pub stack: u64,
    pub doors: Vec<Door>,
}

const DOOR_BYTES: usize = 24;

impl Card {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = [self.knock, self.answer].concat();
        bytes.extend(self.stack.to_le_bytes());
        for Door { address, interface, speed } in &self.doors {
            bytes.extend(match address.ip() {
                IpAddr::V4(old) => old.to_ipv6_mapped().octets(),
                IpAddr::V6(new) => new.octets(),
            });
            bytes.extend(address.port().to_le_bytes().iter().chain(&interface.to_le_bytes()));
            bytes.extend(speed.to_le_bytes());
        }
        bytes
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let mut fields = Fields(bytes);
        let (knock, answer, stack) =
            (fields.next()?, fields.next()?, u64::from_le_bytes(fields.next()?));
        let door = |bytes| {
            let mut fields = Fields(bytes);
            let ip = Ipv6Addr::from(fields.next::<16>()?).to_canonical();
            let address = SocketAddr::new(ip, u16::from_le_bytes(fields.next()?));
            let interface = u16::from_le_bytes(fields.next()?);
            Some(Door { address, interface, speed: u32::from_le_bytes(fields.next()?) })
        };
        Some(Self {
            knock,
            answer,
            stack,
            doors: fields.0.chunks(DOOR_BYTES).map(door).collect::<Option<_>>()?,
        })
    }
}

/// What a connection is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// The one connection of a pair of ranks that carries their messages.
    Main,
    /// A further one, which carries shares of its caller's long messages.
    Rail,
}

/// The first bytes in either direction. Both are this long, and no more is read before they pass.
pub type Greeting = [u8; 32];

const MAGIC: [u8; 7] = *b"tutti\0\x01";

pub fn hello(knock: Secret, caller: u64, role: Role) -> Greeting {
    greeting(knock, caller, role == Role::Main)
}

/// The caller's identity and purpose, if it knows the knock.
pub fn read_hello(greeting: &Greeting, knock: Secret) -> Option<(u64, Role)> {
    read(greeting, knock).map(|(caller, main)| (caller, if main { Role::Main } else { Role::Rail }))
}

/// Not `welcome` means that the pair has another main connection, made or in the making.
pub fn reply(answer: Secret, welcome: bool) -> Greeting {
    greeting(answer, 0, welcome)
}

/// Whether the caller is welcome, if the reply is from the right rank.
pub fn read_reply(greeting: &Greeting, answer: Secret) -> Option<bool> {
    read(greeting, answer).map(|(_, welcome)| welcome)
}

fn greeting(secret: Secret, word: u64, flag: bool) -> Greeting {
    let parts: [&[u8]; 4] = [&MAGIC, &[flag.into()], &secret, &word.to_le_bytes()];
    parts.concat().try_into().expect("the parts add up")
}

fn read(greeting: &Greeting, secret: Secret) -> Option<(u64, bool)> {
    let mut fields = Fields(greeting);
    let (magic, [flag], given) = (fields.next()?, fields.next()?, fields.next::<16>()?);
    // Compared as one number, so that the time taken does not tell how much was right.
    let proven = u128::from_le_bytes(given) ^ u128::from_le_bytes(secret) == 0;
    (magic == MAGIC && proven).then_some((u64::from_le_bytes(fields.next()?), flag != 0))
}

struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    fn next<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (field, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*field)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    #[test]
    fn a_card_survives_the_trip_in_both_families() {
        let door =
            |address: &str| Door { address: address.parse().unwrap(), interface: 3, speed: 25000 };
        let card = Card {
            knock: [1; 16],
            answer: [2; 16],
            stack: 3,
            doors: vec![door("10.0.0.1:80"), door("[fd00::1]:81")],
        };
        let bytes = card.to_bytes();
        assert_eq!(Card::from_bytes(&bytes).unwrap().doors, card.doors);
        assert!(Card::from_bytes(&bytes[..bytes.len() - 1]).is_none());
    }

    #[test]
    fn a_hello_with_any_wrong_bit_in_its_magic_or_secret_is_refused() {
        let good = hello([9; 16], 5, Role::Rail);
        assert_eq!(read_hello(&good, [9; 16]), Some((5, Role::Rail)));
        for bit in (0..7 * 8).chain(8 * 8..24 * 8) {
            let mut bad = good;
            bad[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(read_hello(&bad, [9; 16]), None);
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_bytes_are_a_card_that_survives_the_trip_or_none(bytes in prop::collection::vec(any::<u8>(), 0..90)) {
            if let Some(card) = Card::from_bytes(&bytes) {
                prop_assert_eq!(card.to_bytes(), bytes.clone());
            }
            prop_assert!(bytes.first_chunk().and_then(|hello| read_hello(hello, [9; 16])).is_none());
        }
    }
}
