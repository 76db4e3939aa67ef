//! Gradients against finite differences, on the shapes that the tests of autograd, Paddle and Chainer use.

use wp::Result;
use wp::prelude::*;

use crate::support::{assert_array, assert_close, random, shaped};

type A = Array<f64>;

fn any(shape: &[usize]) -> A {
    let len = shape.iter().product();
    shaped(shape, &random(len, len as u64))
}

/// Checks the shape of `f` of random arrays, and its derivatives.
#[track_caller]
fn check(shapes: &[&[usize]], result: &[usize], f: impl Fn(&[A]) -> Result<A>) {
    let inputs: Vec<_> =
        shapes.iter().enumerate().map(|(k, shape)| any(shape).add(k as f64).unwrap()).collect();
    assert_eq!(f(&inputs).unwrap().shape(), result);
    // One weighted sum takes one backward pass, where the whole output would take hundreds.
    let weights = any(result);
    wp::gradcheck(|x| f(x)?.mul(&weights)?.sum(), &inputs.iter().collect::<Vec<_>>(), 1).unwrap();
}

#[test]
fn joins() {
    let (block, pair, line) = (any(&[5, 6, 4]), any(&[3, 2]), any(&[10]));
    check(&[&[5, 6, 4]], &[5, 18, 4], |x| A::concatenate(&[&block, &x[0], &block], 1));
    check(&[&[4, 6, 4]], &[9, 6, 4], |x| A::concatenate(&[&block, &x[0]], 0));
    check(&[&[3, 2]], &[6, 2], |x| A::join_rows(&[&x[0], &pair]));
    check(&[&[10]], &[29], |x| A::join_rows(&[&x[0], &line, &A::arange(1.0, 10.0, 1.0)?]));
    check(&[&[3, 2]], &[3, 6], |x| A::join_columns(&[&x[0], &pair, &x[0]]));
    check(&[&[5, 3, 4]], &[5, 3, 4], |x| x[0].repeat(1, 1));
    check(&[&[5, 3]], &[10, 3], |x| x[0].repeat(2, 0));
}

#[test]
fn views_and_indices() {
    let block: &[&[usize]] = &[&[5, 6, 4]];
    check(&[&[5, 1, 4]], &[5, 4], |x| x[0].squeeze());
    check(block, &[], |x| x[0].slice(s![3, 0, 1]));
    check(block, &[3, 6, 4], |x| x[0].slice(s![[0, 1, 2], .., ..]));
    check(block, &[5, 2, 4], |x| x[0].slice(s![..;-1, 2..4, ..]));
    check(&[&[5]], &[2], |x| x[0].slice(s![2..4]));
    check(block, &[2, 4], |x| x[0].slice(s![3, 2.., [1, 3]]));
    check(block, &[20, 6], |x| x[0].reshape([20, 6]));
    check(block, &[120], |x| x[0].ravel());
    check(block, &[120], |x| x[0].flatten());
    check(&[&[3, 2]], &[3, 2], |x| Ok(x[0].clone()));
}

#[test]
fn sums_products_and_choices() {
    let (constant, mask) = (any(&[3, 2]), any(&[4, 5]).greater(0.0).unwrap());
    check(&[&[10, 11], &[10, 11]], &[10, 11], |x| &x[0] + &x[1]);
    check(&[&[3, 2]], &[3, 2], |_| Ok(constant.clone()));
    check(&[&[4, 5], &[4, 5]], &[4, 5], |x| mask.select(&x[0], &x[1]));
    check(&[&[2, 3]], &[], |x| x[0].square()?.div(10.0)?.add(0.1)?.prod());
    check(&[&[11], &[11]], &[11, 11], |x| x[0].transpose()?.outer(&x[1]));
    check(&[&[10, 11], &[11]], &[10], |x| x[0].dot(&x[1]));
    check(&[&[10, 11], &[10, 11]], &[10, 10], |x| x[0].dot(&x[1].transpose()?));
    check(&[&[10], &[10, 11]], &[11], |x| x[0].dot(&x[1]));
    check(&[&[11], &[11]], &[], |x| x[0].dot(&x[1]));
    for offset in [-9, -5, -1, 0, 2, 5, 10] {
        check(&[&[11, 10]], &[], |x| x[0].trace(offset));
    }
    for offset in [-5, 0, 3] {
        check(&[&[5, 6, 4, 3]], &[4, 3], |x| x[0].trace(offset));
    }
}

#[test]
fn deviations() {
    for ddof in [0, 1, 2] {
        for shape in [&[3][..], &[3, 4], &[1, 3]] {
            check(&[shape], &[], |x| x[0].std(ddof));
            check(&[shape], &vec![1; shape.len()], |x| x[0].std_over(wp::keepdims(..), ddof));
        }
        for rows in [3, 1] {
            check(&[&[rows, 4]], &[rows], |x| x[0].std_over(1, ddof));
            check(&[&[rows, 4]], &[rows, 1], |x| x[0].std_over(wp::keepdims(1), ddof));
        }
    }
}

#[test]
fn running_sums() {
    let block = &[5, 6, 10][..];
    let cases = [
        (block, 2, false, false),
        (block, -1, true, false),
        (block, 1, false, false),
        (block, 0, false, false),
        (&[5, 6], -1, false, false),
        (&[6], -1, false, false),
        (&[5, 6, 3], 2, false, true),
    ];
    for (shape, axis, reverse, exclusive) in cases {
        let (x, along) = (any(shape), isize::rem_euclid(axis, shape.len() as isize) as usize);
        let (values, len, stride) =
            (x.to_vec().unwrap(), shape[along], shape[along + 1..].iter().product::<usize>());
        let total = |k: usize| {
            let own = k / stride % len;
            let terms =
                (0..len).filter(|&l| if l == own { !exclusive } else { (l > own) == reverse });
            terms.map(|l| values[k - own * stride + l * stride]).sum::<f64>()
        };
        assert_array(
            x.cumsum_with(axis, reverse, exclusive),
            shape,
            &(0..x.len()).map(total).collect::<Vec<_>>(),
        );
        check(&[shape], shape, |x| x[0].cumsum_with(axis, reverse, exclusive));
    }
}

fn exponentials<T: Float>() {
    use std::f64::consts::{LN_2, LN_10};
    type Exact<'a> = &'a dyn Fn(f64) -> [f64; 3];
    type Function<T> = fn(&Array<T>) -> Result<Array<T>>;
    let logarithm = |x: f64, base: f64| [x.ln() / base, 1.0 / (x * base), -1.0 / (x * x * base)];
    let functions: [(Function<T>, Exact); 4] = [
        (Array::exp, &|x| [x.exp(); 3]),
        (Array::ln, &|x| logarithm(x, 1.0)),
        (Array::log2, &|x| logarithm(x, LN_2)),
        (Array::log10, &|x| logarithm(x, LN_10)),
    ];
    let on_host = |x: &Array<T>| x.cast::<f64>().unwrap().to_vec().unwrap();
    for (f, exact) in functions {
        for shape in [&[3, 2][..], &[]] {
            let x = any(shape).div(4.0).unwrap().add(0.75).unwrap().cast::<T>().unwrap();
            let slope =
                |x: Array<T>| wp::value_and_gradient(|x| f(&x)?.sum(), &x).map(|(_, slope)| slope);
            let curvature = wp::value_and_gradient(|x| slope(x)?.sum(), &x).unwrap().1;
            for (order, got) in
                [f(&x).unwrap(), slope(x.clone()).unwrap(), curvature].iter().enumerate()
            {
                assert_eq!(got.shape(), shape);
                let want: Vec<_> = on_host(&x).into_iter().map(|x| exact(x)[order]).collect();
                assert_close(&on_host(got), &want, 4.0 * T::EPSILON.cast_to::<f64>());
            }
            wp::gradcheck(|x| f(&x[0]), &[&x], 2).unwrap();
        }
    }
}

#[test]
fn exponentials_and_logarithms_to_second_order() {
    exponentials::<f16>();
    exponentials::<f32>();
    exponentials::<f64>();
}

#[test]
fn a_nan_in_a_product_stays_out_of_the_gradient_of_other_rows() -> Result<()> {
    type A = Array<f64>;
    if crate::support::is_debug() {
        return Ok(());
    }
    let (x, w) = (shaped([2, 2], &[1.0, 2.0, f64::NAN, f64::INFINITY]), A::ones([2, 2])?);
    let first_row = |w: A| x.matmul(&w)?.slice(s![0])?.sum();
    assert_array(Ok(wp::value_and_gradient(first_row, &w)?.1), &[2, 2], &[1, 1, 2, 2]);
    assert_array(Ok(wp::jvp(|w: A| x.matmul(&w), &w, &w.zeros_like()?)?.1), &[2, 2], &[0; 4]);
    // Equal keys have equal weights. The longer sequence takes several tiles.
    for len in [2, 200] {
        let mut queries = A::ones([len, 2])?;
        queries.set([1, 0], f64::NAN)?;
        let first_row = |(k, v): (A, A)| wp::attention(&queries, &k, &v)?.slice(s![0])?.sum();
        let (of_k, of_v) = wp::value_and_gradient(first_row, &(w.clone(), w.clone()))?.1;
        assert_array(Ok(of_k), &[2, 2], &[0; 4]);
        assert_array(Ok(of_v), &[2, 2], &[0.5; 4]);
    }
    Ok(())
}
