//! An experiment's plateaus, findings and verdict.

use super::{Output, banner, columns, figure};
use crate::remedy::Exit;
use picojoule_lab::experiment::{Answer, Finding, Report};

fn word(answer: Answer) -> &'static str {
    match answer {
        Answer::Yes => "yes",
        Answer::CannotTell => "cannot tell",
        Answer::No => "NO",
    }
}

/// A count has no decimals, and nor has what is zero but for rounding.
fn number(value: f64) -> String {
    if (value - value.round()).abs() < 1e-5 { format!("{}", value.round() as i64) } else { figure(Some(value)) }
}

fn line(finding: &Finding) -> String {
    let mut text = format!("{:12} {}", finding.verdict.map_or("-", word), finding.name);
    if let Some(value) = finding.value {
        text += &format!(": {}", number(value));
        text.extend(finding.half_width.map(|half_width| format!(" ± {}", number(half_width))));
        text += format!(" {}", finding.unit).trim_end();
    } else if !finding.unit.is_empty() || finding.allowed.is_some() {
        text += ": not known";
    }
    let allowed = finding.allowed.filter(|[low, high]| low < high);
    text.extend(allowed.map(|[low, high]| format!(" (allowed: {} to {})", number(low), number(high))));
    text
}

pub fn experiment(report: &Report) -> Output {
    let rows = report.plateaus.iter().map(|each| {
        let [clock, temperature] = [each.clock_mhz, each.temperature_c].map(figure);
        let power = each.power_w.map_or("-".into(), |power_w| format!("{power_w:.1}"));
        let (blocks, warps) = (each.blocks.to_string(), each.warps_per_block.to_string());
        [each.benchmark.clone(), blocks, warps, power, clock, temperature, each.throttled_by.join(", ")]
    });
    let mut lines = vec![banner(report.origin).to_owned()];
    if !report.plateaus.is_empty() {
        lines.extend(columns(["kernel", ">SMs", ">warps", ">W", ">MHz", ">°C", "throttled by"], rows));
    }
    lines.push("\nFindings:".into());
    lines.extend(report.findings.iter().map(line));
    lines.push(format!("Verdict: {}. {}", word(report.verdict), report.question));
    lines.push(format!("The recording is in {}", report.run.display()));
    let exit = if report.verdict == Answer::No { Exit::AnswerIsNo } else { Exit::Done };
    Output { exit, ..Output::new(lines, report) }
}
