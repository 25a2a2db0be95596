//! Asks Nsight Compute's counters whether each level of memory serves the row that is meant for it.

use super::{Answer, Finding, Report, named, publish};
use crate::catalogue::Catalogue;
use crate::recording::{Recording, new_folder, now};
use crate::{Error, GpuError, Host, Setup, ToolError, bench};
use picojoule_microbench::Extras;
use picojoule_store::{check_vacant, replace};
use picojoule_sweep::{Loading, Shape};
use picojoule_toolkit::Tool;
use picojoule_types::{MemoryLevel, WARP_SIZE};
use std::collections::HashMap;
use std::ffi::OsString;

const QUESTION: &str = "Does each level of memory serve its own row?";
const ROWS: [(&str, MemoryLevel); 4] = [
    ("ld.shared.v4.b32", MemoryLevel::Shared),
    ("ld.global.v4.b32-l1", MemoryLevel::L1),
    ("ld.global.cg.v4.b32-l2", MemoryLevel::L2),
    ("ld.global.v4.b32-dram", MemoryLevel::Dram),
];
/// Shared wavefronts, and the sectors that are asked of L1, of L2 and of DRAM.
const METRICS: [&str; 4] = [
    "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum",
    "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "lts__t_sectors_srcunit_tex_op_read.sum",
    "dram__sectors_read.sum",
];
const SECTORS_PER_WAVEFRONT: f64 = 4.0;
/// A launch reads this much, which is twice round the largest window.
const LAUNCH_BYTES: f64 = 4.0 * (1 << 30) as f64;
/// The profiler saves the card's memory and replays the launch.
const DEADLINE_S: f64 = 60.0;
const LEAST_SERVED_PERCENT: f64 = 90.0;

/// Launches each of the rows twice, for the profiler that this runs under. The first launch warms the caches.
pub fn launch_levels(setup: &Setup, host: &mut dyn Host) -> Result<(), Error> {
    let catalogue = Catalogue::new(&[])?;
    let entries = catalogue.completed(&named(&catalogue, &ROWS.map(|(id, _)| id)), &[]);
    let loading = (Extras::default(), Loading::Untried);
    let Recording { mut open, kernels, .. } = Recording::prepare(setup, setup.open(host)?, &entries, loading, host)?;
    let launcher = open.bench.launcher.as_mut();
    let full = Shape::full(launcher.device());
    for (id, _) in ROWS {
        let row = kernels.require(id, |each| each.id == id)?;
        let shape = Shape { warps: full.warps.min(row.needs.most_warps), ..full };
        let trip_bytes = f64::from(shape.blocks * shape.warps * WARP_SIZE)
            * f64::from(row.ops_per_iteration * row.bytes_per_op.unwrap_or(4));
        launcher.run(&kernels.launch(row, shape, (LAUNCH_BYTES / trip_bytes).ceil() as u32)?, 2, DEADLINE_S)?;
    }
    Ok(())
}

/// By kernel, the metrics of its last launch on a raw page.
fn counts(page: &str) -> HashMap<String, [f64; 4]> {
    let table: String = page.split_inclusive('\n').filter(|line| line.starts_with('"')).collect();
    let launch = |line: HashMap<String, String>| {
        let values: Option<Vec<f64>> =
            METRICS.iter().map(|name| line.get(*name)?.replace(',', "").parse().ok()).collect();
        Some((line.get("Kernel Name")?.clone(), values?.try_into().ok()?))
    };
    csv::Reader::from_reader(table.as_bytes()).deserialize().flatten().filter_map(launch).collect()
}

fn served_percent([wavefronts, l1, l2, dram]: [f64; 4], level: MemoryLevel) -> Option<f64> {
    let share = match level {
        MemoryLevel::Shared => SECTORS_PER_WAVEFRONT * wavefronts / (SECTORS_PER_WAVEFRONT * wavefronts + l1),
        MemoryLevel::L1 => 1.0 - l2 / l1,
        MemoryLevel::L2 => (l2 - dram) / l1,
        _ => dram / l1,
    };
    Some((100.0 * share).clamp(0.0, 100.0)).filter(|_| share.is_finite())
}

fn findings(page: &str) -> Vec<Finding> {
    let counts = counts(page);
    let finding = |(id, level): (&str, MemoryLevel)| {
        let percent = counts.get(&id.replace(['.', '-'], "_")).and_then(|own| served_percent(*own, level));
        Finding::plain(format!("{id}: bytes that {level} serves"), percent, "%").within(LEAST_SERVED_PERCENT, 100.0)
    };
    let complaint = page.lines().find(|line| line.starts_with("==ERROR=="));
    let complaint =
        complaint.map(|line| Finding::plain(format!("ncu says: {}", line.trim_start_matches("==ERROR== ")), None, ""));
    ROWS.into_iter().map(finding).chain(complaint).collect()
}

pub fn levels(setup: &Setup, host: &mut dyn Host) -> Result<Report, Error> {
    setup.out.as_deref().map(check_vacant).transpose()?;
    let (gpu, _) = bench::survey(&setup.rig, setup.seed(), host)?;
    let folder = setup.out.clone().unwrap_or_else(|| new_folder(&format!("{}-{}", now(), gpu.origin())));
    std::fs::create_dir_all(&folder).map_err(|source| Error::Unwritable { path: folder.clone(), source })?;
    let untested = |why: &str| vec![Finding { verdict: Some(Answer::CannotTell), ..Finding::plain(why, None, "") }];
    let found = match Tool::find("ncu") {
        _ if setup.rig.simulation.is_some() => untested("no profiler sees a simulated rig"),
        Err(ToolError::NotFound(_)) => untested("Nsight Compute's ncu was not found"),
        ncu => {
            let own = host
                .worker_command()
                .map_err(|error| GpuError::Worker(format!("cannot find this program: {error}")))?;
            let mut command = vec![own.get_program().to_owned()];
            command.extend(["launch-levels", "--gpu", &gpu.uuid].map(OsString::from));
            command.extend(setup.jit.then(|| "--jit".into()));
            let page = ncu?.profile(&METRICS, &command)?;
            replace(&folder.join("ncu.csv"), page.as_bytes())?;
            findings(&page)
        }
    };
    publish(&folder, gpu.origin(), QUESTION, found, Vec::new())
}
