//! What `torch.nn.functional.interpolate` becomes.

use cagfuzz_core::{Error, Result};

use crate::graph::Id;
use crate::import::{Call, unsupported};
use crate::ops::{Filter, Op, Resize, Rounding};

pub(super) fn upsample(call: &mut Call<'_>, filter: Filter, antialias: bool) -> Result<Id> {
    let (mut x, corners) = (call.get("self")?, call.or("align_corners", false)?);
    if corners && antialias {
        return Err(unsupported("align_corners", "true, with antialiasing,"));
    }
    let (sizes, factors): (Option<[i64; 2]>, Vec<f64>) =
        (call.optional("output_size")?, call.or("scale_factors", Vec::new())?);
    for (at, name) in ["scales_h", "scales_w"].into_iter().enumerate() {
        let (from, scale) = (
            call.net.side(x, at as i64 + 2)? as f64,
            call.optional(name)?.or(factors.get(at).copied()),
        );
        let size = sizes.map(|sizes| sizes[at]).or(scale.map(|scale| (from * scale) as i64));
        let size = size.ok_or_else(|| Error::invalid("has neither a size nor a scale"))?;
        if size as f64 == from {
            continue;
        }
        let centred =
            Resize::centred(at + 2, size, scale.map_or(from / size as f64, f64::recip), filter);
        let resize = match filter {
            _ if antialias => centred.antialiased(),
            _ if corners => {
                Resize { first: 0.0, step: (from - 1.0) / (size - 1).max(1) as f64, ..centred }
            }
            Filter::Nearest(Rounding::Down) => Resize { first: 0.0, ..centred },
            _ => centred,
        };
        x = call.net.add(Op::Resize(resize), &[x])?;
    }
    Ok(x)
}
