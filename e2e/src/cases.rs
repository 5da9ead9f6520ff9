//! Runs the named cases of one scenario side by side, so that they can share a control plane.
//!
//! Every case runs to its end, even if another fails. `LAB_CASE` selects cases by parts of their names, with
//! commas between them, and a part that matches none lists them all. So a case may not wait for anything that
//! another does, and a check after the cases must pass whichever were selected.

use std::any::Any;
use std::env;
use std::panic::AssertUnwindSafe;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use futures::FutureExt;
use futures::future::{LocalBoxFuture, join_all};

/// Selects cases: a comma-separated list of parts of their names.
const FILTER: &str = "LAB_CASE";

/// Makes [`Cases`] from calls of async functions. Each case is named after its function.
#[macro_export]
macro_rules! cases {
    ($($($path:ident)::+ ($($argument:expr),* $(,)?)),+ $(,)?) => {
        $crate::Cases::default()
            $(.case([$(stringify!($path)),+].join("::"), $($path)::+($($argument),*)))+
    };
}

/// Cases that do not depend on one another. None of them starts before [`Cases::run`].
#[must_use]
pub struct Cases<'a, T>(Vec<(String, LocalBoxFuture<'a, Result<T>>)>);

impl<T> Default for Cases<'_, T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'a, T> Cases<'a, T> {
    pub fn case(mut self, name: impl Into<String>, case: impl Future<Output = Result<T>> + 'a) -> Self {
        self.0.push((name.into(), case.boxed_local()));
        self
    }

    /// Runs the cases that `LAB_CASE` selects, or all of them if it is not set.
    ///
    /// Each runs to its end even if another returns an error or panics, and the error names every
    /// one that failed. Otherwise this returns their values in order, with `None` for a case that
    /// was not selected.
    pub async fn run(self) -> Result<Vec<Option<T>>> {
        self.run_matching(&env::var_os(FILTER).unwrap_or_default().to_string_lossy()).await
    }

    async fn run_matching(self, filter: &str) -> Result<Vec<Option<T>>> {
        let parts: Vec<_> = filter.split(',').map(str::trim).filter(|part| !part.is_empty()).collect();
        let names: Vec<_> = self.0.iter().map(|(name, _)| name.as_str()).collect();
        for part in &parts {
            ensure!(
                names.iter().any(|name| name.contains(part)),
                "{FILTER} has {part:?}, which matches no case of this scenario. Its cases are:\n  {}",
                names.join("\n  ")
            );
        }

        let outcomes = join_all(self.0.into_iter().map(async |(name, case)| {
            if parts.is_empty() || parts.iter().any(|part| name.contains(part)) {
                run_one(&name, case).await.map(Some)
            } else {
                println!("case {name} ... not selected by {FILTER}");
                Ok(None)
            }
        }))
        .await;
        let failures: Vec<_> =
            outcomes.iter().filter_map(|it| it.as_ref().err()).map(|error| format!("{error:#}")).collect();
        ensure!(failures.is_empty(), "these cases failed:\n  {}", failures.join("\n  "));
        outcomes.into_iter().collect()
    }
}

async fn run_one<T>(name: &str, case: LocalBoxFuture<'_, Result<T>>) -> Result<T> {
    let start = Instant::now();
    let outcome = AssertUnwindSafe(case)
        .catch_unwind()
        .await
        .unwrap_or_else(|panic| Err(anyhow!("panicked: {}", message_of(&*panic))));
    match &outcome {
        Ok(_) => println!("case {name} ... ok after {:.1?}", start.elapsed()),
        Err(error) => println!("case {name} ... FAILED after {:.1?}: {error:?}", start.elapsed()),
    }
    outcome.map_err(|error| error.context(name.to_owned()))
}

fn message_of(panic: &dyn Any) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::time::Duration;

    use anyhow::{Context, bail};
    use tokio::sync::Barrier;
    use tokio::time::{sleep, timeout};

    use super::*;

    async fn fails() -> Result<()> {
        Err(anyhow!("the cause")).context("the step")
    }

    async fn panics(number: u32) -> Result<()> {
        assert_eq!(number, 0, "the assertion");
        panic!("a literal")
    }

    async fn ends_late(ended: &Cell<bool>) -> Result<()> {
        sleep(Duration::from_millis(20)).await;
        ended.set(true);
        Ok(())
    }

    async fn must_not_run() -> Result<u32> {
        bail!("it ran")
    }

    fn numbers() -> Cases<'static, u32> {
        Cases::default()
            .case("first_odd", async { Ok(1) })
            .case("even", async { Ok(2) })
            .case("second_odd", async { Ok(3) })
    }

    #[tokio::test]
    async fn an_error_or_a_panic_hides_no_other_case() {
        let ended = Cell::new(false);
        let cases = cases![fails(), self::panics(1), ends_late(&ended)].case("literal", panics(0));
        let report = cases.run_matching("").await.unwrap_err().to_string();
        assert!(ended.get() && !report.contains("ends_late"), "{report}");
        for line in [
            "  fails: the step: the cause",
            "  self::panics: panicked: assertion `left == right` failed: the assertion",
            "  literal: panicked: a literal",
        ] {
            assert!(report.lines().any(|it| it == line), "no {line:?} in {report}");
        }
    }

    #[tokio::test]
    async fn cases_run_concurrently() -> Result<()> {
        let both = Barrier::new(2);
        let meet = async || Ok(both.wait().await);
        timeout(Duration::from_secs(10), cases![meet(), meet()].run_matching("")).await?.map(drop)
    }

    #[tokio::test]
    async fn the_filter_selects_by_parts_of_names() -> Result<()> {
        assert_eq!(numbers().run_matching("").await?, [Some(1), Some(2), Some(3)]);
        assert_eq!(numbers().run_matching("odd").await?, [Some(1), None, Some(3)]);
        assert_eq!(numbers().run_matching("second, even,").await?, [None, Some(2), Some(3)]);
        let with_another = numbers().case("another", must_not_run());
        assert_eq!(with_another.run_matching("even").await?, [None, Some(2), None, None]);
        Ok(())
    }

    #[tokio::test]
    async fn a_filter_with_a_part_that_matches_nothing_fails_and_lists_the_cases() {
        for filter in ["prime", "even,prime"] {
            let report = numbers().run_matching(filter).await.unwrap_err().to_string();
            assert!(report.contains(r#""prime""#), "{report}");
            assert!(report.ends_with("\n  first_odd\n  even\n  second_odd"), "{report}");
        }
    }
}
