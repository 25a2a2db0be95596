//! nvcc runs its steps through a shell. No name or flag of a user's may be run there.

use crate::support::*;
use std::{fs, process::Command};

const KERNEL: &str = "#include \"size.h\"\nextern \"C\" __global__ void k(char *x) { x[0] = sizeof(TEXT) + SIZE; }\n";
const TEXTS: [&str; 6] =
    ["a$(touch HIT)", "a`touch HIT`", "don`t", "a\";touch HIT;\"", "a';touch HIT;'", "a\ntouch HIT\n"];

/// What the kernel stores.
fn stored(workdir: &Workdir, command: &mut Command) -> String {
    exits(0, command.arg("--save-ptx").arg(workdir.path("k.ptx")));
    let ptx = workdir.read("k.ptx");
    fs::remove_file(workdir.path("k.ptx")).unwrap();
    let line = ptx.lines().find(|line| line.trim_start().starts_with("mov.")).unwrap();
    line.rsplit(' ').next().unwrap().to_owned()
}

#[test]
fn names_of_files_and_folders_stay_text() {
    let workdir = Workdir::new();
    for text in TEXTS {
        workdir.write(&format!("{text}/size.h"), "#define SIZE 40\n#define TEXT char\n");
        workdir.write(&format!("{text}/{text}.cu"), KERNEL);
        assert_eq!(
            stored(&workdir, workdir.command("analyze").arg(format!("{text}.cu")).current_dir(workdir.path(text))),
            "41;"
        );
        assert!(!workdir.path(text).join("HIT").exists(), "{text}");
    }
}

#[test]
fn flags_stay_text_or_are_refused() {
    let workdir = Workdir::new();
    workdir.write("k.cu", KERNEL);
    workdir.write("$(touch HIT)/size.h", "#define SIZE TWICE(20)\n");
    let analyze = |flags: &[&str]| {
        let mut command = workdir.command("analyze k.cu");
        command.args(flags.iter().map(|flag| format!("--nvcc-flag={flag}")));
        command
    };
    let joined = ["-I$(touch HIT)", "-DTEXT=\"$(touch HIT)\"", "-DTWICE(x)=(x<<1)"];
    assert_eq!(stored(&workdir, &mut analyze(&joined)), "53;");
    let apart = ["-I", "$(touch HIT)", "--define-macro", "TEXT=\"`touch HIT`\"", "--define-macro=TWICE(x)=x+x"];
    assert_eq!(stored(&workdir, &mut analyze(&apart)), "52;");
    fails(&mut analyze(&["-Xcompiler=;touch HIT;"]), 2, "to a shell", "-D and -I");
    fails(analyze(&[]).env("TMPDIR", workdir.path("$(touch HIT)")), 3, "to a shell", "TMPDIR");
    assert!(!workdir.path("HIT").exists());
}
