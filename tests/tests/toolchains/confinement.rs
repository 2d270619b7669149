//! Surroundings that take privileges to set up. Without them, these fail in CI and say so elsewhere.

use std::path::{Path, PathBuf};
use std::process::Command;

use offlane_tests::{assert_fails, is_alone, isolated, skip};
use offload_engine::{Device, kernel};

#[kernel]
fn total(values: &[u8]) -> usize {
    values.iter().map(|&value| usize::from(value)).sum()
}

fn works() {
    let device = Device::spawn().unwrap();
    assert_eq!(device.run(total(&device.upload(&vec![1; 4 << 20]).unwrap())).unwrap(), 4 << 20);
    (0..5000).for_each(|_| assert_eq!(device.run(total(&[1, 2])).unwrap(), 3));
}

#[test]
fn dev_shm_may_be_tiny() {
    if !Command::new("unshare").args(["-rm", "true"]).status().unwrap().success() {
        return skip("a mount namespace");
    }
    isolated(
        r#"exec unshare -rm sh -c 'mount -t tmpfs -o size=4k none /dev/shm && exec "$@"' sh"#,
        || {
            works();
            assert_eq!(rustix::fs::statvfs("/dev/shm").unwrap().f_blocks, 1);
        },
    );
}

/// A control group of this test's own, with one setting, in either version of the interface.
struct Group(PathBuf);

impl Group {
    fn with(controller: &str, settings: [(&str, &str); 2]) -> Option<Self> {
        let root = Path::new("/sys/fs/cgroup");
        let parent =
            Some(root.join(controller)).filter(|path| path.is_dir()).unwrap_or(root.into());
        // The second run of the test, inside the group, finds it by the pid of the first.
        let owner =
            if is_alone() { std::os::unix::process::parent_id() } else { std::process::id() };
        let path = parent.join(format!("offlane-{controller}-{owner}"));
        std::fs::create_dir_all(&path).ok()?;
        let group = Self(path);
        let (file, value) = settings.into_iter().find(|(file, _)| group.0.join(file).exists())?;
        std::fs::write(group.0.join(file), value).ok().map(|()| group)
    }

    fn prefix(&self) -> String {
        format!("echo $$ > {}/cgroup.procs && exec", self.0.display())
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir(&self.0);
    }
}

#[test]
fn a_cpu_quota_is_respected() {
    let Some(group) =
        Group::with("cpu", [("cpu.max", "30000 100000"), ("cpu.cfs_quota_us", "30000")])
    else {
        return skip("the right to make control groups");
    };
    #[kernel]
    fn workers() -> usize {
        rayon::current_num_threads()
    }
    isolated(&group.prefix(), || {
        works();
        assert_eq!(Device::spawn().unwrap().run(workers()).unwrap(), 1);
    });
}

#[test]
fn a_buffer_beyond_a_groups_memory_is_refused_before_the_oom_killer_acts() {
    let Some(group) =
        Group::with("memory", [("memory.max", "256M"), ("memory.limit_in_bytes", "256M")])
    else {
        return skip("the right to make control groups");
    };
    isolated(&group.prefix(), || {
        works();
        assert_fails(
            Device::spawn().unwrap().zeros::<u8>(300 << 20),
            &["300 MiB", "the machine has"],
        );
    });
}
