//! Runs a kernel correctly, then with a work-item too many, and then with groups that race.

mod kernel;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for (groups, size) in [(1, 64), (1, 65), (2, 64)] {
        let problems = kernel::Gpu::new(64).run(groups, size)?;
        println!("{groups} × {size} work-items: {} problems", problems.len());
        problems.iter().for_each(|problem| println!("  {:x?}", problem.kind));
    }
    Ok(())
}
