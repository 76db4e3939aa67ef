//! What the code that `wp` generates links against.

pub mod cuda;
pub mod math;
pub mod scratch;
