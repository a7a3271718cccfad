//! Typed parameters, set in layers by files, the environment and the command line.
//!
//! Three steps, each usable alone:
//!
//! 1. [`Inputs::gather`] reads [`Setting`]s, which are untyped text with a [`Source`].
//! 2. [`Registry::declare`] takes the declarations in a manifest.
//! 3. [`Registry::apply`] checks the settings against them, and keeps each parameter's winner.
#![forbid(unsafe_code)]

pub mod file;

mod foreign;
mod layers;
mod param;
mod queues;
mod registry;
mod selection;
mod setting;
mod value;

pub use layers::{Inputs, from_environment};
pub use param::{Agreement, Choice, DeclarationError, Group, Param};
pub use registry::{Notice, Registry, nearest};
pub use selection::Selection;
pub use setting::{Error, Export, Layer, Problem, Setting, Settings, Source};
pub use value::{Kind, parse_duration};
