//! Where an array's elements lie in its storage, and the ways to see the same storage otherwise.
//!
//! The element at `index` lies at `offset + Σ index × stride`, counted in elements:
//!
//! ```text
//! storage  a b c d e f      shape [2, 3], strides [3, 1]     a b c / d e f
//!                           shape [3, 2], strides [1, 3]     a d / b e / c f
//!                 offset 2, shape [3],    strides [-1]       c b a
//! ```

use smallvec::SmallVec;
use wp_codegen::ir::ViewForm;

use crate::shape::Shape;

/// One axis of a [`Layout`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// How many indices it has.
    pub extent: usize,
    /// The distance between them.
    pub stride: isize,
}

/// See the module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The position of the first element.
    pub offset: usize,
    /// The axes, outermost first.
    pub axes: SmallVec<Axis, 4>,
}

impl Layout {
    /// The contiguous, row-major layout.
    #[inline]
    pub fn of(shape: &[usize]) -> Self {
        let (mut axes, mut stride) =
            (smallvec::from_elem(Axis { extent: 0, stride: 0 }, shape.len()), 1_isize);
        for (axis, &extent) in axes.iter_mut().zip(shape).rev() {
            (*axis, stride) = (Axis { extent, stride }, stride.wrapping_mul(extent as isize));
        }
        Self { offset: 0, axes }
    }

    /// The extents.
    #[inline]
    pub fn shape(&self) -> Shape {
        self.axes.iter().map(|axis| axis.extent).collect()
    }

    /// Where the element at `index` lies, which must be in range.
    #[inline]
    pub fn position(&self, index: &[usize]) -> usize {
        let distances =
            self.axes.iter().zip(index).map(|(axis, &index)| index as isize * axis.stride);
        distances.fold(self.offset, usize::wrapping_add_signed)
    }

    /// Whether the elements follow one another in row-major order.
    #[inline]
    pub fn is_dense(&self) -> bool {
        let mut moving = self.axes.iter().rev().filter(|axis| axis.extent != 1);
        moving
            .try_fold(1, |stride, axis| {
                (axis.stride == stride).then(|| stride.wrapping_mul(axis.extent as isize))
            })
            .is_some()
    }

    /// How far the lowest and the highest element are from the first, if there are any.
    #[inline]
    pub(crate) fn reach(&self) -> [i128; 2] {
        let reach = |axis: &Axis| (axis.extent as i128 - 1) * axis.stride as i128;
        [i128::min, i128::max].map(|pick| self.axes.iter().map(|axis| pick(reach(axis), 0)).sum())
    }

    /// Whether it is sure that no two indices name one element: each stride passes the shorter ones' reach.
    pub(crate) fn is_one_to_one(&self) -> bool {
        let mut axes = self.axes.clone();
        axes.retain(|axis| axis.extent > 1);
        axes.sort_by_key(|axis| axis.stride.unsigned_abs());
        let extend = |reach: usize, axis: &Axis| {
            let step = axis.stride.unsigned_abs();
            (step > reach).then(|| reach + step * (axis.extent - 1))
        };
        axes.iter().try_fold(0, extend).is_some()
    }

    /// Whether every element lies among the first `len` of the storage.
    pub(crate) fn fits(&self, len: usize) -> bool {
        let [least, greatest] = self.reach().map(|reach| reach + self.offset as i128);
        self.axes.iter().any(|axis| axis.extent == 0) || (least >= 0 && greatest < len as i128)
    }

    #[inline]
    pub(crate) fn form(&self) -> ViewForm {
        let last = self.axes.last().filter(|axis| axis.extent > 1).map_or(0, |axis| axis.stride);
        ViewForm {
            last_stride: (last.unsigned_abs() <= 1).then_some(last as i8),
            overlaps: self.axes.iter().any(|axis| axis.stride == 0 && axis.extent > 1),
        }
    }

    /// Keeps `extent` indices along `axis`, from `start` on in steps of `step`.
    pub fn narrow(&mut self, axis: usize, start: usize, extent: usize, step: isize) {
        let stride = self.axes[axis].stride;
        if extent > 0 {
            self.offset = self.offset.wrapping_add_signed(start as isize * stride);
        }
        self.axes[axis] = Axis { extent, stride: if extent > 1 { stride * step } else { stride } };
    }

    /// Reverses `axis`.
    pub fn flip(&mut self, axis: usize) {
        let extent = self.axes[axis].extent;
        self.narrow(axis, extent.saturating_sub(1), extent, -1);
    }

    /// Repeats its missing first axes and those of extent one, if that gives it `shape`.
    pub fn broadcast(&self, shape: &[usize]) -> Option<Self> {
        let missing = std::iter::repeat_n(
            Axis { extent: 1, stride: 0 },
            shape.len().checked_sub(self.axes.len())?,
        );
        let stretch = |(axis, &extent): (Axis, &usize)| match axis.extent {
            same if same == extent => Some(axis),
            1 => Some(Axis { extent, stride: 0 }),
            _ => None,
        };
        Some(Self {
            offset: self.offset,
            axes: missing
                .chain(self.axes.iter().copied())
                .zip(shape)
                .map(stretch)
                .collect::<Option<_>>()?,
        })
    }

    /// Joins the neighbouring axes that each of `layouts` steps through evenly, and drops those of
    /// extent one. They have one shape, and keep at least one axis.
    pub fn merge(layouts: &mut [Self]) {
        let mut kept = 0;
        for next in 0..layouts[0].axes.len() {
            let joins = |layout: &Self| {
                layout.axes[kept - 1].stride
                    == layout.axes[next].stride * layout.axes[next].extent as isize
            };
            if layouts[0].axes[next].extent == 1 {
                continue;
            }
            let is_joined = kept > 0 && layouts.iter().all(joins);
            for Self { axes, .. } in layouts.iter_mut() {
                match is_joined {
                    true => {
                        axes[kept - 1] =
                            Axis { extent: axes[kept - 1].extent * axes[next].extent, ..axes[next] }
                    }
                    false => axes[kept] = axes[next],
                }
            }
            kept += usize::from(!is_joined);
        }
        for layout in layouts {
            layout.axes.truncate(kept);
            layout.axes.resize(kept.max(1), Axis { extent: 1, stride: 0 });
        }
    }

    /// The same elements in the same order with `shape`, which has as many, if strides can say so.
    pub fn reshaped(&self, shape: &[usize]) -> Option<Self> {
        let mut reshaped = Self { offset: self.offset, ..Self::of(shape) };
        if self.is_dense() || shape.contains(&0) {
            return Some(reshaped);
        }
        let mut merged = [self.clone()];
        Self::merge(&mut merged);
        let (mut runs, mut left) = (merged[0].axes.iter().rev(), Axis { extent: 1, stride: 0 });
        for axis in reshaped.axes.iter_mut().rev().filter(|axis| axis.extent != 1) {
            if left.extent == 1 {
                left = *runs.next()?;
            }
            let extent =
                left.extent.is_multiple_of(axis.extent).then(|| left.extent / axis.extent)?;
            (axis.stride, left) =
                (left.stride, Axis { extent, stride: left.stride * axis.extent as isize });
        }
        Some(reshaped)
    }
}
