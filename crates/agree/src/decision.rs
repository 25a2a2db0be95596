//! Decides whether a gain is within the tolerance. Doubt about the meter counts against both answers.

use crate::Comparison;
use picojoule_types::{Estimate, Judgement};

/// A guard band as wide as the meter's uncertainty lies on each side of the tolerance.
#[derive(Clone, Copy)]
pub struct Rule {
    tolerance_percent: f64,
    meter_percent: Option<f64>,
}

impl Rule {
    pub fn of(comparison: &Comparison) -> Self {
        let meter_percent = comparison.meter.as_ref().and_then(|meter| meter.uncertainty_percent);
        Self { tolerance_percent: comparison.tolerance_percent, meter_percent }
    }

    fn passes_within_percent(self) -> f64 {
        tidy(self.tolerance_percent - self.meter_percent.unwrap_or(0.0))
    }

    fn fails_beyond_percent(self) -> f64 {
        tidy(self.tolerance_percent + self.meter_percent.unwrap_or(0.0))
    }

    pub fn judge(self, gain: Estimate) -> Judgement {
        let [low, high] = [gain.low, gain.high].map(|gain| 100.0 * (gain - 1.0));
        if high < -self.fails_beyond_percent() || low > self.fails_beyond_percent() {
            return Judgement::Disagree;
        }
        if low.abs().max(high.abs()) <= self.passes_within_percent() {
            Judgement::Agree
        } else {
            Judgement::Undetermined
        }
    }

    /// Ends a sentence that has given a gain's error.
    pub fn relation(self, verdict: Judgement, gain: Estimate) -> String {
        let tolerance = self.tolerance_percent;
        match (verdict, self.meter_percent) {
            (Judgement::Agree, _) => format!("within the {tolerance} % allowed"),
            (Judgement::Disagree, _) => format!("beyond the {tolerance} % allowed"),
            _ if 100.0 * gain.half_width() > tolerance / 2.0 => {
                format!("which is known too roughly to hold against the limit of {tolerance} %")
            }
            (_, None) => format!("too near the limit of {tolerance} % to decide"),
            (_, Some(meter)) => {
                format!("too near the limit of {tolerance} % to decide, as the meter is uncertain by {meter} %")
            }
        }
    }

    pub fn describe(self) -> String {
        let (within, beyond) = (self.passes_within_percent(), self.fails_beyond_percent());
        let grounds = match self.meter_percent {
            Some(meter) => {
                format!("The tolerance is {} %, and the meter is uncertain by {meter} %.", self.tolerance_percent)
            }
            None => "The meter's own uncertainty is not stated, so it is taken to be exact.".into(),
        };
        let passing = if within > 0.0 {
            format!("A card agrees if the whole 95 % interval of its gain is within {within} % of 1.")
        } else {
            "No card can be shown to agree with such a meter.".into()
        };
        format!(
            "{grounds} {passing} It disagrees if that whole interval is beyond {beyond} %. Otherwise it is undetermined."
        )
    }
}

/// 5 less 0.3 prints as 4.7.
fn tidy(percent: f64) -> f64 {
    (percent * 1e6).round() / 1e6
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worse_meter_passes_fewer_cards_and_fails_fewer() {
        let verdicts = |meter_percent| {
            let rule = Rule { tolerance_percent: 5.0, meter_percent };
            [0.99, 0.962, 0.94, 1.08]
                .map(|value| rule.judge(Estimate { value, low: value - 0.002, high: value + 0.002 }))
        };
        use Judgement::{Agree, Disagree, Undetermined};
        assert_eq!(verdicts(None), [Agree, Agree, Disagree, Disagree]);
        assert_eq!(verdicts(Some(2.0)), [Agree, Undetermined, Undetermined, Disagree]);
        assert_eq!(verdicts(Some(6.0)), [Undetermined; 4]);
    }
}
