//! Which test a thread is running, where one process runs many.

use std::sync::LazyLock;

/// Linux keeps no more of a thread's name.
const NAME_BYTES: usize = 15;

/// The test that the calling thread belongs to, under pytest or `cargo test`.
pub fn current_test() -> Option<String> {
    thread_local!(static OF_THREAD: Option<String> = of_thread());
    offlane_settings::pytest_test().or_else(|| OF_THREAD.try_with(Clone::clone).ok()?)
}

/// Rust's harness names a thread after its test.
fn of_thread() -> Option<String> {
    static IS_CARGOS: LazyLock<bool> = LazyLock::new(|| {
        let program = std::env::current_exe().unwrap_or_default();
        let hash = program.to_str().and_then(|it| it.rsplit_once('-')).map(|(_, hash)| hash);
        hash.is_some_and(|it| it.len() == 16 && u64::from_str_radix(it, 16).is_ok())
    });
    if !*IS_CARGOS {
        return None;
    }
    // In a C library, our copy of `std` does not know the thread's name, so ask the system. The
    // threads that a test starts inherit that name.
    let of_system = || {
        let [own, main] = ["/proc/thread-self/comm", "/proc/self/comm"]
            .map(|it| std::fs::read_to_string(it).unwrap_or_default());
        let name = Some(own.trim_end()).filter(|_| own != main)?;
        Some(if name.len() == NAME_BYTES { format!("{name}...") } else { name.into() })
    };
    let name = std::thread::current().name().map(String::from).or_else(of_system);
    name.filter(|it| it != "main" && !it.starts_with("offlane-") && !it.starts_with("atmi-"))
}
