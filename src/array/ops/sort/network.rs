//! A bitonic sorting network. Its comparisons do not depend on the data, so threads never diverge.
//!
//! *Level* `k` turns pairs of sorted runs into runs of `2^k` keys. Its *stages* compare the keys whose
//! positions differ only in bit `k - 1`, then `k - 2`, down to bit 0. Every other run
//! must come out descending, so its keys are inverted and all comparisons ascend. A thread holds a *hand*
//! of 16 keys, so one *pass* through memory does the stages of four bits.
//!
//! Keys lie in `[tile, position, lane]`: a *column* for each line, and 16 columns to a tile. When lines
//! are too few to fill the tiles, each is split into *parts* in neighbouring columns.

use wp_runtime::Result;

use crate::array::ops::keys::Key;
use crate::{Array, Scalar, Value, func, kernel, launch, tid, tid3};

const HAND_BITS: usize = 4;
const HAND: usize = 1 << HAND_BITS;
/// On the CPU a thread takes a *block* of this many bits through pass after pass, in the cache.
const BLOCK_BITS: usize = 12;
/// A shorter part would cost more in launches than it saves.
const LEAST_PART_BITS: usize = 8;

/// Orders each key whose position lacks `bit` with the one whose position is that, xor `flipped`.
#[func]
fn compare<K: Key>(hand: &mut [K; HAND], bit: usize, flipped: usize) {
    for k in 0..HAND {
        if k & bit == 0 {
            (hand[k], hand[k ^ flipped]) = hand[k].in_order(hand[k ^ flipped]);
        }
    }
}

/// Does the stage of each bit that is set in `stages`.
#[func]
fn merge<K: Key>(hand: &mut [K; HAND], stages: usize) {
    for bit in [8, 4, 2, 1] {
        if stages & bit != 0 {
            compare(hand, bit, bit);
        }
    }
}

#[func]
fn sorted<K: Key>(mut hand: [K; HAND]) -> [K; HAND] {
    for bit in [1, 2, 4, 8] {
        compare(&mut hand, bit, 2 * bit - 1);
        merge(&mut hand, bit - 1);
    }
    hand
}

/// A column has `2^bits` keys, and a line has `2^part_bits` columns.
#[derive(Clone, Copy, Value)]
struct Columns {
    bits: usize,
    part_bits: usize,
}

#[func]
impl Columns {
    /// The line that a column holds, and the position in it of the column's first key.
    fn start<const SPLIT: bool>(self, tile: usize, lane: usize) -> (usize, usize) {
        let (column, part_bits) = (tile * HAND + lane, if SPLIT { self.part_bits } else { 0 });
        (column >> part_bits, (column & ((1 << part_bits) - 1)) << self.bits)
    }
}

/// All ones if the key at `position` is inverted in `level`.
#[func]
fn inversion(position: usize, level: usize) -> i32 {
    -(((position >> level) & 1) as i32)
}

/// The stages of a level from below bit `top` down to a multiple of four.
#[derive(Clone, Copy, Value)]
struct Pass {
    level: usize,
    top: usize,
}

#[func]
impl Pass {
    fn bottom(self) -> usize {
        (self.top - 1) & !(HAND_BITS - 1)
    }

    fn next(self) -> Self {
        let (level, top) = (self.level + 1, self.bottom());
        if top == 0 { Self { level, top: level } } else { Self { level: self.level, top } }
    }
}

/// The keys of `x`, which is `[len, lines]`, from `first` on.
#[func]
fn dealt<T: Scalar, K: Key>(x: &Array<T>, first: usize, line: usize) -> [K; HAND] {
    std::array::from_fn(|k: usize| {
        if first + k < x.dim(0) { K::of(x[[first + k, line]], first + k) } else { K::PADDING }
    })
}

#[kernel]
fn sort_short<T: Scalar, K: Key, U: Scalar>(x: &Array<T>, out: &mut Array<U>) {
    let hand = sorted(dealt::<T, K>(x, 0, tid()));
    for (k, key) in hand.into_iter().enumerate() {
        if k < out.dim(0) {
            out[[k, tid()]] = key.result::<U>();
        }
    }
}

#[kernel]
fn deal<const SPLIT: bool, T: Scalar, K: Key>(x: &Array<T>, columns: Columns, keys: &mut Array<K>) {
    let [tile, number, lane] = tid3();
    let (line, start) = columns.start::<SPLIT>(tile, lane);
    let first = start + number * HAND;
    let hand = if line < x.dim(1) { dealt::<T, K>(x, first, line) } else { [K::PADDING; HAND] };
    let mask = inversion(first, HAND_BITS);
    let hand = sorted(hand.map(|key: K| key.inverted(mask)));
    for (k, key) in hand.into_iter().enumerate() {
        keys[[tile, number * HAND + k, lane]] =
            key.inverted(mask ^ inversion(first, HAND_BITS + 1));
    }
}

/// Each thread takes some `hands` through some `passes`, and these touch no other thread's keys.
#[kernel]
fn pass_through<K: Key>(
    columns: Columns,
    first: Pass,
    [passes, hands]: [usize; 2],
    keys: &mut Array<K>,
) {
    let ([tile, block, lane], mut pass) = (tid3(), first);
    let start = columns.start::<true>(tile, lane).1;
    for _ in 0..passes {
        let shift = pass.bottom().min(columns.bits - HAND_BITS);
        let stages = ((1 << pass.top) - (1 << pass.bottom())) >> shift;
        for number in block * hands..(block + 1) * hands {
            let low = (number >> shift << (shift + HAND_BITS)) | (number & ((1 << shift) - 1));
            let mut hand: [K; HAND] =
                std::array::from_fn(|k: usize| keys[[tile, low + (k << shift), lane]]);
            merge(&mut hand, stages);
            if pass.bottom() == 0 {
                let mask =
                    inversion(start + low, pass.level) ^ inversion(start + low, pass.level + 1);
                hand = hand.map(|key: K| key.inverted(mask));
            }
            for (k, key) in hand.into_iter().enumerate() {
                keys[[tile, low + (k << shift), lane]] = key;
            }
        }
        pass = pass.next();
    }
}

/// The stages between the parts of a line.
#[kernel]
fn pass_across<K: Key>(stages: usize, keys: &mut Array<K>) {
    let [tile, _, position] = tid3();
    let mut hand: [K; HAND] = std::array::from_fn(|lane: usize| keys[[tile, position, lane]]);
    merge(&mut hand, stages);
    for (lane, key) in hand.into_iter().enumerate() {
        keys[[tile, position, lane]] = key;
    }
}

#[kernel]
fn collect<const SPLIT: bool, K: Key, U: Scalar>(
    keys: &Array<K>,
    columns: Columns,
    out: &mut Array<U>,
) {
    let [tile, position, lane] = tid3();
    let ((line, start), result) = (columns.start::<SPLIT>(tile, lane), keys[tid3()].result::<U>());
    if (line < out.dim(1)) & (start + position < out.dim(0)) {
        out[[start + position, line]] = result;
    }
}

impl Columns {
    /// Splits lines until at most a fifth of the lanes are idle.
    fn of(len: usize, lines: usize) -> Self {
        let bits = len.next_power_of_two().ilog2() as usize;
        let most = bits.saturating_sub(LEAST_PART_BITS).min(HAND_BITS);
        let fills = |&k: &usize| (lines << k).next_multiple_of(HAND) * 4 <= (lines << k) * 5;
        let part_bits = (0..most).find(fills).unwrap_or(most);
        Self { bits: bits - part_bits, part_bits }
    }

    /// Does the levels that follow those of one hand.
    fn merge<K: Key>(self, keys: &mut Array<K>) -> Result<()> {
        let block_bits =
            if keys.device().is_host() { BLOCK_BITS.min(self.bits) } else { HAND_BITS };
        let (tiles, hands, last) =
            (keys.dim(0), 1 << (block_bits - HAND_BITS), self.bits + self.part_bits);
        let mut pass = Pass { level: HAND_BITS + 1, top: HAND_BITS + 1 };
        while pass.level <= last {
            if pass.top > self.bits {
                launch(
                    [tiles, 1, 1 << self.bits],
                    pass_across((1 << (pass.top - self.bits)) - 1, keys),
                )?;
                pass.top = self.bits;
            }
            let later = std::iter::successors(Some(pass), |pass| Some(pass.next()));
            let passes = later
                .take_while(|pass| pass.top <= block_bits && pass.level <= last)
                .count()
                .max(1);
            launch(
                [tiles, 1 << (self.bits - block_bits), HAND],
                pass_through(self, pass, [passes, hands], keys),
            )?;
            pass = (0..passes).fold(pass, |pass, _| pass.next());
        }
        Ok(())
    }

    fn sort<const SPLIT: bool, T: Scalar, K: Key, U: Scalar>(
        self,
        x: &Array<T>,
        out: &mut Array<U>,
    ) -> Result<()> {
        let (tiles, depth) = ((x.dim(1) << self.part_bits).div_ceil(HAND), 1 << self.bits);
        let mut keys = Array::computed([tiles, depth, HAND], x.device(), |keys| {
            launch([tiles, depth / HAND, HAND], deal::<SPLIT, T, K>(x, self, keys))
        })?;
        self.merge(&mut keys)?;
        launch([tiles, depth.min(x.dim(0)), HAND], collect::<SPLIT, K, U>(&keys, self, out))
    }
}

/// Sorts each line of `x`, which is `[len, lines]`, by keys of type `K`, and fills `out` with their results.
pub fn sort<T: Scalar, K: Key, U: Scalar>(x: &Array<T>, out: &mut Array<U>) -> Result<()> {
    if x.dim(0) <= HAND || x.is_empty() {
        return launch(x.dim(1), sort_short::<T, K, U>(x, out));
    }
    match Columns::of(x.dim(0), x.dim(1)) {
        whole @ Columns { part_bits: 0, .. } => whole.sort::<false, T, K, U>(x, out),
        split => split.sort::<true, T, K, U>(x, out),
    }
}
