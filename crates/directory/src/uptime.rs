//! Uptime, by time. A mint that fails is probed more or less often than one that works, so a count of probes would lie.

use std::ops::Range;

use serde::Serialize;

/// How far back probes are kept and counted.
pub const HISTORY: u64 = 30 * 24 * 60 * 60;
/// A probe stands for the time until the next, but no longer than this, which is twice the longest wait between two.
/// The rest of a gap is time in which nobody looked, and counts as neither online nor offline.
pub const PROBE_STANDS_FOR: u64 = 2 * 60 * 60;
const MOST_PERIODS: u64 = 48;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, schemars::JsonSchema)]
pub struct ProbeRecord {
    pub at: u64,
    /// How long the mint took to answer. `None` if the probe failed.
    pub latency_ms: Option<u64>,
}

/// What the probes say of a stretch of time. For the rest of its seconds, nothing is known.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, schemars::JsonSchema)]
pub struct Period {
    pub from: u64,
    pub until: u64,
    pub online_seconds: u64,
    pub offline_seconds: u64,
    /// The mean time to answer, over the seconds online.
    pub latency_ms: Option<u64>,
}

impl Period {
    /// The share of the known time in which the mint was online.
    pub fn uptime(&self) -> Option<f64> {
        let known = self.online_seconds + self.offline_seconds;
        (known > 0).then(|| self.online_seconds as f64 / known as f64)
    }
}

/// A mint's probes, oldest first, and the time from the first of them until now.
pub(crate) struct History {
    pub probes: Vec<ProbeRecord>,
    time: Range<u64>,
}

impl History {
    pub fn new(probes: Vec<ProbeRecord>, now: u64) -> Self {
        // The current second counts, so that a probe does at once. The clock may have been set back since the last.
        let end = now.max(probes.last().map_or(0, |probe| probe.at)) + 1;
        Self { time: probes.first().map_or(end, |probe| probe.at)..end, probes }
    }

    pub fn whole(&self) -> Period {
        self.period(self.time.start, self.time.end)
    }

    /// The whole in parts of equal length, for a chart.
    pub fn periods(&self) -> Vec<Period> {
        let length = self.time.end - self.time.start;
        let count = length.min(MOST_PERIODS);
        let border = |number| self.time.start + length * number / count;
        (0..count).map(|number| self.period(border(number), border(number + 1))).collect()
    }

    fn period(&self, from: u64, until: u64) -> Period {
        let mut period = Period { from, until, online_seconds: 0, offline_seconds: 0, latency_ms: None };
        let mut weighted_latency = 0;
        for (index, probe) in self.probes.iter().enumerate() {
            let next = self.probes.get(index + 1).map_or(until, |next| next.at);
            let end = until.min(next).min(probe.at + PROBE_STANDS_FOR);
            let seconds = end.saturating_sub(from.max(probe.at));
            match probe.latency_ms {
                Some(latency) => {
                    period.online_seconds += seconds;
                    weighted_latency += latency * seconds;
                }
                None => period.offline_seconds += seconds,
            }
        }
        Period { latency_ms: weighted_latency.checked_div(period.online_seconds), ..period }
    }
}
