//! Load, hot-reload and call AI-agent tool plugins from a folder.
