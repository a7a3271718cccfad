//! Going through a type signature piece by piece, with memory for the type's depth only.

use crate::datatype::Map;
use crate::{Basic, Datatype, Widths};
use std::sync::Arc;

/// A position between two basic elements of a message.
#[derive(Clone)]
pub struct Cursor {
    /// The basic elements of one type that come next, and how many they are.
    run: (Basic, usize),
    /// What follows them, innermost last.
    stack: Vec<Frame>,
}

#[derive(Clone)]
struct Frame {
    of: Arc<Datatype>,
    /// Elements, with the one that has been begun.
    left: usize,
    next_block: usize,
}

impl Cursor {
    /// At the start of `count` elements.
    pub fn new(datatype: &Arc<Datatype>, count: usize) -> Self {
        let whole = Frame { of: datatype.clone(), left: count, next_block: 0 };
        Self { run: (Basic::Byte, 0), stack: vec![whole] }
    }

    /// The type of the next basic element.
    pub fn peek(&mut self) -> Option<Basic> {
        while self.run.1 == 0 {
            let Frame { of, left, next_block } = self.stack.pop()?;
            match (&of.map, of.uniform.filter(|basic| basic.members().is_none())) {
                _ if left == 0 || of.size() == 0 => {}
                (&Map::Leaf(basic), _) | (_, Some(basic)) => {
                    self.run = (basic, left * (of.size() / basic.size()))
                }
                (Map::Strided { count, block, .. }, _) => {
                    let left = left * (count * block.len) as usize;
                    self.stack.push(Frame { of: block.of.clone(), left, next_block: 0 });
                }
                (Map::Indexed(indexed), _) => {
                    let left = left * indexed.elements as usize;
                    self.stack.push(Frame { of: indexed.of.clone(), left, next_block: 0 });
                }
                (Map::Listed(blocks), _) => {
                    let block = &blocks[next_block];
                    let inner =
                        Frame { of: block.of.clone(), left: block.len as usize, next_block: 0 };
                    let next_block = (next_block + 1) % blocks.len();
                    let left = left - usize::from(next_block == 0);
                    self.stack.extend([Frame { of, left, next_block }, inner]);
                }
            }
        }
        Some(self.run.0)
    }

    /// Passes as many basic elements as fit in `bytes` at these widths, and shows them as
    /// types with how many of each.
    pub fn advance(
        &mut self,
        mut bytes: usize,
        widths: Widths<'_>,
        mut show: impl FnMut(Basic, usize),
    ) {
        while let Some(basic) = self.peek() {
            let width = widths(basic) as usize;
            let count = self.run.1.min(bytes / width);
            if count == 0 {
                return;
            }
            self.run.1 -= count;
            bytes -= count * width;
            show(basic, count);
        }
    }
}
