//! Waiting on conditions. Each takes a sentence that says what should be true.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tokio::time::{Instant, sleep};

/// This is generous because it only costs time when a test fails. It is below the default toleration
/// of five minutes, so no wait can succeed because Kubernetes evicted a pod by itself.
const TIMEOUT: Duration = Duration::from_secs(150);
const POLL: Duration = Duration::from_millis(50);

pub async fn until(what: &str, mut condition: impl FnMut() -> bool) -> Result<()> {
    wait_for(what, || condition().then_some(())).await
}

pub async fn wait_for<T>(what: &str, mut find: impl FnMut() -> Option<T>) -> Result<T> {
    poll(what, async || Ok(find())).await
}

/// Waits on a condition that takes I/O to check. An error ends the wait.
pub async fn poll<T>(what: &str, mut find: impl AsyncFnMut() -> Result<Option<T>>) -> Result<T> {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        match tokio::time::timeout_at(deadline, find()).await {
            Ok(Ok(Some(found))) => return Ok(found),
            Ok(Err(error)) => return Err(error.context(format!("while waiting until {what}"))),
            Ok(Ok(None)) if Instant::now() < deadline => sleep(POLL).await,
            _ => bail!("gave up after {TIMEOUT:?} of waiting until {what}"),
        }
    }
}

/// Checks that a condition stays true. Use it to show that something does not happen.
pub async fn throughout(span: Duration, what: &str, mut condition: impl FnMut() -> bool) -> Result<()> {
    let start = Instant::now();
    while start.elapsed() < span {
        ensure!(condition(), "after {:.1?} it is no longer true that {what}", start.elapsed());
        sleep(POLL).await;
    }
    Ok(())
}
