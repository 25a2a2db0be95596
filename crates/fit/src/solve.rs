//! Weighted non-negative least squares, with weights and intervals from the scatter between visits.

use crate::design::{Design, Equation};
use crate::{FitError, intercepts::Intercept, nnls, sparse::Factors};
use nalgebra::{DMatrix, DVector};
use picojoule_types::{Estimate, median};
use statrs::distribution::{ContinuousCDF, StudentsT};

pub const Z95: f64 = 1.96;
const REWEIGHTINGS: usize = 12;
/// Reweighting ends when no variance moves by more than this share.
const SETTLED: f64 = 0.02;
/// Keeps the system solvable when some unknowns cannot be told apart, and biases nothing else.
const RIDGE: f64 = 1e-12;
/// With fewer degrees of freedom the scatter cannot be estimated, and [`Scatter::ASSUMED`] stands.
pub const LEAST_DEGREES_OF_FREEDOM: f64 = 4.0;
/// A visit this many deviations off the model is wrong, or its row is.
pub const OUTLYING: f64 = 4.5;
/// With fewer visits of a loop, none can be told to be the wrong one.
const OUTVOTING_VISITS: usize = 4;
/// Where nothing tells intercepts from noise, they may differ by this many times a visit's deviation.
const UNTESTED_INTERCEPTS: f64 = 3.0;

/// A visit's variance is a constant part plus a part that grows with the load. A loop's visits share a third.
#[derive(Clone, Copy, Debug)]
struct Scatter {
    constant_w2: f64,
    relative2: f64,
    intercepts_w2: f64,
}

impl Scatter {
    const ASSUMED: Self = Self { constant_w2: 4.0, relative2: 4e-4, intercepts_w2: 1.0 };
    const LEAST: Self = Self { constant_w2: 1e-3, relative2: 1e-8, intercepts_w2: 0.0 };

    fn variance(self, equation: &Equation, lowest_w: f64) -> f64 {
        self.constant_w2 + self.relative2 * (equation.power_w - lowest_w).powi(2) + equation.doubt_w.powi(2)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Residual {
    pub watts: f64,
    /// Over the deviation that it should have. Zero for an equation that no other can contradict.
    pub deviations: f64,
}

pub struct Solution {
    pub values: DVector<f64>,
    pub covariance: DMatrix<f64>,
    /// For each equation, in its order.
    pub residuals: Vec<Residual>,
    /// Of each equation.
    pub variances: Vec<f64>,
    /// Each equation, less what its loop's own intercept takes up.
    pub centred: Vec<Equation>,
    /// For each of the design's loops, the variance that is left of its intercept.
    pub intercept_variances_w2: Vec<f64>,
    scatter: Scatter,
    lowest_w: f64,
    /// For each unknown that the data cannot pin down, the others that it trades off against.
    pub entangled: Vec<Option<Vec<usize>>>,
    pub visit_scatter_w: f64,
    pub degrees_of_freedom: f64,
    quantile: f64,
}

fn spread(terms: &[(usize, f64)], others: &[(usize, f64)], covariance: &DMatrix<f64>) -> f64 {
    terms.iter().map(|&(i, a)| a * others.iter().map(|&(j, b)| b * covariance[(i, j)]).sum::<f64>()).sum()
}

impl Solution {
    pub fn predicted_w(&self, terms: &[(usize, f64)]) -> f64 {
        terms.iter().map(|&(unknown, weight)| weight * self.values[unknown]).sum()
    }

    pub fn prediction_covariance(&self, terms: &[(usize, f64)], others: &[(usize, f64)]) -> f64 {
        spread(terms, others, &self.covariance)
    }

    /// Of one more visit like this.
    pub fn visit_variance(&self, equation: &Equation) -> f64 {
        self.scatter.variance(equation, self.lowest_w)
    }

    /// For an unknown that has no estimate.
    pub fn why_inseparable(&self, design: &Design, unknown: usize) -> String {
        let partners = self.entangled[unknown].iter().flatten().take(4);
        let names: Vec<&str> = partners.map(|&other| design.unknowns[other].name.as_str()).collect();
        format!("the data cannot separate its cost from {}", names.join(", "))
    }

    /// The standard deviation of the loops' intercepts.
    pub fn intercept_spread_w(&self) -> f64 {
        self.scatter.intercepts_w2.sqrt()
    }

    /// How far each unknown would move if the equations' powers rose by these watts.
    pub fn response(&self, rises_w: impl Iterator<Item = f64>) -> DVector<f64> {
        let mut pull = DVector::zeros(self.values.len());
        for ((centred, variance), rise_w) in self.centred.iter().zip(&self.variances).zip(rises_w) {
            centred.terms.iter().for_each(|&(unknown, factor)| pull[unknown] += factor * rise_w / variance);
        }
        &self.covariance * pull
    }

    /// Each loop's worst visit, and the floor's, if the others clearly contradict it. In rising order.
    pub fn outvoted(&self, design: &Design) -> Vec<usize> {
        let size = |at: &usize| self.residuals[*at].deviations.abs();
        let repeated = design.loops.iter().chain([&design.rests]).filter(|own| own.len() >= OUTVOTING_VISITS);
        let worst = repeated.filter_map(|own| own.iter().copied().max_by(|a, b| size(a).total_cmp(&size(b))));
        let mut wrong: Vec<usize> = worst.filter(|at| size(at) > OUTLYING).collect();
        wrong.sort_unstable();
        wrong
    }

    /// The 95 % interval, with `extra_variance` from causes outside the fit. `None` if it is not separable.
    pub fn estimate(&self, unknown: usize, extra_variance: f64) -> Option<Estimate> {
        let half_width =
            (self.quantile.powi(2) * self.covariance[(unknown, unknown)] + Z95.powi(2) * extra_variance).sqrt();
        let value = self.values[unknown];
        self.entangled[unknown].is_none().then_some(Estimate {
            value,
            low: value - half_width,
            high: value + half_width,
        })
    }
}

/// The normal equations, scaled to a unit diagonal.
struct System {
    normal: DMatrix<f64>,
    rhs: DVector<f64>,
    scale: DVector<f64>,
}

impl System {
    fn new(design: &Design, variances: &[f64], intercepts: &[Intercept]) -> Self {
        let size = design.unknowns.len();
        let (mut normal, mut rhs) = (DMatrix::<f64>::zeros(size, size), DVector::<f64>::zeros(size));
        for (equation, variance) in design.equations.iter().zip(variances) {
            for &(i, a) in &equation.terms {
                rhs[i] += a * equation.power_w / variance;
                equation.terms.iter().for_each(|&(j, b)| normal[(i, j)] += a * b / variance);
            }
        }
        for Intercept { terms, power, variance_w2, .. } in intercepts {
            for &(i, a) in terms {
                rhs[i] -= variance_w2 * a * power;
                terms.iter().for_each(|&(j, b)| normal[(i, j)] -= variance_w2 * a * b);
            }
        }
        for (i, unknown) in design.unknowns.iter().enumerate() {
            if let Some((mean, deviation)) = unknown.prior {
                normal[(i, i)] += deviation.powi(-2);
                rhs[i] += mean * deviation.powi(-2);
            }
        }
        let scale = normal.diagonal().map(|square| if square > 0.0 { square.sqrt().recip() } else { 1.0 });
        let normal = normal.component_mul(&(&scale * scale.transpose())) + DMatrix::identity(size, size) * RIDGE;
        Self { normal, rhs: rhs.component_mul(&scale), scale }
    }

    fn entangled(&self, inverse: &DMatrix<f64>, blind_eigenvalue: f64) -> Option<Vec<Option<Vec<usize>>>> {
        let size = self.rhs.len();
        // No eigenvalue is below the reciprocal of this trace, which nearly always spares the slow decomposition.
        if inverse.trace() * blind_eigenvalue < 1.0 {
            return Some(vec![None; size]);
        }
        let eigen = self.normal.clone().try_symmetric_eigen(f64::EPSILON, 1000 * size)?;
        let blind: Vec<usize> = (0..size).filter(|&k| eigen.eigenvalues[k] < blind_eigenvalue).collect();
        let basis = eigen.eigenvectors.select_columns(&blind);
        let projector = &basis * basis.transpose();
        // The rounding that hides a blind direction also tilts it a little towards all other unknowns.
        let least = 100.0 * blind_eigenvalue;
        let partners = |i: usize| {
            (0..size).filter(|&j| j != i && projector[(j, j)].min(projector[(i, j)].abs()) > least).collect()
        };
        Some((0..size).map(|i| (projector[(i, i)] > least).then(|| partners(i))).collect())
    }
}

/// The solution for one guess at the scatter.
struct Round {
    solution: Solution,
    system: System,
    inverse: DMatrix<f64>,
    /// A better guess.
    next: Scatter,
}

impl Round {
    fn new(design: &Design, scatter: Scatter) -> Result<Self, FitError> {
        let variances: Vec<f64> = design.equations.iter().map(|each| scatter.variance(each, design.lowest_w)).collect();
        let intercept = |own: &Vec<usize>| Intercept::new(design, own, &variances, scatter.intercepts_w2);
        let intercepts: Vec<Intercept> = design.loops.iter().map(intercept).collect();
        let system = System::new(design, &variances, &intercepts);
        let bounded: Vec<bool> = design.unknowns.iter().map(|unknown| unknown.non_negative).collect();
        let scaled = nnls::solve(&system.normal, &system.rhs, &bounded).ok_or(FitError::Degenerate)?;
        let all: Vec<usize> = (0..scaled.len()).collect();
        let factors = Factors::new(&system.normal, &all).ok_or(FitError::Degenerate)?;
        let inverse = factors.solve(&DMatrix::identity(all.len(), all.len()));
        let mut solution = Solution {
            values: scaled.component_mul(&system.scale),
            covariance: inverse.component_mul(&(&system.scale * system.scale.transpose())),
            residuals: Vec::new(),
            variances,
            centred: design.equations.clone(),
            intercept_variances_w2: intercepts.iter().map(|each| each.variance_w2).collect(),
            scatter,
            lowest_w: design.lowest_w,
            entangled: Vec::new(),
            visit_scatter_w: scatter.constant_w2.sqrt(),
            degrees_of_freedom: 0.0,
            quantile: Z95,
        };
        let next = solution.weigh_residuals(design, &intercepts);
        Ok(Self { solution, system, inverse, next })
    }

    fn is_settled(&self, design: &Design) -> bool {
        let whole = |scatter: Scatter, equation| scatter.variance(equation, design.lowest_w) + scatter.intercepts_w2;
        let now = self.solution.scatter;
        design.equations.iter().zip(&self.solution.variances).all(|(equation, variance)| {
            let own_change = self.next.variance(equation, design.lowest_w) / variance - 1.0;
            let whole_change = whole(self.next, equation) / whole(now, equation) - 1.0;
            own_change.abs().max(whole_change.abs()) < SETTLED
        })
    }

    fn finish(self, design: &Design) -> Result<Solution, FitError> {
        let students = StudentsT::new(0.0, 1.0, self.solution.degrees_of_freedom.max(LEAST_DEGREES_OF_FREEDOM));
        Ok(Solution {
            entangled: self.system.entangled(&self.inverse, design.blind_eigenvalue).ok_or(FitError::Degenerate)?,
            quantile: students.map_err(|_| FitError::Degenerate)?.inverse_cdf(0.975),
            ..self.solution
        })
    }
}

impl Solution {
    /// Fills in the residuals, and takes one step of restricted maximum likelihood: each part of the variance is
    /// scaled by the ratio of the squared residuals that it sees to those that it predicts.
    fn weigh_residuals(&mut self, design: &Design, intercepts: &[Intercept]) -> Scatter {
        let mut seen = [0.0; 3];
        let mut predicted = [0.0; 3];
        let mut taken_up_w2 = vec![0.0; design.equations.len()];
        for (own, intercept) in design.loops.iter().zip(intercepts) {
            for &at in own {
                self.centred[at] = intercept.taken_from(&design.equations[at]);
                taken_up_w2[at] = intercept.variance_w2 * design.equations[at].sm_share.powi(2);
            }
            let kept = 1.0 - intercept.variance_w2 * intercept.weight;
            let fitted = self.prediction_covariance(&intercept.terms, &intercept.terms);
            let information = (kept * intercept.weight - kept * kept * fitted).max(0.0);
            seen[2] += (kept * (intercept.power - self.predicted_w(&intercept.terms))).powi(2);
            predicted[2] += information;
            self.degrees_of_freedom += self.scatter.intercepts_w2 * information;
        }
        for (at, centred) in self.centred.iter().enumerate() {
            let variance = self.variances[at];
            let watts = centred.power_w - self.predicted_w(&centred.terms);
            let fitted_w2 = self.prediction_covariance(&centred.terms, &centred.terms) + taken_up_w2[at];
            let freedom = (1.0 - fitted_w2 / variance).clamp(0.0, 1.0);
            let deviations = if freedom > 1e-3 { watts / (variance * freedom).sqrt() } else { 0.0 };
            self.residuals.push(Residual { watts, deviations });
            self.degrees_of_freedom += freedom;
            let load_w = design.equations[at].power_w - design.lowest_w;
            for (part, weight) in [1.0, load_w * load_w].into_iter().enumerate() {
                seen[part] += weight * (watts / variance).powi(2);
                predicted[part] += weight * freedom / variance;
            }
        }
        let ratio = |part: usize| if predicted[part] > 1e-9 { seen[part] / predicted[part] } else { 1.0 };
        Scatter {
            constant_w2: (self.scatter.constant_w2 * ratio(0)).max(Scatter::LEAST.constant_w2),
            relative2: (self.scatter.relative2 * ratio(1)).max(Scatter::LEAST.relative2),
            intercepts_w2: self.scatter.intercepts_w2 * ratio(2),
        }
    }
}

fn reweighted(design: &Design, first: Scatter) -> Result<Round, FitError> {
    let mut round = Round::new(design, first)?;
    for _ in 0..REWEIGHTINGS {
        if round.is_settled(design) || round.solution.degrees_of_freedom < LEAST_DEGREES_OF_FREEDOM {
            break;
        }
        round = Round::new(design, round.next)?;
    }
    Ok(round)
}

pub fn solve(design: &Design) -> Result<Solution, FitError> {
    let equations = &design.equations;
    if !equations.iter().all(|each| each.power_w.is_finite() && each.terms.iter().all(|term| term.1.is_finite())) {
        return Err(FitError::Degenerate);
    }
    // Two visits fix a loop's line, so only further ones tell noise from an intercept.
    let spare_visits: usize = design.loops.iter().map(|own| own.len().saturating_sub(2)).sum();
    let can_tell = spare_visits as f64 >= LEAST_DEGREES_OF_FREEDOM;
    let first = if can_tell { Scatter::ASSUMED } else { Scatter { intercepts_w2: 0.0, ..Scatter::ASSUMED } };
    let round = reweighted(design, first)?;
    let repeated_loops = design.loops.iter().filter(|own| own.len() > 1).count();
    if can_tell && design.is_shuffled || 2 * repeated_loops < design.loops.len() {
        return round.finish(design);
    }
    // Nothing shows that the loops share an intercept. Each one's own slope is right whether they do or not.
    let scatter = round.solution.scatter;
    let usual_w2 = median(round.solution.variances.iter().copied()).ok_or(FitError::Degenerate)?;
    let intercepts_w2 = scatter.intercepts_w2.max(UNTESTED_INTERCEPTS.powi(2) * usual_w2);
    Round::new(design, Scatter { intercepts_w2, ..scatter })?.finish(design)
}
