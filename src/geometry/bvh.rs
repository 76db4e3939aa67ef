//! A bounding volume hierarchy, as a complete binary tree.
//!
//! Node 1 is the root, and node `n` has the children `2n` and `2n + 1`. The last half of the nodes
//! are leaves, each with one item or none. So the tree needs no pointers, a refit is one launch for
//! each level, and a search needs no stack: its *trail* has one bit for each level, which says
//! whether the sibling there is still to be visited.

use wp_runtime::{Error, Result};

use super::batch::Batch;
use super::{Aabb, Point};
use crate::{Array, Float, Value, detach, func, kernel, launch, tid, with_device};

pub(super) const NO_ITEM: u32 = u32::MAX;
const MAX_ITEMS: usize = 1 << 30;

/// Finds which of many boxes a box or a ray meets.
#[derive(Clone, Value)]
pub struct Bvh<T: Float = f32> {
    pub(super) nodes: Array<Aabb<T>>,
    pub(super) items: Array<u32>,
    len: usize,
}

#[kernel]
fn fit_leaves<T: Float>(boxes: &Array<Aabb<T>>, items: &Array<u32>, nodes: &mut Array<Aabb<T>>) {
    let item = items[tid()];
    let bounds = if item == NO_ITEM { Aabb::<T>::empty() } else { boxes[item as usize] };
    nodes[items.len() + tid()] = if bounds.is_empty() { Aabb::<T>::empty() } else { bounds };
}

#[kernel]
fn merge_level<N: Value>(merge: impl Fn(N, N) -> N, first: usize, nodes: &mut Array<N>) {
    let node = first + tid();
    nodes[node] = merge(nodes[2 * node], nodes[2 * node + 1]);
}

/// Computes every node but the leaves from its children.
pub(super) fn merge_upwards<N: Value>(
    nodes: &mut Array<N>,
    merge: crate::Function<impl Fn(N, N) -> N + Copy>,
) -> Result<()> {
    (0..nodes.len().ilog2() - 1)
        .rev()
        .try_for_each(|level| launch(1_usize << level, merge_level(merge, 1 << level, nodes)))
}

/// Halves `centres` along their longest axis, again and again, and lists them in `leaves`.
fn split(centres: &mut [([f32; 3], u32)], leaves: &mut [u32]) {
    if centres.len() <= 2 {
        // A pair has one parent, and so needs no order.
        return std::iter::zip(leaves, centres).for_each(|(leaf, (_, item))| *leaf = *item);
    }
    let (mut low, mut high) = ([f32::MAX; 3], [f32::MIN; 3]);
    for (centre, _) in &*centres {
        (low, high) = (
            std::array::from_fn(|k| low[k].min(centre[k])),
            std::array::from_fn(|k| high[k].max(centre[k])),
        );
    }
    let axis =
        (0..3).max_by(|&a, &b| (high[a] - low[a]).total_cmp(&(high[b] - low[b]))).unwrap_or(0);
    let middle = centres.len().div_ceil(2);
    centres.select_nth_unstable_by(middle, |a, b| a.0[axis].total_cmp(&b.0[axis]));
    let ((left, right), (left_leaves, right_leaves)) =
        (centres.split_at_mut(middle), leaves.split_at_mut(leaves.len() / 2));
    split(left, left_leaves);
    split(right, right_leaves);
}

impl<T: Float> Bvh<T> {
    /// The hierarchy of `boxes`, on their device. An item is an index into them.
    pub fn new(boxes: &Array<Aabb<T>>) -> Result<Self> {
        if boxes.len() > MAX_ITEMS {
            return Err(Error::shape(
                "Bvh::new",
                format!("{} boxes are past the limit of 2^30", boxes.len()),
            ));
        }
        // Measured from one of them, boxes far from the origin keep their order in `f32`.
        let on_host = boxes.to_vec()?;
        let origin = on_host
            .iter()
            .map(|it| it.min + it.max)
            .find(|sum| sum.is_finite())
            .unwrap_or(Point::ZERO);
        let mut centres: Vec<_> = on_host
            .iter()
            .map(|it| (it.min + it.max - origin).cast().to_array())
            .zip(0..)
            .collect();
        let mut items = vec![NO_ITEM; boxes.len().next_power_of_two().max(2)];
        split(&mut centres, &mut items);
        let (nodes, items) = with_device(boxes.device(), || {
            Ok::<_, Error>((Array::zeros(2 * items.len())?, Array::from_slice(&items)?))
        })?;
        let mut bvh = Self { nodes, items, len: boxes.len() };
        bvh.refit(boxes).map(|()| bvh)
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
            self.items.len(),
            fit_leaves(&boxes.detach().flatten()?, &self.items, &mut self.nodes),
        )?;
        merge_upwards(&mut self.nodes, crate::function!(|a: Aabb<T>, b: Aabb<T>| a.union(b)))
    }
}

/// A search in progress.
#[derive(Clone, Copy, Value)]
pub(super) struct Walk {
    /// The node to enter next, or zero at the end.
    node: u32,
    trail: u32,
}

#[func]
impl Walk {
    pub fn start() -> Self {
        Self { node: 1, trail: 0 }
    }

    fn go_back(&mut self) {
        let levels = self.trail.trailing_zeros() & 31;
        self.node = if self.trail == 0 { 0 } else { (self.node >> levels) ^ 1 };
        self.trail = (self.trail >> levels) & !1;
    }

    pub fn goes_on(self) -> bool {
        self.node != 0
    }

    /// Takes one step towards the items whose boxes have a finite `cost` of at most `limit`, cheaper
    /// branches first, and gives one if it reaches it. That may be within only an earlier limit.
    pub fn step<T: Float>(
        &mut self,
        bvh: &Bvh<T>,
        cost: impl Fn(Aabb<T>) -> T,
        limit: T,
    ) -> Option<u32> {
        let leaves = bvh.items.len() as u32;
        if self.node < leaves {
            let child = 2 * self.node;
            let (left, right) =
                (cost(bvh.nodes[child as usize]), cost(bvh.nodes[(child + 1) as usize]));
            let (enters_left, enters_right) =
                ((left <= limit) & (left < T::INFINITY), (right <= limit) & (right < T::INFINITY));
            if enters_left | enters_right {
                self.node = child + (!enters_left | (right < left)) as u32;
                self.trail = (self.trail << 1) | (enters_left & enters_right) as u32;
            } else {
                self.go_back();
            }
        }
        if self.node < leaves {
            return None;
        }
        let item = bvh.items[(self.node - leaves) as usize];
        self.go_back();
        Some(item)
    }

    /// The next of all such items.
    fn next_item<T: Float>(
        &mut self,
        found: &mut Batch,
        bvh: &Bvh<T>,
        cost: impl Fn(Aabb<T>) -> T + Copy,
        limit: T,
    ) -> Option<usize> {
        if found.is_empty() {
            while self.goes_on() & found.has_room() {
                if let Some(item) = self.step(bvh, cost, limit) {
                    found.push(item);
                }
            }
        }
        found.pop()
    }
}

/// The items of [`Bvh::overlaps`].
#[derive(Value)]
pub struct Overlaps<'a, T: Float> {
    bvh: &'a Bvh<T>,
    walk: Walk,
    found: Batch,
    query: Aabb<T>,
}

/// The items of [`Bvh::crossings`].
#[derive(Value)]
pub struct Crossings<'a, T: Float> {
    bvh: &'a Bvh<T>,
    walk: Walk,
    found: Batch,
    origin: Point<T>,
    inverse: Point<T>,
    limit: T,
}

#[func]
impl<T: Float> Bvh<T> {
    /// The items whose boxes share a point with `query`, in no set order.
    pub fn overlaps(&self, query: Aabb<T>) -> Overlaps<'_, T> {
        Overlaps { bvh: self, walk: Walk::start(), found: Batch::new(), query: detach(query) }
    }

    /// The items whose boxes hold `origin + t * direction` for some `t` from 0 to `limit`, to within
    /// rounding, in no set order.
    pub fn crossings(&self, origin: Point<T>, direction: Point<T>, limit: T) -> Crossings<'_, T> {
        let (origin, direction, limit) = detach((origin, direction, limit));
        Crossings {
            bvh: self,
            walk: Walk::start(),
            found: Batch::new(),
            origin,
            inverse: direction.map(|x: T| x.recip()),
            limit,
        }
    }
}

#[func]
impl<T: Float> Iterator for Overlaps<'_, T> {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        let query = self.query;
        self.walk.next_item(
            &mut self.found,
            self.bvh,
            |bounds: Aabb<T>| if bounds.overlaps(query) { T::ZERO } else { T::INFINITY },
            T::ZERO,
        )
    }
}

#[func]
impl<T: Float> Iterator for Crossings<'_, T> {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        let (origin, inverse) = (self.origin, self.inverse);
        let cost = |bounds: Aabb<T>| {
            if bounds.min[0] <= bounds.max[0] { bounds.entry(origin, inverse) } else { T::INFINITY }
        };
        self.walk.next_item(&mut self.found, self.bvh, cost, self.limit)
    }
}
