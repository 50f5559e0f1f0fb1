//! Collects what a server sends, for a client that has to know when to stop reading.

use super::MAX_ANSWER;
use super::framing::{Closing, Framing, Progress};
use crate::fetch::Redirection;
use crate::{Failure, Target};

/// The exact bytes with which a server answered one request.
#[derive(Clone, PartialEq, Eq, derive_more::Debug)]
#[debug("Answer({} bytes, {closing:?})", bytes.len())]
pub struct Answer {
    pub bytes: Vec<u8>,
    pub closing: Closing,
}

/// An answer that is arriving. Reading it costs time in proportion to its size, however it is cut up.
#[derive(Default)]
pub struct AnswerReader {
    received: Vec<u8>,
    framing: Framing,
    /// Until the head has come: the request, if a redirect from it is to be followed.
    followed_from: Option<Target>,
}

impl AnswerReader {
    /// A reader that is done at the head of a redirect, whose body may be broken or may never end.
    pub(crate) fn following_redirects_from(target: Target) -> Self {
        Self { followed_from: Some(target), ..Self::default() }
    }

    /// Takes the next bytes. It fails as soon as no further bytes could make an answer of them.
    ///
    /// Bytes after the answer's end are dropped, as curl drops them: whether they are seen at all depends on timing.
    pub fn push(&mut self, bytes: &[u8]) -> Result<Progress, Failure> {
        self.received.extend_from_slice(bytes);
        let progress = self.framing.advance(&self.received);
        if progress != Ok(Progress::Whole) && self.has_just_read_a_redirect() {
            return Ok(Progress::Whole);
        }
        let progress = progress?;
        if progress == Progress::Whole {
            self.received.truncate(self.framing.end());
        }
        if self.received.len() > MAX_ANSWER {
            return Err(Failure::ResponseTooLarge);
        }
        Ok(progress)
    }

    fn has_just_read_a_redirect(&mut self) -> bool {
        if self.followed_from.is_none() {
            return false;
        }
        let Ok(head) = self.framing.head(&self.received) else { return false };
        self.followed_from.take().is_some_and(|target| matches!(Redirection::of(&target, &head), Ok(Some(_))))
    }

    /// Ends the reading, because the answer is whole or because the connection has ended.
    /// [`Navigation::advance`](crate::fetch::Navigation::advance) says whether what came is enough.
    pub fn finish(self, closing: Closing) -> Answer {
        Answer { bytes: self.received, closing }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_that_is_followed_is_whole_at_its_head() {
        let target = Target::get("https://shop.test/".parse().unwrap()).unwrap();
        for (rest, as_an_answer) in [("||", Ok(Progress::Partial)), ("|Transfer-Encoding: chunked||x|", Err(()))] {
            let bytes = |status| format!("HTTP/1.1 {status} X|Location: /new{rest}").replace('|', "\r\n");
            let read = |mut reader: AnswerReader, status| reader.push(bytes(status).as_bytes()).map_err(drop);
            assert_eq!(read(AnswerReader::following_redirects_from(target.clone()), 302), Ok(Progress::Whole));
            assert_eq!(read(AnswerReader::following_redirects_from(target.clone()), 200), as_an_answer);
            assert_eq!(read(AnswerReader::default(), 302), as_an_answer);
        }
    }

    #[test]
    fn an_answer_is_whole_at_its_last_byte_and_what_follows_is_dropped() {
        for answer in [
            "HTTP/1.1 200 OK|Content-Length: 5||12.50",
            "HTTP/1.1 200 OK\nA: b\n c\nContent-Length: 0\n\n",
            "|HTTP/1.1 100 Continue|||HTTP/1.1 304 Not Modified|Content-Length: 9||",
            "HTTP/1.1 200 OK|Transfer-Encoding: chunked||2|\n\n|3;a=b|.50|0|Checked: yes||",
        ] {
            let answer = answer.replace('|', "\r\n").into_bytes();
            let mut reader = AnswerReader::default();
            let last = answer.iter().position(|byte| reader.push(&[*byte]) != Ok(Progress::Partial));
            assert_eq!(last, Some(answer.len() - 1));

            let mut reader = AnswerReader::default();
            assert_eq!(reader.push(&[&answer[..], b"\r\nmore"].concat()), Ok(Progress::Whole));
            assert_eq!(reader.finish(Closing::Unproven).bytes, answer);
        }
    }

    /// A reader that started over at each byte would take hours.
    #[test]
    fn long_parts_can_arrive_byte_by_byte() {
        let long = "a".repeat(200_000);
        let chunks = "1|a|".repeat(50_000);
        let answer = format!("HTTP/1.1 200 OK|A: {long}|Transfer-Encoding: chunked||{chunks}0;{long}|B: {long}||");
        let answer = answer.replace('|', "\r\n").into_bytes();
        let mut reader = AnswerReader::default();
        let last = answer.chunks(1).map(|byte| reader.push(byte).unwrap()).last();
        assert_eq!(last, Some(Progress::Whole));
    }

    #[test]
    fn what_is_past_a_limit_is_refused_before_its_end() {
        let push = |bytes: String| AnswerReader::default().push(bytes.as_bytes());
        let announced = |length| push(format!("HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n"));
        assert_eq!(announced(MAX_ANSWER), Ok(Progress::Partial));
        assert_eq!(announced(MAX_ANSWER + 1), Err(Failure::ResponseTooLarge));
        assert_eq!(push(format!("HTTP/1.1 200 OK\r\n\r\n{}", "a".repeat(MAX_ANSWER))), Err(Failure::ResponseTooLarge));
        let endless_head = push(format!("HTTP/1.1 200 OK\r\nA: {}", "a".repeat(256 << 10)));
        assert!(endless_head.unwrap_err().to_string().contains("256 KiB"));
    }
}
