/// An input or attribute, as an export states it.
#[derive(Debug, Clone)]
pub(crate) enum Arg {
    None,
    /// The name of the image, a weight or an earlier output.
    Value(String),
    Int(i64),
    Float(f64),
    Text(String),
    List(Vec<Arg>),
    /// Of a type that no supported operator takes.
    Other,
}

impl Arg {
    pub(crate) fn items(&self) -> &[Self] {
        match self {
            Self::List(items) => items,
            single => std::slice::from_ref(single),
        }
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.items().iter().filter_map(|item| match item {
            Self::Value(name) => Some(name.as_str()),
            _ => None,
        })
    }
}
