//! Makes untrusted text safe to print.

use hookshelf_core::model::drives_terminal;

/// Escapes every character that a terminal would act on, line breaks included.
pub(crate) fn escaped(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if drives_terminal(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}
