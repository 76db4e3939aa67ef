//! Indexing as in NumPy, to read and to assign.
//!
//! Integers, ranges and new axes make a view. Index lists and masks are *advanced*: they broadcast
//! together to one list of picks, which are then gathered from that view or put into it.

use std::ops::{self, Deref, DerefMut};

use wp_runtime::{Axis, Error, Layout, Result, Shape};

use super::ops::{Operand, checking};
use super::view::common_shape;
use crate::{Array, Integer, Value, fallible, func, function, here, kernel, launch, with_device};

/// The indices of [`Array::slice`], written much as in NumPy.
///
/// | NumPy | here |
/// |---|---|
/// | `x[3, -1]` | `s![3, -1]` |
/// | `x[2:, :-1, ::-2]` | `s![2.., ..-1, ..;-2]` |
/// | `x[None, ..., 0]` | `s![None, ..., 0]` |
/// | `x[[1, 3], rows, mask]` | `s![[1, 3], &rows, &mask]` |
#[macro_export]
macro_rules! s {
    (@ [$($done:expr),*]) => { [$($done),*] };
    (@ [$($done:expr),*] ... $(, $($rest:tt)*)?) => { $crate::s!(@ [$($done,)* $crate::Index::Ellipsis] $($($rest)*)?) };
    (@ [$($done:expr),*] None $(, $($rest:tt)*)?) => { $crate::s!(@ [$($done,)* $crate::Index::NewAxis] $($($rest)*)?) };
    (@ [$($done:expr),*] $index:expr $(; $step:expr)? $(, $($rest:tt)*)?) => {
        $crate::s!(@ [$($done,)* {
            #[allow(clippy::reversed_empty_ranges)]
            let index = $index;
            $(let index = $crate::Range { step: $step, ..$crate::Range::from(index) };)?
            $crate::Index::from(index)
        }] $($($rest)*)?)
    };
    ($($indices:tt)*) => { $crate::s!(@ [] $($indices)*) };
}

/// Indices from `start` up to but not including `stop`. As in NumPy, negative ones count from the
/// end, and those past it are clipped.
#[derive(Clone, Copy, Debug)]
pub struct Range {
    /// The first index, unless it is the first that `step` meets.
    pub start: Option<isize>,
    /// Where to stop, unless at the end.
    pub stop: Option<isize>,
    /// The distance between indices, which may be negative.
    pub step: isize,
}

/// One of the indices of [`Array::slice`]. [`s!`](crate::s) makes a list of them.
#[derive(Clone, Debug)]
pub enum Index {
    /// One position, whose axis is dropped.
    At(isize),
    /// Some positions.
    Range(Range),
    /// A new axis of extent one.
    NewAxis,
    /// All of as many axes as the other indices leave.
    Ellipsis,
    /// These positions.
    List(Vec<isize>),
    /// The positions in an array of any shape.
    Array(Box<Positions>),
    /// The positions, along as many axes as it has, at which this is true.
    Mask(Box<Array<bool>>),
}

/// An array of integers of some type.
#[derive(Clone, Debug)]
pub struct Positions(Source);

#[derive(Clone, Debug)]
enum Source {
    Array {
        array: Box<wp_runtime::RawArray>,
        widen: fn(&wp_runtime::RawArray) -> Result<Array<isize>>,
    },
    /// A list of this length that there was no memory to copy. Making an index cannot fail, so
    /// using it does.
    Lost(usize),
}

impl Positions {
    fn widened(&self) -> Result<Array<isize>> {
        match &self.0 {
            Source::Array { array, widen } => widen(array),
            Source::Lost(len) => Err(fallible::refusal::<isize>(*len, LIST)),
        }
    }
}

const LIST: &str = "a list of indices";

impl From<ops::RangeFull> for Range {
    fn from(_: ops::RangeFull) -> Self {
        Self { start: None, stop: None, step: 1 }
    }
}

impl<R: Into<Range>> From<R> for Index {
    fn from(range: R) -> Self {
        Self::Range(range.into())
    }
}

macro_rules! indices {
    ($($ty:ty),*) => {$(
        impl From<$ty> for Index {
            fn from(index: $ty) -> Self {
                Self::At(signed(index))
            }
        }

        impl<const N: usize> From<[$ty; N]> for Index {
            fn from(list: [$ty; N]) -> Self {
                list[..].into()
            }
        }

        impl From<&[$ty]> for Index {
            fn from(list: &[$ty]) -> Self {
                match fallible::collected(list.iter().copied().map(signed), LIST) {
                    Ok(list) => Self::List(list),
                    Err(_) => Self::Array(Box::new(Positions(Source::Lost(list.len())))),
                }
            }
        }

        indices!(@ranges $ty, range:
            Range Some(range.start), Some(signed(range.end));
            RangeFrom Some(range.start), None;
            RangeTo None::<$ty>, Some(signed(range.end));
        );
    )*};
    (@ranges $ty:ty, $range:ident: $($kind:ident $start:expr, $stop:expr;)*) => {$(
        impl From<ops::$kind<$ty>> for Range {
            fn from($range: ops::$kind<$ty>) -> Self {
                Self { start: $start.map(signed), stop: $stop, step: 1 }
            }
        }
    )*};
}

indices!(i32, isize, usize);

/// A `usize` that is too large stays out of range, and does not count from the end.
fn signed(index: impl TryInto<isize>) -> isize {
    index.try_into().unwrap_or(isize::MAX)
}

/// The same in a kernel.
#[func]
pub(super) fn widened<I: Integer>(index: I) -> isize {
    let wide: isize = index.cast_to();
    if wide < 0 && index > I::ZERO { isize::MAX } else { wide }
}

/// The position that `index` names among `len`.
#[func]
pub(super) fn wrapped<I: Integer>(index: I, len: usize) -> usize {
    let wide = widened(index);
    let position = if wide < 0 { wide + len as isize } else { wide } as usize;
    assert!(position < len, "index {index} is out of range for an axis of length {len}");
    position
}

impl<I: Integer> From<&Array<I>> for Index {
    fn from(array: &Array<I>) -> Self {
        let widen = |raw: &wp_runtime::RawArray| {
            // SAFETY: it is called only with the array beside it.
            unsafe { Array::<I>::from_raw(raw.clone()) }.map(function!(widened::<I>))
        };
        Self::Array(Box::new(Positions(Source::Array {
            array: Box::new(array.raw.clone()),
            widen,
        })))
    }
}

impl From<&Array<bool>> for Index {
    fn from(mask: &Array<bool>) -> Self {
        Self::Mask(Box::new(mask.clone()))
    }
}

impl Range {
    /// Its first index along an axis of this `extent`, and how many it has.
    fn clipped(self, extent: usize) -> (usize, usize) {
        let (extent, step) = (extent as i128, self.step as i128);
        let (first, last) = if step > 0 { (0, extent) } else { (extent - 1, -1) };
        let clip = |index: isize| {
            (index as i128 + if index < 0 { extent } else { 0 })
                .clamp(first.min(last), first.max(last))
        };
        let (start, stop) = (self.start.map_or(first, clip), self.stop.map_or(last, clip));
        (start.max(0) as usize, ((stop - start + step - step.signum()) / step).max(0) as usize)
    }
}

/// What a list of indices selects.
struct Selection {
    /// The view that the other indices make, with the advanced axes side by side.
    layout: Layout,
    /// Those axes, and the picks as positions among their elements in row-major order.
    picks: Option<(ops::Range<usize>, Array<usize>)>,
}

#[kernel]
fn extend_picks(index: &Array<isize>, extent: usize, picks: &mut Array<usize>) {
    picks[here()] = picks[here()] * extent + wrapped(index[here()], extent);
}

impl Selection {
    fn of<T: Value>(operation: &'static str, array: &Array<T>, indices: &[Index]) -> Result<Self> {
        let refuse = |cause: String| {
            Err(Error::shape(operation, format!("{cause}, for shape {:?}", array.shape())))
        };
        let taken = |index: &Index| match index {
            Index::NewAxis | Index::Ellipsis => 0,
            Index::Mask(mask) => mask.rank(),
            _ => 1,
        };
        let Some(skipped) = array.rank().checked_sub(indices.iter().map(taken).sum()) else {
            return refuse("there are too many indices".to_owned());
        };
        if indices.iter().filter(|index| matches!(index, Index::Ellipsis)).count() > 1 {
            return refuse("there is more than one ellipsis".to_owned());
        }
        let is_list =
            |index: &Index| matches!(index, Index::List(_) | Index::Array(_) | Index::Mask(_));
        let (mut layout, mut axis, mut lists) = (array.raw.layout(), 0, Vec::new());
        for index in indices {
            let mut list = |axis: &mut usize, list: Array<isize>| {
                lists.push((*axis, list));
                *axis += 1;
            };
            match index {
                &Index::At(at) => {
                    let extent = layout.axes[axis].extent;
                    match if at < 0 { extent.checked_add_signed(at) } else { Some(at as usize) } {
                        Some(position) if position < extent => layout.narrow(axis, position, 1, 1),
                        _ => {
                            return refuse(format!(
                                "index {at} is out of range for an axis of length {extent}"
                            ));
                        }
                    }
                    layout.axes.remove(axis);
                }
                Index::Range(Range { step: 0, .. }) => return refuse("a step is zero".to_owned()),
                Index::Range(range) => {
                    let (start, extent) = range.clipped(layout.axes[axis].extent);
                    layout.narrow(axis, start, extent, range.step);
                    axis += 1;
                }
                Index::NewAxis => {
                    layout.axes.insert(axis, Axis { extent: 1, stride: 0 });
                    axis += 1;
                }
                Index::Ellipsis => axis += skipped,
                Index::List(items) => {
                    list(&mut axis, with_device(array.device(), || Array::from_slice(items))?)
                }
                Index::Array(positions) => list(&mut axis, positions.widened()?),
                Index::Mask(mask) => {
                    if mask.rank() == 0
                        || !layout.axes[axis..][..mask.rank()]
                            .iter()
                            .map(|it| &it.extent)
                            .eq(mask.shape())
                    {
                        return refuse(format!(
                            "a mask of shape {:?} does not fit at axis {axis}",
                            mask.shape()
                        ));
                    }
                    let found = mask.nonzero()?.cast()?;
                    for k in 0..mask.rank() {
                        list(&mut axis, found.slice(s![.., k])?);
                    }
                }
            }
        }
        let Some(&(first, _)) = lists.first() else { return Ok(Self { layout, picks: None }) };

        let shape = common_shape(
            operation,
            &lists.iter().map(|(_, list)| list.shape()).collect::<Vec<_>>(),
        )?;
        let mut picks = with_device(array.device(), || Array::zeros(shape.clone()))?;
        for (axis, list) in &lists {
            let extended = launch(
                shape.clone(),
                extend_picks(
                    &list.broadcast_to(shape.clone())?,
                    layout.axes[*axis].extent,
                    &mut picks,
                ),
            );
            checking(operation, array.device(), &[array.shape()], extended)?;
        }
        // As in NumPy, integers count as lists here, and lists that lie apart put their axes first.
        let is_advanced = |index: &&Index| is_list(index) || matches!(index, Index::At(_));
        let are_apart = indices
            .iter()
            .skip_while(|it| !is_advanced(it))
            .skip_while(is_advanced)
            .any(|it| is_advanced(&it));
        let start = if are_apart { 0 } else { first };
        for (k, (axis, _)) in lists.iter().enumerate() {
            let moved = layout.axes.remove(*axis);
            layout.axes.insert(start + k, moved);
        }
        Ok(Self { layout, picks: Some((start..start + lists.len(), picks)) })
    }

    fn shape(&self) -> Shape {
        let shape = self.layout.shape();
        let Some((axes, picks)) = &self.picks else { return shape };
        [&shape[..axes.start], picks.shape(), &shape[axes.end..]].concat()[..].into()
    }
}

/// `shape` as three axes, of which the middle one is those of `axes`.
pub(super) fn around(shape: &[usize], axes: ops::Range<usize>) -> [usize; 3] {
    [&shape[..axes.start], &shape[axes.clone()], &shape[axes.end..]]
        .map(|part| part.iter().product())
}

impl<T: Value> Array<T> {
    /// The elements that `indices` select, as in NumPy: see [`s!`](crate::s). It is a view, unless
    /// there are lists or masks among them.
    pub fn slice(&self, indices: impl AsRef<[Index]>) -> Result<Self> {
        self.selected(&Selection::of("slice", self, indices.as_ref())?)
    }

    fn selected(&self, selection: &Selection) -> Result<Self> {
        let view = self.viewed("slice", selection.layout.clone())?;
        let Some((axes, picks)) = &selection.picks else { return Ok(view) };
        view.reshape(around(view.shape(), axes.clone()))?
            .take(&picks.flatten()?, 1)?
            .into_shape(selection.shape())
    }

    /// Overwrites the elements that `indices` select with `values`, which is an array that
    /// broadcasts to them or one value. Where a list repeats an index, its last value stays.
    pub fn assign(&mut self, indices: impl AsRef<[Index]>, values: impl Operand<T>) -> Result<()> {
        self.own_storage()?;
        let selection = Selection::of("assign", self, indices.as_ref())?;
        self.put(&selection, &*values.beside(self)?)
    }

    fn put(&mut self, selection: &Selection, values: &Self) -> Result<()> {
        let shape = selection.shape();
        let spare = values
            .shape()
            .iter()
            .take(values.rank().saturating_sub(shape.len()))
            .take_while(|&&extent| extent == 1)
            .count();
        let mut values =
            values.shaped(&values.shape()[spare..])?.broadcast_for("assign", &shape)?;
        if let Some((axes, picks)) = &selection.picks {
            let view = self.viewed("assign", selection.layout.clone())?;
            let [outer, len, inner] = around(view.shape(), axes.clone());
            let listed = values.reshape([outer, picks.len(), inner])?;
            values = view
                .reshape([outer, len, inner])?
                .replaced(&picks.flatten()?, &listed)?
                .into_shape(view.shape())?;
        }
        self.copy_through(selection.layout.clone(), &values)
    }

    /// Copies `values` to the elements of a contiguous array that `layout` names.
    pub(super) fn copy_through(&mut self, layout: Layout, values: &Self) -> Result<()> {
        #[kernel]
        fn assign<T: Value>(values: &Array<T>, array: &mut Array<T>) {
            array[here()] = values[here()];
        }
        let mut layouts = [layout, values.raw.layout()];
        Layout::merge(&mut layouts);
        let [target, source] = layouts;
        let values = values.viewed("assign", source)?;
        self.through(target, |array| launch(values.shape(), assign(&values, array)))
    }

    /// Lends the elements that `indices` select as an array, to be written by kernels or operations.
    pub fn slice_mut(&mut self, indices: impl AsRef<[Index]>) -> Result<SliceMut<'_, T>> {
        self.own_storage()?;
        let selection = Selection::of("slice_mut", self, indices.as_ref())?;
        let part = self.selected(&selection)?.contiguous()?;
        self.raw.unshare()?;
        Ok(SliceMut { whole: self, selection: Some(selection), part })
    }
}

/// Part of an array, which goes back into the array when this is dropped.
pub struct SliceMut<'a, T: Value> {
    whole: &'a mut Array<T>,
    selection: Option<Selection>,
    part: Array<T>,
}

impl<T: Value> SliceMut<'_, T> {
    /// Puts the part back now.
    ///
    /// # Errors
    ///
    /// If an array of another shape or device has been assigned in its place. Dropping panics then.
    pub fn finish(mut self) -> Result<()> {
        self.put_back()
    }

    fn put_back(&mut self) -> Result<()> {
        self.selection.take().map_or(Ok(()), |selection| self.whole.put(&selection, &self.part))
    }
}

impl<T: Value> Deref for SliceMut<'_, T> {
    type Target = Array<T>;

    fn deref(&self) -> &Array<T> {
        &self.part
    }
}

impl<T: Value> DerefMut for SliceMut<'_, T> {
    fn deref_mut(&mut self) -> &mut Array<T> {
        &mut self.part
    }
}

impl<T: Value> Drop for SliceMut<'_, T> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            super::index::or_panic(self.put_back());
        }
    }
}
