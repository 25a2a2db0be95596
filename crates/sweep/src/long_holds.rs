//! Holds rows of every kind for long, which shows what a sweep's short plateaus miss, and gives a small table.

use crate::session::Target;
use crate::{Progress, Session, SweepError, SweepWarning, rates::Rates};
use picojoule_types::{Benchmark, IssueRate, Plateau, Purpose, Role, spoiling_reasons};

pub const LONG_ROWS: [&str; 10] = [
    "fma.rn.f32",
    "mad.lo.s32",
    "fma.rn.f64",
    "ex2.approx.ftz.f32",
    "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32",
    "ld.shared.v4.b32",
    "ld.global.cg.v4.b32-l2",
    "ld.global.v4.b32-dram",
    "st.global.v4.b32-dram",
    "atom.global.add.u32",
];
const LONG_S: f64 = 10.0;
const BRIEF_S: f64 = 0.6;
const ROWS_BETWEEN_FLOORS: usize = 6;
const MOST_STEPS_DOWN: usize = 4;

fn visit(
    session: &mut Session,
    row: &Benchmark,
    rates: &Rates,
    rate: IssueRate,
    measure_s: f64,
) -> Result<Plateau, SweepError> {
    let target = Target { purpose: Purpose::Row, benchmark: row, shape: rates.shape(rate), rate: Some(rate) };
    session.visit(target, session.assumed_settle_s(), measure_s)
}

fn hold_row(session: &mut Session, row: &Benchmark, long_s: Option<f64>) -> Result<(), SweepError> {
    let mut rates = Rates::measure(session, row)?;
    for _ in 0..MOST_STEPS_DOWN {
        let window = visit(session, row, &rates, IssueRate::High, BRIEF_S)?.steady_window();
        if spoiling_reasons(session.recent.conditions(window).throttle_reasons).is_empty() || !rates.step_down() {
            break;
        }
    }
    // The low rate comes between, so that the long hold begins with a step, as a sweep's plateau does.
    visit(session, row, &rates, IssueRate::Low, BRIEF_S)?;
    if let Some(long_s) = long_s {
        visit(session, row, &rates, IssueRate::High, long_s)?;
    }
    Ok(())
}

/// The other loops that are loaded are those rows' companions, and are held briefly.
pub fn hold_each(session: &mut Session, short: bool) -> Result<(), SweepError> {
    let kernels = session.kernels;
    let floor = Target::new(Purpose::Floor, kernels.floor()?, session.full_shape());
    let is_fitted = |each: &&Benchmark| each.is_measured() && (each.role.has_row() || each.role == Role::LoopControl);
    let rows: Vec<&Benchmark> = kernels.benchmarks.iter().filter(is_fitted).collect();
    let hold_s = if short { 1.0 } else { LONG_S };
    let long_s = |row: &Benchmark| if LONG_ROWS.contains(&row.id.as_str()) { Some(hold_s) } else { None };
    let brief_visit_s = session.assumed_settle_s() + BRIEF_S;
    let row_s = |row: &Benchmark| 2.0 * brief_visit_s + long_s(row).unwrap_or(0.0);
    let planned_s = rows.iter().map(|row| row_s(row)).sum();
    let mut done_s = 0.0;
    session.visit(floor, session.settle_after_load_s(), 1.0)?;
    for stretch in rows.chunks(ROWS_BETWEEN_FLOORS) {
        for row in stretch {
            session.journal.announce(Progress { done_s, planned_s, doing: &row.id })?;
            match hold_row(session, row, long_s(row)) {
                Err(SweepError::Gpu(error)) => {
                    session.journal.warn(SweepWarning::RowGivenUp { id: row.id.clone(), error });
                    session.restart()?;
                }
                outcome => outcome?,
            }
            done_s += row_s(row);
        }
        session.visit(floor, session.settle_after_load_s(), 1.0)?;
    }
    Ok(())
}
