//! A roofline as one picture that stands alone, and as a page around it.

mod marks;
mod panel;
mod roofs;

use crate::page::{cautions, escape, grid, list, page, paragraph};
use marks::{MOST_NAMED, Marks};
use panel::{LEFT, PANEL_HEIGHT, Panel, WIDTH, text};
use picojoule_types::roofline::{Group, Roofline, level_name, precision_name};
use picojoule_types::{Origin, figure, with_prefix};
use std::collections::{BTreeMap, BTreeSet};

/// Okabe and Ito's palette. Tensor paths share the last ones.
const COLOURS: [(&str, &str); 3] = [("fp32", "#0072b2"), ("fp64", "#d55e00"), ("fp16", "#009e73")];
const OTHER_COLOURS: [&str; 4] = ["#cc79a7", "#e69f00", "#56b4e9", "#000"];
const LINE_HEIGHT: f64 = 18.0;
const MOST_ROWS: usize = 300;
pub const GROUP_HEADINGS: [&str; 11] =
    ["kernel", "grid", "launches", "precision", "level", "FLOP/s", "FLOP/byte", "ridge", "of roof", "limit", "FLOP/J"];

/// The precisions that have a colour: the plain ones, and any other with a point.
struct Colours<'a>(BTreeMap<&'a str, &'static str>);

impl<'a> Colours<'a> {
    fn new(roofline: &'a Roofline) -> Self {
        let drawn: BTreeSet<&str> = roofline.groups.iter().map(|it| it.typical.precision.as_str()).collect();
        let others = drawn.into_iter().filter(|it| COLOURS.iter().all(|own| own.0 != *it));
        Self(others.zip(OTHER_COLOURS.into_iter().cycle()).chain(COLOURS).collect())
    }

    fn of(&self, precision: &str) -> &'static str {
        self.0.get(precision).copied().unwrap_or(OTHER_COLOURS[0])
    }
}

/// Each kernel's number and name, in two columns. Returns their height too.
fn kernel_key(roofline: &Roofline, top: f64) -> (String, f64) {
    let kernels: Vec<&[Group]> = roofline.groups.chunk_by(|a, b| a.number == b.number).collect();
    let named = &kernels[..kernels.len().min(MOST_NAMED)];
    let line = |own: &&[Group]| {
        let first = &own[0];
        let is_ambiguous =
            named.iter().any(|it| it[0].label == first.label && it[0].typical.file != first.typical.file);
        let file = first.typical.file.rsplit('/').next().filter(|_| is_ambiguous).map(|name| format!(", {name:.40}"));
        let sizes: BTreeMap<_, _> = own.iter().map(|it| ((&it.typical.grid, &it.typical.block), it.launches)).collect();
        let launches = Some(sizes.values().sum::<usize>()).filter(|count| *count > 1).map(|count| format!(" ×{count}"));
        let has_others = named
            .iter()
            .any(|it| it[0].typical.gpu.as_ref().zip(first.typical.gpu.as_ref()).is_some_and(|(a, b)| a != b));
        let gpu = first
            .typical
            .gpu
            .as_ref()
            .filter(|_| has_others)
            .map(|name| format!(", {:.40}", name.trim_start_matches("NVIDIA ")));
        let predicted = first.typical.predicted.then(|| ", predicted".to_owned());
        format!(
            "{}  {}{}",
            first.number,
            first.label,
            [launches, gpu, file, predicted].map(Option::unwrap_or_default).concat()
        )
    };
    let mut lines: Vec<String> = named.iter().map(line).collect();
    lines.extend(
        (kernels.len() > named.len())
            .then(|| format!("Faint marks: {} more kernels, which take less time", kernels.len() - named.len())),
    );
    let columns = if lines.iter().all(|line| line.chars().count() <= 64) { 2 } else { 1 };
    let rows = lines.len().div_ceil(columns);
    let place = |(at, line): (usize, &String)| {
        text(
            (LEFT + (at / rows) as f64 * 420.0, top + (at % rows) as f64 * LINE_HEIGHT),
            "font-size=\"12\" xml:space=\"preserve\"",
            line,
        )
    };
    (lines.iter().enumerate().map(place).collect(), rows as f64 * LINE_HEIGHT)
}

fn energy_panel(roofline: &Roofline, colours: &Colours, speed: &Panel) -> Option<String> {
    roofline.energy_roofs.first()?;
    let marks = Marks { roofline, colours, height: |point| point.estimated_flop_per_joule };
    let curves = roofline.energy_roofs.iter().flat_map(|roof| &roof.curve).filter(|it| speed.holds_x(it.0));
    let panel = speed.below(marks.places().map(|it| it.1).chain(curves.map(|it| it.1)));
    let axes =
        panel.axes("Arithmetic intensity (FLOP per byte of DRAM)", "Efficiency (FLOP/J), estimated from the table");
    Some(axes + &roofs::energy(&panel, roofline, colours) + &marks.draw(&panel))
}

pub fn roofline_picture(roofline: &Roofline) -> String {
    let colours = Colours::new(roofline);
    let (marks, shown) =
        (Marks { roofline, colours: &colours, height: |it| Some(it.flop_per_s) }, roofs::shown(roofline, &colours));
    let panel = Panel::around(marks.places().chain(roofs::corners(&shown)));
    let mut body = panel.axes("Arithmetic intensity (FLOP/byte)", "Performance (FLOP/s)");
    body += &(roofs::speed(&panel, &shown, &colours) + &marks.draw(&panel) + &marks.key());
    let energy = energy_panel(roofline, &colours, &panel);
    let mut top = PANEL_HEIGHT * if energy.is_some() { 2.0 } else { 1.0 } + 2.0 * LINE_HEIGHT;
    body.extend(energy);
    let (key, height) = kernel_key(roofline, top);
    (body, top) = (body + &key, top + height + 4.0);
    // The picture travels without its page, so it carries what must not be missed.
    let is_grave =
        |it: &&String| ["SIMULATED", "table's GPU", "another architecture"].iter().any(|word| it.contains(word));
    let left_out: BTreeSet<_> = roofline.not_drawn.iter().map(|it| (&it.file, it.launch)).collect();
    let drawn: BTreeSet<_> = roofline.points.iter().map(|it| (&it.file, it.launch)).collect();
    let missing = Some(left_out.difference(&drawn).count()).filter(|count| *count > 0);
    let missing = missing.map(|count| format!("{count} launch(es) without FLOPs or without data are not drawn."));
    let grave = roofline.warnings.iter().map(|it| &it.text).filter(is_grave).take(4).map(|it| (it, "#b3261e"));
    for (note, colour) in roofs::key(&shown).iter().chain(&missing).map(|it| (it, "#555")).chain(grave) {
        let letters: Vec<char> = note.chars().collect();
        for line in letters.chunks(135) {
            body +=
                &text((LEFT, top), &format!("font-size=\"12\" fill=\"{colour}\""), &line.iter().collect::<String>());
            top += LINE_HEIGHT;
        }
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{top}\" viewBox=\"0 0 {WIDTH} {top}\" \
         font-family=\"Helvetica, Arial, sans-serif\" font-size=\"13\" fill=\"#222\" role=\"img\">\n<title>Roofline</title>\n\
         <rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{body}</svg>\n"
    )
}

pub fn group_cells(group: &Group) -> [String; 11] {
    let it = &group.typical;
    let or_dash = |text: Option<String>| text.unwrap_or("-".into());
    [
        format!("{} {}", group.number, group.label),
        it.grid.trim_matches(['(', ')']).trim_end_matches(", 1").replace(", ", "×").replace(char::is_control, " "),
        if it.predicted { "predicted".into() } else { group.launches.to_string() },
        precision_name(&it.precision),
        level_name(it.level),
        with_prefix(it.flop_per_s, ""),
        figure(Some(it.flop_per_byte)),
        figure(it.ridge_flop_per_byte),
        or_dash(it.share_of_roof.map(|share| format!("{} %", figure(Some(100.0 * share))))),
        or_dash(it.limited_by.as_deref().map(precision_name)),
        or_dash(it.estimated_flop_per_joule.map(|it| with_prefix(it, ""))),
    ]
}

/// One line for each file, reason and precision or level.
pub fn not_drawn_lines(roofline: &Roofline) -> Vec<String> {
    let mut all: BTreeMap<_, Vec<u64>> = BTreeMap::new();
    for it in &roofline.not_drawn {
        let what = it.precision.as_deref().map(precision_name).or(it.level.map(level_name));
        all.entry((&it.file, it.reason.split(';').next(), what)).or_default().push(it.launch);
    }
    let lines = all.into_iter().map(|((file, reason, what), ids)| {
        let first: Vec<String> = ids.iter().take(6).map(u64::to_string).collect();
        let more =
            if ids.len() > first.len() { format!(" and {} more", ids.len() - first.len()) } else { String::new() };
        let what = what.map(|what| format!(", {what}")).unwrap_or_default();
        format!("{file}, launch {}{more}{what}: {}", first.join(", "), reason.unwrap_or_default())
    });
    lines.collect()
}

pub fn roofline_page(roofline: &Roofline) -> String {
    let mut body =
        cautions(roofline.table_origin.unwrap_or(Origin::Hardware), &roofline.warnings) + &roofline_picture(roofline);
    let groups = &roofline.groups[..roofline.groups.len().min(MOST_ROWS)];
    body += "<h2>Points</h2>\n";
    body += &paragraph(
        "aside",
        "Launches of one size are shown by their median. The limit is the resource that a launch comes nearest to the peak of.",
    );
    body += &format!("<div class=\"scores\">{}</div>\n", grid(GROUP_HEADINGS, groups.iter().map(group_cells)));
    if roofline.groups.len() > groups.len() {
        body += &paragraph(
            "aside",
            &format!("{} more rows are in the CSV and the JSON.", roofline.groups.len() - groups.len()),
        );
    }
    if !roofline.not_drawn.is_empty() {
        body += &format!("<h2>Not drawn</h2>\n{}", list(not_drawn_lines(roofline).into_iter()));
    }
    let roofs = roofline.roofs.iter().map(|it| [it.name(), roofs::origin(it), roofs::value(it)]);
    body += &format!("<h2>Roofs</h2>\n{}<h2>Kernels</h2>\n", grid(["roof", "from", "peak"], roofs));
    for Group { number, label, typical, .. } in groups.chunk_by(|a, b| a.number == b.number).map(|own| &own[0]) {
        let whole = paragraph("aside", &format!("{} in {}", typical.kernel, typical.file));
        body += &format!("<details><summary>{number} {}</summary>{whole}</details>\n", escape(label));
    }
    page("Roofline", &body)
}
