//! Bad arguments, empty arrays, accuracy, and views as the arguments of kernels.

use wp::prelude::*;
use wp::{Result, launch};

use crate::support::{array, assert_array, assert_close, assert_error, shaped};

type A = Array<f32>;

#[test]
fn bad_arguments_name_the_operation_and_change_nothing() -> Result<()> {
    let (mut x, other) = (A::ones([2, 3])?, A::ones([4])?);
    assert_error(&x + &other, &["add", "[2, 3]", "[4]"]);
    assert_error(x.matmul(&other), &["matmul", "[2, 3]", "[4]"]);
    assert_error(x.sum_over(2), &["sum", "2", "[2, 3]"]);
    assert_error(x.sum_over([0, -2]), &["sum", "[2, 3]"]);
    assert_error(x.cumsum(-3), &["cumsum", "-3", "[2, 3]"]);
    assert_error(x.reshape([4, 2]), &["reshape", "[2, 3]", "[4, 2]"]);
    assert_error(x.broadcast_to([3, 3]), &["broadcast_to", "[2, 3]", "[3, 3]"]);
    assert_error(x.slice(s![2]), &["slice", "2", "[2, 3]"]);
    assert_error(x.slice(s![0, 0, 0]), &["slice", "[2, 3]"]);
    assert_error(x.slice(s![..;0]), &["slice", "step"]);
    assert_error(x.slice(s![.., [0, 3]]), &["slice", "[2, 3]"]);
    assert_error(x.take(&array(&[3]), 1), &["take", "[2, 3]"]);
    assert_error(x.gather(0, &shaped([1, 3], &[0, 1, 2])), &["gather", "[2, 3]"]);
    assert_error(A::concatenate(&[&x, &other], 0), &["concatenate", "[2, 3]", "[4]"]);
    assert_error(A::zeros([0, 3])?.max_over(0), &["max", "[0, 3]"]);
    assert_error(A::zeros([1; 8])?.unsqueeze(0), &["unsqueeze"]);
    assert_error(x.assign(s![0], &other), &["assign", "[4]"]);
    assert_error(x.assign(s![[0, 5]], 0.0), &["assign", "[2, 3]"]);
    assert_error(x.assign(s![&array(&[0, 5])], 0.0), &["assign", "[2, 3]"]);
    assert_array(Ok(x), &[2, 3], &[1; 6]);
    Ok(())
}

#[test]
fn empty_arrays_and_single_numbers() -> Result<()> {
    let (empty, one, none): (_, _, &[f32]) = (A::zeros([0, 3])?, A::full([], 2.0)?, &[]);
    assert_array(empty.sum_over(0), &[3], &[0; 3]);
    assert_array(empty.prod(), &[], &[1]);
    for result in [
        empty.exp(),
        empty.cumsum(0),
        empty.sort(0),
        empty.sort(1),
        empty.softmax(1),
        empty.flip(0),
        empty.mul(&one),
        empty.triu(0),
    ] {
        assert_array(result, &[0, 3], none);
    }
    assert_array(empty.max_over(1), &[0], none);
    assert_array(empty.transpose()?.matmul(&empty), &[3, 3], &[0; 9]);
    assert_array(empty.nonzero(), &[0, 2], none);
    assert_array(A::concatenate(&[&empty, &A::ones([1, 3])?], 0), &[1, 3], &[1; 3]);
    assert_array(Ok(wp::value_and_gradient(|x| x.square()?.sum(), &empty)?.1), &[0, 3], none);
    for result in [one.sum(), one.max(), one.mean(), one.transpose(), one.slice(s![...])] {
        assert_array(result, &[], &[2]);
    }
    assert_array(A::ones([2; 8])?.transpose()?.sum_over([0, 2, 4, 6, 7]), &[2; 3], &[32; 8]);
    Ok(())
}

#[test]
fn products_have_gradients_at_zeros() -> Result<()> {
    let x = shaped([3, 3], &[2.0, 0.0, 3.0, 0.0, 0.0, 5.0, 1.0, 2.0, 4.0]);
    assert_array(
        Ok(wp::value_and_gradient(|x| x.prod_over(1)?.sum(), &x)?.1),
        &[3, 3],
        &[0, 6, 0, 0, 0, 0, 8, 4, 2],
    );
    Ok(())
}

#[test]
fn long_sums_stay_accurate() -> Result<()> {
    let len = if Device::current()? == Device::cpu() { 4_000_000 } else { 100_000 };
    let (x, want) = (A::full(len, 0.1)?, f64::from(0.1f32) * len as f64);
    let columns = x.reshape([len / 20, 20])?.sum_over(0)?.mul(20.0)?;
    for got in [
        x.sum()?.item()?,
        x.cumsum(0)?.get(len - 1)?,
        columns.get(3)?,
        x.dot(&A::ones(len)?)?.item()?,
    ] {
        assert_close(&[got.into()], &[want], 2e-6);
    }
    assert_array(Array::<f16>::ones(8192)?.sum(), &[], &[8192]);
    assert_array(Array::full(8192, f16::from_f32(100.0))?.mean(), &[], &[100]);
    assert_array(array(&[1e4f32 + 1.0, 1e4 - 1.0]).var(0), &[], &[1]);
    Ok(())
}

#[wp::kernel]
fn square_rows(x: &A, y: &mut A) {
    let [i, j] = wp::tid2();
    y[[i, j]] += x[[i, j]] * x[[i, j]];
}

#[test]
fn kernels_read_and_write_views() -> Result<()> {
    let x = A::arange(0.0, 6.0, 1.0)?.reshape([2, 3])?;
    let f = |x: A| {
        let mut y = A::ones([3, 4])?;
        launch([3, 2], square_rows(&x.transpose()?, &mut *y.slice_mut(s![..;-1, ..;2])?))?;
        let mut repeated = x.slice(s![0])?.broadcast_to([2, 3])?;
        launch([2, 3], square_rows(&x.slice(s![1])?.broadcast_to([2, 3])?, &mut repeated))?;
        A::concatenate(&[&y.flatten()?, &repeated.flatten()?], 0)
    };
    assert_array(
        f(x.clone()),
        &[18],
        &[5, 1, 26, 1, 2, 1, 17, 1, 1, 1, 10, 1, 9, 17, 27, 9, 17, 27],
    );
    assert_array(
        Ok(wp::value_and_gradient(|x| f(x)?.sum(), &x)?.1),
        &[2, 3],
        &[2, 4, 6, 18, 24, 30],
    );
    assert_array(Ok(x), &[2, 3], &[0, 1, 2, 3, 4, 5]);
    Ok(())
}

#[test]
fn vectors_become_numbers_and_back_on_one_tape() -> Result<()> {
    let x = array(&[Vec3::new(1.0, 2.0, 3.0), Vec3::new(4.0, 5.0, 6.0)]);
    let f = |x: Array<Vec3>| {
        Array::<Vec2>::from_components(&x.components()?.transpose()?)?
            .map(wp::function!(|v: Vec2| v.x * v.y))?
            .sum()
    };
    assert_array(wp::value_and_gradient(f, &x)?.1.components(), &[2, 3], &[4, 5, 6, 1, 2, 3]);
    Ok(())
}

#[test]
fn arrays_print_as_numpys_do() -> Result<()> {
    assert_eq!(shaped([2, 2], &[1, -20, 3, 4]).to_string(), "[[  1 -20]\n [  3   4]]");
    assert_eq!(array(&[1.0, 2.5]).to_string(), "[1.  2.5]");
    assert_eq!(Array::arange(0, 2000, 1)?.to_string(), "[   0    1    2 ... 1997 1998 1999]");
    Ok(())
}

#[test]
fn gradients_of_spread_halves_do_not_stall() -> Result<()> {
    type H = Array<bf16>;
    let (bias, many, zeros) = (H::ones(2)?, H::ones([4096, 2])?, Array::<i32>::zeros(4096)?);
    let spreads: [&dyn Fn(H) -> Result<H>; 4] =
        [&|x| &many + x, &|x| x.broadcast_to([4096, 2]), &|x| x.repeat(4096, 0), &|x| {
            x.reshape([1, 2])?.embedding(&zeros)
        }];
    for spread in spreads {
        assert_array(Ok(wp::value_and_gradient(|x| spread(x)?.sum(), &bias)?.1), &[2], &[4096; 2]);
    }
    Ok(())
}

#[test]
fn rounding_and_masks_leave_no_trace() -> Result<()> {
    assert_eq!([A::arange(0.0, 1.0, 0.01)?.len(), A::arange(0.0, 0.3, 0.1)?.len()], [100, 3]);
    assert_array(
        Ok(wp::value_and_gradient(|x| x.std(0), &Array::full(3, 0.1f64)?)?.1),
        &[3],
        &[0; 3],
    );
    if !crate::support::is_debug() {
        let scores = shaped([2, 2], &[0.0, 0.0, f32::NEG_INFINITY, f32::NEG_INFINITY]);
        let first = |x: A| x.softmax(-1)?.slice(s![0, 0]);
        assert_array(
            Ok(wp::value_and_gradient(first, &scores)?.1),
            &[2, 2],
            &[0.25, -0.25, 0.0, 0.0],
        );
    }
    Ok(())
}

#[test]
fn an_array_has_its_gradient_when_the_tape_met_only_a_view() -> Result<()> {
    let (mut x, mut tape) = (A::ones(4)?.requires_grad().reshape([2, 2])?, Tape::new());
    let mut earlier = x.clone();
    earlier.fill(2.0)?;
    let (middle, loss) = tape.record(|| {
        x.square().map(A::requires_grad).and_then(|middle| middle.sum().map(|loss| (middle, loss)))
    })?;
    let gradients = tape.backward(&loss)?;
    wp::optim::Sgd::new(&x, 1.0)?.step(&mut x, &earlier)?;
    assert_array(gradients.wrt(&middle), &[2, 2], &[1; 4]);
    assert_array(gradients.wrt(&x), &[2, 2], &[2; 4]);
    assert_array(gradients.wrt(&earlier), &[2, 2], &[0; 4]);
    Ok(())
}

/// Code depends on the class of a shape, such as having rows shorter than a vector, and on no extent.
#[test]
fn a_new_shape_does_not_recompile() {
    let run = |extra: usize| {
        for shape in [[18 + extra, 18 + 2 * extra], [66 + extra, 130 + extra], [3, 1050 + extra]] {
            let x = Array::<f64>::ones(shape).unwrap();
            let all = |x: Array<f64>| {
                let joined = Array::concatenate(&[&x.exp()?, &x.flip(1)?], 0)?.triu(1)?;
                joined.softmax(1)?.cumsum(1)?.sort(1)?.max_over(0)?.sum()?
                    + x.var_over(1, 0)?.sum()?
            };
            wp::value_and_gradient(all, &x).unwrap();
        }
    };
    run(0);
    Array::<i16>::ones(3).unwrap().square().unwrap();
    let log = crate::support::spans(|| {
        (1..4).for_each(run);
        for len in [64, 1000, 100_000] {
            Array::<i16>::zeros(len).unwrap().square().unwrap();
        }
    });
    assert!(log.contains("launch"));
    assert_eq!(log.lines().find(|line| line.contains("compile")), None);
}

#[test]
fn matrices_multiply_whichever_way_their_axes_run() -> Result<()> {
    fn layouts(rows: usize, columns: usize) -> Result<Vec<A>> {
        let numbers = A::arange(0.0, (rows * columns) as f32, 1.0)?.rem(7.0)?;
        let mut views = Vec::new();
        for x in [numbers.reshape([rows, columns])?, numbers.reshape([columns, rows])?.transpose()?]
        {
            views.extend([x.slice(s![..;-1, ..])?, x.slice(s![.., ..;-1])?, x]);
        }
        Ok(views)
    }
    for (rows, depth, columns) in [(70, 50, 90), (300, 200, 1), (1, 200, 300)] {
        for a in layouts(rows, depth)? {
            for b in layouts(depth, columns)? {
                let left = a.to_vec()?;
                let right = b.to_vec()?;
                let entry = |n: usize| -> f32 {
                    let row = &left[n / columns * depth..][..depth];
                    row.iter()
                        .zip(right[n % columns..].iter().step_by(columns))
                        .map(|(x, y)| x * y)
                        .sum()
                };
                assert_eq!(
                    a.matmul(&b)?.to_vec()?,
                    (0..rows * columns).map(entry).collect::<Vec<_>>()
                );
            }
        }
    }
    Ok(())
}
