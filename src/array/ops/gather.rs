//! Reading and writing at indices that are themselves in an array. A negative one counts from the end.
//!
//! A scatter that overwrites finds first which source is the last to name each element. Every
//! element then takes that one's value, so neither the result nor its gradient depends on timing.

use wp_runtime::{Error, Result, Shape};

use super::{at, by_order, checking};
use crate::array::slice::{around, wrapped};
use crate::{Array, Integer, Scalar, Value, kernel, launch, tid3, with_device};

#[kernel]
fn gather<const LAST: bool, T: Value, I: Integer>(
    x: &Array<T>,
    index: &Array<I>,
    out: &mut Array<T>,
) {
    let [o, _, i] = at::<LAST>(tid3());
    out[tid3()] = x[at::<LAST>([o, wrapped(index[tid3()], x.dim(if LAST { 2 } else { 1 })), i])];
}

#[kernel]
fn scatter_add<const LAST: bool, T: Scalar, I: Integer>(
    values: &Array<T>,
    index: &Array<I>,
    out: &mut Array<T>,
) {
    let [o, _, i] = at::<LAST>(tid3());
    out[at::<LAST>([o, wrapped(index[tid3()], out.dim(if LAST { 2 } else { 1 })), i])] +=
        values[tid3()];
}

/// A thread takes a whole line, in order. Each element gets one more than its last source.
#[kernel]
fn find_sources<I: Integer>(index: &Array<I>, sources: &mut Array<usize>) {
    let [o, _, i] = tid3();
    for l in 0..index.dim(1) {
        sources[[o, wrapped(index[[o, l, i]], sources.dim(1)), i]] = l + 1;
    }
}

#[kernel]
fn take_sources<const LAST: bool, T: Value>(
    x: &Array<T>,
    sources: &Array<usize>,
    values: &Array<T>,
    out: &mut Array<T>,
) {
    let ([o, _, i], source) = (at::<LAST>(tid3()), sources[tid3()]);
    out[tid3()] = if source == 0 { x[tid3()] } else { values[at::<LAST>([o, source - 1, i])] };
}

/// `shape` with another extent along `axis`.
fn resized(shape: &[usize], axis: usize, extent: usize) -> Shape {
    shape.iter().enumerate().map(|(k, &own)| if k == axis { extent } else { own }).collect()
}

impl<T: Value> Array<T> {
    /// An array of shape `[outer, len, inner]` as a kernel takes it.
    fn ordered<const LAST: bool>(&self) -> Result<Self> {
        if LAST { self.swap_axes(1, 2) } else { Ok(self.clone()) }
    }

    /// Both are `[outer, _, inner]`.
    fn gathered<I: Integer>(&self, index: &Array<I>) -> Result<Self> {
        by_order!(LAST = index.dim(2) => {
            let (x, index) = (self.ordered::<LAST>()?, index.ordered::<LAST>()?);
            Self::computed(index.shape(), x.device(), |out| launch(index.shape(), gather::<LAST, T, I>(&x, &index, out)))
        })
    }

    /// The elements at `indices` along `axis`, whose place the axes of `indices` take.
    pub fn take<I: Integer>(&self, indices: &Array<I>, axis: isize) -> Result<Self> {
        self.taken("take", indices, axis)
    }

    pub(super) fn taken<I: Integer>(
        &self,
        operation: &'static str,
        indices: &Array<I>,
        axis: isize,
    ) -> Result<Self> {
        let axis = self.axis(operation, axis)?;
        let [outer, len, inner] = around(self.shape(), axis..axis + 1);
        let shape: Shape = [&self.shape()[..axis], indices.shape(), &self.shape()[axis + 1..]]
            .into_iter()
            .flatten()
            .copied()
            .collect();
        shape.count(operation)?;
        let index = indices
            .reshape([indices.len(), 1])?
            .broadcast_for(operation, &[outer, indices.len(), inner])?;
        checking(
            operation,
            self.device(),
            &[self.shape(), indices.shape()],
            self.reshape([outer, len, inner])?.gathered(&index),
        )?
        .into_shape(shape)
    }

    /// The part that `index` spans, off `axis`.
    fn spanned_by<I: Value>(
        &self,
        operation: &'static str,
        index: &Array<I>,
        axis: Option<usize>,
    ) -> Result<Self> {
        let spanned = || (0..self.rank()).filter(|&k| Some(k) != axis);
        if index.rank() != self.rank() || spanned().any(|k| index.dim(k) > self.dim(k)) {
            return Err(Error::shape(
                operation,
                format!(
                    "an index of shape {:?} does not fit in shape {:?}",
                    index.shape(),
                    self.shape()
                ),
            ));
        }
        self.changed(operation, |layout| {
            spanned().for_each(|k| layout.narrow(k, 0, index.dim(k), 1))
        })
    }

    fn lines(&self, axis: usize) -> Result<Self> {
        self.reshape(around(self.shape(), axis..axis + 1))
    }

    /// As in PyTorch: along axis 1, `out[[i, j]]` is `self[[i, index[[i, j]]]]`.
    #[doc(alias = "take_along_axis")]
    pub fn gather<I: Integer>(&self, axis: isize, index: &Array<I>) -> Result<Self> {
        let axis = self.axis("gather", axis)?;
        let gathered = self
            .spanned_by("gather", index, Some(axis))?
            .lines(axis)?
            .gathered(&index.lines(axis)?);
        checking("gather", self.device(), &[self.shape(), index.shape()], gathered)?
            .into_shape(index.shape())
    }

    /// A copy in which `change` has replaced the lines that `index` spans.
    fn scattered<I: Integer>(
        &self,
        operation: &'static str,
        (axis, index, values): (isize, &Array<I>, &Self),
        change: impl FnOnce(Self, &Array<I>, &Self) -> Result<Self>,
    ) -> Result<Self> {
        let axis = self.axis(operation, axis)?;
        let (part, values) = (
            self.spanned_by(operation, index, Some(axis))?,
            values.spanned_by(operation, index, None)?,
        );
        let changed = change(part.lines(axis)?, &index.lines(axis)?, &values.lines(axis)?);
        let changed = checking(operation, self.device(), &[self.shape(), index.shape()], changed)?
            .into_shape(resized(index.shape(), axis, self.dim(axis)))?;
        if changed.shape() == self.shape() {
            return Ok(changed);
        }
        let mut whole = self.contiguous()?;
        let layout = whole.spanned_by(operation, index, Some(axis))?.raw.layout();
        whole.copy_through(layout, &changed).map(|()| whole)
    }

    /// As in PyTorch: a copy in which, along axis 1, `out[[i, index[[i, j]]]]` is `values[[i, j]]`.
    /// Where an index repeats, its last value stays.
    pub fn scatter<I: Integer>(
        &self,
        axis: isize,
        index: &Array<I>,
        values: &Self,
    ) -> Result<Self> {
        self.scattered("scatter", (axis, index, values), |x, index, values| {
            x.overwritten(&sources(index, x.dim(1))?, values)
        })
    }

    /// A copy of `[outer, len, inner]` with `values` at the `picks` along its middle axis.
    pub(in crate::array) fn replaced(&self, picks: &Array<usize>, values: &Self) -> Result<Self> {
        self.overwritten(
            &sources(&picks.reshape([1, picks.len(), 1])?, self.dim(1))?
                .broadcast_to(self.shape())?,
            values,
        )
    }

    fn overwritten(&self, sources: &Array<usize>, values: &Self) -> Result<Self> {
        by_order!(LAST = self.dim(2) => {
            let (x, sources, values) = (self.ordered::<LAST>()?, sources.ordered::<LAST>()?, values.ordered::<LAST>()?);
            Self::computed(x.shape(), x.device(), |out| launch(x.shape(), take_sources::<LAST, T>(&x, &sources, &values, out)))
        })
    }
}

fn sources<I: Integer>(index: &Array<I>, len: usize) -> Result<Array<usize>> {
    let [outer, inner] = [index.dim(0), index.dim(2)];
    let mut sources = with_device(index.device(), || Array::zeros([outer, len, inner]))?;
    match inner {
        1 if outer > 1 => sources.through(sources.transpose()?.raw.layout(), |sources| {
            launch([1, 1, outer], find_sources(&index.transpose()?, sources))
        }),
        _ => launch([outer, 1, inner], find_sources(index, &mut sources)),
    }?;
    Ok(sources)
}

impl<T: Scalar> Array<T> {
    /// Like [`scatter`](Self::scatter), but adds each value to its element.
    pub fn scatter_add<I: Integer>(
        &self,
        axis: isize,
        index: &Array<I>,
        values: &Self,
    ) -> Result<Self> {
        if super::is_half::<T>() {
            return self.cast::<f32>()?.scatter_add(axis, index, &values.cast()?)?.cast();
        }
        self.scattered("scatter_add", (axis, index, values), |x, index, values| {
            by_order!(LAST = x.dim(2) => {
                let (mut out, index, values) = (x.ordered::<LAST>()?, index.ordered::<LAST>()?, values.ordered::<LAST>()?);
                launch(index.shape(), scatter_add::<LAST, T, I>(&values, &index, &mut out)).map(|()| out)
            })
        })
    }
}
