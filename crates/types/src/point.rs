//! What a meter misses of the board, by where it sits.

use crate::MeasuringPoint;

impl MeasuringPoint {
    /// In a sentence, or `None` for a meter that sees the whole board.
    pub fn what_it_misses(self) -> Option<&'static str> {
        match self {
            Self::Board => None,
            Self::Cables => Some(
                "A meter on the cables sees only part of the board: it misses the slot, which feeds published cards 1 to \
             30 % of their power, and more watts under load than at rest.",
            ),
            Self::Slot => Some(
                "A meter on the slot sees only part of the board: it misses the cables, which carry most of the load.",
            ),
            Self::Wall => Some(
                "A wall meter sees the whole machine through its power supply, whose losses move with the load, so its \
             watts are not the board's.",
            ),
        }
    }
}
