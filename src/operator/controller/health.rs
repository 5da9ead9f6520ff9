//! Whether the operator could do its job right now, and if not, why.

use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::watch;

use crate::client::Cluster;

const ASK_AGAIN_AFTER: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Health {
    watches: watch::Sender<Option<String>>,
    access: watch::Sender<Option<String>>,
}

impl Default for Health {
    fn default() -> Self {
        let starting = || watch::Sender::new(Some("starting".to_owned()));
        Self { watches: starting(), access: starting() }
    }
}

impl Health {
    /// Why this replica is not ready, if it is not. A standby counts as ready, because it could take over.
    pub fn problem(&self) -> Option<String> {
        self.watches.borrow().clone().or_else(|| self.access.borrow().clone())
    }

    pub(super) fn set_watch_problem(&self, problem: Option<String>) {
        if self.watches.send_replace(problem).is_some() && self.watches.borrow().is_none() {
            tracing::info!("all watches are in sync");
        }
    }

    /// Repeats access reviews until the operator has every permission that a recovery needs.
    pub async fn check_access(&self, cluster: &Cluster) -> Infallible {
        loop {
            // Wait until the watches work. Until then, a failed review would only repeat their error.
            let _ = self.watches.subscribe().wait_for(Option::is_none).await;
            match cluster.missing_permissions().await {
                Ok(missing) if missing.is_empty() => break,
                Ok(missing) => {
                    let problem = format!(
                        "a recovery would fail, as these permissions are missing: {}; \
                         compare the operator's roles with the chart's",
                        missing.join(", ")
                    );
                    if self.access.send_replace(Some(problem.clone())).as_ref() != Some(&problem) {
                        tracing::error!("{problem}");
                    }
                }
                // Some clusters forbid access reviews, which says nothing about the other permissions.
                Err(error) if error.code() == Some(403) => break,
                Err(error) => drop(self.access.send_replace(Some(error.to_string()))),
            }
            tokio::time::sleep(ASK_AGAIN_AFTER).await;
        }
        self.access.send_replace(None);
        std::future::pending().await
    }
}
