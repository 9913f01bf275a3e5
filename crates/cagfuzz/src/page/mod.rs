pub(crate) mod boxes;
pub(crate) mod picture;

use cagfuzz_core::{Error, Result};
use minijinja::{Environment, UndefinedBehavior};
use serde::Serialize;

/// Fills in a MiniJinja `template` that extends `base.html`, with the blocks `title`, `style` and `body`.
///
/// Values are escaped, and the page can load nothing from elsewhere.
pub fn page(template: &str, context: impl Serialize) -> Result<String> {
    let render = || {
        let mut templates = Environment::new();
        templates.add_template("base.html", include_str!("base.html"))?;
        templates.add_template("style.css", include_str!("style.css"))?;
        templates.set_undefined_behavior(UndefinedBehavior::Strict);
        templates.add_filter("percent", |share: f64| format!("{:.1}%", 100.0 * share));
        templates.add_filter("whole", |share: f64| format!("{:.0}%", 100.0 * share));
        templates.add_filter("decimals", |value: f64, places: usize| format!("{value:.places$}"));
        // The name's extension turns escaping on.
        templates.render_named_str("page.html", template, context)
    };
    render().map_err(|cause| Error::context("the page cannot be made", cause))
}
