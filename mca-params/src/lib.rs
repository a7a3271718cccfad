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
mod interfaces;
mod layers;
mod notice;
mod param;
mod pattern;
mod queues;
mod registry;
mod rules;
mod section;
mod selection;
mod setting;
mod undeclared;
mod value;

pub use foreign::is_open_mpi_component;
pub use layers::{Folders, Gathered, Inputs, OPEN_MPI_USER_FILE, from_environment};
pub use notice::{Notice, Severity};
pub use param::{Agreement, Choice, DeclarationError, Group, Param};
pub use pattern::matches;
pub use registry::{Registry, nearest};
pub use section::{Condition, Fact, Section};
pub use selection::Selection;
pub use setting::{Error, Export, ITEM_END, Layer, Problem, Setting, Settings, Source, excerpt};
pub use value::{Kind, parse_duration};
