//! Names the three likeliest ImageNet classes of a 224 × 224 JPEG, with ResNet-18 on ndarray.
//!
//! The weights are `timm/resnet18.a1_in1k` from Hugging Face, under Apache-2.0. They are part of the
//! artifact, and are read where they lie.

use ndarray::{Array1, Array2, Array3, ArrayView1, ArrayView2, ArrayViewD, Axis, Zip, s};
use safetensors::SafeTensors;

use crate::jpeg::{Picture, picture};
use crate::{Result, Workload};

pub const WORKLOAD: Workload =
    Workload { run, input: || picture(224, 224), content_type: "text/plain" };

/// The file's numbers begin two bytes past a multiple of four, so two more before it align them.
#[repr(C, align(4))]
struct Aligned<T: ?Sized>([u8; 2], T);

static FILE: &Aligned<[u8]> = &Aligned([0; 2], *include_bytes!("../build/resnet18.safetensors"));

/// What the network was trained to expect of red, green and blue.
const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const DEVIATION: [f32; 3] = [0.229, 0.224, 0.225];

/// By channel, row and column.
type Features = Array3<f32>;

struct Network(SafeTensors<'static>);

impl Network {
    fn weights(&self, name: &str) -> Result<ArrayViewD<'_, f32>> {
        let tensor = self.0.tensor(name)?;
        let values = bytemuck::try_cast_slice(tensor.data()).map_err(|error| error.to_string())?;
        Ok(ArrayViewD::from_shape(tensor.shape(), values)?)
    }

    fn vector(&self, layer: &str, part: &str) -> Result<ArrayView1<'_, f32>> {
        Ok(self.weights(&format!("{layer}.{part}"))?.into_dimensionality()?)
    }

    /// A convolution, as one product of matrices, and then its batch normalisation.
    fn convolve(
        &self,
        input: &Features,
        [convolution, norm]: [&str; 2],
        stride: usize,
    ) -> Result<Features> {
        let filters = self.weights(&format!("{convolution}.weight"))?;
        let (count, size) = (filters.shape()[0], filters.shape()[2]);
        let (patches, (height, width)) = patches(input, size, stride);
        let mut output = filters.into_shape_with_order((count, patches.nrows()))?.dot(&patches);

        let [scale, shift] = [self.vector(norm, "weight")?, self.vector(norm, "bias")?];
        let [mean, variance] =
            [self.vector(norm, "running_mean")?, self.vector(norm, "running_var")?];
        for (channel, mut values) in output.outer_iter_mut().enumerate() {
            let factor = scale[channel] / (variance[channel] + 1e-5).sqrt();
            let offset = shift[channel] - mean[channel] * factor;
            values.mapv_inplace(|value| value * factor + offset);
        }
        Ok(output.into_shape_with_order((count, height, width))?)
    }

    fn block(&self, input: Features, name: &str, stride: usize) -> Result<Features> {
        let step = |input: &Features, parts: [&str; 2], stride| {
            self.convolve(
                input,
                parts.map(|part| format!("{name}.{part}")).each_ref().map(String::as_str),
                stride,
            )
        };
        let inner = step(&rectify(step(&input, ["conv1", "bn1"], stride)?), ["conv2", "bn2"], 1)?;
        let shortcut = if stride > 1 {
            step(&input, ["downsample.0", "downsample.1"], stride)?
        } else {
            input
        };
        Ok(rectify(inner + shortcut))
    }

    fn scores(&self, image: &Features) -> Result<Array1<f32>> {
        let mut features = pool(&rectify(self.convolve(image, ["conv1", "bn1"], 2)?));
        for layer in 1..=4 {
            features =
                self.block(features, &format!("layer{layer}.0"), if layer > 1 { 2 } else { 1 })?;
            features = self.block(features, &format!("layer{layer}.1"), 1)?;
        }
        let means: Option<Array1<f32>> =
            features.outer_iter().map(|channel| channel.mean()).collect();
        let classes: ArrayView2<'_, f32> = self.weights("fc.weight")?.into_dimensionality()?;
        Ok(classes.dot(&means.ok_or("the picture is empty")?) + self.vector("fc", "bias")?)
    }
}

fn rectify(features: Features) -> Features {
    features.mapv_into(|value| value.max(0.0))
}

/// A column for each square of `size` around every `stride`th pixel, with zeros beyond the edges, and
/// how many rows and columns of squares there are.
fn patches(input: &Features, size: usize, stride: usize) -> (Array2<f32>, (usize, usize)) {
    let ((channels, height, width), margin) = (input.dim(), size / 2);
    let mut padded = Features::zeros((channels, height + 2 * margin, width + 2 * margin));
    padded.slice_mut(s![.., margin..margin + height, margin..margin + width]).assign(input);
    let shape = (height.div_ceil(stride), width.div_ceil(stride));
    let mut patches = Array2::zeros((channels * size * size, shape.0 * shape.1));
    for (index, row) in patches.outer_iter_mut().enumerate() {
        let (channel, y, x) = (index / (size * size), index / size % size, index % size);
        let shifted = padded.slice(s![channel, y..y + height; stride, x..x + width; stride]);
        row.into_shape_with_order(shape).expect("a row is contiguous").assign(&shifted);
    }
    (patches, shape)
}

/// The greatest of each 3 × 3 square around every other pixel. No input is below the padding's zero.
fn pool(input: &Features) -> Features {
    let ((patches, (height, width)), channels) = (patches(input, 3, 2), input.dim().0);
    let mut output = Array2::zeros((channels, height * width));
    for (index, row) in patches.axis_iter(Axis(0)).enumerate() {
        Zip::from(output.row_mut(index / 9))
            .and(row)
            .for_each(|greatest: &mut f32, &value| *greatest = greatest.max(value));
    }
    output.into_shape_with_order((channels, height, width)).expect("the size is the same")
}

fn run(input: &[u8]) -> Result<Vec<u8>> {
    let Picture { pixels, width, height } = Picture::decode(input)?;
    let pixels = Array3::from_shape_vec((height.into(), width.into(), 3), pixels)?;
    let normal = |(channel, y, x)| {
        (f32::from(pixels[(y, x, channel)]) / 255.0 - MEAN[channel]) / DEVIATION[channel]
    };
    let image = Features::from_shape_fn((3, height.into(), width.into()), normal);
    let scores = Network(SafeTensors::deserialize(&FILE.1)?).scores(&image)?;
    // The scores are left out, since their last digits differ between targets.
    let mut classes: Vec<_> = (0..scores.len()).collect();
    classes.sort_by(|&one, &other| scores[other].total_cmp(&scores[one]));
    Ok(format!("{:?}\n", &classes[..3]).into())
}
