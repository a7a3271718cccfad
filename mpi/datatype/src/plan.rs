//! A type compiled for packing: loops and lists over runs of bytes, with basic types forgotten.

use crate::datatype::{Block, Map};
use crate::indexed::Places;
use crate::{Datatype, copy, geometry};
use std::sync::Arc;
use tutti_abi::raw::Layout;

/// The layout comes first, so that its entries can find the rest of the plan.
#[repr(C)]
#[derive(Debug)]
pub(crate) struct PackPlan {
    layout: Layout,
    pub element: PackNode,
    pub extent: isize,
}

/// `size` packed bytes, which start at `at` and are contiguous unless there is a pattern.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PackNode {
    pub at: isize,
    pub size: usize,
    pub pattern: Option<Arc<Pattern>>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Pattern {
    /// As many of `body` as the size calls for.
    Loop { stride: isize, body: PackNode },
    /// `body` at each of several places, which are not evenly spaced.
    Index { places: Places, body: PackNode },
    /// Nodes, none of them empty, each with the packed bytes that come before it.
    List(Vec<(usize, PackNode)>),
}

// Lets `Arc` compare addresses before it compares patterns.
impl Eq for PackNode {}

impl PackPlan {
    #[cold]
    pub fn compile(datatype: &Datatype) -> Self {
        let part = |block: &Block| {
            let element = block.of.plan().element.clone();
            element.repeated(block.len, block.of.extent() as isize).moved(block.at as isize)
        };
        let element = match &datatype.map {
            Map::Leaf(basic) => PackNode { size: basic.size(), ..PackNode::default() },
            Map::Strided { count, stride, block } => part(block).repeated(*count, *stride as isize),
            Map::Indexed(indexed) => indexed.compile(),
            Map::Listed(blocks) => PackNode::joined(blocks.iter().map(part)),
        };
        let layout = Layout { pack: copy::pack, unpack: copy::unpack, reserved: [0; 4] };
        let layout = layout.with_geometry(&geometry::ENTRIES);
        Self { layout, element, extent: datatype.extent() as isize }
    }

    #[inline(always)]
    pub fn is_contiguous(&self, count: usize) -> bool {
        let PackNode { size, pattern, .. } = &self.element;
        count == 0
            || pattern.is_none() && (count == 1 || *size == 0 || self.extent == *size as isize)
    }

    #[inline(always)]
    pub fn layout(&self) -> *const Layout {
        std::ptr::from_ref(self).cast()
    }
}

impl PackNode {
    pub fn walk(&self, origin: isize, show: &mut impl FnMut(isize, usize)) {
        let at = origin.wrapping_add(self.at);
        match self.pattern.as_deref() {
            None => show(at, self.size),
            Some(Pattern::Loop { stride, body }) => (0..(self.size / body.size) as isize)
                .for_each(|index| body.walk(at.wrapping_add(index.wrapping_mul(*stride)), show)),
            Some(Pattern::Index { places, body }) => {
                places.iter().for_each(|place| body.walk(at.wrapping_add(place as isize), show))
            }
            Some(Pattern::List(parts)) => parts.iter().for_each(|(_, part)| part.walk(at, show)),
        }
    }

    pub fn moved(self, by: isize) -> Self {
        Self { at: self.at.wrapping_add(by), ..self }
    }

    pub fn repeated(self, count: i64, stride: isize) -> Self {
        let (at, size) = (self.at, self.size * count as usize);
        if size == 0 {
            return Self::default();
        }
        let seamless = match self.pattern.as_deref() {
            None => stride == self.size as isize,
            Some(Pattern::Loop { stride: step, body }) => {
                step.checked_mul((self.size / body.size) as isize) == Some(stride)
            }
            Some(Pattern::Index { .. } | Pattern::List(_)) => false,
        };
        if count == 1 || seamless {
            return Self { size, ..self };
        }
        let body = Self { at: 0, ..self };
        Self { at, size, pattern: Some(Arc::new(Pattern::Loop { stride, body })) }
    }

    pub fn at_each(self, places: &Places) -> Self {
        let Some(first) = places.iter().next().filter(|_| self.size > 0) else {
            return Self::default();
        };
        let mut steps = places.iter().zip(places.iter().skip(1)).map(|(a, b)| b.wrapping_sub(a));
        let stride = steps.next().unwrap_or(0);
        if steps.all(|step| step == stride) {
            return self.repeated(places.len() as i64, stride as isize).moved(first as isize);
        }
        let (at, size) = (self.at, self.size * places.len());
        let (places, body) = (places.clone(), Self { at: 0, ..self });
        Self { at, size, pattern: Some(Arc::new(Pattern::Index { places, body })) }
    }

    pub fn joined(parts: impl Iterator<Item = Self>) -> Self {
        let (mut list, mut size) = (Vec::<(usize, Self)>::new(), 0);
        for next in parts.filter(|part| part.size > 0) {
            let start = size;
            size += next.size;
            match list.last_mut() {
                Some((_, last)) if last.runs_into(&next) => last.size += next.size,
                _ => list.push((start, next)),
            }
        }
        let Some((_, first)) = list.first() else { return Self::default() };
        let stride = list.get(1).map_or(0, |(_, second)| second.at.wrapping_sub(first.at));
        if list.windows(2).all(|pair| pair[0].1.clone().moved(stride) == pair[1].1) {
            return first.clone().repeated(list.len() as i64, stride);
        }
        Self { at: 0, size, pattern: Some(Arc::new(Pattern::List(list))) }
    }

    fn runs_into(&self, next: &Self) -> bool {
        let end = self.at.wrapping_add(self.size as isize);
        self.pattern.is_none() && next.pattern.is_none() && end == next.at
    }
}
