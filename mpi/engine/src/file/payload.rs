//! The program's data as a stream of the file's bytes. Where the two differ, it is converted piece
//! by piece.

use super::representation::{Conversion, Representation};
use super::{Direction, resize_copy};
use crate::datatype::{Data, Type};
use crate::{Result, device, fail};
use std::rc::Rc;
use tutti_abi::Target;
use tutti_datatype::{Basic, Cursor};

/// File bytes that are converted at once.
const PIECE_BYTES: usize = 4 << 20;

pub(super) struct Payload {
    data: Data,
    direction: Direction,
    /// Its bytes as the file has them.
    len: usize,
    /// How many of those [`Self::next`] has handed out.
    handed_out: usize,
    /// Absent if the file's bytes are those of memory.
    converter: Option<Converter>,
}

struct Converter {
    representation: Representation,
    address: *mut u8,
    datatype: Rc<Type>,
    /// The file bytes of one element.
    each: usize,
    cursor: Cursor,
    /// What lies before the cursor.
    done: Extent,
    /// The stream from `offset` on: converted and not yet written, or read and not yet converted.
    bytes: Vec<u8>,
    offset: usize,
}

/// Some basic elements, and their bytes in memory and in the file.
#[derive(Clone, Copy, Default)]
struct Extent {
    items: usize,
    native: usize,
    in_file: usize,
}

impl Payload {
    /// `data` is `count` elements of `datatype` at `address`.
    pub fn new(
        (representation, direction): (&Representation, Direction),
        (address, count, datatype): (*mut u8, usize, Rc<Type>),
        data: Data,
    ) -> Result<Self> {
        let len = data.buffer.len;
        // A broken device then leaves the file as it was.
        let staged = device::staged(&data.buffer).filter(|_| direction == Direction::Write);
        staged.map_or(Ok(()), |staged| staged.prime(&data.buffer)).map_err(device::failure)?;
        if matches!(representation, Representation::Native(_)) || len == 0 {
            return Ok(Self { data, direction, len, handed_out: 0, converter: None });
        }
        let each = representation.in_file(&datatype.inner)?.size();
        let len = each.saturating_mul(count);
        let mut converter = Converter {
            representation: representation.clone(),
            address,
            cursor: Cursor::new(&datatype.inner, count),
            datatype,
            each,
            done: Extent::default(),
            bytes: Vec::new(),
            offset: 0,
        };
        // A conversion that fails from the start then moves no file pointer.
        if direction == Direction::Write {
            converter.encode(&data, 1)?;
        }
        Ok(Self { data, direction, len, handed_out: 0, converter: Some(converter) })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The most to ask [`Self::next`] for, if that much is to be `copied` at no other cost.
    pub fn longest_piece(&self, copied: usize) -> usize {
        if self.converter.is_some() { copied } else { usize::MAX }
    }

    /// The next `len` bytes to write, or room for those that are read next. The last room has been
    /// filled.
    pub fn next(&mut self, len: usize) -> Result<Target<'_>> {
        let start = self.handed_out;
        self.handed_out += len;
        let Some(converter) = &mut self.converter else {
            return Ok(self.data.target().slice(start, len));
        };
        match self.direction {
            Direction::Write if converter.done.in_file < start + len => {
                converter.forget_before(start);
                converter.encode(&self.data, start + len)?;
            }
            Direction::Write => {}
            Direction::Read => {
                if converter.bytes.len() >= PIECE_BYTES {
                    converter.decode(&self.data, converter.between_elements(start))?;
                }
                converter.resize(start + len)?;
            }
        }
        Ok(converter.bytes[start - converter.offset..][..len].as_mut().into())
    }

    /// Ends an access that has moved the first `moved` bytes, and returns their length in memory.
    pub fn finish(&mut self, moved: usize) -> Result<usize> {
        let Some(converter) = &mut self.converter else {
            return self.data.settle().map(|()| moved);
        };
        if self.direction == Direction::Read {
            converter.decode(&self.data, moved)?;
        }
        self.data.settle().map(|()| converter.done.native)
    }
}

impl Converter {
    /// Rounds an offset in the stream down, so that a callback gets whole elements unless one is
    /// longer than a piece.
    fn between_elements(&self, offset: usize) -> usize {
        if self.each <= PIECE_BYTES { offset - offset % self.each } else { offset }
    }

    fn forget_before(&mut self, offset: usize) {
        self.bytes.drain(..offset - self.offset);
        self.offset = offset;
    }

    fn resize(&mut self, end: usize) -> Result<()> {
        resize_copy(&mut self.bytes, end - self.offset)
    }

    /// Converts the stream up to `end` at least.
    fn encode(&mut self, data: &Data, end: usize) -> Result<()> {
        while self.done.in_file < end
            && let Some(next) = self.cursor.peek()
        {
            let start = self.done.in_file;
            let room = self.between_elements(start + PIECE_BYTES) - start;
            self.convert(
                data,
                Direction::Write,
                room.max(self.representation.width(next) as usize),
            )?;
        }
        Ok(())
    }

    /// Gives the program the whole basic elements before `end` in the stream.
    fn decode(&mut self, data: &Data, end: usize) -> Result<()> {
        self.convert(data, Direction::Read, end - self.done.in_file)?;
        self.forget_before(self.done.in_file);
        Ok(())
    }

    /// Converts as many basic elements as `room` file bytes hold.
    fn convert(&mut self, data: &Data, direction: Direction, room: usize) -> Result<()> {
        let (representation, mut again) = (self.representation.clone(), self.cursor.clone());
        let (widths, mut piece) = (|basic| representation.width(basic), Extent::default());
        self.cursor.advance(room, &widths, |basic, count| {
            piece.items += count;
            piece.native += count * basic.size();
            piece.in_file += count * widths(basic) as usize;
        });
        if piece.items == 0 {
            return Ok(());
        }
        if direction == Direction::Write {
            self.resize(self.done.in_file + piece.in_file)?;
        }
        let Extent { items, native, in_file } = self.done;
        let (start, memory) = (in_file - self.offset, data.target().slice(native, piece.native));
        match representation.callback(direction) {
            Some((conversion, state)) => self.call(conversion, state, start, piece.items)?,
            None if matches!(representation, Representation::External32) => {
                let mut bytes = &mut self.bytes[start..];
                let mut copy = Vec::new();
                resize_copy(&mut copy, piece.native)?;
                if direction == Direction::Write {
                    Target::from(copy.as_mut_slice()).copy_from(memory.source());
                }
                let mut rest = copy.as_mut_slice();
                again.advance(room, &widths, |basic: Basic, count| {
                    let native = rest.split_off_mut(..count * basic.size());
                    let external = bytes.split_off_mut(..count * basic.external_size());
                    let (native, external) = native.zip(external).expect("both were measured");
                    match direction {
                        Direction::Read => basic.decode_external(external, native),
                        Direction::Write => basic.encode_external(native, external),
                    }
                });
                if direction == Direction::Read {
                    memory.write(&copy);
                }
            }
            None => {
                representation.require_native_widths(&self.datatype.inner)?;
                let bytes = &mut self.bytes[start..][..piece.native];
                match direction {
                    Direction::Read => memory.write(bytes),
                    Direction::Write => Target::from(bytes).copy_from(memory.source()),
                }
            }
        }
        self.done = Extent {
            items: items + piece.items,
            native: native + piece.native,
            in_file: in_file + piece.in_file,
        };
        Ok(())
    }

    /// Has the program convert the next `count` basic elements, at `start` in the copy.
    fn call(
        &mut self,
        conversion: &Conversion,
        state: *mut u8,
        start: usize,
        count: usize,
    ) -> Result<()> {
        let (bytes, position) = (self.bytes[start..].as_mut_ptr(), self.done.items as i64);
        let mut code = 0;
        self.datatype.with_live_handle(|handle| {
            code = crate::call_program(|| {
                conversion(self.address, handle, count, bytes, position, state)
            });
        });
        match code {
            0 => Ok(()),
            _ => Err(fail!(ERR_CONVERSION, "the conversion callback returned error {code}")),
        }
    }
}
