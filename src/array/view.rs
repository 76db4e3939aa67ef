//! Views: the same storage with another shape or other strides. They cost nothing, and to a tape
//! each is a clone of its source.

use std::borrow::Cow;
use std::ops::{Deref, DerefMut, RangeFull};

use smallvec::SmallVec;
use wp_runtime::{Axis, Error, Layout, Result, Shape};

use crate::{Array, Matrix, Quaternion, Scalar, Value, Vector, function};

/// Some axes of an array: one, several as `[0, -1]`, or all as `..`. A negative one counts from the end.
#[derive(Clone, Debug)]
pub struct Axes {
    chosen: Option<SmallVec<isize, 4>>,
    pub(crate) are_kept: bool,
}

/// The same axes, which a reduction then keeps with an extent of one.
pub fn keepdims(axes: impl Into<Axes>) -> Axes {
    Axes { are_kept: true, ..axes.into() }
}

impl From<RangeFull> for Axes {
    fn from(_: RangeFull) -> Self {
        Self { chosen: None, are_kept: false }
    }
}

impl From<&[isize]> for Axes {
    fn from(axes: &[isize]) -> Self {
        Self { chosen: Some(SmallVec::from(axes)), are_kept: false }
    }
}

impl<const N: usize> From<[isize; N]> for Axes {
    fn from(axes: [isize; N]) -> Self {
        axes[..].into()
    }
}

impl From<isize> for Axes {
    fn from(axis: isize) -> Self {
        [axis].into()
    }
}

/// Which of `rank` axes `axis` is, for an operation on an array of this `shape`.
pub(crate) fn axis_among(
    operation: &'static str,
    axis: isize,
    rank: usize,
    shape: &[usize],
) -> Result<usize> {
    let position = if axis < 0 { rank.checked_add_signed(axis) } else { Some(axis as usize) };
    position.filter(|&position| position < rank).ok_or_else(|| {
        Error::shape(operation, format!("axis {axis} is out of range for shape {shape:?}"))
    })
}

impl Axes {
    /// Their positions, in the order given.
    pub(crate) fn resolve(
        &self,
        operation: &'static str,
        shape: &[usize],
    ) -> Result<SmallVec<usize, 8>> {
        let Some(chosen) = &self.chosen else { return Ok((0..shape.len()).collect()) };
        let mut positions = SmallVec::new();
        for &axis in chosen {
            let position = axis_among(operation, axis, shape.len(), shape)?;
            if positions.contains(&position) {
                return Err(Error::shape(
                    operation,
                    format!("axes {chosen:?} name one twice, for shape {shape:?}"),
                ));
            }
            positions.push(position);
        }
        Ok(positions)
    }
}

/// The shape that all of `shapes` broadcast to.
pub(crate) fn common_shape(operation: &'static str, shapes: &[&[usize]]) -> Result<Shape> {
    let rank = shapes.iter().map(|shape| shape.len()).max().unwrap_or(0);
    let extent = |axis: usize| {
        let extents =
            shapes.iter().filter_map(|shape| shape.get((axis + shape.len()).checked_sub(rank)?));
        extents.copied().try_fold(1, |common, extent| {
            if common == 1 {
                Some(extent)
            } else {
                (extent == 1 || extent == common).then_some(common)
            }
        })
    };
    (0..rank).map(extent).collect::<Option<_>>().ok_or_else(|| {
        Error::shape(operation, format!("shapes {shapes:?} do not broadcast together"))
    })
}

impl<T: Value> Array<T> {
    pub(crate) fn axis(&self, operation: &'static str, axis: isize) -> Result<usize> {
        axis_among(operation, axis, self.rank(), self.shape())
    }

    #[inline]
    pub(crate) fn viewed(&self, operation: &'static str, layout: Layout) -> Result<Self> {
        let mut view = self.clone();
        view.raw.set_layout(operation, layout, false)?;
        Ok(view)
    }

    /// The view that `change` makes of its layout.
    #[inline]
    pub(crate) fn changed(
        &self,
        operation: &'static str,
        change: impl FnOnce(&mut Layout),
    ) -> Result<Self> {
        let mut layout = self.raw.layout();
        change(&mut layout);
        self.viewed(operation, layout)
    }

    /// Lets `write` change a contiguous array through `layout`, which has no overlaps.
    #[inline]
    pub(crate) fn through(
        &mut self,
        layout: Layout,
        write: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let whole = self.raw.layout();
        self.raw.set_layout("write", layout, true)?;
        let result = write(self);
        self.raw.set_layout("write", whole, false)?;
        result
    }

    /// Makes a view an array of its own, so that it can be written.
    #[inline]
    pub(crate) fn own_storage(&mut self) -> Result<()> {
        if self.raw.needs_own_storage() {
            self.raw.move_to(self.contiguous()?.raw);
        }
        Ok(())
    }

    /// Whether it is all of its storage, in row-major order.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.raw.is_contiguous()
    }

    /// The same elements in storage of their own: a copy, unless it is contiguous already.
    pub fn contiguous(&self) -> Result<Self> {
        match self.is_contiguous() {
            true => Ok(self.clone()),
            false => wp_runtime::copying(&self.raw, || self.map(function!(|x: T| x))),
        }
    }

    /// The same elements, in the same order, with another shape. It is a view if strides can
    /// express that, as they always can for a contiguous array, and otherwise a copy.
    pub fn reshape(&self, shape: impl Into<Shape>) -> Result<Self> {
        let shape = shape.into();
        if !self.is_contiguous()
            && shape.count("reshape")? == self.len()
            && let Some(layout) = self.raw.layout().reshaped(&shape)
        {
            return self.viewed("reshape", layout);
        }
        let mut reshaped = self.contiguous()?;
        reshaped.raw.reshape(shape)?;
        Ok(reshaped)
    }

    /// The array itself if it has `shape`, and otherwise a reshaped one.
    #[inline]
    pub(crate) fn shaped(&self, shape: &[usize]) -> Result<Cow<'_, Self>> {
        Ok(if self.shape().iter().eq(shape) {
            Cow::Borrowed(self)
        } else {
            Cow::Owned(self.reshape(shape)?)
        })
    }

    /// Like [`reshape`](Self::reshape), without a clone.
    #[inline]
    pub(crate) fn into_shape(mut self, shape: impl Into<Shape>) -> Result<Self> {
        if self.is_contiguous() {
            self.raw.reshape(shape.into()).map(|_| self)
        } else {
            self.reshape(shape)
        }
    }

    /// Lends the array with another shape, to be written.
    pub fn reshape_mut(&mut self, shape: impl Into<Shape>) -> Result<ReshapeMut<'_, T>> {
        self.own_storage()?;
        Ok(ReshapeMut { shape: self.raw.reshape(shape.into())?, array: self })
    }

    /// The elements along one axis.
    #[doc(alias = "ravel")]
    pub fn flatten(&self) -> Result<Self> {
        self.reshape(self.len())
    }

    /// The same as [`flatten`](Self::flatten).
    pub fn ravel(&self) -> Result<Self> {
        self.flatten()
    }

    /// Drops every axis of extent one.
    pub fn squeeze(&self) -> Result<Self> {
        self.changed("squeeze", |layout| layout.axes.retain(|axis| axis.extent != 1))
    }

    /// Drops `axis`, whose extent is one.
    pub fn squeeze_axis(&self, axis: isize) -> Result<Self> {
        match self.axis("squeeze_axis", axis)? {
            position if self.dim(position) == 1 => {
                self.changed("squeeze_axis", |layout| _ = layout.axes.remove(position))
            }
            _ => Err(Error::shape(
                "squeeze_axis",
                format!("axis {axis} of shape {:?} does not have extent one", self.shape()),
            )),
        }
    }

    /// Adds an axis of extent one, which is `axis` of the result.
    #[doc(alias = "expand_dims")]
    pub fn unsqueeze(&self, axis: isize) -> Result<Self> {
        let position = axis_among("unsqueeze", axis, self.rank() + 1, self.shape())?;
        self.changed("unsqueeze", |layout| {
            layout.axes.insert(position, Axis { extent: 1, stride: 0 })
        })
    }

    /// Reverses the order of the axes.
    pub fn transpose(&self) -> Result<Self> {
        self.changed("transpose", |layout| layout.axes.reverse())
    }

    /// Exchanges two axes.
    pub fn swap_axes(&self, first: isize, second: isize) -> Result<Self> {
        let [first, second] = [self.axis("swap_axes", first)?, self.axis("swap_axes", second)?];
        self.changed("swap_axes", |layout| layout.axes.swap(first, second))
    }

    /// The array whose axes are `order` of this one's.
    pub fn permute(&self, order: impl Into<Axes>) -> Result<Self> {
        let order = order.into().resolve("permute", self.shape())?;
        if order.len() != self.rank() {
            return Err(Error::shape(
                "permute",
                format!("{order:?} leaves out an axis of shape {:?}", self.shape()),
            ));
        }
        self.changed("permute", |layout| {
            layout.axes = order.iter().map(|&axis| layout.axes[axis]).collect()
        })
    }

    /// Reverses the elements along `axes`.
    pub fn flip(&self, axes: impl Into<Axes>) -> Result<Self> {
        let axes = axes.into().resolve("flip", self.shape())?;
        self.changed("flip", |layout| axes.into_iter().for_each(|axis| layout.flip(axis)))
    }

    /// Repeats the array along new first axes, and along those of extent one.
    pub fn broadcast_to(&self, shape: impl Into<Shape>) -> Result<Self> {
        self.broadcast_for("broadcast_to", &shape.into())
    }

    pub(crate) fn broadcast_for(&self, operation: &'static str, shape: &[usize]) -> Result<Self> {
        let refuse = || {
            Error::shape(
                operation,
                format!("shape {:?} does not broadcast to {shape:?}", self.shape()),
            )
        };
        self.viewed(operation, self.raw.layout().broadcast(shape).ok_or_else(refuse)?)
    }

    /// The elements `[i, i + offset, ..]`, along a new last axis in place of the first two.
    pub fn diagonal(&self, offset: isize) -> Result<Self> {
        self.axis("diagonal", 1)?;
        let starts = [-offset.max(-isize::MAX), offset].map(|start| start.max(0) as usize);
        let extent = [0, 1]
            .map(|axis| self.dim(axis).saturating_sub(starts[axis]))
            .into_iter()
            .min()
            .unwrap_or(0);
        self.changed("diagonal", |layout| {
            (0..2).for_each(|axis| layout.narrow(axis, starts[axis], extent, 1));
            let stride = layout.axes.drain(..2).map(|axis| axis.stride).sum();
            layout.axes.push(Axis { extent, stride });
        })
    }
}

/// An array that has been lent with another shape. It has its own again when this is dropped.
pub struct ReshapeMut<'a, T: Value> {
    array: &'a mut Array<T>,
    shape: Shape,
}

impl<T: Value> Deref for ReshapeMut<'_, T> {
    type Target = Array<T>;

    fn deref(&self) -> &Array<T> {
        self.array
    }
}

impl<T: Value> DerefMut for ReshapeMut<'_, T> {
    fn deref_mut(&mut self) -> &mut Array<T> {
        self.array
    }
}

impl<T: Value> Drop for ReshapeMut<'_, T> {
    /// An array of another size that was assigned in its place keeps its shape.
    fn drop(&mut self) {
        _ = self.array.own_storage().and_then(|()| self.array.raw.reshape(self.shape.clone()));
    }
}

/// A value that is a block of numbers of one type: a number, a vector, a matrix, a quaternion, or a
/// fixed-size array of them.
///
/// # Safety
///
/// It is exactly those numbers, in row-major order and with their alignment, and any numbers make a
/// valid value.
pub unsafe trait Components: Value {
    /// The type of the numbers.
    type Number: Scalar;

    /// The shape of the block.
    fn block() -> Vec<usize>;
}

// SAFETY: a number is itself.
unsafe impl<T: Scalar> Components for T {
    type Number = T;

    fn block() -> Vec<usize> {
        Vec::new()
    }
}

macro_rules! components {
    ($([$($generics:tt)*] $ty:ty: $number:ty, $block:expr;)*) => {$(
        // SAFETY: it is `repr(C)` or an array, and holds nothing else.
        unsafe impl<$($generics)*> Components for $ty {
            type Number = $number;

            fn block() -> Vec<usize> {
                $block
            }
        }
    )*};
}

components! {
    [T: Scalar, const N: usize] Vector<T, N>: T, vec![N];
    [T: Scalar, const R: usize, const C: usize] Matrix<T, R, C>: T, vec![R, C];
    [T: crate::Float] Quaternion<T>: T, vec![4];
    [T: crate::Float] crate::Transform<T>: T, vec![7];
    [T: Components, const N: usize] [T; N]: T::Number, [vec![N], T::block()].concat();
}

impl<T: Components> Array<T> {
    /// The numbers of the elements, along new last axes: `[n]` of `Vec3` gives `[n, 3]` of `f32`.
    /// A contiguous array is not copied.
    pub fn components(&self) -> Result<Array<T::Number>> {
        let mut raw = self.contiguous()?.raw;
        // SAFETY: `Components` vouches for the numbers.
        unsafe {
            raw.regroup(
                "components",
                self.shape().iter().copied().chain(T::block()).collect(),
                size_of::<T::Number>(),
            )?;
            Ok(Array::from_raw(raw))
        }
    }

    /// Lets `write` change the numbers, along one axis. To a tape it stays the same array.
    pub(crate) fn write_components(
        &mut self,
        write: impl FnOnce(&mut Array<T::Number>) -> Result<()>,
    ) -> Result<()> {
        self.own_storage()?;
        let (shape, len) =
            (Shape::from(self.shape()), self.len() * T::block().iter().product::<usize>());
        let stand_in = self.raw.clone();
        let mut raw = std::mem::replace(&mut self.raw, stand_in);
        // SAFETY: `Components` vouches for the numbers.
        let mut numbers = unsafe {
            raw.regroup("write", len.into(), size_of::<T::Number>()).map(|()| Array::from_raw(raw))
        }?;
        let result = write(&mut numbers);
        // SAFETY: `Components` vouches for the numbers, and `regroup` checks how many they are.
        unsafe { numbers.raw.regroup("write", shape, size_of::<T>()) }?;
        self.raw = numbers.raw;
        result
    }

    /// The inverse of [`components`](Self::components).
    pub fn from_components(numbers: &Array<T::Number>) -> Result<Self> {
        let refuse = || {
            Error::shape(
                "from_components",
                format!("shape {:?} does not end in {:?}", numbers.shape(), T::block()),
            )
        };
        let (shape, mut raw) = (
            numbers.shape().strip_suffix(&T::block()[..]).ok_or_else(refuse)?,
            numbers.contiguous()?.raw,
        );
        // SAFETY: as above.
        unsafe {
            raw.regroup("from_components", shape.into(), size_of::<T>())?;
            Ok(Self::from_raw(raw))
        }
    }
}
