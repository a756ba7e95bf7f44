//! Tools that read, write, edit, list and search files.
