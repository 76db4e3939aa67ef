//! New arrays, on the default device.

use wp_runtime::{Device, Error, Result, Shape};

use crate::{Array, Float, Function, Rng, Scalar, Value, function, kernel, launch, tid};

#[kernel]
fn generate<P: Value, T: Value>(f: impl Fn(usize, P) -> T, parameters: P, out: &mut Array<T>) {
    out[tid()] = f(tid(), parameters);
}

impl<T: Value> Array<T> {
    /// The array whose element with each number, in row-major order, is `f` of that number.
    pub(super) fn generated<P: Value>(
        operation: &'static str,
        shape: Shape,
        parameters: P,
        f: Function<impl Fn(usize, P) -> T>,
    ) -> Result<Self> {
        let len = shape.count(operation)?;
        Self::computed(len, Device::current()?, |out| launch(len, generate(f, parameters, out)))?
            .into_shape(shape)
    }
}

impl<T: Scalar> Array<T> {
    /// An array of ones.
    pub fn ones(shape: impl Into<Shape>) -> Result<Self> {
        Self::full(shape, T::ONE)
    }

    /// The numbers from `start` up to but not including `stop`, in steps of `step`.
    pub fn arange(start: T, stop: T, step: T) -> Result<Self> {
        let is_float = crate::scalar::scalar_type::<T>().is_float();
        let whole = |x: T| {
            if x < T::ZERO { i128::from(x.cast_to::<i64>()) } else { x.cast_to::<u64>().into() }
        };
        let distance = if is_float {
            stop.to_f64() - start.to_f64()
        } else {
            (whole(stop) - whole(start)) as f64
        };
        let mut len = (distance / step.to_f64()).ceil();
        // A step that was rounded down can leave room for one more, which rounds to `stop`.
        if is_float
            && len > 1.0
            && T::from_f64(start.to_f64() + (len - 1.0) * step.to_f64()) == stop
        {
            len -= 1.0;
        }
        if !len.is_finite() {
            return Err(Error::shape(
                "arange",
                format!("steps of {step} do not lead from {start} to {stop}"),
            ));
        }
        match is_float {
            true => Self::generated(
                "arange",
                (len as usize).into(),
                [start, step].map(T::to_f64),
                function!(|k: usize, [start, step]: [f64; 2]| T::from_f64(start + k as f64 * step)),
            ),
            false => Self::generated(
                "arange",
                (len as usize).into(),
                [start, step],
                function!(|k: usize, [start, step]: [T; 2]| start + k.cast_to::<T>() * step),
            ),
        }
    }

    /// The identity matrix of `n` rows.
    pub fn eye(n: usize) -> Result<Self> {
        let mut matrix = Self::zeros([n, n])?;
        let diagonal = matrix.diagonal(0)?.raw.layout();
        matrix.copy_through(diagonal, &Self::ones(n)?)?;
        Ok(matrix)
    }

    /// For each axis of `shape`, the array of that shape whose elements are their index along it.
    pub fn indices(shape: impl Into<Shape>) -> Result<Self> {
        let shape = shape.into();
        let along = |(axis, &extent): (usize, &usize)| {
            let line = Self::generated(
                "indices",
                extent.into(),
                (),
                function!(|k: usize, (): ()| k.cast_to::<T>()),
            )?;
            let column: Shape =
                (axis..shape.len()).map(|k| if k == axis { extent } else { 1 }).collect();
            line.reshape(column)?.broadcast_to(shape.clone())
        };
        let grids = shape.iter().enumerate().map(along).collect::<Result<Vec<_>>>()?;
        if grids.is_empty() {
            Self::zeros(0)
        } else {
            Self::stack(&grids.iter().collect::<Vec<_>>(), 0)
        }
    }
}

impl<T: Float> Array<T> {
    /// `len` evenly spaced numbers, from `start` to `stop` inclusive.
    pub fn linspace(start: T, stop: T, len: usize) -> Result<Self> {
        let last = if len > 1 { len - 1 } else { usize::MAX };
        let parameters =
            (start.to_f64(), (stop.to_f64() - start.to_f64()) / last as f64, last, stop);
        Self::generated(
            "linspace",
            len.into(),
            parameters,
            function!(|k: usize, (start, step, last, stop): (f64, f64, usize, T)| {
                if k == last { stop } else { T::from_f64(start + k as f64 * step) }
            }),
        )
    }

    /// Random numbers from zero up to but not including one. A seed gives the same on every device.
    pub fn rand(shape: impl Into<Shape>, seed: u64) -> Result<Self> {
        Self::generated(
            "rand",
            shape.into(),
            seed,
            function!(|k: usize, seed: u64| Rng::new(seed, k).uniform::<T>()),
        )
    }

    /// Draws from the normal distribution of mean zero and variance one.
    pub fn randn(shape: impl Into<Shape>, seed: u64) -> Result<Self> {
        Self::generated(
            "randn",
            shape.into(),
            seed,
            function!(|k: usize, seed: u64| Rng::new(seed, k).normal::<T>()),
        )
    }
}
