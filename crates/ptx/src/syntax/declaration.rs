//! Variables, parameters and initialisers.

use super::expression::{Number, float_bits};
use super::lexer::Kind;
use super::parser::{Parsed, Parser};
use super::{Reference, Variable, type_bytes, vector_lanes};

const MOST_DIMENSIONS: usize = 32;
/// What an initialiser may spell out or skip over.
const LARGEST_INITIALISER_BYTES: u64 = 1 << 28;

/// The bytes of an array with these lengths, if all are known.
fn array_bytes(element_bytes: Option<u64>, lengths: &[Option<u64>]) -> Option<u64> {
    let mut bytes = element_bytes?;
    for &length in lengths {
        bytes = bytes.checked_mul(length?)?;
    }
    Some(bytes)
}

impl Parser<'_> {
    /// Reads `.space .align 8 .v4 .type` as a variable that has no name yet.
    fn variable_type(&mut self) -> Parsed<Variable> {
        let space = self.take(Kind::Directive, "a state space")?[1..].to_owned();
        let mut variable = Variable { space, scope: self.scope, lanes: 1, ..Variable::default() };
        // `.const[2]`, a bank of ISA 2.x.
        if self.token.text == "[" {
            self.skip_brackets("[", "]")?;
        }
        let mut is_pointee = false;
        while self.token.kind == Kind::Directive {
            match &self.advance()[1..] {
                "attribute" => self.skip_brackets("(", ")")?,
                "ptr" => is_pointee = true,
                "align" if is_pointee => drop(self.integer()?),
                "align" => variable.align_bytes = self.integer()? as u64,
                _ if is_pointee => {}
                other => match vector_lanes(other) {
                    Some(lanes) => variable.lanes = lanes,
                    None => variable.type_name = other.to_owned(),
                },
            }
        }
        if variable.type_name.is_empty() {
            return Err(self.unexpected("a type"));
        }
        variable.size_bytes = type_bytes(&variable.type_name).map(|bytes| bytes * variable.lanes);
        variable.align_bytes = variable.align_bytes.max(variable.size_bytes.unwrap_or(1));
        Ok(variable)
    }

    /// The `<5>` of `%r<5>`.
    pub(super) fn name_count(&mut self) -> Parsed<Option<u64>> {
        if !self.accept("<") {
            return Ok(None);
        }
        let count = self.integer()? as u64;
        self.require(">")?;
        Ok(Some(count))
    }

    fn variable(&mut self, kind: &Variable) -> Parsed<Variable> {
        let position = self.token.position;
        let name = self.name()?;
        let count = self.name_count()?;
        let mut variable = Variable { position, name, count, ..kind.clone() };
        let mut lengths: Vec<Option<u64>> = Vec::new();
        while self.accept("[") {
            lengths.push(if self.token.text == "]" { None } else { u64::try_from(self.integer_expression()?).ok() });
            self.require("]")?;
            if lengths.len() > MOST_DIMENSIONS {
                return Err(self.unexpected(&format!("at most {MOST_DIMENSIONS} dimensions")));
            }
        }
        if kind.lanes > 1 {
            lengths.push(Some(kind.lanes));
        }
        // The bytes of the whole, then of one step along each dimension.
        let element_bytes = type_bytes(&kind.type_name);
        let strides: Vec<_> = (0..=lengths.len()).map(|from| array_bytes(element_bytes, &lengths[from..])).collect();
        variable.size_bytes = strides[0];
        if self.accept("=") {
            if element_bytes.is_none() {
                self.skip_brackets("{", "}")?;
                return Ok(variable);
            }
            let mut bytes = Vec::new();
            self.initialiser(&mut variable, &mut bytes, &strides)?;
            variable.size_bytes = variable.size_bytes.or(Some(bytes.len() as u64));
            variable.initial = Some(bytes);
        }
        Ok(variable)
    }

    fn initialiser(&mut self, variable: &mut Variable, bytes: &mut Vec<u8>, strides: &[Option<u64>]) -> Parsed<()> {
        if strides.len() == 1 || !self.accept("{") {
            return self.element(variable, bytes);
        }
        while self.token.text != "}" {
            // A row that is given in part is padded with zeros.
            if let Some(stride @ 1..) = strides[1]
                && self.token.text == "{"
            {
                let start = (bytes.len() as u64).checked_next_multiple_of(stride);
                let Some(start @ ..=LARGEST_INITIALISER_BYTES) = start else {
                    return Err(self.unexpected("an initialiser of at most 256 MiB"));
                };
                bytes.resize(start as usize, 0);
            }
            self.initialiser(variable, bytes, &strides[1..])?;
            let is_integer = variable.type_name.starts_with(['b', 'u', 's']);
            if let [_, Some(size @ ..=8)] = strides
                && self.token.text == ","
                && is_integer
            {
                while let Some(value) = self.lexer.listed_integer() {
                    bytes.extend(value.to_le_bytes().into_iter().take(*size as usize));
                }
            }
            if !self.accept(",") {
                break;
            }
        }
        self.require("}")
    }

    fn element(&mut self, variable: &mut Variable, bytes: &mut Vec<u8>) -> Parsed<()> {
        let size = type_bytes(&variable.type_name).unwrap_or(1);
        let is_masked = self.token.text.starts_with("0x") && self.peek().text == "(";
        let mut mask = u64::MAX;
        if is_masked {
            mask = self.integer()? as u64;
            self.require("(")?;
        }
        let value = if self.token.kind == Kind::Word && self.token.text != "WARP_SZ" {
            let is_generic = self.token.text == "generic" && self.peek().text == "(";
            if is_generic {
                self.advance();
                self.advance();
            }
            let symbol = self.name()?;
            if is_generic {
                self.require(")")?;
            }
            let offset = if matches!(self.token.text, "+" | "-") { self.integer_expression()? } else { 0 };
            variable.references.push(Reference { at_byte: bytes.len() as u64, symbol, offset, is_generic, mask });
            0
        } else {
            match self.expression()? {
                Number::Integer(value) if matches!(variable.type_name.as_str(), "f32" | "f64") => {
                    float_bits(&format!("{value}.0"), 8 * size as u32)
                }
                Number::Integer(value) => (value as u64 & mask).unbounded_shr(mask.trailing_zeros()),
                Number::Float(text) => float_bits(&text, 8 * size as u32),
            }
        };
        bytes.extend(&u128::from(value).to_le_bytes()[..size as usize]);
        if is_masked { self.require(")") } else { Ok(()) }
    }

    pub(super) fn declaration(&mut self) -> Parsed<Vec<Variable>> {
        let kind = self.variable_type()?;
        let variables = self.list(|parser| parser.variable(&kind))?;
        self.require(";")?;
        Ok(variables)
    }

    pub(super) fn parameters(&mut self) -> Parsed<Vec<Variable>> {
        if !self.accept("(") || self.accept(")") {
            return Ok(Vec::new());
        }
        let parameters = self.list(|parser| parser.variable_type().and_then(|kind| parser.variable(&kind)))?;
        self.require(")")?;
        Ok(parameters)
    }
}
