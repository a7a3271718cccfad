//! What the clients of other launchers share: how a job ends, and all of PMI-1 and PMI-2 but their
//! wording.

mod announcing;
mod channel;
mod guard;
mod mapping;
mod store;

pub use announcing::Announcing;
pub use channel::{Channel, Fields};
pub use guard::Guard;
pub use mapping::Mapping;
pub use store::{Dialect, Store};

/// A number that the launcher has put in the environment.
pub fn number_in(variable: &str) -> Result<u32, tutti_abi::Error> {
    let number = std::env::var(variable).ok().and_then(|text| text.parse().ok());
    number.ok_or_else(|| format!("the launcher has not set {variable} to a number").into())
}
