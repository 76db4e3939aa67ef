//! Combines the elements along the middle axis of `[outer, len, inner]`.
//!
//! Each pass leaves one partial result for a few dozen elements, until one is left. So a long sum
//! is a shallow tree, which keeps it accurate, and no pass needs an atomic. A thread takes either
//!
//! - a *block* of consecutive elements, beside the threads of the neighbouring `inner` or `outer`; or
//! - a *strand* of elements that lie a fixed width apart, beside the threads of the other strands.

use wp_runtime::{Layout, Result};

use crate::{Array, Function, Value, function, kernel, launch, tid3, tid4};

/// The most elements that a thread takes, or half the most in the last pass.
const LONGEST: usize = 64;
/// So many threads side by side fill a vector, and four times as many a group.
const WIDE: usize = 16;
/// An array this small costs less than a second launch.
const TINY: usize = 400;

#[kernel]
fn fold_blocks<T: Value, B: Value, A: Value, U: Value>(
    term: impl Fn(T, B, usize) -> A,
    combine: impl Fn(A, A) -> A,
    finish: impl Fn(A, f64) -> U,
    (start, constant, block): (A, f64, usize),
    x: &Array<T>,
    other: &Array<B>,
    out: &mut Array<U>,
) {
    let ([o, c, i], mut total) = (tid3(), start);
    for l in c * block..(c * block + block).min(x.dim(1)) {
        total = combine(total, term(x[[o, l, i]], other[[o, l, i]], l));
    }
    out[[o, c, i]] = finish(total, constant);
}

#[kernel]
fn fold_strands<const WIDTH: usize, T: Value, B: Value, A: Value>(
    term: impl Fn(T, B, usize) -> A,
    combine: impl Fn(A, A) -> A,
    start: A,
    x: &Array<T>,
    other: &Array<B>,
    out: &mut Array<A>,
) {
    // The threads that share cache lines run one after another.
    let ([o, c, i, strand], mut total) = (tid4(), start);
    let first = c * LONGEST * WIDTH;
    let left = x.dim(2) - first;
    let whole = (left / WIDTH).min(LONGEST);
    for step in 0..whole {
        let l = first + step * WIDTH + strand;
        total = combine(total, term(x[[o, i, l]], other[[o, i, l]], l));
    }
    // Through a loop of no or one step, so that the test is no reason to split the row.
    for step in whole..left.div_ceil(WIDTH).min(LONGEST) {
        let l = first + step * WIDTH + strand;
        if l < x.dim(2) {
            total = combine(total, term(x[[o, i, l]], other[[o, i, l]], l));
        }
    }
    out[[o, i, c, strand]] = total;
}

/// How to combine elements, whose totals are of type `A`.
pub struct Fold<A, C> {
    /// The total of no elements.
    pub start: A,
    /// It is associative and commutative.
    pub combine: Function<C>,
}

impl<A: Value, C: Fn(A, A) -> A + Copy> Fold<A, C> {
    /// `finish` of the total of the terms and of `constant`, as `[outer, 1, inner]`. A term is made
    /// of an element of `x`, that of `other`, which has its shape, and its position along the axis.
    pub fn run<T: Value, B: Value, U: Value>(
        &self,
        (x, other): (&Array<T>, &Array<B>),
        term: Function<impl Fn(T, B, usize) -> A>,
        (finish, constant): (Function<impl Fn(A, f64) -> U>, f64),
    ) -> Result<Array<U>> {
        let is_last =
            |shape: &[usize]| shape[1] <= 2 * LONGEST || shape.iter().product::<usize>() <= TINY;
        if is_last(x.shape()) {
            return self.blocks((x, other), x.dim(1), term, (finish, constant));
        }
        let itself = function!(|total: A, _: A, _: usize| total);
        let mut totals = self.partial((x, other), term)?;
        while !is_last(totals.shape()) {
            totals = self.partial((&totals, &totals), itself)?;
        }
        self.blocks((&totals, &totals), totals.dim(1), itself, (finish, constant))
    }

    fn partial<T: Value, B: Value>(
        &self,
        (x, other): (&Array<T>, &Array<B>),
        term: Function<impl Fn(T, B, usize) -> A>,
    ) -> Result<Array<A>> {
        let &[outer, len, inner] = x.shape() else { unreachable!("it has three axes") };
        if inner >= WIDE {
            return self.blocks(
                (x, other),
                LONGEST / 2,
                term,
                (function!(|total: A, _: f64| total), 0.0),
            );
        }
        let width = if len > WIDE * LONGEST { 4 * WIDE } else { WIDE };
        let (chunks, x, other) =
            (len.div_ceil(LONGEST * width), x.swap_axes(1, 2)?, other.swap_axes(1, 2)?);
        let grid = [outer, chunks, inner, width];
        let totals = Array::computed([outer, inner, chunks, width], x.device(), |out| {
            let (combine, start) = (self.combine, self.start);
            match width {
                WIDE => launch(
                    grid,
                    fold_strands::<WIDE, T, B, A, _, _>(term, combine, start, &x, &other, out),
                ),
                _ => launch(
                    grid,
                    fold_strands::<{ 4 * WIDE }, T, B, A, _, _>(
                        term, combine, start, &x, &other, out,
                    ),
                ),
            }
        })?;
        totals.into_shape([outer, inner, chunks * width])?.swap_axes(1, 2)
    }

    fn blocks<T: Value, B: Value, U: Value>(
        &self,
        (x, other): (&Array<T>, &Array<B>),
        block: usize,
        term: Function<impl Fn(T, B, usize) -> A>,
        (finish, constant): (Function<impl Fn(A, f64) -> U>, f64),
    ) -> Result<Array<U>> {
        let shape = [x.dim(0), x.dim(1).div_ceil(block.max(1)).max(1), x.dim(2)];
        let run = |x: &Array<T>, other: &Array<B>, out: &mut Array<U>| {
            let grid = [x.dim(0), shape[1], x.dim(2)];
            launch(
                grid,
                fold_blocks(
                    term,
                    self.combine,
                    finish,
                    (self.start, constant, block),
                    x,
                    other,
                    out,
                ),
            )
        };
        Array::computed(shape, x.device(), |out| {
            if shape[2] >= WIDE.min(shape[0]) {
                return run(x, other, out);
            }
            let mut turned = Layout::of(&shape);
            turned.axes.reverse();
            out.through(turned, |out| run(&x.transpose()?, &other.transpose()?, out))
        })
    }
}
