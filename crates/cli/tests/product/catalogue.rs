use crate::kernels::kernel_around;
use crate::support::*;
use std::process::Command;

#[test]
fn list_filters_and_includes_a_users_recipes() {
    let workdir = Workdir::new();
    workdir.write("mine/extra.toml", recipe("sad-mine", "sad.s32", "%x0, %x1, %x3, %x0"));
    let listed = json(0, &mut workdir.command("list sad.* --recipes mine"));
    let ids: Vec<_> = listed["benchmarks"].as_array().unwrap().iter().map(|each| &each["id"]).collect();
    assert_eq!(ids, ["sad.u32", "sad.s32", "sad-mine"]);
}

#[test]
fn generated_files_stand_alone_and_leave_out_what_cannot_be_measured() {
    let workdir = Workdir::new();
    workdir.write(
        "mine/a.toml",
        recipe("move", "mov.b32", "%x0, %x1") + &recipe("new", "fma.rn.bf16x2", "%x0, %x1, %x3, %x0"),
    );
    exits(
        0,
        &mut workdir
            .command("generate --arch sm_75 --out ptx --recipes mine --only {move,new,ld.*.v4.*-{l1,dram},fma.rn.f64}"),
    );
    let manifest: serde_json::Value = serde_json::from_str(&workdir.read("ptx/manifest.json")).unwrap();
    assert_eq!(manifest["left_out"].as_array().unwrap().len(), 2);
    let benchmarks = manifest["benchmarks"].as_array().unwrap();
    assert_eq!(benchmarks.len(), 4);
    let doctor = json(0, &mut workdir.command("doctor --rig sim"));
    let ptxas = doctor["checks"][0]["detail"].as_str().unwrap().split_once("ptxas ").unwrap().0.to_owned() + "ptxas";
    for each in benchmarks {
        let file = format!("ptx/{}", each["file"].as_str().unwrap());
        let text = workdir.read(&file);
        let body = text.split_once("\nloop:").unwrap().1.split_once("bra loop").unwrap().0;
        assert_eq!(each["ops_per_iteration"], body.matches(each["opcode"].as_str().unwrap()).count());
        let entry = each["kernel"].as_str().unwrap();
        exits(
            0,
            Command::new(&ptxas)
                .args(["-arch", "sm_75", "-e", entry, "-o"])
                .arg(workdir.path("a.cubin"))
                .arg(workdir.path(&file)),
        );
    }
}

#[test]
fn audit_answers_no_to_a_folded_loop() {
    let workdir = Workdir::new();
    workdir.write("mine/a.toml", recipe("folded", "xor.b32", "%x0, %x1, %x2"));
    assert_eq!(
        json(0, &mut workdir.command("audit --arch sm_90 --only add.s32"))["benchmarks"][0]["sass"]["IADD3"],
        1.0
    );
    let audit = json(1, &mut workdir.command("audit --arch sm_90 --recipes mine --only folded"));
    assert_eq!((&audit["passed"], &audit["benchmarks"][0]["status"]), (&false.into(), &"rejected".into()));
}

#[test]
fn coverage_tells_rows_from_aliases_and_from_guesses() {
    let workdir = Workdir::new();
    exits(0, &mut workdir.command("sweep --rig sim --only {add.s32,mov.b32} --out run"));
    workdir.write(
        "k.ptx",
        kernel_around("add.s32 %r0, %r0, 1; add.u32 %r0, %r0, 1; add.s64 %a, %a, 1; mov.f32 %r1, %r0; trap;"),
    );
    let coverage = json(0, &mut workdir.command("coverage k.ptx --table run/table.csv"));
    let found = |opcode: &str| {
        let spelling = coverage["spellings"].as_array().unwrap().iter().find(|each| each["opcode"] == opcode).unwrap();
        (spelling["match"].as_str().unwrap(), spelling["row"].as_str())
    };
    let due = [
        ("row", Some("add.s32")),
        ("alias", Some("add.s32")),
        ("nearest", Some("add.s32")),
        ("free", Some("mov.b32")),
        ("none", None),
    ];
    assert_eq!(["add.s32", "add.u32", "add.s64", "mov.f32", "trap"].map(found), due);
    assert_near(&coverage["instruction_share"], 0.5, 1e-9);
    fails(&mut workdir.command("coverage k.ptx --table absent"), 2, "absent", "");
}

#[test]
fn tritons_matmul_is_covered_with_the_cards_own_features() {
    for (arch, product) in [("sm_90", "wgmma.mma_async"), ("sm_100", "tcgen05.mma")] {
        let workdir = Workdir::new();
        let fixture = repository().join(format!("crates/cli/tests/kernels/triton/{arch}.ptx"));
        workdir.write("matmul.ptx", std::fs::read(fixture).unwrap());
        let coverage = json(0, &mut workdir.command(&format!("coverage matmul.ptx --arch {arch}")));
        assert!(coverage["instruction_share"].as_f64().unwrap() >= 0.99, "{coverage}");
        let mut products = 0;
        for spelling in coverage["spellings"].as_array().unwrap() {
            let opcode = spelling["opcode"].as_str().unwrap();
            if opcode.starts_with(product) {
                assert_eq!(spelling["row"], opcode);
                products += 1;
            }
            // A block runs these once, and they cannot be repeated alone.
            let is_rowless = opcode == "ret" || opcode.contains("alloc");
            assert_eq!(spelling["match"] == "nearest", is_rowless, "{spelling}");
        }
        assert_eq!(products, 1);
    }
}

#[test]
fn a_simulated_blackwell_gives_rows_for_its_own_instructions() {
    for (arch, only, rows) in [
        ("sm_100", "{tcgen05.mma*{f16,4X-e2m1},tcgen05.{ld,st}*32x32b.x32.b32,tcgen05.cp*256b,fma.rn.f32x2}", 6),
        ("sm_120", "{mma*e2m1*ue4m3,cvt*e2m1x2*,tex.2d*,div.u64}", 5),
    ] {
        let workdir = Workdir::new();
        workdir.write_simulated_rig(&[("arch = \"sm_90\"", &format!("arch = \"{arch}\""))]);
        exits(0, &mut workdir.command(&format!("sweep --rig rig.toml --only {only} --out run")));
        let table = workdir.table("run");
        let mut truth = workdir.truth("run");
        truth.retain(|id, _| !["mad.lo.s32", "lop3.b32"].contains(&id.as_str()));
        assert!(truth.len() >= rows, "{truth:?}");
        for (id, true_pj) in truth {
            let found = row(&table, &id);
            assert!((found.energy_pj.unwrap() / true_pj - 1.0).abs() < 0.2, "{found:?} against {true_pj}");
        }
    }
}
