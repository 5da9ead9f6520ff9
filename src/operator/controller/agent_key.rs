//! Makes the key with which the watchdog's messages are authenticated.

use std::{convert::Infallible, time::Duration};

use crate::{client::NamespacedClient, self_fencing::Key};

/// The chart's Secret is empty again after it has been deleted and restored.
const CHECK_EVERY: Duration = Duration::from_secs(15);

/// Any replica may do it, because only one write can succeed.
pub async fn keep_agent_key(client: NamespacedClient) -> Infallible {
    let mut last_error = None;
    loop {
        let error = fill(&client).await.err().map(|error| error.to_string());
        if let Some(error) = error.as_ref().filter(|_| error != last_error) {
            tracing::warn!(error, "cannot make the agents' key in the Secret {}", Key::SECRET);
        }
        last_error = error;
        tokio::time::sleep(CHECK_EVERY).await;
    }
}

async fn fill(client: &NamespacedClient) -> anyhow::Result<()> {
    let mut key = [0; Key::LENGTH];
    getrandom::fill(&mut key)?;
    if client.fill_agent_key(&key).await? {
        tracing::info!("made the agents' key");
    }
    Ok(())
}
