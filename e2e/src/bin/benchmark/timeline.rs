//! An outage under each kind of proof, as an SVG timeline: the wait until the operator may act, and then the move.

use crate::race::{DOWNTIME, TAINTED};
use crate::row::{Against, Row};

const WIDTH: f64 = 760.0;
const LEFT: f64 = 20.0;
const LONGEST_BAR: f64 = 650.0;
const FIRST_BAR: f64 = 118.0;
const BAR_TO_BAR: f64 = 46.0;
const SECONDS_PER_TICK: usize = 30;
const WAITING: &str = "#d4a72c";
const MOVING: &str = "#1f6feb";
const GREY: &str = r##"fill="#57606a""##;

/// Median seconds from the power cut.
#[derive(Debug, PartialEq)]
struct Outage {
    proof: &'static str,
    tainted: f64,
    serving: f64,
    not_ready: f64,
}

pub fn render(rows: &[Row]) -> String {
    let outages = outages(rows);
    let longest = outages.iter().map(|it| it.serving.max(it.not_ready)).fold(1.0, f64::max);
    let x = |seconds: f64| LEFT + seconds / longest * LONGEST_BAR;
    let axis = FIRST_BAR + BAR_TO_BAR * outages.len() as f64 - 16.0;

    let title = "From a power cut until ten databases serve again";
    let mut body = text(LEFT, 30.0, r#"font-size="17" font-weight="bold""#, title);
    body +=
        &(bar(LEFT, LEFT + 14.0, 44.0, WAITING) + &text(LEFT + 20.0, 56.0, "", "until the operator may act"));
    body += &(bar(230.0, 244.0, 44.0, MOVING) + &text(250.0, 56.0, "", "pods and volumes move"));
    if let Some(outage) = outages.first() {
        let at = x(outage.not_ready);
        body += &format!("<path d=\"M{at:.1} 76 V{axis}\" stroke=\"#8c959f\" stroke-dasharray=\"4 4\"/>\n");
        body += &text(at + 6.0, 86.0, GREY, "Kubernetes says NotReady");
    }
    for (index, outage) in outages.iter().enumerate() {
        let top = FIRST_BAR + BAR_TO_BAR * index as f64;
        body += &text(LEFT, top - 6.0, "", &format!("With {}", outage.proof));
        body += &bar(LEFT, x(outage.tainted), top, WAITING);
        body += &bar(x(outage.tainted), x(outage.serving), top, MOVING);
        let figure = format!("{:.1} s", outage.serving);
        body += &text(x(outage.serving) + 6.0, top + 12.0, r#"font-weight="bold""#, &figure);
    }
    body += &format!("<path d=\"M{LEFT} {axis} h{LONGEST_BAR}\" stroke=\"#8c959f\"/>\n");
    for seconds in (0..=longest as usize).step_by(SECONDS_PER_TICK) {
        let at = x(seconds as f64);
        body += &format!("<path d=\"M{at:.1} {axis} v5\" stroke=\"#8c959f\"/>\n");
        body += &text(at, axis + 19.0, &format!(r#"{GREY} text-anchor="middle""#), &format!("{seconds} s"));
    }
    let height = axis + 34.0;
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="100%" height="100%" fill="#fff"/>
{body}</svg>
"##
    )
}

/// The longest comes first.
fn outages(rows: &[Row]) -> Vec<Outage> {
    let outage = |tainted: &Row| {
        let downtime = rows.iter().find(|it| it.case == tainted.case && it.measure == DOWNTIME)?;
        let Against::Baseline { sample: not_ready, .. } = &downtime.against else { return None };
        Some(Outage {
            proof: tainted.case.trim_start_matches("10 pods with "),
            tainted: tainted.sample.median(),
            serving: downtime.sample.median(),
            not_ready: not_ready.median(),
        })
    };
    let mut outages = Vec::from_iter(rows.iter().filter(|row| row.measure == TAINTED).filter_map(outage));
    outages.sort_by(|a, b| b.serving.total_cmp(&a.serving));
    outages
}

fn bar(start: f64, end: f64, top: f64, colour: &str) -> String {
    format!(
        "<rect x=\"{start:.1}\" y=\"{top}\" width=\"{:.1}\" height=\"14\" fill=\"{colour}\"/>\n",
        end - start
    )
}

/// The text comes from the benchmark itself and has no markup, so it is not escaped. Its white edge keeps it
/// legible where it crosses a line.
fn text(x: f64, y: f64, style: &str, words: &str) -> String {
    let edge = r##"stroke="#fff" stroke-width="5" paint-order="stroke""##;
    format!("<text x=\"{x:.1}\" y=\"{y}\" {edge} {style}>{words}</text>\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::row::{Rows, Unit};
    use crate::sample::Sample;

    fn case(name: &'static str, serving: usize) -> Rows {
        let not_ready = Against::beside("NotReady", Sample::count(50));
        Rows::of(name).with(DOWNTIME, Unit::Seconds, Sample::count(serving), not_ready)
    }

    #[test]
    fn the_cases_that_time_their_taint_are_drawn_with_the_longest_first() {
        let tainted = |rows: Rows, at| rows.with(TAINTED, Unit::Seconds, Sample::count(at), Against::Never);
        let cases = [
            tainted(case("10 pods with a gate", 17), 10),
            case("1 pod with a gate", 11),
            tainted(case("10 pods with the timer", 176), 170),
        ];
        let rows = Vec::from_iter(cases.into_iter().flatten());
        let gate = Outage { proof: "a gate", tainted: 10.0, serving: 17.0, not_ready: 50.0 };
        let timer = Outage { proof: "the timer", tainted: 170.0, serving: 176.0, not_ready: 50.0 };
        assert_eq!(outages(&rows), [timer, gate]);
        assert!(render(&rows).contains(">176.0 s<"));
    }
}
