//! The readings that a table offers, and which of them are the board's power.

use super::meaning::{self, Place, is_called, is_energy, is_power, place, place_name};
use super::plan::Plan;
use super::{LogError, LogNote, LogOptions, LogSetting, ambiguous};
use picojoule_tabular::{Heading, LOST_MICRO, Quantity, Unit, is_blank};
use std::collections::BTreeSet;

const MOST_NAMES_LISTED: usize = 30;
/// Above this a supply is the mains, where volts times amps is more than the power.
const HIGHEST_DC_V: f64 = 70.0;

/// A reading: a column, or the product of several, in all rows or in those with one label.
#[derive(Clone, Debug)]
pub struct Channel {
    pub heading: Heading,
    /// Each with the unit of a cell that names none.
    pub factors: Vec<(usize, Option<Unit>)>,
    /// Its cells in the plan's key columns.
    pub label: Vec<String>,
    /// Where each factor has rows of its own, their labels.
    pub factor_labels: Vec<Vec<String>>,
    is_power: bool,
}

impl Channel {
    fn of_column(plan: &Plan, column: usize) -> Self {
        let heading = plan.headings[column].clone();
        Self {
            factors: vec![(column, heading.unit)],
            label: Vec::new(),
            factor_labels: Vec::new(),
            is_power: is_power(&heading),
            heading,
        }
    }

    pub fn stem(&self) -> &str {
        &self.heading.stem
    }

    pub fn is_energy(&self) -> bool {
        is_energy(&self.heading)
    }

    pub fn is_product(&self) -> bool {
        self.factors.len() > 1
    }

    fn may_be_factor(&self) -> bool {
        !self.is_power && meaning::may_be_draw(&self.heading)
    }

    fn labels(&self) -> (&[String], &[Vec<String>]) {
        (&self.label, &self.factor_labels)
    }

    fn column(&self) -> usize {
        self.factors[0].0
    }

    /// The same reading in the rows with `label`. `is_alone` says that rows hold no other.
    fn labelled(&self, plan: &Plan, label: Vec<String>, is_alone: bool) -> Self {
        let text = label.join(" ");
        if self.is_power || self.is_energy() {
            let name = if is_alone { text } else { format!("{text} {}", self.stem()) };
            let heading = Heading::with_unit(&name, self.heading.unit);
            return Self { is_power: self.is_power && meaning::may_be_draw(&heading), heading, label, ..self.clone() };
        }
        // A column of plain values has its unit in the label, in its cells, or in a column of units.
        let mut heading = Heading::new(&text);
        let row = plan.rows.iter().find(|row| plan.has_label(row, &label));
        let units = plan.columns().find(|&column| ["unit", "units"].contains(&plan.headings[column].stem.as_str()));
        let in_column = row.zip(units).and_then(|(row, column)| Unit::named(&row.cells[column]));
        let in_cell = row.and_then(|row| picojoule_tabular::Number::parse(&row.cells[self.column()])?.unit());
        heading.unit = in_cell.or(in_column).or(heading.unit);
        Self {
            factors: vec![(self.column(), heading.unit)],
            is_power: is_power(&heading),
            heading,
            label,
            factor_labels: Vec::new(),
        }
    }
}

fn listed<'a>(channels: impl IntoIterator<Item = &'a Channel>) -> String {
    let named = channels.into_iter().filter(|channel| !channel.stem().is_empty()).take(MOST_NAMES_LISTED);
    named.map(|channel| format!("`{}`", channel.stem().escape_debug())).collect::<Vec<_>>().join(", ")
}

fn having(channels: &[Channel], test: impl Fn(&Channel) -> bool) -> Vec<Channel> {
    channels.iter().filter(|channel| test(channel)).cloned().collect()
}

/// That of the rail `name`, or else a lone one that names no place.
fn power_factor(plan: &Plan, columns: &[Channel], name: &str) -> Option<Channel> {
    let mut all: Vec<Channel> = plan.columns().map(|column| Channel::of_column(plan, column)).collect();
    all.extend(having(columns, |it| !it.label.is_empty()));
    let at = |place: &str| having(&all, |it| meaning::is_power_factor(&it.heading) && place_name(&it.heading) == place);
    [at(name), at("")].into_iter().find(|found| found.len() == 1)?.pop()
}

fn product(plan: &Plan, columns: &[Channel], volts: &Channel, amps: &Channel) -> Channel {
    let place = [volts, amps].map(|part| place_name(&part.heading)).into_iter().find(|place| !place.is_empty());
    let name = place.unwrap_or_else(|| format!("{} x {}", volts.stem(), amps.stem()));
    let heading = Heading::with_unit(&name, None);
    let mut parts = vec![volts.clone(), amps.clone()];
    parts.extend(power_factor(plan, columns, &name));
    let factors = parts.iter().map(|part| part.factors[0]).collect();
    if volts.label.is_empty() {
        return Channel { heading, factors, label: Vec::new(), factor_labels: Vec::new(), is_power: true };
    }
    // The product is known once the last of its rows has come.
    let factor_labels: Vec<Vec<String>> = parts.into_iter().map(|part| part.label).collect();
    let first_row = |label: &&Vec<String>| plan.rows.iter().position(|row| plan.has_label(row, label));
    let label = factor_labels.iter().max_by_key(first_row).cloned().unwrap_or_default();
    Channel { heading, factors, label, factor_labels, is_power: true }
}

fn currents(columns: &[Channel]) -> Vec<Channel> {
    let is_current = |heading: &Heading| meaning::is_current(heading) || meaning::has_symbol(heading, &["i", "irms"]);
    having(columns, |it| it.may_be_factor() && is_current(&it.heading))
}

fn voltages(columns: &[Channel]) -> Vec<Channel> {
    let is_voltage =
        |heading: &Heading| meaning::is_voltage(heading) || meaning::has_symbol(heading, &["v", "u", "vrms", "urms"]);
    having(columns, |it| it.may_be_factor() && is_voltage(&it.heading) && !it.stem().contains("shunt"))
}

/// Each current times the voltage of the same place, or times a lone voltage that names no place.
fn products(plan: &Plan, columns: &[Channel]) -> Vec<Channel> {
    let mut volts = voltages(columns);
    let amps = currents(columns);
    if let [volts] = &volts[..]
        && (amps.len() == 1 || place_name(&volts.heading).is_empty())
    {
        return amps.iter().map(|amps| product(plan, columns, volts, amps)).collect();
    }
    let mut products = Vec::new();
    for amps in &amps {
        if let Some(at) = volts.iter().position(|volts| place_name(&volts.heading) == place_name(&amps.heading)) {
            products.push(product(plan, columns, &volts.remove(at), amps));
        }
    }
    products
}

fn is_apparent_power(plan: &Plan, channel: &Channel) -> bool {
    let [(volts, unit), _] = channel.factors[..] else { return false };
    let scale = unit.map_or(1.0, |unit| unit.scale);
    let label = channel.factor_labels.first().unwrap_or(&channel.label);
    let numbers = plan.rows.iter().filter(|row| plan.has_label(row, label)).filter_map(|row| plan.number(row, volts));
    picojoule_stats::median(numbers).is_some_and(|value| value * scale > HIGHEST_DC_V)
}

/// The columns that may hold the readings of rows that take turns.
fn values_by_turns(plan: &Plan, columns: &[Channel]) -> Vec<Channel> {
    let is_plain = |channel: &&Channel| ["value", "_value", "val", "reading"].contains(&channel.stem());
    if let Some(plain) = columns.iter().find(is_plain) {
        return vec![Channel { is_power: false, heading: Heading::new("value"), ..plain.clone() }];
    }
    let choices = [having(columns, |it| it.is_power), products(plan, columns), having(columns, Channel::is_energy)];
    let last_number = columns.iter().rfind(|channel| plan.numbers(channel.column()).next().is_some());
    choices.into_iter().find(|choice| !choice.is_empty()).unwrap_or_else(|| last_number.cloned().into_iter().collect())
}

/// Every column, or every value of every label.
fn offered(plan: &Plan, options: &LogOptions) -> Vec<Channel> {
    let is_free = |column: &usize| !plan.is_time_column(*column) && !plan.keys.contains(column);
    let columns: Vec<Channel> = plan.columns().filter(is_free).map(|column| Channel::of_column(plan, column)).collect();
    if plan.keys.is_empty() {
        return columns;
    }
    let mut labels: Vec<Vec<String>> = Vec::new();
    for row in &plan.rows {
        let label = plan.keys.iter().map(|&key| row.cells[key].clone()).collect();
        if !labels.contains(&label) {
            labels.push(label);
        }
    }
    let values = values_by_turns(plan, &columns);
    let all_of = |label: &Vec<String>| {
        values.iter().map(|value| value.labelled(plan, label.clone(), values.len() == 1)).collect::<Vec<_>>()
    };
    let mut channels: Vec<Channel> = labels.iter().flat_map(all_of).collect();
    // The rows of a label that the user names may begin further down.
    for name in options.columns.iter().filter(|_| plan.keys.len() == 1) {
        if !channels.iter().chain(&columns).any(|channel| is_called(&channel.heading, name)) {
            channels.extend(all_of(&vec![name.clone()]));
        }
    }
    channels
}

/// The GPUs that have a power column of their own.
pub fn offered_gpus(plan: &Plan, options: &LogOptions) -> BTreeSet<u32> {
    powers(plan, &offered(plan, options)).iter().filter_map(|channel| meaning::gpu_index(&channel.heading)).collect()
}

fn named(plan: &Plan, offered: &[Channel], names: &[String]) -> Result<Vec<Channel>, LogError> {
    let products = products(plan, offered);
    let mut chosen: Vec<Channel> = Vec::new();
    for name in names {
        let columns = having(offered, |channel| is_called(&channel.heading, name));
        // A rail's volts, amps and watts may all have one name.
        let choices =
            [having(&columns, |it| it.is_power), having(&products, |it| is_called(&it.heading, name)), columns];
        let Some(found) = choices.into_iter().find(|choice| !choice.is_empty()) else {
            let cause = format!("it has no column `{name}`, only {}", listed(offered));
            return Err(ambiguous(LogSetting::Columns, cause));
        };
        for channel in found {
            if !chosen.iter().any(|known| known.factors == channel.factors && known.labels() == channel.labels()) {
                chosen.push(channel);
            }
        }
    }
    chosen.sort_by_key(Channel::column);
    let products = self::products(plan, &chosen);
    if products.is_empty() {
        return Ok(chosen);
    }
    if products.len() != currents(&chosen).len() || products.len() + voltages(&chosen).len() != chosen.len() {
        let cause = format!("not each of these is a rail's volts or its amps: {}", listed(&chosen));
        return Err(ambiguous(LogSetting::Columns, cause));
    }
    Ok(products)
}

/// Those of several readings that say they are the board. None if that is in doubt.
fn of_the_board(plan: &Plan, readings: &[Channel], options: &LogOptions) -> Vec<Channel> {
    let at = |places: &[Place]| having(readings, |channel| places.contains(&place(&channel.heading)));
    let indices: BTreeSet<u32> = readings.iter().filter_map(|channel| meaning::gpu_index(&channel.heading)).collect();
    let wanted_index = match &options.device {
        Some(device) => device.parse().ok(),
        None => indices.first().copied().filter(|_| options.takes_first_device),
    };
    // Beside several GPUs, a total is no board's.
    if indices.len() > 1 || (!indices.is_empty() && wanted_index.is_some()) {
        return having(readings, |it| wanted_index.is_some() && meaning::gpu_index(&it.heading) == wanted_index);
    }
    if readings.len() == 1 && at(&[Place::OtherPart]).is_empty() {
        return readings.to_vec();
    }
    if !options.is_meter {
        let choices = [at(&[Place::Board]), at(&[Place::Gpu, Place::Unsaid])];
        return choices.into_iter().find(|choice| !choice.is_empty()).unwrap_or_default();
    }
    let rails = at(&[Place::Rail]).len();
    let mut choices = vec![at(&[Place::Board])];
    // Beside a slot, "GPU" may be only the cables, and beside its memory and a total only the chip.
    let has_memory = plan.headings.iter().any(meaning::is_gpu_memory_power);
    if rails == 0 && (!has_memory || at(&[Place::Total]).is_empty()) {
        choices.push(at(&[Place::Gpu]));
    }
    // A total is the board's only if it is the total of rails. PTDaemon's has no name but `Watts`.
    if rails + 1 == readings.len() {
        choices.push(at(&[if plan.has_names_in_rows { Place::Unsaid } else { Place::Total }]));
    }
    choices.into_iter().find(|choice| !choice.is_empty()).filter(|choice| choice.len() == 1).unwrap_or_default()
}

/// The power columns, less those that hold words; and, where there is no header, those that never change: the limits.
fn powers(plan: &Plan, offered: &[Channel]) -> Vec<Channel> {
    let holds_numbers = |channel: &Channel| {
        plan.numbers(channel.column()).next().is_some() || plan.cells(channel.column()).all(is_blank)
    };
    let powers = having(offered, |channel| channel.is_power && holds_numbers(channel));
    let is_numbered = |channel: &Channel| channel.stem() == (channel.column() + 1).to_string();
    let varies = |channel: &Channel| {
        let mut numbers = plan.numbers(channel.column());
        numbers.next().is_some_and(|first| numbers.any(|value| value != first))
    };
    let draws = having(&powers, |channel| !is_numbered(channel) || varies(channel));
    if draws.is_empty() { powers } else { draws }
}

/// The one column beside the time, if nothing says that it is something else.
fn only_value(plan: &Plan, offered: &[Channel]) -> Vec<Channel> {
    let numeric =
        having(offered, |it| plan.numbers(it.column()).next().is_some() && !plan.devices.contains(&it.column()));
    let is_plain = |it: &Channel| {
        let is_other = meaning::is_known(&it.heading)
            || it.stem().contains("energy")
            || meaning::has_symbol(&it.heading, &["i", "irms"]);
        it.heading.unit.is_none() && !is_other && meaning::may_be_draw(&it.heading)
    };
    if numeric.len() == 1 { having(&numeric, is_plain) } else { Vec::new() }
}

/// Beside power columns that may not be the whole board, another part may have only volts and amps, or only a counter.
fn with_other_parts(mut powers: Vec<Channel>, others: &[Channel]) -> Vec<Channel> {
    let places: Vec<Place> = powers.iter().map(|power| place(&power.heading)).collect();
    if places.is_empty() || places.iter().any(|it| matches!(it, Place::Board | Place::Unsaid | Place::Unknown)) {
        return powers;
    }
    for other in others {
        let is_a_part = match place(&other.heading) {
            Place::Rail | Place::OtherPart => true,
            Place::Gpu | Place::Board => !places.contains(&Place::Gpu),
            Place::Unsaid | Place::Total | Place::Unknown => false,
        };
        if is_a_part && powers.iter().all(|known| place_name(&known.heading) != place_name(&other.heading)) {
            powers.push(other.clone());
        }
    }
    powers
}

fn recognised(
    plan: &Plan,
    offered: &[Channel],
    options: &LogOptions,
    notes: &mut Vec<LogNote>,
) -> Result<Vec<Channel>, LogError> {
    let counters = having(offered, Channel::is_energy);
    let products = products(plan, offered);
    let mut powers = powers(plan, offered);
    if options.is_meter {
        powers = with_other_parts(powers, &[&products[..], &counters].concat());
    }
    let currents = currents(offered);
    if powers.is_empty() && (1..currents.len()).contains(&products.len()) {
        let cause = format!("not each of its currents has a voltage: {}", listed(&currents));
        return Err(ambiguous(LogSetting::Columns, cause));
    }
    let true_products = having(&products, |channel| !is_apparent_power(plan, channel));
    let choices = [powers, true_products, counters.clone(), products, only_value(plan, offered)];
    let Some(readings) = choices.into_iter().find(|choice| !choice.is_empty()) else {
        let cause = match listed(offered) {
            names if names.is_empty() => "it has no column of readings".into(),
            names => format!("none of its columns is known as power: {names}"),
        };
        return Err(ambiguous(LogSetting::Columns, cause));
    };
    let mut chosen = of_the_board(plan, &readings, options);
    if chosen.is_empty() {
        let what = match (readings.len(), plan.keys.is_empty()) {
            (1, _) => "only the power of another part than the board",
            (_, true) => "several power columns",
            (_, false) => "rows of several sensors",
        };
        return Err(ambiguous(LogSetting::Columns, format!("it has {what}: {}", listed(&readings))));
    }
    let others = having(&readings, |channel| chosen.iter().all(|own| own.stem() != channel.stem()));
    if !others.is_empty() {
        notes.push(LogNote::OtherPowers(listed(&others)));
    }
    if !options.is_meter && !chosen[0].is_energy() {
        let is_the_cards =
            |it: &Channel| !matches!(place(&it.heading), Place::OtherPart | Place::Rail | Place::Unknown);
        chosen.extend(having(&counters, is_the_cards));
    }
    Ok(chosen)
}

fn check(plan: &Plan, chosen: &[Channel], options: &LogOptions) -> Result<(), LogError> {
    for channel in chosen {
        if is_apparent_power(plan, channel) {
            let cause = "it has the volts and amps of the mains but no power factor, so its power is not known";
            return Err(LogError::Unreadable(cause.into()));
        }
        let is_unclear =
            |(_, unit): &(usize, Option<Unit>)| unit.is_some_and(|unit| unit.quantity == Quantity::Unclear);
        if channel.factors.iter().any(is_unclear) && options.watts_per_unit.is_none() {
            return Err(ambiguous(LogSetting::PowerUnit, format!("in `{}`, {LOST_MICRO}", channel.heading.name)));
        }
    }
    if options.is_meter && chosen.iter().any(|channel| channel.is_energy() != chosen[0].is_energy()) {
        return Err(ambiguous(LogSetting::Columns, format!("power and energy cannot be added: {}", listed(chosen))));
    }
    Ok(())
}

/// At least one: those that the user names, or else those that say they are the board.
pub fn choose(plan: &Plan, options: &LogOptions, notes: &mut Vec<LogNote>) -> Result<Vec<Channel>, LogError> {
    let offered = offered(plan, options);
    let chosen = if options.columns.is_empty() {
        recognised(plan, &offered, options, notes)?
    } else {
        named(plan, &offered, &options.columns)?
    };
    check(plan, &chosen, options)?;
    if chosen.iter().any(Channel::is_product) {
        notes.push(LogNote::VoltsTimesAmps);
    }
    if options.is_meter && chosen.iter().any(Channel::is_energy) {
        notes.push(LogNote::RiseOfCounter);
    }
    Ok(chosen)
}
