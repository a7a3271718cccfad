//! The type map of the indexed constructors. Programs make these for one use, with thousands of blocks,
//! so a block costs a number or two and no object.

use crate::bounds::Summary;
use crate::error::{product, sum, within};
use crate::plan::PackNode;
use crate::{Datatype, Error};
use std::sync::Arc;

/// Blocks of elements of one type.
#[derive(Debug)]
pub(crate) struct Indexed {
    pub places: Places,
    /// The least and the greatest of them.
    bounds: (i64, i64),
    pub lens: Lens,
    /// In all the blocks.
    pub elements: i64,
    pub of: Arc<Datatype>,
}

/// Displacements as the program gave them, shared by a type's recipe, map and plan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Places {
    pub given: Arc<Vec<i64>>,
    /// The bytes that they count in.
    pub unit: i64,
}

impl Places {
    pub fn len(&self) -> usize {
        self.given.len()
    }

    /// In bytes.
    #[inline(always)]
    pub fn get(&self, index: usize) -> i64 {
        self.given[index].wrapping_mul(self.unit)
    }

    /// `count` of them from `first` on, in bytes.
    #[inline(always)]
    pub fn some(&self, first: usize, count: usize) -> impl Iterator<Item = i64> + Clone {
        let unit = self.unit;
        self.given[first..][..count].iter().map(move |place| place.wrapping_mul(unit))
    }

    pub fn iter(&self) -> impl Iterator<Item = i64> + Clone {
        self.some(0, self.len())
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Lens {
    Same(i64),
    Each(Vec<i64>),
}

impl Indexed {
    pub fn new(lens: Lens, places: Places, of: &Arc<Datatype>) -> Result<Self, Error> {
        let length = |len| within("a block length", len, 0, i64::MAX);
        let (lens, elements) = match lens {
            Lens::Each(lens) if lens.windows(2).any(|pair| pair[0] != pair[1]) => {
                let elements = lens.iter().try_fold(0, |all, &len| sum(all, length(len)?))?;
                (Lens::Each(lens), elements)
            }
            lens => {
                let len = match lens {
                    Lens::Same(len) => len,
                    Lens::Each(lens) => lens.first().copied().unwrap_or(0),
                };
                (Lens::Same(len), product(length(len)?, places.len() as i64)?)
            }
        };
        let first = places.given.first().copied().unwrap_or(0);
        let widen = |(low, high): (i64, i64), &place: &i64| (low.min(place), high.max(place));
        let (low, high) = places.given.iter().fold((first, first), widen);
        let (low, high) = (product(low, places.unit)?, product(high, places.unit)?);
        let bounds = (low.min(high), low.max(high));
        Ok(Self { places, bounds, lens, elements, of: of.clone() })
    }

    pub fn summary(&self) -> Result<Summary, Error> {
        let (one, extent) = (self.of.summary.as_part(self.of.ub()), self.of.extent());
        match &self.lens {
            Lens::Same(len) => {
                let (low, high) = self.bounds;
                one.repeated(0, *len, extent)?.scattered(self.places.len() as i64, low, high)
            }
            Lens::Each(lens) => {
                let (mut low, mut high) = (i64::MAX, i64::MIN);
                for (first, &len) in self.places.iter().zip(lens).filter(|(_, len)| **len > 0) {
                    let last = sum(first, product(len - 1, extent)?)?;
                    (low, high) = (low.min(first).min(last), high.max(first).max(last));
                }
                one.scattered(self.elements, low, high)
            }
        }
    }

    pub fn compile(&self) -> PackNode {
        let block = |len| self.of.plan().element.clone().repeated(len, self.of.extent() as isize);
        match &self.lens {
            Lens::Same(len) => block(*len).at_each(&self.places),
            Lens::Each(lens) => {
                let blocks = self.places.iter().zip(lens);
                PackNode::joined(blocks.map(|(at, &len)| block(len).moved(at as isize)))
            }
        }
    }
}
