//! A software model of the part of Cray's `libugni` that `ugni-sys` declares. It moves real bytes
//! between the processes of one host, over Unix sockets, with threads in the NIC's place.
//!
//! It is stricter than the hardware. Registrations are not rounded to pages; sources are read late;
//! work is carried out and completed in random order; credits come back in batches; a released
//! message is spoiled; and a full queue drops its events. [`faults`] makes transfers fail.

mod datagram;
mod entries;
mod faults;
mod memory;
mod nic;
mod queue;
mod smsg;
mod transfer;
mod wire;
