//! Enums, `Option` and patterns mean what they mean to rustc.

use wp::prelude::*;
use wp::{Result, launch, tid};

use crate::support::{agrees_with_rustc, array, has_right_gradient, points, zeros};

#[derive(Clone, Copy, Debug, PartialEq, wp::Value)]
enum Axis {
    X = 3,
    Y = -7,
    Other,
}

#[derive(Clone, Copy, wp::Value)]
enum Shape<T> {
    Nothing,
    Ball(T),
    Slab { width: T, depth: T },
}

#[wp::func]
impl<T: Float> Shape<T> {
    fn of(a: T, b: T) -> Self {
        if a > T::ZERO {
            Self::Slab { depth: b, width: a }
        } else if b > T::ZERO {
            Self::Ball(b)
        } else {
            Self::Nothing
        }
    }

    fn size(&self) -> T {
        match *self {
            Self::Nothing => T::ONE,
            Self::Slab { width, .. } if width > T::from_f64(0.5) => width.sin(),
            Self::Ball(r) | Self::Slab { depth: r, .. } => r * r * r,
        }
    }

    fn grow(&mut self, factor: T) {
        if let Self::Ball(side) | Self::Slab { width: side, .. } = self {
            *side *= factor;
        }
    }
}

#[test]
fn numbers_match_literals_ranges_and_constants() {
    const LIMIT: i32 = 9;
    agrees_with_rustc!(-12..12, |x: i32| -> (i32, bool, u8) {
        let class = match x {
            ..-10 => 0,
            -3 | 0 | 2 => 1,
            n @ 4..=6 if n % 2 == 0 => n * 10,
            LIMIT => 99,
            LIMIT.. => return (7, true, 7),
            other => -other,
        };
        let half = match (x as f32 * 0.5, x > 0) {
            (0.5..2.0, true) => 1,
            (-1.0, _) => 2,
            (.., false) => 3,
            _ => 4,
        };
        (class, matches!([x, 1, x % 3], [_, .., 0] if x > 0), half)
    });
}

#[test]
fn enums_without_fields_compare_and_cast() {
    agrees_with_rustc!(0..7, |x: u32| -> (i32, bool, u8) {
        let axis = [Axis::X, Axis::Y, Axis::Other][x as usize % 3];
        let rank = match axis {
            Axis::Y => 0,
            Axis::X => 1,
            Axis::Other => 2,
        };
        (axis as i32, axis != Axis::Y, rank)
    });
}

#[test]
fn enums_with_fields_have_gradients() {
    has_right_gradient!(points(), |[a, b, c]: [f64; 3]| {
        let mut shape = Shape::of(a, b);
        let before = shape.size();
        shape.grow(c);
        before * shape.size()
    });
}

#[wp::func]
fn root(x: f64) -> Option<f64> {
    (x > 0.0).then(|| x.sqrt())
}

#[wp::func]
fn sum_of_roots(a: f64, b: f64) -> Option<f64> {
    Some(root(a)? + root(b)?)
}

#[test]
fn an_option_may_become_some_inside_a_loop() {
    has_right_gradient!(points(), |x: [f64; 5]| {
        let mut best = None;
        let mut k = 0;
        while k < 5 {
            best = match (best, root(x[k])) {
                (Some((value, _)), Some(new)) if new < value => Some((new, k)),
                (None, Some(new)) => Some((new, k)),
                _ => best,
            };
            k += 1;
        }
        let Some((value, at)) = best else { return x[0] };
        value * x[4 - at] + sum_of_roots(x[0], x[1]).map(|s| s * s).unwrap_or(x[2])
    });
}

#[test]
fn conditions_may_bind() {
    agrees_with_rustc!(0..20, |x: u32| -> (u32, u32, bool) {
        let (mut left, mut steps) = (x, 0);
        while let Some(less) = left.checked_sub(3) {
            (left, steps) = (less, steps + 1);
        }
        let chained = if x > 2
            && let Some(a) = x.checked_sub(5)
            && let b @ 0..=4 = a / 2
            && b != 1
        {
            a + b
        } else {
            100
        };
        let kept = Some(x).filter(|&x| x % 2 == 0).and_then(|x| x.checked_sub(4)).or(None);
        (steps * 10 + left, chained + kept.map_or(0, |k| k / 2), kept == Some(2) || kept.is_none())
    });
}

#[test]
fn enums_and_options_are_arguments() -> Result<()> {
    #[wp::kernel]
    fn measure(shape: Shape<f32>, scale: Option<f32>, axis: Axis, y: &mut Array<f32>) {
        y[tid()] = shape.size() * scale.unwrap_or(1.0) + axis as i32 as f32;
    }
    let mut y = zeros(1);
    for (shape, scale, axis, want) in [
        (Shape::Ball(2.0), None, Axis::X, 11.0),
        (Shape::Slab { width: 0.0, depth: 3.0 }, Some(2.0), Axis::Y, 47.0),
        (Shape::Nothing, Some(4.0), Axis::Other, -2.0),
    ] {
        launch(1, measure(shape, scale, axis, &mut y))?;
        assert_eq!(y.item()?, want);
    }
    Ok(())
}

#[test]
fn a_pattern_borrows_parts_of_an_element() -> Result<()> {
    #[wp::kernel]
    fn tally(sums: &mut Array<(u32, [u32; 2])>) {
        let (count, [_, last]) = &mut sums[sums.len() - 1];
        *count += 1;
        *last += tid() as u32;
    }
    let mut sums = array(&[(5, [6, 7])]);
    launch(100, tally(&mut sums))?;
    assert_eq!(sums.item()?, (105, [6, 4957]));
    Ok(())
}
