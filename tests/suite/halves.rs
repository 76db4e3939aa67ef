//! `f16` and `bf16` against the `half` crate.

use wp::prelude::*;
use wp::{Result, launch, tid};

use crate::support::{agrees_with_rustc, array, input, is_debug, zeros};

#[wp::kernel]
fn convert<T: Float>(x: &Array<T>, wide: &Array<f32>, y: &mut Array<(f32, T, f32)>) {
    let narrow = wide[tid()].cast_to::<T>();
    y[tid()] = (x[tid()].cast_to(), narrow, narrow.cast_to());
}

/// Every value is widened, and every tie and its neighbours narrowed.
fn check_conversions<T: Float<Bits = u16>>(narrow: fn(f32) -> T) -> Result<()> {
    let all: Vec<_> = (0..=u16::MAX).map(T::from_bits).collect();
    let tie = |k: usize| ((all[k].to_f64() + all[(k + 1) % all.len()].to_f64()) / 2.0) as f32;
    for near in [f32::next_down, |x| x, f32::next_up, |x| x * 1.0003, |x| x * 1e30, |x| x * 1e-30] {
        let (wide, mut y) =
            ((0..all.len()).map(|k| near(tie(k))).collect::<Vec<_>>(), zeros(all.len()));
        launch(all.len(), convert(&array(&all), &array(&wide), &mut y))?;
        for ((x, wide), (widened, stored, rounded)) in all.iter().zip(wide).zip(y.to_vec()?) {
            let same = |a: f64, b: f64| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
            let want = narrow(wide).to_f64();
            assert!(
                same(widened.into(), x.to_f64())
                    && same(stored.to_f64(), want)
                    && same(rounded.into(), want),
                "{x:?}, {wide:?}"
            );
        }
    }
    Ok(())
}

#[test]
fn conversions_round_to_nearest_even() -> Result<()> {
    check_conversions(f16::from_f32).and_then(|()| check_conversions(bf16::from_f32))
}

#[test]
fn every_operation_rounds() {
    agrees_with_rustc!((1..400).map(|k| f16::from_f32(k as f32 * 0.77)), |x: f16| -> (
        [f16; 4],
        u16,
        bf16,
        i32
    ) {
        let mut y = x * x + f16::ONE;
        y /= x - f16::from_f32(0.1);
        let b = bf16::from_f32(x.to_f32());
        (
            [y, -x % f16::PI, x.sqrt().max(f16::E), f16::from_bits(x.to_bits() + 1)],
            y.to_bits(),
            b * b - b,
            y.cast_to(),
        )
    });
}

#[test]
fn sums_and_gradients_keep_their_precision() -> Result<()> {
    #[wp::kernel]
    fn weigh(w: &Array<f16>, x: &Array<f16>, loss: &mut Array<f32>) {
        // The cotangent of the product is too small for an `f16`.
        loss[0] += (w[0] * x[tid()] * f16::from_f32(16384.0)).to_f32() / 1073741824.0;
    }
    let (w, x) = (input(&[f16::ONE]), Array::full(if is_debug() { 1000 } else { 8192 }, f16::ONE)?);
    let (mut loss, mut tape) = (zeros(1), Tape::new());
    tape.record(|| launch(x.len(), weigh(&w, &x, &mut loss)))?;
    assert_eq!(tape.backward(&loss)?.wrt(&w)?.item()?.to_f32(), x.len() as f32 / 65536.0);
    Ok(())
}

#[test]
fn a_gradient_that_many_threads_share_is_summed_in_f32() -> Result<()> {
    #[wp::kernel]
    fn look_up(table: &Array<(u8, bf16)>, y: &mut Array<f32>) {
        y[tid()] = table[tid() % 2].1.to_f32();
    }
    let looked_up = |table| {
        let mut y = zeros(8192);
        launch(y.len(), look_up(&table, &mut y))?;
        y.sum()
    };
    let (_, gradient) = wp::value_and_gradient(looked_up, &array(&[(0, bf16::ONE); 2]))?;
    assert_eq!(gradient.to_vec()?, [(0, bf16::from_f32(4096.0)); 2]);

    let (x, mut tape) = (input(&[f16::ONE; 2]), Tape::new());
    let spread = tape.record(|| x.add(f16::ZERO)?.broadcast_to([8192, 2]))?;
    let gradient = tape.backward_with(&spread, &Array::ones([8192, 2])?)?.wrt(&x)?;
    assert_eq!(gradient.to_vec()?, [f16::from_f32(8192.0); 2]);
    Ok(())
}
