//! Which host each rank is on, and which CPUs it may run on there.
//!
//! The launcher reads a [`Request`] from the parameters and [`map`]s the ranks to hosts, which gives
//! a [`Layout`]. Each host then binds its own ranks by the request's [`Policy`], in [`bind_host`].

mod binding;
mod claims;
mod conflicts;
mod dealing;
mod display;
mod host;
mod layout;
mod machine;
mod mapping;
mod policy;
mod rank_file;
mod request;

pub use claims::Claim;
pub use display::{preview, show};
pub use host::{Bound, bind_host};
pub use layout::Layout;
pub use machine::Machine;
pub use mapping::{Map, map};
pub use policy::Policy;
pub use request::Request;
pub use tutti_topology::cpus::{Cpus, spell};
