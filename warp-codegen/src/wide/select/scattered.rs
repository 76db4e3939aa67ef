//! Transfers in which each lane has an address of its own.
//!
//! A load takes a *row* of 16 bytes from each lane, or with AVX-512 up to four at once, and transposes
//! the rows, which beats the gather instructions. It may read past its element, which the run time
//! pads every buffer for. A write lays its values out in the frame, and moves them lane after lane, in
//! *pieces* of adjacent leaves.

use iced_x86::Code::Lea_r64_m;
use regalloc2::VReg;

use super::dense::Layout;
use super::{Held, Int, Parts, Selector, Src, lane_bytes};
use crate::cpu::READ_AHEAD;
use crate::ir::{Prim, Scalar};
use crate::simd::{Expr, Field, Place, Reg, RegType, Transfer, Write};
use crate::wide::machine::{Arg, Mem, View};
use crate::wide::{Isa, opcodes};

const ROW: usize = 16;

enum Addresses {
    /// That of each lane.
    Spaced(Vec<Mem>),
    /// A column of indices into the array at `base`.
    Listed { base: VReg, size: usize, column: Mem, ty: Scalar },
}

/// Leaves that are written by one instruction.
struct Piece {
    offset: usize,
    bytes: usize,
    ty: Scalar,
    /// The values, one lane after another.
    image: Mem,
}

/// Splits `rest` into pieces.
fn adjacent(mut rest: &[Field]) -> impl Iterator<Item = &[Field]> {
    std::iter::from_fn(move || {
        let &Field { ty, offset, .. } = rest.first()?;
        let continues = |&(k, field): &(usize, &Field)| {
            field.ty == ty && field.offset == offset + k * ty.bytes()
        };
        let room = if ty.bytes() < 4 { 1 } else { ROW / ty.bytes() };
        rest.split_off(
            ..1 << rest.iter().take(room).enumerate().take_while(continues).count().ilog2(),
        )
    })
}

impl Selector<'_> {
    pub(super) fn array(&self, transfer: &Transfer) -> VReg {
        self.arrays[transfer.array.as_u32() as usize]
    }

    /// The indices in as few bits as they came from. Those that are used have been checked, so none
    /// is negative.
    fn indices(&mut self, index: Reg) -> (Scalar, Parts) {
        match self.exprs[index] {
            Some(Expr::Prim(Prim::Cast(_), from))
                if matches!(self.scalar_of(from[0]), Scalar::I32 | Scalar::U32) =>
            {
                (Scalar::U32, self.parts(from[0]))
            }
            _ => (Scalar::U64, self.parts(index)),
        }
    }

    /// An idle lane gets the first element, which exists because some lane is running.
    fn addresses(&mut self, transfer: &Transfer) -> Addresses {
        let (base, size) = (self.array(transfer), self.program.element_size(transfer));
        let (ty, mut indices) = match transfer.place {
            Place::Each(index) => self.indices(index),
            Place::Run { first, stride } => {
                let distance = stride * size as i64;
                if transfer.mask.is_none() && distance.unsigned_abs() < 1 << 22 {
                    let first = self.general(self.int(first));
                    let first = self.element_at(base, first, size);
                    return Addresses::Spaced(
                        (0..self.program.lanes as i64)
                            .map(|lane| first.plus(lane * distance))
                            .collect(),
                    );
                }
                (Scalar::U64, self.ramp(first, stride))
            }
            Place::Spaced { first, stride } => return self.spaced(transfer, first, stride),
            Place::One(_) => unreachable!("it has no lanes"),
        };
        if let Some(mask) = transfer.mask {
            let operands = [self.mask_for(mask, ty), indices];
            indices = self.zip(&operands, |this, part| this.keep(ty, part[0], part[1]));
        }
        let column = self.exchange(self.program.lanes * ty.bytes());
        self.store_column(RegType { scalar: ty, varying: true }, column, &Held::Parts(indices));
        Addresses::Listed { base, size, column, ty }
    }

    /// Four lanes share a base register, and reach their elements by multiples of the step.
    fn spaced(&mut self, transfer: &Transfer, first: Reg, stride: Reg) -> Addresses {
        let (first, size) =
            (self.one_element(transfer, first), self.program.element_size(transfer));
        let step =
            self.int_prim(Prim::Mul, Scalar::U64, &[self.int(stride), Int::Const(size as i64)]);
        let triple = self.general_op(Lea_r64_m, &[Arg::Mem(Mem::at(step).indexed(step, 2))]);
        let (mut next, mut lanes) = (first, Vec::new());
        while lanes.len() < self.program.lanes {
            let base = Mem::at(self.general_op(Lea_r64_m, &[Arg::Mem(next)]));
            lanes.extend([
                base,
                base.indexed(step, 1),
                base.indexed(step, 2),
                base.indexed(triple, 1),
            ]);
            next = base.indexed(step, 4);
        }
        Addresses::Spaced(lanes)
    }

    /// The item of `lane`, among items of `bytes` that start at `start`.
    fn lane_of(&mut self, start: Mem, lane: Int, bytes: usize) -> Mem {
        match lane {
            Int::Const(lane) => start.plus(lane * bytes as i64),
            Int::Reg(lane) if bytes <= 8 => start.indexed(lane, bytes),
            Int::Reg(_) => start.indexed(
                self.int_prim(Prim::Mul, Scalar::U64, &[lane, Int::Const(bytes as i64)]),
                1,
            ),
        }
    }

    fn address(&mut self, addresses: &Addresses, lane: Int) -> Mem {
        match (addresses, lane) {
            (Addresses::Spaced(lanes), Int::Const(lane)) => lanes[lane as usize],
            (Addresses::Spaced(..), Int::Reg(_)) => unreachable!("a masked transfer is listed"),
            (&Addresses::Listed { base, size, column, ty }, _) => {
                let at = self.lane_of(column, lane, ty.bytes());
                let index = self.load_int(ty, at);
                self.element_at(base, index, size)
            }
        }
    }

    /// A vector of the `bytes` that lie at each of `places`, side by side.
    fn joined(&mut self, bytes: usize, places: &[Mem]) -> Src {
        let (low, insert) = match bytes {
            ROW => (self.load_low(ROW, places[0]), opcodes::INSERT_BLOCK),
            _ => (
                self.vector_op(opcodes::LOAD_HALF, View::Half, &[Arg::Mem(places[0])]),
                opcodes::INSERT_HALF,
            ),
        };
        places.iter().enumerate().skip(1).fold(low, |sum, (k, &at)| {
            let args = [self.used(sum, View::Full), Arg::Mem(at), Arg::Imm(k as i64)];
            self.vector_op(insert, View::Full, &args)
        })
    }

    /// For each of `count` consecutive rows, a vector with that row from each of `places`.
    fn load_rows(&mut self, places: &[Mem], count: usize) -> Parts {
        // The even blocks of two vectors, and the odd ones.
        let unzip = |this: &mut Self, a: Src, b: Src| {
            let a = this.used(a, View::Full);
            [0x88, 0xdd].map(|blocks| {
                this.vector_op(
                    opcodes::SHUFFLE_BLOCKS,
                    View::Full,
                    &[a, b.any(View::Full), Arg::Imm(blocks)],
                )
            })
        };
        match count {
            1 => smallvec::from_elem(self.joined(ROW, places), 1),
            2 => {
                let [a, b] =
                    [&places[..2], &places[2..]].map(|places| self.joined(2 * ROW, places));
                unzip(self, a, b).into_iter().collect()
            }
            _ => {
                let [a, b, c, d] = [0, 1, 2, 3].map(|k| Src::Reg(self.loaded(Src::Mem(places[k]))));
                let (first, second) = (unzip(self, a, b), unzip(self, c, d));
                let [even, odd] = [0, 1].map(|k| unzip(self, first[k], second[k]));
                [even[0], odd[0], even[1], odd[1]].into_iter().collect()
            }
        }
    }

    /// For one part's worth of lanes from `first` on, a vector for each lane of `ty` in `rows` rows
    /// that start at `offset`.
    fn load_columns(
        &mut self,
        addresses: &Addresses,
        ty: Scalar,
        first: usize,
        [offset, rows]: [usize; 2],
    ) -> Vec<Src> {
        let count = ROW / lane_bytes(ty);
        let loaded: Vec<_> = (first..first + count)
            .map(|lane| {
                let lanes = (lane..).step_by(count).take(self.isa.bytes() / ROW);
                let places: Vec<_> = lanes
                    .map(|lane| self.address(addresses, Int::Const(lane as i64)).plus(offset))
                    .collect();
                self.load_rows(&places, rows)
            })
            .collect();
        (0..rows)
            .flat_map(|row| {
                self.transposed(ty, &loaded.iter().map(|rows| rows[row]).collect::<Parts>())
            })
            .collect()
    }

    pub(super) fn gather(&mut self, transfer: &Transfer) {
        let (addresses, fields) = (self.addresses(transfer), self.program.fields(transfer));
        let (mut rest, readable) = (&fields[..], self.program.element_size(transfer) + READ_AHEAD);
        while let [first, ..] = rest {
            let lane = lane_bytes(first.ty);
            let within_rows = |rows: usize| {
                let fits = |field: &&Field| {
                    let within = field.offset - first.offset;
                    lane_bytes(field.ty) == lane
                        && within < rows * ROW
                        && within % lane + field.ty.bytes() <= lane
                };
                rest.iter().take_while(fits).count()
            };
            let pays = |&rows: &usize| {
                self.isa == Isa::Avx512
                    && first.offset + rows * ROW <= readable
                    && within_rows(rows) > within_rows(rows / 2)
            };
            let rows = [4, 2].into_iter().find(pays).unwrap_or(1);
            let (taken, later) = rest.split_at(within_rows(rows));
            let starts = (0..self.program.lanes).step_by(self.isa.bytes() / lane);
            let columns: Vec<_> = starts
                .map(|start| self.load_columns(&addresses, first.ty, start, [first.offset, rows]))
                .collect();
            for field in taken {
                let within = field.offset - first.offset;
                let parts = columns.iter().map(|columns| {
                    let words = match 8 * (within % lane) as u32 {
                        0 => columns[within / lane],
                        bits => self.shift_lanes(
                            Prim::Shr,
                            Scalar::U32,
                            columns[within / lane],
                            Ok(bits),
                        ),
                    };
                    self.decoded(field.ty, words, true)
                });
                self.regs[field.reg] = Some(Held::Parts(parts.collect()));
            }
            rest = later;
        }
    }

    fn pieces(&mut self, transfer: &Transfer) -> Vec<Piece> {
        let (fields, mut pieces) = (self.program.fields(transfer), Vec::new());
        for piece in adjacent(&fields) {
            let (Field { ty, offset, .. }, count) = (piece[0], piece.len());
            let leaves: Vec<_> = piece.iter().map(|field| self.encoded(field)).collect();
            let (layout, vectors) =
                (Layout::of_lanes(ty, count, self.program.lanes), count * self.part_count(ty));
            let image = self.exchange(vectors * self.isa.bytes());
            for k in 0..vectors {
                let vector = self.interleaved(&layout, &leaves, k);
                self.store_vector(image.plus(k * self.isa.bytes()), vector);
            }
            pieces.push(Piece { offset, bytes: count * ty.bytes(), ty, image });
        }
        pieces
    }

    /// Stores or adds the low `bytes` of `value`, which has lanes of `ty`.
    fn put(&mut self, write: Write, ty: Scalar, bytes: usize, at: Mem, mut value: Src) {
        if write == Write::Add {
            let op = if ty.is_float() {
                opcodes::ADD_BLOCK_FLOAT.of(ty)
            } else {
                opcodes::ADD_BLOCK[ty.bytes().ilog2() as usize]
            };
            let old = self.load_low(bytes, at);
            let old = self.used(old, View::Block);
            value = self.vector_op(op, View::Block, &[old, value.any(View::Block)]);
        }
        self.store_low(bytes, at, value);
    }

    pub(super) fn scatter(&mut self, write: Write, transfer: &Transfer) {
        let (addresses, pieces) = (self.addresses(transfer), self.pieces(transfer));
        let write_lane = |this: &mut Self, lane: Int| {
            let element = this.address(&addresses, lane);
            for &Piece { offset, bytes, ty, image } in &pieces {
                let from = this.lane_of(image, lane, bytes.max(4));
                let value = this.load_low(bytes.max(4), from);
                this.put(write, ty, bytes, element.plus(offset), value);
            }
        };
        match transfer.mask.map(|mask| self.mask_bits(mask)) {
            Some(running) => {
                self.for_each_bit(running, |this, lane| write_lane(this, Int::Reg(lane)))
            }
            None => {
                (0..self.program.lanes as i64).for_each(|lane| write_lane(self, Int::Const(lane)))
            }
        }
    }

    fn one_element(&mut self, transfer: &Transfer, index: Reg) -> Mem {
        let index = self.general(self.int(index));
        self.element_at(self.array(transfer), index, self.program.element_size(transfer))
    }

    pub(super) fn load_one(&mut self, transfer: &Transfer, index: Reg) {
        let element = self.one_element(transfer, index);
        for Field { ty, offset, reg } in self.program.fields(transfer) {
            self.regs[reg] = Some(self.load_uniform(ty, element.plus(offset)));
        }
    }

    pub(super) fn write_one(&mut self, write: Write, transfer: &Transfer, index: Reg) {
        let element = self.one_element(transfer, index);
        let fields = self.program.fields(transfer);
        let pieces: Vec<_> = if write == Write::Add {
            adjacent(&fields).collect()
        } else {
            fields.chunks(1).collect()
        };
        for piece in pieces {
            let Field { ty, offset, .. } = piece[0];
            let columns: Vec<_> = piece.iter().map(|field| self.encoded(field)).collect();
            let value = if write == Write::Add {
                self.reduce(Prim::Add, ty, &columns)
            } else {
                columns[0][0]
            };
            self.put(write, ty, piece.len() * ty.bytes(), element.plus(offset), value);
        }
    }
}
