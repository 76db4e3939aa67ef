//! Programs whose gradients are easy to get wrong. The loss is the sum of the result. Expected
//! values are closed forms, or central differences in 60-digit arithmetic.

use wp::prelude::*;
use wp::{Result, launch, tid};

use crate::support::{
    array, assert_close, has_right_gradient, input, points, sum_and_gradient, zeros,
};

const X: [f64; 3] = [0.5, 1.5, 2.0];

/// Checks the gradient by reverse mode, and each of its elements by forward mode.
#[track_caller]
fn expect(
    wrt: &[&[f64]],
    loss: f64,
    gradient: &[f64],
    compute: impl Fn(&[Array<f64>]) -> Result<Array<f64>>,
) {
    let inputs: Vec<_> = wrt.iter().map(|values| input(values)).collect();
    let (got_loss, got_gradient) =
        sum_and_gradient(&inputs.iter().collect::<Vec<_>>(), || compute(&inputs));
    assert_close(&[got_loss], &[loss], 1e-9);
    assert_close(&got_gradient, gradient, 1e-9);
    let slope = |along: usize| {
        let mut units = (0..).map(|k| f64::from(k == along));
        let tangents = wrt
            .iter()
            .map(|values| array(&units.by_ref().take(values.len()).collect::<Vec<_>>()))
            .collect();
        wp::jvp(|inputs| compute(&inputs)?.sum(), &inputs, &tangents).unwrap().1.item().unwrap()
    };
    assert_close(&(0..gradient.len()).map(slope).collect::<Vec<_>>(), gradient, 1e-9);
}

/// A test of one launch, with a thread for each of the `$len` elements of `y`. `n` is not known
/// when the kernel is compiled.
macro_rules! case {
    ($name:ident($x:ident = $values:expr, $n:tt = $count:expr, $y:ident[$len:expr]) $body:block => $loss:expr, $gradient:expr) => {
        #[test]
        fn $name() {
            #[wp::kernel]
            fn kernel($x: &Array<f64>, $n: usize, $y: &mut Array<f64>) $body

            expect(&[&$values], $loss, &$gradient, |x| {
                let mut y = zeros($len);
                launch($len, kernel(&x[0], $count, &mut y)).map(|()| y)
            });
        }
    };
}

case!(a_sum_in_a_loop(x = X, n = 3, y[1]) {
    let mut s = 0.0;
    for k in 0..n { s += x[k] * x[k]; }
    y[0] = s;
} => 6.5, [1.0, 3.0, 4.0]);

case!(a_product_in_a_loop(x = [0.5, 1.5, 2.0, 3.0], n = 4, y[1]) {
    let mut p = 1.0;
    for k in 0..n { p *= x[k]; }
    y[0] = p;
} => 4.5, [9.0, 3.0, 2.25, 1.5]);

case!(a_long_recurrence(x = X, n = 100, y[3]) {
    let mut s = x[tid()];
    for _ in 0..n { s = s.sin(); }
    y[tid()] = s;
} => 0.501591565561, [0.0328333201911, 0.000267906000946, -0.00219133978379]);

case!(a_short_recurrence(x = X, n = 5, y[3]) {
    let mut s = x[tid()];
    for _ in 0..n { s = s.sin(); }
    y[tid()] = s;
} => 1.65087550709, [0.571903096338, 0.0146663190024, -0.108624247179]);

case!(a_recurrence_of_sixteen_steps(x = X, _ = 0, y[3]) {
    let mut s = x[tid()];
    for _ in 0..16 { s = s.sin(); }
    y[tid()] = s;
} => 1.10972209337, [0.264301109457, 0.00347905667706, -0.0275493708429]);

case!(an_early_return(x = X, _ = 0, y[3]) {
    let f = |v: f64| { if v < 1.0 { return v * v; } v.sin() };
    y[tid()] = f(x[tid()]);
} => 2.15679241343, [1.0, 0.0707372016677, -0.416146836547]);

case!(an_overwritten_field(x = X, _ = 0, y[3]) {
    #[derive(wp::Value)]
    struct Pair { a: f64, b: f64 }
    let mut p = Pair { a: x[tid()], b: x[tid()].sin() };
    p.a *= p.b;
    y[tid()] = p.a * p.a;
} => 5.60349101217, [0.440216593268, 3.30250876304, 0.280077260496]);

case!(a_select_of_two_computed_sides(x = [-1.0, 0.0, 4.0], _ = 0, y[3]) {
    let v = x[tid()];
    y[tid()] = wp::select(v > 0.25, v.sqrt() + v.ln(), v);
} => 2.38629436112, [1.0, 1.0, 0.5]);

case!(a_guarded_branch(x = [-1.0, 0.0, 4.0], _ = 0, y[3]) {
    let mut v = x[tid()];
    if v > 0.25 { v = v.sqrt() + v.ln(); }
    y[tid()] = v;
} => 2.38629436112, [1.0, 1.0, 0.5]);

case!(a_minimum_plus_a_maximum_at_a_tie(x = [1.5, 1.5], _ = 0, y[1]) {
    y[0] = x[0].min(x[1]) + x[0].max(x[1]);
} => 3.0, [1.0, 1.0]);

case!(clamps_at_their_bounds(x = [0.0, 1.0, 0.0], _ = 0, y[1]) {
    y[0] = x[0].clamp(0.0, 1.0) + x[1].clamp(0.0, 1.0) + x[2].abs();
} => 1.0, [1.0, 1.0, 0.0]);

case!(a_recurrence_of_constant_length(x = X, _ = 0, y[3]) {
    let mut s = x[tid()];
    for _ in 0..17 { s = s.sin(); }
    y[tid()] = s;
} => 1.0840310588, [0.250527047278, 0.00321081739286, -0.0254785401005]);

case!(newtons_method(x = X, _ = 0, y[3]) {
    let i = tid();
    let mut s = x[i];
    while (s * s - x[i]).abs() > 1e-12 { s = 0.5 * (s + x[i] / s); }
    y[i] = s;
} => X.iter().map(|x| x.sqrt()).sum(), X.map(|x| 0.5 / x.sqrt()));

case!(a_break(x = [0.5, 1.5, -1.0, 2.0], n = 4, y[1]) {
    let mut s = 0.0;
    for k in 0..n {
        if x[k] < 0.0 { break; }
        s += x[k] * x[k];
    }
    y[0] = s;
} => 2.5, [1.0, 3.0, 0.0, 0.0]);

case!(a_continue(x = [0.5, 1.5, -1.0, 2.0], n = 4, y[1]) {
    let mut s = 0.0;
    for k in 0..n {
        if x[k] < 0.0 { continue; }
        s += x[k] * x[k];
    }
    y[0] = s;
} => 6.5, [1.0, 3.0, 0.0, 4.0]);

case!(a_value_used_after_its_loop(x = X, n = 3, y[1]) {
    let mut s = 0.0;
    for k in 0..n { s += x[k]; }
    y[0] = f64::sin(s);
} => 4.0_f64.sin(), [4.0_f64.cos(); 3]);

case!(reassignment_in_branches(x = X, _ = 0, y[3]) {
    let mut v = x[tid()];
    if v > 1.0 { v = v * v; } else { v = v.sin(); }
    if v > 3.0 { v *= x[tid()]; }
    y[tid()] = v * v;
} => 69.2923488471, [0.841470984808, 13.5, 192.0]);

case!(an_overwritten_component(x = X, _ = 0, y[1]) {
    let mut v = Vec3d::new(x[0], x[1], x[2]);
    v[0] = v.dot(v) * v[1];
    y[0] = v.dot(v);
} => 101.3125, [29.25, 217.5, 121.0]);

case!(components_chosen_at_run_time(x = X, _ = 0, y[3]) {
    let (v, mut w, axis) = (Vec3d::new(x[0], x[1], x[2]), Vec3d::ZERO, [2, 0, 0][tid()]);
    w[tid()] = v[axis] * v[axis];
    y[tid()] = w.dot(v);
} => 2.875, [7.5, 0.25, 2.25]);

case!(an_element_written_twice(x = X, _ = 0, y[3]) {
    let i = tid();
    y[i] = x[i] * x[i];
    if x[i] > 1.0 { y[i] = x[i].sin(); }
} => 2.15679241343, [1.0, 0.0707372016677, -0.416146836547]);

case!(a_read_after_a_conditional_write(x = X, _ = 0, y[3]) {
    let i = tid();
    if x[i] > 1.0 { y[i] = x[i] * x[i]; }
    y[i] = (y[i] + x[i]) * y[i];
} => 32.4375, [0.0, 20.25, 44.0]);

case!(a_recurrence_through_memory(x = X, n = 3, y[1]) {
    y[0] = 1.0;
    for k in 0..n { y[0] = y[0] * y[0] * x[k]; }
} => 0.28125, [2.25, 0.375, 0.140625]);

case!(a_gather_with_duplicates(x = X, _ = 0, y[4]) {
    y[tid()] = x[[2, 0, 2, 2][tid()]].sin();
} => 3.20731781908, [0.87758256189, 0.0, -1.24844050964]);

case!(length_and_normalize_at_zero(x = [0.0; 3], _ = 0, y[1]) {
    let v = Vec3d::new(x[0], x[1], x[2]);
    y[0] = v.length() + v.normalize().element_sum() + x[0];
} => 0.0, [1.0, 0.0, 0.0]);

case!(a_discarded_nan(x = [-1.0, 0.0, 4.0], _ = 0, y[3]) {
    let v = x[tid()];
    let risky = v.sqrt() + v.ln();
    y[tid()] = if v > 0.25 { risky } else { v };
} => 2.38629436112, [1.0, 1.0, 0.5]);

case!(a_zero_slope_under_an_infinite_one(x = [0.0, 0.0], _ = 0, y[1]) {
    y[0] = (x[0] * x[0] + x[1] * x[1]).sqrt() + x[1];
} => 0.0, [0.0, 1.0]);

case!(powers_of_zero(x = [0.0, 0.0, 1.5, 0.0, 2.0, 1.0, 2.0, 0.0], _ = 0, y[4]) {
    y[tid()] = x[tid()].powf(x[tid() + 4]);
} => 3.25, [0.0, 1.0, 3.0, 0.0, 0.0, 0.0, 0.912296493243, 0.0]);

case!(powers_of_negative_numbers(x = [-2.0, -1.5, -0.5], _ = 0, y[3]) {
    y[tid()] = x[tid()].powf([3.0, 2.0, -1.0][tid()]);
} => -7.75, [12.0, -3.0, -4.0]);

case!(ties_split_evenly(x = [1.5, 1.5, 1.5, 1.5, 0.0], _ = 0, y[1]) {
    y[0] = x[0].min(x[1]) + x[2].max(x[3]) + x[4].abs();
} => 3.0, [0.5, 0.5, 0.5, 0.5, 0.0]);

case!(a_change_of_precision(x = X, _ = 0, y[3]) {
    let narrow = x[tid()] as f32;
    y[tid()] = (narrow * narrow) as f64 + (narrow as i32) as f64;
} => 9.5, [1.0, 3.0, 4.0]);

#[test]
fn nested_loops_with_exits_match_finite_differences() {
    has_right_gradient!(points(), |[a, b, c]: [f64; 3]| {
        let mut state = Vec2d::new(a, b);
        'outer: for round in 0..40 {
            for k in 0..(3.0 * state.x.abs()) as usize + round % 3 {
                state = Vec2d::new((state.y + c).sin(), state.x * 0.8 + 0.01 * k as f64);
                if state.y > 0.7 {
                    continue 'outer;
                }
                if state.x < -0.9 {
                    return state.y * c;
                }
            }
            state.y *= c.cos();
        }
        state.length()
    });
}

#[wp::kernel]
fn sine(from: &Array<f64>, to: &mut Array<f64>) {
    to[tid()] = from[tid()].sin();
}

#[test]
fn an_update_in_place() {
    #[wp::kernel]
    fn scale(x: &mut Array<f64>, w: &Array<f64>) {
        x[tid()] *= x[tid()] * w[tid()];
    }
    expect(&[&X, &[3.0, -2.0, 0.25]], -2.75, &[3.0, -6.0, 1.0, 0.25, 2.25, 4.0], |x| {
        let mut state = x[0].clone();
        launch(3, scale(&mut state, &x[1])).map(|()| state)
    });
}

#[test]
fn buffers_that_take_turns() {
    expect(&[&X], 1.7599069763, &[0.629334506001, 0.018827699612, -0.136615253062], |x| {
        let (mut p, mut q) = (zeros(3), zeros(3));
        launch(3, sine(&x[0], &mut p))?;
        launch(3, sine(&p, &mut q))?;
        launch(3, sine(&q, &mut p))?;
        launch(3, sine(&p, &mut q)).map(|()| q)
    });
}

#[test]
fn a_force_buffer_that_is_cleared_and_reused() {
    #[wp::kernel]
    fn springs(p: &Array<f64>, f: &mut Array<f64>) {
        let d = (p[tid() + 1] - p[tid()]).sin();
        f[tid()] += d;
        f[tid() + 1] -= d;
    }
    #[wp::kernel]
    fn advance(f: &Array<f64>, h: &Array<f64>, p: &mut Array<f64>) {
        p[tid()] += h[tid()] * f[tid()];
    }
    let gradient = [
        1.17468323422,
        0.448528838033,
        1.37678792775,
        1.58579310493,
        -0.167176084363,
        -1.20755953641,
    ];
    expect(&[&X, &[0.25, 0.5, 0.125]], 4.04470713821, &gradient, |x| {
        let (mut p, mut f) = (x[0].clone(), zeros(3));
        for _ in 0..2 {
            f.fill(0.0)?;
            launch(2, springs(&p, &mut f))?;
            launch(3, advance(&f, &x[1], &mut p))?;
        }
        Ok(p)
    });
}

#[test]
fn an_array_of_structs() {
    #[derive(Clone, Copy, wp::Value)]
    struct Body {
        id: u8,
        mass: f64,
        speed: f64,
    }
    #[wp::kernel]
    fn pack(x: &Array<f64>, bodies: &mut Array<Body>) {
        bodies[tid()] = Body { id: 1, mass: x[tid()], speed: x[tid()].sin() };
    }
    #[wp::kernel]
    fn momentum(bodies: &Array<Body>, y: &mut Array<f64>) {
        let body = &bodies[tid()];
        y[tid()] = body.mass * body.speed * body.id as f64;
    }
    expect(&[&X], 3.55455010286, &[0.918216819549, 1.10360078911, 0.0770037537314], |x| {
        let (mut bodies, mut y) = (zeros(3), zeros(3));
        launch(3, pack(&x[0], &mut bodies))?;
        launch(3, momentum(&bodies, &mut y)).map(|()| y)
    });
}

#[test]
fn a_scatter() {
    #[wp::kernel]
    fn scatter(x: &Array<f64>, index: &Array<u32>, t: &mut Array<f64>) {
        t[index[tid()] as usize] += x[tid()] * x[tid()];
    }
    expect(&[&X], -0.116916161341, &[-0.446087489914, -1.88452086817, -1.78434995966], |x| {
        let (mut t, mut y) = (zeros(2), zeros(2));
        launch(3, scatter(&x[0], &array(&[1, 0, 1]), &mut t))?;
        launch(2, sine(&t, &mut y)).map(|()| y)
    });
}

#[test]
fn a_trajectory_kept_in_one_array() {
    #[wp::kernel]
    fn step(t: usize, states: &mut Array<f64>) {
        let mut product = 1.0;
        for j in 0..states.dim(1) {
            product *= states[[t, j]];
        }
        states[[t + 1, tid()]] = product + states[[t, tid()]];
    }
    // With s = a + b and p = ab, the three rows sum to s, s + 2p, and s + 2p + 2(p + a)(p + b).
    expect(&[&[2.0, 3.0, 9.0, 9.0, 9.0, 9.0]], 183.0, &[135.0, 95.0, 0.0, 0.0, 0.0, 0.0], |x| {
        let mut states = x[0].reshape([3, 2])?;
        (0..2).try_for_each(|t| launch(2, step(t, &mut states))).map(|()| states)
    });
}

#[test]
fn one_array_as_several_arguments() {
    #[wp::kernel]
    fn mix(a: &Array<f64>, b: &Array<f64>, out: &mut Array<f64>) {
        out[tid()] *= a[tid()] * b[2 - tid()];
    }
    expect(&[&X], 5.875, &[6.0, 6.75, 2.25], |x| {
        let mut out = x[0].clone();
        launch(3, mix(&x[0], &x[0], &mut out)).map(|()| out)
    });
}

#[test]
fn a_launch_that_overwrites_part_of_an_array() {
    expect(&[&X], X[0].sin() + 3.5, &[X[0].cos(), 1.0, 1.0], |x| {
        let mut y = x[0].clone();
        launch(1, sine(&x[0], &mut y)).map(|()| y)
    });
}
