//! The page of a table: a sweep's, a merged or an imported one.

use crate::page::{cautions, escape, facts, grid, page, paragraph};
use crate::rows::{Cell, Line, sortable};
use crate::whiskers::{BLUE, Mark, ORANGE, Whiskers};
use crate::{import, provenance, trace::traces};
use picojoule_types::{Benchmark, Disturbance, Estimate, Flag, Plateau, Purpose, Row, Run, Status, Table, figure};
use std::collections::{BTreeMap, HashMap};

fn meaning(flag: Flag) -> &'static str {
    match flag {
        Flag::Unaudited => "The machine code was not read, so the loop may be partly folded.",
        Flag::ValuesUnchecked => "Nothing shows that the loop's operands keep changing.",
        Flag::OffClock => "Measured throttled, or away from the working clock.",
        Flag::BelowResolution => "Too small for this sensor to measure well.",
        Flag::PowerCapped => "Its full rate met the power limit, so it was measured at lower rates.",
        Flag::OneRate => "Measured at one rate, so it leans on the activity cost that other rows give.",
        Flag::LevelUnconfirmed => "No bandwidth shows that the intended level of memory served it.",
        Flag::Inconsistent => "Its visits disagree by more than noise, and its interval is wider for that.",
        Flag::Implausible => "Far from published costs, or out of order with the next level of memory.",
        Flag::ResultsDiffer => {
            "The card's results differ from the interpreter's, so its operands may not be those that were checked."
        }
        Flag::Quoted => "The source's own figure, which was not fitted here. Its interval is assumed.",
        Flag::Pooled => "The mean cost of this opcode and of others that the data cannot tell from it.",
    }
}

fn is_doubtful(row: &Row) -> bool {
    row.flags.iter().any(|flag| *flag != Flag::PowerCapped)
}

fn interval(estimate: Option<Estimate>, unit: &str) -> String {
    let text = |it: Estimate| {
        format!("{} {unit} ({} to {})", figure(Some(it.value)), figure(Some(it.low)), figure(Some(it.high)))
    };
    estimate.map(text).unwrap_or_default()
}

fn summary(table: &Table) -> String {
    let count = |status| table.rows.iter().filter(|row| row.status == status).count();
    let statuses =
        [Status::Ok, Status::Free, Status::Unsupported, Status::Rejected].map(|it| format!("{} {it}", count(it)));
    let whole = |value: Option<f64>| value.map_or("unknown".into(), |value| format!("{value:.0}"));
    let board = &table.board;
    facts([
        ("Rows", statuses.join(", ")),
        ("Stated at", format!("{} MHz and {} °C", whole(table.clock_mhz), whole(table.temperature_c))),
        (
            "Median interval",
            table.median_half_width().map(|it| format!("± {:.1} %, at 95 %", 100.0 * it)).unwrap_or_default(),
        ),
        ("Source", table.imported.as_ref().map(|imported| imported.source.clone()).unwrap_or_default()),
        ("Operands", table.operands().into()),
        ("Fit", table.imported.as_ref().map(import::describe_fit).unwrap_or_default()),
        ("Sensor", format!("{}. {}", table.sensor, table.sensor_note)),
        (
            "Additivity error",
            table.additivity.as_ref().map_or(if table.imported.is_some() { "" } else { "not tested" }.into(), |it| {
                format!("{:.1} % on {} mixed kernels", it.error_percent, it.mixes.len())
            }),
        ),
        ("Floor", interval(board.floor_w, "W")),
        ("Activity", interval(board.activity_w_per_sm, "W per SM")),
        ("Leakage", interval(board.fast_leakage_w_per_c, "W/°C")),
        (
            if table.imported.is_some() { "Lines" } else { "Plateaus" },
            format!(
                "{} fitted of {}; they scatter by {} W",
                board.plateaus_used,
                board.plateaus_recorded,
                figure(Some(board.visit_scatter_w))
            ),
        ),
        (
            "Device time",
            table
                .time
                .map(|it| {
                    format!(
                        "{:.1} min, {:.0} % of it in plateaus",
                        it.device_s / 60.0,
                        100.0 * it.measuring_s / it.device_s
                    )
                })
                .unwrap_or_default(),
        ),
    ])
}

fn costs(table: &Table) -> String {
    let measured = table.rows.iter().filter(|row| row.alias_of.is_none());
    let marks = measured.filter_map(|row| {
        let colour = if is_doubtful(row) { ORANGE } else { BLUE };
        Some(Mark { name: row.id.clone(), group: &row.family, estimate: row.energy()?, colour })
    });
    let mut marks: Vec<Mark> = marks.collect();
    marks.sort_by(|a, b| a.group.cmp(b.group).then(a.estimate.value.total_cmp(&b.estimate.value)));
    let key = "Picojoules, on a logarithmic axis. Each line is a 95 % interval. Orange rows carry a flag that casts doubt on them. Point at a dot for its figures.";
    paragraph("aside", key) + &Whiskers { axis: "pJ per thread and instruction", marks, band: None }.svg()
}

fn hierarchy(table: &Table) -> String {
    let names: Vec<String> = table.levels.iter().map(|cost| cost.level.to_string()).collect();
    let marks = table.levels.iter().zip(&names).flat_map(|(cost, group)| {
        let colour = if cost.confirmed == Some(false) { ORANGE } else { BLUE };
        let both = [("load", cost.load_pj_per_byte), ("store", cost.store_pj_per_byte)].into_iter();
        both.filter_map(move |(kind, estimate)| {
            Some(Mark { name: format!("{group} {kind}"), group, estimate: estimate?, colour })
        })
    });
    let rows = table.levels.iter().map(|cost| {
        [
            cost.level.to_string(),
            figure(cost.load_pj_per_byte.map(|it| it.value)),
            figure(cost.store_pj_per_byte.map(|it| it.value)),
            figure(Some(cost.bytes_per_s / 1e9).filter(|rate| *rate > 0.0)),
            cost.window_bytes.map_or("-".into(), |bytes| match bytes % (1 << 20) {
                0 => format!("{} MiB", bytes >> 20),
                _ => format!("{} KiB", bytes >> 10),
            }),
            cost.confirmed.map_or("-", |confirmed| if confirmed { "yes" } else { "no" }).into(),
        ]
    });
    paragraph("aside", "By the widest coalesced access at each level, with every level that its bytes pass through.")
        + &Whiskers { axis: "pJ per byte", marks: marks.collect(), band: None }.svg()
        + &grid(["Level", "Load, pJ/byte", "Store, pJ/byte", "Best GB/s", "Window", "Confirmed"], rows)
}

fn additivity(table: &Table) -> Option<String> {
    let test = table.additivity.as_ref()?;
    let text = format!(
        "These mixed kernels were kept out of the fit, and predicted from the rows. The root mean square of the errors is {:.1} %. \
         The intervals take a companion's cost to vary by {:.0} % from loop to loop.",
        test.error_percent, test.context_percent
    );
    let rows = test.mixes.iter().map(|mix| {
        [
            mix.id.clone(),
            format!("{:.1}", mix.measured_w),
            format!("{:.1}", mix.predicted_w),
            format!("{:+.1} %", mix.error_percent),
        ]
    });
    Some(paragraph("aside", &text) + &grid(["Kernel", "Measured, W", "Predicted, W", "Error"], rows))
}

fn detail(run: &Run, row: &Row, benchmark: &Benchmark, visits: &[(&Plateau, Option<Disturbance>)]) -> String {
    if let Some(measured) = &row.alias_of {
        return paragraph("", &format!("Its machine code is that of {measured}, which was measured in its place."));
    }
    let companions: Vec<String> =
        benchmark.companions.iter().map(|it| format!(", {} {}", it.per_iteration, it.row)).collect();
    let aliases =
        if row.aliases.is_empty() { String::new() } else { format!(" Also spelled {}.", row.aliases.join(", ")) };
    let contents =
        format!("Each trip runs {} {}{}.{aliases}", benchmark.ops_per_iteration, row.opcode, companions.concat());
    let listing = |name: &str, text: &str| format!("<div><b>{name}</b><pre>{}</pre></div>", escape(text));
    let sass = listing("SASS of the loop", benchmark.sass_loop.as_deref().unwrap_or("None was recorded."));
    format!(
        "{}{}<div class=\"code\">{}{sass}</div>",
        paragraph("", &contents),
        traces(run, visits),
        listing("PTX", &benchmark.ptx)
    )
}

fn rows(table: &Table, run: Option<&Run>) -> String {
    let benchmarks: HashMap<&String, &Benchmark> =
        run.iter().flat_map(|run| &run.benchmarks).map(|it| (&it.id, it)).collect();
    let mut visits: HashMap<&String, Vec<_>> = HashMap::new();
    for visit in run.iter().flat_map(|run| run.plateaus.iter().zip(Disturbance::of_each(&run.plateaus))) {
        visits
            .entry(&visit.0.benchmark)
            .or_default()
            .extend((visit.0.purpose == Purpose::Row && visit.0.launches > 0).then_some(visit));
    }
    let is_merged = table.rows.iter().any(|row| row.cards.is_some());
    let line = |row: &Row| {
        let notes = row.alias_of.iter().map(|id| format!("alias of {id}")).chain(row.flags.iter().map(Flag::to_string));
        let notes = notes
            .chain(row.reason.iter().map(|reason| format!("{}: {reason}", row.status)))
            .collect::<Vec<_>>()
            .join(", ");
        let percent = |pj: Option<f64>| Some(100.0 * pj? / row.energy_pj?).filter(|share| share.is_finite());
        let range = row.energy().map(|it| format!("{} to {}", figure(Some(it.low)), figure(Some(it.high))));
        let mut cells = vec![
            Cell::Number(row.energy_pj),
            Cell::Keyed(range.unwrap_or_default(), row.ci_low_pj),
            Cell::Number(percent(row.energy().map(Estimate::half_width))),
            Cell::Number(row.energy_pj_per_byte),
        ];
        cells.extend(match row.cards {
            Some(cards) => [Cell::Number(percent(row.spread_pj)), Cell::Keyed(cards.to_string(), Some(cards.into()))],
            None => [Cell::Number(row.throughput_cycles), Cell::Number(row.latency_cycles)],
        });
        cells.push(if is_doubtful(row) || row.status == Status::Rejected {
            Cell::Flagged(notes)
        } else {
            Cell::Text(notes)
        });
        let own_visits = visits.get(&row.id).map_or(&[][..], Vec::as_slice);
        Line {
            id: row.id.clone(),
            cells,
            also: format!("{} {} {}", row.family, row.sass.as_deref().unwrap_or_default(), row.aliases.join(" ")),
            detail: run.zip(benchmarks.get(&row.id)).map(|(run, benchmark)| detail(run, row, benchmark, own_visits)),
        }
    };
    let mut flags: BTreeMap<Flag, usize> = BTreeMap::new();
    table.rows.iter().flat_map(|row| &row.flags).for_each(|&flag| *flags.entry(flag).or_default() += 1);
    let legend =
        flags.into_iter().map(|(flag, count)| format!("<small><b>{flag}</b> ({count}): {}</small>\n", meaning(flag)));
    let (middle, hint) = match is_merged {
        true => (["Spread, %", "Cards"], "Spread is the standard deviation between cards."),
        false if table.imported.is_some() => (["Pace", "Latency"], "An imported table has no pace or latency."),
        false => (
            ["Pace", "Latency"],
            "Pace is an SM's cycles per warp instruction. Click an id for its power trace, PTX and SASS.",
        ),
    };
    paragraph(
        "aside",
        &format!("Click a heading to sort. The search also finds families, SASS mnemonics and other spellings. {hint}"),
    ) + &legend.collect::<String>()
        + &sortable(
            &["pJ", "95 % interval", "± %", "pJ/byte", middle[0], middle[1], "Notes"],
            &table.rows.iter().map(line).collect::<Vec<_>>(),
        )
}

/// Without `run`, the rows have no traces or listings.
pub fn table_page(table: &Table, run: Option<&Run>) -> String {
    let provenance = match (run, &table.imported) {
        (Some(run), _) => provenance::of_run(&run.info),
        (None, Some(imported)) => import::provenance(table, imported, None),
        (None, None) => provenance::of_merge(table),
    };
    assemble(table, run, provenance, None)
}

pub fn assemble(table: &Table, run: Option<&Run>, provenance: String, residuals: Option<String>) -> String {
    let keeps_heat = table.imported.is_some() && table.board.fast_leakage_w_per_c.is_none();
    let meaning = format!(
        "A row is the marginal energy of one thread's instruction in a full warp{}. A kernel's energy is the floor's \
         power times its time, plus its instructions.",
        if keeps_heat { "" } else { ", with its own heating of the chip removed" }
    );
    let sections = [
        ("Summary", Some(paragraph("aside", &meaning) + &summary(table))),
        ("Costs", Some(costs(table))),
        ("Memory hierarchy", (!table.levels.is_empty()).then(|| hierarchy(table))),
        ("Additivity", additivity(table)),
        ("Residuals", residuals),
        ("Provenance", Some(provenance)),
        ("Rows", Some(rows(table, run))),
    ];
    let sections: Vec<_> =
        sections.into_iter().filter_map(|(name, html)| Some((name, name.replace(' ', "-"), html?))).collect();
    let links: Vec<String> =
        sections.iter().map(|(name, anchor, _)| format!("<a href=\"#{anchor}\">{name}</a>")).collect();
    let body: String =
        sections.iter().map(|(name, anchor, html)| format!("<h2 id=\"{anchor}\">{name}</h2>\n{html}")).collect();
    let head = format!("{}<p>{}</p>\n", cautions(table.origin, &table.warnings), links.join(" · "));
    page(&format!("Energy per instruction: {}", table.gpu), &(head + &body))
}
