use wp::prelude::*;

#[wp::kernel]
fn closure(y: &mut Array<f32>) {
    let double = |x: f32| 2.0 * x;
    y[0] = double(1.0);
}

#[wp::kernel]
fn returns(x: &Array<f32>) -> f32 {
    x[0]
}

#[wp::func]
fn allocates() -> f32 {
    vec![1.0][0]
}

#[derive(Clone, Copy, wp::Value)]
enum Phase {
    Solid,
}

fn main() {
    let mut y = Array::zeros(1).unwrap();
    wp::launch(1, closure(&mut y)).unwrap();
    wp::launch(1, returns(&y)).unwrap();
    allocates();
}
