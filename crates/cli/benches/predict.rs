//! `cargo bench --bench predict`: how long each of the suite's predictions takes, and all of them together.

use picojoule_predict::suite::Case;
use std::process::{Command, Stdio};
use std::{error::Error, fs, path::Path, time::Instant};

const BINARY: &str = env!("CARGO_BIN_EXE_picojoule");

type Outcome<T> = Result<T, Box<dyn Error>>;

fn time_s(folder: &Path, cache: &str, arguments: &str) -> Outcome<f64> {
    let (mut command, start) = (Command::new(BINARY), Instant::now());
    command.args(arguments.split(' ')).current_dir(folder).env("PICOJOULE_CACHE", folder.join(cache));
    let status = command.stdout(Stdio::null()).stderr(Stdio::null()).status()?;
    status.success().then(|| start.elapsed().as_secs_f64()).ok_or(format!("`{arguments}` failed").into())
}

/// The bodies of loops of a million trips, each irregular in another way.
const LONG_LOOPS: [&str; 8] = [
    "s = s * s + 1",
    "s += in[k * 256 + threadIdx.x]",
    "s += in[(k * 256 + threadIdx.x) % 100000]",
    "if (k % 3 == threadIdx.x % 3) s += in[k]",
    "for (int j = 0; j < k % 16; j++) s += in[j]",
    "t += 1e-6f; if (t > 0.9f) s += in[k]",
    "r = r * 1664525 + 1013904223; if (r >> 28 == 0) s += in[k]",
    "float u = t * t - y * y + (r % 1024) / 512.f - 1.5f; y = 2 * t * y + r / 104960.f - 1; t = u; s += t; \
     if (t * t + y * y > 4) break",
];

fn long_loops(folder: &Path) -> Outcome<()> {
    for body in LONG_LOOPS {
        let source = format!(
            "__global__ void k(const float *in, float *out, int n) {{ float s = in[threadIdx.x], t = 0, y = 0; \
             unsigned r = blockIdx.x * 256 + threadIdx.x; \
             for (int k = 0; k < n; k++) {{ {body}; }} out[blockIdx.x * 256 + threadIdx.x] = s; }}"
        );
        fs::write(folder.join("long.cu"), source)?;
        time_s(folder, "long", "analyze long.cu --arch sm_86 --save-ptx long.ptx --force")?;
        let launch = "predict long.ptx --grid 820 --block 256 --arg buf:f32:268435456 --arg buf:f32:262144 \
                      --arg i32:1000000 --table rtx-3090";
        time_s(folder, "long", launch)?;
        println!("a million trips of `{body}`, ptxas cached: {:.0} ms", 1e3 * time_s(folder, "long", launch)?);
    }
    Ok(())
}

fn main() -> Outcome<()> {
    let (scratch, cases) = (tempfile::tempdir()?, picojoule_predict::suite::cases()?);
    let folder = scratch.path();
    long_loops(folder)?;
    time_s(folder, "sweep", "sweep --rig sim --baselines --out run")?;
    time_s(folder, "sweep", "validate --rig sim --table run --out scored")?;
    for state in ["cold", "cached"] {
        let all_s = time_s(folder, "suite", "validate --measured scored/measured.csv --table run")?;
        println!("{} launches, all models, ptxas {state}: {all_s:.1} s", cases.len());
    }
    let mut times_ms = [Vec::new(), Vec::new()];
    for Case { name, file, kernel, grid, block, args, .. } in &cases {
        let ([grid, block], args) = ([grid, block].map(|[x, y, z]| format!("{x},{y},{z}")), args.join(" --arg "));
        let launch =
            format!("predict scored/{file} --kernel {kernel} --grid {grid} --block {block} --arg {args} --table run");
        for times_ms in &mut times_ms {
            times_ms.push((1e3 * time_s(folder, "one", &launch)?, name));
        }
        fs::remove_dir_all(folder.join("one"))?;
    }
    for (state, mut times_ms) in ["cold", "cached"].into_iter().zip(times_ms) {
        times_ms.sort_by(|a, b| a.0.total_cmp(&b.0));
        let ((median_ms, _), (most_ms, name)) = (times_ms[cases.len() / 2], times_ms[cases.len() - 1]);
        let slow = times_ms.iter().filter(|(time_ms, _)| *time_ms > 300.0).count();
        println!(
            "one prediction, ptxas {state}: median {median_ms:.0} ms, most {most_ms:.0} ms ({name}); {slow} over 300 ms"
        );
    }
    Ok(())
}
