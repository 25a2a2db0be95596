//! Skipping blocks and trips must give what running every one of them gives, on kernels made up at random.
#![cfg(test)]

use picojoule_ptx::{Argument, Contents, Counts, KernelLaunch, count, count_by_following, parse};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use std::collections::BTreeMap;

const CONSTANTS: [i64; 20] =
    [0, 1, 1, 2, 3, 4, 5, 7, 8, 12, 31, 32, 96, 255, 1000, -1, -8, -100, 0x7FFF_FF00, 0xAAAA_AAAB];
const BINARY: [&str; 22] = [
    "add.s32",
    "add.s32",
    "add.s32",
    "sub.s32",
    "mul.lo.s32",
    "mul.hi.u32",
    "mul.hi.s32",
    "mul24.lo.s32",
    "and.b32",
    "and.b32",
    "or.b32",
    "xor.b32",
    "min.s32",
    "max.u32",
    "div.u32",
    "div.s32",
    "rem.u32",
    "rem.s32",
    "shl.b32",
    "shr.u32",
    "shr.s32",
    "add.sat.s32",
];
const RELATIONS: [&str; 8] = ["lt.s32", "le.s32", "gt.u32", "ge.s32", "lt.u32", "le.u32", "eq.s32", "ne.s32"];
const SEEDS: [&str; 8] = ["%tid.x", "%tid.y", "%ctaid.x", "%ctaid.y", "%laneid", "%ntid.x", "%tid.z", "%ctaid.x"];
const HELPER: &str = "
.func (.param .b32 out) helper(.param .b32 in) {
    .reg .b32 a, n; .reg .pred p;
    ld.param.b32 a, [in]; and.b32 n, a, 3;
top: add.s32 a, a, 5; sub.s32 n, n, 1; setp.ge.s32 p, n, 0; @p bra top;
    st.param.b32 [out], a;
}";

struct Writer {
    random: ChaCha8Rng,
    text: String,
    labels: u32,
    /// The counters of the loops that are open.
    counters: Vec<String>,
}

impl Writer {
    fn pick<T: Copy>(&mut self, among: &[T]) -> T {
        *among.choose(&mut self.random).unwrap()
    }

    fn register(&mut self) -> String {
        format!("r{}", self.random.random_range(0..8))
    }

    fn variable(&mut self) -> String {
        let counter = self.counters.choose(&mut self.random).cloned();
        counter.filter(|_| self.random.random_bool(0.35)).unwrap_or_else(|| self.register())
    }

    fn operand(&mut self) -> String {
        if self.random.random_bool(0.6) { self.pick(&CONSTANTS).to_string() } else { self.variable() }
    }

    fn test(&mut self) -> String {
        format!("setp.{} p, {}, {};", self.pick(&RELATIONS), self.variable(), self.operand())
    }

    fn statements(&mut self, depth: usize) {
        (0..self.random.random_range(1..6)).for_each(|_| self.statement(depth));
    }

    fn statement(&mut self, depth: usize) {
        let to = self.register();
        let a = self.variable();
        let b = self.operand();
        let label = self.labels;
        self.labels += 1;
        let line = match self.random.random_range(0..if depth < 3 { 30 } else { 24 }) {
            0..=7 => format!("{} {to}, {a}, {b};", self.pick(&BINARY)),
            8 | 9 => format!("add.s32 {to}, {to}, {b};"),
            10 => format!("mad.lo.s32 {to}, {a}, {b}, {};", self.variable()),
            11 => format!(
                "{} {to}, {a};",
                self.pick(&["neg.s32", "not.b32", "abs.s32", "cvt.s32.s8", "cvt.u16.u32", "cvt.u32.u16", "mov.b32"])
            ),
            12 => format!("bfe.u32 {to}, {a}, {}, {};", self.pick(&[0, 2, 5]), self.pick(&[1, 3, 9])),
            13 => format!("{} selp.b32 {to}, {a}, {b}, p;", self.test()),
            14 => format!("{} @p add.s32 {to}, {a}, {b};", self.test()),
            15 | 16 => format!(
                "mul.wide.{} d, {a}, {}; add.s64 d, d, base; ld.global.b32 loaded, [d];",
                self.pick(&["s32", "u32"]),
                self.pick(&[4, 12, 32])
            ),
            17 => format!("cvt.u64.u32 d, {a}; add.s64 d, d, base; st.global.u8 [d+3], {to};"),
            18 => format!(
                "mul.lo.s32 t, {a}, {}; ld.shared.{} loaded, [t];",
                self.pick(&[4, 8, 128]),
                self.pick(&["b32", "u8"])
            ),
            19 => format!(
                "st.local.b32 [stack+{}], {a}; ld.local.{} {to}, [stack+4];",
                self.pick(&[0, 4]),
                self.pick(&["b32", "b32", "s16"])
            ),
            20 => format!(
                "and.b32 t, {a}, 4; mov.u32 u, stack; add.s32 t, t, u; ld.local.b32 u, [t]; add.s32 {to}, u, 1; st.local.b32 [t], {to};"
            ),
            21 => format!(
                "{{ .param .b32 x; .param .b32 y; st.param.b32 [x], {a}; call (y), helper, (x); ld.param.b32 {to}, [y]; }}"
            ),
            22 => format!("shl.b32 t, {a}, 6; or.b32 {to}, t, {};", self.variable()),
            23 if self.random.random_bool(0.3) => format!("{} @p ret;", self.test()),
            23 => format!("mul.wide.u32 d, {a}, 2863311531; shr.u64 d, d, 33; cvt.u32.u64 {to}, d;"),
            24..=26 => {
                let test = self.test();
                self.text += &format!("{test} @p bra L{label};\n");
                self.statements(depth + 1);
                format!("L{label}:")
            }
            _ => {
                let counter = format!("c{depth}");
                let step = self.pick(&[1, 1, 3]);
                let end = match self.pick(&[9, 20, 70, 0, 0]) {
                    0 => format!("and.b32 e{depth}, {a}, 31;"),
                    trips => format!("mov.b32 e{depth}, {trips};"),
                };
                self.text += &format!("mov.b32 {counter}, 0; {end}\nL{label}:\n");
                self.counters.push(counter.clone());
                self.statements(depth + 1);
                let leaves = if self.random.random_bool(0.2) {
                    format!("{} @p bra E{label};", self.test())
                } else {
                    String::new()
                };
                self.counters.pop();
                format!(
                    "{leaves} add.s32 {counter}, {counter}, {step}; setp.lt.s32 p, {counter}, e{depth}; @p bra L{label}; E{label}:"
                )
            }
        };
        self.text += &(line + "\n");
    }
}

fn made_up(seed: u64) -> (String, KernelLaunch) {
    let mut writer =
        Writer { random: ChaCha8Rng::seed_from_u64(seed), text: String::new(), labels: 0, counters: Vec::new() };
    (0..3).for_each(|_| writer.statements(0));
    let seeds: String = SEEDS.iter().enumerate().map(|(at, special)| format!("mov.u32 r{at}, {special}; ")).collect();
    let block = writer.pick(&[[32, 1, 1], [96, 1, 1], [16, 4, 1], [40, 1, 1], [32, 2, 2], [5, 3, 1]]);
    let launch = KernelLaunch {
        grid: writer.pick(&[[1, 1, 1], [13, 1, 1], [4, 3, 1], [26, 1, 1]]),
        block,
        shared_bytes: 0,
        arguments: vec![Argument::Buffer { bytes: 1 << 20, contents: Contents::Unknown }],
    };
    let text = format!(
        ".version 8.0\n.target sm_90\n.address_size 64\n{HELPER}\n.entry k(.param .u64 data) {{\n\
         .reg .b32 r<8>, c<4>, e<4>, t, u, loaded; .reg .b64 d, base; .reg .pred p; .local .align 4 .b8 stack[8];\n\
         ld.param.u64 base, [data]; {seeds} mad.lo.s32 r7, r7, r5, r0;\n{}ret;\n}}",
        writer.text
    );
    (text, launch)
}

fn figures(counts: &Counts) -> Vec<(u32, u32, u128, u128)> {
    let executions = counts.executions.iter().map(|each| (each.instruction, each.warps, each.threads));
    let all = executions.chain(counts.accesses.iter().map(|each| (each.instruction, each.requests, each.cost)));
    all.map(|(instruction, first, second)| (instruction.position.line, instruction.position.column, first, second))
        .collect()
}

/// `PICOJOULE_KERNELS` raises the number of kernels, for a longer search.
#[test]
fn what_is_called_exact_equals_running_everything() {
    let kernels = std::env::var("PICOJOULE_KERNELS").map_or(150, |count| count.parse().unwrap());
    let mut exact = 0;
    let mut much_shorter = 0;
    for seed in 0..kernels {
        let (text, launch) = made_up(seed);
        let module = parse(&text);
        assert_eq!(module.diagnostics, [], "{text}");
        let kernel = module.kernel("k").unwrap();
        let Ok(followed) = count_by_following(&module, kernel, &launch, &BTreeMap::new()) else { continue };
        let skipped = count(&module, kernel, &launch, &BTreeMap::new())
            .unwrap_or_else(|error| panic!("seed {seed}: {error}\n{text}"));
        if skipped.is_exact() {
            let difference = figures(&skipped).into_iter().zip(figures(&followed)).find(|(a, b)| a != b);
            assert!(figures(&skipped) == figures(&followed), "seed {seed}: {difference:?} {launch:?}\n{text}");
            exact += 1;
            much_shorter += u64::from(2 * skipped.steps < followed.steps);
        }
    }
    println!("of {kernels} kernels, {exact} were exact, and {much_shorter} took under half the steps");
    assert!(exact > kernels * 9 / 10);
    assert!(much_shorter > kernels / 4);
}
