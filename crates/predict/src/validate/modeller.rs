//! Models each launch of a list, reading and assembling every file once.

use super::list::{Entry, beside};
use crate::launch::{assemble, refuse_faulty};
use crate::{Basis, Model, PredictError, UserLaunch};
use picojoule_kernel::analyze::resources::{Assembled, OLDEST_ARCH};
use picojoule_kernel::{KernelFile, Unit};
use picojoule_types::analysis::Resources;
use rayon::prelude::*;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// Goes through a list of launches in parallel.
pub struct ListModeller<'a> {
    /// By the device that an entry names. Every entry's must be there.
    pub models: &'a BTreeMap<Option<String>, Model<'a>>,
    /// It says whether ptxas is used.
    pub basis: &'a Basis,
    /// Files are found from here.
    pub folder: &'a Path,
}

/// One launch, ready to be modelled.
pub struct ListedLaunch<'a> {
    /// Its line of the list.
    pub entry: &'a Entry,
    /// That of its device.
    pub model: &'a Model<'a>,
    /// Its kernel, read from its file.
    pub given: UserLaunch<'a>,
    assembled: &'a Assembled,
}

impl ListedLaunch<'_> {
    /// What ptxas says of its kernel. `None` if that was skipped, is absent or failed.
    pub fn resources(&self) -> Option<Resources> {
        self.assembled.kernels.get(&self.given.kernel.name).cloned()
    }
}

/// A file that has been read, for the entries of one device.
struct LoadedFile<'a> {
    file: KernelFile,
    units: Vec<Unit>,
    model: &'a Model<'a>,
    /// What ptxas said of all its kernels, if that was asked at once.
    whole: Option<Assembled>,
}

impl ListModeller<'_> {
    fn visit<T>(
        &self,
        LoadedFile { file, units, model, whole }: &LoadedFile,
        entry: &Entry,
        visit: &impl Fn(&ListedLaunch) -> Result<T, PredictError>,
    ) -> Result<T, PredictError> {
        let (unit, kernel) = file.choose(units, entry.kernel.as_deref())?;
        let own = whole.clone().unwrap_or_else(|| assemble(unit, model.profile(), Some(&kernel.name), self.basis));
        refuse_faulty(unit, &own)?;
        let given = UserLaunch { unit, kernel, launch: &entry.launch, overrides: &entry.overrides, measured: None };
        visit(&ListedLaunch { entry, model, given, assembled: &own })
    }

    /// Entries of one file and device.
    fn model_file<T: Send>(
        &self,
        entries: &[(usize, &Entry)],
        visit: &(impl Fn(&ListedLaunch) -> Result<T, PredictError> + Sync),
    ) -> Vec<(usize, Result<T, PredictError>)> {
        let first = entries[0].1;
        let model = &self.models[&first.device];
        let profile = model.profile();
        let path = beside(self.folder, Path::new(&first.file));
        let file = KernelFile { path, arch: Some(profile.arch.max(OLDEST_ARCH)), ..KernelFile::default() };
        let file = file.with_kernel(first.kernel.as_deref());
        let Ok(units) = file.load() else {
            // An error cannot be cloned, so each entry gets its own.
            return entries.iter().filter_map(|(at, _)| Some((*at, Err(file.load().err()?.into())))).collect();
        };
        let chosen = entries.iter().filter_map(|(_, entry)| file.choose(&units, entry.kernel.as_deref()).ok());
        let used: BTreeSet<&String> = chosen.map(|(_, kernel)| &kernel.name).collect();
        // One run of ptxas serves a file whose kernels are mostly wanted.
        let whole = match &units[..] {
            [unit] if 2 * used.len() > unit.module.kernels().count() => Some(assemble(unit, profile, None, self.basis)),
            _ => None,
        };
        let loaded = LoadedFile { file, units, model, whole };
        entries.par_iter().map(|(at, entry)| (*at, self.visit(&loaded, entry, visit))).collect()
    }

    /// What `visit` makes of each entry, in their order.
    pub fn model_each<T: Send>(
        &self,
        entries: &[Entry],
        visit: impl Fn(&ListedLaunch) -> Result<T, PredictError> + Sync,
    ) -> Vec<Result<T, PredictError>> {
        let mut files: BTreeMap<_, Vec<(usize, &Entry)>> = BTreeMap::new();
        for (at, entry) in entries.iter().enumerate() {
            let instance = entry.kernel.as_ref().filter(|name| name.contains('<'));
            files.entry((&entry.file, &entry.device, instance)).or_default().push((at, entry));
        }
        let mut results: Vec<_> = files.par_iter().flat_map(|(_, own)| self.model_file(own, &visit)).collect();
        results.sort_by_key(|(at, _)| *at);
        results.into_iter().map(|(_, result)| result).collect()
    }
}
