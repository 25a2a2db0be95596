//! The list of launches is whole, and each can be run safely and counted quickly.
#![cfg(test)]

use picojoule_predict::suite::{Case, cases, file};
use picojoule_ptx::{Argument, Contents, Counts, Guess, KernelLaunch, Module, check, count, parse};
use std::collections::{BTreeMap, BTreeSet};

const FAMILIES: [&str; 4] = ["matmul", "memory", "scientific", "transformer"];
const MOST_BUFFER_BYTES: u64 = 512 << 20;
/// What keeps a prediction under its time limit.
const MOST_STEPS: u64 = 150_000;
/// Counting does not follow the addresses of `wmma.load` and `wmma.store`, so this kernel has a test of its own.
const WMMA_KERNEL: &str = "hgemm_wmma";

fn argument(text: &str, indices: &Contents) -> Argument {
    match text.split([':', '=']).collect::<Vec<_>>()[..] {
        ["i32", value] => Argument::Scalar(value.parse::<i32>().unwrap().to_le_bytes().into()),
        ["u32", value] => Argument::Scalar(value.parse::<u32>().unwrap().to_le_bytes().into()),
        ["f32", value] => Argument::Scalar(value.parse::<f32>().unwrap().to_le_bytes().into()),
        ["f64", value] => Argument::Scalar(value.parse::<f64>().unwrap().to_le_bytes().into()),
        ["buf", element, count, fill @ ("random" | "0")] => Argument::Buffer {
            bytes: count.parse::<u64>().unwrap() * element[1..].parse::<u64>().unwrap() / 8,
            contents: if (element, fill) == ("u32", "random") { indices.clone() } else { Contents::Unknown },
        },
        _ => panic!("the suite does not spell an argument as {text}"),
    }
}

/// `indices` is what the random buffers of `u32` hold.
fn launch(case: &Case, indices: &Contents) -> KernelLaunch {
    let arguments = case.args.iter().map(|text| argument(text, indices)).collect();
    KernelLaunch { grid: case.grid, block: case.block, shared_bytes: 0, arguments }
}

fn modules() -> BTreeMap<String, Module> {
    let names: BTreeSet<_> = cases().unwrap().into_iter().map(|case| case.file).collect();
    names.into_iter().map(|name| (name.clone(), parse(file(&name).unwrap()))).collect()
}

fn counted<'m>(modules: &'m BTreeMap<String, Module>, case: &Case, indices: &Contents) -> Counts<'m> {
    let module = &modules[&case.file];
    count(module, module.kernel(&case.kernel).unwrap(), &launch(case, indices), &BTreeMap::new()).unwrap()
}

#[test]
fn four_families_have_ten_kernels_and_three_short_launches_each() {
    let cases = cases().unwrap();
    assert_eq!(cases.iter().map(|case| case.family.as_str()).collect::<BTreeSet<_>>(), FAMILIES.into());
    for family in FAMILIES {
        let own = || cases.iter().filter(|case| case.family == family);
        assert_eq!(own().map(|case| &case.kernel).collect::<BTreeSet<_>>().len(), 10, "{family}");
        assert_eq!(own().filter(|case| case.short).count(), 3, "{family}");
    }
}

#[test]
fn every_kernel_has_four_different_launches_with_names_of_their_own() {
    let cases = cases().unwrap();
    assert_eq!(cases.len(), 160);
    assert_eq!(cases.iter().map(|case| &case.name).collect::<BTreeSet<_>>().len(), cases.len());
    for kernel in modules().values().flat_map(Module::kernels) {
        let own = cases.iter().filter(|case| case.kernel == kernel.name);
        let different: BTreeSet<_> = own.map(|case| (case.grid, case.block, &case.args)).collect();
        assert_eq!(different.len(), 4, "{}", kernel.name);
    }
}

#[test]
fn the_ptx_is_small_and_loads_on_turing_with_any_cuda_12_driver() {
    let modules = modules();
    for (name, module) in &modules {
        assert_eq!(module.diagnostics, [], "{name}");
        assert_eq!(module.version.as_deref(), Some("7.8"), "{name}");
        assert_eq!(module.targets, ["sm_75"], "{name}");
        assert!(module.files.is_empty(), "{name} names the paths of its sources");
    }
    assert!(modules.keys().map(|name| file(name).unwrap().len()).sum::<usize>() < 600_000);
}

#[test]
fn every_launch_fits_its_kernel_and_a_small_gpu() {
    let modules = modules();
    for case in cases().unwrap() {
        let launch = launch(&case, &Contents::Unknown);
        assert_eq!(check::check_launch(modules[&case.file].kernel(&case.kernel).unwrap(), &launch, 8), []);
        let size = |argument: &Argument| if let Argument::Buffer { bytes, .. } = argument { *bytes } else { 0 };
        assert!(launch.arguments.iter().map(size).sum::<u64>() <= MOST_BUFFER_BYTES, "{}", case.name);
    }
}

#[test]
fn every_launch_is_counted_in_few_steps_with_no_guess_at_a_loop_or_branch() {
    let modules = modules();
    for case in cases().unwrap() {
        let counts = counted(&modules, &case, &Contents::Unknown);
        assert!(counts.steps <= MOST_STEPS, "{} takes {} steps", case.name, counts.steps);
        assert!(counts.irregular_loops.is_empty() && counts.sampled == [None; 2], "{}", case.name);
        assert!(counts.assumptions.iter().all(|each| each.guess == Guess::Address), "{}", case.name);
    }
}

/// With all bits set, each masked index is the largest that it can be, and every address is known.
#[test]
fn no_launch_overruns_a_buffer_even_with_the_largest_indices() {
    let modules = modules();
    for case in cases().unwrap().iter().filter(|case| case.kernel != WMMA_KERNEL) {
        let footprints = counted(&modules, case, &Contents::Repeated(vec![0xff; 4])).footprints;
        assert_eq!(footprints.len(), case.args.iter().filter(|text| text.starts_with("buf:")).count(), "{}", case.name);
        for each in footprints {
            assert!(each.touched_bytes.is_some() && each.overrun_line.is_none(), "{}: {each:?}", case.name);
        }
    }
}

#[test]
fn the_wmma_launches_have_buffers_the_size_of_their_matrices() {
    let own: Vec<_> = cases().unwrap().into_iter().filter(|case| case.kernel == WMMA_KERNEL).collect();
    assert_eq!(own.len(), 4);
    for Case { grid, block, args, .. } in own {
        let (m, n) = (32 * grid[1] * block[1], grid[0] * block[0]);
        let k: u32 = args[4].strip_prefix("i32:").unwrap().parse().unwrap();
        let operand = |count| format!("buf:f16:{count}=random");
        assert_eq!(args[..4], [format!("buf:f32:{}=0", m * n), operand(m * k), operand(k * n), format!("i32:{n}")]);
        assert_eq!([block[0] % 32, k % 16], [0, 0]);
    }
}
