//! The value of a policy's `paused` annotation: a reason, and perhaps an end.

use std::fmt;

use super::Time;

/// The end shares the annotation with the reason, so that it cannot outlive its pause and cut a later one
/// short.
#[derive(Clone, Debug, PartialEq)]
pub struct Pause {
    pub reason: String,
    pub until: Option<Time>,
}

impl From<&str> for Pause {
    fn from(annotation: &str) -> Self {
        let timed = annotation.strip_suffix(')').and_then(|rest| rest.rsplit_once(" (until "));
        match timed.and_then(|(reason, until)| Some((reason, until.parse().ok()?))) {
            Some((reason, until)) => Self { reason: reason.to_owned(), until: Some(Time(until)) },
            None => Self { reason: annotation.to_owned(), until: None },
        }
    }
}

impl fmt::Display for Pause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.until {
            Some(until) => write!(f, "{} (until {})", self.reason, until.0),
            // The full stop keeps a reason that looks like an end from being read as one.
            None if Self::from(&*self.reason).until.is_some() => write!(f, "{}.", self.reason),
            None => f.write_str(&self.reason),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_end_that_was_asked_for_is_read_back() {
        let end = Time("2026-01-02T03:04:05Z".parse().unwrap());
        for reason in ["firmware", "see (until further notice)", "copied (until 2020-01-01T00:00:00Z)"] {
            for until in [None, Some(end)] {
                let read = Pause::from(&*Pause { reason: reason.to_owned(), until }.to_string());
                assert!(read.until == until && read.reason.starts_with(reason), "{read:?}");
            }
        }
    }
}
