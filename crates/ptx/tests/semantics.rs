//! Instructions at their edge values. The expected bits follow from the PTX ISA's definitions, not from a GPU.
#![cfg(test)]

use picojoule_ptx::{Argument, Contents, KernelLaunch, emulate, parse};

/// Runs `body` on one warp. Returns the buffer, whose address is in `out`; `lane` is the lane.
fn run(body: &str, bytes: u64) -> Vec<u8> {
    let module = parse(&format!(
        ".version 8.7\n.target sm_90\n.address_size 64\n.entry k(.param .u64 buffer) {{
        .reg .b16 h, h2; .reg .b32 r, r2, lane; .reg .b64 d, out; .reg .pred p, q;
        ld.param.u64 out, [buffer]; mov.u32 lane, %laneid; {body} }}"
    ));
    assert_eq!(module.diagnostics, []);
    let launch = KernelLaunch {
        grid: [1; 3],
        block: [32, 1, 1],
        shared_bytes: 0,
        arguments: vec![Argument::Buffer { bytes, contents: Contents::Unknown }],
    };
    emulate(&module, module.kernel("k").unwrap(), &launch, 100_000)
        .unwrap_or_else(|error| panic!("{body}: {error}"))
        .buffers
        .remove(0)
        .1
}

/// Each line is instructions, then `=`, the register to look at, and its bits in hexadecimal.
#[track_caller]
fn check(table: &str) {
    for line in table.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (code, (register, expected)) =
            line.rsplit_once(" = ").map(|(code, rest)| (code, rest.split_once(' ').unwrap())).unwrap();
        let store = match register {
            "p" | "q" => format!("selp.b32 r, 1, 0, {register}; st.global.b32 [out], r;"),
            _ => format!(
                "st.global.b{} [out], {register};",
                [("h", 16), ("d", 64)]
                    .iter()
                    .find(|(name, _)| register.starts_with(name))
                    .map_or(32, |(_, bits)| *bits)
            ),
        };
        let bits =
            u64::from_le_bytes(run(&format!("setp.ne.u32 p, lane, 0; @p ret; {code}; {store}"), 8).try_into().unwrap());
        assert_eq!(format!("{bits:X}"), expected, "{line}");
    }
}

#[test]
fn integer_arithmetic() {
    check(
        "
        add.s32 r, 0x7FFFFFFF, 1 = r 80000000
        add.sat.s32 r, 0x7FFFFFFF, 1 = r 7FFFFFFF
        sub.sat.s32 r, 0x80000000, 1 = r 80000000
        add.cc.u32 r, -1, 1; addc.u32 r, 5, 0 = r 6
        sub.cc.u32 r, 0, 1; subc.u32 r, 5, 0 = r 4
        sub.cc.u32 r, 0, 1; addc.u32 r, 0, 0 = r 0
        sub.cc.u32 r, 1, 1; addc.u32 r, 0, 0 = r 1
        add.cc.u32 r, 1, 1; subc.u32 r, 5, 0 = r 4
        add.u16x2 r, 0x0001FFFF, 0x00010001 = r 20000
        max.s16x2 r, 0x8000FFFF, 0x0001FFFE = r 1FFFF
        fns.b32 r, 0xAAAAAAAA, 3, 2 = r 5
        fns.b32 r, 0xAAAAAAAA, 2, -1 = r 1
        fns.b32 r, 0xAAAAAAAA, 2, 0 = r FFFFFFFF
        cvt.pack.sat.u8.s32.b32 r, 300, -4, 0x1234 = r 1234FF00
        cvt.pack.sat.s16.s32 r, -40000, 7 = r 80000007
        div.approx.f32 r, 0f7F000000, 0f7F000000 = r 0
        rcp.approx.ftz.f64 d, 0d4008000000000000 = d 3FD5555500000000
        mad.lo.cc.u32 r, -1, -1, -1; madc.hi.u32 r, -1, -1, 0 = r FFFFFFFF
        mul.hi.s32 r, -1, 1 = r FFFFFFFF
        mul.hi.u64 d, -1, -1 = d FFFFFFFFFFFFFFFE
        mul.wide.s32 d, 0x80000000, -1 = d 80000000
        mul.wide.u16 r, 0xFFFF, 0xFFFF = r FFFE0001
        mad.wide.u32 d, -1, -1, -1 = d FFFFFFFE00000000
        mul24.lo.s32 r, 0x800000, 2 = r FF000000
        mul24.hi.u32 r, 0xFFFFFF, 0xFFFFFF = r FFFFFE00
        div.s32 r, -7, 2 = r FFFFFFFD
        rem.s32 r, -7, 2 = r FFFFFFFF
        div.s32 r, 0x80000000, -1 = r 80000000
        div.u32 r, 7, 0 = r FFFFFFFF
        abs.s32 r, 0x80000000 = r 80000000
        min.u32 r, -1, 1 = r 1
        min.s16 h, -1, 1 = h FFFF
        max.relu.s32 r, -5, -2 = r 0
        sad.u32 r, 1, -1, 3 = r 1
        dp4a.s32.u32 r, 0xFF010203, 0xFF020202, 1 = r FFFFFF0E
        dp2a.hi.u32.s32 r, 0x00020003, 0xFF050000, 0 = r D
        add.u32 r, (1 << 4) + 2 * -3, WARP_SZ = r 2A
    ",
    );
}

#[test]
fn bits() {
    check(
        "
        shl.b32 r, 1, 32 = r 0
        shr.s32 r, 0x80000000, 200 = r FFFFFFFF
        shr.u16 h, 0x8000, 15 = h 1
        shf.l.wrap.b32 r, 0x80000000, 1, 33 = r 3
        shf.r.clamp.b32 r, 5, 9, 40 = r 9
        popc.b64 r, -1 = r 40
        clz.b32 r, 0 = r 20
        clz.b64 r, 1 = r 3F
        bfind.u32 r, 0 = r FFFFFFFF
        bfind.s32 r, -5 = r 2
        bfind.shiftamt.u32 r, 1 = r 1F
        brev.b32 r, 1 = r 80000000
        bfe.s32 r, 0xF0, 4, 4 = r FFFFFFFF
        bfe.s32 r, 0x80000000, 40, 4 = r FFFFFFFF
        bfe.u32 r, -1, 28, 8 = r F
        bfe.s32 r, -1, 0, 0 = r 0
        bfi.b32 r, 0xFF, 0, 28, 8 = r F0000000
        bmsk.clamp.b32 r, 4, 40 = r FFFFFFF0
        szext.wrap.s32 r, 0x80, 8 = r FFFFFF80
        lop3.b32 r, 0xF0, 0xCC, 0xAA, 0x1E = r 1E
        prmt.b32 r, 0x33221180, 0x77665544, 0x8750 = r FF775580
        prmt.b32.b4e r, 0x33221100, 0x77665544, 0 = r 55667700
        cnot.b32 r, 2 = r 0
        mov.b64 d, {1, 2}; mov.b64 {r2, r}, d = r 2
    ",
    );
}

#[test]
fn comparisons() {
    check(
        "
        setp.lt.s32 p, -1, 0 = p 1
        setp.lo.u32 p|q, -1, 0 = q 1
        setp.eq.f32 p, 0f80000000, 0f00000000 = p 1
        setp.ne.f32 p, 0f7FC00000, 1.0 = p 0
        setp.neu.f32 p, 0f7FC00000, 1.0 = p 1
        setp.nan.f64 p, 1.0, 0d7FF8000000000000 = p 1
        setp.gt.ftz.f32 p, 0f00000001, 0.0 = p 0
        mov.pred q, 1; setp.lt.and.s32 p, 0, 1, !q = p 0
        set.lt.f32.s32 r, 0, 1 = r 3F800000
        set.lt.u32.f32 r, 0.0, 1.0 = r FFFFFFFF
        slct.b32.f32 r, 1, 2, 0f80000000 = r 1
        slct.b32.f32 r, 1, 2, 0f7FC00000 = r 2
        testp.subnormal.f32 p, 0f007FFFFF = p 1
        testp.normal.f32 p, 0.0 = p 1
    ",
    );
}

#[test]
fn floating_point() {
    check(
        "
        add.rn.f32 r, 1.0, 0f33800000 = r 3F800000
        add.rp.f32 r, 1.0, 0f00000001 = r 3F800001
        sub.rm.f32 r, 1.0, 1.0 = r 80000000
        mul.rz.f32 r, 0f7F7FFFFF, 2.0 = r 7F7FFFFF
        mul.f32 r, 0f00800000, 0.5 = r 400000
        mul.ftz.f32 r, 0f80800000, 0.5 = r 80000000
        add.f32 r, 0f7F800000, 0fFF800000 = r 7FFFFFFF
        add.sat.f32 r, 0f7FC00000, 1.0 = r 0
        fma.rn.f32 r, 0f3F800001, 0f3F7FFFFF, -1.0 = r 337FFFFE
        fma.rm.f64 d, 1.0, 1.0, 0d8000000000000001 = d 3FEFFFFFFFFFFFFF
        div.rz.f32 r, 1.0, 3.0 = r 3EAAAAAA
        div.rn.f32 r, -1.0, 0.0 = r FF800000
        rcp.rn.f64 d, 3.0 = d 3FD5555555555555
        sqrt.rp.f32 r, 2.0 = r 3FB504F4
        sqrt.rz.f64 d, 2.0 = d 3FF6A09E667F3BCC
        sqrt.rn.f32 r, 0f80000000 = r 80000000
        min.f32 r, 0f7FC00000, 2.0 = r 40000000
        min.NaN.f32 r, 0f7FC00000, 2.0 = r 7FFFFFFF
        min.f32 r, 0.0, 0f80000000 = r 80000000
        copysign.f32 r, -1.0, 2.0 = r C0000000
        ex2.approx.f32 r, 0fFF800000 = r 0
        lg2.approx.f32 r, 0.0 = r FF800000
        mov.b64 d, 0x400000003F800000; fma.rn.f32x2 d, d, d, d = d 40C0000040000000
        mov.b32 r, 0x7BFF3C00; add.f16x2 r, r, r = r 7C004000
        mov.b16 h, 0xBF80; mov.b16 h2, 0x4000; fma.rn.relu.bf16 h, h, h2, h = h 0
    ",
    );
}

#[test]
fn conversions() {
    check(
        "
        cvt.s32.s8 r, 0x80 = r FFFFFF80
        cvt.u64.s32 d, -1 = d FFFFFFFFFFFFFFFF
        cvt.s8.s32 r, 0x180 = r FFFFFF80
        cvt.sat.u8.s32 r, -3 = r 0
        cvt.rni.s32.f32 r, 2.5 = r 2
        cvt.rmi.s32.f32 r, -0.5 = r FFFFFFFF
        cvt.rzi.s32.f32 r, 1e20 = r 7FFFFFFF
        cvt.rzi.u32.f32 r, -1.0 = r 0
        cvt.rzi.s32.f32 r, 0f7FC00000 = r 0
        cvt.rzi.s64.f64 d, 0d7FF8000000000000 = d 8000000000000000
        cvt.rn.f32.s32 r, 16777217 = r 4B800000
        cvt.rp.f32.u64 r, 0x8000000000000001 = r 5F000001
        cvt.rz.f32.f64 r, 1e300 = r 7F7FFFFF
        cvt.rpi.f32.f32 r, -0.5 = r 80000000
        cvt.sat.f32.f32 r, 7.0 = r 3F800000
        cvt.rn.f16.f32 h, 65520.0 = h 7C00
        cvt.rn.satfinite.f16.f32 h, 1e9 = h 7BFF
        mov.b16 h, 1; cvt.f32.f16 r, h = r 33800000
        cvt.rn.bf16x2.f32 r, 1.0, 0f3F818000 = r 3F803F82
        cvt.rna.tf32.f32 r, 0f3F801000 = r 3F802000
        cvt.rn.satfinite.e4m3x2.f32 h, 1000.0, -1.0 = h 7EB8
        mov.b16 h, 0x7EB8; cvt.rn.f16x2.e4m3x2 r, h = r 5F00BC00
        .reg .b8 b; cvt.rn.satfinite.e2m1x2.f32 b, 2.5, -100.0; cvt.rn.f16x2.e2m1x2 r, b = r 4000C600
        .reg .b8 b; cvt.rn.satfinite.e2m1x2.f32 b, 0.3, 0.75; cvt.u32.u8 r, b = r 12
        cvt.rn.satfinite.e2m3x2.f32 h, 7.5, -0.125 = h 1F21
        cvt.rn.satfinite.relu.e3m2x2.f32 h, 0f7FC00000, -1.0 = h 1F00
        mov.b16 h, 0x1F21; cvt.rn.f16x2.e3m2x2 r, h = r 4F00AC00
    ",
    );
}

#[test]
fn memory() {
    check("
        st.global.b32 [out], 0x80; ld.global.s8 r, [out] = r FFFFFF80
        .local .align 8 .b8 s[8]; st.local.b64 [s], -1; st.local.u8 [s+5], 0; ld.local.b32 r, [s+4] = r FFFF00FF
        .shared .b32 t[2]; cvta.shared.u64 d, t; st.b32 [d+4], 9; ld.shared.b32 r, t[1] = r 9
        .shared .b32 t; cvta.shared.u64 d, t; isspacep.global p, d = p 0
        .const .b16 c[2][2] = {{1}, {2, 3}}; ld.const.b32 r, [c+4] = r 30002
        st.global.b32 [out], 5; atom.global.inc.u32 r, [out], 5; ld.global.b32 r, [out] = r 0
        atom.global.dec.u32 r, [out], 5; atom.global.cas.b32 r, [out], 5, 8; atom.global.exch.b32 r, [out], 1 = r 8
        mov.b32 r, 1.0; mov.b32 r2, 2.0; red.global.add.v2.f32 [out], {r, r2}; atom.global.add.v2.f32 {r, r2}, [out], {r, r}; ld.global.b64 d, [out] = d 4040000040000000
        .shared .align 8 .b32 t[2]; st.global.b32 [out], -1; cp.async.ca.shared.global [t], [out], 8, 3; ld.shared.b64 d, [t] = d FFFFFF
        { .reg .b32 r; mov.b32 r, 1; } mov.b32 r2, 2; { .reg .b32 r2; mov.b32 r2, 3; bra x; x: } { bra x; x: } add.s32 r, r, r2 = r 2
        mov.b32 r, 0; list: .branchtargets a, b; brx.idx 1, list; a: add.s32 r, r, 1; b: add.s32 r, r, 2 = r 2
    ");
}

#[test]
fn lanes_exchange_values() {
    let matrix = ".shared .align 16 .b16 m[64]; mad.lo.u32 r, lane, 0x20002, 0x10000; mov.u32 r2, m; mad.lo.u32 r2, lane, 4, r2; st.shared.b32 [r2], r;
        bar.sync 0; mov.u32 r2, m; mad.lo.u32 r2, lane, 16, r2; ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {r}, [r2]";
    let parted = |low: &str, high: &str| {
        format!("setp.ge.u32 p, lane, 16; @p bra high; {low}; bra end; high: {high}; end: add.s32 r, r, 0")
    };
    type ByLane = fn(u32) -> u32;
    let cases: [(&str, ByLane); 10] = [
        (
            &parted(
                "shfl.sync.bfly.b32 r, lane, 16, 31, -1",
                "add.s32 r2, lane, 100; shfl.sync.bfly.b32 r, r2, 16, 31, -1",
            ),
            |lane| if lane < 16 { lane + 116 } else { lane - 16 },
        ),
        (
            &parted(
                "bar.warp.sync -1; ld.global.b32 r, [out+124]",
                "mov.b32 r, 7; st.global.b32 [out+124], r; bar.warp.sync -1",
            ),
            |_| 7,
        ),
        ("shfl.sync.up.b32 r, lane, 3, 0x1000, -1", |lane| if lane % 16 < 3 { lane } else { lane - 3 }),
        ("shfl.sync.down.b32 r, lane, 3, 31, -1", |lane| if lane > 28 { lane } else { lane + 3 }),
        ("shfl.sync.bfly.b32 r, lane, 5, 31, -1", |lane| lane ^ 5),
        ("shfl.sync.idx.b32 r, lane, 9, 0x181F, -1", |lane| lane & 24 | 1),
        ("setp.lt.u32 p, lane, 5; vote.sync.ballot.b32 r, !p, -1", |_| !31),
        ("and.b32 r, lane, 1; match.any.sync.b32 r, r, -1", |lane| 0x5555_5555 << (lane & 1)),
        ("redux.sync.add.s32 r, lane, -1", |_| 496),
        (matrix, |lane| (lane % 4 * 16 + lane / 4) * 0x10001 + 0x80000),
    ];
    for (code, expected) in cases {
        let bytes = run(&format!("{code}; mad.wide.u32 out, lane, 4, out; st.global.b32 [out], r;"), 128);
        assert_eq!(bytes, (0..32).flat_map(|lane| expected(lane).to_le_bytes()).collect::<Vec<u8>>(), "{code}");
    }
}
