//! The way out of an error, in a form that each front end can put in its own words.

/// One of a job's settings, and perhaps a value for it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Setting {
    /// Its key in a spec, such as `bit_depth`.
    pub name: &'static str,
    /// As a user would type it. A word in capitals stands for any value.
    pub value: Option<String>,
}

impl Setting {
    /// A setting with the given fields.
    pub fn new(name: &'static str, value: Option<String>) -> Self {
        Self { name, value }
    }
}

/// How a front end writes some settings that go together.
pub type Wording = dyn Fn(&[Setting]) -> String;

/// The [`Wording`] of a spec, as in `` `arch = "lenet5", bgr = true` ``.
pub fn as_keys(settings: &[Setting]) -> String {
    let key = |Setting { name, value }: &Setting| match value {
        Some(value) if value.parse::<f64>().is_ok() || value.parse::<bool>().is_ok() => {
            format!("{name} = {value}")
        }
        Some(value) => format!("{name} = {value:?}"),
        None => name.to_string(),
    };
    format!("`{}`", Vec::from_iter(settings.iter().map(key)).join(", "))
}

/// A sentence about some settings. Make one with [`advice!`](crate::advice).
#[derive(Debug, Clone)]
pub struct Advice {
    sentence: String,
    pub(crate) settings: Vec<Vec<Setting>>,
}

impl Advice {
    /// `sentence` has a `{}` for each group of `settings`, and holds no text of the user's.
    pub fn new(sentence: impl Into<String>, settings: Vec<Vec<Setting>>) -> Self {
        Self { sentence: sentence.into(), settings }
    }

    /// The sentence, with its settings written by `word`.
    pub fn worded(&self, word: &Wording) -> String {
        let settings = self.settings.iter().map(|own| word(own)).chain([String::new()]);
        self.sentence.split("{}").zip(settings).map(|(text, own)| format!("{text}{own}")).collect()
    }
}

/// An [`Advice`]: `advice!("give {}, or set {}", bit_depth = 12, classes)`.
#[macro_export]
macro_rules! advice {
    ($sentence:expr $(, $name:ident $(= $value:expr)?)* $(,)?) => {
        $crate::Advice::new($sentence, vec![$(
            vec![$crate::Setting::new(stringify!($name), None $(.or(Some($value.to_string())))?)]
        ),*])
    };
}
