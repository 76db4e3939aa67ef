//! The CUDA back end without a GPU: real NVRTC, and this same suite on the stand-in driver.

mod compiled;
mod stand_in;

use std::io::Write;

use wp_runtime::Nvrtc;

/// Says so where the test harness does not hide it. In CI nothing may be skipped.
fn skip(test: &str, cause: impl std::fmt::Display) {
    assert!(std::env::var_os("WP_NO_SKIPS").is_none(), "{test} cannot run: {cause}");
    _ = writeln!(std::io::stderr(), "SKIPPED {test}: {cause}");
}

fn nvrtc(test: &str) -> Option<&'static Nvrtc> {
    Nvrtc::get(u32::MAX).inspect_err(|cause| skip(test, cause)).ok()
}

const ARCHITECTURES: [u32; 2] = [75, 90];
