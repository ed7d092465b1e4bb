//! Decodes the input and selects its parser by content, because standard input has no file name.

use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{csv_header, csv_rows, objects};
use crate::Result;

/// Enough for an exported task with the largest parameter and the largest result.
pub(super) const MAX_TASK_BYTES: usize = 32 << 20;
const PREFIX_BYTES: u64 = 64 << 10;

/// Calls `on_task` with each task's first line number and its JSON object.
pub(super) fn for_each_task(
    input: impl Read,
    on_task: impl FnMut(u64, &str) -> Result<()>,
) -> Result<()> {
    let mut text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
    let mut prefix = Vec::new();
    text.by_ref().take(PREFIX_BYTES).read_to_end(&mut prefix)?;
    let text = prefix.as_slice().chain(text);
    match prefix.trim_ascii_start().first() {
        None | Some(b'{') => objects::for_each(text, false, on_task),
        Some(b'[') => objects::for_each(text, true, on_task),
        Some(_) => csv_rows::for_each_row(text, csv_header::find_delimiter(&prefix), on_task),
    }
}
