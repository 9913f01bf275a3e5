use cagfuzz_kernels::{Activation, Convolution, Geometry, Kernels};

/// Channels, height and width.
pub(super) type Sides = [usize; 3];

pub(super) struct Step {
    pub(super) work: Work,
    /// Earlier steps.
    pub(super) inputs: Vec<usize>,
    pub(super) sides: Sides,
}

pub(super) enum Work {
    Input,
    /// The same row for every image.
    Constant(Vec<f32>),
    Convolve(Convolution),
    MaxPool(Geometry),
    /// Of each channel.
    Mean,
    /// A scale and a shift for each channel.
    Affine([Vec<f32>; 2], Activation),
    Add(Activation),
    /// Multiplies each channel of the first input by the second's one value for it.
    Scale,
    /// Takes each output from this place in its image's input, or else holds the value.
    Pick(Vec<Option<u32>>, f32),
    /// Along channels.
    Concat,
}

impl Step {
    /// In one image's output.
    pub(super) fn values(&self) -> usize {
        self.sides.iter().product()
    }

    pub(super) fn run(&self, kernels: Kernels, inputs: &[&[f32]], output: &mut [f32]) {
        let (values, channels) = (self.values(), self.sides[0]);
        let count = output.len() / values;
        let images = |input: usize| inputs[input].chunks(inputs[input].len() / count);
        match &self.work {
            Work::Input => output.copy_from_slice(inputs[0]),
            Work::Constant(row) => {
                output.chunks_mut(values).for_each(|own| own.copy_from_slice(row))
            }
            Work::Convolve(convolution) => convolution.run(inputs[0], output),
            Work::MaxPool(geometry) => kernels.max_pool(geometry, inputs[0], output),
            Work::Mean => {
                for (image, means) in images(0).zip(output.chunks_mut(values)) {
                    kernels.summarise(image, means);
                }
            }
            Work::Affine([scale, shift], then) => {
                kernels.affine(inputs[0], [scale, shift], *then, output)
            }
            Work::Add(then) => kernels.add([inputs[0], inputs[1]], *then, output),
            Work::Scale => {
                let zeros = vec![0.0; channels];
                for ((image, scale), output) in
                    images(0).zip(images(1)).zip(output.chunks_mut(values))
                {
                    kernels.affine(image, [scale, &zeros], Activation::None, output);
                }
            }
            Work::Pick(places, fill) => {
                for (image, output) in images(0).zip(output.chunks_mut(values)) {
                    for (value, place) in output.iter_mut().zip(places) {
                        *value = place.map_or(*fill, |place| image[place as usize]);
                    }
                }
            }
            Work::Concat => {
                let mut first = 0;
                for input in inputs {
                    let own = input.len() / (output.len() / channels);
                    for (from, to) in input.chunks(own).zip(output.chunks_mut(channels)) {
                        to[first..first + own].copy_from_slice(from);
                    }
                    first += own;
                }
            }
        }
    }
}
