//! A bounding volume hierarchy of boxes, with one item or none in each leaf of its [tree](super::tree).
//!
//! A search for all the items that meet something stops at *buckets* of eight leaves, and tests them
//! together. It lists each bucket as its number, followed by one bit for each leaf.

use wp_runtime::{Error, Result};

use super::batch::{self, Batch};
use super::tree::{PATIENCE, Pairs, Walk, merge_upwards};
use super::{Aabb, Point};
use crate::{Array, Float, Value, detach, fallible, func, kernel, launch, tid, with_device};

pub(super) const NO_ITEM: u32 = u32::MAX;
const BUCKET: u32 = 8;
/// The number of a bucket has the bits that its leaves do not take.
const MAX_ITEMS: usize = (BUCKET as usize) << (u32::BITS - BUCKET);

/// Finds which of many boxes a box or a ray meets.
#[derive(Clone, Value)]
pub struct Bvh<T: Float = f32> {
    pub(super) boxes: Pairs<Aabb<T>>,
    pub(super) items: Array<u32>,
    pub(super) len: usize,
}

#[kernel]
fn fit_leaves<T: Float>(boxes: &Array<Aabb<T>>, items: &Array<u32>, pairs: &mut Pairs<Aabb<T>>) {
    pairs[items.len() / 2 + tid()] = std::array::from_fn(|k: usize| {
        let item = items[2 * tid() + k];
        let bounds = if item == NO_ITEM { Aabb::<T>::empty() } else { boxes[item as usize] };
        bounds.or_empty()
    });
}

/// The centre of an item's box, and the item.
type Centre = ([f32; 3], u32);

/// Parts `centres` along their longest axis, so that the first part fills a subtree.
fn halves(centres: &mut [Centre]) -> [&mut [Centre]; 2] {
    let (mut low, mut high) = ([f32::MAX; 3], [f32::MIN; 3]);
    for (centre, _) in &*centres {
        low = std::array::from_fn(|k| if centre[k] < low[k] { centre[k] } else { low[k] });
        high = std::array::from_fn(|k| if centre[k] > high[k] { centre[k] } else { high[k] });
    }
    let axis =
        (0..3).max_by(|&a, &b| (high[a] - low[a]).total_cmp(&(high[b] - low[b]))).unwrap_or(0);
    let middle = centres.len().next_power_of_two() / 2;
    centres.select_nth_unstable_by(middle, |a, b| a.0[axis].total_cmp(&b.0[axis]));
    centres.split_at_mut(middle).into()
}

/// Puts `centres` in the order of the leaves. It leaves the subtrees of at most `least` to `rest`.
fn arrange<'a>(centres: &'a mut [Centre], least: usize, rest: &mut impl FnMut(&'a mut [Centre])) {
    // A pair has one parent, and so needs no order.
    if centres.len() <= least.max(2) {
        return rest(centres);
    }
    halves(centres).into_iter().for_each(|half| arrange(half, least, rest));
}

impl<T: Float> Bvh<T> {
    /// The hierarchy of `boxes`, on their device. An item is an index into them.
    pub fn new(boxes: &Array<Aabb<T>>) -> Result<Self> {
        let mut bvh = Self::unfitted(boxes)?;
        bvh.refit(boxes).map(|()| bvh)
    }

    /// The same with every node empty.
    pub(super) fn unfitted(boxes: &Array<Aabb<T>>) -> Result<Self> {
        if boxes.len() > MAX_ITEMS {
            return Err(Error::shape(
                "Bvh::new",
                format!("{} boxes are past the limit of 2^27", boxes.len()),
            ));
        }
        // Measured from one of them, boxes far from the origin keep their order in `f32`.
        let on_host = boxes.detach().to_vec()?;
        let origin = on_host
            .iter()
            .map(|it| it.min + it.max)
            .find(|sum| sum.is_finite())
            .unwrap_or(Point::ZERO);
        let centres = on_host.into_iter().map(|it| (it.min + it.max - origin).cast().to_array());
        let numbered = centres.zip(0..boxes.len() as u32);
        let mut centres = fallible::collected(numbered, "the centres of a hierarchy's boxes")?;
        let mut subtrees = Vec::new();
        arrange(&mut centres, (boxes.len() / 8).max(2048), &mut |subtree| subtrees.push(subtree));
        wp_runtime::for_each_in_parallel(subtrees, |subtree| arrange(subtree, 0, &mut drop))?;
        let leaves = centres.len().next_power_of_two().max(2 * BUCKET as usize);
        let mut items = fallible::with_capacity(leaves, "the leaves of a hierarchy")?;
        items.extend(centres.into_iter().map(|(_, item)| item));
        items.resize(leaves, NO_ITEM);
        with_device(boxes.device(), || {
            let pairs = Array::full(items.len(), [Aabb::empty(); 2])?;
            Ok(Self { boxes: pairs, items: Array::from_slice(&items)?, len: boxes.len() })
        })
    }

    /// Computes the other boxes from those of the leaves.
    pub(super) fn merge(&mut self) -> Result<()> {
        merge_upwards(
            &mut self.boxes,
            self.len,
            crate::function!(|a: Aabb<T>, b: Aabb<T>| a.union(b)),
        )
    }

    /// Moves the boxes, and keeps the tree. Queries stay right, but slow down as neighbours part.
    pub fn refit(&mut self, boxes: &Array<Aabb<T>>) -> Result<()> {
        if boxes.len() != self.len {
            return Err(Error::shape(
                "refit",
                format!("it was built from {} boxes, not {}", self.len, boxes.len()),
            ));
        }
        launch(
            self.len.div_ceil(2),
            fit_leaves(&boxes.detach().flatten()?, &self.items, &mut self.boxes),
        )?;
        self.merge()
    }
}

/// A search for all the items whose boxes meet something.
#[derive(Value)]
struct Listing<'a, T: Float> {
    bvh: &'a Bvh<T>,
    walk: Walk,
    buckets: Batch,
    /// The bucket that is being listed, without the leaves that have been.
    bucket: u32,
    listed: u32,
}

#[func]
impl<'a, T: Float> Listing<'a, T> {
    fn new(bvh: &'a Bvh<T>, is_wanted: bool) -> Self {
        Self { bvh, walk: Walk::new(is_wanted), buckets: Batch::new(), bucket: 0, listed: 0 }
    }

    fn find_buckets(&mut self, meets: impl Fn(Aabb<T>) -> bool + Copy) {
        let (boxes, first) = (&self.bvh.boxes, self.bvh.items.len() as u32 / BUCKET);
        while self.walk.goes_on() & self.buckets.has_room() {
            let mut steps = 0;
            while self.walk.is_above(first) & (steps < PATIENCE) {
                self.walk.descend(boxes[self.walk.node as usize].map(meets), false);
                steps += 1;
            }
            if self.walk.node >= first {
                let pairs: [[bool; 2]; BUCKET as usize / 2] = std::array::from_fn(|k: usize| {
                    boxes[(self.walk.node * (BUCKET / 2) + k as u32) as usize].map(meets)
                });
                let mut leaves = 0;
                for k in 0..BUCKET as usize {
                    leaves |= if pairs[k / 2][k % 2] { 1 << k } else { 0 };
                }
                if leaves != 0 {
                    self.buckets.push((self.walk.node - first) << BUCKET | leaves);
                }
                self.walk.go_back();
            }
        }
    }

    fn next_item(&mut self, meets: impl Fn(Aabb<T>) -> bool + Copy) -> Option<usize> {
        // A full batch lasts this long at least, so neighbouring threads all search at once.
        if self.listed.is_multiple_of(batch::CAPACITY as u32) {
            self.find_buckets(meets);
        }
        if self.bucket.is_multiple_of(1 << BUCKET) {
            self.bucket = self.buckets.pop()?;
        }
        let leaf = (self.bucket >> BUCKET) * BUCKET + self.bucket.trailing_zeros();
        (self.bucket, self.listed) = (self.bucket & (self.bucket - 1), self.listed + 1);
        Some(self.bvh.items[leaf as usize] as usize)
    }
}

/// The items of [`Bvh::overlaps`].
#[derive(Value)]
pub struct Overlaps<'a, T: Float> {
    listing: Listing<'a, T>,
    query: Aabb<T>,
}

/// The items of [`Bvh::crossings`].
#[derive(Value)]
pub struct Crossings<'a, T: Float> {
    listing: Listing<'a, T>,
    origin: Point<T>,
    inverse: Point<T>,
    limit: T,
}

#[func]
impl<T: Float> Bvh<T> {
    /// The items whose boxes share a point with `query`, in no set order.
    pub fn overlaps(&self, query: Aabb<T>) -> Overlaps<'_, T> {
        // The empty box reaches no finite one.
        let (query, far) = (detach(query), Point::<T>::splat(T::MAX));
        let finite = Aabb { min: query.min.max(-far), max: query.max.min(far) };
        Overlaps { listing: Listing::new(self, !query.is_empty()), query: finite }
    }

    /// The items whose boxes hold `origin + t * direction` for some `t` from 0 to `limit`, to within
    /// rounding, in no set order.
    pub fn crossings(&self, origin: Point<T>, direction: Point<T>, limit: T) -> Crossings<'_, T> {
        let (origin, direction, limit) = detach((origin, direction, limit));
        Crossings {
            listing: Listing::new(
                self,
                origin.is_finite() & direction.is_finite() & (limit >= T::ZERO),
            ),
            origin,
            inverse: direction.map(|x: T| x.recip()),
            limit: limit.min(T::MAX),
        }
    }
}

#[func]
impl<T: Float> Iterator for Overlaps<'_, T> {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        let query = self.query;
        self.listing.next_item(|bounds: Aabb<T>| bounds.reaches(query))
    }
}

#[func]
impl<T: Float> Iterator for Crossings<'_, T> {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        let (origin, inverse, limit) = (self.origin, self.inverse, self.limit);
        self.listing.next_item(|bounds: Aabb<T>| bounds.entry(origin, inverse) <= limit)
    }
}
