//! Converts each CSV row to a JSON object, so that both formats share one validation.

use std::collections::BTreeMap;
use std::io::Read;

use serde_json::value::{RawValue, to_raw_value};

use super::at;
use super::csv_header::Header;
use super::csv_records::for_each_record;
use crate::Result;
use crate::cli::csv_cell::decode_cell;
use crate::cli::csv_damage::find_damage;

/// Calls `on_task` with each row's first line number and its JSON object.
pub(super) fn for_each_row(
    text: impl Read,
    delimiter: u8,
    mut on_task: impl FnMut(u64, &str) -> Result<()>,
) -> Result<()> {
    let mut header = None;
    for_each_record(text, delimiter, |line, record| {
        let add_line = |reason| at(line, reason);
        let cells: Vec<_> =
            record.iter().map(trim_cell).collect::<Result<_, _>>().map_err(add_line)?;
        match &header {
            _ if cells.iter().all(|cell| cell.is_empty()) => {}
            // Excel's declaration of the delimiter.
            None if cells[0].eq_ignore_ascii_case("sep=") => {}
            None => header = Some(Header::parse(&cells).map_err(add_line)?),
            Some(header) => on_task(line, &convert_row(header, &cells).map_err(add_line)?)?,
        }
        Ok(())
    })
}

fn trim_cell(bytes: &[u8]) -> Result<&str, String> {
    str::from_utf8(bytes).map(str::trim).map_err(|_| {
        let value = bytes[..bytes.len().min(60)].escape_ascii();
        format!("\"{value}\" is not UTF-8; save the file as UTF-8 (\"CSV UTF-8\" in Excel)")
    })
}

fn convert_row(header: &Header, cells: &[&str]) -> Result<String, String> {
    // Which cell is missing is unknown, and the others may have shifted.
    if cells.len() < header.columns.len() {
        return Err(format!(
            "the header has {} columns but the row \"{:.60}\" has {}; add a delimiter for each \
             empty cell, or delete the row if it is not a task",
            header.columns.len(),
            cells.join(","),
            cells.len()
        ));
    }
    let get_column = |index: usize| header.columns.get(index).copied().flatten();
    let is_unnamed = |&index: &usize| get_column(index).is_none() && !cells[index].is_empty();
    if let Some(index) = (0..cells.len()).find(is_unnamed) {
        return Err(format!(
            "column {} has the value \"{:.60}\" but no name in the header; name or delete the \
             column, and put a cell that contains the delimiter in double quotes",
            index + 1,
            cells[index]
        ));
    }
    let is_exported = header.is_exported_row(cells);
    let mut object = BTreeMap::new();
    for (column, &cell) in header.columns.iter().zip(cells) {
        let Some(column) = *column else { continue };
        let value = convert_cell(column, cell, is_exported)
            .map_err(|reason| format!("{column} is \"{cell:.60}\": {reason}"))?;
        object.insert(column, value);
    }
    serde_json::to_string(&object).map_err(|error| error.to_string())
}

/// `None` becomes `null`, which means absent but keeps an export's full set of fields.
fn convert_cell(
    column: &str,
    cell: &str,
    is_exported: bool,
) -> Result<Option<Box<RawValue>>, String> {
    match column {
        // Here `null` would be the parameter.
        "exec_param" if cell.is_empty() => return parse_json("{}".into()).map(Some),
        "exec_result" | "last_error" | "created_at" | "started_at" | "finished_at" => {
            return Ok(None);
        }
        _ if cell.is_empty() => return Ok(None),
        _ => {}
    }
    if let Some(reason) = find_damage(column, cell) {
        return Err(format!("{reason}, or import JSON if the value is correct"));
    }
    let value = decode_cell(column, cell);
    if !is_exported && value != cell {
        return Err(
            "the apostrophe or \\u{…} may be literal or an escape from `list --format csv`; \
                    remove the escape, keep all of the export's columns, or import JSON"
                .into(),
        );
    }
    match column {
        "exec_param" | "after_ids" => parse_json(value).map(Some),
        _ => to_raw_value(&value).map(Some).map_err(|error| error.to_string()),
    }
}

fn parse_json(text: String) -> Result<Box<RawValue>, String> {
    RawValue::from_string(text).map_err(|error| {
        format!(
            "the cell is not JSON ({error} of the cell); write JSON such as {{\"order_id\": 7}}, \
             [41, 42] or \"text\", with straight double quotes and ordinary spaces"
        )
    })
}
