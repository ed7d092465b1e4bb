//! Recognizes CSV cells that are valid for their column but were probably written by a
//! spreadsheet or a dump tool instead of the real value.

const NULL_MARKERS: [&str; 4] = ["NULL", "null", "\\N", "NaN"];
const FORMULA_ERRORS: [&str; 8] =
    ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#ERROR!"];
const TOTAL_LABELS: [&str; 8] =
    ["Total", "TOTAL", "Totals", "Grand Total", "Subtotal", "Sum", "合计", "总计"];

/// Whether `import` stores the column's cell as free text.
pub(super) fn is_text_column(column: &str) -> bool {
    matches!(column, "exec_handler" | "task_type" | "task_key" | "request_id" | "serial_key")
}

/// The cause and the fix, if `cell` is probably not the real value.
pub(super) fn find_damage(column: &str, cell: &str) -> Option<&'static str> {
    let is_text = is_text_column(column);
    if (is_text || column == "exec_param") && is_scientific(cell) {
        Some(
            "a number in scientific notation may have lost digits; format the column as text and \
             enter the original value again",
        )
    } else if !is_text {
        None
    } else if is_formatted_integer(cell) {
        Some(
            "this looks like an integer with number formatting; format the column as text and \
             enter the original value again",
        )
    } else if NULL_MARKERS.contains(&cell) {
        Some("this looks like a marker for a missing value; leave the cell empty")
    } else if FORMULA_ERRORS.contains(&cell) {
        Some("this is a spreadsheet error value; correct the formula")
    } else if column == "exec_handler" && TOTAL_LABELS.contains(&cell) {
        Some("this looks like a totals row; delete the row")
    } else if cell == column {
        Some("this looks like a repeated header; delete the row")
    } else {
        None
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// `1.23E+17`, `1,23E+17`, `1e+05` or `1.23E17`, but not a hexadecimal key such as `1e234567`.
fn is_scientific(cell: &str) -> bool {
    let unsigned = cell.strip_prefix('-').unwrap_or(cell);
    let Some((first_digit, rest)) = unsigned.split_at_checked(1) else { return false };
    if !is_digits(first_digit) {
        return false;
    }
    let Some((fraction, exponent)) = rest.split_once(['e', 'E']) else { return false };
    match (fraction.strip_prefix(['.', ',']), exponent.strip_prefix(['+', '-'])) {
        (Some(fraction), digits) => is_digits(fraction) && is_digits(digits.unwrap_or(exponent)),
        (None, digits) => fraction.is_empty() && digits.is_some_and(is_digits),
    }
}

/// `123.0`, `123.00` or `1,234,567`. Groups between points are allowed: they may be an IP address.
fn is_formatted_integer(cell: &str) -> bool {
    let without_fraction = cell.strip_suffix(".0").or(cell.strip_suffix(".00"));
    let integer = without_fraction.unwrap_or(cell);
    let separators = [',', '\u{a0}', '\u{202f}'];
    match integer.split_once(separators) {
        Some((first_group, groups)) => {
            first_group.len() <= 3
                && is_digits(first_group)
                && groups.split(separators).all(|group| group.len() == 3 && is_digits(group))
        }
        None => without_fraction.is_some() && is_digits(integer),
    }
}
