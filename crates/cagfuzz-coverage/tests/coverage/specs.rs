use cagfuzz_coverage::{CriterionSpec, Layout, Result};

use crate::support::{EVERY_CRITERION, assert_refused, noise, tracker, untrained};

#[test]
fn a_spec_and_its_tracker_write_text_that_means_the_same() -> Result<()> {
    let train = noise(&Layout::new([("a", 3), ("b", 2)])?, 90, 1);
    for text in EVERY_CRITERION.into_iter().chain(["nc", "dsc: layer = a", "nbc:margin=2"]) {
        let spec: CriterionSpec = text.parse()?;
        assert_eq!(spec.to_string().parse::<CriterionSpec>()?, spec);
        let original = tracker(text, &train)?;
        assert_eq!(tracker(&original.name(), &train)?.to_bytes(), original.to_bytes(), "{text}");
    }
    assert_eq!(tracker("lsc", &train)?.name(), "lsc:buckets=500,layer=b");
    Ok(())
}

#[test]
fn bad_specs_name_their_fault() -> Result<()> {
    let layout = Layout::new([("dense", 2)])?;
    for (spec, fault) in [
        ("ncc", "not a criterion"),
        ("nc:treshold=0.5", "`treshold=0.5` is not a setting"),
        ("nc:threshold=2", "below 1"),
        ("nc:threshold=nan,scale=raw", "finite"),
        ("nc:scale=big", "layer, pooled and raw"),
        ("nc:layer=dense", "not a setting"),
        ("kmnc:k=0", "`k=0`"),
        ("kmnc:k=3,k=4", "given twice"),
        ("kmnc:k=99999999999", "the limit is"),
        ("nbc", "the profile is empty"),
        ("nbc:margin=-1", "at least 0"),
        ("tknp:k=0", "`k=0`"),
        ("dsc", "the profile is empty"),
        ("dsc:buckets=0", "from 1 to"),
        ("lsc:high=3", "both `low` and `high`"),
        ("lsc:low=3,high=3", "rising"),
        ("lsc:low=0,high=inf", "finite"),
        ("mdsc:layer=fc", "no layer `fc`; choose from dense"),
        ("cluster:radius=nan", "finite"),
    ] {
        assert_refused(untrained(spec, &layout), fault);
    }
    Ok(())
}
