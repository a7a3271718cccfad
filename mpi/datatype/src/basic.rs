//! The predefined types, as 64-bit Linux lays them out.

/// The standard's groups of types, which decide what reductions apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Signed,
    Unsigned,
    /// Fortran's integers and the multi-language ones.
    Integer,
    Real,
    LongDouble,
    Complex,
    LongDoubleComplex,
    Logical,
    Byte,
    /// Text, packed data and markers: no reduction applies.
    Opaque,
    Pair(Basic, Basic),
}

#[derive(Clone, Copy)]
struct Facts {
    name: &'static str,
    class: Class,
    size: u8,
    alignment: u8,
    external_size: u8,
}

macro_rules! basics {
    ($($variant:ident $name:literal $class:expr, $size:literal $align:literal $external:literal;)*) => {
        /// A predefined datatype. `basic as usize` is its index in [`Basic::ALL`].
        #[repr(u8)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Basic {$(#[doc = $name] $variant,)*}

        impl Basic {
            /// Every one, in order.
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$variant),*];
        }

        const FACTS: &[Facts; Basic::ALL.len()] = {
            use Class::*;
            &[$(Facts {
                name: $name,
                class: $class,
                size: $size,
                alignment: $align,
                external_size: $external,
            }),*]
        };
    };
}

// The figures are the size, the alignment, and the size in external32.
basics! {
    Aint "MPI_AINT" Integer, 8 8 8;
    Count "MPI_COUNT" Integer, 8 8 8;
    Offset "MPI_OFFSET" Integer, 8 8 8;
    Packed "MPI_PACKED" Opaque, 1 1 1;
    Short "MPI_SHORT" Signed, 2 2 2;
    Int "MPI_INT" Signed, 4 4 4;
    Long "MPI_LONG" Signed, 8 8 4;
    LongLong "MPI_LONG_LONG_INT" Signed, 8 8 8;
    UnsignedShort "MPI_UNSIGNED_SHORT" Unsigned, 2 2 2;
    Unsigned "MPI_UNSIGNED" Unsigned, 4 4 4;
    UnsignedLong "MPI_UNSIGNED_LONG" Unsigned, 8 8 4;
    UnsignedLongLong "MPI_UNSIGNED_LONG_LONG" Unsigned, 8 8 8;
    Float "MPI_FLOAT" Real, 4 4 4;
    CFloatComplex "MPI_C_COMPLEX" Complex, 8 4 8;
    CxxFloatComplex "MPI_CXX_FLOAT_COMPLEX" Complex, 8 4 8;
    Double "MPI_DOUBLE" Real, 8 8 8;
    CDoubleComplex "MPI_C_DOUBLE_COMPLEX" Complex, 16 8 16;
    CxxDoubleComplex "MPI_CXX_DOUBLE_COMPLEX" Complex, 16 8 16;
    Logical "MPI_LOGICAL" Logical, 4 4 4;
    Integer "MPI_INTEGER" Integer, 4 4 4;
    Real "MPI_REAL" Real, 4 4 4;
    Complex "MPI_COMPLEX" Complex, 8 4 8;
    DoublePrecision "MPI_DOUBLE_PRECISION" Real, 8 8 8;
    DoubleComplex "MPI_DOUBLE_COMPLEX" Complex, 16 8 16;
    Character "MPI_CHARACTER" Opaque, 1 1 1;
    LongDouble "MPI_LONG_DOUBLE" LongDouble, 16 16 16;
    CLongDoubleComplex "MPI_C_LONG_DOUBLE_COMPLEX" LongDoubleComplex, 32 16 32;
    CxxLongDoubleComplex "MPI_CXX_LONG_DOUBLE_COMPLEX" LongDoubleComplex, 32 16 32;
    FloatInt "MPI_FLOAT_INT" Pair(Basic::Float, Basic::Int), 8 4 8;
    DoubleInt "MPI_DOUBLE_INT" Pair(Basic::Double, Basic::Int), 12 8 12;
    LongInt "MPI_LONG_INT" Pair(Basic::Long, Basic::Int), 12 8 8;
    TwoInt "MPI_2INT" Pair(Basic::Int, Basic::Int), 8 4 8;
    ShortInt "MPI_SHORT_INT" Pair(Basic::Short, Basic::Int), 6 4 6;
    LongDoubleInt "MPI_LONG_DOUBLE_INT" Pair(Basic::LongDouble, Basic::Int), 20 16 20;
    TwoReal "MPI_2REAL" Pair(Basic::Real, Basic::Real), 8 4 8;
    TwoDoublePrecision "MPI_2DOUBLE_PRECISION"
        Pair(Basic::DoublePrecision, Basic::DoublePrecision), 16 8 16;
    TwoInteger "MPI_2INTEGER" Pair(Basic::Integer, Basic::Integer), 8 4 8;
    CBool "MPI_C_BOOL" Logical, 1 1 1;
    CxxBool "MPI_CXX_BOOL" Logical, 1 1 1;
    Wchar "MPI_WCHAR" Opaque, 4 4 2;
    Int8 "MPI_INT8_T" Signed, 1 1 1;
    Uint8 "MPI_UINT8_T" Unsigned, 1 1 1;
    // The standard gives it no reductions, but programs rely on the ones that other MPIs allow.
    Char "MPI_CHAR" if std::ffi::c_char::MIN == 0 { Unsigned } else { Signed }, 1 1 1;
    SignedChar "MPI_SIGNED_CHAR" Signed, 1 1 1;
    UnsignedChar "MPI_UNSIGNED_CHAR" Unsigned, 1 1 1;
    Byte "MPI_BYTE" Byte, 1 1 1;
    Int16 "MPI_INT16_T" Signed, 2 2 2;
    Uint16 "MPI_UINT16_T" Unsigned, 2 2 2;
    Int32 "MPI_INT32_T" Signed, 4 4 4;
    Uint32 "MPI_UINT32_T" Unsigned, 4 4 4;
    Int64 "MPI_INT64_T" Signed, 8 8 8;
    Uint64 "MPI_UINT64_T" Unsigned, 8 8 8;
    Logical1 "MPI_LOGICAL1" Logical, 1 1 1;
    Integer1 "MPI_INTEGER1" Integer, 1 1 1;
    Logical2 "MPI_LOGICAL2" Logical, 2 2 2;
    Integer2 "MPI_INTEGER2" Integer, 2 2 2;
    Real2 "MPI_REAL2" Real, 2 2 2;
    Logical4 "MPI_LOGICAL4" Logical, 4 4 4;
    Integer4 "MPI_INTEGER4" Integer, 4 4 4;
    Real4 "MPI_REAL4" Real, 4 4 4;
    Complex4 "MPI_COMPLEX4" Complex, 4 2 4;
    Logical8 "MPI_LOGICAL8" Logical, 8 8 8;
    Integer8 "MPI_INTEGER8" Integer, 8 8 8;
    Real8 "MPI_REAL8" Real, 8 8 8;
    Complex8 "MPI_COMPLEX8" Complex, 8 4 8;
    Logical16 "MPI_LOGICAL16" Logical, 16 16 16;
    Integer16 "MPI_INTEGER16" Integer, 16 16 16;
    Real16 "MPI_REAL16" Real, 16 16 16;
    Complex16 "MPI_COMPLEX16" Complex, 16 8 16;
    Complex32 "MPI_COMPLEX32" Complex, 32 16 32;
    Lb "MPI_LB" Opaque, 0 1 0;
    Ub "MPI_UB" Opaque, 0 1 0;
}

/// What `MPI_Type_match_size` looks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeClass {
    Logical,
    Integer,
    Real,
    Complex,
}

impl Basic {
    /// As C spells it.
    pub const fn name(self) -> &'static str {
        FACTS[self as usize].name
    }

    /// Packed bytes.
    #[inline(always)]
    pub const fn size(self) -> usize {
        FACTS[self as usize].size as usize
    }

    /// Bytes from one element to the next.
    #[inline(always)]
    pub const fn extent(self) -> usize {
        self.size().next_multiple_of(self.alignment())
    }

    /// What an element's address is a multiple of.
    #[inline(always)]
    pub const fn alignment(self) -> usize {
        FACTS[self as usize].alignment as usize
    }

    /// Whether an array of it is its own packed form. Only pairs with padding are not, and they
    /// need a [`Datatype`](crate::Datatype).
    #[inline(always)]
    pub const fn is_contiguous(self) -> bool {
        !matches!(self, Self::DoubleInt | Self::LongInt | Self::ShortInt | Self::LongDoubleInt)
    }

    /// The value and the index, if it is a pair.
    pub const fn members(self) -> Option<(Self, Self)> {
        match self.class() {
            Class::Pair(value, index) => Some((value, index)),
            _ => None,
        }
    }

    /// The pair of `value` and `index`, for `MPI_Type_get_value_index`.
    pub fn pair_of(value: Self, index: Self) -> Option<Self> {
        Self::ALL.into_iter().find(|pair| pair.members() == Some((value, index)))
    }

    /// The Fortran type of that class and size, for `MPI_Type_match_size`.
    pub fn matching(class: TypeClass, size: usize) -> Option<Self> {
        use Basic::*;
        let sized: &[Self] = match class {
            TypeClass::Logical => &[Logical1, Logical2, Logical4, Logical8, Logical16],
            TypeClass::Integer => &[Integer1, Integer2, Integer4, Integer8, Integer16],
            TypeClass::Real => &[Real2, Real4, Real8, Real16],
            TypeClass::Complex => &[Complex4, Complex8, Complex16, Complex32],
        };
        sized.iter().copied().find(|basic| basic.size() == size)
    }

    pub(crate) const fn class(self) -> Class {
        FACTS[self as usize].class
    }

    /// Bytes in `external32`.
    pub const fn external_size(self) -> usize {
        FACTS[self as usize].external_size as usize
    }
}
