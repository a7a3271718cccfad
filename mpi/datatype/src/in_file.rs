//! Types as they lie in a file, whose basic elements may have other widths than in memory.

use crate::construct::Made;
use crate::contents::Recipe;
use crate::datatype::{Block, Map};
use crate::error::product;
use crate::indexed::{Indexed, Places};
use crate::plan::{PackNode, Pattern};
use crate::{Basic, Combiner, Datatype};
use std::sync::Arc;

/// The bytes that a basic element takes in a file.
pub type Widths<'a> = &'a dyn Fn(Basic) -> i64;

/// How a type's data follows on itself, from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Course {
    /// Each stretch starts after the last has ended.
    Ascending,
    /// None starts before the last one started.
    Overlapping,
    Backward,
}

/// Some contiguous bytes, and the evenly spaced runs that are known to come next.
#[derive(Clone, Copy, Debug, Default)]
pub struct Row {
    pub at: i64,
    pub len: u64,
    /// The length of a whole run, of which those bytes are the end.
    whole: u64,
    stride: i64,
    following: u64,
}

impl Row {
    /// Passes `len` bytes, at most its own. Returns whether it knows where the next is.
    #[inline(always)]
    pub fn advance(&mut self, len: u64) -> bool {
        (self.at, self.len) = (self.at.wrapping_add(len as i64), self.len - len);
        if self.len == 0 && self.following > 0 {
            self.at = self.at.wrapping_sub(self.whole as i64).wrapping_add(self.stride);
            (self.len, self.following) = (self.whole, self.following - 1);
        }
        self.len > 0
    }

    /// The stride, if this is a whole run that others follow after a gap.
    #[inline(always)]
    pub fn spacing(&self) -> Option<i64> {
        let has_gaps = self.following > 0 && self.stride > self.whole as i64;
        (has_gaps && self.len == self.whole).then_some(self.stride)
    }

    /// For a row with a [`Self::spacing`]: passes up to `most` runs, and returns how many. The last
    /// stays, since it may join the next row's first.
    #[inline(always)]
    pub fn pass_runs(&mut self, most: u64) -> u64 {
        let count = most.min(self.following);
        self.at = self.at.wrapping_add(self.stride.wrapping_mul(count as i64));
        self.following -= count;
        count
    }
}

#[test]
fn passing_runs_at_once_ends_where_passing_them_one_by_one_does() {
    let row = Row { at: 7, len: 3, whole: 3, stride: 5, following: 4 };
    for most in 0..7 {
        let (mut at_once, mut one_by_one) = (row, row);
        assert_eq!(at_once.pass_runs(most), most.min(4));
        (0..most.min(4)).for_each(|_| assert!(one_by_one.advance(3)));
        assert_eq!(format!("{at_once:?}"), format!("{one_by_one:?}"));
    }
    let others = [Row { len: 2, ..row }, Row { stride: 3, ..row }, Row { following: 0, ..row }];
    assert_eq!((row.spacing(), others.map(|it| it.spacing())), (Some(5), [None; 3]));
}

/// Where a part's first and last stretches start, and where its data ends.
#[derive(Clone, Copy)]
struct Reach {
    first: i64,
    last: i64,
    end: i64,
    course: Course,
}

impl Reach {
    fn of(part: &PackNode) -> Self {
        let reach = match part.pattern.as_deref() {
            None => Self { first: 0, last: 0, end: part.size as i64, course: Course::Ascending },
            Some(Pattern::Loop { stride, body }) => {
                let (one, stride) = (Self::of(body), *stride as i64);
                let to_last = stride.wrapping_mul((part.size / body.size) as i64 - 1);
                Self { course: one.then(one.moved(stride)).course, ..one.then(one.moved(to_last)) }
            }
            Some(Pattern::Index { places, body }) => {
                let one = Self::of(body);
                let each = places.iter().map(|place| one.moved(place));
                each.reduce(Self::then).expect("an index has places")
            }
            Some(Pattern::List(parts)) => {
                let each = parts.iter().map(|(_, part)| Self::of(part));
                each.reduce(Self::then).expect("a list has parts")
            }
        };
        reach.moved(part.at as i64)
    }

    fn moved(self, by: i64) -> Self {
        let [first, last, end] = [self.first, self.last, self.end].map(|at| at.wrapping_add(by));
        Self { first, last, end, ..self }
    }

    fn then(self, next: Self) -> Self {
        let step = match next.first {
            start if start >= self.end => Course::Ascending,
            start if start >= self.last => Course::Overlapping,
            _ => Course::Backward,
        };
        let course = step.max(self.course).max(next.course);
        Self { first: self.first, last: next.last, end: self.end.max(next.end), course }
    }
}

impl Datatype {
    /// The course of one element.
    pub fn course(&self) -> Course {
        Reach::of(&self.plan().element).course
    }

    /// At most how many runs of bytes one element has.
    pub fn run_count(&self) -> usize {
        fn within(part: &PackNode) -> usize {
            match part.pattern.as_deref() {
                None => 1,
                Some(Pattern::Loop { body, .. } | Pattern::Index { body, .. }) => {
                    part.size / body.size * within(body)
                }
                Some(Pattern::List(parts)) => parts.iter().map(|(_, part)| within(part)).sum(),
            }
        }
        within(&self.plan().element)
    }

    /// Where packed byte `offset` of an endless row of elements lies. The type must have data.
    pub fn row_at(&self, offset: u64) -> Row {
        let mut part = &self.plan().element;
        if self.is_contiguous(2) {
            let at = (part.at as i64).wrapping_add(offset as i64);
            return Row { at, len: u64::MAX, whole: u64::MAX, stride: 0, following: 0 };
        }
        let mut at = self.extent().wrapping_mul((offset / part.size as u64) as i64);
        let mut offset = (offset % part.size as u64) as usize;
        let (mut stride, mut following) = (self.extent(), u64::MAX);
        loop {
            at = at.wrapping_add(part.at as i64);
            (at, part, offset, following) = match part.pattern.as_deref() {
                None => {
                    let (whole, len) = (part.size as u64, (part.size - offset) as u64);
                    return Row {
                        at: at.wrapping_add(offset as i64),
                        len,
                        whole,
                        stride,
                        following,
                    };
                }
                Some(Pattern::Loop { stride: step, body }) => {
                    let (index, count) = (offset / body.size, part.size / body.size);
                    stride = *step as i64;
                    let at = at.wrapping_add(stride.wrapping_mul(index as i64));
                    (at, body, offset % body.size, (count - 1 - index) as u64)
                }
                Some(Pattern::Index { places, body }) => {
                    (at.wrapping_add(places.get(offset / body.size)), body, offset % body.size, 0)
                }
                Some(Pattern::List(parts)) => {
                    let (before, next) = &parts[parts.partition_point(|it| it.0 <= offset) - 1];
                    (at, next, offset - before, 0)
                }
            };
        }
    }

    /// Shows each basic type that it is made of, some of them more than once.
    pub fn for_each_ingredient(&self, show: &mut dyn FnMut(Basic)) {
        match &self.map {
            Map::Leaf(basic) if basic.size() == 0 => {}
            Map::Leaf(basic) => show(*basic),
            Map::Strided { block, .. } => block.of.for_each_ingredient(show),
            Map::Indexed(indexed) if indexed.places.len() == 0 => {}
            Map::Indexed(indexed) => indexed.of.for_each_ingredient(show),
            Map::Listed(blocks) => blocks.iter().for_each(|it| it.of.for_each_ingredient(show)),
        }
    }

    /// The type as it would be on a machine with these widths and no padding, made of bytes.
    /// Displacements that were given in elements scale, and those given in bytes stay.
    pub fn in_file(self: &Arc<Self>, widths: Widths<'_>) -> Made {
        use Combiner::*;
        let bytes = |len| Self::contiguous(len, &Self::predefined(Basic::Byte));
        match (&self.map, self.combiner()) {
            (Map::Leaf(basic), _) if basic.size() == 0 => Ok(self.clone()),
            (Map::Leaf(basic), _) => bytes(widths(*basic)),
            (_, Named) => {
                let (value, index) = self.uniform.and_then(Basic::members).expect("it is a pair");
                bytes(widths(value) + widths(index))
            }
            (_, Hvector | Hindexed | HindexedBlock | Struct) => {
                self.rebuilt(&Ok, &|of| of.in_file(widths), None)
            }
            (_, Resized) => self.rebuilt(&Ok, &|of| of.in_file(widths), Some(self.ub())),
            _ => {
                let old = &self.recipe.datatypes[0];
                self.scaled(old, &old.in_file(widths)?)
            }
        }
    }

    /// With `new` for `old`, in whose extents all its displacements were given.
    fn scaled(self: &Arc<Self>, old: &Arc<Self>, new: &Arc<Self>) -> Made {
        if Arc::ptr_eq(self, old) {
            return Ok(new.clone());
        }
        let scale = |at: i64| product(at.checked_div(old.extent()).unwrap_or(0), new.extent());
        // A dimension of an array is the one inner type with bounds of its own.
        let is_dimension = self.combiner() == Combiner::Named && matches!(self.map, Map::Listed(_));
        let upper = is_dimension.then(|| scale(self.ub())).transpose()?;
        self.rebuilt(&scale, &|of| of.scaled(old, new), upper)
    }

    /// The same map with other displacements and parts. With `upper`, it gets explicit bounds.
    fn rebuilt(
        &self,
        place: &dyn Fn(i64) -> Result<i64, crate::Error>,
        part: &dyn Fn(&Arc<Self>) -> Made,
        upper: Option<i64>,
    ) -> Made {
        let block = |it: &Block| Ok(Block { at: place(it.at)?, len: it.len, of: part(&it.of)? });
        let map = match &self.map {
            Map::Leaf(basic) => Map::Leaf(*basic),
            Map::Strided { count, stride, block: each } => {
                Map::Strided { count: *count, stride: place(*stride)?, block: block(each)? }
            }
            Map::Indexed(Indexed { places, lens, of, .. }) => {
                let given = Arc::new(places.iter().map(place).collect::<Result<_, _>>()?);
                Map::Indexed(Indexed::new(lens.clone(), Places { given, unit: 1 }, &part(of)?)?)
            }
            Map::Listed(blocks) => Map::Listed(blocks.iter().map(block).collect::<Result<_, _>>()?),
        };
        Self::assemble(map, upper.map(|upper| (self.lb(), upper)), Recipe::named()).map(Arc::new)
    }
}
