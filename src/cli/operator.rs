//! Whether the operator runs. If it does not, all that it has reported may be out of date.

use std::io::{self, Write};
use std::time::Duration;

use super::output::{BAD, say};
use crate::api::GoDuration;
use crate::client::Cluster;
use crate::cluster::Leader;

/// A standby takes over within half of this.
const DOWN_AFTER: Duration = Duration::from_secs(30);

pub struct Operator {
    pub leader: Option<Leader>,
    /// Says that the operator is down, if that is known.
    pub alarm: Option<String>,
}

impl Operator {
    pub async fn find(cluster: &Cluster) -> Self {
        // Not everyone who may see policies may see Leases.
        let (leader, silent_for) = cluster.leadership().await.unwrap_or_default();
        let alarm = silent_for.filter(|it| *it > DOWN_AFTER).map(GoDuration::measured).map(|silent_for| {
            format!(
                "THE OPERATOR IS DOWN: no replica has renewed its leader Lease for {silent_for}. No node is \
                 recovered or released, and what it last reported may be out of date."
            )
        });
        Self { leader, alarm }
    }

    /// Says so before anything else if the operator is down, and returns whether it is. Output that is
    /// meant for a program is kept clean.
    pub async fn warn_if_down(cluster: &Cluster, is_for_people: bool) -> io::Result<bool> {
        let Some(alarm) = Self::find(cluster).await.alarm else { return Ok(false) };
        if is_for_people {
            say(BAD, &alarm)?
        } else {
            writeln!(io::stderr(), "{alarm}")?
        }
        Ok(true)
    }
}
