//! Writes one recipe out as a kernel.

use crate::Recipe;
use crate::layout::Layout;
use crate::registers::{MOST_STATE_BYTES, Registers};
use crate::template::{resolved, unrolled};
use picojoule_ptx::{Instruction, element_type, parse_instructions};
use picojoule_types::{Benchmark, Companion, Frame, MemoryLevel, Needs, Verdict, WARP_SIZE};
use std::collections::{BTreeSet, HashMap};

const KERNEL: &str = include_str!("../microbench-ptx/frames/kernel.ptx");
const FIRST_STAMPS: &str = include_str!("../microbench-ptx/frames/first-stamps.ptx");
const LAST_STAMPS: &str = include_str!("../microbench-ptx/frames/last-stamps.ptx");
const IDLE_LANES: &str = "\nld.param.u32 %bits, [lanes];\nsetp.ge.u32 %more, %lane, %bits;\n@%more ret;";
const STAMPED_IDLE_LANES: &str = "\nld.param.u32 %bits, [lanes];\nand.b32 %bits, %bits, 255; // without the request for stamps\nsetp.ge.u32 %more, %lane, %bits;\n@%more ret;";
const MOST_LOOP_INSTRUCTIONS: usize = 4096;
/// The decrement, the comparison and the branch.
const COUNTER_INSTRUCTIONS: usize = 3;
/// How much of the opcode's last result is stored.
const LAST_RESULT_REGISTERS: usize = 2;

/// The opcode of each row, by id.
pub type Rows<'a> = HashMap<&'a str, &'a str>;

/// A recipe's kernel, with the loop as the interpreter reads it.
#[derive(Clone, Debug)]
pub struct Kernel {
    pub recipe: Recipe,
    pub benchmark: Benchmark,
    /// One step, before any rotation.
    pub step: Vec<Instruction>,
    /// One trip, without the frame's part.
    pub trip: Vec<Instruction>,
}

/// Parses one of a recipe's texts. An error names the `field` that it came from.
pub fn instructions(ptx: &str, field: &str) -> Result<Vec<Instruction>, String> {
    parse_instructions(ptx).map_err(|diagnostic| format!("in its {field}, {diagnostic}"))
}

/// These only name registers anew. The audit objects if one costs an instruction.
pub fn is_renaming(instruction: &Instruction) -> bool {
    matches!(instruction.opcode.as_str(), "mov.b32" | "mov.b64")
}

/// The step and the tail, with every slot filled in somehow.
fn as_written(recipe: &Recipe, text: &str, field: &str) -> Result<Vec<Instruction>, String> {
    let once = unrolled(recipe, &resolved(recipe, text)?, 0..1, "");
    instructions(&once.replace("${row}", "0").replace("${slot}", "0"), field)
}

/// The id and the opcode of the row for each other instruction in its loops.
pub fn companions(recipe: &Recipe, rows: &Rows) -> Result<Vec<(String, String)>, String> {
    if let Some(id) = recipe.companions.iter().find(|id| !rows.contains_key(id.as_str())) {
        return Err(format!("its companion `{id}` is not a row of the catalogue"));
    }
    let texts = [
        (&recipe.step, "step"),
        (&recipe.tail, "tail"),
        (&recipe.latency, "`latency`"),
        (&recipe.latency_tail, "`latency_tail`"),
    ];
    let mut written = Vec::new();
    for (text, field) in texts {
        written.extend(as_written(recipe, text, field)?);
    }
    let others = written.iter().filter(|each| each.opcode != recipe.opcode && !is_renaming(each));
    let opcodes: BTreeSet<&str> = others.map(|each| each.opcode.as_str()).collect();
    let mut companions = Vec::new();
    for opcode in opcodes {
        let mut ids = recipe.companions.iter().map(String::as_str).chain([opcode]);
        let Some(id) = ids.find(|id| rows.get(id) == Some(&opcode)) else {
            return Err(format!(
                "its step uses `{opcode}`, which is neither its opcode nor a row that can be its companion"
            ));
        };
        companions.push((id.to_owned(), opcode.to_owned()));
    }
    Ok(companions)
}

impl Kernel {
    /// Writes the recipe out, or says what is wrong with it. The kernel is not audited yet.
    pub fn new(recipe: &Recipe, family: &str, rows: &Rows) -> Result<Self, String> {
        Self::rotated(recipe, family, rows, |step| step)
    }

    /// `rotation` gives how far each step's registers are moved on.
    pub fn rotated(recipe: &Recipe, family: &str, rows: &Rows, rotation: impl Fn(u32) -> u32) -> Result<Self, String> {
        let registers = Registers(&recipe.registers);
        registers.check()?;
        let step = as_written(recipe, &recipe.step, "step")?;
        let companion_rows = companions(recipe, rows)?;
        let target = check_step(recipe, &step)?;
        // A barrier's eight bytes are not data that is moved.
        let access_bytes = recipe.bytes.or(target.access_bytes().filter(|_| !recipe.opcode.contains("mbarrier")));
        let step_text = resolved(recipe, &recipe.step)?;
        let tail = resolved(recipe, &recipe.tail)?;
        let work = unrolled(recipe, &step_text, (0..recipe.steps).map(rotation), &tail);
        let layout = Layout::new(recipe, access_bytes.unwrap_or(0), work.matches("${row}").count() as u64)?;
        let frame = layout.parts()?;

        let before_text = resolved(recipe, &recipe.before)?;
        let work_text = layout.placed(&work);
        let after_text = resolved(recipe, &recipe.after)?;
        let before = instructions(&before_text, "`before`")?;
        let work = instructions(&work_text, "step")?;
        let after = instructions(&after_text, "`after`")?;
        let advance = instructions(&frame.advance, "frame")?;
        let control = COUNTER_INSTRUCTIONS + before.len() + after.len() + advance.len();

        let ops_per_iteration = count(&work, &recipe.opcode);
        let mut contents = format!("{ops_per_iteration} {}", recipe.opcode);
        let mut companions = Vec::new();
        for (row, opcode) in companion_rows {
            let per_iteration = count(&work, &opcode);
            if per_iteration > 0 {
                contents += &format!(", {per_iteration} {opcode}");
                companions.push(Companion { row, per_iteration });
            }
        }

        let trip = [before, work, after].concat();
        let needs = needs(recipe, target, &trip, &layout)?;
        let written: BTreeSet<&str> = trip.iter().flat_map(Instruction::written).collect();
        let mut results = registers.storing(&written);
        if needs.inexact.is_some() {
            results += &last_result(recipe, &trip);
        }
        let kernel = recipe.id.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let [first_stamps, idle_lanes, last_stamps] =
            if recipe.stamps { [FIRST_STAMPS, STAMPED_IDLE_LANES, LAST_STAMPS] } else { ["", IDLE_LANES, ""] };
        let ptx = fill_slots(&[
            ("id", &recipe.id),
            ("summary", &recipe.summary.split_whitespace().collect::<Vec<_>>().join(" ")),
            ("contents", &contents),
            ("kernel", &kernel),
            ("most_threads", &(recipe.most_warps * WARP_SIZE).to_string()),
            ("parameters", &frame.parameters),
            ("declarations", &frame.declarations),
            ("registers", &registers.declarations()),
            ("prologue", &frame.prologue),
            ("operands", &(registers.seeding()? + &setup(recipe)?)),
            ("first_stamps", first_stamps),
            ("idle_lanes", if needs.whole_warp { "" } else { idle_lanes }),
            ("body", [before_text, work_text, after_text].join("\n\n").trim()),
            ("advance", &frame.advance),
            ("results", &results),
            ("epilogue", &frame.epilogue),
            ("last_stamps", last_stamps),
        ]);
        let benchmark = Benchmark {
            id: recipe.id.clone(),
            opcode: recipe.opcode.clone(),
            family: family.to_owned(),
            role: recipe.role,
            frame: recipe.frame,
            level: layout.level(),
            kernel,
            ops_per_iteration,
            companions,
            control_per_iteration: control as u32,
            bytes_per_op: access_bytes.map(|bytes| bytes as u32),
            needs,
            is_scattered: layout.is_scattered(),
            toggled_share: None,
            is_unemulated: false,
            alias_of: None,
            aliases: Vec::new(),
            derived_from: None,
            axis: None,
            window_bytes: None,
            verdict: Verdict::Unaudited,
            trouble: None,
            ptx,
            sass_loop: None,
        };
        Ok(Self { recipe: recipe.clone(), benchmark, step, trip })
    }

    /// The instances of the measured opcode in one step.
    pub fn targets(&self) -> impl Iterator<Item = &Instruction> {
        self.step.iter().filter(|each| each.opcode == self.recipe.opcode)
    }
}

fn count(code: &[Instruction], opcode: &str) -> u32 {
    code.iter().filter(|each| each.opcode == opcode).count() as u32
}

/// Returns the first instance of the opcode.
fn check_step<'a>(recipe: &Recipe, step: &'a [Instruction]) -> Result<&'a Instruction, String> {
    let total = step.len().saturating_mul(recipe.steps as usize);
    if !(1..=MOST_LOOP_INSTRUCTIONS).contains(&total) {
        return Err(format!("its loop has {total} instructions; it must have 1 to {MOST_LOOP_INSTRUCTIONS}"));
    }
    for each in step {
        if each.guard.is_some() && each.stem() != "bra" {
            return Err(format!("its step guards `{}`, so the count per trip is not known", each.opcode));
        }
        for name in each.read().into_iter().chain(each.written()) {
            if Registers(&recipe.registers).locate(name).is_some_and(|(_, bank, index)| index >= bank.count) {
                return Err(format!("its step uses {name}, which is past the end of its bank"));
            }
        }
    }
    step.iter().find(|each| each.opcode == recipe.opcode).ok_or_else(|| format!("its step has no `{}`", recipe.opcode))
}

fn needs(recipe: &Recipe, target: &Instruction, trip: &[Instruction], layout: &Layout) -> Result<Needs, String> {
    let Recipe { warp_group, most_warps, lanes, .. } = *recipe;
    let companion_share = recipe.companion_share.unwrap_or(1.0);
    let is_sound = (1..=most_warps).contains(&warp_group) && most_warps <= 32 && (1..=WARP_SIZE).contains(&lanes);
    if !is_sound || !(0.0..=1.0).contains(&companion_share) {
        return Err("`warp_group`, `most_warps` and `lanes` must be 1 to 32, and `companion_share` 0 to 1".into());
    }
    let most_warps = most_warps.min(layout.most_warps());
    let tile_bytes = layout.tile_bytes();
    let passes_l1 = crate::layout::PASSING_L1.iter().chain(&["store"]).any(|name| target.has_modifier(name));
    if recipe.level == Some(MemoryLevel::L1) && (passes_l1 || matches!(target.stem(), "st" | "atom" | "red")) {
        return Err(format!("`{}` always goes on to L2, so its `level` cannot be l1", recipe.opcode));
    }
    // A companion that rounds its own way reaches the results as well.
    let inexact = std::iter::once(target).chain(trip).find_map(|each| inexact_type(recipe, each)).map(str::to_owned);
    Ok(Needs {
        warp_group,
        most_warps,
        lanes,
        // The frame of tensor memory has work for every lane after the loop.
        whole_warp: recipe.frame == Frame::TensorMemory || trip.iter().any(is_collective),
        tile_bytes,
        keeps_own_tiles: layout.keeps_own_tiles(),
        lane_stride: layout.scattered_stride(),
        companion_share,
        inexact,
    })
}

/// Whether it needs every lane of the warp.
fn is_collective(each: &Instruction) -> bool {
    each.has_modifier("sync") || matches!(each.stem(), "bar" | "barrier" | "bra" | "mbarrier")
}

/// The type of its result, if a GPU may round that otherwise than the interpreter does.
fn inexact_type<'a>(recipe: &Recipe, target: &'a Instruction) -> Option<&'a str> {
    let signs = ["approx", "full", "mma", "mma_async"];
    let has_sign = signs.iter().any(|name| target.has_modifier(name) || target.stem() == *name);
    if !has_sign && recipe.frame != Frame::FilteredTexture {
        return None;
    }
    // Its descriptor names the type of its sums, and the interpreter takes only those of 32 bits.
    if target.stem() == "tcgen05" && !target.has_modifier("kind::i8") {
        return Some("f32");
    }
    let mut names = target.modifiers().map(|name| name.trim_end_matches("x2"));
    let (name, ty) = names.find_map(|name| Some((name, element_type(name)?)))?;
    if ty.format.is_some() { Some(name) } else { None }
}

/// A fold would blow a rounding error up, so an inexact result is also stored as it is.
fn last_result(recipe: &Recipe, trip: &[Instruction]) -> String {
    let registers = Registers(&recipe.registers);
    let names = trip.iter().rfind(|each| each.opcode == recipe.opcode).map(Instruction::written).unwrap_or_default();
    let typed = names.into_iter().filter_map(|name| Some((name, registers.locate(name)?.1.ty)));
    let mut stores = String::new();
    for ((name, ty), at) in typed.take(LAST_RESULT_REGISTERS).zip(0..) {
        stores += &format!("st.global.{} [%result+{}], {name};\n", ty.name(), MOST_STATE_BYTES + 8 * at);
    }
    stores
}

/// The set-up, once for each register of the largest bank that it writes.
fn setup(recipe: &Recipe) -> Result<String, String> {
    let registers = Registers(&recipe.registers);
    let text = resolved(recipe, &recipe.setup)?;
    let setup = instructions(&text, "setup")?;
    let banks = setup.iter().flat_map(Instruction::written).filter_map(|name| registers.locate(name));
    let rounds = banks.map(|(_, bank, _)| bank.count / bank.stride.max(1)).max().unwrap_or(setup.len().min(1) as u32);
    Ok((0..rounds).map(|by| registers.rotate(&text, by, |_| true) + "\n").collect())
}

/// A slot alone on its line takes a block of lines, at that indentation; any other is replaced in place.
fn fill_slots(slots: &[(&str, &str)]) -> String {
    let slots: Vec<(String, &str)> = slots.iter().map(|(name, text)| (format!("${{{name}}}"), *text)).collect();
    let mut lines = Vec::new();
    for line in KERNEL.lines() {
        if let Some((_, block)) = slots.iter().find(|(slot, _)| slot == line.trim()) {
            lines.extend(block.lines().map(indented));
            continue;
        }
        let mut line = line.to_owned();
        for (slot, text) in &slots {
            line = line.replace(slot, text);
        }
        lines.push(line);
    }
    lines.join("\n") + "\n"
}

/// Labels stay at the margin.
fn indented(line: &str) -> String {
    let line = line.trim();
    if line.is_empty() || line.ends_with(':') { line.to_owned() } else { format!("    {line}") }
}
