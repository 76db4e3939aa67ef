//! The layers of small neural networks.

use wp_runtime::{Error, Result, Shape};

use super::elementwise::{map1, map1_with, map3, methods};
use super::reduce::{Sum, extreme, further, sum_of, weakest};
use super::{absorbing, halves_in_single, is_nan};
use crate::array::operation::only;
use crate::array::slice::around;
use crate::{
    Array, Float, Integer, Operation, Rng, Scalar, Value, func, function, kernel, launch, tid, tid3,
};

/// The exponential never overflows, which would leave the slope NaN.
#[func]
fn logistic<T: Float>(x: T) -> T {
    let decay = (if x < T::ZERO { x } else { -x }).exp();
    (if x < T::ZERO { decay } else { T::ONE }) / (T::ONE + decay)
}

methods! { [T: Float] T {
    /// `1 / (1 + exp(-x))` of each element.
    sigmoid(x) -> T = logistic(x);
    /// Each element times its sigmoid.
    silu(x) -> T = x * logistic(x);
}}

/// The softmax along the middle axis of `[outer, len, inner]`, or if `LOG` its logarithm.
pub(super) struct Softmax<const LOG: bool>;

impl<const LOG: bool> Softmax<LOG> {
    /// The gradient of the input whose output was `y`.
    pub fn gradient<T: Float>(y: &Array<T>, seed: &Array<T>) -> Result<Array<T>> {
        let sum = sum_of(
            (seed, y),
            function!(|seed: T, y: T, _: usize| if LOG { seed } else { absorbing(seed, y) }),
            1.0,
        )?;
        let slope = function!(|y: T, seed: T, sum: T| if LOG {
            seed - absorbing(sum, y.exp())
        } else {
            absorbing(seed - sum, y)
        });
        map3("softmax", y, seed, &sum, slope)
    }
}

impl<const LOG: bool, T: Float> Operation<T> for Softmax<LOG> {
    const NAME: &'static str = if LOG { "log_softmax" } else { "softmax" };
    const IS_PURE: bool = true;
    const HAS_SECOND_DERIVATIVE: bool = true;

    fn forward(&self, inputs: &[&Array<T>], saved: &mut Vec<Array<T>>) -> Result<Array<T>> {
        let (x, greatest) = (inputs[0], extreme::<true, T>(inputs[0])?);
        let sum = sum_of(
            (x, &greatest.broadcast_to(x.shape())?),
            function!(|x: T, greatest: T, _: usize| (x - greatest).exp()),
            1.0,
        )?;
        let output = match LOG {
            true => map3(
                "log_softmax",
                x,
                &greatest,
                &sum.ln()?,
                function!(|x: T, greatest: T, log: T| x - greatest - log),
            ),
            false => map3(
                "softmax",
                x,
                &greatest,
                &sum,
                function!(|x: T, greatest: T, sum: T| (x - greatest).exp() / sum),
            ),
        }?;
        saved.push(output.clone());
        Ok(output)
    }

    fn backward(
        &self,
        saved: &[Array<T>],
        seed: &Array<T>,
        _: &[bool],
    ) -> Result<Vec<Option<Array<T>>>> {
        Ok(vec![Some(Self::gradient(&saved[0], seed)?)])
    }

    fn tangent(
        &self,
        _: &[&Array<T>],
        y: &Array<T>,
        tangents: &[Option<Array<T>>],
    ) -> Result<Array<T>> {
        let (weights, tangent) = (if LOG { y.exp()? } else { y.clone() }, only(tangents));
        let centred = tangent.sub(Sum(1.0).of(&weights.mul(tangent)?)?)?;
        if LOG { Ok(centred) } else { centred * y }
    }
}

#[kernel]
fn dropout<T: Float>(x: &Array<T>, rate: f32, scale: T, seed: u64, out: &mut Array<T>) {
    let kept = x[tid()] * scale;
    out[tid()] = if Rng::new(seed, tid()).uniform::<f32>() < rate { T::ZERO } else { kept };
}

/// `STEP` is the stride along a row, unless it is zero: a known one makes for vector loads. If it
/// `LOCATES` the greatest element and reads it again, the adjoint is one add.
#[kernel]
fn max_pool<const STEP: usize, const LOCATES: bool, T: Scalar>(
    x: &Array<T>,
    window: [usize; 2],
    stride: [usize; 2],
    out: &mut Array<T>,
) {
    let [image, i, j] = tid3();
    let (top, left) = (i * stride[0], j * if STEP == 0 { stride[1] } else { STEP });
    let (mut best, mut place) = (weakest::<true, T>(), [0_usize; 2]);
    for row in 0..window[0] {
        for column in 0..window[1] {
            let value = x[[image, top + row, left + column]];
            let value = if LOCATES { crate::detach(value) } else { value };
            if !is_nan(best) & ((value > best) | is_nan(value)) {
                place = [row, column];
            }
            best = further::<true, T>(best, value);
        }
    }
    out[tid3()] = if LOCATES { x[[image, top + place[0], left + place[1]]] } else { best };
}

impl<T: Float> Array<T> {
    /// Each element, times `slope` if it is negative.
    pub fn leaky_relu(&self, slope: T) -> Result<Self> {
        map1_with(
            "leaky_relu",
            self,
            slope,
            function!(|x: T, slope: T| if x > T::ZERO { x } else { x * slope }),
        )
    }

    /// The exponential of each element, over their sum along `axis`.
    pub fn softmax(&self, axis: isize) -> Result<Self> {
        self.normalised::<false>(axis)
    }

    /// The logarithm of the softmax, which is accurate where that is tiny.
    pub fn log_softmax(&self, axis: isize) -> Result<Self> {
        self.normalised::<true>(axis)
    }

    fn normalised<const LOG: bool>(&self, axis: isize) -> Result<Self> {
        halves_in_single!(self, |x| x.normalised::<LOG>(axis));
        let axis = self.axis(<Softmax<LOG> as Operation<T>>::NAME, axis)?;
        Softmax::<LOG>
            .apply(&[&self.reshape(around(self.shape(), axis..axis + 1))?])?
            .into_shape(self.shape())
    }

    /// Makes each element zero with probability `rate`, and scales the others to keep the mean. A
    /// seed drops the same ones on every device.
    pub fn dropout(&self, rate: f64, seed: u64) -> Result<Self> {
        if !(0.0..=1.0).contains(&rate) {
            return Err(Error::shape("dropout", format!("a rate of {rate} is not from 0 to 1")));
        }
        let (x, scale) = (
            self.shaped(&[self.len()])?,
            T::from_f64(if rate < 1.0 { 1.0 / (1.0 - rate) } else { 0.0 }),
        );
        Self::computed(x.len(), x.device(), |out| {
            launch(x.len(), dropout(&x, rate as f32, scale, seed, out))
        })?
        .into_shape(self.shape())
    }
}

impl<T: Value> Array<T> {
    /// The rows of this table at `indices`.
    pub fn embedding<I: Integer>(&self, indices: &Array<I>) -> Result<Self> {
        self.taken("embedding", indices, 0)
    }
}

impl<T: Scalar> Array<T> {
    /// The greatest element of each `window` over the last two axes, with windows `stride` apart. In
    /// a tie the first gets the gradient.
    pub fn max_pool2d(&self, window: [usize; 2], stride: [usize; 2]) -> Result<Self> {
        let rows = self.axis("max_pool2d", -2)?;
        let count = |k: usize| {
            self.dim(rows + k)
                .checked_sub(window[k])
                .filter(|_| window[k] > 0)?
                .checked_div(stride[k])
                .map(|n| n + 1)
        };
        let (Some(height), Some(width)) = (count(0), count(1)) else {
            return Err(Error::shape(
                "max_pool2d",
                format!(
                    "windows of {window:?}, {stride:?} apart, do not fit shape {:?}",
                    self.shape()
                ),
            ));
        };
        let x = self.reshape(around(self.shape(), rows..rows + 1))?;
        let (grid, shape): (_, Shape) = (
            [x.dim(0), height, width],
            self.shape()[..rows].iter().copied().chain([height, width]).collect(),
        );
        Self::computed(grid, x.device(), |out| {
            match (stride[1], wp_runtime::is_differentiated(&[&x.raw])) {
                (1, false) => launch(grid, max_pool::<1, false, T>(&x, window, stride, out)),
                (2, false) => launch(grid, max_pool::<2, false, T>(&x, window, stride, out)),
                _ => launch(grid, max_pool::<0, true, T>(&x, window, stride, out)),
            }
        })?
        .into_shape(shape)
    }
}
