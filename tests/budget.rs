//! What a tape keeps, counted at the allocator. This is a program of its own, since it replaces that.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use wp::prelude::*;
use wp::{Result, launch, tid};

type A = Array<f64>;

static IN_USE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: it passes each request on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(IN_USE.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        IN_USE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: `alloc` got the block from the system's allocator.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The most that `work` has in use at one time, once its kernels are compiled, and its result.
fn peak_of<R>(work: impl Fn() -> Result<R>) -> (usize, R) {
    static TURN: Mutex<()> = Mutex::new(());
    let _alone = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    wp::with_device(Device::cpu(), || {
        work().unwrap();
        Device::cpu().release_memory().unwrap();
        let before = IN_USE.load(Relaxed);
        PEAK.store(before, Relaxed);
        let result = work().unwrap();
        (PEAK.load(Relaxed) - before, result)
    })
}

const THREADS: usize = 256;

/// Each thread sets aside a number for each of its `times`, and keeps no array.
#[wp::kernel]
fn grow(rate: &A, times: usize, x: &mut A) {
    for _ in 0..times {
        x[tid()] *= rate[0];
    }
}

#[test]
fn a_budget_holds_however_the_steps_differ() {
    const STEPS: usize = 300;
    const BUDGET: usize = 1 << 20;
    let costs: [fn(usize) -> usize; 4] = [
        |_| 30,
        |k| if k < 200 { 1 } else { 100 },
        |k| if k % 50 == 49 { 200 } else { 1 },
        |k| (STEPS - k) / 3,
    ];
    for times in costs {
        let simulate = |rate: A| {
            let mut x = A::ones(THREADS)?;
            let step = move |k, x: &mut A| launch(THREADS, grow(&rate, times(k), x));
            wp::checkpoint(&mut x, STEPS, BUDGET, step)?;
            x.mean()
        };
        let (peak, slope) = peak_of(|| wp::value_and_gradient(simulate, &A::ones(1)?)?.1.item());
        assert_eq!(slope, (0..STEPS).map(times).sum::<usize>() as f64);
        assert!(peak <= BUDGET, "{peak} bytes were in use");
    }
}

#[test]
fn a_report_counts_what_the_allocator_does() {
    for (threads, times, launches) in [(THREADS, 100, 20), (1, 1, 4000)] {
        let (peak, reported) = peak_of(|| {
            let rate = A::ones(1)?.requires_grad();
            let mut x = A::ones(threads)?;
            let mut tape = Tape::new();
            let loss = tape.record(|| {
                (0..launches).try_for_each(|_| launch(threads, grow(&rate, times, &mut x)))?;
                x.sum()
            })?;
            let recorded = PEAK.load(Relaxed);
            let report = tape.report(&loss)?;
            PEAK.store(recorded, Relaxed);
            Ok(report.launches.iter().map(|launch| launch.kept_bytes).sum::<usize>())
        });
        assert!(
            reported <= peak && peak <= 2 * reported,
            "{reported} of {peak} bytes are reported"
        );
    }
}

#[test]
fn one_tape_does_not_grow_through_a_training_loop() {
    let train = |steps: usize| {
        let mut rate = A::ones(1)?.requires_grad();
        let mut sgd = wp::optim::Sgd::new(&rate, 0.0)?;
        let mut state = A::ones(THREADS)?;
        let mut tape = Tape::new();
        for _ in 0..steps {
            let loss = tape.record(|| {
                launch(THREADS, grow(&rate, 10, &mut state))?;
                let own_rate = rate.mul(1.0)?;
                let step = move |_, x: &mut A| launch(THREADS, grow(&own_rate, 10, x));
                let mut rollout = state.clone();
                wp::checkpoint(&mut rollout, 20, 200_000, step)?;
                rollout.mean().inspect(|loss| assert_eq!(loss.item().unwrap(), 1.0))
            })?;
            let slope = tape.backward(&loss)?.wrt(&rate)?;
            assert_eq!(slope.item()?, 210.0);
            sgd.step(&mut rate, &slope)?;
        }
        Ok(())
    };
    let [short, long] = [3, 60].map(|steps| peak_of(|| train(steps)).0);
    assert!(long <= short + short / 10, "{short} bytes became {long}");
}
