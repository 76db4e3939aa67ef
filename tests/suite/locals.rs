//! Local arrays that are too large for registers.

use wp::prelude::*;
use wp::{launch, tid};

use crate::support::{agrees_with_rustc, has_right_gradient, points, zeros};

const SQUARES: [[u16; 50]; 40] = {
    let (mut table, mut k) = ([[0; 50]; 40], 0);
    while k < 2000 {
        table[k / 50][k % 50] = (k * k % 60_001) as u16;
        k += 1;
    }
    table
};

#[test]
fn a_constant_table_is_indexed_at_run_time() {
    agrees_with_rustc!(0..37, |x: usize| -> (u16, u16) {
        let mut sum = 0;
        for value in SQUARES[x] {
            sum ^= value;
        }
        (SQUARES[x][x * 7 % 50] + SQUARES[3][x], sum)
    });
}

#[derive(Clone, Copy, wp::Value)]
struct Stack {
    items: [(u8, Vec2i); 48],
    top: usize,
}

#[wp::func]
impl Stack {
    fn push(&mut self, tag: u8, value: Vec2i) {
        self.items[self.top] = (tag, value);
        self.top += 1;
    }

    fn peek(&self, below: usize) -> i32 {
        let (tag, value) = self.items[self.top - 1 - below];
        tag as i32 + value.y
    }
}

#[test]
fn a_struct_with_a_long_list_keeps_value_semantics() {
    agrees_with_rustc!(1..40, |x: usize| -> [i32; 3] {
        let mut stack = Stack { items: [(0, Vec2i::ONE); 48], top: 0 };
        for k in 0..x {
            stack.push(k as u8, Vec2i::new(1, (k * x) as i32));
        }
        let copy = stack;
        stack.items[x / 2].1.y += 1000;
        stack.push(3, Vec2i::splat(4));
        [stack.peek(x - x / 2), copy.peek(x - 1 - x / 2), stack.items[47].1.x + copy.top as i32]
    });
}

#[test]
fn a_table_that_is_overwritten_in_loops_has_its_gradient() {
    has_right_gradient!(points(), |x: [f64; 4]| {
        let mut table = [[0.5; 20]; 20];
        let size = if x[0] > 0.0 { 20 } else { 7 };
        for _ in 0..2 {
            for i in 1..size {
                for j in 1..size {
                    table[i][j] *= (table[i - 1][j] * x[i % 4] + table[i][j - 1] * x[j % 4]).cos();
                    table[j][0] += 0.01 * table[i][j];
                }
            }
        }
        table[size - 1][size - 1] + table[3][0]
    });
}

#[test]
fn a_larger_table_is_no_more_code() {
    #[wp::kernel]
    fn paths<const N: usize>(y: &mut Array<f64>) {
        let mut table = [[1.0; N]; N];
        for i in 1..N {
            for j in 1..N {
                table[i][j] = table[i - 1][j] + table[i][j - 1];
            }
        }
        y[tid()] = table[N - 1][tid()];
    }
    let mut y = zeros(3);
    let lines = [paths::<20>(&mut y).inspect(), paths::<200>(&mut y).inspect()]
        .map(|it| it.unwrap().ir().lines().filter(|line| !line.starts_with("  site")).count());
    assert!(lines[1] <= lines[0] && lines[0] < 100, "{lines:?}");
    launch(3, paths::<200>(&mut y)).unwrap();
    assert_eq!(y.to_vec().unwrap(), [1.0, 200.0, 20_100.0]);
}
