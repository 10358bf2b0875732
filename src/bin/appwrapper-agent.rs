use std::process::ExitCode;

fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    return appwrapper::agent_main();
    #[cfg(not(target_os = "linux"))]
    ExitCode::FAILURE
}
