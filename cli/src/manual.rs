//! The manual pages and the shells' completions, which `cargo xtask dist` has the command write.

use std::path::Path;
use std::{fs, io};

use clap_complete::Shell;

/// This is a flag and not a subcommand, so that the pages and completions do not list it.
pub(crate) const FLAG: &str = "--write-manual";

/// Each shell, with the file in which it looks.
const COMPLETIONS: [(Shell, &str, &str); 3] = [
    (Shell::Bash, "bash-completion/completions", "offlane"),
    (Shell::Fish, "fish/vendor_completions.d", "offlane.fish"),
    (Shell::Zsh, "zsh/vendor-completions", "_offlane"),
];

pub(crate) fn write(mut command: clap::Command, share: &Path) -> io::Result<()> {
    let folder = |name| fs::create_dir_all(share.join(name)).map(|()| share.join(name));
    clap_mangen::generate_to(command.clone(), folder("man/man1")?)?;
    for (shell, place, name) in COMPLETIONS {
        let mut file = fs::File::create(folder(place)?.join(name))?;
        clap_complete::generate(shell, &mut command, "offlane", &mut file);
    }
    Ok(())
}
