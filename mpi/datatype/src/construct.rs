//! The constructors, but for those of arrays. Slices that go together must be equally long.

use crate::contents::Argument::{Addresses, Counts, Optional};
use crate::contents::{Argument, Recipe};
use crate::datatype::{Block, Map};
use crate::error::{product, sum, within};
use crate::indexed::{Indexed, Lens, Places};
use crate::{Basic, Combiner, Datatype, Error};
use std::slice::from_ref;
use std::sync::Arc;

pub(crate) type Made = Result<Arc<Datatype>, Error>;

impl Datatype {
    /// `MPI_Type_dup`.
    pub fn dup(old: &Arc<Self>) -> Arc<Self> {
        let made = derive(Combiner::Dup, Vec::new(), old, strided(1, 1, 0, old));
        made.expect("a copy is no larger than the original")
    }

    /// `MPI_Type_contiguous`.
    pub fn contiguous(count: i64, old: &Arc<Self>) -> Made {
        let map = strided(count, 1, old.extent(), old);
        derive(Combiner::Contiguous, vec![Counts(vec![count])], old, map)
    }

    /// `MPI_Type_vector`.
    pub fn vector(count: i64, len: i64, stride: i64, old: &Arc<Self>) -> Made {
        let bytes = if count > 1 { product(stride, old.extent())? } else { 0 };
        let arguments = vec![Counts(vec![count, len, stride])];
        derive(Combiner::Vector, arguments, old, strided(count, len, bytes, old))
    }

    /// `MPI_Type_create_hvector`.
    pub fn hvector(count: i64, len: i64, stride: i64, old: &Arc<Self>) -> Made {
        let arguments = vec![Counts(vec![count, len]), Addresses(vec![stride])];
        derive(Combiner::Hvector, arguments, old, strided(count, len, stride, old))
    }

    /// `MPI_Type_indexed`.
    pub fn indexed(lens: Vec<i64>, places: Vec<i64>, old: &Arc<Self>) -> Made {
        index(Combiner::Indexed, Lens::Each(lens), places, old)
    }

    /// `MPI_Type_create_hindexed`.
    pub fn hindexed(lens: Vec<i64>, places: Vec<i64>, old: &Arc<Self>) -> Made {
        index(Combiner::Hindexed, Lens::Each(lens), places, old)
    }

    /// `MPI_Type_create_indexed_block`.
    pub fn indexed_block(len: i64, places: Vec<i64>, old: &Arc<Self>) -> Made {
        index(Combiner::IndexedBlock, Lens::Same(len), places, old)
    }

    /// `MPI_Type_create_hindexed_block`.
    pub fn hindexed_block(len: i64, places: Vec<i64>, old: &Arc<Self>) -> Made {
        index(Combiner::HindexedBlock, Lens::Same(len), places, old)
    }

    /// `MPI_Type_create_struct`.
    pub fn structure(lens: &[i64], places: &[i64], types: &[Arc<Self>]) -> Made {
        let arguments = vec![count_of(places), Counts(lens.into()), Addresses(places.into())];
        let block = |((&len, &at), of): ((_, _), &Arc<Self>)| {
            Ok(Block { at, len: length(len)?, of: of.clone() })
        };
        let blocks = lens.iter().zip(places).zip(types).map(block);
        let map = Map::Listed(blocks.collect::<Result<_, Error>>()?);
        Self::assemble(map, None, Recipe::new(Combiner::Struct, arguments, types)).map(Arc::new)
    }

    /// `MPI_Type_create_resized`.
    pub fn resized(lb: i64, extent: i64, old: &Arc<Self>) -> Made {
        let arguments = vec![Addresses(vec![lb, extent])];
        let recipe = Recipe::new(Combiner::Resized, arguments, from_ref(old));
        Self::assemble(strided(1, 1, 0, old)?, Some((lb, sum(lb, extent)?)), recipe).map(Arc::new)
    }

    /// `MPI_Type_create_f90_integer`.
    pub fn f90_integer(range: i32) -> Made {
        let basic = match within("the range", range.into(), i32::MIN.into(), 38)? {
            ..=2 => Basic::Integer1,
            3..=4 => Basic::Integer2,
            5..=9 => Basic::Integer4,
            10..=18 => Basic::Integer8,
            _ => Basic::Integer16,
        };
        fortran_kind(Combiner::F90Integer, &[Some(range)], basic)
    }

    /// `MPI_Type_create_f90_real`. `None` is `MPI_UNDEFINED`.
    pub fn f90_real(precision: Option<i32>, range: Option<i32>) -> Made {
        let kinds = [Basic::Real4, Basic::Real8, Basic::LongDouble, Basic::Real16];
        fortran_kind(Combiner::F90Real, &[precision, range], kinds[real_kind(precision, range)?])
    }

    /// `MPI_Type_create_f90_complex`. `None` is `MPI_UNDEFINED`.
    pub fn f90_complex(precision: Option<i32>, range: Option<i32>) -> Made {
        use Basic::{CLongDoubleComplex, Complex8, Complex16, Complex32};
        let basic =
            [Complex8, Complex16, CLongDoubleComplex, Complex32][real_kind(precision, range)?];
        fortran_kind(Combiner::F90Complex, &[precision, range], basic)
    }
}

/// Which of single, double, extended and quadruple precision `selected_real_kind` picks.
fn real_kind(precision: Option<i32>, range: Option<i32>) -> Result<usize, Error> {
    let unset = if range.is_some() { 0 } else { -1 };
    let precision = within("the precision", precision.unwrap_or(unset).into(), 0, 33)?;
    let range = within("the range", range.unwrap_or(0).into(), 0, 4931)?;
    // The third kind is x87's. Arm's compilers go straight to quadruple precision.
    let limits =
        [(6, 37), (15, 307), if cfg!(target_arch = "x86_64") { (18, 4931) } else { (15, 307) }];
    Ok(limits.iter().take_while(|most| precision > most.0 || range > most.1).count())
}

fn fortran_kind(combiner: Combiner, arguments: &[Option<i32>], basic: Basic) -> Made {
    let recipe = Recipe::new(combiner, arguments.iter().copied().map(Optional).collect(), &[]);
    Datatype::assemble(Map::Leaf(basic), None, recipe).map(Arc::new)
}

fn derive(
    combiner: Combiner,
    arguments: Vec<Argument>,
    old: &Arc<Datatype>,
    map: Result<Map, Error>,
) -> Made {
    Datatype::assemble(map?, None, Recipe::new(combiner, arguments, from_ref(old))).map(Arc::new)
}

fn strided(count: i64, len: i64, stride: i64, of: &Arc<Datatype>) -> Result<Map, Error> {
    if count < 0 {
        return Err(Error::NegativeCount(count));
    }
    Ok(Map::Strided { count, stride, block: Block { at: 0, len: length(len)?, of: of.clone() } })
}

fn index(combiner: Combiner, lens: Lens, places: Vec<i64>, old: &Arc<Datatype>) -> Made {
    let are_bytes = matches!(combiner, Combiner::Hindexed | Combiner::HindexedBlock);
    let (count, given) = (count_of(&places), Arc::new(places));
    let lengths = match &lens {
        Lens::Same(len) => vec![*len],
        Lens::Each(lens) => lens.clone(),
    };
    let arguments =
        vec![count, Counts(lengths), Argument::Places { given: given.clone(), are_bytes }];
    let places = Places { given, unit: if are_bytes { 1 } else { old.extent() } };
    derive(combiner, arguments, old, Indexed::new(lens, places, old).map(Map::Indexed))
}

fn length(len: i64) -> Result<i64, Error> {
    within("a block length", len, 0, i64::MAX)
}

fn count_of(places: &[i64]) -> Argument {
    Counts(vec![places.len() as i64])
}
