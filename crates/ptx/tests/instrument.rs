//! Counts that are rebuilt from few counters must equal the interpreter's own, on graphs made up at random.
#![cfg(test)]

mod shared;

use picojoule_ptx::instrument::{COUNTS, Options, PAUSED, Plan, RebuildError};
use picojoule_ptx::{Argument, Contents, Flow, KernelLaunch, emulate, parse};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use shared::{assert_counts_match, everything};

const HEADER: &str = ".version 7.8\n.target sm_75\n.address_size 64\n";

/// One of a few tests that are alike, opposite or nearly so, around code that may change what the next one finds.
fn repeated_test(random: &mut ChaCha8Rng, label: &str, next_block: usize) -> String {
    let mut one_of = |choices: &[&str]| choices[random.random_range(0..choices.len())].to_owned();
    let relation = one_of(&["eq", "ne", "lt", "ge", "gt", "le"]);
    let kind = one_of(&["u32", "s32"]);
    let sign = one_of(&["", "!"]);
    let compare = format!("setp.{relation}.{kind} p, t, 0x40000000;");
    let full = format!("and.b32 t, x, 0xC0000000; {compare}");
    let test = one_of(&[
        &full,
        &full,
        &format!("{full} not.pred p, p;"),
        &format!("mov.b32 n, x; and.b32 t, n, 0xC0000000; {compare}"),
        &format!("{{ .reg .b32 x; mov.b32 x, u; {full} }}"),
        &format!("@p and.b32 t, x, 0xC0000000; {compare}"),
        "",
    ]);
    let leaves = format!("setp.lt.u32 q, x, 0x60000000; @q bra B{next_block};");
    let work = one_of(&["mov.u32 j, 1;", "mov.u32 j, 2;", "", "not.b32 x, x;", "not.pred p, p;", &leaves]);
    format!("{test} @{sign}p bra {label}; {work} {label}: {}\n", one_of(&["", "", "", "mul.lo.u32 x, x, 69069;"]))
}

/// `x` differs between threads, and `u` only once they have parted. Each block spends `fuel`, and is left forwards without.
fn body(random: &mut ChaCha8Rng, callee: Option<&str>, is_kernel: bool) -> String {
    let blocks = random.random_range(1..9);
    let mut text = String::new();
    let varying_share = [0.0, 0.2, 0.7][random.random_range(0..3)];
    for at in 0..blocks {
        let mut test = || {
            format!(
                "and.b32 t, {}, {}; setp.eq.u32 p, t, 0;",
                if random.random_bool(varying_share) { "x" } else { "u" },
                16 << random.random_range(0..9)
            )
        };
        let first = test();
        let second = test();
        text += &format!("B{at}: mad.lo.u32 x, x, 1664525, 1013904223; sub.s32 fuel, fuel, 1;\n");
        text += ["", "mad.lo.u32 u, u, 22695477, 12345;\n"][random.random_range(0..2)];
        let (step, relation) = [(1, "lt"), (3, "le"), (-2, "gt"), (1, "ne")][random.random_range(0..4)];
        let add = format!("add.s32 i, i, {step};");
        let compare = format!("setp.{relation}.s32 q, i,");
        text += &match (random.random_range(0..9), callee) {
            (0, _) => format!("{first} @p add.u32 x, x, 7; @!p xor.b32 x, x, 99; {second} @p add.u32 x, x, 1;\n"),
            (1, Some(callee)) => format!("{first} {{ .param .b32 a; .param .b32 r; st.param.b32 [a], x; @p call (r), {callee}, (a); }}\n"),
            (2, _) => format!("mov.u32 i, 0; L{at}: {add} add.u32 x, x, i; {compare} {}; @q bra L{at};\n", 4 * step),
            (3, _) => format!("and.b32 n, x, 3; and.b32 i, u, 0; L{at}: {compare} n; {add} setp.gt.and.s32 q, i, -9, q; @q bra L{at};\n").replace("gt.s32 q, i, n", "gt.s32 q, i, -5"),
            (4, _) => format!(
                "shr.u32 n, x, 30; mov.u32 i, 0; L{at}: {first} @p bra M{at}; mov.u32 j, 2; N{at}: sub.u32 j, j, 1; setp.gt.s32 p, j, 0; \
                 @p bra N{at}; M{at}: add.s32 i, i, 1; setp.gt.s32 q, i, n; @q bra E{at}; bra.uni L{at}; E{at}: add.u32 x, x, 1;\n"
            ),
            (5 | 6, _) => (0..4).map(|part| repeated_test(random, &format!("R{at}_{part}"), at + 1)).collect(),
            _ => String::new(),
        };
        let anywhere = random.random_range(0..=blocks);
        let later = random.random_range(at + 1..=blocks);
        let sign = ["", "!"][random.random_range(0..2)];
        text += &match random.random_range(0..12) {
            0..5 => format!("{second} setp.gt.and.s32 p, fuel, 0, {sign}p; @p bra B{anywhere};\n"),
            5 | 6 => format!("{second} @{sign}p bra B{later};\n"),
            7 => format!("bra B{later};\n"),
            8 => format!("{second} @{sign}p {};\n", if random.random_bool(0.5) { "ret" } else { "exit" }),
            9 => format!(
                "T{at}: .branchtargets B{later}, B{anywhere}, B{}, B{later}; bfe.u32 t, x, 9, 2; setp.gt.s32 p, fuel, 0; @p brx.idx t, T{at};\n",
                at + 1
            ),
            _ => String::new(),
        };
    }
    let end = if is_kernel { "st.global.u32 [out], x;" } else { "st.param.b32 [result], x;" };
    let end = [&format!("{end} ret;"), end, "ret;", "exit;"][random.random_range(0..4)].to_owned();
    format!("mov.u32 fuel, 20; mov.u32 t, 0; setp.eq.u32 p, x, 0;\n{text}B{blocks}: {end} }}\n")
}

fn module(seed: u64) -> String {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let registers = ".reg .b32 x, u, t, i, j, n, fuel; .reg .pred p, q;";
    let opening = |name| {
        format!(
            ".func (.param .b32 result) {name}(.param .b32 in) {{ {registers} ld.param.b32 x, [in]; mov.u32 u, %ctaid.x;\n"
        )
    };
    let kernel = format!(
        ".entry k(.param .u64 buffer, .param .u32 seed) {{ {registers} .reg .b64 out; ld.param.u64 out, [buffer]; ld.param.u32 u, [seed];\n\
         mov.u32 x, %tid.x; mov.u32 t, %ctaid.x; mad.lo.u32 x, t, 40, x; mad.wide.u32 out, x, 4, out; mul.lo.u32 x, x, 2654435761;\n"
    );
    let functions = [opening("inner"), body(random, None, false), opening("outer"), body(random, Some("inner"), false)];
    format!("{HEADER}{}{kernel}{}", functions.concat(), body(random, Some("outer"), true))
}

/// With a warp that is not full.
fn launch(seed: u64) -> KernelLaunch {
    let word = (seed as u32).wrapping_mul(0x9E37_79B9).to_le_bytes();
    let arguments = vec![Argument::Buffer { bytes: 320, contents: Contents::Unknown }, Argument::Scalar(word.into())];
    KernelLaunch { grid: [2, 1, 1], block: [40, 1, 1], shared_bytes: 0, arguments }
}

#[test]
fn random_graphs_are_counted_exactly() {
    let mut irreducible = 0;
    for seed in 0..std::env::var("SEEDS").map_or(1500, |it| it.parse().unwrap()) {
        let text = module(seed);
        let module = parse(&text);
        assert_counts_match(&module, &text, "k", &launch(seed), &everything());
        assert_counts_match(&module, &text, "k", &launch(seed), &Options::default());
        irreducible +=
            usize::from(Flow::new(module.kernel("k").unwrap()).unwrap().loops.iter().any(|it| it.is_irreducible));
    }
    assert!(irreducible > 100, "{irreducible}");
}

#[test]
fn uniform_branches_need_fewer_counters_for_warps() {
    let counters = ["%ctaid.x", "%tid.x"].map(|source| {
        let diamond = |at| format!("setp.eq.u32 p, i, {at}; @p bra a{at}; add.u32 n, n, 1; bra b{at}; a{at}: add.u32 n, n, 2; b{at}: add.u32 n, n, 3;");
        let text = kernel(&format!("mov.u32 i, {source}; {} ret;", (0..5).map(diamond).collect::<String>()));
        assert_counts_match(&parse(&text), &text, "k", &launch(0), &everything());
        Plan::new(&parse(&text), &everything()).summaries().next().unwrap().warp_counters
    });
    assert_eq!(counters, [6, 16]);
}

#[test]
fn an_old_target_is_counted_thread_by_thread() {
    for seed in 0..50 {
        let text = module(seed).replace("sm_75", "sm_52");
        assert!(!Plan::new(&parse(&text), &everything()).rewrite(&text).contains("match."));
        assert_counts_match(&parse(&text), &text, "k", &launch(seed), &everything());
    }
}

#[test]
fn the_traces_of_all_warps_add_up_to_the_counts_or_report_their_loss() {
    for seed in 0..300 {
        let text = module(seed);
        let all = Options { traced_warps: vec![3, 0, 1, 2], trace_events: 30_000, ..everything() };
        let module = parse(&text);
        let short = Options { trace_events: 2, ..all.clone() };
        let [(counts, whole), (_, cut)] = [&all, &short].map(|options| {
            let plan = Plan::new(&module, options);
            let bytes = assert_counts_match(&module, &text, "k", &launch(seed), options);
            (plan.rebuild(&bytes).unwrap(), plan.paths(&bytes).unwrap())
        });
        for (function, block) in counts.iter().flat_map(|it| it.blocks.iter().map(|block| (it.function, block))) {
            let visits = whole.iter().flat_map(|it| &it.paths).map(|path| {
                let own =
                    path.calls.iter().filter(|call| call.function.name == function.name).flat_map(|call| &call.blocks);
                own.filter(|&&at| at == block.instructions.start).count() as u64 * u64::from(path.lanes.count_ones())
            });
            assert_eq!(visits.sum::<u64>(), block.threads, "{text}");
        }
        assert_eq!(whole[0].paths.iter().map(|it| it.lanes).sum::<u32>(), 0xFF);
        for (whole, cut) in whole.iter().zip(&cut) {
            assert_eq!((whole.lost_events, cut.lost_events), (0, whole.events - 2));
            let same_lanes = whole.paths.iter().find(|it| it.lanes & 1 == 1).unwrap();
            assert!(same_lanes.calls[0].blocks.starts_with(&cut.paths[0].calls[0].blocks));
        }
    }
}

fn kernel(body: &str) -> String {
    format!(
        "{HEADER}.entry k(.param .u64 buffer, .param .u32 seed) {{ .reg .b32 i, n; .reg .pred p; mov.u32 n, %tid.x; {body} }}"
    )
}

#[test]
fn loops_that_count_themselves_hold_no_counter() {
    for (limit, counters) in [("9", 1), ("n", 2)] {
        let text = kernel(&format!(
            "mov.u32 i, 0; top: add.s32 i, i, 2; setp.lt.s32 p, i, {limit}; @p bra /* ; */ top; // ;\n ret;"
        ));
        let module = parse(&text);
        let options = Options::default();
        assert_counts_match(&module, &text, "k", &launch(0), &options);
        let plan = Plan::new(&module, &options);
        assert!(plan.rewrite(&text).contains(&format!("top: add.s32 i, i, 2; setp.lt.s32 p, i, {limit}; @p bra")));
        assert_eq!(plan.summaries().next().unwrap().thread_counters, counters);
    }
}

#[test]
fn a_repeated_test_shares_its_counter_unless_it_may_come_out_otherwise() {
    let cases = [
        ("mov.u32 i, 1;", "setp.ge.u32 p, n, 9;", 2),
        ("mov.u32 i, 1;", "not.pred p, p;", 2),
        ("mov.u32 i, 1;", "mov.u32 i, %tid.x; setp.lt.u32 p, i, 9;", 2),
        ("mov.u32 i, 1;", "setp.lt.u32 p, n, 8;", 3),
        ("mov.u32 n, 1;", "setp.lt.u32 p, n, 9;", 3),
        ("mov.u32 i, 1;", "{ .reg .b32 n; mov.u32 n, %ctaid.x; } setp.lt.u32 p, n, 9;", 3),
    ];
    for (work, again, counters) in cases {
        let text = kernel(&format!("setp.lt.u32 p, n, 9; @p bra a; {work} a: {again} @p bra b; mov.u32 i, 2; b: ret;"));
        let module = parse(&text);
        let options = Options::default();
        assert_counts_match(&module, &text, "k", &launch(0), &options);
        assert_eq!(Plan::new(&module, &options).summaries().next().unwrap().thread_counters, counters, "{text}");
    }
}

#[test]
fn threads_that_leave_before_a_barrier_are_counted() {
    let text = kernel(
        "setp.gt.u32 p, n, 19; @p bra end; top: bar.sync 0; add.s32 i, i, 1; setp.lt.s32 p, i, 3; @p bra top; end: ret;",
    );
    assert_counts_match(&parse(&text), &text, "k", &launch(0), &everything());
}

#[test]
fn nothing_is_counted_while_paused_and_foreign_words_are_refused() {
    let text = module(3);
    let options = Options { traced_warps: vec![0], trace_events: 9, ..everything() };
    let module = parse(&text);
    let plan = Plan::new(&module, &options);
    let paused = parse(&plan.rewrite(&text).replace(&format!(".u32 {PAUSED};"), &format!(".u32 {PAUSED} = 1;")));
    let variables = emulate(&paused, paused.kernel("k").unwrap(), &launch(3), 1 << 20).unwrap().variables;
    let (_, mut bytes) = variables.into_iter().find(|it| it.0 == COUNTS).unwrap();
    assert!(bytes[8..].iter().all(|&byte| byte == 0));
    assert!(plan.rebuild(&bytes).is_ok());
    bytes[0] ^= 1;
    assert_eq!(plan.rebuild(&bytes).err(), Some(RebuildError::OtherPlan));
    assert!(matches!(plan.rebuild(&bytes[8..]), Err(RebuildError::Length { .. })));
}

#[test]
fn the_order_of_an_indirect_branchs_targets_is_part_of_the_fingerprint() {
    let [first, second] = ["a, b", "b, a"].map(|list| {
        let text = kernel(&format!("list: .branchtargets {list}; brx.idx n, list; a: mov.u32 i, 1; b: ret;"));
        picojoule_ptx::instrument::fingerprint(&parse(&text).functions[0])
    });
    assert_ne!(first, second);
}

#[test]
fn what_is_not_safe_is_named_and_left_as_it_was() {
    let once = Plan::new(&parse(&kernel("ret;")), &everything()).rewrite(&kernel("ret;"));
    let cases = [
        (kernel("bra nowhere;"), "no label"),
        (kernel("add.s32 i i; ret;"), "cannot be read"),
        (kernel("list: .branchtargets a; a: bra n, list;"), "branches to an address"),
        (kernel("ret;").replace("7.8", "5.0"), "6.2"),
        (kernel("ret;").replace('}', ""), "cannot be read"),
        (once, "already"),
    ];
    for (text, reason) in cases {
        let module = parse(&text);
        let plan = Plan::new(&module, &everything());
        assert!(plan.left_alone[0].1.contains(reason), "{}", plan.left_alone[0].1);
        assert_eq!(plan.rewrite(&text), text);
    }
}
