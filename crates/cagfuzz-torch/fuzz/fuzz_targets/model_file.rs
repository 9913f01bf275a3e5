//! Any bytes as a model's file: ONNX, `.pt2` or safetensors.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // TorchScript goes to libtorch's own loader, which is not what is under test.
    if !bytes.windows(13).any(|name| name == b"constants.pkl") {
        // A model that loads has been run on one image.
        let _ = cagfuzz_torch::Loader::new().parse("fuzzed", bytes);
    }
});
