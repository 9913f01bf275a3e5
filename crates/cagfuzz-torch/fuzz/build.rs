//! Lets this package's executables find libtorch.

fn main() {
    cagfuzz_link::add_rpath();
}
