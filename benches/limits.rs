//! What an AVX-512 machine can do on all its cores, in intrinsics that owe nothing to `wp`.

#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::*;
    use std::hint::black_box;
    use std::time::Instant;

    const ROUNDS: usize = 100_000;
    const CHAINS: usize = 12;

    /// The least seconds in which every core runs `work` once, each on data of its own.
    fn seconds<T>(make: impl Fn() -> T + Sync, work: impl Fn(&mut T) + Sync) -> f64 {
        let barrier = std::sync::Barrier::new(rayon::current_num_threads());
        let times = rayon::broadcast(|_| {
            let mut data = make();
            let time = |_| {
                barrier.wait();
                let start = Instant::now();
                work(black_box(&mut data));
                start.elapsed().as_secs_f64()
            };
            (0..200).map(time).collect::<Vec<_>>()
        });
        let slowest = |round: usize| times.iter().map(|core| core[round]).fold(0.0, f64::max);
        (0..200).map(slowest).fold(f64::MAX, f64::min)
    }

    #[target_feature(enable = "avx512f")]
    pub fn report() {
        let (cores, one) = (rayon::current_num_threads(), _mm512_set1_ps(1.0));
        for megabytes in [36, 64, 192] {
            let len = megabytes * 1_000_000 / (3 * 64 * cores);
            let time = seconds(
                || [(); 3].map(|()| vec![one; len]),
                |[x, y, sums]| {
                    for ((&x, &y), sum) in x.iter().zip(y.iter()).zip(sums) {
                        // SAFETY: the address is that of a vector, and a fence follows.
                        unsafe {
                            _mm512_stream_ps(std::ptr::from_mut(sum).cast(), _mm512_add_ps(x, y))
                        };
                    }
                    _mm_sfence();
                },
            );
            println!(
                "two reads and a write of {megabytes} MB: {:.0} GB/s",
                megabytes as f64 / time / 1e3
            );
        }
        macro_rules! rate {
            ($name:literal, |$x:ident, $y:ident| $step:expr) => {
                let time = seconds(
                    || [one; CHAINS + 1],
                    |[kept @ .., $y]| {
                        let (mut chains, $y) = (*kept, *$y);
                        for _ in 0..ROUNDS {
                            for chain in &mut chains {
                                let $x = *chain;
                                *chain = $step;
                            }
                        }
                        *kept = chains;
                    },
                );
                println!(
                    "{}: {:.1} billion a second",
                    $name,
                    (16 * CHAINS * ROUNDS * cores) as f64 / time / 1e9
                );
            };
        }
        rate!("multiply-adds", |x, y| _mm512_fmadd_ps(x, y, y));
        rate!("a root and a quotient", |x, y| _mm512_div_ps(y, _mm512_sqrt_ps(x)));
    }
}

fn main() {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512f") {
        // SAFETY: the processor has just been found to have it.
        return unsafe { avx512::report() };
    }
    eprintln!("this needs AVX-512");
}
