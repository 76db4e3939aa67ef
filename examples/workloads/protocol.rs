//! The side of `benches/peers/compare.py`'s protocol that all the workloads share.

use std::cell::Cell;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use wp::prelude::*;
use wp::{Gradients, Result};

use crate::heap;

/// A folder of inputs, and one for the results.
pub struct Case {
    inputs: PathBuf,
    results: PathBuf,
    /// The names of the inputs to differentiate.
    wrt: String,
    /// The size of the inputs that have been loaded.
    input_bytes: Cell<usize>,
    /// Whether to time forward mode and second order instead.
    pub is_higher_order: bool,
}

/// An input of any element type.
pub trait Input {
    fn save_gradient(&self, gradients: &Gradients, path: PathBuf) -> Result<()>;
}

impl<T: Value> Input for Array<T> {
    fn save_gradient(&self, gradients: &Gradients, path: PathBuf) -> Result<()> {
        gradients.wrt(self)?.save_npy(path)
    }
}

/// The fastest of at least five calls and one second of calls, after a warm-up.
pub fn best_ms(mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    call()?;
    let (began, mut best, mut calls) = (Instant::now(), Duration::MAX, 0);
    while calls < 5 || began.elapsed() < Duration::from_secs(1) {
        let start = Instant::now();
        call()?;
        (best, calls) = (best.min(start.elapsed()), calls + 1);
    }
    Ok(best.as_secs_f64() * 1e3)
}

impl Case {
    pub fn open(inputs: PathBuf, results: PathBuf, is_higher_order: bool) -> Result<Self> {
        let path = inputs.join("wrt.txt");
        let wrt =
            std::fs::read_to_string(&path).map_err(|cause| wp::Error::File { path, cause })?;
        Ok(Self { inputs, results, wrt, input_bytes: Cell::new(0), is_higher_order })
    }

    fn is_differentiated(&self, name: &str) -> bool {
        self.wrt.split_whitespace().any(|word| word == name)
    }

    pub fn load<T: Value>(&self, name: &str) -> Result<Array<T>> {
        let array = Array::load_npy(self.inputs.join(format!("{name}.npy")))?;
        self.input_bytes.update(|bytes| bytes + array.len() * size_of::<T>());
        Ok(if self.is_differentiated(name) { array.requires_grad() } else { array })
    }

    /// Times `forward` and its gradient, saves the results and prints the figures.
    pub fn run<T: Value>(
        &self,
        inputs: &[(&str, &dyn Input)],
        mut forward: impl FnMut(&mut Array<T>) -> Result<()>,
    ) -> Result<()> {
        // The seed is as large as the output, and stands for it here.
        let seed = self.load::<T>("seed")?;
        let (mut out, mut gradients) = (Array::zeros(seed.shape())?, None);
        let mut gradient = || {
            gradients = None;
            let mut tape = Tape::new();
            tape.record(|| forward(&mut out))?;
            gradients = Some(tape.backward_with(&out, &seed)?);
            seed.device().synchronize()
        };
        let start = Instant::now();
        gradient()?;
        let first_ms = start.elapsed().as_secs_f64() * 1e3;
        gradient()?;
        let [peak_mb, data_mb] =
            [heap::stop_counting(), self.input_bytes.get()].map(|bytes| bytes as f64 / 1e6);
        let gradient_ms = best_ms(gradient)?;
        let forward_ms = best_ms(|| forward(&mut out).and_then(|()| seed.device().synchronize()))?;

        out.save_npy(self.results.join("out.npy"))?;
        let gradients = gradients.expect("the gradient has run");
        for (name, input) in inputs.iter().filter(|(name, _)| self.is_differentiated(name)) {
            input.save_gradient(&gradients, self.results.join(format!("grad_{name}.npy")))?;
        }
        println!(
            r#"{{"first_ms": {first_ms}, "forward_ms": {forward_ms}, "gradient_ms": {gradient_ms}, "peak_mb": {peak_mb}, "data_mb": {data_mb}}}"#
        );
        Ok(())
    }
}

/// Prints the milliseconds of `f`, and of its JVP, gradient and HVP with respect to all of `inputs`.
pub fn time_derivatives<I: wp::State + Clone, T: wp::Components<Number: Float>>(
    inputs: &I,
    f: impl Fn(I) -> Result<Array<T>>,
) -> Result<()> {
    let loss = |inputs| f(inputs)?.components()?.sum();
    let forward = best_ms(|| f(inputs.clone()).map(drop))?;
    let jvp = best_ms(|| wp::jvp(&f, inputs, inputs).map(drop))?;
    let gradient = best_ms(|| wp::value_and_gradient(loss, inputs).map(drop))?;
    let hvp = best_ms(|| wp::hvp(loss, inputs, inputs).map(drop))?;
    println!(
        r#"{{"forward_ms": {forward:.3}, "jvp_ms": {jvp:.3}, "gradient_ms": {gradient:.3}, "hvp_ms": {hvp:.3}}}"#
    );
    Ok(())
}

/// Loads the named inputs, and runs the kernel over the shape of the first. An output that is
/// accumulated is first filled with its zero.
macro_rules! single_launch {
    ($case:ident, kernels::$kernel:ident($first:ident $(, $input:ident)*) $(from $zero:expr)?) => {{
        let ($first, $($input),*) = ($case.load(stringify!($first))?, $($case.load(stringify!($input))?),*);
        if $case.is_higher_order {
            let shape = $case.load("seed")?;
            return $crate::protocol::time_derivatives(&($first, $($input),*), |($first, $($input),*)| {
                let mut out = Array::zeros_like(&shape)?;
                launch($first.shape(), kernels::$kernel(&$first, $(&$input,)* &mut out)).map(|()| out)
            });
        }
        $case.run(&[(stringify!($first), &$first) $(, (stringify!($input), &$input))*], |out| {
            $(out.fill($zero)?;)?
            launch($first.shape(), kernels::$kernel(&$first, $(&$input,)* out))
        })
    }};
}
pub(crate) use single_launch;
