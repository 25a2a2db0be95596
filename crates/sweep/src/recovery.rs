//! Gets a sweep going again after a fault, a lost sensor or an intruder, at the cost of one plateau.

use crate::{SweepError, session::Target, sweep::Sweep};
use picojoule_bench::SensorError;
use picojoule_gpu::GpuError;
use picojoule_types::{Disturbance, Plateau, Window};

/// With no good plateau between them, this many faults are the GPU's and not a kernel's.
const MOST_FAULTS_IN_A_ROW: u32 = 5;
/// How often a waiting sweep looks again.
const LOOK_S: f64 = 0.5;

impl<'k> Sweep<'_, 'k> {
    /// Runs `work`. If that ruins the CUDA process, blames `target`, starts another and returns false.
    pub fn guarded<T>(
        &mut self,
        target: Target<'k>,
        work: impl FnOnce(&mut Self) -> Result<T, SweepError>,
    ) -> Result<bool, SweepError> {
        let start_s = self.session.now_s();
        let error = match work(self) {
            Ok(_) => {
                self.faults_in_a_row = 0;
                return Ok(true);
            }
            Err(SweepError::Gpu(error @ (GpuError::Cuda { .. } | GpuError::Hung { .. } | GpuError::Worker(_)))) => {
                error
            }
            Err(error) => {
                self.session.forget_pace(target.benchmark);
                return Err(error);
            }
        };
        let cause = if matches!(error, GpuError::Hung { .. }) { Disturbance::Hang } else { Disturbance::Fault };
        let lost =
            Plateau::empty(target.purpose, &target.benchmark.id, Window { start_s, end_s: self.session.now_s() });
        let saved = self.session.save(&[Plateau { rate: target.rate, disturbance: Some(cause), ..lost }]);
        self.faults_in_a_row += 1;
        if self.faults_in_a_row >= MOST_FAULTS_IN_A_ROW {
            return Err(error.into());
        }
        self.session.journal.warn(crate::SweepWarning::RestartingCuda { error });
        self.session.restart()?;
        saved.map(|()| false)
    }

    /// Launches nothing for a while.
    pub fn pause(&mut self, doing: &str, length_s: f64) -> Result<(), SweepError> {
        for _ in 0..(length_s / LOOK_S) as u32 {
            self.announce(doing, LOOK_S)?;
            self.session.bench.clock.sleep_s(LOOK_S);
        }
        Ok(())
    }

    /// Runs `work`, and again each time that a lost sensor or an intruder is out of its way.
    pub fn patiently<T>(&mut self, mut work: impl FnMut(&mut Self) -> Result<T, SweepError>) -> Result<T, SweepError> {
        let (mut give_up_s, mut must_prove) = (None, false);
        loop {
            let proof = if must_prove { self.prove_sensors() } else { Ok(()) };
            must_prove = proof.is_err();
            let mut trouble = match proof.and_then(|()| work(self)) {
                Err(trouble @ (SweepError::Sensor(_) | SweepError::Disturbed(_))) => trouble,
                Err(SweepError::Gaps(_)) => SweepError::Disturbed(Disturbance::SensorGap),
                outcome => return outcome,
            };
            if give_up_s.is_none() && self.plan.patience_s > 0.0 {
                let what = match &trouble {
                    SweepError::Disturbed(cause) => format!("A plateau was lost to {cause}"),
                    _ => trouble.to_string(),
                };
                self.session.journal.warn(crate::SweepWarning::Waiting { what, patience_s: self.plan.patience_s });
            }
            let give_up_s = *give_up_s.get_or_insert(self.session.now_s() + self.plan.patience_s);
            // A meter that comes back must show that it is still the one on this card.
            must_prove |= matches!(trouble, SweepError::Sensor(SensorError::Meter(_)));
            loop {
                if self.session.now_s() >= give_up_s {
                    return Err(trouble);
                }
                match self.is_clear_after_a_while() {
                    Ok(true) => break,
                    Ok(false) => {}
                    // A meter's first error says more than those of the tries to reopen it.
                    Err(SweepError::Sensor(_)) if matches!(trouble, SweepError::Sensor(_)) => {}
                    Err(lost @ SweepError::Sensor(_)) => trouble = lost,
                    Err(SweepError::OutOfTime) => return Err(trouble),
                    Err(error) => return Err(error),
                }
            }
        }
    }

    fn is_clear_after_a_while(&mut self) -> Result<bool, SweepError> {
        let start_s = self.session.now_s();
        self.pause("waiting", 2.0 * LOOK_S)?;
        match self.session.save(&[]) {
            Ok(()) | Err(SweepError::Sensor(_)) => {}
            Err(error) => return Err(error),
        }
        let has_intruder = self.session.has_intruder(Window { start_s, end_s: self.session.now_s() });
        self.session.bench.sensors.revive()?;
        Ok(!has_intruder)
    }
}
