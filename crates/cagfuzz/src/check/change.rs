use cagfuzz_core::Setting;

/// One thing to change, in words and, if it is no class order, as settings. Both are empty for no change.
#[derive(Default)]
pub(super) struct Change<T> {
    pub(super) cause: String,
    pub(super) settings: Vec<Setting>,
    pub(super) value: T,
}

pub(super) fn setting(name: &'static str, value: impl ToString) -> Setting {
    Setting::new(name, Some(value.to_string()))
}
