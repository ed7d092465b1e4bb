//! Maps a CSV header to the table's column names.

use crate::cli::columns::COLUMNS;
use crate::task::has_export_fields;

const DELIMITERS: [u8; 3] = *b",;\t";

/// No column name contains a delimiter, so the first line determines it.
pub(super) fn find_delimiter(prefix: &[u8]) -> u8 {
    let mut lines = prefix.split(|byte| matches!(byte, b'\r' | b'\n'));
    let first_line = lines.find(|line| !line.trim_ascii().is_empty()).unwrap_or_default();
    DELIMITERS.into_iter().find(|delimiter| first_line.contains(delimiter)).unwrap_or(b',')
}

pub(super) struct Header {
    /// `None` where the header cell is empty. The last element is always a name.
    pub columns: Vec<Option<&'static str>>,
    has_export_columns: bool,
}

impl Header {
    pub fn parse(cells: &[&str]) -> Result<Self, String> {
        if !cells.iter().any(|cell| find_column(cell) == Some("exec_handler")) {
            return Err(format!(
                "expected a JSON object, a JSON array, or a CSV header that has the column \
                 exec_handler, but found {:?}; separate columns with commas, semicolons or tabs, \
                 and remove any title, comment or Markdown fence above the data",
                format!("{:.60}", cells.join(","))
            ));
        }
        let mut columns = Vec::new();
        for cell in cells {
            let column = find_column(cell);
            if column.is_none() && !cell.is_empty() {
                return Err(format!(
                    "unknown column \"{cell:.60}\"; delete it, move its values into exec_param, \
                     or rename it to one of {}",
                    list_columns().collect::<Vec<_>>().join(", ")
                ));
            }
            if let Some(name) = column.filter(|_| columns.contains(&column)) {
                return Err(format!("the header has the column {name} twice; delete one"));
            }
            columns.push(column);
        }
        while columns.pop_if(|column| column.is_none()).is_some() {}
        let has_export_columns = has_export_fields(|name| columns.contains(&Some(name)));
        Ok(Self { columns, has_export_columns })
    }

    /// Whether `list --format csv` wrote this row. A row that was added to an export has no id.
    pub fn is_exported_row(&self, cells: &[&str]) -> bool {
        let mut cells = self.columns.iter().zip(cells);
        self.has_export_columns
            && cells.any(|(column, cell)| *column == Some("id") && !cell.is_empty())
    }
}

fn list_columns() -> impl Iterator<Item = &'static str> {
    COLUMNS.iter().map(|(name, _)| *name).chain(["delay_ms"])
}

/// Ignores case and word separators, so `Exec Handler` and `execHandler` match too.
fn find_column(cell: &str) -> Option<&'static str> {
    let normalize = |name: &str| {
        name.replace(|c: char| c == '_' || c == '-' || c.is_whitespace(), "").to_ascii_lowercase()
    };
    let normalized_cell = normalize(cell);
    list_columns().find(|name| normalize(name) == normalized_cell)
}
