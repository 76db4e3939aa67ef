//! Ten kernels that are unlike the workloads, in `wp` and in plain Rust. `benches/peers/compare.py`
//! runs this with `--suite benches/assorted`.

#[path = "../../examples/workloads/heap.rs"]
mod heap;
mod kernels;
mod plain;
#[path = "../../examples/workloads/protocol.rs"]
mod protocol;

use std::path::PathBuf;

use clap::Parser;
use wp::prelude::*;
use wp::{Result, launch};

use crate::protocol::{Case, best_ms};

/// Times one kernel.
#[derive(Parser)]
struct Options {
    /// Time plain Rust on rayon, forward only
    #[arg(long)]
    rayon: bool,
    kernel: String,
    case: PathBuf,
    out: PathBuf,
    device: Device,
}

fn time_plain<T: Value>(case: &Case, out: PathBuf, forward: impl Fn(&mut [T])) -> Result<()> {
    let seed = case.load::<T>("seed")?;
    let mut values = seed.to_vec()?;
    let forward_ms = best_ms(|| {
        forward(&mut values);
        Ok(())
    })?;
    println!(r#"{{"forward_ms": {forward_ms}}}"#);
    Array::from_slice(&values)?.reshape(seed.shape())?.save_npy(out.join("out.npy"))
}

fn main() -> Result<()> {
    let Options { rayon, kernel, case, out, device } = Options::parse();
    let case = &Case::open(case, out.clone(), false)?;
    macro_rules! run {
        ($($name:ident $inputs:tt $(from $zero:expr)?;)*) => {
            match &kernel[..] {
                $(stringify!($name) => run!(@one $name $inputs $(from $zero)?),)*
                _ => panic!("there is no kernel `{kernel}`"),
            }
        };
        (@one $name:ident($($input:ident),*) $(from $zero:expr)?) => {
            if rayon {
                $(let $input = case.load(stringify!($input))?.to_vec()?;)*
                time_plain(case, out, |out| plain::$name($(&$input,)* out))
            } else {
                protocol::single_launch!(case, kernels::$name($($input),*) $(from $zero)?)
            }
        };
    }
    wp::with_device(device, || {
        run! {
            splat(x, v) from Vec3::ZERO;
            heat(u);
            mlp(x, w1, w2, w3);
            pendulum(start);
            histogram(x, w) from 0.0;
            rows(start, end, column, value, x);
            doubles(x);
            strided(a, b, c);
            blur(image, taps);
            hashing(x);
        }
    })
}
