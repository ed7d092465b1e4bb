//! Reads CSV records with the checks that the `csv` crate omits. That crate accepts any input:
//! an unclosed quote silently joins all later rows into one cell, a record's size is unbounded,
//! and its line numbers are wrong after a blank line or a CR.

use std::io::{self, BufRead, BufReader, Read};

use super::at;
use super::input::MAX_TASK_BYTES;
use crate::{Error, Result};

/// The width of a spreadsheet. Each cell costs memory even if it is empty.
const MAX_CELL_COUNT: usize = 16_384;

/// Calls `on_record` with each record's first line number and its cells.
pub(super) fn for_each_record(
    text: impl Read,
    delimiter: u8,
    mut on_record: impl FnMut(u64, &csv::ByteRecord) -> Result<()>,
) -> Result<()> {
    let scanner = Scanner { delimiter, ..Scanner::default() };
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(CheckedText { text: BufReader::new(text), scanner });
    let mut record = csv::ByteRecord::new();
    loop {
        let result = reader.read_byte_record(&mut record);
        let line = reader.get_ref().scanner.record_line;
        match result {
            Ok(true) => on_record(line, &record)?,
            Ok(false) => return Ok(()),
            Err(error) => {
                return Err(match error.kind() {
                    csv::ErrorKind::Io(cause) if cause.kind() == io::ErrorKind::InvalidData => {
                        at(line, cause)
                    }
                    _ => Error::Io(error.into()),
                });
            }
        }
    }
}

/// Returns at most one record per read, so that `scanner` describes the record just parsed.
struct CheckedText<R> {
    text: BufReader<R>,
    scanner: Scanner,
}

impl<R: Read> Read for CheckedText<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let to_error = |reason| io::Error::new(io::ErrorKind::InvalidData, reason);
        let mut length = 0;
        while length < buffer.len() {
            let Some(&byte) = self.text.fill_buf()?.first() else {
                self.scanner.check_end().map_err(to_error)?;
                break;
            };
            self.text.consume(1);
            let Some(byte) = self.scanner.scan_byte(byte).map_err(to_error)? else { continue };
            buffer[length] = byte;
            length += 1;
            if self.scanner.state == State::RecordStart {
                break;
            }
        }
        Ok(length)
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    RecordStart,
    CellStart,
    Unquoted,
    Quoted,
    /// After a quote in a quoted cell: the closing quote, or the first of a doubled pair.
    AfterQuote,
    /// After the closing quote and a space.
    Closed,
}

#[derive(Default)]
struct Scanner {
    delimiter: u8,
    state: State,
    is_after_cr: bool,
    line_break_count: u64,
    record_line: u64,
    record_bytes: usize,
    delimiter_count: usize,
}

impl Scanner {
    /// Returns the byte to parse. Line endings become LF, and spaces outside a cell's quotes are
    /// dropped, because the parser would take `a, "b"` for a cell that contains the quotes.
    fn scan_byte(&mut self, byte: u8) -> Result<Option<u8>, &'static str> {
        if std::mem::replace(&mut self.is_after_cr, byte == b'\r') && byte == b'\n' {
            return Ok(None);
        }
        let byte = if byte == b'\r' { b'\n' } else { byte };
        if self.state == State::RecordStart {
            (self.record_bytes, self.delimiter_count) = (0, 0);
            (self.record_line, self.state) = (self.line_break_count + 1, State::CellStart);
        }
        self.line_break_count += u64::from(byte == b'\n');
        // A doubled quote counts once, so that the limit is the same as for JSON.
        self.record_bytes += usize::from(self.state != State::AfterQuote);
        if self.record_bytes > MAX_TASK_BYTES {
            return Err("the row is over 32 MiB; exec_param may have 8 MiB, and each opening \
                        quote needs a closing one");
        }
        self.state = match (self.state, byte) {
            (State::Quoted, b'"') => State::AfterQuote,
            (State::Quoted, _) | (State::CellStart | State::AfterQuote, b'"') => State::Quoted,
            (_, b'\n') => State::RecordStart,
            _ if byte == self.delimiter => {
                self.delimiter_count += 1;
                if self.delimiter_count == MAX_CELL_COUNT {
                    return Err("the row has more than 16384 cells");
                }
                State::CellStart
            }
            (State::CellStart, b' ' | b'\t') => return Ok(None),
            (State::AfterQuote | State::Closed, b' ' | b'\t') => {
                self.state = State::Closed;
                return Ok(None);
            }
            (State::AfterQuote | State::Closed, _) => {
                return Err("a quoted cell has text after its closing quote; double each quote \
                            inside a cell, as in \"{\"\"order_id\"\": 7}\"");
            }
            _ => State::Unquoted,
        };
        Ok(Some(byte))
    }

    fn check_end(&self) -> Result<(), &'static str> {
        match self.state {
            State::Quoted => Err("a quoted cell has no closing quote; add it, or check whether \
                                  the file is truncated"),
            _ => Ok(()),
        }
    }
}
