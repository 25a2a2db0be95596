//! The colours of all charts. The hues are Okabe and Ito's, which colour-blind readers can tell apart.

/// A colour as CSS spells it.
pub type Colour = &'static str;

pub const BLUE: Colour = "#0072b2";
pub const ORANGE: Colour = "#d55e00";
pub const GREEN: Colour = "#009e73";
pub const PINK: Colour = "#cc79a7";
pub const AMBER: Colour = "#e69f00";
pub const SKY: Colour = "#56b4e9";
pub const BLACK: Colour = "#000";
pub const WHITE: Colour = "#fff";

/// For a reference, or for what is neither good nor bad.
pub const GREY: Colour = "#8c959f";
pub const INK: Colour = "#1c2128";
pub const FAINT_INK: Colour = "#57606a";
pub const WARNING: Colour = "#b3261e";
pub const RULE: Colour = "#d0d7de";
pub const GRID: Colour = "#e6e9ed";
pub const BAND: Colour = "#e9f7ec";

/// In the order that series take them.
pub const HUES: [Colour; 7] = [BLUE, ORANGE, GREEN, PINK, AMBER, SKY, BLACK];
