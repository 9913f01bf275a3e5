use cagfuzz_core::Setting;

/// One thing to change, in words and, if it is no class order, as settings. Both are empty for no change.
#[derive(Default)]
pub(crate) struct Change<T> {
    pub(crate) cause: String,
    pub(crate) settings: Vec<Setting>,
    pub(crate) value: T,
}

pub(crate) fn setting(name: &'static str, value: impl ToString) -> Setting {
    Setting::new(name, Some(value.to_string()))
}
