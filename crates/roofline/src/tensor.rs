//! How many multiply-adds a launch's tensor instructions do. One of them may do from 256 to tens of thousands.

use crate::launch::{Amount, Launch, Rate};
use crate::rates::Reading;
use picojoule_predict::{Product, ProductKind};
use picojoule_types::with_prefix;

/// As opcodes and libraries' kernels spell a shape without separators, and its multiply-adds.
const SHAPES: [(&str, f64); 9] = [
    ("168256", 32768.0),
    ("168128", 16384.0),
    ("16864", 8192.0),
    ("16832", 4096.0),
    ("16816", 2048.0),
    ("8832", 2048.0),
    ("8816", 1024.0),
    ("1688", 1024.0),
    ("1684", 512.0),
];
const SMALLEST: f64 = 256.0;

/// Of a shape such as `16816` or `64x128x16`.
fn size(word: &str) -> Option<f64> {
    let sides: Vec<f64> = word.split(['x', 'X']).map(|side| side.parse().ok()).collect::<Option<_>>()?;
    match sides[..] {
        // Four warps share such a product.
        [m, n, k] if m == 64.0 => Some(m * n * k / 4.0),
        [m, n, k] => Some(m * n * k),
        _ if word == "884" => Some(SMALLEST),
        _ => SHAPES.iter().find(|(shape, _)| *shape == word).map(|(_, size)| *size),
    }
}

/// cuBLAS and CUTLASS name their instruction, as in `s16816gemm`, `tensor16x8x16` or `Mma<GemmShape<16, 8, 32>`.
fn size_by_name(kernel: &str) -> Option<f64> {
    let is_shape = |letter: char| letter.is_ascii_digit() || letter == 'x';
    let before_gemm = kernel.split('_').find_map(|word| {
        let rest = word.strip_prefix(['s', 'h', 'i', 'd'])?;
        let (shape, name) = rest.split_at(rest.find(|letter: char| !letter.is_ascii_digit())?);
        size(shape).filter(|_| ["gemm", "cudnn", "fprop", "dgrad", "wgrad"].iter().any(|it| name.starts_with(it)))
    });
    let after_tensor = || size(kernel.split_once("_tensor")?.1.split(|letter| !is_shape(letter)).next()?);
    // Only the instruction itself has so few rows.
    let mut in_template = kernel.split("Mma<").skip(1).filter_map(|rest| {
        let sides = rest.split_once("GemmShape<")?.1.split('>').next()?.replace("(int)", "").replace(' ', "");
        size(&sides.replace(',', "x")).filter(|_| sides.starts_with("16,8,") || sides.starts_with("8,8,"))
    });
    before_gemm.or_else(after_tensor).or_else(|| in_template.next())
}

fn kind_by_name(kernel: &str, capability: Option<u32>) -> ProductKind {
    let has = |words: &[&str]| words.iter().any(|word| kernel.contains(word));
    if has(&["_i88", "_i168", "i8i8", "int8", "signed char"]) {
        ProductKind::Integer
    } else if has(&["_d884", "_d168", "f64f64"]) {
        ProductKind::Double
    } else if has(&["e4m3", "e5m2"]) {
        ProductKind::Quarter
    } else if has(&["tf32", "tfloat"]) || (capability >= Some(80) && has(&["_s1688"]) && !has(&["f16", "fp16"])) {
        ProductKind::Tf32
    } else {
        ProductKind::Half
    }
}

fn size_without_modifiers(launch: &Launch, kind: ProductKind) -> Option<f64> {
    match (launch.capability, kind) {
        (Some(70 | 72), ProductKind::Half) | (Some(80..=89), ProductKind::Double) => Some(SMALLEST),
        _ => size_by_name(&launch.kernel).or(Some(1024.0).filter(|_| launch.capability == Some(75))),
    }
}

/// By kind: from the opcodes' modifiers, or else from the kernel's name.
pub fn products(launch: &Launch, reading: &Reading) -> Vec<Product> {
    let named = kind_by_name(&launch.kernel, launch.capability);
    let mut products: Vec<Product> = Vec::new();
    for (opcode, instructions) in &launch.opcodes {
        let Some(mut kind) = ProductKind::of_opcode(opcode) else { continue };
        if &**opcode == "HMMA" && named == ProductKind::Tf32 {
            kind = named;
        }
        // Half of a sparse product's factors are skipped.
        let sparsity = if opcode.contains(".SP") { 2.0 } else { 1.0 };
        let each = opcode.split('.').find_map(size).or_else(|| size_without_modifiers(launch, kind));
        let multiply_adds = each.map(|each| each * instructions / sparsity);
        match products.iter_mut().find(|product| product.kind == kind) {
            Some(product) => {
                product.instructions += instructions;
                product.multiply_adds = product.multiply_adds.zip(multiply_adds).map(|(own, more)| own + more);
            }
            None => products.push(Product { kind, instructions: *instructions, multiply_adds }),
        }
    }
    if let Some(instructions) = reading.total("tensor").filter(|total| *total > 0.0 && launch.opcodes.is_empty()) {
        let multiply_adds = size_without_modifiers(launch, named).map(|each| each * instructions);
        products.push(Product { kind: named, instructions, multiply_adds });
    }
    // Paths contain each other, so the largest is the whole of one kind.
    let operations = reading.counters.paths().filter_map(|path| reading.total(path)).fold(0.0, f64::max);
    if let [only @ Product { multiply_adds: None, .. }] = &mut products[..] {
        only.multiply_adds = Some(operations / 2.0).filter(|it| *it > 0.0);
    }
    products
}

/// With the name of its precision.
pub fn rate(product: Product, time_s: f64) -> (String, Rate) {
    let (precision, smallest) = match product.kind {
        ProductKind::Half => ("tensor", 1024.0),
        ProductKind::Tf32 => ("tensor_src_tf32_dst_fp32", 512.0),
        ProductKind::Double => ("tensor_src_fp64", SMALLEST),
        ProductKind::Integer => ("tensor_src_int8", 1024.0),
        ProductKind::Quarter => ("tensor_src_fp8", 2048.0),
    };
    let achieved = match product.multiply_adds {
        Some(multiply_adds) => Amount::PerSecond(2.0 * multiply_adds / time_s),
        None => Amount::Unknown(format!(
            "no shape of its instructions, which `--metrics sass__inst_executed_per_opcode_with_modifier_all \
             --print-metric-instances details` collects; {} with the smallest",
            with_prefix(2.0 * smallest * product.instructions / time_s, "FLOP/s")
        )),
    };
    (precision.into(), Rate { achieved, peak_per_s: None })
}

#[test]
fn shapes_are_read_from_libraries_names() {
    for (kernel, size) in [
        ("ampere_fp16_s16816gemm_fp16_128x128_ldg8_f2f_nn", Some(2048.0)),
        ("void cutlass::Kernel<cutlass_80_tensorop_s1688gemm_64x64_16x6_nn_align4>(Params)", Some(1024.0)),
        ("sm80_xmma_fprop_implicit_gemm_f16f16_tilesize128x128x32_warpsize2x2x1_g1_tensor16x8x16_kernel", Some(2048.0)),
        ("Kernel<GemmShape<128, 256, 64>, cutlass::arch::Mma<cutlass::gemm::GemmShape<16, 8, 32>, 32>>", Some(4096.0)),
        ("ampere_sgemm_128x64_nn", None),
        ("my_s1688_kernel", None),
    ] {
        assert_eq!(size_by_name(kernel), size, "{kernel}");
    }
}
