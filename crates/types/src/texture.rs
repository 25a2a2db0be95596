//! The ways in which a kernel reads a buffer through the texture unit.

use serde::{Deserialize, Serialize};

/// A texture object over the start of a buffer. Coordinates count texels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Texture {
    /// One row of texels of four 32-bit words, which are fetched as they are.
    Words {
        /// How many there are.
        texels: u32,
    },
    /// Rows of texels of four bytes, which are read as 0 to 1 and filtered linearly. The edges repeat.
    Image {
        /// The texels in a row.
        width: u32,
        /// The rows, which follow each other without a gap.
        height: u32,
    },
}

impl Texture {
    /// How much of its buffer it covers.
    pub fn bytes(self) -> u64 {
        match self {
            Self::Words { texels } => 16 * u64::from(texels),
            Self::Image { width, height } => 4 * u64::from(width) * u64::from(height),
        }
    }
}
