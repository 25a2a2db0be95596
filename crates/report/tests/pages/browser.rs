//! Measures the pages in Chromium: `cargo test -p picojoule-report -- --ignored`.

use crate::samples::Samples;
use std::fs;
use std::process::Command;

const SCREEN_WIDTH_PX: u32 = 1280;
/// 210 mm, less the margins that `style.css` sets.
const A4_WIDTH_PX: u32 = 702;

/// Replaces the page by a list of all that sticks out of its frame, its cell or its picture.
const MEASURE: &str = "
onload = () => {
  const found = [];
  for (const frame of document.querySelectorAll('iframe')) {
    const page = frame.contentDocument;
    for (const details of page.querySelectorAll('details')) details.open = true;
    for (const box of page.querySelectorAll('html, body, .wide, td, th')) {
      const excess = box.scrollWidth - box.clientWidth;
      if (excess > 1) found.push(`${frame.name}: ${box.tagName} by ${excess} px`);
    }
    for (const text of page.querySelectorAll('svg text')) {
      const own = text.getBoundingClientRect(), picture = text.ownerSVGElement.getBoundingClientRect();
      if (own.left < picture.left - 1 || own.right > picture.right + 1) found.push(`${frame.name}: ${text.textContent}`);
    }
  }
  document.body.textContent = `${frames.length} measured. Too wide: [${found.join(', ')}]`;
};";

fn frame(name: &str, width_px: u32, page: &str) -> String {
    let page = page.replace('&', "&amp;").replace('"', "&quot;");
    format!("<iframe name=\"{name}\" width=\"{width_px}\" scrolling=\"no\" srcdoc=\"{page}\"></iframe>")
}

#[test]
#[ignore = "needs chromium"]
fn nothing_is_too_wide_for_a_screen_or_for_a4() {
    let mangled = "_ZN7cutlass6KernelINS_4gemm6kernel13GemmUniversal".repeat(8);
    let mut frames = Vec::new();
    let names =
        [("fam", 5), ("matmul", 4), ("ld.global.b32-l", 5), ("transformer_bf16", 10), (&mangled, 5), (&mangled, 24)];
    for (name, count) in names {
        for (kind, page) in Samples::new(name, 123.456, count).pages() {
            let label = format!("{kind} with {count} of {name:.8}");
            frames.push(frame(&label, SCREEN_WIDTH_PX, &page));
            let printed = page.replace("@media print", "@media all").replace("@media screen", "@media print");
            frames.push(frame(&format!("{label} on A4"), A4_WIDTH_PX, &printed));
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("all.html");
    fs::write(&path, format!("<meta charset=utf-8><script>{MEASURE}</script>{}", frames.concat())).unwrap();

    let mut chromium = Command::new("chromium");
    chromium.args(["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]);
    chromium.arg(format!("--user-data-dir={}", folder.path().join("profile").display()));
    let dump = String::from_utf8(chromium.arg(&path).output().unwrap().stdout).unwrap();
    let (_, result) = dump.rsplit_once("<body>").unwrap();
    assert_eq!(result.trim_end(), format!("{} measured. Too wide: []</body></html>", frames.len()));
}
