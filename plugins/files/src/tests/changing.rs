//! `write_file` and `edit_file`.

use super::*;

fn edit(old: &str, new: &str) -> Value {
    json!({ "old_text": old, "new_text": new })
}

#[test]
fn writing_makes_the_folders_and_leaves_no_draft() {
    let site = Site::new();

    for content in ["a long first text", "é"] {
        let said = site.text("write_file", "a/b/file", json!({ "content": content }));
        assert_eq!(said, format!("Wrote {} bytes to a/b/file", content.len()));
        assert_eq!(site.get("a/b/file"), content);
    }
    assert_eq!(fs::read_dir(site.at("a/b")).unwrap().count(), 1);
}

#[test]
fn a_reader_never_sees_half_a_file() {
    let texts = ["a".repeat(1 << 18), "b".repeat(1 << 18)];
    let site = Site::with("file", &texts[0]);

    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for text in texts.iter().cycle().take(10) {
                site.text("write_file", "file", json!({ "content": text }));
            }
        });
        while !writer.is_finished() {
            assert!(texts.contains(&site.get("file")));
        }
    });
}

#[test]
fn a_folder_and_a_read_only_file_are_not_written() {
    let site = Site::with("folder/file", "secret");
    let mut permissions = fs::metadata(site.at("folder/file")).unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(site.at("folder/file"), permissions).unwrap();

    assert!(site.error("write_file", "folder", any_args()).contains("it is a folder"));
    assert!(site.error("write_file", "new/", any_args()).contains("path names a folder"));
    assert!(site.error("write_file", "folder/file/x", any_args()).starts_with("cannot write"));
    for tool in ["write_file", "edit_file"] {
        assert!(site.error(tool, "folder/file", any_args()).contains("it is read-only"));
    }
    assert_eq!(site.get("folder/file"), "secret");
}

#[test]
fn an_edit_keeps_line_ends_and_the_byte_order_mark() {
    for (before, old, new, after) in [
        ("a\nb\nc\n", "b\n", "", "a\nc\n"),
        ("a\nb", "a\r\nb", "x\r\ny", "x\ny"),
        ("\u{feff}a\r\nb\r\nc", "a\nb", "x\ny\nz", "\u{feff}x\r\ny\r\nz\r\nc"),
        ("\u{feff}a\n", "\u{feff}a", "\u{feff}b", "\u{feff}b\n"),
        ("a\r\nb\r\nc", "\nb", "", "a\r\nc"),
        ("a\r\né", "é", "x\ny", "a\r\nx\r\ny"),
        ("a\r\nb\nc\r\n", "b", "x\ny", "a\r\nx\ny\nc\r\n"),
    ] {
        let site = Site::with("file", before);
        site.text("edit_file", "file", edit(old, new));
        assert_eq!(site.get("file"), after, "{before:?}");
    }
}

#[test]
fn an_edit_that_is_not_one_match_says_why_and_changes_nothing() {
    let text = "fn main() {\n\tlet total = 1;\n\tprint(total);\n}\n// zzz\n";
    let site = Site::with("file", text);
    let error = |old| site.error("edit_file", "file", edit(old, "new"));

    assert!(error("total").contains("occurs 2 times, first at line 2 and last at line 3"));
    assert!(error("zz").contains("occurs 2 times"));
    assert!(
        error("    let total = 2;\n    print(total);")
            .ends_with("the nearest text is:\n     2\t\tlet total = 1;\n     3\t\tprint(total);\n")
    );
    assert!(error("quite unlike").contains("nor anything like it"));
    assert!(error("   ").contains("nor anything like it"));
    assert!(error("").contains("old_text is empty"));
    assert_eq!(site.get("file"), text);
}

#[test]
fn a_file_that_is_not_utf8_or_is_huge_is_not_edited() {
    for bytes in [&b"secret\0"[..], b"secret caf\xe9"] {
        let error = Site::with("file", bytes).error("edit_file", "file", any_args());
        assert_eq!(error, "cannot edit file: it is binary, or its text is not UTF-8");
    }
    let site = Site::with("file", "secret");
    site.inflate("file");
    assert!(site.error("edit_file", "file", any_args()).ends_with("the limit of 16 MiB"));
}

#[test]
fn parallel_edits_of_one_file_are_all_kept() {
    let site = Site::with("file", "abcdefgh");
    let begin = |letter: char| {
        let mut args = edit(&letter.to_string(), &letter.to_uppercase().to_string());
        args["path"] = json!(site.at("file"));
        site.plugin.begin("edit_file", args)
    };

    for call in ('a'..='h').map(begin).collect::<Vec<_>>() {
        call.result().unwrap();
    }

    assert_eq!(site.get("file"), "ABCDEFGH");
}
