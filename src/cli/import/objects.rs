//! Splits a file into its JSON objects, whether they are one a line, indented or in an array.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};

use serde::Deserializer;
use serde::de::{Error as _, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::input::MAX_TASK_BYTES;
use crate::{Error, Result};

/// Gives `take` each object with the line that it begins on.
pub(super) fn for_each(
    text: impl Read,
    is_array: bool,
    mut take: impl FnMut(u64, &str) -> Result<()>,
) -> Result<()> {
    let place = Place::default();
    let reader = Tracked { text: BufReader::new(text), place: &place };
    let mut refusal = None;
    let mut next = |object: Box<RawValue>| {
        refusal = take(place.line_of_object(), object.get()).err();
        place.object.set(None);
        refusal.is_none()
    };
    let mut json = serde_json::Deserializer::from_reader(reader);
    let read = match is_array {
        true => json.deserialize_seq(Elements(&place, &mut next)).and_then(|()| json.end()),
        false => {
            json.into_iter().try_for_each(|object| next(object?).then_some(()).ok_or_else(stop))
        }
    };
    match (refusal, read) {
        (Some(refusal), _) => Err(refusal),
        (None, Err(error)) => Err(explain(error, &place)),
        (None, Ok(())) => Ok(()),
    }
}

fn stop() -> serde_json::Error {
    serde_json::Error::custom("stopped")
}

fn explain(error: serde_json::Error, place: &Place) -> Error {
    let why = match error.io_error_kind() {
        Some(io::ErrorKind::FileTooLarge) => {
            "the task is over 32 MiB; a parameter may have 8 MiB".into()
        }
        Some(_) => return Error::Io(error.into()),
        None if error.to_string().starts_with("invalid unicode") => {
            "this is not UTF-8; save the file as UTF-8".into()
        }
        None => {
            format!("this is not a JSON object: {error}{}", hint(&error, place.last_byte.get()))
        }
    };
    super::at(place.line_of_object(), why)
}

/// What people write that JSON does not have, by the byte at which the parser stopped.
fn hint(error: &serde_json::Error, byte: u8) -> &'static str {
    match byte {
        _ if error.is_eof() => " (the file is cut short)",
        b'#' | b'/' => " (JSON has no comments)",
        b'`' => " (remove the Markdown fence)",
        b'N' | b'I' => " (JSON has no NaN, None or Infinity; write null)",
        b'\'' => " (JSON's strings have double quotes)",
        b'}' | b']' | b',' => " (is there a comma too many?)",
        _ => "",
    }
}

#[derive(Default)]
struct Place {
    line_breaks: Cell<u64>,
    last_byte: Cell<u8>,
    /// The line on which the object that is being read began, and its bytes so far.
    object: Cell<Option<(u64, usize)>>,
}

impl Place {
    fn line_of_object(&self) -> u64 {
        self.object.get().map_or(self.line_breaks.get() + 1, |(line, _)| line)
    }
}

/// Hands out a byte at a time, so that it knows where the parser is.
struct Tracked<'a, R> {
    text: BufReader<R>,
    place: &'a Place,
}

impl<R: Read> Read for Tracked<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (Some(slot), Some(&byte)) = (buffer.first_mut(), self.text.fill_buf()?.first()) else {
            return Ok(0);
        };
        *slot = byte;
        self.text.consume(1);
        let Place { line_breaks, last_byte, object } = self.place;
        last_byte.set(byte);
        match object.get() {
            Some((_, MAX_TASK_BYTES)) => return Err(io::ErrorKind::FileTooLarge.into()),
            Some((line, bytes)) => object.set(Some((line, bytes + 1))),
            None if byte.is_ascii_whitespace() || byte == b',' => {}
            None => object.set(Some((line_breaks.get() + 1, 1))),
        }
        line_breaks.set(line_breaks.get() + u64::from(byte == b'\n'));
        Ok(1)
    }
}

struct Elements<'a, F>(&'a Place, F);

impl<'de, F: FnMut(Box<RawValue>) -> bool> Visitor<'de> for Elements<'_, F> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an array of tasks")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<(), A::Error> {
        // The bracket that has just been read began no object.
        self.0.object.set(None);
        while let Some(object) = elements.next_element()? {
            if !self.1(object) {
                return Err(A::Error::custom("stopped"));
            }
        }
        Ok(())
    }
}
