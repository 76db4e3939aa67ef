//! Transfers whose elements lie close together, and move as whole vectors.
//!
//! Memory is counted in *units* of at most 32 bits, each of which takes a word of a vector. With
//! `Vec3` elements and four words to a vector, the pitch is three units:
//!
//! ```text
//! memory   x0 y0 z0 x1 | y1 z1 x2 y2 | z2 x3 y3 z3
//! leaves   x0 x1 x2 x3 | y0 y1 y2 y3 | z0 z1 z2 z3
//! ```
//!
//! A store writes its own leaves in its own lanes and nothing else, because the units beside them
//! may be another thread's.

use iced_x86::Code::*;

use super::{Held, Int, Parts, Selector, Src, lane_bytes};
use crate::cpu::READ_AHEAD;
use crate::ir::{Prim, Scalar};
use crate::simd::{Field, Place, Transfer, Write};
use crate::wide::Isa;
use crate::wide::machine::{Arg, Mem, VECTOR, View};
use crate::wide::opcodes;

/// Each vector is put together from up to this many, so the cost grows as its square.
const MOST_SOURCES: usize = 4;

/// Where the leaves of each lane lie.
pub(super) struct Layout {
    unit: usize,
    /// How many units lie between neighbouring lanes.
    pitch: usize,
    is_reversed: bool,
    lanes: usize,
    /// The first unit of each leaf, and its type.
    leaves: Vec<(usize, Scalar)>,
}

/// A word among the parts of a leaf, and the lane that it belongs to.
struct Owner {
    leaf: usize,
    lane: usize,
    word: usize,
}

impl Layout {
    /// Leaves of one type side by side, in whole lanes.
    pub fn of_lanes(ty: Scalar, count: usize, lanes: usize) -> Self {
        let words = lane_bytes(ty) / 4;
        let leaves = (0..count).map(|k| (k * words, ty)).collect();
        Self { unit: 4, pitch: count * words, is_reversed: false, lanes, leaves }
    }

    fn mirrored(&self, lane: usize) -> usize {
        if self.is_reversed { self.lanes - 1 - lane } else { lane }
    }

    /// The unit that holds `word` of a leaf.
    fn unit_of(&self, leaf: usize, word: usize) -> usize {
        let (first, words) = (self.leaves[leaf].0, lane_bytes(self.leaves[leaf].1) / 4);
        self.mirrored(word / words) * self.pitch + first + word % words
    }

    fn owner(&self, unit: usize) -> Option<Owner> {
        let (lane, within) = (self.mirrored(unit / self.pitch), unit % self.pitch);
        self.leaves.iter().enumerate().find_map(|(leaf, &(first, ty))| {
            let (words, piece) = (lane_bytes(ty) / 4, within.checked_sub(first)?);
            (piece < words).then_some(Owner { leaf, lane, word: lane * words + piece })
        })
    }
}

impl Selector<'_> {
    /// The layout of a transfer and its lowest address, if it is dense.
    pub(super) fn dense(
        &mut self,
        transfer: &Transfer,
        write: Option<Write>,
    ) -> Option<(Layout, Mem)> {
        let Place::Run { first, stride } = transfer.place else { return None };
        let (fields, size) = (self.program.fields(transfer), self.program.element_size(transfer));
        let (ty, lanes) = (fields[0].ty, self.program.lanes);
        let (unit, distance) = (ty.bytes().min(4), stride.unsigned_abs() as usize * size);
        let fits = |field: &Field| {
            field.ty.bytes().min(4) == unit
                && field.offset.is_multiple_of(unit)
                && (write != Some(Write::Add) || field.ty == ty)
        };
        let is_close =
            (1..=MOST_SOURCES * ty.bytes()).contains(&distance) && distance - size <= READ_AHEAD;
        let is_solid = fields.iter().map(|field| field.ty.bytes()).sum::<usize>() == distance;
        let needs_mask = transfer.mask.is_some() || (write.is_some() && !is_solid);
        if !(is_close && size.is_multiple_of(unit) && fields.iter().all(fits))
            || (needs_mask && unit < 4 && self.isa == Isa::Avx2)
        {
            return None;
        }
        let leaves = fields.iter().map(|field| (field.offset / unit, field.ty)).collect();
        let first = self.general(self.int(first));
        let start = self.element_at(self.array(transfer), first, size);
        let start = if stride < 0 { start.plus(-((distance * (lanes - 1)) as i64)) } else { start };
        Some((
            Layout { unit, pitch: distance / unit, is_reversed: stride < 0, lanes, leaves },
            start,
        ))
    }

    /// For each vector of memory, the units that belong to the lanes of `running`, unless all do.
    fn unit_masks(&mut self, layout: &Layout, running: Option<Parts>) -> Vec<Option<Src>> {
        let words = self.isa.words();
        let (vectors, zero) = (0..layout.lanes * layout.pitch / words, self.bits(Scalar::U32, 0));
        let owner = |vector: usize, k: usize| layout.owner(vector * words + k);
        match running {
            Some(running) if layout.pitch == 1 && !layout.is_reversed => {
                running.into_iter().map(Some).collect()
            }
            Some(running) => {
                let running = self.map(&running, Self::mask_as_vector);
                let pick = |owner: Option<Owner>| {
                    Some(owner.map_or((zero, 0), |Owner { lane, .. }| {
                        (running[lane / words], lane % words)
                    }))
                };
                let mask = |vector| {
                    let units = self.permute(|k| pick(owner(vector, k)));
                    Some(self.vector_as_mask(units))
                };
                vectors.map(mask).collect()
            }
            None if (0..layout.pitch).all(|k| owner(0, k).is_some()) => {
                vectors.map(|_| None).collect()
            }
            None => vectors
                .map(|vector| Some(self.constant_mask(|k| owner(vector, k).is_some())))
                .collect(),
        }
    }

    /// Units outside `mask` are not read, so they may lie outside the array.
    fn load_units(&mut self, unit: usize, at: Mem, mask: Option<Src>) -> Src {
        let op = [opcodes::U8_TO_U32, opcodes::U16_TO_U32, opcodes::LOAD][unit.ilog2() as usize];
        let Some(mask) = mask.map(|mask| self.loaded(mask)) else {
            return self.unary(op, Src::Mem(at));
        };
        if self.isa == Isa::Avx512 {
            return self.vector_op(
                op,
                View::Full,
                &[Arg::Mem(at), Arg::Masked { mask, zeroes: true }],
            );
        }
        let args = [Arg::Use(mask, View::Full), Arg::Mem(at)];
        Src::Reg(self.code.define(VEX_Vmaskmovps_ymm_ymm_m256, VECTOR, View::Full, &args))
    }

    fn store_units(&mut self, unit: usize, at: Mem, mask: Option<Src>, units: Src) {
        let (mask, source) = (mask.map(|mask| self.loaded(mask)), self.used(units, View::Full));
        match (self.isa, mask) {
            (Isa::Avx512, _) => {
                let code =
                    [EVEX_Vpmovdb_xmmm128_k1z_zmm, EVEX_Vpmovdw_ymmm256_k1z_zmm, opcodes::STORE.1]
                        [unit.ilog2() as usize];
                let mask = mask.map(|mask| Arg::Masked { mask, zeroes: false });
                let args: Vec<_> = [Arg::Mem(at), source].into_iter().chain(mask).collect();
                self.code.push(code, &args);
            }
            (_, Some(mask)) => self.code.push(
                VEX_Vmaskmovps_m256_ymm_ymm,
                &[Arg::Mem(at), Arg::Use(mask, View::Full), source],
            ),
            _ if unit == 4 => self.store_vector(at, units),
            _ => {
                let packed = self.packed(if unit == 1 { Scalar::U8 } else { Scalar::U16 }, units);
                self.store_low(unit * self.isa.words(), at, packed);
            }
        }
    }

    pub(super) fn load_dense(&mut self, transfer: &Transfer, layout: &Layout, start: Mem) {
        let (words, running) = (self.isa.words(), transfer.mask.map(|mask| self.parts(mask)));
        let (is_masked, masks) = (running.is_some(), self.unit_masks(layout, running));
        let load = |(k, mask): (usize, Option<Src>)| {
            self.load_units(
                layout.unit,
                start.plus(k * words * layout.unit),
                mask.filter(|_| is_masked),
            )
        };
        let memory: Vec<_> = masks.into_iter().enumerate().map(load).collect();
        for (leaf, Field { ty, reg, .. }) in self.program.fields(transfer).into_iter().enumerate() {
            let parts = (0..self.part_count(ty)).map(|part| {
                let lanes = self.permute(|k| {
                    let unit = layout.unit_of(leaf, part * words + k);
                    Some((memory[unit / words], unit % words))
                });
                self.decoded(ty, lanes, ty.is_signed())
            });
            self.regs[reg] = Some(Held::Parts(parts.collect()));
        }
    }

    /// Lanes of `ty` from words whose low bits are as in memory. If not `has_garbage`, the other
    /// bits are already right.
    pub(super) fn decoded(&mut self, ty: Scalar, words: Src, has_garbage: bool) -> Src {
        let stored = if ty == Scalar::Bool { Scalar::U8 } else { ty };
        let lanes = if has_garbage { self.wrapped_lanes(stored, words) } else { words };
        if ty == Scalar::Bool { self.nonzero_lanes(lanes) } else { lanes }
    }

    /// The lanes of a field, with the bits that it has in memory.
    pub(super) fn encoded(&mut self, field: &Field) -> Parts {
        let parts = self.parts(field.reg);
        if field.ty == Scalar::Bool { self.cast(field.ty, Scalar::U8, &parts) } else { parts }
    }

    /// One vector of the memory that holds `leaves`, unless it holds none of them.
    pub(super) fn interleaved(&mut self, layout: &Layout, leaves: &[Parts], vector: usize) -> Src {
        let words = self.isa.words();
        self.permute(|k| {
            let Owner { leaf, word, .. } = layout.owner(vector * words + k)?;
            Some((leaves[leaf][word / words], word % words))
        })
    }

    pub(super) fn write_dense(
        &mut self,
        write: Write,
        transfer: &Transfer,
        layout: &Layout,
        start: Mem,
    ) {
        let leaves: Vec<_> =
            self.program.fields(transfer).iter().map(|field| self.encoded(field)).collect();
        let running = transfer.mask.map(|mask| self.parts(mask));
        let masks = self.unit_masks(layout, running);
        let step = self.isa.words() * layout.unit;
        let vectors: Vec<_> =
            (0..masks.len()).map(|k| self.interleaved(layout, &leaves, k)).collect();
        let store = |this: &mut Self| {
            for (k, (&mask, mut units)) in masks.iter().zip(vectors.iter().copied()).enumerate() {
                let at = start.plus(k * step);
                if write == Write::Add {
                    let old = this.load_units(layout.unit, at, mask);
                    units = this.lanewise(Prim::Add, layout.leaves[0].1, &[old, units]);
                }
                this.store_units(layout.unit, at, mask, units);
            }
        };
        let is_whole = layout.unit == 4 && masks.iter().all(Option::is_none);
        let Write::Stream(wanted) = write else { return store(self) };
        if !is_whole {
            return store(self);
        }
        // The instruction needs an aligned address.
        let address = Int::Reg(self.general_op(Lea_r64_m, &[Arg::Mem(start)]));
        let offset = self.int_prim(Prim::And, Scalar::U64, &[address, Int::Const(step as i64 - 1)]);
        let streams = self.compare_ints(Prim::Lt, Scalar::U64, Int::Reg(offset), self.int(wanted));

        self.fork(streams, None, |this, branch| {
            if branch == 1 {
                store(this);
            }
            for (k, &units) in vectors.iter().enumerate().filter(|_| branch == 0) {
                let units = this.used(units, View::Full);
                this.code
                    .push(opcodes::STREAM.code(this.isa), &[Arg::Mem(start.plus(k * step)), units]);
            }
            Some(Vec::new())
        });
    }
}
