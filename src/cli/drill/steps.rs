//! Prints a drill's steps as they end, and keeps how long each took.

use std::io;
use std::time::{Duration, Instant};

use anyhow::ensure;

use crate::api::GoDuration;
use crate::cli::output::{PLAIN, Table, WARN, say, say_after};

const POLL_EVERY: Duration = Duration::from_millis(250);

pub struct Steps {
    began: Instant,
    step_began: Instant,
    timeout: GoDuration,
    done: Vec<(&'static str, Duration)>,
    /// What the present step was last said to wait for.
    wait: String,
    /// Each stateful pod, with its downtime or why it has none.
    pub downtimes: Vec<(String, String)>,
}

impl Steps {
    pub fn new(timeout: GoDuration) -> Self {
        let now = Instant::now();
        Self {
            began: now,
            step_began: now,
            timeout,
            done: Vec::new(),
            wait: String::new(),
            downtimes: Vec::new(),
        }
    }

    pub fn has_done(&self, step: &str) -> bool {
        self.done.iter().any(|(done, _)| *done == step)
    }

    /// Does nothing if the step has ended before.
    pub fn end(&mut self, step: &'static str, news: &str) -> io::Result<()> {
        if self.has_done(step) {
            return Ok(());
        }
        self.done.push((step, self.step_began.elapsed()));
        (self.step_began, self.wait) = (Instant::now(), String::new());
        say_after(PLAIN, &self.clock(), news)
    }

    /// Says what the step waits for, unless it has just said so.
    pub fn waits(&mut self, news: &str) -> io::Result<()> {
        if self.wait == news {
            return Ok(());
        }
        news.clone_into(&mut self.wait);
        say_after(WARN, &self.clock(), news)
    }

    pub async fn pause(&self) -> anyhow::Result<()> {
        ensure!(
            self.step_began.elapsed() < self.timeout.0,
            "the drill has made no progress in {}",
            self.timeout
        );
        tokio::time::sleep(POLL_EVERY).await;
        Ok(())
    }

    pub fn summarise(&self) -> io::Result<()> {
        let mut steps = Table::new(&["STEP", "TOOK"]);
        self.done.iter().for_each(|(step, took)| steps.row(PLAIN, &[step, &seconds(*took)]));
        let mut pods = Table::new(&["POD", "DOWNTIME"]);
        self.downtimes.iter().for_each(|(pod, downtime)| pods.row(PLAIN, &[pod, downtime]));
        for (table, rows) in [(steps, self.done.len()), (pods, self.downtimes.len())] {
            if rows > 0 {
                say(PLAIN, "")?;
                table.say()?;
            }
        }
        say(PLAIN, "")
    }

    fn clock(&self) -> String {
        format!("{:>7}  ", seconds(self.began.elapsed()))
    }
}

pub fn seconds(duration: Duration) -> String {
    format!("{:.1}s", duration.as_secs_f64())
}
