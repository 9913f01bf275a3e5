use std::fmt;
use std::str::FromStr;

use cagfuzz_core::{Error, Result};
use serde::{Deserialize, Serialize};

/// One of several parts of a campaign, which share out its seeds and its queries. It reads and writes as `I/N`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Shard {
    index: usize,
    count: usize,
}

impl Shard {
    /// The only shard of a campaign that is not split.
    pub const WHOLE: Self = Self { index: 0, count: 1 };
    /// The most shards in a campaign.
    pub const MAX_COUNT: usize = 100_000;

    /// Shard `index` of `count`, counted from 0.
    pub fn new(index: usize, count: usize) -> Result<Self> {
        if index >= count || count > Self::MAX_COUNT {
            return Err(Error::invalid(format!(
                "there is no shard {index}/{count}: shards are numbered from 0 to N-1, and N is at most {}",
                Self::MAX_COUNT
            )));
        }
        Ok(Self { index, count })
    }

    /// Its number, from 0.
    pub fn index(self) -> usize {
        self.index
    }

    /// How many there are.
    pub fn count(self) -> usize {
        self.count
    }

    /// Its part of `total`. The parts add up, and differ by 1 at most.
    pub fn part_of(self, total: usize) -> usize {
        total / self.count + usize::from(self.index < total % self.count)
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers = text
            .split_once('/')
            .and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
        let (index, count) = numbers.ok_or_else(|| {
            Error::invalid(format!("`{text}` is not a shard: give I/N, as in 0/4"))
        })?;
        Self::new(index, count)
    }
}

impl TryFrom<String> for Shard {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Shard> for String {
    fn from(shard: Shard) -> Self {
        shard.to_string()
    }
}
