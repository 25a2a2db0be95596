//! The `picojoule` binary: flags, progress and wiring.

mod arguments;
mod manual;
mod remedy;
mod render;
mod terminal;

use arguments::{
    Arguments, CapArguments, Command, ExperimentName, MeasureArguments, ModelCommand, RecordingArguments, RigArguments,
    SweepArguments, TuneArguments,
};
use clap::Parser;
use picojoule_lab::{
    Error, Experiment, Host, RigSpec, Setup, agree, analyze, catalogue, coverage, doctor, experiment, instrument,
    measure, monitor, predict, sweep, tables, validate,
};
use remedy::Exit;
use render::Output;
use std::io;
use std::process::ExitCode;
use terminal::Terminal;
use tracing_subscriber::EnvFilter;

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let filter = EnvFilter::try_from_env("PICOJOULE_LOG");
    let filter = filter.unwrap_or_else(|_| EnvFilter::new(if arguments.verbose { "debug" } else { "warn" }));
    tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr).log_internal_errors(false).init();

    terminal::survive_file_size_limit();
    let exit = match run(&arguments) {
        Ok(output) => match output.write(&mut io::BufWriter::new(io::stdout().lock()), arguments.json) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                terminal::say(&format!("error: cannot write the result: {error}"));
                Exit::System
            }
            _ => output.fault.as_ref().map_or(output.exit, complain),
        },
        Err(error) => complain(&error),
    };
    ExitCode::from(exit as u8)
}

fn complain(error: &Error) -> Exit {
    let (exit, remedy) = remedy::diagnose(error);
    terminal::say(&format!("error: {error}\nremedy: {remedy}"));
    exit
}

fn rig(arguments: &RigArguments) -> Result<RigSpec, Error> {
    RigSpec::load(arguments.rig.as_deref(), arguments.gpu.clone())
}

fn setup(arguments: &RecordingArguments) -> Result<Setup, Error> {
    Ok(Setup {
        rig: rig(&arguments.rig)?,
        seed: arguments.seed,
        out: arguments.out.clone(),
        jit: arguments.jit,
        calibration: None,
    })
}

fn program(words: &[std::ffi::OsString], as_json: bool) -> std::process::Command {
    let mut program = std::process::Command::new(words.first().cloned().unwrap_or_default());
    program.args(words.iter().skip(1));
    if as_json {
        // Nothing but the document may reach stdout.
        program.stdout(io::stderr());
    }
    program
}

fn cap(flags: &CapArguments, as_json: bool) -> Result<Output, Error> {
    use picojoule_lab::cap;
    let request = flags.request();
    if let Some(out) = &flags.train {
        return Ok(render::text(format!(
            "Trained on {} sweeps. The model is in {}",
            cap::train(&request, &flags.force.at(out))?,
            out.display()
        )));
    }
    if flags.evaluate {
        return Ok(render::cap_scores(&cap::evaluate(&request, flags.task_column.as_deref())?));
    }
    let (rig, mut program) = (rig(&flags.rig)?, program(&flags.command, as_json));
    let live = (!flags.command.is_empty()).then_some(cap::Live { rig: &rig, command: &mut program });
    let mut terminal = if live.is_some() { Terminal::new() } else { Terminal::impatient() };
    Ok(render::advice(&cap::advise(&request, live, &mut terminal)?))
}

fn tune(flags: &TuneArguments) -> Result<Output, Error> {
    use picojoule_lab::tune;
    Ok(match flags.replay() {
        Some(record) if flags.evaluate => render::tuning_scores(&tune::evaluate(&record, flags.order())?),
        Some(record) => render::tuning(tune::replay(&record, flags.order(), &mut Terminal::impatient())?),
        None => render::tuning(tune::on_rig(&flags.request()?, flags.order(), &mut Terminal::new())?),
    })
}

fn measure(arguments: &MeasureArguments, as_json: bool) -> Result<Output, Error> {
    let MeasureArguments { sources, repeat, pause, calibration, command } = arguments;
    let mut program = program(command, as_json);
    let calibration = calibration.calibration.clone();
    let with_gpu = sources.with_gpu() || calibration.is_some();
    let request = measure::Request { with_gpu, repeats: *repeat, pause_s: pause.as_secs_f64(), calibration };
    let mut terminal = Terminal::new();
    let report = measure::measure(&sources.spec()?, &mut program, &request, &mut terminal)?;
    report.warnings.iter().for_each(|warning| terminal.warn(warning));
    Ok(render::measurement(report, terminal.is_interrupted()))
}

fn sweep(flags: &SweepArguments, catalogue: &catalogue::Catalogue) -> Result<Output, Error> {
    let setup = Setup { calibration: flags.calibration.calibration.clone(), ..setup(&flags.recording)? };
    let (mut request, clocks_mhz, host) = (flags.request(), flags.clocks_mhz(), &mut Terminal::new());
    Ok(match clocks_mhz.len().max(1) {
        sweeps if flags.dry_run => {
            request.budget_s = request.budget_s.map(|all_s| all_s / sweeps as f64);
            render::dry_run(&sweep::dry_run(&setup, catalogue, &request, host)?, sweeps)
        }
        1 => render::table(&sweep::sweep(&setup, catalogue, &request, host)?),
        _ => render::clocks(&sweep::over_clocks(&setup, catalogue, &request, &clocks_mhz, host)?),
    })
}

fn model(command: &ModelCommand) -> Result<Output, Error> {
    use picojoule_lab::model;
    Ok(match command {
        ModelCommand::Train { data, out, force } => {
            render::model(&model::train(&data.data(), data.seed, &force.at(out))?)
        }
        ModelCommand::Propose { applied, count } => {
            render::proposals(&model::propose(&applied.model, &applied.data, *count as usize)?)
        }
        ModelCommand::Calibrate { applied, out, force } => {
            render::model(&model::calibrate(&applied.model, &applied.data, &force.at(out))?)
        }
        ModelCommand::Predict(applied) => render::powers(&model::predict(&applied.model, &applied.data)?),
        ModelCommand::Evaluate { data, folds, calibration_size, repeats } => {
            let [calibration_programs, repeats] = [calibration_size, repeats].map(|count| *count as usize);
            let trial = model::Trial { folds: folds.clone(), calibration_programs, repeats, seed: data.seed };
            render::evaluation(&model::evaluate(&data.data(), &trial)?)
        }
    })
}

fn run(arguments: &Arguments) -> Result<Output, Error> {
    let catalogue = || catalogue::load(&arguments.recipes);
    Ok(match &arguments.command {
        Command::Doctor { rig: choice, fix } => render::doctor(&doctor::doctor(&rig(choice)?, *fix, &Terminal::new())),
        Command::List { glob } => render::list(&catalogue()?.matching(glob)?),
        Command::Generate { arch, out, force, only } => {
            render::manifest(&catalogue::generate(&catalogue()?, &only.only, *arch, &force.at(out))?, out)
        }
        Command::Audit { arch, only } => render::audit(&catalogue::audit(&catalogue()?, &only.only, *arch)?),
        Command::Coverage(flags) => render::coverage(&coverage::coverage(&flags.files(), || match flags.arch {
            Some(arch) => coverage::index_of_catalogue(&catalogue()?, arch),
            None => coverage::index_of_table(&catalogue()?, &flags.table.clone().unwrap_or_default()),
        })?),
        Command::Sweep(flags) => sweep(flags, &catalogue()?)?,
        Command::Fit(flags) => render::table(&match flags.import() {
            Some(request) => picojoule_lab::import::import(&request, &catalogue()?, &Terminal::impatient())?,
            None => tables::fit(&flags.run.clone().unwrap_or_default(), flags.calibration.calibration.as_deref())?,
        }),
        Command::Report(flags) => {
            render::report(&tables::report(&flags.run, flags.calibration.calibration.as_deref())?)
        }
        Command::Compare(flags) => {
            render::comparison(&tables::compare(&flags.a, &flags.b, &flags.request())?, flags.out.as_deref())
        }
        Command::Merge { runs, out } => render::table(&tables::merge(runs, out)?),
        Command::Agree(flags) => render::agreement(&match flags.log_request() {
            Some(request) => agree::from_logs(&request)?,
            None => agree::on_rig(&setup(&flags.recording)?, flags.tolerance, flags.short, &mut Terminal::new())?,
        }),
        Command::Monitor(flags) => {
            let duration_s = flags.duration.map(|duration| duration.as_secs_f64());
            let request = monitor::Request { with_gpu: flags.sources.with_gpu(), duration_s, out: flags.out.clone() };
            render::monitor(monitor::monitor(&flags.sources.spec()?, &request, &mut Terminal::new())?)
        }
        Command::Analyze(flags) => {
            let report = analyze::analyze(&flags.request())?;
            render::complaints(&report).for_each(|complaint| terminal::say(&complaint));
            render::analysis(&report)
        }
        Command::Instrument(flags) => match (flags.request(), &flags.rebuild) {
            (request, Some(counts)) => render::profile(&instrument::rebuild(&request, counts)?, &request.out.path),
            (request, None) => render::instrumented(&instrument::instrument(&request)?),
        },
        Command::Predict(flags) => render::prediction(&predict::predict(&flags.request())?),
        Command::Validate(flags) => {
            let mut terminal = if flags.measured.is_some() { Terminal::impatient() } else { Terminal::new() };
            render::validation(validate::validate(&flags.request()?, &mut terminal)?)
        }
        Command::Model(command) => model(command)?,
        Command::Cap(flags) => cap(flags, arguments.json)?,
        Command::Tune(flags) => tune(flags)?,
        Command::Roofline(flags) => render::roofline(picojoule_lab::roofline::roofline(&flags.request()?)?, &flags.out),
        Command::Run(flags) => {
            let request = flags.request()?;
            // Only the energy's repeats look for Ctrl-C. Otherwise it ends the program at once, and the worker with it.
            let waits = matches!(request.place, picojoule_lab::run::Where::Gpu { with_energy: true, .. });
            let mut terminal = if waits { Terminal::new() } else { Terminal::impatient() };
            let report = picojoule_lab::run::run(&request, &mut terminal)?;
            report.warnings.iter().for_each(|warning| terminal.warn(warning));
            render::launch(&report)
        }
        Command::Measure(flags) => measure(flags, arguments.json)?,
        Command::Experiment { name, recording, short } => {
            let (setup, host) = (setup(recording)?, &mut Terminal::new());
            let mut record = |which| experiment::record(&setup, which, *short, host);
            render::experiment(&match name {
                ExperimentName::Nvml => record(Experiment::Nvml),
                ExperimentName::Loops => record(Experiment::Loops),
                ExperimentName::Holds => record(Experiment::Holds),
                ExperimentName::Steps => record(Experiment::Steps),
                ExperimentName::SquareWaves => record(Experiment::SquareWaves),
                ExperimentName::RateLadder => record(Experiment::RateLadder),
                ExperimentName::SmLadder => record(Experiment::SmLadder),
                ExperimentName::Floors => record(Experiment::Floors),
                ExperimentName::HeatStep => record(Experiment::HeatStep),
                ExperimentName::Companions => experiment::two_companions(&setup, *short, host),
                ExperimentName::Levels => experiment::levels(&setup, host),
            }?)
        }
        Command::Completions { shell } => render::text(manual::completions(*shell)),
        Command::Man { out } => {
            manual::write_man_pages(out)?;
            render::text(format!("The man pages are in {}", out.display()))
        }
        Command::LaunchLevels(recording) => {
            experiment::launch_levels(&setup(recording)?, &mut Terminal::impatient())?;
            render::text("Each level's row was launched.".into())
        }
        Command::CudaWorker => {
            let served = picojoule_lab::serve_cuda();
            served.map_err(|error| picojoule_lab::GpuError::Worker(format!("it has no parent to serve: {error}")))?;
            std::process::exit(0)
        }
    })
}
