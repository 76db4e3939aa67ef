//! Pictures, and their PNG files.

use std::fs::File;
use std::io::BufWriter;
use std::path::Path;

/// Pixels of red, green and blue, row by row from the top.
pub struct Picture {
    width: u32,
    height: u32,
    pixels: Vec<[u8; 3]>,
}

impl Picture {
    pub fn white(width: u32, height: u32) -> Self {
        Self { width, height, pixels: vec![[255; 3]; (width * height) as usize] }
    }

    pub fn pixel(&mut self, x: u32, y: u32) -> &mut [u8; 3] {
        &mut self.pixels[(y * self.width + x) as usize]
    }

    pub fn save(&self, path: &Path) -> Result<(), String> {
        let write = || {
            let file = BufWriter::new(File::create(path)?);
            let mut encoder = png::Encoder::new(file, self.width, self.height);
            encoder.set_color(png::ColorType::Rgb);
            encoder.set_compression(png::Compression::Fast);
            let mut writer = encoder.write_header()?;
            writer.write_image_data(self.pixels.as_flattened())?;
            writer.finish()
        };
        write().map_err(|error| format!("{}: {error}", path.display()))?;
        println!("wrote {}", path.display());
        Ok(())
    }
}
