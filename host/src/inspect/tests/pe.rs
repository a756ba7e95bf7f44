//! Windows DLLs.

use super::{
    ID, WINDOWS, assert_every_cut_is_incomplete, assert_refused, id_on, inspect_for, put, words,
};

const FILE_HEADER: usize = 0x44;
const OPTIONAL_HEADER: usize = FILE_HEADER + 20;
const DIRECTORIES: usize = OPTIONAL_HEADER + 112;
const SECTIONS: usize = DIRECTORIES + 16 * 8;
const BASE: u64 = 0x1_8000_0000;
/// Where `.data` begins, with the id.
const DATA: usize = 0x400;

/// A DLL of three sections of 512 bytes: the tables at 0x1000, the id at 0x2000, and relocations.
pub(super) fn dll(id: &[u8]) -> Vec<u8> {
    let mut file = vec![0; 0x800];
    put(&mut file, 0, b"MZ");
    put(&mut file, 0x3c, &words(&[0x40]));
    put(&mut file, 0x40, b"PE\0\0");
    put(&mut file, FILE_HEADER, &words(&[0x0003_8664, 0, 0, 0, 0x2022_00f0]));
    put(&mut file, OPTIONAL_HEADER, &words(&[0x20b]));
    put(&mut file, OPTIONAL_HEADER + 24, &BASE.to_le_bytes());
    put(&mut file, OPTIONAL_HEADER + 32, &words(&[0x1000, 0x200]));
    put(&mut file, OPTIONAL_HEADER + 56, &words(&[0x4000, 0x200]));
    // The number of directories, then those of the exports and the imports.
    put(&mut file, DIRECTORIES - 4, &words(&[16, 0x1000, 0x100, 0x1100, 40]));
    for (index, name) in [".rdata", ".data", ".reloc"].into_iter().enumerate() {
        let (header, n) = (SECTIONS + 40 * index, index as u32 + 1);
        put(&mut file, header, name.as_bytes());
        put(&mut file, header + 8, &words(&[0x200, 0x1000 * n, 0x200, 0x200 * n]));
    }

    // The export directory, then its addresses, names and ordinals.
    put(&mut file, 0x210, &words(&[1, 2, 2, 0x1028, 0x1030, 0x1038]));
    put(&mut file, 0x228, &words(&[0x2000, 0x2100, 0x1040, 0x1060, 0x0001_0000]));
    put(&mut file, 0x240, b"toolbay_plugin_id");
    put(&mut file, 0x260, b"toolbay_plugin_v1");
    put(&mut file, 0x300, &words(&[0x1180, 0, 0, 0x1140, 0x1180]));
    put(&mut file, 0x340, b"helper.dll");
    put(&mut file, DATA, id);
    file
}

/// As MinGW ends a DLL: one symbol, and a table of names that gives its own size.
fn with_symbols(mut file: Vec<u8>) -> Vec<u8> {
    let end = file.len() as u32;
    put(&mut file, FILE_HEADER + 8, &words(&[end, 1]));
    [file, vec![0; 18], words(&[9]), b"name\0".to_vec()].concat()
}

fn signed(mut file: Vec<u8>) -> Vec<u8> {
    let end = file.len() as u32;
    put(&mut file, DIRECTORIES + 4 * 8, &words(&[end, 64]));
    [file, vec![0x30; 64]].concat()
}

#[test]
fn a_dll_gives_its_id_and_its_imports() {
    assert_eq!(id_on(WINDOWS, &dll(ID)), "greet@1.2.3");
    assert_eq!(inspect_for(WINDOWS, &dll(ID)).unwrap().needed, ["helper.dll"]);
}

#[test]
fn a_dll_cut_anywhere_is_incomplete_even_where_its_exports_still_parse() {
    for file in [dll(ID), with_symbols(dll(ID)), signed(dll(ID))] {
        assert_every_cut_is_incomplete(WINDOWS, &file);
    }
}

#[test]
fn an_import_cannot_name_a_file_outside_the_folder() {
    let mut file = dll(ID);
    put(&mut file, 0x340, br"C:..\..\helper.dll");
    assert_eq!(inspect_for(WINDOWS, &file).unwrap().needed, ["helper.dll"]);
}

#[test]
fn a_dll_whose_id_is_a_pointer_or_lacks_its_nul_is_refused() {
    assert_refused(inspect_for(WINDOWS, &dll(&(BASE + 0x1140).to_le_bytes())), &["is a pointer"]);
    assert_refused(inspect_for(WINDOWS, &dll(b"greet@1.2.3next string")), &["closing NUL"]);
}

#[test]
fn a_program_and_a_dll_for_another_processor_are_refused() {
    let mut program = dll(ID);
    put(&mut program, FILE_HEADER + 18, &[0x22, 0]);
    assert_refused(inspect_for(WINDOWS, &program), &["is an executable"]);

    let mut x86 = dll(ID);
    put(&mut x86, FILE_HEADER, &[0x4c, 0x01]);
    assert_refused(inspect_for(WINDOWS, &x86), &["built for x86,", "x86_64-pc-windows-msvc"]);
}

#[test]
fn a_dll_written_in_go_cannot_be_unloaded() {
    let mut file = dll(ID);
    assert_eq!(inspect_for(WINDOWS, &file).unwrap().pinned, None);
    put(&mut file, DATA + 32, b"\xff Go buildinf:");
    assert!(inspect_for(WINDOWS, &file).unwrap().pinned.unwrap().contains("Go"));
}
