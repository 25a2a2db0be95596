//! `compare`.

use super::{Command, Context};
use crate::flags::{Force, parse_percent};
use crate::output::{Output, banner, columns};
use crate::remedy::Exit;
use clap::Args;
use picojoule_lab::Error;
use picojoule_lab::tables::{CompareRequest, compare};
use picojoule_types::{Change, ComparedRow, Comparison, Estimate, Side, figure};
use std::path::{Path, PathBuf};

/// Say of each row of two tables whether it is the same or has changed
#[derive(Args)]
pub struct Flags {
    /// A run folder or a table file
    a: PathBuf,
    /// Another
    b: PathBuf,
    /// How far two costs may differ and still count as the same
    #[arg(long, value_name = "PERCENT", default_value = "5%", value_parser = |text: &str| parse_percent(text, 0.0..=100.0))]
    tolerance: f64,
    /// Divide each ratio by the median, which takes out the sensors' gains
    #[arg(long)]
    relative: bool,
    /// Draw it: an .html page, an .svg picture, or a folder for report.html
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
    #[command(flatten)]
    force: Force,
}

impl Flags {
    fn request(&self) -> CompareRequest {
        let out = self.out.as_ref().map(|path| self.force.at(path));
        CompareRequest { tolerance_percent: self.tolerance, relative: self.relative, out }
    }
}

impl Command for Flags {
    fn run(&self, _: &Context) -> Result<Output, Error> {
        let found = compare(&self.a, &self.b, &self.request())?;
        let has_pair = found.rows.iter().any(|row| row.a_pj.is_some() && row.b_pj.is_some());
        let remedy = "Give two tables that have measured some of the same rows.";
        Ok(comparison(&found, self.out.as_deref()).require(
            has_pair,
            Exit::Input,
            "no row has a cost in both tables",
            remedy,
        ))
    }
}

/// Characters on each side of a ratio of 1, which reach to a half and to double.
const REACH: i32 = 10;

fn picture(ratio: Estimate) -> String {
    let place = |value: f64| ((value.log2() * f64::from(REACH)).round() as i32).clamp(-REACH, REACH);
    let draw = |at| match at {
        _ if at == place(ratio.value) => 'o',
        _ if (place(ratio.low)..=place(ratio.high)).contains(&at) => '-',
        0 => '|',
        _ => ' ',
    };
    (-REACH..=REACH).map(draw).collect()
}

fn cells(row: &ComparedRow) -> [String; 8] {
    [
        row.id.clone(),
        figure(row.a_pj),
        figure(row.b_pj),
        row.ratio.map_or("-".into(), |ratio| format!("{:.3}", ratio.value)),
        row.ratio.map(|ratio| format!("{:.3} to {:.3}", ratio.low, ratio.high)).unwrap_or_default(),
        row.ratio.map(picture).unwrap_or_default(),
        row.verdict.to_string(),
        row.note.clone().unwrap_or_default(),
    ]
}

fn comparison(comparison: &Comparison, out: Option<&Path>) -> Output {
    let describe = |letter, side: &Side| {
        format!("{letter}: {} ({}: {}, by {})", side.name, banner(side.origin), side.gpu, side.sensor)
    };
    let mut lines = vec![describe('A', &comparison.a), describe('B', &comparison.b), String::new()];
    let headings = ["id", ">A pJ", ">B pJ", ">B/A", ">95 % interval", "1/2       1         2", "verdict", "notes"];
    lines.extend(columns(headings, comparison.rows.iter().map(cells)));
    let counts = [Change::Same, Change::Changed, Change::CannotTell].map(|it| format!("{} {it}", comparison.count(it)));
    lines.push(format!(
        "\n{}, at a tolerance of {} %. The median of B/A is {}.",
        counts.join(", "),
        figure(Some(comparison.tolerance_percent)),
        figure(comparison.median_ratio)
    ));
    lines.extend(comparison.notes.iter().cloned());
    lines.extend(out.map(|path| format!("The picture is in {}", path.display())));
    Output::new(lines, comparison).answer_is_no(comparison.verdict == Change::Changed)
}
