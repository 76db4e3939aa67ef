//! A kernel means what the same Rust means, or is an error at the user's line.

#![expect(
    clippy::explicit_auto_deref,
    clippy::init_numbered_fields,
    clippy::manual_unwrap_or,
    clippy::op_ref,
    clippy::single_element_loop,
    reason = "each of these forms is under test"
)]

use std::ops::{Add, AddAssign, Deref, DerefMut, SubAssign};

use wp::prelude::*;

use crate::support::*;

/// Asserts that a kernel with this body is refused, by an error that has `$part` and this file.
macro_rules! refuses {
    ($part:literal, |$y:ident| $body:expr) => {{
        #[wp::kernel]
        fn subject($y: &mut Array<f32>) {
            $y[0] = $body;
        }
        assert_error(wp::launch(1, subject(&mut zeros(1))), &[$part, "trust.rs:"]);
    }};
}

#[derive(Clone, Copy, Debug, PartialEq, wp::Value)]
#[wp(compares_fields)]
pub struct Inner {
    pub a: f32,
}

#[wp::func]
impl Inner {
    fn by_value(self) -> Self {
        self
    }

    fn by_borrow(&self) -> f32 {
        self.a
    }
}

impl PartialEq<&Inner> for Inner {
    fn eq(&self, _: &&Inner) -> bool {
        false
    }
}

/// It has a field of its target's name, at the same position.
#[derive(Clone, Copy, Debug, PartialEq, wp::Value)]
#[wp(compares_fields)]
struct Outer<T> {
    a: f32,
    target: T,
}

impl<T> Deref for Outer<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.target
    }
}

impl<T> DerefMut for Outer<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.target
    }
}

const OUTER: Outer<Inner> = Outer { a: 1.0, target: Inner { a: 2.0 } };

mod private {
    use super::Inner;

    #[derive(Clone, Copy, wp::Value)]
    pub struct Hides {
        a: f32,
        pub(super) inner: Inner,
    }

    pub const HIDES: Hides = Hides { a: 1.0, inner: Inner { a: 2.0 } };

    impl std::ops::Deref for Hides {
        type Target = Inner;

        fn deref(&self) -> &Inner {
            &self.inner
        }
    }
}

#[test]
fn a_types_own_deref_is_refused() {
    #[wp::func]
    fn through(pointer: impl Deref<Target = f32>) -> f32 {
        *pointer
    }

    #[wp::func]
    fn coerced(outer: &Outer<Inner>) -> &Inner {
        outer
    }

    #[wp::func]
    fn unpacked(&Inner { a }: &Inner) -> f32 {
        a
    }

    #[derive(wp::Value)]
    struct Holder<'a>(&'a Inner);

    refuses!("`Deref`", |y| *Outer { a: 1.0, target: 2.0 });
    refuses!("`Deref`", |y| through(Outer { a: 1.0, target: 2.0 }));
    refuses!("`Deref`", |y| OUTER.by_borrow());
    refuses!("`Deref`", |y| OUTER.by_value().a);
    refuses!("`Deref`", |y| coerced(&OUTER).a);
    refuses!("`Deref`", |y| unpacked(&OUTER));
    refuses!("`Deref`", |y| private::HIDES.a);
    refuses!("`Deref`", |y| Outer { a: 1.0, target: (2.0, 3.0) }.0);
    refuses!("`Deref`", |y| Outer { a: 1.0, target: [2.0] }[0]);
    refuses!("`Deref`", |y| Outer { a: 1.0, target: &*y }.len() as f32);
    refuses!("`Deref`", |y| (coerced(&OUTER) == coerced(&OUTER)) as u8 as f32);
    refuses!("`Deref`", |y| {
        let mut outer = Outer { a: 1.0, target: 2.0 };
        *outer = 3.0;
        outer.a
    });
    refuses!("`Deref`", |y| {
        let (Some(Holder(Inner { a })), _) = (Some(Holder(&OUTER)), 0) else { return };
        *a
    });
    refuses!("`Deref`", |y| {
        let mut sum = 0.0;
        for Inner { a } in [coerced(&OUTER)] {
            sum += a;
        }
        sum
    });

    agrees_with_rustc!([OUTER], |outer: Outer<Inner>| -> [f32; 5] {
        let Outer { target: Inner { a }, .. } = &outer;
        let vector = Vec2::new(outer.a, 5.0);
        [*a, through(&outer.a), outer.target.by_borrow(), (*vector).y, private::HIDES.inner.a]
    });
}

#[test]
fn a_value_that_needs_drop_is_refused() {
    #[derive(wp::Value)]
    struct Guard;

    impl Drop for Guard {
        fn drop(&mut self) {}
    }

    #[derive(wp::Value)]
    struct Lent<'a>(&'a mut Array<f32>);

    impl Drop for Lent<'_> {
        fn drop(&mut self) {
            self.0[0] = 7.0;
        }
    }

    #[derive(wp::Value)]
    struct Wrapper<T> {
        inner: T,
    }

    const WRAPPED: (f32, Wrapper<Guard>) = (1.0, Wrapper { inner: Guard });

    refuses!("needs `Drop`", |y| (1.0, Guard).0);
    refuses!("needs `Drop`", |y| WRAPPED.0);
    refuses!("needs `Drop`", |y| (1.0, Lent(y)).0);
    refuses!("needs `Drop`", |y| (1.0, Wrapper { inner: Lent { 0: y } }).0);
}

#[test]
#[expect(non_snake_case, reason = "the names mislead on purpose")]
fn a_misleading_name_is_refused() {
    #[derive(Clone, Copy, wp::Value)]
    struct Length(f32);

    fn Doubled(x: f32) -> Length {
        Length(2.0 * x)
    }

    #[derive(Clone, Copy, wp::Value)]
    enum Side {
        Left(f32),
        Right(f32),
    }
    use Side::Right as Left;

    #[derive(Clone, Copy, wp::Value)]
    enum Braced {
        _First {},
        Second {},
    }

    #[derive(Clone, Copy, wp::Value)]
    struct Loose(f32);

    impl PartialEq<Inner> for Loose {
        fn eq(&self, _: &Inner) -> bool {
            true
        }
    }

    mod std {
        pub mod mem {
            pub fn replace(place: &mut f32, _: f32) -> f32 {
                -*place
            }
        }
    }

    refuses!("not the constructor", |y| Doubled(1.0).0);
    refuses!("not the constructor", |y| match (Left(1.0), Side::Left(2.0)) {
        (Side::Left(x), _) => x,
        (Side::Right(x), _) => -x,
    });
    refuses!("only unit variants", |y| Braced::Second {} as u8 as f32);
    refuses!("`PartialEq`", |y| (Loose(1.0) == Inner { a: 2.0 }) as u8 as f32);
    refuses!("`PartialEq`", |y| (OUTER.target == &OUTER.target) as u8 as f32);
    refuses!("needs `#[wp::func]`", |y| std::mem::replace(&mut y[0], 1.0));
}

#[test]
fn lists_iterators_and_receivers_do_as_in_rust() {
    #[derive(wp::Value)]
    struct Counter(u32);

    #[wp::func]
    impl Iterator for Counter {
        type Item = u32;

        fn next(&mut self) -> Option<u32> {
            self.0 += 1;
            Some(self.0)
        }
    }

    #[wp::func]
    trait Advance {
        fn advance(self);
    }

    #[wp::func]
    impl Advance for &mut Counter {
        fn advance(self) {
            self.0 += 10;
        }
    }

    #[derive(Clone, Copy, wp::Value)]
    struct Swapped {
        b: f32,
        a: f32,
    }

    #[derive(Clone, Copy, wp::Value)]
    struct Ordered {
        a: f32,
        b: f32,
    }

    agrees_with_rustc!(0..3, |k: usize| -> (u32, u32, f32, f32) {
        let mut counter = Counter(0);
        counter.advance();
        let mut sum = 0;
        for (item, _) in (&mut counter).zip(0..k) {
            sum += item;
        }
        // The first item lacks a variant that the others have.
        let options = [None, Some(1.0), Some(2.0)];
        let chosen = if let Some(x) = options[k] { x } else { -1.0 };
        // In memory, two fields have the same numbers under different names.
        let mut pairs = [(Ordered { a: 1.0, b: 2.0 }, Swapped { b: 3.0, a: 4.0 }); 100];
        pairs[k].1.b += pairs[k].0.a + pairs[k].0.b;
        (sum, counter.0, chosen, pairs[1].1.a + 10.0 * pairs[1].1.b)
    });
}

#[test]
fn a_closure_from_the_host_has_the_result_that_the_kernel_expects() {
    #[wp::kernel]
    fn widen(f: impl Fn(u32) -> f32, y: &mut Array<f64>) {
        y[0] = f(0) as f64;
    }
    let mut y = zeros(1);
    wp::launch(1, widen(wp::function!(|_k: u32| 0.1), &mut y)).unwrap();
    assert_eq!(y.item().unwrap(), f64::from(0.1_f32));
}

#[derive(Clone, Copy, Debug, PartialEq, wp::Value)]
struct Node {
    momentum: Vector<f64, 2>,
    count: u32,
    is_fixed: bool,
}

#[wp::func]
impl Add for Node {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let count = if other.is_fixed { self.count } else { self.count + other.count };
        Self { momentum: self.momentum + other.momentum, count, ..self }
    }
}

#[wp::func]
impl AddAssign for Node {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// This is no addition.
#[wp::func]
impl SubAssign for Node {
    fn sub_assign(&mut self, other: Self) {
        self.count = 2 * self.count + other.count;
    }
}

const NODE: Node = Node { momentum: Vector::ZERO, count: 1, is_fixed: false };

#[test]
fn a_types_own_add_assign_is_safe_from_many_threads() {
    #[wp::func]
    fn deposit(node: &mut Node, x: f64, is_fixed: bool) {
        *node += Node { momentum: Vector::from_array([x, x * x]), is_fixed, ..NODE };
    }

    #[wp::kernel]
    fn scatter(x: &Array<f64>, grid: &mut Array<[Node; 2]>) {
        let i = wp::tid();
        deposit(&mut grid[i / 8 % 5][i % 2], x[i], i % 4 < 2);
    }

    #[wp::kernel]
    fn gather(grid: &Array<[Node; 2]>, y: &mut Array<f64>) {
        y[wp::tid()] = grid[wp::tid()][0].momentum.y + grid[wp::tid()][1].momentum.x;
    }

    let values: Vec<_> = (0..4000).map(|i| f64::from(i % 7)).collect();
    let mut want = [[Node { is_fixed: true, ..NODE }; 2]; 5];
    let mut grid = array(&want);
    for (i, &x) in values.iter().enumerate() {
        deposit(&mut want[i / 8 % 5][i % 2], x, i % 4 < 2);
    }
    let x = input(&values);
    let (_, slopes) = sum_and_gradient(&[&x], || {
        let mut y = zeros(5);
        wp::launch(x.len(), scatter(&x, &mut grid))?;
        wp::launch(5, gather(&grid, &mut y)).map(|()| y)
    });
    assert_eq!(grid.to_vec().unwrap(), want);
    let slope = |(i, x): (usize, &f64)| if i % 2 == 0 { 2.0 * x } else { 1.0 };
    assert_eq!(slopes, values.iter().enumerate().map(slope).collect::<Vec<_>>());
}

#[test]
fn any_other_update_needs_an_element_of_the_threads_own() {
    #[wp::kernel]
    fn own(grid: &mut Array<Node>) {
        grid[wp::tid()] -= NODE;
    }

    #[wp::kernel]
    fn shared(cell: &Array<usize>, grid: &mut Array<Node>) {
        grid[cell[wp::tid()]] -= NODE;
    }

    let mut grid = array(&[NODE; 2]);
    wp::launch(2, own(&mut grid)).unwrap();
    assert_eq!(grid.to_vec().unwrap(), [Node { count: 3, ..NODE }; 2]);
    let result = wp::launch(2, shared(&zeros(2), &mut grid));
    assert_error(result, &["threads may meet", "`grid`", "`sub_assign`", "trust.rs:"]);
}

#[test]
fn a_copy_of_a_large_local_array_is_its_own() {
    has_right_gradient!(points::<2>(), |x: [f64; 2]| {
        let k = if x[0] > 0.0 { 3 } else { 99 };
        let mut table = [(x[0], [x[1]; 3], 7_u8); 100];
        table[k].1[2] = x[0] * x[1];
        let mut other = table;
        table[k].0 = 5.0;
        other[3].1[2] *= x[1];
        other[k].0 * other[k].1[2] + table[3].0 * table[3].1[2] + other[k].2 as f64
    });
}

#[test]
fn large_kernels_run_from_a_small_stack() {
    #[wp::func]
    fn whole(table: [f64; 4000]) -> [f64; 4000] {
        table
    }

    /// The atomic sends it to Cranelift, and the call makes every number live at once.
    #[wp::kernel]
    fn copy(count: &mut Array<u32>, y: &mut Array<f64>) {
        let mut table = [0.0; 4000];
        table[wp::tid()] = 1.0;
        let mut other = whole(table);
        other[count.atomic_add(0, 1) as usize + 9] = 2.0;
        y[wp::tid()] = other[wp::tid()];
    }

    #[wp::kernel]
    fn tabulate(y: &mut Array<f64>) {
        let mut table = [1.0; 500_000];
        table[wp::tid()] += 1.0;
        y[wp::tid()] = table[0];
    }

    /// Each exit nests the rest, and the store is one that the search for races follows.
    #[wp::kernel]
    fn nested(limit: usize, y: &mut Array<f64>) {
        let mut steps = [0; 2];
        for k in 0..900 {
            steps[k % 2] += 1;
            if k + wp::tid() == limit {
                return;
            }
            y[2 * wp::tid()] += y[2 * wp::tid() + 1];
        }
    }

    let work = || -> wp::Result<()> {
        let mut y = zeros(1);
        wp::launch(1, copy(&mut zeros(1), &mut y))?;
        assert_eq!(y.item()?, 1.0);
        for device in [Device::cpu(), Device::debug()] {
            let mut y = array(&[0.0, 1.0, 0.0, 1.0]).to(device)?;
            wp::launch(2, nested(899, &mut y))?;
            assert_eq!(y.to_vec()?, [899.0, 1.0, 898.0, 1.0]);
            wp::launch(2, tabulate(&mut y))?;
            assert_eq!(y.to_vec()?[..2], [2.0, 1.0]);
        }
        Ok(())
    };
    let thread = std::thread::Builder::new().stack_size(128 << 10).spawn(work).unwrap();
    thread.join().unwrap().unwrap();
}
