//! A row of square panels to draw on.

#[path = "picture.rs"]
mod picture;

use wp::prelude::*;

use self::picture::Picture;

const SIDE: u32 = 400;

pub struct Canvas {
    image: Picture,
    corner: Vec2,
    pixels_per_unit: f32,
}

impl Canvas {
    /// Each panel shows what lies within `reach` of `centre`.
    pub fn new(panels: u32, centre: Vec2, reach: f32) -> Self {
        let mut image = Picture::white(panels * SIDE, SIDE);
        for panel in 0..panels {
            (0..SIDE).for_each(|y| *image.pixel(panel * SIDE, y) = [200; 3]);
        }
        Self {
            image,
            corner: centre - Vec2::splat(reach),
            pixels_per_unit: SIDE as f32 / (2.0 * reach),
        }
    }

    /// Draws a line with round ends, `width` pixels wide. Equal ends make a dot.
    pub fn line(&mut self, panel: u32, ends: [Vec2; 2], width: f32, colour: [u8; 3]) {
        let [from, to] = ends.map(|end| (end - self.corner) * self.pixels_per_unit);
        let pixels = |k: usize| {
            (from[k].min(to[k]) - width) as u32
                ..((from[k].max(to[k]) + width + 1.0) as u32).min(SIDE)
        };
        for (x, y) in pixels(0).flat_map(|x| pixels(1).map(move |y| (x, y))) {
            let p = Vec2::new(x as f32, y as f32);
            let along =
                ((p - from).dot(to - from) / from.distance_squared(to).max(1e-9)).clamp(0.0, 1.0);
            let cover = (0.5 * width + 0.5 - p.distance(from.lerp(to, along))).clamp(0.0, 1.0);
            for (old, new) in
                self.image.pixel(panel * SIDE + x, SIDE - 1 - y).iter_mut().zip(colour)
            {
                *old = (f32::from(*old) * (1.0 - cover) + f32::from(new) * cover) as u8;
            }
        }
    }

    pub fn save(&self, name: &str) -> Result<(), String> {
        self.image.save(name.as_ref())
    }
}
