//! ONNX's `Resize`, and the `Upsample` that came before it.

use cagfuzz_core::{Error, Result};

use crate::graph::Id;
use crate::import::{Call, unsupported};
use crate::ops::{Filter, Op, Resize, Rounding};

pub(super) fn resize(call: &mut Call<'_>) -> Result<Id> {
    // These serve only `tf_crop_and_resize`, which is refused.
    call.skip("extrapolation_value");
    let (mut x, early) = (call.get("self")?, call.opset < 11);
    let roi: Vec<f64> = call.or("roi", Vec::new())?;
    let scales = call.or("scales", if early { roi } else { Vec::new() })?;
    let sizes: Vec<i64> = call.or("sizes", Vec::new())?;
    let axes = call.or("axes", Vec::from_iter(0..call.net.rank(x) as i64))?;
    if scales.len() + sizes.len() != axes.len() || !(scales.is_empty() || sizes.is_empty()) {
        return Err(Error::invalid("needs either a scale or a size for each axis"));
    }
    let policy = call.or("keep_aspect_ratio_policy", String::from("stretch"))?;
    if policy != "stretch" {
        return Err(unsupported("keep_aspect_ratio_policy", policy));
    }
    let mapping: String = call.or(
        "coordinate_transformation_mode",
        if early { "asymmetric" } else { "half_pixel" }.into(),
    )?;
    let (filter, antialias, inside_only) =
        (filter(call, early)?, call.or("antialias", false)?, call.or("exclude_outside", false)?);
    for (at, axis) in axes.into_iter().enumerate() {
        let from = call.net.side(x, axis)? as f64;
        let size =
            sizes.get(at).copied().unwrap_or_else(|| (from as f32 * scales[at] as f32) as i64);
        let step = scales.get(at).map_or(from / size as f64, |scale| scale.recip());
        if step == 1.0 {
            continue;
        }
        let centred = Resize::centred(call.net.axis(x, axis)?, size, step, filter);
        let mut resize = match mapping.as_str() {
            // Runtimes disagree on this one.
            _ if early && step > 1.0 && matches!(filter, Filter::Nearest(_)) => {
                return Err(unsupported("scales", "under 1"));
            }
            "pytorch_half_pixel" | "align_corners" if size == 1 => Resize { first: 0.0, ..centred },
            "half_pixel" | "pytorch_half_pixel" => centred,
            "asymmetric" => Resize { first: 0.0, ..centred },
            "align_corners" => {
                Resize { first: 0.0, step: (from - 1.0) / (size - 1) as f64, ..centred }
            }
            other => return Err(unsupported("coordinate_transformation_mode", other)),
        };
        (resize.widening, resize.inside_only) =
            (if antialias { step.max(1.0) } else { 1.0 }, inside_only);
        x = call.net.add(Op::Resize(resize), &[x])?;
    }
    Ok(x)
}

fn filter(call: &mut Call<'_>, early: bool) -> Result<Filter> {
    let rounding = match call
        .or::<String>("nearest_mode", if early { "floor" } else { "round_prefer_floor" }.into())?
        .as_str()
    {
        "floor" => Rounding::Down,
        "ceil" => Rounding::Up,
        "round_prefer_floor" => Rounding::HalfDown,
        "round_prefer_ceil" => Rounding::HalfUp,
        other => return Err(unsupported("nearest_mode", other)),
    };
    let coefficient = call.or("cubic_coeff_a", -0.75)?;
    match call.or("mode", String::from("nearest"))?.as_str() {
        "nearest" => Ok(Filter::Nearest(rounding)),
        "linear" | "bilinear" => Ok(Filter::Linear),
        "cubic" => Ok(Filter::Cubic(coefficient)),
        other => Err(unsupported("mode", other)),
    }
}
