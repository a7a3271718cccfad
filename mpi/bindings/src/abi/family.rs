//! Integer constants, between the interface's values and the engine's.

use super::{Number, facts};
use std::marker::PhantomData;
use tutti_engine::constants::{ERR_ARG, ERR_ERRHANDLER, ERR_LASTCODE, ERR_OTHER};

/// Constants that one parameter can hold. A value that is none of them for the program is none of
/// them for the engine either, and comes back as it was.
pub trait Family: Copy {
    /// Each member's value in the engine and in the interface. Empty if they agree.
    const PAIRS: &[(i32, i32)];
    const IS_MASK: bool = false;

    /// Any higher value means the same on both sides, as every real rank and tag does.
    const HIGHEST: i32 = {
        let (mut highest, mut index) = (i32::MIN, 0);
        while index < Self::PAIRS.len() {
            let (engine, c) = Self::PAIRS[index];
            let higher = if engine > c { engine } else { c };
            highest = if higher > highest { higher } else { highest };
            index += 1;
        }
        highest
    };

    #[inline(always)]
    fn to_engine(value: i32) -> i32 {
        translate::<Self>(value, |(engine, c)| (c, engine))
    }

    #[inline(always)]
    fn to_c(value: i32) -> i32 {
        translate::<Self>(value, |pair| pair)
    }
}

/// `direct` turns a member of [`Family::PAIRS`] into a value and its translation.
#[inline(always)]
fn translate<F: Family>(value: i32, direct: impl Fn((i32, i32)) -> (i32, i32) + Copy) -> i32 {
    let pairs = F::PAIRS.iter().copied().map(direct);
    if F::IS_MASK {
        const UNKNOWN: i32 = 1 << 30;
        let (known, bits) = pairs.fold((0, 0), |(known, bits), (from, to)| {
            (known | from, if value & from == 0 { bits } else { bits | to })
        });
        if value & !known == 0 { bits } else { bits | UNKNOWN }
    } else if F::PAIRS.is_empty() || value > F::HIGHEST {
        value
    } else {
        permute(value, pairs)
    }
}

#[inline(always)]
fn permute(mut value: i32, pairs: impl Iterator<Item = (i32, i32)> + Clone) -> i32 {
    if let Some((_, to)) = pairs.clone().find(|pair| pair.0 == value) {
        return to;
    }
    // It must not pass for a member, so it takes a value that a member has left free.
    while let Some((from, _)) = pairs.clone().find(|pair| pair.1 == value) {
        value = from;
    }
    value
}

/// Error classes, and the codes that programs add, which follow each side's `MPI_ERR_LASTCODE`.
#[derive(Clone, Copy)]
pub enum Code {}

impl Family for Code {
    const PAIRS: &[(i32, i32)] = facts::Class::PAIRS;

    fn to_engine(code: i32) -> i32 {
        match code > facts::ERR_LASTCODE && !Self::PAIRS.iter().any(|pair| pair.1 == code) {
            true => code.wrapping_add(ERR_LASTCODE - facts::ERR_LASTCODE),
            false => facts::Class::to_engine(code),
        }
    }

    #[inline(never)]
    fn to_c(code: i32) -> i32 {
        match code {
            _ if code > ERR_LASTCODE => code.wrapping_sub(ERR_LASTCODE - facts::ERR_LASTCODE),
            _ if facts::Class::ABSENT.contains(&code) => {
                facts::Class::to_c(if code == ERR_ERRHANDLER { ERR_ARG } else { ERR_OTHER })
            }
            _ => facts::Class::to_c(code),
        }
    }
}

/// An `int` in the program's memory that may hold a member of `F`.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Member<F>(i32, PhantomData<F>);

impl<F: Family> Number for Member<F> {
    #[inline(always)]
    fn to_i64(self) -> i64 {
        F::to_engine(self.0).into()
    }

    #[inline(always)]
    fn or_undefined(value: i64) -> Self {
        Self(F::to_c(i32::or_undefined(value)), PhantomData)
    }
}
