//! Facts about a function, kept in tables beside it.

mod access;
mod bundles;
mod dependence;
mod formula;
mod lanes;
mod pressure;
mod races;
mod reach;
mod work;

pub use access::{Access, Accesses, Sharing, fixed_values};
pub use bundles::{Action, Bundle, Bundles};
pub use dependence::{Dependence, Output, Paths};
pub use lanes::{Assumption, LaneShapes, Lanes, MAX_SPAN, Speculate};
pub use pressure::Interleaving;
pub use races::{Suspects, Touches};
pub use reach::Reach;
pub use work::WorkModel;
