//! `list_files` and `search`.

use super::*;

fn project() -> Site {
    let site = Site::new();
    for path in
        ["b.rs", "a/b/c/deep.rs", "a/x.md", ".env", ".git/x", "target/x", "a/node_modules/x"]
    {
        site.put(path, "one\r\nNeedle\r\n");
    }
    site
}

#[test]
fn a_listing_is_sorted_skips_noise_and_says_where_it_stopped() {
    assert_eq!(
        project().text("list_files", "", json!({})),
        ".env\na/\na/b/\na/b/c/\na/x.md\nb.rs\n[skipped what lies deeper than max_depth 3]"
    );
}

#[test]
fn a_glob_matches_names_or_with_a_slash_paths() {
    let site = project();
    let list = |glob| site.text("list_files", "", json!({ "pattern": glob, "max_depth": 9 }));

    assert_eq!(list("*.rs"), "a/b/c/deep.rs\nb.rs");
    assert_eq!(list("a/*.{md,rs}"), "a/x.md");
    assert_eq!(list("*.py"), "[no entries]");
}

#[test]
fn a_noisy_folder_is_listed_when_it_is_asked_for() {
    assert_eq!(project().text("list_files", "target", json!({})), "target/x");
}

#[test]
fn a_cut_is_marked_only_when_something_was_left_out() {
    let site = Site::with("000", "match\n".repeat(50));
    (1..200).for_each(|number| site.put(&format!("{number:03}"), ""));
    let list = || site.text("list_files", "", json!({}));
    let search = || site.text("search", "", json!({ "pattern": "match" }));
    assert!(list().ends_with("\n199") && search().ends_with("\n000:50:match"));

    site.put("200", "match");

    assert!(list().ends_with("\n199\n[cut at 200 entries: narrow the path or the pattern]"));
    assert!(search().ends_with(":50:match\n[cut at 50 matches: narrow the path or the pattern]"));
}

#[test]
fn a_search_ignores_case_unless_asked_and_keeps_to_its_glob() {
    let site = project();
    let search = |path, args| site.text("search", path, args);

    assert_eq!(
        search("", json!({ "pattern": "^need.e$" })),
        ".env:2:Needle\na/b/c/deep.rs:2:Needle\na/x.md:2:Needle\nb.rs:2:Needle"
    );
    assert_eq!(search("", json!({ "pattern": "needle", "include": "*.md" })), "a/x.md:2:Needle");
    assert_eq!(search("b.rs", json!({ "pattern": "one" })), "b.rs:1:one");
    assert_eq!(search("", json!({ "pattern": "needle", "case_sensitive": true })), "[no matches]");
}

#[test]
fn a_long_line_is_shown_around_its_match() {
    let site = Site::with("file", format!("{0}needle{0}", "é".repeat(5000)));

    let text = site.text("search", "", json!({ "pattern": "needle" }));

    assert_eq!(text, format!("file:1:…{}needle{}…", "é".repeat(50), "é".repeat(97)));
}

#[test]
fn a_search_passes_over_a_binary_file_and_an_endless_line() {
    let site = Site::with("text", "secret");
    site.put("endless", "x".repeat(17 << 20));
    site.put("holes", "secret");
    site.inflate("holes");

    assert_eq!(
        site.text("search", "", any_args()),
        "text:1:secret\n[skipped endless: it has a line of over 16 MiB]"
    );
    assert_eq!(
        site.error("search", "holes", any_args()),
        "cannot search holes: it is a binary file"
    );
}

#[test]
fn a_bad_regex_glob_or_path_is_an_error_that_names_it() {
    let site = project();

    for pattern in ["(open", "[z-a]", "a\nb", "(?=ahead)", "(x{1000}){1000}{1000}"] {
        let error = site.error("search", "", json!({ "pattern": pattern }));
        assert!(error.starts_with("Invalid arguments: pattern is not usable: "), "{error}");
    }
    for glob in ["[open".into(), "{a,".repeat(500) + &"}".repeat(500)] {
        assert!(site.error("list_files", "", json!({ "pattern": glob })).contains("is not a glob"));
    }
    assert_eq!(site.error("list_files", "b.rs", json!({})), "cannot list b.rs: it is not a folder");
    assert!(site.error("search", "missing", any_args()).starts_with("cannot search missing: "));
}
