//! Go-style durations, without the forms that are mistakes in a policy: empty, signed or zero.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;
use serde_with::SerializeDisplay;

const SHORTEST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(87_600 * 3600);
const MAX_LENGTH: usize = 32;
const RANGE: [&str; 2] = ["1s", "87600h"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, JsonSchema, SerializeDisplay)]
// Integers pass the type check so that they reach the rule, whose message says what to write.
#[schemars(inline, extend("x-kubernetes-int-or-string" = true, "maxLength" = MAX_LENGTH))]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": format!("type(self) == string && {}", rule(RANGE)), "message": BadDuration.to_string()},
]))]
pub struct GoDuration(#[schemars(with = "Value")] pub Duration);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("must be a duration with a unit, from 1s to 87600h, such as 90s, 2m or 1h30m")]
pub struct BadDuration;

impl GoDuration {
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    /// A measured time in whole seconds, kept within the range that can be read back.
    pub(crate) fn measured(duration: Duration) -> Self {
        Self::seconds((duration.clamp(SHORTEST, LONGEST) + Duration::from_millis(500)).as_secs())
    }

    /// A plain string, because in a list a rule on an int-or-string exceeds the API server's CEL cost limit.
    pub(super) fn schema_in_list(_: &mut SchemaGenerator) -> Schema {
        Self::schema_between(RANGE, &BadDuration.to_string())
    }

    /// Like [`Self::schema_in_list`], for a field with a narrower range.
    pub(super) fn schema_between(range: [&str; 2], message: &str) -> Schema {
        json_schema!({
            "type": "string",
            "maxLength": MAX_LENGTH,
            "x-kubernetes-validations": [{"rule": rule(range), "message": message}],
        })
    }
}

fn rule([shortest, longest]: [&str; 2]) -> String {
    format!(
        "self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') \
         && duration(self) >= duration('{shortest}') && duration(self) <= duration('{longest}')"
    )
}

impl FromStr for GoDuration {
    type Err = BadDuration;

    fn from_str(text: &str) -> Result<Self, BadDuration> {
        let total = Duration::from(text.parse::<kube::core::Duration>().or(Err(BadDuration))?);
        // Go also reads a sign, ns, us, `.5s`, `1.s` and `1m0`, all of which the CRD's rule refuses.
        let is_plain = text.split_inclusive(['h', 'm', 's']).all(|part| {
            let is_digits = |digits: &str| !digits.is_empty() && digits.bytes().all(|it| it.is_ascii_digit());
            part == "s"
                || part.strip_suffix(['h', 'm', 's']).is_some_and(|number| number.split('.').all(is_digits))
        });
        let fits = is_plain && text.len() <= MAX_LENGTH && (SHORTEST..=LONGEST).contains(&total);
        // Round to milliseconds, so that the value reads back unchanged from a checkpoint.
        let millis = (total.as_secs_f64() * 1000.0).round() as u64;
        fits.then_some(Self(Duration::from_millis(millis))).ok_or(BadDuration)
    }
}

impl fmt::Display for GoDuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut left = self.0.as_millis();
        if left == 0 {
            return f.write_str("0s");
        }
        for (unit, millis) in [("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)] {
            if left >= millis {
                write!(f, "{}{unit}", left / millis)?;
                left %= millis;
            }
        }
        Ok(())
    }
}

impl<'de> Deserialize<'de> for GoDuration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Any type is read, so that a bare number gets the same advice as a bad string.
        Value::deserialize(deserializer)?.as_str().unwrap_or_default().parse().map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_go_syntax_and_writes_it_back_compactly() {
        for (text, millis, written) in [
            ("90s", 90_000, "1m30s"),
            ("1h30m", 5_400_000, "1h30m"),
            ("1.5m", 90_000, "1m30s"),
            ("1500ms", 1500, "1s500ms"),
            ("1.0004s", 1000, "1s"),
            ("168h", 604_800_000, "168h"),
        ] {
            let duration: GoDuration = text.parse().unwrap();
            assert_eq!(duration.0, Duration::from_millis(millis));
            assert_eq!(duration.to_string(), written);
        }
    }

    #[test]
    fn refuses_what_would_silently_mean_something_else() {
        let huge = "9".repeat(30) + "h";
        for text in ["", "0s", "-5m", "+5m", "120", "999ms", "1d", "1.s", ".5m", "1.2.3s", "2 m", "é", &huge]
        {
            assert_eq!(text.parse::<GoDuration>(), Err(BadDuration), "{text}");
        }
    }
}
