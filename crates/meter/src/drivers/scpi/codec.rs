//! Reads a reply as watts, unless it is garbled, blank or held.

use super::dialect::{Dialect, ELEMENTS, Layout};
use super::session::last_line;
use super::settings::{means_the_same, without_header};
use crate::driver::{LARGEST_VALUE, is_plausible};
use crate::polled::{Codec, Reply};
use picojoule_types::RailPowers;

const SAME_POWER_FACTOR: f64 = 0.01;
/// Live volts, amps and watts do not all keep their last digit for this long.
const LONGEST_REPEAT_S: f64 = 1.5;

/// What shows that a reply's power has lost a character: it is shorter than before, and no longer the same share
/// of volts times amps. A meter that writes small values shorter keeps its power factor.
#[derive(Clone, Copy)]
struct Shape {
    power_characters: usize,
    power_factor: Option<f64>,
}

impl Shape {
    fn is_cut_from(self, last: Self) -> bool {
        let keeps_factor = match (self.power_factor, last.power_factor) {
            (Some(now), Some(before)) => (now / before - 1.0).abs() < SAME_POWER_FACTOR,
            _ => false,
        };
        self.power_characters < last.power_characters && !keeps_factor
    }
}

pub struct Scpi {
    dialect: Dialect,
    request: Vec<u8>,
    /// Each request also asks whether the display is held.
    asks_hold_state: bool,
    /// The commands that put the owner's settings back.
    undo: Vec<String>,
    /// Indices in [`ELEMENTS`].
    chosen: Vec<usize>,
    has_rails: bool,
    last_shapes: [Option<Shape>; ELEMENTS.len()],
    last_values: String,
    repeats: usize,
    most_repeats: usize,
}

/// The values of a reply that ends with the hold setting, and whether that is on.
pub fn split_hold_state(line: &str) -> Option<(&str, bool)> {
    let (values, state) = line.rsplit_once(';')?;
    let state = without_header(state.trim());
    let is_held = means_the_same(state, "ON");
    if is_held || means_the_same(state, "OFF") { Some((values, is_held)) } else { None }
}

/// The value of a field, unless it stands for "no data".
fn number(field: &str, scale: f64) -> Option<f64> {
    let value = field.parse::<f64>().ok()? * scale;
    // `NAN` and `INF` parse as numbers, and fail the comparison.
    if value.abs() < LARGEST_VALUE { Some(value) } else { None }
}

impl Scpi {
    pub fn new(dialect: Dialect, hold_query: Option<String>, undo: Vec<String>, interval_s: f64) -> Self {
        let request = match &hold_query {
            Some(hold_query) => dialect.command(&format!("{};{hold_query}", dialect.query)),
            None => dialect.command(&dialect.query),
        };
        Self {
            dialect,
            request,
            asks_hold_state: hold_query.is_some(),
            undo,
            chosen: vec![0],
            has_rails: false,
            last_shapes: [None; ELEMENTS.len()],
            last_values: String::new(),
            repeats: 0,
            most_repeats: (LONGEST_REPEAT_S / interval_s) as usize,
        }
    }

    /// Adds up these elements. With `has_rails`, each reading also carries every element.
    pub fn with_elements(self, chosen: Vec<usize>, has_rails: bool) -> Self {
        Self { chosen, has_rails, ..self }
    }

    fn judge(&mut self, line: &[u8]) -> Option<Reply> {
        let line = str::from_utf8(line).ok()?;
        let (values, says_held) = if self.asks_hold_state { split_hold_state(line)? } else { (line, false) };
        if says_held {
            return Some(Reply::Held);
        }
        let cells: Vec<&str> = values.split([',', ';']).map(str::trim).collect();
        match &self.dialect.layout {
            Layout::Triples { may_have_more } => {
                let due = 3 * self.dialect.elements.len();
                let is_whole = cells.len() == due || (*may_have_more && cells.len() > due);
                if is_whole { self.judge_triples(values, &cells) } else { None }
            }
            Layout::Described { fields, power_at, watts_per_unit, invalid } => {
                let cell = cells.get(*power_at)?;
                let is_blank = invalid.iter().any(|token| token.eq_ignore_ascii_case(cell));
                if is_blank || fields.is_some_and(|count| count != cells.len()) {
                    return None;
                }
                number(cell, *watts_per_unit).map(Reply::Watts)
            }
        }
    }

    fn judge_triples(&mut self, values: &str, cells: &[&str]) -> Option<Reply> {
        // Every element is judged, so that each is held against its own last shape next time.
        let mut elements_w = [Some(0.0); ELEMENTS.len()];
        for (&element, triple) in self.dialect.elements.iter().zip(cells.chunks_exact(3)) {
            elements_w[element] = vouched_watts(triple, &mut self.last_shapes[element]);
        }
        let elements_w: Vec<f64> = elements_w.into_iter().collect::<Option<_>>()?;
        let power_w: f64 = self.chosen.iter().map(|&element| elements_w[element]).sum();
        // An input with nothing on it reads the same for ever.
        if !self.asks_hold_state && power_w != 0.0 && self.has_stood_still(values) {
            return Some(Reply::Held);
        }
        Some(if self.has_rails { Reply::Rails(power_w, RailPowers::new(elements_w)) } else { Reply::Watts(power_w) })
    }

    /// All that shows a hold on a meter that cannot be asked.
    fn has_stood_still(&mut self, values: &str) -> bool {
        self.repeats = if values == self.last_values { self.repeats + 1 } else { 0 };
        values.clone_into(&mut self.last_values);
        self.repeats > self.most_repeats
    }
}

/// Holds the watts of `triple` against its own volts and amps, and against the reply before.
fn vouched_watts(triple: &[&str], last_shape: &mut Option<Shape>) -> Option<f64> {
    let &[volts_text, amps_text, watts_text] = triple else { return None };
    let watts = number(watts_text, 1.0)?;
    let volts_and_amps = number(volts_text, 1.0).zip(number(amps_text, 1.0));
    let shape = Shape {
        power_characters: watts_text.len(),
        power_factor: volts_and_amps.map(|(volts, amps)| watts / (volts * amps)),
    };
    // The first reply has only its own volts to be held against.
    let own_volts = Shape { power_characters: volts_text.len(), power_factor: None };
    if shape.is_cut_from(last_shape.replace(shape).unwrap_or(own_volts)) {
        return None;
    }
    let is_sound = volts_and_amps.is_none_or(|(volts, amps)| is_plausible(watts, volts, amps));
    is_sound.then_some(watts)
}

impl Codec for Scpi {
    fn request(&self) -> &[u8] {
        &self.request
    }

    fn decode(&mut self, reply: &[u8]) -> Reply {
        let Some(line) = last_line(reply) else { return Reply::Incomplete };
        self.judge(line).unwrap_or(Reply::Unusable)
    }

    fn closing_commands(&self) -> Vec<Vec<u8>> {
        self.undo.iter().map(|line| self.dialect.command(line)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::dialect;
    use super::*;

    fn wt310() -> Scpi {
        Scpi::new(dialect::wt300(), None, Vec::new(), 0.1)
    }

    #[test]
    fn a_reply_that_lost_a_character_is_dropped_or_as_good_as_right() {
        for good in ["230.12E+00,1.8450E+00,412.30E+00\n", "2.3012E+02,1.8450E+00,4.1230E+02\n"] {
            for (at, is_first) in (0..good.len()).flat_map(|at| [(at, true), (at, false)]) {
                let mut codec = wt310();
                if !is_first {
                    assert_eq!(codec.decode(good.as_bytes()), Reply::Watts(412.3));
                }
                let cut = [&good[..at], &good[at + 1..]].concat();
                if let Reply::Watts(watts) = codec.decode(cut.as_bytes()) {
                    assert!((watts - 412.3).abs() <= 4.2, "{cut}");
                }
                assert_eq!(codec.decode(good.as_bytes()), Reply::Watts(412.3), "after {cut}");
            }
        }
        let mut codec = wt310();
        codec.decode(b"230.1,0.4500,100.4\n");
        assert_eq!(codec.decode(b"230.1,0.4400,98.2\n"), Reply::Watts(98.2));
    }

    #[test]
    fn active_power_is_read_and_never_a_token_or_a_stray_line() {
        let good = "230.12E+00,1.8450E+00,412.30E+00";
        for reply in
            [format!("{good}\r\n"), format!("\n{good}\r"), format!("1,2,3\r\n{good}\n"), "NAN,NAN,412.3\n".into()]
        {
            assert_eq!(wt310().decode(reply.as_bytes()), Reply::Watts(412.3), "{reply}");
        }
        assert_eq!(wt310().decode(good.as_bytes()), Reply::Incomplete);
        let mut wt210 = Scpi::new(dialect::wt210(), None, Vec::new(), 0.1);
        assert_eq!(wt210.decode(format!("{good},424.6E+00\n").as_bytes()), Reply::Watts(412.3));
        for bad in ["9.91E+37", "9.9E+37", "NAN", "INF", "-INF", "41230E+00", "412.3,1", ""] {
            assert_eq!(wt310().decode(format!("230.12,1.845,{bad}\n").as_bytes()), Reply::Unusable, "{bad}");
        }
    }

    #[test]
    fn a_wt332s_second_triple_is_its_third_element() {
        let mut dialect = dialect::wt330();
        dialect.fit_to_model("YOKOGAWA,WT332E,C2WL21011V,F1.04");
        assert_eq!(dialect.settings.last().unwrap().value, "P,3");
        let mut codec = Scpi::new(dialect, None, Vec::new(), 0.1).with_elements(vec![2], true);
        let reply = codec.decode(b"230.0,1.000,200.0,230.0,2.000,400.0\n");
        assert_eq!(reply, Reply::Rails(400.0, RailPowers::new([200.0, 0.0, 400.0])));
        assert_eq!(codec.decode(b"230.0,1.000,200.0,230.0,2.000,INF\n"), Reply::Unusable);
    }

    #[test]
    fn a_meter_that_cannot_be_asked_is_held_once_all_its_digits_stand_still() {
        let mut codec = Scpi::new(dialect::hmc8015(), None, Vec::new(), 0.1);
        let replies: Vec<Reply> = (0..20).map(|_| codec.decode(b"230.1,1.845,412.3\n")).collect();
        assert_eq!(replies[5], Reply::Watts(412.3));
        assert_eq!(replies[19], Reply::Held);
        assert_eq!(codec.decode(b"230.2,1.845,412.3\n"), Reply::Watts(412.3));
    }

    #[test]
    fn a_meter_that_says_that_it_is_live_may_repeat_itself() {
        let mut codec = Scpi::new(dialect::wt300(), Some(":HOLD?".into()), Vec::new(), 0.1);
        assert!((0..50).all(|_| codec.decode(b"230.1,1.845,412.3;0\n") == Reply::Watts(412.3)));
        assert_eq!(codec.decode(b"230.1,1.845,412.3;:HOLD 1\n"), Reply::Held);
        assert_eq!(codec.decode(b"230.1,1.845,412.3\n"), Reply::Unusable);
    }
}
