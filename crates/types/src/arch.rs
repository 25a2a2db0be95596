//! The names of GPU architectures.

use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr};

/// A GPU architecture as ptxas spells it, such as `sm_90` or `sm_90a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Arch {
    /// Compute capability times ten.
    pub number: u32,
    /// `a` or `f`: features of this chip or family alone.
    pub suffix: Option<char>,
}

/// A text is not the name of an [`Arch`].
#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not an architecture; write it as sm_80, sm_90 or sm_90a")]
pub struct ArchError(String);

impl Arch {
    /// From Hopper on, reads of one line by neighbouring SMs are merged on their way to L2.
    pub fn merges_reads_of_l2(self) -> bool {
        self.number >= 90
    }

    /// One without a suffix: 90 is `sm_90`.
    pub const fn new(number: u32) -> Self {
        Self { number, suffix: None }
    }

    /// Whether code for it may use what the suffix of `other` turns on: one chip's features, or a family's.
    pub fn has_features_of(self, other: Self) -> bool {
        match other.suffix {
            None => true,
            Some('a') => self == other,
            Some(_) => self.suffix.is_some() && self.number / 10 == other.number / 10 && self.number >= other.number,
        }
    }
}

/// The numbers of a version of PTX, CUDA or a tool, such as `8.7`. They compare as versions do.
pub fn release(version: &str) -> Vec<u32> {
    version.split('.').map_while(|part| part.parse().ok()).collect()
}

impl FromStr for Arch {
    type Err = ArchError;

    fn from_str(text: &str) -> Result<Self, ArchError> {
        let invalid = || ArchError(text.to_owned());
        let rest = text.strip_prefix("sm_").ok_or_else(invalid)?;
        let suffix = rest.chars().last().filter(|last| matches!(last, 'a' | 'f'));
        let digits = &rest[..rest.len() - usize::from(suffix.is_some())];
        if !(2..=3).contains(&digits.len()) || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(invalid());
        }
        Ok(Self { number: digits.parse().map_err(|_| invalid())?, suffix })
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.suffix {
            Some(suffix) => write!(out, "sm_{}{suffix}", self.number),
            None => write!(out, "sm_{}", self.number),
        }
    }
}

impl TryFrom<String> for Arch {
    type Error = ArchError;

    fn try_from(text: String) -> Result<Self, ArchError> {
        text.parse()
    }
}

impl From<Arch> for String {
    fn from(arch: Arch) -> Self {
        arch.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_round_trip_and_others_are_refused() {
        for good in ["sm_75", "sm_90a", "sm_100f", "sm_121"] {
            assert_eq!(good.parse::<Arch>().unwrap().to_string(), good);
        }
        for bad in ["", "90", "sm90", "sm_", "sm_a", "sm_9", "sm_+90", "sm_90x", "sm_9é"] {
            assert!(bad.parse::<Arch>().is_err(), "{bad}");
        }
    }
}
