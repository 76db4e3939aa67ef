//! Transformations from scalar IR to better scalar IR.

mod contract;
mod dead_code;
mod dead_stores;
mod hoist;
mod rewrite;
mod simplify;

pub use contract::contract;
pub use dead_code::remove_dead_code;
pub use dead_stores::remove_dead_stores;
pub use hoist::hoist_loads;
pub use rewrite::{Copier, Rewrite};
pub use simplify::simplify;

use crate::ir::{ArrayId, Function, verify};

/// Runs the passes that leave every computed bit as it was. Nothing reads the arrays in
/// `discarded` after the launch.
pub fn optimise(function: &Function, discarded: &[ArrayId]) -> Function {
    let round = |function: &Function| {
        let mut function = checked(simplify(function));
        remove_dead_stores(&mut function, discarded);
        remove_dead_code(&mut function);
        checked(function)
    };
    round(&checked(hoist_loads(&round(function))))
}

/// Verifies `function` in debug builds.
pub fn checked(function: Function) -> Function {
    if cfg!(debug_assertions)
        && let Err(message) = verify(&function)
    {
        panic!("{message}\n{function}");
    }
    function
}
