use super::*;

/// With `UPDATE_DOCS=1` it writes the table instead.
#[test]
fn the_manuals_table_is_the_codes() {
    let mut providers: Vec<&Provider> = Provider::all().filter(|it| !it.name.starts_with("Other")).collect();
    providers.sort_by_key(|provider| provider.name.to_lowercase());
    let row = |it: &Provider| {
        let signed = [(it.signs_body(), "body"), (it.signs_time(), "time"), (it.signs_url(), "URL")];
        let signed: Vec<&str> =
            signed.into_iter().filter_map(|(is_signed, what)| is_signed.then_some(what)).collect();
        let yes = |is_so: bool| if is_so { "yes" } else { "" };
        let names: Vec<String> =
            [&it.id].into_iter().chain(it.aliases).map(|name| format!("`{name}`")).collect();
        let unconfirmed = if it.confirmed { it.unconfirmed_detail.unwrap_or_default() } else { "the scheme" };
        let cells = [
            it.name,
            &names.join(", "),
            &signed.join(", "),
            yes(it.has_event_id()),
            yes(it.has_handshake()),
            yes(it.can_resign()),
            unconfirmed,
        ];
        format!("| {} |\n", cells.join(" | ")).replace("  ", " ")
    };
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/provider-list.md");
    let page = std::fs::read_to_string(path).unwrap();
    let (head, written) = page.split_at(page.find("---|\n").unwrap() + "---|\n".len());
    let table: String = providers.into_iter().map(row).collect();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, format!("{head}{table}")).unwrap();
    }
    assert!(written == table, "docs/provider-list.md is out of date; run this test with UPDATE_DOCS=1");
}
