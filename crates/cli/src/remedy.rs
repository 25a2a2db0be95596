//! What to do about each error, and the exit status that it earns.

use picojoule_lab::{
    AgreeError, BuildError, CatalogueError, Error, FitError, GpuError, LearnError, LogError, LogSetting, MergeError,
    MeterError, PredictError, Problem, SensorError, StoreError, SweepError, ToolError,
};
use picojoule_types::Disturbance;

const CORRECT_THE_RECIPE: &str = "Correct the recipe. docs/recipes.md lists every key.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    AnswerIsNo = 1,
    Input = 2,
    System = 3,
    Interrupted = 130,
}

type Diagnosis = (Exit, String);

fn input(remedy: &str) -> Diagnosis {
    (Exit::Input, remedy.into())
}

fn system(remedy: &str) -> Diagnosis {
    (Exit::System, remedy.into())
}

const CHECK_DISK: &str = "Check the folder's permissions and free space, or choose another with --out.";

pub fn diagnose(error: &Error) -> Diagnosis {
    match error {
        Error::Unreadable { .. } => {
            input("Check the path. --rig takes a TOML file or `sim`; --recipes takes a folder.")
        }
        Error::Unwritable { .. } => system(CHECK_DISK),
        Error::Rig { .. } => input("Correct the rig file. docs/rigs.md lists every key, and rigs/ has examples."),
        Error::NoPowerSource => system("Use a rig file with a meter on the cables and the slot, or another GPU."),
        Error::SharedGpu { .. } => {
            system("Stop them before a sweep, or choose another GPU with --gpu: their power lands in the rows.")
        }
        Error::UnlistedProcesses => system("Make sure that nobody else uses the GPU: their power lands in the rows."),
        Error::Partitioned => system("Ask for a whole GPU with MIG off, or make sure that the other slices are idle."),
        Error::PartlyMetered(_) => system(
            "A sweep fits NVML instead. To calibrate NVML, meter the cables and the slot, or state `slot_share` or \
             `supply_efficiency` in the rig file.",
        ),
        Error::Calibration { .. } => input("Give --calibration the calibration.json that `picojoule agree` wrote."),
        Error::OtherCard { .. } => {
            input("Gains differ from card to card. Run `picojoule agree` on this one, or leave --calibration out.")
        }
        Error::Log { is_meter, error, .. } => log(if *is_meter { "meter" } else { "nvml" }, error),
        Error::Agree(error) => agreement(error),
        Error::Command { .. } => input("Check the program's name. For a pipe or a built-in, write `-- sh -c '...'`."),
        Error::KernelFile { .. } => input(
            "Give PTX text, a .cu file that nvcc compiles, or a program built with PTX in it. docs/analyze.md has the limits.",
        ),
        Error::LaunchList { .. } => input(
            "Give a CSV with the columns file, kernel, grid, block, args, and time_ms or energy_j. See docs/validate.md.",
        ),
        Error::Measurements { .. } => input(
            "Give a CSV with name, power_w, and either a column rate:ID for each row, or file, kernel, grid, block, args \
             and time_ms. clock_mhz, temperature_c and baseline_w are optional.",
        ),
        Error::QuotedCosts { .. } => input("Give --quoted a CSV with id and energy_pj, for one thread's instruction."),
        Error::InLaunch { cause, .. } => diagnose(cause),
        Error::Data { .. } => input(
            "Correct the table, or the column's name. docs/model.md, cap.md and tune.md say what each command reads.",
        ),
        Error::Learning { error: LearnError::TooFew { .. }, .. } => {
            input("Measure more, or check the columns that were named.")
        }
        Error::Learning { .. } => input("Check that the right columns were named, and that the sensor was not stuck."),
        Error::Export { error: picojoule_lab::ExportError::NoMetrics(_), .. } => input(
            "Collect them with `ncu --set roofline --csv --page raw --print-units base PROGRAM > export.csv`. \
             A report that has them is exported with `ncu --import REPORT.ncu-rep --csv --page raw --print-units base`; \
             the default details page leaves them out.",
        ),
        Error::Export { .. } => input(
            "Give what `ncu --set roofline --csv --page raw --print-units base PROGRAM > export.csv` writes, or a .ncu-rep.",
        ),
        Error::ProfilerReport { path, .. } => input(&format!(
            "Where Nsight Compute is installed, run `ncu --import '{}' --csv --page raw --print-units base > export.csv`, \
             and give that file.",
            path.display().to_string().replace('\'', "'\\''")
        )),
        Error::Counts { .. } => input(
            "Count again with `picojoule run --count`, and give the same file, --arch and launch. docs/instrument.md says how.",
        ),
        Error::NotInstrumented { .. } => {
            input("Give the kernel's own PTX, and another name for --out. docs/instrument.md lists what is left alone.")
        }
        Error::Roofline(_) => input("Correct the flags; docs/roofline.md has examples."),
        Error::ModelFile { .. } => {
            input("Give the file that `train` or `calibrate` wrote for this command, or train again.")
        }
        Error::NotCalibrated(_) => {
            input("Measure the kernels of `picojoule model propose` on it, and run `picojoule model calibrate`.")
        }
        Error::CommandFailed { .. } => {
            (Exit::AnswerIsNo, "Make sure that it succeeds, and can be run several times over.".into())
        }
        Error::CannotRunCommands => input("Leave out --rig sim, or give a sweep with --data."),
        Error::CapSources(_) => input("docs/cap.md shows each way of using `cap`."),
        Error::Space(_) => input("Correct --param, --constraint, --grid or --block. docs/tune.md describes them."),
        Error::NotInSuite(_) => {
            input("The families are scientific, memory, matmul and transformer; docs/validate.md lists the kernels.")
        }
        Error::NoBasis => input(&format!(
            "Give --table, or --device or a column `device` with one of {}.",
            picojoule_lab::predict::Profile::names().join(", ")
        )),
        Error::Argument { .. } => {
            input("Give COUNT numbers as text, or their raw little-endian bytes. docs/run.md describes --arg.")
        }
        Error::Launch { objections, .. } => {
            let mut fixes: Vec<&str> = objections.iter().map(|objection| objection.fix.as_str()).collect();
            fixes.dedup();
            input(&fixes.join("\n        "))
        }
        Error::Interpreter { error, is_emulation, .. } => interpreter(&error.problem, *is_emulation),
        Error::Faulted { error: GpuError::Hung { .. }, .. } => {
            system("Look for an endless loop with --emulate, or raise --timeout.")
        }
        Error::Faulted { .. } => system(
            "The launch itself is at fault. Add --emulate, on a small grid, to find the line and the thread. If it is out of resources, lower --block.",
        ),
        Error::NoContents => input("Use --emulate, without --rig."),
        Error::Predict(error) => prediction(error),
        Error::Catalogue(error) => catalogue(error),
        Error::Tool(error) | Error::Build(BuildError::Tool(error)) => tool(error),
        Error::Build(BuildError::Recipe { .. }) => input(CORRECT_THE_RECIPE),
        Error::Build(BuildError::UnknownArch { .. }) => input(
            "Check the architecture, and put a CUDA toolkit that supports it first on PATH. A sweep can also do without, with --jit.",
        ),
        Error::Gpu(error) => gpu(error),
        Error::Sampler(error) => sampler(error),
        Error::Sweep(error) => sweep(error),
        Error::Store(error) => store(error),
        Error::Fit(FitError::NothingMeasured) => input("The run stopped too early to give a table. Sweep again."),
        Error::Fit(FitError::Degenerate) => {
            input("Look for edited or absurd values in the run's CSV files, or sweep again.")
        }
        Error::Fit(FitError::NoSuchClock { .. }) => input("Give --clock one of the file's clocks, or leave it out."),
        Error::Fit(FitError::Inseparable { .. }) => {
            input("Add lines that run the same work at other rates or in other proportions, and a line at rest.")
        }
        Error::RigBusy { .. } => system("Wait for it to finish, or choose another GPU with --gpu."),
        Error::State { .. } => {
            system("Remove that file, or point PICOJOULE_STATE at a folder that all users of this GPU can write to.")
        }
        Error::NoSuchClock { .. } => input("`nvidia-smi -q -d SUPPORTED_CLOCKS` lists the card's clocks."),
        Error::LeftLocked { .. } | Error::StillLocked(_) | Error::LeftCapped { .. } | Error::StillCapped(_) => {
            system("Run `picojoule doctor --fix` as root.")
        }
        Error::CannotResume { .. } => input(
            "Resume with the card, driver, tools, recipes and flags that it began with, or start anew with another --out.",
        ),
        Error::NothingToResume => input("Name the run's folder with --out."),
        Error::Merge(MergeError::Unlike { .. }) => {
            input("Merge the runs of one model of GPU at one clock. `picojoule compare` sets unlike ones side by side.")
        }
        Error::Merge(MergeError::Origins { .. }) => input("Leave the simulated runs out."),
        Error::Merge(MergeError::Imported(_)) => input("Put the measurements into one file, and fit that."),
        Error::Merge(_) => input("Name each sweep's folder, or its table.json, once."),
        Error::Stopped { folder, can_resume, cause } => {
            let (exit, remedy) = diagnose(cause);
            let kept = format!(
                "What was recorded is in {}; {}`picojoule fit` makes a table of any rows in it.",
                folder.display(),
                if *can_resume { "the same command with --resume takes it up, and " } else { "" }
            );
            (exit, format!("{remedy}\n        {kept}"))
        }
    }
}

fn interpreter(problem: &Problem, is_emulation: bool) -> Diagnosis {
    input(match problem {
        Problem::Invalid(_) => "Correct the PTX at that line.",
        Problem::TooLong { .. } if is_emulation => {
            "Check the loop's end and the arguments. For a launch that is just large, lower --grid or raise --max-steps."
        }
        Problem::Endless | Problem::TooLong { .. } if !is_emulation => {
            "Check the loop's end and the arguments. If it ends on data, give its trips with --assume LINE=TRIPS."
        }
        Problem::Endless | Problem::TooLong { .. } => "Give the loop a way out.",
        Problem::TooDeep { .. } => {
            "Check the recursion's base case and the arguments. If it ends on data, supply the buffer."
        }
        Problem::NotEmulated(_) => "Run it on a GPU, without --emulate. `picojoule analyze` can still count it.",
        Problem::BadAddress(_) | Problem::BadTarget(_) => {
            "Check the index, the buffers' COUNT, --shared and --grid. On a GPU this is error 700, or silent damage."
        }
        Problem::Trap(_) => "Check the arguments against what the kernel asserts.",
        Problem::Deadlock(_) => "Make every thread that the barrier counts reach it.",
    })
}

fn log(which: &str, error: &LogError) -> Diagnosis {
    input(&match error {
        LogError::Io(_) => format!("Check the path after --{which}-log."),
        LogError::Unreadable(_) => {
            format!("Check that --{which}-log names the right file. docs/logs.md lists what can be read.")
        }
        LogError::UnnamedDevices => {
            "Record one card with `nvidia-smi -i N`, or add `index` to --query-gpu and choose the card with --gpu."
                .into()
        }
        LogError::ReversedColumn(_) => "Turn the sensor round and record again, or change that column's sign.".into(),
        LogError::Ambiguous { setting, .. } => match setting {
            LogSetting::Columns => format!("Name the power columns with --{which}-column NAME[,NAME]."),
            LogSetting::PowerUnit => format!("Give the unit with --{which}-unit, such as W or mW."),
            LogSetting::TimeUnit => {
                format!("Give the unit, or the time between rows, with --{which}-time-unit, such as ms or 100ms.")
            }
            LogSetting::DateOrder => "Give --date-order day-first or month-first.".into(),
            LogSetting::Device if which == "meter" => {
                "Keep one meter's rows in the file, and remove the others.".into()
            }
            LogSetting::Device => {
                "Choose the card with --gpu and its index, UUID or serial number, as the log has it.".into()
            }
        },
    })
}

fn agreement(error: &AgreeError) -> Diagnosis {
    input(match error {
        AgreeError::TooShort(_) | AgreeError::NoLoadChange(_) => {
            "Record for ten seconds or more, while a load starts and stops. If the times or watts are in another unit, say so \
             with the --*-unit flags."
        }
        AgreeError::NoOverlap { .. } => {
            "Give two logs of the same run. If a date can be read two ways, give --date-order; if a clock was never set, --ignore-dates."
        }
        AgreeError::PolledTooSeldom { .. } => {
            "Poll faster, with `nvidia-smi -lms 10`, or hold each load for a few seconds. Check that the logs are of the same run."
        }
        AgreeError::NoMatch(_) => {
            "Give two logs of the same card and run, in which a load starts, holds for several of the meter's readings \
             and stops. Check the units, and that --meter-column names all that feeds the card; for a wall or cable \
             meter, give --meter-point."
        }
    })
}

fn prediction(error: &PredictError) -> Diagnosis {
    match error {
        PredictError::NoSuchDevice(_) => {
            input(&format!("Give a profile's file, or one of {}.", picojoule_lab::predict::Profile::names().join(", ")))
        }
        PredictError::Profile { .. } => input("Correct it. docs/predict.md lists a profile's keys."),
        PredictError::TableIsAbsurd(_) => input("Rewrite the table with `picojoule fit RUN`, or give --device too."),
        PredictError::TableLacksDevice => input("Give --device too, or rewrite the table with `picojoule fit RUN`."),
        PredictError::TableLacksCosts => {
            input("Give the run folder or table.json of a sweep that has measured some rows.")
        }
        PredictError::DoesNotFit { .. } => input("Lower --block or --shared, or compile with fewer registers."),
        PredictError::Run(error) => interpreter(&error.problem, false),
    }
}

fn catalogue(error: &CatalogueError) -> Diagnosis {
    match error {
        CatalogueError::Syntax { .. } | CatalogueError::Recipe { .. } => input(CORRECT_THE_RECIPE),
        CatalogueError::NoMatch { nearest: Some(id), .. } => {
            input(&format!("Did you mean `{id}`? `picojoule list` shows every id."))
        }
        CatalogueError::NoMatch { .. } | CatalogueError::Pattern { .. } => {
            input("`picojoule list` shows every id. Quote a pattern, as in '*.f32' or '{add,mul}.*'.")
        }
    }
}

fn tool(error: &ToolError) -> Diagnosis {
    system(match error {
        ToolError::NotFound(_) => {
            "Put the CUDA toolkit's bin folder on PATH or set CUDA_HOME. In a checkout, scripts/install-tools fetches \
             the tools. Without ptxas and nvdisasm, a sweep's rows are flagged unaudited."
        }
        ToolError::Start { .. } | ToolError::Failed { .. } | ToolError::TimedOut { .. } => {
            "Check that ptxas and nvdisasm run, and that nvdisasm is at least as new as ptxas. A sweep can do without, with --jit."
        }
        ToolError::ShellText(_) => {
            return input(
                "Only -D and -I may hold quotes or any of $ ` \\ ; & | < > ( ). Write it without, or compile the file yourself and give its PTX.",
            );
        }
        ToolError::Scratch(_) => "Point TMPDIR at a folder with a plain name that you can write to.",
    })
}

fn gpu(error: &GpuError) -> Diagnosis {
    system(match error {
        GpuError::NoSuchGpu { .. } => return input("Choose one of those with --gpu, or with `gpu` in the rig file."),
        GpuError::NoDriver => {
            "Install the NVIDIA driver, or start the container with `--gpus all`. To try picojoule without a GPU, add `--rig sim`."
        }
        GpuError::StubLibrary => "Take the toolkit's `stubs` folder out of LD_LIBRARY_PATH.",
        GpuError::DriverMismatch => "Reboot, or reload the nvidia kernel modules, to finish the driver's upgrade.",
        GpuError::DriverTooOld(_) => "Install NVIDIA driver 525 or later.",
        GpuError::NoGpu => "Check that `nvidia-smi -L` lists a GPU, and that CUDA_VISIBLE_DEVICES does not hide it.",
        GpuError::Load { .. } => {
            "If ptxas is newer than the driver, use a matching toolkit, update the driver, or let the driver compile with --jit."
        }
        GpuError::Cuda { .. } | GpuError::Hung { .. } | GpuError::Worker(_) => {
            "Look at `nvidia-smi` for other users and at `dmesg` for Xid errors. If a recipe of yours is at fault, leave it out."
        }
        GpuError::NoRightToClocks => {
            "Run it as root, in a container with CAP_SYS_ADMIN, or leave the clocks as they are."
        }
        GpuError::NoRightToLimit => "Run it as root, or leave out --apply.",
        GpuError::NoNvml => {
            "Install the driver's NVML library. A container needs NVIDIA_DRIVER_CAPABILITIES=compute,utility."
        }
        GpuError::Nvml { .. } => {
            "Check that `nvidia-smi` works for this user. A container that has lost its GPU needs a restart."
        }
    })
}

fn sampler(error: &SensorError) -> Diagnosis {
    let error = match error {
        SensorError::Meter(fault) => &fault.error,
        SensorError::NvmlLost => {
            return system("Check that `nvidia-smi` still works. A container that has lost its GPU needs a restart.");
        }
        SensorError::Runtime(_) => return system("Check the limit on threads: `ulimit -u`."),
    };
    system(match error {
        MeterError::Config(_) => return input("Correct the rig file."),
        MeterError::MissingPort => {
            "Plug the meter in, and give as its port its name in /dev/serial/by-id/. On Ubuntu, the brltty \
             package takes a PMD-USB's port away: remove it."
        }
        MeterError::NoSuchSerialNumber(_) => {
            "Plug the meter in, or name its port by one of those numbers, or by its path."
        }
        MeterError::NoPermission => {
            "Join the port's group, usually with `sudo usermod -aG dialout $USER`, and log in again."
        }
        MeterError::Busy => "Close the other program; `fuser` on the port names it.",
        MeterError::NotSerial(_) => "Give as its port the meter's name in /dev/serial/by-id/.",
        MeterError::Silent => {
            "Check that the meter has power and that the port, the kind and any `baud` are its own. Then unplug and replug it."
        }
        MeterError::WrongDevice(_) => "Check the meter's port and kind.",
        MeterError::Stalled | MeterError::Link(_) => {
            "Check the meter's USB cable, then run `picojoule doctor` with this rig."
        }
    })
}

fn sweep(error: &SweepError) -> Diagnosis {
    match error {
        SweepError::Gpu(error) => gpu(error),
        SweepError::Sampler(error) => sampler(error),
        SweepError::Journal(_) => system(CHECK_DISK),
        SweepError::MissingKernel { .. } => {
            system("picojoule needs sm_70 or later. `picojoule audit` shows what this toolkit makes of each loop.")
        }
        SweepError::BudgetTooSmall { .. } | SweepError::OutOfTime => {
            input("Raise --budget. --dry-run shows what fits, and --only chooses the rows.")
        }
        SweepError::Disturbed(Disturbance::OtherProcess) => {
            system("Stop it, or raise --patience. `nvidia-smi` names it.")
        }
        SweepError::MeterDisagrees { .. } => system(
            "Check that `gpu` in the rig file is the metered card and that `rails` lists every input that feeds it. \
             If the slot is not metered, set `point = \"cables\"`.",
        ),
        SweepError::NoResponse { .. } => {
            system("Check that the GPU is otherwise idle, and that its power reading moves under load.")
        }
        SweepError::AlwaysThrottled => {
            system("Look at `nvidia-smi -q -d PERFORMANCE,POWER`: raise the power limit, or cool the card.")
        }
        SweepError::Gaps(_) | SweepError::Disturbed(_) => system(
            "Check the meter's cable, `nvidia-smi` and the machine's load, then run `picojoule doctor` with this rig.",
        ),
        SweepError::Interrupted => (Exit::Interrupted, "Go on when you are ready.".into()),
    }
}

fn store(error: &StoreError) -> Diagnosis {
    match error {
        StoreError::Occupied(path) if path.is_file() => {
            input("Choose another name for the output, as with --out, or move that file away.")
        }
        StoreError::Occupied(_) => {
            input("Choose another --out. Only a sweep that stopped there can go on, with --resume.")
        }
        StoreError::NotOurs { .. } => input("Choose another name for the output, or add --force to replace that file."),
        StoreError::IsFolder(_) => input("Name a file in it."),
        StoreError::Agreement(_) => input("Open that page. For a table, give the folder that a sweep wrote."),
        StoreError::CutShort { .. } => input(
            "Copy the run folder again. Its tables were left as they are. To fit what is left, move table.json away first.",
        ),
        StoreError::InUse(_) => system("Wait for it to finish, or choose another --out."),
        StoreError::Imported(_) => {
            input("An imported table cannot be resumed or calibrated. `picojoule fit` refits it.")
        }
        StoreError::NoSuchTable(_) => {
            input(&format!("Check the path, or name a shipped table: {}.", picojoule_lab::shipped_tables().join(", ")))
        }
        StoreError::NotARun(_) => input("Give the folder that a sweep wrote."),
        StoreError::Newer { .. } => input("Update picojoule."),
        StoreError::Read { source, .. } if source.kind() == std::io::ErrorKind::NotFound => {
            input("Check the path. If a sweep's file is missing, restore it; `picojoule fit` writes the tables again.")
        }
        StoreError::Damaged { .. } | StoreError::Read { .. } => input("Restore the file as the sweep wrote it."),
        StoreError::Write { .. } => system(CHECK_DISK),
    }
}
