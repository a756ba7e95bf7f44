//! `dev --serve`.
pub async fn run(
    _: crate::session::Session,
    _: &toolbay_host::Plugins,
    _: super::Workshop,
) -> anyhow::Result<std::process::ExitCode> {
    todo!()
}
