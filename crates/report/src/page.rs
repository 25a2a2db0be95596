use picojoule_types::Origin;

const STYLE: &str = "
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2128; background: #fff; max-width: 960px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.5em } h2 { font-size: 1.15em; margin: 2em 0 0.2em } p, li, td { overflow-wrap: anywhere }
svg { width: 100%; height: auto } .wide { overflow-x: auto } .aside, small { color: #57606a } small { display: block }
table { border-collapse: collapse; width: 100% } th, td { padding: 0.4em 0.7em; border-bottom: 1px solid #d0d7de; text-align: right; vertical-align: top; white-space: nowrap }
th:first-child, td:first-child { text-align: left }
.box { padding: 0.7em 1em; border-left: 5px solid #9a6700; background: #fff8e1 }
.agree { border-color: #1a7f37; background: #e9f7ec } .disagree { border-color: #cf222e; background: #fdecec }
.key { margin-right: 1.4em; display: inline-block } .key i { display: inline-block; width: 1.1em; height: 0.45em; margin: 0 0.4em 0.15em 0 }
.text { text-align: left; white-space: normal } .facts th { width: 12em; font-weight: 600 }
#rows { font-size: 0.9em } #rows th, #rows td { padding: 0.3em 0.5em } #rows td:first-child { min-width: 13em }
#rows td.text:last-child { min-width: 11em } .flag { color: #9a3412 }
button { all: unset; cursor: pointer } button:focus-visible { outline: 2px solid #0969da } td button { color: #0969da }
[aria-sort=ascending] button::after { content: ' ▲' } [aria-sort=descending] button::after { content: ' ▼' }
input { font: inherit; padding: 0.3em 0.5em; width: 20em; max-width: 90% }
td.detail { text-align: left; white-space: normal; background: #f6f8fa; max-width: 0 }
.code { display: grid; grid-template-columns: repeat(auto-fit, minmax(18em, 1fr)); gap: 0 1em } .code > * { min-width: 0 }
.scores { font-size: 0.85em } .scores th, .scores td { padding: 0.4em }
div.scores td:first-child { white-space: normal; min-width: 14em } summary { cursor: pointer; font-weight: 600 }
td.bar { width: 55% } .bar i { display: block; height: 1.2em; background: #0072b2 }
pre { font-size: 0.85em; max-height: 24em; overflow: auto; background: #fff; padding: 0.5em; margin: 0.2em 0 }
";

/// Keeps users' text as text.
pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;").replace('\'', "&#39;")
}

/// `body` is HTML; `title` is text.
pub fn page(title: &str, body: &str) -> String {
    let title = escape(title);
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n\
         <title>{title}</title>\n<style>{STYLE}</style>\n</head>\n<body>\n<h1>{title}</h1>\n{body}</body>\n</html>\n"
    )
}

pub fn list(items: impl Iterator<Item = String>) -> String {
    format!("<ul>\n{}</ul>\n", items.map(|item| format!("<li>{}</li>\n", escape(&item))).collect::<String>())
}

pub fn paragraph(class: &str, text: &str) -> String {
    format!("<p class=\"{class}\">{}</p>\n", escape(text))
}

/// What must be read first: that it is simulated, and then every warning.
pub fn cautions(origin: Origin, warnings: &[impl std::fmt::Display]) -> String {
    let simulated = "SIMULATED, not measured. These figures test the software, and say nothing about any GPU.";
    let origin = if origin == Origin::Simulated { paragraph("box disagree", simulated) } else { String::new() };
    match warnings {
        [] => origin + &paragraph("box agree", "No warnings."),
        _ => format!(
            "{origin}<div class=\"box\"><b>Warnings</b>\n{}</div>\n",
            list(warnings.iter().map(ToString::to_string))
        ),
    }
}

/// Names and their values, all of them text.
pub fn facts(facts: impl IntoIterator<Item = (&'static str, String)>) -> String {
    let row = |(name, value): (_, String)| {
        format!("<tr><th class=\"text\">{name}</th><td class=\"text\">{}</td></tr>\n", escape(&value))
    };
    let rows: String = facts.into_iter().filter(|(_, value)| !value.is_empty()).map(row).collect();
    format!("<table class=\"facts\">\n{rows}</table>\n")
}

/// A small table of text, with all columns but the first to the right.
pub fn grid<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let line = |tag: &str, cells: [String; N]| cells.map(|cell| format!("<{tag}>{}</{tag}>", escape(&cell))).concat();
    let rows: String = rows.map(|cells| format!("<tr>{}</tr>\n", line("td", cells))).collect();
    format!("<div class=\"wide\"><table>\n<tr>{}</tr>\n{rows}</table></div>\n", line("th", headings.map(String::from)))
}
