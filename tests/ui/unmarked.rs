use wp::prelude::*;

#[derive(Clone, Copy, wp::Value)]
enum Phase {
    Solid,
}

struct Plain(f32);

fn helper(x: f32) -> f32 {
    x
}

#[wp::kernel]
fn makes_a_plain_struct(y: &mut Array<f32>) {
    y[0] = Plain(1.0).0; //~ kernels cannot make a `Plain`
}

#[wp::kernel]
fn calls_a_plain_function(y: &mut Array<f32>) {
    y[0] = helper(1.0); //~ E0433
}

#[wp::kernel]
fn calls_a_plain_method(y: &mut Array<f32>) {
    y[0] = y[1].next_up(); //~ E0599
}

fn main() {
    _ = Array::from_slice(&[Phase::Solid]); //~ `Phase` is not a value that arrays can hold
}
