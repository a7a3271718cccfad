//! Categories: one for each component, and one for each framework's own parameters.

use super::{Label, named, nth, performance};
use crate::{Array, Engine, Result};

struct Category {
    /// As in `btl_sm`.
    name: String,
    controls: Vec<usize>,
}

impl Category {
    fn readings(&self) -> Vec<usize> {
        let prefix = format!("{}_", self.name);
        let counters = performance::counters().into_iter().enumerate();
        counters.filter(|(_, it)| it.name.starts_with(&prefix)).map(|(index, _)| index).collect()
    }
}

fn all(mpi: &Engine) -> impl Iterator<Item = Category> {
    let mut categories: Vec<Category> = Vec::new();
    mpi.tools.with_catalog(|catalog| {
        for (index, param) in catalog.params().iter().enumerate() {
            let name = format!("{}_{}", param.group.framework, param.group.component);
            match categories.iter_mut().find(|known| known.name == name) {
                Some(known) => known.controls.push(index),
                None => categories.push(Category { name, controls: vec![index] }),
            }
        }
    });
    categories.into_iter()
}

pub fn count(mpi: &Engine) -> Result<usize> {
    Ok(all(mpi).count())
}

/// Nothing changes but that performance variables are added.
pub fn changed(mpi: &Engine) -> Result<usize> {
    performance::count(mpi)
}

pub fn index(mpi: &Engine, name: &[u8]) -> Result<usize> {
    named(all(mpi).position(|category| category.name.as_bytes() == name), name)
}

pub fn info(
    mpi: &Engine,
    index: i32,
    name: Label,
    description: Label,
) -> Result<(usize, usize, usize)> {
    let category = nth(all(mpi), index)?;
    name.write(&category.name)?;
    description
        .write(&format!("The parameters and counters of {}", category.name.replace('_', " ")))?;
    Ok((category.controls.len(), category.readings().len(), 0))
}

pub fn controls(mpi: &Engine, index: i32, len: usize, indices: Array) -> Result<()> {
    indices.write(nth(all(mpi), index)?.controls.into_iter().take(len).map(|each| each as i64))
}

pub fn readings(mpi: &Engine, index: i32, len: usize, indices: Array) -> Result<()> {
    indices.write(nth(all(mpi), index)?.readings().into_iter().take(len).map(|each| each as i64))
}

/// A category's events and categories, of which it has none.
pub fn empty_list(mpi: &Engine, index: i32, _: usize, _: Array) -> Result<()> {
    event_count(mpi, index).map(|_| ())
}

pub fn event_count(mpi: &Engine, index: i32) -> Result<usize> {
    nth(all(mpi), index).map(|_| 0)
}
