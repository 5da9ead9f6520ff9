//! The times until all pods serve again, as an SVG bar chart. Each case has a scale of its own.

use crate::race::ALL_SERVING;
use crate::row::{Against, Row, Unit};
use crate::sample::Sample;

const WIDTH: f64 = 720.0;
const BARS_START: f64 = 190.0;
const LONGEST_BAR: f64 = 450.0;
const LINE: f64 = 22.0;
const OURS: &str = "#1f6feb";
const THEIRS: &str = "#afb8c1";

pub fn render(rows: &[Row]) -> String {
    let races: Vec<_> = rows.iter().filter(|row| row.measure == ALL_SERVING).collect();
    let mut y = 30.0;
    let mut body =
        text(16.0, y, r#"font-size="16" font-weight="bold""#, "Seconds until every pod serves again");
    y += LINE;
    body += &text(
        16.0,
        y,
        r##"fill="#57606a""##,
        "Medians, with the least and the most. Each case has its own scale.",
    );
    for race in races.chunk_by(|a, b| a.case == b.case) {
        let baselines = race.iter().filter_map(|row| match &row.against {
            Against::Baseline { name, sample, .. } => Some((*name, sample, THEIRS)),
            _ => None,
        });
        let bars: Vec<_> = [("node-recovery", &race[0].sample, OURS)].into_iter().chain(baselines).collect();
        let scale = LONGEST_BAR / bars.iter().map(|(_, sample, _)| sample.most()).fold(0.0, f64::max);
        y += LINE * 1.5;
        body += &text(16.0, y, r#"font-weight="bold""#, race[0].case);
        for (name, sample, colour) in bars {
            y += LINE;
            body += &text(BARS_START - 8.0, y, r#"text-anchor="end""#, name);
            body += &bar(y, sample, scale, colour);
        }
    }
    let height = y + LINE;
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="100%" height="100%" fill="#fff"/>
{body}</svg>
"##
    )
}

fn bar(y: f64, sample: &Sample, scale: f64, colour: &str) -> String {
    let [least, most] = [sample.least(), sample.most()].map(|value| BARS_START + value * scale);
    let (length, top) = (sample.median() * scale, y - 13.0);
    let shapes = format!(
        r##"<rect x="{BARS_START}" y="{top}" width="{length:.1}" height="16" fill="{colour}"/>
<path d="M{least:.1} {} v8 m0 -4 H{most:.1} m0 -4 v8" fill="none" stroke="#1f2328"/>
"##,
        top + 4.0
    );
    let figure = Unit::Seconds.digits(sample.median()) + Unit::Seconds.symbol();
    shapes + &text(most + 8.0, y, "", &figure)
}

/// The text comes from the benchmark itself and has no markup, so it is not escaped.
fn text(x: f64, y: f64, style: &str, words: &str) -> String {
    format!("<text x=\"{x:.1}\" y=\"{y}\" {style}>{words}</text>\n")
}
