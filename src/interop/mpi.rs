//! Exchanges between the ranks of an MPI job, which tapes differentiate.
//!
//! The gradients on each rank are those of the sum of all the ranks' losses. Going backward
//! communicates too, so every rank makes the same calls in the same order, with an input that is
//! tracked on all or none, and has a loss that depends on each result. The data go through the
//! host, on the world communicator.

use mpi::collective::SystemOperation;
use mpi::point_to_point::send_receive_into;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Equivalence};
use wp_runtime::{Error, Result};

use crate::array::LinearMap;
use crate::{Array, Components, Float, fallible, s, with_device};

/// A linear exchange that is its own transpose.
#[derive(Clone, Copy)]
enum Exchange {
    Sum,
    /// The first row goes to the rank before and the second to the rank after, and theirs come back.
    Neighbours,
}

impl<T: Float + Equivalence> LinearMap<T> for Exchange {
    const NAME: &'static str = "mpi";
    const IS_PURE: bool = false;

    fn image(self, x: &Array<T>) -> Result<Array<T>> {
        if !mpi::environment::is_initialized() || mpi::environment::is_finalized() {
            return Err(Error::Device(
                "MPI is not running; keep the result of `mpi::initialize` alive".to_owned(),
            ));
        }
        let world = SimpleCommunicator::world();
        let buffers = x.to_vec().and_then(|sent| {
            Ok((sent, fallible::filled(T::ZERO, x.len(), "what other ranks send")?))
        });
        // MPI would abort, or hang, on buffers that differ or if one rank gave up alone.
        let len = x.len() as i64;
        let lacks_memory = matches!(buffers, Err(Error::OutOfMemory(_)));
        let own = [len, -len, lacks_memory.into(), buffers.is_err().into()];
        let mut greatest = [0_i64; 4];
        world.all_reduce_into(&own, &mut greatest, SystemOperation::max());
        let [most, negated_least, any_lacks_memory, any_failed] = greatest;
        let (sent, mut received) = buffers?;
        if any_lacks_memory != 0 {
            return Err(Error::OutOfMemory("the buffers of another rank".to_owned()));
        }
        if any_failed != 0 {
            return Err(Error::Device("another rank could not read its array".to_owned()));
        }
        let least = -negated_least;
        if least != most || most > i32::MAX.into() {
            return Err(Error::shape(
                "mpi",
                format!(
                    "the ranks have from {least} to {most} numbers, and need one count below 2^31"
                ),
            ));
        }
        match self {
            Self::Sum => {
                world.all_reduce_into(&sent[..], &mut received[..], SystemOperation::sum())
            }
            Self::Neighbours => {
                let (rank, half) = (world.rank(), sent.len() / 2);
                // Even ranks start with the rank after them, so that all pairs talk at once.
                for side in [1 - rank % 2, rank % 2] {
                    let (other, part) =
                        (rank + 2 * side - 1, side as usize * half..(side as usize + 1) * half);
                    if (0..world.size()).contains(&other) {
                        let other = world.process_at_rank(other);
                        send_receive_into(&sent[part.clone()], &other, &mut received[part], &other);
                    }
                }
            }
        }
        with_device(x.device(), || Array::from_slice(&received))?.reshape(x.shape())
    }
}

/// The sum of `x` over all ranks.
pub fn all_reduce<V: Components<Number: Float + Equivalence>>(x: &Array<V>) -> Result<Array<V>> {
    Array::from_components(&Exchange::Sum.of(&x.components()?)?)
}

/// `x` with `width` more rows at each end: the last of the rank before, and the first of the rank
/// after. Past the first and the last rank they are zero.
pub fn with_halo<V: Components<Number: Float + Equivalence>>(
    x: &Array<V>,
    width: usize,
) -> Result<Array<V>> {
    let Some(last) = x.shape().first().and_then(|rows| rows.checked_sub(width)) else {
        return Err(Error::shape(
            "with_halo",
            format!("shape {:?} does not have {width} rows", x.shape()),
        ));
    };
    let ends = Array::stack(&[&x.slice(s![..width])?, &x.slice(s![last..])?], 0)?;
    let halo = Array::<V>::from_components(&Exchange::Neighbours.of(&ends.components()?)?)?;
    Array::concatenate(&[&halo.slice(s![0])?, x, &halo.slice(s![1])?], 0)
}
