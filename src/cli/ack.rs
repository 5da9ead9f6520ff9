//! `ack`: takes the warnings of ended recoveries off `status`. The records stay.

use anyhow::Context;

use super::node_names;
use super::output::{GOOD, PLAIN, say};
use crate::api::keys;
use crate::client::Connection;
use crate::model::WholeRecord;

/// Take the warnings of ended recoveries off the top of status, once you have read them
#[derive(clap::Args)]
#[command(after_help = "The records stay as they are.\n\nExample:\n  node-recovery ack worker-3")]
pub struct Ack {
    #[arg(value_name = "NODE", required = true, value_parser = node_names::parse, add = node_names::completer())]
    nodes: Vec<String>,
}

impl Ack {
    pub async fn execute(self, connection: &Connection) -> anyhow::Result<()> {
        let cluster = connection.open().await?;
        cluster.policies().await?;
        let mut by_node = Vec::new();
        for node in &self.nodes {
            let records = cluster.records_of(node).await?;
            if records.is_empty() {
                cluster.node(node).await?;
            }
            by_node.push((node, records));
        }
        for (node, records) in by_node {
            let mut read = Vec::new();
            for record in records.iter().filter(|record| record.has_unread_concerns()) {
                let concerns = record.concerns();
                let value = concerns.join(",");
                let annotation = [(keys::ACKNOWLEDGED, Some(&*value))];
                let written = cluster.annotate::<WholeRecord>(&record.name, None, &annotation).await;
                written.with_context(|| format!("cannot change the record {}", record.name))?;
                read.extend(concerns);
            }
            let is_open =
                records.iter().flat_map(|it| &it.content).any(|(_, status)| status.ended_at.is_none());
            match (read.is_empty(), is_open) {
                (false, _) => say(GOOD, &format!("{node}: acknowledged {}.", read.join(", ")))?,
                (true, true) => {
                    say(PLAIN, &format!("{node}: its recovery has not ended, so its warnings stay."))?
                }
                (true, false) => say(PLAIN, &format!("{node}: there is nothing to acknowledge."))?,
            }
        }
        Ok(())
    }
}
