//! A kernel with one instance of an opcode, which shows what that opcode compiles to.

use crate::generate::Kernel;
use crate::recipe::{Recipe, RegisterType};
use crate::registers::Registers;
use crate::sass::{self, Census, Function, NOP, machine_code};
use picojoule_ptx::Instruction;
use std::collections::BTreeSet;

/// The kernel, and what to take out of its machine code to leave the instance.
#[derive(Clone, Debug)]
pub struct Probe {
    pub kernel: String,
    pub ptx: String,
    /// The SASS that feeds and drains the instance, by the start of its mnemonic.
    scaffolding: Vec<&'static str>,
}

/// What one instance compiles to.
pub struct Lowering {
    /// Subroutines included.
    pub census: Census,
    /// Each instruction with its kinds of operand.
    pub machine_code: String,
}

/// The frames' registers that a step may read, beside its addresses.
const FRAME_WORDS: [&str; 4] = ["%tile", "%landing", "%lane", "%zero"];

impl Probe {
    /// `None` where the recipe says what to expect instead.
    pub fn of(kernel: &Kernel) -> Option<Self> {
        let instance = kernel.targets().next().filter(|_| kernel.recipe.expect.is_empty())?;
        Some(Self::new(&kernel.recipe, &kernel.benchmark.kernel, instance))
    }

    /// Volatile accesses bring the operands in and the result out: the assembler may neither drop nor merge them.
    /// Their address is made of the thread's index, or it would use that all lanes agree. A probe is never launched.
    pub fn new(recipe: &Recipe, kernel: &str, instance: &Instruction) -> Self {
        let registers = Registers(&recipe.registers);
        let mut code = String::new();
        let mut scaffolding = Vec::new();
        for (slot, (name, ty)) in typed(recipe, instance.read()).iter().enumerate() {
            let at = format!("[%io+{}]", slot * 16);
            scaffolding.push("LDG");
            code += &if *ty == RegisterType::Pred {
                scaffolding.push("ISETP.NE");
                format!("ld.volatile.global.b32 %bits, {at};\nsetp.ne.u32 {name}, %bits, 0;\n")
            } else if *ty == RegisterType::B16 {
                // In a loop, nothing has cleared the other half of the register.
                format!("ld.volatile.global.b32 %bits, {at};\nmov.b32 {{{name}, %upper}}, %bits;\n")
            } else {
                format!("ld.volatile.global.{} {name}, {at};\n", ty.name())
            };
        }
        let operands: Vec<String> = instance.operands.iter().map(ToString::to_string).collect();
        code += &format!("{} {};\n", instance.opcode, operands.join(", "));
        // Sources stay live too, or a select would merge into the loads that feed it.
        let mut stored = if recipe.consumes { Vec::new() } else { instance.read() };
        stored.retain(|name| type_of(recipe, name) != Some(RegisterType::Pred));
        stored.extend(instance.written());
        for (slot, (name, ty)) in typed(recipe, stored).iter().enumerate() {
            let at = format!("[%io+{}]", slot * 16);
            scaffolding.push("STG");
            code += &if *ty == RegisterType::Pred {
                scaffolding.push("SEL");
                format!("selp.b32 %bits, 5, 0, {name};\nst.volatile.global.b32 {at}, %bits;\n")
            } else {
                format!("st.volatile.global.{} {at}, {name};\n", ty.name())
            };
        }

        let kernel = format!("probe${kernel}");
        let ptx = format!(
            ".visible .entry {kernel}()\n{{\n.reg .b64 %io, %texture;\n.reg .b16 %upper;\n.reg .b32 %bits, %high, {};\n.reg .{} %address, %base;\n{}\
             mov.u32 %bits, %tid.x;\nmov.u32 %high, %tid.y;\nmov.b64 %io, {{%bits, %high}};\n{code}ret;\n}}\n",
            FRAME_WORDS.join(", "),
            address_type(recipe).name(),
            registers.declarations(),
        );
        Self { kernel, ptx, scaffolding }
    }

    /// Isolates the instance in `function`, the probe's own machine code.
    pub fn lowering(&self, function: &Function) -> Result<Lowering, String> {
        let mut code: Vec<_> = function.main().iter().filter(|each| !each.is_framing()).collect();
        for wanted in &self.scaffolding {
            let is_wanted = |each: &&sass::Instruction| is_scaffolding(&each.mnemonic, wanted);
            let drains = matches!(*wanted, "STG" | "SEL");
            let at = if drains { code.iter().rposition(is_wanted) } else { code.iter().position(is_wanted) };
            code.remove(at.ok_or_else(|| format!("a single instance could not be isolated: its {wanted} is missing"))?);
        }
        let machine_code = machine_code(&function.with_certain_calls(&code));
        let mut census = function.census(code);
        census.remove(NOP);
        Ok(Lowering { machine_code, census })
    }
}

/// The probe's own accesses are the strong ones; the instance may be a weak access.
fn is_scaffolding(mnemonic: &str, start: &str) -> bool {
    let is_access = matches!(start, "LDG" | "STG");
    mnemonic.starts_with(start) && (!is_access || mnemonic.ends_with("STRONG.SYS"))
}

fn address_type(recipe: &Recipe) -> RegisterType {
    if recipe.frame.has_window() { RegisterType::B64 } else { RegisterType::B32 }
}

fn type_of(recipe: &Recipe, name: &str) -> Option<RegisterType> {
    match name {
        "%address" | "%base" => Some(address_type(recipe)),
        "%texture" => Some(RegisterType::B64),
        _ if FRAME_WORDS.contains(&name) => Some(RegisterType::B32),
        _ => Registers(&recipe.registers).locate(name).map(|(_, bank, _)| bank.ty),
    }
}

/// The registers among `names`, each once and with its type.
fn typed<'a>(recipe: &Recipe, names: Vec<&'a str>) -> Vec<(&'a str, RegisterType)> {
    let distinct: BTreeSet<&str> = names.into_iter().collect();
    distinct.into_iter().filter_map(|name| Some((name, type_of(recipe, name)?))).collect()
}
