//! Atomics, and their gradients.

use wp::prelude::*;
use wp::{Integer, Result, launch, tid};

use crate::support::{array, assert_close, assert_error, input, sum_and_gradient, zeros};

#[wp::kernel]
fn arithmetic<T: Scalar>(x: &Array<T>, a: &mut Array<T>, olds: &mut Array<T>) {
    olds[tid()] = a.atomic_add(0, T::ONE);
    a.atomic_min(1, x[tid()]);
    a.atomic_max(2, x[tid()]);
    if a.atomic_compare_exchange(3, T::from_f64(50.0), T::ONE) != T::ONE {
        a.atomic_exchange(4, T::from_f64(7.0));
        a.atomic_add(5, T::ONE);
    }
}

#[wp::kernel]
fn bitwise<T: Integer>(a: &mut Array<T>) {
    let bit = T::ONE << (tid() as u32 % 3);
    a.atomic_and(0, !bit);
    a.atomic_or(1, bit);
    a.atomic_xor(2, bit);
}

fn check_arithmetic<T: Scalar>() -> Result<()> {
    let numbers = |array: &Array<T>| {
        Result::<Vec<_>>::Ok(array.to_vec()?.into_iter().map(T::to_f64).collect())
    };
    let x: Vec<_> = (0..70).map(|k| T::from_f64(f64::from(k * 37 % 70 + 11))).collect();
    let (mut a, mut olds) = (Array::full(6, T::from_f64(50.0))?, zeros(70));
    launch(70, arithmetic(&array(&x), &mut a, &mut olds))?;
    assert_eq!(numbers(&a)?, [120.0, 11.0, 80.0, 1.0, 7.0, 51.0]);
    let mut olds = numbers(&olds)?;
    olds.sort_by(f64::total_cmp);
    assert_eq!(olds, (50..120).map(f64::from).collect::<Vec<_>>());
    Ok(())
}

fn check_both<T: Integer>() -> Result<()> {
    let mut a = Array::full(3, T::from_f64(26.0))?;
    launch(70, bitwise(&mut a))?;
    assert_eq!(a.to_vec()?, [24.0, 31.0, 28.0].map(T::from_f64));
    check_arithmetic::<T>()
}

#[test]
fn every_type_has_its_atomics() {
    let integers = [
        check_both::<i8>,
        check_both::<u16>,
        check_both::<i32>,
        check_both::<u32>,
        check_both::<i64>,
        check_both::<usize>,
    ];
    let floats = [
        check_arithmetic::<f16>,
        check_arithmetic::<bf16>,
        check_arithmetic::<f32>,
        check_arithmetic::<f64>,
    ];
    integers.iter().chain(&floats).for_each(|check| check().unwrap());
}

#[test]
fn a_large_launch_hands_out_each_slot_once() -> Result<()> {
    #[wp::kernel]
    fn claim(count: &mut Array<u32>, bounds: &mut Array<Vec2>, slots: &mut Array<u32>) {
        slots[count.atomic_add(0, 1) as usize] += 1;
        bounds.atomic_max(0, Vec2::new(tid() as f32, -(tid() as f32) - 1.0));
    }
    let (mut bounds, mut slots) = (array(&[Vec2::splat(f32::NAN)]), zeros(300_001));
    launch(300_001, claim(&mut zeros(1), &mut bounds, &mut slots))?;
    assert!(slots.to_vec()?.iter().all(|&times| times == 1));
    assert_eq!(bounds.item()?, Vec2::new(300_000.0, -1.0));
    Ok(())
}

#[test]
fn one_of_the_values_that_are_left_gets_the_gradient() {
    #[wp::kernel]
    fn greatest(x: &Array<f64>, y: &mut Array<f64>) {
        y.atomic_max(tid() / 3, x[tid()] * x[tid()]);
    }
    let (x, start) =
        (input(&[2.0, 1.0, 2.0, 1.0, 3.0, 2.0, 1.0, 1.0, 1.0]), input(&[0.0, 5.0, 5.0]));
    let mut y = start.clone();
    let (sum, gradient) =
        sum_and_gradient(&[&x, &start], || launch(9, greatest(&x, &mut y)).map(|()| y));
    assert_eq!(
        (sum, gradient[0] + gradient[2], gradient[0] * gradient[2], gradient[1]),
        (18.0, 4.0, 0.0, 0.0)
    );
    assert_eq!(gradient[3..], [0.0, 6.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0]);
}

#[test]
fn an_exchange_passes_on_the_gradient_of_whatever_it_left() {
    #[wp::kernel]
    fn race(x: &Array<f64>, y: &mut Array<f64>) {
        y.atomic_exchange(0, x[tid()]);
        y.atomic_compare_exchange(1, 0.0, 10.0 * x[tid()]);
    }
    let (values, mut y) = ([1.0, 2.0, 3.0], zeros(2));
    let x = input(&values);
    let (_, gradient) = sum_and_gradient(&[&x], || launch(3, race(&x, &mut y)).map(|()| y.clone()));
    let left = y.to_vec().unwrap();
    assert_eq!(
        gradient,
        values.map(|x| f64::from(x == left[0]) + 10.0 * f64::from(10.0 * x == left[1]))
    );
}

#[test]
fn slots_from_a_counter_are_not_drawn_again() {
    #[wp::kernel]
    fn compact(x: &Array<f64>, copies: usize, count: &mut Array<u32>, kept: &mut Array<f64>) {
        if x[tid()] > 0.0 {
            kept[count.atomic_add(0, 1) as usize] = x[tid()].sin();
            for _ in 1..copies {
                kept[count.atomic_add(0, 1) as usize] = x[tid()].sin();
            }
        }
    }
    for copies in [1, 30] {
        let (x, mut kept, n) = (input(&[0.5, -1.0, 1.5, 2.0]), zeros(3 * copies), copies as f64);
        let (sum, gradient) = sum_and_gradient(&[&x], || {
            launch(4, compact(&x, copies, &mut zeros(1), &mut kept)).map(|()| kept)
        });
        assert_close(&[sum], &[n * 2.38621795203], 1e-9);
        assert_close(
            &gradient,
            &[0.87758256189, 0.0, 0.0707372016677, -0.416146836547].map(|slope| n * slope),
            1e-9,
        );
    }
}

#[test]
fn an_old_value_has_a_derivative_only_if_the_element_is_the_threads_own() {
    #[wp::kernel]
    fn running<const IS_OWN: bool>(x: &Array<f64>, sums: &mut Array<f64>, y: &mut Array<f64>) {
        y[tid()] = sums.atomic_add(if IS_OWN { tid() } else { 0 }, x[tid()]) * x[tid()];
    }
    let (x, mut y) = (input(&[2.0, 3.0]), zeros(2));
    let refused = Tape::new().record(|| launch(2, running::<false>(&x, &mut x.clone(), &mut y)));
    assert_error(refused, &["order of the threads", "atomics.rs"]);
    let found = sum_and_gradient(&[&x], || {
        launch(2, running::<true>(&x, &mut x.clone(), &mut y)).map(|()| y)
    });
    assert_eq!(found, (13.0, vec![4.0, 6.0]));
}

#[test]
fn adds_keep_the_sign_of_a_zero() -> wp::Result<()> {
    #[wp::kernel]
    fn add(bin: &Array<u32>, term: f32, total: &mut Array<f32>, bins: &mut Array<f32>) {
        let i = wp::tid();
        if i & 3 != 3 {
            total[0] += term;
            bins[bin[i] as usize] += term;
        }
    }
    let bin = Array::from_slice(&[0, 1].repeat(150))?;
    for term in [-0.0, 0.0] {
        let mut total = Array::full(1, -0.0)?;
        let mut bins = Array::full(3, -0.0)?;
        wp::launch(bin.len(), add(&bin, term, &mut total, &mut bins))?;
        let sums = [total.to_vec()?, bins.to_vec()?].concat();
        let bits: Vec<_> = sums.into_iter().map(f32::to_bits).collect();
        assert_eq!(bits, [term, term, term, -0.0].map(f32::to_bits));
    }
    Ok(())
}
