//! Reads a Windows DLL.

use object::read::pe::{ImageNtHeaders, ImageOptionalHeader, PeFile};
use object::{LittleEndian as LE, ReadRef, pe};

use super::library::{GO, Library, Segment, Symbol};
use super::platform::Platform;
use super::{cut, damaged, not_shared, within};

pub(super) fn read(host: Platform, bytes: &[u8]) -> Result<Library<'_>, String> {
    let dos = pe::ImageDosHeader::parse(bytes).map_err(|_| cut(bytes, "header"))?;
    // The fields that are read here lie alike in both widths.
    let offset = u64::from(dos.nt_headers_offset());
    let headers: &pe::ImageNtHeaders32 =
        bytes.read_at(offset).map_err(|()| cut(bytes, "header"))?;
    if headers.signature() != pe::IMAGE_NT_SIGNATURE {
        return Err(damaged("header"));
    }
    let file = headers.file_header();
    match file.machine.get(LE) {
        pe::IMAGE_FILE_MACHINE_AMD64 => host.admit_arch("x86_64"),
        pe::IMAGE_FILE_MACHINE_I386 => host.admit_arch("x86"),
        pe::IMAGE_FILE_MACHINE_ARM64 => host.admit_arch("aarch64"),
        pe::IMAGE_FILE_MACHINE_ARMNT => host.admit_arch("arm"),
        other => Err(host.wrong_arch(&format!("PE machine {:#x}", other.0))),
    }?;
    if file.characteristics.get(LE).0 & pe::IMAGE_FILE_DLL.0 == 0 {
        return Err(not_shared("an executable"));
    }
    within(bytes, (0, headers.optional_header().size_of_headers().into()), "header")?;
    check_coff_symbols(file, bytes)?;

    if host.is_64 {
        read_width::<pe::ImageNtHeaders64>(bytes)
    } else {
        read_width::<pe::ImageNtHeaders32>(bytes)
    }
}

fn read_width<Pe: ImageNtHeaders>(bytes: &[u8]) -> Result<Library<'_>, String> {
    let file = PeFile::<Pe>::parse(bytes).map_err(|_| damaged("header"))?;
    let mut library = Library::default();
    library.base = file.nt_headers().optional_header().image_base();
    for section in file.section_table().iter() {
        let (offset, size) =
            (section.pointer_to_raw_data.get(LE), section.size_of_raw_data.get(LE));
        let bytes = within(bytes, (offset.into(), size.into()), "code and data")?;
        library.segments.push(Segment { address: section.virtual_address.get(LE).into(), bytes });
    }
    // Alone among the directories, this one gives an offset in the file and not an address.
    if let Some(signature) = file.data_directory(pe::IMAGE_DIRECTORY_ENTRY_SECURITY) {
        let (offset, size) = signature.address_range();
        within(bytes, (offset.into(), size.into()), "signature")?;
    }

    read_exports(&file, &mut library).ok_or_else(|| damaged("table of exports"))?;
    read_imports(&file, &mut library)?;
    let data = file.section_table().iter().find(|section| section.raw_name() == b".data");
    if data.and_then(|data| data.pe_data(bytes).ok()).is_some_and(has_go_build_info) {
        library.pinned = Some(GO);
    }
    Ok(library)
}

/// MinGW ends a DLL with symbols and their names. Windows loads it without them, but a file that
/// lacks them is still being written.
fn check_coff_symbols(file: &pe::ImageFileHeader, bytes: &[u8]) -> Result<(), String> {
    let offset = u64::from(file.pointer_to_symbol_table.get(LE));
    if offset == 0 {
        return Ok(());
    }
    let count = u64::from(file.number_of_symbols.get(LE));
    let names = offset + count * size_of::<pe::ImageSymbol>() as u64;
    let size: &object::U32<LE> = bytes.read_at(names).map_err(|()| cut(bytes, "symbols"))?;
    within(bytes, (names, size.get(LE).into()), "symbols").map(drop)
}

fn read_exports<Pe: ImageNtHeaders>(file: &PeFile<Pe>, library: &mut Library) -> Option<()> {
    let Some(table) = file.export_table().ok()? else { return Some(()) };
    // The names lie with the directory. They are not searched for their ends, which could be far.
    let start = file.data_directory(pe::IMAGE_DIRECTORY_ENTRY_EXPORT)?.address_range().0;
    let directory = library.at(start.into())?;
    for (name, index) in table.name_iter() {
        let name = directory.get(name.checked_sub(start)? as usize..)?;
        let address = table.address_by_index(index).ok()?;
        library.export(name, Symbol { address: address.into(), size: None });
    }
    Some(())
}

fn read_imports<Pe: ImageNtHeaders>(
    file: &PeFile<Pe>,
    library: &mut Library,
) -> Result<(), String> {
    let unreadable = |_| damaged("table of imports");
    if let Some(table) = file.import_table().map_err(unreadable)? {
        for import in table.descriptors().map_err(unreadable)? {
            library.import(library.at(import.map_err(unreadable)?.name.get(LE).into()))?;
        }
    }
    if let Some(table) = file.delay_load_import_table().map_err(unreadable)? {
        for import in table.descriptors().map_err(unreadable)? {
            library.import(library.at(import.map_err(unreadable)?.dll_name_rva.get(LE).into()))?;
        }
    }
    Ok(())
}

/// Go's linker puts this mark early in the data, at a multiple of 16 bytes.
fn has_go_build_info(data: &[u8]) -> bool {
    data.chunks(16).take(4096).any(|chunk| chunk.starts_with(b"\xff Go buildinf:"))
}
