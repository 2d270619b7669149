//! The tarball and the Debian package of `cargo xtask dist`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use offlane_tests::{assert_contains, output_of};

use crate::jobs::User;
use crate::{VERSION, cargo};

static PACKAGES: LazyLock<PathBuf> = LazyLock::new(|| {
    Path::new(output_of(&mut cargo("xtask dist --dev")).trim()).with_file_name("packages-dev")
});

/// The manual is found from the path, as `man` does by itself.
fn assert_documented(user: &User, prefix: &str) {
    let script = format!(
        r#"man offlane-check; cat {prefix}/share/zsh/*/_offlane {prefix}/share/fish/*/offlane.fish
        bash -ec '. {prefix}/share/bash-completion/completions/offlane
            COMP_WORDS=(offlane insp) COMP_CWORD=1; _offlane offlane insp offlane
            echo "completes to ${{COMPREPLY[*]}}."'"#
    );
    let parts = ["--strict", "#compdef offlane", "complete -c offlane", "completes to inspect."];
    assert_contains(user.runs(&format!("{prefix}/bin"), &script), &parts);
}

#[test]
fn the_tarball_works_wherever_it_is_unpacked() {
    let (user, name) = (User::new(), format!("offlane-{VERSION}-x86_64-linux"));
    let tarball = PACKAGES.join(format!("{name}.tar.gz"));
    output_of(Command::new("tar").arg("-xpf").arg(tarball).current_dir(user.home()));
    assert_documented(&user, &name);
    user.does_every_job(&format!("{name}/bin"));
}

#[test]
fn the_debian_package_works_and_pkg_config_finds_it() {
    let (user, package) = (User::new(), PACKAGES.join(format!("offlane_{VERSION}_amd64.deb")));
    let fields = output_of(Command::new("dpkg-deb").arg("--field").arg(&package));
    assert_contains(fields, &["Package: offlane\n", "Depends: libc6 (>= 2."]);
    output_of(Command::new("dpkg-deb").arg("--extract").arg(package).arg(user.home().join("root")));
    assert_documented(&user, "root/usr");
    let build = "export PKG_CONFIG_PATH=root/usr/lib/pkgconfig
        cc primes.c $(pkg-config --cflags --libs atmi_runtime)";
    user.runs("", build);
    user.does_every_job("root/usr/bin");
}
