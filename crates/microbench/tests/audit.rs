//! Runs the real ptxas and nvdisasm.
#![cfg(test)]

use picojoule_microbench::{Catalogue, Entry, Extras, Tools, Trial, build, richest};
use picojoule_toolkit::{Assembler, Tool, Toolkit};
use picojoule_types::{Arch, Benchmark, Role, Verdict, details::Stamp};
use rand::{SeedableRng, seq::IndexedRandom};
use std::collections::BTreeSet;

const SAMPLED_ROWS: usize = 48;

fn audited(entries: &[&Entry], arch: &str, extras: Extras) -> Vec<Benchmark> {
    let toolkit = Toolkit::find(&[arch.parse().unwrap()], None).expect("run scripts/test once: it installs the tools");
    build(entries, Tools::Auditing(&toolkit), extras).unwrap().benchmarks
}

fn build_user_recipes(text: &str, arch: &str, extras: Extras) -> Vec<Benchmark> {
    let catalogue = Catalogue::new(&[("user.toml".into(), text.into())]).unwrap();
    let users: Vec<&Entry> = catalogue.rows().filter(|entry| entry.family == "user").collect();
    audited(&catalogue.completed(&users, &[]), arch, extras)
        .into_iter()
        .filter(|benchmark| benchmark.family == "user")
        .collect()
}

/// `claim` is what the recipe alone says.
fn is_as_claimed(verdict: &Verdict, claim: &Verdict) -> bool {
    match verdict {
        Verdict::Passed { .. } => *claim == Verdict::Unaudited,
        Verdict::Free => *claim == Verdict::Free,
        Verdict::Unsupported { .. } => matches!(claim, Verdict::Unsupported { .. }),
        _ => false,
    }
}

fn assert_rejected(text: &str, prefix: &str, expected: &[(&str, &str)]) {
    let audited = build_user_recipes(text, "sm_90", Extras::default());
    assert_eq!(audited.len(), expected.len());
    let wrong: Vec<String> = (audited.iter().zip(expected))
        .filter(|(benchmark, (id, cause))| {
            assert_eq!(benchmark.id, format!("{prefix}-{id}"));
            !matches!(&benchmark.verdict, Verdict::Rejected { reason } if reason.contains(cause))
        })
        .map(|(benchmark, _)| format!("{}: {:?}", benchmark.id, benchmark.verdict))
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn hopper_has_four_hundred_distinct_loops_and_no_thin_family() {
    let catalogue = Catalogue::new(&[]).unwrap();
    let entries: Vec<&Entry> = catalogue.entries().iter().collect();
    let benchmarks = audited(&entries, "sm_90a", Extras::default());
    let mut seen = BTreeSet::new();
    let mut families = Vec::new();
    let is_blackwells = |id: &str| entries.iter().any(|it| it.id == id && it.recipe().min_arch.number >= 100);
    for each in benchmarks.iter().filter(|each| each.verdict != Verdict::Free && !is_blackwells(&each.id)) {
        let Verdict::Passed { machine_code, loop_instructions, overhead_instructions, .. } = &each.verdict else {
            panic!("{}: {:?}", each.id, each.verdict)
        };
        assert!(
            each.alias_of.is_none() || !entries.iter().any(|entry| entry.is_core && entry.id == each.id),
            "{}",
            each.id
        );
        assert!(!each.is_unemulated, "{}", each.id);
        if each.role.has_row() {
            assert!(20 * overhead_instructions <= *loop_instructions, "{}", each.id);
            // Rows that differ only in their pattern of access count once here.
            families.extend(seen.insert((machine_code, each.level)).then_some(each.family.as_str()));
        }
    }
    let least = [
        ("integer logic", 70),
        ("fp16 fp32 fp64", 70),
        ("special", 20),
        ("conversion", 30),
        ("memory", 60),
        ("atomic", 20),
        ("warp", 25),
        ("tensor", 25),
    ];
    for (names, least) in least {
        let count = families.iter().filter(|family| names.split(' ').any(|name| name == **family)).count();
        println!("{names}: {count}");
        assert!(count >= least, "{names}: {count}");
    }
    assert!(families.len() >= 400);
}

/// The ptxas of CUDA 12.4 that `scripts/test` installs.
fn older_toolkit(arch: Arch) -> Toolkit {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../.tools/cuda-12.4/nvidia/cuda_nvcc/bin/ptxas");
    let ptxas = Tool::at("ptxas", path.into()).expect("run scripts/test once: it installs the tools");
    Toolkit::among(&[Assembler::Ptxas(ptxas)], &Tool::find_all("nvdisasm").unwrap(), &[arch]).unwrap()
}

/// If this fails after a change to a recipe, run `scripts/survey-forms`.
fn assert_unread_loops_would_pass(entries: &[&Entry], toolkit: &Toolkit) {
    let [audited, unread] = [Tools::Auditing(toolkit), Tools::Absent(toolkit.arch)]
        .map(|tools| build(entries, tools, Extras::default()).unwrap().benchmarks);
    for (each, unread) in audited.iter().zip(unread) {
        let is_true = match (&each.verdict, &unread.verdict) {
            (Verdict::Passed { .. }, Verdict::Unaudited) => each.ptx == unread.ptx,
            (Verdict::ToolkitTooOld { .. }, Verdict::Unaudited) | (Verdict::Free, Verdict::Free) => true,
            (Verdict::Unsupported { .. }, Verdict::Unsupported { .. }) => true,
            (_, Verdict::Rejected { reason }) => reason.contains("fails the audit with CUDA"),
            _ => false,
        };
        assert!(is_true, "{} {}: {:?}, {:?}", toolkit.arch, each.id, each.verdict, unread.verdict);
    }
}

#[test]
fn what_the_driver_would_get_unread_is_what_passes_the_audit() {
    let catalogue = Catalogue::new(&[]).unwrap();
    let newest = |arch: Arch| Toolkit::find(&[arch], None).unwrap();
    let all: Vec<&Entry> = catalogue.entries().iter().collect();
    assert_unread_loops_would_pass(&all, &newest(richest(Arch::new(90))));

    let rows: Vec<&Entry> = catalogue.rows().collect();
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let with_13 = [75, 80, 86, 89, 100, 103, 120].map(|number| newest(richest(Arch::new(number))));
    let with_12 = [75, 80, 89, 90].map(|number| older_toolkit(richest(Arch::new(number))));
    for toolkit in with_13.iter().chain(&with_12) {
        let sample: Vec<&Entry> = rows.sample(&mut random, SAMPLED_ROWS).copied().collect();
        assert_unread_loops_would_pass(&catalogue.completed(&sample, &[Role::Floor, Role::LoopControl]), toolkit);
    }
}

#[test]
fn the_preamble_of_sm_87_is_no_part_of_an_instruction() {
    let catalogue = Catalogue::new(&[]).unwrap();
    let chosen = catalogue.completed(&catalogue.matching(&["fma.rn.f32".into()]).unwrap(), &[]);
    for each in audited(&chosen, "sm_87", Extras::default()) {
        assert!(each.verdict.has_passed(), "{}: {:?}", each.id, each.verdict);
    }
}

#[test]
fn warp_group_products_pass_with_cuda_12() {
    let catalogue = Catalogue::new(&[]).unwrap();
    let entries = catalogue.completed(&catalogue.matching(&["wgmma.*".into()]).unwrap(), &[]);
    let toolkit = older_toolkit(richest(Arch::new(90)));
    for each in build(&entries, Tools::Auditing(&toolkit), Extras::default()).unwrap().benchmarks {
        assert!(each.verdict.has_passed() || each.verdict == Verdict::Free, "{}: {:?}", each.id, each.verdict);
    }
}

#[test]
fn blackwells_own_loops_pass_with_their_values_wherever_their_recipes_claim() {
    let catalogue = Catalogue::new(&[]).unwrap();
    let own: Vec<&Entry> = catalogue.rows().filter(|entry| entry.recipe().min_arch.number >= 100).collect();
    let entries = catalogue.completed(&own, &[]);
    let mut available = BTreeSet::new();
    for name in ["sm_100", "sm_100a", "sm_120a"] {
        let audited = audited(&entries, name, Extras::default());
        let claimed = build(&entries, Tools::Absent(name.parse().unwrap()), Extras::default()).unwrap().benchmarks;
        for (each, claim) in audited.into_iter().zip(claimed) {
            assert!(is_as_claimed(&each.verdict, &claim.verdict), "{name} {}: {:?}", each.id, each.verdict);
            assert!(!each.is_unemulated, "{}", each.id);
            // Products that differ only in their descriptors must not pass for each other's aliases.
            assert!(each.alias_of.is_none() || !each.id.starts_with("tcgen05.mma"), "{}", each.id);
            if each.verdict.has_passed() || each.verdict == Verdict::Free {
                available.insert(each.id);
            }
        }
    }
    let missing: Vec<&String> = own.iter().map(|entry| &entry.id).filter(|id| !available.contains(*id)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn divisions_that_share_their_call_are_told_apart_by_their_subroutines() {
    let catalogue = Catalogue::new(&[]).unwrap();
    let chosen = catalogue.completed(&catalogue.matching(&["{div,rem}.?64".into()]).unwrap(), &[]);
    let built = audited(&chosen, "sm_90a", Extras::default());
    for id in ["div.u64", "div.s64", "rem.u64", "rem.s64"] {
        let each = built.iter().find(|each| each.id == id).unwrap();
        let Verdict::Passed { sass, .. } = &each.verdict else { panic!("{id}: {:?}", each.verdict) };
        assert_eq!(each.alias_of, None);
        assert_eq!(sass["MUFU.RCP"], 1.0);
    }
}

#[test]
fn every_folded_loop_is_rejected_for_its_own_reason() {
    let expected = [
        ("add-constant", "expected 64 IADD3, found"),
        ("add-rotating", "different pipes"),
        ("xor-constant", "expected 64 LOP3.LUT, found"),
        ("xor-rotating", "expected 64 LOP3.LUT, found"),
        ("min-constant", "expected 64 VIMNMX, found"),
        ("neg", "the loop is gone"),
        ("load-fixed", "the loop is gone"),
        ("load-volatile", "expected 64 LDG.E.STRONG.SYS, found"),
        ("div-fixed", ", found"),
        ("vector-one-used", "expected 32 LDG.E.128, found 0"),
        ("store-same", "expected 64 STS, found"),
        ("rcp-twice", "the loop is gone"),
        ("div64-fixed", "reach zero"),
        ("too-long", "instruction cache"),
        ("spilling", "spills"),
        ("companion-merged", "expected 64 LOP3.LUT, found 0"),
        ("fp8-fixed", ", found"),
        ("int4", "16 CALL"),
    ];
    assert_rejected(include_str!("folded.toml"), "folded", &expected);
}

#[test]
fn every_loop_whose_values_die_is_rejected_for_its_own_reason() {
    let expected = [
        ("fixed-point", "settle"),
        ("root", "stop toggling"),
        ("overflow", "infinity"),
        ("slow-overflow", "drift"),
        ("denormal", "denormal"),
        ("zero", "stop toggling"),
        ("sum", "drift"),
        ("overrun", "which has"),
    ];
    assert_rejected(include_str!("dying.toml"), "dying", &expected);
}

#[test]
fn only_spellings_with_the_same_machine_code_become_aliases() {
    let text = "[[recipe]]\nid = 'mine'\nopcode = 'mul.hi.u32'\nsummary = ''\nlike = 'chain single'\naliases.u32 = 's32'\n\
                [[recipe]]\nid = 'other'\nopcode = 'mad.lo.u32'\nsummary = ''\nlike = 'chain ternary'\naliases.u32 = 's32'\n\
                [[recipe]]\nid = 'twin'\nopcode = 'mad.lo.u32'\nsummary = ''\nlike = 'accumulate'\n";
    let [signed, other, twin] = &build_user_recipes(text, "sm_90", Extras { aliases: true, ..Extras::default() })[..]
    else {
        panic!()
    };
    assert!(signed.is_measured(), "{signed:?}");
    assert!(signed.aliases.is_empty(), "{signed:?}");
    assert_eq!(other.aliases, ["mad.lo.s32"]);
    assert_eq!(other.alias_of.as_deref(), Some("twin"));
    assert!(twin.is_measured());
}

#[test]
fn a_recipe_that_ptxas_refuses_costs_only_its_own_row() {
    let recipe = |id: &str, opcode: &str, operands: &str| {
        format!(
            "[[recipe]]\nid = '{id}'\nopcode = '{opcode}'\nsummary = ''\nsteps = 64\nstep = '{opcode} {operands};'\n\
             registers.x = {{ type = 'b32', count = 8, values = 'random' }}\n"
        )
    };
    let text = recipe("good", "mad.lo.s32", "%x0, %x1, %x3, %x0")
        + &recipe("misspelt", "fmaa.rn.f32", "%x0, %x1, %x3, %x0")
        + &recipe("too-new", "fma.rn.bf16x2", "%x0, %x1, %x3, %x0")
        + &recipe("free", "mov.b32", "%x0, %x1")
        + &recipe("future", "sad.u32", "%x0, %x1, %x3, %x0")
        + "ptx_version = '99.0'\n";
    let verdicts: Vec<Verdict> =
        build_user_recipes(&text, "sm_75", Extras::default()).into_iter().map(|each| each.verdict).collect();
    assert!(
        matches!(
            verdicts[..],
            [
                Verdict::Passed { .. },
                Verdict::Rejected { .. },
                Verdict::Unsupported { .. },
                Verdict::Free,
                Verdict::ToolkitTooOld { .. }
            ]
        ),
        "{verdicts:#?}"
    );
}

/// The interpreter has no clock, so each reading becomes a number of its own.
fn with_stamps_asked(benchmark: &Benchmark) -> Benchmark {
    let mut ptx = benchmark.ptx.replace("ld.param.u32 %stamp_word, [lanes]", "mov.u32 %stamp_word, 288");
    for (register, value) in
        [("%smid", 7), ("%clock64", 10), ("%globaltimer", 20), ("%clock64", 30), ("%globaltimer", 40)]
    {
        ptx = ptx.replacen(register, &value.to_string(), 1);
    }
    Benchmark { ptx, ..benchmark.clone() }
}

#[test]
fn stamps_survive_in_every_frame_and_are_left_out_where_they_would_change_the_loop() {
    let catalogue = Catalogue::new(&[]).unwrap();
    let built = audited(&catalogue.entries().iter().collect::<Vec<_>>(), "sm_90a", Extras::default());
    // With stamps, ptxas moves some of its additions to the other pipe.
    assert!(!built.iter().find(|each| each.id == "add.s32").unwrap().has_stamps());

    let results = |benchmark: &Benchmark| Trial::for_comparison(benchmark).emulate().unwrap().buffers.pop().unwrap().1;
    let mut frames = BTreeSet::new();
    for each in built.iter().filter(|each| each.verdict.has_passed() && each.has_stamps() && frames.insert(each.frame))
    {
        let stamped = results(&with_stamps_asked(each));
        assert_eq!(Stamp::read_all(&stamped)[0], Stamp { sm: 7, cycles: [10, 30], times_ns: [20, 40] }, "{}", each.id);
        assert_eq!(results(each).iter().zip(&stamped).filter(|(a, b)| a != b).count(), 5, "{}", each.id);
    }
    assert!(frames.len() >= 9, "{frames:?}");
}

#[test]
fn a_loop_with_an_approximate_companion_is_not_held_to_the_bit() {
    let catalogue = Catalogue::new(&[]).unwrap();
    let entries: Vec<&Entry> = catalogue.entries().iter().collect();
    let built = audited(&entries, "sm_90a", Extras::default());
    for each in built.iter().filter(|each| each.verdict.has_passed() && each.id.starts_with("mix-special")) {
        assert_eq!(each.needs.inexact.as_deref(), Some("f32"), "{}", each.id);
    }
    assert!(built.iter().any(|each| each.id == "mix-special-float"));
}
