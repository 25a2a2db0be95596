//! Numbers as people read them.

/// Three significant digits, or all whole ones. `None` is a dash.
///
/// ```
/// assert_eq!(picojoule_types::figure(Some(1.23456)), "1.23");
/// assert_eq!(picojoule_types::figure(Some(12345.6)), "12346");
/// ```
pub fn figure(value: Option<f64>) -> String {
    let Some(value) = value else { return "-".into() };
    let decimals = if value == 0.0 { 0.0 } else { (2.0 - value.abs().log10().floor()).clamp(0.0, 5.0) };
    format!("{value:.*}", decimals as usize)
}

/// A [`figure`] with an SI prefix. Bytes and bare numbers get none below 1, and seconds none above.
///
/// ```
/// assert_eq!(picojoule_types::with_prefix(0.00125, "s"), "1.25 ms");
/// assert_eq!(picojoule_types::with_prefix(4.8e8, "B"), "480 MB");
/// ```
pub fn with_prefix(value: f64, unit: &str) -> String {
    const PREFIXES: [&str; 10] = ["p", "n", "µ", "m", "", "k", "M", "G", "T", "P"];
    let least = if unit.is_empty() || unit == "B" { 0.0 } else { -4.0 };
    let most = if unit == "s" { 0.0 } else { 5.0 };
    // What would round to 1000 takes the next prefix.
    let thousands = if value.is_normal() { ((value.abs() * 1.0005).log10() / 3.0).floor() } else { 0.0 };
    let thousands = thousands.clamp(least, most);
    let digits = figure(Some(value / 1e3_f64.powf(thousands)));
    let prefix = PREFIXES[(thousands + 4.0) as usize];
    format!("{digits} {prefix}{unit}").trim_end().into()
}
