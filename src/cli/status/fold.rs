//! Fits sections onto one screen, by leaving out the last items of the least important ones.

use crate::cli::output::{Line, PLAIN, WIDTH};

/// With the prompt below, that is a terminal of 24 lines.
const HEIGHT: usize = 23;

#[derive(Default)]
pub struct Section {
    pub heading: Vec<Line>,
    pub items: Vec<Vec<Line>>,
    /// How many items the section keeps until every other section is down to that number too.
    pub share: usize,
}

/// The sections come in the order of their importance. Empty ones are dropped.
pub fn unfolded(sections: &[Section]) -> Vec<Line> {
    lay_out(sections, &Vec::from_iter(sections.iter().map(|it| it.items.len())))
}

pub fn folded(sections: &[Section]) -> Vec<Line> {
    let mut shown = Vec::from_iter(sections.iter().map(|it| it.items.len().min(HEIGHT)));
    while lay_out(sections, &shown).len() > HEIGHT {
        let last_above = |least: &dyn Fn(&Section) -> usize| {
            (0..shown.len()).rfind(|it| shown[*it] > least(&sections[*it]))
        };
        let Some(index) =
            last_above(&|it| it.share).or(last_above(&|it| it.share.min(1))).or(last_above(&|_| 0))
        else {
            break;
        };
        shown[index] -= 1;
    }
    lay_out(sections, &shown).into_iter().map(clipped).collect()
}

/// Keeps the first lines of an item, and shows that there were more.
pub fn at_most(most: usize, mut lines: Vec<Line>) -> Vec<Line> {
    let was_longer = lines.len() > most;
    lines.truncate(most);
    if was_longer && let Some(last) = lines.last_mut() {
        last.text = format!("{}…", last.text.trim_end());
    }
    lines
}

fn lay_out(sections: &[Section], shown: &[usize]) -> Vec<Line> {
    let visible = sections.iter().zip(shown).filter(|(_, shown)| **shown > 0).map(|(section, &shown)| {
        // One more line is no longer than the line that would stand for it.
        let shown =
            if matches!(&section.items[shown..], [last] if last.len() == 1) { shown + 1 } else { shown };
        let more = section.items.len() - shown;
        let more =
            (more > 0).then(|| Line { style: PLAIN, text: format!("and {more} more, which --all shows") });
        let items = section.items[..shown].iter().flatten();
        Vec::from_iter(section.heading.iter().chain(items).cloned().chain(more))
    });
    Vec::from_iter(visible).join(&Line::default())
}

fn clipped(line: Line) -> Line {
    match line.text.trim_end().chars().count() {
        ..=WIDTH => line,
        _ => Line { text: line.text.chars().take(WIDTH - 1).chain(['…']).collect(), ..line },
    }
}
