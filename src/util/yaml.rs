//! YAML as kubectl reads it.

use serde_json::Value;

/// Every non-empty document of `text`. Going through JSON values is kubectl's own route, so `0644` is octal and `yes`
/// is true. An error names the line.
pub(crate) fn documents(text: &str) -> anyhow::Result<Vec<Value>> {
    let options = serde_saphyr::options! { legacy_octal_numbers: true, with_snippet: false };
    let documents: Vec<Value> = serde_saphyr::from_str_multiple_with_options(text, options).map_err(|error| {
        // What follows these words is the parser's debug text.
        anyhow::anyhow!(
            "{}",
            error
                .render_with_formatter(&serde_saphyr::UserMessageFormatter)
                .split(": limits breached")
                .next()
                .unwrap_or_default()
        )
    })?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_file_saved_on_windows_reads_like_a_clean_one() {
        let text = "\u{feff}# note\r\n---\r\n---\r\nmode: 0644\r\ntty: yes\r\nrun: |\r\n  a\r\n  b\r\n";
        assert_eq!(documents(text).unwrap(), [json!({"mode": 420, "tty": true, "run": "a\nb\n"})]);
    }

    #[test]
    fn aliases_that_multiply_are_refused_in_plain_words() {
        let doubling: String =
            (0..30).map(|level| format!("k{level}: &a{} [*a{level}, *a{level}]\n", level + 1)).collect();
        let error = documents(&format!("start: &a0 1\n{doubling}")).unwrap_err().to_string();
        assert_eq!(error, "YAML document too large or too complex");
    }

    #[test]
    fn a_duplicate_key_gets_its_line() {
        let error = documents("a: 1\nb: 2\na: 3\n").unwrap_err().to_string();
        assert!(error.contains("line 3"), "{error}");
    }
}
