//! Gets a sweep going again after a fault, a lost sensor or another process, at the cost of one plateau.

use crate::{SweepError, SweepWarning, session::Target, sweep::Sweep};
use picojoule_bench::SensorError;
use picojoule_gpu::GpuError;
use picojoule_types::{Disturbance, Plateau, Window};

/// With no good plateau between them, this many faults are the GPU's and not a kernel's.
const MOST_FAULTS_IN_A_ROW: u32 = 5;
/// How often a waiting sweep looks again.
const LOOK_S: f64 = 0.5;

impl<'k> Sweep<'_, 'k> {
    /// Runs `work`. After a fault or a hang, blames `target`, starts another CUDA process and returns false.
    pub fn survive_fault<T>(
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
        let window = Window { start_s, end_s: self.session.now_s() };
        let lost = Plateau::empty(target.purpose, &target.benchmark.id, window);
        let saved = self.session.save(&[Plateau { rate: target.rate, disturbance: Some(cause), ..lost }]);
        self.faults_in_a_row += 1;
        if self.faults_in_a_row >= MOST_FAULTS_IN_A_ROW {
            return Err(error.into());
        }
        self.session.journal.warn(SweepWarning::RestartingCuda { error });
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

    /// Runs `work`, and again each time that a lost sensor is back or another process has left.
    pub fn retry_when_clear<T>(
        &mut self,
        mut work: impl FnMut(&mut Self) -> Result<T, SweepError>,
    ) -> Result<T, SweepError> {
        let mut give_up_s = None;
        let mut must_prove = false;
        loop {
            let proof = if must_prove { self.prove_sensors() } else { Ok(()) };
            must_prove = proof.is_err();
            let trouble = match proof.and_then(|()| work(self)) {
                Err(trouble @ (SweepError::Sensor(_) | SweepError::Disturbed(_))) => trouble,
                Err(SweepError::Gaps(_)) => SweepError::Disturbed(Disturbance::SensorGap),
                outcome => return outcome,
            };
            if give_up_s.is_none() && self.plan.patience_s > 0.0 {
                self.say_waiting(&trouble);
            }
            let give_up_s = *give_up_s.get_or_insert(self.session.now_s() + self.plan.patience_s);
            // A meter that comes back must show that it is still the one on this card.
            must_prove |= matches!(trouble, SweepError::Sensor(SensorError::Meter(_)));
            self.wait_out(trouble, give_up_s)?;
        }
    }

    fn say_waiting(&mut self, trouble: &SweepError) {
        let what = match trouble {
            SweepError::Disturbed(cause) => format!("A plateau was lost to {cause}"),
            _ => trouble.to_string(),
        };
        self.session.journal.warn(SweepWarning::Waiting { what, patience_s: self.plan.patience_s });
    }

    /// Fails with `trouble` if that has not passed by `give_up_s`.
    fn wait_out(&mut self, mut trouble: SweepError, give_up_s: f64) -> Result<(), SweepError> {
        while self.session.now_s() < give_up_s {
            match self.is_clear_after_a_while() {
                Ok(true) => return Ok(()),
                Ok(false) => {}
                // A meter's first error says more than those of the tries to reopen it.
                Err(SweepError::Sensor(_)) if matches!(trouble, SweepError::Sensor(_)) => {}
                Err(lost @ SweepError::Sensor(_)) => trouble = lost,
                Err(SweepError::OutOfTime) => break,
                Err(error) => return Err(error),
            }
        }
        Err(trouble)
    }

    fn is_clear_after_a_while(&mut self) -> Result<bool, SweepError> {
        let start_s = self.session.now_s();
        self.pause("waiting", 2.0 * LOOK_S)?;
        match self.session.save(&[]) {
            Ok(()) | Err(SweepError::Sensor(_)) => {}
            Err(error) => return Err(error),
        }
        let has_other_process = self.session.has_other_process(Window { start_s, end_s: self.session.now_s() });
        self.session.bench.sensors.revive()?;
        Ok(!has_other_process)
    }
}
