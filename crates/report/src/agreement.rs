//! The page that sets NVML against a meter.

use crate::chart::Chart;
use crate::page::{escape, list, page};
use picojoule_types::{Agreement, Alignment, Origin, Quantity, ReadingAgreement};

const HEADINGS: [&str; 6] = ["Gain", "Offset, W", "Update period, ms", "Window, ms", "Lag, ms", "Rise, ms"];

/// A quantity's value and its interval, to the digits that suit its JSON `name`.
pub fn describe_quantity(name: &str, quantity: &Quantity) -> Option<(String, String)> {
    let decimals = match name {
        "gain" => 3,
        "offset_w" | "update_period_ms" => 1,
        _ => 0,
    };
    let scale = 10_f64.powi(decimals as i32);
    let text = |value: f64| format!("{:.decimals$}", (value * scale).round() / scale + 0.0);
    quantity
        .as_ref()
        .ok()
        .map(|estimate| (text(estimate.value), format!("{} to {}", text(estimate.low), text(estimate.high))))
}

pub fn describe_alignment(alignment: &Alignment) -> String {
    let clocks = match (alignment.clock_difference_s, alignment.time_zone_hours) {
        (Some(seconds), Some(0.0)) => format!("The logs' clocks agree to {seconds:+.3} s."),
        (Some(seconds), Some(hours)) => format!(
            "NVML's clock is {hours:+} h from the meter's, a time zone, and {:+.3} s more.",
            seconds - hours * 3600.0
        ),
        (Some(seconds), None) => format!(
            "NVML's clock is {seconds:+.3} s from the meter's, which is no time zone, so the logs were lined up by shape."
        ),
        _ => format!(
            "The logs were lined up by shape: the meter's starts at {:+.3} s of NVML's.",
            alignment.meter_starts_after_s
        ),
    };
    let caveat = match alignment.time_zone_hours {
        Some(_) => "Any lag includes the error between the clocks.",
        None => "Two runs of one program would match in shape as well, so make sure that these are of one run.",
    };
    let drift = match alignment.drift_percent {
        0.0 => "No drift was needed".into(),
        percent => format!("The meter's clock drifts by {percent:+.3} %"),
    };
    format!("{clocks} {drift}; they overlap for {:.1} s. {caveat}", alignment.overlap_s)
}

/// A sentence for each reason, with the quantities and the readings that it holds for.
pub fn describe_unknowns(readings: &[ReadingAgreement]) -> Vec<String> {
    let mut reasons: Vec<(&String, Vec<&str>, Vec<&str>)> = Vec::new();
    for reading in readings {
        let unknown = || {
            HEADINGS
                .iter()
                .zip(reading.quantities())
                .filter_map(|(heading, (_, value))| Some((heading, value.as_ref().err()?)))
        };
        for (_, reason) in unknown() {
            let quantities: Vec<&str> = unknown()
                .filter(|(_, why)| *why == reason)
                .filter_map(|(heading, _)| heading.split(',').next())
                .collect();
            match reasons.iter_mut().find(|(why, known, _)| *why == reason && *known == quantities) {
                Some((.., names)) if names.contains(&reading.name.as_str()) => {}
                Some((.., names)) => names.push(&reading.name),
                None => reasons.push((reason, quantities, vec![&reading.name])),
            }
        }
    }
    let sentence = |(reason, quantities, names): (&String, Vec<&str>, Vec<&str>)| {
        let whose = if names.len() == readings.len() { String::new() } else { format!(" of {}", names.join(", ")) };
        format!("No {}{whose}: {reason}.", quantities.join(", ").to_lowercase())
    };
    reasons.into_iter().map(sentence).collect()
}

fn table(readings: &[ReadingAgreement]) -> String {
    let row = |reading: &ReadingAgreement| {
        let cells = reading.quantities().map(|(name, quantity)| match describe_quantity(name, quantity) {
            Some((value, interval)) => format!("<td>{value}<small>{interval}</small></td>"),
            None => "<td class=\"aside\">unknown</td>".into(),
        });
        format!("<tr><td>{}</td>{}<td>{}</td></tr>\n", escape(&reading.name), cells.concat(), reading.verdict)
    };
    let headings = HEADINGS.map(|heading| format!("<th>{heading}</th>")).concat();
    let rows: String = readings.iter().map(row).collect();
    format!("<div class=\"wide\"><table>\n<tr><th>Reading</th>{headings}<th>Verdict</th></tr>\n{rows}</table></div>\n")
}

/// `sources` are lines of provenance: the card and rig, or the logs.
pub fn agreement_page(agreement: &Agreement, origin: Origin, sources: &[String]) -> String {
    let Agreement { verdict, summary, readings, plots, .. } = agreement;
    let mut body = match origin {
        Origin::Simulated => "<p class=\"box\"><b>Simulated.</b> Nothing on this page was measured.</p>\n".to_owned(),
        Origin::Hardware | Origin::Imported => String::new(),
    };
    body += &format!("<p class=\"box {verdict}\"><b>Verdict: {verdict}.</b> {}</p>\n", escape(summary));
    body += "<p class=\"aside\">NVML = gain &times; meter + offset. Under each value is its 95 % interval.</p>\n";
    body += &table(readings);
    body += &list(agreement.alignment.iter().map(describe_alignment).chain(agreement.notes.iter().cloned()));

    let names: Vec<&str> =
        std::iter::once("meter").chain(readings.iter().map(|reading| reading.name.as_str())).collect();
    let chart =
        |x_label, y_label, lines, dots| Chart { x_label, y_label, is_logarithmic: false, lines, dots, names: &names };
    for (title, caption, chart) in [
        (
            "Traces",
            "On NVML's clock, before any correction. A break is a gap.",
            chart("seconds", "watts", &plots.traces, &[]),
        ),
        (
            "NVML against the meter",
            "The values that each line was fitted to, with the meter averaged over that reading's window.",
            chart("meter, watts", "NVML, watts", &plots.lines, &plots.pairs),
        ),
        (
            "Residuals by load",
            "A curve here means that one gain does not hold at all loads.",
            chart("meter, watts", "NVML minus its line, watts", &[], &plots.residuals),
        ),
        (
            "Window fit",
            "The misfit for each trial window, at its best lag. A sharp dip pins the window down; a flat floor does not.",
            Chart {
                is_logarithmic: true,
                ..chart("window, milliseconds", "misfit, watts rms", &plots.window_fits, &[])
            },
        ),
    ] {
        body.extend(chart.html().map(|html| format!("<h2>{title}</h2>\n<p class=\"aside\">{caption}</p>\n{html}")));
    }

    let unknowns = describe_unknowns(readings);
    if !unknowns.is_empty() {
        body += &format!("<h2>What the data cannot tell</h2>\n{}", list(unknowns.into_iter()));
    }
    body += &format!("<h2>Sources</h2>\n{}", list(sources.iter().cloned()));
    page("NVML against a meter", &body)
}
