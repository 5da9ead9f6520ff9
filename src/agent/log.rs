//! The agent's log, written by a thread of its own because a full disk or pipe blocks a write.

use std::{
    io,
    sync::mpsc::{SyncSender, sync_channel},
    thread,
};

const MOST_LINES_WAITING: usize = 256;

#[derive(Clone)]
pub struct Log(SyncSender<Line>);

enum Line {
    Info(String),
    Warning(String),
}

impl Log {
    pub fn start() -> io::Result<Self> {
        let (sender, lines) = sync_channel(MOST_LINES_WAITING);
        thread::Builder::new().name("log".into()).spawn(move || {
            lines.into_iter().for_each(|line| match line {
                Line::Info(text) => tracing::info!("{text}"),
                Line::Warning(text) => tracing::warn!("{text}"),
            })
        })?;
        Ok(Self(sender))
    }

    /// A line for which there is no room is dropped.
    pub fn info(&self, text: impl Into<String>) {
        let _ = self.0.try_send(Line::Info(text.into()));
    }

    pub fn warn(&self, text: impl Into<String>) {
        let _ = self.0.try_send(Line::Warning(text.into()));
    }
}
