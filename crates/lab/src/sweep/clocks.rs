//! One sweep at each of several locked clocks.

use super::{ClockChoice, Request, sweep};
use crate::tables::Outcome;
use crate::{Error, Host, Setup, catalogue::Catalogue};
use picojoule_bench::Bench;
use picojoule_store::{check_vacant, files, new_folder, now, replace, write_clock_tables};
use picojoule_types::Table;
use serde::Serialize;
use std::path::PathBuf;

/// Sweeps of one card at several clocks.
#[derive(Debug, Serialize)]
pub struct ClockSweep {
    /// It holds a run folder for each, their rows in one file, and a page.
    pub folder: PathBuf,
    /// In the order of the clocks.
    pub runs: Vec<Outcome>,
}

/// Each clock gets a run folder inside the one folder, and an equal share of any budget.
pub fn over_clocks(
    setup: &Setup,
    catalogue: &Catalogue,
    request: &Request,
    clocks_mhz: &[u32],
    host: &mut dyn Host,
) -> Result<ClockSweep, Error> {
    let folder = match &setup.out {
        Some(folder) => folder.clone(),
        None if request.resume => return Err(Error::NothingToResume),
        None => new_folder(&format!("{}-clocks", now())),
    };
    if !request.resume {
        check_vacant(&folder)?;
        // A clock that the card lacks should not be found out hours in.
        let mut bench = Bench::open(&setup.rig, setup.seed(), 0, host)?;
        for &mhz in clocks_mhz {
            bench.expect_lock(ClockChoice::Mhz(mhz))?;
        }
    }
    let budget_s = request.budget_s.map(|all_s| all_s / clocks_mhz.len() as f64);
    let mut runs = Vec::new();
    for &mhz in clocks_mhz {
        let setup = Setup { out: Some(folder.join(format!("{mhz}MHz"))), ..setup.clone() };
        let request = Request { clock: Some(ClockChoice::Mhz(mhz)), budget_s, ..request.clone() };
        runs.push(sweep(&setup, catalogue, &request, host)?);
    }
    let tables: Vec<&Table> = runs.iter().map(|run| &run.table).collect();
    write_clock_tables(&folder, &tables)?;
    replace(&folder.join(files::REPORT), picojoule_report::clocks_page(&tables).as_bytes())?;
    Ok(ClockSweep { folder, runs })
}
