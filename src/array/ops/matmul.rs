//! Matrix products. Floats go to a tuned library where the device has one, and the rest to a kernel.

use wp_runtime::{Error, Result, Shape};

use super::elementwise::map2;
use super::reduce::sum_of;
use super::{absorbing, is_nan};
use crate::array::view::common_shape;
use crate::scalar::scalar_type;
use crate::{Array, Operation, Scalar, function, kernel, launch, tid3};

#[kernel]
fn multiply<T: Scalar>(a: &Array<T>, b: &Array<T>, out: &mut Array<T>) {
    let ([matrix, row, column], mut sum) = (tid3(), T::ZERO);
    for k in 0..a.dim(2) {
        sum += a[[matrix, row, k]] * b[[matrix, k, column]];
    }
    out[tid3()] = sum;
}

/// Sums each NaN of a product again, without the terms that have a zero factor.
#[kernel]
fn absorb<T: Scalar>(a: &Array<T>, b: &Array<T>, out: &mut Array<T>) {
    if is_nan(out[tid3()]) {
        let ([matrix, row, column], mut sum) = (tid3(), T::ZERO);
        for k in 0..a.dim(2) {
            let (a, b) = (a[[matrix, row, k]], b[[matrix, k, column]]);
            sum += if b == T::ZERO { T::ZERO } else { absorbing(a, b) };
        }
        out[tid3()] = sum;
    }
}

/// `[batch, rows, depth]` times `[batch, depth, columns]`.
pub(super) enum Product {
    Plain,
    /// As in derivatives, zero times anything is zero.
    Absorbing,
}

impl Product {
    pub fn of<T: Scalar>(&self, a: &Array<T>, b: &Array<T>) -> Result<Array<T>> {
        let mut out = product(a, b)?;
        if let Self::Absorbing = self {
            launch([a.dim(0), a.dim(1), b.dim(2)], absorb(a, b, &mut out))?;
        }
        Ok(out)
    }
}

fn product<T: Scalar>(a: &Array<T>, b: &Array<T>) -> Result<Array<T>> {
    let shape = [a.dim(0), a.dim(1), b.dim(2)];
    match (shape, a.dim(2)) {
        // A library would give a dot product one thread and a plain sum, and scaling a whole tile.
        ([_, 1, 1], _) => {
            sum_of((&a.swap_axes(1, 2)?, b), function!(|a: T, b: T, _: usize| a * b), 1.0)
        }
        (_, 1) => map2("matmul", a, b, function!(|a: T, b: T| a * b)),
        _ => Array::computed(shape, a.device(), |out| {
            // SAFETY: all three hold numbers of type `T`.
            match unsafe {
                wp_runtime::multiply(scalar_type::<T>(), [&a.raw, &b.raw], &mut out.raw)
            }? {
                true => Ok(()),
                false => launch(shape, multiply(a, b, out)),
            }
        }),
    }
}

impl<T: Scalar> Operation<T> for Product {
    const NAME: &'static str = "matmul";
    const IS_PURE: bool = true;
    const HAS_SECOND_DERIVATIVE: bool = true;

    fn forward(&self, inputs: &[&Array<T>], saved: &mut Vec<Array<T>>) -> Result<Array<T>> {
        saved.extend(inputs.iter().map(|&input| input.clone()));
        self.of(inputs[0], inputs[1])
    }

    fn backward(
        &self,
        saved: &[Array<T>],
        seed: &Array<T>,
        wanted: &[bool],
    ) -> Result<Vec<Option<Array<T>>>> {
        Ok(vec![
            wanted[0].then(|| Self::Absorbing.of(seed, &saved[1].swap_axes(1, 2)?)).transpose()?,
            wanted[1].then(|| Self::Absorbing.of(&saved[0].swap_axes(1, 2)?, seed)).transpose()?,
        ])
    }

    fn tangent(
        &self,
        inputs: &[&Array<T>],
        _: &Array<T>,
        tangents: &[Option<Array<T>>],
    ) -> Result<Array<T>> {
        let left = tangents[0].as_ref().map(|tangent| Self::Absorbing.apply(&[tangent, inputs[1]]));
        let right =
            tangents[1].as_ref().map(|tangent| Self::Absorbing.apply(&[inputs[0], tangent]));
        left.into_iter()
            .chain(right)
            .reduce(|left, right| left? + right?)
            .expect("not both are zero")
    }
}

impl<T: Scalar> Array<T> {
    fn mismatch(&self, operation: &'static str, other: &Self) -> Error {
        Error::shape(
            operation,
            format!("shapes {:?} and {:?} cannot be multiplied", self.shape(), other.shape()),
        )
    }

    /// The matrix product over the last two axes, as in NumPy: the axes before them broadcast, and a
    /// list is a row on the left and a column on the right. A transposed view is not copied.
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        if super::is_half::<T>() {
            return self.cast::<f32>()?.matmul(&other.cast()?)?.cast();
        }
        let (left, right) = (self.shape(), other.shape());
        let (a_batch, rows, depth) = match *left {
            [ref batch @ .., rows, depth] => (batch, Some(rows), depth),
            [depth] => (&[][..], None, depth),
            [] => return Err(self.mismatch("matmul", other)),
        };
        let (b_batch, columns) = match *right {
            [ref batch @ .., own, columns] if own == depth => (batch, Some(columns)),
            [own] if own == depth => (&[][..], None),
            _ => return Err(self.mismatch("matmul", other)),
        };
        let batch = common_shape("matmul", &[a_batch, b_batch])
            .map_err(|_| self.mismatch("matmul", other))?;
        let shape: Shape = batch.iter().copied().chain(rows).chain(columns).collect();
        shape.count("matmul")?;
        let (count, rows, columns) =
            (batch.iter().product(), rows.unwrap_or(1), columns.unwrap_or(1));
        let spread = |array: &Self, own_batch: &[usize], [rows, columns]: [usize; 2]| {
            let matrices = array.reshape(&[own_batch, &[rows, columns]].concat()[..])?;
            matrices
                .broadcast_for("matmul", &[&batch[..], &[rows, columns]].concat())?
                .reshape([count, rows, columns])
        };
        let [a, b] = match b_batch.iter().all(|&extent| extent == 1) {
            // With one matrix on the right, those on the left are so many more rows.
            true => [self.reshape([1, count * rows, depth])?, other.reshape([1, depth, columns])?],
            false => {
                [spread(self, a_batch, [rows, depth])?, spread(other, b_batch, [depth, columns])?]
            }
        };
        Product::Plain.apply(&[&a, &b])?.into_shape(shape)
    }

    /// As in NumPy: sums the products along the last axis of this and the last but one of `other`,
    /// or its only one.
    pub fn dot(&self, other: &Self) -> Result<Self> {
        let (Some((&depth, before)), Some(last)) =
            (self.shape().split_last(), other.rank().checked_sub(1))
        else {
            return self.mul(other);
        };
        let along = last.saturating_sub(1);
        if other.dim(along) != depth {
            return Err(self.mismatch("dot", other));
        }
        if other.rank() <= 2 {
            return self.matmul(other);
        }
        let turned = other.changed("dot", |layout| layout.axes[..=along].rotate_right(1))?;
        let after = &turned.shape()[1..];
        self.matmul(&turned.reshape([depth, after.iter().product()])?)?
            .into_shape(&[before, after].concat()[..])
    }

    /// The matrix of each element of this times each of `other`.
    pub fn outer(&self, other: &Self) -> Result<Self> {
        self.reshape([self.len(), 1])?.matmul(&other.reshape([1, other.len()])?)
    }
}
