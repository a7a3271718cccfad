//! What a type map adds up to.

use crate::error::{product, sum};
use crate::{Basic, Error};

/// The least and the greatest of some displacements.
type Span = Option<(i64, i64)>;

/// The summary of a type map from which its bounds follow.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Summary {
    pub size: i64,
    pub external_size: i64,
    pub elements: i64,
    pub alignment: i64,
    data: Span,
    lower_marks: Span,
    upper_marks: Span,
    /// Where its parts end with their padding.
    padded_ends: Span,
}

impl Summary {
    /// For a type that is not a pair.
    pub fn of(basic: Basic) -> Self {
        let size = basic.size() as i64;
        Self {
            size,
            external_size: basic.external_size() as i64,
            elements: (size > 0).into(),
            alignment: basic.alignment() as i64,
            data: (size > 0).then_some((0, size)),
            lower_marks: (basic == Basic::Lb).then_some((0, 0)),
            upper_marks: (basic == Basic::Ub).then_some((0, 0)),
            padded_ends: None,
        }
    }

    /// `count` copies, `stride` bytes apart, the first of them at `at`.
    pub fn repeated(self, at: i64, count: i64, stride: i64) -> Result<Self, Error> {
        let last = sum(at, product((count - 1).max(0), stride)?)?;
        self.scattered(count, at.min(last), at.max(last))
    }

    /// `count` copies, the lowest of them at `lowest` and the highest at `highest`.
    pub fn scattered(self, count: i64, lowest: i64, highest: i64) -> Result<Self, Error> {
        if count == 0 {
            return Ok(Self::default());
        }
        let spread = |span: Span| {
            span.map(|(low, high)| Ok((sum(low, lowest)?, sum(high, highest)?))).transpose()
        };
        Ok(Self {
            size: product(self.size, count)?,
            external_size: self.external_size * count,
            elements: self.elements * count,
            alignment: self.alignment,
            data: spread(self.data)?,
            lower_marks: spread(self.lower_marks)?,
            upper_marks: spread(self.upper_marks)?,
            padded_ends: spread(self.padded_ends)?,
        })
    }

    pub fn joined(self, other: Self) -> Result<Self, Error> {
        Ok(Self {
            size: sum(self.size, other.size)?,
            external_size: self.external_size + other.external_size,
            elements: self.elements + other.elements,
            alignment: self.alignment.max(other.alignment),
            data: union(self.data, other.data),
            lower_marks: union(self.lower_marks, other.lower_marks),
            upper_marks: union(self.upper_marks, other.upper_marks),
            padded_ends: union(self.padded_ends, other.padded_ends),
        })
    }

    /// As a part of another type, which then covers this one's padding up to `ub`. The standard's
    /// formula forgets that, which shows if the part is not aligned; other MPIs keep it.
    pub fn as_part(self, ub: i64) -> Self {
        Self { padded_ends: self.data.or(self.lower_marks).map(|_| (ub, ub)), ..self }
    }

    /// The same data, with these markers in place of any others.
    pub fn marked(self, lb: i64, ub: i64) -> Self {
        Self { lower_marks: Some((lb, lb)), upper_marks: Some((ub, ub)), ..self }
    }

    pub fn bounds(&self) -> Result<Bounds, Error> {
        let everything = union(self.data, union(self.lower_marks, self.upper_marks));
        let (low, high) = everything.unwrap_or_default();
        let lb = self.lower_marks.map_or(low, |marks| marks.0);
        let distance = |from: i64, to: i64| to.checked_sub(from).ok_or(Error::Overflow);
        let extent = match self.upper_marks {
            Some(marks) => distance(lb, marks.1)?,
            None => {
                let unpadded =
                    distance(lb, self.padded_ends.map_or(high, |ends| high.max(ends.1)))?;
                sum(unpadded, (-unpadded).rem_euclid(self.alignment.max(1)))?
            }
        };
        sum(lb, extent)?;
        let (true_lb, true_ub) = self.data.unwrap_or_default();
        Ok(Bounds { lb, extent, true_lb, true_extent: distance(true_lb, true_ub)? })
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounds {
    pub lb: i64,
    pub extent: i64,
    pub true_lb: i64,
    pub true_extent: i64,
}

fn union(a: Span, b: Span) -> Span {
    a.zip(b).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1))).or(a).or(b)
}
