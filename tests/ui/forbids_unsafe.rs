//! The macros work without `unsafe` of the user's.

#![forbid(unsafe_code)]

use wp::prelude::*;

#[derive(Clone, Copy, wp::Value)]
struct Flag(bool);

#[derive(wp::State)]
struct Flags(Array<Flag>);

#[wp::func]
impl std::ops::Not for Flag {
    type Output = Self;

    fn not(self) -> Self {
        Self(!self.0)
    }
}

#[wp::func]
fn flipped(flag: Flag) -> Flag {
    !flag
}

#[wp::kernel]
fn apply(change: impl Fn(Flag) -> Flag, flags: &mut Array<Flag>) {
    flags[0] = change(flipped(flags[0]));
}

fn main() {
    let mut flags = Array::zeros(1).unwrap();
    wp::launch(1, apply(wp::function!(|flag: Flag| !flag), &mut flags)).unwrap();
}
