//! Lets this package's executables find libtorch.

fn main() {
    cagfuzz_link::link_libtorch();
}
