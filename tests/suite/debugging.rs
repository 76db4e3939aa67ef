//! Races, messages, and the debug device.

use wp::prelude::*;
use wp::{Result, launch, tid, with_device};

use crate::support::{array, assert_error, input, zeros};

#[test]
fn a_race_that_can_be_proved_is_refused() -> Result<()> {
    #[wp::kernel]
    fn shift(by: usize, x: &mut Array<f32>) {
        if tid() > 0 {
            x[tid() + by] = x[tid()];
        }
    }
    #[wp::kernel]
    fn last_wins(x: &mut Array<f32>) {
        let [i, j] = wp::tid2();
        x[i] = j as f32;
    }
    #[wp::kernel]
    fn normalise(x: &mut Array<f32>) {
        x[tid()] += x[0];
    }
    let mut x = array(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    assert_error(
        launch(3, shift(1, &mut x)),
        &["a race", "thread [2]", "reads `x[2]`", "thread [1] writes", "debugging.rs"],
    );
    assert_error(launch([2, 2], last_wins(&mut x)), &["a race", "thread [0, 1]"]);
    assert_error(launch(6, normalise(&mut x)), &["a race"]);
    assert_eq!(x.to_vec()?, [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);

    launch(3, shift(3, &mut x))?;
    launch([2, 1], last_wins(&mut x))?;
    assert_eq!(x.to_vec()?, [0.0, 0.0, 3.0, 4.0, 2.0, 3.0]);
    Ok(())
}

#[test]
fn the_debug_device_finds_the_other_races() {
    #[wp::kernel]
    fn scatter(index: &Array<usize>, y: &mut Array<usize>) {
        y[index[tid()]] = tid();
    }
    with_device(Device::debug(), || {
        launch(3, scatter(&array(&[2, 0, 1]), &mut zeros(3))).unwrap();
        assert_error(
            launch(3, scatter(&array(&[2, 0, 2]), &mut zeros(3))),
            &["a race", "thread [2]", "`y[2]`", "thread [0]"],
        );
    });
}

#[test]
fn the_debug_device_says_where_a_nan_arose() {
    const LINE: u32 = line!() + 3;
    #[wp::kernel]
    fn roots(x: &Array<f32>, y: &mut Array<f32>) {
        let (root, unused) = (x[tid()].sqrt(), (-1.0 - x[tid()]).ln());
        y[tid()] = wp::select(tid() > 9, unused, 2.0 * root - root);
    }
    with_device(Device::debug(), || {
        let place = format!("debugging.rs:{LINE}, thread [1]");
        assert_error(
            launch(2, roots(&array(&[1.0, -4.0]), &mut zeros(2))),
            &[&place, "NaN", "sqrt(-4.0)", "`y[1]`"],
        );
    });

    #[wp::kernel]
    fn cancel(x: &Array<f32>, y: &mut Array<f32>) {
        y[0] = x[0].sqrt() - (2.0 * x[0]).sqrt();
    }
    with_device(Device::debug(), || {
        let (x, mut y, mut tape) = (input(&[0.0]), zeros(1), Tape::new());
        tape.record(|| launch(1, cancel(&x, &mut y))).unwrap();
        assert_error(tape.backward(&y), &["NaN", "`d_x[0]`", "debugging.rs"]);
    });
}

#[test]
fn the_debug_device_runs_what_rustc_compiled() -> Result<()> {
    #[wp::kernel]
    fn sine(x: &Array<f32>, y: &mut Array<f32>) {
        y[tid()] += x[tid()].sin();
    }
    let values: Vec<_> = (0..1000_u16).map(f32::from).collect();
    let mut y = with_device(Device::debug(), || zeros(1000));
    launch(1000, sine(&array(&values).to(Device::debug())?, &mut y))?;
    assert_eq!(y.to_vec()?, values.iter().map(|x| x.sin()).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn failures_show_their_values() {
    #[wp::kernel]
    fn picky(case: u32, v: Vec2, y: &mut Array<f32>) {
        let (width, i) = (6, tid());
        match case {
            0 => assert!(i < 5, "{{{i}}} of {:width$.2} is {}", v.x, "big"),
            1 => assert_eq!(v, Vec2::ONE, "in case {}", case),
            2 => assert_ne!(i as i8 - 9, -2),
            3 => y[i] = (i < 6).then_some(1.0).unwrap(),
            _ => unreachable!("{}", f16::from_f32(v.y)),
        }
    }
    let failure = |case| {
        let mut y = zeros(9);
        launch(9, picky(case, Vec2::new(1.5, -2.0), &mut y)).and_then(|()| y.to_vec())
    };
    assert_error(failure(0), &["thread [5]: {5} of   1.50 is big", "debugging.rs"]);
    assert_error(failure(1), &["`left == right` failed: in case 1", "[1.5, -2.0]", "[1.0, 1.0]"]);
    assert_error(failure(2), &["thread [7]", "`left != right` failed (left: -2, right: -2)"]);
    assert_error(failure(3), &["thread [6]", "`unwrap` on a `None`", "debugging.rs"]);
    assert_error(failure(4), &["unreachable code: -2"]);
}

#[test]
#[ignore = "the next test runs it, and reads what it prints"]
fn printer() -> Result<()> {
    #[wp::kernel]
    fn chatty(x: &Array<f64>, y: &mut Array<f64>) {
        let i = tid();
        if i % 4 == 1 {
            println!("said {i}: {:?} {:.1}", (i > 3, [7_u8; 2]), x[i]);
        }
        y[0] += x[i];
    }
    let (x, mut y, mut tape) = (input(&[0.25; 10]), zeros(1), Tape::new());
    tape.record(|| launch(10, chatty(&x, &mut y)))?;
    tape.backward(&y).map(drop)
}

#[test]
fn each_print_appears_once() {
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    let output = command.args(["--ignored", "--nocapture", "debugging::printer"]).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    let mut said: Vec<_> =
        text.lines().filter_map(|line| Some(line.split_once("said ")?.1)).collect();
    said.sort();
    assert_eq!(said, ["1: (false, [7, 7]) 0.2", "5: (true, [7, 7]) 0.2", "9: (true, [7, 7]) 0.2"]);
}
