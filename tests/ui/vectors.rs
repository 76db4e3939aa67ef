use wp::prelude::*;

#[wp::kernel]
fn too_few_components(y: &mut Array<Vec3>) {
    y[0] = Vec3::new(1.0, 2.0); //~ E0061
}

#[wp::kernel]
fn wrong_length(y: &mut Array<Vec3>) {
    y[0] = Vec3::from_array([1.0, 2.0]); //~ E0308
}

#[wp::kernel]
fn mixed_components(y: &mut Array<Vec2>) {
    y[0] = Vec2::new(1.0, f16::ONE); //~ E0308
}

#[wp::kernel]
fn wrong_type(y: &mut Array<Vec3>) {
    y[0] = Vec3::splat(1); //~ E0308
}

#[wp::kernel]
fn copy_of_another_length(x: &Array<Vec2>, y: &mut Array<Vec3>) {
    y[0] = x[0]; //~ E0308
}

#[wp::kernel]
fn wrong_argument(y: &mut Array<f32>) {
    y[0] = wp::lerp(0.0, y[0], true); //~ E0308 //~ E0308
}

fn main() {}
