//! Moves 32-bit words between vectors. Each pattern here is one instruction from SSE2 on.

use cranelift_codegen::ir::{
    self, ConstantData, Endianness, InstBuilder, MemFlagsData, Type, types,
};

use super::statements::Translator;

const LOW_WORDS: [u8; 4] = [0, 4, 1, 5];
const HIGH_WORDS: [u8; 4] = [2, 6, 3, 7];
pub const LOW_HALVES: [u8; 4] = [0, 1, 4, 5];
pub const HIGH_HALVES: [u8; 4] = [2, 3, 6, 7];

impl Translator<'_> {
    /// The same bits as `ty`.
    pub fn reinterpret(&mut self, ty: Type, value: ir::Value) -> ir::Value {
        if self.builder.func.dfg.value_type(value) == ty {
            return value;
        }
        self.builder.ins().bitcast(
            ty,
            MemFlagsData::new().with_endianness(Endianness::Little),
            value,
        )
    }

    /// Picks four of the eight words of `pair`.
    pub fn shuffle(&mut self, ty: Type, pair: [ir::Value; 2], words: [u8; 4]) -> ir::Value {
        let bytes = words.iter().flat_map(|word| (0..4).map(move |byte| 4 * word + byte));
        let pattern = self.builder.func.dfg.immediates.push(ConstantData::from_iter(bytes));
        let [a, b] = pair.map(|value| self.reinterpret(types::I8X16, value));
        let picked = self.builder.ins().shuffle(a, b, pattern);
        self.reinterpret(ty, picked)
    }

    fn words(&mut self, pair: [ir::Value; 2], words: [u8; 4]) -> ir::Value {
        self.shuffle(types::I8X16, pair, words)
    }

    /// Transposes four vectors of four words, or two of two double words.
    pub fn transpose(&mut self, rows: &[ir::Value]) -> Vec<ir::Value> {
        let pairs = match *rows {
            [a, b, c, d] => [LOW_WORDS, HIGH_WORDS]
                .map(|w| [self.words([a, b], w), self.words([c, d], w)])
                .to_vec(),
            _ => vec![[rows[0], rows[1]]],
        };
        let halves = pairs.into_iter().flat_map(|pair| [(pair, LOW_HALVES), (pair, HIGH_HALVES)]);
        halves.map(|(pair, words)| self.words(pair, words)).collect()
    }

    /// From four consecutive elements of up to three words, one vector for each word.
    pub fn deinterleave(&mut self, memory: &[ir::Value]) -> Vec<ir::Value> {
        match *memory {
            [a, b] => vec![self.words([a, b], [0, 2, 4, 6]), self.words([a, b], [1, 3, 5, 7])],
            [a, b, c] => {
                let (xy, yz) = (self.words([b, c], [2, 3, 5, 6]), self.words([a, b], [1, 2, 4, 5]));
                let picks =
                    [([a, xy], [0, 3, 4, 6]), ([yz, xy], [0, 2, 5, 7]), ([yz, c], [1, 3, 4, 7])];
                picks.map(|(pair, words)| self.words(pair, words)).to_vec()
            }
            _ => memory.to_vec(),
        }
    }

    /// The inverse of [`Self::deinterleave`].
    pub fn interleave(&mut self, fields: &[ir::Value]) -> Vec<ir::Value> {
        match *fields {
            [x, y] => vec![self.words([x, y], LOW_WORDS), self.words([x, y], HIGH_WORDS)],
            [x, y, z] => {
                let patterns = [[0, 2, 4, 6], [0, 2, 5, 7], [1, 3, 5, 7]];
                let mut round = |pairs: [[ir::Value; 2]; 3]| {
                    [0, 1, 2].map(|k| self.words(pairs[k], patterns[k]))
                };
                let [xy, zx, yz] = round([[x, y], [z, x], [y, z]]);
                round([[xy, zx], [yz, xy], [zx, yz]]).to_vec()
            }
            _ => fields.to_vec(),
        }
    }
}
