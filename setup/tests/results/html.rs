use serde_json::json;

use crate::{FORMAT_1, Scratch, once, result, with};

#[test]
fn the_page_has_the_tree_distributions_top_down_and_comparison_and_needs_nothing_else() {
    let page = Scratch::with(&[("a.json", &FORMAT_1)]).run("report a.json --html --baseline a.json");
    for part in
        ["href=\"#region-1\"", "class=\"median\"", "The bottleneck is the back end", "no clear change"]
    {
        page.expect(0, part);
    }
    for outside in ["<script", "<link", "src=", "url(", "http:", "https:", "NaN"] {
        assert!(!page.out.contains(outside), "{outside}");
    }
}

#[test]
fn text_from_a_result_is_never_markup() {
    let text = "</title><b onclick=\"x\">&";
    let mut region = with(once(text, 1), "values", json!({text: {"total": 1, "label": text}}));
    region = with(with(region, "unavailable", json!({"a": text})), "reasons", json!([text]));
    let document = with(with(result(&[region]), "command", json!(text)), "machine", json!({"host": text}));
    let scratch = Scratch::with(&[("a.json", &with(document, "notes", json!([text])))]);
    let page = scratch.run("report a.json --html --baseline a.json");
    assert!(!page.expect(0, "&lt;/title&gt;&lt;b onclick=&quot;x&quot;&gt;&amp;").out.contains("<b "));
}

#[test]
fn either_extension_of_a_web_page_gives_one() {
    let scratch = Scratch::with(&[("a.json", &FORMAT_1)]);
    for name in ["page.html", "page.HTM"] {
        assert_eq!(scratch.run(&format!("report a.json -o {name}")).status, 0);
        assert!(scratch.read(name).starts_with("<!DOCTYPE html>"), "{name}");
    }
}
