//! What a watch delivers.

#[derive(Clone, Debug)]
pub enum Change<T> {
    /// A full list. What happened between it and the previous event is unknown.
    Listed(Vec<T>),
    Applied(T),
    Deleted(T),
    Lost(Loss),
}

/// Why a watch has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    /// The planner no longer wants the watch.
    Stopped,
    /// The watch worked until just now.
    Broken,
    /// The watch may have been dead for many seconds before that was noticed.
    TimedOut,
}

impl<T> Change<T> {
    pub fn is_loss(&self) -> bool {
        matches!(self, Self::Lost(_))
    }
}
