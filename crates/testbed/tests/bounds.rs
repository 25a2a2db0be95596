//! The audit runs one warp on small buffers. This runs whole grids on the buffers that a sweep allocates.
#![cfg(test)]

use picojoule_gpu::Launcher;
use picojoule_microbench::{Catalogue, Extras, Tools, build, richest};
use picojoule_sim::{Fault, SimulatedRig};
use picojoule_sweep::{Kernels, Shape};
use picojoule_testbed::Options;
use picojoule_types::{GpuChoice, Rig, Role};
use std::collections::BTreeSet;

#[test]
fn a_full_grid_of_each_kind_of_frame_stays_in_its_buffers_and_a_larger_one_does_not() {
    let rig = Rig { name: String::new(), gpu: GpuChoice::default(), nvml_poll_ms: 50, meters: Vec::new() };
    let mut simulator = SimulatedRig::new(&rig, &Options::new(None).unwrap().parameters, 1, 0).unwrap();
    let (catalogue, full) = (Catalogue::new(&[]).unwrap(), Shape::full(simulator.device()));
    let chosen = catalogue.matching(&["{ld,st,atom,cp,wmma}.*".into()]).unwrap();
    let built = build(
        &catalogue.completed(&chosen, &[Role::Reference]),
        Tools::Absent(richest(simulator.device().arch)),
        Extras::default(),
    )
    .unwrap();
    let kernels = Kernels::load(&mut simulator, built, picojoule_sweep::Loading::Tried(&[]), 1).unwrap();
    let mut check = |benchmark, shape| {
        let launch = kernels.launch(benchmark, shape, 1).unwrap();
        simulator.run(&launch, 1, 10.0).unwrap();
        simulator.check_loop_bounds(&launch)
    };
    let mut kinds = BTreeSet::new();
    for each in kernels.benchmarks.iter().filter(|each| {
        each.is_measured() && each.role.has_row() && kinds.insert((each.frame, each.level, each.needs.tile_bytes))
    }) {
        assert_eq!(check(each, Shape { warps: each.needs.most_warps, ..full }), Ok(()), "{}", each.id);
    }
    assert!(kinds.len() > 20);
    let larger = kernels.launch(kernels.reference().unwrap(), Shape { blocks: full.blocks + 1, ..full }, 1).unwrap();
    assert_eq!(simulator.check_loop_bounds(&larger), Err(Fault::IllegalAddress));
}
