//! One kernel for each family of builtins. `compare.py` runs this beside the same kernels in Warp.

use std::path::Path;
use std::time::{Duration, Instant};

use wp::prelude::*;
use wp::{Result, launch, tid};

macro_rules! families {
    ($($name:ident<$ty:ty>($a:pat, $b:pat, $c:pat) $body:block)*) => {
        $(
            #[wp::kernel]
            fn $name(a: &Array<Vector<$ty, 4>>, b: &Array<Vector<$ty, 4>>, c: &Array<Vector<$ty, 4>>, y: &mut Array<$ty>) {
                let ($a, $b, $c) = (a[tid()], b[tid()], c[tid()]);
                y[tid()] = $body;
            }
        )*

        fn run(name: &str, folder: &Path) -> Result<()> {
            match name {
                $(stringify!($name) => time::<$ty>(folder, |[a, b, c], y| launch(a.len(), $name(a, b, c, y))),)*
                "atomics" => time::<f32>(folder, |[a, b, _], y| y.fill(0.0).and_then(|()| launch(a.len(), atomics(a, b, y)))),
                _ => panic!("there is no family `{name}`"),
            }
        }
    };
}

#[wp::func]
fn scalar_math<T: Float>(a: Vector<T, 4>, b: Vector<T, 4>, c: Vector<T, 4>) -> T {
    let two = T::ONE + T::ONE;
    a.x.sin()
        + a.y.tanh()
        + a.z.exp()
        + (a.w + two).ln()
        + b.x.atan2(b.y + two)
        + (b.z + two).powf(b.w)
        + (c.x / two).acos()
        + (c.y + two).sqrt()
        + c.z.cos() * c.w.abs()
}

#[wp::func]
fn matrix(a: Vec4, b: Vec4, c: Vec4) -> Mat33 {
    Mat33::from_rows([a.truncate(), b.truncate(), c.truncate()])
        + Mat33::from_diagonal(Vec3::new(8.0, 5.0, 3.0))
}

#[wp::func]
fn rotation(v: Vec4) -> Quat {
    Quat::from_vec4(v + Vec4::W * 2.0).normalize()
}

#[wp::func]
fn spatial_vector(a: Vec4, b: Vec4) -> Vector<f32, 6> {
    Vector::from_parts(a.truncate(), b.truncate())
}

families! {
    scalars<f32>(a, b, c) { scalar_math(a, b, c) }
    scalars_f64<f64>(a, b, c) { scalar_math(a, b, c) }
    vectors_f16<f16>(a, b, c) { a.dot(b) + (a * c + b).length() + a.min(c).dot(c) }
    vectors<f32>(a, b, c) {
        let (u, v) = (a.truncate(), b.truncate());
        u.cross(v).normalize().dot(c.truncate()) + (a - b).length() + a.min(c).dot(b)
    }
    matrices<f32>(a, b, c) {
        let m = matrix(a, b, c);
        (m.inverse() * m.transpose()).trace() + m.determinant() + a.outer(b).ddot(b.outer(c))
    }
    decompositions<f32>(a, b, c) {
        let m = matrix(a, b, c);
        let r = m.qr().1;
        m.svd().1.element_sum() + (m + m.transpose()).symmetric_eigen().0.length() + r.diagonal().length()
    }
    quaternions<f32>(a, b, c) {
        let q = rotation(a).slerp(rotation(b), 0.3) * Quat::from_axis_angle(Vec3::Z, c.w);
        (q * c.truncate()).x + Mat33::from_quat(q).trace()
    }
    transforms<f32>(a, b, c) {
        let (s, t) = (Transform::new(c.truncate(), rotation(a)), Transform::new(a.truncate(), rotation(b)));
        (s * t.inverse()).transform_point(b.truncate()).dot(s.transform_vector(c.truncate()))
    }
    spatial<f32>(a, b, c) {
        let (u, v, w) = (spatial_vector(a, b), spatial_vector(b, c), spatial_vector(c, a));
        u.cross_twist(v).dot(v.cross_wrench(w))
    }
    random<f32>(a, b, c) {
        let mut rng = Rng::new(42, tid());
        a.x * rng.uniform::<f32>() + b.x * rng.normal::<f32>() + rng.on_sphere::<f32>().dot(c.truncate())
    }
    noise<f32>(a, b, c) {
        wp::noise(1, a.truncate() * 9.0) + wp::curl_noise3(2, b.truncate() * 9.0, 1, 2.0, 0.5).dot(c.truncate())
    }
}

#[wp::kernel]
fn atomics(a: &Array<Vec4>, b: &Array<Vec4>, y: &mut Array<f32>) {
    y.atomic_add(0, a[tid()].dot(b[tid()]));
    y.atomic_add(1 + tid() % 1000, a[tid()].x * b[tid()].y);
}

fn best_ms(mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    let (began, mut best) = (Instant::now(), Duration::MAX);
    for _ in (0..).take_while(|&calls| calls < 5 || began.elapsed() < Duration::from_millis(400)) {
        let start = Instant::now();
        call()?;
        best = best.min(start.elapsed());
    }
    Ok(best.as_secs_f64() * 1e3)
}

fn time<T: Float>(
    folder: &Path,
    forward: impl Fn(&[Array<Vector<T, 4>>; 3], &mut Array<T>) -> Result<()>,
) -> Result<()> {
    let load = |name: &str| Array::load_npy(folder.join(name)).map(Array::requires_grad);
    let inputs = [load("a.npy")?, load("b.npy")?, load("c.npy")?];
    let (mut y, seed, mut gradients) =
        (Array::zeros(inputs[0].len())?, Array::full(inputs[0].len(), T::ONE)?, None);
    let gradient_ms = best_ms(|| {
        let mut tape = Tape::new();
        gradients = None;
        tape.record(|| forward(&inputs, &mut y))?;
        gradients = Some(tape.backward_with(&y, &seed)?);
        Ok(())
    })?;
    println!("{} {gradient_ms}", best_ms(|| forward(&inputs, &mut y))?);
    y.save_npy(folder.join("y.npy"))?;
    gradients.expect("it has run").wrt(&inputs[0])?.save_npy(folder.join("da.npy"))
}

fn main() -> Result<()> {
    match &std::env::args().collect::<Vec<_>>()[..] {
        [_, family, folder] => run(family, folder.as_ref()),
        _ => {
            eprintln!("run benches/builtins/compare.py instead");
            Ok(())
        }
    }
}
