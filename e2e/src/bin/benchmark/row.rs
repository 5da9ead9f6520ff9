//! A measurement, what it is compared with, and whether it meets its target.

use serde_json::{Value, json};

use crate::sample::Sample;

pub struct Row {
    /// The cluster and the event.
    pub case: &'static str,
    pub measure: &'static str,
    pub unit: Unit,
    pub sample: Sample,
    pub against: Against,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Seconds,
    Milliseconds,
    Mebibytes,
    PercentOfACore,
    Count,
}

pub enum Against {
    /// Another measure of the same run. The ratio is that of the medians.
    Baseline { name: &'static str, sample: Sample, at_most: Option<f64> },
    /// A limit that the median must not exceed.
    Limit(f64),
    /// It must not happen in any round.
    Never,
}

/// The rows of one case.
pub struct Rows {
    case: &'static str,
    rows: Vec<Row>,
}

impl Rows {
    pub fn of(case: &'static str) -> Self {
        Self { case, rows: Vec::new() }
    }

    pub fn with(mut self, measure: &'static str, unit: Unit, sample: Sample, against: Against) -> Self {
        self.rows.push(Row { case: self.case, measure, unit, sample, against });
        self
    }
}

impl IntoIterator for Rows {
    type Item = Row;
    type IntoIter = std::vec::IntoIter<Row>;

    fn into_iter(self) -> Self::IntoIter {
        self.rows.into_iter()
    }
}

impl Against {
    pub fn within(times: f64, name: &'static str, sample: Sample) -> Self {
        Self::Baseline { name, sample, at_most: Some(times) }
    }

    /// A comparison with no target.
    pub fn beside(name: &'static str, sample: Sample) -> Self {
        Self::Baseline { name, sample, at_most: None }
    }
}

impl Row {
    pub fn ratio(&self) -> Option<f64> {
        match &self.against {
            Against::Baseline { sample, .. } => Some(self.sample.median() / sample.median()),
            Against::Limit(limit) => Some(self.sample.median() / limit),
            Against::Never => None,
        }
    }

    /// The greatest ratio that meets the target.
    pub fn target(&self) -> Option<f64> {
        match self.against {
            Against::Baseline { at_most, .. } => at_most,
            Against::Limit(_) => Some(1.0),
            Against::Never => None,
        }
    }

    /// `None` for a row with no target.
    pub fn holds(&self) -> Option<bool> {
        match self.against {
            Against::Never => Some(self.sample.most() == 0.0),
            _ => Some(self.ratio()? <= self.target()?),
        }
    }

    pub fn is_missed(&self) -> bool {
        self.holds() == Some(false)
    }

    pub fn to_json(&self) -> Value {
        let against = match &self.against {
            Against::Baseline { name, sample, .. } => json!({"baseline": name, "sample": sample.to_json()}),
            Against::Limit(limit) => json!({"limit": limit}),
            Against::Never => json!({"limit": 0}),
        };
        json!({
            "case": self.case,
            "measure": self.measure,
            "unit": self.unit.symbol().trim(),
            "sample": self.sample.to_json(),
            "against": against,
            "ratio": self.ratio(),
            "target": self.target(),
            "holds": self.holds(),
        })
    }
}

impl Unit {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Seconds => " s",
            Self::Milliseconds => " ms",
            Self::Mebibytes => " MiB",
            Self::PercentOfACore => "%",
            Self::Count => "",
        }
    }

    pub fn digits(self, value: f64) -> String {
        let decimals = match self {
            Self::Count | Self::Milliseconds => 0,
            Self::Seconds | Self::PercentOfACore if value < 10.0 => 2,
            _ => 1,
        };
        format!("{value:.decimals$}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holds(rounds: &[f64], against: Against) -> Option<bool> {
        let sample = Sample::of(rounds, |value| *value);
        Row { case: "", measure: "", unit: Unit::Count, sample, against }.holds()
    }

    #[test]
    fn a_median_meets_a_target_but_harm_in_one_round_is_a_miss() {
        let floor = || Sample::count(10);
        assert_eq!(holds(&[11.0, 50.0, 9.0], Against::within(1.15, "floor", floor())), Some(true));
        assert_eq!(holds(&[12.0, 50.0, 9.0], Against::within(1.15, "floor", floor())), Some(false));
        assert_eq!(holds(&[50.0], Against::beside("floor", floor())), None);
        assert_eq!(holds(&[15.1], Against::Limit(15.0)), Some(false));
        assert_eq!(holds(&[0.0, 0.0, 0.0], Against::Never), Some(true));
        assert_eq!(holds(&[0.0, 1.0, 0.0], Against::Never), Some(false));
    }
}
