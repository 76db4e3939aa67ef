//! Closures, iterators, bundles of arrays and custom derivatives.

use wp::prelude::*;
use wp::{Result, launch, tid};

use crate::support::{
    agrees_with_rustc, array, assert_close, assert_error, has_right_gradient, input, points,
    sum_and_gradient, zeros,
};

#[wp::func]
fn twice(f: impl Fn(f64) -> f64, x: f64) -> f64 {
    f(f(x))
}

#[wp::func]
fn cube<T: Scalar>(x: T) -> T {
    x * x * x
}

#[test]
fn closures_and_functions_are_passed() {
    has_right_gradient!(points(), |[a, b, c]: [f64; 3]| {
        let scale = |x: f64| {
            if x < 0.0 {
                return x * b;
            }
            x * c + 1.0
        };
        twice(|x| twice(scale, x).sin(), a) + twice(cube, b)
    });
}

#[test]
fn closures_change_what_they_capture_or_own() {
    agrees_with_rustc!(0..9, |x: u32| -> ([u32; 3], u32, u32, [u32; 2]) {
        let (mut calls, mut own) = (0, x);
        let mut count = |by: u32| {
            calls += by;
            calls
        };
        let mut next = move || {
            own += 2;
            own
        };
        for _ in 0..x {
            count(next());
        }
        let mut pair = [1, 2].map(|k| k * x);
        pair.swap(0, x as usize % 2);
        std::mem::swap(&mut pair[0], &mut own);
        (std::array::from_fn(|k| count(k as u32)), calls, own, pair)
    });
}

#[test]
fn a_kernel_is_compiled_for_its_function() -> Result<()> {
    #[wp::kernel]
    fn apply(f: impl Fn(f64) -> f64, x: &Array<f64>, y: &mut Array<f64>) {
        y[tid()] += f(x[tid()]);
    }
    let (x, mut y) = (input(&[2.0]), zeros(1));
    let found = sum_and_gradient(&[&x], || {
        launch(1, apply(wp::function!(cube::<f64>), &x, &mut y))?;
        launch(1, apply(wp::function!(|x: f64| 5.0 * x), &x, &mut y)).map(|()| y)
    });
    assert_eq!(found, (18.0, vec![17.0]));
    Ok(())
}

/// A sparse matrix in compressed rows.
#[derive(wp::Value)]
struct Sparse<T> {
    starts: Array<u32>,
    entries: Array<(u32, T)>,
    scale: T,
}

#[derive(wp::Value)]
struct Row<'a, T> {
    entries: &'a Array<(u32, T)>,
    next: u32,
    end: u32,
}

#[wp::func]
impl<T: Float> Sparse<T> {
    fn row(&self, r: usize) -> Row<'_, T> {
        Row { entries: &self.entries, next: self.starts[r], end: self.starts[r + 1] }
    }
}

#[wp::func]
impl<T: Float> Iterator for Row<'_, T> {
    type Item = (usize, T);

    fn next(&mut self) -> Option<(usize, T)> {
        if self.next == self.end {
            return None;
        }
        let (column, value) = self.entries[self.next as usize];
        self.next += 1;
        Some((column as usize, value))
    }
}

#[derive(wp::Value)]
struct Ends<'a> {
    from: &'a Array<f64>,
    to: &'a mut Array<f64>,
}

#[test]
fn structs_bundle_arrays_and_iterate() {
    #[wp::kernel]
    fn multiply(matrix: &Sparse<f64>, ends: Ends<'_>) {
        for (k, (column, value)) in matrix.row(tid()).enumerate().take(2) {
            ends.to[tid()] += matrix.scale * value * ends.from[column] + k as f64;
        }
    }
    #[wp::kernel]
    fn double(matrix: &mut Sparse<f64>) {
        matrix.entries[tid()].1 *= matrix.scale;
    }
    let entries = array(&[(0, 1.0), (1, 2.0), (0, 9.0), (1, 4.0)]);
    let mut matrix = Sparse { starts: array(&[0, 3, 3, 4]), entries, scale: 2.0 };
    launch(4, double(&mut matrix)).unwrap();
    let (x, mut y) = (input(&[10.0, 100.0]), zeros(3));
    let found = sum_and_gradient(&[&x], || {
        launch(3, multiply(&matrix, Ends { from: &x, to: &mut y })).map(|()| y)
    });
    assert_eq!(found, (2441.0, vec![4.0, 24.0]));
}

#[test]
fn what_a_bundle_holds_by_value_cannot_be_written() {
    #[wp::kernel]
    fn rescale(matrix: &mut Sparse<f32>) {
        matrix.scale = 0.0;
    }
    let mut matrix = Sparse { starts: zeros(0), entries: zeros(0), scale: 1.0 };
    assert_error(launch(1, rescale(&mut matrix)), &["can assign only", "functions.rs"]);
}

#[test]
fn for_runs_over_arrays() -> Result<()> {
    #[wp::kernel]
    fn weigh(x: &Array<i32>, y: &mut Array<i32>) {
        for value in x {
            y[0] += value;
        }
        for (&value, weight) in x.iter().rev().skip(1).zip([100, 1000].iter().copied()) {
            y[1] += value * weight;
        }
    }
    let mut y = zeros(2);
    launch(1, weigh(&array(&[1, 2, 3, 4]), &mut y))?;
    assert_eq!(y.to_vec()?, [10, 2300]);
    Ok(())
}

#[test]
fn eighty_arguments_work() -> Result<()> {
    macro_rules! check {
        ($($array:ident $number:ident)*) => {
            #[wp::kernel]
            fn sum($($array: &Array<u32>, $number: u32,)* y: &mut Array<u32>) {
                $(y[0] += $array[0] * $number;)*
            }
            let (mut y, mut next) = (zeros(1), 1..);
            $(let ($array, $number) = (array(&[2]), next.next().unwrap());)*
            launch(1, sum($(&$array, $number,)* &mut y))?;
            assert_eq!(y.item()?, 40 * 41);
        };
    }
    check! {
        a0 b0 a1 b1 a2 b2 a3 b3 a4 b4 a5 b5 a6 b6 a7 b7 a8 b8 a9 b9 c0 d0 c1 d1 c2 d2 c3 d3 c4 d4 c5 d5 c6 d6 c7 d7 c8 d8 c9 d9
        e0 f0 e1 f1 e2 f2 e3 f3 e4 f4 e5 f5 e6 f6 e7 f7 e8 f8 e9 f9 g0 h0 g1 h1 g2 h2 g3 h3 g4 h4 g5 h5 g6 h6 g7 h7 g8 h8 g9 h9
    }
    Ok(())
}

/// Bisection has a slope of zero everywhere, but the root that it finds has one.
#[wp::func(derivative = root_slope)]
fn nth_root(x: f64, n: i32) -> f64 {
    let (mut low, mut high) = (0.0_f64, 4.0);
    for _ in 0..60 {
        let middle = 0.5 * (low + high);
        if middle.powi(n) < x { low = middle } else { high = middle }
    }
    low
}

#[wp::func]
fn root_slope(x: f64, n: i32, root: f64, dx: f64, _: i32) -> f64 {
    dx * root / (n as f64 * x)
}

#[test]
fn a_custom_derivative_replaces_that_of_the_body() {
    has_right_gradient!(points(), |[a, b]: [f64; 2]| nth_root(a + 2.0, 3)
        * nth_root(b * a + 2.0, 2));

    #[wp::kernel]
    fn cut(x: &Array<f64>, y: &mut Array<f64>) {
        y[0] = x[0] * wp::detach(x[0]) + wp::with_derivative_of(x[0].round(), 10.0 * x[0]);
    }
    let (x, mut y) = (input(&[1.25]), zeros(1));
    let (sum, gradient) = sum_and_gradient(&[&x], || launch(1, cut(&x, &mut y)).map(|()| y));
    assert_close(&[sum, gradient[0]], &[2.5625, 11.25], 0.0);
}

#[test]
fn a_plain_method_that_hides_a_traits_is_refused() {
    #[wp::func]
    trait Massive {
        fn mass(&self) -> f32;

        fn weight(&self) -> f32 {
            9.8
        }
    }
    #[derive(Clone, Copy, wp::Value)]
    struct Body;
    #[wp::func]
    impl Massive for Body {
        fn mass(&self) -> f32 {
            1.0
        }
    }
    impl Body {
        fn mass(&self) -> f32 {
            2.0
        }

        fn weight(&self) -> f32 {
            2.0
        }
    }
    #[wp::kernel]
    fn measure<const IS_WEIGHT: bool>(y: &mut Array<f32>) {
        y[0] = if IS_WEIGHT { Body.weight() } else { Body.mass() };
    }
    assert_error(launch(1, measure::<false>(&mut zeros(1))), &["Body::mass", "#[wp::func]"]);
    assert_error(launch(1, measure::<true>(&mut zeros(1))), &["Body::weight", "#[wp::func]"]);
}
