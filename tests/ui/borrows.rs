use wp::prelude::*;

#[wp::kernel]
fn writes_an_input(x: &Array<f32>) {
    x[0] = 1.0; //~ E0596
}

#[wp::kernel]
fn copy(x: &Array<f32>, y: &mut Array<f32>) {
    y[0] = x[0];
}

fn main() {
    let mut x = Array::zeros(1).unwrap();
    wp::launch(1, copy(&x, &mut x)).unwrap(); //~ E0502
}
