//! Holds an instrumented launch against the plain one. The suite's tests use it too.

use picojoule_ptx::instrument::{COUNTS, Options, Plan};
use picojoule_ptx::{KernelLaunch, Module, emulate, parse};

const MOST_STEPS: u64 = 50_000_000;

pub fn everything() -> Options {
    Options { counts_warps: true, counts_guards: true, ..Options::default() }
}

/// Requires the same buffers, and rebuilt counts that equal the interpreter's own. Returns the counters' bytes.
pub fn assert_counts_match(
    module: &Module,
    text: &str,
    kernel: &str,
    launch: &KernelLaunch,
    options: &Options,
) -> Vec<u8> {
    let plan = Plan::new(module, options);
    let rewritten = plan.rewrite(text);
    let counting = parse(&rewritten);
    assert_eq!(counting.diagnostics, [], "{rewritten}");
    assert!(plan.left_alone.is_empty(), "{rewritten}");
    let [plain, counted] =
        [module, &counting].map(|it| emulate(it, it.kernel(kernel).unwrap(), launch, MOST_STEPS).unwrap());
    assert!(plain.buffers == counted.buffers, "{rewritten}");
    let (_, bytes) = counted.variables.into_iter().find(|it| it.0 == COUNTS).unwrap();
    for counts in plan.rebuild(&bytes).unwrap_or_else(|error| panic!("{error}\n{text}")) {
        let function = counts.function;
        let earlier = module.functions.iter().take_while(|it| it.name != counts.function.name);
        let direct = &plain.counts[earlier.map(|it| it.instructions.len()).sum()..];
        let place = |at: usize| format!("{} of {}\n{text}", function.instructions[at].position, function.name);
        for (at, threads) in counts.threads.iter().enumerate() {
            assert!(threads.is_some() || !options.counts_guards && function.instructions[at].guard.is_some());
            assert!(
                threads.is_none_or(|it| u128::from(it) == direct[at][1]),
                "{threads:?} {:?} at {}",
                direct[at],
                place(at)
            );
        }
        for (at, warps) in counts.blocks.iter().map(|it| (it.instructions.start, it.warps)) {
            assert!(
                warps.map(u128::from) == options.counts_warps.then_some(direct[at][0]),
                "{warps:?} {:?} at {}",
                direct[at],
                place(at)
            );
        }
    }
    for it in plan.summaries() {
        assert!(it.thread_counters + it.blocks <= it.edges + 1, "{text}");
    }
    bytes
}
