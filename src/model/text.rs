//! Text from a cluster or a file, made fit for one line of a message.

/// Escapes whatever could move a terminal's cursor, forge a line or reorder one.
pub fn printable(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if is_printable(c) {
            line.push(c);
        } else {
            line.extend(c.escape_default());
        }
    }
    line
}

pub fn is_printable(c: char) -> bool {
    !c.is_control() && !matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `1 pod`, `2 pods`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// The one of `known` that `typed` is most likely a slip for.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let distance = |word: &str| strsim::osa_distance(&typed, &word.to_lowercase());
    let alike = |word: &&str| word.len().abs_diff(typed.len()) * 3 <= word.len();
    let best = known
        .into_iter()
        .filter(alike)
        .min_by_key(|word| distance(word));
    best.filter(|word| distance(word) * 3 <= word.len())
}

/// The end of a message about a word that isn't among `known`. Empty if none is near.
pub fn suggest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let near = nearest(typed, known).map(|near| format!("; did you mean {near}?"));
    near.unwrap_or_default()
}

/// `a, b, c and 7 more`. One more is named, since that takes no more room.
pub fn few(names: &[impl AsRef<str>], shown: usize) -> String {
    let shown = shown + usize::from(names.len() == shown + 1);
    let first: Vec<&str> = names.iter().take(shown).map(AsRef::as_ref).collect();
    match names.len() - first.len() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}
