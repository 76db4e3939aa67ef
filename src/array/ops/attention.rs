//! Attention whose memory is linear in the length of the sequences.
//!
//! The weights of all queries on all keys are never held at once. They are made for one *tile* of
//! queries at a time, used and dropped, and going backward they are made again.

use std::ops::Range;

use wp_runtime::{Error, Result};

use super::matmul::Product;
use super::network::Softmax;
use crate::array::slice::around;
use crate::{Array, Float, Operation, kernel, launch, s, tid3};

/// How many queries a tile has.
const TILE: usize = 128;
/// A tile takes as many sequences as keep its weights within this, so that they stay in the cache.
const TILE_WEIGHTS: usize = 1 << 19;

/// Its inputs are `[sequences, length, depth]`.
#[derive(Clone, Copy)]
struct Attention {
    is_causal: bool,
}

#[kernel]
fn hide_later<T: Float>(scores: &Array<T>, first: usize, out: &mut Array<T>) {
    let ([_, query, key], score) = (tid3(), scores[tid3()]);
    out[tid3()] = if key > first + query { -T::INFINITY } else { score };
}

/// Some queries of some sequences, and the keys that they can see.
struct Tile {
    sequences: Range<usize>,
    queries: Range<usize>,
    keys: usize,
}

impl Tile {
    fn of_queries<T: Float>(&self, array: &Array<T>) -> Result<Array<T>> {
        array.slice(s![self.sequences.clone(), self.queries.clone()])
    }

    fn of_keys<T: Float>(&self, array: &Array<T>) -> Result<Array<T>> {
        array.slice(s![self.sequences.clone(), ..self.keys])
    }
}

impl Attention {
    fn tiles<T: Float>(self, q: &Array<T>, k: &Array<T>) -> impl Iterator<Item = Tile> {
        let (count, length, keys) = (q.dim(0), q.dim(1), k.dim(1));
        let together = (TILE_WEIGHTS / (TILE.min(length) * keys).max(1)).max(1);
        (0..count).step_by(together).flat_map(move |first| {
            (0..length).step_by(TILE).map(move |start| {
                let queries = start..length.min(start + TILE);
                Tile {
                    sequences: first..count.min(first + together),
                    keys: if self.is_causal { keys.min(queries.end) } else { keys },
                    queries,
                }
            })
        })
    }

    fn weights<T: Float>(self, tile: &Tile, q: &Array<T>, k: &Array<T>) -> Result<Array<T>> {
        let mut scores = tile.of_queries(q)?.matmul(&tile.of_keys(k)?.swap_axes(1, 2)?)?;
        if self.is_causal {
            scores = Array::computed(scores.shape(), scores.device(), |out| {
                launch(scores.shape(), hide_later(&scores, tile.queries.start, out))
            })?;
        }
        scores.softmax(-1)
    }

    /// The array like `q` with `depth` columns whose tiles `part` gives.
    fn by_tiles<T: Float>(
        self,
        [q, k]: [&Array<T>; 2],
        depth: usize,
        mut part: impl FnMut(&Tile) -> Result<Array<T>>,
    ) -> Result<Array<T>> {
        Array::computed([q.dim(0), q.dim(1), depth], q.device(), |out| {
            self.tiles(q, k).try_for_each(|tile| {
                out.assign(s![tile.sequences.clone(), tile.queries.clone()], part(&tile)?)
            })
        })
    }
}

/// A tile's weights as [`Softmax`] takes them.
fn lines<T: Float>(weights: &Array<T>) -> Result<Array<T>> {
    weights.reshape([weights.dim(0) * weights.dim(1), weights.dim(2), 1])
}

impl<T: Float> Operation<T> for Attention {
    const NAME: &'static str = "attention";
    const IS_PURE: bool = true;
    const HAS_SECOND_DERIVATIVE: bool = true;

    fn forward(&self, inputs: &[&Array<T>], saved: &mut Vec<Array<T>>) -> Result<Array<T>> {
        let &[q, k, v] = inputs else { unreachable!("it has three inputs") };
        saved.extend([q, k, v].map(Array::clone));
        self.by_tiles([q, k], v.dim(2), |tile| self.weights(tile, q, k)?.matmul(&tile.of_keys(v)?))
    }

    fn backward(
        &self,
        saved: &[Array<T>],
        seed: &Array<T>,
        _: &[bool],
    ) -> Result<Vec<Option<Array<T>>>> {
        let [q, k, v] = saved else { unreachable!("it saved its inputs") };
        let (mut of_k, mut of_v) = (k.zeros_like()?, v.zeros_like()?);
        let of_q = self.by_tiles([q, k], q.dim(2), |tile| {
            let (weights, seed) = (self.weights(tile, q, k)?, tile.of_queries(seed)?);
            let of_weights = Product::Absorbing.of(&seed, &tile.of_keys(v)?.swap_axes(1, 2)?)?;
            let of_scores = Softmax::<false>::gradient(&lines(&weights)?, &lines(&of_weights)?)?
                .into_shape(weights.shape())?;
            for (sum, left, right) in
                [(&mut of_v, &weights, &seed), (&mut of_k, &of_scores, &tile.of_queries(q)?)]
            {
                let added = tile
                    .of_keys(sum)?
                    .add(Product::Absorbing.of(&left.swap_axes(1, 2)?, right)?)?;
                sum.assign(s![tile.sequences.clone(), ..tile.keys], added)?;
            }
            Product::Absorbing.of(&of_scores, &tile.of_keys(k)?)
        })?;
        Ok(vec![Some(of_q), Some(of_k), Some(of_v)])
    }

    fn tangent(
        &self,
        inputs: &[&Array<T>],
        _: &Array<T>,
        tangents: &[Option<Array<T>>],
    ) -> Result<Array<T>> {
        let &[q, k, v] = inputs else { unreachable!("it has three inputs") };
        let [dq, dk, dv] =
            [0, 1, 2].map(|n| tangents[n].clone().map_or_else(|| inputs[n].zeros_like(), Ok));
        let (dq, dk, dv) = (dq?, dk?, dv?);
        self.by_tiles([q, k], v.dim(2), |tile| {
            let times = |a: &Array<T>, b: Array<T>| Product::Absorbing.apply(&[a, &b]);
            let scores = |q, k| times(&tile.of_queries(q)?, tile.of_keys(k)?.swap_axes(1, 2)?);
            let (weights, moved) =
                (self.weights(tile, q, k)?, (scores(&dq, k)? + scores(q, &dk)?)?);
            let moved =
                Softmax::<false>.tangent(&[], &lines(&weights)?, &[Some(lines(&moved)?)])?;
            times(&moved.reshape(weights.shape())?, tile.of_keys(v)?)?
                + times(&weights, tile.of_keys(&dv)?)?
        })
    }
}

impl Attention {
    fn of<T: Float>(self, q: &Array<T>, k: &Array<T>, v: &Array<T>) -> Result<Array<T>> {
        if super::is_half::<T>() {
            return self.of::<f32>(&q.cast()?, &k.cast()?, &v.cast()?)?.cast();
        }
        let shapes = [q, k, v].map(Array::shape);
        let [
            [batch @ .., length, depth],
            [k_batch @ .., keys, k_depth],
            [v_batch @ .., values, width],
        ] = shapes
        else {
            return Err(Error::shape(
                "attention",
                format!("shapes {shapes:?} do not all have two axes or more"),
            ));
        };
        if [batch; 2] != [k_batch, v_batch] || depth != k_depth || keys != values {
            return Err(Error::shape(
                "attention",
                format!("shapes {shapes:?} are not [.., n, d], [.., m, d] and [.., m, e]"),
            ));
        }
        let flat =
            |array: &Array<T>| array.reshape(around(array.shape(), batch.len()..batch.len() + 1));
        let scaled = q.mul(T::from_f64((*depth.max(&1) as f64).sqrt().recip()))?;
        let (q, k, v) = (flat(&scaled)?, flat(k)?, flat(v)?);
        let mut tiles = self.tiles(&q, &k);
        match (tiles.next(), tiles.next()) {
            // The weights of one tile are small enough for a tape to keep.
            (Some(tile), None) => self.weights(&tile, &q, &k)?.matmul(&tile.of_keys(&v)?),
            _ => self.apply(&[&q, &k, &v]),
        }?
        .into_shape(&[batch, &[*length, *width]].concat()[..])
    }
}

/// `softmax(q kᵀ / √d) v`, for queries `[.., n, d]`, keys `[.., m, d]` and values `[.., m, e]`. As in
/// flash attention, its memory is linear in `n` and `m`, forward and backward.
#[doc(alias = "flash_attention", alias = "scaled_dot_product_attention")]
pub fn attention<T: Float>(q: &Array<T>, k: &Array<T>, v: &Array<T>) -> Result<Array<T>> {
    Attention { is_causal: false }.of(q, k, v)
}

/// The same, where query `i` sees only the keys up to `i`.
pub fn causal_attention<T: Float>(q: &Array<T>, k: &Array<T>, v: &Array<T>) -> Result<Array<T>> {
    Attention { is_causal: true }.of(q, k, v)
}
