//! Making other people's text safe to store and show.

/// The character can move the cursor, or reorder the text around it.
pub(crate) fn is_control(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` on one line, with control characters spelt out, cut to `limit` bytes.
pub(crate) fn one_line(text: &str, limit: usize) -> String {
    let mut line = String::new();
    for character in text.trim().chars().take(limit + 1) {
        match character {
            '\n' | '\t' => line.push(' '),
            '\r' => {}
            control if is_control(control) => line.extend(control.escape_default()),
            plain => line.push(plain),
        }
    }
    if line.len() > limit {
        line.truncate(line.floor_char_boundary(limit.saturating_sub(3)));
        line.push_str("...");
    }
    line
}

/// The end of `text` in at most `limit` bytes, with its lines. Each is as a terminal would leave it after any `\r`.
pub(crate) fn last_lines(text: &str, limit: usize) -> String {
    let mut kept = String::new();
    for line in text.trim().lines() {
        let shown = line.trim_end().rsplit('\r').next().unwrap_or_default();
        for character in shown.chars() {
            match character {
                '\t' => kept.push(' '),
                control if is_control(control) => kept.extend(control.escape_default()),
                plain => kept.push(plain),
            }
        }
        kept.push('\n');
    }
    kept.pop();
    if kept.len() <= limit {
        return kept;
    }
    let end = &kept[kept.ceil_char_boundary(kept.len() - limit.saturating_sub(3))..];
    // A whole first line reads better, unless it costs most of the room.
    let whole = end.find('\n').filter(|at| *at < limit / 2).map_or(end, |at| &end[at..]);
    format!("...{whole}")
}

/// `text` as a label value: at most 63 characters of the allowed set, with alphanumeric ends.
pub(crate) fn label_value(text: &str) -> String {
    let allowed = |c: char| if c.is_ascii_alphanumeric() || "-_.".contains(c) { c } else { '_' };
    let value: String = text.chars().take(63).map(allowed).collect();
    value.trim_matches(|c: char| !c.is_ascii_alphanumeric()).to_owned()
}

/// RFC 1123 defines a DNS label.
pub(crate) fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_dns_word(text)
}

/// Most object names must be DNS subdomains (RFC 1123).
pub(crate) fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_word)
}

fn is_dns_word(text: &str) -> bool {
    !text.is_empty()
        && !text.starts_with('-')
        && !text.ends_with('-')
        && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
}

/// The candidate that `typed` most looks like, unless it looks like none.
pub(crate) fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = one_line(typed, 64).to_lowercase();
    let likeness = |candidate: &str| strsim::jaro_winkler(&typed, &candidate.to_lowercase());
    let scored = candidates.into_iter().map(|candidate| (likeness(candidate), candidate));
    scored.filter(|(likeness, _)| *likeness > 0.7).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}

/// As the API server makes one of a `generateName`.
pub(crate) fn generated_name(prefix: &str, seed: u64) -> String {
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let mut random = fastrand::Rng::with_seed(seed);
    let suffix = std::iter::repeat_with(|| char::from(ALPHABET[random.usize(..ALPHABET.len())]));
    prefix.chars().take(58).chain(suffix.take(5)).collect()
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// "1 pod", "2 pods".
pub(crate) fn counted(count: impl Into<i64>, noun: &str) -> String {
    match count.into() {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_text() {
        assert_eq!(one_line(" out\r\nof \u{1b}[31mmemory\n", 100), "out of \\u{1b}[31mmemory");
    }

    #[test]
    fn a_cut_falls_between_characters() {
        assert_eq!(one_line("ééééé", 8), "éé...");
    }

    #[test]
    fn the_end_of_a_text_keeps_its_lines() {
        let cases = [
            ("a\r\n  b\n", 20, "a\n  b"),
            ("step 1\nstep 2\nstep 3\nError\n", 18, "...\nstep 3\nError"),
            ("10%\r50%\r90%\r\n\u{1b}[31mError", 40, "90%\n\\u{1b}[31mError"),
            ("ééééé!", 9, "...éé!"),
            ("a very long line indeed\n!", 12, "... indeed\n!"),
            ("", 9, ""),
        ];
        for (text, limit, expected) in cases {
            assert_eq!(last_lines(text, limit), expected);
            assert_eq!(last_lines(expected, limit), expected);
        }
    }

    #[test]
    fn a_user_name_becomes_a_label_value() {
        assert_eq!(label_value("system:serviceaccount:a:b@"), "system_serviceaccount_a_b");
        assert_eq!(label_value(&"x".repeat(80)).len(), 63);
    }
}
