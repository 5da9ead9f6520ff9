//! Finds the name that a typo was meant to be.

/// None of our names is close to this length, and the edit distance of long strings is costly.
const LONGEST_TYPO: usize = 64;

pub fn nearest<'a>(typo: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let near = names.into_iter().filter_map(|name| Some((distance(typo, name)?, name)));
    near.filter(|(distance, name)| *distance <= name.len().div_ceil(4)).min().map(|(_, name)| name)
}

/// A stricter match than `nearest`, for the names that decide whether a document is a policy.
pub fn is_almost(typo: &str, name: &str) -> bool {
    distance(typo, name).is_some_and(|distance| distance <= 3)
}

fn distance(typo: &str, name: &str) -> Option<usize> {
    (typo.len() <= LONGEST_TYPO).then(|| strsim::osa_distance(&typo.to_lowercase(), &name.to_lowercase()))
}
