use wp::prelude::*;

#[wp::kernel]
fn open_range(y: &mut Array<f32>) {
    for k in 0.. {
        y[k] = 0.0;
    }
}

#[wp::kernel]
fn returns(x: &Array<f32>) -> f32 {
    x[0]
}

#[wp::func]
fn allocates() -> f32 {
    vec![1.0][0]
}

#[wp::func]
fn spells() -> usize {
    "text".len()
}

#[wp::func]
fn hides() -> impl Copy {
    1.0
}

#[wp::func]
impl Unit {
    fn tail([_, rest @ ..]: [f32; 3]) -> [f32; 2] {
        rest
    }
}

struct Unit;

fn main() {
    let mut y = Array::zeros(1).unwrap();
    wp::launch(1, open_range(&mut y)).unwrap();
    wp::launch(1, returns(&y)).unwrap();
    _ = (allocates(), spells(), hides(), Unit::tail([0.0; 3]));
}
