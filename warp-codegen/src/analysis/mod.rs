//! Facts about a function, kept in tables beside it.

mod access;
mod bundles;
mod lanes;
mod races;
mod work;

pub use access::{Access, Accesses, Sharing, fixed_values};
pub use bundles::{Action, Bundle, Bundles};
pub use lanes::{Assumption, LaneShapes, Lanes, MAX_SPAN, Speculate};
pub use races::{Suspects, Touches};
pub use work::WorkModel;
