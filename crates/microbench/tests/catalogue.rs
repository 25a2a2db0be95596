#![cfg(test)]

use picojoule_microbench::{
    Catalogue, CatalogueError, Entry, Extras, Parameter, Tools, Trial, add_variants, build, module_text,
};
use picojoule_ptx::{Argument, Contents, KernelLaunch, count, parse};
use picojoule_types::{Axis, Benchmark, Data, Role, Verdict};
use std::collections::BTreeMap;

const RECIPE: &str = r#"
[[recipe]]
id = "mine"
opcode = "sub.s32"
summary = "Subtract."
companions = ["mad.lo.s32"]
registers.x = { type = "b32", count = 8, values = "random" }
step = "sub.s32 %x0, %x1, %x3; mad.lo.s32 %x4, %x5, %x7, %x4;"
steps = 16
"#;

fn with_recipe(text: &str) -> Result<Catalogue, CatalogueError> {
    Catalogue::new(&[("mine.toml".into(), text.into())])
}

fn unaudited(entries: &[&Entry]) -> Vec<Benchmark> {
    build(entries, Tools::Absent("sm_90a".parse().unwrap()), Extras::default()).unwrap().benchmarks
}

#[test]
fn each_kernel_stays_alive_and_executes_per_trip_what_its_benchmark_declares() {
    let catalogue = Catalogue::new(&[]).unwrap();
    // Each on the first of these that has it.
    let mut benchmarks = Vec::new();
    let mut left: Vec<&Entry> = catalogue.entries().iter().collect();
    for arch in ["sm_90a", "sm_100a", "sm_120a"] {
        let built =
            build(&catalogue.completed(&left, &[]), Tools::Absent(arch.parse().unwrap()), Extras::default()).unwrap();
        benchmarks.extend(built.benchmarks.into_iter().filter(|it| !matches!(it.verdict, Verdict::Unsupported { .. })));
        left.retain(|entry| benchmarks.iter().all(|each| each.id != entry.id));
    }
    assert!(left.is_empty());
    for benchmark in benchmarks.iter().filter(|each| each.verdict != Verdict::Free) {
        assert!(!benchmark.is_unemulated, "{}", benchmark.id);
        let needs_audit =
            matches!(&benchmark.verdict, Verdict::Rejected { reason } if reason.contains("after an audit"));
        assert!(needs_audit || benchmark.verdict == Verdict::Unaudited, "{}: {:?}", benchmark.id, benchmark.verdict);
        let module = parse(&module_text("sm_90a".parse().unwrap(), "", [benchmark.ptx.as_str()]));
        let trial = Trial::for_comparison(benchmark);
        let executed = |trips: u32| -> u128 {
            let argument = |&parameter: &Parameter| match parameter {
                Parameter::Word(word) | Parameter::Lanes(word) => Argument::Scalar(word.to_le_bytes().into()),
                _ => Argument::Buffer { bytes: 1 << 20, contents: Contents::Unknown },
            };
            let mut parameters = trial.parameters.clone();
            *parameters.last_mut().unwrap() = Parameter::Word(trips);
            let launch = KernelLaunch {
                grid: [1; 3],
                block: [32, 1, 1],
                shared_bytes: 0,
                arguments: parameters.iter().map(argument).collect(),
            };
            let counts = count(&module, module.kernel(&benchmark.kernel).unwrap(), &launch, &BTreeMap::new()).unwrap();
            counts
                .executions
                .iter()
                .filter(|each| each.instruction.opcode == benchmark.opcode)
                .map(|each| each.warps)
                .sum()
        };
        let loop_branch = u32::from(benchmark.opcode == "bra");
        assert_eq!(executed(2) - executed(1), (benchmark.ops_per_iteration + loop_branch).into(), "{}", benchmark.id);
    }
}

#[test]
fn a_variant_borrows_from_companions_on_the_same_axis() {
    let catalogue = Catalogue::new(&[]).unwrap();
    let chosen = catalogue
        .matching(&["{add.f32,shfl.sync.up.b32,bra-divergent,not.b64,sqrt.rn.f32,ld.const.b32}".into()])
        .unwrap();
    let mut benchmarks = unaudited(&catalogue.completed(&chosen, &[]));
    add_variants(&mut benchmarks, &[Axis::Data(Data::Zeros), Axis::Lanes(8), Axis::Warps(4)]);
    let lender = |id: &str| benchmarks.iter().find(|each| each.id == id).map(|each| each.companions[0].row.as_str());
    assert_eq!(lender("add.f32@zeros"), Some("lop3.b32@zeros"));
    assert_eq!(lender("add.f32@4-warps"), Some("lop3.b32"));
    assert_eq!(lender("bra-divergent"), Some("mad.lo.s32@1-lanes"));
    // These would not stay zero, or would take a slow path.
    assert_eq!(["not.b64@zeros", "ld.const.b32@zeros", "sqrt.rn.f32@zeros"].map(lender), [None; 3]);
    assert_eq!(lender("shfl.sync.up.b32@8-lanes"), None);
    assert!(
        benchmarks
            .iter()
            .flat_map(|each| &each.companions)
            .all(|companion| benchmarks.iter().any(|each| each.id == companion.row))
    );
}

#[test]
fn a_gpu_may_round_an_approximation_otherwise_but_nothing_else() {
    let catalogue = Catalogue::new(&[]).unwrap();
    let benchmarks = unaudited(&catalogue.completed(&catalogue.matching(&["ex2.approx.ftz.f32".into()]).unwrap(), &[]));
    let differs = |id: &str, found: f32| {
        let trial = Trial::for_comparison(benchmarks.iter().find(|each| each.id == id).unwrap());
        trial.difference(&1.5_f32.to_le_bytes(), &found.to_le_bytes()).is_some()
    };
    assert!(
        !differs("ex2.approx.ftz.f32", 1.5001)
            && differs("ex2.approx.ftz.f32", 1.55)
            && differs("ex2.approx.ftz.f32", f32::NAN)
    );
    assert!(!differs("lop3.b32", 1.5));
    assert!(differs("lop3.b32", 1.5001));
}

#[test]
fn a_selection_brings_the_rows_that_it_borrows_from() {
    let catalogue = Catalogue::new(&[]).unwrap();
    let chosen = catalogue.matching(&["div.u32".into()]).unwrap();
    let ids: Vec<&str> = catalogue.completed(&chosen, &[Role::Floor]).iter().map(|entry| entry.id.as_str()).collect();
    assert_eq!(ids, ["div.u32", "lop3.b32", "shr.u32", "floor"]);
}

#[test]
fn a_faulty_recipe_is_named_with_its_fault() {
    assert!(with_recipe(RECIPE).is_ok());
    // The recipe is second in its file, and its step takes several lines.
    let step = "step = \"sub.s32 %x0, %x1, %x3; mad.lo.s32 %x4, %x5, %x7, %x4;\"";
    let lines = "step = \"\"\"\nmad.lo.s32 %x4, %x5, %x7, %x4;\n\nsub.s32 %x0, %x1, %x3;\n\"\"\"";
    let text = RECIPE.replace("mine", "other") + &RECIPE.replace(step, lines);
    for (from, to, complaint, on_the_line) in [
        ("steps =", "stepz =", "unknown field `stepz`", "stepz"),
        ("steps = 16", "steps = 0", "has 0 instructions", "[[recipe]]"),
        ("steps = 16", "steps = 4000000000", "1 to 4096", "[[recipe]]"),
        ("steps = 16", "steps = 'many'", "invalid type", "many"),
        ("mad.lo.s32 %x4", "mad24.lo.s32 %x4", "neither its opcode nor a row", "mad24"),
        ("steps =", "like = \"nothing\"\nsteps =", "no shape `nothing`", "nothing"),
        ("%x3;", "${what};", "`${what}` is not defined", "${what}"),
        ("[\"mad.lo.s32\"]", "[\"mud\"]", "`mud` is not a row", "mud"),
        ("%x7", "%x8", "past the end", "%x8"),
        ("%x1, %x3;", "%x1,, %x3;", "in its step, line 2", ",,"),
        ("\"random\"", "\"rnd\"", "values must be", "rnd"),
        ("\"random\"", "[5, 1]", "do not suit", "[5, 1]"),
        ("%x3;", "${imm};", "no `immediates`", "${imm}"),
        ("count = 8", "count = 0", "count of 1 to", "count = 0"),
        ("mine", "=cmd()", "must be a letter", "=cmd()"),
        ("mine", "add-s32", "clashes with `add.s32`", "add-s32"),
        ("opcode =", "role = \"floor\"\nopcode =", "already has that `role`", "floor"),
    ] {
        let (before, after) = text.rsplit_once(from).unwrap();
        let faulty = format!("{before}{to}{after}");
        let line = faulty[..faulty.rfind(on_the_line).unwrap()].matches('\n').count() + 1;
        let message = with_recipe(&faulty).unwrap_err().to_string();
        assert!(message.starts_with(&format!("mine.toml, line {line}:")), "{to}, on line {line}: {message}");
        assert!(message.contains(complaint), "{to}: {message}");
    }
}

#[test]
fn every_printed_recipe_loads_as_it_is_and_gives_the_same_loop() {
    let built_in = Catalogue::new(&[]).unwrap();
    let catalogue = with_recipe(&built_in.rows().map(Entry::starter).collect::<String>()).unwrap();
    let written = |id: &str| {
        let entry = catalogue.rows().find(|entry| entry.id == id).unwrap();
        entry.starter().replace("my-", "")
    };
    for entry in built_in.rows() {
        assert_eq!(written(&format!("my-{}", entry.id)), written(&entry.id));
    }
    let pair = catalogue.matching(&["my-fma.rn.f32".into(), "fma.rn.f32".into()]).unwrap();
    let loops = unaudited(&catalogue.completed(&pair, &[]));
    let body = |id: &str| {
        let ptx = &loops.iter().find(|each| each.id == id).unwrap().ptx;
        ptx[ptx.find("loop:").unwrap()..ptx.find("bra loop").unwrap()].to_owned()
    };
    assert_eq!(body("my-fma.rn.f32"), body("fma.rn.f32"));
}
