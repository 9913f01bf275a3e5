//! Criteria with a fixed set of cells allocate nothing for each input.

use std::alloc::{GlobalAlloc, Layout as Request, System};
use std::cell::Cell;

use cagfuzz_core::RngKey;
use cagfuzz_coverage::{Activations, CriterionSpec, Layout, Result};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: every request goes to the system's allocator unchanged.
#[allow(unsafe_code, reason = "an allocator cannot be written without it")]
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, request: Request) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(request) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, request: Request) {
        unsafe { System.dealloc(memory, request) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_thousand_inputs_take_few_allocations() -> Result<()> {
    let (layout, mut rng) = (Layout::new([("a", 70), ("b", 5)])?, RngKey::new(0).rng());
    let values = Vec::from_iter((0..75 * 1200).map(|_| rng.normal()));
    let all = Activations::new(&layout, values)?
        .with_predicted(Vec::from_iter((0..1200).map(|row| row % 2)))?;
    let (train, test) = (all.slice(0..200), all.slice(200..1200));
    for text in [
        "nc:scale=pooled",
        "nc:scale=raw",
        "kmnc",
        "kmnc:k=9",
        "nbc",
        "snac",
        "tknc",
        "tknc:k=20",
        "lsc",
        "dsc",
        "mdsc",
    ] {
        let spec: CriterionSpec = text.parse()?;
        let mut profile = CriterionSpec::profile([&spec], &layout)?;
        profile.add(&train)?;
        let mut tracker = spec.build(&profile)?;
        let before = ALLOCATIONS.get();
        tracker.gains(&test)?;
        tracker.commit(&test)?;
        tracker.add(&test)?;
        let count = ALLOCATIONS.get() - before;
        assert!((1..100).contains(&count), "{text}: {count}");
    }
    Ok(())
}
