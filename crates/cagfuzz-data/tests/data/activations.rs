use approx::assert_abs_diff_eq;
use cagfuzz_core::{Activations, Layout, Result};
use cagfuzz_data::{ActivationReader, Channels};

use crate::support::*;

fn read(
    reader: ActivationReader,
    arrays: &[(&str, Vec<u8>)],
) -> Result<(Activations<'static>, String)> {
    let (scratch, mut warnings) = (Scratch::new(), String::new());
    let path = scratch.file("a.npz", npz(arrays));
    Ok((reader.open(path, &mut |warning| warnings += &warning)?, warnings))
}

fn counting(shape: &str, count: u8) -> Vec<u8> {
    npy("|u1", shape, &Vec::from_iter(0..count))
}

fn floats(shape: &str, values: &[f64]) -> Vec<u8> {
    npy("<f8", shape, &Vec::from_iter(values.iter().flat_map(|value| value.to_le_bytes())))
}

#[test]
fn layers_lie_end_to_end_in_the_files_order_or_in_the_one_asked_for() -> Result<()> {
    let arrays = [
        ("z", counting("(2, 3)", 6)),
        ("predicted", floats("(2,)", &[7.0, 0.0])),
        ("y_true", counting("(2,)", 2)),
        ("a", floats("(2, 1, 1, 1)", &[-1.5, 0.25])),
    ];
    let (found, warnings) = read(ActivationReader::new(), &arrays)?;
    assert_eq!(found.layout(), &Layout::new([("z", 3), ("a", 1)])?);
    assert_abs_diff_eq!(found.values(), &[0.0, 1.0, 2.0, -1.5, 3.0, 4.0, 5.0, 0.25][..]);
    assert_eq!(found.predicted(), Some(&[7, 0][..]));
    assert!(
        found.extremes().is_none() && warnings.contains("`y_true` is not a layer"),
        "{warnings}"
    );

    let asking =
        |layers: [_; 2]| read(ActivationReader::new().layout(&Layout::new(layers)?), &arrays);
    assert_abs_diff_eq!(&asking([("a", 1), ("z", 3)])?.0.values()[..4], &[-1.5, 0.0, 1.0, 2.0][..]);
    assert_refused(asking([("a", 1), ("z", 4)]), "has no layer `z` of 4 neurons");
    Ok(())
}

#[test]
fn unpooled_arrays_are_averaged_along_the_right_axes_in_either_order() -> Result<()> {
    let by_column: Vec<u8> =
        (0..24).map(|at| at % 2 * 12 + at / 2 % 2 * 6 + at / 4 % 2 * 3 + at / 8).collect();
    for array in
        [counting("(2, 2, 2, 3)", 24), npy_ordered("|u1", "True", "(2, 2, 2, 3)", &by_column)]
    {
        let (arrays, reader) = ([("conv", array)], ActivationReader::new);
        for (reader, expected) in [
            (reader().channels(Channels::First), vec![2.5, 8.5, 14.5, 20.5]),
            (reader().channels(Channels::Last), vec![4.5, 5.5, 6.5, 16.5, 17.5, 18.5]),
            (reader().every_element(), Vec::from_iter((0..24u8).map(f32::from))),
        ] {
            let (found, warnings) = read(reader, &arrays)?;
            assert_abs_diff_eq!(found.values(), &expected[..]);
            assert_abs_diff_eq!(
                found.extremes().unwrap().as_flattened(),
                &[0.0, 11.0, 12.0, 23.0][..]
            );
            assert_eq!(warnings, "");
        }
        assert_refused(read(reader(), &arrays), "looks like channels last");
    }
    let arrays = [("conv", counting("(1, 3, 2, 2)", 12)), ("tokens", counting("(1, 3, 2)", 6))];
    let (guessed, warnings) = read(ActivationReader::new(), &arrays)?;
    assert_abs_diff_eq!(guessed.values(), &[1.5, 5.5, 9.5, 2.0, 3.0][..]);
    assert!(warnings.contains("channels of `conv`, `tokens`"), "{warnings}");
    Ok(())
}

#[test]
fn faults_are_named() {
    let layer = || ("fc", counting("(2, 2)", 4));
    for (arrays, cause) in [
        (vec![("predicted", counting("(2,)", 2))], "has no layer among `predicted`"),
        (vec![layer(), ("b", counting("(3, 1)", 3))], "`fc` has 2 rows and `b` has 3"),
        (vec![("fc", counting("(0, 4)", 0))], "it is empty"),
        (vec![("fc", npy("|S1", "(1, 2)", b"ab"))], "holds text"),
        (vec![("fc", counting("(2, 3)", 5))], "`fc`: is damaged"),
        (vec![("fc", floats("(2, 1)", &[0.0, 1e39]))], "`fc` holds a NaN or infinity in row 1"),
        (vec![("fc", floats("(2, 2, 1)", &[0.0, 0.0, f64::NAN, 0.0]))], "in row 1"),
        (vec![layer(), ("predicted", counting("(2, 2)", 4))], "is not 2 numbers"),
        (vec![layer(), ("predicted", floats("(2,)", &[0.0, 0.9]))], "holds 0.9 in row 1"),
        (vec![layer(), ("predicted", floats("(2,)", &[-1.0, 0.0]))], "holds -1 in row 0"),
    ] {
        assert_refused(read(ActivationReader::new(), &arrays), cause);
    }
    let scratch = Scratch::new();
    let bare = scratch.file("a.npy", layer().1);
    assert_refused(ActivationReader::new().open(bare, &mut drop), "is not an .npz file");
}
