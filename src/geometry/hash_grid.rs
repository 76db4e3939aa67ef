//! Finds the points near a place.
//!
//! Points are sorted by the *bucket* of their cell. Cells that follow each other along x have
//! consecutive buckets, wrapping at the end, so a *row* of cells is one run of the sorted points.
//! Other rows may share its buckets, so a point counts only in the row that it lies in.

use wp_runtime::{Error, Result};

use super::Point;
use super::batch::Batch;
use crate::{
    Array, Float, Value, Vector, detach, fallible, func, kernel, launch, tid, with_device,
};

/// Points in a grid of cubic cells with no bounds.
#[derive(Clone, Value)]
pub struct HashGrid<T: Float = f32> {
    /// In the order of their buckets, each with its index among those given.
    points: Array<Point<T>>,
    indices: Array<u32>,
    /// Where each bucket starts, and then where the last one ends. There are a power of two.
    starts: Array<u32>,
    cells_per_unit: T,
}

#[func]
fn cell_of<T: Float>(p: Point<T>, cells_per_unit: T) -> Vector<i32, 3> {
    let limit = T::from_f64(1e9);
    p.map(|x: T| (x * cells_per_unit).floor().max(-limit).min(limit).cast_to::<i32>())
}

#[func]
fn bucket_of([x, y, z]: [i32; 3], buckets: u32) -> u32 {
    let row = (y as u32).wrapping_mul(0x9E37_79B1) ^ (z as u32).wrapping_mul(0x85EB_CA77);
    (x as u32).wrapping_add(row ^ (row >> 15)) & (buckets - 1)
}

#[kernel]
fn find_buckets<T: Float>(
    points: &Array<Point<T>>,
    cells_per_unit: T,
    buckets: u32,
    out: &mut Array<u32>,
) {
    out[tid()] = bucket_of(cell_of(points[tid()], cells_per_unit).to_array(), buckets);
}

impl<T: Float> HashGrid<T> {
    /// The grid of `points`, on their device. Queries are quickest when `cell` is about their radius.
    /// It keeps the points as they are now, so build it again when they have moved.
    pub fn new(points: &Array<Point<T>>, cell: T) -> Result<Self> {
        let (points, cells_per_unit, len) =
            (points.detach().flatten()?, cell.recip(), points.len());
        if !(cells_per_unit > T::ZERO && cells_per_unit.is_finite()) || len > 1 << 30 {
            return Err(Error::shape(
                "HashGrid::new",
                format!(
                    "it needs a positive, finite cell and at most 2^30 points, not {cell} and {len}"
                ),
            ));
        }
        let count = len.next_power_of_two();
        let buckets = Array::computed(len, points.device(), |out| {
            launch(len, find_buckets(&points, cells_per_unit, count as u32, out))
        })?
        .to_vec()?;
        let mut starts = fallible::filled(0_u32, count + 1, "the buckets of a hash grid")?;
        let mut indices = fallible::filled(0, len, "the points of a hash grid")?;
        buckets.iter().for_each(|&bucket| starts[bucket as usize] += 1);
        (1..=count).for_each(|bucket| starts[bucket] += starts[bucket - 1]);
        for (index, &bucket) in buckets.iter().enumerate().rev() {
            starts[bucket as usize] -= 1;
            indices[starts[bucket as usize] as usize] = index as u32;
        }
        let (starts, indices) = with_device(points.device(), || {
            Ok::<_, Error>((Array::from_slice(&starts)?, Array::from_slice(&indices)?))
        })?;
        Ok(Self { points: points.take(&indices, 0)?, indices, starts, cells_per_unit })
    }
}

/// The indices of [`HashGrid::neighbors`].
#[derive(Value)]
pub struct Neighbors<'a, T: Float> {
    grid: &'a HashGrid<T>,
    centre: Point<T>,
    radius: T,
    low: Vector<i32, 3>,
    high: Vector<i32, 3>,
    /// The row that is being searched, and how many points are left in its run, from `next` on.
    y: i32,
    z: i32,
    next: u32,
    left: u32,
    /// Whether the rows outnumber the points, so that one run of all the points stands for them.
    is_exhaustive: bool,
    found: Batch,
}

#[func]
impl<T: Float> HashGrid<T> {
    /// The index of each point within `radius` of `centre`, once, in no set order. A point is its
    /// own neighbour.
    pub fn neighbors(&self, centre: Point<T>, radius: T) -> Neighbors<'_, T> {
        let (centre, radius) = detach((centre, radius));
        let reach = Point::<T>::splat(radius * (T::ONE + T::from_f64(4.0) * T::EPSILON));
        let (low, high) = (
            cell_of(centre - reach, self.cells_per_unit),
            cell_of(centre + reach, self.cells_per_unit),
        );
        let (cells, len) = ((high - low).cast::<f32>(), self.points.len() as u32);
        let is_exhaustive = ((cells[1] + 1.0) * (cells[2] + 1.0)).max(cells[0] + 2.0) > len as f32;
        let is_valid = radius >= T::ZERO;
        let (y, z) =
            if is_exhaustive | !is_valid { (high[1], high[2]) } else { (high[1], low[2] - 1) };
        Neighbors {
            grid: self,
            centre,
            radius,
            low,
            high,
            y,
            z,
            next: 0,
            left: if is_exhaustive & is_valid { len } else { 0 },
            is_exhaustive,
            found: Batch::new(),
        }
    }

    /// The index of point `k` in the grid's own order. Threads that take the points in this order
    /// search alike, which is quicker.
    pub fn point_index(&self, k: usize) -> usize {
        self.indices[k] as usize
    }
}

#[func]
impl<T: Float> Neighbors<'_, T> {
    fn has_rows_left(&self) -> bool {
        (self.y != self.high[1]) | (self.z != self.high[2])
    }

    fn start_row(&mut self) {
        let (grid, buckets) = (self.grid, self.grid.starts.len() as u32 - 1);
        (self.y, self.z) =
            if self.y == self.high[1] { (self.low[1], self.z + 1) } else { (self.y + 1, self.z) };
        let (first, last) = (
            bucket_of([self.low[0], self.y, self.z], buckets),
            bucket_of([self.high[0], self.y, self.z], buckets),
        );
        let wrap = if last < first { grid.points.len() as u32 } else { 0 };
        self.next = grid.starts[first as usize];
        self.left = grid.starts[(last + 1) as usize] + wrap - self.next;
    }

    fn try_point(&mut self) {
        let k = if self.next == self.grid.points.len() as u32 { 0 } else { self.next };
        (self.next, self.left) = (k + 1, self.left - 1);
        let point = self.grid.points[k as usize];
        let cell = cell_of(point, self.grid.cells_per_unit);
        let is_in_row = self.is_exhaustive | ((cell[1] == self.y) & (cell[2] == self.z));
        if is_in_row & (point.distance_squared(self.centre) <= self.radius * self.radius) {
            self.found.push(k);
        }
    }
}

#[func]
impl<T: Float> Iterator for Neighbors<'_, T> {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        if self.found.is_empty() {
            while ((self.left > 0) | self.has_rows_left()) & self.found.has_room() {
                if self.left == 0 {
                    self.start_row();
                }
                while (self.left > 0) & self.found.has_room() {
                    self.try_point();
                }
            }
        }
        let k = self.found.pop()?;
        Some(self.grid.point_index(k as usize))
    }
}
