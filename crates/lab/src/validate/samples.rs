//! Keeps the samples behind the suite's measurements, so that they can be read again without the card.

use crate::{Error, bench::OpenBench, repeat::Steady};
use picojoule_store::{DetailWriter, SampleWriter, replace};
use std::path::{Path, PathBuf};

pub struct Samples {
    samples: SampleWriter,
    details: DetailWriter,
    windows_path: PathBuf,
    windows: String,
}

impl Samples {
    pub fn create(folder: &Path, open: &OpenBench) -> Result<Self, Error> {
        let origin = open.bench.launcher.device().origin();
        Ok(Self {
            samples: SampleWriter::create(folder, origin, true, !open.meter_identities.is_empty())?,
            details: DetailWriter::new(folder, origin),
            windows_path: folder.join("windows.csv"),
            windows: "name,start_s,end_s,launches,origin\n".into(),
        })
    }

    /// `name` is one of the suite's, which needs no quoting.
    pub fn add(&mut self, name: &str, steady: &Steady, open: &mut OpenBench) -> Result<(), Error> {
        self.samples.append(&steady.readings)?;
        self.details.append(&open.bench.sensors.take_details())?;
        let origin = open.bench.launcher.device().origin();
        let Steady { window, launches, .. } = steady;
        self.windows += &format!("{name},{:.6},{:.6},{launches},{origin}\n", window.start_s, window.end_s);
        Ok(replace(&self.windows_path, self.windows.as_bytes())?)
    }
}
