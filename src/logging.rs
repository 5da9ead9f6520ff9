//! The log of the commands that run as services.

use std::io::{self, IsTerminal};

use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::fmt::MakeWriter;

#[derive(clap::Args)]
pub struct Logging {
    /// How to write the log. RUST_LOG sets its level
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl Logging {
    pub fn start(&self, writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static) {
        let mut filter =
            EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).from_env_lossy();
        // kube logs each failed request again, and at its most verbose it logs bodies. The watchdog's crate
        // logs each feed.
        for silenced in
            ["kube_client=off", "kube_runtime=off", "watchdog_device=off"].into_iter().flat_map(str::parse)
        {
            filter = filter.add_directive(silenced);
        }
        let log = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(writer);
        match self.log_format {
            LogFormat::Text => log.with_ansi(io::stderr().is_terminal()).init(),
            LogFormat::Json => log.json().flatten_event(true).init(),
        }
    }
}

/// Keeps a message that repeats from flooding the log.
#[derive(Default)]
pub struct LastMessage(Option<String>);

impl LastMessage {
    /// Notes the message, and returns whether it differs from the one before.
    pub fn is_new(&mut self, message: impl ToString) -> bool {
        self.0.replace(message.to_string()) != self.0
    }
}
