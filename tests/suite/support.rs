//! What the tests share.

use std::fmt::Debug;

use wp::Result;
use wp::prelude::*;

pub fn array<T: Value>(values: &[T]) -> Array<T> {
    Array::from_slice(values).unwrap()
}

pub fn input<T: Value>(values: &[T]) -> Array<T> {
    array(values).requires_grad()
}

pub fn zeros<T: Value>(len: usize) -> Array<T> {
    Array::zeros(len).unwrap()
}

/// Whether the tests run on the debug device, where a NaN is an error and sums are plain Rust's.
pub fn is_debug() -> bool {
    Device::current().unwrap() == Device::debug()
}

/// Numbers from -1 to 1.
pub fn random(len: usize, seed: u64) -> Vec<f64> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| 2.0 * rng.f64() - 1.0).collect()
}

#[track_caller]
pub fn assert_close(got: &[f64], want: &[f64], tolerance: f64) {
    let is_close =
        |(got, want): (&f64, &f64)| (got - want).abs() <= tolerance * want.abs().max(1.0);
    assert!(
        got.len() == want.len() && got.iter().zip(want).all(is_close),
        "got {got:?}\nwant {want:?}"
    );
}

/// Asserts that `result` is an error whose message has each of `parts`.
#[track_caller]
pub fn assert_error<T>(result: Result<T>, parts: &[&str]) {
    let message = result.err().expect("it should fail").to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "`{message}` lacks one of {parts:?}");
}

/// Compares by `Debug`, which tells the zeros apart and takes NaN to equal NaN.
#[track_caller]
pub fn assert_same<T: Debug>(got: T, want: T, context: impl Debug) {
    assert_eq!(format!("{got:?}"), format!("{want:?}"), "for {context:?}");
}

#[wp::kernel]
pub fn total(y: &Array<f64>, loss: &mut Array<f64>) {
    loss[0] += y[wp::tid()];
}

/// Records `compute`, and returns the sum of its result and that sum's gradient by each of `wrt`.
pub fn sum_and_gradient(
    wrt: &[&Array<f64>],
    compute: impl FnOnce() -> Result<Array<f64>>,
) -> (f64, Vec<f64>) {
    let (mut tape, mut loss) = (Tape::new(), zeros(1));
    tape.record(|| {
        compute().and_then(|y| wp::launch(y.len(), total(&y.reshape(y.len())?, &mut loss)))
    })
    .unwrap();
    let gradients = tape.backward(&loss).unwrap();
    (
        loss.item().unwrap(),
        wrt.iter().flat_map(|x| gradients.wrt(x).unwrap().to_vec().unwrap()).collect(),
    )
}

/// The gradient of `f` by central differences of fourth order.
pub fn finite_differences(x: &[f64], f: impl Fn(&[f64]) -> f64) -> Vec<f64> {
    const STEP: f64 = 1e-6;
    let slope = |k: usize| {
        let at = |steps: f64| {
            let mut moved = x.to_vec();
            moved[k] += steps * STEP;
            f(&moved)
        };
        (8.0 * (at(1.0) - at(-1.0)) - (at(2.0) - at(-2.0))) / (12.0 * STEP)
    };
    (0..x.len()).map(slope).collect()
}

/// Defines a `#[func]` of one argument, and checks that a kernel which calls it gives what rustc's
/// build of it gives, for each input.
macro_rules! agrees_with_rustc {
    ($inputs:expr, |$x:tt: $input:ty| -> $output:ty $body:block) => {{
        #[wp::func]
        fn subject($x: $input) -> $output $body

        #[wp::kernel]
        fn apply(x: &wp::Array<$input>, y: &mut wp::Array<$output>) {
            y[wp::tid()] = subject(x[wp::tid()]);
        }

        let inputs: Vec<$input> = $inputs.into_iter().collect();
        let inputs = inputs.repeat(crate::support::GROUP_AND_TAIL.div_ceil(inputs.len()));
        let mut y = crate::support::zeros(inputs.len());
        match wp::launch(inputs.len(), apply(&crate::support::array(&inputs), &mut y)) {
            // The debug device reports a NaN, and still gives every result.
            Err(error) if crate::support::is_debug() && error.to_string().contains("a NaN arose") => {}
            other => other.unwrap(),
        }
        for (got, input) in y.to_vec().unwrap().into_iter().zip(inputs) {
            crate::support::assert_same(got, subject(input), input);
        }
    }};
}

/// Defines a `#[func]` from `N` numbers to one, and checks a kernel's value against rustc's and its
/// gradient against finite differences, at each point.
macro_rules! has_right_gradient {
    ($points:expr, |$x:tt: [f64; $n:literal]| $body:expr) => {{
        #[wp::func]
        fn subject($x: [f64; $n]) -> f64 {
            $body
        }

        #[wp::kernel]
        fn apply(x: &wp::Array<[f64; $n]>, y: &mut wp::Array<f64>) {
            y[wp::tid()] = subject(x[wp::tid()]);
        }

        let points: Vec<[f64; $n]> = $points.into_iter().collect();
        let (x, mut y, mut tape) =
            (crate::support::input(&points), crate::support::zeros(points.len()), wp::Tape::new());
        tape.record(|| wp::launch(points.len(), apply(&x, &mut y))).unwrap();
        let gradients =
            tape.backward_with(&y, &wp::Array::full(points.len(), 1.0).unwrap()).unwrap();
        let slopes = gradients.wrt(&x).unwrap().to_vec().unwrap();
        crate::support::assert_forward_mode_agrees(&x, &slopes, |x| {
            let mut y = crate::support::zeros(x.len());
            wp::launch(x.len(), apply(&x, &mut y)).map(|()| y)
        });
        for ((point, value), slope) in points.into_iter().zip(y.to_vec().unwrap()).zip(slopes) {
            crate::support::assert_close(&[value], &[subject(point)], 1e-11);
            let want =
                crate::support::finite_differences(&point, |at| subject(at.try_into().unwrap()));
            crate::support::assert_close(&slope, &want, 1e-7);
        }
    }};
}

/// Checks the derivative of `f` along a random direction, given the gradient of each element.
pub fn assert_forward_mode_agrees<const N: usize>(
    x: &Array<[f64; N]>,
    slopes: &[[f64; N]],
    f: impl Fn(Array<[f64; N]>) -> Result<Array<f64>>,
) {
    let direction = random(N * x.len(), 7).as_chunks::<N>().0.to_vec();
    let along =
        |(slope, direction): (&[f64; N], &[f64; N])| (0..N).map(|k| slope[k] * direction[k]).sum();
    let (_, got) = wp::jvp(f, x, &array(&direction)).unwrap();
    assert_close(
        &got.to_vec().unwrap(),
        &slopes.iter().zip(&direction).map(along).collect::<Vec<_>>(),
        1e-9,
    );
}

/// An array of `shape` with these elements.
pub fn shaped<T: Value>(shape: impl Into<wp::Shape>, values: &[T]) -> Array<T> {
    array(values).reshape(shape).unwrap()
}

/// Asserts that `got` has this shape and, to six places, these elements.
#[track_caller]
pub fn assert_array<T: Scalar, U: Scalar>(got: Result<Array<T>>, shape: &[usize], want: &[U]) {
    let got = got.unwrap();
    assert_eq!(got.shape(), shape);
    let values: Vec<f64> = got.to_vec().unwrap().into_iter().map(Scalar::cast_to).collect();
    assert_close(&values, &want.iter().map(|&x| x.cast_to()).collect::<Vec<_>>(), 1e-6);
}

/// The log of the spans that `work` opens on this thread.
pub fn spans(work: impl FnOnce()) -> String {
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .with_span_events(tracing_subscriber::fmt::format::FmtSpan::NEW)
        .with_writer(log.reopen().unwrap());
    // With one subscriber alone, another thread's launch could switch a span off for all.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    tracing::subscriber::with_default(subscriber.finish(), work);
    std::fs::read_to_string(log).unwrap()
}

/// So many threads make a whole group and a tail on every tier.
pub const GROUP_AND_TAIL: usize = 75;

pub fn points<const N: usize>() -> Vec<[f64; N]> {
    random(GROUP_AND_TAIL * N, N as u64).as_chunks().0.to_vec()
}

pub(crate) use {agrees_with_rustc, has_right_gradient};
