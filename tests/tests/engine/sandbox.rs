//! The sandbox. Each refusal is of a file, a loopback socket or a process that the test has made, and
//! a device with no sandbox shows that the same attempt would have worked.

#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Mutex, mpsc};

use offlane_tests::{
    alone, assert_contains, assert_fails, c_library, isolated, line_ending_with, process_state,
};
use offload_engine::{Device, DeviceBuilder, Error, Pool, Sandbox, kernel};
use rayon::prelude::*;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter, TargetArch};
use serde::{Deserialize, Serialize};
use tempfile::tempdir;

use crate::images::{double, image};
use crate::kernels::{add, bytes, fill, give_up, segfault};
use crate::{crash_of, device};

pub(crate) fn confined(sandbox: Sandbox) -> DeviceBuilder {
    Device::builder().sandbox(sandbox)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Act {
    Read(PathBuf),
    List(PathBuf),
    Write(PathBuf),
    Truncate(PathBuf),
    Chmod(PathBuf),
    MakeFolder(PathBuf),
    Link(PathBuf, PathBuf),
    Symlink(PathBuf, PathBuf),
    Rename(PathBuf, PathBuf),
    Remove(PathBuf),
    Connect(SocketAddr),
    Send(SocketAddr),
    Listen,
    ConnectUnix(PathBuf),
    SendUnix(PathBuf),
    Run(PathBuf),
    Fork,
    Signal(i32),
    SignalThread(i32),
    SignalByDescriptor(i32),
    SetOwner(i32),
    Limit(i32),
    Trace(i32),
}

fn status(result: impl Into<i64>) -> io::Result<()> {
    if result.into() < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn perform(act: Act) -> io::Result<()> {
    // SAFETY: each call takes only numbers and null pointers, and a forked child ends at once.
    unsafe {
        match act {
            Act::Read(path) => File::open(path).map(drop),
            Act::List(path) => fs::read_dir(path).map(drop),
            Act::Write(path) => fs::write(path, "written"),
            Act::Truncate(path) => {
                let flags = rustix::fs::OFlags::RDONLY | rustix::fs::OFlags::TRUNC;
                Ok(rustix::fs::open(path, flags, rustix::fs::Mode::empty()).map(drop)?)
            }
            Act::Chmod(path) => fs::set_permissions(path, fs::Permissions::from_mode(0o600)),
            Act::MakeFolder(path) => fs::create_dir(path),
            Act::Link(from, to) => fs::hard_link(from, to),
            Act::Symlink(from, to) => symlink(from, to),
            Act::Rename(from, to) => fs::rename(from, to),
            Act::Remove(path) => fs::remove_file(path),
            Act::Connect(address) => TcpStream::connect(address).map(drop),
            Act::Send(address) => UdpSocket::bind("127.0.0.1:0")?.send_to(b"x", address).map(drop),
            Act::Listen => TcpListener::bind("127.0.0.1:0").map(drop),
            Act::ConnectUnix(path) => UnixStream::connect(path).map(drop),
            Act::SendUnix(path) => UnixDatagram::pair()?.0.send_to(b"x", path).map(drop),
            Act::Run(path) => Command::new(path).status().map(drop),
            Act::Fork => match libc::fork() {
                0 => libc::_exit(0),
                child => status(child).map(|()| _ = libc::waitpid(child, std::ptr::null_mut(), 0)),
            },
            Act::Signal(pid) => status(libc::kill(pid, libc::SIGCONT)),
            Act::SignalThread(pid) => status(libc::syscall(libc::SYS_tkill, pid, libc::SIGCONT)),
            Act::SignalByDescriptor(pid) => status(libc::syscall(libc::SYS_pidfd_open, pid, 0)),
            Act::SetOwner(pid) => {
                status(libc::fcntl(io::pipe()?.0.as_raw_fd(), libc::F_SETOWN, pid))
            }
            Act::Limit(pid) => status(libc::prlimit(
                pid,
                libc::RLIMIT_CORE,
                std::ptr::null(),
                std::ptr::null_mut(),
            )),
            Act::Trace(pid) => status(libc::ptrace(libc::PTRACE_SEIZE, pid, 0_usize, 0_usize)),
        }
    }
}

/// The error number, if the system refuses.
#[kernel]
fn attempt(act: Act) -> Option<i32> {
    perform(act).err().map(|error| error.raw_os_error().unwrap())
}

#[track_caller]
fn assert_refused_only_in(sandboxed: &Device, acts: &[Act]) {
    for act in acts {
        let error = sandboxed.run(attempt(act.clone())).unwrap();
        assert!(matches!(error, Some(libc::EPERM | libc::EACCES)), "{act:?} gave {error:?}");
    }
    let free = device();
    for act in acts {
        assert_eq!(free.run(attempt(act.clone())).unwrap(), None, "{act:?} cannot work anyway");
    }
}

#[test]
fn only_the_files_that_are_given_can_be_used_and_again_after_a_restart() {
    let folder = tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    ["in", "out"].iter().for_each(|name| fs::create_dir(at(name)).unwrap());
    ["secret", "one", "in/data"].iter().for_each(|name| fs::write(at(name), "kept").unwrap());
    symlink(at("secret"), at("in/link")).unwrap();
    let sandbox = Sandbox::new().read(at("in")).read(at("one")).write(at("out"));
    let device = confined(sandbox).spawn().unwrap();
    crash_of(device.run(segfault(&mut [])));
    device.restart().unwrap();
    for act in [
        Act::Read(at("one")),
        Act::Read(at("in/data")),
        Act::List(at("in")),
        Act::Write(at("out/new")),
        Act::Read(at("out/new")),
        Act::MakeFolder(at("out/sub")),
        Act::Rename(at("out/new"), at("out/sub/moved")),
        Act::Remove(at("out/sub/moved")),
    ] {
        assert_eq!(device.run(attempt(act.clone())).unwrap(), None, "{act:?}");
    }
    let refused = [
        Act::Read(at("secret")),
        Act::Read(at("in/link")),
        Act::Read(at("in/../secret")),
        Act::List(at("")),
        Act::Write(at("one")),
        Act::Write(at("in/new")),
        Act::Truncate(at("in/data")),
        Act::Chmod(at("secret")),
        Act::MakeFolder(at("in/sub")),
        Act::Link(at("secret"), at("out/hard")),
        Act::Symlink(at("secret"), at("out/soft")),
        Act::Rename(at("secret"), at("out/taken")),
        Act::Remove(at("in/data")),
    ];
    assert_refused_only_in(&device, &refused);
}

#[test]
fn there_is_no_network() {
    let folder = tempdir().unwrap();
    let (stream, datagram) = (folder.path().join("stream"), folder.path().join("datagram"));
    let _unix = (UnixListener::bind(&stream).unwrap(), UnixDatagram::bind(&datagram).unwrap());
    let (tcp, udp) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let acts = [
        Act::Connect(tcp.local_addr().unwrap()),
        Act::Send(udp.local_addr().unwrap()),
        Act::Listen,
        Act::ConnectUnix(stream),
        Act::SendUnix(datagram),
    ];
    assert_refused_only_in(&confined(Sandbox::new().write(&folder)).spawn().unwrap(), &acts);
}

#[test]
fn no_program_starts_and_no_other_process_is_reached() {
    #[kernel]
    fn replace_itself(program: PathBuf) -> Option<i32> {
        std::os::unix::process::CommandExt::exec(&mut Command::new(program)).raw_os_error()
    }
    let folder = tempdir().unwrap();
    let script = folder.path().join("script");
    // Another test's fork could keep a file that we write busy.
    let make = format!("printf '#!/bin/sh\\n' > {0} && chmod +x {0}", script.display());
    assert!(Command::new("sh").args(["-c", &make]).status().unwrap().success());
    let mut other = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let pid = other.id().cast_signed();
    let process = PathBuf::from(format!("/proc/{pid}"));
    let device = confined(Sandbox::new().read(&folder).read(&process)).spawn().unwrap();
    let acts = [
        Act::Run(script.clone()),
        Act::Fork,
        Act::Signal(pid),
        Act::SignalThread(pid),
        Act::SignalByDescriptor(pid),
        Act::SetOwner(pid),
        Act::Limit(pid),
        Act::Read(process.join("environ")),
    ];
    assert_refused_only_in(&device, &acts);
    assert_eq!(device.run(replace_itself(script)).unwrap(), Some(libc::EPERM));
    // Whether a device with no sandbox may trace depends on the machine's Yama.
    assert_eq!(device.run(attempt(Act::Trace(pid))).unwrap(), Some(libc::EPERM));
    assert_eq!(device.run(attempt(Act::Read(process.join("mem")))).unwrap(), Some(libc::EACCES));
    assert_eq!(device.run(attempt(Act::Read(process.join("comm")))).unwrap(), None);
    drop(other.stdin.take());
    assert!(other.wait().unwrap().success() && process_state(other.id()).is_none());
}

#[test]
fn it_has_none_of_the_hosts_descriptors_or_environment_and_its_output_still_arrives() {
    #[kernel]
    fn surroundings() -> (Vec<String>, String, Vec<u64>) {
        let mut input = String::new();
        io::stdin().read_to_string(&mut input).unwrap();
        println!("to the output");
        eprintln!("to the errors");
        let inode = |descriptor| {
            let mut status = std::mem::MaybeUninit::uninit();
            // SAFETY: the struct is read only after it has been filled.
            unsafe {
                (libc::fstat(descriptor, status.as_mut_ptr()) == 0)
                    .then(|| status.assume_init().st_ino)
            }
        };
        (
            std::env::vars().map(|(name, _)| name).collect(),
            input,
            (0..100).filter_map(inode).collect(),
        )
    }
    let mut command = alone("echo typed | SECRET=/dev/fd/9 9<Cargo.toml", || {
        // It is never dropped, so its last output must be passed on at the exit.
        let device =
            Box::leak(Box::new(confined(Sandbox::new()).env("GIVEN", "1").spawn().unwrap()));
        let (mut names, input, inodes) = device.run(surroundings()).unwrap();
        names.retain(|it| {
            !["OFFLANE_DEVICE", "OFFLOAD_MIC_INDEX", "LD_LIBRARY_PATH"].contains(&&**it)
        });
        assert_eq!((names, input), (vec!["GIVEN".into()], String::new()));
        for descriptor in [0, 1, 2, 9] {
            let ours = rustix::fs::stat(format!("/proc/self/fd/{descriptor}")).unwrap().st_ino;
            assert!(!inodes.contains(&ours), "it has descriptor {descriptor}");
        }
    });
    let output = command.output().unwrap();
    assert_contains(String::from_utf8_lossy(&output.stderr), &["to the errors"]);
    assert_contains(String::from_utf8_lossy(&output.stdout), &["to the output"]);
    assert!(output.status.success(), "{output:?}");
}

/// What to try, and where to send the outcome.
type Order = (Act, mpsc::Sender<Option<i32>>);

/// The way to a thread that a constructor has started, if the environment asked for one.
static EARLY_THREAD: Mutex<Option<mpsc::Sender<Order>>> = Mutex::new(None);

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn start_thread() {
        if std::env::var_os("EARLY_THREAD").is_some() {
            let (sender, orders) = mpsc::channel();
            *EARLY_THREAD.lock().unwrap() = Some(sender);
            std::thread::spawn(|| {
                orders.into_iter().try_for_each(|(act, to)| to.send(attempt_body(act)))
            });
        }
    }
    start_thread
};

#[test]
fn it_holds_for_the_initialiser_and_for_threads_that_are_older_or_newer() {
    #[kernel]
    fn must_fail(act: Act) -> Result<(), String> {
        attempt_body(act).map(drop).ok_or("it worked".into())
    }
    #[kernel]
    fn on_other_threads(act: Act) -> [Option<i32>; 2] {
        let (sender, answer) = mpsc::channel();
        EARLY_THREAD.lock().unwrap().as_ref().unwrap().send((act.clone(), sender)).unwrap();
        [answer.recv().unwrap(), std::thread::spawn(|| attempt_body(act)).join().unwrap()]
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    let read = Act::Read(file.path().into());
    let first = read.clone();
    let builder = confined(Sandbox::new()).init(move || must_fail(first.clone()));
    builder.clone().spawn().unwrap();
    // SAFETY: with this flag, the call only returns the version.
    let version = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0_usize, 0_usize, 1) };
    let spawned = builder.env("EARLY_THREAD", "1").spawn();
    if version < 8 {
        return assert_fails(spawned, &["constructor has started a thread"]);
    }
    let device = spawned.unwrap();
    assert_eq!(device.run(on_other_threads(read)).unwrap(), [Some(libc::EACCES); 2]);
    assert_eq!(device.run(on_other_threads(Act::Listen)).unwrap(), [Some(libc::EPERM); 2]);
}

#[test]
fn ordinary_work_goes_on_and_reports_keep_their_lines() {
    #[kernel]
    fn parallel_sum(values: &[u64]) -> u64 {
        values.par_iter().sum()
    }
    #[offload_engine::global]
    static SETTING: u32 = 4;

    let each = confined(Sandbox::new()).image(image()).memory_limit(64 << 20);
    let device = each.clone().spawn().unwrap();
    let mut buffer = device.zeros(100).unwrap();
    device.stream().unwrap().submit(fill(&mut buffer, 3)).unwrap().wait().unwrap();
    assert_eq!(device.read_global(&SETTING).unwrap(), 4);

    let pool = Pool::builder().size(1).each(each).build().unwrap();
    assert_eq!(pool.run(parallel_sum(&[2; 10_000])).unwrap(), 20_000);
    assert_eq!(pool.run(double(&mut [1, 2])).unwrap(), "doubled 2");
    assert_eq!(pool.run(bytes(3 << 20)).unwrap(), vec![7; 3 << 20]);
    assert!(matches!(pool.run(give_up(&mut [], "no")), Err(Error::Panicked(_))));
    let line = line_ending_with("tests/tests/engine/kernels.rs", "// the faulting line");
    assert_contains(
        crash_of(pool.run(segfault(&mut []))),
        &["0xbad", &format!("kernels.rs:{line}")],
    );
    assert_contains(crash_of(pool.run(crate::images::abort())), &["SIGABRT", "image/src/lib.rs:"]);
    assert_eq!(pool.run(add(1, 2)).unwrap(), 3);
}

#[test]
fn a_library_is_loaded_later_only_from_where_the_device_may_read() {
    #[kernel]
    fn poke_from(library: PathBuf) {
        // SAFETY: none; the fault is the purpose.
        unsafe {
            let library = libloading::Library::new(library).unwrap();
            library.get::<extern "C" fn(usize, u64)>("poke").unwrap()(0, 16);
        }
    }
    let folder = tempdir().unwrap();
    let library = c_library(folder.path(), &[]);
    let device = confined(Sandbox::new().read(&folder)).spawn().unwrap();
    assert_fails(device.load_image(image()), &["Permission denied", "builder's `image`"]);
    let line = line_ending_with("tests/c/library.c", "/* the faulting line */");
    assert_contains(
        crash_of(device.run(poke_from(library.clone()))),
        &[&format!("library.c:{line}")],
    );

    // The host parses no file that the device could have written.
    let device = confined(Sandbox::new().write(&folder)).spawn().unwrap();
    assert!(!crash_of(device.run(poke_from(library))).to_string().contains("library.c"));
}

#[test]
fn a_path_that_is_missing_or_has_become_a_link_is_refused() {
    let folder = tempdir().unwrap();
    let (out, secret) = (folder.path().join("out"), folder.path().join("secret"));
    assert_fails(
        confined(Sandbox::new().write(&out)).spawn(),
        &["/out", "No such file", "create it"],
    );
    [&out, &secret].iter().for_each(|path| fs::create_dir(path).unwrap());
    let device = confined(Sandbox::new().write(&out)).spawn().unwrap();
    fs::remove_dir(&out).and_then(|()| symlink(&secret, &out)).unwrap();
    device.kill().unwrap();
    assert_fails(device.restart(), &["/out", "a link has appeared"]);
    // A link that is there from the start is the user's own.
    let device = confined(Sandbox::new().write(&out)).spawn().unwrap();
    assert_eq!(device.run(attempt(Act::Write(out.join("file")))).unwrap(), None);
}

/// Makes the kernel seem, to this thread and to what it starts, not to have the system call `call`.
fn hide(call: libc::c_long) {
    let missing = SeccompAction::Errno(libc::ENOSYS.cast_unsigned());
    let filter = SeccompFilter::new(
        [(call, vec![])].into(),
        SeccompAction::Allow,
        missing,
        TargetArch::x86_64,
    );
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
}

#[test]
fn on_a_kernel_that_cannot_enforce_it_no_device_starts() {
    #[kernel]
    fn leave_a_mark() {
        io::stdout().write_all(b"a kernel ran").unwrap();
    }
    let output = isolated("exec", || {
        let spawn = || confined(Sandbox::new()).init(leave_a_mark).spawn();
        hide(libc::SYS_seccomp);
        assert_fails(spawn(), &["cannot put the device in a sandbox", "seccomp"]);
    });
    assert!(!output.contains("a kernel ran"));
    std::thread::spawn(|| {
        hide(libc::SYS_landlock_create_ruleset);
        assert_fails(confined(Sandbox::new()).spawn(), &["Landlock", "Linux 6.2"]);
        assert_fails(Pool::builder().each(confined(Sandbox::new())).build(), &["Landlock"]);
        assert_eq!(device().run(add(1, 2)).unwrap(), 3);
    })
    .join()
    .unwrap();
}
