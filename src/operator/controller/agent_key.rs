//! Makes the key with which the watchdog's messages are authenticated.

use std::convert::Infallible;
use std::time::Duration;

use crate::client::NamespacedClient;
use crate::logging::LastMessage;
use crate::self_fencing::Key;

/// The chart's Secret is empty again after it has been deleted and restored.
const CHECK_EVERY: Duration = Duration::from_secs(15);

/// Any replica may make the key, because only one write can succeed.
pub async fn keep_agent_key(client: NamespacedClient) -> Infallible {
    let mut last_error = LastMessage::default();
    loop {
        match fill(&client).await {
            Err(error) if last_error.is_new(&error) => tracing::warn!(
                error = error.to_string(),
                "cannot make the agents' key in the Secret {}",
                Key::SECRET
            ),
            Err(_) => {}
            Ok(()) => last_error = LastMessage::default(),
        }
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
