//! Settles `1,234` and `1.234` by how the table's other numbers are written.

use crate::{Delimiter, Number, Row};

/// What a column's numbers show of their decimal mark.
#[derive(Clone, Copy, Debug, Default)]
struct Signs {
    has_point: bool,
    has_comma: bool,
    has_bare_digits: bool,
}

/// The decimal marks of a table's columns.
#[derive(Clone, Debug)]
pub struct Notation {
    columns: Vec<Signs>,
    table: Signs,
    pub(crate) delimiter: Delimiter,
}

/// A number's value in its table.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Resolved {
    /// The likelier reading.
    pub value: f64,
    /// Otherwise it may be a thousand times more, or less.
    pub is_certain: bool,
}

impl Notation {
    /// Looks through `rows`, which have `width` cells.
    pub fn of(rows: &[Row], width: usize, delimiter: Delimiter) -> Self {
        let mut columns = vec![Signs::default(); width];
        for row in rows {
            for (signs, cell) in columns.iter_mut().zip(&row.cells) {
                let Some(number) = Number::parse(cell) else { continue };
                signs.has_point |= number.with_comma.is_none();
                signs.has_comma |= number.with_point.is_none();
                signs.has_bare_digits |= number.with_point == number.with_comma;
            }
        }
        let mut notation = Self { columns, table: Signs::default(), delimiter };
        notation.sum_up();
        notation
    }

    /// Takes no sign from a column whose commas part a list, as in `16,16`.
    pub(crate) fn ignore(&mut self, column: usize) {
        self.columns[column] = Signs::default();
        self.sum_up();
    }

    fn sum_up(&mut self) {
        self.table.has_point = self.columns.iter().any(|signs| signs.has_point);
        self.table.has_comma = self.columns.iter().any(|signs| signs.has_comma);
    }

    /// By the number itself, or else its column, or else the other columns.
    #[inline]
    pub fn resolve(&self, column: usize, number: &Number) -> Resolved {
        match number.certain() {
            Some(value) => Resolved { value, is_certain: true },
            None => self.choose(self.columns[column], number),
        }
    }

    fn choose(&self, own: Signs, number: &Number) -> Resolved {
        let with_point = number.with_point.unwrap_or_default();
        let with_comma = number.with_comma.unwrap_or_default();
        let is_written_with_point = with_point.abs() < with_comma.abs();
        let is_comma_delimited = self.delimiter == Delimiter::Byte(b',');
        let has_own_sign = own.has_point || own.has_comma;
        let signs = if has_own_sign { own } else { self.table };
        let (value, is_certain) = match (signs.has_point, signs.has_comma) {
            (true, false) => (with_point, true),
            // Between commas, another column's `16,16` is as likely a pair.
            (false, true) if is_written_with_point && is_comma_delimited && !has_own_sign => (with_point, false),
            (false, true) => (with_comma, true),
            // Semicolons come from the countries in which 998 is followed by 1.002.
            (_, has_comma) if is_written_with_point => {
                let may_group = self.delimiter == Delimiter::Byte(b';') && (has_comma || own.has_bare_digits);
                (with_point, !may_group && !has_own_sign)
            }
            _ if is_comma_delimited || own.has_bare_digits => (with_point, false),
            _ => (with_comma, false),
        };
        Resolved { value, is_certain }
    }
}
