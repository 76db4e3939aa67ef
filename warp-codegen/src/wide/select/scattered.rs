//! Transfers in which each lane has an address of its own.
//!
//! A load takes a *row* of 16 bytes from each lane and transposes the rows, which beats the gather
//! instructions. It may read past its element, which the run time pads every buffer for. A write
//! lays its values out in the frame, and moves them lane after lane, in *pieces* of adjacent leaves.

use regalloc2::VReg;

use super::dense::Layout;
use super::{Held, Int, Parts, Selector, Src, lane_bytes};
use crate::ir::{Prim, Scalar};
use crate::simd::{Expr, Field, Place, Reg, RegType, Transfer, Write};
use crate::wide::machine::{Arg, Mem, View};
use crate::wide::opcodes;

const ROW: usize = 16;

#[derive(Clone, Copy)]
enum Addresses {
    /// The first, and the distance in bytes to the next.
    Spaced(Mem, i64),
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
                    return Addresses::Spaced(self.element_at(base, first, size), distance);
                }
                (Scalar::U64, self.ramp(first, stride))
            }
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

    fn address(&mut self, addresses: Addresses, lane: Int) -> Mem {
        match (addresses, lane) {
            (Addresses::Spaced(first, distance), Int::Const(lane)) => first.plus(lane * distance),
            (Addresses::Spaced(..), Int::Reg(_)) => unreachable!("a masked transfer is listed"),
            (Addresses::Listed { base, size, column, ty }, _) => {
                let at = self.lane_of(column, lane, ty.bytes());
                let index = self.load_int(ty, at);
                self.element_at(base, index, size)
            }
        }
    }

    /// For one part's worth of lanes from `first` on, a vector for each lane of `ty` in the row that
    /// starts at `offset`.
    fn load_rows(
        &mut self,
        addresses: Addresses,
        ty: Scalar,
        first: usize,
        offset: usize,
    ) -> smallvec::SmallVec<[Src; 4]> {
        let count = ROW / lane_bytes(ty);
        let rows = (0..count).map(|row| {
            let at = |this: &mut Self, block: usize| {
                this.address(addresses, Int::Const((first + block * count + row) as i64))
                    .plus(offset)
            };
            let low = at(self, 0);
            (1..self.isa.bytes() / ROW).fold(self.load_low(ROW, low), |sum, block| {
                let args =
                    [self.used(sum, View::Full), Arg::Mem(at(self, block)), Arg::Imm(block as i64)];
                self.vector_op(opcodes::INSERT_BLOCK, View::Full, &args)
            })
        });
        let rows: Parts = rows.collect();
        self.transposed(ty, &rows)
    }

    pub(super) fn gather(&mut self, transfer: &Transfer) {
        let (addresses, fields) = (self.addresses(transfer), self.program.fields(transfer));
        let mut rest = &fields[..];
        while let [first, ..] = rest {
            let lane = lane_bytes(first.ty);
            let shares_row = |field: &&Field| {
                let within = field.offset - first.offset;
                lane_bytes(field.ty) == lane
                    && within < ROW
                    && within % lane + field.ty.bytes() <= lane
            };
            let (row, later) = rest.split_at(rest.iter().take_while(shares_row).count());
            let starts = (0..self.program.lanes).step_by(self.isa.bytes() / lane);
            let columns: Vec<_> = starts
                .map(|start| self.load_rows(addresses, first.ty, start, first.offset))
                .collect();
            for field in row {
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
            let element = this.address(addresses, lane);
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
