//! The method's settings, from `--set` to the run, the table and a resumed sweep.

use crate::support::*;
use serde_json::Value;

fn stored(workdir: &Workdir, file: &str) -> Value {
    serde_json::from_str(&workdir.read(file)).unwrap()
}

#[test]
fn a_run_saves_its_settings_and_resumes_with_no_others() {
    let workdir = Workdir::new();
    let sweep = "sweep --rig sim --only popc.b32 --out run";
    exits(0, &mut workdir.command(&format!("{sweep} --budget 40s --set sweep.ramp_s=1")));
    assert_eq!(stored(&workdir, "run/run.json")["method"]["sweep"]["ramp_s"], 1.0);

    let other = format!("{sweep} --resume --budget 60s --set sweep.ramp_s=0.5");
    fails(&mut workdir.command(&other), 2, "`sweep.ramp_s` is 0.5, not 1", "Resume with");
    exits(0, &mut workdir.command(&format!("{sweep} --resume --budget 60s")));
    let info = stored(&workdir, "run/run.json");
    assert_eq!(info["resumed"].as_array().unwrap().len(), 1);
    assert_eq!(info["method"]["sweep"]["ramp_s"], 1.0);
}

#[test]
fn a_run_is_fitted_again_with_other_settings_and_keeps_its_own() {
    let workdir = Workdir::new();
    exits(0, &mut workdir.command("sweep --rig sim --only popc.b32 --out run"));
    let half_width_pj = || row(&workdir.table("run"), "popc.b32").energy().unwrap().half_width();
    let first_pj = half_width_pj();
    let first_run = workdir.read("run/run.json");

    exits(0, &mut workdir.command("fit run --set fit.context_percent=30"));
    let wider_pj = half_width_pj();
    assert!(wider_pj > 2.0 * first_pj);
    assert_eq!(workdir.read("run/run.json"), first_run);
    exits(0, &mut workdir.command("report run"));
    assert_eq!(half_width_pj(), wider_pj);
    exits(0, &mut workdir.command("fit run"));
    assert_eq!(half_width_pj(), first_pj);

    fails(&mut workdir.command("fit run --set sweep.ramp_s=1"), 2, "is not one of the settings", "--set");
    fails(&mut workdir.command("fit run --set fit.context_percent=-1"), 2, "takes a number from", "--set");
    assert_eq!(half_width_pj(), first_pj);
}
