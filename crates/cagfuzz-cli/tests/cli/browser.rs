//! The report, in headless Chromium.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::Value;

use crate::sandbox::{QUICK_GATE, SAMPLE, Sandbox, count, stderr};

/// Runs in the report, at a width, and leaves what it saw as the page's title.
const PROBE: &str = r#"<script>
document.body.style.width = "WIDTHpx";
const count = () => document.querySelectorAll("article").length;
const seen = { first: count(), verdict: document.querySelector(".verdict").textContent };
document.getElementById("more").click();
seen.more = count();
seen.overflow = document.body.scrollWidth - document.body.clientWidth;
seen.elements = document.querySelectorAll("marquee").length;
const filter = document.querySelector("select[name=cause]");
filter.selectedIndex = 2;
filter.dispatchEvent(new Event("change", { bubbles: true }));
seen.filtered = document.getElementById("shown").textContent;
addEventListener("load", () => {
  seen.picture = document.querySelector("article img").naturalWidth;
  document.title = encodeURIComponent(JSON.stringify(seen));
});
</script>"#;

/// Opens `page` with `probe` after it, and reads the title that this leaves.
pub(crate) fn look(sandbox: &Sandbox, page: &str, probe: &str, width: usize) -> Value {
    let page = fs::read_to_string(sandbox.path(page)).unwrap();
    fs::write(sandbox.path("probed.html"), page + &probe.replace("WIDTH", &width.to_string()))
        .unwrap();
    let mut chromium = sandbox.program("chromium");
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
    ]);
    chromium.args([
        "--disable-component-update",
        "--disable-sync",
        "--user-data-dir=profile",
        "--dump-dom",
    ]);
    // Chromium's sandbox cannot start as root.
    chromium.args(
        (fs::metadata(sandbox.path("probed.html")).unwrap().uid() == 0).then_some("--no-sandbox"),
    );
    let output = chromium
        .arg(format!("--window-size={},800", width.max(500)))
        .arg(sandbox.path("probed.html"))
        .output()
        .unwrap();
    let page = String::from_utf8_lossy(&output.stdout);
    let title =
        page.split(['<', '>']).skip_while(|&piece| piece != "title").nth(1).unwrap_or_default();
    let mut escapes = title.split('%');
    let decoded = escapes.next().unwrap().bytes().chain(escapes.flat_map(|piece| {
        std::iter::once(u8::from_str_radix(&piece[..2], 16).unwrap()).chain(piece[2..].bytes())
    }));
    serde_json::from_slice(&Vec::from_iter(decoded))
        .unwrap_or_else(|_| panic!("{title}\n{}", stderr(&output)))
}

#[test]
#[ignore = "needs chromium"]
fn the_report_filters_pages_fits_its_window_and_shows_names_as_text() {
    let sandbox = Sandbox::new();
    let names = (0..10).map(|class| format!("</script><marquee>{}{class}\n", "x".repeat(60)));
    fs::write(sandbox.path("names.txt"), String::from_iter(names)).unwrap();
    let run = sandbox.json(&format!("fuzz {SAMPLE} {QUICK_GATE} --classes names.txt --aeg aeg --seeds 60 --queries 1200 --out run"));
    for width in [1200, 360] {
        let seen = look(&sandbox, "run/report.html", PROBE, width);
        let counts =
            ["first", "more", "overflow", "elements", "picture"].map(|key| count(&seen, key));
        assert_eq!(counts, [24, 48, 0, 0, 3 * 28], "at {width}");
        assert!(seen["verdict"].as_str().unwrap().starts_with("</script><marquee>x"));
        assert!(
            seen["filtered"]
                .as_str()
                .unwrap()
                .ends_with(&format!("of {}.", run["causes"][1]["findings"])),
            "{seen}"
        );
    }
}
