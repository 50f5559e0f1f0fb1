//! Other people's text in a command that a user is to copy.

/// One word for a shell. A character that would not survive copying from a page, or that would steer a terminal, is
/// written as an escape in `$'…'`.
pub fn shell_word(word: &str) -> String {
    let is_printable = earnest_net::printable(word, usize::MAX) == word && !word.contains('\u{a0}');
    if is_printable && let Ok(quoted) = shlex::try_quote(word) {
        return quoted.into_owned();
    }
    format!("$'{}'", word.as_bytes().escape_ascii())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_each_word_back() {
        for word in
            ["", "a b", "it's \"$(id)\" `id` !! \\ *", "é€", "a\r\nb'; id #\\", "\u{1b}[2J\u{202e}1", "1\u{a0}€"]
        {
            let quoted = shell_word(word);
            assert_eq!(earnest_net::printable(&quoted, usize::MAX), quoted);
            let echoed =
                std::process::Command::new("bash").args(["-c", &format!("printf %s {quoted}")]).output().unwrap();
            assert_eq!(echoed.stdout, word.as_bytes(), "{quoted}");
        }
    }
}
