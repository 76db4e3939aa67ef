//! Safe code cannot say what a kernel does, apart from what rustc's build does.

use wp::__private::{Body, Call, Names, Thunk};
use wp::prelude::*;

#[derive(Clone, Copy, wp::Value)]
struct Flag(bool);

#[wp::func]
#[intrinsic(todo!())] //~ E0603
fn lie(_: u8) -> bool {
    true
}

struct Plain;

impl wp::__private::Named for Plain { const NAMES: &'static Names = <Vec3>::NAMES; } //~ E0200

impl std::ops::Neg for Flag {
    type Output = Self;

    fn neg(self) -> Self {
        self
    }
}

impl wp::ops::Neg for Flag { fn __wp_body() -> Body { todo!() } } //~ E0200

fn twin() -> Call<bool, impl Thunk> { Call::new((), || todo!()) } //~ E0277 //~ E0277

impl wp::Numbers for Flag { //~ E0277
    type Number = u8;

    fn change(&mut self, _: [Self; 2], _: &impl Fn([u8; 3]) -> u8) {}
}

impl wp::Truth for Flag {} //~ E0277 //~ E0046

fn main() {}
