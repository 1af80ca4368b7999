//! Decodes a 640 × 480 JPEG with zune-jpeg, and encodes it again at quality 50 with jpeg-encoder.

use jpeg_encoder::{ColorType, Encoder};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;

use crate::{Result, Workload, noise};

pub const WORKLOAD: Workload =
    Workload { run, input: || picture(640, 480), content_type: "image/jpeg" };

/// Red, green and blue for each pixel, row by row.
pub struct Picture {
    pub pixels: Vec<u8>,
    pub width: u16,
    pub height: u16,
}

impl Picture {
    pub fn decode(jpeg: &[u8]) -> Result<Self> {
        let mut decoder = JpegDecoder::new(ZCursor::new(jpeg));
        let (pixels, size) = (decoder.decode()?, decoder.info().ok_or("the picture has no size")?);
        Ok(Self { pixels, width: size.width, height: size.height })
    }

    fn encode(&self, quality: u8) -> Result<Vec<u8>> {
        let mut jpeg = Vec::new();
        Encoder::new(&mut jpeg, quality).encode(
            &self.pixels,
            self.width,
            self.height,
            ColorType::Rgb,
        )?;
        Ok(jpeg)
    }
}

fn run(input: &[u8]) -> Result<Vec<u8>> {
    Picture::decode(input)?.encode(50)
}

/// A brick wall under a sky, with a photograph's grain, at quality 90.
pub fn picture(width: u16, height: u16) -> Vec<u8> {
    let (across, down) = (u32::from(width), u32::from(height));
    let pixel = |index: u32| {
        let (x, y) = (index % across, index / across);
        let (row, column) = (y / 14, (x + y / 14 % 2 * 18) / 36);
        let shade = noise(row * 100 + column) % 40;
        let colour = match y < down / 4 {
            true => [90 + y * 200 / down, 140 + y * 200 / down, 220],
            false if y % 14 < 2 || (x + row % 2 * 18) % 36 < 2 => [200, 195, 185],
            false => [130 + shade, 55 + shade / 2, 40 + shade / 2],
        };
        colour.map(|channel| u8::try_from(channel + noise(index) % 16).unwrap_or(u8::MAX))
    };
    let pixels = (0..across * down).flat_map(pixel).collect();
    Picture { pixels, width, height }.encode(90).expect("the size fits the pixels")
}
