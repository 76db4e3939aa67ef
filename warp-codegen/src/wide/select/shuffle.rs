//! Moves 32-bit *words* within and between vectors.

use iced_x86::Code::*;
use smallvec::SmallVec;

use super::{Parts, Selector, Src};
use crate::ir::{Prim, Scalar};
use crate::wide::Isa;
use crate::wide::machine::{Arg, VECTOR, View};
use crate::wide::opcodes;

/// A vector and a word in it, or `None` if any word will do.
pub(super) type Pick = Option<(Src, usize)>;

impl Selector<'_> {
    pub(super) fn high_half(&mut self, vector: Src) -> Src {
        let args = [self.used(vector, View::Full), Arg::Imm(1)];
        self.vector_op(opcodes::EXTRACT_HALF, View::Half, &args)
    }

    /// Word `from(k)` of `vector` in each word `k`.
    fn rearranged(&mut self, vector: Src, from: impl Fn(usize) -> Option<usize>) -> Src {
        if (0..self.isa.words()).all(|k| from(k).is_none_or(|word| word == k)) {
            return vector;
        }
        let indices = self.lanes_of(Scalar::U32, |k| from(k).unwrap_or(k) as u64);
        self.binary(opcodes::PERMUTE, indices, vector)
    }

    /// `other` in the words that are `taken`, and `base` in the rest.
    fn merged(&mut self, base: Src, other: Src, taken: impl Iterator<Item = usize>) -> Src {
        let args = [
            self.used(base, View::Full),
            other.any(View::Full),
            Arg::Imm(taken.map(|k| 1 << k).sum()),
        ];
        self.vector_op(opcodes::BLEND_BY, View::Full, &args)
    }

    /// A vector of the words that `pick` chooses, one at least.
    pub(super) fn permute(&mut self, pick: impl Fn(usize) -> Pick) -> Src {
        let picks: SmallVec<Pick, 16> = (0..self.isa.words()).map(pick).collect();
        let mut sources = SmallVec::<Src, 4>::new();
        for &(source, _) in picks.iter().flatten() {
            if !sources.contains(&source) {
                sources.push(source);
            }
        }
        let (&first, rest) = sources.split_first().expect("a word is picked");
        let word_of =
            |source: Src, k: usize| picks[k].filter(|pick| pick.0 == source).map(|pick| pick.1);
        let words = 0..picks.len();
        if self.isa == Isa::Avx512 && !rest.is_empty() {
            return rest.iter().enumerate().fold(first, |sum, (step, &source)| {
                let kept = |k| if step == 0 { word_of(first, k).unwrap_or(k) } else { k };
                let indices = self.lanes_of(Scalar::U32, |k| {
                    word_of(source, k).map_or(kept(k), |word| 16 + word) as u64
                });
                let (indices, sum) = (self.loaded(indices), self.used(sum, View::Full));
                Src::Reg(self.code.modify(
                    opcodes::PERMUTE_TWO.1,
                    indices,
                    &[sum, source.any(View::Full)],
                ))
            });
        }
        // Where no two sources give the same word, they can merge before they move.
        let clashes = |a: &(Src, usize)| picks.iter().flatten().any(|b| a.1 == b.1 && a.0 != b.0);
        if !picks.iter().flatten().any(clashes) {
            let merged = rest.iter().fold(first, |sum, &source| {
                let is_taken = |&word: &usize| picks.contains(&Some((source, word)));
                self.merged(sum, source, words.clone().filter(is_taken))
            });
            return self.rearranged(merged, |k| picks[k].map(|pick| pick.1));
        }
        let start = self.rearranged(first, |k| word_of(first, k));
        rest.iter().fold(start, |sum, &source| {
            let moved = self.rearranged(source, |k| word_of(source, k));
            self.merged(sum, moved, words.clone().filter(|&k| word_of(source, k).is_some()))
        })
    }

    /// The low halves of 64-bit lanes.
    pub(super) fn low_words(&mut self, parts: &[Src]) -> Parts {
        let words = self.isa.words();
        parts
            .chunks(2)
            .map(|pair| self.permute(|k| Some((pair[2 * k / words], 2 * k % words))))
            .collect()
    }

    /// The lanes of `ty`, which has 8 or 16 bits, side by side at the start of a vector.
    pub(super) fn packed(&mut self, ty: Scalar, lanes: Src) -> Src {
        if self.isa == Isa::Avx512 {
            let (code, view) = if ty.bytes() == 1 {
                (EVEX_Vpmovdb_xmmm128_k1z_zmm, View::Block)
            } else {
                (EVEX_Vpmovdw_ymmm256_k1z_zmm, View::Half)
            };
            let lanes = self.used(lanes, View::Full);
            return Src::Reg(self.code.define(code, VECTOR, view, &[lanes]));
        }
        let pack = |this: &mut Self, code, low, high: Src| {
            let low = this.used(low, View::Block);
            Src::Reg(this.code.define(code, VECTOR, View::Block, &[low, high.any(View::Block)]))
        };
        let lanes = self.wrapped_lanes(ty.unsigned(), lanes);
        let high = self.high_half(lanes);
        let halves = pack(self, VEX_Vpackusdw_xmm_xmm_xmmm128, lanes, high);
        if ty.bytes() == 1 {
            pack(self, VEX_Vpackuswb_xmm_xmm_xmmm128, halves, halves)
        } else {
            halves
        }
    }

    /// Transposes lanes of `ty` within each 16-byte block: 4 rows of 32 bits, or 2 of 64.
    pub(super) fn transposed(&mut self, ty: Scalar, rows: &[Src]) -> SmallVec<Src, 4> {
        let mut zip =
            |ty, a, b| [opcodes::ZIP_LOW, opcodes::ZIP_HIGH].map(|op| self.binary(op.of(ty), a, b));
        let &[a, b, c, d] = rows else { return zip(ty, rows[0], rows[1]).into_iter().collect() };
        let (upper, lower) = (zip(ty, a, b), zip(ty, c, d));
        (0..2).flat_map(|k| zip(Scalar::F64, upper[k], lower[k])).collect()
    }

    /// Combines the lanes of each of `columns`, by `Add` or `Max`, and leaves the results side by
    /// side at the start of a vector. They fit in 16 bytes, and their number is a power of two.
    pub(super) fn reduce(&mut self, prim: Prim, ty: Scalar, columns: &[Parts]) -> Src {
        let fold = |parts: &Parts| {
            parts[1..].iter().fold(parts[0], |a, &b| self.lanewise(prim, ty, &[a, b]))
        };
        let mut sums: Parts = columns.iter().map(fold).collect();
        // Each step halves the lanes that a column has in a block, to make room for another.
        let steps: &[_] =
            if ty.bytes() == 8 { &[Scalar::F64] } else { &[Scalar::F32, Scalar::F64] };
        for &unit in steps {
            let merge = |pair: &[Src]| {
                let halves = [opcodes::ZIP_LOW, opcodes::ZIP_HIGH]
                    .map(|op| self.binary(op.of(unit), pair[0], pair[pair.len() - 1]));
                self.lanewise(prim, ty, &halves)
            };
            sums = sums.chunks(2).map(merge).collect();
        }
        let (mut sum, mut distance) = (sums[0], self.isa.words() / 2);
        while distance >= 4 {
            let other = if distance == self.isa.words() / 2 {
                self.high_half(sum)
            } else {
                self.permute(|k| Some((sum, k ^ distance)))
            };
            (sum, distance) = (self.lanewise(prim, ty, &[sum, other]), distance / 2);
        }
        sum
    }
}
