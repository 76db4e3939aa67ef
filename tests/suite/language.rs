//! The kernel language means what the same Rust means.

use std::ops::Add;

use wp::prelude::*;

use crate::support::{agrees_with_rustc, array, assert_error, zeros};

#[test]
fn branches_and_early_returns() {
    agrees_with_rustc!(-20..23, |n: i32| -> i32 {
        if n < -15 {
            return -1;
        }
        let kind = if n % 3 == 0 {
            10
        } else if n % 3 == 1 {
            20
        } else {
            return n;
        };
        let late;
        if n > 5 && 100 / n > 7 || n == 0 {
            late = kind + 1;
        } else {
            late = kind * if n == 4 { return 44 } else { 2 };
        }
        late
    });
}

#[test]
fn loops_with_every_kind_of_exit() {
    agrees_with_rustc!(0..41, |n: u32| -> [u32; 3] {
        let (mut value, mut steps) = (n + 1, 0);
        while value != 1 {
            value = if value & 1 == 0 { value / 2 } else { 3 * value + 1 };
            steps += 1;
        }
        let mut sum = 0;
        'rows: for a in 0..n {
            for b in a..n {
                if (a + b) % 5 == 0 {
                    continue;
                }
                if b > a + 6 {
                    continue 'rows;
                }
                if a * b > 300 {
                    break 'rows;
                }
                if sum == 102 {
                    return [0; 3];
                }
                sum += a ^ b;
            }
        }
        let mut power = 1;
        let above = loop {
            power *= 3;
            if power > n {
                break power;
            }
        };
        [steps, sum, above]
    });
}

#[test]
fn ranges_and_their_adaptors() {
    agrees_with_rustc!(-9..12, |n: i8| -> i64 {
        let mut hash = 0_i64;
        for k in (-3..=n).rev() {
            hash = hash * 31 + k as i64;
        }
        for (count, k) in (n..9).step_by(3).enumerate() {
            hash = hash * 31 + k as i64 * count as i64;
        }
        for k in -128..=127_i8 {
            hash += (k ^ n) as i64;
        }
        let mut items = [1, 2, n as i64];
        for item in &mut items {
            *item += hash;
        }
        for item in items.iter().rev() {
            hash = hash * 7 + item;
        }
        'block: {
            if n > 3 {
                break 'block hash;
            }
            -hash
        }
    });
}

#[derive(Clone, Copy, Debug, wp::Value)]
struct Particle {
    alive: bool,
    position: Vec3,
    tag: (u8, f64),
    history: [i16; 3],
}

#[derive(Clone, Copy, Debug, wp::Value)]
struct Metres<T>(T);

#[wp::func]
impl<T: Scalar> Add for Metres<T> {
    type Output = Self;

    fn add(self, Metres(other): Self) -> Self {
        Self(self.0 + other)
    }
}

#[wp::func]
impl Particle {
    const RESTING: Self =
        Self { alive: false, position: Vec3::Y, tag: (200, -0.5), history: [7; 3] };

    fn age(&mut self, by: i16) -> &mut i16 {
        self.history[by as usize % 3] += by;
        &mut self.history[0]
    }
}

#[test]
fn structs_tuples_and_borrows() {
    let particle = |k: u8| Particle { alive: k > 4, tag: (k, k.into()), ..Particle::RESTING };
    agrees_with_rustc!((0..13).map(particle), |p: Particle| -> Particle {
        let mut q = Particle { alive: !p.alive, position: p.position * 2.0, ..p };
        let Particle { tag: (k, _), .. } = p;
        *q.age(k as i16) *= 2;
        let Particle { position, tag, .. } = &mut q;
        position.z = (Metres(1.5) + Metres(k as f32)).0;
        tag.1 -= 1.0;
        if p.tag == (3, 3.0) { Particle::RESTING } else { q }
    });
}

#[wp::func]
trait Shape: Value {
    fn width(self) -> f32;

    fn area(self) -> f32 {
        self.width() * self.width()
    }
}

#[wp::func]
impl Shape for f32 {
    fn width(self) -> f32 {
        self
    }
}

#[wp::func]
impl Shape for Vec2 {
    fn width(self) -> f32 {
        self.x
    }

    fn area(self) -> f32 {
        self.x * self.y
    }
}

#[wp::kernel]
fn areas<S: Shape, const TIMES: usize>(shapes: &Array<S>, out: &mut Array<f32>) {
    out[wp::tid()] = TIMES as f32 * shapes[wp::tid()].area();
}

#[test]
fn each_generic_instance_gets_its_own_code() {
    let mut out = zeros(1);
    wp::launch(1, areas::<_, 1>(&array(&[3.0_f32]), &mut out)).unwrap();
    assert_eq!(out.item().unwrap(), 9.0);
    wp::launch(1, areas::<_, 2>(&array(&[3.0_f32]), &mut out)).unwrap();
    assert_eq!(out.item().unwrap(), 18.0);
    wp::launch(1, areas::<_, 2>(&array(&[Vec2::new(3.0, 5.0)]), &mut out)).unwrap();
    assert_eq!(out.item().unwrap(), 30.0);
}

#[test]
fn literals_take_the_types_that_rustc_gives_them() {
    agrees_with_rustc!([1.0, -2.5], |x: f32| -> (f32, f64, u64, i32, u8) {
        const LOCAL: f32 = 0.3;
        let late = 0.1;
        let fallback = 0.1;
        let wide = 3_000_000_000 + x as u64;
        (late * x * LOCAL, fallback / 3.0, wide, -2147483648 + x as i32, !0 - (1 << 7))
    });
}

#[test]
fn variables_from_macros_keep_their_hygiene() {
    macro_rules! with_own_variable {
        ($x:ident, $outer:expr) => {
            agrees_with_rustc!([1, 2], |$x: i32| -> i32 {
                let n = 100;
                n + $outer * 2
            })
        };
    }
    with_own_variable!(n, n + 1);
}

#[wp::kernel]
fn awkward_assignments(v: &mut Array<Vec2>, a: &mut Array<usize>) {
    v[0] -= v[0] * 0.25;
    v[0].x += v[0].y;
    a[a.len() - 1] = a[0];
    a[a[0]] *= a[0] + 1;
}

#[test]
fn an_assignment_evaluates_its_operands_first() {
    let (mut v, mut a) = (array(&[Vec2::new(4.0, 8.0)]), array(&[1, 5, 0]));
    wp::launch(1, awkward_assignments(&mut v, &mut a)).unwrap();
    assert_eq!((v.item().unwrap(), a.to_vec().unwrap()), (Vec2::new(9.0, 6.0), vec![1, 10, 1]));
}

#[wp::func]
fn put(out: &mut Array<usize>, [i, j, k]: [usize; 3], offset: (u8, usize)) {
    out[[i, j, k]] = offset.0 as usize + offset.1 * (out.dim(0) * i + out.rank() * j + k);
}

#[wp::kernel]
fn coordinates(offset: (u8, usize), out: &mut Array<usize>) {
    put(out, wp::tid3(), offset);
}

#[test]
fn grids_of_several_axes() {
    let mut out = Array::zeros([2, 3, 19]).unwrap();
    wp::launch([2, 3, 19], coordinates((7, 10), &mut out)).unwrap();
    let want: Vec<_> =
        (0..2 * 3 * 19).map(|p| 7 + 10 * (2 * (p / 57) + 3 * (p / 19 % 3) + p % 19)).collect();
    assert_eq!(out.to_vec().unwrap(), want);
}

#[wp::func]
fn factorial(n: u32) -> u32 {
    if n == 0 { 1 } else { n * factorial(n - 1) }
}

#[test]
fn recursion_is_refused() {
    #[wp::kernel]
    fn recurse(a: &mut Array<u32>) {
        a[0] = factorial(a[0]);
    }
    assert_error(
        wp::launch(1, recurse(&mut zeros(1))),
        &["`factorial` is recursive", "language.rs:"],
    );
}

mod hidden {
    #[wp::func]
    pub fn twice(x: f32) -> f32 {
        2.0 * x
    }
}

#[test]
fn a_plain_function_that_hides_a_func_is_refused() {
    use hidden::*;
    fn twice(x: f32) -> f32 {
        hidden::twice(x) + 1.0
    }
    #[wp::kernel]
    fn call(a: &mut Array<f32>) {
        a[0] = twice(a[0]);
    }
    assert_error(wp::launch(1, call(&mut zeros(1))), &["twice` needs `#[wp::func]`"]);
}

#[test]
fn an_operator_that_the_compiler_cannot_see_is_refused() {
    #[derive(Clone, Copy, PartialEq, wp::Value)]
    struct Id(u32);
    #[wp::kernel]
    fn compare(a: &Array<Id>, same: &mut Array<bool>) {
        same[0] = a[0] == a[1];
    }
    assert_error(
        wp::launch(1, compare(&zeros(2), &mut zeros(1))),
        &["`PartialEq`", "language.rs:"],
    );
}

#[test]
fn inspection_shows_the_optimised_code() {
    #[wp::kernel]
    fn sum_of_squares(x: &Array<f32>, y: &mut Array<f32>) {
        let [i, _] = wp::tid2();
        let mut sum = 0.0;
        for k in 0..x.len() {
            sum += x[k] * x[k] * (2.0 + 1.0);
        }
        y[i] += sum;
    }
    let code = sum_of_squares(&zeros(1), &mut zeros(1)).inspect().unwrap();
    assert_eq!(code.ir().matches("load x").count(), 1, "{}", code.ir());
    assert!(code.ir().contains("3.0") && !code.ir().contains("index of x"), "{}", code.ir());
    // A sum needs none of its own values, so its adjoint keeps nothing and has no forward loop.
    let adjoint = code.adjoint().unwrap().ir();
    assert!(adjoint.contains("accumulate d_x") && !adjoint.contains("save"), "{adjoint}");
    assert_eq!(adjoint.matches("loop").count(), 1, "{adjoint}");
}

#[test]
fn inlining_past_the_limit_is_refused() {
    #[wp::func]
    fn tenfold(x: f32, f: impl Fn(f32) -> f32) -> f32 {
        f(f(f(f(f(f(f(f(f(f(x))))))))))
    }
    #[wp::func]
    fn thousandfold(x: f32, f: impl Fn(f32) -> f32 + Copy) -> f32 {
        tenfold(x, |x: f32| tenfold(x, |x: f32| tenfold(x, f)))
    }
    #[wp::kernel]
    fn vast(a: &mut Array<f32>) {
        a[0] =
            thousandfold(a[0], |x: f32| thousandfold(x, |x: f32| thousandfold(x, |x: f32| x * x)));
    }
    assert_error(wp::launch(1, vast(&mut zeros(1))), &["vast", "inlin"]);
}
