use wp::prelude::*;

#[wp::kernel]
fn open_range(y: &mut Array<f32>) {
    for k in 0.. { //~ kernels do not support a range without both ends
        y[k] = 0.0;
    }
}

#[wp::kernel]
fn returns(x: &Array<f32>) -> f32 { //~ a kernel returns nothing
    x[0]
}

#[wp::func]
fn allocates() -> f32 {
    vec![1.0][0] //~ kernels do not support `vec!`
}

#[wp::func]
fn spells() -> usize {
    "text".len() //~ kernels do not support text outside a message
}

#[wp::func]
fn hides() -> impl Copy { //~ kernels do not support `impl Trait` as a result
    1.0
}

#[wp::func]
impl Unit {
    fn tail([_, rest @ ..]: [f32; 3]) -> [f32; 2] { //~ kernels do not support this pattern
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
