//! Searches, written once for any [`Parametric`](crate::Parametric) family.

mod conditions;
mod evolution;
mod forecast;
mod genomes;
mod gradient;
mod random;
mod simpler;
mod surrogate;
mod view;

pub use conditions::ConditionSearch;
pub use evolution::EvolutionSearch;
pub use gradient::GradientSearch;
pub use random::RandomSearch;
pub use surrogate::SurrogateSearch;
