//! Small cases with known answers, which cover those of Jittor's tests.

use wp::Result;
use wp::prelude::*;

use crate::support::{array, assert_array, shaped};

type A = Array<f32>;

fn ones(shape: &[usize]) -> A {
    A::ones(shape).unwrap()
}

/// The numbers from `first` on.
fn counting<T: Scalar>(first: usize, shape: &[usize]) -> Array<T> {
    shaped(
        shape,
        &(first..first + shape.iter().product::<usize>()).map(Scalar::cast_to).collect::<Vec<_>>(),
    )
}

fn gradient<I: wp::State + Clone>(inputs: &I, f: impl FnOnce(I) -> Result<A>) -> I {
    wp::value_and_gradient(f, inputs).unwrap().1
}

#[track_caller]
fn assert_gradient<U: Scalar>(x: &A, f: impl FnOnce(A) -> Result<A>, want: &[U]) {
    assert_array(Ok(gradient(x, f)), x.shape(), want);
}

#[test]
fn indices_give_numpys_shapes() -> Result<()> {
    let x = ones(&[2, 3, 4, 5, 10]);
    let cases: [(&[wp::Index], &[usize]); 8] = [
        (&s![1, ...], &[3, 4, 5, 10]),
        (&s![..., ..2], &[2, 3, 4, 5, 2]),
        (&s![1, ..., ..2], &[3, 4, 5, 2]),
        (&s![1, None, .., .., .., ..2], &[1, 3, 4, 5, 2]),
        (&s![1, 2, None, .., .., ..2], &[1, 4, 5, 2]),
        (&s![1, 2, None, .., .., None, ..2], &[1, 4, 5, 1, 2]),
        (&s![None, ..., None], &[1, 2, 3, 4, 5, 10, 1]),
        (&s![None, ..., None, 1], &[1, 2, 3, 4, 5, 1]),
    ];
    for (indices, shape) in cases {
        assert_eq!(x.slice(indices)?.shape(), shape);
    }
    assert_array(ones(&[100, 2]).slice(s![0..2, 0..2]), &[2, 2], &[1; 4]);
    assert_array(ones(&[2, 3]).slice(s![.., None, ..]), &[2, 1, 3], &[1; 6]);
    assert_array(ones(&[10]).slice(s![2..]), &[8], &[1; 8]);
    Ok(())
}

#[test]
fn lists_and_masks_read_and_assign() -> Result<()> {
    let (nine, mut four) = (counting::<i32>(1, &[3, 3]), counting::<i32>(1, &[2, 2]));
    for index in [s![[0, 1, 1]], s![&array(&[0, 1, 1])]] {
        assert_array(nine.slice(index), &[3, 3], &[1, 2, 3, 4, 5, 6, 4, 5, 6]);
    }
    let mask = shaped([2, 2], &[false, true, true, false]);
    assert_array(four.slice(s![&mask]), &[2], &[2, 3]);
    four.assign(s![&mask], 5)?;
    assert_array(Ok(four), &[2, 2], &[1, 5, 5, 4]);
    let mut x = ones(&[2, 2]);
    assert_gradient(&x, |x| x.slice(s![0..1, 0..1])?.sum(), &[1, 0, 0, 0]);
    x.assign(s![0..1, 0..1], 0.0)?;
    assert_array(Ok(x), &[2, 2], &[0, 1, 1, 1]);

    let [whole, part] = gradient(&[ones(&[3, 3]), ones(&[2, 2])], |[mut whole, part]| {
        whole.assign(s![0..2, 0..2], part.mul(2.0)?)?;
        whole.sum()
    });
    assert_array(Ok(whole), &[3, 3], &[0, 0, 1, 0, 0, 1, 1, 1, 1]);
    assert_array(Ok(part), &[2, 2], &[2; 4]);
    Ok(())
}

#[test]
fn arrays_are_made_joined_and_turned() -> Result<()> {
    let (square, x, [a, b]) = (
        ones(&[2, 2]),
        counting::<f32>(1, &[2, 2]),
        [1, 4].map(|first| counting::<i32>(first, &[3])),
    );
    assert_array(A::concatenate(&[&square, &square], 0), &[4, 2], &[1; 8]);
    assert_array(Array::stack(&[&a, &b], 0), &[2, 3], &[1, 2, 3, 4, 5, 6]);
    assert_array(Array::stack(&[&a, &b], 1), &[3, 2], &[1, 4, 2, 5, 3, 6]);
    assert_array(ones(&[3, 3]).triu(0), &[3, 3], &[1, 1, 1, 0, 1, 1, 0, 0, 1]);
    assert_array(ones(&[3, 3]).triu(1), &[3, 3], &[0, 1, 1, 0, 0, 1, 0, 0, 0]);
    assert_array(ones(&[1, 2, 2]).swap_axes(0, 2), &[2, 2, 1], &[1; 4]);
    assert_array(Array::<i32>::indices([2, 3]), &[2, 2, 3], &[0, 0, 0, 1, 1, 1, 0, 1, 2, 0, 1, 2]);
    assert_array(x.flip(0), &[2, 2], &[3, 4, 1, 2]);
    assert_array(x.flip(1), &[2, 2], &[2, 1, 4, 3]);
    assert_array(x.flip([0, 1]), &[2, 2], &[4, 3, 2, 1]);
    assert_gradient(&x, |x| x.flip([0, 1])?.max(), &[0, 0, 0, 1]);
    assert_array(a.broadcast_to([3, 3]), &[3, 3], &[1, 2, 3].repeat(3));
    assert_array(&a + &a, &[3], &[2, 4, 6]);
    assert_array(a.cast::<f32>()? + a.cast::<f32>()?, &[3], &[2, 4, 6]);
    assert_array(A::linspace(1.0, 2.0, 3), &[3], &[1.0, 1.5, 2.0]);
    assert_array(Array::arange(5, -1, -2), &[3], &[5, 3, 1]);
    assert_array(A::eye(2), &[2, 2], &[1, 0, 0, 1]);
    Ok(())
}

#[test]
fn random_arrays_cast_and_reduce() -> Result<()> {
    let x = Array::<f64>::rand([3, 3], 0)?;
    let values = x.to_vec()?;
    assert!(values.iter().all(|x| (0.0..1.0).contains(x)));
    assert_array(
        x.cast::<f32>()?.mul(10.0),
        &[3, 3],
        &values.iter().map(|x| 10.0 * x).collect::<Vec<_>>(),
    );
    assert_array(
        x.max_over(1),
        &[3],
        &values.chunks(3).map(|row| row[0].max(row[1]).max(row[2])).collect::<Vec<_>>(),
    );
    let halves: Vec<_> = values.iter().map(|&x| f16::from_f32(x as f32)).collect();
    assert_array(x.cast::<f32>()?.cast::<f16>(), &[3, 3], &halves);
    let sums: Vec<_> =
        halves.chunks(3).map(|row| f16::from_f32(row.iter().map(|x| x.to_f32()).sum())).collect();
    assert_array(shaped([3, 3], &halves).sum_over(1), &[3], &sums);
    Ok(())
}

#[test]
fn matrix_products() -> Result<()> {
    let (a, tall) = (counting::<f32>(0, &[1, 4, 4]), counting::<f32>(0, &[4, 2]));
    let check = |[a, b]: [&A; 2],
                 is_turned: bool,
                 shape: &[usize],
                 value: &[i32],
                 of_a: &[i32],
                 of_b: &[i32]| {
        let product =
            |a: &A, b: &A| if is_turned { a.matmul(&b.swap_axes(-1, -2)?) } else { a.matmul(b) };
        assert_array(product(a, b), shape, value);
        assert_gradient(a, |a| product(&a, b)?.sum(), of_a);
        assert_gradient(b, |b| product(a, &b)?.sum(), of_b);
    };
    for batch in [&[][..], &[1]] {
        let [b, c] = [[4, 2], [2, 4]].map(|shape| counting::<f32>(0, &[batch, &shape].concat()));
        check(
            [&a, &b],
            false,
            &[1, 4, 2],
            &[28, 34, 76, 98, 124, 162, 172, 226],
            &[1, 5, 9, 13].repeat(4),
            &[24, 24, 28, 28, 32, 32, 36, 36],
        );
        check(
            [&a, &c],
            true,
            &[1, 4, 2],
            &[14, 38, 38, 126, 62, 214, 86, 302],
            &[4, 6, 8, 10].repeat(4),
            &[24, 28, 32, 36].repeat(2),
        );
    }
    let product = [4, 5, 6, 7, 12, 17, 22, 27, 20, 29, 38, 47, 28, 41, 54, 67];
    check(
        [&tall, &tall.reshape([2, 4])?],
        false,
        &[4, 4],
        &product,
        &[6, 22].repeat(4),
        &[[12; 4], [16; 4]].concat(),
    );
    let product = [1, 3, 5, 7, 3, 13, 23, 33, 5, 23, 41, 59, 7, 33, 59, 85];
    check([&tall, &tall], true, &[4, 4], &product, &[12, 16].repeat(4), &[12, 16].repeat(4));
    assert_array(tall.cast::<i32>()?.matmul(&counting(1, &[2])), &[4], &[2, 8, 14, 20]);
    Ok(())
}

#[test]
fn gathers_scatters_and_running_sums() -> Result<()> {
    let (x, index, zeros) =
        (counting::<f32>(1, &[2, 2]), shaped([2, 2], &[0, 0, 1, 0]), A::zeros([2, 2])?);
    assert_array(x.cast::<i32>()?.gather(1, &index), &[2, 2], &[1, 1, 4, 3]);
    assert_gradient(&x, |x| x.gather(1, &index)?.sum(), &[2, 0, 1, 1]);
    assert_array(zeros.cast::<i32>()?.scatter_add(1, &index, &x.cast()?), &[2, 2], &[3, 0, 4, 3]);
    assert_gradient(&x, |x| zeros.scatter_add(1, &index, &x)?.max(), &[0, 0, 0, 1]);
    assert_gradient(&zeros, |zeros| zeros.scatter_add(1, &index, &x)?.max(), &[0, 0, 1, 0]);
    assert_array(zeros.scatter(1, &index, &x), &[2, 2], &[2, 0, 4, 3]);
    assert_gradient(&x, |x| zeros.scatter(1, &index, &x)?.sum(), &[0, 1, 1, 1]);
    assert_gradient(&zeros, |zeros| zeros.scatter(1, &index, &x)?.sum(), &[0, 1, 0, 0]);
    assert_array(counting::<i32>(1, &[5]).cumsum(0), &[5], &[1, 3, 6, 10, 15]);
    assert_array(counting::<i32>(1, &[2, 3]).cumsum(0), &[2, 3], &[1, 2, 3, 5, 7, 9]);
    assert_gradient(&counting(1, &[2, 3]), |x| x.cumsum(0)?.sum(), &[2, 2, 2, 1, 1, 1]);
    let table = shaped([3, 4], &[0, 0, 3, 1, 2, 0, 3, 1, 0, 0, 0, 0]);
    assert_array(
        table.embedding(&array(&[0, 2, 1])),
        &[3, 4],
        &[0, 0, 3, 1, 0, 0, 0, 0, 2, 0, 3, 1],
    );
    Ok(())
}

#[test]
fn truth_and_choice() -> Result<()> {
    let flags = |shape: &[usize], bits: &[i32]| shaped(shape, bits).equal(1).unwrap();
    let numbers = |flags: Result<Array<bool>>| flags?.to_numbers::<i32>();
    assert!(
        shaped([2, 2], &[1, 0, 0, 4]).any()?.item()?
            && shaped([1, 2], &[1.0, 0.0]).any()?.item()?
    );
    assert!(!A::zeros([4, 2])?.any()?.item()? && !flags(&[2, 3], &[0; 6]).any()?.item()?);
    let some = flags(&[3, 3], &[0, 1, 0, 0, 0, 1, 1, 1, 0]);
    assert!(some.any()?.item()? && !some.all()?.item()?);
    assert_array(
        numbers(flags(&[3, 3], &[0, 0, 0, 0, 0, 1, 1, 1, 0]).any_over(1)),
        &[3],
        &[0, 1, 1],
    );
    assert_array(
        numbers(flags(&[3, 3], &[0, 1, 0, 0, 0, 1, 0, 1, 0]).any_over(0)),
        &[3],
        &[0, 1, 1],
    );
    assert_array(numbers(shaped([2, 3], &[0, 1, 0, 0, 0, 0]).any_over(0)), &[3], &[0, 1, 0]);
    let signed = shaped([2, 3], &[0.0, 1.0, -1.0, 0.0, 0.0, 0.0]);
    assert_array(numbers(signed.any_over(0)), &[3], &[0, 1, 1]);
    assert_array(numbers(signed.any_over(1)), &[2], &[1, 0]);

    assert_array(shaped([2, 2], &[1, 0, 0, 4]).nonzero(), &[2, 2], &[0, 0, 1, 1]);
    assert_array(shaped([2, 2], &[1.0, 0.0, 0.0, 2.0]).nonzero(), &[2, 2], &[0, 0, 1, 1]);
    assert_array(
        shaped([2, 2], &[1.0, -1.2, 0.13, 0.0]).nonzero()?.transpose(),
        &[2, 3],
        &[0, 0, 1, 0, 1, 0],
    );
    let places = [0, 0, 0, 0, 0, 2, 0, 1, 1, 1, 0, 0, 1, 0, 2, 1, 1, 1];
    assert_array(flags(&[2, 2, 3], &[1, 0, 1, 0, 1, 0].repeat(2)).nonzero(), &[6, 3], &places);
    assert_array(
        shaped([2, 2], &[1.2, 0.0, -0.1, 123.123]).floor_to::<i32>(),
        &[2, 2],
        &[1, 0, -1, 123],
    );

    let (x, other) = (counting::<f32>(1, &[2, 2]), ones(&[2, 2]));
    assert_array(x.greater(2.0)?.select(&x, &other), &[2, 2], &[1, 1, 3, 4]);
    assert_gradient(&x, |x| x.greater(2.0)?.select(&x, &other)?.sum(), &[0, 0, 1, 1]);
    assert_gradient(&other, |other| x.greater(2.0)?.select(&x, &other)?.sum(), &[1, 1, 0, 0]);
    let odd = array(&[1.0, f32::NAN, f32::INFINITY, f32::NEG_INFINITY, -1.0, 2.0, 0.0]);
    assert_array(numbers(odd.is_nan()), &[7], &[0, 1, 0, 0, 0, 0, 0]);
    assert_array(numbers(odd.is_infinite()), &[7], &[0, 0, 1, 1, 0, 0, 0]);
    Ok(())
}

#[test]
fn network_layers() -> Result<()> {
    let (image, square, three) =
        (ones(&[1, 1, 4, 4]), counting::<f32>(1, &[2, 2]), counting::<f32>(1, &[1, 3]));
    assert_array(image.max_pool2d([2, 2], [2, 2]), &[1, 1, 2, 2], &[1; 4]);
    assert_gradient(
        &image,
        |x| x.max_pool2d([2, 2], [2, 2])?.sum(),
        &[1, 0, 1, 0, 0, 0, 0, 0].repeat(2),
    );
    assert_array(square.softmax(-1), &[2, 2], &[0.268_941_43, 0.731_058_6].repeat(2));
    // The two rows tie, and share the gradient.
    assert_gradient(
        &square,
        |x| x.softmax(-1)?.max(),
        &[-0.196_611_93 / 2.0, 0.196_611_93 / 2.0].repeat(2),
    );
    let signed = shaped([2, 3], &[1.0, -2.0, 3.0, -4.0, 5.0, -6.0]);
    assert_array(signed.cast::<i32>()?.relu(), &[2, 3], &[1, 0, 3, 0, 5, 0]);
    assert_array(signed.leaky_relu(0.01), &[2, 3], &[1.0, -0.02, 3.0, -0.04, 5.0, -0.06]);
    assert_gradient(&signed, |x| x.relu()?.max(), &[0, 0, 0, 0, 1, 0]);
    assert_gradient(&signed, |x| x.leaky_relu(0.01)?.max(), &[0, 0, 0, 0, 1, 0]);
    assert_array(three.silu(), &[1, 3], &[0.731_058_6, 1.761_594, 2.857_722_5]);
    assert_gradient(&three, |x| x.silu()?.max(), &[0.0, 0.0, 1.088_104_1]);
    assert_array(three.sigmoid(), &[1, 3], &[0.731_058_6, 0.880_797, 0.952_574_13]);
    assert_gradient(&three, |x| x.sigmoid()?.sum(), &[0.196_611_93, 0.104_993_6, 0.045_176_66]);

    let many = ones(&[100, 100]);
    let kept = many.dropout(0.5, 0)?.to_vec()?;
    assert!(
        kept.iter().all(|&x| x == 0.0 || x == 2.0)
            && (kept.iter().sum::<f32>() - 1e4).abs() < 400.0
    );
    assert_gradient(&many, |x| x.dropout(0.5, 0)?.sum(), &kept);

    assert_array(wp::attention(&image, &image, &image), &[1, 1, 4, 4], &[1; 16]);
    let gradients =
        gradient(&[(); 3].map(|()| image.clone()), |[q, k, v]| wp::attention(&q, &k, &v)?.max());
    for (gradient, want) in gradients.into_iter().zip([0.0, 0.0, 1.0 / 16.0]) {
        assert_array(Ok(gradient), &[1, 1, 4, 4], &[want; 16]);
    }
    Ok(())
}
