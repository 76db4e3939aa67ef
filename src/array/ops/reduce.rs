//! Reductions over any axes.
//!
//! The adjoint of a fold would add to each element from a loop. Most reductions have a gradient that
//! is a plain function of each element, so they are [`Operation`]s that say so.

use wp_runtime::{Error, Result, Shape};

use super::elementwise::{map1, map1_with, map3};
use super::fold::Fold;
use super::keys::{Key, Packed, Paired, is_float};
use super::{absorbing, halves_in_single, is_nan};
use crate::array::operation::{LinearMap, only};
use crate::array::slice::around;
use crate::{Array, Axes, Float, Function, Operation, Scalar, Value, func, function};

/// `x` as `[outer, len, inner]` with `axes` in the middle, and the shape of its reduction.
fn arranged<T: Value>(
    operation: &'static str,
    x: &Array<T>,
    axes: Axes,
) -> Result<(Array<T>, Shape)> {
    let mut chosen = axes.resolve(operation, x.shape())?;
    chosen.sort_unstable();
    let extent = |(axis, &extent): (usize, &usize)| {
        if chosen.contains(&axis) { axes.are_kept.then_some(1) } else { Some(extent) }
    };
    let (shape, first) = (
        x.shape().iter().enumerate().filter_map(extent).collect(),
        chosen.first().copied().unwrap_or(0),
    );
    let middle = first..first + chosen.len();
    if chosen.iter().copied().eq(middle.clone()) {
        return Ok((x.reshape(around(x.shape(), middle))?, shape));
    }
    let together = x.changed(operation, |layout| {
        for (place, &axis) in middle.clone().zip(&chosen) {
            let moved = layout.axes.remove(axis);
            layout.axes.insert(place, moved);
        }
    })?;
    Ok((together.reshape(around(together.shape(), middle))?, shape))
}

/// The sum of the terms along the middle axis, over `divisor`.
pub(super) fn sum_of<T: Scalar, B: Value>(
    operands: (&Array<T>, &Array<B>),
    term: Function<impl Fn(T, B, usize) -> T>,
    divisor: f64,
) -> Result<Array<T>> {
    let fold = Fold { start: T::ZERO, combine: function!(|a: T, b: T| a + b) };
    fold.run(
        operands,
        term,
        (function!(|sum: T, divisor: f64| sum / T::from_f64(divisor)), divisor),
    )
}

/// The sum along the middle axis, over this.
pub(super) struct Sum(pub f64);

impl Sum {
    pub fn of<T: Scalar>(self, x: &Array<T>) -> Result<Array<T>> {
        SumOfShape { divisor: self.0, shape: [0, 1, 2].map(|axis| x.dim(axis)) }.of(x)
    }
}

#[derive(Clone, Copy)]
struct SumOfShape {
    divisor: f64,
    shape: [usize; 3],
}

impl<T: Scalar> LinearMap<T> for SumOfShape {
    const NAME: &'static str = "sum";

    fn image(self, x: &Array<T>) -> Result<Array<T>> {
        sum_of((x, x), function!(|x: T, _: T, _: usize| x), self.divisor)
    }

    fn transposed(self, seed: &Array<T>) -> Result<Array<T>> {
        let share = function!(|seed: T, divisor: T| seed / divisor);
        map1_with("sum", &seed.broadcast_to(self.shape)?, T::from_f64(self.divisor), share)
    }
}

/// The greater of the two, or else the lesser. A NaN wins.
#[func]
pub(super) fn further<const GREATEST: bool, T: Scalar>(total: T, x: T) -> T {
    let ordinary = if if GREATEST { total < x } else { x < total } { x } else { total };
    if is_nan(x) { x } else { ordinary }
}

#[func]
fn ties<T: Scalar>(x: T, extreme: T) -> bool {
    is_nan(x) | (x == extreme)
}

/// What every number ties with or beats.
#[func]
pub(super) fn weakest<const GREATEST: bool, T: Scalar>() -> T {
    T::from_f64(if GREATEST { f64::NEG_INFINITY } else { f64::INFINITY })
}

pub(super) fn extreme<const GREATEST: bool, T: Scalar>(x: &Array<T>) -> Result<Array<T>> {
    let fold = Fold {
        start: weakest::<GREATEST, T>(),
        combine: function!(|a: T, b: T| further::<GREATEST, T>(a, b)),
    };
    fold.run(
        (x, x),
        function!(|x: T, _: T, _: usize| x),
        (function!(|total: T, _: f64| total), 0.0),
    )
}

/// The greatest or the least along the middle axis. Elements that tie share its gradient.
struct Extreme<const GREATEST: bool>;

/// The weight of each element that ties with the extreme.
fn shares<T: Scalar>(x: &Array<T>, extreme: &Array<T>) -> Result<Array<T>> {
    let fold = Fold { start: 0, combine: function!(|a: u32, b: u32| a + b) };
    let count = function!(|x: T, extreme: T, _: usize| ties(x, extreme) as u32);
    fold.run(
        (x, &extreme.broadcast_to(x.shape())?),
        count,
        (function!(|count: u32, _: f64| T::from_f64(1.0 / count as f64)), 0.0),
    )
}

impl<const GREATEST: bool, T: Scalar> Operation<T> for Extreme<GREATEST> {
    const NAME: &'static str = if GREATEST { "max" } else { "min" };
    const IS_PURE: bool = true;
    const HAS_SECOND_DERIVATIVE: bool = true;

    fn forward(&self, inputs: &[&Array<T>], saved: &mut Vec<Array<T>>) -> Result<Array<T>> {
        let output = extreme::<GREATEST, T>(inputs[0])?;
        saved.extend([inputs[0].clone(), output.clone()]);
        Ok(output)
    }

    fn backward(
        &self,
        saved: &[Array<T>],
        seed: &Array<T>,
        _: &[bool],
    ) -> Result<Vec<Option<Array<T>>>> {
        let share = shares(&saved[0], &saved[1])?.mul(seed)?;
        Ok(vec![Some(where_tied(&saved[0], &saved[1], &share)?)])
    }

    fn tangent(
        &self,
        inputs: &[&Array<T>],
        output: &Array<T>,
        tangents: &[Option<Array<T>>],
    ) -> Result<Array<T>> {
        let (x, output) = (inputs[0].detach(), output.detach());
        Sum(1.0).of(&where_tied(&x, &output, only(tangents))?)?.mul(shares(&x, &output)?)
    }
}

fn where_tied<T: Scalar>(x: &Array<T>, extreme: &Array<T>, values: &Array<T>) -> Result<Array<T>> {
    map3(
        "max",
        x,
        extreme,
        values,
        function!(|x: T, extreme: T, value: T| if ties(x, extreme) { value } else { T::ZERO }),
    )
}

/// The first elements along the middle axis. Measured from them, equal elements have an exact mean.
fn first_of<T: Scalar>(x: &Array<T>) -> Result<Array<T>> {
    if x.dim(1) == 0 {
        Sum(1.0).of(&x.detach())
    } else {
        x.detach().changed("var", |layout| layout.narrow(1, 0, 1, 1))?.contiguous()
    }
}

/// The sum of the squared distances from the mean along the middle axis, over this.
struct Variance(f64);

impl<T: Float> Operation<T> for Variance {
    const NAME: &'static str = "var";
    const IS_PURE: bool = true;
    const HAS_SECOND_DERIVATIVE: bool = true;

    fn forward(&self, inputs: &[&Array<T>], saved: &mut Vec<Array<T>>) -> Result<Array<T>> {
        let x = inputs[0];
        let (first, offset) = (first_of(x)?, function!(|x: T, first: T, _: usize| x - first));
        saved.extend([
            x.clone(),
            sum_of((x, &first.broadcast_to(x.shape())?), offset, x.dim(1) as f64)?.add(first)?,
        ]);
        sum_of(
            (x, &saved[1].broadcast_to(x.shape())?),
            function!(|x: T, mean: T, _: usize| (x - mean) * (x - mean)),
            self.0,
        )
    }

    fn backward(
        &self,
        saved: &[Array<T>],
        seed: &Array<T>,
        _: &[bool],
    ) -> Result<Vec<Option<Array<T>>>> {
        let scale = seed.mul(T::from_f64(2.0 / self.0))?;
        Ok(vec![Some(map3(
            "var",
            &saved[0],
            &saved[1],
            &scale,
            function!(|x: T, mean: T, scale: T| absorbing(scale, x - mean)),
        )?)])
    }

    fn tangent(
        &self,
        inputs: &[&Array<T>],
        _: &Array<T>,
        tangents: &[Option<Array<T>>],
    ) -> Result<Array<T>> {
        let x = inputs[0].sub(first_of(inputs[0])?)?;
        Sum(0.5 * self.0).of(&x.sub(Sum(x.dim(1) as f64).of(&x)?)?.mul(only(tangents))?)
    }
}

impl<T: Value> Array<T> {
    fn reduced<U: Value>(
        &self,
        operation: &'static str,
        axes: Axes,
        reduce: impl FnOnce(&Self) -> Result<Array<U>>,
    ) -> Result<Array<U>> {
        let (x, shape) = arranged(operation, self, axes)?;
        reduce(&x)?.into_shape(shape)
    }

    /// The same for a reduction that no elements have.
    fn chosen<U: Value>(
        &self,
        operation: &'static str,
        axes: Axes,
        choose: impl FnOnce(&Self) -> Result<Array<U>>,
    ) -> Result<Array<U>> {
        self.reduced(operation, axes, |x| match x.dim(1) {
            0 => Err(Error::shape(
                operation,
                format!("shape {:?} has no elements along those axes", self.shape()),
            )),
            _ => choose(x),
        })
    }
}

/// Defines each reduction over all axes from that over some.
macro_rules! over_all {
    ($($name:ident($($arg:ident: $ty:ty)?) -> $result:ty = $over:ident;)*) => {$(
        #[doc = concat!("[`", stringify!($over), "`](Self::", stringify!($over), ") over all axes, as an array of rank 0.")]
        pub fn $name(&self $(, $arg: $ty)?) -> Result<Array<$result>> {
            self.$over(.. $(, $arg)?)
        }
    )*};
}

impl<T: Scalar> Array<T> {
    over_all! {
        sum() -> T = sum_over;
        prod() -> T = prod_over;
        min() -> T = min_over;
        max() -> T = max_over;
        argmin() -> usize = argmin_over;
        argmax() -> usize = argmax_over;
    }

    /// The sum over `axes`. Integers wrap in their own type, and halves are summed in `f32`.
    pub fn sum_over(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.summed("sum", axes.into(), false)
    }

    fn summed(&self, operation: &'static str, axes: Axes, is_mean: bool) -> Result<Self> {
        halves_in_single!(self, |x| x.summed(operation, axes, is_mean));
        self.reduced(operation, axes, |x| Sum(if is_mean { x.dim(1) as f64 } else { 1.0 }).of(x))
    }

    /// The product over `axes`.
    pub fn prod_over(&self, axes: impl Into<Axes>) -> Result<Self> {
        let axes = axes.into();
        halves_in_single!(self, |x| x.prod_over(axes));
        let fold = Fold { start: T::ONE, combine: function!(|a: T, b: T| a * b) };
        self.reduced("prod", axes, |x| {
            fold.run(
                (x, x),
                function!(|x: T, _: T, _: usize| x),
                (function!(|total: T, _: f64| total), 0.0),
            )
        })
    }

    /// The least element over `axes`, or NaN if any is. Elements that tie share the gradient.
    pub fn min_over(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.chosen("min", axes.into(), |x| Extreme::<false>.apply(&[x]))
    }

    /// The greatest element over `axes`, likewise.
    pub fn max_over(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.chosen("max", axes.into(), |x| Extreme::<true>.apply(&[x]))
    }

    /// The position of the first least element or NaN, counted in row-major order over `axes`.
    pub fn argmin_over(&self, axes: impl Into<Axes>) -> Result<Array<usize>> {
        self.detach().chosen("argmin", axes.into(), Self::position_of_extreme::<false>)
    }

    /// The position of the first greatest element or NaN, likewise.
    pub fn argmax_over(&self, axes: impl Into<Axes>) -> Result<Array<usize>> {
        self.detach().chosen("argmax", axes.into(), Self::position_of_extreme::<true>)
    }

    fn position_of_extreme<const GREATEST: bool>(&self) -> Result<Array<usize>> {
        match Packed::fits::<T>(self.dim(1)) {
            true => self.position_by::<GREATEST, Packed>(),
            false => self.position_by::<GREATEST, Paired>(),
        }
    }

    /// Finds the greatest key. Positions count down, so that the first of equals has it.
    fn position_by<const GREATEST: bool, K: Key>(&self) -> Result<Array<usize>> {
        const TOP: usize = u32::MAX as usize;
        let key = function!(|x: T, _: T, position: usize| {
            let reversed = if is_float::<T>() { T::ZERO - x } else { T::ZERO - T::ONE - x };
            K::of(if GREATEST { x } else { reversed }, TOP - position)
        });
        let fold = Fold {
            start: K::PADDING.inverted(-1),
            combine: function!(|a: K, b: K| a.in_order(b).1),
        };
        fold.run(
            (self, self),
            key,
            (function!(|best: K, _: f64| TOP - best.result::<usize>()), 0.0),
        )
    }

    /// The sum of the [`diagonal`](Self::diagonal) at `offset`, for each index of the other axes.
    pub fn trace(&self, offset: isize) -> Result<Self> {
        self.axis("trace", 1)?;
        self.diagonal(offset)?.sum_over(-1)
    }
}

impl<T: Float> Array<T> {
    over_all! {
        mean() -> T = mean_over;
        var(ddof: usize) -> T = var_over;
        std(ddof: usize) -> T = std_over;
    }

    /// The mean over `axes`.
    pub fn mean_over(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.summed("mean", axes.into(), true)
    }

    /// The variance over `axes`: the sum of squared distances from the mean, over `count - ddof`.
    pub fn var_over(&self, axes: impl Into<Axes>, ddof: usize) -> Result<Self> {
        let axes = axes.into();
        halves_in_single!(self, |x| x.var_over(axes, ddof));
        self.reduced("var", axes, |x| Variance(x.dim(1).saturating_sub(ddof) as f64).apply(&[x]))
    }

    /// The square root of the variance. Its gradient is zero where the elements are all equal.
    pub fn std_over(&self, axes: impl Into<Axes>, ddof: usize) -> Result<Self> {
        let axes = axes.into();
        halves_in_single!(self, |x| x.std_over(axes, ddof));
        axes.resolve("std", self.shape())?;
        map1(
            "std",
            &self.var_over(axes, ddof)?,
            function!(|variance: T| if variance == T::ZERO { T::ZERO } else { variance.sqrt() }),
        )
    }
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for bool {}
    impl<T: crate::Scalar> Sealed for T {}
}

/// A `bool` or a number, which counts as true unless it is zero.
#[func]
pub trait Truth: Value + sealed::Sealed {
    /// Whether it counts as true.
    fn is_true(self) -> bool;
}

#[func]
impl Truth for bool {
    fn is_true(self) -> bool {
        self
    }
}

#[func]
impl<T: Scalar> Truth for T {
    fn is_true(self) -> bool {
        self != T::ZERO
    }
}

impl<T: Truth> Array<T> {
    over_all! {
        any() -> bool = any_over;
        all() -> bool = all_over;
    }

    /// Whether any element over `axes` is true, or not zero.
    pub fn any_over(&self, axes: impl Into<Axes>) -> Result<Array<bool>> {
        self.detach().reduced("any", axes.into(), Self::finds::<true>)
    }

    /// Whether every element over `axes` is.
    pub fn all_over(&self, axes: impl Into<Axes>) -> Result<Array<bool>> {
        self.detach().reduced("all", axes.into(), Self::finds::<false>)
    }

    /// `SOUGHT` if any element is that, and otherwise its opposite.
    fn finds<const SOUGHT: bool>(&self) -> Result<Array<bool>> {
        let fold = Fold { start: 0, combine: function!(|a: u32, b: u32| a | b) };
        let term = function!(|x: T, _: T, _: usize| (x.is_true() == SOUGHT) as u32);
        fold.run((self, self), term, (function!(|found: u32, _: f64| (found == 1) == SOUGHT), 0.0))
    }
}
