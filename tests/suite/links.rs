//! The tape's rule: a dependence on a marked array is followed or refused, and never dropped.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;
use wp::optim::Sgd;
use wp::prelude::*;
use wp::{Operation, Result, launch, tid};

use crate::support::{array, assert_array, assert_error, input, is_debug, zeros};

type A = Array<f64>;

#[wp::kernel]
fn scale(rate: &A, x: &mut A) {
    x[tid()] *= rate[0];
}

/// It overwrites as many elements as it has threads, which the compiler cannot tell.
#[wp::kernel]
fn square_reversed(x: &A, y: &mut A) {
    y[y.len() - 1 - tid()] = x[tid()] * x[tid()];
}

/// The gradient by `x` of the sum of what `work` gives, on a new tape.
fn slope(x: &A, work: impl FnOnce() -> Result<A>) -> Result<A> {
    let mut tape = Tape::new();
    let loss = tape.record(|| work()?.sum())?;
    tape.backward(&loss)?.wrt(x)
}

#[test]
fn work_that_the_tape_missed_is_refused_for_what_it_depends_on() -> Result<()> {
    let x = input(&[3.0]);
    let w = input(&[2.0]);
    let elsewhere = || std::thread::scope(|scope| scope.spawn(|| x.square()).join().unwrap());
    let before = x.square()?;
    let on_another_tape = Tape::new().record(|| x.square())?;
    let ways: [&dyn Fn() -> Result<A>; 3] =
        [&|| Ok(before.clone()), &|| Ok(on_another_tape.clone()), &elsewhere];
    for missed in ways {
        assert_error(
            slope(&x, || missed()?.mul(&x)),
            &["outside this tape", "`detach`", "links.rs"],
        );
        assert_array(slope(&w, || missed()?.mul(&w)), &[1], &[9]);
        assert_array(slope(&x, || missed()?.detach().mul(&x)), &[1], &[9]);
    }

    assert_error(slope(&x, || before.mul(&x)), &["through `square`"]);
    let mut y = w.clone();
    assert_error(
        slope(&x, || launch(1, scale(&before, &mut y)).map(|()| y)),
        &["`rate` of kernel `scale`"],
    );

    let mut tape = Tape::new();
    let mut y = tape.record(|| x.square())?;
    launch(1, scale(&w, &mut y))?;
    let loss = tape.record(|| y.sum())?;
    assert_error(tape.backward(&loss)?.wrt(&x), &["kernel `scale` at", "links.rs"]);
    Ok(())
}

#[test]
fn only_the_outputs_that_depend_on_an_array_are_linked_to_it() -> Result<()> {
    #[wp::kernel]
    fn both(x: &A, doubled: &mut A, floors: &mut A) {
        doubled[tid()] = 2.0 * x[tid()];
        floors[tid()] = x[tid()].floor();
    }
    let x = input(&[2.5]);
    let [mut doubled, mut floors] = [zeros(1), zeros(1)];
    launch(1, both(&x, &mut doubled, &mut floors))?;
    assert_array(slope(&x, || x.mul(&floors)), &[1], &[2]);
    assert_error(slope(&x, || x.mul(&doubled)), &["kernel `both`"]);
    assert_array(slope(&x, || x.floor()?.sort(0)?.mul(&x)), &[1], &[2]);
    Ok(())
}

#[test]
fn stale_contents_count_only_where_they_are_left() -> Result<()> {
    let x = input(&[1.0, 2.0]);
    let mut y = zeros(2);
    let mut squares =
        |threads| slope(&x, || launch(threads, square_reversed(&x, &mut y)).map(|()| y.clone()));
    assert_array(squares(2), &[2], &[2, 4]);
    assert_array(squares(2), &[2], &[2, 4]);
    assert_error(squares(1), &["outside this tape"]);
    Ok(())
}

#[test]
fn copies_of_a_marked_array_are_followed_from_before_the_recording() -> Result<()> {
    let x = array(&[1.0, 2.0, 3.0, 4.0]).reshape([2, 2])?.requires_grad();
    let turned = x.transpose()?.flatten()?;
    let weights = array(&[1.0, 10.0, 100.0, 1000.0]);
    assert_array(slope(&x, || turned.mul(&weights)), &[2, 2], &[1, 100, 10, 1000]);
    let again = x.clone().requires_grad();
    assert_array(slope(&x, || again.square()), &[2, 2], &[2, 4, 6, 8]);
    assert_array(slope(&again, || again.mul(&x)), &[2, 2], &[1, 2, 3, 4]);

    let places = array(&[0_u32, 1, 1, 1]);
    let matrix = wp::sparse::SparseMatrix::<f64>::from_triplets([2, 2], &places, &places, &x)?;
    assert_array(slope(&x, || matrix.mul_vector(&array(&[5.0, 7.0]))), &[2, 2], &[5, 7, 7, 7]);
    Ok(())
}

#[test]
fn bits_carry_a_link_from_launch_to_launch() -> Result<()> {
    let to_bits = |x: &A| x.map(wp::function!(|x: f64| x.to_bits()));
    let round_trip = |x: A| to_bits(&x)?.map(wp::function!(|bits: u64| f64::from_bits(bits)));
    let x = input(&[3.0]);
    assert_error(slope(&x, || round_trip(x.clone())), &["bits"]);
    assert_error(wp::jvp(round_trip, &x.detach(), &array(&[1.0])), &["bits"]);
    assert_array(slope(&x, || to_bits(&x)?.rem(2_u64)?.cast::<f64>()?.add(&x)), &[1], &[1]);
    Ok(())
}

#[test]
fn the_host_reads_tracked_numbers_through_detach() -> Result<()> {
    let x = input(&[3.0]);
    let times_read = |x: &A, read: fn(&A) -> Result<f64>| x.mul(read(&x.square()?)?);
    let reads: [fn(&A) -> Result<f64>; 3] = [|y| y.item(), |y| y.get(0), |y| Ok(y.to_vec()?[0])];
    for read in reads {
        assert_error(slope(&x, || times_read(&x, read)), &["the host", "links.rs", "`detach`"]);
        assert_error(wp::jvp(|x| times_read(&x, read), &x, &x), &["the host", "links.rs"]);
    }
    assert_error(wp::value_and_gradient(|x| A::from_slice(&x.to_vec()?), &x), &["the host"]);
    assert_array(slope(&x, || times_read(&x, |y| y.detach().item())), &[1], &[9]);
    assert_array(
        slope(&x, || times_read(&x, |y| Ok(format!("{y} {y:?}").len().min(2) as f64))),
        &[1],
        &[2],
    );
    let read_last = |x: A| x.square().inspect(|loss| assert_eq!(loss.item().unwrap(), 9.0));
    assert_array(wp::value_and_gradient(read_last, &x).map(|it| it.1), &[1], &[6]);

    let mut tape = Tape::new();
    let read = tape.record(|| x.square())?.item()?;
    let unaffected = tape.record(|| x.square())?;
    let loss = tape.record(|| x.mul(read))?;
    assert_error(tape.backward(&loss)?.wrt(&x), &["the host"]);
    assert_array(tape.backward(&unaffected)?.wrt(&x), &[1], &[6]);
    Ok(())
}

#[test]
fn a_host_assignment_to_a_tracked_array_is_refused() -> Result<()> {
    let mut x = input(&[1.0]).to(Device::cpu())?;
    let mut tape = Tape::new();
    let loss = tape.record(|| {
        x[0] *= 2.0;
        x.square()
    })?;
    assert_error(tape.backward(&loss)?.wrt(&x), &["host assigned", "links.rs", "`set`"]);
    Ok(())
}

#[test]
fn one_tape_serves_a_training_loop() -> Result<()> {
    let mut x = input(&[4.0]);
    let mut sgd = Sgd::new(&x, 0.25)?;
    let mut tape = Tape::new();
    let mut state = array(&[1.0]);
    let mut lengths = Vec::new();
    for [value, carried] in [[4.0, 1.0], [1.75, 4.0], [-0.125, 7.0], [-1.8125, -0.875]] {
        let loss =
            tape.record(|| launch(1, scale(&x, &mut state)).and_then(|()| state.add(x.square()?)))?;
        assert_eq!(loss.item()?, value * carried + value * value);
        let gradient = tape.backward(&loss)?.wrt(&x)?;
        assert_eq!(gradient.item()?, carried + 2.0 * value);
        lengths.push(tape.report(&loss)?.launches.len());
        sgd.step(&mut x, &gradient)?;
    }
    assert_eq!(lengths, [3; 4], "the tape keeps earlier steps");
    Ok(())
}

#[test]
fn arrays_that_take_turns_to_step_are_constants_to_each_other() -> Result<()> {
    let [mut a, mut b] = [input(&[1.0]), input(&[2.0])];
    for want in [[2.0, -1.0], [3.0, -4.0]] {
        let of_a = slope(&a, || a.mul(&b))?;
        Sgd::new(&a, 1.0)?.step(&mut a, &of_a)?;
        let of_b = slope(&b, || a.mul(&b))?;
        b = b.sub(&of_b)?.requires_grad();
        assert_eq!([of_a.item()?, of_b.item()?], want);
    }
    let gradient = slope(&a, || a.square())?;
    assert_error(slope(&a, || gradient.square()), &["a gradient that was taken outside"]);
    Ok(())
}

#[test]
fn two_values_of_one_array_are_both_named() -> Result<()> {
    let mut x = input(&[2.0]);
    let old = x.clone();
    let mut tape = Tape::new();
    let first = tape.record(|| x.square())?;
    x.fill(5.0)?;
    let second = tape.record(|| x.square())?;
    let both = tape.record(|| first.add(&second))?;
    assert_error(tape.backward(&both)?.wrt(&x), &["two values", "recording 1", "recording 2"]);
    assert_array(tape.backward(&both)?.wrt(&old), &[1], &[4]);
    assert_array(tape.backward(&second)?.wrt(&x), &[1], &[10]);
    assert_array(slope(&x, || x.sub(&old)?.square()), &[1], &[6]);
    Ok(())
}

#[test]
fn a_later_write_does_not_change_what_wrt_means() -> Result<()> {
    let mut x = input(&[2.0]);
    let earlier = x.square()?;
    x.fill(3.0)?;
    let present = x.square()?;
    let mut tape = Tape::new();
    let losses = tape.record(|| Ok([earlier.sum()?, present.sum()?]))?;
    for _ in 0..2 {
        assert_array(tape.backward(&losses[0])?.wrt(&x), &[1], &[0]);
        assert_error(tape.backward(&losses[1])?.wrt(&x), &["`square`"]);
        x.fill(4.0)?;
    }
    let mut view = input(&[1.0, 2.0]).flip(0)?;
    view.set(0, 3.0)?;
    assert_array(slope(&view, || view.square()), &[2], &[6, 2]);
    Ok(())
}

#[test]
fn a_graph_passes_links_on() -> Result<()> {
    let mut state = (input(&[3.0]), array(&[1.0]), array(&[1.0]));
    let borrowed = input(&[2.0]);
    let graph = wp::capture(&mut state, |(x, y, z)| {
        launch(1, scale(x, y))?;
        launch(1, scale(&borrowed, z))
    })?;
    graph.replay(&mut state)?;
    let (x, y, z) = &state;
    assert_error(slope(x, || x.mul(y)), &["graph"]);
    assert_array(slope(x, || x.mul(z)), &[1], &[2]);
    assert_error(slope(&borrowed, || x.mul(z)), &["graph"]);
    Ok(())
}

#[wp::kernel]
fn double(x: &mut A) {
    x[tid()] *= 2.0;
}

#[test]
fn a_written_view_keeps_the_value_that_it_had() -> Result<()> {
    let x = input(&[1.0, 2.0]);
    let mut view = x.flip(0)?;
    let mut tape = Tape::new();
    let loss = tape.record(|| view.square()?.sum())?;
    let mut filled = view.clone();
    filled.copy_from_slice(&[5.0, 6.0])?;
    launch(2, double(&mut view))?;
    assert_array(tape.backward(&loss)?.wrt(&view), &[2], &[4, 2]);
    assert_array(tape.backward(&loss)?.wrt(&filled), &[2], &[4, 2]);

    let mut view = x.flip(0)?;
    let loss = tape.record(|| {
        launch(2, double(&mut view))?;
        view.add(&x.square()?)?.sum()
    })?;
    assert_array(tape.backward(&loss)?.wrt(&view), &[2], &[6, 4]);
    Ok(())
}

#[test]
fn a_clone_of_an_earlier_value_is_a_constant() -> Result<()> {
    let mut x = input(&[2.0]);
    let old = x.clone();
    x.fill(3.0)?;
    let mut tape = Tape::new();
    let loss = tape.record(|| old.square()?.sum())?;
    let gradients = tape.backward(&loss)?;
    assert_array(gradients.wrt(&old), &[1], &[4]);
    assert_array(gradients.wrt(&x), &[1], &[0]);
    x.fill(4.0)?;
    assert_array(gradients.wrt(&x), &[1], &[0]);
    Ok(())
}

#[test]
fn a_recorded_step_with_a_lost_gradient_is_refused() -> Result<()> {
    let mut x = input(&[2.0]);
    let gradient = slope(&x, || x.square())?;
    let mut tape = Tape::new();
    let loss =
        tape.record(|| Sgd::new(&x, 0.25)?.step(&mut x, &gradient).and_then(|()| x.sum()))?;
    assert_error(tape.backward(&loss)?.wrt(&x), &["a gradient that was taken outside"]);
    Ok(())
}

#[test]
fn a_refusal_outlives_the_next_recording() -> Result<()> {
    let mut x = input(&[2.0, 3.0]);
    let mut tape = Tape::new();
    tape.record(|| launch(2, double(&mut x)))?;
    x.set(1, 0.0)?;
    let loss = tape.record(|| x.sum())?;
    for _ in 0..2 {
        assert_error(tape.backward(&loss)?.wrt(&x), &["two values"]);
        tape.record(|| Ok(()))?;
    }
    Ok(())
}

#[test]
fn a_graph_that_borrows_a_clone_of_its_state_is_linked_to_it() -> Result<()> {
    let mut state = (array(&[1.0]), input(&[2.0]));
    let borrowed = state.1.clone();
    wp::capture(&mut state, |(x, _)| launch(1, scale(&borrowed, x)))?.replay(&mut state)?;
    assert_error(slope(&state.1, || Ok(state.0.clone())), &["the replay of a graph"]);
    Ok(())
}

#[test]
fn an_outer_tape_has_the_gradient_of_what_an_inner_one_marked() -> Result<()> {
    let x = input(&[2.0]);
    let mut tape = Tape::new();
    let (y, loss) = tape.record(|| {
        let mut inner = Tape::new();
        let (y, square) = inner.record(|| {
            let y = x.square()?.requires_grad();
            y.square().map(|square| (y, square))
        })?;
        let loss = inner.backward(&square)?.wrt(&y)?.mul(&y)?;
        Ok((y, loss))
    })?;
    // The loss is 2y², or 2x⁴.
    assert_array(tape.backward(&loss)?.wrt(&y), &[1], &[16]);
    assert_array(tape.backward(&loss)?.wrt(&x), &[1], &[64]);
    Ok(())
}

#[test]
fn a_read_counts_only_for_floats_that_the_host_gives_later() -> Result<()> {
    let [x, w] = [2.0, 3.0].map(|value| input(&[value]));
    let product = || {
        x.item()?;
        let y = x.mul(2.0)?;
        w.item()?;
        y.mul(&w)
    };
    assert_array(slope(&w, product), &[1], &[4]);

    let mut tape = Tape::new();
    let first = tape.record(|| w.square())?;
    let value = x.item()?;
    tape.record(|| w.sin())?;
    tape.backward(&first)?;
    let second = tape.record(|| x.mul(value))?;
    assert_error(tape.backward(&second)?.wrt(&x), &["the host"]);

    let mut loss = array(&[0.0]).to(Device::cpu())?.requires_grad();
    let mut tape = Tape::new();
    tape.record(|| x.item().map(|value| loss[0] = value))?;
    assert_error(tape.backward(&loss)?.wrt(&x), &["the host"]);
    Ok(())
}

#[test]
fn a_replay_has_the_links_of_its_own_state() -> Result<()> {
    let x = input(&[2.0]);
    let graph = wp::capture(&mut x.square()?, |y| launch(1, double(y)))?;
    let mut other = array(&[3.0]);
    graph.replay(&mut other)?;
    assert_array(slope(&x, || x.mul(&other)), &[1], &[6]);
    Ok(())
}

#[test]
fn a_marked_gradient_stays_linked_outside_the_recording() -> Result<()> {
    let x = input(&[2.0, 3.0]);
    let mut tape = Tape::new();
    let gradient = tape.record(|| Ok(slope(&x, || x.square())?.requires_grad()))?;
    for missed in [gradient.flip(0)?.contiguous()?, gradient.sin()?] {
        let loss = tape.record(|| missed.sum())?;
        assert_error(tape.backward(&loss)?.wrt(&x), &["outside this tape"]);
    }
    Ok(())
}

#[test]
fn marking_after_the_recording_is_too_late() -> Result<()> {
    let x = array(&[2.0]);
    let mut tape = Tape::new();
    let loss = tape.record(|| x.square())?;
    let x = x.requires_grad();
    assert_error(tape.backward(&loss)?.wrt(&x), &["marked after"]);
    Ok(())
}

#[test]
fn a_read_counts_on_another_thread_and_for_any_number_of_tapes() -> Result<()> {
    let x = input(&[3.0]);
    let elsewhere = || std::thread::scope(|scope| scope.spawn(|| x.item()).join().unwrap());
    assert_error(slope(&x, || x.mul(elsewhere()?)), &["the host"]);
    assert_array(slope(&x, || x.mul(2.0)), &[1], &[2]);
    let by_its_sum = || {
        let y = x.sin()?;
        y.mul(std::thread::scope(|scope| scope.spawn(|| y.sum()?.item()).join().unwrap())?)
    };
    assert_error(slope(&x, by_its_sum), &["the host"]);

    let mut tapes: Vec<_> = (0..100).map(|_| Tape::new()).collect();
    tapes.iter_mut().try_for_each(|tape| tape.record(|| x.sin().map(drop)))?;
    let value = x.item()?;
    let loss = tapes[0].record(|| x.mul(value))?;
    assert_error(tapes[0].backward(&loss)?.wrt(&x), &["the host"]);
    Ok(())
}

#[test]
fn a_written_view_with_another_shape_is_refused() -> Result<()> {
    let mut view = A::zeros([4, 1000])?.requires_grad().slice(s![.., ..2])?;
    let mut tape = Tape::new();
    let loss = tape.record(|| view.sum())?;
    view.fill(0.0)?;
    assert_error(tape.backward(&loss)?.wrt(&*view.reshape_mut([8])?), &["another shape"]);
    Ok(())
}

/// Its output has the next of these lengths and values. Dropping it launches a kernel.
struct Fickle([(usize, f64); 2], AtomicUsize);

impl Operation<f64> for Fickle {
    const NAME: &str = "fickle";
    const HAS_SECOND_DERIVATIVE: bool = true;

    fn forward(&self, _: &[&A], _: &mut Vec<A>) -> Result<A> {
        let (len, value) = self.0[self.1.fetch_add(1, Relaxed)];
        A::full(len, value)
    }

    fn backward(&self, _: &[A], seed: &A, _: &[bool]) -> Result<Vec<Option<A>>> {
        Ok(vec![Some(seed.sum()?.reshape([1])?)])
    }

    fn tangent(&self, _: &[&A], output: &A, _: &[Option<A>]) -> Result<A> {
        output.mul(0.0)
    }
}

impl Drop for Fickle {
    fn drop(&mut self) {
        launch(1, double(&mut array(&[1.0]))).unwrap();
    }
}

#[test]
fn an_operation_must_repeat_for_a_second_derivative() {
    let x = input(&[3.0]);
    for second in [(1, 1.0), (1000, 2.0)] {
        let apply = || Fickle([(1000, 1.0), second], 0.into()).apply(&[&x])?.square();
        assert_error(slope(&x, || slope(&x, apply)), &["`fickle` gave another output"]);
    }
}

#[test]
fn the_drop_of_an_operation_may_launch() -> Result<()> {
    let x = input(&[3.0]);
    let mut tape = Tape::new();
    let mut y = tape.record(|| Fickle([(1, 1.0); 2], 0.into()).apply(&[&x]))?;
    y.fill(2.0)?;
    assert_array(Ok(y), &[1], &[2]);
    Ok(())
}

#[test]
fn a_scratch_array_does_not_keep_earlier_steps() -> Result<()> {
    #[wp::kernel]
    fn square(x: &A, y: &mut A) {
        y[tid()] = x[tid()] * x[tid()];
    }
    let x = input(&[3.0; 100]);
    let mut scratch = zeros(100);
    let mut tape = Tape::new();
    let mut lengths = Vec::new();
    for _ in 0..20 {
        let loss =
            tape.record(|| launch(100, square(&x, &mut scratch)).and_then(|()| scratch.sum()))?;
        assert_array(tape.backward(&loss)?.wrt(&x), &[100], &[6; 100]);
        lengths.push(tape.report(&loss)?.to_string().lines().count());
    }
    assert_eq!(lengths, [3; 20], "a heading, and two launches");
    Ok(())
}

#[test]
fn hundreds_of_marked_arrays_stay_apart() -> Result<()> {
    let marked: Vec<_> = (0..600).map(|k| input(&[f64::from(k)])).collect();
    let sum = |arrays: &[A]| arrays.iter().try_fold(zeros(1), |sum, x| sum.add(x));
    let missed = sum(&marked[..300])?;
    let mut tape = Tape::new();
    let loss = tape.record(|| sum(&marked)?.add(&missed))?;
    let gradients = tape.backward(&loss)?;
    assert!(marked[..300].iter().all(|x| gradients.wrt(x).is_err()));
    marked[300..].iter().for_each(|x| assert_array(gradients.wrt(x), &[1], &[1]));
    Ok(())
}

#[test]
fn a_long_chain_of_recordings_is_dropped_on_a_small_stack() {
    let chain = || {
        let rate = input(&[1.0]);
        let mut x = array(&[1.0]);
        let mut tape = Tape::new();
        (0..3000).try_for_each(|_| tape.record(|| launch(1, scale(&rate, &mut x))))?;
        let gradient = tape.backward(&x)?.wrt(&rate);
        drop(x);
        gradient
    };
    let thread = std::thread::Builder::new().stack_size(256 << 10).spawn(chain).unwrap();
    assert_array(thread.join().unwrap(), &[1], &[3000]);
}

#[test]
fn jobs_that_a_pool_runs_during_a_recording_are_not_part_of_it() {
    let wait = || {
        (0..4)
            .into_par_iter()
            .for_each(|_| std::thread::sleep(std::time::Duration::from_micros(100)))
    };
    let slope_at = |at: f64| {
        let square = |mut x: A| {
            wait();
            wp::checkpoint(&mut x, 30, 6000, move |k, x| {
                (k % 10 == 0).then(wait);
                x.mul(1.0).map(|y| *x = y)
            })?;
            x.square()
        };
        wp::value_and_gradient(square, &array(&[at]))?.1.item()
    };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(6).stack_size(64 << 20).build().unwrap();
    pool.install(|| {
        (0..40)
            .into_par_iter()
            .map(f64::from)
            .for_each(|at| assert_eq!(slope_at(at).unwrap(), 2.0 * at))
    });
}

#[test]
fn a_nan_does_not_reverse_an_operation_twice() -> Result<()> {
    struct Counted(Arc<AtomicUsize>);
    impl Operation<f64> for Counted {
        const NAME: &str = "counted";

        fn forward(&self, inputs: &[&A], _: &mut Vec<A>) -> Result<A> {
            Ok(inputs[0].clone())
        }

        fn backward(&self, _: &[A], seed: &A, _: &[bool]) -> Result<Vec<Option<A>>> {
            self.0.fetch_add(1, Relaxed);
            Ok(vec![Some(seed.clone())])
        }
    }
    let calls = Arc::new(AtomicUsize::new(0));
    let x = input(&[0.0, 4.0]);
    // The root's slope at zero is infinite, and its cotangent there is zero.
    let work =
        || Counted(calls.clone()).apply(&[&x.sqrt()?.mul(array(&[0.0, 1.0]))?.add(&x)?])?.add(&x);
    assert_array(slope(&x, work), &[2], &[2.0, 2.25]);
    assert_eq!(calls.load(Relaxed), 1);
    Ok(())
}

#[test]
fn stores_that_race_have_no_gradient() -> Result<()> {
    #[wp::kernel]
    fn put(v: &Array<Vec2d>, index: &Array<u32>, x: &mut Array<Vec2d>) {
        x[index[tid()] as usize] = v[tid()];
    }
    let v = input(&[Vec2d::ONE; 100]);
    let gradient = |index: &[u32]| {
        let mut x = zeros(100);
        let mut tape = Tape::new();
        tape.record(|| launch(100, put(&v, &array(index), &mut x)))?;
        let seed: Vec<_> = (0..100).map(|k| Vec2d::X * f64::from(k)).collect();
        tape.backward_with(&x, &array(&seed))?.wrt(&v)?.to_vec()
    };
    let mut index: Vec<_> = (0..100).rev().collect();
    assert!(gradient(&index)?.iter().zip(&index).all(|(slope, &k)| slope.x == f64::from(k)));
    for (first, second) in [(0, 1), (3, 99)] {
        index[second] = index[first];
        assert_error(
            gradient(&index),
            &["`put`", if is_debug() { "a race: it writes `x[" } else { "same element of `x`" }],
        );
        index[second] = 99 - second as u32;
    }
    Ok(())
}

#[test]
fn a_half_gradient_sums_in_f32_across_launches() -> Result<()> {
    #[wp::kernel]
    fn add_and_touch(w: &mut Array<bf16>, sum: &mut Array<f32>) {
        sum[tid()] += w[tid()].to_f32();
        w[tid()] *= bf16::ONE;
    }
    let total = |mut w: Array<bf16>| {
        let mut sum = zeros(1);
        (0..1000).try_for_each(|_| launch(1, add_and_touch(&mut w, &mut sum))).map(|()| sum)
    };
    assert_array(wp::value_and_gradient(total, &array(&[bf16::ONE])).map(|it| it.1), &[1], &[1000]);
    Ok(())
}
