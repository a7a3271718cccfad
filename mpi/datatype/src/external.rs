//! The `external32` representation: big-endian, with sizes that the standard fixes.

use crate::basic::Class;
use crate::datatype::Map;
use crate::{Basic, Datatype};
use tutti_abi::{Source, Target};

/// Native bytes converted at once, unless one element is longer.
const PIECE: usize = 64 << 10;

impl Datatype {
    /// Bytes that one element takes in `external32`.
    pub fn external_size(&self) -> usize {
        self.summary.external_size as usize
    }

    /// Converts `data`, which is whole elements of this type, into the start of `external`.
    ///
    /// # Panics
    /// If `external` is too short.
    pub fn pack_external(&self, data: Source<'_>, mut external: &mut [u8]) {
        let mut native = Vec::new();
        for (offset, count) in self.pieces(data.len()) {
            native.clear();
            data.slice(offset, count * self.size()).append_to(&mut native);
            let mut rest = native.as_slice();
            self.each_number(count, &mut |number| {
                let from = rest.split_off(..number.native).expect("whole elements");
                number.encode(
                    from,
                    external.split_off_mut(..number.external).expect("`external` is long enough"),
                );
            });
        }
    }

    /// The reverse of [`Self::pack_external`].
    ///
    /// # Panics
    /// If `external` is too short to fill `buffer`.
    pub fn unpack_external(&self, mut external: &[u8], buffer: Target<'_>) {
        let mut native = Vec::new();
        for (offset, count) in self.pieces(buffer.len()) {
            native.resize(count * self.size(), 0);
            let mut rest = native.as_mut_slice();
            self.each_number(count, &mut |number| {
                let from = external.split_off(..number.external).expect("enough data");
                number.decode(from, rest.split_off_mut(..number.native).expect("whole elements"));
            });
            buffer.slice(offset, native.len()).write(&native);
        }
    }

    /// Splits `len` packed bytes into pieces, each an offset and a number of elements.
    fn pieces(&self, len: usize) -> impl Iterator<Item = (usize, usize)> {
        let size = self.size().max(1);
        let most = (PIECE / size).max(1);
        (0..len).step_by(most * size).map(move |at| (at, most.min((len - at) / size)))
    }

    fn each_number(&self, count: usize, visit: &mut impl FnMut(Number)) {
        self.each_basic(count, &mut |basic, count| {
            let (number, parts) = Number::of(basic);
            (0..count * parts).for_each(|_| visit(number));
        });
    }

    /// Shows the signature of `count` elements, as basic types with how many of each.
    fn each_basic(&self, count: usize, visit: &mut dyn FnMut(Basic, usize)) {
        match &self.map {
            _ if self.size() == 0 => {}
            Map::Leaf(basic) => visit(*basic, count),
            Map::Strided { count: blocks, block, .. } => {
                block.of.each_basic(count * (blocks * block.len) as usize, visit)
            }
            Map::Indexed(indexed) => {
                indexed.of.each_basic(count * indexed.elements as usize, visit)
            }
            Map::Listed(blocks) => (0..count)
                .flat_map(|_| blocks)
                .for_each(|block| block.of.each_basic(block.len as usize, visit)),
        }
    }
}

impl Basic {
    /// Converts whole elements, which are not pairs, to `external32`.
    pub fn encode_external(self, native: &[u8], external: &mut [u8]) {
        let (number, _) = Number::of(self);
        let pairs = native.chunks(number.native).zip(external.chunks_mut(number.external));
        pairs.for_each(|(native, external)| number.encode(native, external));
    }

    /// The reverse of [`Self::encode_external`].
    pub fn decode_external(self, external: &[u8], native: &mut [u8]) {
        let (number, _) = Number::of(self);
        let pairs = external.chunks(number.external).zip(native.chunks_mut(number.native));
        pairs.for_each(|(external, native)| number.decode(external, native));
    }
}

/// A basic element, or half of a complex one.
#[derive(Clone, Copy)]
struct Number {
    native: usize,
    external: usize,
    signed: bool,
    x87: bool,
}

impl Number {
    fn of(basic: Basic) -> (Self, usize) {
        let class = basic.class();
        let parts = if matches!(class, Class::Complex | Class::LongDoubleComplex) { 2 } else { 1 };
        let long_double = matches!(class, Class::LongDouble | Class::LongDoubleComplex);
        let number = Self {
            native: basic.size() / parts,
            external: basic.external_size() / parts,
            signed: class == Class::Signed,
            x87: long_double && cfg!(target_arch = "x86_64"),
        };
        (number, parts)
    }

    /// An integer that is narrower outside keeps its low bytes, as the standard says.
    fn encode(self, native: &[u8], external: &mut [u8]) {
        let mut bytes = [0; 16];
        bytes[..self.native].copy_from_slice(native);
        let bits = u128::from_le_bytes(bytes);
        let bits = if self.x87 { quad_from_x87(bits) } else { bits };
        external.copy_from_slice(&bits.to_be_bytes()[16 - self.external..]);
    }

    fn decode(self, external: &[u8], native: &mut [u8]) {
        let mut bytes = [if self.signed && external[0] >= 0x80 { 0xff } else { 0 }; 16];
        bytes[16 - self.external..].copy_from_slice(external);
        let bits = u128::from_be_bytes(bytes);
        let bits = if self.x87 { x87_from_quad(bits) } else { bits };
        native.copy_from_slice(&bits.to_le_bytes()[..self.native]);
    }
}

// The two formats share sign and exponent. x87 stores the leading bit, and 49 fewer after it.
const X87_FRACTION: u128 = (1 << 63) - 1;
const EXPONENT: u128 = 0x7fff;

fn quad_from_x87(bits: u128) -> u128 {
    (bits >> 64) << 112 | (bits & X87_FRACTION) << 49
}

fn x87_from_quad(bits: u128) -> u128 {
    let (sign, magnitude) = (bits >> 127, bits << 1 >> 1);
    let rounded = if magnitude > EXPONENT << 112 {
        // Quiet, so that a NaN stays one when its payload is cut.
        magnitude >> 49 | 1 << 62
    } else {
        (magnitude + (1 << 48) - 1 + (magnitude >> 49 & 1)) >> 49
    };
    let exponent = rounded >> 63;
    sign << 79 | exponent << 64 | u128::from(exponent != 0) << 63 | rounded & X87_FRACTION
}
