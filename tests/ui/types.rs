use wp::prelude::*;

#[wp::kernel]
fn mixed(x: &Array<f32>, y: &mut Array<Vec3>) {
    y[0] = y[0] + x[0]; //~ E0308
}

#[wp::kernel]
fn indexed_by_u32(x: &Array<u32>, y: &mut Array<f32>) {
    let _ = y[x[0]]; //~ an array cannot be indexed by `u32`
}

#[derive(Clone, Copy, wp::Value)]
struct Metres(f32);

impl std::ops::Div for Metres {
    type Output = f32;

    fn div(self, other: Self) -> f32 {
        self.0 / other.0
    }
}

#[wp::kernel]
fn unmarked_operator(x: &Array<Metres>, y: &mut Array<f32>) {
    y[0] = x[0] / x[1]; //~ this operator on `Metres` is not available in kernels
}

fn main() {}
