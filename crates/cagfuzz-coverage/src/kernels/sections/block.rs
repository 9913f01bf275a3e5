//! Places the values of 16 neurons: by a quick estimate, and exactly where that leaves a doubt.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16, u32x16};

use crate::kernels::lanes::{LANES, set_bits};

/// The ranges of 16 neurons.
#[derive(Debug, Clone)]
#[repr(align(64))]
pub(super) struct Block {
    /// What distances are taken from.
    origin: [f32; LANES],
    /// A distance that lies in the middle of section k, which stands for none.
    beyond: [f32; LANES],
    /// A little under and a little over the sections in a unit of distance.
    density: [[f32; LANES]; 2],
    ranges: [[f32; 2]; LANES],
}

impl Block {
    pub(super) fn new(k: usize, low: &[f32], high: &[f32]) -> Self {
        // An estimate goes through five roundings of 2^-24 each.
        const SLACK: f32 = 3.0 * f32::EPSILON;
        let none = k as f32 + 0.5;
        // A constant or absent neuron is left so: every value is beyond it.
        let mut block = Self {
            origin: [f32::INFINITY; LANES],
            beyond: [none; LANES],
            density: [[1.0; LANES]; 2],
            ranges: [[0.0; 2]; LANES],
        };
        for (lane, (&low, &high)) in
            low.iter().zip(high).enumerate().filter(|(_, (low, high))| low < high)
        {
            let density = k as f32 / (high - low);
            let (under, over, beyond) =
                (density * (1.0 - SLACK), density * (1.0 + SLACK), none / density);
            block.ranges[lane] = [low, high];
            if [under, over, beyond].iter().all(|value| value.is_normal()) {
                // From -0, the distance of either zero is +0.
                block.origin[lane] = if low == 0.0 { -0.0 } else { low };
                (block.density[0][lane], block.density[1][lane], block.beyond[lane]) =
                    (under, over, beyond);
            } else {
                // 32 bits cannot estimate in this range, so every value is put in doubt.
                block.density[0][lane] = 0.0;
            }
        }
        block
    }

    /// Each value's section, or k, and beside it 0 unless that is in doubt.
    #[inline(always)]
    pub(super) fn estimate<S: Simd>(&self, values: f32x16<S>) -> [u32x16<S>; 2] {
        let simd = values.simd;
        let distance = values - f32x16::load_array_ref(simd, &self.origin);
        // Read as unsigned bits, a negative distance and a NaN are also beyond.
        let beyond = f32x16::load_array_ref(simd, &self.beyond).to_bits();
        let distance = f32x16::from_bits(distance.to_bits().min(beyond));
        let under =
            (distance * f32x16::load_array_ref(simd, &self.density[0])).to_int::<i32x16<S>>();
        let over =
            (distance * f32x16::load_array_ref(simd, &self.density[1])).to_int::<i32x16<S>>();
        [over.cast_unsigned(), (over ^ under).cast_unsigned()]
    }

    /// Each value's section, or k, with no doubt left.
    #[inline(always)]
    pub(super) fn place<S: Simd>(&self, values: f32x16<S>, k: usize) -> u32x16<S> {
        let [mut sections, doubts] = self.estimate(values);
        for lane in set_bits(doubts.simd_gt(0).to_bitmask()) {
            let [low, high] = self.ranges[lane];
            let inside = low < high && (low..=high).contains(&values[lane]);
            sections[lane] =
                if inside { exact_section(low, high, values[lane], k) } else { k } as u32;
        }
        sections
    }
}

/// The section of a value within `[low, high]`, with no rounding.
#[inline(always)]
fn exact_section(low: f32, high: f32, value: f32, sections: usize) -> usize {
    let ([low, high, value], k) = ([low, high, value].map(f64::from), sections as f64);
    let edge = ((value - low) / (high - low) * k + 0.5) as u32;
    // Is k * value below (k - edge) * low + edge * high? Each product fits in 53 bits, and what
    // their sum loses is recovered by Knuth's two-sum.
    let (left, right) = ((k - f64::from(edge)) * low, f64::from(edge) * high);
    let sum = left + right;
    let lost = (left - (sum - (sum - left))) + (right - (sum - left));
    let below = k * value < sum || (k * value == sum && lost > 0.0);
    (edge as usize - usize::from(below)).min(sections - 1)
}
