//! Prints the signature of every GPU kernel in a file: `cargo run --example kernels -- FILE`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path =
        std::env::args_os().nth(1).ok_or("name a code object, bundle, program or library")?;
    for found in offlane_code_object::scan(&std::fs::read(path)?) {
        let found = found?;
        for kernel in found.parse()?.kernels() {
            let arguments: Vec<_> = (kernel.explicit_arguments())
                .map(|argument| argument.type_name.as_deref().unwrap_or(argument.kind.name()))
                .collect();
            println!("{}: {}({})", found.target(), kernel.name, arguments.join(", "));
        }
    }
    Ok(())
}
