//! Kernels as users write them: structures, constants, templates, old binaries, and mistakes.

use crate::kernels::nvidia_tool;
use crate::support::*;
use serde_json::{Value, json as value};

/// Its body is on line 10. It leaves `%v` in each thread's word.
fn write_kernel(workdir: &Workdir, before: &str, attributes: &str, body: &str) {
    let text = format!(
        ".version 7.8\n.target sm_90\n.address_size 64\n{before}\n.entry k(.param .u64 out) {attributes} {{\n\
         .reg .b32 %t, %b, %v; .reg .b64 %a; .reg .v2 .b32 %p, %q;\nld.param.u64 %a, [out];\n\
         mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; add.u32 %b, %b, %t;\nmad.wide.u32 %a, %b, 4, %a;\n{body}\nst.global.b32 [%a], %v;\nret;\n}}\n"
    );
    workdir.write("k.ptx", text);
}

const FOUR: &str = "k.ptx --grid 1 --block 4 --arg buf:u32:4";

fn emulate(workdir: &Workdir, launch: &str) -> Value {
    json(0, &mut workdir.command(&format!("run {launch} --emulate")))
}

#[test]
fn what_ptxas_rejects_is_refused_with_its_line_by_every_command() {
    let workdir = Workdir::new();
    for mistake in [
        "mul.u32 %v, %t, 2;",
        "add.u32 %v, %t;",
        "and.u32 %v, %t, 1;",
        "atom.sub.u32 %v, [%a], 1;",
        "mov.u32 %v, 1; // µ",
    ] {
        write_kernel(&workdir, "", "", mistake);
        for command in ["run --emulate", "analyze", "predict --device h100-sxm"] {
            fails(&mut workdir.command(&format!("{command} {FOUR}")), 2, "line 10: ptxas", "Correct the PTX");
        }
    }
    write_kernel(&workdir, "", "", "add.u32 %v %t, 1;");
    fails(&mut workdir.command(&format!("predict {FOUR} --device h100-sxm --no-ptxas")), 2, "line 10", "Correct");
}

#[test]
fn vectors_cross_calls_whole_and_clocks_and_clusters_are_emulated() {
    let workdir = Workdir::new();
    let swap = ".func (.reg .v2 .b32 to) swap(.reg .v2 .b32 from) { mov.b32 to.x, from.y; mov.b32 to.y, from.x; ret; }";
    write_kernel(
        &workdir,
        swap,
        "",
        "mov.b32 %p.x, %t; mov.b32 %p.y, 10; call (%q), swap, (%p); mad.lo.u32 %v, %q.y, 100, %q.x;",
    );
    assert_eq!(emulate(&workdir, FOUR)["buffers"][0]["values"], value!([10, 110, 210, 310]));

    write_kernel(&workdir, "", "", "mov.u32 %b, %clock; mov.u32 %v, %clock; sub.u32 %v, %v, %b;");
    let timed = emulate(&workdir, FOUR);
    assert!(timed["buffers"][0]["values"][0] == 1 && timed["warning_codes"] == value!(["clock-emulated"]));

    let ranks = "mov.u32 %v, %clusterid.x; mov.u32 %b, %cluster_ctarank; mad.lo.u32 %v, %v, 10, %b;";
    write_kernel(&workdir, "", ".reqnctapercluster 2", ranks);
    assert_eq!(
        emulate(&workdir, "k.ptx --grid 4 --block 1 --arg buf:u32:4")["buffers"][0]["values"],
        value!([0, 1, 10, 11])
    );
}

#[test]
fn a_constant_is_named_until_it_is_set() {
    let workdir = Workdir::new();
    write_kernel(
        &workdir,
        ".const .align 4 .b8 table[8]; .const .u32 scale;",
        "",
        "ld.const.u32 %v, [table+4]; ld.const.u32 %b, [scale]; mul.lo.u32 %v, %v, %b;",
    );
    assert_eq!(emulate(&workdir, FOUR)["warning_codes"], value!(["constant-unset", "constant-unset"]));
    workdir.write("table.txt", "5 7");
    let set = emulate(&workdir, &format!("{FOUR} --constant table=buf:u32:2=@table.txt --constant scale=u32:3"));
    assert!(set["buffers"][0]["values"][3] == 21 && set["warnings"] == value!([]), "{set}");
    fails(&mut workdir.command(&format!("run {FOUR} --emulate --constant scale=u64:3")), 2, "4 bytes, and 8", "fits");
    fails(
        &mut workdir.command(&format!("run {FOUR} --emulate --constant size=u32:3")),
        2,
        "none of that name",
        "--constant",
    );
}

#[test]
fn arguments_fill_the_structure_of_a_templates_instance_in_a_header() {
    let workdir = Workdir::new();
    workdir.write(
        "job.cuh",
        "struct Job { char step; const float *in; float *out; int last; };\n\
         template <int N> __global__ void add(Job job, int more) { job.out[0] = job.in[0] + job.step + job.last + more + N; }\n\
         template __global__ void add<1>(Job, int);\n",
    );
    let launch =
        "job.cuh --kernel add<10000> --grid 1 --block 1 --arg i8:1 --arg buf:f32:1=20 --arg buf:f32:1 --arg i32:300";
    assert_eq!(emulate(&workdir, &format!("{launch} --arg i32:4000"))["buffers"][1]["values"][0], 14321.0);
    fails(&mut workdir.command(&format!("analyze {launch} --arg f64:1")), 2, "5 argument(s)", "one for each member");
    workdir.write("lost.cu", "#include \"elsewhere.h\"\n");
    fails(&mut workdir.command("analyze lost.cu"), 2, "elsewhere.h", "--nvcc-flag=-I");
}

#[test]
fn a_binary_that_also_holds_a_dropped_architecture_gives_its_ptx() {
    let workdir = Workdir::new();
    workdir.write("k.cu", "extern \"C\" __global__ void one(float *y) { *y = 1; }");
    let flags = "-fatbin -gencode arch=compute_80,code=[sm_80,compute_80] k.cu -o k.fatbin";
    exits(0, nvidia_tool("nvcc").args(flags.split(' ')).current_dir(workdir.path("")));
    let mut fatbin = std::fs::read(workdir.path("k.fatbin")).unwrap();
    // Each entry says its kind, and 28 bytes on its architecture.
    let cubin =
        (16..fatbin.len()).find(|&at| fatbin[at..].starts_with(&[2, 0, 1, 1]) && fatbin[at + 28] == 80).unwrap();
    fatbin[cubin + 28] = 20;
    workdir.write("k.fatbin", fatbin);
    assert_eq!(json(0, &mut workdir.command("analyze k.fatbin"))["kernels"][0]["name"], "one");
}

#[test]
fn a_source_is_compiled_again_when_a_header_or_a_flag_changes() {
    let workdir = Workdir::new();
    workdir.write("k.cu", "#include \"step.h\"\n__global__ void k(float *y) { *y = *y / STEP + *y * MORE; }");
    let ptx = |header: &str, flags: &str, variable: &str| {
        workdir.write("step.h", header);
        let mut command = workdir.command(format!("analyze k.cu --save-ptx k.ptx --force {flags}").trim());
        exits(0, command.env("NVCC_APPEND_FLAGS", variable).env("PICOJOULE_CACHE", workdir.path("cache")));
        workdir.read("k.ptx")
    };
    let header = "#define STEP 3.f\n#define MORE 5.f\n";
    let first = ptx(header, "", "");
    assert_eq!(ptx(header, "", ""), first);
    let entries = std::fs::read_dir(workdir.path("cache")).unwrap().map(|entry| entry.unwrap().path());
    assert_eq!(entries.filter(|path| path.extension().unwrap() == "nvcc").count(), 1);

    assert_ne!(ptx(&header.replace('5', "7"), "", ""), first);
    assert!(first.contains("fma.") && !ptx(header, "--nvcc-flag=-fmad=false", "").contains("fma."));
    assert!(!ptx(header, "", "-fmad=false").contains("fma."));
    for (option, is_fused) in [("-fmad=true", true), ("-fmad=false", false)] {
        workdir.write("options", option);
        assert_eq!(ptx(header, "--nvcc-flag=--options-file=options", "").contains("fma."), is_fused);
    }
}

#[test]
fn guesses_say_where_threads_jump_and_are_summed_up_by_source_line() {
    let workdir = Workdir::new();
    workdir.write(
        "k.cu",
        "__global__ void k(float *y) {\n float v = y[threadIdx.x];\n \
         if (v > 1) for (int i = 0; i < 8; i++) v = sinf(v);\n y[threadIdx.x] = v;\n}",
    );
    let launch = "k.cu --grid 1 --block 32 --arg buf:f32:32";
    for command in [format!("analyze {launch}"), format!("predict {launch} --device rtx-3090")] {
        let text = exits(0, &mut workdir.command(&command));
        let guesses: Vec<&str> = text.lines().filter(|line| line.contains("--assume")).collect();
        assert_eq!(guesses.len(), 2, "{text}");
        assert!(guesses[0].contains("which jump to line") && guesses[0].contains("(k.cu:4)"), "{text}");
        assert!(text.contains("k.cu:3 depends on data in"), "{text}");
    }
}

#[test]
fn a_tuned_parameter_may_have_a_name_that_cudas_headers_use() {
    let workdir = Workdir::new();
    workdir.write("k.cu", "__global__ void k(float *y) { for (int i = 0; i < U; i++) y[i * T + threadIdx.x] = 1; }");
    let tune = "tune k.cu --rig sim --param T=32,64 --param U=1,2 --grid 1 --block T --arg buf:f32:128";
    assert!(exits(0, &mut workdir.command(tune)).contains("4 trials of 4 configurations; 0 failed"));
}
