use std::io::Read;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use earnest_sandbox::Sandbox;
use serde_json::Value;
use wait4::Wait4;

pub struct Measured<T = Value> {
    pub output: T,
    pub wall: Duration,
    /// User and system time.
    pub cpu: Duration,
    pub peak_megabytes: u64,
}

/// The kernel's own peak, unlike that of `wait4`, starts from zero at `exec` rather than from this process's size.
pub fn peak_megabytes(process: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.trim().trim_end_matches(" kB");
    Some(kilobytes.parse::<u64>().ok()? * 1024 / 1_000_000)
}

/// User and system time so far, which Linux counts in hundredths of a second.
pub fn cpu_of(process: u32) -> Duration {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    Duration::from_millis(stat.split(' ').skip(13).take(2).map(|ticks| 10 * ticks.parse::<u64>().unwrap()).sum())
}

/// From now on it dies past a gibibyte of data or 120 CPU-seconds.
pub fn cap(process: &tokio::process::Child) -> Result<()> {
    let id = process.id().context("it has ended")?.to_string();
    ensure!(Command::new("prlimit").args(["--data=1073741824", "--cpu=120", "--pid", &id]).status()?.success());
    Ok(())
}

pub fn median(times: impl IntoIterator<Item = Duration>) -> Duration {
    let mut times = Vec::from_iter(times);
    times.sort();
    times[times.len() / 2]
}

pub fn earnest(sandbox: &Sandbox, home: &str, arguments: &[&str]) -> Result<Measured> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_earnest"));
    command.env_clear().envs(sandbox.variables()).env("EARNEST_HOME", sandbox.path(home)).arg("--json").args(arguments);
    let Measured { output, wall, cpu, peak_megabytes } = run(&mut command)?;
    Ok(Measured { output: serde_json::from_str(&output)?, wall, cpu, peak_megabytes })
}

/// Runs a command that has to succeed.
pub fn run(command: &mut Command) -> Result<Measured<String>> {
    // The sandbox's servers have to go on answering meanwhile.
    tokio::task::block_in_place(|| {
        let started = Instant::now();
        let mut process = command.stdout(Stdio::piped()).spawn()?;
        let (id, mut stdout, mut text) =
            (process.id(), process.stdout.take().context("stdout is piped")?, String::new());
        let watcher = std::thread::spawn(move || {
            std::iter::from_fn(|| peak_megabytes(id).inspect(|_| std::thread::sleep(Duration::from_millis(2)))).last()
        });
        stdout.read_to_string(&mut text)?;
        let (used, wall) = (process.wait4()?, started.elapsed());
        ensure!(used.status.success(), "{:?} failed: {text:.500}", command.get_args());
        let peak_megabytes = watcher.join().ok().flatten().unwrap_or_default();
        Ok(Measured { output: text, wall, cpu: used.rusage.utime + used.rusage.stime, peak_megabytes })
    })
}

/// The median wall time of a command that can be run again and again.
pub fn median_wall(sandbox: &Sandbox, home: &str, arguments: &[&str]) -> Result<Duration> {
    Ok(median((0..11).map(|_| Ok(earnest(sandbox, home, arguments)?.wall)).collect::<Result<Vec<_>>>()?))
}
