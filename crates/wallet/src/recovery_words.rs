//! Reads recovery words as people copy them. One wrong order in 16 passes the checksum and opens another, empty
//! wallet, so numbers are obeyed, and a text whose numbers leave the order in doubt is refused.

use std::borrow::Cow;

use bip39::{Language, Mnemonic};

const WORD_COUNTS: [usize; 5] = [12, 15, 18, 21, 24];
/// No two words of the list share their first four letters, and steel backups hold no more than those.
const SHORTEST_ABBREVIATION: usize = 4;

/// What is wrong with a text. None of these quotes a word, or a number that is not a place in the phrase.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum WordsError {
    #[error("there are {0}, and there should be 12, 15, 18, 21 or 24")]
    WordCount(usize),
    #[error("word {0} is not in the English BIP-39 list")]
    UnknownWord(usize),
    #[error("the number {0} comes twice. Give each word its own number, or type the words in order with none")]
    RepeatedNumber(usize),
    #[error("no word has the number {0}. Give each word its own number, or type the words in order with none")]
    MissingNumber(usize),
    #[error("it is not clear which number belongs to which word. Type the words in order, with no numbers")]
    UnclearNumbers,
    #[error("one of them is wrong or out of order. If they were copied from columns, type them with their numbers")]
    Checksum,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Piece<'a> {
    Number(usize),
    Word(&'a str),
}

pub fn read(text: &str) -> Result<Mnemonic, WordsError> {
    // This turns circled and full-width digits into plain ones, and a PDF's ligatures into their letters.
    let mut text = Cow::Borrowed(text);
    Mnemonic::normalize_utf8_cow(&mut text);
    let text = text.to_lowercase();

    let pieces = without_labels(pieces(&text));
    let mut words = Vec::new();
    for (place, written) in (1..).zip(in_order(&pieces)?) {
        words.push(listed_word(written).ok_or(WordsError::UnknownWord(place))?);
    }
    Mnemonic::parse_in(Language::English, words.join(" ")).map_err(|_| WordsError::Checksum)
}

/// The runs of letters and of digits. All else only separates them.
fn pieces(text: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    let mut rest = text;
    while let Some(start) = rest.find(char::is_alphanumeric) {
        rest = &rest[start..];
        let is_number = rest.starts_with(char::is_numeric);
        let ends_the_run = |next: char| !next.is_alphanumeric() || next.is_numeric() != is_number;
        let (run, after) = rest.split_at(rest.find(ends_the_run).unwrap_or(rest.len()));
        // A number that cannot be read is no word's place.
        pieces.push(if is_number { Piece::Number(run.parse().unwrap_or(usize::MAX)) } else { Piece::Word(run) });
        rest = after;
    }
    pieces
}

/// Drops the label of `Word 1: legal`. `word` is itself in the list, so it is a label only if every entry has it.
fn without_labels(pieces: Vec<Piece<'_>>) -> Vec<Piece<'_>> {
    let is_labelled = |entry: &[Piece]| matches!(entry, [Piece::Word("word"), Piece::Number(_), Piece::Word(_)]);
    if !pieces.chunks(3).all(is_labelled) {
        return pieces;
    }
    pieces.chunks(3).flat_map(|entry| &entry[1..]).copied().collect()
}

fn in_order<'a>(pieces: &[Piece<'a>]) -> Result<Vec<&'a str>, WordsError> {
    let mut words = Vec::new();
    let mut numbers = Vec::new();
    // True of a text with no numbers, and of one that numbers only the first word of each line.
    let mut is_in_reading_order = true;
    for piece in pieces {
        match *piece {
            Piece::Word(word) => words.push(word),
            Piece::Number(number) => {
                is_in_reading_order &= number == words.len() + 1;
                numbers.push(number);
            }
        }
    }
    if !WORD_COUNTS.contains(&words.len()) {
        return Err(WordsError::WordCount(words.len()));
    }
    let is_repeated = |place: &usize| numbers.iter().filter(|number| *number == place).count() > 1;
    if let Some(place) = (1..=words.len()).find(is_repeated) {
        return Err(WordsError::RepeatedNumber(place));
    }
    if is_in_reading_order && numbers.iter().all(|number| *number <= words.len()) {
        return Ok(words);
    }

    let first = if numbers.contains(&0) { 0 } else { 1 };
    let mut ordered = Vec::new();
    for number in first..first + words.len() {
        let at = numbers.iter().position(|written| *written == number).ok_or(WordsError::MissingNumber(number))?;
        ordered.push(*words.get(at).ok_or(WordsError::UnclearNumbers)?);
    }
    if !numbers_pair_with_words(pieces) {
        return Err(WordsError::UnclearNumbers);
    }
    Ok(ordered)
}

/// Whether each run of numbers stands next to a run of as many words, always on the same side. Then the nth number
/// belongs to the nth word, be it written before its word, after it, or in a row above it.
fn numbers_pair_with_words(pieces: &[Piece]) -> bool {
    let is_number = |piece: &Piece| matches!(piece, Piece::Number(_));
    let runs: Vec<_> = pieces.chunk_by(|one, next| is_number(one) == is_number(next)).collect();
    runs.chunks(2).all(|pair| matches!(pair, [first, second] if first.len() == second.len()))
}

/// The word of the list that this is, or is the beginning of.
fn listed_word(written: &str) -> Option<&'static str> {
    // The list is sorted, so `act` comes before `action`.
    let first = *Language::English.words_by_prefix(written).first()?;
    (first == written || written.len() >= SHORTEST_ABBREVIATION).then_some(first)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PHRASE: &str = "legal winner thank year wave sausage worth useful legal winner thank yellow";

    /// The places from 1 to `count`, in the order in which the rows of that many columns give them.
    fn by_rows(count: usize, columns: usize) -> Vec<usize> {
        let rows = count.div_ceil(columns);
        (1..=rows).flat_map(|row| (row..=count).step_by(rows)).collect()
    }

    fn laid_out(phrase: &str, columns: usize, entry: fn(usize, &str) -> String) -> String {
        let words: Vec<_> = phrase.split(' ').collect();
        by_rows(words.len(), columns).into_iter().map(|place| entry(place, words[place - 1])).collect()
    }

    fn phrase_in(text: &str) -> Result<String, WordsError> {
        read(text).map(|mnemonic| mnemonic.to_string())
    }

    #[test]
    fn numbers_decide_the_order_in_every_layout() {
        let entries: [fn(usize, &str) -> String; 8] = [
            |place, word| format!("{place}. {word}  "),
            |place, word| format!("{place:02}{}", word.to_uppercase()),
            |place, word| format!("#{place}\r\n{word}\r\n"),
            |place, word| format!("{word} ({place}), "),
            |place, word| format!("Word {place}: {word}\n"),
            |place, word| format!("{}\t{word}\t", place - 1),
            |place, word| format!("| {place} | {word:.4} "),
            |place, word| format!("{place}){word}\u{a0}"),
        ];
        for seed in 0..20 {
            let phrase = Mnemonic::from_entropy(&vec![seed * 11; 16 + 4 * usize::from(seed % 5)]).unwrap().to_string();
            for (columns, entry) in (1..=4).flat_map(|columns| entries.map(|entry| (columns, entry))) {
                let text = laid_out(&phrase, columns, entry);
                assert_eq!(phrase_in(&text), Ok(phrase.clone()), "{text}");
            }
        }
        for text in [
            "1 5 9\nlegal wave legal\n2 6 10\nwinner sausage winner\n3 7 11\nthank worth thank\n4 8 12\nyear useful yellow",
            "1. legal winner thank year\n5. wave sausage worth useful\n9. legal winner thank yellow",
            "①legal ⑦worth ②winner ⑧useful ③thank ⑨legal ④year ⑩winner ⑤wave ⑪thank ⑥sausage ⑫yellow",
            "LEGA WINN THAN YEAR WAVE SAUS WORT USEF LEGA WINN THAN YELL",
        ] {
            assert_eq!(phrase_in(text).as_deref(), Ok(PHRASE), "{text}");
        }
    }

    #[test]
    fn columns_whose_rows_also_pass_the_checksum_give_the_right_phrase() {
        let phrases = (0..=255).map(|byte| Mnemonic::from_entropy(&[byte; 16]).unwrap().to_string());
        let has_a_twin = |phrase: &String| {
            phrase_in(&laid_out(phrase, 2, |_, word| format!("{word} "))).is_ok_and(|twin| twin != *phrase)
        };
        let treacherous: Vec<_> = phrases.filter(has_a_twin).collect();
        assert!(!treacherous.is_empty());
        for phrase in treacherous {
            assert_eq!(phrase_in(&laid_out(&phrase, 2, |place, word| format!("{place}. {word} "))), Ok(phrase));
        }
    }

    #[test]
    fn numbers_that_leave_the_order_in_doubt_are_refused() {
        let columns = laid_out(PHRASE, 2, |place, word| format!("{place}. {word} "));
        for (text, problem) in [
            (columns.replace("8.", "3."), WordsError::RepeatedNumber(3)),
            (columns.replace("8.", ""), WordsError::MissingNumber(8)),
            (columns.replace("8.", "1920."), WordsError::MissingNumber(8)),
            (columns.replace("1. legal 7.", "legal 1. 7."), WordsError::UnclearNumbers),
            (format!("2027 {columns}"), WordsError::UnclearNumbers),
            (columns.replace("8. useful", ""), WordsError::WordCount(11)),
            (columns.replace("worth", "wor"), WordsError::UnknownWord(7)),
            (columns.replace("worth", "worthy"), WordsError::UnknownWord(7)),
            (
                "1. legal wave legal\n2. winner sausage winner\n3. thank worth thank\n4. year useful yellow".into(),
                WordsError::MissingNumber(5),
            ),
        ] {
            assert_eq!(phrase_in(&text), Err(problem), "{text}");
        }
    }

    #[test]
    fn every_word_is_known_by_its_first_four_letters() {
        for word in Language::English.word_list() {
            assert_eq!([listed_word(word), listed_word(&format!("{word:.4}"))], [Some(*word); 2]);
        }
    }
}
