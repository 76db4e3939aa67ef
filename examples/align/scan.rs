//! The points to align.

use std::f32::consts::TAU;

use wp::prelude::*;

/// Points on a tube around a trefoil knot.
pub fn knot() -> Vec<Vec3> {
    const ALONG: usize = 600;
    const AROUND: usize = 32;
    let curve = |t: f32| {
        Vec3::new(
            t.sin() + 2.0 * (2.0 * t).sin(),
            t.cos() - 2.0 * (2.0 * t).cos(),
            -(3.0 * t).sin(),
        )
    };
    let point = |k: usize| {
        let (t, turn) =
            ((k / AROUND) as f32 * TAU / ALONG as f32, (k % AROUND) as f32 * TAU / AROUND as f32);
        let tangent = (curve(t + 0.01) - curve(t)).normalize();
        curve(t) + Quat::from_axis_angle(tangent, turn) * tangent.cross(Vec3::Z).normalize() * 0.4
    };
    (0..ALONG * AROUND).map(point).collect()
}

/// The points, centred and scaled to a root-mean-square radius of one.
pub fn normalised(points: Vec<Vec3>) -> Result<Vec<Vec3>, &'static str> {
    // Surveyed scans lie far from the origin, where `f32` sums would lose their shape.
    let wide = |p: &Vec3| Vec3d::from_array(p.to_array().map(f64::from));
    let count = points.len() as f64;
    let centre = points.iter().fold(Vec3d::ZERO, |sum, p| sum + wide(p)) / count;
    let radius =
        (points.iter().map(|p| wide(p).distance_squared(centre)).sum::<f64>() / count).sqrt();
    if points.len() < 3 || !radius.is_normal() {
        return Err(
            "the scan needs at least three vertices (`v x y z` lines), finite and not all alike",
        );
    }
    Ok(points
        .iter()
        .map(|p| Vec3::from_array(((wide(p) - centre) / radius).to_array().map(|c| c as f32)))
        .collect())
}
