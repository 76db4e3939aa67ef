//! Draws point clouds, seen along the z axis.

use wp::prelude::*;

use crate::picture::Picture;

const SIDE: usize = 600;
const BLUE: Vec3 = Vec3::new(60.0, 130.0, 230.0);
const ORANGE: Vec3 = Vec3::new(250.0, 150.0, 40.0);

/// Two panels at one scale, each with `reference` in blue and one of `others` in orange.
pub fn before_and_after(reference: &[Vec3], others: [&[Vec3]; 2]) -> Picture {
    let reach =
        1.05 * reference.iter().chain(others[0]).map(|p| p.abs().max_element()).fold(0.0, f32::max);
    // Fewer points are drawn larger.
    let dot = (300.0 / (reference.len() as f32).sqrt()).clamp(2.0, 6.0) as usize;
    let mut image = Picture::white(2 * SIDE as u32, SIDE as u32);
    for (panel, other) in others.into_iter().enumerate() {
        let mut points: Vec<_> = reference
            .iter()
            .map(|&p| (p, BLUE))
            .chain(other.iter().map(|&p| (p, ORANGE)))
            .collect();
        points.sort_by(|a, b| a.0.z.total_cmp(&b.0.z));
        for (point, colour) in points {
            let unit = (point / reach + Vec3::ONE) * 0.5;
            let [x, y] =
                [unit.x, 1.0 - unit.y].map(|c| ((c * SIDE as f32) as usize).min(SIDE - dot));
            let shade = (colour * (0.2 + 1.2 * unit.z).min(1.0)).to_array().map(|c| c as u8);
            for k in 0..dot * dot {
                *image.pixel((panel * SIDE + x + k % dot) as u32, (y + k / dot) as u32) = shade;
            }
        }
    }
    image
}
