//! A datatype that follows an array section.

use super::shape::{Axis, Shape};
use crate::entries::Datatype;
use crate::handle::Handle;

unsafe extern "C" {
    safe fn PMPI_Type_get_extent(datatype: Datatype, lowest: &mut isize, extent: &mut isize)
    -> i32;
    safe fn PMPI_Type_get_true_extent(
        datatype: Datatype,
        lowest: &mut isize,
        extent: &mut isize,
    ) -> i32;
    safe fn PMPI_Type_create_hvector(
        count: i32,
        block: i32,
        stride: isize,
        old: Datatype,
        new: &mut Datatype,
    ) -> i32;
    fn PMPI_Type_create_struct(
        count: i32,
        blocks: *const i32,
        offsets: *const isize,
        types: *const Datatype,
        new: &mut Datatype,
    ) -> i32;
    safe fn PMPI_Type_create_resized(
        old: Datatype,
        lowest: isize,
        extent: isize,
        new: &mut Datatype,
    ) -> i32;
    safe fn PMPI_Type_commit(datatype: &mut Datatype) -> i32;
    safe fn PMPI_Type_free(datatype: &mut Datatype) -> i32;
}

/// Freed when dropped. MPI keeps it for any operation that still uses it.
pub struct Made(pub Datatype);

impl Made {
    fn by(make: impl FnOnce(&mut Datatype) -> i32) -> Option<Self> {
        let mut datatype = Datatype::UNSET;
        (make(&mut datatype) == 0).then(|| Self(datatype))
    }

    fn along(axis: Axis, old: Datatype) -> Option<Self> {
        let len = axis.len.try_into().ok()?;
        Self::by(|new| PMPI_Type_create_hvector(len, 1, axis.stride, old, new))
    }

    /// The first `count` items of the section. `None` unless each element is made of whole items.
    pub fn following(shape: &Shape, count: usize, item: Datatype) -> Option<Self> {
        let [mut lowest, mut extent, mut true_lowest, mut true_extent] = [0; 4];
        (PMPI_Type_get_extent(item, &mut lowest, &mut extent) == 0).then_some(())?;
        PMPI_Type_get_true_extent(item, &mut true_lowest, &mut true_extent);
        let is_inside = extent > 0 && true_lowest >= 0 && true_lowest + true_extent <= extent;
        let divides = is_inside && shape.element_size.is_multiple_of(extent as usize);
        (divides && count <= shape.size() / extent as usize).then_some(())?;
        let element = Axis { len: shape.element_size / extent as usize, stride: extent };
        let axes = [&[element], &shape.axes[..]].concat();

        // What one step along each axis covers, and how many items that is.
        let (mut steps, mut whole_axes) = (vec![(item, 1)], Vec::new());
        for (index, &axis) in axes[..axes.len() - 1].iter().enumerate() {
            whole_axes.push(Self::along(axis, steps[index].0)?);
            steps.push((whole_axes[index].0, steps[index].1 * axis.len));
        }
        // As many steps as fit along the slowest axis, then along the next, and so on.
        let (mut left, mut offset, mut parts, mut offsets) = (count, 0, Vec::new(), Vec::new());
        for (&Axis { stride, .. }, &(step, items)) in axes.iter().zip(&steps).rev() {
            let len = left / items;
            parts.push(Self::along(Axis { len, stride }, step)?);
            offsets.push(offset);
            (left, offset) = (left % items, offset + len as isize * stride);
        }
        let (types, blocks): (Vec<_>, Vec<_>) = parts.iter().map(|part| (part.0, 1)).unzip();
        // SAFETY: the three arrays have that length.
        let mut all = Self::by(|new| unsafe {
            PMPI_Type_create_struct(
                types.len() as i32,
                blocks.as_ptr(),
                offsets.as_ptr(),
                types.as_ptr(),
                new,
            )
        })?;
        PMPI_Type_commit(&mut all.0);
        Some(all)
    }

    /// One of so many `partitions` of `count` items. `None` unless they are evenly spaced, as they are
    /// if each is a whole number of steps along the slowest axis.
    pub fn partition(
        shape: &Shape,
        partitions: usize,
        count: usize,
        item: Datatype,
    ) -> Option<Self> {
        let first = Self::following(shape, count, item)?;
        let (slowest, mut extent) = (shape.axes.iter().rfind(|axis| axis.len > 1)?, 0);
        PMPI_Type_get_extent(item, &mut 0, &mut extent);
        let (bytes, step_bytes) = (count * extent as usize, shape.size() / slowest.len);
        (bytes.is_multiple_of(step_bytes) && partitions * bytes <= shape.size()).then_some(())?;
        let spacing = (bytes / step_bytes) as isize * slowest.stride;
        let mut each = Self::by(|new| PMPI_Type_create_resized(first.0, 0, spacing, new))?;
        PMPI_Type_commit(&mut each.0);
        Some(each)
    }
}

impl Drop for Made {
    fn drop(&mut self) {
        PMPI_Type_free(&mut self.0);
    }
}
