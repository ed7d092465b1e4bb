//! Rules for text that hold wherever it is taken or shown.

/// Whether the table takes it as an `exec_handler`.
pub(crate) fn is_handler_name(text: &str) -> bool {
    !text.is_empty() && fits(text, 200)
}

/// For settings that make tasks later, when nobody would be there to hear the table's refusal.
pub(crate) fn check_names(handler: &str, task_type: &str) -> Result<(), String> {
    if !is_handler_name(handler) {
        Err("needs a handler of 1 to 200 characters".into())
    } else if !fits(task_type, 100) {
        Err("needs a task_type of at most 100 characters".into())
    } else {
        Ok(())
    }
}

fn fits(text: &str, characters: usize) -> bool {
    text.chars().count() <= characters && !text.contains('\0')
}

/// Control characters, and those that reorder what is around them.
pub(crate) fn steers_display(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `1 task` or `2 tasks`.
pub(crate) fn format_count(count: impl ToString, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}
