//! The test kernels as nvcc compiles them, and short hand-written ones.

use crate::support::*;
use serde_json::Value;
use std::{process::Command, sync::OnceLock};

pub const HEADER: &str = ".version 8.0\n.target sm_90\n.address_size 64\n";

/// A workdir with `classic.ptx` and `awkward.ptx` on it.
pub fn desk_with_kernels() -> Workdir {
    static COMPILED: OnceLock<[String; 2]> = OnceLock::new();
    let compile = |(name, kernel): (&str, &str)| {
        let (workdir, source) = (Workdir::new(), repository().join(format!("crates/cli/tests/kernels/{name}.cu")));
        exits(0, workdir.command(&format!("analyze --arch sm_90 --save-ptx out.ptx --kernel {kernel}")).arg(source));
        workdir.read("out.ptx")
    };
    let ([classic, awkward], workdir) =
        (COMPILED.get_or_init(|| [("classic", "saxpy"), ("awkward", "gather")].map(compile)), Workdir::new());
    workdir.write("classic.ptx", classic);
    workdir.write("awkward.ptx", awkward);
    workdir
}

/// `launch` is the file, the kernel, the grid and the block; then arguments, and flags written with `=`.
pub fn launch_command(workdir: &Workdir, job: &str, launch: &str) -> Command {
    let words: Vec<&str> = launch.split(' ').collect();
    let [file, kernel, grid, block, rest @ ..] = &words[..] else { panic!("{launch}") };
    let mut command = workdir.command(&format!("{job} {file} --kernel {kernel} --grid {grid} --block {block}"));
    command.args(
        rest.iter().map(|word| if word.starts_with("--") { (*word).to_owned() } else { format!("--arg={word}") }),
    );
    command
}

pub fn analyzed(workdir: &Workdir, launch: &str) -> Value {
    json(0, &mut launch_command(workdir, "analyze", launch))["kernels"][0].take()
}

/// A kernel `k` of one pointer, which is in `%a`, around `body`, which starts on line 7.
pub fn kernel_around(body: &str) -> String {
    format!(
        "{HEADER}.entry k(.param .u64 p) {{\n.reg .b32 %r<4>; .reg .b64 %a; .reg .pred %p;\nld.param.u64 %a, [p];\n{body}\n}}\n"
    )
}

pub fn nvidia_tool(name: &str) -> Command {
    Command::new(repository().join(".tools/nvidia/cu13/bin").join(name))
}
