//! What a tape tracks, and what it refuses.

use wp::prelude::*;
use wp::{Gradients, launch, tid};

use crate::support::{array, assert_error, input, sum_and_gradient, zeros};

#[wp::kernel]
fn square(x: &mut Array<f64>) {
    x[tid()] *= x[tid()];
}

#[wp::kernel]
fn sum_of_squares(x: &Array<f64>, loss: &mut Array<f64>) {
    loss[0] += x[tid()] * x[tid()];
}

fn record_squares(tape: &mut Tape, x: &Array<f64>) -> wp::Result<Array<f64>> {
    let mut loss = zeros(1);
    tape.record(|| launch(x.len(), sum_of_squares(x, &mut loss))).map(|()| loss)
}

fn wrt(gradients: &Gradients, x: &Array<f64>) -> Vec<f64> {
    gradients.wrt(x).unwrap().to_vec().unwrap()
}

#[test]
fn backward_changes_nothing() {
    let (x, mut tape) = (input(&[1.0, 2.0]), Tape::new());
    let loss = record_squares(&mut tape, &x).unwrap();
    let (first, seed) = (tape.backward(&loss).unwrap(), array(&[10.0]));
    let second = tape.backward_with(&loss, &seed).unwrap();
    assert_eq!((wrt(&first, &x), wrt(&second, &x)), (vec![2.0, 4.0], vec![20.0, 40.0]));
    assert_eq!((loss.item().unwrap(), seed.item().unwrap()), (5.0, 10.0));
}

#[test]
fn the_gradient_is_taken_at_the_value_first_met() {
    let (mut x, mut loss, mut tape) = (input(&[1.0, 2.0]), zeros(1), Tape::new());
    tape.record(|| {
        launch(2, square(&mut x)).and_then(|()| launch(2, sum_of_squares(&x, &mut loss)))
    })
    .unwrap();
    x.copy_from_slice(&[7.0, 8.0]).unwrap();
    assert_eq!(wrt(&tape.backward(&loss).unwrap(), &x), [4.0, 32.0]);
}

#[test]
fn clones_lead_back_to_their_source_and_identities_follow_swaps() {
    let (mut source, mut other, mut tape) = (input(&[1.0, 2.0]), input(&[5.0, 5.0]), Tape::new());
    let clone = source.reshape([2]).unwrap();
    let loss = record_squares(&mut tape, &clone).unwrap();
    source.fill(0.0).unwrap();
    std::mem::swap(&mut source, &mut other);
    let gradients = tape.backward(&loss).unwrap();
    assert_eq!(
        [&clone, &other, &source].map(|x| wrt(&gradients, x)),
        [[2.0, 4.0], [2.0, 4.0], [0.0; 2]]
    );
}

#[test]
fn host_writes_and_detach_cut_the_gradient() {
    let x = input(&[1.0, 2.0, 3.0]);
    let after = |change: fn(&mut Array<f64>) -> wp::Result<()>| {
        let compute = || {
            let mut y = x.clone();
            launch(3, square(&mut y))?;
            change(&mut y).map(|()| y)
        };
        sum_and_gradient(&[&x], compute)
    };
    assert_eq!(after(|y| y.set(1, 10.0)), (20.0, vec![2.0, 0.0, 6.0]));
    assert_eq!(after(|y| y.fill(1.0)), (3.0, vec![0.0; 3]));
    assert_eq!(after(|y| y.copy_from_slice(&[1.0; 3])), (3.0, vec![0.0; 3]));
    assert_eq!(sum_and_gradient(&[&x], || Ok(x.detach())), (6.0, vec![0.0; 3]));
}

#[test]
fn an_intermediate_can_be_marked() {
    let (x, mut loss, mut tape) = (input(&[3.0]), zeros(1), Tape::new());
    let middle = tape.record(|| {
        let mut middle = x.clone();
        launch(1, square(&mut middle))?;
        let middle = middle.requires_grad();
        launch(1, sum_of_squares(&middle, &mut loss)).map(|()| middle)
    });
    let gradients = tape.backward(&loss).unwrap();
    assert_eq!([wrt(&gradients, &middle.unwrap()), wrt(&gradients, &x)], [[18.0], [108.0]]);
}

#[test]
fn what_cannot_be_differentiated_is_an_error() {
    let (x, mut tape) = (input(&[1.0, 2.0]), Tape::new());
    assert_error(tape.backward(&zeros::<f64>(1)), &["recorded nothing"]);
    let loss = record_squares(&mut tape, &x).unwrap();
    assert_error(tape.backward(&loss).unwrap().wrt(&loss), &["never marked"]);
    assert_error(tape.backward(&x), &["one element", "[2]"]);
    assert_error(tape.backward_with(&loss, &x), &["shape [1]", "[2]"]);
    assert_error(tape.backward(&zeros::<f64>(1)), &["not computed in this tape"]);

    #[wp::kernel]
    fn clear_sign(x: &mut Array<f64>) {
        x[0] = f64::from_bits(x[0].to_bits() << 1 >> 1);
    }
    assert_error(
        tape.record(|| launch(1, clear_sign(&mut x.clone()))),
        &["no derivative", "tape.rs:"],
    );
}

#[test]
fn empty_launches_have_zero_gradients() {
    let (empty, x) = (input(&[]), input(&[1.0]));
    assert_eq!(sum_and_gradient(&[&empty], || Ok(empty.clone())), (0.0, vec![]));
    let untouched = || {
        let mut y = x.clone();
        launch(0, square(&mut y)).map(|()| y)
    };
    assert_eq!(sum_and_gradient(&[&x], untouched), (1.0, vec![1.0]));
}
