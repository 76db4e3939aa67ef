//! What the macros vouch for is `unsafe` to call, and a body gets no `unsafe` from them.

use std::marker::PhantomData;

use wp::__private::{self, KernelCache};
use wp::prelude::*;

static CACHE: KernelCache = KernelCache::new();
static mut COUNT: u32 = 0;

#[wp::kernel]
fn reads_a_mutable_static(y: &mut Array<u32>) {
    y[0] = COUNT; //~ E0133 //~ E0133
}

fn main() {
    _ = __private::conjure::<()>(PhantomData); //~ E0133
    _ = __private::bind(&CACHE, (), |()| (), || todo!()); //~ E0133
    _ = __private::source("", "", "", []); //~ E0133
    _ = __private::function((), || todo!()); //~ E0133
}
