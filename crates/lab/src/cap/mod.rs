//! The power limit or clock that saves most energy within a slowdown: from a sweep, from telemetry, or around a command.

mod live;

pub use live::Live;
pub use picojoule_learn::cap::Record;
pub use picojoule_learn::cap::advice::{Advice, Request, Scores, describe};

use crate::recording::check_out;
use crate::{Destination, Error, Host};
use picojoule_learn::cap::{Point, Sweep, advice};
use picojoule_report::TradeOff;
use picojoule_store::{create_folder, files, read_model, replace, write_model};
use picojoule_types::{Format, Warnings};
use std::path::Path;

fn trade_off(advice: &Advice, most_slowdown: f64) -> TradeOff {
    let temperature = advice.temperatures();
    let setting = if advice.clock_mhz.is_some() { "Clock, MHz" } else { "Power limit, W" };
    TradeOff {
        setting,
        verdict: format!("Advice, {}", describe(advice, most_slowdown)),
        advised: advice.clock_mhz.or(advice.cap_w),
        lines: advice.curves(false),
        dots: advice.curves(true),
        temperature,
    }
}

fn save(advice: &Advice, probed: &[Point], most_slowdown: f64, out: &Path) -> Result<(), Error> {
    create_folder(out)?;
    if let Some(origin) = advice.origin.filter(|_| !probed.is_empty()) {
        let setting = if advice.clock_mhz.is_some() { "clock_mhz" } else { "power_limit" };
        replace(&out.join("sweep.csv"), advice::probes_csv(setting, probed, origin).as_bytes())?;
    }
    let workloads = if advice.workloads.is_empty() { std::slice::from_ref(advice) } else { &advice.workloads };
    let sections: Vec<TradeOff> = workloads.iter().map(|each| trade_off(each, most_slowdown)).collect();
    let page = picojoule_report::cap_page(&sections, 100.0 * most_slowdown, advice.origin, &advice.warnings);
    Ok(replace(&out.join(files::REPORT), page.as_bytes())?)
}

/// Advises a limit from the request's files, or else by probing `live`. With both, `live` is run under the advice.
///
/// `model` is a file from [`train`], for telemetry. The new or empty folder `out` gets a plot and the probes.
///
/// ```
/// use picojoule_lab::cap::{Request, advise};
///
/// # let folder = tempfile::tempdir()?;
/// # let folder = folder.path();
/// let sweep = folder.join("sweep.csv");
/// std::fs::write(&sweep, "power_limit,time,power\n150,14,150\n200,10.2,200\n250,10,250\n")?;
/// let request = Request { most_slowdown: 0.05, data: vec![sweep], ..Request::default() };
/// assert_eq!(advise(&request, None, None, None, &mut picojoule_lab::Unattended)?.cap_w, Some(200.0));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn advise(
    request: &Request,
    model: Option<&Path>,
    live: Option<Live>,
    out: Option<&Path>,
    host: &mut dyn Host,
) -> Result<Advice, Error> {
    check_out(out)?;
    let (history, of_history) = request.read_history()?;
    let history: Vec<&Sweep> = history.iter().collect();
    let (mut advice, probed) = match live {
        Some(mut live) if live.varies_clock => live.probe_clocks(request, host)?,
        Some(mut live) if request.needs_probes() => live.probe_limits(request, &history, host)?,
        live => {
            let model = model.map(|path| read_model(path, Format::CapModel)).transpose()?;
            let mut advice = advice::advise(request, &history, model.as_ref())?;
            if let Some(mut live) = live {
                live.apply(&mut advice, host)?;
            }
            (advice, Vec::new())
        }
    };
    advice.warnings.add_all(of_history);
    if let Some(out) = out {
        save(&advice, &probed, request.most_slowdown, out)?;
    }
    Ok(advice)
}

/// Learns from sweeps and the nth log of telemetry for the nth of them. Returns the number of sweeps, and what was
/// noticed in reading them.
pub fn train(request: &Request, out: &Destination) -> Result<(usize, Warnings), Error> {
    let mut warnings = Warnings::default();
    let (model, sweeps) = advice::train(request, &mut warnings)?;
    write_model(out, Format::CapModel, &model)?;
    Ok((sweeps, warnings))
}

/// With telemetry, scores the model. Without, scores probing, and no workload learns from one of its own task.
pub fn evaluate(request: &Request, task_column: Option<&str>) -> Result<(Scores, Warnings), Error> {
    let mut warnings = Warnings::default();
    Ok((advice::evaluate(request, task_column, &mut warnings)?, warnings))
}
