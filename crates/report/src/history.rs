//! The page of one card over time.

use crate::chart::{LineChart, Picture, Spacing};
use crate::grid::{Cell, Column, Grid, Sortable, SortableRow};
use crate::page::{Cautions, or_dash};
use askama::Template;
use picojoule_stats::median;
use picojoule_types::history::{HistoryPoint, Scale};
use picojoule_types::{Origin, Series, Warnings, figure};
use std::collections::BTreeSet;

/// Those of [`history_cells`]. A column of numbers starts with `>`.
pub const HISTORY_HEADINGS: [&str; 8] =
    ["started", "driver", "sensor", ">MHz", ">°C", ">floor W", ">NVML's gain", ">rows over their first"];
/// So many of the rows that have moved most get a colour.
const MOST_COLOURED: usize = 4;
/// Each with how many make a day.
const TIME_UNITS: [(&str, f64); 4] = [("Days", 1.0), ("Hours", 24.0), ("Minutes", 1440.0), ("Seconds", 86_400.0)];
const BAND: &str = "the first figure ± 5 %";
const OTHER_ROWS: &str = "other core rows";

#[derive(Template)]
#[template(path = "history.html")]
struct HistoryPage<'a> {
    title: String,
    cautions: Cautions,
    floor: Option<Picture>,
    gain: Option<Picture>,
    costs: Option<Picture>,
    runs: Grid,
    rows: Sortable<'a>,
}

/// One run's line in a history. Its rows are summed up by their median.
pub fn history_cells(point: &HistoryPoint) -> [String; 8] {
    [
        point.started.clone(),
        or_dash(point.driver.clone()),
        or_dash(point.scale.map(|scale| scale.to_string())),
        or_dash(point.clock_mhz.map(|mhz| format!("{mhz:.0}"))),
        or_dash(point.temperature_c.map(|degrees| format!("{degrees:.0}"))),
        or_dash(point.floor_w.map(|floor| format!("{:.1}", floor.value))),
        or_dash(point.gain.map(|gain| format!("{:.3}", gain.value))),
        or_dash(median(point.rows_over_first.values().copied()).map(|ratio| format!("{ratio:.3}"))),
    ]
}

fn series(name: &str, points: &[HistoryPoint], pick: impl Fn(&HistoryPoint) -> Option<f64>) -> Series {
    Series { name: name.into(), points: points.iter().filter_map(|point| Some((point.days, pick(point)?))).collect() }
}

/// Two lines around the first figure, without which the axis would blow any scatter up into a collapse.
fn band(line: &Series) -> Series {
    let mut points = Vec::new();
    if let Some((&(start, first), &(end, _))) = line.points.first().zip(line.points.last()) {
        for level in [0.95, 1.05].map(|share| share * first) {
            points.extend([(start, level), (end, level), (f64::NAN, f64::NAN)]);
        }
    }
    Series { name: BAND.into(), points }
}

/// Several lines under one name, with nothing drawn between them.
fn apart(name: &str, lines: impl IntoIterator<Item = Series>) -> Series {
    let drawn = lines.into_iter().filter(|line| !line.points.is_empty());
    let points = drawn.flat_map(|line| line.points.into_iter().chain([(f64::NAN, f64::NAN)]));
    Series { name: name.into(), points: points.collect() }
}

fn name(point: &HistoryPoint) -> String {
    let sensor = point.scale.map(|scale| format!(", {scale}")).unwrap_or_default();
    format!("driver {}{sensor}", point.driver.as_deref().unwrap_or("unknown"))
}

/// Its dots are coloured by driver and sensor, so that a step shows its cause.
fn by_driver(
    x_title: &str,
    y_title: &str,
    points: &[HistoryPoint],
    pick: fn(&HistoryPoint) -> Option<f64>,
) -> Option<Picture> {
    let names: BTreeSet<String> = points.iter().filter(|point| pick(point).is_some()).map(name).collect();
    let dots: Vec<Series> =
        names.iter().map(|own| series(own, points, |point| pick(point).filter(|_| name(point) == *own))).collect();
    let coloured: Vec<&str> = names.iter().map(String::as_str).collect();
    // Plain NVML's watts are on a scale of their own, so no line joins them to the others.
    let scales = [false, true].map(|is_plain| {
        series(y_title, points, |point| pick(point).filter(|_| (point.scale == Some(Scale::Nvml)) == is_plain))
    });
    let lines = [apart(BAND, scales.iter().map(band)), apart(y_title, scales.clone())];
    LineChart { x_title, y_title, spacing: Spacing::Linear, lines: &lines, dots: &dots, coloured: &coloured }.picture()
}

fn furthest(line: &Series) -> f64 {
    line.points.iter().map(|(_, ratio)| ratio.ln().abs()).fold(0.0, f64::max)
}

fn costs(x_title: &str, ids: &BTreeSet<&str>, points: &[HistoryPoint]) -> Option<Picture> {
    let mut moved: Vec<Series> =
        ids.iter().map(|&id| series(id, points, |point| point.rows_over_first.get(id).copied())).collect();
    moved.sort_by(|a, b| furthest(b).total_cmp(&furthest(a)));
    let others = moved.split_off(MOST_COLOURED.min(moved.len()));
    let references = vec![band(&series("", points, |_| Some(1.0))), apart(OTHER_ROWS, others)];
    let lines = [references, moved.clone()].concat();
    let coloured: Vec<&str> = moved.iter().map(|line| line.name.as_str()).collect();
    let y_title = "Energy over its first figure";
    LineChart { x_title, y_title, spacing: Spacing::Linear, lines: &lines, dots: &moved, coloured: &coloured }.picture()
}

fn row<'a>(id: &'a str, points: &[HistoryPoint]) -> SortableRow<'a> {
    let mut costs_pj = points.iter().filter_map(|point| point.rows_pj.get(id).copied());
    let ratio = points.iter().rev().find_map(|point| point.rows_over_first.get(id).copied());
    let ratio = ratio.map(|ratio| Cell::sorted_by(ratio, format!("{ratio:.3}"))).unwrap_or_default();
    let cells = vec![Cell::number(costs_pj.clone().next()), Cell::number(costs_pj.next_back()), ratio];
    SortableRow { id, cells, keywords: String::new(), detail: None }
}

/// An HTML page of the floor, NVML's gain and the core rows of the card `uuid`, against time.
pub fn history_page(uuid: &str, origin: Origin, points: &[HistoryPoint], warnings: &Warnings) -> String {
    let first_day = points.first().and_then(|point| point.started.get(..10)).unwrap_or("an unknown day");
    let span_days = points.last().map_or(0.0, |point| point.days);
    let (unit, per_day) =
        TIME_UNITS.into_iter().find(|(_, per_day)| span_days * per_day >= 2.0).unwrap_or(TIME_UNITS[3]);
    let x_title = format!("{unit} since the first run, on {first_day}");
    let in_unit: Vec<_> =
        points.iter().map(|point| HistoryPoint { days: point.days * per_day, ..point.clone() }).collect();
    let points = &in_unit[..];
    let ids: BTreeSet<&str> = points.iter().flat_map(|point| point.rows_pj.keys()).map(String::as_str).collect();
    let mut runs = Grid::with_headings(&HISTORY_HEADINGS);
    for point in points {
        runs.add(history_cells(point));
    }
    let mut warnings: Vec<String> = warnings.iter().map(ToString::to_string).collect();
    let clocks: BTreeSet<String> =
        points.iter().filter(|point| point.clock_mhz.is_some()).map(|point| figure(point.clock_mhz)).collect();
    if clocks.len() > 1 {
        warnings.push(format!(
            "The sweeps ran at {} MHz, and costs move with the clock.",
            Vec::from_iter(clocks).join(", ")
        ));
    }
    let page = HistoryPage {
        title: format!("History of {uuid}"),
        cautions: Cautions::new(Some(origin), &warnings),
        floor: by_driver(&x_title, "Floor, W", points, |point| Some(point.floor_w?.value)),
        gain: by_driver(&x_title, "NVML's gain", points, |point| Some(point.gain?.value)),
        costs: costs(&x_title, &ids, points),
        runs,
        rows: Sortable {
            columns: ["First, pJ", "Latest, pJ", "Latest over first"].map(Column::number).into(),
            rows: ids.iter().map(|id| row(id, points)).collect(),
        },
    };
    page.to_string()
}
