//! PTX's scalar types.

/// A binary floating-point format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// 4 bits: 2 of exponent and 1 of fraction. Like the two of 6 bits, it has no infinity and no NaN.
    E2m1,
    /// The low 6 bits of a byte: 2 of exponent and 3 of fraction.
    E2m3,
    /// The low 6 bits of a byte: 3 of exponent and 2 of fraction.
    E3m2,
    /// 8 bits: 4 of exponent and 3 of fraction. It has no infinity.
    E4m3,
    /// 8 bits: 5 of exponent and 2 of fraction.
    E5m2,
    /// IEEE half precision.
    F16,
    /// The upper half of a single.
    Bf16,
    /// A single whose lowest 13 bits do not count.
    Tf32,
    /// IEEE single precision.
    F32,
    /// IEEE double precision.
    F64,
}

/// How an instruction reads the bits of an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    /// Of the whole, also for a pair. A predicate has one.
    pub bits: u32,
    pub is_signed: bool,
    pub format: Option<Format>,
    /// Two values side by side.
    pub is_pair: bool,
}

impl Type {
    /// Also what `.b32` and the like are taken as.
    pub const fn unsigned(bits: u32) -> Self {
        Self { bits, is_signed: false, format: None, is_pair: false }
    }

    /// The type that a modifier names, if it names one.
    pub fn named(name: &str) -> Option<Self> {
        let (single, is_pair) = name.strip_suffix("x2").map_or((name, false), |single| (single, true));
        let (format, bits) = match (single, is_pair) {
            ("pred", false) => return Some(Self::unsigned(1)),
            ("e2m1", true) => (Format::E2m1, 8),
            ("e2m3", true) => (Format::E2m3, 16),
            ("e3m2", true) => (Format::E3m2, 16),
            ("e4m3", true) => (Format::E4m3, 16),
            ("e5m2", true) => (Format::E5m2, 16),
            ("f16", _) => (Format::F16, 16 << u32::from(is_pair)),
            ("bf16", _) => (Format::Bf16, 16 << u32::from(is_pair)),
            ("tf32", false) => (Format::Tf32, 32),
            ("f32", _) => (Format::F32, 32 << u32::from(is_pair)),
            ("u16" | "s16", true) => {
                return Some(Self { is_signed: single == "s16", is_pair, ..Self::unsigned(32) });
            }
            ("f64", false) => (Format::F64, 64),
            _ => {
                let bits =
                    name.strip_prefix(['b', 'u', 's'])?.parse().ok().filter(|bits| [8, 16, 32, 64].contains(bits))?;
                return Some(Self { is_signed: name.starts_with('s'), ..Self::unsigned(bits) });
            }
        };
        Some(Self { bits, is_signed: false, format: Some(format), is_pair })
    }

    /// Ones in all of its bits.
    #[inline]
    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits)
    }

    /// The low bits of `raw`, extended to 64 as this type's sign demands.
    #[inline]
    pub fn extend(self, raw: u64) -> u64 {
        if self.is_signed { sign_extend(raw, self.bits) as u64 } else { raw & self.mask() }
    }

    /// The integer that the low bits of `raw` stand for.
    #[inline]
    pub fn read(self, raw: u64) -> i128 {
        if self.is_signed { sign_extend(raw, self.bits).into() } else { (raw & self.mask()).into() }
    }

    /// The smallest integer that it holds.
    pub fn least(self) -> i128 {
        if self.is_signed { -1 << (self.bits - 1) } else { 0 }
    }

    /// The largest integer that it holds.
    pub fn most(self) -> i128 {
        self.least() + i128::from(self.mask())
    }
}

/// The low `bits` of `raw` as a signed integer.
#[inline]
pub fn sign_extend(raw: u64, bits: u32) -> i64 {
    (raw << (64 - bits)) as i64 >> (64 - bits)
}
