//! `read_file`: a window of numbered lines, or an image.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use allowed_paths::AllowedPaths;
use base64::prelude::{BASE64_STANDARD, Engine};
use encoding_rs_io::DecodeReaderBytesBuilder;
use toolbay_plugin_api::{Content, Context, State, ToolError, tool};

use crate::disk::{self, Reader, cannot};

const DEFAULT_LINES: u64 = 500;
const MOST_LINE_BYTES: usize = 2000;
const MOST_BYTES: usize = 256 * 1024;
/// In base64 it still fits the host's default `max_message`.
const MOST_IMAGE_MIB: u64 = 5;
/// How much of a file's start decides what it is.
const SAMPLE_BYTES: u64 = 8192;

/// Reads a text file as numbered lines, or shows a PNG, JPEG, GIF or WebP image.
#[tool(
    label = "Read a file",
    read_only,
    requires_filesystem,
    category = "files",
    display = r#"`Read ${args.path}` + if args.offset == () { "" } else { ` from line ${args.offset}` }"#
)]
pub fn read_file(
    /// The file to read.
    path: &Path,
    /// The first line to show, counted from 1.
    #[schemars(range(min = 1))]
    offset: Option<u64>,
    /// The most lines to show: 500 by default.
    #[schemars(range(min = 1))]
    limit: Option<u64>,
    allowed: State<AllowedPaths>,
    context: Context,
) -> Result<Content, ToolError> {
    let read = || {
        let (sample, file) = peek(Reader::open(&allowed.locate(path)?, &context)?)?;
        if let Some(mime_type) = image_type(&sample) {
            let bytes = disk::read_whole(file, MOST_IMAGE_MIB)?;
            return Ok(Content::image(BASE64_STANDARD.encode(bytes), mime_type));
        }
        window(as_text(file)?, offset.unwrap_or(1), limit.unwrap_or(DEFAULT_LINES))
            .map(Content::text)
    };
    read().map_err(cannot("read", path))
}

/// The first bytes, and a reader that still begins with them.
fn peek(mut reader: impl Read) -> io::Result<(Vec<u8>, impl Read)> {
    let mut sample = Vec::new();
    reader.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample)?;
    Ok((sample.clone(), io::Cursor::new(sample).chain(reader)))
}

fn image_type(sample: &[u8]) -> Option<&'static str> {
    match sample {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xFF, 0xD8, 0xFF, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

/// Drops a byte order mark, and decodes UTF-16 if that is what it announces.
fn as_text(file: impl Read) -> io::Result<impl BufRead> {
    let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    let (sample, text) = peek(decoded)?;
    if sample.contains(&0) {
        return Err(io::Error::other("it is a binary file, neither text nor an image"));
    }
    Ok(BufReader::with_capacity(64 * 1024, text))
}

fn window(mut text: impl BufRead, first: u64, limit: u64) -> io::Result<String> {
    let mut passed = 0;
    while passed + 1 < first && text.skip_until(b'\n')? > 0 {
        passed += 1;
    }
    let (mut shown, mut count) = (String::new(), 0);
    while !text.fill_buf()?.is_empty() {
        let number = passed + count + 1;
        if count == limit || shown.len() >= MOST_BYTES {
            return Ok(format!("{shown}[more lines follow: read on with offset {number}]"));
        }
        shown += &format!("{number:>6}\t{}\n", next_line(&mut text)?);
        count += 1;
    }
    match (passed, count) {
        (0, 0) => Ok("[the file is empty]".into()),
        (_, 0) => Err(io::Error::other(format!("it ends at line {passed}, before offset {first}"))),
        _ => Ok(shown),
    }
}

fn next_line(text: &mut impl BufRead) -> io::Result<String> {
    let mut bytes = Vec::new();
    text.by_ref().take((MOST_LINE_BYTES + "\r\n".len()) as u64).read_until(b'\n', &mut bytes)?;
    if !bytes.ends_with(b"\n") {
        text.skip_until(b'\n')?;
    }
    let line = bytes.strip_suffix(b"\r\n").or(bytes.strip_suffix(b"\n")).unwrap_or(&bytes);
    let is_cut = line.len() > MOST_LINE_BYTES;
    let line = String::from_utf8_lossy(line);
    if !is_cut {
        return Ok(line.into());
    }
    let start = &line[..line.floor_char_boundary(MOST_LINE_BYTES)];
    Ok(format!("{start} [line cut at {MOST_LINE_BYTES} bytes]"))
}
