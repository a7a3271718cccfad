//! A datatype, and what can be asked of it.

use crate::bounds::{Bounds, Summary};
use crate::contents::Recipe;
use crate::indexed::Indexed;
use crate::plan::PackPlan;
use crate::{Basic, Error};
use std::any::Any;
use std::sync::Arc;
use std::sync::OnceLock;
use tutti_abi::raw::Buffer;

/// A predefined or derived datatype. It keeps alive the types that it was made of.
#[derive(Debug)]
pub struct Datatype {
    pub(crate) summary: Summary,
    pub(crate) bounds: Bounds,
    pub(crate) map: Map,
    pub(crate) recipe: Recipe,
    pub(crate) uniform: Option<Basic>,
    plan: OnceLock<PackPlan>,
    /// See [`Self::keeping`].
    _kept: Option<Box<dyn Any + Send + Sync>>,
}

/// A type map, in the few forms that all constructors come down to.
#[derive(Debug)]
pub(crate) enum Map {
    /// Never a pair, which is a list of its members.
    Leaf(Basic),
    Strided {
        count: i64,
        stride: i64,
        block: Block,
    },
    Indexed(Indexed),
    Listed(Vec<Block>),
}

/// `len` elements of a type, an extent apart.
#[derive(Debug)]
pub(crate) struct Block {
    pub at: i64,
    pub len: i64,
    pub of: Arc<Datatype>,
}

impl Datatype {
    /// A new object for a predefined type.
    pub fn predefined(basic: Basic) -> Arc<Self> {
        let map = basic.members().map_or(Map::Leaf(basic), |(value, index)| {
            let member = |at, basic| Block { at: at as i64, len: 1, of: Self::predefined(basic) };
            let second = value.size().next_multiple_of(index.alignment());
            Map::Listed(vec![member(0, value), member(second, index)])
        });
        let made = Self::assemble(map, None, Recipe::named()).expect("predefined types are small");
        Arc::new(Self { uniform: Some(basic), ..made })
    }

    /// `marks` are a lower and an upper bound that replace the map's own.
    pub(crate) fn assemble(
        map: Map,
        marks: Option<(i64, i64)>,
        recipe: Recipe,
    ) -> Result<Self, Error> {
        let mut summary = map.summary()?;
        if let Some((lb, ub)) = marks {
            summary = summary.marked(lb, ub);
        }
        let (bounds, uniform) = (summary.bounds()?, map.uniform());
        Ok(Self { summary, bounds, map, recipe, uniform, plan: OnceLock::new(), _kept: None })
    }

    /// A copy of `old` that also keeps `layout` alive, for a buffer whose layout is not the type's own.
    pub fn keeping(old: &Arc<Self>, layout: Box<dyn Any + Send + Sync>) -> Arc<Self> {
        let mut copy = Self::dup(old);
        Arc::get_mut(&mut copy).expect("it is new")._kept = Some(layout);
        copy
    }

    /// Packed bytes in one element. At most `i64::MAX`.
    #[inline(always)]
    pub fn size(&self) -> usize {
        self.summary.size as usize
    }

    /// The lower bound.
    #[inline(always)]
    pub fn lb(&self) -> i64 {
        self.bounds.lb
    }

    /// The upper bound.
    pub fn ub(&self) -> i64 {
        self.bounds.lb + self.bounds.extent
    }

    /// Bytes from one element to the next. It may be zero or negative.
    #[inline(always)]
    pub fn extent(&self) -> i64 {
        self.bounds.extent
    }

    /// Where the data starts.
    pub fn true_lb(&self) -> i64 {
        self.bounds.true_lb
    }

    /// Bytes from the first of the data to just past the last.
    pub fn true_extent(&self) -> i64 {
        self.bounds.true_extent
    }

    /// The strictest alignment of its parts.
    pub fn alignment(&self) -> usize {
        self.summary.alignment.max(1) as usize
    }

    /// The predefined type that all its data is of, if there is just one. A pair counts as one.
    #[inline]
    pub fn uniform(&self) -> Option<Basic> {
        self.uniform
    }

    /// Compiles the type for packing now, which otherwise happens on first use.
    pub fn commit(&self) {
        self.plan();
    }

    /// Whether `count` elements are contiguous in the order in which they are packed.
    #[inline]
    pub fn is_contiguous(&self, count: usize) -> bool {
        self.plan().is_contiguous(count)
    }

    /// Describes `count` elements at `base`, which is null for `MPI_BOTTOM`. The buffer has no
    /// layout if the data is contiguous; otherwise it is valid only while this object lives.
    ///
    /// The caller sees to it that `count * self.size()` does not overflow.
    #[inline]
    pub fn buffer(&self, base: *mut u8, count: usize) -> Buffer {
        let (plan, len) = (self.plan(), count * self.size());
        if plan.is_contiguous(count) {
            Buffer::contiguous(base.wrapping_offset(plan.element.at), len)
        } else {
            Buffer::scattered(base, len, plan.layout())
        }
    }

    /// Shows the displacement and length of each stretch of `count` elements, in packing order.
    pub fn for_each_run(&self, count: usize, mut show: impl FnMut(isize, usize)) {
        let PackPlan { element, extent, .. } = self.plan();
        if self.is_contiguous(count) {
            return show(element.at, count * self.size());
        }
        (0..count as isize).for_each(|index| element.walk(index.wrapping_mul(*extent), &mut show));
    }

    /// For `MPI_Get_elements`: the basic elements in the first `bytes` packed bytes of a message,
    /// or `None` if that ends inside one.
    pub fn elements_in(&self, bytes: u64) -> Option<u64> {
        self.convert(bytes, |summary| summary.size, |summary| summary.elements)
    }

    /// For `MPI_Status_set_elements`: the packed bytes of the first `elements` basic elements, or
    /// `None` if no message has so many.
    pub fn bytes_in(&self, elements: u64) -> Option<u64> {
        self.convert(elements, |summary| summary.elements, |summary| summary.size)
    }

    /// Measures by `to` the start of a message that measures `amount` by `from`.
    fn convert(&self, amount: u64, from: Measure, to: Measure) -> Option<u64> {
        if amount == 0 {
            return Some(0);
        }
        let each = from(&self.summary) as u64;
        let mut total = amount.checked_div(each)?.checked_mul(to(&self.summary) as u64)?;
        let mut rest = amount % each;
        let blocks = match &self.map {
            Map::Leaf(_) => &[],
            Map::Strided { block: Block { of, .. }, .. } | Map::Indexed(Indexed { of, .. }) => {
                return total.checked_add(of.convert(rest, from, to)?);
            }
            Map::Listed(blocks) => blocks.as_slice(),
        };
        for block in blocks {
            let taken = rest.min((from(&block.of.summary) * block.len) as u64);
            total = total.checked_add(block.of.convert(taken, from, to)?)?;
            rest -= taken;
        }
        (rest == 0).then_some(total)
    }

    #[inline]
    pub(crate) fn plan(&self) -> &PackPlan {
        self.plan.get_or_init(|| PackPlan::compile(self))
    }
}

type Measure = fn(&Summary) -> i64;

impl Map {
    fn summary(&self) -> Result<Summary, Error> {
        let of = |Block { at, len, of }: &Block| {
            of.summary.as_part(of.ub()).repeated(*at, *len, of.extent())
        };
        match self {
            Self::Leaf(basic) => Ok(Summary::of(*basic)),
            Self::Strided { count, stride, block } => of(block)?.repeated(0, *count, *stride),
            Self::Indexed(indexed) => indexed.summary(),
            Self::Listed(blocks) => {
                blocks.iter().try_fold(Summary::default(), |all, block| all.joined(of(block)?))
            }
        }
    }

    fn uniform(&self) -> Option<Basic> {
        match self {
            Self::Leaf(basic) => Some(*basic),
            Self::Strided { block, .. } => block.of.uniform,
            Self::Indexed(indexed) => indexed.of.uniform,
            Self::Listed(blocks) => {
                let mut with_data = blocks.iter().filter(|b| b.len > 0 && b.of.size() > 0);
                let first = with_data.next().or(blocks.first())?.of.uniform;
                first.filter(|_| with_data.all(|block| block.of.uniform == first))
            }
        }
    }
}
